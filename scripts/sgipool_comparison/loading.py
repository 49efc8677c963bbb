"""Take a user's server through its load, and sum up several such turns."""

import argparse
from dataclasses import dataclass, field
from typing import Mapping, Sequence

from .allocators import OURS, Problem
from .serving import Curve, Server
from .table import Measure, Row, print_table, verdict
from .tally import Tally, read_tally
from .timing import Result

# With more errors than this, two servers have not done the same work.
MOST_ERRORS = 0.01


@dataclass(frozen=True)
class Topic:
    """A table. Its spread and verdict are of the first of the measures that is known."""

    name: str
    measures: Sequence[Measure]
    columns: Mapping[str, str]


TOPICS = [
    Topic("memory", [Measure(f"after_{kind}mib", "small", "large") for kind in ("pss_", "")], {
        "steady RSS": "{steady_mib:8.1f} MiB",
        "steady PSS": "{steady_pss_mib:8.1f} MiB",
        "peak RSS": "{peak_mib:8.1f} MiB",
        "RSS after": "{after_mib:8.1f} MiB",
        "PSS after": "{after_pss_mib:8.1f} MiB",
    }),
    Topic("cpu", [Measure("cpu_ms_per_request", "cheap", "costly")], {
        "CPU in all": "{cpu_seconds:10.2f} s",
        "CPU/request": "{cpu_ms_per_request:9.3f} ms",
    }),
    Topic("speed", [Measure("requests_per_second", "slow", "fast"),
                    Measure("load_seconds", "fast", "slow")], {
        "errors": "{error_share:12.1%}",
        "load took": "{load_seconds:10.1f} s",
        "requests/s": "{requests_per_second:12.1f}",
    }),
]


@dataclass
class Turns(Result):
    """Each has the figures of a fresh server."""

    curves: list[Curve] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def spread(self, figure: str = "seconds") -> float:
        """The whole range, since there are too few for quartiles."""
        values = [run[figure] for run in self.runs]
        return (max(values) - min(values)) / (self.median(figure) or 1)

    def knows(self, figure: str) -> bool:
        return bool(self.runs) and all(figure in run for run in self.runs)

    def error_share(self) -> float:
        errors = sum(run.get("errors", 0) for run in self.runs)
        return errors / (errors + sum(run.get("answered", 0) for run in self.runs) or 1)

    def take(self, options: argparse.Namespace, server: Server) -> None:
        with server:
            steady, steady_pss = server.follow(options.load), server.pss_mib()
            load, burst = read_tally(steady.output, steady.seconds), Tally()
            if load.errors and not load.good:
                raise Problem(f"every request of the load failed ({load.errors:,} errors)")
            if options.burst:
                stage = server.follow(options.burst)
                burst = read_tally(stage.output, stage.seconds)
            after, after_pss = server.follow(options.light, options.rest), server.pss_mib()
        requests = load.good or options.requests
        figures = {
            "steady_mib": steady.settled_mib(),
            "steady_pss_mib": steady_pss,
            "peak_mib": server.peak_mib,
            "after_mib": after.rss_mib[-1],
            "after_pss_mib": after_pss,
            "load_seconds": steady.seconds,
            "cpu_seconds": steady.cpu_seconds,
            "cpu_ms_per_request": steady.cpu_seconds * 1000 / requests if requests else None,
            "requests_per_second": load.rate or (requests / steady.seconds if requests else None),
        }
        if load.good or burst.good or burst.errors:
            figures.update(answered=load.good + burst.good, errors=load.errors + burst.errors)
        self.runs.append({name: value for name, value in figures.items() if value is not None})
        self.curves.append(server.curve)
        self.outputs.append(steady.output)

    def middle(self) -> int:
        """The turn with the median RSS after the rest."""
        ranked = sorted(range(len(self.runs)), key=lambda turn: self.runs[turn]["after_mib"])
        return ranked[len(ranked) // 2]


def judge(name: str, results: Mapping[str, Turns], measure: Measure) -> str:
    ours, other = results[OURS], results[name]
    if name == OURS or ours.problem:
        return ""
    if max(ours.error_share(), other.error_share()) > MOST_ERRORS:
        return "too many errors to tell"
    return verdict(ours, other, measure)


def summarise(name: str, results: Mapping[str, Turns]) -> Row:
    turns = results[name]
    if turns.problem:
        return {"name": name, "problem": turns.problem}
    row: Row = {"name": name, **{f: turns.median(f) for f in turns.runs[0] if turns.knows(f)}}
    if turns.knows("errors"):
        row["error_share"] = turns.error_share()
    finished = [each for each in results.values() if not each.problem]
    for topic in TOPICS:
        known = [m for m in topic.measures if all(each.knows(m.figure) for each in finished)]
        if known:
            row[f"{topic.name}_spread"] = turns.spread(known[0].figure)
            row[f"{topic.name}_verdict"] = judge(name, results, known[0])
    middle = turns.middle()
    return {**row, "load_output": turns.outputs[middle], "rss": turns.curves[middle],
            "runs": turns.runs}


def describe_load(results: Mapping[str, Turns]) -> list[str]:
    finished = {name: turns for name, turns in results.items() if not turns.problem}
    notes = [
        f"{sum(run.get('errors', 0) for run in turns.runs):,.0f} requests failed under {name}"
        for name, turns in finished.items() if turns.error_share()
    ]
    if not all(turns.knows("cpu_ms_per_request") for turns in finished.values()):
        notes.append("the load did not say how many requests it made; for CPU a request, use wrk, "
                     "hey or ab, or give --requests")
    if not all(turns.knows("errors") for turns in finished.values()):
        notes.append("error responses go unnoticed unless the load fails on them, as curl -f does")
    return notes


def print_tables(rows: Sequence[Row]) -> None:
    for topic in TOPICS:
        if topic is not TOPICS[0]:
            rows = [row for row in rows if "problem" not in row]
            print()
        columns = {**topic.columns, "spread": f"{{{topic.name}_spread:7.1%}}"}
        print_table(rows, columns, f"{topic.name}_verdict")
