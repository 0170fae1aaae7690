"""What an HTML report is made of. The template gives each block its markup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from demur import words
from demur.report import wording
from demur.report.drawing import Chart, Json
from demur.report.restore import restore_estimate

MOST_ROWS = 25
MOST_COLUMNS = 3
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    verdict: str = ""


@dataclass(frozen=True)
class Text:
    """A paragraph; or, by its style, a subheading or small print."""

    text: str
    style: str = "plain"


@dataclass(frozen=True)
class Table:
    """With no header, the rows are pairs of a term and its description."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]


@dataclass(frozen=True)
class Item:
    title: str
    text: str
    verdict: str = ""
    command: str = ""


@dataclass(frozen=True)
class Items:
    items: Sequence[Item]


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    chart: Chart
    sentence: str
    numbers: Table | None = None


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]


Block = Text | Table | Items | Figures


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    sections: Sequence[Section]


def name_text(name: str) -> str:
    shown = words.printable(name)
    return shown if len(shown) <= _LONGEST_NAME else f"{shown[:_LONGEST_NAME]}…"


def value(entry: Json) -> str:
    return wording.value_text(restore_estimate(entry), 3)


def share(number: float | None) -> str:
    return "none" if number is None else f"{100 * number:.1f}%"


def cell(entry: Json | None) -> Cell:
    """An estimate with its interval, or a finding's gap with its verdict."""
    if entry is None:
        return Cell("")
    figure = restore_estimate(entry.get("gap", entry))
    interval = wording.interval_text(figure, 3)
    return Cell(wording.value_text(figure, 3), interval, entry.get("verdict", ""))


def is_defined(entry: Json | None) -> bool:
    return entry is not None and entry.get("value") is not None


def largest(
    slices: Mapping[str, Json],
    most: int = MOST_ROWS,
    first: Iterable[str] = (),
    size: Callable[[Json], float] = lambda entry: entry["count"],
) -> dict[str, Json]:
    """The slices named in `first` and then the largest, in their own order."""
    named = set(first)
    kept = set(sorted(slices, key=lambda name: (name not in named, -size(slices[name])))[:most])
    return {name: entry for name, entry in slices.items() if name in kept}


def capped(shown: int, total: int, what: str) -> list[Block]:
    if shown >= total:
        return []
    return [Text(f"Showing {shown:,} of {total:,} {what}. The JSON has them all.", "quiet")]


def slice_tables(
    corner: str,
    slices: Mapping[str, Json],
    figures: Sequence[str],
    names: Mapping[str, str],
    width: int = 4,
) -> list[Block]:
    """A row for each slice, in as many tables as it takes for each to fit a phone."""
    present = [name for name in figures if any(name in entry for entry in slices.values())]
    tables = -(-len(present) // width)
    step = -(-len(present) // tables) if tables else 1
    return [
        Table(
            [name_text(corner), *(names.get(name, name) for name in chunk)],
            [
                [_row_name(group, entry), *(cell(entry.get(name)) for name in chunk)]
                for group, entry in slices.items()
            ],
        )
        for chunk in (present[start : start + step] for start in range(0, len(present), step))
    ]


def sampled(points: Sequence[Any], most: int = 5) -> list[Any]:
    """Evenly spaced points of a curve, with both of its ends."""
    if len(points) <= most:
        return list(points)
    return [points[round(place * (len(points) - 1) / (most - 1))] for place in range(most)]


def rows_text(rows: Json) -> str:
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in rows["left_out"].items())
    left_out = f"Left out: {reasons}." if reasons else "None were left out."
    return f"{rows['read']:,} read and {rows['used']:,} used. {left_out}"


def _row_name(name: str, entry: Json) -> Cell:
    return Cell(name_text(name), words.counted(entry["count"], "row") if "count" in entry else "")
