"""A calibrator for one score, used on each class against the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from demur import words
from demur.calibrate.base import (
    Calibrator,
    FitOptions,
    Fitted,
    Identity,
    NoOptimumError,
    Trace,
    TracePart,
)
from demur.calibrate.methods import METHODS, CalibrationMethod, PlainCalibrator, PlainTrace
from demur.core import sql
from demur.core.arithmetic import Array, floats, like
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions


@dataclass(frozen=True, kw_only=True)
class PerClass(Calibrator):
    """Calibrates each class by itself, and divides by the sum. A row of zeros keeps its input."""

    kind: str
    per_class: tuple[PlainCalibrator, ...]

    def __post_init__(self) -> None:
        if self.kind not in METHODS or METHODS[self.kind].classes != "each":
            raise ValueError("its kind is not a method that calibrates each class")

    def apply(self, rows: Predictions) -> Array:
        raw = self._unnormalised(rows)
        is_empty = ~raw.any(axis=1)
        raw[is_empty] = floats(rows.score[is_empty])
        return floats(raw / raw.sum(axis=1, keepdims=True))

    def fallbacks(self, rows: Predictions) -> int:
        if METHODS[self.kind].on_logits:
            return 0
        return int(rows.counts[~self._unnormalised(rows).any(axis=1)].sum())

    def _unnormalised(self, rows: Predictions) -> Array:
        columns = [own.apply(_against_rest(rows, k)) for k, own in enumerate(self.per_class)]
        return np.stack(columns, axis=1)

    def describe(self) -> str:
        return f"{self.kind.capitalize()} calibration of each class against the rest, renormalised."

    def sql(self, row: sql.Row) -> str:
        raise DemurError("One SQL value cannot hold each class's probability. Use demur apply.")


@dataclass(frozen=True)
class PerClassTrace(Trace):
    """The trace of each class's own fit."""

    classes: Mapping[str, PlainTrace]

    def parts(self) -> list[TracePart]:
        return [
            replace(part, heading=f"{part.heading} of {words.quoted(name)}")
            for name, trace in self.classes.items()
            for part in trace.parts()
        ]


def fit_per_class(method: CalibrationMethod, rows: Predictions, options: FitOptions) -> Fitted:
    """The method's fit to each class against the rest. A class that has none is left as it is."""
    members, skipped, traces, floored = [], [], {}, False
    for index, name in enumerate(rows.classes):
        own = _against_rest(rows, index)
        try:
            fitted = method.fit(own, options) if own.outcome.any() else None
        except NoOptimumError:
            fitted = None
        members.append(Identity() if fitted is None else fitted.calibrator)
        if fitted is None:
            skipped.append(name)
            continue
        if fitted.trace is not None:
            traces[name] = fitted.trace
        floored |= method.on_logits and not 0 < own.values.min() <= own.values.max() < 1
    if len(skipped) == len(members):
        raise NoOptimumError(
            "The scores part every class from the rest perfectly, so there is no finite best fit. "
            "Fit on more rows that the model was not trained on, or use --calibrator isotonic."
        )
    calibrator = PerClass(kind=method.name, per_class=tuple(members))
    notes = ["Probabilities of exactly 0 or 1 are moved to each class's floor."] if floored else []
    if skipped:
        notes.append(
            f"The classes {words.listed(skipped)} have no rows, or too few to fit, so their "
            "probabilities are only renormalised. Add rows of them, or use --calibrator "
            "temperature, which needs none."
        )
    return Fitted(calibrator, tuple(notes), PerClassTrace(traces) if traces else None)


def _against_rest(rows: Predictions, index: int) -> Predictions:
    label = None if rows.label is None else like(rows.label == index, rows.mass)
    values = np.ascontiguousarray(floats(rows.score[:, index]))
    return replace(rows, kind=Kind.PROBABILITY, given=values, is_logit=False, label=label)
