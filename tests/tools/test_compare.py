import json
import os
import shlex
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from harness import BUILD, ROOT, SHARED, build, run, succeed

sys.path.append(str(ROOT / "scripts"))
from sgipool_comparison import loading  # noqa: E402
from sgipool_comparison.table import verdict  # noqa: E402
from sgipool_comparison.tally import Tally, read_tally  # noqa: E402
from sgipool_comparison.timing import Result  # noqa: E402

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
    ours, theirs = (Result([{"seconds": t} for t in times]) for times in ([1, 1, 1], other))
    assert verdict(ours, theirs) == expected


def test_a_variant_is_timed_with_its_settings():
    done = succeed(*COMPARE, "--against=glibc", "--variant=sgipool CODE=3", "--json=-", "--",
                   "sh", "-c", "exit $CODE", preload=None, env={"CODE": "0"})
    rows = json.loads(done.stdout)["allocators"]
    assert [row["name"] for row in rows] == ["glibc", "sgipool", "sgipool CODE=3"]
    assert "exit status 3" in rows[2]["problem"] and "problem" not in rows[1]


class Daemon:
    def __init__(self, directory):
        self.words = ["/usr/bin/python3", "-S", f"{ROOT}/tests/tools/daemon.py", f"{directory}/s"]
        self.pids = directory / "s.pids"

    def hold(self, mib):
        return shlex.join([*self.words, str(mib)])

    def compared(self, *options):
        return [*COMPARE, "--against=glibc", "--rest=0", *options, "--", *self.words]

    def survivors(self):
        return [pid for pid in self.pids.read_text().split() if os.path.exists(f"/proc/{pid}")]


@pytest.fixture
def daemon(tmp_path):
    return Daemon(tmp_path)


def test_a_server_is_followed_through_its_stages(daemon, tmp_path):
    words = daemon.compared(
        f"--load={daemon.hold(40)}; sleep 0.7; echo Requests/sec: 123.4",
        f"--burst={daemon.hold(160)}; {daemon.hold(10)}", "--rest=200ms", "--light=sleep 100",
        "--variant=EXTRA=30 'TAG=<&>'", f"--chart={tmp_path}/c.svg", f"--json={tmp_path}/r.json",
    )
    table = succeed(*words, preload=None).stdout
    glibc, ours, variant = json.loads((tmp_path / "r.json").read_text())["allocators"]
    for row in glibc, ours, variant:
        assert row["steady_mib"] - row["after_mib"] == pytest.approx(30, abs=3)
        assert row["peak_mib"] - row["after_mib"] > 145 and row["requests_per_second"] == 123.4
        assert f"{row['after_mib']:.1f} MiB" in table
    assert variant["after_mib"] - glibc["after_mib"] == pytest.approx(30, abs=3)
    picture = ElementTree.parse(tmp_path / "c.svg")
    assert len(picture.findall("{*}polyline")) == 3
    assert "glibc EXTRA=30 TAG=<&>" in picture.getroot().itertext()
    assert not daemon.survivors()
    assert "give --requests" in table and "CPU/request" not in table


def test_a_server_shows_cpu_for_a_request_and_pss(daemon):
    words = daemon.compared(f"--load={daemon.hold(40)}", "--requests=4", "--rounds=2", "--json=-",
                            "--variant=WORK=0.4 SHARES=")
    glibc, _, variant = json.loads(succeed(*words, preload=None).stdout)["allocators"]
    assert len(set(daemon.pids.read_text().split())) == 3 * 3 and len(variant["runs"]) == 2
    assert all(run["cpu_ms_per_request"] == run["cpu_seconds"] * 250 for run in variant["runs"])
    assert variant["cpu_ms_per_request"] >= 100 and variant["cpu_verdict"] == "too few runs to tell"
    assert variant["after_mib"] - glibc["after_mib"] > 40
    assert variant["after_pss_mib"] == pytest.approx(glibc["after_pss_mib"], abs=5)
    assert variant["steady_pss_mib"] > 40


WRK = """  1000 requests in 2.00s, 196.83KB read
  Socket errors: connect 1, read 2, write 3, timeout 4
  Non-2xx or 3xx responses: 250
Requests/sec:    500.00
"""
AB = """Complete requests:      100
Failed requests:        76
   (Connect: 1, Receive: 2, Length: 70, Exceptions: 3)
Non-2xx responses:      14
Requests per second:    50.00 [#/sec] (mean)
"""
HEY = """  Total:\t{} secs
  Requests/sec:\t1000.0000
  0.001 [45]\t|
Status code distribution:
  [200]\t{} responses
  [302]\t5 responses
  [503]\t{} responses
Error distribution:
  [10]\tGet "http://127.0.0.1:8000/": EOF
"""


@pytest.mark.parametrize("output, expected", [
    (WRK, Tally(750, 260, 375)),
    (WRK * 2, Tally(1500, 520, 300)),
    (AB, Tally(80, 20, 40)),
    (HEY.format(0.1, 60, 25), Tally(65, 35, 650)),
    (HEY.format(2000.01, 499_995, 500_000), Tally(10**6, 10**6 + 10, pytest.approx(500, abs=0.1))),
    ("nothing of the kind", Tally()),
])
def test_requests_and_errors_are_read_from_the_load(output, expected):
    assert read_tally(output, 5) == expected


def test_errors_in_the_load_and_the_burst_are_shown(daemon):
    words = daemon.compared(f"--load=printf %s '{WRK}'", f"--burst=printf %s '{AB}'")
    table = succeed(*words, preload=None).stdout
    assert "25.2%" in table and "375.0" in table and "280 requests failed under glibc" in table
    assert table.count("too many errors to tell") == 3


def test_a_server_gets_a_verdict_on_each_topic(capsys):
    def turns(pss, cpu, rates):
        runs = [{"after_mib": 9, "after_pss_mib": pss, "cpu_ms_per_request": cpu,
                 "requests_per_second": rate} for rate in rates]
        return loading.Turns(runs, None, [[]] * 3, [""] * 3)

    results = {"glibc": turns(8, 100, [4, 13, 14]), "sgipool": turns(4, 101, [3, 4, 12]),
               "other": turns(2, 202, [40, 40, 40])}
    loading.print_tables([loading.summarise(name, results) for name in results])
    verdicts = [line.partition("%  ")[2] for line in capsys.readouterr().out.splitlines()]
    assert [each.removeprefix("sgipool is ") for each in verdicts if each] == [
        "2.00 times as small", "2.00 times as large", "within noise", "2.00 times as cheap",
        "within noise", "10.00 times as slow",
    ]


@pytest.mark.parametrize("options, message", [
    (["--load=echo 7 requests in 1s; echo Non-2xx or 3xx responses: 7"], "every request"),
    (["--load=echo no route >&2; exit 7"], "failed (exit status 7): no route"),
    (["--load={crash}"], "the server ended"),
    (["--load=true", "--ready=false", "--patience=1s"], "not ready after 1 s"),
])
def test_a_failure_is_named_and_the_server_stopped(daemon, options, message):
    crash = f"{daemon.hold('many')}; sleep 100"
    done = run(*daemon.compared(*(o.format(crash=crash) for o in options)), preload=None)
    assert done.returncode == 1 and message in done.stderr and not daemon.survivors()


def test_a_server_that_cannot_start_is_named():
    done = run(*COMPARE[:2], "--load=true", "--", "sh", "-c", "echo port taken; exit 3",
               preload=None)
    assert done.returncode == 1 and "before it was ready (exit status 3): port taken" in done.stderr


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("how, settings", [
    (signal.SIGKILL, {}),
    (signal.SIGTERM, {"STUBBORN": ""}),
])
def test_nothing_outlives_a_killed_comparison(daemon, how, settings):
    words = daemon.compared("--load=true", f"--ready=echo $$ >>{daemon.pids}; exec sleep 100")
    with subprocess.Popen(words, env={**os.environ, **settings}) as comparison:
        wait_until(lambda: daemon.pids.exists() and len(daemon.survivors()) == 2)
        comparison.send_signal(how)
    wait_until(lambda: not daemon.survivors())


@pytest.mark.parametrize("options, message", [
    (["--chart=c.svg"], "needs --load"),
    (["--load=true", "--runs=5"], "--runs is for timing"),
    (["--load=true", "--rest=15"], "expected a time such as 15s"),
    (["--variant=jemalloc"], "a variant is [ALLOCATOR] NAME=VALUE"),
    (["--against=nomalloc"], "none of the allocators"),
])
def test_mistaken_options_are_named(options, message):
    done = run(*COMPARE[:2], *options, "--", "true", preload=None)
    assert done.returncode and message in done.stderr
