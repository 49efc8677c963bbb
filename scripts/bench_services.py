"""The services of `make bench`: one small application, on four servers.

GET /ROWS/SEED fetches rows with 30 to 1,530 bytes of text, waiting between pages as for a database,
and answers with them as JSON. One row in 100 takes a place in a cache of 1,000.
"""

import json
import shlex
import socket
import statistics
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Callable, Sequence

from bench_rows import ROOT, WORKLOADS
from bench_tables import Cell, TableRow
from sgipool_comparison.allocators import Allocator, Problem
from sgipool_comparison.serving import Server
from sgipool_comparison.timing import Command, Result, turns

TITLE = "Services"
SOURCES = ROOT / "bench/services"
CONNECTIONS = 16
STEADY_ROWS, BURST_ROWS, BURST_REQUESTS = 50, 8000, 32
# Light traffic is 80 requests a second, which reach every thread.
LIGHT_PAUSE_MS = 200
# The seconds of light traffic after each burst.
BURSTS = {"after": 15, "after_second": 2, "after_third": 15}
ONE_BURST_AT_A_TIME = threading.Lock()

FIGURES = {
    "steady": "steady RSS, MiB",
    "peak": "peak RSS, MiB",
    "after": "RSS after a burst, MiB",
    "after_third": "RSS after a third burst, MiB",
    "rate": "requests a second",
    "p999": "99.9th percentile, ms",
}


@dataclass(frozen=True)
class Service:
    name: str
    # {port} and the two folders are filled in.
    line: str
    # In one turn of steady load, which should take about half a second.
    requests: int


SERVICES = [
    Service("puma", "puma -q -e production -t 16:16 -b tcp://127.0.0.1:{port} {sources}/rows.ru",
            1600),
    Service("gunicorn", "gunicorn --threads 16 --keep-alive 60 -b 127.0.0.1:{port} "
            "--chdir {sources} rows:application", 1600),
    Service("Node", "node {sources}/rows.js {port}", 3200),
    Service("C++", "{workloads}/services/rows {port}", 12800),
]


@dataclass
class Trial:
    """One service under one allocator. All get the same requests."""

    server: Server
    port: int
    steady: Result = field(default_factory=Result)
    latencies: list[float] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)

    def load(self, requests: int, rows: int, pause_ms: int = 0) -> str:
        words = [WORKLOADS / "load", self.port, CONNECTIONS, requests, rows, pause_ms]
        return shlex.join(map(str, words))

    def attempt(self, step: Callable[[], object]) -> None:
        try:
            if not self.steady.problem:
                step()
        except Problem as problem:
            self.steady.problem = str(problem)
            print(f"  {self.server.allocator.name}: {problem}", file=sys.stderr)

    def take_turn(self, requests: int) -> None:
        if not self.latencies:
            self.server.follow(self.load(requests, STEADY_ROWS))  # uncounted
        stage = self.server.follow(self.load(requests, STEADY_ROWS))
        answered = json.loads(stage.output)
        self.latencies += answered["latencies_ms"]
        self.steady.runs.append({"rate": requests / answered["seconds"]})
        self.figures.update(
            steady=stage.settled_mib(), rate=self.steady.median("rate"),
            p999=statistics.quantiles(self.latencies, n=1000, method="inclusive")[-1],
        )

    def burst(self, figure: str, light_seconds: float) -> None:
        with ONE_BURST_AT_A_TIME:
            self.server.follow(self.load(BURST_REQUESTS, BURST_ROWS))
        light = self.load(100 * CONNECTIONS, STEADY_ROWS, LIGHT_PAUSE_MS)
        self.figures[figure] = self.server.follow(light, light_seconds).rss_mib[-1]
        self.figures["peak"] = self.server.peak_mib

    def go_through_bursts(self) -> None:
        for figure, light_seconds in BURSTS.items():
            self.attempt(partial(self.burst, figure, light_seconds))

    def cell(self, figure: str) -> Cell:
        if self.steady.problem:
            return None
        value = round(self.figures[figure], 1 if figure == "p999" else None)
        spread = round(self.steady.spread("rate"), 4) if figure == "rate" else 0
        return {"value": value, "spread": spread}


def prepare(service: Service, allocator: Allocator) -> Trial:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    blanks = {"port": port, "sources": SOURCES, "workloads": WORKLOADS}
    words = [word.format(**blanks) for word in service.line.split()]
    return Trial(Server(Command(words, {"PYTHONDONTWRITEBYTECODE": "1"}), allocator), port)


def run_service(service: Service, allocators: Sequence[Allocator], rounds: int) -> list[TableRow]:
    """Steady load is timed, so it has the machine to itself. The light traffic overlaps."""
    trials: dict[str, Trial] = {}
    # The servers stop first, which ends the threads if we are interrupted.
    with ThreadPoolExecutor(len(allocators)) as threads, ExitStack() as running:
        for allocator in allocators:
            trial = trials[allocator.name] = prepare(service, allocator)
            trial.attempt(partial(running.enter_context, trial.server))
        for trial in turns(list(trials.values()), rounds):
            trial.attempt(partial(trial.take_turn, service.requests))
        list(threads.map(Trial.go_through_bursts, trials.values()))
    rows: list[TableRow] = [
        {"name": f"{service.name}: {title}", "cells": {n: t.cell(key) for n, t in trials.items()}}
        for key, title in FIGURES.items()
    ]
    rows[0]["curves"] = {name: trial.server.curve for name, trial in trials.items()}
    return rows
