"""Proper scores: the Brier score with its decomposition, and log loss."""

from typing import Any

import numpy as np

from demur.core.arithmetic import Array, Number, dot, floats
from demur.core.estimate import Estimate, estimate, infinite
from demur.core.histogram import Histogram
from demur.core.pav import block_starts
from demur.metrics.intervals import Mean
from demur.metrics.measure import average_loss
from demur.metrics.rates import outcome_rate
from demur.words import counted


def decomposition(histogram: Histogram, alpha: float | None) -> dict[str, Estimate]:
    """brier = reliability − resolution + uncertainty.

    With r the outcome rate at each score, reliability is brier(S) − brier(r), and resolution is
    uncertainty − brier(r). A population knows r. In a sample r is the isotonic fit (Dimitriadis,
    Gneiting and Jordan's CORP decomposition), which needs no bins.
    """
    starts = np.arange(len(histogram))
    if alpha is not None:
        starts = block_starts(histogram.positive, histogram.weight)
    blocks = histogram.pooled(starts)
    fitted: Any = blocks.positive / blocks.weight
    base_rate, weight = histogram.base_rate, histogram.total_weight
    uncertainty = base_rate * (1 - base_rate)
    resolution = dot(blocks.weight, (fitted - base_rate) ** 2) / weight
    reliability = average_loss(histogram, "brier").value - uncertainty + resolution
    if alpha is None:
        figures = {"reliability": reliability, "resolution": resolution, "uncertainty": uncertainty}
        return {name: estimate(value) for name, value in figures.items()}

    # Each fitted level flatters the fit by up to twice its own variance (Mallows' penalty).
    optimism = 2 * float(dot(fitted * (1 - fitted), blocks.weight_squares / blocks.weight) / weight)

    def gain(value: Number, where: Histogram, over: Array | Number, by: Array) -> Estimate:
        per_row = np.stack([over**2 - by**2, (1 - over) ** 2 - (1 - by) ** 2])
        low, high = Mean.of(per_row, where.mass, where.squares).interval(alpha, least=-1.0)
        return estimate(max(value, 0.0), (max(low - optimism, 0.0), high))

    fitted_by_score = np.repeat(fitted, np.diff(starts, append=len(histogram)))
    return {
        "reliability": gain(reliability, histogram, histogram.mean_score, fitted_by_score),
        "resolution": gain(resolution, blocks, base_rate, fitted),
        "uncertainty": estimate(uncertainty, _uncertainty_interval(histogram, alpha)),
    }


def log_loss(histogram: Histogram, alpha: float | None) -> Estimate:
    if wrong := histogram.totals["certain_and_wrong"]:
        return infinite(f"{counted(float(wrong), 'row')} gave probability 0 to what happened")
    loss = average_loss(histogram, "log_loss")
    if loss.mean is None or alpha is None:
        return estimate(float(loss.value))
    mean = loss.mean
    seen = 2 * (mean.variance / mean.value + mean.value) if mean.value > 0 else 0.0
    large = max(seen, _typical_surprise(histogram))
    return estimate(loss.value, mean.unbounded_interval(alpha, large))


def _typical_surprise(histogram: Histogram) -> float:
    """The median loss that the less likely outcome would have brought."""
    bands = histogram.pooled(histogram.band_starts(32))
    unlikely = np.maximum(np.minimum(bands.mean_score, 1 - bands.mean_score), 1e-16)
    # Just short of a half, so that rounding cannot decide an even split.
    median = np.quantile(unlikely, 0.5 - 1e-9, weights=bands.weight, method="inverted_cdf")
    return float(-np.log(median))


def _uncertainty_interval(histogram: Histogram, alpha: float) -> tuple[float, float]:
    base_rate = outcome_rate(histogram).estimate(alpha)
    ends = floats(np.array([base_rate.low, base_rate.high]))
    nearest_half = np.clip(0.5, *ends)
    return float((ends * (1 - ends)).min()), float(nearest_half * (1 - nearest_half))
