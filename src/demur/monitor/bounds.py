"""Bounds on the coverage of sets that nobody checked, valid at all times at once.

Each would-be miss is queried with chance ε, whatever the learner and the stream. With D the misses
given out, exp(λD − Σ c(λ, ε)) over the queried misses is a martingale of mean 1, where
c(λ, ε) = −ln((1 − (1 − ε)e^λ)/ε). So is any mixture over λ, and by Ville's inequality it ever
reaches 1/δ with chance at most δ. Positive λ bound D from above, and negative λ from below.
"""

import math
from collections.abc import Mapping

import numpy as np

from demur.core.arithmetic import Array

# λ as a share of −ln(1 − ε), the largest allowed. The best is near √(7/misses), so the weights
# favour from a few to a few thousand queried misses, and the smallest still serve millions.
_SHARES = 0.9 * 2.0 ** (-np.arange(24) / 2)
_WEIGHTS = 1 / (1 + (np.arange(24) / 9) ** 3)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum())


def coverage_bounds(
    given_out: int,
    misses: Mapping[float, int],
    pending: Mapping[float, int],
    *,
    first_rate: float,
    lowest_rate: float,
    risk: float,
) -> tuple[float, float]:
    """`misses` and `pending` count queried rounds by their query rate.

    A query with no label yet is a miss for the lower bound, and a hit for the upper one. The λ
    are fixed by the `first_rate`, and those too large for the `lowest_rate` so far drop out.
    """
    if not given_out:
        return 0.0, 1.0
    tilts = -math.log1p(-first_rate) * _SHARES
    allowed = tilts < -math.log1p(-lowest_rate) * (1 - 1e-9)
    feared = {rate: misses.get(rate, 0) + pending.get(rate, 0) for rate in {*misses, *pending}}
    most = (
        _crossing(tilts[allowed], _LOG_WEIGHTS[allowed], feared, risk / 2)
        if allowed.any()
        else math.inf
    )
    fewest = _crossing(-2 * tilts, _LOG_WEIGHTS, misses, risk / 2)
    low, high = (min(max(1 - count / given_out, 0.0), 1.0) for count in (most, fewest))
    return min(low, high), high


def _crossing(tilts: Array, log_weights: Array, misses: Mapping[float, int], risk: float) -> float:
    """The D at which the mixture reaches 1/risk.

    Its logarithm is convex in D, so Newton's steps from the best single λ never overshoot.
    """
    offsets = log_weights + math.log(risk)
    for rate, count in misses.items():
        offsets = offsets + count * np.log1p(-(1 - rate) / rate * np.expm1(tilts))
    single = -offsets / tilts
    found = float(single.min() if tilts[0] > 0 else single.max())
    for _ in range(6):
        terms = np.exp(offsets + tilts * found)
        found -= math.log(terms.sum()) * terms.sum() / (terms @ tilts)
    return float(found)
