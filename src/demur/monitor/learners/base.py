"""What a learner of one threshold is, as OCPQ and ACI are, and how that makes a set.

A label's score is 1 − its probability, and the set at a threshold holds every label whose score
is at most that. The threshold is fixed first; then a coin says whether the set is given out or
the label is queried. A learner is given a score only for a queried round.

These are the least ambiguous sets of Sadinle, Lei and Wasserman (2019).
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from demur.core.arithmetic import Array

# The thresholds whose sets hold every class, and none.
EVERYTHING, NOTHING = 1.0, -1.0

LearnerState = TypeVar("LearnerState")


class Learner(ABC, Generic[LearnerState]):
    """A way to choose thresholds: settings, and pure functions of a state. Rounds count from 0."""

    @abstractmethod
    def start(self) -> LearnerState:
        """The state before any label."""

    @abstractmethod
    def restored(self, saved: list[Any]) -> LearnerState:
        """The state whose fields went through JSON."""

    @abstractmethod
    def query_rates(self, first: int, count: int) -> Array:
        """The chance that each of `count` rounds from `first` is queried. It never rises."""

    @abstractmethod
    def thresholds(self, state: LearnerState, first: int, draws: Array) -> Array | float:
        """The threshold of each round from `first`, given one uniform draw for each."""

    @abstractmethod
    def learn(
        self, state: LearnerState, round_: int, score: float, threshold: float
    ) -> LearnerState:
        """The state after the label of a queried round, given the threshold that the round had."""


def sets_at(probabilities: Array, thresholds: Array) -> Array:
    """Each row's set, as a mask: class k is in it if 1 − p_k is at most the row's threshold."""
    members: Array = 1 - probabilities <= thresholds[:, None]
    return members
