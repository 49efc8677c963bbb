import json
import os
import shutil
import stat

import pytest
from harness import LIBRARY, LINKED, MIB, SCRATCH, SHARED, build, run, succeed


def stats(**settings):
    return json.loads(succeed("/bin/true", STATS="json", **settings).stderr)


@pytest.mark.parametrize("value", ["200M", "200m", "200MB", "200Mi", " 200 MiB ", "209715200"])
def test_spellings_of_a_size(value):
    assert stats(LIMIT=value)["limit"] == 200 * MIB


def test_a_share_of_memory():
    assert stats(LIMIT="100%")["limit"] / stats(LIMIT="12.5 %")["limit"] == pytest.approx(8)


@pytest.mark.parametrize("value, expected", [("", 128), ("0", 0), ("4k", 4096), ("200", 200)])
def test_max_size(value, expected):
    assert stats(MAX_SIZE=value)["max_size"] == expected


@pytest.mark.parametrize("value", ["1", "on", "TRUE", "Yes", "text", "0", "off", "", " "])
def test_switches(value):
    is_on = value.strip() not in ("0", "off", "")
    assert ("statistics" in succeed("/bin/true", STATS=value).stderr) == is_on


@pytest.mark.parametrize("name, value", [
    ("LIMIT", "200"), ("LIMIT", "0"), ("LIMIT", "lots"), ("LIMIT", "120%"), ("LIMIT", "-5M"),
    ("LIMIT", "1,5G"), ("MAX_SIZE", "4097"), ("SAMPLE", "3"), ("SIGNAL", "KILL"), ("STATS", "xml"),
    ("SIGNAL", "1"), ("LOG", "on"), ("PURGE_DELAY", "5"), ("PURGE_DELAY", "off"),
    ("PURGE_DELAY", "-1s"), ("INTERVAL", "15"), ("INTERVAL", "500ms"), ("INTERVAL", "on"),
    ("METRICS", "on"), ("METRICS", "stdout"), ("METRICS", "/no/such/folder/a.prom"),
    ("BACKGROUND", "1s"),
    ("HUGE_PAGES", "always"), ("LOG", "/no/such/folder/log"), ("LOG", "/"),
    ("PROFILE", "/no/such/folder/p"), ("OOM_HANDLER", "exit:256"), ("OOM_HANDLER", "two words"),
    ("OOM_HANDLER", "./missing.so:f"), ("OOM_HANDLER", "libm.so.6:missing"),
    ("OOM_HANDLER", "./library.so"),
])
def test_a_bad_value_stops_the_process_with_one_line(name, value):
    done = run("echo", "ran", **{name: value})
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith(f"sgipool: SGIPOOL_{name}={value}: ") and "expected " in line


@pytest.mark.parametrize("name, value", [
    *(("PURGE_DELAY", value) for value in ["0", "never", "NEVER", "250ms", " 1 S ", "2min", ".5h"]),
    *(("INTERVAL", value) for value in ["0", "off", "never", "1s", "1000 ms", "5 minutes"]),
])
def test_spellings_of_a_time(name, value):
    assert succeed("/bin/true", SAMPLE="on", **{name: value}).stderr == ""


@pytest.mark.no_limit
def test_an_interval_alone_says_that_it_does_nothing(tmp_path):
    [line] = succeed("/bin/true", INTERVAL="1m").stderr.splitlines()
    assert "SGIPOOL_INTERVAL does nothing" in line and "SGIPOOL_STATS" in line
    for name, value in {"INTERVAL": "off", "METRICS": tmp_path, "PROFILE": tmp_path / "p",
                        "STATS": "1", "SIGNAL": "RTMIN+1"}.items():
        assert "nothing" not in succeed("/bin/true", **{"INTERVAL": "1m", name: value}).stderr


def test_metrics_replace_only_a_plain_file(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to(__file__)
    for name in ("fifo", "link"):
        assert "expected the path of a plain file" in run("true", METRICS=tmp_path / name).stderr


def test_metrics_without_an_interval_are_said(tmp_path):
    assert "ignoring SGIPOOL_METRICS" in succeed("true", METRICS=tmp_path, INTERVAL="off").stderr


def test_words_are_not_taken_for_paths(tmp_path):
    done = succeed("ls", cwd=tmp_path, STATS=1, LOG="stderr", PROFILE="off")
    assert "statistics" in done.stderr and list(tmp_path.iterdir()) == []
    succeed("ls", PROFILE=f"{tmp_path}/")
    assert len(list(tmp_path.glob("sgipool.*.1.heap"))) == 1


def test_a_child_elsewhere_outlives_a_relative_log(tmp_path):
    (tmp_path / "logs").mkdir()
    done = succeed("env", "-C", "/", "echo", "ran", cwd=tmp_path, LOG="logs/x")
    assert done.stdout == "ran\n" and "there is no folder" in done.stderr


def test_a_limit_that_cannot_work_is_said():
    wrapper = build("lifecycle/wrapper.c", *SHARED)
    done = succeed("true", preload=f"libjemalloc.so {LIBRARY}", LIMIT="1G")
    assert "does not cover" in done.stderr
    assert succeed("true", preload=f"{wrapper} {LIBRARY}", LIMIT="1G").stderr == ""


def test_a_value_cannot_forge_a_line():
    assert run("true", LIMIT="1\nsgipool: fine" + "x" * 50000).stderr.count("\n") == 1


@pytest.mark.parametrize("typed, meant", [
    ("LIMT", "LIMIT"), ("MEMORY_LIMIT", "LIMIT"), ("HANDLER", "OOM_HANDLER"), ("stats", "STATS"),
    ("HUGEPAGES", "HUGE_PAGES"), ("METRIC", "METRICS"), ("DELAY", "PURGE_DELAY"),
])
def test_an_unknown_name_gets_one_warning(typed, meant):
    [line] = succeed("/bin/true", **{typed: "1"}).stderr.splitlines()
    assert f"SGIPOOL_{typed};" in line and line.endswith(f"SGIPOOL_{meant}?")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a setgid program for any group")
def test_setgid_programs_ignore_the_settings():
    program = shutil.copy(build("lifecycle/host.c", "-Wl,--no-as-needed", *LINKED), SCRATCH.name)
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    assert run(program, "only_allocates", preload=None, LIMIT="bad").returncode == 1
    os.chown(program, 0, 12345)
    os.chmod(program, 0o755 | stat.S_ISGID)
    assert succeed(program, "only_allocates", preload=None, LIMIT="bad").stderr == ""
