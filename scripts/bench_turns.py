"""How `make bench` runs a row: in what order, how often, and on which pages."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Callable, Optional, Sequence, TypeVar

from bench_rows import WORKLOADS
from sgipool_comparison.allocators import Allocator, Problem
from sgipool_comparison.timing import Command, Result, run_once, turns

ROUNDS, MORE_ROUNDS = 3, 2
# Two runs this close decide a median of three, which must lie between them.
AGREEMENT = 0.04
# A cell is disturbed if its runs spread more than this.
CALM_SPREAD = 0.15
PATIENCE = 120
MOST_SPARE_MIB = 256

Item = TypeVar("Item")
Done = TypeVar("Done")


def warm_pages(peak_mib: float) -> None:
    mib = peak_mib + min(peak_mib, MOST_SPARE_MIB) + 4
    subprocess.run([WORKLOADS / "warm", str(int(mib))], check=True)


def is_settled(result: Result) -> bool:
    times = [run["seconds"] for run in result.runs]
    if len(times) < ROUNDS:
        return len(times) > 1 and max(times) <= min(times) * (1 + AGREEMENT)
    return len(times) == ROUNDS and result.spread() <= CALM_SPREAD


def measure(
    command: Command, allocators: Sequence[Allocator], rounds: Optional[int], warms: bool = True
) -> dict[str, Result]:
    """With no number of rounds, each allocator has turns until its time is settled."""
    command = replace(command, patience=PATIENCE)
    results = {allocator.name: Result() for allocator in allocators}
    peak_mib = 0.0
    if warms:
        # Uncounted: it reads the files, and shows how many pages to warm.
        with contextlib.suppress(Problem):
            peak_mib = run_once(command, allocators[0])["peak_mib"]
    order = [*turns(allocators, rounds or ROUNDS)]
    for allocator in order if rounds else [*order, *turns(allocators, MORE_ROUNDS)]:
        result = results[allocator.name]
        if result.problem or not rounds and is_settled(result):
            continue
        try:
            if warms:
                warm_pages(peak_mib)
            result.runs.append(run_once(command, allocator))
            peak_mib = max(peak_mib, result.runs[-1]["peak_mib"])
        except Problem as problem:
            result.problem = str(problem)
    return results


def run_all(
    items: Sequence[Item], work: Callable[[Item], Done], is_alone: Callable[[Item], bool], jobs: int
) -> list[Done]:
    """So many at a time, and then those that need the machine to themselves."""
    shared = [place for place, item in enumerate(items) if jobs > 1 and not is_alone(item)]
    with ThreadPoolExecutor(jobs) as threads:
        done = dict(zip(shared, threads.map(work, [items[place] for place in shared])))
    return [done[place] if place in done else work(item) for place, item in enumerate(items)]
