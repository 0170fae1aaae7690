"""Every figure of one slice."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from demur.core.arithmetic import Array, total
from demur.core.estimate import estimate, undefined
from demur.core.histogram import Histogram
from demur.core.predictions import Kind
from demur.metrics import rates
from demur.metrics.calibration import CalibrationTest, judge_calibration
from demur.metrics.figures import FIGURES, OF_EVERY_ROW, estimates, measure
from demur.metrics.measure import Measure
from demur.metrics.results import ScoreBand, Slice
from demur.metrics.settings import Settings
from demur.metrics.variance import Population, Sample
from demur.metrics.verdicts import Finding

_MOST_LISTED_SCORES = 20
NO_LABELS = "no labels in this group"


class Described(NamedTuple):
    """A slice as it is reported, with what a comparison between groups needs of it."""

    slice: Slice
    measures: dict[str, Measure]
    calibration: CalibrationTest | None


def describe_slice(
    histogram: Histogram,
    settings: Settings,
    *,
    tolerance: Fraction,
    family: int = 1,
    band_floors: Array | None = None,
) -> Described:
    """Works out every figure of a slice, and judges its calibration.

    `family` slices share one chance of a false `fails`; `band_floors` lay out `by_score`.
    """
    design, measured, calibration = settings.design, measure(histogram, settings), None
    figures: dict[str, Any] = estimates(measured, design)
    if isinstance(design, Sample) and design.has_uneven_weights(histogram):
        figures["effective_count"] = design.effective_rows(histogram)
    if settings.labelled and settings.kind.has_probabilities:
        calibration = judge_calibration(histogram, settings, tolerance, family)
        figures["calibration"] = calibration.finding
    if settings.labelled and settings.kind is Kind.PROBABILITY:
        figures["certain_count"] = round(histogram.totals["certain"])
    if "labelled" in histogram.totals:
        figures["labelled"] = round(histogram.totals["labelled"])
    if band_floors is not None:
        figures["by_score"] = _by_score(histogram, band_floors, settings)
    measures = {name: each for name, each in measured.items() if isinstance(each, Measure)}
    return Described(Slice(histogram.rows, **figures), measures, calibration)


def with_every_row(labelled: Described, every_row: Histogram, settings: Settings) -> Described:
    """The slice, with the figures that need no label worked out from all its scored rows."""
    # Where no row has a label, the scores of all are the only ones to show.
    has_labels = labelled.slice.count and labelled.slice.labelled != 0
    names = OF_EVERY_ROW if has_labels else (*OF_EVERY_ROW, "mean_score", "answer_rate")
    measured = measure(every_row, settings, names)
    figures: dict[str, Any] = estimates(measured, settings.design)
    measures = {name: each for name, each in measured.items() if isinstance(each, Measure)}
    for name, side in (("ppv", "selected"), ("npv", "unselected")):
        if (own := getattr(labelled.slice, name)) and own.value is None and has_labels:
            figures[name] = replace(own, reason=f"no {side} row of this group has a label")
    if settings.chance and not has_labels:
        figures |= {"count": every_row.rows, "labelled": 0}
    return labelled._replace(
        slice=replace(labelled.slice, **figures), measures=labelled.measures | measures
    )


def without_labels(other: Described, tolerance: Fraction) -> Described:
    """A slice that has no labelled row, with each of the `other` slice's figures undefined."""
    figures: dict[str, Any] = {
        name: undefined(NO_LABELS) for name in FIGURES if getattr(other.slice, name)
    }
    calibration = None
    if other.calibration:
        finding = Finding(
            "undecided", undefined(NO_LABELS), "No row has a label.", float(tolerance)
        )
        figures["calibration"], calibration = finding, CalibrationTest(finding)
    measures = dict.fromkeys(other.measures, Measure(0.0, 0.0, reason=NO_LABELS))
    return Described(Slice(0, **figures), measures, calibration)


def listed_scores(overall: Histogram, settings: Settings) -> Array | None:
    """The lowest score of each band in `by_score`, which ratings and populations get."""
    is_population = isinstance(settings.design, Population) and settings.kind.has_probabilities
    if not settings.labelled or not (settings.kind is Kind.RATING or is_population):
        return None
    if len(overall) <= _MOST_LISTED_SCORES:
        return overall.score
    floors: Array = overall.score[overall.band_starts(10)]
    return floors


def _by_score(histogram: Histogram, floors: Array, settings: Settings) -> Sequence[ScoreBand]:
    """The outcome rate in each band of scores, from one floor to the next."""
    edges = np.append(np.searchsorted(histogram.score, floors), len(histogram)).tolist()
    bands = []
    for floor, start, stop in zip(floors, edges, edges[1:], strict=False):
        if start == stop:
            continue
        outcome = rates.outcome_rate(histogram, settings.design, slice(start, stop))
        residual = None
        if settings.kind.has_probabilities:
            said = total(histogram.expected[start:stop]) / outcome.denominator
            residual = estimate(outcome.value - said)
        highest = estimate(histogram.score[stop - 1])
        bands.append(
            ScoreBand(estimate(floor), highest, settings.design.estimate(outcome), residual)
        )
    return bands
