"""How well scores rank, beside the AUC: average precision, and the Kolmogorov-Smirnov statistic."""

import math

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, dot, floats, running_total, total
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.histogram import Histogram
from demur.metrics.differences import joint_margin
from demur.metrics.intervals import Mean, correlation_of
from demur.metrics.rates import NO_NEGATIVES, NO_POSITIVES
from demur.metrics.settings import Settings
from demur.metrics.variance import Population

# Each score adds a denominator of its own, so a longer sum of fractions is taken in floats.
_MOST_EXACT_SCORES = 1000


def average_precision(histogram: Histogram, settings: Settings) -> Estimate:
    """The mean, over the positives, of the precision among the rows scored as high or higher.

    Its variance is the delta method's, and its interval that of a rate with as much.
    """
    positive, weight = histogram.positive, histogram.weight
    if not (positives := total(positive)) > 0:
        return undefined(NO_POSITIVES)
    if len(histogram) > _MOST_EXACT_SCORES:
        positive, weight, positives = floats(positive), floats(weight), float(positives)
    selected = _from_the_top(weight)
    precision = np.clip(_from_the_top(positive) / selected, 0, 1)
    value = min(max(dot(positive, precision) / positives, 0 * positives), positives / positives)
    design = settings.design
    if isinstance(design, Population):
        return estimate(value)

    # A row moves the precision of every positive that is scored no higher.
    reach = positive / selected
    gained, lost = np.cumsum(reach * (1 - precision)), np.cumsum(reach * precision)
    influence = np.stack([-lost, precision - float(value) + gained])
    spread = design.independent_mean(histogram, influence)
    own = design.independent_mean(histogram, precision, 1)
    variance = spread.variance / spread.size * (float(histogram.total_weight) / positives) ** 2
    # One made-up positive keeps the size near that of the positives where there is no variance.
    size = (value * (1 - value) + 1 / own.size) / (variance + 1 / own.size**2)
    rate = Mean(value, value * (1 - value), size, max(own.extra_weight * size / own.size, 1.0))
    factor = design.effect(histogram, influence, np.array([[0.0], [1.0]])).at(design.alpha / 2)
    return estimate(value, rate.inflated(factor).interval(design.alpha))


def ks(histogram: Histogram, settings: Settings) -> Estimate:
    """The largest difference between the true and the false positive rate, at any threshold.

    The lower bound allows for the search over thresholds, by the inequality of Dvoretzky, Kiefer
    and Wolfowitz. The upper one need not, because the true largest is at one fixed threshold.
    """
    below = running_total(histogram.mass)
    negatives, positives = below[:, -1]
    if not positives > 0 or not negatives > 0:
        return undefined(NO_NEGATIVES if positives > 0 else NO_POSITIVES)
    apart = below[0] / negatives - below[1] / positives
    cut = int(np.argmax(abs(apart)))
    value, design = min(abs(apart[cut]), positives / positives), settings.design
    if isinstance(design, Population):
        return estimate(value)

    rates = [
        design.rate(
            design.mass(histogram, y, slice(cut)), design.mass(histogram, y, slice(cut, None))
        )
        for y in ((0, 1) if apart[cut] >= 0 else (1, 0))
    ]
    more, fewer = (rate.mean for rate in rates)
    assert more is not None
    assert fewer is not None
    searched = float(special.ndtr(-math.sqrt(-2 * math.log(design.alpha / 4))))
    tail = design.alpha / 2
    shared = correlation_of(more, fewer)
    down = joint_margin(more.value - more.low(searched), fewer.high(searched) - fewer.value, shared)
    up = joint_margin(more.high(tail) - more.value, fewer.value - fewer.low(tail), shared)
    return estimate(value, (max(value - down, 0.0), min(value + up, 1.0)))


def _from_the_top(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]
