#!/usr/bin/python3
"""Run a command under glibc, libsgipool and each other allocator that is installed.

Allocators take turns in rounds. In each round an allocator gets one uncounted run and then its
counted ones, because a run inherits the state of the pages from the one before it.
"""

import argparse
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, Optional, Sequence

# Beside the copy of this file that make leaves. `make install` replaces these two lines.
LIBRARY = Path(__file__).resolve().with_name("libsgipool.so")
MEASURE = Path(__file__).resolve().with_name("sgipool-measure")

OURS = "sgipool"
PEERS = {
    "jemalloc": "libjemalloc.so",
    "mimalloc": "libmimalloc.so",
    "tcmalloc": "libtcmalloc_minimal.so",
    "snmalloc": "libsnmallocshim.so",
}
LEAST_NOISE = 0.02
FEW_REQUESTS_PER_SECOND = 100_000


class Problem(Exception):
    """Something that makes a comparison meaningless."""


@dataclass(frozen=True)
class Allocator:
    name: str
    library: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)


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


def run_once(command: Command, allocator: Allocator, **extra: str) -> dict[str, float]:
    settings = {"LD_PRELOAD": allocator.library, **allocator.settings, **command.settings, **extra}
    with tempfile.TemporaryFile() as figures, tempfile.TemporaryFile() as errors:
        with open(command.stdin, "rb") as stdin:
            done = subprocess.run(
                [str(MEASURE), str(figures.fileno())]
                + [f"{name}={value}" for name, value in settings.items()]
                + ["--", *command.words],
                stdin=stdin,
                stdout=subprocess.PIPE if command.reports_figures else subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[figures.fileno()],
            )
        figures.seek(0)
        errors.seek(0)
        seconds, peak, status = figures.read().split() or (b"0", b"0", b"512")
        code = os.waitstatus_to_exitcode(int(status))
        if code:
            how = f"exit status {code}" if code > 0 else str(signal.strsignal(-code))
            last = errors.read().decode(errors="replace").strip().splitlines()[-1:]
            silent = ["its stdin is empty, see --input"] if command.stdin == os.devnull else []
            raise Problem(": ".join([f"the command failed ({how})", *(last or silent)]))
    measured = {"seconds": float(seconds), "peak_mib": int(peak) / 1024}
    return {**measured, **json.loads(done.stdout)} if command.reports_figures else measured


def check_takeover(command: Command, allocator: Allocator) -> list[str]:
    """Ask the loader where malloc went. Returns notes on processes that bypass the allocator."""
    with tempfile.TemporaryDirectory() as directory:
        run_once(command, allocator, LD_DEBUG="bindings", LD_DEBUG_OUTPUT=f"{directory}/ld")
        logs = [log.read_text(errors="replace") for log in Path(directory).iterdir()]
    # dlsym's look-ups are logged too, but without a version.
    pattern = r"binding file \S*/libc\.so\.6 \[0\] to (.*) \[0\]: normal symbol `malloc' \["
    owners = {owner for log in logs for owner in re.findall(pattern, log)}
    # A program that takes malloc's address stands in for it, and then binds it itself.
    for owner in sorted(owners):
        onward = rf"binding file {re.escape(owner)} \[0\] to (.*) \[0\]: normal symbol `malloc' \["
        targets = {target for log in logs for target in re.findall(onward, log)} - {owner}
        owners = owners - {owner} | targets if targets else owners
    if not owners:
        raise Problem("the command is statically linked or setuid, so nothing can be preloaded")
    others = sorted(o for o in owners if not o.endswith(allocator.library or "/libc.so.6"))
    if len(others) == len(owners):
        raise Problem(
            f"{allocator.library} did not take over malloc"
            if others[0].endswith("/libc.so.6")
            else f"the command brings its own allocator: malloc is in {others[0]}"
        )
    return [f"one of its processes takes malloc from {other}" for other in others]


def compare(
    command: Command, allocators: Sequence[Allocator], rounds: int, runs: int, label: str = ""
) -> dict[str, Result]:
    results = {allocator.name: Result() for allocator in allocators}
    for number in range(rounds):
        shift = number % len(allocators)
        for allocator in [*allocators[shift:], *allocators[:shift]]:
            result = results[allocator.name]
            if sys.stderr.isatty():
                progress = f"{label} round {number + 1} of {rounds}: {allocator.name}"
                print(f"\r\033[K{progress.strip()}", end="", file=sys.stderr, flush=True)
            try:
                if not result.problem:
                    run_once(command, allocator)
                    result.runs += [run_once(command, allocator) for _ in range(runs)]
            except Problem as problem:
                result.problem = str(problem)
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)
    return results


def find_allocators(given: Sequence[str]) -> list[Allocator]:
    """glibc, us, the peers that the loader knows, and each [NAME=]PATH given."""
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    libraries = {"glibc": "", OURS: str(LIBRARY)}
    for name, file in PEERS.items():
        found = re.search(rf"^\s*{re.escape(file)}\S* \(.*64.*\) => (.*)$", listing, re.MULTILINE)
        if found:
            libraries[name] = found.group(1)
    for text in given:
        name, _, path = ("", "", text) if os.path.exists(text) else text.partition("=")
        if not os.path.isfile(path):
            raise Problem(f"no such library: {path or text}")
        name = name or Path(path).name
        if name == "glibc":
            raise Problem("the name glibc is taken by the run without a preload")
        libraries[name] = os.path.abspath(path)
    for library in libraries.values():
        if re.search("[ :]", library):
            raise Problem(f"LD_PRELOAD cannot name a path with a space or colon: {library}")
    return [Allocator(name, library) for name, library in libraries.items()]


def verdict(ours: Result, other: Result) -> str:
    ratio = other.median() / ours.median()
    noise = max(ours.spread() + other.spread(), LEAST_NOISE)
    if len(ours.runs) < 3:
        return "too few runs to tell"
    if max(ratio, 1 / ratio) - 1 <= noise:
        return "within noise"
    return f"{OURS} is {max(ratio, 1 / ratio):.2f} times as {'fast' if ratio > 1 else 'slow'}"


def describe_requests(command: Command, ours: Allocator) -> list[str]:
    with tempfile.TemporaryDirectory() as directory:
        log = Path(directory, "stats")
        seconds = run_once(command, ours, SGIPOOL_STATS="json", SGIPOOL_LOG=str(log))["seconds"]
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    processes = [json.loads(line) for line in lines if line.startswith("{")]
    pooled = sum(process["pool_requests"] for process in processes)
    total = pooled + sum(process["libc_requests"] for process in processes)
    if not total:
        return [
            "no process reported a request, so the preload may not have reached the work "
            "(env -i, sudo and static programs lose it; a process that calls _exit cannot report)"
        ]
    notes = [f"the pool served {pooled / total:.0%} of {total:,} requests"]
    if total / seconds < FEW_REQUESTS_PER_SECOND:
        notes.append(
            "the command hardly calls malloc: it may have an allocator of its own "
            "(for Python, set PYTHONMALLOC=malloc)"
        )
    return notes


def summarise(name: str, results: Mapping[str, Result]) -> dict[str, object]:
    result, ours = results[name], results[OURS]
    if result.problem:
        return {"name": name, "problem": result.problem}
    return {
        "name": name,
        "seconds": result.median(),
        "spread": result.spread(),
        "peak_mib": result.median("peak_mib"),
        "verdict": "" if name == OURS or ours.problem else verdict(ours, result),
        "runs": result.runs,
    }


def print_table(rows: Sequence[Mapping[str, object]], notes: Sequence[str]) -> None:
    width = max(len("allocator"), *(len(str(row["name"])) for row in rows))
    print(f"{'allocator':{width}} {'time':>10} {'spread':>7} {'peak RSS':>12}  verdict")
    for row in rows:
        cells = "{seconds:8.3f} s {spread:7.1%} {peak_mib:8.1f} MiB  {verdict}"
        text = (" {problem}" if "problem" in row else cells).format(**row)
        print(f"{row['name']:{width}} {text}".rstrip())
    for note in notes:
        print(f"Note: {note}.")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def add_common_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--with", dest="given", action="append", default=[], metavar="[NAME=]PATH",
        help="another allocator to compare; may be repeated")
    add("--rounds", type=count, default=3, metavar="N", help="turns for each allocator (3)")
    add("--runs", type=count, default=2, metavar="N", help="counted runs in each turn (2)")
    add("--json", metavar="FILE", help="also write the results here; - prints them instead")


def check_options(options: argparse.Namespace) -> None:
    name = options.command[0]
    if not shutil.which(name):
        hint = (
            "put env before NAME=VALUE" if "=" in name
            else "it is not executable" if os.path.exists(name)
            else "give its words unquoted, or use sh -c" if " " in name
            else "it was not found"
        )
        raise Problem(f"cannot run {name!r}: {hint}")
    if options.input != os.devnull and not os.path.isfile(options.input):
        raise Problem(f"--input needs a file that every run can read anew, not {options.input}")
    if options.json not in (None, "-"):
        if os.path.isdir(options.json) or not os.access(Path(options.json).parent, os.W_OK):
            raise Problem(f"cannot write the file {options.json}")


def run(options: argparse.Namespace) -> int:
    check_options(options)
    command = Command(options.command, stdin=options.input)
    glibc, ours, *peers = allocators = find_allocators(options.given)
    notes = check_takeover(command, glibc)
    refused = {}
    for allocator in [ours, *peers]:
        try:
            check_takeover(command, allocator)
        except Problem as problem:
            refused[allocator.name] = Result(problem=str(problem))
    notes += [] if OURS in refused else describe_requests(command, ours)
    usable = [allocator for allocator in allocators if allocator.name not in refused]
    results = {**compare(command, usable, options.rounds, options.runs), **refused}
    rows = [summarise(allocator.name, results) for allocator in allocators]
    document = json.dumps({"command": options.command, "allocators": rows, "notes": notes})
    if options.json == "-":
        print(document)
    else:
        print_table(rows, notes)
        if options.json:
            Path(options.json).write_text(document + "\n")
    return int(bool(results[OURS].problem or results[glibc.name].problem))


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="sgipool-compare", usage="%(prog)s [OPTION]... -- COMMAND...", description=__doc__
    )
    add_common_options(parser)
    parser.add_argument("--input", default=os.devnull, metavar="FILE", help="the command's stdin")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="is run many times")
    try:
        options, unknown = parser.parse_known_args()
        if unknown:
            parser.error(f"unknown option {unknown[0]}; put -- before the command")
        return run(options)
    except (Problem, OSError) as problem:
        print(f"sgipool-compare: {problem}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
