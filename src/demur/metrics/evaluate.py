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
from demur.metrics.curves import curves
from demur.metrics.doubts import find_doubts, withheld
from demur.metrics.grouping import Grouping, GroupRules, groupings, unmet_unknowns
from demur.metrics.hiring import hiring_tables
from demur.metrics.missing_labels import lost_labels_note
from demur.metrics.results import Ideal, Intersection, Results, Slice
from demur.metrics.settings import Settings
from demur.metrics.slices import describe_slice, listed_scores, with_every_row
from demur.metrics.tradeoff import explain_tradeoff

_WORTH_THREADS = 200_000


def evaluate(tally: Sums, settings: Settings, rules: GroupRules) -> Results:
    """Works out every figure, curve and verdict: overall, by group and by class."""
    every_row = tally.with_every_row()
    all_groupings = groupings(every_row, rules)
    named = {
        g.columns[0]: g.reference[0] for g in all_groupings[: len(tally.layout.by)] if g.reference
    }
    settings = replace(settings, reference=named or None)
    whole = whole_histogram(tally.cells)
    breakdown, compared = _breakdown(tally, every_row, whole, all_groupings, settings)
    has_curves = settings.labelled and settings.kind not in (Kind.DECISION, Kind.CLASS_DECISION)
    drawn, digest = _side_by_side(
        tally.cells,
        lambda: curves(whole, settings) if has_curves else None,
        partial(_digest, tally),
    )
    doubts = find_doubts(
        tally,
        every_row,
        all_groupings,
        compared,
        breakdown["overall"],
        settings,
        hiring=rules.hiring,
    )
    notes = [*tally.notes, *(note for grouping in all_groupings for note in grouping.notes)]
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
        on_grid=tally.on_grid,
        classes=_classes(tally, settings),
        ideal=_ideal(tally, breakdown["overall"], rules, settings),
        hiring=hiring_tables(tally, every_row, all_groupings, settings) if rules.hiring else None,
        sha256=digest,
        curves=drawn,
        group_curves={column: each.curves for column, each in compared.items() if each.curves}
        or None,
    )
    return withheld(results)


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
    overall, *comparisons = _side_by_side(
        tally.cells,
        partial(describe_slice, whole, settings, tolerance=tolerance, band_floors=floors),
        *(partial(compare_groups, tally, every_row, g, settings, floors) for g in all_groupings),
    )
    if every_row is not tally:
        overall = with_every_row(overall, whole_histogram(every_row.cells), settings)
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
    return {
        name: describe_slice(part, binary, tolerance=tolerance, family=len(names)).slice
        for name, part in zip(names, parts, strict=True)
    }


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
