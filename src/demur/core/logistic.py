"""Unpenalised logistic regression on a few columns, by Newton's method."""

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.losses import softplus
from demur.core.predictions import sigmoid
from demur.core.runs import Runs

_MOST_STEPS = 200
_SETTLED = 1e-9
# A full step that moves no logit further than this always lowers the loss.
_SAFE_MOVE = 1.0
# A fit to some of many rows is a start that saves most of the steps on all of them.
_WORTH_A_GUESS, _GUESS_STRIDE, _FURTHEST_GUESS = 20_000, 8, 30.0


def fit_logistic(
    design: Array, positive: Array, weight: Array, *, offset: Array | float = 0.0
) -> Array | None:
    """The coefficients of most likelihood, or None if they do not settle.

    `design` has one row per coefficient. The caller rules out separated outcomes.
    """
    found = fit_each(Runs.of([len(weight)]), design, positive, weight, offset)[:, 0]
    return None if np.isnan(found).any() else found


def fit_each(
    runs: Runs, design: Array, positive: Array, weight: Array, offset: Array | float
) -> Array:
    """The same for each run of rows, in a column of its own, which is NaN if it does not settle."""
    if len(runs) == 1 and len(weight) > _WORTH_A_GUESS:
        some = slice(None, None, _GUESS_STRIDE)
        offsets = offset[some] if isinstance(offset, np.ndarray) else offset
        parts = (np.ascontiguousarray(part[..., some]) for part in (design, positive, weight))
        guess = fit_logistic(*parts, offset=offsets)
        if guess is not None and np.abs(start := combined(guess, design)).max() < _FURTHEST_GUESS:
            found = _steps(runs, design, positive, weight, start + offset)
            if not np.isnan(found).any():
                return guess[:, None] + found
    return _steps(runs, design, positive, weight, np.zeros(len(weight)) + offset)


def _steps(runs: Runs, design: Array, positive: Array, weight: Array, logits: Array) -> Array:
    """The sum of Newton's steps from the `logits`, each halved until it lowers its run's loss."""
    found, unsettled = np.zeros((len(design), len(runs))), np.arange(len(runs))
    reach = runs.largest(np.abs(design))
    ridge = 1e-14 * runs.sums(weight) * reach**2 * np.eye(len(design))[:, :, None]
    for _ in range(_MOST_STEPS):
        fitted = sigmoid(logits)
        known = each_information(runs, design, weight * fitted * (1 - fitted)) + ridge
        step = solved(known, runs.dots(design, positive - weight * fitted))
        furthest = (np.abs(step) * reach).sum(axis=0)
        if (is_lost := ~np.isfinite(furthest)).any():
            found[:, unsettled[is_lost]], step[:, is_lost], furthest[is_lost] = np.nan, 0, 0
        move = each_combined(runs, step, design)
        if (is_long := furthest > _SAFE_MOVE).any():
            before = _losses(runs, logits, positive, weight)
            while is_long.any():
                is_long &= _losses(runs, logits + move, positive, weight) >= before
                share = np.where(is_long, 0.5, 1.0)
                step, move, furthest = step * share, move * runs.spread(share), furthest * share
                is_long &= furthest > _SAFE_MOVE
        found[:, unsettled] += step
        logits += move
        if not (is_open := furthest >= _SETTLED**0.5).any():
            return found
        if not is_open.all():
            runs, rows = runs.chosen(is_open)
            design, positive, weight, logits = (
                each.compress(rows, axis=-1) for each in (design, positive, weight, logits)
            )
            unsettled, reach, ridge = (each[..., is_open] for each in (unsettled, reach, ridge))
    found[:, unsettled] = np.nan
    return found


def solved(matrices: Array, sides: Array) -> Array:
    """The solution of each system, NaN where it is singular. The last axis counts the systems."""
    matrices, found = matrices.transpose(2, 0, 1), np.full(sides.shape, np.nan)
    with np.errstate(invalid="ignore"):
        is_regular = np.isfinite(np.linalg.slogdet(matrices)[1])
    found[:, is_regular] = np.linalg.solve(matrices[is_regular], sides.T[is_regular, :, None]).T[0]
    return found


def combined(coefficients: Array, design: Array) -> Array:
    """`coefficients @ design`, without waking BLAS's threads for so thin a product."""
    return floats(np.einsum("i,ij->j", coefficients, design))


def each_combined(runs: Runs, coefficients: Array, design: Array) -> Array:
    """The same, where each run has its own column of coefficients."""
    return floats(np.einsum("i...,i...->...", runs.spread(coefficients), design))


def information(design: Array, variance: Array) -> Array:
    """The Fisher information, Σ variance · x xᵀ."""
    return each_information(Runs.of([len(variance)]), design, variance)[..., 0]


def each_information(runs: Runs, design: Array, variance: Array) -> Array:
    """The same of each run, along the last axis."""
    return runs.dots((design * variance)[:, None], design)


def are_separated(values: Array, positive: Array, negative: Array) -> bool:
    """Whether one cut of the values parts the outcomes, so that no finite slope is best."""
    # Nearly always a few of the values show that no cut does.
    parts = [each[:: len(values) // 1000 + 1] for each in (values, positive, negative)]
    is_sample = len(parts[0]) < len(values) and parts[1].any() and parts[2].any()
    if is_sample and not are_separated(*parts):
        return False
    positives, negatives = values[positive > 0], values[negative > 0]
    return bool(positives.min() >= negatives.max() or negatives.min() >= positives.max())


def logistic_loss(logits: Array, positive: Array, weight: Array) -> float:
    """The negative log likelihood, Σ weight · ln(1 + eᶻ) − Σ positive · z, of the logits z."""
    return float(_losses(Runs.of([len(weight)]), logits, positive, weight)[0])


def _losses(runs: Runs, logits: Array, positive: Array, weight: Array) -> Array:
    return floats(runs.dots(weight, softplus(logits)) - runs.dots(positive, logits))
