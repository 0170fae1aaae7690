"""Every figure of one slice."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from demur.core.arithmetic import Array, total
from demur.core.estimate import estimate
from demur.core.histogram import Histogram
from demur.core.predictions import Kind
from demur.metrics import rates, scores
from demur.metrics.auc import auc
from demur.metrics.calibration import judge_calibration
from demur.metrics.ece import ece
from demur.metrics.measure import Measure, average_loss
from demur.metrics.results import ScoreBand, Slice
from demur.metrics.selective import abstention
from demur.metrics.settings import Settings
from demur.metrics.slope import calibration_line

_MOST_LISTED_SCORES = 20


def measure_slice(histogram: Histogram, settings: Settings) -> dict[str, Measure]:
    """The figures that are plain means, which groups can be compared on."""
    kind, labelled = settings.kind, settings.labelled
    measures = rates.decision_rates(histogram, settings) if kind.is_binary else {}
    if labelled and not kind.is_binary:
        measures["accuracy"] = rates.outcome_rate(histogram)
    if kind.has_probabilities:
        measures["mean_score"] = rates.mean_score(histogram)
        if settings.cutpoints.reject_cost is not None:
            measures |= abstention(histogram, settings, settings.cutpoints.reject_cost)
    if labelled and kind is Kind.PROBABILITY:
        measures["mean_score_positive"] = rates.mean_score_given(histogram, 1)
        measures["mean_score_negative"] = rates.mean_score_given(histogram, 0)
    return measures


def describe_slice(
    histogram: Histogram,
    measures: dict[str, Measure],
    settings: Settings,
    *,
    tolerance: Fraction,
    family: int = 1,
    band_floors: Array | None = None,
) -> Slice:
    """`family` slices share one chance of a false `fails`; `band_floors` lay out `by_score`."""
    kind, alpha = settings.kind, settings.alpha
    figures: dict[str, Any] = {name: measure.estimate(alpha) for name, measure in measures.items()}
    if alpha is not None and histogram.has_uneven_weights:
        figures["effective_count"] = histogram.effective_rows
    if not settings.labelled:
        return Slice(histogram.rows, **figures)

    if kind.has_probabilities:
        figures["calibration"] = judge_calibration(histogram, settings, tolerance, family)
        figures |= ece(histogram, settings)
    if "brier" in histogram.totals:
        worst = 2.0 if kind is Kind.CLASSES else 1.0
        figures["brier"] = average_loss(histogram, "brier").estimate(alpha, most=worst)
    if "log_loss" in histogram.totals:
        figures["log_loss"] = scores.log_loss(histogram, alpha)
    if kind is Kind.PROBABILITY:
        figures |= scores.decomposition(histogram, alpha) | calibration_line(histogram, alpha)
        figures["certain_count"] = round(histogram.totals["certain"])
    if kind in (Kind.PROBABILITY, Kind.RATING):
        figures["auc"] = auc(histogram, alpha)
    if band_floors is not None:
        figures["by_score"] = _by_score(histogram, band_floors, settings)
    return Slice(histogram.rows, **figures)


def listed_scores(overall: Histogram, settings: Settings) -> Array | None:
    """The lowest score of each band in `by_score`, which ratings and populations get."""
    is_population = settings.alpha is None and settings.kind.has_probabilities
    if not settings.labelled or not (settings.kind is Kind.RATING or is_population):
        return None
    if len(overall) <= _MOST_LISTED_SCORES:
        return overall.score
    floors: Array = overall.score[overall.band_starts(10)]
    return floors


def _by_score(histogram: Histogram, floors: Array, settings: Settings) -> Sequence[ScoreBand]:
    edges = np.append(np.searchsorted(histogram.score, floors), len(histogram)).tolist()
    bands = []
    for floor, start, stop in zip(floors, edges, edges[1:], strict=False):
        if start == stop:
            continue
        outcome = rates.outcome_rate(histogram, slice(start, stop))
        residual = None
        if settings.kind.has_probabilities:
            said = total(histogram.expected[start:stop]) / outcome.denominator
            residual = estimate(outcome.value - said)
        highest = estimate(histogram.score[stop - 1])
        bands.append(
            ScoreBand(estimate(floor), highest, outcome.estimate(settings.alpha), residual)
        )
    return bands
