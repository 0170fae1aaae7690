"""Bounds on the coverage of sets that nobody checked, valid at all times at once.

Each would-be miss is queried with chance ε, whatever the learner and the stream. With D the misses
given out, exp(λD − Σ c(λ, ε)) over the queried misses is a martingale of mean 1, where
c(λ, ε) = −ln((1 − (1 − ε)e^λ)/ε). So is any mixture over λ, and by Ville's inequality it ever
reaches 1/δ with chance at most δ. Positive λ bound D from above, and negative λ from below.

The mean is 1 because a would-be miss multiplies it by e^λ with chance 1 − ε and by e^(−c) with
chance ε. Mixing is Robbins's method; see Howard, Ramdas, McAuliffe and Sekhon (2021),
"Time-uniform, nonparametric, nonasymptotic confidence sequences".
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
    rates: tuple[float, float],
    risk: float,
) -> tuple[float, float]:
    """The least and the most that 1 − D/`given_out` can be. Each end has half of the `risk`.

    `misses` and `pending` count queried rounds by their query rate. A query with no label yet is a
    miss for the lower bound, and a hit for the upper one. `rates` are the first query rate, which
    fixes the λ, and the lowest so far: the λ that are too large for it drop out.
    """
    if not given_out:
        return 0.0, 1.0
    first_rate, lowest_rate = rates
    tilts = -math.log1p(-first_rate) * _SHARES
    allowed = tilts < -math.log1p(-lowest_rate) * (1 - 1e-9)
    feared = {rate: misses.get(rate, 0) + pending.get(rate, 0) for rate in {*misses, *pending}}
    most = math.inf
    if allowed.any():
        most = _crossing(tilts[allowed], _LOG_WEIGHTS[allowed], feared, risk / 2)
    fewest = _crossing(-2 * tilts, _LOG_WEIGHTS, misses, risk / 2)
    low, high = (min(max(1 - count / given_out, 0.0), 1.0) for count in (most, fewest))
    return min(low, high), high


def _crossing(tilts: Array, log_weights: Array, misses: Mapping[float, int], risk: float) -> float:
    """The D at which Σ_λ weight_λ exp(λD − Σ c(λ, ε)) reaches 1/risk. `tilts` are the λ.

    The sum's logarithm is convex in D, so Newton's steps from the best single λ never overshoot.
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
