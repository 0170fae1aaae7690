"""What a row of class probabilities or logits comes down to."""

from dataclasses import dataclass

import numpy as np

from demur.core import losses
from demur.core.arithmetic import Array, floats, widened
from demur.core.predictions import OUTSIDE, Predictions

# Past this, a fit takes its exponentials in float32: five times as fast, and good to 1e-7.
LARGE_MATRIX = 2**22


@dataclass(frozen=True)
class TopLabels:
    """The top class and its probability; and, given labels, the losses over all the classes."""

    choice: Array
    confidence: Array
    brier: Array | None = None
    log_loss: Array | None = None

    @classmethod
    def of(cls, rows: Predictions, *, rough: bool = False) -> "TopLabels":
        """Works them out a block at a time. `rough` allows float32 on a large matrix."""
        precision = exponent_type(rows.matrix.size if rough else 0)

        def of_probabilities(block: Array, label: Array) -> list[Array]:
            row, choice = np.arange(len(block)), block.argmax(axis=1)
            brier = losses.brier(block if precision is np.float32 else widened(block), label)
            with np.errstate(divide="ignore"):
                loss = -np.log(floats(block[row, label]))
            loss[label == OUTSIDE] = np.inf
            return [choice, widened(block[row, choice]), widened(brier), loss]

        def of_logits(block: Array, label: Array) -> list[Array]:
            """Works from the other classes' odds, so that a loss is finite however sure the model
            is.
            """
            row, choice = np.arange(len(block)), block.argmax(axis=1)
            behind = floats(block[row, choice]) - block[row, label]
            odds = behind_top(block, block[row, choice], precision)
            np.exp(odds, out=odds)
            own, inside = np.zeros(len(block)), np.flatnonzero(label != OUTSIDE)
            own[inside], odds[inside, label[inside]] = odds[inside, label[inside]], 0
            behind[label == OUTSIDE] = np.inf
            others = floats(odds.sum(axis=1))
            total = own + others
            brier = (others**2 + np.einsum("ij,ij->i", odds, odds)) / total**2
            return [choice, 1 / total, brier, np.log(total) + behind]

        label = np.zeros(len(rows), dtype=np.intp) if rows.label is None else rows.label
        found = rows.matrix.per_row(of_logits if rows.is_logit else of_probabilities, label)
        return cls(*found[: 2 if rows.label is None else None])


def exponent_type(cells: int) -> type[np.floating]:
    """The float type to take exponentials in, for a matrix of this size."""
    return np.float32 if cells > LARGE_MATRIX else np.float64


def behind_top(logits: Array, top: Array, precision: type[np.floating]) -> Array:
    """Each logit less its row's `top`, rounded only after the subtraction."""
    exact = np.result_type(logits, precision)
    with np.errstate(over="ignore"):
        behind: Array = np.subtract(logits, top[:, None].astype(exact), dtype=exact)
        return behind.astype(precision, copy=False)
