import argparse
import sys

from harness import ROOT

sys.path.append(str(ROOT / "scripts"))
import bench_docs  # noqa: E402
import bench_services  # noqa: E402
from bench_rows import GROUPS, Group, workload  # noqa: E402
from bench_tables import merge  # noqa: E402
from sgipool_comparison.timing import Result  # noqa: E402

from bench import Bench  # noqa: E402


def table(title, **rows):
    return {"title": title, "timed": True, "mean": False, "rows": [
        {"name": name, "cells": {a: {"value": v, "spread": 0} for a, v in values.items()}}
        for name, values in rows.items()
    ]}


def test_reruns_are_bounded_and_keep_the_calmest_attempt(monkeypatch):
    attempts = {name: [[1, 1, 1]] for name in "abcde"}
    attempts.update(f=[[1, 2, 9], [5, 5, 5]], g=[[1, 2, 4], [1, 1, 9]], h=[[1, 2, 3]])

    def measure(self, row, columns, timed):
        return {"sgipool": Result([{"seconds": time} for time in attempts[row.name].pop(0)])}

    monkeypatch.setattr(Bench, "measure", measure)
    group = Group("", [workload(name, "pair") for name in attempts])
    kept = Bench(argparse.Namespace(rows="", reruns=2), []).measure_group(group, [])
    assert [results["sgipool"].median() for _, results in kept[5:]] == [5, 2, 2]
    assert not any(attempts.values())


def test_a_later_run_replaces_only_what_it_measured():
    old, new = {"sgipool": 1}, {"sgipool": 2}
    stored, fresh = [table("A", x=old, y=old), table("B", z=old)], [table("A", x=new)]
    assert merge(stored, fresh, whole=True) == [fresh[0], stored[1]]
    assert merge(stored, fresh, whole=False) == [table("A", x=new, y=old), stored[1]]


def test_the_readme_gets_its_figures_whoever_wins(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/benchmarks.md").write_text("<!-- table: Real programs -->\n<!-- end -->")
    readme = tmp_path / "README.md"
    readme.write_text("before\n<!-- figures -->\nstale\n<!-- end -->\nafter\n")
    times = {"sgipool": 2, "limit": 3, "glibc": 4, "jemalloc": 1}
    served = table("Services", **{f"puma: {f}": times for f in bench_services.FIGURES.values()})
    served["rows"][0]["curves"] = {"sgipool": [(0, 1), (1, 2)]}
    timed = [table(GROUPS[group].title, row=times) for group in bench_docs.HEADLINES]
    bench_docs.publish([*timed, served], tmp_path)
    text = " ".join(readme.read_text().split())
    assert "**Real programs:** 2.00 times the speed of glibc and 0.50 of jemalloc." in text
    assert "puma 2 (4, 1)" in text and "stale" not in text and text.endswith("<!-- end --> after")
    assert "0.50×" in (tmp_path / "docs/benchmarks.md").read_text()
    assert {"speed.svg", "service.svg"} < {path.name for path in (tmp_path / "docs").iterdir()}
