"""From a tally to everything that an audit reports."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.cells import Cells
from demur.core.draws import mixed
from demur.core.estimate import best_value, estimate, undefined
from demur.core.groups import MISSING
from demur.core.histogram import Histogram, histograms, whole_histogram
from demur.core.predictions import Kind
from demur.core.tally import Tally
from demur.metrics.calibration import judge_within_groups
from demur.metrics.curves import Curve, curves, reliability_curve
from demur.metrics.fairness import PARITY_CLAIMS, impact_ratios, judge_parity
from demur.metrics.grouping import Grouping, groupings, intersection_title
from demur.metrics.measure import Measure
from demur.metrics.results import Fairness, Ideal, Intersection, Results, Slice
from demur.metrics.settings import Settings
from demur.metrics.slices import describe_slice, listed_scores, measure_slice
from demur.metrics.tradeoff import explain_tradeoff

_MOST_CURVES = 12


@dataclass(frozen=True)
class _Comparison:
    slices: Mapping[tuple[str, ...], Slice]
    measures: Mapping[str, Mapping[str, Measure]]
    fairness: Fairness


def evaluate(tally: Tally, settings: Settings, *, keep_case: bool = False) -> Results:
    ways = groupings(tally, keep_case=keep_case)
    whole = whole_histogram(tally.cells)
    breakdown = _breakdown(tally.cells, whole, ways, settings)
    has_curves = settings.labelled and settings.kind not in (Kind.DECISION, Kind.CLASS_DECISION)
    return Results(
        **breakdown,
        rows=tally.rows,
        settings=settings,
        columns=tally.columns,
        notes=(*tally.notes, *(note for way in ways for note in way.notes)),
        on_grid=tally.on_grid,
        classes=_classes(tally, settings),
        ideal=_ideal(tally, breakdown["overall"], ways, settings),
        sha256=_digest(tally),
        curves=curves(whole, settings) if has_curves else None,
        group_curves=_group_curves(tally, ways, settings),
    )


def _digest(tally: Tally) -> str:
    """Of the scores and outcomes by group, so it is the same in any format and row order."""
    cells, digest = tally.cells, hashlib.sha256(repr(sorted(tally.groups)).encode())
    rank = np.argsort(sorted(range(len(tally.groups)), key=tally.groups.__getitem__))
    keys = mixed(rank.astype(np.uint64))[cells.group]
    for values in (cells.score, *cells.mass):
        # Sums of weights differ in their last digits with the order of the rows.
        kept = (
            floats(values) if values is cells.score else floats(floats(values).astype(np.float32))
        )
        keys = mixed(keys ^ kept.view(np.uint64))
    digest.update(np.sort(keys).astype("<u8").tobytes())
    return digest.hexdigest()


def _group_curves(
    tally: Tally, ways: Sequence[Grouping], settings: Settings
) -> dict[str, dict[str, Curve]] | None:
    """The reliability curve of each column's largest groups."""
    if not (ways and settings.labelled and settings.kind.has_probabilities):
        return None
    found = {}
    for way in ways[: len(tally.layout.by)]:
        sizes = np.bincount(way.slice_of_group, tally.cells.totals["rows"])
        largest = set(np.argsort(-sizes, kind="stable")[:_MOST_CURVES].tolist())
        parts = enumerate(histograms(tally.cells, way.slice_of_group, len(way.names)))
        found[way.columns[0]] = {
            way.names[n][0]: reliability_curve(part, settings.alpha)
            for n, part in parts
            if n in largest
        }
    return found


def _breakdown(
    cells: Cells, whole: Histogram, ways: Sequence[Grouping], settings: Settings
) -> dict[str, Any]:
    """The fields of a `Breakdown`."""
    floors = listed_scores(whole, settings)
    measures = measure_slice(whole, settings)
    tolerance = settings.tolerance["calibration"]
    overall = describe_slice(whole, measures, settings, tolerance=tolerance, band_floors=floors)
    found: dict[str, Any] = {"overall": overall, "groups": {}, "fairness": {}}
    for way in ways:
        comparison = _compare(cells, way, settings, floors)
        if len(way.columns) > 1:
            found["intersection_fairness"] = comparison.fairness
            found["intersections"] = [
                Intersection(**vars(part), groups=dict(zip(way.columns, names, strict=True)))
                for names, part in comparison.slices.items()
            ]
            continue
        (column,) = way.columns
        found["groups"][column] = {name: part for (name,), part in comparison.slices.items()}
        found["fairness"][column] = comparison.fairness
        if "base_rate" in measures:
            tradeoff = explain_tradeoff(comparison.measures, measures, settings.alpha)
            found.setdefault("tradeoffs", {})[column] = tradeoff
    return found


def _compare(cells: Cells, way: Grouping, settings: Settings, floors: Array | None) -> _Comparison:
    tolerance = settings.tolerance["calibration_within_groups"]
    size = len(way.names)
    slices, measures = {}, {}
    for names, part in zip(way.names, histograms(cells, way.slice_of_group, size), strict=True):
        measures[names] = measure_slice(part, settings)
        slices[names] = describe_slice(
            part, measures[names], settings, tolerance=tolerance, family=size, band_floors=floors
        )

    titles = {names: intersection_title(names) for names in way.names if MISSING not in names}
    compared = {title: measures[names] for names, title in titles.items()}
    rows = {title: slices[names].count for names, title in titles.items()}
    applicable = next(iter(measures.values()))
    claims = {
        claim: judge_parity(
            claim, compared, sum(rows.values()), settings.tolerance[claim], settings.alpha
        )
        for claim, figures in PARITY_CLAIMS.items()
        if figures[0] in applicable
    }
    findings = {title: f for names, title in titles.items() if (f := slices[names].calibration)}
    if findings:
        claims["calibration_within_groups"] = judge_within_groups(findings, rows, tolerance)
    if "selection_rate" in applicable:
        rates = {title: group["selection_rate"] for title, group in compared.items()}
        ratios = impact_ratios(rates, settings.alpha)
        unknown = undefined("rows with no group are left out of comparisons")
        slices = {
            names: replace(part, impact_ratio=ratios[titles[names]] if names in titles else unknown)
            for names, part in slices.items()
        }
    return _Comparison(slices, compared, Fairness(**claims))


def _classes(tally: Tally, settings: Settings) -> dict[str, Slice] | None:
    """Each class against the rest."""
    if tally.class_cells is None:
        return None
    names = tally.layout.classes
    binary = replace(
        settings, kind=Kind.PROBABILITY, marks=replace(settings.marks, reject_cost=None)
    )
    tolerance = settings.tolerance["calibration"]
    parts = histograms(tally.class_cells, np.arange(len(names)), len(names))
    return {
        name: describe_slice(
            part, measure_slice(part, binary), binary, tolerance=tolerance, family=len(names)
        )
        for name, part in zip(names, parts, strict=True)
    }


def _ideal(
    tally: Tally, overall: Slice, ways: Sequence[Grouping], settings: Settings
) -> Ideal | None:
    cells = tally.ideal_cells
    if cells is None or set(cells.score) <= {0, 1}:
        return None
    breakdown = _breakdown(cells, whole_histogram(cells), ways, settings)
    gain = best_value(overall.brier or undefined("")) - best_value(breakdown["overall"].brier)
    return Ideal(**breakdown, gain=estimate(gain))
