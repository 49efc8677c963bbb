"""Run the benchmarks under each allocator and print them as Markdown tables.

One service under chosen allocators:
    make bench ONLY=services ROWS=puma AGAINST=glibc,jemalloc
"""

import argparse
import json
import os
import platform
import re
import sys
import time
import traceback
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Sequence

import bench_patterns as patterns
import bench_rows as rows
import bench_services as services
from bench_inputs import write_inputs
from bench_tables import Cell, Table, TableRow, curves_of, failures_of, merge, render
from bench_turns import CALM_SPREAD, measure, run_all
from sgipool_comparison import chart, timing
from sgipool_comparison.allocators import (
    GLIBC, OURS, Allocator, Problem, add_common_options, check_takeover, count, find_allocators,
    narrow, parse_given
)
from sgipool_comparison.serving import read_proc
from sgipool_comparison.timing import Result, run_once

MUSL = "musl"
# Those that the README quotes come first.
GROUPS = [*patterns.TITLES, "services", *rows.GROUPS, "api"]


def to_cell(result: Result, figure: str) -> Cell:
    if result.problem:
        return None
    return {
        "value": round(result.median(figure), 6),
        "spread": round(result.spread(figure), 4),
        "peak_mib": round(result.median("peak_mib"), 1),
    }


def to_row(name: str, results: dict[str, Result], figure: str = "seconds") -> TableRow:
    return {"name": name, "cells": {n: to_cell(result, figure) for n, result in results.items()}}


def describe_machine() -> str:
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", read_proc("cpuinfo"), re.MULTILINE))
    processor = facts.get("model name", platform.machine())
    family = f" (family {facts['cpu family']})" if "cpu family" in facts else ""
    kind = "virtual machine" if "hypervisor" in facts.get("flags", "") else "machine"
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    huge = re.findall(r"\[(\w+)\]", read_proc("/sys/kernel/mm/transparent_hugepage/enabled"))
    linux = ".".join(re.findall(r"\d+", platform.release())[:2])
    return (
        f"a {kind} with {os.cpu_count()} cores of an {processor}{family} and {gib:.0f} GiB; Linux "
        f"{linux}, huge pages on `{''.join(huge) or 'never'}`; {os.confstr('CS_GNU_LIBC_VERSION')}"
    )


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

    def measure_row(
        self, group: rows.Group, columns: list[Allocator], row: rows.Row
    ) -> dict[str, Result]:
        print(f"  {row.name}", file=sys.stderr)
        results = measure(
            row.command, [column for column in columns if row.suits(column)],
            self.options.rounds or group.rounds, warms=group.timed or "malloc_ns" in row.figures,
        )
        for name, result in results.items():
            if result.problem or group.timed and result.spread() > CALM_SPREAD:
                print(f"  {row.name} under {name}: {result.problem or 'disturbed'}",
                      file=sys.stderr)
        return results

    def measure_group(
        self, group: rows.Group, columns: list[Allocator]
    ) -> list[tuple[rows.Row, dict[str, Result]]]:
        chosen = [row for row in group.rows if self.wants(row.name)]
        if chosen and group.has_inputs:
            write_inputs()
        work = partial(self.measure_row, group, columns)
        return list(zip(chosen, run_all(chosen, work, lambda row: row.is_alone, self.options.jobs)))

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
                table["rows"] += services.run_service(service, columns, rounds, self.options.jobs)
        (rows.BUILD / "services.svg").write_text(chart.draw_rss(curves_of(table)), "utf-8")
        return [table]

    def run_patterns(self, group: str) -> list[Table]:
        title, libc, build, columns = patterns.TITLES[group], GLIBC, rows.BUILD, self.allocators
        if group == MUSL:
            libc, build = MUSL, rows.BUILD / MUSL
            libraries = {OURS: str(build / "libsgipool.so"), MUSL: ""}
            libraries.update(parse_given(self.options.given_for_musl, MUSL))
            columns = [Allocator(name, library) for name, library in libraries.items()]
        elif all(column.name != GLIBC for column in columns):
            columns = [*columns, Allocator(GLIBC)]
        if not self.wants(title):
            return []
        seeds, rounds = self.options.seeds, self.options.rounds or 1
        return [patterns.run_patterns(title, build / "bench", columns, libc, seeds, rounds,
                                      self.options.jobs)]

    def run(self, name: str) -> list[Table]:
        print(f"{name}:", file=sys.stderr)
        start = time.monotonic()
        tables = (
            self.run_api() if name == "api"
            else self.run_services() if name == "services"
            else self.run_patterns(name) if name in patterns.TITLES
            else self.run_group(rows.GROUPS[name])
        )
        took = f"{time.monotonic() - start:.0f} s"
        print(f"{name} took {took}", file=sys.stderr)
        for table in tables:
            command = f"make bench ONLY={name} JOBS={self.options.jobs}"
            table["caption"] = f"`{command}` took {took} on {time.strftime('%Y-%m-%d')}."
            table["machine"] = describe_machine()
        return [table for table in tables if table["rows"]]


def save(path: Path, tables: Sequence[Table], whole: bool) -> None:
    stored = json.loads(path.read_text()) if path.exists() else []
    path.write_text(json.dumps(merge(stored, tables, whole)) + "\n")


def run_groups(bench: Bench, names: Sequence[str]) -> list[str]:
    """Returns what failed, which costs no other row or group its results."""
    options, failures = bench.options, []
    tables: list[Table] = []
    for name in names:
        try:
            finished = bench.run(name)
        except Exception as error:
            if not isinstance(error, (Problem, OSError)):
                traceback.print_exc()
            print(f"  {error}", file=sys.stderr)
            failures.append(f"the group {name}: {error}")
            continue
        tables += finished
        failures += [failure for table in finished for failure in failures_of(table)]
        if options.json != "-":
            print("".join(f"\n### {t['title']}\n\n{render(t)}" for t in finished), flush=True)
            if options.json:
                save(Path(options.json), finished, whole=not options.rows)
    if not tables and not failures:
        raise Problem(f"no row has {options.rows!r} in its name")
    if options.json == "-":
        print(json.dumps(tables))
    return failures


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_common_options(parser, rounds=None)
    parser.add_argument("--rows", default="", metavar="TEXT|...",
                        help="only the rows with one of these in their names")
    parser.add_argument("--jobs", type=count, default=1, metavar="N",
                        help="how many rows that need one core run at a time (1)")
    parser.add_argument("--seeds", type=patterns.parse_seeds, default=patterns.SEEDS,
                        metavar="FIRST-LAST,...", help=f"the patterns to run ({patterns.SEEDS})")
    parser.add_argument("--with-musl", dest="given_for_musl", action="append", default=[],
                        metavar="[NAME=]PATH", help="an allocator that is built for musl")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    options = parser.parse_args()
    if set(options.groups) - set(GROUPS):
        parser.error(f"the groups are {', '.join(GROUPS)}")
    return options


def main() -> None:
    options = parse_options()
    timing.MEASURE = rows.BUILD / timing.MEASURE.name
    glibc, ours, *peers = find_allocators(rows.BUILD / "libsgipool.so", options.given)
    bench = Bench(options, narrow([ours, glibc, *find_new_glibc(), *peers], options.against, OURS))
    for allocator in bench.allocators:
        check_takeover(partial(run_once, rows.workload("probe", "pair 64 1").command), allocator)
    failures = run_groups(bench, options.groups or GROUPS)
    if failures:
        raise Problem("\n  ".join(["all else has been measured, but these failed:", *failures]))


if __name__ == "__main__":
    try:
        main()
    except Problem as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
