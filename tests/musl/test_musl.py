import pytest
from harness import BUILD, LIBRARY, SHARED, build, scenarios, succeed

SOURCE = "musl/rules.c"


@pytest.mark.parametrize("name", scenarios(SOURCE))
def test_musls_rules_hold_with_us_as_without(name):
    for preload in (None, LIBRARY):
        succeed(build(SOURCE), name, preload=preload)


def test_a_plugins_operators_stay_its_own():
    plugin = build("musl/operators.c", *SHARED)
    succeed(build("lifecycle/host.c"), "plain_plugin", plugin)


def test_the_runtimes_operators_get_only_failures(tmp_path):
    runtime = tmp_path / "libstdc++.so.6"
    runtime.symlink_to(build("musl/operators.c", *SHARED, "-DCALLS=1"))
    succeed(build("lifecycle/host.c"), "plain_plugin", runtime, preload=f"{LIBRARY} {runtime}")


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_the_archive_serves_the_api(flags):
    succeed(build("stress/stress.c", BUILD / "libsgipool.a", *flags), "stress", 1, preload=None)
