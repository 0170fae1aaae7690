"""Proper scores: the Brier score with its decomposition, and log loss."""

import numpy as np

from demur.core.arithmetic import CRUMB, Array, Number, floats
from demur.core.estimate import Estimate, each_estimate, infinite, undefined
from demur.core.histogram import Histogram
from demur.core.matrix import chunks
from demur.core.pav import block_starts
from demur.core.predictions import Kind
from demur.core.stack import Stack
from demur.metrics.intervals import Mean, gamma_quantile, intervals, stacked
from demur.metrics.measure import Measure
from demur.metrics.rates import outcome_rate
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population, Sample
from demur.words import counted


def brier(histogram: Histogram, settings: Settings) -> Measure:
    """The mean of (S − Y)² (Brier, 1950). Summed over several classes, it runs up to 2."""
    mean = settings.design.mean_loss(histogram, "brier")
    most = 2.0 if settings.kind is Kind.CLASSES else 1.0
    summed, weight = _summed(histogram, "brier")
    summed = min(summed, 2 * weight if settings.kind is Kind.CLASSES else weight)
    return Measure(summed, weight, mean, most=most)


def observed_expected(stack: Stack, settings: Settings) -> list[Estimate]:
    """The events that happened over those that the scores promise, Σ Y / Σ S.

    The events are bounded as a gamma variable with the variance of Σ (Y − ratio · S) and one
    made-up row. For rare events that is the exact Poisson interval.
    """
    is_promised = stack.runs.sums(stack.expected) > 1e-100 * stack.total_weight
    instead = [None if each else undefined("the scores promise no event") for each in is_promised]
    return stack.unless(instead, lambda own: _observed_expected(own, settings.design))


def _observed_expected(stack: Stack, design: Design) -> list[Estimate]:
    runs, rate = stack.runs, stack.base_rate
    events, expected = rate * stack.total_weight, runs.sums(stack.expected)
    if isinstance(design, Population):
        return each_estimate(events / expected)
    chance, tail, factor = stack.mean_score * runs.spread(events / expected), design.alpha / 2, 1.0
    if not stack.is_independent:
        factor = design.effects(stack, np.stack([-chance, 1 - chance]), stack.mean_score).at(tail)
    variance = factor * np.maximum(runs.sums(design.residual_variances(stack, chance)), 0)
    down, up = factor * stack.each(design.heaviest) * np.stack([rate, 1 - rate])
    low = gamma_quantile(np.maximum(events - down, 0), variance + down**2, tail)
    high = np.minimum(gamma_quantile(events + up, variance + up**2, 1 - tail), stack.total_weight)
    return each_estimate(events / expected, (low / expected, high / expected))


def _summed(histogram: Histogram, loss: str) -> tuple[Number, Number]:
    """A loss's sum, which few labels could put below 0, and the weight of the rows in it."""
    summed = histogram.totals[loss]
    return max(summed, 0 * summed), histogram.totals.get("loss_weight", histogram.total_weight)


def decomposition(stack: Stack, settings: Settings) -> dict[str, list[Estimate]]:
    """Murphy's (1973) parts of the Brier score: brier = reliability − resolution + uncertainty.

    With r the outcome rate at each score, reliability is brier(S) − brier(r), and resolution is
    uncertainty − brier(r). A population knows r. In a sample r is the isotonic fit (Dimitriadis,
    Gneiting and Jordan's CORP decomposition), which needs no bins.
    """
    design, blocks, weight = settings.design, stack, stack.total_weight
    if isinstance(design, Sample):
        starts = stack.runs.starts_at(block_starts(p.positive, p.weight) for p in stack.sources)
        blocks = stack.pooled(starts)
    fitted = np.clip(blocks.positive / blocks.weight, 0, 1)
    base_rate, uncertainty = blocks.runs.spread(stack.base_rate), _uncertainty(stack.base_rate)
    resolution = blocks.runs.dots(blocks.weight, (fitted - base_rate) ** 2) / weight
    reliability = stack.each(lambda part: part.totals["brier"]) / weight - uncertainty + resolution
    if isinstance(design, Population):
        figures = {"reliability": reliability, "resolution": resolution, "uncertainty": uncertainty}
        return {name: each_estimate(value) for name, value in figures.items()}

    # Each fitted level flatters the fit by up to twice its own variance (Mallows' penalty).
    units = design.units_by_score(blocks) * design.band_factors(blocks)
    optimism = 2 * blocks.runs.dots(_uncertainty(fitted), units) / weight

    def gain(value: Array, where: Stack, over: Array, by: Array) -> list[Estimate]:
        per_row, (over, by) = np.empty(where.mass.shape), np.broadcast_arrays(over, by)
        for part in chunks(len(where), 4):
            apart, both = over[part] - by[part], over[part] + by[part]
            # Where the two agree, an outcome must still count, or few labels would pass for many.
            apart[abs(apart) < CRUMB] = CRUMB
            per_row[:, part] = apart * both, apart * (both - 2)
        low, high = stacked(design.means(where, per_row)).interval(design.alpha, least=-1.0)
        return each_estimate(np.maximum(value, 0), (np.maximum(low - optimism, 0), high))

    fitted_by_score = np.repeat(fitted, np.diff(starts, append=len(stack)))
    return {
        "reliability": gain(reliability, stack, stack.mean_score, fitted_by_score),
        "resolution": gain(resolution, blocks, base_rate, fitted),
        "uncertainty": each_estimate(uncertainty, _uncertainty_interval(stack, design)),
    }


def _uncertainty(rate: Array) -> Array:
    variance: Array = rate * (1 - rate)
    return variance


def _uncertainty_interval(stack: Stack, design: Sample) -> tuple[Array, Array]:
    """The range of π(1 − π) over the base rate's interval."""
    means = (outcome_rate(part, design).mean for part in stack.sources)
    ends = intervals([mean for mean in means if mean], design.alpha)
    return _uncertainty(ends).min(axis=0), _uncertainty(np.clip(0.5, *ends))


def log_loss(stack: Stack, settings: Settings) -> list[Estimate]:
    """The mean of −ln(the probability given to what happened).

    It has no upper limit, so the interval allows for one more row with a large loss.
    """
    instead = [
        infinite(f"{counted(float(wrong), 'row')} gave probability 0 to what happened")
        if (wrong := part.totals["certain_and_wrong"])
        else None
        for part in stack.sources
    ]
    return stack.unless(instead, lambda own: _log_loss(own, settings.design))


def _log_loss(stack: Stack, design: Design) -> list[Estimate]:
    summed, weight = stack.each(lambda part: _summed(part, "log_loss")).T
    value = floats(summed / weight)
    if isinstance(design, Population):
        return each_estimate(value)
    mean = stacked([design.mean_loss(part, "log_loss") for part in stack.sources])
    mean = mean if isinstance(mean, Mean) else mean.at(design.alpha / 2)
    seen = 2 * (mean.variance / np.where(mean.value > 0, mean.value, np.inf) + mean.value)
    large = np.maximum(seen, _typical_surprise(stack))
    return each_estimate(value, mean.unbounded_interval(design.alpha, large))


def _typical_surprise(stack: Stack) -> Array:
    """The median loss that the less likely outcome would have brought."""
    bands = stack.pooled_by(lambda part: part.band_starts(32))
    runs = bands.runs
    unlikely = np.maximum(np.minimum(bands.mean_score, 1 - bands.mean_score), 1e-16)
    order = np.lexsort([unlikely, runs.firsts.repeat(runs.lengths)])
    reached = runs.running(bands.weight[order])
    # Just short of a half, so that rounding cannot decide an even split.
    is_before = reached < (0.5 - 1e-9) * runs.spread(reached[runs.lasts])
    return floats(-np.log(unlikely[order[runs.firsts + runs.sums(is_before.astype(np.intp))]]))
