import json
import re
import sys
import threading
from xml.etree import ElementTree

import pytest
from harness import BUILD, ROOT, build, succeed

sys.path.append(str(ROOT / "scripts"))
import bench_docs  # noqa: E402
import bench_patterns  # noqa: E402
import bench_rows  # noqa: E402
import bench_services  # noqa: E402
import bench_turns  # noqa: E402
from bench_tables import merge  # noqa: E402
from sgipool_comparison import timing  # noqa: E402
from sgipool_comparison.allocators import Allocator  # noqa: E402

import bench  # noqa: E402

OURS, GLIBC = Allocator("sgipool"), Allocator("glibc")


def table(title, **rows):
    return {"title": title, "timed": True, "mean": False, "caption": "", "machine": "PC", "rows": [
        {"name": name, "cells": {a: {"value": v, "spread": 0} for a, v in values.items()}}
        for name, values in rows.items()
    ]}


def script_runs(monkeypatch, runs):
    """Gives each command, under each allocator, these seconds and peaks in turn."""
    def run_once(command, allocator):
        seconds, mib = runs[command.words[-1], allocator.name].pop(0)
        return {"seconds": seconds, "peak_mib": mib}

    def measure(command, allocators, rounds):
        return bench_turns.measure(command, allocators, rounds, warms=False)

    monkeypatch.setattr(bench_turns, "run_once", run_once)
    monkeypatch.setattr(bench_patterns, "measure", measure)
    return measure


@pytest.mark.parametrize("rounds, times", [
    (None, [1, 1.03]), (None, [1, 1.1, 1.05]), (None, [1, 2, 3, 4, 5]), (4, [1, 1, 1, 1]),
])
def test_a_cell_has_turns_until_it_is_settled(monkeypatch, rounds, times):
    measure = script_runs(monkeypatch, {("x", "glibc"): [(time, 1) for time in [*times, 9]]})
    result = measure(timing.Command(["x"]), [GLIBC], rounds)["glibc"]
    assert [each["seconds"] for each in result.runs] == times


def test_rows_share_the_machine_unless_they_need_it():
    together, running = threading.Barrier(2, timeout=60), set()

    def work(name):
        running.add(name)
        if name != "alone":
            together.wait()
        seen = len(running)
        if name != "alone":
            together.wait()
        running.remove(name)
        return name, seen

    done = bench_turns.run_all(["a", "alone", "b"], work, lambda name: name == "alone", 2)
    assert done == [("a", 2), ("alone", 1), ("b", 2)]


def test_a_slow_pattern_is_checked_but_the_means_keep_its_first_run(monkeypatch):
    runs = {
        ("1", "glibc"): [(1, 100)], ("1", "sgipool"): [(0.125, 134)],
        ("2", "glibc"): [(1, 100)] * 3, ("2", "sgipool"): [(4, 133), (1, 133), (1, 133)],
        ("3", "glibc"): [(1, 100)] * 3, ("3", "sgipool"): [(2, 50), (1.5, 50), (1, 50)],
    }
    script_runs(monkeypatch, runs)
    monkeypatch.setattr(bench_patterns, "check_takeover", lambda *_: None)
    monkeypatch.setattr(bench_patterns, "describe", lambda _, seed: f"pattern {seed}\n")
    done = bench_patterns.run_patterns("", ROOT, [OURS, GLIBC], "glibc", [1, 2, 3], 1, 1)
    assert bench_docs.pattern_figures(done)["sgipool"] == pytest.approx({
        "speed": 1, "peak": 0.9623, "worst": 1.5, "worst_seed": 3, "slow": 1, "large": 1,
    }, abs=1e-4)
    assert "- Seed 3, 1.50 times glibc's time" in done["note"] and not any(runs.values())


def test_every_pattern_runs_once_with_several_jobs(monkeypatch):
    drawn = ["", "; pauses of 50 ms", "; 2 threads side by side", "; 2 threads in turn"]
    monkeypatch.setattr(bench_patterns, "describe", lambda _, seed: drawn[seed])

    def is_alone(seed):
        return seed, threading.current_thread() is threading.main_thread()

    done = bench_patterns.run_seeds(ROOT, range(4), is_alone, 2)
    assert sorted(done) == [(0, False), (1, False), (2, True), (3, False)]


def test_seeds_draw_different_patterns_and_always_the_same():
    program = build("../bench/pattern.c", "-lm")
    drawn = [succeed(program, seed, "describe", preload=None).stdout for seed in [*range(20), 0]]
    assert len(set(drawn)) == 20 and drawn[0] == drawn[-1]
    assert json.loads(succeed(program, 1).stdout)["seconds"] > 0


def test_a_failure_costs_no_other_row_or_group(monkeypatch, tmp_path):
    def row(name, line):
        return bench_rows.Row(name, timing.Command(["sh", "-c", line], reports_figures=True))

    mixed = [row("hangs", "sleep 100"), row("crashes", "exit 3"), row("babbles", "echo what"),
             row("works", "echo '{}'")]
    monkeypatch.setitem(bench_rows.GROUPS, "small", bench_rows.Group("A", mixed, timed=False))
    monkeypatch.setattr(bench_rows, "BUILD", tmp_path)
    monkeypatch.setattr(bench_turns, "PATIENCE", 2)
    monkeypatch.setattr(timing, "MEASURE", BUILD / "sgipool-measure")
    monkeypatch.setattr(sys, "argv", ["bench", "--rounds=1", f"--json={tmp_path}/r.json"])
    failures = bench.run_groups(bench.Bench(bench.parse_options(), [OURS]), ["musl", "small"])
    assert failures[0].startswith("the group musl")
    assert failures[1:] == [f"A: {each.name}, under sgipool" for each in mixed[:3]]
    assert json.loads((tmp_path / "r.json").read_text())[0]["rows"][3]["cells"]["sgipool"]


def test_a_later_run_replaces_only_what_it_measured():
    old, new = {"sgipool": 1}, {"sgipool": 2}
    stored, fresh = [table("A", x=old, y=old), table("B", z=old)], [table("A", x=new)]
    assert merge(stored, fresh, whole=True) == [fresh[0], stored[1]]
    assert merge(stored, fresh, whole=False) == [table("A", x=new, y=old), stored[1]]


@pytest.fixture
def pages(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in "README.md", "docs/benchmarks.md":
        stale = re.sub(r"(<!-- (?!end)[^\n]* -->).*?(<!-- end -->)", r"\1\nstale\n\2",
                       (ROOT / name).read_text(), flags=re.DOTALL)
        (tmp_path / name).write_text(stale)
    return tmp_path


def all_results():
    times = {"sgipool": 2, "limit": 3, "glibc": 4, "jemalloc": 1}
    served = table("Services", **{f"puma: {f}": times for f in bench_services.FIGURES.values()})
    served["rows"][0]["curves"] = {"sgipool": [(0, 1), (1, 2)]}
    figures = {f: {"sgipool": 3 + n, "mimalloc": 6} for n, f in enumerate(bench_patterns.FIGURES)}
    titles = [group.title for group in [*bench_rows.GROUPS.values(), bench_rows.API]]
    return [
        served, *({**table(t, **figures), "seeds": [1, 2]} for t in bench_patterns.TITLES.values()),
        *(table(t, **{"x: longest call, ms": times}) for t in [*titles, "Bytes per node"]),
    ]


def test_every_figure_is_rewritten_whoever_wins(pages):
    results = all_results()
    bench_docs.publish(results, pages)
    readme = " ".join((pages / "README.md").read_text().split())
    assert (
        "**Patterns:** 3.00 times the speed of glibc in 4.00 times its peak RSS, over 2 programs "
        "drawn from seeds (mimalloc 6.00 and 6.00). The worst takes 5.00 times glibc's time."
    ) in readme
    assert "**Ordinary programs:** 2.00 times the speed of glibc and 0.50 of jemalloc." in readme
    assert "puma 2 (4, 1)" in readme and "2 ms while a heap" in readme
    manual = (pages / "docs/benchmarks.md").read_text()
    assert "0.50×" in manual and "from PC" in manual
    assert all(f"<!-- table: {each['title']} -->" in manual for each in results)
    assert "\nstale\n" not in manual + (pages / "README.md").read_text()
    assert {path.name for path in pages.glob("docs/*.svg")} == {
        path.name for path in ROOT.glob("docs/*.svg")
    }
    assert "Patterns" in ElementTree.parse(pages / "docs/speed.svg").getroot().itertext()


def test_one_group_is_rewritten_alone(pages):
    bench_docs.publish(all_results(), pages)
    before = (pages / "README.md").read_text()
    bench_docs.publish([table("Small objects", x={"sgipool": 1, "glibc": 7})], pages)
    old, new = "2.00 times the speed of glibc and 0.50 of jemalloc", "7.00 times the speed of glibc"
    assert (pages / "README.md").read_text() == before.replace(old, new, 1)
