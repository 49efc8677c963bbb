"""Put the results of `make bench` into docs/benchmarks.md, and draw docs/chart.svg from them."""

import json
import re
import sys
from html import escape
from pathlib import Path
from typing import Sequence

from bench_rows import GROUPS, ROOT
from bench_tables import Table, columns_of, mean_ratio, render

WIDTH, LABELS, BAR, PIXELS_PER_UNIT = 720, 130, 20, 140


def label(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def draw_panel(table: Table, top: int) -> tuple[list[str], int]:
    """One bar for each other allocator. Returns the shapes and the panel's bottom."""
    ours = {name for group in GROUPS.values() for name in group.variants}
    others = [column for column in columns_of(table)[1:] if column not in ours]
    title = f"{table['title']}: geometric mean of {len(table['rows'])}"
    shapes, y = [label(12, top + 16, title, 'font-weight="bold"')], top + 26
    for name in others:
        ratio = mean_ratio(table, name) or 0
        end = LABELS + ratio * PIXELS_PER_UNIT
        shapes += [
            label(LABELS - 8, y + 13, name, 'text-anchor="end"'),
            f'<rect x="{LABELS}" y="{y}" width="{end - LABELS:.0f}" height="{BAR - 4}" '
            f'fill="{"#3b76af" if ratio >= 1 else "#c2563b"}"/>',
            label(max(end, LABELS + PIXELS_PER_UNIT) + 6, y + 13, f"{ratio:.2f}×"),
        ]
        y += BAR
    level = LABELS + PIXELS_PER_UNIT
    shapes.append(f'<path d="M{level} {top + 22}V{y}" stroke="#111" stroke-dasharray="3 2"/>')
    return shapes, y + 10


def draw(tables: Sequence[Table]) -> str:
    heading = "Time under each allocator over time under libsgipool. Past the line, we are faster."
    shapes, bottom = [label(12, 22, heading)], 32
    for table in tables:
        panel, bottom = draw_panel(table, bottom)
        shapes += panel
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom}" '
        'font-family="sans-serif" font-size="13" fill="#111">',
        '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n",
    ])


def main() -> None:
    tables: dict[str, Table] = {t["title"]: t for t in json.loads(Path(sys.argv[1]).read_text())}
    page = ROOT / "docs/benchmarks.md"
    page.write_text(re.sub(
        r"<!-- table: (.*?) -->\n.*?<!-- end -->",
        lambda found: f"<!-- table: {found[1]} -->\n\n{render(tables[found[1]])}\n<!-- end -->"
        if found[1] in tables else found[0],
        page.read_text(), flags=re.DOTALL,
    ))
    charted = [GROUPS[name].title for name in ("small", "programs")]
    if all(title in tables for title in charted):
        (ROOT / "docs/chart.svg").write_text(draw([tables[title] for title in charted]))


if __name__ == "__main__":
    main()
