"""How well scores rank, beside the AUC: average precision, and the Kolmogorov-Smirnov statistic."""

import math

import numpy as np
from scipy import special

from demur.core.arithmetic import floats, without_crumbs
from demur.core.estimate import Estimate, each_estimate, undefined
from demur.core.histogram import Histogram
from demur.core.stack import Stack
from demur.metrics.differences import joint_margin
from demur.metrics.intervals import Mean, Noise, correlation_of, stacked
from demur.metrics.rates import NO_POSITIVES, lacking_outcome
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population, Sample

# Each score adds a denominator of its own, so a longer sum of fractions is taken in floats.
_MOST_EXACT_SCORES = 1000


def average_precision(stack: Stack, settings: Settings) -> list[Estimate]:
    """The mean, over the positives, of the precision among the rows scored as high or higher.

    Its variance is the delta method's, and its interval that of a rate with as much.
    """
    instead = [None if own > 0 else undefined(NO_POSITIVES) for own in stack.outcomes[1].tolist()]
    return stack.unless(instead, lambda own: _average_precision(own, settings.design))


def _average_precision(stack: Stack, design: Design) -> list[Estimate]:
    runs, positive, weight, positives = stack.runs, stack.positive, stack.weight, stack.outcomes[1]
    if len(stack) > _MOST_EXACT_SCORES:
        positive, weight, positives = floats(positive), floats(weight), floats(positives)
    selected, precision = (runs.running(each, backwards=True) for each in (weight, positive))
    precision /= selected
    np.clip(precision, 0, 1, out=precision)
    value = np.clip(runs.dots(positive, precision) / positives, 0, 1)
    if isinstance(design, Population):
        return each_estimate(value)

    # A row moves the precision of every positive that is scored no higher. The arrays may be as
    # long as the table, so they are used again.
    reach, influence = np.divide(positive, selected, out=selected), np.empty(stack.mass.shape)
    np.multiply(reach, precision, out=influence[0])
    np.subtract(reach, influence[0], out=influence[1])
    influence = runs.running(influence)
    influence[0] *= -1
    influence[1] += precision
    influence[1] -= runs.spread(value)
    spread = design.independent_mean(stack, influence)
    own = design.independent_mean(stack, precision, 1)
    variance = spread.variance / spread.size * (stack.total_weight / positives) ** 2
    # One made-up positive keeps the size near that of the positives where there is no variance.
    size = (value * (1 - value) + 1 / own.size) / (variance + 1 / own.size**2)
    rate = Mean(value, value * (1 - value), size, np.maximum(own.extra_weight * size / own.size, 1))
    if not stack.is_independent:
        effect = design.effects(stack, without_crumbs(influence), np.array([[0.0], [1.0]]))
        rate = rate.inflated(effect.at(design.alpha / 2))
    return each_estimate(value, rate.interval(design.alpha))


def ks(stack: Stack, settings: Settings) -> list[Estimate]:
    """The largest difference between the true and the false positive rate, at any threshold.

    The lower bound allows for the search over thresholds, by the inequality of Dvoretzky, Kiefer
    and Wolfowitz. The upper one need not, because the true largest is at one fixed threshold.
    """
    return stack.unless(lacking_outcome(stack.outcomes), lambda own: _ks(own, settings.design))


def _ks(stack: Stack, design: Design) -> list[Estimate]:
    runs, shares = stack.runs, stack.runs.running(stack.mass)
    shares /= runs.spread(shares[:, runs.lasts])
    apart = shares[0] - shares[1]
    widest = np.array([own.argmax() for own in runs.split(abs(apart))])
    apart = apart[runs.firsts + widest]
    value = np.minimum(abs(apart), 1)
    if isinstance(design, Population):
        return each_estimate(value)

    cuts = np.where(apart == 0, 0, widest + 1).tolist()
    sides = [
        [_share_below(part, design, outcome, cut) for outcome in (first, 1 - first)]
        for part, cut, first in zip(stack.sources, cuts, map(int, apart < 0), strict=True)
    ]
    more, fewer = (stacked(side) for side in zip(*sides, strict=True))
    searched = float(special.ndtr(-math.sqrt(-2 * math.log(design.alpha / 4))))
    tail = design.alpha / 2
    shared = np.array([correlation_of(*pair) for pair in sides])
    down = joint_margin(more.value - more.low(searched), fewer.high(searched) - fewer.value, shared)
    up = joint_margin(more.high(tail) - more.value, fewer.value - fewer.low(tail), shared)
    return each_estimate(value, (np.maximum(value - down, 0), np.minimum(value + up, 1)))


def _share_below(part: Histogram, design: Sample, outcome: int, cut: int) -> Noise | None:
    below, above = (design.mass(part, outcome, side) for side in (slice(cut), slice(cut, None)))
    return design.rate(below, above).mean
