"""What every calibrator must give, the one that changes nothing, and the floor that gives a
score of exactly 0 or 1 a logit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from demur.core import sql
from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.estimate import Estimate
from demur.core.matrix import Matrix
from demur.core.predictions import Kind, Predictions, logit, sigmoid

if TYPE_CHECKING:
    from demur.metrics.variance import Sample

_HIGHEST_FLOOR = 0.01
SMALLEST_GAP = 2.0**-53
SMALLEST_PROBABILITY = 1e-300


class NoOptimumError(DemurError):
    """These rows give the method no finite best fit."""


class Calibrator(ABC):
    """A fitted map of probabilities. Its fields are what the policy file holds.

    If it `keeps_precision`, a threshold is compared as the input's own float type would store it.
    `version` is the first of the policy file that can hold it.
    """

    kind: str
    keeps_precision: ClassVar[bool] = False
    keeps_top_class: ClassVar[bool] = False
    version: ClassVar[int] = 1

    @abstractmethod
    def apply(self, rows: Predictions) -> Array:
        """A probability for each row, or for each row and class."""

    def calibrated(self, rows: Predictions) -> Predictions:
        """The rows with their new probabilities, which may be worked out only as they are used."""
        found = rows.with_probabilities(self.apply(rows))
        return replace(found, kind=rows.kind) if rows.kind is Kind.TOP_LABEL else found

    @abstractmethod
    def describe(self) -> str:
        """What it does, in a sentence for the report."""

    @abstractmethod
    def sql(self, row: sql.Row) -> str:
        """The row's probability as SQL. Raises a DemurError that says why, if there is none."""

    def remarks(self, figures: Mapping[str, float], confidence_level: float | None) -> list[str]:
        """Sentences on the figures that its fit's `measure` gave."""
        return []

    def fallbacks(self, rows: Predictions) -> int:
        """How many of these rows it has nothing to say of, and leaves as they are."""
        return 0

    @property
    def is_idle(self) -> bool:
        """Whether it moves no probability by more than a rounding."""
        return False

    @property
    def knots(self) -> tuple[float, ...]:
        """The scores at which it bends, if any. A policy file's checks spread over them."""
        return ()

    @property
    def features(self) -> tuple[str, ...]:
        """The feature columns that it reads."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The group columns that it reads."""
        return ()


@dataclass(frozen=True)
class TracePart:
    """A trace as it is shown. Each of the `tables` is a header and its rows."""

    heading: str
    opening: str
    tables: list[tuple[list[str], Sequence[Sequence[str | Estimate]]]]
    closing: str


class Trace(ABC):
    """The steps of a fit. Its fields are what `Policy.trace` holds."""

    @abstractmethod
    def parts(self) -> list[TracePart]:
        """The steps, laid out for the report."""


@dataclass(frozen=True)
class FitOptions:
    """How to fit. Given `caution`, the rows' design, the fit must never give exactly 0 or 1."""

    caution: "Sample | None" = None
    trace: bool = False


@dataclass(frozen=True)
class Fitted:
    """A calibrator, with what its user should be told and what the report needs to judge it.

    Attributes:
        shortcut: The fit to the same rows under other counts, if that needs no new search.
        refit: The same by any means. A fit without it is not cross-validated.
        measure: Figures of its own, from held-out rows before and after it.
        candidates: The log loss of each method that auto compared, of which it took `chosen`.
    """

    calibrator: Calibrator
    notes: tuple[str, ...] = ()
    trace: Trace | None = None
    shortcut: Callable[[Array], Calibrator | None] = lambda _: None
    refit: Callable[[Array], Calibrator] | None = None
    measure: Callable[[Predictions, Predictions], Mapping[str, float]] = lambda *_: {}
    candidates: Mapping[str, float | None] | None = None
    chosen: str | None = None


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
        """The floor at half the distance of the nearest uncertain score, which keeps the order.

        On a side with no certain score, the floor is too low to move any ordinary one.
        """

        def side(distance: Matrix) -> float:
            least, least_above_zero = _least(distance)
            ceiling = _HIGHEST_FLOOR if (least == 0).any() else SMALLEST_GAP
            return max(min(float(least_above_zero.min()) / 2, ceiling), SMALLEST_PROBABILITY)

        sides = [side(distance) for distance in _distances(rows)]
        return cls(sides[0], max([SMALLEST_GAP, *sides[1:]]))

    def clipped(self, score: Array) -> Array:
        return floats(np.clip(floats(score), self.low, 1 - self.high))

    def clipped_sql(self, score: str) -> str:
        low, high = sql.number(self.low), f"(1 - {sql.number(self.high)})"
        return sql.case([(f"{score} < {low}", low), (f"{score} > {high}", high)], score)

    def notes(self, rows: Predictions) -> tuple[str, ...]:
        """What to tell the user of the rows that it moves."""
        ends = [(0, f"{self.low:.3g}"), (1, f"1 - {self.high:.3g}")]
        return tuple(
            f"Of the calibrator's rows, {count:,.0f} had a probability of exactly {end}, which "
            f"has no logit. The policy moves it to {floor}."
            for (end, floor), distance in zip(ends, _distances(rows), strict=False)
            if (count := float(floats(rows.counts)[_least(distance)[0] == 0].sum()))
        )


def _distances(rows: Predictions) -> list[Matrix]:
    """The distances of the probabilities from 0; and, for a single score, from 1."""
    if rows.kind is Kind.CLASSES:
        return [rows.by_class]
    score = floats(rows.score)[:, None]
    return [Matrix.of(score), Matrix.of(1 - score)]


def _least(distance: Matrix) -> list[Array]:
    """Each row's least entry, and its least above zero."""

    def least(block: Array) -> list[Array]:
        lowest = block.min(axis=1)
        return [lowest, lowest if lowest.all() else np.where(block > 0, block, 1).min(axis=1)]

    return distance.per_row(least)


@dataclass(frozen=True, kw_only=True)
class Identity(Calibrator):
    """Keeps the probabilities as they are, but for a `floor`."""

    kind: Literal["none"] = "none"
    floor: Floor | None = None

    keeps_precision = True
    keeps_top_class = True

    @property
    def is_idle(self) -> bool:
        return self.floor is None or max(self.floor.low, self.floor.high) <= SMALLEST_GAP

    def apply(self, rows: Predictions) -> Array:
        if rows.kind is Kind.CLASSES:
            return floats(self.calibrated(rows).score)
        return floats(rows.score) if self.floor is None else self.floor.clipped(rows.score)

    def calibrated(self, rows: Predictions) -> Predictions:
        floor = self.floor
        if rows.kind is not Kind.CLASSES:
            return super().calibrated(rows)
        if floor is None:
            given = rows.matrix.then(floats) if rows.is_exact else rows.given
            return replace(rows, given=given, precision="float64")

        def lifted(block: Array) -> Array:
            clipped = floor.clipped(block)
            return floats(clipped / clipped.sum(axis=1, keepdims=True))

        return rows.with_probabilities(rows.by_class.then(lifted))

    def describe(self) -> str:
        but = "" if self.floor is None else ", but never exactly 0 or 1"
        return f"The model's probabilities are kept as they are{but}."

    def sql(self, row: sql.Row) -> str:
        return row.score if self.floor is None else self.floor.clipped_sql(row.score)


def fit_identity(rows: Predictions, options: FitOptions) -> Fitted:
    """Learns nothing but a floor, and that only if asked for caution."""
    is_needed = options.caution is not None and (rows.kind is not Kind.CLASSES or _has_zeros(rows))
    floor = Floor.of(rows) if is_needed else None
    return Fitted(Identity(floor=floor), floor.notes(rows) if floor else ())


def _has_zeros(rows: Predictions) -> bool:
    """Whether some class has a probability of exactly 0."""
    return not _least(rows.by_class)[0].all()


def floor_for(rows: Predictions) -> Floor | None:
    """The floor that these rows need to have logits. Logits and ratings need none."""
    return None if rows.is_logit or rows.kind is Kind.RATING else Floor.of(rows)


def logits_of(rows: Predictions, floor: Floor | None) -> Array:
    """The rows on the scale that logistic methods work on. A rating is taken as it is."""
    if rows.is_logit or rows.kind is Kind.RATING:
        return floats(rows.values)
    return logit(floats(rows.values) if floor is None else floor.clipped(rows.values))


def logit_sql(row: sql.Row, floor: Floor | None) -> str:
    """`logits_of` as SQL. Only a probability has a floor; a logit or a rating is used as it is."""
    return row.given if floor is None else sql.logit(floor.clipped_sql(row.given))


def class_logits(rows: Predictions, floor: Floor | None) -> Matrix:
    """A logit for each row and class: the model's own, or the logarithm of its probability."""

    def logarithms(block: Array) -> Array:
        with np.errstate(divide="ignore"):
            return floats(np.log(floats(block) if floor is None else floor.clipped(block)))

    return rows.matrix if rows.is_logit else rows.matrix.then(logarithms)


def uncertain_sigmoid(logits: Array) -> Array:
    """The probability, which rounding may not turn into 0 or 1 unless the logit is infinite."""
    probability = sigmoid(logits)
    kept = np.clip(probability, SMALLEST_PROBABILITY, 1 - SMALLEST_GAP)
    return np.where(np.isinf(logits), probability, kept)


def cannot_fall(method: str, rows: Predictions, *, is_level: bool) -> str:
    """The note for a fit that can only rise, to rows whose events do not rise with the score."""
    noun, advice = "scores", "Check --positive. If it is right"
    if rows.kind is Kind.RATING:
        noun, advice = "ratings", "If lower ratings are riskier"
    effect = "gives every row the same probability" if is_level else "is almost level"
    return (
        f"The {method} fit {effect}: it can only rise, and higher {noun} do not mean more events "
        f"here. {advice}, use --calibrator platt, which can fall."
    )
