"""The alarm for errors that pass a known limit r, where queries may have uneven chances.

It is an e-detector (Shin, Ramdas and Rinaldo, 2023). For each of three sizes of rise, a label with
the chance π and the error e, g rounds after the last one, makes

    R ← (R + g × stake) (1 + λ(e − r)/π)

While the chance of an error is at most r, the factor's mean over the coin is at most 1. So the
chance that ΣR ever reaches 1, which sounds the alarm, is at most the sum of the stakes.
"""

import math
from typing import NamedTuple

_ODDS_RATIOS = (1.6, 2.4, 6.0)
# For each label that the budget buys. A class's limit leaves less room, so its stake is smaller.
STAKE, CLASS_STAKE = 1 / 8_000, 1 / 80_000
# With no policy, a class's first labels set the cutoff: the lowest of their logits.
FIRST_LABELS = 10
FIRST_LIMIT = 1 - 0.05 ** (1 / FIRST_LABELS)


class Evidence(NamedTuple):
    """R for each size of rise, and the latest round that it has seen."""

    sums: tuple[float, ...] = (0.0,) * len(_ODDS_RATIOS)
    round: int = 0

    @property
    def is_sounding(self) -> bool:
        return sum(self.sums) >= 1

    def cleared(self) -> "Evidence":
        return Evidence(round=self.round) if self.is_sounding else self


class Limit(NamedTuple):
    """The highest healthy `rate`, and the `stake` for each label that the budget buys."""

    rate: float
    stake: float

    def observe(
        self, evidence: Evidence, round_: int, is_error: bool, chances: tuple[float, float, float]
    ) -> Evidence:
        """The evidence after one label. `chances` are its own, the budget and the least.

        A sounding alarm stays as it is until it is cleared.
        """
        (chance, budget, least), rate, latest = chances, self.rate, max(round_, evidence.round)
        if evidence.is_sounding:
            return evidence._replace(round=latest)
        stake = (latest - evidence.round) * budget * self.stake / len(_ODDS_RATIOS)
        bets = (budget * (odds - 1) / (1 - rate + odds * rate) for odds in _ODDS_RATIOS)
        factors = (1 + min(bet, 0.9 * least / rate) * (is_error - rate) / chance for bet in bets)
        pairs = zip(evidence.sums, factors, strict=True)
        return Evidence(tuple((held + stake) * factor for held, factor in pairs), latest)


def limit_over(rate: float, rows: float, errors: float = 1.0) -> float:
    """A rate that was measured on so many rows, plus so many of its standard errors."""
    rate = (rate * rows + 0.5) / (rows + 1)
    return min(rate + errors * math.sqrt(rate * (1 - rate) / max(rows, 1)), 0.99)
