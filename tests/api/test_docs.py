"""The docs' examples must build, and those that are whole programs must run."""

import re

import pytest
from harness import LINKED, ROOT, SHARED, build, succeed

EXAMPLES = [
    (page.name, language, code)
    for page in sorted(ROOT.glob("docs/*.md"))
    for language, code in re.findall(r"^```(c|cpp)\n(.*?)^```", page.read_text(), re.M | re.S)
]


def test_there_are_examples():
    assert len(EXAMPLES) >= 4


@pytest.mark.parametrize("page, language, code", EXAMPLES, ids=[page for page, *_ in EXAMPLES])
def test_example(page, language, code, tmp_path):
    source = tmp_path / f"example.{language}"
    source.write_text(code)
    strict = ("-Wall", "-Wextra", "-Werror")
    if "int main" in code:
        succeed(build(source, *strict, *LINKED), preload=None)
    else:
        handler = re.search(r"^int (\w+)\(size_t", code, re.M)[1]
        done = succeed("lua5.4", "-e", "pcall(function() local t while 1 do t = {t} end end)",
                       LIMIT="100M", OOM_HANDLER=f"{build(source, *strict, *SHARED)}:{handler}")
        assert f"handler  {handler} ran" in done.stderr
