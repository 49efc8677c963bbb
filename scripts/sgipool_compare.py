#!/usr/bin/python3
"""Run a command under glibc, libsgipool and each other allocator that is installed.

Without --load, the command is timed many times. With it, the command is a server, whose CPU time
and memory are followed through the load and afterwards.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Callable, Mapping, Sequence

# Beside the copy of this file that make leaves. `make install` replaces these two lines.
LIBRARY = Path(__file__).resolve().with_name("libsgipool.so")
MEASURE = Path(__file__).resolve().with_name("sgipool-measure")

sys.dont_write_bytecode = True
sys.path.append(str(MEASURE.parent))
from sgipool_comparison import chart, loading, serving  # noqa: E402
from sgipool_comparison.allocators import (  # noqa: E402
    GLIBC, OURS, Allocator, Problem, add_common_options, check_takeover, count, find_allocators,
    narrow, parse_variant
)
from sgipool_comparison.table import Row, print_table, verdict  # noqa: E402
from sgipool_comparison.timing import (  # noqa: E402
    Command, Result, compare, run_once, show_progress, turns
)

FEW_REQUESTS_PER_SECOND = 100_000
TIME_COLUMNS = {
    "time": "{seconds:8.3f} s",
    "spread": "{spread:7.1%}",
    "peak RSS": "{peak_mib:8.1f} MiB",
}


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


def summarise(name: str, results: Mapping[str, Result]) -> Row:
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


def screen(
    run: Callable[[Allocator], object], allocators: Sequence[Allocator]
) -> tuple[list[str], dict[str, str]]:
    """Returns notes on the command, and the reason for each allocator that cannot run it."""
    glibc, *others = allocators
    notes, refused = check_takeover(run, glibc), {}
    for allocator in others:
        try:
            check_takeover(run, allocator)
        except Problem as problem:
            refused[allocator.name] = str(problem)
    return notes, refused


def time_command(
    options: argparse.Namespace, allocators: Sequence[Allocator]
) -> tuple[list[Row], list[str]]:
    command = Command(options.command, stdin=options.input)
    notes, refused = screen(partial(run_once, command), allocators)
    notes += [] if OURS in refused else describe_requests(command, allocators[1])
    usable = [allocator for allocator in allocators if allocator.name not in refused]
    results = compare(command, usable, options.rounds, options.runs)
    results.update({name: Result(problem=problem) for name, problem in refused.items()})
    return [summarise(allocator.name, results) for allocator in allocators], notes


def follow_server(
    options: argparse.Namespace, allocators: Sequence[Allocator]
) -> tuple[list[Row], list[str]]:
    """One allocator at a time, since the user's server has one address."""
    command = Command(options.command, stdin=options.input)
    server_on = partial(serving.Server, command, ready=options.ready, patience=options.patience)
    notes, refused = screen(lambda allocator: server_on(allocator).try_out(), allocators)
    results = {a.name: loading.Turns(problem=refused.get(a.name)) for a in allocators}
    for turn, allocator in enumerate(turns(allocators, options.rounds)):
        show_progress(f"round {turn // len(allocators) + 1} of {options.rounds}: {allocator.name}")
        try:
            if not results[allocator.name].problem:
                results[allocator.name].take(options, server_on(allocator))
        except Problem as problem:
            if allocator.name == GLIBC:
                raise
            results[allocator.name].problem = str(problem)
        finally:
            show_progress("")
    if options.chart:
        curves = {name: r.curves[r.middle()] for name, r in results.items() if not r.problem}
        Path(options.chart).write_text(chart.draw_rss({" ".join(options.command): curves}), "utf-8")
    rows = [loading.summarise(name, results) for name in results]
    return rows, notes + loading.describe_load(results)


def duration(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*) ?(ms|s|m)", "0s" if text == "0" else text)
    if not found:
        raise argparse.ArgumentTypeError(f"expected a time such as 15s, 500ms or 2m, not {text!r}")
    return float(found[1]) * {"ms": 0.001, "s": 1, "m": 60}[found[2]]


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
    for path in [None if options.json == "-" else options.json, options.chart]:
        if path and (os.path.isdir(path) or not os.access(Path(path).parent, os.W_OK)):
            raise Problem(f"cannot write the file {path}")


def run(options: argparse.Namespace) -> int:
    check_options(options)
    found = find_allocators(LIBRARY, options.given)
    variants = {v.name: v for v in (parse_variant(found, text) for text in options.variant)}
    allocators = [*narrow(found, options.against, GLIBC, OURS), *variants.values()]
    rows, notes = (follow_server if options.load else time_command)(options, allocators)
    document = json.dumps({"command": options.command, "allocators": rows, "notes": notes})
    if options.json == "-":
        print(document)
    else:
        if options.load:
            loading.print_tables(rows)
        else:
            print_table(rows, TIME_COLUMNS)
        for note in notes:
            print(f"Note: {note}.")
        if options.json:
            Path(options.json).write_text(document + "\n")
    return int(any("problem" in row for row in rows if row["name"] in (GLIBC, OURS)))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="sgipool-compare", usage="%(prog)s [OPTION]... -- COMMAND...", description=__doc__
    )
    add_common_options(parser, rounds=3)
    parser.add_argument("--runs", type=count, default=2, metavar="N",
                        help="counted runs in each turn (2)")
    parser.add_argument("--variant", action="append", default=[], metavar="SETTINGS",
                        help="also try '[ALLOCATOR] NAME=VALUE...'; may be repeated")
    parser.add_argument("--input", default=os.devnull, metavar="FILE", help="the command's stdin")
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="is run many times")
    add = parser.add_argument_group("servers", "Each SHELL is a command for sh -c.").add_argument
    add("--load", metavar="SHELL", help="puts steady load on the server")
    for_servers = [
        add("--requests", type=count, metavar="N",
            help="how many the load makes, unless it is wrk, hey or ab"),
        add("--burst", metavar="SHELL", help="is run once after the load"),
        add("--rest", type=duration, default=15.0, metavar="TIME",
            help="how long to watch after that (15s)"),
        add("--light", metavar="SHELL", help="light traffic, repeated during the rest"),
        add("--ready", metavar="SHELL",
            help="succeeds once the server is ready (by default, when it listens on a socket)"),
        add("--patience", type=duration, default=serving.PATIENCE, metavar="TIME",
            help="how long the server may take to get ready (60s)"),
        add("--chart", metavar="FILE", help="draw RSS over time here, as SVG"),
    ]
    options, unknown = parser.parse_known_args()
    if unknown:
        parser.error(f"unknown option {unknown[0]}; put -- before the command")
    for option in for_servers:
        if not options.load and getattr(options, option.dest) != option.default:
            parser.error(f"--{option.dest} is for servers, and needs --load")
    if options.load and options.runs != parser.get_default("runs"):
        parser.error("--runs is for timing; a server is loaded once in each of the --rounds")
    return options


def main() -> int:
    try:
        return run(parse_options())
    except (Problem, OSError) as problem:
        print(f"sgipool-compare: {problem}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
