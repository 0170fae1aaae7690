"""A batch of rows that has passed validation, and the links between logits and probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from demur.core.arithmetic import Array, floats, is_exact
from demur.core.matrix import Matrix

# The label of a row whose true class has no column. No answer is right for it.
OUTSIDE = -1
# A condensed row stands for a span of scores. It has one end as its value, and this extra.
OTHER_END = "other end"


class Kind(StrEnum):
    """What the model gave for each row."""

    PROBABILITY = "probability"
    RATING = "rating"
    DECISION = "decision"
    CLASSES = "classes"
    TOP_LABEL = "top_label"
    CLASS_DECISION = "class_decision"

    @property
    def is_binary(self) -> bool:
        return self in (Kind.PROBABILITY, Kind.RATING, Kind.DECISION)

    @property
    def has_probabilities(self) -> bool:
        return self in (Kind.PROBABILITY, Kind.CLASSES, Kind.TOP_LABEL)


@dataclass(frozen=True)
class Categories:
    """A column of names, as an index into the distinct ones. An empty cell has the name ''."""

    codes: Array
    names: tuple[str, ...]

    def take(self, rows: Array | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def without_unused(self) -> "Categories":
        is_used = np.bincount(self.codes, minlength=len(self.names)) > 0
        names = tuple(name for name, used in zip(self.names, is_used, strict=True) if used)
        return Categories((np.cumsum(is_used) - 1)[self.codes], names)


@dataclass(frozen=True)
class Feature(Categories):
    """A column of names. `numbers` has what each name spells, or NaN where it is no number."""

    numbers: Array

    @property
    def is_numeric(self) -> bool:
        """Whether every name that is filled in is a number, and there are more than two."""
        is_number = ~np.isnan(self.numbers)
        return is_number.sum() > 2 and all(
            ok or not n for n, ok in zip(self.names, is_number, strict=True)
        )


@dataclass(frozen=True)
class Predictions:
    """Rows that need no further checks. Numbers are floats, or fractions in a population.

    `given` holds what the model gave, with one column per class for `Kind.CLASSES`. `label` is
    the class's index (or `OUTSIDE`) for that kind, whether the top label is right for
    `Kind.TOP_LABEL`, and otherwise the outcome, from 0 to 1. `precision` is the float type that
    the values came in.

    `extras` has every further column, by its role. Those named in `incidental`, such as a text to
    show, do not make two rows different. If it `is_condensed`, a count is of rows that were only
    alike.
    """

    kind: Kind
    given: Array | Matrix
    label: Array | None = None
    is_logit: bool = False
    weight: Array | None = None
    count: Array | None = None
    groups: Mapping[str, Categories] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    precision: str = "float64"
    ids: Categories | None = None
    features: Mapping[str, Feature] = field(default_factory=dict)
    baseline: Array | None = None
    extras: Mapping[str, Array | Categories] = field(default_factory=dict)
    incidental: frozenset[str] = frozenset()
    is_condensed: bool = False

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def values(self) -> Array:
        """What the model gave, as one array. Work on many classes goes through `matrix`."""
        return self.given.whole() if isinstance(self.given, Matrix) else self.given

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix.of(self.given)

    @property
    def by_class(self) -> Matrix:
        """One probability for each class, also where there is a single score."""
        if self.kind is not Kind.CLASSES:
            return Matrix.of(by_class(floats(self.score)))
        return self.matrix.then(softmax if self.is_logit else floats)

    @cached_property
    def score(self) -> Array:
        """The values, with logits turned into probabilities."""
        if not self.is_logit:
            return self.values
        return self.by_class.whole() if self.kind is Kind.CLASSES else sigmoid(self.values)

    @property
    def is_exact(self) -> bool:
        """Whether these are a population's rows, which hold fractions."""
        parts = (self.given, self.label, self.weight, self.count)
        return any(isinstance(part, np.ndarray) and is_exact(part) for part in parts)

    @property
    def counts(self) -> Array:
        if self.count is not None:
            return self.count
        return np.full(len(self), Fraction(1)) if self.is_exact else np.ones(len(self))

    @property
    def mass(self) -> Array:
        """Each row's weight times its count."""
        return self.counts if self.weight is None else self.counts * self.weight

    @property
    def squares(self) -> Array:
        """The sum of squared weights over each row's repeats."""
        return self.mass if self.weight is None else self.mass * self.weight

    @property
    def unit(self) -> float:
        """The weight of one effective row, Σw² / Σw: the mass over Kish's effective sample size."""
        return float(self.squares.sum() / self.mass.sum())

    @property
    def total_count(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def outcome(self) -> Array:
        """The label, for work that the reader has already refused to do without one."""
        assert self.label is not None
        return self.label

    @property
    def is_outside(self) -> Array:
        """Which rows have a label that is none of the classes."""
        marks: Array = self.outcome == OUTSIDE
        return marks

    def with_probabilities(self, probability: Array | Matrix) -> "Predictions":
        kind = Kind.CLASSES if self.kind is Kind.CLASSES else Kind.PROBABILITY
        return replace(self, kind=kind, given=probability, is_logit=False, precision="float64")

    def take(self, rows: Array | slice) -> "Predictions":
        return replace(
            self,
            given=self.given[rows],
            label=None if self.label is None else self.label[rows],
            weight=None if self.weight is None else self.weight[rows],
            count=None if self.count is None else self.count[rows],
            groups={name: column.take(rows) for name, column in self.groups.items()},
            ids=None if self.ids is None else self.ids.take(rows),
            features={name: column.take(rows) for name, column in self.features.items()},
            baseline=None if self.baseline is None else self.baseline[rows],
            extras={
                role: column.take(rows) if isinstance(column, Categories) else column[rows]
                for role, column in self.extras.items()
            },
        )


def sigmoid(logits: Array) -> Array:
    """The probability 1 / (1 + exp(−z)) of each log-odds z."""
    with np.errstate(over="ignore"):
        return floats(1 / (1 + np.exp(-floats(logits))))


def logit(probabilities: Array) -> Array:
    """The log-odds ln(p / (1 − p)) of each probability p."""
    with np.errstate(divide="ignore"):
        return floats(np.log(probabilities / (1 - probabilities)))


def by_class(probability: Array) -> Array:
    """One column for each class, also where there is a single score."""
    return probability if probability.ndim == 2 else np.stack([1 - probability, probability], 1)


def softmax(logits: Array) -> Array:
    """exp(z) / Σ exp(z) over each row, shifted by its largest z so that nothing overflows."""
    odds = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return floats(odds)


def log_sum_exp(logits: Array) -> Array:
    """ln Σ exp over each row; −∞ for a row of impossible classes."""
    top = floats(logits.max(axis=1))
    top[np.isinf(top)] = 0
    with np.errstate(divide="ignore"):
        return floats(top + np.log(np.exp(logits - top[:, None]).sum(axis=1)))
