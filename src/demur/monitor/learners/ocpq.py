"""OCPQ ("Online Conformal Prediction Beyond Feedback"): exponential weights over thresholds.

With β the coverage, a threshold m of the grid M earns R(m) = 1 − m(1 − β) when its set holds the
label, and otherwise 0, as does a query. On a queried round every threshold's total gains its reward
over the query rate ε. Past the horizon the learner starts a new epoch, with the horizon T doubled.
docs/methods.md proves the bounds.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.monitor.learners.base import Learner

FIRST_HORIZON = 1000


class OcpqState(NamedTuple):
    """The epoch of the latest label, and each threshold's estimated total reward in that epoch."""

    epoch: int
    totals: tuple[float, ...]


@dataclass(frozen=True)
class Ocpq(Learner[OcpqState]):
    """OCPQ's settings. With no `query_rate`, an epoch of T rounds takes ε = T^(−1/3)."""

    coverage: float
    grid: tuple[float, ...]
    horizon: int
    query_rate: float | None = None

    def start(self) -> OcpqState:
        return OcpqState(0, (0.0,) * len(self.grid))

    def restored(self, saved: list[Any]) -> OcpqState:
        return OcpqState(saved[0], tuple(saved[1]))

    def query_rates(self, first: int, count: int) -> Array:
        parts = self._epochs(first, count)
        return np.repeat([self.epsilon(epoch) for epoch, _ in parts], [size for _, size in parts])

    def thresholds(self, state: OcpqState, first: int, draws: Array) -> Array:
        """Draws m with chance ∝ exp(η · total(m)), by inverting the cumulative weights."""
        chosen, done = np.empty(len(draws)), 0
        for epoch, size in self._epochs(first, len(draws)):
            totals = np.array(state.totals if epoch == state.epoch else self.start().totals)
            reached = np.exp(self.eta(epoch) * (totals - totals.max())).cumsum()
            span = slice(done, done + size)
            places = reached[:-1].searchsorted(draws[span] * reached[-1], side="right")
            chosen[span] = self._grid[places]
            done += size
        return chosen

    def learn(self, state: OcpqState, round_: int, score: float, threshold: float) -> OcpqState:
        """Adds R(m)/ε to each total, which makes it unbiased for the reward over all rounds.

        A label that arrives after a later epoch has begun to learn teaches nothing.
        """
        epoch = self._epoch_of(round_)
        if epoch < state.epoch:
            return state
        totals = state.totals if epoch == state.epoch else self.start().totals
        gained = totals + self.rewards(self._grid, score) / self.epsilon(epoch)
        return OcpqState(epoch, tuple(gained.tolist()))

    def rewards(self, thresholds: Array, scores: Array | float) -> Array:
        """R(m) = 1 − m(1 − β) where the score is at most m, and otherwise 0."""
        return floats((scores <= thresholds) * (1 - thresholds * (1 - self.coverage)))

    def epsilon(self, epoch: int) -> float:
        """The query rate: the one given, or T^(−1/3) for the epoch's T."""
        return self.query_rate or float((self.horizon << epoch) ** (-1 / 3))

    def eta(self, epoch: int) -> float:
        """The learning rate, √(ε ln|M| / T), which is T^(−2/3) √ln|M| at the published ε.

        The bounds need it to be at most ε, so it is capped there.
        """
        epsilon = self.epsilon(epoch)
        return min(math.sqrt(epsilon * math.log(len(self.grid)) / (self.horizon << epoch)), epsilon)

    def regret(self, scores: Array, thresholds: Array, queried: Array) -> float:
        """What the best fixed threshold would have earned, less what was earned."""
        covered = np.searchsorted(np.sort(scores), self._grid, side="right")
        best = (covered * self.rewards(self._grid, 0.0)).max()
        return float(best - self.rewards(thresholds, scores)[~queried].sum())

    def regret_bound(self, rounds: int, risk: float | None = None) -> float:
        """A bound on the expected regret; or, given a `risk`, one passed with at most that chance.

        It is the sum of the epochs' bounds, which share the risk equally.
        """
        parts = self._epochs(0, rounds)
        share = None if risk is None else risk / len(parts)
        return sum(self._epoch_bound(epoch, size, share) for epoch, size in parts)

    def _epoch_bound(self, epoch: int, rounds: int, risk: float | None) -> float:
        """One epoch's bound. Over T rounds the expected regret is at most εT + ln|M|/η + ηT/ε.

        With a risk δ, L = ln(3/δ) and G = ln(3|M|/δ), the regret is at most

            εT + √(TL/2)  +  √(2TG/ε) + 2G/(3ε)  +  ln|M|/η + η(εT + √(2εTL) + 2L/3)/ε²

        The three parts come from Azuma's, Freedman's and Bernstein's inequalities.
        """
        epsilon, eta, size = self.epsilon(epoch), self.eta(epoch), len(self.grid)
        queries, noise = epsilon * rounds, 0.0
        if risk is not None:
            once, each = math.log(3 / risk), math.log(3 * size / risk)
            queries += math.sqrt(2 * epsilon * rounds * once) + 2 * once / 3
            noise = math.sqrt(2 * rounds * each / epsilon) + 2 * each / (3 * epsilon)
            noise += math.sqrt(rounds * once / 2)
        learning = math.log(size) / eta + eta * queries / epsilon**2 if size > 1 else 0.0
        return epsilon * rounds + learning + noise

    @cached_property
    def _grid(self) -> Array:
        return np.array(self.grid)

    def _epoch_of(self, round_: int) -> int:
        """The epoch of a round. Epoch e starts at round horizon × (2^e − 1)."""
        return (round_ // self.horizon + 1).bit_length() - 1

    def _epochs(self, first: int, count: int) -> list[tuple[int, int]]:
        """Each epoch that these rounds touch, with how many of them are in it."""
        parts, stop = [], first + count
        while first < stop:
            epoch = self._epoch_of(first)
            end = min(self.horizon * (2 ** (epoch + 1) - 1), stop)
            parts.append((epoch, end - first))
            first = end
        return parts


def even_grid(size: int) -> tuple[float, ...]:
    """So many evenly spaced thresholds, from 0 to 1."""
    return tuple((np.arange(size) / (size - 1)).tolist())


def dense_grid() -> tuple[float, ...]:
    """21 thresholds that crowd towards 1, where an overconfident network's misses are."""
    return (0.1, 0.25, *(1 - np.geomspace(0.5, 1e-8, 18)).tolist(), 1.0)
