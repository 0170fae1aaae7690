"""What every calibrator is, and the floor that gives certain scores a logit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from demur.core import words
from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions, logit, sigmoid

_HIGHEST_FLOOR = 0.01
SMALLEST_GAP = 2.0**-53
SMALLEST_PROBABILITY = 1e-300


class NoOptimumError(DemurError):
    """These rows give the method no finite best fit."""


class Calibrator(ABC):
    """A fitted map of probabilities. Its fields are what the policy file holds."""

    kind: str

    @abstractmethod
    def apply(self, rows: Predictions) -> Array:
        """A probability for each row, or for each row and class."""

    @abstractmethod
    def describe(self) -> str: ...

    def fallbacks(self, rows: Predictions) -> int:
        """How many of these rows it has nothing to say of, and leaves as they are."""
        return 0

    @property
    def features(self) -> tuple[str, ...]:
        """The feature columns that it reads."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The group columns that it reads."""
        return ()


@dataclass(frozen=True)
class Fitted:
    """A calibrator, with what its user should be told."""

    calibrator: Calibrator
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Floor:
    """Probabilities are kept at least `low` above 0 and `high` below 1."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not (0 < self.low < 0.5 and SMALLEST_GAP <= self.high < 0.5):
            raise ValueError("a floor must be above 0 and below 1/2")

    @classmethod
    def of(cls, rows: Predictions) -> "Floor":
        """Half the distance of the nearest uncertain score, which keeps the scores' order.

        On a side with no certain score, the floor is too low to move any ordinary one.
        """
        score = floats(rows.score)

        def side(distance: Array, least: float) -> float:
            ceiling = _HIGHEST_FLOOR if (distance == 0).any() else SMALLEST_GAP
            return max(min(float(distance.min(where=distance > 0, initial=1)) / 2, ceiling), least)

        high = side(1 - score, SMALLEST_GAP) if score.ndim == 1 else SMALLEST_GAP
        return cls(side(score, SMALLEST_PROBABILITY), high)

    def clipped(self, score: Array) -> Array:
        return floats(np.clip(floats(score), self.low, 1 - self.high))

    def notes(self, rows: Predictions) -> tuple[str, ...]:
        score = floats(rows.score).reshape(len(rows), -1)
        ends = [(0, f"{self.low:.3g}"), (1, f"1 - {self.high:.3g}")][: 1 + (rows.score.ndim == 1)]
        return tuple(
            f"{words.counted(count, 'row')} had a probability of exactly {end}, which has no "
            f"logit. The policy moves it to {floor}."
            for end, floor in ends
            if (count := float(floats(rows.counts)[(score == end).any(axis=1)].sum()))
        )


@dataclass(frozen=True, kw_only=True)
class Identity(Calibrator):
    kind: Literal["none"] = "none"
    floor: Floor | None = None

    def apply(self, rows: Predictions) -> Array:
        if self.floor is None:
            return floats(rows.score)
        clipped = self.floor.clipped(rows.score)
        return clipped if clipped.ndim == 1 else clipped / clipped.sum(axis=1, keepdims=True)

    def describe(self) -> str:
        return "The model's probabilities are kept as they are."


def floor_for(rows: Predictions) -> Floor | None:
    """Logits and ratings need none."""
    return None if rows.is_logit or rows.kind is Kind.RATING else Floor.of(rows)


def logits_of(rows: Predictions, floor: Floor | None) -> Array:
    """The rows on the scale that logistic methods work on. A rating is taken as it is."""
    if rows.is_logit or rows.kind is Kind.RATING:
        return floats(rows.values)
    score = floats(rows.values) if floor is None else floor.clipped(rows.values)
    with np.errstate(divide="ignore"):
        return logit(score) if score.ndim == 1 else floats(np.log(score))


def uncertain_sigmoid(logits: Array) -> Array:
    """The probability, which rounding may not turn into 0 or 1 unless the logit is infinite."""
    probability = sigmoid(logits)
    kept = np.clip(probability, SMALLEST_PROBABILITY, 1 - SMALLEST_GAP)
    return np.where(np.isinf(logits), probability, kept)
