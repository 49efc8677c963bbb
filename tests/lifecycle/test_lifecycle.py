import json
import re
import resource

import pytest
from harness import (CC, CHECKED, LIBRARY, MIB, SHARED, TESTS, USUAL_SETTINGS, build, run,
                     scenarios, succeed)

EVERYTHING = {"LIMIT": "8G", "SAMPLE": "256K", "STATS": "json", "SIGNAL": "USR2"}
LIVES = [(source, name) for source in ("lifecycle/threads.c", "lifecycle/fork.c")
         for name in scenarios(source)]
JEMALLOC = ("-Wl,--no-as-needed", "-l:libjemalloc.so.2")
RUNTIMES = {
    "libstdc++": ("-lstdc++",),
    "libc++": ("-DLLVM_RUNTIME", "-l:libc++.so.1", "-l:libc++abi.so.1"),
}


def host(*words, **options):
    return succeed(build("lifecycle/host.c"), *words, **options)


@pytest.mark.parametrize("source, name", LIVES)
def test_life_cycle(source, name):
    assert succeed(build(source), name, preload=CHECKED).stderr == ""


@pytest.mark.parametrize("source, name", [life for life in LIVES if "signal" not in life[1]])
def test_life_cycle_with_every_feature_on(source, name):
    succeed(build(source), name, **EVERYTHING)


@pytest.mark.parametrize("source, name", LIVES)
def test_life_cycle_when_libcs_own_tables_are_pooled(source, name):
    succeed(build(source), name, MAX_SIZE=4096)


@pytest.mark.parametrize("max_size", [128, 4096])
def test_early_calls_do_not_hide_the_settings(max_size):
    program = build("lifecycle/early.c", "-O2", "-rdynamic")
    done = succeed(program, "early_blocks_stay_usable", STATS="json", MAX_SIZE=max_size)
    assert json.loads(done.stderr)["pool_requests"] > 1000


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_resource_limits(kind, late):
    done = succeed(build("lifecycle/limits.c"), "sizes_take_turns_under_a_limit", *[kind] * late,
                   limits=None if late else {kind: 96 * MIB}, preload=CHECKED)
    if USUAL_SETTINGS:  # a limit turns the report on
        assert "was refused by the system" in done.stderr
    else:
        assert done.stderr == ""


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_nothing_kept_pins_scarce_addresses(kind, late):
    succeed(build("lifecycle/limits.c"), "a_reused_heap_leaves_its_addresses_to_the_program",
            *[kind] * late, limits=None if late else {kind: 96 * MIB})


def test_setting_a_resource_limit():
    succeed(build("lifecycle/limits.c"), "resource_limits_work_as_libcs")


@pytest.mark.parametrize("name", [
    "the_range_cannot_grow", "locked_memory",
    pytest.param("a_seccomp_allow_list", marks=pytest.mark.no_limit),
])
def test_what_the_system_forbids(name):
    done = run(build("lifecycle/limits.c"), name)
    if done.returncode == 77:
        pytest.skip("this user may not lock memory")
    assert done.returncode == 0, done.stdout


def test_deepbind_plugin():
    host("deepbind_plugin", build("lifecycle/plugin.c", *SHARED))


@pytest.mark.parametrize("binding", ["lazy", "now"])
@pytest.mark.parametrize("function", ["dlopen", "dlmopen", "dlsym", "dlvsym"])
def test_a_module_that_libc_loads_finds_us(function, binding, tmp_path):
    module = build("lifecycle/nss_module.c", *SHARED, f"-DLOOK_UP=BY_{function}",
                   f"-Wl,-z,{binding}")
    (tmp_path / "libnss_module.so.2").symlink_to(module)
    plugin = build("lifecycle/plugin.c", *SHARED, "-Wl,-init,plugin_run")
    succeed(build("lifecycle/start.c"), "looks_a_user_up",
            env={"LD_LIBRARY_PATH": str(tmp_path), "PLUGIN": str(plugin)})


def test_start_up_copies_few_pages_of_libcs_symbol_table():
    def copied(preload):
        text = succeed(build("lifecycle/start.c"), "prints_its_mappings", preload=preload).stdout
        if "/libdl-" in text:
            pytest.skip("before glibc 2.34 the whole table is edited at once")
        sizes = re.findall(r"/libc\.so\.6$.*?^Anonymous: +(\d+) kB", text, re.M | re.S)
        return sum(map(int, sizes)) * 1024 // resource.getpagesize()

    assert copied(LIBRARY) - copied(None) <= 4


def test_free_found_through_libcs_handle():
    host("free_found_through_libcs_handle", "libc.so.6")


@pytest.mark.no_limit
def test_dlopen_leaves_malloc_alone():
    host("opened_but_not_preloaded", LIBRARY, preload=None)


@pytest.mark.parametrize("order", ["{} {wrapper}", "{wrapper} {}"])
def test_beside_another_interposer(order):
    wrapper = build("lifecycle/wrapper.c", *SHARED)
    host("only_allocates", preload=order.format(LIBRARY, wrapper=wrapper))


@pytest.mark.parametrize("settings", [{}, EVERYTHING], ids=["default", "every feature"])
@pytest.mark.parametrize("order", ["{} {faketime}", "{faketime} {}"])
def test_beside_libfaketime_whose_clock_allocates(order, settings, tmp_path):
    date = tmp_path / "date"  # opened with fopen at each reading of the clock
    date.write_text("@2001-06-01 00:00:00\n")
    faketime = "/usr/$LIB/faketime/libfaketime.so.1"
    host("allocates_in_another_year", 2001, preload=order.format(LIBRARY, faketime=faketime),
         env={"FAKETIME_TIMESTAMP_FILE": str(date), "FAKETIME_NO_CACHE": "1"}, **settings)


def test_the_limit_counts_rightly_with_libmemusage_behind_us():
    """It puts a header of its own before each block, and has no malloc_usable_size."""
    done = host("holds_16_mib", preload=f"{LIBRARY} libmemusage.so", LIMIT="100M", STATS="json")
    assert "Memory usage summary" in done.stderr
    stats = json.loads(re.search(r"^\{.*", done.stderr, re.M)[0])
    # Not oom_events: on old glibc, libmemusage itself refuses a request while it starts.
    assert "out of memory" not in done.stderr and stats["libc_live"] < 20 * MIB


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("replaced", ["nowhere", "beside", "in a library"])
@pytest.mark.parametrize("where", ["program", "plain_plugin", "deepbind_plugin"])
def test_operators_behave_as_without_us(where, replaced, runtime):
    def build_cpp(source, *flags):
        return build(source, "-fsized-deallocation", "-w", *flags, *RUNTIMES[runtime], compiler=CC)

    flags = {
        "nowhere": (),
        "beside": ("-DREPLACED", TESTS / "lifecycle/replacement.cpp"),
        "in a library": ("-DREPLACED", build_cpp("lifecycle/replacement.cpp", *SHARED)),
    }[replaced]
    for preload in (None, LIBRARY):
        if where == "program":
            succeed(build_cpp("lifecycle/operators.cpp", *flags), preload=preload)
        else:
            host(where, build_cpp("lifecycle/operators.cpp", *SHARED, *flags), preload=preload)


@pytest.mark.parametrize("variables", [{"MALLOC_CHECK_": "3"}, {"MALLOC_TRACE": "/dev/null"}])
def test_glibcs_debugging_hooks(variables):
    """They are part of libc only before glibc 2.34."""
    succeed(build("lifecycle/others.c"), "allocates_under_hooks", env=variables)


@pytest.mark.parametrize("settings", [{}, EVERYTHING], ids=["default", "every feature"])
def test_another_allocators_private_calls_take_any_block(settings):
    succeed(build("lifecycle/others.c", *JEMALLOC), "calls_of_jemalloc", **settings)


def test_the_limit_holds_behind_another_allocator():
    done = succeed(build("lifecycle/others.c", *JEMALLOC), "fills_until_refused", LIMIT="100M")
    assert int(done.stdout) == pytest.approx(100 * MIB, rel=0.15)


def test_mcheck_answers_as_without_us():
    """It is part of libc only before glibc 2.34."""
    program = build("lifecycle/others.c", "-lmcheck")
    assert len({succeed(program, "calls_of_mcheck", preload=preload).stdout
                for preload in (None, LIBRARY)}) == 1


@pytest.mark.parametrize("leaked", [0, 40])
def test_leak_sanitizer_finds_just_the_leaks(leaked):
    done = run(build("lifecycle/others.c", "-fsanitize=leak"), "leaks", leaked)
    found = re.findall(r"SUMMARY: LeakSanitizer: \d+ byte\(s\) leaked", done.stderr)
    assert (done.returncode, len(found)) == ((23, 1) if leaked else (0, 0)), done.stderr
