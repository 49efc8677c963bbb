"""Put the results of `make bench` into docs/benchmarks.md, its charts and the README."""

import json
import re
import sys
import textwrap
from functools import partial
from pathlib import Path
from typing import Callable, Mapping, Sequence

import bench_patterns as patterns
import bench_services as services
from bench_rows import GROUPS, LONGEST, ROOT, VARIANTS
from bench_tables import Table, columns_of, curves_of, failures_of, mean_ratio, render
from sgipool_comparison import chart
from sgipool_comparison.allocators import GLIBC, OURS

# The chart of speed has a panel for each of these tables.
PANELS = {
    patterns.TITLES["patterns"]: "Patterns",
    GROUPS["small"].title: "Small objects",
    GROUPS["programs"].title: "Interpreters",
    GROUPS["ordinary"].title: "Ordinary programs",
}
README_SERVICE = "puma"
FAILED = "no result."
LABELS, BAR, ROOM_FOR_FIGURE = 96, 22, 56


def pattern_figures(table: Table) -> dict[str, dict[str, float]]:
    """By allocator, for those that finished every pattern."""
    return {
        name: {
            key: cell["value"]
            for key, row in zip(patterns.FIGURES, table["rows"]) if (cell := row["cells"][name])
        }
        for name in columns_of(table) if table["rows"][0]["cells"][name]
    }


def speeds(table: Table) -> dict[str, float]:
    """Our speed over that of each other allocator that finished every row."""
    if "seeds" in table:
        over_libc = {GLIBC: 1.0, **{n: each["speed"] for n, each in pattern_figures(table).items()}}
        ours = over_libc.pop(OURS, None)
        return {name: ours / speed for name, speed in over_libc.items()} if ours else {}
    means = {name: mean_ratio(table, name) for name in columns_of(table)[1:]}
    return {name: mean for name, mean in means.items() if mean and name not in VARIANTS}


def draw_speed(panels: Mapping[str, Mapping[str, float]]) -> str:
    """A column of bars for each panel, all to one scale."""
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel))
    width = (chart.WIDTH - LABELS) / len(panels)
    longest = max([1.0, *(ratio for panel in panels.values() for ratio in panel.values())])
    unit, top = (width - ROOM_FOR_FIGURE) / longest, 60
    bottom = top + BAR * len(names)
    heading = "libsgipool's speed over each allocator's. Past the dashed line, it is the faster."
    shapes = [chart.label(12, 22, heading)]
    for number, name in enumerate(names):
        shapes.append(chart.label(LABELS - 8, top + BAR * number + 13, name, chart.RIGHT))
    for number, (title, panel) in enumerate(panels.items()):
        left = LABELS + width * number
        shapes.append(chart.label(left, top - 10, title, chart.BOLD))
        for name, ratio in panel.items():
            y = top + BAR * names.index(name)
            shapes += [
                f'<rect x="{left:.0f}" y="{y}" width="{ratio * unit:.0f}" height="{BAR - 5}" '
                f'fill="{"#5b93c7" if ratio >= 1 else "#d9795f"}"/>',
                chart.label(left + max(ratio, 1) * unit + 5, y + 13, f"{ratio:.2f}×"),
            ]
        level = f"M{left + unit:.0f} {top - 3}V{bottom}"
        shapes.append(f'<path d="{level}" stroke="#111" stroke-dasharray="3 2"/>')
    return chart.document(shapes, bottom + 10)


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def describe_speed(table: Table) -> str:
    if not speeds(table):
        return FAILED
    (first, ratio), *others = speeds(table).items()
    rest = [f"{ratio:.2f} of {name}" for name, ratio in others]
    return listing([f"{ratio:.2f} times the speed of {first}", *rest]) + "."


def describe_patterns(libc: str, table: Table) -> str:
    figures = pattern_figures(table)
    ours = figures.pop(OURS, None)
    if not ours:
        return FAILED
    peers = [f"{name} {each['speed']:.2f} and {each['peak']:.2f}" for name, each in figures.items()]
    return (
        f"{ours['speed']:.2f} times the speed of {libc} in {ours['peak']:.2f} times its peak RSS, "
        f"over {len(table['seeds'])} programs drawn from seeds"
        + (f" ({'; '.join(peers)})" if peers else "")
        + f". The worst takes {ours['worst']:.2f} times {libc}'s time. Over {patterns.MOST} times "
        f"its time: {ours['slow']:.0f}. Over {patterns.MOST} times its peak plus "
        f"{patterns.SLACK_MIB} MiB: {ours['large']:.0f}."
    )


def describe_longest(table: Table) -> str:
    rows = [row for row in table["rows"] if row["name"].endswith(LONGEST["longest_ms"])]

    def longest(allocator: str) -> str:
        cells = [row["cells"].get(allocator) for row in rows]
        return f"{max(c['value'] for c in cells if c):.0f} ms" if all(cells) else FAILED[:-1]

    return (
        f"{longest(OURS)} while a heap of 2 GiB is built and freed ({GLIBC}: {longest(GLIBC)}, "
        f"jemalloc: {longest('jemalloc')})."
    )


def describe_services(table: Table) -> str:
    cells = {row["name"]: row["cells"] for row in table["rows"]}

    def held(service: str, figure: str, allocator: str) -> str:
        cell = cells[f"{service}: {services.FIGURES[figure]}"].get(allocator)
        return f"{cell['value']:.0f}" if cell else "no result"

    def after(figure: str) -> str:
        return listing([
            f"{name} {held(name, figure, OURS)} "
            f"({held(name, figure, GLIBC)}, {held(name, figure, 'jemalloc')})"
            for name in curves_of(table)
        ])

    return (
        f"MiB resident {services.BURSTS['after']} s after a burst, with glibc's and jemalloc's in "
        f"brackets: {after('after')}. After a third burst: {after('after_third')}. "
        f"CPU for a request, in µs: {after('cpu')}."
    )


# The README's figures: a line for each of these tables.
BULLETS: dict[str, Callable[[Table], str]] = {
    patterns.TITLES["patterns"]: partial(describe_patterns, GLIBC),
    patterns.TITLES["musl"]: partial(describe_patterns, "musl"),
    **{GROUPS[g].title: describe_speed for g in ("small", "programs", "ordinary", "arrays")},
    services.TITLE: describe_services,
    GROUPS["pauses"].title: describe_longest,
}


def write_bullets(tables: Mapping[str, Table], readme: str) -> str:
    """One whose table has not been run stays as it is."""
    lines = []
    for title, describe in BULLETS.items():
        start = f"- **{title}:** "
        if title in tables:
            text = start + describe(tables[title])
            lines.append(textwrap.fill(text, 100, subsequent_indent="  "))
        else:
            lines += re.findall(rf"^{re.escape(start)}.*(?:\n  .*)*", readme, re.MULTILINE)[:1]
    return "".join(f"{line}\n" for line in lines)


def fill(page: Path, texts: Mapping[str, str]) -> None:
    """Replaces what lies between each <!-- NAME --> and the next <!-- end -->."""
    def replace(found: re.Match[str]) -> str:
        if found[1] not in texts:
            print(f"{page.name}: no results for '{found[1]}', so it is unchanged", file=sys.stderr)
            return found[0]
        return f"<!-- {found[1]} -->\n\n{texts[found[1]]}\n<!-- end -->"

    pattern = r"<!-- (figures|machine|table: [^\n]*?) -->.*?<!-- end -->"
    page.write_text(re.sub(pattern, replace, page.read_text("utf-8"), flags=re.DOTALL), "utf-8")


def publish(results: Sequence[Table], root: Path) -> None:
    tables = {table["title"]: table for table in results}
    texts = {
        f"table: {title}": f"{render(table)}\n{table['caption']}\n"
        for title, table in tables.items()
    }
    texts["figures"] = write_bullets(tables, (root / "README.md").read_text("utf-8"))
    machines = dict.fromkeys(table["machine"] for table in results)
    texts["machine"] = textwrap.fill(f"The figures are from {', and '.join(machines)}.", 100) + "\n"
    charts = {}
    if set(PANELS) <= set(tables):
        charts["speed.svg"] = draw_speed({name: speeds(tables[t]) for t, name in PANELS.items()})
    else:
        print(f"speed.svg needs {listing(list(PANELS))}, so it is unchanged", file=sys.stderr)
    if services.TITLE in tables:
        curves = curves_of(tables[services.TITLE])
        charts["services.svg"] = chart.draw_rss(curves)
        if README_SERVICE in curves:
            title = f"Ruby on {README_SERVICE}, through three bursts"
            charts["service.svg"] = chart.draw_rss({title: curves[README_SERVICE]})
    for failure in (failure for table in results for failure in failures_of(table)):
        print(f"published as failed: {failure}", file=sys.stderr)
    for name, drawing in charts.items():
        (root / "docs" / name).write_text(drawing, "utf-8")
    fill(root / "docs/benchmarks.md", texts)
    fill(root / "README.md", texts)


if __name__ == "__main__":
    publish(json.loads(Path(sys.argv[1]).read_text()), ROOT)
