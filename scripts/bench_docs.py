"""Put the results of `make bench` into docs/benchmarks.md, its charts and the README."""

import json
import re
import sys
import textwrap
from pathlib import Path
from typing import Mapping, Sequence

import bench_services as services
from bench_rows import GROUPS, ROOT, VARIANTS
from bench_tables import Table, columns_of, curves_of, mean_ratio, render
from sgipool_comparison import chart
from sgipool_comparison.allocators import GLIBC, OURS

# The groups that the README and the chart of speed sum up, and what they call them.
HEADLINES = {"small": "Small objects", "large": "Large and mixed", "programs": "Real programs"}
README_SERVICE = "puma"
LABELS, BAR, ROOM_FOR_FIGURE = 96, 22, 56


def speeds(table: Table) -> dict[str, float]:
    """Our speed over that of each other allocator that finished every row."""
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


def describe_speed(ratios: Mapping[str, float]) -> str:
    (first, ratio), *others = ratios.items()
    rest = [f"{ratio:.2f} of {name}" for name, ratio in others]
    return listing([f"{ratio:.2f} times the speed of {first}", *rest]) + "."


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
        f"brackets: {after('after')}. After a third burst: {after('after_third')}."
    )


def fill(page: Path, texts: Mapping[str, str]) -> None:
    """Replaces what lies between each <!-- NAME --> and the next <!-- end -->."""
    def replace(found: re.Match[str]) -> str:
        if found[1] not in texts:
            print(f"{page.name}: no results for '{found[1]}', so it is unchanged", file=sys.stderr)
            return found[0]
        return f"<!-- {found[1]} -->\n\n{texts[found[1]]}\n<!-- end -->"

    pattern = r"<!-- (figures|table: [^\n]*?) -->.*?<!-- end -->"
    page.write_text(re.sub(pattern, replace, page.read_text("utf-8"), flags=re.DOTALL), "utf-8")


def publish(results: Sequence[Table], root: Path) -> None:
    tables = {table["title"]: table for table in results}
    texts = {f"table: {title}": render(table) for title, table in tables.items()}
    charts, bullets = {}, {}
    if all(GROUPS[group].title in tables for group in HEADLINES):
        panels = {name: speeds(tables[GROUPS[group].title]) for group, name in HEADLINES.items()}
        charts["speed.svg"] = draw_speed(panels)
        bullets = {name: describe_speed(ratios) for name, ratios in panels.items() if ratios}
    if services.TITLE in tables:
        curves = curves_of(tables[services.TITLE])
        charts["services.svg"] = chart.draw_rss(curves)
        if bullets and README_SERVICE in curves:
            title = f"Ruby on {README_SERVICE}, through three bursts"
            charts["service.svg"] = chart.draw_rss({title: curves[README_SERVICE]})
            bullets["Services"] = describe_services(tables[services.TITLE])
            texts["figures"] = "".join(
                textwrap.fill(f"- **{name}:** {text}", 100, subsequent_indent="  ") + "\n"
                for name, text in bullets.items()
            )
    for name, drawing in charts.items():
        (root / "docs" / name).write_text(drawing, "utf-8")
    fill(root / "docs/benchmarks.md", texts)
    fill(root / "README.md", texts)


if __name__ == "__main__":
    publish(json.loads(Path(sys.argv[1]).read_text()), ROOT)
