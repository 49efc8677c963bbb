import re

import pytest
from harness import EMULATOR, MIB, build, succeed

SOURCE = "contract/counted.c"


@pytest.mark.parametrize("size", [64, 1024, 16384, 2 * MIB])
@pytest.mark.parametrize("flags", [(), ("-DWRAPPED",)], ids=["plain", "wrapped"])
@pytest.mark.no_limit
def test_live_bytes(flags, size):
    succeed(build(SOURCE, *flags), "live_bytes_rise_and_fall", size)


@pytest.mark.no_limit
def test_listed_blocks_are_free_in_mallinfo():
    succeed(build(SOURCE), "listed_blocks_are_free_in_mallinfo")


@pytest.mark.skipif(bool(EMULATOR), reason="tests/stacks covers names under an emulator")
@pytest.mark.parametrize("sizes", [(48, 96), (100, 400), (500, 900), (3000, 6000),
                                   (32 * MIB, 64 * MIB)], ids=str)
def test_growth_is_charged_to_reallocs_caller(sizes):
    report = succeed(build(SOURCE), "blocks_grow_elsewhere", *sizes, SIGNAL="USR2").stderr
    assert re.search(r"(100|9\d)% .* grow_here < ", report) and "allocate_here" not in report
