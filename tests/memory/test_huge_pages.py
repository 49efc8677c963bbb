import re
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


def gets_all(heap):
    """Before Linux 6.14, libc's heap gets none in the first 2 MiB of each extension."""
    release = succeed("uname", "-r", preload=None).stdout
    return heap == "pool" or [*map(int, re.findall(r"\d+", release)[:2])] >= [6, 14]


@needs_them
@pytest.mark.parametrize("settings", [{}, {"LIMIT": "1G"}], ids=str)
@pytest.mark.parametrize("heap, where", HEAPS)
def test_most_of_a_dense_heap_gets_them(heap, where, settings):
    least = 66 if gets_all(heap) else 15
    assert int(scenario("a_dense_heap", heap, where, **settings)) > least


@needs_them
@pytest.mark.parametrize("heap", ["pool", "libc"])
def test_a_heap_that_grows_again_gets_them_again(heap):
    if not gets_all(heap):
        pytest.skip("this kernel keeps the page tables of purged memory")
    assert int(scenario("a_heap_that_grows_again", heap)) > 50


@needs_them
@pytest.mark.parametrize("heap", ["pool", "libc"])
def test_only_the_pool_splits_one_that_is_partly_purged(heap):
    scenario("survivors_do_not_keep_whole_pages", heap)


@needs_them
@pytest.mark.parametrize("size", [MIB, 40 * MIB])
def test_the_programs_advice_survives_realloc(size):
    scenario("the_programs_advice_stays", size)


def test_mapped_blocks_get_none():
    scenario("mapped_blocks_get_no_advice")


@pytest.mark.parametrize("way", [{"LIMIT": "90%"}, {"env": {"MALLOC_TOP_PAD_": "1000000"}}],
                         ids=["percentage", "tuned"])
def test_libcs_heap_may_have_to_do_without(way):
    assert int(scenario("a_dense_heap", "libc", "main", **way)) == 0


@pytest.mark.parametrize("way", [{"HUGE_PAGES": "off"}, {"env": {"FORBID_HUGE_PAGES": "1"}}],
                         ids=["setting", "prctl"])
def test_they_can_be_turned_off(way):
    for heap, where in HEAPS:
        assert int(scenario("a_dense_heap", heap, where, **way)) == 0


@pytest.mark.parametrize("name", [name for name in scenarios(SOURCE) if name.startswith("sparse_")])
def test_sparse_memory_costs_no_more_than_on_glibc(name):
    # Where the system always uses huge pages, a mapping's alignment is worth one of them.
    assert int(scenario(name)) < int(scenario(name, preload=None)) + 3 * MIB


def test_threads_that_grow_at_once_share_them():
    for _ in range(5):
        scenario("many_threads_grow_at_once")
