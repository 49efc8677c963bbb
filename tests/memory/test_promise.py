import pytest
from harness import CHECKED, MIB, build, succeed

KINDS = {"pool": (48, 128), "libc": (300, 8000), "listed": (40000, 900000),
         "large": (MIB + 4096, 3 * MIB)}
# Ten delays pay for this heap, and one delay for far less.
HEAP, DELAY_MS = 24 * MIB, 100


def heaps_beyond_the_promise(kind, threads, seed, **variables):
    done = succeed(build("memory/promise.c"), "a_random_sequence", seed, threads, *KINDS[kind],
                   HEAP, DELAY_MS, preload=CHECKED, env=variables, PURGE_DELAY=f"{DELAY_MS}ms",
                   HUGE_PAGES="off")
    return int(done.stdout) / 100


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_refaults_cost_two_percent_of_the_time(kind, threads, seed):
    arenas = {"MALLOC_ARENA_MAX": "1"} if kind in ("libc", "listed") else {}
    # A first touch for each thread, and one refault each before rules 3 and 4 apply.
    assert heaps_beyond_the_promise(kind, threads, seed, **arenas) <= threads + 2


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("kind", ["libc", "listed"])
def test_each_arena_has_its_own_first_rounds(kind, seed):
    assert heaps_beyond_the_promise(kind, 4, seed) <= 4 * 3
