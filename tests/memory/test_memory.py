import pytest
from harness import build, scenarios, succeed

SOURCE = "memory/memory.c"
ROUNDS = "memory/rounds.c"
SHAPES = [name for name in scenarios(SOURCE) if name.startswith("freed_")]


@pytest.mark.parametrize("size", [16, 48, 128])
@pytest.mark.parametrize("name", SHAPES)
def test_memory_goes_back(name, size):
    succeed(build(SOURCE), name, size)


@pytest.mark.parametrize("name", sorted(set(scenarios(SOURCE)) - set(SHAPES)))
def test_memory_stays_small(name):
    succeed(build(SOURCE), name)


@pytest.mark.parametrize("size, kib", [(2000, 300), (3000, 4000), (30000, 100000)])
@pytest.mark.parametrize("call", ["malloc", "calloc"])
@pytest.mark.parametrize("where", ["main", "threads"])
def test_rounds_of_large_blocks_stop_faulting(size, kib, call, where):
    succeed(build(ROUNDS), "rounds_stop_faulting", size, kib, call, where)


@pytest.mark.parametrize("name", sorted(set(scenarios(ROUNDS)) - {"rounds_stop_faulting"}))
def test_libcs_heap_still_shrinks(name):
    succeed(build(ROUNDS), name)


def test_a_small_process_stays_small():
    def resident_kib(**options):
        text = succeed("cat", "/proc/self/smaps_rollup", **options).stdout
        return int(text.split("Anonymous:")[1].split()[0])

    assert resident_kib() < resident_kib(preload=None) + 200
