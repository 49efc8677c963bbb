import pytest
from harness import CHECKED, MIB, build, succeed


def scenario(*words, **options):
    succeed(build("memory/pages.c", "-rdynamic"), *words, preload=CHECKED, **options)


@pytest.mark.parametrize("size", [300000, MIB, 4 * MIB, 40 * MIB])
def test_untouched_callocs_stay_out_of_rss(size):
    scenario("untouched_callocs_stay_out_of_rss", size)


def test_a_calloc_that_is_mapped_is_not_read():
    scenario("a_calloc_that_is_mapped_is_not_read", 2 * MIB)


@pytest.mark.parametrize("size", [200000, 3 * MIB])
def test_held_blocks_are_left_alone(size):
    scenario("held_blocks_are_left_alone", size)


@pytest.mark.parametrize("size", [64, 3000, 3 * MIB])
def test_pages_leave_through_libcs_functions(size):
    scenario("pages_leave_through_libcs_functions", size)


@pytest.mark.parametrize("size", [64, 3000])
@pytest.mark.parametrize("where", ["main", "a thread"])
@pytest.mark.parametrize("way, variables", [
    ("environment", {"SGIPOOL_PURGE_DELAY": "never"}),
    ("environment", {"SGIPOOL_PURGE_DELAY": "never", "MALLOC_TOP_PAD_": "65536"}),
    ("environment", {"MALLOC_TRIM_THRESHOLD_": "-1"}),
    ("mallopt", {}),
])
def test_no_page_leaves_unasked(size, where, way, variables):
    scenario("no_page_leaves_unasked", size, way, where, env=variables)
