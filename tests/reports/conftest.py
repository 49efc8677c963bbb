import os
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from harness import CHECKED, build


def launch(program, scenario, library, settings, launcher=(), **streams):
    return subprocess.Popen(
        [*launcher, "env", f"LD_PRELOAD={library}",
         *(f"SGIPOOL_{name}={value}" for name, value in settings.items()), program, scenario],
        env={name: value for name, value in os.environ.items() if "SGIPOOL_" not in name},
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1, **streams)


class Puppet:
    """A running puppet.c. Keyword arguments in capitals are settings."""

    def __init__(self, errors, program=None, library=CHECKED, launcher=(), **settings):
        self.errors = errors
        with open(errors, "w") as stderr:
            self.process = launch(program or self.built(), "obey", library, settings, launcher,
                                  stderr=stderr)
        self.pid = self.process.pid
        self.heard = 0

    @staticmethod
    def built():
        # Binding a symbol at its first call would overflow a small stack.
        return build("reports/puppet.c", "-Wl,-z,now")

    def do(self, *lines):
        """Returns what the library has said since the last call."""
        for line in lines:
            self.process.stdin.write(line + "\n")
            answer = self.process.stdout.readline()
            assert answer.strip().isdigit(), (line, answer, self.process.poll(), self.said())
            self.pid = int(answer)
        return self.said()

    def said(self):
        text = self.errors.read_text(errors="replace")
        news, self.heard = text[self.heard:], len(text)
        return news

    def finish(self, line="", status=0):
        self.process.communicate(line and line + "\n", timeout=60)
        assert self.process.returncode == status
        return self.said()


@pytest.fixture
def start(tmp_path_factory):
    started = []

    def start_puppet(**options):
        started.append(Puppet(tmp_path_factory.mktemp("puppet") / "stderr", **options))
        return started[-1]

    start_puppet.program = Puppet.built()
    yield start_puppet
    for puppet in started:
        with puppet.process:
            puppet.process.kill()


@pytest.fixture
def fetch():
    """Reads a page from a server of the test's own, which may not be listening yet."""
    def fetch_page(url):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 30
        while True:
            try:
                return opener.open(url, timeout=30).read().decode()
            except urllib.error.URLError as error:
                if type(error.reason) is not ConnectionRefusedError or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    return fetch_page


@pytest.fixture
def serve():
    """Starts a scenario of inspected.c. It must end well, and in silence, when its input does."""
    started = []

    def start_scenario(name, library=CHECKED, program=None, **settings):
        process = launch(program or build("reports/inspected.c"), name, library, settings,
                         stderr=subprocess.STDOUT)
        started.append(process)
        assert process.stdout.readline() == "ready\n"
        return process

    yield start_scenario
    try:
        for process in started:
            assert (process.communicate(timeout=60)[0], process.returncode) == ("", 0)
    finally:
        for process in started:
            process.kill()
