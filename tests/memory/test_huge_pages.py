from pathlib import Path

import pytest
from harness import MIB, build, succeed

MODE = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def scenario(*words, **settings):
    return succeed(build("memory/huge.c"), *words, **settings).stdout


@pytest.mark.skipif(not MODE.exists() or "[never]" in MODE.read_text(),
                    reason="huge pages are off here")
@pytest.mark.parametrize("settings", [{}, {"LIMIT": "1G"}], ids=str)
def test_a_large_heap_gets_them(settings):
    assert int(scenario("a_dense_heap", **settings)) >= 2 * MIB


def test_they_can_be_turned_off():
    assert int(scenario("a_dense_heap", HUGE_PAGES="off")) == 0
    assert int(scenario("a_dense_heap", "forbidden")) == 0


def test_threads_that_grow_at_once_share_them():
    for _ in range(5):
        scenario("many_threads_grow_at_once")
