"""Adaptive conformal inference (ACI) over a window of the labelled rounds.

It is `--method aci`, and with fewer labels the tracker of a state file of format 1.

The threshold is a quantile of the last scores seen, at a miss level a that starts at
α = 1 − coverage and moves by γ(α − missed) after each label. The level is never clipped: below
0 the set is everything and above 1 it is nothing, which is what bounds it.

Over n prompt labels of any stream, the miss rate is then within (max(α, 1 − α) + γ)/(γn) of α.
See Gibbs and Candès (2021), "Adaptive conformal inference under distribution shift".
"""

from bisect import bisect_left, insort_left
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from demur.core.arithmetic import Array
from demur.monitor.learners.base import EVERYTHING, NOTHING, Learner

STEP = Fraction(1, 100)
# A short window follows a shift sooner, but it must hold some misses to place the threshold.
LEAST_WINDOW, MISSES_IN_WINDOW = 200, 10


class WindowState(NamedTuple):
    """The window's scores, oldest first and sorted, and the counts of all labels and misses.

    The level a = α + γ(α · labels − misses) follows from the counts, so it gathers no rounding.
    The lists are copied, never changed.
    """

    recent: list[float]
    ranked: list[float]
    labels: int
    misses: int


@dataclass(frozen=True)
class Window(Learner[WindowState]):
    """The window's settings. `step` is γ, and `window` overrides how many scores are kept."""

    coverage: Fraction
    query_rate: float
    step: Fraction = STEP
    window: int | None = None

    def start(self) -> WindowState:
        return WindowState([], [], 0, 0)

    def restored(self, saved: list[Any]) -> WindowState:
        recent, ranked, labels, misses = saved
        return WindowState(list(recent), list(ranked), labels, misses)

    def query_rates(self, first: int, count: int) -> Array:
        return np.full(count, self.query_rate)

    def thresholds(self, state: WindowState, first: int, draws: Array) -> float:
        """The ⌈(n + 1)(1 − a)⌉-th smallest of the n scores kept."""
        whole, start, per_label, per_miss = self._in_whole_numbers
        size = len(state.ranked)
        covered = start - per_label * state.labels + per_miss * state.misses
        rank = -(-(size + 1) * covered // whole)
        return EVERYTHING if rank > size else NOTHING if rank < 1 else state.ranked[rank - 1]

    def learn(self, state: WindowState, round_: int, score: float, threshold: float) -> WindowState:
        """Adds the score to the window, in place of the oldest once it is full, and counts it."""
        recent, ranked = [*state.recent, score], state.ranked.copy()
        if len(recent) > self._kept:
            del ranked[bisect_left(ranked, recent.pop(0))]
        insort_left(ranked, score)
        return WindowState(recent, ranked, state.labels + 1, state.misses + (score > threshold))

    @cached_property
    def _kept(self) -> int:
        return self.window or max(LEAST_WINDOW, MISSES_IN_WINDOW // (1 - self.coverage))

    @cached_property
    def _in_whole_numbers(self) -> tuple[int, ...]:
        """1, 1 − α, γα and γ, times a common denominator, so that the rank is exact and quick."""
        whole = self.coverage.denominator * self.step.denominator
        parts = (1, self.coverage, self.step * (1 - self.coverage), self.step)
        return tuple(int(part * whole) for part in parts)
