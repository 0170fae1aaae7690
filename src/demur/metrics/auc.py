"""The area under the ROC curve."""

from dataclasses import replace

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, without_crumbs
from demur.core.estimate import Estimate, each_estimate
from demur.core.stack import Stack
from demur.metrics.intervals import Mean, normal_quantile
from demur.metrics.rates import lacking_outcome
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population

# With fewer misranked rows than this in the smaller class, DeLong's variance is itself noise.
_FEW_MISRANKED = 10


def auc(stack: Stack, settings: Settings) -> list[Estimate]:
    """P(S⁺ > S⁻) + ½ P(S⁺ = S⁻): the chance that a positive outscores a negative.

    The interval is that of DeLong, DeLong and Clarke-Pearson (1988), on the logit scale. On the
    grid, pairs within one cell count as ties, so the value is off by at most half their share.
    """
    return stack.unless(lacking_outcome(stack.outcomes), lambda own: _auc(own, settings.design))


def _auc(stack: Stack, design: Design) -> list[Estimate]:
    runs, (negative, positive) = stack.runs, stack.mass
    reached = runs.running(stack.mass)
    negatives, positives = outcomes = reached[:, runs.lasts]
    outscored = (reached[0] - negative / 2) / runs.spread(negatives)
    area = np.clip(runs.dots(positive, outscored) / positives, 0, 1)
    if isinstance(design, Population):
        return each_estimate(area)

    outscoring = 1 - (reached[1] - positive / 2) / runs.spread(positives)
    factor = 1.0
    if not stack.is_independent:
        shares = runs.spread(1 / outcomes)
        influence = without_crumbs(np.stack([outscoring, outscored]) - runs.spread(area)) * shares
        factor = design.effects(stack, influence, shares).at(design.alpha / 2)
    sides = [
        design.independent_mean(stack, placement, outcome).inflated(factor)
        for placement, outcome in ((outscored, 1), (outscoring, 0))
    ]
    low, high = _interval(area, sides, design.alpha)
    bias = stack.each(design.bias_of_pairs)
    tied = abs(runs.dots(positive, negative)) / positives / negatives / 2 if stack.is_pooled else 0
    low, high = low + np.minimum(bias, 0) - tied, high + np.maximum(bias, 0) + tied
    found = each_estimate(area, (np.maximum(low, 0), np.minimum(high, 1)))
    if not isinstance(tied, np.ndarray):
        return found
    return [replace(own, grid_error=error) for own, error in zip(found, tied.tolist(), strict=True)]


def _interval(area: Array, sides: list[Mean], alpha: float) -> Array:
    """The interval from the variance of each side's placements: its rows' shares of right pairs.

    DeLong's variance is the sum over sides of variance / (size − 1). With few misranked rows, the
    area is taken as a bounded mean over the smaller side instead, with that same variance.
    """
    variance = sum(side.variance / np.maximum(side.size - 1, 1) for side in sides)
    smaller = np.minimum(*(side.size for side in sides))
    # The made-up row that would move the area most, in effective rows of the smaller side.
    extra = smaller * np.maximum(*(side.extra_weight / side.size for side in sides))
    is_few = smaller * np.minimum(area, 1 - area) < _FEW_MISRANKED * extra
    spread = np.minimum(variance * smaller, area * (1 - area))
    inner = np.where(is_few, 0.5, area)
    margin = normal_quantile(alpha / 2) * variance**0.5 / (inner * (1 - inner))
    delong = special.expit(special.logit(inner) + np.stack([-margin, margin]))
    return np.where(is_few, Mean(area, spread, smaller, extra).interval(alpha), delong)
