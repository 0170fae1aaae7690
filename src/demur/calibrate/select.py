"""Fitting a calibrator by a given method, and choosing the method by cross-validation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from demur.calibrate.base import Calibrator, FitOptions, Fitted, NoOptimumError
from demur.calibrate.classes import fit_per_class
from demur.calibrate.methods import METHODS, CalibrationMethod
from demur.core import losses
from demur.core.arithmetic import Array, dot, floats
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import folds, independent_units, recounted
from demur.core.top_label import TopLabels
from demur.metrics.variance import Design, Sample

FEWEST_TO_VALIDATE = 30
# Fitting each class on each fold is slow, and with few rows to a class it never wins.
_ROWS_PER_CLASS = 100
_MOST_PER_CLASS_CELLS = 5_000_000
_NEGLIGIBLE_LOSS = 1e-4
_FOLDS = 5
# The gain in held-out log likelihood that makes a fault plain.
_PLAIN_GAIN = 2.0


def can_validate(rows: Predictions) -> bool:
    """Whether there are rows enough, and clusters enough, to cross-validate on."""
    return rows.total_count >= FEWEST_TO_VALIDATE and independent_units(rows) >= _FOLDS


def is_plainly_miscalibrated(
    rows: Predictions, design: Design, random: np.random.Generator
) -> bool:
    """Whether some calibrator makes these labels, held out, e² times as likely as the model does.

    Under weights, the gain is counted in effective rows.
    """
    if not len(rows) or not can_validate(rows):
        return False
    losses = fit_auto(rows, design, random, trace=False).candidates or {}
    if (own := losses["none"]) is None:
        return True
    gain = own - min(loss for loss in losses.values() if loss is not None)
    return gain * float(rows.mass.sum()) / rows.unit > _PLAIN_GAIN


def fit_method(method: CalibrationMethod, rows: Predictions, options: FitOptions) -> Fitted:
    """The method's fit, to each class in turn if it takes only one score."""
    is_each = rows.kind is Kind.CLASSES and method.classes == "each"
    fit = partial(fit_per_class, method) if is_each else method.fit
    whole = fit(rows, options)

    def refit(count: Array) -> Calibrator:
        if rows.is_exact:
            return whole.calibrator
        near = whole.shortcut(count)
        return near or fit(recounted(rows, count), replace(options, trace=False)).calibrator

    return replace(whole, refit=refit)


def fit_auto(rows: Predictions, design: Design, random: np.random.Generator, trace: bool) -> Fitted:
    """The method of least cross-validated log loss, or a simpler one that nearly ties with it.

    A near tie is within one standard error of the paired difference in loss, and within 5 / n
    on n effective rows.
    """
    sample = design if isinstance(design, Sample) else None
    names, options = _candidates(rows), FitOptions(sample, trace)
    if sample and not can_validate(rows):
        name = "isotonic" if rows.kind is Kind.RATING else "none"
        fitted = fit_method(METHODS[name], rows, options)
        is_few = rows.total_count < FEWEST_TO_VALIDATE
        fewest = f"{FEWEST_TO_VALIDATE} rows" if is_few else f"{_FOLDS} clusters"
        note = f"With under {fewest} to compare methods on, auto takes {name}."
        return replace(fitted, notes=(note, *fitted.notes))

    pairs = folds(rows, random) if sample else [(rows.counts, rows.counts)]
    tests = [recounted(rows, test) for _, test in pairs]
    mass = np.concatenate([floats(test.mass) for test in tests])
    share = mass / mass.sum()
    usable, fits = {}, {}
    for name in names:
        with suppress(NoOptimumError):
            fits[name] = fit_method(METHODS[name], rows, options)
            held_out = cross_validated(fits[name], rows, pairs)
            loss = np.concatenate([_log_loss(part) for part in held_out])
            if np.isfinite(loss).all():
                usable[name] = loss
    mean = {name: float(dot(share, loss)) for name, loss in usable.items()}

    def nearly_best(name: str) -> bool:
        best = min(mean, key=mean.__getitem__)
        behind = mean[name] - mean[best]
        if sample is None:
            return behind < 1e-12
        squares = np.concatenate([sample.row_variances(t, 1.0) for t in tests]) / mass.sum() ** 2
        noise = float(dot(squares, (usable[name] - usable[best] - behind) ** 2)) ** 0.5
        return behind <= max(min(noise, 5 * squares.sum()), _NEGLIGIBLE_LOSS)

    tied = sorted(
        filter(nearly_best, mean), key=lambda name: (METHODS[name].parameters, mean[name])
    )
    chosen = tied[0] if tied else "isotonic"
    fitted = fits.get(chosen) or fit_method(METHODS[chosen], rows, options)
    return replace(fitted, candidates={name: mean.get(name) for name in names}, chosen=chosen)


def cross_validated(
    whole: Fitted, rows: Predictions, pairs: Sequence[tuple[Array, Array]]
) -> list[Predictions]:
    """Each fold's rows, calibrated by a fit to the others. `whole` is the fit to all."""
    assert whole.refit is not None
    return [whole.refit(train).calibrated(recounted(rows, test)) for train, test in pairs]


def _candidates(rows: Predictions) -> list[str]:
    """The methods that auto compares on these rows."""
    methods = [method for method in METHODS.values() if method.offered != "by name"]
    if rows.kind is not Kind.CLASSES:
        return [m.name for m in methods if m.takes_ratings or rows.kind is not Kind.RATING]
    is_thin = rows.total_count < _ROWS_PER_CLASS * len(rows.classes) and not rows.is_exact
    is_slow = is_thin or rows.matrix.size > _MOST_PER_CLASS_CELLS
    usable = ("together",) if is_slow else ("together", "each")
    return [method.name for method in methods if method.classes in usable]


def _log_loss(rows: Predictions) -> Array:
    if rows.kind is not Kind.CLASSES:
        return losses.log_loss(rows.values, rows.outcome)
    loss = TopLabels.of(rows, rough=True).log_loss
    assert loss is not None
    return loss
