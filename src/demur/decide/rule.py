"""What every rule must give, the plain rule that answers every row, and what rules share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil
from typing import ClassVar, Literal

import numpy as np

from demur.core import sql
from demur.core.arithmetic import Array, floats, rounded_to
from demur.core.estimate import Estimate
from demur.core.predictions import Categories, Kind, Predictions
from demur.decide.shares import Shares, Trial
from demur.words import printable

NOT_ONE_VALUE = (
    "This policy gives sets or draws at random, which one SQL value cannot hold. "
    "Take its probability with --sql alone, or use demur apply."
)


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
    """Calibrated rows. `draws` has one number from [0, 1) for each, for a randomised rule.

    If `is_top_label`, the probability is that the model's own answer is right. That answer stands,
    and counts as the class 1.
    """

    probability: Array
    groups: Mapping[str, Categories]
    draws: Array | None = None
    precision: str = "float64"
    is_top_label: bool = False

    def __len__(self) -> int:
        return len(self.probability)

    def top_class(self, threshold: float = 0.5) -> Array:
        """Each row's most probable class; for one score, whether it reaches the threshold."""
        if self.is_top_label:
            return np.ones(len(self), dtype=np.intp)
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
    """The classes in each set, counted in 32 bits, which is several times as fast as in 64."""
    sizes: Array = np.einsum("ij->i", sets.view(np.uint8), dtype=np.int32).astype(np.intp)
    return sizes


@dataclass(frozen=True)
class InMonitor:
    """What a monitor does with a rule. One that `keeps` no goal is applied as it was fitted.

    Attributes:
        keeps: The goal whose cutoffs the monitor goes on moving; for sets, perhaps `per_class`.
        answers_top_class: If so, its accuracy at the fit is the alarm's baseline.
        threshold: The probability from which an answer is the event.
        cutoffs: Where those cutoffs start: the least probability that passes, for each group and
            for everyone, as the group (). There is one, or one for each class.
        levels: The floors that the rule holds itself, by the names of their goals.
        hands_over_more: A row that only a moved cutoff flags goes to a person, and is not selected.
    """

    keeps: Literal["coverage", "max_error", "min_recall"] | None
    answers_top_class: bool
    threshold: float = 0.5
    per_class: bool = False
    cutoffs: Mapping[tuple[str, ...], Sequence[float]] = field(default_factory=dict)
    levels: Mapping[str, float] = field(default_factory=dict)
    hands_over_more: bool = False


class Rule(ABC):
    """Fitted thresholds. Its fields are what the policy file holds.

    Attributes:
        titles: What its figures are called, but for those that an audit has too.
        compared: The rates whose largest gap between groups the report gives.
        class_figures: The figures that the report gives for the rows of each true class.
        seeks_accuracy: If not, the report's charts are of its own figures in place of that.
        added_fields: Those that version 1 of the file lacks. At their defaults they are left out.
    """

    kind: str
    titles: ClassVar[Mapping[str, str]] = {}
    compared: ClassVar[tuple[str, ...]] = ()
    class_figures: ClassVar[tuple[str, ...]] = ("accuracy",)
    seeks_accuracy: ClassVar[bool] = True
    added_fields: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def decide(self, cases: Cases) -> Decided:
        """What it makes of each calibrated row."""

    @abstractmethod
    def describe(self) -> str:
        """What it does, in a sentence for the report."""

    @abstractmethod
    def sql(self, row: sql.Row, probability: str) -> str:
        """The row's decision as SQL. Raises a DemurError that says why, if there is none."""

    @abstractmethod
    def shares_before(self, trial: Trial) -> Shares:
        """Its figures for the model alone, to compare with. Never asked of a rating."""

    @abstractmethod
    def shares_after(self, trial: Trial) -> Shares:
        """Its figures, `accuracy` among them."""

    @property
    @abstractmethod
    def tables(self) -> tuple[tuple[str, ...], ...]:
        """The figures that are shown for each group, by table."""

    @property
    @abstractmethod
    def in_monitor(self) -> InMonitor:
        """What a monitor does with it."""

    def remarks(self, figures: Mapping[str, Estimate]) -> list[str]:
        """Sentences that help to read its figures."""
        return []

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

    @property
    def unused_fields(self) -> list[str]:
        return [n for n in self.added_fields if getattr(self, n) == getattr(type(self), n)]

    @property
    def version(self) -> int:
        """The first version of the policy file that can hold it."""
        return 1 if len(self.unused_fields) == len(self.added_fields) else 2

    @property
    def without_abstaining(self) -> "Rule":
        """The rule for a caller who must have one class for every row."""
        return self

    @property
    def edges(self) -> list[tuple[tuple[str, ...], float]]:
        """Scores at which its decision changes, each with its group, for the file's checks."""
        return []


def remark_on_before(figures: Mapping[str, Estimate]) -> list[str]:
    """What a rule's figures are compared with. A rating makes no decision, and has no before."""
    if "changed" not in figures:
        return []
    return ["Before the policy, every row is answered, as the event from a score of 0.5."]


def decide_rows(rule: Rule, calibrated: Predictions, draws: Array | None) -> Decided:
    """The rule's decisions on the rows; with several classes, a block of rows at a time."""
    if calibrated.kind is not Kind.CLASSES:
        given = floats(calibrated.score), calibrated.groups, draws, calibrated.precision
        return rule.decide(Cases(*given, is_top_label=calibrated.kind is Kind.TOP_LABEL))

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
    """A rule, with what its user should be told."""

    rule: Rule
    guarantee: Guarantee
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class AnswerAll(Rule):
    """Answers every row: with its most probable class, or as the event from the `threshold`."""

    kind: Literal["answer"] = "answer"
    threshold: float = 0.5

    tables = (("selection_rate", "tpr", "fpr"),)

    @property
    def in_monitor(self) -> InMonitor:
        return InMonitor(None, self.threshold == 0.5, self.threshold)

    def decide(self, cases: Cases) -> Decided:
        return Decided(cases.top_class(self.threshold))

    def describe(self) -> str:
        if self.threshold == 0.5:
            return "Every row is answered, with its most probable class."
        return f"Every row is answered, as the event from a probability of {self.threshold:g}."

    def sql(self, row: sql.Row, probability: str) -> str:
        return row.class_from(probability, self.threshold)

    def shares_before(self, trial: Trial) -> Shares:
        choice = trial.old_choice(self.threshold)
        return trial.accuracy(choice) | trial.selection(choice)

    def shares_after(self, trial: Trial) -> Shares:
        choice = trial.top["after"] if trial.top else decide_rows(self, trial.after, None).choice
        changed = trial.changed(choice, self.threshold)
        return trial.accuracy(choice) | changed | trial.selection(choice)


def conformal_quantile(
    scores: Array, count: Array, weight: Array | None, level: Fraction, new: float
) -> float | None:
    """The ⌈(n + 1) · level⌉-th smallest score, or None if there are fewer than that.

    A new score is at most this with a chance of at least `level` (Vovk, Gammerman and Shafer,
    2005). `new` is the mass allowed for it in place of the 1: that of the heaviest row or
    cluster, or in a population 0.
    """
    if not len(scores):
        return None
    order = np.argsort(scores)
    if weight is None:
        reached = np.cumsum(count[order])
        needed = float(ceil((round(reached[-1]) + round(new)) * level))
    else:
        reached = np.cumsum((count * weight)[order])
        needed = float(level) * (reached[-1] + new) * (1 - 1e-12)
    place = np.searchsorted(reached, needed)
    return float(scores[order[place]]) if place < len(scores) else None
