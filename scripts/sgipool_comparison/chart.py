"""Charts as SVG."""

import itertools
import math
from html import escape
from typing import Mapping, Sequence

from .allocators import OURS
from .serving import Curve

WIDTH = 720
OUR_COLOUR = "#0b5cad"
COLOURS = ["#555555", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6d31", "#7b52ab"]
BOLD, RIGHT, CENTRED = 'font-weight="bold"', 'text-anchor="end"', 'text-anchor="middle"'
LEFT_MARGIN, RIGHT_MARGIN, PLOT_HEIGHT, LINE_HEIGHT = 52, 236, 170, 18


def label(x: float, y: float, text: str, style: str = "") -> str:
    printable = "".join(letter if letter.isprintable() else "?" for letter in text)
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(printable)}</text>'


def document(shapes: Sequence[str], height: int) -> str:
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#111">',
        '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n",
    ])


def shorten(text: str, most: int) -> str:
    """Keeps both ends, since variants differ at theirs."""
    return text if len(text) <= most else f"{text[:most // 3]}…{text[most // 3 - most + 1:]}"


def ticks(most: float) -> list[float]:
    """A few round numbers, from 0 to at least `most`."""
    most = max(most, 1)
    power = 10.0 ** math.floor(math.log10(most / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if most / (power * factor) <= 6)
    return [step * number for number in range(math.ceil(most / step) + 1)]


def draw_panel(title: str, curves: Mapping[str, Curve], top: int) -> tuple[list[str], int]:
    """Returns the shapes and the panel's bottom."""
    points = [point for curve in curves.values() for point in curve]
    end = max([1.0, *(seconds for seconds, _ in points)])
    sizes = ticks(max([0.0, *(mib for _, mib in points)]))
    height = max(PLOT_HEIGHT, LINE_HEIGHT * len(curves))
    right, base = WIDTH - RIGHT_MARGIN, top + 36 + height

    def x(seconds: float) -> float:
        return LEFT_MARGIN + (right - LEFT_MARGIN) * seconds / end

    def y(mib: float) -> float:
        return base - height * mib / sizes[-1]

    shapes = [label(12, top + 20, f"{shorten(title, 56)}: RSS in MiB", BOLD)]
    for mib in sizes:
        shapes.append(f'<path d="M{LEFT_MARGIN} {y(mib):.0f}H{right}" stroke="#ddd"/>')
        shapes.append(label(LEFT_MARGIN - 6, y(mib) + 4, f"{mib:g}", RIGHT))
    shapes += [label(x(s), base + 17, f"{s:g} s", CENTRED) for s in ticks(end) if s <= end]
    colours = dict(zip([name for name in curves if name != OURS], itertools.cycle(COLOURS)))
    for name in sorted(curves, key=lambda name: name == OURS):  # ours on top
        pen = f'stroke="{colours.get(name, OUR_COLOUR)}" stroke-width="{1.3 + (name == OURS):g}"'
        path = " ".join(f"{x(seconds):.1f},{y(mib):.1f}" for seconds, mib in curves[name])
        row = base - height + 8 + LINE_HEIGHT * list(curves).index(name)
        shapes += [
            f'<polyline points="{path}" fill="none" stroke-linejoin="round" {pen}/>',
            f'<path d="M{right + 10} {row - 4}h16" {pen}/>',
            label(right + 31, row, shorten(name, 26), 'font-size="12"'),
        ]
    return shapes, base + 28


def draw_rss(panels: Mapping[str, Mapping[str, Curve]]) -> str:
    """A panel for each title, with a curve for each allocator."""
    shapes, bottom = [], 0
    for title, curves in panels.items():
        panel, bottom = draw_panel(title, curves, bottom)
        shapes += panel
    return document(shapes, bottom)
