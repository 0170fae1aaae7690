"""What the learners share: the protocol of a round.

A label's score is 1 − its probability, and the set at a threshold holds every label whose score
is at most that. The threshold is fixed first; then a coin says whether the set is given out or
the label is queried. A learner is given a score only for a queried round.
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from demur.core.arithmetic import Array

EVERYTHING, NOTHING = 1.0, -1.0

State = TypeVar("State")


class Learner(ABC, Generic[State]):
    """Settings and pure functions. Rounds are counted from 0."""

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def restored(self, saved: list[Any]) -> State:
        """The state whose fields went through JSON."""

    @abstractmethod
    def query_rates(self, first: int, count: int) -> Array: ...

    @abstractmethod
    def thresholds(self, state: State, first: int, draws: Array) -> Array | float:
        """The threshold of each round from `first`, given one uniform draw for each."""

    @abstractmethod
    def learn(self, state: State, round_: int, score: float, threshold: float) -> State:
        """After the label of a queried round, with the threshold that the round had."""


def sets_at(probabilities: Array, thresholds: Array) -> Array:
    members: Array = 1 - probabilities <= thresholds[:, None]
    return members
