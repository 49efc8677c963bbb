import re

import pytest
from harness import CHECKED, EMULATOR, LIBRARY, build, run, scenarios, succeed

SOURCE = "contract/interface.c"
ABOUT_THE_POOL = {
    "the_boundary_is_at_128_bytes", "realloc_moves_between_pool_and_libc",
    "mallinfo_counts_the_pool",
}
SETTINGS = [{"MAX_SIZE": 0}, {"MAX_SIZE": 100}, {"MAX_SIZE": 4096},
            {"LIMIT": "4G", "SAMPLE": "8K", "OOM_HANDLER": "abort"}]


@pytest.mark.parametrize("name", scenarios(SOURCE))
@pytest.mark.no_limit
def test_interface(name):
    succeed(build(SOURCE), name)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_interface_under_settings(settings):
    for name in sorted(set(scenarios(SOURCE)) - ABOUT_THE_POOL):
        assert succeed(build(SOURCE), name, preload=CHECKED, **settings).stderr == ""


def test_the_scenarios_can_tell_the_pool_from_glibc():
    assert run(build(SOURCE), "the_boundary_is_at_128_bytes", preload=None).returncode == 99


@pytest.mark.no_limit
def test_malloc_stats_ends_with_the_sum():
    output = succeed(build(SOURCE), "mallinfo_counts_the_pool").stderr
    assert int(re.findall(r"in use bytes += +(\d+)", output)[-1]) >= 3 << 20


@pytest.mark.parametrize("threads", [1, 4, 64])
@pytest.mark.parametrize("seed, settings", [*enumerate([{}, {}, *SETTINGS[1:]])], ids=str)
def test_random_against_the_model(threads, seed, settings):
    succeed(build("contract/random.c"), "against_the_model", seed, threads,
            100_000 if EMULATOR else 1_500_000, preload=CHECKED if seed else LIBRARY, **settings)


def check_contents(seed, way="plainly", **options):
    succeed(build("contract/random.c"), "with_blocks_of_any_size", seed, 4,
            2000 if EMULATOR else 12000, way, preload=CHECKED, **options)


@pytest.mark.parametrize("seed, delay", [*enumerate(["1s", "0", "never"])])
def test_contents_of_blocks_of_any_size(seed, delay):
    check_contents(seed, PURGE_DELAY=delay)


@pytest.mark.parametrize("seed, tunable", [*enumerate([
    "perturb=90", "hugetlb=2", "hugetlb=0x200000", "tcache_count=0", "tcache_max=4194304",
    "mmap_threshold=0", "trim_threshold=65536", "arena_max=1"])])
def test_contents_under_glibcs_tunables(seed, tunable):
    check_contents(seed, env={"GLIBC_TUNABLES": f"glibc.malloc.{tunable}"})


def test_contents_under_glibcs_perturbing_that_we_do_not_see():
    check_contents(1, "perturbed unseen")


@pytest.mark.skipif(bool(EMULATOR), reason="qemu-user has no seccomp")
def test_contents_where_madvise_does_nothing():
    check_contents(1, "deaf to advice", PURGE_DELAY=0)
