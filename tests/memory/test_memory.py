import resource

import pytest
from harness import CHECKED, MIB, build, run, scenarios, succeed

SOURCE = "memory/memory.c"
DECAY = "memory/decay.c"
SHAPES = [name for name in scenarios(SOURCE) if name.startswith("freed_")]
LOCKED = "locked_memory_goes_back"
THINNED = "thinning_out_leaves_little_for_a_trim"
BUFFERS = [name for name in scenarios(DECAY) if name.startswith("buffers_")]
TAKE_SETTINGS = {"the_delay_is_as_set", "nothing_goes_back_by_itself", "faults_of_rounds",
                 "a_late_refault_is_paid_for", "the_shelf_does_not_pile_up"}


def decay(*words, **options):
    return succeed(build(DECAY), *words, preload=CHECKED, **options).stdout


@pytest.mark.parametrize("size", [16, 48, 128, 1000])
@pytest.mark.parametrize("name", SHAPES)
def test_memory_goes_back(name, size):
    succeed(build(SOURCE), name, size, preload=CHECKED)


@pytest.mark.parametrize("size", [16, 128])
def test_pages_between_survivors_go_back(size):
    succeed(build(SOURCE), THINNED, size, preload=CHECKED)


@pytest.mark.skipif(0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 8 * MIB,
                    reason="too little memory may be locked")
@pytest.mark.parametrize("size", [64, 3000])
def test_locked_memory_goes_back(size):
    succeed(build(SOURCE), LOCKED, size, preload=CHECKED)


@pytest.mark.parametrize("name", sorted(set(scenarios(SOURCE)) - {*SHAPES, LOCKED, THINNED}))
def test_memory_stays_small(name):
    succeed(build(SOURCE), name)


@pytest.mark.parametrize("size", [64, 3000])
@pytest.mark.parametrize("name", sorted(set(scenarios(DECAY)) - {*TAKE_SETTINGS, *BUFFERS}))
def test_the_policy(name, size):
    decay(name, size)


@pytest.mark.parametrize("name", BUFFERS)
def test_large_blocks(name):
    decay(name, 4 * MIB)


@pytest.mark.parametrize("mib", [8, 24])
def test_a_pool_of_threads_holds_one_buffer(mib):
    decay("buffers_pass_between_workers", mib * MIB)


@pytest.mark.parametrize("size", [64, 3000])
@pytest.mark.parametrize("delay, kept_ms, gone_ms", [("1s", 3000, 5000), ("100ms", 800, 1200)],
                         ids=["in full", "for ten delays"])
def test_a_late_refault_is_paid_for(size, delay, kept_ms, gone_ms):
    decay("a_late_refault_is_paid_for", size, kept_ms, gone_ms, PURGE_DELAY=delay)


@pytest.mark.parametrize("size", [8192, 65536])
@pytest.mark.parametrize("variables", [
    {}, {"SGIPOOL_PURGE_DELAY": "never"}, {"MALLOC_TRIM_THRESHOLD_": "-1"}], ids=str)
def test_the_shelf_does_not_pile_up(size, variables):
    decay("the_shelf_does_not_pile_up", size, env=variables)


def test_a_scenario_fails_without_its_clock():
    done = run(build(DECAY), "a_first_burst_goes_back_at_once", 64)
    assert done.returncode == 99 and "sgipool_checked_clock" in done.stdout


@pytest.mark.parametrize("size, kib", [(64, 20000), (2000, 300), (3000, 4000), (30000, 100000),
                                       (100000, 195), (100000, 4000), (3 << 20, 12000)])
@pytest.mark.parametrize("call", ["malloc", "calloc", "realloc", "memalign"])
@pytest.mark.parametrize("where", ["main", "a thread"])
def test_rounds_stop_faulting(size, kib, call, where):
    assert int(decay("faults_of_rounds", size, kib, call, where)) < 20


@pytest.mark.parametrize("size", [64, 3000])
@pytest.mark.parametrize("setting, ms", [("0", 0), ("250ms", 250), ("2m", 120000)])
def test_the_delay(size, setting, ms):
    decay("the_delay_is_as_set", size, ms, PURGE_DELAY=setting)


@pytest.mark.parametrize("size", [64, 3000, 4 << 20])
@pytest.mark.parametrize("way, variables", [
    ("environment", {"SGIPOOL_PURGE_DELAY": "never"}),
    ("environment", {"MALLOC_TRIM_THRESHOLD_": "1000000000"}),
    ("environment",
     {"GLIBC_TUNABLES": "glibc.malloc.check=0:glibc.malloc.trim_threshold=0x40000000"}),
    ("mallopt", {}),
])
def test_memory_can_be_kept(size, way, variables):
    decay("nothing_goes_back_by_itself", size, way, env={"MALLOC_MMAP_MAX_": "0", **variables})


def test_a_small_process_stays_small():
    def resident_kib(**options):
        text = succeed("cat", "/proc/self/smaps_rollup", **options).stdout
        return int(text.split("Anonymous:")[1].split()[0])

    assert resident_kib() < resident_kib(preload=None) + 200
