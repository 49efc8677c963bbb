"""The patterns of `make bench`: programs that bench/pattern.c draws from seeds."""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Callable, Sequence

from bench_tables import Table, TableRow
from bench_turns import MORE_ROUNDS, Done, measure, run_all
from sgipool_comparison.allocators import OURS, Allocator, Problem
from sgipool_comparison.timing import Command, Result

TITLES = {"patterns": "Patterns", "musl": "Patterns on musl"}
SEEDS = "1-100"
MOST, SLACK_MIB = 1.25, 8
WORST_SHOWN = 5
SLEEPERS_FOR_A_JOB = 2

FIGURES = {
    "speed": "mean speed over {libc}'s",
    "peak": "mean peak RSS over {libc}'s",
    "worst": "worst time over {libc}'s",
    "worst_seed": "its seed",
    "slow": f"patterns over {MOST} times {{libc}}'s time",
    "large": f"patterns over {MOST} times its peak plus {SLACK_MIB} MiB",
}


@dataclass(frozen=True)
class Outcome:
    """One pattern under one allocator, beside libc's own malloc."""

    seed: int
    time: float
    peak: float
    is_large: bool

    @property
    def is_slow(self) -> bool:
        return self.time > MOST


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in re.split(r"[,\s]+", text.strip()):
        found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < len(span) <= 100_000:
            raise argparse.ArgumentTypeError(f"expected seeds such as 1-100 or 7,12, not {text!r}")
        seeds += span
    return sorted(set(seeds))


def describe_seeds(seeds: Sequence[int]) -> str:
    if len(seeds) == 1:
        return f"seed {seeds[0]}"
    is_span = seeds[-1] - seeds[0] + 1 == len(seeds)
    return "seeds " + (f"{seeds[0]} to {seeds[-1]}" if is_span else ", ".join(map(str, seeds)))


def check_takeover(workloads: Path, allocator: Allocator) -> None:
    done = subprocess.run([workloads / "owner"], env=allocator.environment(), capture_output=True,
                          text=True)
    if allocator.library and done.stdout.strip() != allocator.library:
        reason = done.stderr.partition("\n")[0] or "is it built for this libc?"
        raise Problem(f"{allocator.library} did not take over malloc: {reason}")


def judge(seed: int, results: dict[str, Result], libc: str) -> dict[str, Outcome]:
    """Leaves out an allocator that failed, and all of them if libc did."""
    if results[libc].problem:
        return {}
    seconds, mib = results[libc].median(), results[libc].median("peak_mib")
    return {
        name: Outcome(seed, result.median() / seconds, result.median("peak_mib") / mib,
                      result.median("peak_mib") > MOST * mib + SLACK_MIB)
        for name, result in results.items() if not result.problem
    }


def run_pattern(
    program: Path, seed: int, allocators: Sequence[Allocator], libc: str, rounds: int
) -> dict[str, tuple[Outcome, Outcome]]:
    """Each allocator's first outcome, and its checked one.

    Noise evens out in a mean but not in a worst case, so whoever seems slow runs again, as libc
    does. The means take the first outcome, since a second chance for the slow would flatter them.
    """
    command = Command([str(program), str(seed)], reports_figures=True)
    shift = seed % len(allocators)
    results = measure(command, [*allocators[shift:], *allocators[:shift]], rounds)
    first = judge(seed, results, libc)
    suspects = [name for name, outcome in first.items() if outcome.is_slow]
    if suspects:
        again = [allocator for allocator in allocators if allocator.name in (libc, *suspects)]
        for name, result in measure(command, again, MORE_ROUNDS).items():
            results[name] = Result(results[name].runs + result.runs, result.problem)
    for name, result in results.items():
        if result.problem:
            print(f"  seed {seed} under {name}: {result.problem}", file=sys.stderr)
    checked = judge(seed, results, libc)
    return {name: (first[name], (checked if name in suspects else first)[name]) for name in checked}


def sum_up(first: Sequence[Outcome], checked: Sequence[Outcome]) -> dict[str, float]:
    worst = max(checked, key=lambda outcome: outcome.time)
    return {
        "speed": 1 / geometric_mean(outcome.time for outcome in first),
        "peak": geometric_mean(outcome.peak for outcome in first),
        "worst": worst.time,
        "worst_seed": worst.seed,
        "slow": sum(outcome.is_slow for outcome in checked),
        "large": sum(outcome.is_large for outcome in checked),
    }


def describe(program: Path, seed: int) -> str:
    return subprocess.check_output([program, str(seed), "describe"], text=True)


def run_seeds(
    program: Path, seeds: Sequence[int], work: Callable[[int], Done], jobs: int
) -> list[Done]:
    """Those that pause are mostly asleep, so with several jobs they run beside the rest."""
    drawn = {seed: describe(program, seed) for seed in seeds}
    sleepers = [seed for seed in seeds if jobs > 1 and "pauses" in drawn[seed]]
    with ThreadPoolExecutor(SLEEPERS_FOR_A_JOB * jobs) as threads:
        slept = threads.map(work, sleepers)
        done = run_all([seed for seed in seeds if seed not in sleepers], work,
                       lambda seed: bool(re.search("side by side|pipelines", drawn[seed])), jobs)
        return [*done, *slept]


def list_worst(program: Path, outcomes: Sequence[Outcome], libc: str) -> str:
    """Our slowest patterns, and every one that is over a bound."""
    ranked = sorted(outcomes, key=lambda outcome: -outcome.time)
    return "".join(
        f"- Seed {o.seed}, {o.time:.2f} times {libc}'s time and {o.peak:.2f} times its peak: "
        + describe(program, o.seed)
        for place, o in enumerate(ranked) if place < WORST_SHOWN or o.is_slow or o.is_large
    )


def run_patterns(
    title: str, workloads: Path, allocators: Sequence[Allocator], libc: str, seeds: Sequence[int],
    rounds: int, jobs: int
) -> Table:
    program = workloads / "pattern"
    for allocator in allocators:
        check_takeover(workloads, allocator)
    done = run_seeds(
        program, seeds, lambda seed: run_pattern(program, seed, allocators, libc, rounds), jobs
    )
    outcomes = {a.name: [each[a.name] for each in done if a.name in each] for a in allocators}
    sums = {name: sum_up(*zip(*all)) for name, all in outcomes.items() if len(all) == len(seeds)}
    rows: list[TableRow] = [
        {"name": label.format(libc=libc), "cells": {
            name: {"value": sums[name][key], "spread": 0} if name in sums else None
            for name in outcomes if name != libc
        }}
        for key, label in FIGURES.items()
    ]
    worst = list_worst(program, [checked for _, checked in outcomes[OURS]], libc)
    return {
        "title": title, "timed": False, "mean": False, "rows": rows, "digits": 2,
        "seeds": list(seeds),
        "note": f"These are {describe_seeds(seeds)}. libsgipool does worst on:\n\n{worst}",
    }
