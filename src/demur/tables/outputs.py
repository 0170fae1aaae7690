"""A model's output for several classes: its columns as one matrix, checked row by row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arithmetic import floats, is_exact
from demur.tables.cells import CellError, Numbers

# Three decimals lose up to 0.0005 a class; bfloat16 loses up to 0.004 in all.
_ROUNDING_PER_CLASS, _LEAST_ROUNDING, _MOST_ROUNDING = 0.0005, 0.004, 0.1
_SUM_NOISE = {"float64": 1e-12, "float32": 2e-7}


def side_by_side(columns: Sequence[Numbers]) -> Numbers:
    """One matrix, in which a row is missing if any of its cells is."""
    masks = [column.missing for column in columns if column.missing is not None]
    return Numbers(
        np.stack([column.values for column in columns], axis=1),
        np.logical_or.reduce(masks) if masks else None,
        min(column.precision for column in columns),
    )


def normalised(matrix: Numbers) -> Numbers:
    """Class probabilities that sum to 1. A sum further off than rounding explains is refused."""
    values = matrix.values
    sums = values.sum(axis=1, dtype=np.result_type(values, np.float64))
    if matrix.missing is not None:
        sums[matrix.missing] = 1
    error = abs(floats(sums) - 1)
    noise = _SUM_NOISE.get(matrix.precision, 0)
    if not is_exact(values) and error.max(initial=0) <= noise:
        return matrix
    allowed = min(max(_ROUNDING_PER_CLASS * values.shape[1], _LEAST_ROUNDING), _MOST_ROUNDING)
    if (is_off := error > allowed + 1e-9).any():
        row = int(is_off.argmax())
        raise CellError(
            row,
            f"the probabilities sum to {float(sums[row]):.6g}, not 1. Check that --probs fits "
            "every class and nothing else; for logits, give --logits.",
        )
    # Dividing by a sum that is off only by its own rounding would break ties with a threshold.
    uneven = sums != 1 if is_exact(values) else error > noise
    return replace(matrix, values=values / np.where(uneven, sums, 1)[:, None])


def with_possible_class(matrix: Numbers) -> Numbers:
    """Class logits, of which each row must have one above −∞."""
    impossible: Any = np.isinf(matrix.values[:, :1]).all(axis=1)
    impossible[impossible] = np.isinf(matrix.values[impossible]).all(axis=1)
    if matrix.missing is not None:
        impossible &= ~matrix.missing
    if impossible.any():
        raise CellError(int(impossible.argmax()), "every logit is -inf, so no class is possible.")
    return matrix
