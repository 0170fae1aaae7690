"""An audit's figures: for all the rows, for each group, and for each class against the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import Any

from demur.core.estimate import Estimate, estimate
from demur.metrics.figures import FIGURES
from demur.metrics.grouping import intersection_title
from demur.metrics.results import Breakdown, Intersection, Results, Slice
from demur.report.blocks import Block, Cell, Chart, Charts, Intervals, Text, TextTable
from demur.report.sections.audit import beside_everyone, cap_line, is_sound, outline, shown_groups
from demur.report.tables import (
    by_column,
    capped,
    cell,
    figure_list,
    foremost,
    group_table,
    reasons,
    spread,
    title_of,
)

_CHARTED = ("selection_rate", "tpr", "fpr", "ppv")
# Intersections and classes can be many, so their tables keep to the main figures. Those of
# intersections go on to any other figure of groups that is not listed as minor.
_MAIN = (*_CHARTED, "impact_ratio", "accuracy", "calibration", "answer_rate")
_MINOR_RATES = ("base_rate", "fnr", "npv", "selective_risk", "total_cost")
_MINOR_SCORES = (
    "mean_score",
    "brier",
    "auc",
    "mean_score_positive",
    "mean_score_negative",
    "observed_expected",
)
_CLASS_FIGURES = ("tpr", "ppv", "calibration", "auc", "brier")
_MASSES = "Each rate is shown with the mass that it counts, of the mass that it is out of."


@outline.section(250, "How the groups are treated")
def groups(audit: Results) -> Iterator[Block]:
    if not audit.groups or not _has_figures(audit):
        return
    legend = "The dashed line in each chart is the figure for all rows."
    if audit.mode == "sample":
        yield Text(f"{legend} Bars, and the ranges in tables, are intervals.", "legend")
    else:
        yield Text(legend, "legend")
        yield Text(_MASSES)
    yield by_column(audit.groups, lambda column: _of_column(audit, column))
    if found := audit.intersections:
        yield by_column([" & ".join(audit.groups)], lambda _: _of_intersections(found))


@outline.section(700, "Classes")
def classes(audit: Results) -> Iterator[Block]:
    if not (found := audit.classes):
        return
    counts = Counter(part.calibration.verdict for part in found.values() if part.calibration)
    yield Text(
        f"Each class is tested against the rest. Of {len(found):,}, calibration fails for "
        f"{counts['fails']}, holds for {counts['holds']} and is undecided for "
        f"{counts['undecided']}. --positive CLASS gives one class's whole audit."
    )

    def rank(name: str) -> tuple[bool, float]:
        tpr = found[name].tpr
        return is_sound(found[name]), 2 if tpr is None or tpr.value is None else tpr.value

    shown = foremost(found, rank)
    yield Charts([c for name in ("tpr", "ppv") for c in _chart(f"classes/{name}", name, shown)])
    yield from group_table("Class", {name: _figures(shown[name]) for name in shown}, _CLASS_FIGURES)
    yield from capped(len(shown), len(found), "classes: those that fail, and the most missed")


@outline.section(710, "All the overall figures")
def overall(audit: Results) -> Iterator[Block]:
    # A population's are beside its groups', if it has any.
    if (audit.mode == "population" and audit.groups) or not _has_figures(audit):
        return
    if not audit.settings.kind.is_binary:
        yield Text("These are by top label.", "quiet")
    if audit.mode == "population":
        yield Text(_MASSES)
        yield from side_by_side(audit, None, FIGURES)
    else:
        figures = {name: figure for name in FIGURES if (figure := getattr(audit.overall, name))}
        yield _with_gini(figure_list(figures, "Value"), audit.overall.auc)


def _with_gini(table: TextTable, auc: Estimate | None) -> TextTable:
    """The list with the Gini coefficient, 2 × AUC − 1, under the AUC."""
    if auc is None or auc.value is None or auc.low is None:
        return table
    value, low, high = (2 * end - 1 for end in (auc.value, auc.low, auc.high or 0.0))
    (gini,) = figure_list({"auc": estimate(value, (low, high))}, "").rows
    rows = list(table.rows)
    place = [row[0] for row in rows].index(gini[0]) + 1
    rows.insert(place, ["Gini", *gini[1:], "2 x AUC - 1"][: len(table.header)])
    return replace(table, rows=rows)


def side_by_side(audit: Breakdown, column: str | None, names: Iterable[str]) -> Iterator[Block]:
    """A population's table: a row for each figure, and a column for all the rows and each group."""
    shown = [(title, _figures(part)) for title, part in beside_everyone(audit, column)]
    present = [name for name in ("calibration", *names) if any(own[name] for _, own in shown)]
    rows: list[list[Cell | str]] = [["Rows", *(f"{own['count']:,}" for _, own in shown)]]
    rows += [[title_of(n), *(cell(own[n], counts=True) for _, own in shown)] for n in present]
    yield TextTable(["Figure", *(title for title, _ in shown)], rows)
    yield from reasons(dict(shown), present)
    yield from cap_line(audit, column)


def _figures(part: Slice) -> dict[str, Any]:
    """Every field by name. A slice from an older pickle has the newer ones only as defaults."""
    return {field.name: getattr(part, field.name) for field in fields(part)}


def _has_figures(audit: Results) -> bool:
    """A rating with no label and no threshold has only its hiring table."""
    return any(getattr(audit.overall, name) for name in FIGURES)


def _of_column(audit: Results, column: str) -> Iterator[Block]:
    shown = shown_groups(audit, column)
    charted = [name for name in _CHARTED if getattr(audit.overall, name)] or ["accuracy"]
    charts = (_chart(f"{n}/{column}", n, shown, audit.overall) for n in (*charted, "answer_rate"))
    yield Charts(list(chain(*charts)))
    if audit.mode == "population":
        yield from side_by_side(audit, column, FIGURES)
        return
    topics: dict[str, list[str]] = {"decisions": [], "scores": ["calibration"]}
    for name, figure in FIGURES.items():
        if figure.by_group:
            topics.setdefault(figure.topic, []).append(name)
    yield from _table(column, shown, [name for names in topics.values() for name in names])
    yield from cap_line(audit, column)


def _of_intersections(parts: Sequence[Intersection]) -> Iterator[Block]:
    crossed = {intersection_title(tuple(part.groups.values())): part for part in parts}
    shown = foremost(crossed, lambda name: (is_sound(crossed[name]), -crossed[name].count))
    listed = (*_MAIN, *_MINOR_RATES, *_MINOR_SCORES)
    others = (name for name, figure in FIGURES.items() if figure.by_group and name not in listed)
    yield from _table("Groups", shown, (*_MAIN, *others))
    yield from capped(len(shown), len(crossed), "combinations: those that fail, and the largest")


def _table(corner: str, slices: Mapping[str, Slice], names: Iterable[str]) -> Iterator[Block]:
    counts = {group: part.count for group, part in slices.items()}
    return group_table(
        corner, {group: _figures(part) for group, part in slices.items()}, names, counts
    )


def _chart(
    key: str, name: str, slices: Mapping[str, Slice], overall: Slice | None = None
) -> Iterator[Chart]:
    """One figure across the slices, if any has a value for it."""
    figures = {group: getattr(part, name) for group, part in slices.items()}
    if sentence := spread(figures):
        rows = [(group, [figure] if figure else []) for group, figure in figures.items()]
        everyone = overall and getattr(overall, name)
        plot = Intervals(rows, title_of(name), reference=everyone.value if everyone else None)
        yield Chart(key, title_of(name), plot, sentence)
