"""Follows docs/leaks.md, with the page's own commands."""

import contextlib
import itertools
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, LIBRARY, ROOT, TESTS, build, succeed

PAGE = (ROOT / "docs/leaks.md").read_text()
SOURCE = "reports/shop.cpp"
FETCHED_PYTHON = Path.home() / ".cache/libsgipool/python3.12/bin"
PATH = f"{BUILD}:{FETCHED_PYTHON}:{Path(sys.executable).parent}:{os.environ['PATH']}"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def needs(is_there):
    return pytest.mark.skipif(not is_there and not os.environ.get("CI"),
                              reason="run scripts/install-packages monitoring runtimes")


class Shop:
    """The service that a section of the page starts, and the commands that follow."""

    def __init__(self, title, folder, **variables):
        [section] = [part for part in PAGE.split("\n## ") if part.startswith(title)]
        [launch] = re.findall(r"^    customers \| (.*) >/dev/null &", section, re.MULTILINE)
        self.folder, self.customers = folder, itertools.count()
        self.process = subprocess.Popen(
            ["env", *launch.replace("libsgipool.so", str(LIBRARY)).split()], cwd=folder, bufsize=1,
            env={"PATH": PATH, **variables}, stdin=subprocess.PIPE, **PIPES)
        section = section.replace("26189", str(self.process.pid))
        self.commands = re.findall(r"^    \$ (.*)", section, re.MULTILINE)

    def close(self):
        with self.process:
            self.process.kill()
        Path(f"/tmp/perf-{self.process.pid}.map").unlink(missing_ok=True)

    def serve(self, hundreds):
        for _ in range(hundreds):
            names = [f"customer-{number}\n" for number in itertools.islice(self.customers, 100)]
            self.process.stdin.write("".join(names))
            assert all(self.process.stdout.readline().strip().isdigit() for _ in names)

    def serve_until(self, stream):
        while not select.select([stream], [], [], 0.01)[0]:
            self.serve(1)

    def inspect(self, command):
        """A watch ends after 10 MiB of carts, however long they take."""
        with subprocess.Popen(command.split(), cwd=self.folder, env={"PATH": PATH},
                              **PIPES) as tool:
            if "--watch" in command:
                self.serve_until(tool.stderr)
                assert "watching" in (said := tool.stderr.readline()), said
                self.serve(50)
                tool.terminate()
            self.serve_until(tool.stdout)
            answer, problem = tool.communicate()
        assert tool.returncode == 0, problem
        return re.sub(r"\n +<", " <", answer)

    def run(self, command):
        return succeed("bash", "-c", command, cwd=self.folder, preload=None).stdout


@pytest.fixture
def open_shop(tmp_path):
    for source in ("shop.py", "shop.js", "Shop.java"):
        shutil.copy(TESTS / "reports" / source, tmp_path)
    with contextlib.ExitStack() as shops:
        yield lambda title, **variables: shops.enter_context(
            contextlib.closing(Shop(title, tmp_path, **variables)))


def top_of_growth(report):
    return report[report.index("Growth"):].splitlines()[1]


def check_guilty_line(listing):
    line = int(re.search(r"cum%\n.* Sessions::open.*shop.cpp:(\d+)", listing)[1])
    assert f"shop.cpp:{line}\n" in PAGE
    assert (TESTS / SOURCE).read_text().splitlines()[line - 1] in PAGE.splitlines()


@needs(shutil.which("go"))
def test_with_no_settings_the_page_leads_to_the_guilty_line(open_shop, tmp_path, fetch):
    shutil.copy(build(SOURCE, "-O2"), tmp_path)
    shop = open_shop("It is growing now")
    ask, watch, read, serve = shop.commands
    shop.serve(1)
    resident, live = re.search(r"(\S+) MiB resident: (\S+) live", shop.inspect(ask)).groups()
    assert float(live) > 0.9 * float(resident)
    report = shop.inspect(watch)
    assert "Sessions::open" in top_of_growth(report) and "Catalog" not in report
    (tmp_path / "shop").unlink()
    check_guilty_line(shop.run(read))

    # `go tool` would leave pprof running when it is killed itself.
    pprof = shop.run("go tool -n pprof").strip()
    with subprocess.Popen([pprof, *shlex.split(serve.replace(":8080", ":"))[3:]], cwd=tmp_path,
                          stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if "http://127.0.0.1:" in line)
            graph = fetch(url + "/ui/flamegraph")
        finally:
            server.kill()
    assert "Sessions::open" in graph


@needs(FETCHED_PYTHON.exists() or sys.version_info >= (3, 12))
def test_python_leads_to_the_function_and_its_callers(open_shop):
    shop = open_shop("Python")
    shop.serve(1)
    report = shop.inspect(*shop.commands)
    assert re.search(r" < py::open_session:\S*shop.py < py::serve:\S+ < py::<module>",
                     top_of_growth(report))
    assert "-X perf" not in report


@needs(shutil.which("node"))
def test_node_leads_to_the_function_and_its_callers(open_shop):
    shop = open_shop("Node")
    shop.serve(100)
    report = shop.inspect(*shop.commands)
    assert re.search(r"(serve|openSession) \S*shop.js:\d+.* < \w+:", top_of_growth(report))
    assert "--perf-basic-prof" not in report


@needs(shutil.which("jcmd"))
def test_java_leads_to_the_method(open_shop, tmp_path):
    """With these options a count of calls warms it up for good, however busy the machine is."""
    succeed("javac", "Shop.java", cwd=tmp_path, preload=None)
    shop = open_shop("Java", JAVA_TOOL_OPTIONS="-Xbatch -XX:TieredStopAtLevel=1")
    write_names, watch = shop.commands
    shop.serve(50)
    report = shop.inspect(watch)
    assert "(unnamed code)" in top_of_growth(report) and "Compiler.perfmap" in report
    shop.run(write_names)
    report = shop.inspect(watch)
    assert re.search(r" Shop\.(serve|openSession)\(", top_of_growth(report))
    assert "Compiler.perfmap" not in report


@needs(shutil.which("go"))
def test_two_signals_lead_to_the_guilty_line(open_shop, tmp_path):
    shutil.copy(build(SOURCE, "-O2"), tmp_path)
    shop = open_shop("When you cannot attach")
    first_signal, second_signal, subtract = shop.commands

    def report_after(hundreds, command):
        shop.serve(hundreds)
        shop.run(command)
        return list(itertools.takewhile(lambda line: "wrote the" not in line, shop.process.stderr))

    first, second = report_after(1, first_signal), report_after(100, second_signal)
    assert first[3].startswith("Live memory") and "Catalog::load" in first[4]
    assert second[3].startswith("Growth") and "Sessions::open" in second[4]
    (tmp_path / "shop").unlink()
    check_guilty_line(shop.run(subtract))
