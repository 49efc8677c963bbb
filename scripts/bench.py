"""Run the benchmarks under each allocator and print them as Markdown tables.

One service under chosen allocators:
    make bench ONLY=services ROWS=puma AGAINST=glibc,jemalloc
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Sequence

import bench_rows as rows
import bench_services as services
from bench_tables import Cell, Table, TableRow, curves_of, merge, render
from sgipool_comparison import chart, timing
from sgipool_comparison.allocators import (
    GLIBC, OURS, Allocator, Problem, add_common_options, check_takeover, find_allocators, narrow
)
from sgipool_comparison.timing import Result, compare, run_once

# A row is disturbed if any allocator's runs spread more than this.
CALM_SPREAD = 0.15


def to_cell(result: Result, figure: str) -> Cell:
    if result.problem:
        print(f"  {result.problem}", file=sys.stderr)
        return None
    return {
        "value": round(result.median(figure), 6),
        "spread": round(result.spread(figure), 4),
        "peak_mib": round(result.median("peak_mib"), 1),
    }


def to_row(name: str, results: dict[str, Result], figure: str = "seconds") -> TableRow:
    return {"name": name, "cells": {n: to_cell(result, figure) for n, result in results.items()}}


def disturbance(results: dict[str, Result]) -> float:
    return max((result.spread() for result in results.values() if not result.problem), default=0)


def find_new_glibc() -> list[Allocator]:
    """What scripts/fetch-glibc has unpacked."""
    for loader in sorted(rows.BUILD.glob("glibc/root/usr/lib/*/ld-linux-*")):
        version = (rows.BUILD / "glibc/version").read_text().strip()
        words = [str(loader), "--library-path", str(loader.parent)]
        return [Allocator(f"{GLIBC} {version}", loader=words)]
    return []


@dataclass
class Bench:
    options: argparse.Namespace
    # Ours is first.
    allocators: list[Allocator]

    def wants(self, name: str) -> bool:
        return not self.options.rows or any(
            word.strip() in name for word in self.options.rows.split("|")
        )

    def measure(
        self, row: rows.Row, columns: list[Allocator], group: rows.Group
    ) -> dict[str, Result]:
        print(f"  {row.name}", file=sys.stderr)
        return compare(
            row.command, [column for column in columns if row.suits(column)],
            self.options.rounds or group.rounds, self.options.runs,
            warm_up=group.warm_up or "malloc_ns" in row.figures,
        )

    def measure_group(
        self, group: rows.Group, columns: list[Allocator]
    ) -> list[tuple[rows.Row, dict[str, Result]]]:
        """Of a row's attempts the calmest counts, whoever wins it."""
        chosen = [row for row in group.rows if self.wants(row.name)]
        results = [self.measure(row, columns, group) for row in chosen]
        reruns = [0] * len(chosen)
        for _ in range(self.options.reruns if group.timed else 0):
            disturbed = [i for i, kept in enumerate(results) if disturbance(kept) > CALM_SPREAD]
            if disturbed:
                worst = min(disturbed, key=lambda i: (reruns[i], -disturbance(results[i])))
                reruns[worst] += 1
                again = self.measure(chosen[worst], columns, group)
                results[worst] = min(results[worst], again, key=disturbance)
        for row, kept in zip(chosen, results):
            if group.timed and disturbance(kept) > CALM_SPREAD:
                print(f"  still disturbed: {row.name}", file=sys.stderr)
        return list(zip(chosen, results))

    def run_group(self, group: rows.Group) -> list[Table]:
        ours, *others = self.allocators
        variants = [ours.variant(name, rows.VARIANTS[name]) for name in group.variants]
        table: Table = {"title": group.title, "timed": group.timed, "mean": group.mean, "rows": []}
        for row, results in self.measure_group(group, [ours, *variants, *others]):
            table["rows"] += [
                to_row(f"{row.name}: {title}", results, key) for key, title in row.figures.items()
            ] or [to_row(row.name, results)]
        return [table]

    def run_api(self) -> list[Table]:
        columns = [
            Allocator(OURS, settings={"WAY": "sgipool"}),
            *(replace(other, settings={"WAY": "std"}) for other in self.allocators[1:]),
            *(Allocator(name, settings={"WAY": way}) for name, way in rows.NODE_POOLS.items()),
        ]
        times: Table = {"title": rows.API.title, "timed": True, "mean": False, "rows": []}
        sizes: Table = {"title": "Bytes per node", "timed": False, "mean": False, "rows": []}
        for row, results in self.measure_group(rows.API, columns):
            times["rows"].append(to_row(row.name, results))
            if row.name.startswith("std::"):
                sizes["rows"].append(to_row(row.name, results, "node_bytes"))
        return [times, sizes]

    def run_services(self) -> list[Table]:
        given = {text.partition("=")[0] for text in self.options.given}
        columns = []
        for allocator in self.allocators:
            is_usual = allocator.name != "tcmalloc" and not allocator.loader
            if is_usual or allocator.name in given or self.options.against:
                columns.append(allocator)
            if allocator.name == GLIBC:
                columns.append(allocator.variant("glibc, 2 arenas", {"MALLOC_ARENA_MAX": "2"}))
        table: Table = {"title": services.TITLE, "timed": False, "mean": False, "rows": []}
        rounds = self.options.rounds or services.ROUNDS
        for service in services.SERVICES:
            if self.wants(service.name):
                print(f"  {service.name}", file=sys.stderr)
                table["rows"] += services.run_service(service, columns, rounds)
        (rows.BUILD / "services.svg").write_text(chart.draw_rss(curves_of(table)), "utf-8")
        return [table]

    def run(self, name: str) -> list[Table]:
        print(f"{name}:", file=sys.stderr)
        start = time.monotonic()
        if name == "programs":
            rows.write_inputs()
        tables = (
            self.run_api() if name == "api"
            else self.run_services() if name == "services"
            else self.run_group(rows.GROUPS[name])
        )
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
        return [table for table in tables if table["rows"]]


def save(path: Path, tables: Sequence[Table], whole: bool) -> None:
    stored = json.loads(path.read_text()) if path.exists() else []
    path.write_text(json.dumps(merge(stored, tables, whole)) + "\n")


def main() -> None:
    names = [*rows.GROUPS, "api", "services"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_common_options(parser, rounds=None, runs=1)
    parser.add_argument("--rows", default="", metavar="TEXT|...",
                        help="only the rows with one of these in their names")
    parser.add_argument("--reruns", type=int, default=2, metavar="N",
                        help="further attempts at disturbed rows, in each group (2)")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(names))
    options = parser.parse_args()
    if set(options.groups) - set(names):
        parser.error(f"the groups are {', '.join(names)}")
    timing.MEASURE = rows.BUILD / timing.MEASURE.name
    glibc, ours, *peers = find_allocators(rows.BUILD / "libsgipool.so", options.given)
    bench = Bench(options, narrow([ours, glibc, *find_new_glibc(), *peers], options.against, OURS))
    for allocator in bench.allocators:
        check_takeover(partial(run_once, rows.workload("probe", "pair 64 1").command), allocator)
    tables: list[Table] = []
    for name in options.groups or names:
        finished = bench.run(name)
        tables += finished
        if options.json != "-":
            print("".join(f"\n### {t['title']}\n\n{render(t)}" for t in finished), flush=True)
            if options.json:
                save(Path(options.json), finished, whole=not options.rows)
    if not tables:
        raise Problem(f"no row has {options.rows!r} in its name")
    if options.json == "-":
        print(json.dumps(tables))


if __name__ == "__main__":
    try:
        main()
    except Problem as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
