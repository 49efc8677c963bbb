"""Results side by side, and whether they differ by more than noise."""

from dataclasses import dataclass
from typing import Mapping, Sequence

from .allocators import OURS
from .timing import Result

LEAST_NOISE = 0.02

Row = dict[str, object]


@dataclass(frozen=True)
class Measure:
    figure: str
    # What we are if our figure is the lower one, and if it is the higher.
    lower: str
    higher: str


TIME = Measure("seconds", "fast", "slow")


def verdict(ours: Result, other: Result, measure: Measure = TIME) -> str:
    if len(ours.runs) < 3:
        return "too few runs to tell"
    low, high = sorted(result.median(measure.figure) for result in (ours, other))
    noise = max(ours.spread(measure.figure) + other.spread(measure.figure), LEAST_NOISE)
    if not low or high / low - 1 <= noise:
        return "within noise"
    word = measure.lower if ours.median(measure.figure) == low else measure.higher
    return f"{OURS} is {high / low:.2f} times as {word}"


def print_table(rows: Sequence[Row], columns: Mapping[str, str], judged: str = "verdict") -> None:
    """A column has a heading and a way to show a row. One that a row cannot fill is left out."""
    good = [row for row in rows if "problem" not in row]
    shown = {
        heading: form for heading, form in columns.items()
        if all(form[1:form.index(":")] in row for row in good)
    }
    width = max(len("allocator"), *(len(str(row["name"])) for row in rows))
    if good:
        headings = (heading.rjust(len(form.format(**good[0]))) for heading, form in shown.items())
        print("allocator".ljust(width), *headings, *[" verdict"] * (judged in good[0]))
    for row in rows:
        cells = " ".join(shown.values()).format(**row) if row in good else f" {row['problem']}"
        print(f"{row['name']:{width}} {cells}  {row.get(judged, '')}".rstrip())
