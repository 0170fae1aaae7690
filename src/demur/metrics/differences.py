"""Bounds on the differences and ratios between groups' means.

Each pair's bound is built from the two groups' own bounds (Zou and Donner's MOVER), so it
inherits their care at small counts and near 0 and 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, floats
from demur.metrics.intervals import Inflated, Noise, correlation, normal_quantile

# Up to this many groups, trying every pair is quicker than finding which pairs could matter.
_FEW_GROUPS = 64
_FURTHEST_NORMAL = 37.0


@dataclass(frozen=True)
class Pairs:
    """`factor × mean[first] − mean[second]`, with a one-sided margin, for ordered pairs."""

    first: Array
    second: Array
    difference: Array
    margin: Array


def surely_above(means: Noise, tail: float, factor: float = 1.0) -> Pairs:
    """Every pair that could have the largest lower bound, `difference − margin`."""
    value = means.value
    down, up = value - means.low(tail), means.high(tail) - value
    return _pairs(means, factor, _leaders(value, -down), _leaders(-value, -up), down, up)


def possibly_above(means: Noise, tail: float, factor: float = 1.0) -> Pairs:
    """Every pair that could have the largest upper bound, `difference + margin`."""
    value = means.value
    down, up = value - means.low(tail), means.high(tail) - value
    return _pairs(means, factor, _leaders(value, up), _leaders(-value, down), up, down)


def equality_p_value(means: Noise, tail: float) -> float:
    """The one-sided level at which the most telling pair is just significant.

    A margin is nearly proportional to its normal quantile, so rescaling the quantile converges
    fast. Starting from the level that the verdict uses keeps the two on the same side of it.
    """
    quantile = normal_quantile(tail)
    # With few clusters a margin grows far faster than that, so the steps must shrink.
    is_clustered = isinstance(means, Inflated) and means.effect.shared is not None
    for step in range(12):
        pairs = surely_above(means, float(special.ndtr(-quantile)))
        stretch = float((pairs.difference / np.maximum(pairs.margin, 1e-300)).max())
        if is_clustered:
            stretch = float(np.clip(stretch, 2 ** -(0.5**step * 2), 2 ** (0.5**step * 2)))
        before, quantile = quantile, min(quantile * stretch, _FURTHEST_NORMAL)
        if quantile < 0.01 or abs(quantile - before) < 1e-3:
            break
    return float(special.ndtr(-quantile))


def ratio_bounds(means: Noise, alpha: float) -> tuple[Array, Array]:
    """Bounds on each mean over the highest true mean, whichever group has it."""
    value, count = means.value, len(means.value)

    def bounds(tail: float, *, lower: bool) -> Array:
        down, up = value - means.low(tail), means.high(tail) - value
        rivals = _leaders(value, up if lower else -down)
        own, other = np.arange(count)[:, None], rivals[None, :]
        shared = correlation(means, own, other)
        if lower:
            ratios = _ratio_low(value[own], down[own], value[other], up[other], shared)
        else:
            with np.errstate(divide="ignore", over="ignore"):
                ratios = 1 / _ratio_low(value[other], down[other], value[own], up[own], shared)
        return floats(np.where(own == other, 1, np.minimum(ratios, 1)).min(axis=1))

    return bounds(alpha / 2, lower=True), bounds(alpha / 2 / max(count - 1, 1), lower=False)


def ratio_bounds_against(means: Noise, reference: int, alpha: float) -> tuple[Array, Array]:
    """Bounds on each mean over that of one group, which was chosen beforehand.

    Each is the r at which MOVER's bound on mean − r × reference reaches zero.
    """
    value = means.value
    down, up = value - means.low(alpha / 2), means.high(alpha / 2) - value
    shared = correlation(means, np.arange(len(value)), reference)
    low = _ratio_low(value, down, value[reference], up[reference], shared)
    with np.errstate(divide="ignore", over="ignore"):
        high = 1 / _ratio_low(value[reference], down[reference], value, up, shared)
    low[reference] = high[reference] = 1
    return low, high


def _ratio_low(top: Array, top_down: Array, bottom: Array, bottom_up: Array, shared: Any) -> Array:
    """The least r at which the lower bound on `top − r × bottom` reaches zero."""
    room = top**2 - top_down**2
    cross = top * bottom - shared * top_down * bottom_up
    root = np.sqrt(np.maximum(cross**2 - (bottom**2 - bottom_up**2) * room, 0))
    return floats(room / np.maximum(cross + root, 1e-300))


def _pairs(
    means: Noise, factor: float, firsts: Array, seconds: Array, own: Array, other: Array
) -> Pairs:
    """Every pair of a first and another second, with MOVER's margin."""
    first, second = (side.ravel() for side in np.meshgrid(firsts, seconds, indexing="ij"))
    first, second = first[first != second], second[first != second]
    margin = joint_margin(factor * own[first], other[second], correlation(means, first, second))
    return Pairs(first, second, factor * means.value[first] - means.value[second], margin)


def joint_margin(own: Any, other: Any, shared: Any) -> Array:
    """√(own² + other² − 2ρ·own·other): a difference's margin, where its terms correlate by ρ."""
    if not np.any(shared):
        return floats(np.hypot(own, other))
    return floats(np.sqrt(np.maximum(own**2 + other**2 - 2 * shared * own * other, 0)))


def _leaders(value: Array, other: Array) -> Array:
    """The groups that fewer than two others beat on both counts.

    A pair's bound rises with both, so the best pair of distinct groups lies among them.
    """
    if len(value) <= _FEW_GROUPS:
        return np.arange(len(value))
    remaining = np.lexsort([-other, -value])
    fronts = []
    for _ in range(2):
        best_so_far = np.maximum.accumulate(np.append(-np.inf, other[remaining]))[:-1]
        leads = other[remaining] > best_so_far
        fronts.append(remaining[leads])
        remaining = remaining[~leads]
    return np.sort(np.concatenate(fronts))
