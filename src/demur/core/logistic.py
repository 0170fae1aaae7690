"""Unpenalised logistic regression on a few columns, by Newton's method."""

import numpy as np

from demur.core.arithmetic import Array, dot, floats
from demur.core.losses import softplus
from demur.core.predictions import sigmoid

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
    if len(weight) > _WORTH_A_GUESS:
        some = slice(None, None, _GUESS_STRIDE)
        offsets = offset[some] if isinstance(offset, np.ndarray) else offset
        parts = (np.ascontiguousarray(part[..., some]) for part in (design, positive, weight))
        guess = fit_logistic(*parts, offset=offsets)
        if guess is not None and np.abs(combined(guess, design)).max() < _FURTHEST_GUESS:
            found = _refined(guess, design, positive, weight, offset)
            if found is not None:
                return found
    return _refined(np.zeros(len(design)), design, positive, weight, offset)


def _refined(
    start: Array, design: Array, positive: Array, weight: Array, offset: Array | float
) -> Array | None:
    """Newton's steps from `start`, each halved until it lowers the loss."""
    coefficients, logits = start.copy(), combined(start, design) + offset
    reach = np.abs(design).max(axis=1)
    ridge = np.diag(1e-14 * weight.sum() * reach**2)
    for _ in range(_MOST_STEPS):
        fitted = sigmoid(logits)
        gradient = np.einsum("ij,j->i", design, positive - weight * fitted)
        try:
            step = np.linalg.solve(
                information(design, weight * fitted * (1 - fitted)) + ridge, gradient
            )
        except np.linalg.LinAlgError:
            return None
        move = combined(step, design)
        furthest = float(np.abs(step) @ reach)
        if not np.isfinite(furthest):
            return None
        if furthest > _SAFE_MOVE:
            before = logistic_loss(logits, positive, weight)
            while (
                furthest > _SAFE_MOVE and logistic_loss(logits + move, positive, weight) >= before
            ):
                step, move, furthest = step / 2, move / 2, furthest / 2
        coefficients += step
        logits += move
        if furthest**2 < _SETTLED:
            return coefficients
    return None


def combined(coefficients: Array, design: Array) -> Array:
    """`coefficients @ design`, without waking BLAS's threads for so thin a product."""
    return floats(np.einsum("i,ij->j", coefficients, design))


def information(design: Array, variance: Array) -> Array:
    """The Fisher information, Σ variance · x xᵀ."""
    return floats(np.einsum("ik,jk->ij", design * variance, design))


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
    return float(dot(weight, softplus(logits)) - dot(positive, logits))
