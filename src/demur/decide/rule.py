"""What every rule is, and what it promises."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import Literal

import numpy as np

from demur.core.arithmetic import Array, rounded_to
from demur.core.predictions import Categories, Kind, Predictions
from demur.words import printable

SAME_SOURCE = "New rows come from the same distribution as the fitting rows, independently."
WEIGHTED = "The weights are right. Under uneven weights the guarantee is approximate."
WHOLE_POPULATION = "The fitting rows are the whole population."


@dataclass(frozen=True)
class Guarantee:
    """A claim, the chance that the fitting rows did not mislead it, and what it assumes.

    `confidence` is None for a claim that holds on average over fits, or exactly.
    """

    claim: str
    assumes: str
    confidence: float | None = None

    def __str__(self) -> str:
        sure = "" if self.confidence is None else f" Confidence: {100 * self.confidence:g}%."
        return printable(f"{self.claim}{sure} Assumes: {self.assumes}")


@dataclass(frozen=True)
class Cases:
    """Calibrated rows. `draws` has one number from [0, 1) for each, for a randomised rule."""

    probability: Array
    groups: Mapping[str, Categories]
    draws: Array | None = None
    precision: str = "float64"

    def __len__(self) -> int:
        return len(self.probability)

    def top_class(self, threshold: float = 0.5) -> Array:
        if self.probability.ndim == 2:
            top: Array = self.probability.argmax(axis=1)
            return top
        cut = min(threshold, rounded_to(Fraction(threshold), self.precision))
        return (self.probability >= cut).astype(np.intp)


@dataclass(frozen=True)
class Decided:
    """Each row's class by its index; and, if the rule gives them, who abstains and the sets."""

    choice: Array
    abstain: Array | None = None
    sets: Array | None = None


def set_sizes(sets: Array) -> Array:
    """Several times as fast as a sum in 64 bits, on many classes."""
    sizes: Array = np.einsum("ij->i", sets.view(np.uint8), dtype=np.int32).astype(np.intp)
    return sizes


class Rule(ABC):
    """Fitted thresholds. Its fields are what the policy file holds."""

    kind: str

    @abstractmethod
    def decide(self, cases: Cases) -> Decided: ...

    @abstractmethod
    def describe(self) -> str: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """The group columns that it reads."""
        return ()

    def unseen_groups(self, groups: Mapping[str, Categories]) -> list[tuple[str, ...]]:
        """The combinations of its columns' names that it has no thresholds for."""
        return []

    @property
    def is_randomised(self) -> bool:
        return False


def decide_rows(rule: Rule, calibrated: Predictions, draws: Array | None) -> Decided:
    """With several classes, it goes a block of rows at a time."""
    if calibrated.kind is not Kind.CLASSES:
        return rule.decide(Cases(calibrated.score, calibrated.groups, draws, calibrated.precision))

    def decided(block: Array, rows: Array) -> list[Array]:
        groups = {name: calibrated.groups[name].take(rows) for name in rule.columns}
        own = None if draws is None else draws[rows]
        found = rule.decide(Cases(block, groups, own, calibrated.precision))
        return [part for part in (found.choice, found.abstain, found.sets) if part is not None]

    choice, *more = calibrated.by_class.per_row(decided, np.arange(len(calibrated)))
    by_axes = {part.ndim: part for part in more}
    return Decided(choice, abstain=by_axes.get(1), sets=by_axes.get(2))


@dataclass(frozen=True)
class FittedRule:
    rule: Rule
    guarantee: Guarantee
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class AnswerAll(Rule):
    kind: Literal["answer"] = "answer"
    threshold: float = 0.5

    def decide(self, cases: Cases) -> Decided:
        return Decided(cases.top_class(self.threshold))

    def describe(self) -> str:
        if self.threshold == 0.5:
            return "Every row is answered, with its most probable class."
        return f"Every row is answered, as the event from a probability of {self.threshold:g}."


def uneven_weights_note(rows: Predictions, population: bool) -> tuple[str, ...]:
    """Goes with a note of too few rows, which under weights are counted in the largest weight."""
    if rows.weight is None or population:
        return ()
    return (
        f"Uneven weights are part of the cause: the rows weigh as much as "
        f"{rows.mass.sum() / rows.weight.max():,.1f} of the heaviest, and only that counts. Cap "
        "the largest weights.",
    )


def assumptions(*, weighted: bool, population: bool) -> str:
    return (
        WHOLE_POPULATION if population else f"{SAME_SOURCE} {WEIGHTED}" if weighted else SAME_SOURCE
    )


def conformal_quantile(
    scores: Array, count: Array, weight: Array | None, level: Fraction, *, population: bool = False
) -> float | None:
    """The ⌈(n + 1) · level⌉-th smallest score, or None if there are fewer than that.

    Under weights, the new row is allowed the largest weight seen. A population has no new row.
    """
    if not len(scores):
        return None
    order = np.argsort(scores)
    if weight is None:
        reached = np.cumsum(count[order])
        needed = float(ceil((round(reached[-1]) + (not population)) * level))
    else:
        reached = np.cumsum((count * weight)[order])
        needed = float(level) * (reached[-1] + (0 if population else weight.max())) * (1 - 1e-12)
    place = np.searchsorted(reached, needed)
    return float(scores[order[place]]) if place < len(scores) else None
