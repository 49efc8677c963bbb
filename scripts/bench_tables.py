"""Benchmark results as data and as Markdown."""

import statistics
from typing import Optional, Sequence, TypedDict

from sgipool_comparison.allocators import OURS
from sgipool_comparison.serving import Curve

# value, spread and peak_mib; None if the run failed.
Cell = Optional[dict[str, float]]


class Curves(TypedDict, total=False):
    # On the first row of a service: RSS over time under each allocator.
    curves: dict[str, Curve]


class TableRow(Curves):
    name: str
    cells: dict[str, Cell]


class Extras(TypedDict, total=False):
    # Markdown to follow the table, the decimals to round its figures to, and its patterns.
    note: str
    digits: int
    seeds: list[int]
    # The command, time and date of its run, and the machine.
    caption: str
    machine: str


class Table(Extras):
    title: str
    timed: bool
    mean: bool
    rows: list[TableRow]


def merge(stored: Sequence[Table], fresh: Sequence[Table], whole: bool) -> list[Table]:
    """A table that was run whole replaces the stored one; otherwise only its rows do."""
    tables = {table["title"]: table for table in stored}
    for table in fresh:
        keeps_rest = not whole and "seeds" not in table
        merged = (tables.get(table["title"], table) if keeps_rest else table).copy()
        tables[table["title"]], kept = merged, merged["rows"]
        merged["rows"] = list({row["name"]: row for row in [*kept, *table["rows"]]}.values())
    return list(tables.values())


def curves_of(table: Table) -> dict[str, dict[str, Curve]]:
    return {row["name"].split(":")[0]: row["curves"] for row in table["rows"] if "curves" in row}


def columns_of(table: Table) -> list[str]:
    return list(dict.fromkeys(name for row in table["rows"] for name in row["cells"]))


def failures_of(table: Table) -> list[str]:
    return [
        f"{table['title']}: {row['name']}, under {', '.join(failed)}"
        for row in table["rows"]
        if (failed := [name for name, cell in row["cells"].items() if not cell])
    ]


def ratio(row: TableRow, column: str) -> Optional[float]:
    """The column's time over ours."""
    ours, other = row["cells"][OURS], row["cells"].get(column)
    return other["value"] / ours["value"] if ours and other else None


def mean_ratio(table: Table, column: str) -> Optional[float]:
    ratios = [ratio(row, column) for row in table["rows"]]
    return statistics.geometric_mean(r for r in ratios if r) if all(ratios) else None


def describe(table: Table, row: TableRow, column: str, peak: bool) -> str:
    if column not in row["cells"]:
        return ""
    cell, times = row["cells"][column], ratio(row, column) if table["timed"] else None
    if not cell:
        return "failed"
    if peak:
        return f"{cell['peak_mib']:.0f}"
    if not table["timed"]:
        figure = f"{round(cell['value'], table.get('digits', 6)):.10g}"
    elif times and column != OURS:
        figure = f"{times:.2f}×"
    else:
        figure = f"{cell['value'] * 1000:.0f} ms"
    return f"{figure} ±{cell['spread'] * 50:.0f}%" if table["timed"] or cell["spread"] else figure


def markdown(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(len(cell) for cell in column) for column in zip(*lines)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "".join(
        f"| {first:{widths[0]}} | "
        + " | ".join(f"{cell:>{width}}" for cell, width in zip(rest, widths[1:])) + " |\n"
        for first, *rest in [lines[0], rule, *lines[1:]]
    )


def render(table: Table) -> str:
    columns = columns_of(table)

    def body(peak: bool) -> list[list[str]]:
        return [
            [row["name"], *(describe(table, row, column, peak) for column in columns)]
            for row in table["rows"]
        ]

    lines = [["Time, or time over ours" if table["timed"] else "Measure", *columns], *body(False)]
    if not table["mean"]:
        return "\n".join(filter(None, [markdown(lines), table.get("note")]))
    means = [mean_ratio(table, column) for column in columns[1:]]
    lines.append(["**geometric mean**", "", *(f"**{m:.2f}×**" if m else "failed" for m in means)])
    return markdown(lines) + "\n" + markdown([["Peak RSS, MiB", *columns], *body(True)])
