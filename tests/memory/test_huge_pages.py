from pathlib import Path

import pytest
from harness import MIB, build, succeed

MODE = Path("/sys/kernel/mm/transparent_hugepage/enabled")
POOL_AND_LIBC = pytest.mark.parametrize("size", [64, 1000])

pytestmark = pytest.mark.skipif(not MODE.exists() or "[never]" in MODE.read_text(),
                                reason="huge pages are off here")


def scenario(*words, **settings):
    return succeed(build("memory/huge.c"), *words, **settings).stdout


@POOL_AND_LIBC
@pytest.mark.parametrize("name", ["a_dense_heap", "a_dense_heap_in_a_thread"])
@pytest.mark.parametrize("settings", [{}, {"LIMIT": "1G"}], ids=str)
def test_a_large_heap_gets_them(name, size, settings):
    assert int(scenario(name, size, **settings)) >= 2 * MIB


@POOL_AND_LIBC
def test_they_can_be_turned_off(size):
    assert int(scenario("a_dense_heap", size, HUGE_PAGES="off")) == 0
    assert int(scenario("a_process_that_forbids_them", size)) == 0


@pytest.mark.parametrize("passing_blocks", [0, 20, 300])
def test_a_sparse_heap_gets_none(passing_blocks):
    scenario("untouched_blocks_stay_untouched", passing_blocks)


def test_a_small_heap_gets_none():
    scenario("rebuilding_a_small_heap")


def test_threads_that_grow_at_once_share_them():
    for _ in range(5):
        scenario("many_threads_grow_at_once")
