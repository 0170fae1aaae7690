"""The Brier score and log loss of each row."""

import numpy as np

from demur.core.arithmetic import Array, floats, is_exact
from demur.core.predictions import log_sum_exp


def brier(score: Array, label: Array) -> Array:
    """(S − Y)², summed over classes; its expectation where the label is a probability."""
    if score.ndim == 2:
        error = score.copy()
        error[np.arange(len(label)), label] -= 1
        summed: Array = (error * error).sum(axis=1)
        return summed
    squared: Array = (score - label) ** 2
    return squared + label * (1 - label) if is_exact(label) else squared


def log_loss(values: Array, label: Array, *, is_logit: bool = False) -> Array:
    """−ln of the probability given to what happened. Never clipped, so it can be infinite.

    Logits are used as they are: their probabilities round to 1 past 37, but their loss is finite.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        if values.ndim == 2:
            given = floats(values[np.arange(len(label)), label])
            return floats(log_sum_exp(floats(values)) - given if is_logit else -np.log(given))
        score, outcome = floats(values), floats(label)
        if is_logit:
            if_positive, if_negative = np.logaddexp(0, -score), np.logaddexp(0, score)
        else:
            if_positive, if_negative = -np.log(score), -np.log1p(-score)
        if not is_exact(label):
            return np.where(outcome > 0, if_positive, if_negative)
        positive_part = np.where(outcome > 0, outcome * if_positive, 0)
        return floats(positive_part + np.where(outcome < 1, (1 - outcome) * if_negative, 0))
