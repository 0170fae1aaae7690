"""The model's output and the rows' weights, read and checked against their ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core import limits
from demur.core.arithmetic import Array, floats, is_exact
from demur.tables import cells
from demur.tables.cells import CellError, Numbers, NumberStyle
from demur.tables.table import is_list
from demur.words import counted, quoted

_PROBABILITY_HINTS = {
    "score": "For log-odds give --logit, for a ranking --rating, and for percentages add a % sign.",
    "probs": "For logits, give --logits.",
    "confidence": "For percentages, add a % sign or divide by 100.",
}
# Three decimals lose up to 0.0005 a class; bfloat16 loses up to 0.004 in all.
_ROUNDING_PER_CLASS, _LEAST_ROUNDING, _MOST_ROUNDING = 0.0005, 0.004, 0.1
_SUM_NOISE = {"float64": 1e-12, "float32": 2e-7}


@dataclass(frozen=True)
class NumberReader:
    """Reads a column of numbers in the role named by its flag."""

    style: NumberStyle
    exact: bool

    def read(self, column: pa.Array, role: str) -> Numbers:
        if is_list(column.type):
            if role in ("probs", "logits", "feature"):
                return self._read_lists(column, role)
            raise CellError(
                0,
                f"each row holds several values, but --{role} takes one. Give one column, or all "
                "the classes' columns as --probs or --logits.",
            )
        is_share, is_logit = role in _PROBABILITY_HINTS, role in ("logit", "logits")
        style = replace(self.style, is_share=is_share, is_whole=role == "count")
        found = cells.numbers(column, style, exact=self.exact and not is_logit)
        values = found.values
        if is_share:
            rule = f"is not a probability from 0 to 1. {_PROBABILITY_HINTS[role]}"
            if len(values) and (values.min() < 0 or values.max() > 1):
                found = replace(found, values=_within_unit(found, column, rule))
        elif role == "logits":
            _refuse(values == np.inf, column, "cannot be one class's logit. Use finite numbers.")
        elif role != "logit":
            _refuse(np.isinf(floats(values)), column, f"is not a finite {role}.")
        if role in ("weight", "count"):
            _check_weights(values, column, role)
        return found

    def _read_lists(self, column: pa.Array, role: str) -> Numbers:
        present = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
        lengths = pc.list_value_length(column).drop_null().to_numpy()
        width = int(lengths[0]) if len(lengths) else 0
        if (lengths != width).any():
            row = int((lengths != width).argmax())
            found = f"this row has {counted(lengths[row], 'value')}, but others have {width:,}"
            raise CellError(int(present[row]), f"{found}. Give every row the same number.")
        try:
            flat = self._as_stored(column.flatten(), role) or self.read(column.flatten(), role)
        except CellError as error:
            raise CellError(int(present[error.row // width]), error.problem) from None
        values = flat.values.reshape(len(present), width)
        missing = np.ones(len(column), dtype=bool)
        missing[present] = flat.missing is not None and flat.missing.reshape(-1, width).any(axis=1)
        if len(present) < len(column):
            values = np.zeros((len(column), width), dtype=values.dtype)
            values[present] = flat.values.reshape(len(present), width)
        return Numbers(values, missing if missing.any() else None, flat.precision)

    def _as_stored(self, flat: pa.Array, role: str) -> Numbers | None:
        """A matrix's floats without a copy, if they are all in range and none is missing."""
        is_plain = flat.type in (pa.float32(), pa.float64()) and not flat.null_count and len(flat)
        if self.exact or role == "feature" or not is_plain:
            return None
        values = flat.to_numpy()
        if role == "probs":
            # As integers, negative numbers, −0.0 and NaN are all above 1.
            bits = f"u{values.itemsize}"
            is_sound = values.view(bits).max() <= np.ones(1, values.dtype).view(bits)[0]
        else:
            is_sound = values.max() < np.inf
        return Numbers(values, None, values.dtype.name) if is_sound else None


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


def check_some_class_possible(matrix: Numbers) -> None:
    impossible: Any = np.isinf(matrix.values[:, :1]).all(axis=1)
    impossible[impossible] = np.isinf(matrix.values[impossible]).all(axis=1)
    if matrix.missing is not None:
        impossible &= ~matrix.missing
    if impossible.any():
        raise CellError(int(impossible.argmax()), "every logit is -inf, so no class is possible.")


def _within_unit(found: Numbers, column: pa.Array, rule: str) -> Array:
    """A sum of floats can overshoot 1 by its last digit; that much is put right."""
    slack = 0 if is_exact(found.values) else 4 * np.finfo(found.precision).eps
    slack = min(slack, 1e-6)
    _refuse((found.values < 0) | (found.values > 1 + slack), column, rule)
    return floats(np.minimum(found.values, 1))


def _check_weights(values: Array, column: pa.Array, role: str) -> None:
    _refuse(values < 0, column, f"is negative, and a {role} cannot be.")
    if role == "count":
        _refuse(values % 1 != 0, column, "is not a whole number of rows. Give it as --weight.")
        _refuse(values > limits.LARGEST_COUNT, column, "is more rows than can be counted exactly.")
        return
    is_tiny = (values > 0) & (floats(values) < limits.SMALLEST_WEIGHT)
    span = f"{limits.SMALLEST_WEIGHT:g} to {limits.LARGEST_WEIGHT:g}"
    rule = f"is outside the range of weights, {span}. Rescaling them all changes nothing."
    _refuse(is_tiny | (floats(values) > limits.LARGEST_WEIGHT), column, rule)


def _refuse(is_bad: Array, column: pa.Array, rule: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        raise CellError(row, f"{quoted(cells.names(column.slice(row, 1)).names[0])} {rule}")
