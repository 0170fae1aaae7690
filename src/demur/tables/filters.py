"""--where: its conditions, and the cells that meet them."""

import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import MISSING
from demur.core.predictions import Categories
from demur.tables import cells
from demur.tables.cells import CellError, NumberStyle
from demur.tables.compact_dates import mismatch
from demur.tables.date_guesses import doubt_of
from demur.tables.date_spellings import EXCEL, PERIODS, UNIX
from demur.tables.dates import Dates, has_time, read_dates
from demur.tables.labels import value_key
from demur.words import quoted

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# The first = ends the name, so that income=>50K and income=<=50K look for those values.
_CONDITION = re.compile(r"([^=]*?)([!<>]?=)(?!=)(.*)|([^=]*?)([<>])([^=<>]*)", re.DOTALL)
_TICK = np.timedelta64(1, "us")


@dataclass(frozen=True)
class Filter:
    """One condition of --where."""

    column: str
    value: str
    relation: str = "="

    def __str__(self) -> str:
        return f"{self.column}{self.relation}{self.value}"

    @property
    def compares(self) -> bool:
        return self.relation in _COMPARISONS

    @property
    def idle_note(self) -> str:
        """What to say if no row has its value, or none fails its comparison."""
        if self.compares:
            return f"--where: no row fails {quoted(self)}. If some should, check the bound."
        return f"--where: no row has {quoted(self.value)} in {quoted(self.column)}."


def parse_filters(where: Any) -> list[Filter]:
    """From a condition's text, a list of such, or a mapping of columns to the values to keep."""
    if where is None:
        return []
    if isinstance(where, Mapping):
        return [
            Filter(str(name), str(value).strip())
            for name, wanted in where.items()
            for value in (wanted if is_array(wanted) else [wanted])
        ]
    return [_parsed(str(text)) for text in (where if isinstance(where, list | tuple) else [where])]


def is_array(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str | bytes)


def _parsed(text: str) -> Filter:
    found = _CONDITION.fullmatch(text)
    name, relation, value = (g for g in found.groups() if g is not None) if found else ("",) * 3
    if not name.strip("! ") or name.endswith(("<", ">")):
        raise DemurError(
            "--where takes COLUMN=VALUE or COLUMN!=VALUE, such as split=test, or a comparison "
            f"with <, <=, > or >=, such as 'age>=62' (in quotes); not {quoted(text)}."
        )
    return Filter(name.strip(), value.strip(), relation)


def matching(found: Categories, conditions: Sequence[Filter]) -> tuple[Array, set[Filter]]:
    """The cells with any of the values asked for and none of those excluded; and the conditions
    whose value occurs."""
    keys = np.array([value_key(name or MISSING) for name in found.names], object)
    is_wanted = np.full(len(keys), all(each.relation == "!=" for each in conditions))
    met = set()
    for condition in sorted(conditions, key=lambda each: each.relation == "!="):
        matches = keys == value_key(condition.value or MISSING)
        is_wanted[matches] = condition.relation == "="
        if matches.any():
            met.add(condition)
    return is_wanted[found.codes], met


class Comparison:
    """A condition with a bound, which is a number, a date, or like 2024 either.

    A date stands for all of its day, month or year: date<=2024-03-01 keeps that day's evening.
    """

    def __init__(self, condition: Filter, order: str | None, *, is_time: bool) -> None:
        self.condition, self._order = condition, order
        self._number: float | None = None
        self._date: Dates | None = None
        value, problem = condition.value, ""
        try:
            bound_order = None if order in (EXCEL, UNIX) else order
            guessed: set[str] = set()
            found = read_dates(pa.array([value]), bound_order, NumberStyle(), guessed)
            if doubt := doubt_of(guessed):
                raise CellError(0, doubt)
            self._date = None if np.isnat(found.start[0]) else found
        except CellError as error:
            problem = error.problem
        try:
            number = cells.parse_number(value, NumberStyle())
            if number is not None and not (is_time and self._date):
                self._number = float(number)
        except ValueError as error:
            problem = str(error) if "ambiguous" in str(error) else problem
        if self._number is None and self._date is None:
            cause = f" {quoted(value)} could be read in two ways." if "ambiguous" in problem else ""
            raise DemurError(
                f"--where {quoted(condition)} needs a number such as 1234.5, or a date such as "
                f"2024-03-01, after the {condition.relation}.{cause}"
            )

    @property
    def is_numeric(self) -> bool:
        return self._number is not None

    def met(
        self, column: pa.Array, style: NumberStyle, precision: str | None, guessed: set[str]
    ) -> tuple[Array, Array]:
        """The cells that meet the condition, and those that are missing.

        `guessed` is as in `read_dates`.
        """
        if self._number is None or (self._date and pa.types.is_temporal(column.type)):
            return self._of_dates(column, style, guessed)
        try:
            found = cells.numbers(column, style)
        except CellError as error:
            with suppress(CellError):
                if self._date:
                    return self._of_dates(column, style, guessed)
            fix = "" if "--" in error.problem else " Correct it, or blank it if it is not known."
            problem = f"--where {quoted(self.condition)} compares numbers, and {error.problem}{fix}"
            raise CellError(error.row, problem) from None
        bound = cells.as_stored(np.array([self._number]), precision or found.precision)
        missing = np.zeros(len(column), bool) if found.missing is None else found.missing
        if fix := mismatch(self.condition.value, found.values[~missing]) or "":
            problem = f"--where {quoted(self.condition)} would keep every row or none. {fix}"
            raise CellError(int(missing.argmin()), problem)
        return _COMPARISONS[self.condition.relation](found.values, bound) & ~missing, missing

    def _of_dates(
        self, column: pa.Array, style: NumberStyle, guessed: set[str]
    ) -> tuple[Array, Array]:
        assert self._date is not None
        bound, relation = self._date, self.condition.relation
        dates = read_dates(column, self._order, style, guessed)
        # Where both say which zone they are in, the cells go by the bound's clock.
        start = dates.start + np.nan_to_num(bound.offset - dates.offset).astype(np.int64) * _TICK
        end = bound.start + _TICK if has_time(self.condition.value) else bound.end
        cut = bound.start if relation in ("<", ">=") else end
        if dates.span.any():
            straddles = (dates.span > 0) & (start < cut) & (cut < dates.end)
            if straddles.any():
                row = int(straddles.argmax())
                cell, span = quoted(cells.text_at(column, row)), PERIODS[dates.span[row]]
                raise CellError(
                    row,
                    f"{cell} is a {span}, of which --where {quoted(self.condition)} would keep "
                    f"only part. Give a {span} as the bound.",
                )
        return start < cut if relation[0] == "<" else start >= cut, np.isnat(start)
