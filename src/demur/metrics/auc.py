"""The area under the ROC curve."""

from dataclasses import replace

import numpy as np
from scipy import special

from demur.core.arithmetic import dot, running_total
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.histogram import Histogram
from demur.metrics.intervals import Mean, normal_quantile
from demur.metrics.rates import NO_NEGATIVES, NO_POSITIVES
from demur.metrics.settings import Settings
from demur.metrics.variance import Population

# With fewer misranked rows than this in the smaller class, DeLong's variance is itself noise.
_FEW_MISRANKED = 10


def auc(histogram: Histogram, settings: Settings) -> Estimate:
    """P(S⁺ > S⁻) + ½ P(S⁺ = S⁻): the chance that a positive outscores a negative.

    The interval is that of DeLong, DeLong and Clarke-Pearson (1988), on the logit scale.
    On the grid, pairs within one cell count as
    ties, so the value is off by at most half their share.
    """
    negative, positive = histogram.negative, histogram.positive
    negatives_below, positives_below = running_total(negative), running_total(positive)
    negatives, positives = negatives_below[-1], positives_below[-1]
    if not positives > 0 or not negatives > 0:
        return undefined(NO_NEGATIVES if positives > 0 else NO_POSITIVES)
    outscored = (negatives_below[:-1] + negative / 2) / negatives
    area = min(max(dot(positive, outscored), 0 * positives) / positives, positives / positives)
    design = settings.design
    if isinstance(design, Population):
        return estimate(area)

    outscoring = 1 - (positives_below[:-1] + positive / 2) / positives
    factor = 1.0
    if not histogram.is_independent:
        shares = np.array([[1 / negatives], [1 / positives]])
        influence = (np.stack([outscoring, outscored]) - area) * shares
        factor = design.effect(histogram, influence, shares).at(design.alpha / 2)
    sides = [
        design.independent_mean(histogram, placement, outcome).inflated(factor)
        for placement, outcome in ((outscored, 1), (outscoring, 0))
    ]
    low, high = _interval(float(area), sides, design.alpha)
    bias = design.bias_of_pairs(histogram)
    low, high = max(low + min(bias, 0), 0.0), min(high + max(bias, 0), 1.0)
    if not histogram.is_pooled:
        return estimate(area, (low, high))
    tied = float(abs(dot(positive, negative)) / positives / negatives / 2)
    return replace(estimate(area, (max(low - tied, 0), min(high + tied, 1))), grid_error=tied)


def _interval(area: float, sides: list[Mean], alpha: float) -> tuple[float, float]:
    """The interval from the variance of each side's placements: its rows' shares of right pairs.

    DeLong's variance is the sum over sides of variance / (size − 1). With few misranked rows, the
    area is taken as a bounded mean over the smaller side instead, with that same variance.
    """
    variance = sum(side.variance / max(side.size - 1, 1) for side in sides)
    smaller = min(side.size for side in sides)
    # The made-up row that would move the area most, in effective rows of the smaller side.
    extra = smaller * max(side.extra_weight / side.size for side in sides)
    if smaller * min(area, 1 - area) < _FEW_MISRANKED * extra:
        spread = min(variance * smaller, area * (1 - area))
        return Mean(area, spread, smaller, extra).interval(alpha)
    margin = normal_quantile(alpha / 2) * variance**0.5 / (area * (1 - area))
    centre = special.logit(area)
    return float(special.expit(centre - margin)), float(special.expit(centre + margin))
