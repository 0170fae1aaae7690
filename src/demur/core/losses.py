"""The Brier score and log loss of each row."""

import numpy as np

from demur.core.arithmetic import Array, floats, is_exact
from demur.core.predictions import OUTSIDE

# Under this, 1 − S has lost digits that the loss needs.
_SMALL_LOSS = 1e-3


def brier(score: Array, label: Array) -> Array:
    """Each row's (S − Y)², summed over classes (Brier, 1950).

    Where the label is a probability η, it is the expectation (S − η)² + η(1 − η). A label outside
    the classes had a probability of 0, so it adds 1 to the classes' own Σ S².
    """
    if score.ndim == 2:
        error, is_outside = score.copy(), label == OUTSIDE
        row = np.flatnonzero(~is_outside)
        error[row, label[row]] -= 1
        summed: Array = np.einsum("ij,ij->i", error, error)
        summed[is_outside] += 1
        return summed
    squared: Array = (score - label) ** 2
    return squared + label * (1 - label) if is_exact(label) else squared


def log_loss(values: Array, label: Array, *, is_logit: bool = False) -> Array:
    """−ln of the probability given to what happened. Never clipped, so it can be infinite.

    Logits are used as they are: their probabilities round to 1 past 37, but their loss is finite.
    """
    score, outcome = floats(values), floats(label)
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_exact(label):
            either = (
                log_loss(score, np.full(len(score), y), is_logit=is_logit) for y in (0.0, 1.0)
            )
            chances = np.stack([1 - outcome, outcome])
            return floats(np.where(chances > 0, chances * np.stack([*either]), 0).sum(axis=0))
        if is_logit:
            return softplus(score * (1 - 2 * outcome))
        loss = 0.0 - np.log(np.abs(score + (outcome - 1)))
    small = np.flatnonzero(loss < _SMALL_LOSS)
    loss[small] = -np.log1p(-np.abs(score[small] - outcome[small]))
    return floats(loss)


def softplus(values: Array) -> Array:
    """ln(1 + exp), in half the time of `np.logaddexp`."""
    return floats(np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))))
