"""A calibrator for one score, used on each class against the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from demur import words
from demur.calibrate.base import Calibrator, Fitted, Identity, NoOptimumError
from demur.calibrate.isotonic import Isotonic
from demur.calibrate.logistic import Beta, Platt
from demur.core.arithmetic import Array, floats, like
from demur.core.predictions import Kind, Predictions


@dataclass(frozen=True, kw_only=True)
class PerClass(Calibrator):
    """Each class's result is divided by their sum. A row of zeros keeps its input."""

    kind: Literal["isotonic", "platt", "beta"]
    per_class: tuple[Isotonic | Platt | Beta | Identity, ...]

    def apply(self, rows: Predictions) -> Array:
        raw = self._unnormalised(rows)
        is_empty = ~raw.any(axis=1)
        raw[is_empty] = floats(rows.score[is_empty])
        return floats(raw / raw.sum(axis=1, keepdims=True))

    def fallbacks(self, rows: Predictions) -> int:
        if self.kind != "isotonic":
            return 0
        return int(rows.counts[~self._unnormalised(rows).any(axis=1)].sum())

    def _unnormalised(self, rows: Predictions) -> Array:
        columns = [own.apply(_against_rest(rows, k)) for k, own in enumerate(self.per_class)]
        return np.stack(columns, axis=1)

    def describe(self) -> str:
        return f"{self.kind.capitalize()} calibration of each class against the rest, renormalised."


def fit_per_class(
    kind: Literal["isotonic", "platt", "beta"],
    fit: Callable[[Predictions], Fitted],
    rows: Predictions,
) -> Fitted:
    members, skipped, traces, floored = [], [], {}, False
    for index, name in enumerate(rows.classes):
        own = _against_rest(rows, index)
        try:
            fitted = fit(own) if own.outcome.any() else None
        except NoOptimumError:
            fitted = None
        members.append(Identity() if fitted is None else fitted.calibrator)
        if fitted is None:
            skipped.append(name)
        elif "trace" in fitted.details:
            traces[name] = fitted.details["trace"]
        floored |= (
            fitted is not None
            and kind != "isotonic"
            and not (0 < own.values.min() <= own.values.max() < 1)
        )
    if len(skipped) == len(members):
        raise NoOptimumError(
            "The scores part every class from the rest perfectly, so there is no finite best fit. "
            "Fit on more rows that the model was not trained on, or use --calibrator isotonic."
        )
    calibrator = PerClass(kind=kind, per_class=tuple(members))  # type: ignore[arg-type]
    notes = ["Probabilities of exactly 0 or 1 are moved to each class's floor."] * floored
    if skipped:
        notes.append(
            f"The classes {words.listed(skipped)} have no rows, or too few to fit, so their "
            "probabilities are only renormalised. Add rows of them, or use --calibrator "
            "temperature, which needs none."
        )
    return Fitted(calibrator, tuple(notes), {"trace": {"classes": traces}} if traces else {})


def _against_rest(rows: Predictions, index: int) -> Predictions:
    label = None if rows.label is None else like(rows.label == index, rows.mass)
    values = np.ascontiguousarray(floats(rows.score[:, index]))
    return replace(rows, kind=Kind.PROBABILITY, given=values, is_logit=False, label=label)
