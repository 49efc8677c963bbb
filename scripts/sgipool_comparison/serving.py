"""Start a server under an allocator, put load on it, and follow its resident memory."""

import contextlib
import ctypes
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, Optional

from . import keeper
from .allocators import Allocator, Problem
from .timing import Command, describe_exit

PATIENCE = 60.0
SAMPLE_SECONDS = 0.1
# Finding the processes means reading all of /proc, which is too dear for every sample.
SEARCH_SECONDS = 1.0

# Seconds and MiB.
Curve = list[tuple[float, float]]


class Job:
    """A command and all that it starts. Leaving the `with` stops them."""

    def __init__(self, command: Command, settings: Mapping[str, str]) -> None:
        specification = {
            "words": command.words,
            "settings": {**settings, **command.settings},
            "stdin": command.stdin,
        }
        self.output = tempfile.TemporaryFile("a+b")
        self.keeper = subprocess.Popen(
            [sys.executable, "-IS", keeper.__file__, json.dumps(specification)],
            stdin=subprocess.PIPE, stdout=self.output, stderr=self.output, start_new_session=True,
        )

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.keeper.communicate()
        self.output.close()

    def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.keeper.wait(seconds)
        return self.keeper.returncode is not None

    def describe_end(self) -> str:
        code = self.keeper.returncode
        return describe_exit(128 - code if 128 < code < 128 + signal.NSIG else code, self.output)


@dataclass
class Stage:
    rss_mib: list[float] = field(default_factory=list)
    seconds: float = 0
    cpu_seconds: float = 0
    output: str = ""

    def settled_mib(self) -> float:
        return statistics.median(self.rss_mib[len(self.rss_mib) // 2:])


def read_proc(path: str) -> str:
    """Empty once the process has gone."""
    try:
        return Path("/proc", path).read_text(errors="replace")
    except OSError:
        return ""


def own_cpu_seconds(pid: int) -> float:
    """Of all its threads, and finer than the ticks in /proc. 0 once the process has gone."""
    clock = ctypes.c_int()
    with contextlib.suppress(OSError):
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            return time.clock_gettime(clock.value)
    return 0


def reaped_cpu_seconds(pid: int) -> float:
    """cutime and cstime; see proc_pid_stat(5)."""
    ticks = read_proc(f"{pid}/stat").rpartition(")")[2].split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def listens(pid: int) -> bool:
    def table(name: str) -> list[list[str]]:
        return [line.split() for line in read_proc(f"{pid}/net/{name}").splitlines()[1:]]

    # The state TCP_LISTEN, and the flag __SO_ACCEPTCON; see proc_net(5).
    inodes = [row[9] for row in table("tcp") + table("tcp6") if row[3] == "0A"]
    inodes += [row[6] for row in table("unix") if row[3:4] == ["00010000"]]
    try:
        files = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    except OSError:
        return False
    return any(f"socket:[{inode}]" in files for inode in inodes)


class Server:
    """Runs inside a `with`. The commands that load it get its settings, but not its allocator."""

    def __init__(
        self, command: Command, allocator: Allocator, ready: Optional[str] = None,
        patience: float = PATIENCE,
    ) -> None:
        self.command, self.allocator, self.ready = command, allocator, ready
        self.patience = patience
        self.peak_mib = 0.0
        # Its clock runs only during the server's own stages.
        self.curve: Curve = []
        self.pids: list[int] = []
        self.searched = 0.0

    def __enter__(self) -> "Server":
        with contextlib.ExitStack() as unless_ready:
            self.job = unless_ready.enter_context(Job(self.command, self.allocator.environment()))
            deadline = time.monotonic() + self.patience
            while not self.is_ready(deadline):
                if self.job.ends_within(SAMPLE_SECONDS):
                    raise Problem(f"the server ended before it was ready {self.job.describe_end()}")
                if time.monotonic() > deadline:
                    why = "--ready kept failing" if self.ready else "it listens on no socket"
                    raise Problem(f"the server was not ready after {self.patience:g} s: {why}")
            unless_ready.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.job.__exit__()

    def try_out(self) -> None:
        with self:
            pass

    def shell(self, line: str) -> Job:
        return Job(Command(["sh", "-c", line], self.command.settings), {})

    def is_ready(self, deadline: float) -> bool:
        if not self.ready:
            return any(map(listens, keeper.descendants(self.job.keeper.pid)))
        with self.shell(self.ready) as probe:
            return probe.ends_within(deadline - time.monotonic()) and not probe.keeper.returncode

    def sample(self) -> float:
        """The sum of its processes' RSS."""
        if self.job.keeper.poll() is not None:
            raise Problem(f"the server ended {self.job.describe_end()}")
        if time.monotonic() > self.searched + SEARCH_SECONDS:
            self.pids, self.searched = keeper.descendants(self.job.keeper.pid), time.monotonic()
        status = "".join(read_proc(f"{pid}/status") for pid in self.pids)
        resident, peaks = (
            [int(kib) / 1024 for kib in re.findall(rf"^{name}:\s*(\d+)", status, re.MULTILINE)]
            for name in ("VmRSS", "VmHWM")
        )
        self.peak_mib = max(self.peak_mib, sum(resident), *peaks)
        return sum(resident)

    def pss_mib(self) -> Optional[float]:
        """Shared pages are divided among their users. It is too dear to sample, and unknown if a
        process belongs to another user."""
        kib = 0
        for pid in keeper.descendants(self.job.keeper.pid):
            try:
                rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            except PermissionError:
                return None
            except OSError:
                continue
            kib += sum(map(int, re.findall(r"^Pss:\s*(\d+)", rollup, re.MULTILINE)))
        return kib / 1024 or None

    def cpu_seconds(self) -> float:
        """User and system time of all its processes, those that have ended included."""
        pids = keeper.descendants(self.job.keeper.pid)
        reaped = sum(map(reaped_cpu_seconds, [self.job.keeper.pid, *pids]))
        return reaped + sum(map(own_cpu_seconds, pids))

    def follow(self, line: Optional[str], seconds: Optional[float] = None) -> Stage:
        """Samples while a shell command runs: once, or again and again for the seconds given."""
        before, self.searched = self.cpu_seconds(), 0.0
        stage = self.sample_during(line, seconds)
        stage.cpu_seconds = self.cpu_seconds() - before
        return stage

    def sample_during(self, line: Optional[str], seconds: Optional[float]) -> Stage:
        stage, start = Stage(), time.monotonic()
        offset = self.curve[-1][0] if self.curve else 0.0

        def goes_on() -> bool:
            stage.seconds = time.monotonic() - start
            stage.rss_mib.append(self.sample())
            self.curve.append((round(offset + stage.seconds, 2), round(stage.rss_mib[-1], 1)))
            return seconds is None or stage.seconds < seconds

        while goes_on():
            if not line:
                time.sleep(SAMPLE_SECONDS)
                continue
            with self.shell(line) as load:
                while not load.ends_within(SAMPLE_SECONDS):
                    if not goes_on():
                        return stage
                if load.keeper.returncode:
                    self.job.ends_within(SAMPLE_SECONDS)
                    self.sample()  # if the server died, that is the news
                    raise Problem(f"{line!r} failed {load.describe_end()}")
                load.output.seek(0)
                stage.output = load.output.read().decode(errors="replace")
            seconds = seconds or 0
        return stage
