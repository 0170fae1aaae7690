"""Puts dates into periods, named 2024, 2024-Q1, 2024-03, 2024-W09 or 2024-03-01."""

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.core.cells import compact
from demur.core.predictions import Categories
from demur.tables import cells
from demur.tables.cells import CellError
from demur.tables.date_spellings import PERIODS
from demur.tables.dates import Dates
from demur.words import quoted

# With no --period, days go into months, and a cell that spans longer is its own period.
USUAL_PERIODS = ("month", *PERIODS[1:])


def periods_of(column: pa.Array, dates: Dates, period: str, *, is_given: bool) -> Categories:
    """The name of each date's period, or '' where it is missing."""
    is_known = ~np.isnat(dates.start)
    fits = [_fits(span, period, is_given) for span in PERIODS]
    if (is_bad := is_known & ~np.array(fits)[dates.span]).any():
        row = int(is_bad.argmax())
        cell, span = quoted(cells.text_at(column, row)), PERIODS[dates.span[row]]
        if is_given:
            problem = f"so it is in no one {period}. Give --period {span}, or fuller dates."
        else:
            problem = "and other dates are not. Give a --period that is long enough for all."
        raise CellError(row, f"{cell} is a {span}, {problem}")
    days = dates.start[is_known].astype("M8[D]").view(np.int64)
    first = int(days.min()) if len(days) else 0
    distinct, codes = compact(days - first, int(days.max(initial=first)) - first + 1)
    starts, place = np.unique(_first_days(distinct + first, period), return_inverse=True)
    names = [_name(start, period) for start in starts]
    if is_known.all():
        return Categories(place[codes], tuple(names))
    every = np.full(len(is_known), len(names))
    every[is_known] = place[codes]
    return Categories(every, (*names, ""))


def _fits(span: str, period: str, is_given: bool) -> bool:
    """Whether a cell of this span lies within one period. A week can straddle two years."""
    if not is_given:
        return USUAL_PERIODS[PERIODS.index(span)] == period
    return span == period or (span != "week" and PERIODS.index(span) < PERIODS.index(period))


def _first_days(days: Array, period: str) -> Array:
    """The first day of each day's period, where days count from Thursday, 1 January 1970."""
    if period in ("day", "week"):
        firsts: Array = days - (days + 3) % (7 if period == "week" else 1)
        return firsts.astype("M8[D]")
    months = days.astype("M8[D]").astype("M8[M]").view(np.int64)
    length = {"month": 1, "quarter": 3, "year": 12}[period]
    return (months - months % length).astype("M8[M]").astype("M8[D]")


def _name(start: np.datetime64, period: str) -> str:
    if period == "week":
        # In ISO 8601, a week belongs to the year of its Thursday.
        thursday = start + np.timedelta64(3, "D")
        year = thursday.astype("M8[Y]")
        return f"{year}-W{(thursday - year).astype(int) // 7 + 1:02}"
    if period == "quarter":
        return f"{start.astype('M8[Y]')}-Q{start.astype('M8[M]').astype(int) % 12 // 3 + 1}"
    return str(start.astype(f"M8[{period[0].upper()}]"))
