import re

import pytest
from harness import BUILD, TESTS, succeed

PAGE_SIZES = {"pool": [4096, 16384, 65536], "faults": [4096, 65536], "clear": [4096, 65536]}
UNITS = [
    (source.stem, name, page_size)
    for source in sorted(TESTS.glob("unit/*.c"))
    for name in re.findall(r"^UNIT\((\w+)\)", source.read_text(), re.MULTILINE)
    for page_size in PAGE_SIZES.get(source.stem, [4096])
]


@pytest.mark.parametrize("program, name, page_size", UNITS)
def test_unit(program, name, page_size, tmp_path):
    done = succeed(BUILD / "checked/unit" / program, name, page_size, preload=None, cwd=tmp_path)
    assert f"OK ] {name}" in done.stdout
