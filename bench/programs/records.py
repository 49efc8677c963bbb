"""Parse JSON records, index them, and compile a large module."""
import ast
import collections
import inspect
import json
import sys

with open(sys.argv[1]) as file:
    records = json.load(file)
index: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)
for record in records:
    for tag in record["tags"]:
        index[tag].append((record["id"], record["name"].upper()))
source = inspect.getsource(collections)
nodes = sum(len(list(ast.walk(ast.parse(source)))) for _ in range(10))
print(len(index), sum(len(sorted(entries)) for entries in index.values()), nodes)
