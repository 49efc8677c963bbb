import json
import os
import re
import resource
import shutil
import signal
import subprocess
import time

import pytest
from harness import LIBRARY, SHARED, build, succeed

SOURCE = "oom/reported.c"
REPORTING = {"LIMIT": "8G", "STATS": "text"}


def share(text, function, pattern):
    return sum(float(found) for found in re.findall(pattern % function, text))


def test_the_report_and_the_profile_find_two_leaks(tmp_path):
    done = succeed(build(SOURCE), "two_leaks", LIMIT="8G", SAMPLE="128K", PROFILE=tmp_path / "p")
    at_failure, at_exit = sorted(tmp_path.iterdir())
    assert str(at_failure) in done.stderr
    listing = succeed("jeprof", "--text", build(SOURCE), at_exit, preload=None).stdout
    for text, pattern in [(done.stderr, r"(\d+)%% .* MiB  %s <"), (listing, r"(\S+)%% %s\n")]:
        assert share(text, "leak_small", pattern) == pytest.approx(75, abs=5)
        assert share(text, "leak_large", pattern) == pytest.approx(25, abs=5)
        assert share(text, "busy_and_short_lived", pattern) == 0
    assert float(re.search(r"Total: (\S+) MB", listing)[1]) == pytest.approx(400, rel=0.1)


@pytest.mark.parametrize("name", [
    "the_report_leaves_no_trace", "on_the_smallest_stack_with_a_cancellation_pending",
])
def test_libunwind_names_the_failing_call(name):
    done = succeed(build(SOURCE), name, **REPORTING)
    assert "Failing call: fail_once < " in done.stderr and "built-in" not in done.stderr


def test_a_locked_loader_only_costs_libunwind():
    done = succeed(build(SOURCE), "while_the_loader_is_locked", **REPORTING)
    assert "Failing call: fail_once < " in done.stderr and "libunwind could not run" in done.stderr


def test_a_missing_libunwind_is_said(tmp_path):
    (tmp_path / "libunwind.so.8").write_text("not a library")
    done = succeed(build(SOURCE), "the_report_leaves_no_trace", **REPORTING,
                   env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "libunwind.so.8 is missing" in done.stderr and "call: fail_once < " in done.stderr


def test_a_name_is_never_guessed():
    done = succeed(build(SOURCE, "-s", "-rdynamic"), "the_report_leaves_no_trace", **REPORTING)
    assert re.search(r"Failing call: reported\+0x\w+ < reported\+0x\w+ < main\n", done.stderr)


@pytest.mark.parametrize("first, last, is_printed", [(2, 2, True), (3, 1023, True),
                                                     (2, 1023, False)])
def test_output_never_lands_in_a_data_file(first, last, is_printed, tmp_path):
    done = succeed(build(SOURCE), "descriptors_are_reused", first, last, cwd=tmp_path, **REPORTING)
    assert (tmp_path / "data").read_text() == ""
    assert ("Failing call" in done.stderr and "statistics" in done.stderr) == is_printed


@pytest.mark.parametrize("descriptors", [64, 1024])
def test_statistics_outlive_a_closed_stderr(descriptors):
    done = succeed("ls", STATS=1, limits={resource.RLIMIT_NOFILE: descriptors})
    assert re.search(r"requests +\d+: pool \d+ \(\d+\.\d%\)", done.stderr)


def test_a_reader_that_has_gone_kills_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    variables = {"LD_PRELOAD": str(LIBRARY), "SGIPOOL_STATS": "1"}
    assert subprocess.run("/bin/true", stderr=writer, env=variables).returncode == 0
    os.close(writer)


def test_a_daemon_does_not_keep_stderr_open():
    assert succeed(build(SOURCE), "a_daemon", timeout=2.5, **REPORTING).stdout == ""


@pytest.mark.no_limit
def test_json_statistics_count_exactly_and_quote_the_name(tmp_path):
    name = 'a "b"\n\\ é'
    shutil.copy(build("lifecycle/host.c"), tmp_path / name)
    stats = json.loads(succeed(tmp_path / name, "only_allocates", STATS="JSON").stderr)
    sizes = {row["block_size"]: row for row in stats["classes"]}
    assert stats["program"] == name and len(sizes) == 16
    assert (sizes[64]["requests"], sizes[64]["live_blocks"]) == (16384, 0)
    assert stats["libc_requests"] == stats["poolable_requests"]["1024"] == 1639
    assert stats["pool_peak"] >= 1 << 20


def test_statistics_say_when_a_greater_max_size_would_help():
    words = ("perl", "-e", "my @a = map { 'x' x 400 } 1 .. 50000")
    assert "SGIPOOL_MAX_SIZE=512 would pool" in succeed(*words, STATS=1).stderr
    assert "would pool" not in succeed(*words, STATS=1, MAX_SIZE=512).stderr


def test_a_family_shares_no_file(tmp_path):
    succeed(build(SOURCE), "a_family", cwd=tmp_path, PROFILE="p", LOG="log.%p", STATS="json")
    logs = sorted(tmp_path.glob("log.*"))
    assert len(logs) == len(list(tmp_path.glob("p.*.1.heap"))) == 3
    assert all(log.name == f"log.{json.loads(log.read_text())['pid']}" for log in logs)


def test_a_signal_inside_malloc():
    done = succeed(build(SOURCE), "signalled_inside_malloc", SIGNAL="usr2")
    assert done.stderr.count("Live memory by call stack") > 5


def test_a_signal_to_an_idle_process(tmp_path):
    settings = {"SGIPOOL_SIGNAL": "12", "SGIPOOL_PROFILE": str(tmp_path / "p")}
    with subprocess.Popen(["cat"], env={**os.environ, **settings, "LD_PRELOAD": str(LIBRARY)},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True, bufsize=1) as cat:
        cat.stdin.write("before\n")
        assert cat.stdout.readline() == "before\n"
        time.sleep(0.05)
        cat.send_signal(signal.SIGUSR2)
        assert cat.stderr.readline().startswith("sgipool: memory of cat")
        assert cat.communicate("after\n")[0] == "after\n" and cat.returncode == 0
    assert len(list(tmp_path.iterdir())) == 2


def test_the_programs_own_unwinder_stays_in_charge():
    plugin = build("lifecycle/operators.cpp", "-fsized-deallocation", *SHARED)
    succeed(build("lifecycle/host.c"), "plain_plugin", plugin, **REPORTING)
