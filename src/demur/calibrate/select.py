"""Fitting a calibrator by name, and choosing one by cross-validation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demur.calibrate.base import Fitted, Floor, Identity, NoOptimumError
from demur.calibrate.classes import fit_per_class
from demur.calibrate.isotonic import fit_isotonic
from demur.calibrate.logistic import fit_beta, fit_platt, fit_platt_on_probability
from demur.calibrate.temperature import fit_temperature
from demur.core import losses
from demur.core.arithmetic import Array, floats
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import folds, recounted

METHODS = ("none", "temperature", "platt", "beta", "isotonic")
RATING_METHODS = ("platt", "isotonic")
_PARAMETERS = {
    "none": 0,
    "temperature": 1,
    "platt": 2,
    "platt on probability": 2,
    "beta": 3,
    "isotonic": 4,
}
FEWEST_TO_VALIDATE = 30
# Fitting each class on each fold is slow, and with few rows to a class it never wins.
_ROWS_PER_CLASS = 100
_MOST_PER_CLASS_CELLS = 5_000_000
_NEGLIGIBLE_LOSS = 1e-4


def fit_method(
    name: str, rows: Predictions, *, cautious: bool = False, trace: bool = False
) -> Fitted:
    """`cautious` keeps the result from ever being exactly 0 or 1."""
    if name == "none":
        floor = Floor.of(rows) if cautious else None
        if floor is not None and rows.kind is Kind.CLASSES and rows.score.all():
            floor = None
        return Fitted(Identity(floor=floor), floor.notes(rows) if floor else ())
    if name == "temperature":
        return fit_temperature(rows)
    if name == "platt on probability":
        return fit_platt_on_probability(rows)
    fits: dict[Any, Any] = {
        "isotonic": partial(fit_isotonic, cautious=cautious, trace=trace),
        "platt": fit_platt,
        "beta": fit_beta,
    }
    kind, fit = next(item for item in fits.items() if item[0] == name)
    fitted: Fitted = fit_per_class(kind, fit, rows) if rows.kind is Kind.CLASSES else fit(rows)
    return fitted


def fit_auto(rows: Predictions, random: np.random.Generator, *, trace: bool = False) -> Fitted:
    """The method of least cross-validated log loss, or a simpler one that nearly ties with it."""
    names, cautious = _candidates(rows), not rows.is_exact
    if cautious and rows.total_count < FEWEST_TO_VALIDATE:
        name = "isotonic" if rows.kind is Kind.RATING else "none"
        fitted = fit_method(name, rows, cautious=True, trace=trace)
        note = f"With under {FEWEST_TO_VALIDATE} rows to compare methods on, auto takes {name}."
        return replace(fitted, notes=(note, *fitted.notes))

    pairs = folds(rows, random) if cautious else [(rows.counts, rows.counts)]
    parts = [(recounted(rows, train), recounted(rows, test)) for train, test in pairs]
    mass = np.concatenate([floats(test.mass) for _, test in parts])
    squares = np.concatenate([floats(test.squares) for _, test in parts]) / mass.sum() ** 2
    share = mass / mass.sum()
    row_losses = {name: _validated_losses(name, parts, cautious) for name in names}
    usable = {
        n: loss for n, loss in row_losses.items() if loss is not None and np.isfinite(loss).all()
    }
    mean = {name: float(share @ loss) for name, loss in usable.items()}

    def nearly_best(name: str) -> bool:
        best = min(mean, key=mean.__getitem__)
        behind = mean[name] - mean[best]
        if not cautious:
            return behind < 1e-12
        noise = float(squares @ (usable[name] - usable[best] - behind) ** 2) ** 0.5
        return behind <= max(min(noise, 5 * squares.sum()), _NEGLIGIBLE_LOSS)

    tied = sorted(filter(nearly_best, mean), key=lambda name: (_PARAMETERS[name], mean[name]))
    for name in (*tied, *sorted(mean, key=mean.__getitem__), "isotonic"):
        try:
            fitted = fit_method(name, rows, cautious=cautious, trace=trace)
        except NoOptimumError:
            continue
        compared = {name: mean.get(name) for name in names}
        return replace(fitted, details=fitted.details | {"candidates": compared, "chosen": name})
    raise AssertionError("isotonic regression always fits")


def _candidates(rows: Predictions) -> tuple[str, ...]:
    if rows.kind is Kind.RATING:
        return RATING_METHODS
    is_thin = rows.total_count < _ROWS_PER_CLASS * len(rows.classes) and not rows.is_exact
    if rows.kind is Kind.CLASSES and (is_thin or rows.values.size > _MOST_PER_CLASS_CELLS):
        return METHODS[:2]
    return METHODS if rows.kind is Kind.CLASSES else tuple(_PARAMETERS)


def _validated_losses(
    name: str, parts: list[tuple[Predictions, Predictions]], cautious: bool
) -> Array | None:
    try:
        fits = [fit_method(name, train, cautious=cautious).calibrator for train, _ in parts]
    except NoOptimumError:
        return None
    tests = (test for _, test in parts)
    return np.concatenate(
        [
            losses.log_loss(fit.apply(test), test.outcome)
            for fit, test in zip(fits, tests, strict=True)
        ]
    )
