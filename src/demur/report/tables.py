"""Figures as cells, tables and charts, for the sections to share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, TypeVar

from demur import words
from demur.core.estimate import Estimate
from demur.metrics.figures import FIGURES
from demur.metrics.verdicts import Finding
from demur.report.blocks import Block, Cell, Section, Subsections, Text, TextTable
from demur.report.wording import by, counts_text, interval_ends, shortened, value_text

MOST_ROWS = 25
TOO_FEW = "too few to tell"

_RATIOS = ("observed_expected", "impact_ratio")
_WIDEST_RATE, _WIDEST_RATIO = 0.5, 4

_Item = TypeVar("_Item")
# Figures by name. Calibration is a finding, whose figure is its gap.
Named = Mapping[str, Estimate | Finding | None]


def title_of(name: str) -> str:
    return "Relative calibration gap" if name == "calibration" else FIGURES[name].title


def estimate_of(figure: Estimate | Finding) -> Estimate:
    return figure.gap if isinstance(figure, Finding) else figure


def cell(figure: Estimate | Finding | None, places: int = 3, *, counts: bool = False) -> Cell:
    """A figure with its interval and verdict, and with `counts` what a rate is made of."""
    if figure is None:
        return Cell("")
    found = estimate_of(figure)
    return Cell(
        value_text(found, 4 if found.low is None else places),
        interval_ends(found),
        counts_text(found) if counts else "",
        figure.verdict if isinstance(figure, Finding) else "",
    )


def is_too_few(figure: Estimate | Finding | None, name: str = "") -> bool:
    """Whether a slice's figure has an interval so wide that it says nothing."""
    if isinstance(figure, Finding):
        gap = figure.gap
        return figure.verdict == "undecided" and gap.low is not None and (gap.high or inf) > 1
    if figure is None or figure.value is None or figure.low is None:
        return False
    high = inf if figure.high is None else figure.high
    if name in _RATIOS:
        return figure.low < 1 and high > _WIDEST_RATIO
    return figure.denominator is not None and high - figure.low > _WIDEST_RATE


def slice_cell(figure: Estimate | Finding | None, name: str, *, counts: bool = False) -> Cell:
    """The `cell` of one group, segment or period, or words where its rows are too few."""
    found = cell(figure, counts=counts)
    return Cell(TOO_FEW, detail=found.detail) if is_too_few(figure, name) else found


def figure_list(figures: Mapping[str, Estimate], heading: str) -> TextTable:
    """A row for each figure: its value, its interval, and its counts or why it has no value."""
    header = ("Figure", heading, "Interval", "Note")
    rows = [
        (
            title_of(name),
            value_text(figure, 4),
            " to ".join(interval_ends(figure, 4)),
            figure.reason or counts_text(figure),
        )
        for name, figure in figures.items()
    ]
    used = [place for place in range(len(header)) if any(row[place] for row in rows)]
    return TextTable([header[place] for place in used], [[row[p] for p in used] for row in rows])


def group_table(
    corner: str,
    groups: Mapping[str, Named],
    names: Iterable[str],
    counts: Mapping[str, int] | None = None,
) -> Iterator[Block]:
    """A row for each group, and a column for each of the named figures that any group has."""
    present = [name for name in names if any(own.get(name) for own in groups.values())]
    rows = [
        [
            Cell(shortened(group), detail=words.counted(counts[group], "row") if counts else ""),
            *(slice_cell(own.get(name), name, counts=True) for name in present),
        ]
        for group, own in groups.items()
    ]
    if present:
        yield TextTable([shortened(corner), *map(title_of, present)], rows)
    yield from reasons(groups, present)


def by_column(columns: Iterable[str], build: Callable[[str], Iterable[Block]]) -> Subsections:
    """A subsection for each group column, of the blocks that `build` gives for it."""
    return Subsections([Section(by(column), list(build(column))) for column in columns])


def reasons(groups: Mapping[str, Named], names: Sequence[str]) -> Iterator[Text]:
    """Why some of these figures have no value."""
    found: dict[str, dict[str, None]] = {}
    for group, own in groups.items():
        for figure in map(own.get, names):
            if isinstance(figure, Estimate) and figure.reason:
                found.setdefault(figure.reason, {})[group] = None
    for reason, lacking in found.items():
        yield Text(f"No value for {words.listed(lacking, 4)}: {reason}.", "quiet")


def spread(figures: Mapping[str, Estimate | None], subject: str = "it") -> str:
    """Where one figure is lowest and highest among the groups, or '' if it has no value in any."""
    known = {name: f.value for name, f in figures.items() if f and f.value is not None}
    if not known:
        return ""
    ranked = sorted(known, key=known.__getitem__)
    low, high = (f"{value_text(figures[g])} for {words.quoted(g)}" for g in (ranked[0], ranked[-1]))
    sentence = f"Among those shown, {subject} runs from {low} to {high}."
    if known[ranked[0]] == known[ranked[-1]]:
        same = value_text(figures[ranked[0]])
        sentence = f"{subject.capitalize()} is {same} for {words.listed(known, 3)}."
    if len(known) < len(figures):
        sentence += f" It is undefined for {len(figures) - len(known)} of those shown."
    return sentence


def foremost(
    items: Mapping[str, _Item], rank: Callable[[str], Any], most: int = MOST_ROWS
) -> dict[str, _Item]:
    """The items whose names have the lowest ranks, in their own order."""
    kept = set(sorted(items, key=rank)[:most])
    return {name: item for name, item in items.items() if name in kept}


def capped(shown: int, total: int, what: str) -> Iterator[Text]:
    """A line that says how many were left out, if any were."""
    if shown < total:
        yield Text(f"Showing {shown:,} of {total:,} {what}. The JSON has them all.", "quiet")


def sampled(points: Sequence[_Item], most: int = 5) -> list[_Item]:
    """Evenly spaced points of a curve, with both of its ends."""
    if len(points) <= most:
        return list(points)
    return [points[round(place * (len(points) - 1) / (most - 1))] for place in range(most)]
