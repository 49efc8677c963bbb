"""The services of `make bench`: one small application, on four servers.

GET /ROWS/SEED fetches rows with 30 to 1,530 bytes of text, waiting between pages as for a database,
and answers with them as JSON. One row in 100 takes a place in a cache of 1,000.
"""

import http.client
import json
import shlex
import socket
import statistics
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Callable, Sequence

from bench_rows import ROOT, WORKLOADS
from bench_tables import Cell, TableRow
from sgipool_comparison.allocators import Allocator, Problem
from sgipool_comparison.serving import Curve, Server
from sgipool_comparison.timing import Command, Result, turns

TITLE = "Services"
SOURCES = ROOT / "bench/services"
# Each allocator gets so many servers, and a figure is their median.
ROUNDS = 3
CONNECTIONS = 16
STEADY_ROWS, BURST_ROWS, BURST_REQUESTS = 50, 8000, 32
# Light traffic is 80 requests a second, which reach every thread.
LIGHT_PAUSE_MS = 200
# The seconds of light traffic after each burst.
BURSTS = {"after": 15, "after_second": 2, "after_third": 15}

FIGURES = {
    "steady": "steady RSS, MiB",
    "peak": "peak RSS, MiB",
    "after": "RSS after a burst, MiB",
    "after_third": "RSS after a third burst, MiB",
    "cpu": "CPU for a request, µs",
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
    # GET /collect collects its garbage, which would otherwise decide its RSS after a burst.
    collects: bool = False


SERVICES = [
    Service("puma", "puma -q -e production -t 16:16 -b tcp://127.0.0.1:{port} {sources}/rows.ru",
            1600),
    Service("gunicorn", "gunicorn --threads 16 --keep-alive 60 -b 127.0.0.1:{port} "
            "--chdir {sources} rows:application", 1600),
    Service("Node", "node --expose-gc {sources}/rows.js {port}", 3200, collects=True),
    Service("C++", "{workloads}/services/rows {port}", 12800),
]


@dataclass
class Trial:
    """One server under one allocator. All get the same requests."""

    service: Service
    server: Server
    port: int
    # Bounds how many servers are in a burst at once.
    bursting: threading.Semaphore
    problem: str = ""
    latencies: list[float] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)

    def load(self, requests: int, rows: int, pause_ms: int = 0) -> str:
        words = [WORKLOADS / "load", self.port, CONNECTIONS, requests, rows, pause_ms]
        return shlex.join(map(str, words))

    def attempt(self, step: Callable[[], object]) -> None:
        try:
            if not self.problem:
                step()
        except (Problem, OSError, ValueError, http.client.HTTPException) as problem:
            self.problem = str(problem)
            print(f"  {self.server.allocator.name}: {problem}", file=sys.stderr)

    def take_turn(self) -> None:
        requests = self.service.requests
        self.server.follow(self.load(requests, STEADY_ROWS))  # uncounted
        stage = self.server.follow(self.load(requests, STEADY_ROWS))
        answered = json.loads(stage.output)
        self.latencies = answered["latencies_ms"]
        self.figures.update(
            steady=stage.settled_mib(), rate=requests / answered["seconds"],
            cpu=stage.cpu_seconds / requests * 1e6,
        )

    def collect(self) -> None:
        if self.service.collects:
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as client:
                client.request("GET", "/collect")
                client.getresponse()

    def burst(self, figure: str, light_seconds: float) -> None:
        with self.bursting:
            self.server.follow(self.load(BURST_REQUESTS, BURST_ROWS))
            self.collect()
        self.server.follow(self.load(100 * CONNECTIONS, STEADY_ROWS, LIGHT_PAUSE_MS), light_seconds)
        self.collect()
        self.figures.update({figure: self.server.sample(), "peak": self.server.peak_mib})

    def go_through_bursts(self) -> None:
        for figure, light_seconds in BURSTS.items():
            self.attempt(partial(self.burst, figure, light_seconds))


def cell(trials: Sequence[Trial], figure: str) -> Cell:
    if any(trial.problem for trial in trials):
        return None
    if figure == "p999":
        # One turn has too few requests for it.
        latencies = [latency for trial in trials for latency in trial.latencies]
        slowest = statistics.quantiles(latencies, n=1000, method="inclusive")[-1]
        return {"value": round(slowest, 1), "spread": 0}
    result = Result([trial.figures for trial in trials])
    value = round(result.median(figure), 1 if figure == "cpu" else None)
    return {"value": value, "spread": round(result.spread(figure), 4)}


def middle_curve(trials: Sequence[Trial]) -> Curve:
    ranked = sorted(trials, key=lambda trial: trial.figures.get("after", 0))
    return ranked[len(ranked) // 2].server.curve


def prepare(service: Service, allocator: Allocator, bursting: threading.Semaphore) -> Trial:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    blanks = {"port": port, "sources": SOURCES, "workloads": WORKLOADS}
    words = [word.format(**blanks) for word in service.line.split()]
    server = Server(Command(words, {"PYTHONDONTWRITEBYTECODE": "1"}), allocator)
    return Trial(service, server, port, bursting)


def run_service(
    service: Service, allocators: Sequence[Allocator], rounds: int, jobs: int
) -> list[TableRow]:
    """Steady load is timed, so it has the machine to itself. The light traffic overlaps."""
    trials: list[Trial] = []
    bursting = threading.Semaphore(jobs)
    # The servers stop first, which ends the threads if we are interrupted.
    with ThreadPoolExecutor(len(allocators) * rounds) as threads, ExitStack() as running:
        for allocator in turns(allocators, rounds):
            trial = prepare(service, allocator, bursting)
            trial.attempt(partial(running.enter_context, trial.server))
            trial.attempt(trial.take_turn)
            trials.append(trial)
        list(threads.map(Trial.go_through_bursts, trials))
    columns = {a.name: [t for t in trials if t.server.allocator == a] for a in allocators}
    rows: list[TableRow] = [
        {"name": f"{service.name}: {title}", "cells": {n: cell(t, key) for n, t in columns.items()}}
        for key, title in FIGURES.items()
    ]
    rows[0]["curves"] = {name: middle_curve(column) for name, column in columns.items()}
    return rows
