"""The anchored opinion: calibrated probabilities, with an advocacy that falls with novelty.

It is the `FlexibleDirichlet` with alpha = 1/K, the judge's calibrated omega and one tau for every
class. With s = 1 / (1 + tau), its moments are

    mean  = (1 − s) omega + s/K
    inter = (1 − s)² (1 − |omega|²)
    intra = (1 − 1/K) s² (2 − s) / (1 + s)
"""

import math
from typing import NamedTuple

import numpy as np

from demur.core.arithmetic import Array
from demur.saved.versions import Strict

# Tau is 1,000 at the median novelty of ordinary rows, and a hundredth of that at the high one.
_USUAL_TAU, _FALL = 1000, 100


class Anchored(NamedTuple):
    """The opinion on N rows: its mean (N, K), its tau, and the two parts of its variance."""

    mean: Array
    tau: Array
    inter: Array
    intra: Array


class Anchor(Strict):
    """The `median` novelty of the validation rows, and a `high` one."""

    median: float
    high: float

    @classmethod
    def of(cls, novelty: Array) -> "Anchor":
        """`high` is an upper 90% confidence bound on the 95th percentile, or else the largest."""
        from scipy.special import bdtr

        size = len(novelty)
        place = min(size - 1, int(np.searchsorted(bdtr(np.arange(size + 1), size, 0.95), 0.9)))
        return cls(median=float(np.median(novelty)), high=float(np.sort(novelty)[place]))

    def opinion(self, omega: Array, novelty: Array) -> Anchored:
        strangeness = (novelty.astype(float) - self.median) / max(self.high - self.median, 1e-6)
        tau = np.exp((math.log(_USUAL_TAU) - math.log(_FALL) * strangeness).clip(-30, 30))
        s, heard, classes = 1 / (1 + tau), tau / (1 + tau), omega.shape[1]
        return Anchored(
            mean=heard[:, None] * omega + s[:, None] / classes,
            tau=tau,
            inter=heard**2 * (omega * (1 - omega)).sum(axis=1),
            intra=(1 - 1 / classes) * s**2 * (2 - s) / (1 + s),
        )
