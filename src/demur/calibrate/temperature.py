"""Temperature scaling: logits divided by one positive number, so the top class never changes.

The temperature T minimises the log loss of softmax(z / T) (Guo, Pleiss, Sun and Weinberger, 2017).
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from demur import words
from demur.calibrate.base import (
    Calibrator,
    FitOptions,
    Fitted,
    Floor,
    NoOptimumError,
    class_logits,
    floor_for,
    logit_sql,
    logits_of,
    uncertain_sigmoid,
)
from demur.core import sql
from demur.core.arithmetic import Array, dot, floats
from demur.core.matrix import Matrix
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import with_hard_labels
from demur.core.top_label import behind_top, exponent_type

_MOST_STEPS = 200
# One Newton step of this relative length lands within about its square of the best.
_ONE_STEP = 0.01
_WORTH_A_GUESS, _ROWS_FOR_A_GUESS = 2**19, 2000
# Where no true class trails by more than the first, one that trails by the second is a mask, such
# as the lowest float32. Taken as a number, it would overflow and slow the search to a crawl.
_ORDINARY_TRAIL, _MASKED = 1e3, 1e9


@dataclass(frozen=True, kw_only=True)
class Temperature(Calibrator):
    """softmax(z / temperature), or σ(z / temperature) for one score."""

    kind: Literal["temperature"] = "temperature"
    temperature: float
    floor: Floor | None = None

    keeps_top_class = True

    def __post_init__(self) -> None:
        if not self.temperature > 0:
            raise ValueError("a temperature must be above 0")

    def apply(self, rows: Predictions) -> Array:
        if rows.kind is Kind.CLASSES:
            return self.calibrated(rows).score
        with np.errstate(over="ignore"):
            return uncertain_sigmoid(logits_of(rows, self.floor) / self.temperature)

    def calibrated(self, rows: Predictions) -> Predictions:
        if rows.kind is not Kind.CLASSES:
            return super().calibrated(rows)

        def scaled(block: Array) -> Array:
            behind = behind_top(block, block.max(axis=1), np.float64)
            with np.errstate(over="ignore"):
                return floats(np.divide(behind, self.temperature, out=behind))

        logits = class_logits(rows, self.floor).then(scaled)
        return replace(rows, given=logits, is_logit=True, precision="float64")

    def describe(self) -> str:
        effect = "softens" if self.temperature > 1 else "sharpens"
        return f"A temperature of {self.temperature:.6g}, which {effect} the probabilities."

    def sql(self, row: sql.Row) -> str:
        return sql.sigmoid(f"{logit_sql(row, self.floor)} / {sql.number(self.temperature)}")


def fit_temperature(rows: Predictions, _: FitOptions) -> Fitted:
    """The temperature of least log loss. One Newton step from it gives the fit to each fold."""
    floor = floor_for(rows)
    problem = _Problem.of(with_hard_labels(rows), floor)
    near, slopes, curvatures = problem.solved(problem.first_guess())

    def stepped(mass: Array) -> Temperature | None:
        slope, curvature = float(dot(mass, slopes)), float(dot(mass, curvatures))
        if not abs(slope) < _ONE_STEP * near * curvature:
            return None
        inverse = near - slope / curvature
        return Temperature(temperature=float(f"{1 / inverse:.13g}"), floor=floor)

    def shortcut(count: Array) -> Temperature | None:
        return stepped(replace(rows, count=count).mass)

    calibrator = stepped(problem.share)
    assert calibrator is not None, "the search ends on a far shorter step"
    return Fitted(calibrator, floor.notes(rows) if floor else (), shortcut=shortcut)


@dataclass(frozen=True)
class _Problem:
    """The log loss as a function of 1/T.

    `trail` is how far each row's true class is behind its `top` logit. A class that is
    `masked` or more behind is impossible.
    """

    logits: Matrix
    top: Array
    trail: Array
    share: Array
    precision: type[np.floating]
    masked: float

    @classmethod
    def of(cls, rows: Predictions, floor: Floor | None) -> "_Problem":
        if rows.kind is Kind.CLASSES:
            logits = class_logits(rows, floor)
        else:
            odds = logits_of(rows, floor)
            logits = Matrix.of(np.stack([np.minimum(-odds, 0), np.minimum(odds, 0)], axis=1))

        def top_and_true(block: Array, label: Array) -> list[Array]:
            return [floats(block.max(axis=1)), floats(block[np.arange(len(label)), label])]

        top, true = logits.per_row(top_and_true, rows.outcome.astype(np.intp))
        if np.isinf(true).any():
            count = words.counted(rows.counts[np.isinf(true)].sum(), "row")
            raise NoOptimumError(
                f"On {count}, an infinite logit calls the true class impossible, which no "
                "temperature can change. Keep those rows, which are the model's errors, and use "
                "--calibrator isotonic."
            )
        trail, share = top - true, rows.mass / rows.mass.sum()
        if trail.max() < _ORDINARY_TRAIL:
            return cls(logits, top, trail, share, exponent_type(logits.size), _MASKED)
        return cls(logits, top, trail, share, np.float64, np.inf)

    def first_guess(self) -> float:
        """The best 1/T for every eighth row, where there are many; otherwise 0."""
        if self.logits.size < _WORTH_A_GUESS or len(self.top) < _ROWS_FOR_A_GUESS:
            return 0.0
        parts = {name: getattr(self, name)[::8] for name in ("logits", "top", "trail", "share")}
        sample = replace(self, **parts)
        try:
            return sample.solved(sample.first_guess())[0]
        except NoOptimumError:
            return 0.0

    def solved(self, inverse: float) -> tuple[float, Array, Array]:
        """A 1/T that is one short Newton step from the best, with the rows' derivatives there.

        Log loss is convex in 1/T, so Newton's method inside a shrinking bracket finds its least.
        """
        shortfall = dot(self.share, self.trail)
        if not shortfall > 0:
            raise NoOptimumError(
                "No finite temperature is best: the top class is right on every row, so the loss "
                "keeps falling as the temperature nears 0. Fit on more rows that the model was "
                "not trained on, or use --calibrator none."
            )
        settled = 1e-7 if self.precision is np.float64 else 3e-4
        low, high, has_floor = 0.0, np.inf, False
        for _ in range(_MOST_STEPS):
            slopes, curvatures = self._derivatives(inverse)
            slope, curvature = (float(dot(self.share, each)) for each in (slopes, curvatures))
            if inverse == 0 and not slope < -1e-12 * shortfall:
                raise NoOptimumError(
                    "No finite temperature is best: the scores point the wrong way, or say "
                    "nothing of the labels. Check --positive and the order of the classes, or "
                    "use --calibrator platt."
                )
            low, high = (inverse, high) if slope < 0 else (low, inverse)
            has_floor |= slope < 0
            step = -slope / curvature if curvature > 0 else np.inf
            if abs(step) < settled * inverse and np.isfinite(curvature):
                return inverse, slopes, curvatures
            inverse += step
            if not low < inverse < high:
                # Until some slope has been negative, only 0 can show whether any is.
                inverse = 2 * low if np.isinf(high) else (low + high) / 2 if has_floor else 0.0
        raise NoOptimumError("The temperature does not settle. Use --calibrator isotonic.")

    def _derivatives(self, inverse: float) -> tuple[Array, Array]:
        """The first two derivatives of each row's log loss with respect to 1/T.

        They are E[z] − z_true and Var[z], over the classes under softmax(z / T).
        """

        def moments(block: Array, top: Array) -> list[Array]:
            behind = behind_top(block, top, self.precision)
            is_impossible = behind <= -self.masked if behind.min() <= -self.masked else None
            if is_impossible is not None:
                behind[is_impossible] = 0
            odds = behind * self.precision(inverse)
            np.exp(odds, out=odds)
            if is_impossible is not None:
                odds[is_impossible] = 0
            total = floats(np.einsum("ij->i", odds))
            odds *= behind
            mean = np.einsum("ij->i", odds) / total
            return [mean, np.einsum("ij,ij->i", odds, behind) / total - mean**2]

        mean, variance = self.logits.per_row(moments, self.top)
        return self.trail + mean, variance
