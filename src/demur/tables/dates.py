"""Turns a column into dates and times, whether it is typed, text or numbers.

Each cell is read by itself, so neither the other rows nor the batches decide what it means. Arrow
parts the date from the time of day, and only the distinct dates go through Python.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.arithmetic import Array
from demur.tables import cells
from demur.tables.cells import MISSING_WORDS, CellError, NumberStyle
from demur.tables.date_guesses import is_guessed
from demur.tables.date_spellings import EXCEL, PERIODS, UNIX, parse_date
from demur.words import quoted

_SECOND = 10**6
_DAY = 86_400 * _SECOND
_TIME = (
    r"(?i)^(?P<date>.*?)(?:(?:T|:|,? +(?:at )?)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?[ \x{202f}]*(?:(?P<half>[ap])\.?m\.?)? *"
    r"(?P<zone>Z|UTC|GMT)? ?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
    r"(?: ?[A-Z]{3,4})?)?$"
)
# Before 1 March 1900 a spreadsheet's day numbers are off by its false leap day.
_EXCEL_DAYS, _EXCEL_1970 = (61, 2_958_466), 25_569


@dataclass(frozen=True)
class Dates:
    """Each cell's time as its own clock showed it, or NaT where it is missing.

    `span` is the place in `PERIODS` of what the cell stands for, which begins at `start`. `offset`
    is how many microseconds its clock was ahead of UTC, or NaN where that is not known.
    """

    start: Array
    span: Array
    offset: Array

    @classmethod
    def at(cls, times: Array, offset: Array | float = np.nan) -> "Dates":
        shape = len(times)
        return cls(times.astype("M8[us]"), np.zeros(shape, np.int8), np.broadcast_to(offset, shape))

    @property
    def end(self) -> Array:
        """The first moment after each cell's day, week, month, quarter or year."""
        days, months = np.array([[1, 7, 0, 0, 0], [0, 0, 1, 3, 12]])[:, self.span]
        by_days = self.start.astype("M8[D]") + days
        ends: Array = np.where(days, by_days, self.start.astype("M8[M]") + months)
        return ends.astype("M8[us]")

    def take(self, rows: Array) -> "Dates":
        return Dates(self.start[rows], self.span[rows], self.offset[rows])


def read_dates(
    column: pa.Array, order: str | None, style: NumberStyle, guessed: set[str] | None = None
) -> Dates:
    """The cells as dates. `order` is what `field_order` made of --date-format. Without one, the
    dates whose order was a guess are added to `guessed`."""
    if pa.types.is_dictionary(column.type):
        column = cells.encodable(column.dictionary).take(column.indices)
    kind = column.type
    if pa.types.is_nested(kind):
        raise CellError(0, f"each cell holds several values ({kind}), where one is needed.")
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _of_typed(column)
    if order in (EXCEL, UNIX):
        return _of_counts(column, order, style)
    try:
        text = cells.encodable(column).cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise CellError(0, f"the cells are no dates ({kind}). Check the column's name.") from None
    distinct = text.dictionary_encode(null_encoding="encode")
    codes = distinct.indices.to_numpy()
    try:
        return _of_text(distinct.dictionary, order, guessed).take(codes)
    except CellError as error:
        raise CellError(int((codes == error.row).argmax()), error.problem) from None


def has_time(text: str) -> bool:
    """Whether a written date has a time of day."""
    return bool(pc.extract_regex(pa.array([text]), _TIME).field("hour")[0].as_py())


def _of_typed(column: pa.Array) -> Dates:
    times = column.to_numpy(zero_copy_only=False).astype("M8[us]")
    if not getattr(column.type, "tz", None):
        return Dates.at(times)
    local = pc.local_timestamp(column).to_numpy(zero_copy_only=False).astype("M8[us]")
    return Dates.at(local, (local - times) / np.timedelta64(1, "us"))


def _of_counts(column: pa.Array, order: str, style: NumberStyle) -> Dates:
    """Days as a spreadsheet counts them, or the time since 1970 in a unit that its size tells."""
    found = cells.numbers(column, style)
    counts = found.values
    is_known = np.ones(len(counts), bool) if found.missing is None else ~found.missing
    if order == EXCEL:
        is_bad = (counts < _EXCEL_DAYS[0]) | (counts >= _EXCEL_DAYS[1])
        micros = np.rint((counts - _EXCEL_1970) * 86_400) * _SECOND
    else:
        is_bad = abs(counts) >= 1e20
        thousands = np.searchsorted([1e11, 1e14, 1e17], abs(counts), side="right")
        micros = np.floor(counts * _SECOND / 1000.0**thousands)
    if (is_bad := is_bad & is_known).any():
        row = int(is_bad.argmax())
        cell = quoted(cells.text_at(column, row))
        raise CellError(row, f"{cell} is not a date under --date-format {order}. Check both.")
    times = np.where(is_known, micros.astype(np.int64).view("M8[us]"), np.datetime64("NaT"))
    return Dates.at(times, 0.0 if order == UNIX else np.nan)


def _of_text(text: pa.Array, order: str | None, guessed: set[str] | None) -> Dates:
    text = pc.utf8_trim_whitespace(text)
    is_missing = pc.is_in(pc.ascii_lower(text), pa.array([*MISSING_WORDS, "nat", "none"]))
    text = pc.if_else(is_missing, None, text)
    if order != "ydm" and (found := _of_iso_text(text)) is not None:
        return found
    parts = pc.extract_regex(pc.replace_substring(text.fill_null(""), "\n", " "), _TIME)
    written = parts.field("date").dictionary_encode()
    codes = written.indices.to_numpy()
    is_blank = text.is_null().to_numpy(zero_copy_only=False)
    days, spans = np.full(len(written.dictionary), "NaT", "M8[D]"), []
    for code, day in enumerate(written.dictionary.to_pylist()):
        span = "day"
        if day or not is_blank[codes == code].all():
            try:
                days[code], span = parse_date(day, order)
            except ValueError as error:
                raise CellError(int(((codes == code) & ~is_blank).argmax()), str(error)) from None
            if guessed is not None and order is None and is_guessed(day):
                guessed.add(day)
        spans.append(PERIODS.index(span))
    time_of_day, offset = _times(parts)
    found = Dates.at(days[codes] + time_of_day, offset)
    return replace(found, span=np.array(spans, np.int8)[codes])


def _of_iso_text(text: pa.Array) -> Dates | None:
    """The dates if Arrow can read them all, which is several times as fast as a search."""
    first = next((cell.as_py() for cell in text if cell.is_valid), "")
    zone = 1 if first.endswith("Z") else 6 if first[-6:-5] in "+-" and first[-3:-2] == ":" else 0
    with suppress(pa.ArrowInvalid):
        if not zone:
            return _of_typed(text.cast(pa.timestamp("us")))
        if not pc.match_substring_regex(text, "Z$" if zone == 1 else r"[-+]..:..$").false_count:
            local = _of_typed(pc.utf8_slice_codeunits(text, 0, -zone).cast(pa.timestamp("us")))
            universal = text.cast(pa.timestamp("us", "UTC")).to_numpy(zero_copy_only=False)
            return Dates.at(local.start, (local.start - universal) / np.timedelta64(1, "us"))
    return None


def _times(parts: pa.StructArray) -> tuple[Array, Array]:
    """The time of day and the offset from UTC, from the groups of `_TIME`."""

    def number(name: str) -> Array:
        digits = pc.utf8_lpad(pc.replace_substring(parts.field(name), ",", "."), 1, "0")
        values: Array = digits.cast(pa.float64()).to_numpy()
        return values

    def is_one_of(name: str, *values: str) -> Array:
        marks: Array = np.asarray(pc.is_in(pc.ascii_lower(parts.field(name)), pa.array(values)))
        return marks

    hour = number("hour")
    hour = np.where(is_one_of("half", "a", "p"), hour % 12 + 12 * is_one_of("half", "p"), hour)
    seconds = 3600 * hour + 60 * number("minute") + number("second")
    ahead = (3600 * number("hours") + 60 * number("minutes")) * (1 - 2 * is_one_of("sign", "-"))
    has_zone = ~(is_one_of("zone", "") & is_one_of("sign", ""))
    micros = np.minimum(np.rint(seconds * _SECOND), _DAY - 1).astype(np.int64)
    return micros.view("m8[us]"), np.where(has_zone, ahead * _SECOND, np.nan)
