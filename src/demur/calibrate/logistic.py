"""Platt and beta calibration: maximum likelihood on the logit, or on its two halves.

The sources are Platt (1999), and Kull, Silva Filho and Flach (2017).
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from demur.calibrate.base import (
    Calibrator,
    FitOptions,
    Fitted,
    Floor,
    NoOptimumError,
    cannot_fall,
    floor_for,
    logit_sql,
    logits_of,
    uncertain_sigmoid,
)
from demur.core import sql
from demur.core.arithmetic import Array, floats
from demur.core.logistic import are_separated, combined, fit_logistic, logistic_loss
from demur.core.losses import softplus
from demur.core.predictions import Kind, Predictions

# Stands in for an infinite logit, whose product with a coefficient of 0 would be NaN.
FURTHEST_LOGIT = 745.0
_UNSETTLED = (
    "The logistic fit does not settle, as when a few rows have nearly all the weight. Check any "
    "--weight, or use --calibrator isotonic."
)
_FALLING_SCORE = "The slope is negative: higher scores mean fewer events. Check --positive."
_FALLING_RATING = (
    "The slope is negative: higher ratings mean fewer events. That is expected if lower ratings "
    "are riskier. If they are not, check --positive."
)


@dataclass(frozen=True, kw_only=True)
class Platt(Calibrator):
    """σ(slope · x + intercept). `on` says whether x is the logit or the probability itself."""

    kind: Literal["platt"] = "platt"
    slope: float
    intercept: float
    on: Literal["logit", "probability"] = "logit"
    floor: Floor | None = None

    def apply(self, rows: Predictions) -> Array:
        values = _finite_logits(rows, self.floor) if self.on == "logit" else floats(rows.score)
        with np.errstate(over="ignore"):
            return uncertain_sigmoid(self.slope * values + self.intercept)

    def describe(self) -> str:
        name = "Platt scaling" if self.on == "logit" else "Platt scaling of the probability"
        return f"{name}, with slope {self.slope:.6g} and intercept {self.intercept:.6g}."

    def sql(self, row: sql.Row) -> str:
        value = logit_sql(row, self.floor) if self.on == "logit" else sql.flushed(row.score)
        return sql.sigmoid(f"{sql.number(self.slope)} * {value} + {sql.number(self.intercept)}")


@dataclass(frozen=True, kw_only=True)
class Beta(Calibrator):
    """σ(a · ln S − b · ln(1 − S) + intercept), which rises with S as a and b are not negative."""

    kind: Literal["beta"] = "beta"
    a: float
    b: float
    intercept: float
    floor: Floor | None = None

    def __post_init__(self) -> None:
        if self.a < 0 or self.b < 0:
            raise ValueError("a and b cannot be negative")

    def apply(self, rows: Predictions) -> Array:
        first, second = _halves(_finite_logits(rows, self.floor))
        with np.errstate(over="ignore"):
            return uncertain_sigmoid(self.a * first + self.b * second + self.intercept)

    def describe(self) -> str:
        slopes = f"a = {self.a:.6g}, b = {self.b:.6g}"
        return f"Beta calibration, with {slopes} and intercept {self.intercept:.6g}."

    def sql(self, row: sql.Row) -> str:
        logit = logit_sql(row, self.floor)
        a, b, intercept = map(sql.number, (self.a, self.b, self.intercept))
        return sql.sigmoid(
            f"{b} * {sql.softplus(logit)} - {a} * {sql.softplus(f'(-{logit})')} + {intercept}"
        )


def fit_platt(rows: Predictions, _: FitOptions) -> Fitted:
    """A logistic regression of the outcome on the logit."""
    return _platt(rows, _FALLING_RATING if rows.kind is Kind.RATING else _FALLING_SCORE)


def _platt(rows: Predictions, if_falling: str) -> Fitted:
    floor = floor_for(rows)
    logits, positive, weight = _prepared(rows, floor)
    if np.ptp(logits) == 0:
        slope, intercept = 1.0, _regress(np.empty((0, len(rows))), positive, weight)[1] - logits[0]
    else:
        (slope,), intercept = _regress(logits[None, :], positive, weight)
    notes = floor.notes(rows) if floor else ()
    if slope < 0:
        notes += (if_falling,)
    return Fitted(Platt(slope=float(slope), intercept=float(intercept), floor=floor), notes)


def fit_platt_on_probability(rows: Predictions, _: FitOptions) -> Fitted:
    """A logistic regression of the outcome on the probability itself.

    It suits a share of votes, such as a forest's, whose extremes its logits overstate.
    """
    as_rating = replace(rows, kind=Kind.RATING, given=floats(rows.score), is_logit=False)
    fitted = _platt(as_rating, _FALLING_SCORE)
    assert isinstance(fitted.calibrator, Platt)
    return replace(fitted, calibrator=replace(fitted.calibrator, on="probability"))


def fit_beta(rows: Predictions, _: FitOptions) -> Fitted:
    """A logistic regression of the outcome on ln S and −ln(1 − S), with no negative slope.

    The loss is convex, so the best such fit is the best of those with some terms at 0.
    """
    floor = floor_for(rows)
    logits, positive, weight = _prepared(rows, floor)
    halves = _halves(logits)
    distinct = len(np.unique(logits))
    best: tuple[float, Array, float] | None = None
    for used in ([0, 1], [0], [1], []):
        if len(used) >= distinct or not np.ptp(halves[used], axis=1).all():
            continue
        slopes = np.zeros(2)
        try:
            slopes[used], intercept = _regress(halves[used], positive, weight)
        except NoOptimumError:
            continue
        loss = logistic_loss(combined(slopes, halves) + intercept, positive, weight)
        if (slopes >= 0).all() and (best is None or loss < best[0]):
            best = loss, slopes, intercept
            if len(used) == 2:
                break
    if best is None:
        raise NoOptimumError(_UNSETTLED)
    a, b = best[1].tolist()
    notes = floor.notes(rows) if floor else ()
    if a == b == 0 and distinct > 1:
        notes += (cannot_fall("beta", rows, is_level=True),)
    return Fitted(Beta(a=a, b=b, intercept=best[2], floor=floor), notes)


def _finite_logits(rows: Predictions, floor: Floor | None) -> Array:
    return floats(
        np.nan_to_num(logits_of(rows, floor), posinf=FURTHEST_LOGIT, neginf=-FURTHEST_LOGIT)
    )


def _halves(logits: Array) -> Array:
    """ln S and −ln(1 − S), which add up to the logit."""
    shared = softplus(-np.abs(logits))
    return np.stack([np.minimum(logits, 0) - shared, np.maximum(logits, 0) + shared])


def _prepared(rows: Predictions, floor: Floor | None) -> tuple[Array, Array, Array]:
    """Each row's logit, positive mass and whole mass, if a finite best fit exists."""
    logits, weight = _finite_logits(rows, floor), floats(rows.mass)
    positive = weight * floats(rows.outcome)
    if not positive.any() or not (weight - positive).any():
        raise NoOptimumError(
            "Every row has the same outcome, so there is no finite best fit. Fit on rows with both."
        )
    if np.ptp(logits) > 0 and are_separated(logits, positive, weight - positive):
        raise NoOptimumError(
            "The scores part the outcomes perfectly, so there is no finite best fit. Fit on more "
            "rows that the model was not trained on, or use --calibrator isotonic."
        )
    return logits, positive, weight


def _regress(features: Array, positive: Array, weight: Array) -> tuple[Array, float]:
    """Slopes and an intercept. Features are centred and scaled, so their units do not matter."""
    centre = np.einsum("ij,j->i", features, weight) / weight.sum()
    spread = np.abs(features - centre[:, None]).max(axis=1)
    design = np.vstack([(features - centre[:, None]) / spread[:, None], np.ones(len(weight))])
    coefficients = fit_logistic(design, positive, weight)
    if coefficients is None:
        raise NoOptimumError(_UNSETTLED)
    slopes = coefficients[:-1] / spread
    return slopes, float(coefficients[-1] - slopes @ centre)
