"""From a tally to everything that an audit reports."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from demur.core import threads
from demur.core.arithmetic import floats, is_exact
from demur.core.cells import Cells
from demur.core.draws import mixed
from demur.core.estimate import best_value, estimate, undefined
from demur.core.histogram import Histogram, histograms, whole_histogram
from demur.core.matrix import chunks
from demur.core.predictions import Kind
from demur.core.tally import Sums
from demur.metrics.between_groups import GroupResults, compare_groups
from demur.metrics.chances import chances_doubt
from demur.metrics.curves import curves
from demur.metrics.doubts import cluster_count, find_doubts, unshared_clusters, withheld
from demur.metrics.few_labels import estimated, with_chances
from demur.metrics.grouping import (
    Grouping,
    GroupRules,
    groupings,
    period_grouping,
    segment_groupings,
    unmet_unknowns,
)
from demur.metrics.hiring import hiring_tables
from demur.metrics.lone_clusters import lone_notes, lone_slices
from demur.metrics.missing_labels import labels_doubt, lost_labels_note
from demur.metrics.results import Doubt, Ideal, Intersection, Results, Slice
from demur.metrics.settings import Settings
from demur.metrics.slices import describe_slices, listed_scores, with_every_row
from demur.metrics.strata import periods, segments, undated_doubt, without_unlabelled_periods
from demur.metrics.tradeoff import explain_tradeoff
from demur.metrics.verdicts import scarcest

_WORTH_THREADS = 200_000


def evaluate(tally: Sums, settings: Settings, rules: GroupRules) -> Results:
    """Works out every figure, curve and verdict: overall, by group and by class."""
    given, every_row = tally, tally.with_every_row()
    all_groupings, by_segment = groupings(every_row, rules), segment_groupings(every_row, rules)
    by_period = period_grouping(every_row, rules)
    strata = [*by_segment, *([by_period] if by_period else [])]
    single = (*all_groupings[: len(tally.layout.by)], *strata)
    named = {each.columns[0]: each.reference[0] for each in single if each.reference}
    lone = lone_slices(every_row, [*all_groupings, *strata])
    settings = _as_collected(replace(settings, reference=named or None, lone=lone), tally)
    tally, first_doubts = _as_if_labelled(given, [*all_groupings, *strata], by_period, settings)
    every_row = tally if given.unlabelled is None else every_row
    whole = whole_histogram(tally.cells)
    breakdown, compared = _breakdown(tally, every_row, whole, all_groupings, settings)
    has_curves = settings.labelled and settings.kind not in (Kind.DECISION, Kind.CLASS_DECISION)
    drawn, digest = _side_by_side(
        tally.cells,
        lambda: curves(whole, settings) if has_curves else None,
        partial(_digest, given),
    )
    doubts = find_doubts(
        tally,
        every_row,
        all_groupings,
        compared,
        breakdown["overall"],
        settings,
        hiring=rules.hiring,
        of_labels=[*first_doubts, undated_doubt(given, by_period) if by_period else None],
    )
    notes = [
        *tally.notes,
        *(note for grouping in (*all_groupings, *strata) for note in grouping.notes),
        *lone_notes(lone, [*all_groupings, *strata]),
        *unshared_clusters(given),
    ]
    if tally.lost_unlabelled:
        notes.append(lost_labels_note(tally))
    notes = [*(doubt.summary for doubt in doubts), *notes, *unmet_unknowns(all_groupings, rules)]
    results = Results(
        **breakdown,
        rows=tally.rows,
        settings=settings,
        columns=tally.columns,
        notes=tuple(dict.fromkeys(notes)),
        doubts=doubts or None,
        on_grid=given.on_grid,
        classes=_classes(tally, settings),
        ideal=_ideal(tally, breakdown["overall"], rules, settings),
        hiring=hiring_tables(tally, every_row, all_groupings, settings) if rules.hiring else None,
        sha256=digest,
        curves=drawn,
        group_curves={column: each.curves for column, each in compared.items() if each.curves}
        or None,
        clusters=cluster_count(given),
        segments={g.columns[0]: segments(tally, every_row, g, settings) for g in by_segment}
        or None,
        periods=periods(tally, every_row, by_period, settings) if by_period else None,
    )
    return withheld(results)


def _as_collected(settings: Settings, tally: Sums) -> Settings:
    """The settings with how the rows were collected, and what more evidence would take."""
    layout, rows = tally.layout, float(tally.cells.totals["rows"].sum())
    labelled = None
    if layout.chance:
        labelled, rows = rows, float(tally.with_every_row().cells.totals["rows"].sum())
    scarce = scarcest(rows, labelled, cluster_count(tally))
    return replace(settings, chance=layout.chance, period=layout.period, scarce=scarce)


def _as_if_labelled(
    tally: Sums, grouped: Sequence[Grouping], by_period: Grouping | None, settings: Settings
) -> tuple[Sums, list[Doubt | None]]:
    """The sums that the figures with a label are of, and the doubts that they are of every row."""
    bare = None
    if by_period is not None:
        tally, bare = without_unlabelled_periods(tally, by_period)
    if tally.unlabelled is None:
        return tally, [bare]
    if not tally.layout.chance:
        return tally, [labels_doubt(tally.with_every_row(), grouped, settings), bare]
    tally = with_chances(tally)
    return estimated(tally), [chances_doubt(tally, grouped, settings), bare]


def _side_by_side(cells: Cells, *jobs: Callable[[], Any]) -> list[Any]:
    """Runs the jobs, on two threads if the cells are many.

    On few cells the work is mostly Python's own, which threads would only slow.
    """
    is_large = len(cells) > _WORTH_THREADS and not is_exact(cells.mass)
    return list(threads.mapped(call, jobs, workers=threads.WORKERS if is_large else 0))


def _digest(tally: Sums) -> str:
    """A hash of the scores and outcomes by group: the same in any format and row order."""
    cells, digest = tally.cells, hashlib.sha256(repr(sorted(tally.groups)).encode())
    rank = np.argsort(sorted(range(len(tally.groups)), key=tally.groups.__getitem__))
    keys = mixed(rank.astype(np.uint64))[cells.group]
    for part in chunks(len(keys), 2):
        # Sums of weights differ in their last digits with the order of the rows.
        with np.errstate(over="ignore"):
            mass = floats(floats(cells.mass[:, part]).astype(np.float32))
        for values in (floats(cells.score[part]), *mass):
            keys[part] = mixed(keys[part] ^ values.view(np.uint64))
    keys.sort()
    digest.update(keys.astype("<u8", copy=False).data)
    if tally.unlabelled is not None:
        digest.update(_digest(tally.unlabelled).encode())
    return digest.hexdigest()


def _breakdown(
    tally: Sums,
    every_row: Sums,
    whole: Histogram,
    all_groupings: Sequence[Grouping],
    settings: Settings,
) -> tuple[dict[str, Any], dict[str, GroupResults]]:
    """The fields of a `Breakdown`, and the results of each grouping by its title."""
    floors = listed_scores(whole, settings)
    tolerance = settings.tolerance["calibration"]
    (overall,), *comparisons = _side_by_side(
        tally.cells,
        partial(describe_slices, [whole], settings, tolerance=tolerance, band_floors=floors),
        *(partial(compare_groups, tally, every_row, g, settings, floors) for g in all_groupings),
    )
    if every_row is not tally:
        (overall,) = with_every_row([overall], [whole_histogram(every_row.cells)], settings)
    found: dict[str, Any] = {"overall": overall.slice, "groups": {}, "fairness": {}}
    for grouping, comparison in zip(all_groupings, comparisons, strict=True):
        if len(grouping.columns) > 1:
            found["intersection_fairness"] = comparison.fairness
            found["intersections"] = [
                Intersection(**vars(part), groups=dict(zip(grouping.columns, names, strict=True)))
                for names, part in comparison.slices.items()
            ]
            continue
        (column,) = grouping.columns
        found["groups"][column] = {name: part for (name,), part in comparison.slices.items()}
        found["fairness"][column] = comparison.fairness
        if "base_rate" in overall.measures:
            tradeoff = explain_tradeoff(comparison.measures, overall.measures, settings.design)
            found.setdefault("tradeoffs", {})[column] = tradeoff
    titles = (" & ".join(grouping.columns) for grouping in all_groupings)
    return found, dict(zip(titles, comparisons, strict=True))


def _classes(tally: Sums, settings: Settings) -> dict[str, Slice] | None:
    """The slice of each class against the rest."""
    if tally.class_cells is None:
        return None
    names = tally.layout.classes
    binary = replace(
        settings, kind=Kind.PROBABILITY, cutpoints=replace(settings.cutpoints, reject_cost=None)
    )
    tolerance = settings.tolerance["calibration"]
    parts = histograms(tally.class_cells, np.arange(len(names)), len(names))
    found = describe_slices(parts, binary, tolerance=tolerance, family=len(names))
    return {name: own.slice for name, own in zip(names, found, strict=True)}


def _ideal(tally: Sums, overall: Slice, rules: GroupRules, settings: Settings) -> Ideal | None:
    """The audit of a population's true probabilities, used as scores."""
    cells = tally.ideal_cells
    if cells is None or set(cells.score) <= {0, 1}:
        return None
    ideal = replace(tally, cells=cells)
    all_groupings = groupings(ideal, replace(rules, reference=()))
    breakdown, _ = _breakdown(ideal, ideal, whole_histogram(cells), all_groupings, settings)
    gain = best_value(overall.brier or undefined("")) - best_value(breakdown["overall"].brier)
    return Ideal(**breakdown, gain=estimate(gain))
