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
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Iterator, Mapping, Optional, Sequence, TypeVar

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


def run_once(command: Command, allocator: Allocator, **extra: str) -> dict[str, float]:
    settings = {**allocator.environment(), **command.settings, **extra}
    program, *arguments = command.words
    if allocator.loader:
        program = shutil.which(program) or program
    with tempfile.TemporaryFile() as figures, tempfile.TemporaryFile() as errors:
        with open(command.stdin, "rb") as stdin:
            done = subprocess.run(
                [str(MEASURE), str(figures.fileno())]
                + [f"{name}={value}" for name, value in settings.items()]
                + ["--", *allocator.loader, program, *arguments],
                stdin=stdin,
                stdout=subprocess.PIPE if command.reports_figures else subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[figures.fileno()],
            )
        figures.seek(0)
        seconds, peak, status = figures.read().split() or (b"0", b"0", b"512")
        code = os.waitstatus_to_exitcode(int(status))
        if code:
            hint = "its stdin is empty, see --input" if command.stdin == os.devnull else ""
            raise Problem(f"the command failed {describe_exit(code, errors, hint)}")
    measured = {"seconds": float(seconds), "peak_mib": int(peak) / 1024}
    return {**measured, **json.loads(done.stdout)} if command.reports_figures else measured


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def turns(players: Sequence[Player], rounds: int) -> Iterator[Player]:
    """Each round starts further along, so that nobody always has the same place."""
    for number in range(rounds):
        show_progress(f"round {number + 1} of {rounds}")
        shift = number * len(players) // rounds
        yield from [*players[shift:], *players[:shift]]
    show_progress("")


def compare(
    command: Command, allocators: Sequence[Allocator], rounds: int, runs: int, warm_up: bool = True
) -> dict[str, Result]:
    results = {allocator.name: Result() for allocator in allocators}
    for allocator in turns(allocators, rounds):
        result = results[allocator.name]
        try:
            if not result.problem:
                result.runs += [run_once(command, allocator) for _ in range(warm_up + runs)][-runs:]
        except Problem as problem:
            result.problem = str(problem)
    return results
