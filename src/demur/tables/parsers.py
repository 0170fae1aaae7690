"""The parsers that a role may declare: each turns one column's cells into checked values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core import limits
from demur.core.arithmetic import Array, floats, is_exact
from demur.core.predictions import Categories
from demur.tables import cells, keys
from demur.tables.cells import CellError, Numbers, NumberStyle
from demur.tables.table import is_list
from demur.tables.wrapped import as_lists, single
from demur.words import counted, quoted

# A rounded sum can overshoot 0 or 1. This much is put right.
_ROUNDING = 5e-5


@dataclass(frozen=True)
class Names:
    """A column of names. `missing` marks the cells that have none, and is None if all have."""

    values: Categories
    missing: Array | None


@dataclass(frozen=True)
class Name:
    """Trimmed text. A column that `repeats` a few names is cheaper to read as a dictionary."""

    repeats: bool = True
    is_missing: Callable[[str], bool] = "".__eq__

    def read(self, column: pa.Array) -> Names:
        found = cells.names(column)
        is_missing = np.fromiter(map(self.is_missing, found.names), bool, len(found.names))
        return Names(found, is_missing[found.codes] if is_missing.any() else None)


@dataclass(frozen=True)
class Key(Name):
    """A name that only tells rows apart, and so is kept as a 64-bit hash. Case does not matter."""

    repeats: bool = False

    def hashed(self, column: pa.Array) -> Numbers:
        return keys.hashed(column, keep_case=False)


@dataclass(frozen=True)
class Limit:
    """Refuses the values that `excludes` marks. `problem` follows the value in the message."""

    excludes: Callable[[Array], Array]
    problem: str


FINITE = Limit(lambda values: np.isinf(floats(values)), "is not a finite {role}.")


@dataclass(frozen=True, kw_only=True)
class Number:
    """A number within `limits`, or with `takes_lists` as many in every row.

    A logit is irrational, so it stays a float where other numbers are read as fractions.
    """

    limits: tuple[Limit, ...] = (FINITE,)
    is_whole: bool = False
    is_logit: bool = False
    takes_lists: bool = False

    def read(self, column: pa.Array, role: str, style: NumberStyle, exact: bool) -> Numbers:
        """`style` is how the source writes numbers. With `exact`, they are fractions."""
        column = as_lists(column) if self.takes_lists else column
        if not self.takes_lists and (lone := single(column)) is not None:
            column = lone
        if not is_list(column.type):
            return self._read_cells(column, role, style, exact)
        if self.takes_lists:
            return self._read_lists(column, role, style, exact)
        raise CellError(
            0,
            f"each row holds several values, but --{role} takes one. Give one column, or all "
            "the classes' columns as --probs or --logits.",
        )

    def _read_cells(self, column: pa.Array, role: str, style: NumberStyle, exact: bool) -> Numbers:
        style = replace(style, is_whole=self.is_whole)
        found = cells.numbers(column, style, exact=exact and not self.is_logit)
        for limit in self.limits:
            _refuse(limit.excludes(found.values), column, limit.problem.format(role=role))
        return found

    def _read_lists(self, column: pa.Array, role: str, style: NumberStyle, exact: bool) -> Numbers:
        present = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
        lengths = pc.list_value_length(column).drop_null().to_numpy()
        width = int(lengths[0]) if len(lengths) else 0
        if (lengths != width).any():
            row = int((lengths != width).argmax())
            found = f"this row has {counted(lengths[row], 'value')}, but others have {width:,}"
            raise CellError(int(present[row]), f"{found}. Give every row the same number.")
        # A list was written by a program, whatever the habits of the file around it.
        items, style = column.flatten(), style if style.is_stated else NumberStyle(".")
        is_plain = items.type in (pa.float32(), pa.float64()) and not items.null_count
        try:
            if is_plain and len(items) and not exact and self._is_sound(stored := items.to_numpy()):
                flat = Numbers(stored, None, stored.dtype.name)
            else:
                flat = self._read_cells(items, role, style, exact)
        except CellError as error:
            raise CellError(int(present[error.row // width]), error.problem) from None
        values = flat.values.reshape(len(present), width)
        missing = np.ones(len(column), dtype=bool)
        missing[present] = flat.missing is not None and flat.missing.reshape(-1, width).any(axis=1)
        if len(present) < len(column):
            values = np.zeros((len(column), width), dtype=values.dtype)
            values[present] = flat.values.reshape(len(present), width)
        return Numbers(values, missing if missing.any() else None, flat.precision)

    def _is_sound(self, stored: Array) -> bool:
        """Whether one quick pass shows that a matrix's floats can be used without a copy."""
        return self.is_logit and bool(stored.max() < np.inf)


@dataclass(frozen=True, kw_only=True)
class Probability(Number):
    """A number from 0 to 1. `hint` says what to do about one that is not."""

    hint: str

    def _read_cells(self, column: pa.Array, role: str, style: NumberStyle, exact: bool) -> Numbers:
        found = cells.numbers(column, replace(style, is_share=True), exact=exact)
        values = found.values
        if not len(values) or (values.min() >= 0 and values.max() <= 1):
            return found
        slack = 0 if is_exact(values) else _ROUNDING
        problem = f"is not a probability from 0 to 1. {self.hint}"
        _refuse((values < -slack) | (values > 1 + slack), column, problem)
        return replace(found, values=floats(values.clip(0, 1)))

    def _is_sound(self, stored: Array) -> bool:
        # As integers, negative numbers, −0.0 and NaN are all above 1.
        bits = f"u{stored.itemsize}"
        return bool(stored.view(bits).max() <= np.ones(1, stored.dtype).view(bits)[0])


@dataclass(frozen=True, kw_only=True)
class Chance(Probability):
    """A probability above 0."""

    def _read_cells(self, column: pa.Array, role: str, style: NumberStyle, exact: bool) -> Numbers:
        found = super()._read_cells(column, role, style, exact)
        # Its inverse is a weight.
        is_zero = found.values < 1 / limits.LARGEST_WEIGHT
        _refuse(
            is_zero if found.missing is None else is_zero & ~found.missing,
            column,
            "cannot be a chance: the labels say nothing of rows that could never be picked. Give "
            "the true chance, with all its digits; on a row with no label it may be blank.",
        )
        return found


def _refuse(is_bad: Array, column: pa.Array, problem: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        raise CellError(row, f"{quoted(cells.text_at(column, row))} {problem}")
