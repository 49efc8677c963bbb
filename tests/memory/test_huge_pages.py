from pathlib import Path

import pytest
from harness import CHECKED, MIB, build, scenarios, succeed

SOURCE = "memory/huge.c"
MODE = Path("/sys/kernel/mm/transparent_hugepage/enabled")
HEAPS = [("pool", "main"), ("libc", "main"), ("libc", "a thread")]
needs_them = pytest.mark.skipif(not MODE.exists() or "[never]" in MODE.read_text(),
                                reason="huge pages are off here")


def scenario(*words, preload=CHECKED, **options):
    return succeed(build(SOURCE), *words, preload=preload, **options).stdout


@needs_them
@pytest.mark.parametrize("settings", [{}, {"LIMIT": "1G"}], ids=str)
@pytest.mark.parametrize("heap, where", HEAPS)
def test_most_of_a_dense_heap_gets_them(heap, where, settings):
    assert int(scenario("a_dense_heap", heap, where, **settings)) > 66


@needs_them
@pytest.mark.parametrize("heap", ["pool", "libc"])
def test_a_heap_that_grows_again_gets_them_again(heap):
    scenario("a_heap_that_grows_again", heap)


@needs_them
@pytest.mark.parametrize("heap", ["pool", "libc"])
def test_a_partly_purged_one_is_split(heap):
    scenario("survivors_do_not_keep_whole_pages", heap)


@needs_them
@pytest.mark.parametrize("call, percent", [("malloc", 80), ("realloc", 40)])
def test_buffers_that_are_filled_get_them(call, percent):
    assert int(scenario("filled_buffers", call)) > percent


@pytest.mark.parametrize("way", [{"HUGE_PAGES": "off"}, {"env": {"FORBID_HUGE_PAGES": "1"}}],
                         ids=["setting", "prctl"])
def test_they_can_be_turned_off(way):
    for heap, where in HEAPS:
        assert int(scenario("a_dense_heap", heap, where, **way)) == 0
    assert int(scenario("filled_buffers", "malloc", **way)) == 0


@pytest.mark.parametrize("name", [name for name in scenarios(SOURCE) if name.startswith("sparse_")])
def test_sparse_memory_costs_no_more_than_on_glibc(name):
    # Where the system always uses huge pages, a mapping's alignment is worth one of them.
    assert int(scenario(name)) < int(scenario(name, preload=None)) + 3 * MIB


def test_threads_that_grow_at_once_share_them():
    for _ in range(5):
        scenario("many_threads_grow_at_once")
