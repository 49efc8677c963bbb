"""Time a command under several allocators.

They take turns in rounds. In each round an allocator gets one uncounted run and then its counted
ones, because a run inherits the state of the pages from the one before it.
"""

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Iterator, Mapping, Optional, Sequence, TypeVar

from . import keeper
from .allocators import Allocator, Problem

MEASURE = Path(__file__).resolve().parent.with_name("sgipool-measure")

Player = TypeVar("Player")


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    settings: Mapping[str, str] = field(default_factory=dict)
    stdin: str = os.devnull
    # The command prints its own figures as a JSON object, to leave its set-up out of the time.
    reports_figures: bool = False
    # Its time is CPU time, because it waits for a disk.
    by_cpu: bool = False
    # The seconds after which it counts as hung, and is killed.
    patience: Optional[float] = None


@dataclass
class Result:
    runs: list[dict[str, float]] = field(default_factory=list)
    problem: Optional[str] = None

    def median(self, figure: str = "seconds") -> float:
        return statistics.median(run[figure] for run in self.runs)

    def spread(self, figure: str = "seconds") -> float:
        """The interquartile range, as a share of the median."""
        if len(self.runs) < 2 or not self.median(figure):
            return 0.0
        values = [run[figure] for run in self.runs]
        low, _, high = statistics.quantiles(values, n=4, method="inclusive")
        return (high - low) / self.median(figure)


def describe_exit(code: int, output: IO[bytes], if_silent: str = "") -> str:
    """How a process ended, and the last line that it wrote."""
    how = f"exit status {code}" if code >= 0 else str(signal.strsignal(-code))
    output.seek(0)
    *_, last = if_silent, *output.read().decode(errors="replace").strip().splitlines()
    return f"({how}): {last}" if last else f"({how})"


def wait_for(process: "subprocess.Popen[bytes]", patience: Optional[float]) -> bytes:
    """Returns its output. communicate's own timeout would poll, and spare the command itself."""
    if not patience:
        return process.communicate()[0]
    watchdog = threading.Timer(patience, keeper.signal_all, [process.pid, signal.SIGKILL])
    deadline = time.monotonic() + patience
    watchdog.start()
    try:
        output = process.communicate()[0]
    finally:
        watchdog.cancel()
    if time.monotonic() > deadline:
        raise Problem(f"the command had not ended after {patience:g} s")
    return output


def run_once(command: Command, allocator: Allocator, **extra: str) -> dict[str, float]:
    settings = {**allocator.environment(), **command.settings, **extra}
    program, *arguments = command.words
    if allocator.loader:
        program = shutil.which(program) or program
    with tempfile.TemporaryFile() as figures, tempfile.TemporaryFile() as errors:
        with open(command.stdin, "rb") as stdin, subprocess.Popen(
            [str(MEASURE), str(figures.fileno())]
            + [f"{name}={value}" for name, value in settings.items()]
            + ["--", *allocator.loader, program, *arguments],
            stdin=stdin,
            stdout=subprocess.PIPE if command.reports_figures else subprocess.DEVNULL,
            stderr=errors,
            pass_fds=[figures.fileno()],
        ) as process:
            output = wait_for(process, command.patience)
        figures.seek(0)
        seconds, cpu_seconds, peak, status = figures.read().split() or (b"0", b"0", b"0", b"512")
        code = os.waitstatus_to_exitcode(int(status))
        if code:
            hint = "its stdin is empty, see --input" if command.stdin == os.devnull else ""
            raise Problem(f"the command failed {describe_exit(code, errors, hint)}")
    measured = {
        "seconds": float(cpu_seconds if command.by_cpu else seconds), "peak_mib": int(peak) / 1024
    }
    try:
        return {**measured, **json.loads(output)} if command.reports_figures else measured
    except ValueError:
        raise Problem(f"the command printed no figures, but {output[:80]!r}") from None


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def turns(players: Sequence[Player], rounds: int) -> Iterator[Player]:
    """Each round starts further along, so that nobody always has the same place."""
    for number in range(rounds):
        shift = number * len(players) // rounds
        yield from [*players[shift:], *players[:shift]]


def compare(
    command: Command, allocators: Sequence[Allocator], rounds: int, runs: int
) -> dict[str, Result]:
    results = {allocator.name: Result() for allocator in allocators}
    for turn, allocator in enumerate(turns(allocators, rounds)):
        show_progress(f"round {turn // len(allocators) + 1} of {rounds}")
        result = results[allocator.name]
        try:
            if not result.problem:
                result.runs += [run_once(command, allocator) for _ in range(1 + runs)][1:]
        except Problem as problem:
            result.problem = str(problem)
    show_progress("")
    return results
