import json
import sys

import pytest
from harness import BUILD, ROOT, SHARED, build, run, succeed

sys.path.append(str(ROOT / "scripts"))
from sgipool_compare import Result, verdict  # noqa: E402

COMPARE = ("/usr/bin/python3", BUILD / "sgipool-compare", "--rounds=1")
HOST = "lifecycle/host.c"


def test_json_has_every_allocator_and_a_true_peak():
    done = succeed(*COMPARE, "--json", "-", "--", build(HOST), "only_allocates", preload=None)
    document = json.loads(done.stdout)
    rows = {row["name"]: row for row in document["allocators"]}
    assert {"glibc", "sgipool", "jemalloc"} <= set(rows)
    assert 1 < rows["glibc"]["peak_mib"] < 6 and len(rows["sgipool"]["runs"]) == 2
    assert "the pool served 91% of 18,023 requests" in document["notes"]


@pytest.mark.parametrize("flags, words, message", [
    ((), ["no_such_scenario"], "the command failed (exit status 99)"),
    (("-static", "-w", "-Wl,--no-warnings"), ["only_allocates"], "statically linked"),
    (("-ljemalloc",), ["only_allocates"], "brings its own allocator"),
    ((ROOT / "tests/lifecycle/wrapper.c",), ["only_allocates"], "brings its own allocator"),
])
def test_a_meaningless_comparison_is_refused(flags, words, message):
    done = run(*COMPARE, "--", build(HOST, *flags), *words, preload=None)
    assert done.returncode == 1 and message in done.stderr


def test_a_command_that_drops_the_preload_is_noticed():
    done = succeed(*COMPARE, "--", "env", "-i", "/bin/ls", preload=None)
    assert "may not have reached the work" in done.stdout


def test_a_peer_that_does_not_take_over_is_named():
    idle = build("lifecycle/plugin.c", *SHARED)
    done = succeed(*COMPARE, f"--with=idle={idle}", "--", "/usr/bin/python3", "-c", "0",
                   preload=None)
    assert done.stdout.count("did not take over malloc") == 1


@pytest.mark.parametrize("other, expected", [
    ([2.0, 2.0, 2.1], "sgipool is 2.00 times as fast"),
    ([0.5, 0.5, 0.5], "sgipool is 2.00 times as slow"),
    ([0.8, 1.2, 1.6], "within noise"),
])
def test_verdicts(other, expected):
    ours, theirs = (Result([{"seconds": time} for time in times]) for times in ([1, 1, 1], other))
    assert verdict(ours, theirs) == expected
