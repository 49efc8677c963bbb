import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time

import pytest
from harness import MIB, succeed

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("promtool") and shutil.which("prometheus-node-exporter")),
    reason="run scripts/install-packages monitoring")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def value(text, name, label=""):
    [number] = re.findall(rf"^sgipool_{name}{{.*{label}.*}} (\S+)$", text, re.MULTILINE)
    return float(number)


def as_other_container(text):
    return re.sub(r"(?m)\A(#.* )\d+$", r"\g<1>7", text)


def test_the_file_follows_the_process_and_goes_at_exit(start, tmp_path):
    path = tmp_path / "app.prom"
    puppet = start(METRICS=path, LIMIT="1G")
    puppet.do("set_umask 077", "pass_ms 99")
    assert names(tmp_path) == []
    puppet.do("build_table 20", "leak 30", "map 40", "pass_ms 1")
    with path.open() as reader:
        first = path.read_text()
        puppet.do("leak 10", "fail")
        assert reader.read() == first
    assert value(first, "live_bytes", "pool") == pytest.approx(20 * MIB, rel=0.05)
    assert value(first, "live_bytes", "libc") == pytest.approx(30 * MIB, rel=0.05)
    assert value(first, "outside_malloc_bytes") == pytest.approx(43 * MIB, abs=4 * MIB)
    assert value(first, "peak_resident_bytes") >= value(first, "resident_bytes") > 90 * MIB
    assert value(first, "limit_bytes") == 1024 * MIB
    assert [value(text, "oom_failures_total") for text in (first, path.read_text())] == [0, 1]
    assert path.stat().st_mode & 0o777 == 0o644
    puppet.finish()
    assert names(tmp_path) == []


def test_an_old_process_writes_once_in_each_interval(start, tmp_path):
    path = tmp_path / "app.prom"
    puppet = start(METRICS=path)
    puppet.do("pass_seconds 30")
    path.unlink()
    puppet.do("pass_seconds 14")
    assert not path.exists()
    puppet.do("pass_seconds 1")
    assert path.exists()


def test_metrics_do_not_turn_sampling_on(start, tmp_path):
    assert "Set SGIPOOL_SAMPLE" in start(METRICS=tmp_path, OOM_HANDLER="report").do("fail")


def test_workers_and_neighbours_have_a_file_each(start, tmp_path):
    master, neighbour = (start(METRICS=tmp_path / "app.prom") for _ in range(2))
    master.do("pass_seconds 1", "fork_worker", "pass_seconds 1")
    neighbour.do("pass_seconds 1")
    assert names(tmp_path) == sorted(["app.prom", f"app.{master.pid}.prom",
                                      f"app.{neighbour.pid}.prom"])
    master.do("end", "fork_worker", "end")
    neighbour.finish()
    assert names(tmp_path) == ["app.prom"]
    assert f'pid="{master.process.pid}"' in (tmp_path / "app.prom").read_text()


@pytest.mark.parametrize("pattern", ["app.prom", "%p-app.prom"])
def test_files_of_killed_processes_are_removed(start, pattern, tmp_path):
    killed = [start(METRICS=tmp_path / pattern) for _ in range(2)]
    for puppet in killed:
        puppet.do("pass_seconds 1")
    shutil.copy(next(tmp_path.iterdir()), tmp_path / "app.saved.prom")
    (tmp_path / "app.1.prom").write_text("other_metric 1\n")
    for puppet in killed:
        puppet.finish(f"die {signal.SIGKILL:d}", -signal.SIGKILL)
    assert len(names(tmp_path)) == 4
    successor = start(METRICS=tmp_path / pattern)
    successor.do("pass_seconds 1")
    own = pattern.replace("%p", str(successor.pid))
    assert names(tmp_path) == sorted([own, "app.1.prom", "app.saved.prom"])


def test_containers_that_share_a_folder(start, tmp_path):
    path = tmp_path / "app.prom"
    puppet = start(METRICS=path, INTERVAL="1s")
    puppet.do("pass_seconds 1")
    rival = as_other_container(path.read_text())
    for name in ("app.prom", "app.2.prom", "app.3.prom"):
        (tmp_path / name).write_text(rival)
    os.utime(tmp_path / "app.3.prom", (0, time.time() - 7200))
    puppet.do("pass_seconds 1")
    assert path.read_text() == rival
    assert names(tmp_path) == sorted(["app.prom", "app.2.prom", f"app.{puppet.pid}.prom"])
    restarted = start(METRICS=path)
    restarted.do("pass_seconds 1")
    assert f'pid="{restarted.pid}"' in path.read_text()


def test_a_folder_that_has_gone_is_said_once(start, tmp_path):
    puppet = start(METRICS=tmp_path / "app.prom")
    puppet.do("pass_ms 0")
    tmp_path.rmdir()
    assert puppet.do("pass_seconds 60").count("cannot write the metrics") == 1


@contextlib.contextmanager
def node_exporter(folder):
    """Yields its URL. It inherits a socket that is listening already, as under systemd."""
    with socket.create_server(("127.0.0.1", 0)) as listener, subprocess.Popen(
        ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0', "-", "prometheus-node-exporter",
         "--web.systemd-socket", "--collector.disable-defaults", "--collector.textfile",
         f"--collector.textfile.directory={folder}", "--log.level=error"], stdin=listener,
    ) as exporter:
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/metrics"
        finally:
            exporter.kill()


@needs_prometheus
def test_promtool_and_node_exporter_accept_the_files(start, fetch, tmp_path, tmp_path_factory):
    odd = tmp_path_factory.mktemp("odd") / os.fsdecode(b'a "b"\n\\ \xc3\xa9\xff\t} 1')
    shutil.copy(start.program, odd)
    puppets = [start(METRICS=tmp_path / "app.prom", program=each) for each in (None, None, odd)]
    puppets[0].do("pass_seconds 1", "fork_worker", "leak 50")
    for puppet in puppets:
        puppet.do("pass_seconds 1")
    for path in tmp_path.iterdir():
        succeed("promtool", "check", "metrics", stdin=path.read_text(), preload=None)
    with node_exporter(tmp_path) as url:
        page = fetch(url)
    assert "\nnode_textfile_scrape_error 0\n" in page
    assert page.count("\nsgipool_resident_bytes{") == 4
    assert value(page, "live_bytes", f'libc.*pid="{puppets[0].pid}"') >= 50 * MIB
    assert 'program="a \\"b\\"\\n\\\\ é\ufffd\ufffd} 1"' in page
