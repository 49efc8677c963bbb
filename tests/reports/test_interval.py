import json
import platform
import re
import signal

import pytest
from harness import IS_FILTERED


def occasions(said):
    return [json.loads(line)["occasion"] for line in said.splitlines() if line.startswith("{")]


def numbers(folder, pid):
    return sorted(int(path.name.split(".")[-2]) for path in folder.glob(f"p*.{pid}.*"))


@pytest.mark.parametrize("typed, ms", [("1s", 1000), ("1500 ms", 1500), ("2M", 120000)])
def test_statistics_come_once_in_each_interval(start, typed, ms):
    puppet = start(INTERVAL=typed, STATS="json")
    for _ in range(2):
        assert puppet.do(f"pass_ms {ms - 1}") == ""
        assert occasions(puppet.do("pass_ms 1")) == ["interval"]
    assert occasions(puppet.do(f"pass_ms {ms * 100}")) == ["interval"]
    assert occasions(puppet.finish()) == ["exit"]


def test_metrics_alone_set_an_interval(start, tmp_path):
    puppet = start(METRICS=tmp_path / "a.prom", STATS="json")
    assert puppet.do("pass_seconds 14") == ""
    assert occasions(puppet.do("pass_seconds 1")) == ["interval"]
    assert start(STATS="json").do("pass_seconds 100") == ""


@pytest.mark.parametrize("prefix", ["p", "p.pprof"])
def test_the_first_profile_and_the_last_few_are_kept(start, prefix, tmp_path):
    puppet = start(INTERVAL="1s", PROFILE=tmp_path / prefix, SIGNAL="RTMIN+1")
    assert puppet.do("leak 5", "pass_seconds 3") == ""
    puppet.do("send_signal 1", "pass_seconds 16")
    assert numbers(tmp_path, puppet.pid) == [1, 4, 17, 18, 19, 20]
    puppet.do("fork_worker", "pass_seconds 6")
    assert numbers(tmp_path, puppet.pid) == [1, 3, 4, 5, 6]
    assert numbers(tmp_path, puppet.process.pid) == [1, 4, 17, 18, 19, 20]


def test_the_signal_writes_the_statistics(start):
    said = start(SIGNAL="RTMIN+1", STATS="json").do("send_signal 1")
    assert "Live memory" in said and occasions(said) == ["signal"]


def test_a_signal_that_the_program_takes_is_said_once(start):
    puppet = start(SIGNAL="RTMIN+1")
    assert puppet.do("take_signal 2", "pass_seconds 2") == ""
    said = puppet.do("take_signal 1", "pass_seconds 5")
    assert said.count("has taken over signal") == 1 and "RTMIN+2" in said
    assert puppet.do("fork_worker", "pass_seconds 2", "end") + puppet.finish() == ""
    assert "has taken over signal" in start(SIGNAL="RTMIN+1").finish("take_signal 1")


@pytest.mark.parametrize("verb, expected", [
    ("pass_seconds 1", "statistics"), ("fail", "Failing call: fail"), ("send_signal 1", "leak < "),
])
def test_output_needs_little_stack(start, verb, expected, tmp_path):
    puppet = start(INTERVAL="1s", STATS=1, METRICS=tmp_path, PROFILE=tmp_path / "p", LIMIT="8G",
                   SIGNAL="RTMIN+1")
    assert expected in puppet.do("leak 10", "pass_ms 0", "shrink_stack 2048", verb)


@pytest.mark.parametrize("settings", [{}, {"OOM_HANDLER": "report"}])
def test_a_misuse_is_named_on_a_small_stack(start, settings):
    puppet = start(**settings)
    puppet.do("pass_ms 0", "shrink_stack 2048")
    assert "double free" in puppet.finish("free_twice 64", -signal.SIGABRT)


@pytest.mark.skipif(
    [int(part) for part in re.findall(r"\d+", platform.release())[:2]] < [5, 9] or IS_FILTERED,
    reason="an empty table of descriptors needs Linux 5.9, and no seccomp filter")
def test_output_takes_no_descriptor_from_the_program(start, tmp_path):
    puppet = start(INTERVAL="1s", STATS="json", METRICS=tmp_path, PROFILE=tmp_path / "p",
                   LOG=tmp_path / "log")
    puppet.do("race_for_stdin 200")
    assert occasions((tmp_path / "log").read_text())[:200] == ["interval"] * 200


def test_output_needs_no_free_descriptor(start, tmp_path):
    puppet = start(INTERVAL="1s", STATS="json", METRICS=tmp_path, PROFILE=tmp_path / "p",
                   LOG=tmp_path / "log")
    puppet.do("use_up_descriptors 32", "pass_seconds 1")
    assert json.loads((tmp_path / "log").read_text())["process_resident"] > 0
    assert (tmp_path / "sgipool.prom").exists() and numbers(tmp_path, puppet.pid) == [1]
