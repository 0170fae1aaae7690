"""From a tally to everything that an audit reports."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from demur.core import threads
from demur.core.arithmetic import Array, floats, is_exact
from demur.core.cells import Cells
from demur.core.draws import mixed
from demur.core.estimate import best_value, estimate, undefined
from demur.core.groups import MISSING
from demur.core.histogram import Histogram, histograms, whole_histogram
from demur.core.matrix import chunks
from demur.core.predictions import Kind
from demur.core.tally import Sums
from demur.metrics.calibration import judge_within_groups
from demur.metrics.curves import Curve, curves, reliability_curve
from demur.metrics.fairness import PARITY_CLAIMS, impact_ratios, judge_parity
from demur.metrics.grouping import Grouping, groupings, intersection_title
from demur.metrics.measure import Measure
from demur.metrics.results import Fairness, Ideal, Intersection, Results, Slice
from demur.metrics.settings import Settings
from demur.metrics.slices import describe_slice, listed_scores
from demur.metrics.tradeoff import explain_tradeoff

_MOST_CURVES = 12
_WORTH_THREADS = 200_000


@dataclass(frozen=True)
class _GroupResults:
    """The slices of one grouping, and the claims about them."""

    slices: Mapping[tuple[str, ...], Slice]
    measures: Mapping[str, Mapping[str, Measure]]
    fairness: Fairness
    curves: dict[str, Curve]


def evaluate(tally: Sums, settings: Settings, *, keep_case: bool = False) -> Results:
    """Works out every figure, curve and verdict: overall, by group and by class."""
    all_groupings = groupings(tally, keep_case=keep_case)
    whole = whole_histogram(tally.cells)
    breakdown, group_curves = _breakdown(tally.cells, whole, all_groupings, settings)
    has_curves = settings.labelled and settings.kind not in (Kind.DECISION, Kind.CLASS_DECISION)
    drawn, digest = _side_by_side(
        tally.cells,
        lambda: curves(whole, settings) if has_curves else None,
        partial(_digest, tally),
    )
    return Results(
        **breakdown,
        rows=tally.rows,
        settings=settings,
        columns=tally.columns,
        notes=(
            *tally.notes,
            *(n for grouping in all_groupings for n in grouping.notes),
            *_backwards(breakdown["overall"]),
        ),
        on_grid=tally.on_grid,
        classes=_classes(tally, settings),
        ideal=_ideal(tally, breakdown["overall"], all_groupings, settings),
        sha256=digest,
        curves=drawn,
        group_curves=group_curves or None,
    )


def _backwards(overall: Slice) -> list[str]:
    """A note, if the scores surely rank the wrong way."""
    if overall.auc is None or (overall.auc.high or 1) >= 0.5:
        return []
    return ["Higher scores mean fewer events: the AUC is under 0.5. Check --positive."]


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
        mass = floats(floats(cells.mass[:, part]).astype(np.float32))
        for values in (floats(cells.score[part]), *mass):
            keys[part] = mixed(keys[part] ^ values.view(np.uint64))
    keys.sort()
    digest.update(keys.astype("<u8", copy=False).data)
    return digest.hexdigest()


def _breakdown(
    cells: Cells, whole: Histogram, all_groupings: Sequence[Grouping], settings: Settings
) -> tuple[dict[str, Any], dict[str, dict[str, Curve]]]:
    """The fields of a `Breakdown`, and the reliability curves of each column's groups."""
    floors = listed_scores(whole, settings)
    tolerance = settings.tolerance["calibration"]
    (overall, measures, _), *comparisons = _side_by_side(
        cells,
        partial(describe_slice, whole, settings, tolerance=tolerance, band_floors=floors),
        *(partial(_compare, cells, grouping, settings, floors) for grouping in all_groupings),
    )
    found: dict[str, Any] = {"overall": overall, "groups": {}, "fairness": {}}
    group_curves = {}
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
        if comparison.curves:
            group_curves[column] = comparison.curves
        if "base_rate" in measures:
            tradeoff = explain_tradeoff(comparison.measures, measures, settings.design)
            found.setdefault("tradeoffs", {})[column] = tradeoff
    return found, group_curves


def _charted(cells: Cells, grouping: Grouping, settings: Settings) -> set[tuple[str, ...]]:
    """The groups that get a reliability curve: a single column's largest."""
    if len(grouping.columns) > 1 or not (settings.labelled and settings.kind.has_probabilities):
        return set()
    sizes = np.bincount(grouping.slice_of_group, cells.totals["rows"])
    return {grouping.names[place] for place in np.argsort(-sizes, kind="stable")[:_MOST_CURVES]}


def _compare(
    cells: Cells, grouping: Grouping, settings: Settings, floors: Array | None
) -> _GroupResults:
    """Describes each group of a grouping, and judges the claims that compare them."""
    tolerance = settings.tolerance["calibration_within_groups"]
    size = len(grouping.names)
    slices, measures, tests, drawn, charted = {}, {}, {}, {}, _charted(cells, grouping, settings)
    for names, part in zip(
        grouping.names, histograms(cells, grouping.slice_of_group, size), strict=True
    ):
        slices[names], measures[names], tests[names] = describe_slice(
            part, settings, tolerance=tolerance, family=size, band_floors=floors
        )
        if names in charted:
            drawn[names[0]] = reliability_curve(part, settings.design)

    titles = {names: intersection_title(names) for names in grouping.names if MISSING not in names}
    compared = {title: measures[names] for names, title in titles.items()}
    rows = {title: slices[names].count for names, title in titles.items()}
    applicable = next(iter(measures.values()))
    claims = {
        claim: judge_parity(
            claim, compared, sum(rows.values()), settings.tolerance[claim], settings.design
        )
        for claim, figures in PARITY_CLAIMS.items()
        if figures[0] in applicable
    }
    if tested := {title: test for names, title in titles.items() if (test := tests[names])}:
        claims["calibration_within_groups"] = judge_within_groups(tested, rows, tolerance)
    if "selection_rate" in applicable:
        rates = {title: group["selection_rate"] for title, group in compared.items()}
        ratios = impact_ratios(rates, settings.design)
        unknown = undefined("rows with no group are left out of comparisons")
        slices = {
            names: replace(part, impact_ratio=ratios[titles[names]] if names in titles else unknown)
            for names, part in slices.items()
        }
    return _GroupResults(slices, compared, Fairness(**claims), drawn)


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
    return {
        name: describe_slice(part, binary, tolerance=tolerance, family=len(names)).slice
        for name, part in zip(names, parts, strict=True)
    }


def _ideal(
    tally: Sums, overall: Slice, all_groupings: Sequence[Grouping], settings: Settings
) -> Ideal | None:
    """The audit of a population's true probabilities, used as scores."""
    cells = tally.ideal_cells
    if cells is None or set(cells.score) <= {0, 1}:
        return None
    breakdown, _ = _breakdown(cells, whole_histogram(cells), all_groupings, settings)
    gain = best_value(overall.brier or undefined("")) - best_value(breakdown["overall"].brier)
    return Ideal(**breakdown, gain=estimate(gain))
