"""Every figure of each slice."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from demur.core.arithmetic import Array, total
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.histogram import Histogram
from demur.core.predictions import Kind
from demur.core.stack import stacks
from demur.metrics import rates
from demur.metrics.calibration import CalibrationTest, judge_calibration
from demur.metrics.figures import FIGURES, OF_EVERY_ROW, Measured, estimates, measure
from demur.metrics.measure import Measure
from demur.metrics.results import ScoreBand, Slice
from demur.metrics.settings import Settings
from demur.metrics.variance import Population, Sample
from demur.metrics.verdicts import Finding

_MOST_LISTED_SCORES = 20
NO_LABELS = "no labels in this group"
# There the scores of all the rows are the only ones to show.
_WHERE_NONE_IS_LABELLED = ("mean_score", "answer_rate")


class Described(NamedTuple):
    """A slice as it is reported, with what a comparison between groups needs of it."""

    slice: Slice
    measures: dict[str, Measure]
    calibration: CalibrationTest | None


def describe_slices(
    histograms: Iterable[Histogram],
    settings: Settings,
    *,
    tolerance: Fraction,
    family: int = 1,
    band_floors: Array | None = None,
) -> list[Described]:
    """Works out every figure of each slice, and judges its calibration.

    `family` slices share one chance of a false `fails`; `band_floors` lay out `by_score`.
    """
    described: list[Described] = []
    for stack in stacks(histograms):
        measured = measure(stack, settings)
        tests: Sequence[CalibrationTest | None] = [None] * len(measured)
        if settings.labelled and settings.kind.has_probabilities:
            tests = judge_calibration(stack, settings, tolerance, family)
        figures = estimates(measured, settings.design)
        for part, own, shown, test in zip(stack.sources, measured, figures, tests, strict=True):
            rest: dict[str, Any] = shown | _counts(part, settings)
            rest["calibration"] = test and test.finding
            if band_floors is not None:
                rest["by_score"] = _by_score(part, band_floors, settings)
            described.append(Described(Slice(**rest), _measures(own), test))
    return described


def _counts(histogram: Histogram, settings: Settings) -> dict[str, Any]:
    design, counts = settings.design, dict[str, float](count=histogram.rows)
    if isinstance(design, Sample) and design.has_uneven_weights(histogram):
        counts["effective_count"] = design.effective_rows(histogram)
    if settings.labelled and settings.kind is Kind.PROBABILITY:
        counts["certain_count"] = round(histogram.totals["certain"])
    if "labelled" in histogram.totals:
        counts["labelled"] = round(histogram.totals["labelled"])
    return counts


def _measures(measured: Mapping[str, Measured]) -> dict[str, Measure]:
    return {name: each for name, each in measured.items() if isinstance(each, Measure)}


def with_every_row(
    labelled: Iterable[Described], every_row: Iterable[Histogram], settings: Settings
) -> Iterator[Described]:
    """Each slice, with the figures that need no label worked out from all its scored rows."""
    remaining = iter(labelled)
    for stack in stacks(every_row):
        measured = measure(stack, settings, (*OF_EVERY_ROW, *_WHERE_NONE_IS_LABELLED))
        shown = estimates(measured, settings.design)
        for part, own, figures in zip(stack.sources, measured, shown, strict=True):
            yield _with_figures(next(remaining), own, figures, part.rows, settings)


def _with_figures(
    labelled: Described,
    measured: Mapping[str, Measured],
    shown: Mapping[str, Estimate],
    rows: int,
    settings: Settings,
) -> Described:
    has_labels = labelled.slice.count and labelled.slice.labelled != 0
    measured = {n: each for n, each in measured.items() if n in OF_EVERY_ROW or not has_labels}
    figures: dict[str, Any] = {name: shown[name] for name in measured}
    for name, side in (("ppv", "selected"), ("npv", "unselected")):
        if (own := getattr(labelled.slice, name)) and own.value is None and has_labels:
            figures[name] = replace(own, reason=f"no {side} row of this group has a label")
    if settings.chance and not has_labels:
        figures |= {"count": rows, "labelled": 0}
    return labelled._replace(
        slice=replace(labelled.slice, **figures), measures=labelled.measures | _measures(measured)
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
