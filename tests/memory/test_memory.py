from pathlib import Path

import pytest
from harness import MIB, build, scenarios, succeed

SOURCE = "memory/memory.c"
SHAPES = [name for name in scenarios(SOURCE) if name.startswith("freed_")]
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


@pytest.mark.parametrize("size", [16, 48, 128])
@pytest.mark.parametrize("name", SHAPES)
def test_memory_goes_back(name, size):
    succeed(build(SOURCE), name, size)


@pytest.mark.parametrize("name", sorted(set(scenarios(SOURCE)) - {*SHAPES, "huge_pages"}))
def test_memory_stays_small(name):
    succeed(build(SOURCE), name)


def test_a_large_heap_gets_huge_pages():
    if not HUGE_PAGES.exists() or "[never]" in HUGE_PAGES.read_text():
        pytest.skip("huge pages are off here")
    assert int(succeed(build(SOURCE), "huge_pages").stdout) >= 2 * MIB


def test_huge_pages_can_be_turned_off():
    assert int(succeed(build(SOURCE), "huge_pages", HUGE_PAGES="off").stdout) == 0
    assert int(succeed(build(SOURCE), "huge_pages", "forbidden").stdout) == 0


def test_a_small_process_stays_small():
    def resident_kib(**options):
        text = succeed("cat", "/proc/self/smaps_rollup", **options).stdout
        return int(text.split("Anonymous:")[1].split()[0])

    assert resident_kib() < resident_kib(preload=None) + 200
