"""Proper scores: the Brier score with its decomposition, and log loss."""

from typing import Any

import numpy as np

from demur.core.arithmetic import Array, Number, dot, floats, total
from demur.core.estimate import Estimate, estimate, infinite, undefined
from demur.core.histogram import Histogram
from demur.core.pav import block_starts
from demur.core.predictions import Kind
from demur.metrics.intervals import Mean, gamma_quantile
from demur.metrics.measure import Measure
from demur.metrics.rates import outcome_rate
from demur.metrics.settings import Settings
from demur.metrics.variance import Population, Sample
from demur.words import counted


def brier(histogram: Histogram, settings: Settings) -> Measure:
    """The mean of (S − Y)² (Brier, 1950). Summed over several classes, it runs up to 2."""
    mean = settings.design.mean_loss(histogram, "brier")
    most = 2.0 if settings.kind is Kind.CLASSES else 1.0
    summed, weight = _summed(histogram, "brier")
    summed = min(summed, 2 * weight if settings.kind is Kind.CLASSES else weight)
    return Measure(summed, weight, mean, most=most)


def observed_expected(histogram: Histogram, settings: Settings) -> Estimate:
    """The events that happened over those that the scores promise, Σ Y / Σ S.

    The events are bounded as a gamma variable with the variance of Σ (Y − ratio · S) and one
    made-up row. For rare events that is the exact Poisson interval.
    """
    events, expected = histogram.base_rate * histogram.total_weight, total(histogram.expected)
    if not expected > 1e-100 * histogram.total_weight:
        return undefined("the scores promise no event")
    design, interval = settings.design, None
    if isinstance(design, Sample):
        chance, tail = histogram.mean_score * float(events / expected), design.alpha / 2
        effect = design.effect(histogram, np.stack([-chance, 1 - chance]), histogram.mean_score)
        factor, rate = float(effect.at(tail)), float(histogram.base_rate)
        variance = factor * max(total(design.residual_variances(histogram, chance)), 0.0)
        down, up = (factor * design.heaviest(histogram) * side for side in (rate, 1 - rate))
        low = gamma_quantile(max(events - down, 0.0), variance + down**2, tail)
        high = gamma_quantile(events + up, variance + up**2, 1 - tail)
        interval = float(low / expected), float(min(high, histogram.total_weight) / expected)
    return estimate(events / expected, interval)


def _summed(histogram: Histogram, loss: str) -> tuple[Number, Number]:
    """A loss's sum, which few labels could put below 0, and the weight of the rows in it."""
    summed = histogram.totals[loss]
    return max(summed, 0 * summed), histogram.totals.get("loss_weight", histogram.total_weight)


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
    fitted: Any = np.clip(blocks.positive / blocks.weight, 0, 1)
    base_rate, weight = histogram.base_rate, histogram.total_weight
    uncertainty = base_rate * (1 - base_rate)
    resolution = dot(blocks.weight, (fitted - base_rate) ** 2) / weight
    reliability = histogram.totals["brier"] / weight - uncertainty + resolution
    if isinstance(design, Population):
        figures = {"reliability": reliability, "resolution": resolution, "uncertainty": uncertainty}
        return {name: estimate(value) for name, value in figures.items()}

    # Each fitted level flatters the fit by up to twice its own variance (Mallows' penalty).
    units = design.units_by_score(blocks) * design.range_effect(blocks).factor
    optimism = 2 * float(dot(fitted * (1 - fitted), units) / weight)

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
    summed, weight = _summed(histogram, "log_loss")
    design, value = settings.design, float(summed / weight)
    if isinstance(design, Population):
        return estimate(value)
    mean = design.mean_loss(histogram, "log_loss")
    mean = mean if isinstance(mean, Mean) else mean.at(design.alpha / 2)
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
