"""Temperature scaling: logits divided by one positive number, so the top class never changes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.calibrate.base import (
    Calibrator,
    Fitted,
    Floor,
    NoOptimumError,
    floor_for,
    logits_of,
    uncertain_sigmoid,
)
from demur.core import words
from demur.core.arithmetic import Array
from demur.core.predictions import Predictions, softmax
from demur.core.sampling import chunks, with_hard_labels

_MOST_STEPS = 200


@dataclass(frozen=True, kw_only=True)
class Temperature(Calibrator):
    kind: Literal["temperature"] = "temperature"
    temperature: float
    floor: Floor | None = None

    def __post_init__(self) -> None:
        if not self.temperature > 0:
            raise ValueError("a temperature must be above 0")

    def apply(self, rows: Predictions) -> Array:
        with np.errstate(over="ignore"):
            logits = logits_of(rows, self.floor)
            if logits.ndim == 1:
                return uncertain_sigmoid(logits / self.temperature)
            return softmax((logits - logits.max(axis=1, keepdims=True)) / self.temperature)

    def describe(self) -> str:
        effect = "softens" if self.temperature > 1 else "sharpens"
        return f"A temperature of {self.temperature:.6g}, which {effect} the probabilities."


def fit_temperature(rows: Predictions) -> Fitted:
    """Log loss is convex in 1/T, so Newton's method inside a shrinking bracket finds its least."""
    floor = floor_for(rows)
    problem = _Problem.of(with_hard_labels(rows), floor)
    if not problem.shortfall > 0:
        raise NoOptimumError(
            "No finite temperature is best: the top class is right on every row, so the loss "
            "keeps falling as the temperature nears 0. Fit on more rows that the model was not "
            "trained on, or use --calibrator none."
        )
    slope, curvature = problem.derivatives(0.0)
    if not slope < -1e-12 * problem.shortfall:
        raise NoOptimumError(
            "No finite temperature is best: the scores point the wrong way, or say nothing of "
            "the labels. Check --positive and the order of the classes, or use --calibrator platt."
        )

    low, high = 0.0, np.inf
    inverse = -slope / curvature
    for _ in range(_MOST_STEPS):
        slope, curvature = problem.derivatives(inverse)
        low, high = (inverse, high) if slope < 0 else (low, inverse)
        step = -slope / curvature if curvature > 0 else np.inf
        if abs(step) <= 1e-7 * inverse:
            calibrator = Temperature(temperature=float(f"{1 / (inverse + step):.13g}"), floor=floor)
            return Fitted(calibrator, floor.notes(rows) if floor else ())
        inverse += step
        if not low < inverse < high:
            inverse = 2 * low if np.isinf(high) else (low + high) / 2
    raise NoOptimumError("The temperature does not settle. Use --calibrator isotonic.")


@dataclass(frozen=True)
class _Problem:
    """`shortfall` is the mean amount by which the true class's logit trails the top one."""

    logits: Array
    top: Array
    share: Array
    shortfall: float

    @classmethod
    def of(cls, rows: Predictions, floor: Floor | None) -> "_Problem":
        logits = logits_of(rows, floor)
        if logits.ndim == 1:
            logits = np.stack([np.minimum(-logits, 0), np.minimum(logits, 0)], axis=1)
        true = logits[np.arange(len(rows)), rows.outcome.astype(np.intp)]
        if np.isinf(true).any():
            count = words.counted(rows.counts[np.isinf(true)].sum(), "row")
            raise NoOptimumError(
                f"On {count}, an infinite logit calls the true class impossible, which no "
                "temperature can change. Correct those rows, or use --calibrator isotonic."
            )
        top, share = logits.max(axis=1), rows.mass / rows.mass.sum()
        return cls(logits, top, share, float(share @ (top - true)))

    def derivatives(self, inverse: float) -> tuple[float, float]:
        """The first two derivatives of the mean log loss with respect to 1/T."""
        slope, curvature = self.shortfall, 0.0
        for part in chunks(*self.logits.shape):
            behind = self.logits[part] - self.top[part, None]
            is_impossible = np.isinf(behind)
            behind[is_impossible] = 0
            odds = np.exp(inverse * behind)
            odds[is_impossible] = 0
            scale = 1 / np.einsum("ij->i", odds)
            odds *= behind
            mean = np.einsum("ij->i", odds) * scale
            variance = np.einsum("ij,ij->i", odds, behind) * scale - mean**2
            slope += float(self.share[part] @ mean)
            curvature += float(self.share[part] @ variance)
        return slope, curvature
