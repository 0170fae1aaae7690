"""Bounds on how often something happened in rounds that nobody checked, valid at all times at once.

Each round is queried with a chance π that is fixed before its coin, whatever the learner and the
stream. With D the count of some event among the rounds not queried, exp(λD − Σ c(λ, π)) over the
queried events is a martingale of mean 1, where c(λ, π) = −ln((1 − (1 − π)e^λ)/π). So is any mixture
over λ, and by Ville's inequality it ever reaches 1/δ with chance at most δ. Positive λ bound D from
above, and negative λ from below.

The mean is 1 because an event multiplies it by e^λ with chance 1 − π and by e^(−c) with chance π.
Mixing is Robbins's method; see Howard, Ramdas, McAuliffe and Sekhon (2021), "Time-uniform,
nonparametric, nonasymptotic confidence sequences".
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.core.arithmetic import Array, floats

# λ as a share of −ln(1 − f), the largest that the least chance f allows. The best is near
# √(7/events), so the weights favour from a few to a few thousand queried events, and the smallest
# still serve millions.
_SIDE = 24
TILTS = 2 * _SIDE
_SHARES = 0.9 * 2.0 ** (-np.arange(_SIDE) / 2)
_WEIGHTS = 1 / (1 + (np.arange(_SIDE) / 9) ** 3)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum())


@dataclass(frozen=True)
class Mixture:
    """The λ of one monitor. The least chance of its `first` round fixes them for good; those that
    are too large for the `least` chance since then drop out."""

    first: float
    least: float

    @cached_property
    def _tilts(self) -> Array:
        rising = -math.log1p(-self.first) * _SHARES
        return np.concatenate([rising, -2 * rising])

    def penalties(self, chances: Array) -> Array:
        """c(λ, π) for each chance and each λ. Their sum over the queried events is all it takes."""
        inside = -((1 - chances) / chances)[:, None] * np.expm1(self._tilts)
        return floats(-np.log1p(np.where(inside > -1, inside, 0)))

    def fewest(self, penalties: Array, risk: float) -> float:
        """The lower bound on D."""
        return max(_crossing(self._tilts[_SIDE:], _LOG_WEIGHTS - penalties[_SIDE:], risk), 0.0)

    def most(self, penalties: Array, risk: float) -> float:
        """The upper bound on D."""
        tilts = self._tilts[:_SIDE]
        allowed = tilts < -math.log1p(-self.least) * (1 - 1e-9)
        offsets = (_LOG_WEIGHTS - penalties[:_SIDE])[allowed]
        return _crossing(tilts[allowed], offsets, risk) if allowed.any() else math.inf

    def share_without(
        self, total: float, seen: Array, feared: Array, risk: float
    ) -> tuple[float, float]:
        """The least and the most that 1 − D/`total` can be. Each end has half of the `risk`.

        `feared` adds to the events `seen` every query with no label yet that could be one.
        """
        if not total:
            return 0.0, 1.0
        counts = self.most(feared, risk / 2), self.fewest(seen, risk / 2)
        low, high = (min(max(1 - count / total, 0.0), 1.0) for count in counts)
        return min(low, high), high


def _crossing(tilts: Array, offsets: Array, risk: float) -> float:
    """The D at which Σ exp(λD + offset) reaches 1/risk. `tilts` are the λ, all of one sign.

    The sum's logarithm is convex in D, so Newton's steps from the best single λ never overshoot.
    """
    offsets = offsets + math.log(risk)
    single = -offsets / tilts
    found = float(single.min() if tilts[0] > 0 else single.max())
    for _ in range(6):
        terms = np.exp(offsets + tilts * found)
        found -= math.log(terms.sum()) * terms.sum() / (terms @ tilts)
    return float(found)
