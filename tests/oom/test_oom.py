import re
import resource
import signal

import pytest
from harness import BUILD, IS_MUSL, MIB, SHARED, build, run, succeed

DATA_LIMIT = {resource.RLIMIT_DATA: 64 * MIB}
SHORTAGES = {"ulimit": {"limits": DATA_LIMIT}, "setting": {"LIMIT": "64M"}}
HEADLINE = "sgipool: out of memory in "
RUNAWAYS = {
    "lua": (["lua5.4", "-e", "local t = {} while true do t = {t, #t .. 'x'} end"],
            "not enough memory", 1.1),
    "sqlite3": (["sqlite3", ":memory:", "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 "
                 "UNION ALL SELECT i + 1 FROM n) SELECT randomblob(300) FROM n"],
                "out of memory", 1.1),
    "python3": (["/usr/bin/python3", "-c", "t = []\nwhile True: t.append({'k': str(len(t))})"],
                "MemoryError", 1.25),
    "jq": (["jq", "-n", "[range(1e9) | {a: .}]"], "cannot allocate memory", 1.1),
    "c++": (None, "std::bad_alloc", 1.1),
}


def program():
    return build("oom/oom.c", "-rdynamic", "-w")


@pytest.mark.parametrize("size", [64, 5000])
@pytest.mark.parametrize("shortage", SHORTAGES)
def test_a_handler_drops_a_cache_and_the_request_succeeds(shortage, size):
    library = build("oom/handlers.c", *SHARED)
    kept, dropped = (
        succeed(program(), "exhaust", size, OOM_HANDLER=f"{library}:{name}", **SHORTAGES[shortage])
        for name in ("keep_cache", "drop_cache")
    )
    assert int(dropped.stdout) > int(kept.stdout) + 3 * MIB
    assert "  handler  drop_cache ran once" in dropped.stderr


@pytest.mark.parametrize("name", [
    "the_handler_says_when_to_stop", "a_failure_inside_the_handler_does_not_recurse",
    "a_handler_may_longjmp",
])
@pytest.mark.parametrize("shortage", SHORTAGES)
def test_handlers(shortage, name):
    succeed(program(), name, **SHORTAGES[shortage])


def test_free_keeps_errno_when_memory_has_run_out():
    succeed(program(), "free_keeps_errno", limits=DATA_LIMIT)


def test_a_bare_symbol_is_the_previous_handler():
    done = succeed(program(), "the_handler_says_when_to_stop", "set", limits=DATA_LIMIT,
                   OOM_HANDLER="ask_twice_more")
    assert "ask_twice_more ran 3 times" in done.stderr


def test_a_handler_may_throw():
    done = run(build("oom/runaway.cpp"), "throw", LIMIT="32M")
    assert (done.returncode, done.stderr) == (1, "thrown by the handler\n" * 2)


@pytest.mark.parametrize("handler, status", [
    (" Report ", 0), ("abort", -signal.SIGABRT), ("exit", 1), ("EXIT:42", 42), ("no_such_name", 0),
    ("warn", 0),
])
def test_built_in_handlers(handler, status):
    done = run(program(), "exhaust", 64, OOM_HANDLER=handler, limits=DATA_LIMIT)
    assert done.returncode == status
    assert "malloc(64) was refused by the system" in done.stderr
    without_libunwind = ".*built-in unwinder.\n" * IS_MUSL
    assert re.search(f"Failing call: (fill < )?exhaust < main\n{without_libunwind}$", done.stderr)
    assert ("no such symbol" in done.stderr) == (handler in ("no_such_name", "warn"))


@pytest.mark.no_limit
def test_by_default_a_failure_is_silent():
    assert succeed(program(), "exhaust", 64, limits=DATA_LIMIT).stderr == ""


@pytest.mark.parametrize("name, reports", [
    ("one_burst_then_recovery_then_another", 2), ("every_call_respects_the_limit", 1),
    ("the_handler_has_room_to_work", 1),
    ("another_threads_fork_is_no_shortage", 0), ("each_recovery_brings_new_headroom", 3),
])
def test_the_limit(name, reports):
    assert succeed(program(), name, LIMIT="64M").stderr.count(HEADLINE) == reports


@pytest.mark.parametrize("size", [64, 136, 1000])
def test_holes_are_room(size):
    succeed(program(), "holes_are_room", size, LIMIT="64M")


def test_threads_share_the_limit():
    done = succeed(program(), "threads_share_the_limit", LIMIT="200M")
    assert int(done.stdout) == pytest.approx(200 * MIB, rel=0.1) and HEADLINE in done.stderr


def test_threads_that_exit_together_still_write_everything():
    for _ in range(10):
        done = run(program(), "threads_share_the_limit", LIMIT="16M", OOM_HANDLER="exit", STATS=1)
        assert done.returncode == done.stderr.count("sgipool: statistics") == 1


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_ends_with_its_own_error_and_our_report(name):
    words, error, most = RUNAWAYS[name]
    done = succeed(BUILD / "sgipool-measure", 1, f"LD_PRELOAD={BUILD}/libsgipool.so",
                   "SGIPOOL_LIMIT=200M", "--", *(words or [build("oom/runaway.cpp")]), preload=None)
    _, _, peak_kib, status = done.stdout.split()
    assert int(status) != 0 and 180 < int(peak_kib) / 1024 < 200 * most
    assert done.stderr.count(HEADLINE) == 1
    report, ending = re.split("Failing call: .*\n", done.stderr)
    assert "would exceed SGIPOOL_LIMIT=200M" in report and error in ending
    assert name != "c++" or "store::hoard(std::map<...>&) < main" in report
