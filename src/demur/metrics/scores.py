"""Proper scores: the Brier score with its decomposition, and log loss."""

from typing import Any

import numpy as np

from demur.core.arithmetic import Array, Number, dot, floats
from demur.core.estimate import Estimate, estimate, infinite
from demur.core.histogram import Histogram
from demur.core.pav import block_starts
from demur.core.predictions import Kind
from demur.metrics.measure import Measure
from demur.metrics.rates import outcome_rate
from demur.metrics.settings import Settings
from demur.metrics.variance import Population, Sample
from demur.words import counted


def brier(histogram: Histogram, settings: Settings) -> Measure:
    """The mean of (S − Y)² (Brier, 1950). Summed over several classes, it runs up to 2."""
    mean = settings.design.mean_loss(histogram, "brier")
    most = 2.0 if settings.kind is Kind.CLASSES else 1.0
    return Measure(histogram.totals["brier"], histogram.total_weight, mean, most=most)


def decomposition(histogram: Histogram, settings: Settings) -> dict[str, Estimate]:
    """Murphy's (1973) parts of the Brier score: brier = reliability − resolution + uncertainty.

    With r the outcome rate at each score, reliability is brier(S) − brier(r), and resolution is
    uncertainty − brier(r). A population knows r. In a sample r is the isotonic fit (Dimitriadis,
    Gneiting and Jordan's CORP decomposition), which needs no bins.
    """
    design, starts = settings.design, np.arange(len(histogram))
    if isinstance(design, Sample):
        starts = block_starts(histogram.positive, histogram.weight)
    blocks = histogram.pooled(starts)
    fitted: Any = blocks.positive / blocks.weight
    base_rate, weight = histogram.base_rate, histogram.total_weight
    uncertainty = base_rate * (1 - base_rate)
    resolution = dot(blocks.weight, (fitted - base_rate) ** 2) / weight
    reliability = histogram.totals["brier"] / weight - uncertainty + resolution
    if isinstance(design, Population):
        figures = {"reliability": reliability, "resolution": resolution, "uncertainty": uncertainty}
        return {name: estimate(value) for name, value in figures.items()}

    # Each fitted level flatters the fit by up to twice its own variance (Mallows' penalty).
    optimism = 2 * float(dot(fitted * (1 - fitted), design.units_by_score(blocks)) / weight)

    def gain(value: Number, where: Histogram, over: Array | Number, by: Array) -> Estimate:
        per_row = np.stack([over**2 - by**2, (1 - over) ** 2 - (1 - by) ** 2])
        low, high = design.mean(where, per_row).interval(design.alpha, least=-1.0)
        return estimate(max(value, 0.0), (max(low - optimism, 0.0), high))

    fitted_by_score = np.repeat(fitted, np.diff(starts, append=len(histogram)))
    return {
        "reliability": gain(reliability, histogram, histogram.mean_score, fitted_by_score),
        "resolution": gain(resolution, blocks, base_rate, fitted),
        "uncertainty": estimate(uncertainty, _uncertainty_interval(histogram, design)),
    }


def log_loss(histogram: Histogram, settings: Settings) -> Estimate:
    """The mean of −ln(the probability given to what happened).

    It has no upper limit, so the interval allows for one more row with a large loss.
    """
    if wrong := histogram.totals["certain_and_wrong"]:
        return infinite(f"{counted(float(wrong), 'row')} gave probability 0 to what happened")
    design, value = settings.design, float(histogram.totals["log_loss"] / histogram.total_weight)
    if isinstance(design, Population):
        return estimate(value)
    mean = design.mean_loss(histogram, "log_loss")
    seen = 2 * (mean.variance / mean.value + mean.value) if mean.value > 0 else 0.0
    large = max(seen, _typical_surprise(histogram))
    return estimate(value, mean.unbounded_interval(design.alpha, large))


def _typical_surprise(histogram: Histogram) -> float:
    """The median loss that the less likely outcome would have brought."""
    bands = histogram.pooled(histogram.band_starts(32))
    unlikely = np.maximum(np.minimum(bands.mean_score, 1 - bands.mean_score), 1e-16)
    # Just short of a half, so that rounding cannot decide an even split.
    median = np.quantile(unlikely, 0.5 - 1e-9, weights=bands.weight, method="inverted_cdf")
    return float(-np.log(median))


def _uncertainty_interval(histogram: Histogram, design: Sample) -> tuple[float, float]:
    """The range of π(1 − π) over the base rate's interval."""
    base_rate = design.estimate(outcome_rate(histogram, design))
    ends = floats(np.array([base_rate.low, base_rate.high]))
    nearest_half = np.clip(0.5, *ends)
    return float((ends * (1 - ends)).min()), float(nearest_half * (1 - nearest_half))
