"""A change of base rate, for fitting rows whose share of positives is not the share in use.

If only that share changes, from π to R, the odds of every calibrated probability are multiplied
by (R / (1 − R)) / (π / (1 − π)) (Elkan, 2001).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, Self

import numpy as np

from demur import words
from demur.calibrate.base import SMALLEST_GAP, Calibrator, Fitted
from demur.calibrate.methods import PlainCalibrator
from demur.calibrate.multicalibration import Multicalibration
from demur.core import sql
from demur.core.arithmetic import Array, Number, constant, dot, floats, total
from demur.core.errors import DemurError
from demur.core.predictions import Predictions


@dataclass(frozen=True, kw_only=True)
class BaseRate(Calibrator):
    """f·p / (f·p + 1 − p), where p is the `base` calibrator's output and f the `odds_factor`."""

    kind: Literal["base_rate"] = "base_rate"
    base: PlainCalibrator | Multicalibration
    fitted_rate: float
    base_rate: float
    odds_factor: float

    version = 2

    def __post_init__(self) -> None:
        if not self.odds_factor > 0:
            raise ValueError("the odds factor must be above 0")

    @property
    def knots(self) -> tuple[float, ...]:
        return self.base.knots

    @property
    def features(self) -> tuple[str, ...]:
        return self.base.features

    @property
    def columns(self) -> tuple[str, ...]:
        return self.base.columns

    def apply(self, rows: Predictions) -> Array:
        given = self.base.apply(rows)
        moved = self.odds_factor * given / (self.odds_factor * given + (1 - given))
        # Rounding may not make certain what was not.
        return floats(np.where(given < 1, np.minimum(moved, 1 - SMALLEST_GAP), moved))

    def describe(self) -> str:
        return (
            f"{self.base.describe()} Then the odds are multiplied by {self.odds_factor:.6g}, for a "
            f"base rate of {words.percent(self.base_rate)} in place of the fitting rows' "
            f"{words.percent(self.fitted_rate)}."
        )

    def remarks(self, figures: Mapping[str, float], confidence_level: float | None) -> list[str]:
        return [
            *self.base.remarks(figures, confidence_level),
            "Every figure weights the rows to the base rate.",
        ]

    def sql(self, row: sql.Row) -> str:
        given = self.base.sql(row)
        odds = f"{sql.number(self.odds_factor)} * {sql.flushed(given)}"
        return f"({odds} / ({odds} + (1 - {given})))"


@dataclass(frozen=True)
class Resampling:
    """The share of positives that is `seen` in the fitting rows, and the share `wanted`."""

    seen: Number
    wanted: Number

    @classmethod
    def of(cls, rows: Predictions, wanted: Fraction) -> Self:
        seen = dot(rows.mass, rows.outcome) / total(rows.mass)
        if not (rows.outcome > 0).any() or not (rows.outcome < 1).any() or not 0 < seen < 1:
            raise DemurError(
                "--base-rate weights the positives against the negatives, and these rows have "
                "only one of the two. Check --positive, or add rows."
            )
        return cls(seen, constant(wanted, rows.mass))

    @property
    def class_weights(self) -> tuple[Number, Number]:
        """What a negative and a positive each stand for."""
        return (1 - self.wanted) / (1 - self.seen), self.wanted / self.seen

    def weighted(self, rows: Predictions) -> Predictions:
        """The rows as if the positives had the wanted share. A label may be a probability."""
        (negative, positive), label = self.class_weights, rows.outcome
        weight = label * positive + (1 - label) * negative
        label = label * positive / weight
        return replace(
            rows, label=label, weight=weight * (1 if rows.weight is None else rows.weight)
        )

    def mismatch(self, rows: Predictions) -> list[str]:
        """A note, if the scores as they stand plainly expect another share than the one seen."""
        share, score = floats(rows.mass) / float(rows.mass.sum()), floats(rows.score)
        expected, seen = float(share @ score), float(self.seen)
        noise = (share**2 / floats(rows.counts) @ (score * (1 - score))) ** 0.5
        if abs(expected - seen) <= max(4 * noise, 0.1 * min(seen, 1 - seen)):
            return []
        return [
            f"--base-rate starts from these rows' {words.percent(seen)} of positives, but the "
            f"scores average {words.percent(expected)}, so the probabilities are still off. Drop "
            "--calibrator none."
        ]

    def shifted(self, fitted: Fitted) -> Fitted:
        """A fit to the rows as they are, with its odds moved to the wanted share."""
        negative, positive = self.class_weights

        def moved(base: Calibrator) -> Calibrator:
            rates = {"fitted_rate": float(self.seen), "base_rate": float(self.wanted)}
            return BaseRate(base=base, odds_factor=float(positive / negative), **rates)  # type: ignore[arg-type]

        refit = fitted.refit
        return replace(
            fitted,
            calibrator=moved(fitted.calibrator),
            refit=None if refit is None else lambda count: moved(refit(count)),
        )
