import json
import os
import resource
import select

import pytest
from harness import CHECKED, LIBRARY, build, succeed

SOURCE = "reports/streams.c"
HEADLINE = "out of memory"


def in_shell(redirection, *words, library=LIBRARY, **options):
    return succeed("sh", "-c", f'LD_PRELOAD="$0" exec "$@" {redirection}', library, *words,
                   preload=None, **options)


@pytest.mark.parametrize("redirection", ["", "2>first"])
def test_a_worker_reports_where_its_master_would(redirection, tmp_path):
    done = in_shell(redirection, build(SOURCE), "a_master_redirects_and_forks", "write",
                    cwd=tmp_path, LIMIT="1G")
    assert HEADLINE in ((tmp_path / "first").read_text() if redirection else done.stderr)
    assert (tmp_path / "file").read_text() == ""


@pytest.mark.parametrize("mode, is_log", [("append", True), ("both", True), ("write", False)])
def test_a_daemon_reports_to_its_log_but_not_to_its_data(mode, is_log, tmp_path):
    succeed(build(SOURCE), "a_daemon_redirects", mode, cwd=tmp_path, LIMIT="1G")
    assert (HEADLINE in (tmp_path / "file").read_text()) == is_log


@pytest.mark.parametrize("mode, is_log", [("append", True), ("both", False), ("write", False)])
def test_a_master_that_was_started_on_dev_null_reports_to_its_log(mode, is_log, tmp_path):
    in_shell("2>/dev/null", build(SOURCE), "a_master_redirects_and_forks", mode, cwd=tmp_path,
             LIMIT="1G")
    assert (HEADLINE in (tmp_path / "file").read_text()) == is_log


@pytest.mark.parametrize("name, is_printed", [("a_handler_and_then_a_data_file", True),
                                              ("a_data_file_and_then_a_handler", False)])
def test_a_handler_alone_spares_the_programs_data(name, is_printed, tmp_path):
    done = succeed(build(SOURCE), name, "write", cwd=tmp_path, LIMIT="off")
    assert (tmp_path / "file").read_text() == "" and (HEADLINE in done.stderr) == is_printed


@pytest.mark.parametrize("log", ["stdout", "/dev/stdout", "/dev/stderr"])
def test_a_log_that_shares_stdout_follows_the_programs_lines(log, tmp_path):
    in_shell(">out 2>&1", build(SOURCE), "prints_lines", cwd=tmp_path, LOG=log, STATS="json")
    text = (tmp_path / "out").read_text()
    [stats] = [line[line.index("{"):] for line in text.splitlines() if "{" in line]
    assert text.replace(stats + "\n", "") == "".join(f"line {i}\n" for i in range(1000))
    assert log == "/dev/stderr" or text.endswith(f"line 999\n{stats}\n")


def test_stdout_is_reached_after_the_program_closes_it():
    done = succeed("ls", "-d", "/", LOG="stdout", STATS=1)
    assert done.stdout.startswith("/\nsgipool: statistics") and done.stderr == ""


def test_a_limit_on_file_sizes_kills_nothing(tmp_path):
    succeed("true", LOG=tmp_path / "log", STATS=1, PROFILE=tmp_path / "p",
            limits={resource.RLIMIT_FSIZE: 10})
    assert (tmp_path / "log").read_text() == "sgipool: s"


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


def test_a_fifo_without_a_reader_is_passed_over(fifo):
    assert "statistics" in succeed("true", LOG=fifo, STATS=1, timeout=20).stderr


def test_a_fifos_reader_gets_the_whole_report_before_the_end(start, fifo):
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    puppet = start(LOG=fifo, LIMIT="1G")
    puppet.process.stdin.write("fail\n")
    text = b""
    while select.select([reader], [], [], 30)[0] and (more := os.read(reader, 1 << 16)):
        text += more
    os.close(reader)
    assert HEADLINE.encode() in text and b"Failing call" in text


@pytest.mark.parametrize("as_log", [True, False])
def test_a_reader_that_never_reads_stops_nothing(start, as_log, fifo):
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    in_shell("" if as_log else f"2>{fifo}", start.program, "obey", stdin="pass_seconds 500\n",
             LOG=fifo if as_log else "", STATS="json", INTERVAL="1s", timeout=30, library=CHECKED)
    lines = os.read(reader, 1 << 20).decode().splitlines()
    os.close(reader)
    assert 10 < len(lines) < 500 and all(json.loads(line) for line in lines)


def test_a_new_title_is_not_taken_for_the_name(start, tmp_path):
    puppet = start(SIGNAL="RTMIN+1", STATS=1, LIMIT="1G", METRICS=tmp_path)
    said = puppet.do("set_title", "send_signal 1", "fail")
    assert said.count(" puppet (pid") == 3 and "xxx" not in said
    assert 'program="puppet"' in (tmp_path / "sgipool.prom").read_text()
