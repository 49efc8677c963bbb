"""Run the benchmarks under each allocator and print them as Markdown tables."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Sequence

import bench_rows as rows
import sgipool_compare
from bench_tables import Cell, Table, TableRow, render
from sgipool_compare import (
    OURS, Allocator, Problem, Result, add_common_options, check_takeover, compare, find_allocators
)


def to_cell(result: Result, figure: str) -> Cell:
    if result.problem:
        print(f"  {result.problem}", file=sys.stderr)
        return None
    return {
        "value": round(result.median(figure), 6),
        "spread": round(result.spread(figure), 4),
        "peak_mib": round(result.median("peak_mib"), 1),
    }


def to_row(name: str, results: dict[str, Result], figure: str = "seconds") -> TableRow:
    return {"name": name, "cells": {n: to_cell(result, figure) for n, result in results.items()}}


def run_group(group: rows.Group, allocators: list[Allocator], rounds: int, runs: int) -> Table:
    ours = next(allocator for allocator in allocators if allocator.name == OURS)
    variants = [replace(ours, name=name, settings=s) for name, s in group.variants.items()]
    columns = [ours, *variants, *(a for a in allocators if a is not ours)]
    table: Table = {"title": group.title, "timed": group.timed, "mean": group.mean, "rows": []}
    for number, row in enumerate(group.rows, 1):
        print(f"{group.title}, {number} of {len(group.rows)}: {row.name}", file=sys.stderr)
        results = compare(row.command, columns, *((rounds, runs) if group.timed else (1, 1)))
        table["rows"] += [
            to_row(f"{row.name}: {title}", results, figure) for figure, title in row.figures.items()
        ] or [to_row(row.name, results)]
    return table


def run_api(allocators: list[Allocator], rounds: int, runs: int) -> Sequence[Table]:
    """The workload picks its allocator from its first argument, which the shell fills in."""
    columns = [
        Allocator(OURS, settings={"WAY": "sgipool"}),
        *(replace(a, settings={"WAY": "std"}) for a in allocators if a.name != OURS),
        Allocator("pmr pool", settings={"WAY": "pmr"}),
        Allocator("__pool_alloc", settings={"WAY": "sgi"}),
    ]
    times: Table = {"title": "The inlined API", "timed": True, "mean": False, "rows": []}
    sizes: Table = {"title": "Bytes per node", "timed": False, "mean": False, "rows": []}
    for name, line in rows.API.items():
        print(f"{times['title']}: {name}", file=sys.stderr)
        is_container = name.startswith("std::")
        command = rows.workload(name, line.replace("{}", "")).command
        words = ["sh", "-c", 'exec "$0" "$WAY" "$@"', *command.words]
        results = compare(
            replace(command, words=words), columns if is_container else columns[:-2], rounds, runs
        )
        times["rows"].append(to_row(name, results))
        if is_container:
            sizes["rows"].append(to_row(name, results, "node_bytes"))
    return times, sizes


def main() -> None:
    names = [*rows.GROUPS, "api"]
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(names))
    options = parser.parse_args()
    if set(options.groups) - set(names):
        parser.error(f"the groups are {', '.join(names)}")
    sgipool_compare.LIBRARY = rows.BUILD / sgipool_compare.LIBRARY.name
    sgipool_compare.MEASURE = rows.BUILD / sgipool_compare.MEASURE.name
    allocators = find_allocators(options.given)
    for allocator in allocators:
        check_takeover(rows.workload("probe", "pair 64 1").command, allocator)
    tables: list[Table] = []
    for name in options.groups or names:
        if name == "programs":
            rows.write_inputs()
        finished = (
            run_api(allocators, options.rounds, options.runs)
            if name == "api"
            else [run_group(rows.GROUPS[name], allocators, options.rounds, options.runs)]
        )
        tables += finished
        if options.json != "-":
            print("".join(f"\n### {t['title']}\n\n{render(t)}" for t in finished), flush=True)
    if options.json == "-":
        print(json.dumps(tables))
    elif options.json:
        Path(options.json).write_text(json.dumps(tables) + "\n")


if __name__ == "__main__":
    try:
        main()
    except Problem as problem:
        sys.exit(f"bench: {problem}")
