"""Writes rows to an Excel workbook, in which text stays text and is never a formula."""

import datetime
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import xlsxwriter

from demur.core.errors import DemurError
from demur.words import quoted

_ROWS, _COLUMNS, _CHARACTERS = 1_048_576, 16_384, 32_767
# Excel keeps 15 digits, so a longer whole number, such as an id, must be text.
_WHOLE_BELOW = 10**15
_PLAIN_NUMBER = re.compile(r"(?!-0$)-?(?:0|[1-9][0-9]{0,14})(?:\.([0-9]{1,30}))?")
_EXPONENT = re.compile(r"-?[1-9](?:\.[0-9]+)?[eE]-[0-9]{1,3}")
_OTHER_FORMAT = "Write .csv or .parquet."


class Sheet:
    """One sheet, filled row by row."""

    def __init__(self, book: Any) -> None:
        self._book, self._sheet, self._row = book, book.add_worksheet("demur"), 0
        self._formats: dict[str, Any] = {}

    def add(self, names: Sequence[str], columns: Sequence[Sequence[Any]], parsed: set[int]) -> None:
        """Adds rows. Text in the `parsed` columns that plainly is a number is written as one."""
        if not self._row:
            self._add_header(names)
        if self._row + len(columns[0]) > _ROWS:
            raise DemurError(f"An Excel sheet holds {_ROWS - 1:,} rows. {_OTHER_FORMAT}")
        for row in zip(*columns, strict=True):
            for place, value in enumerate(row):
                if isinstance(value, str) and len(value) > _CHARACTERS:
                    raise DemurError(
                        f"In row {self._row:,}, {quoted(names[place])} has more than the "
                        f"{_CHARACTERS:,} characters that an Excel cell holds. {_OTHER_FORMAT}"
                    )
                if value is not None and value != "":
                    self._write(place, value, place in parsed)
            self._row += 1

    def _add_header(self, names: Sequence[str]) -> None:
        if len(names) > _COLUMNS or max(map(len, names)) > _CHARACTERS:
            raise DemurError(
                f"An Excel sheet holds {_COLUMNS:,} columns, with names of up to {_CHARACTERS:,} "
                f"characters. {_OTHER_FORMAT}"
            )
        self._sheet.freeze_panes(1, 0)
        for place, name in enumerate(names):
            self._sheet.set_column(place, place, min(max(len(name) + 2, 12), 40))
            self._write_text(place, name)
        self._row = 1

    def _write(self, place: int, value: Any, is_parsed: bool) -> None:
        at, sheet = (self._row, place), self._sheet
        if isinstance(value, str):
            if is_parsed and (plain := _PLAIN_NUMBER.fullmatch(value)) and _fits(value):
                # 1.10 keeps its last zero.
                shape = f"0.{'0' * len(plain[1])}" if (plain[1] or "").endswith("0") else "General"
                sheet.write_number(*at, float(value), self._format(shape))
            elif is_parsed and _EXPONENT.fullmatch(value) and abs(float(value)) > 1e-300:
                sheet.write_number(*at, float(value))
            else:
                self._write_text(place, value)
        elif isinstance(value, bool):
            sheet.write_boolean(*at, value)
        elif isinstance(value, float) and math.isfinite(value):
            sheet.write_number(*at, value)
        elif isinstance(value, int) and abs(value) < _WHOLE_BELOW:
            sheet.write_number(*at, value, self._format("0"))
        elif isinstance(value, datetime.date) and value.year > 1900:
            clock = " hh:mm:ss" if isinstance(value, datetime.datetime) else ""
            sheet.write_datetime(*at, value, self._format(f"yyyy-mm-dd{clock}"))
        else:
            self._write_text(place, str(value))

    def _write_text(self, place: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would copy such text into the file as markup. In pieces it is escaped.
            self._sheet.write_rich_string(self._row, place, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._row, place, text)

    def _format(self, shape: str) -> Any:
        if shape not in self._formats:
            self._formats[shape] = self._book.add_format({"num_format": shape})
        return self._formats[shape]


@contextmanager
def new_sheet(stream: IO[bytes]) -> Iterator[Sheet]:
    """The one sheet of a workbook, which goes into the stream when the block ends."""
    with tempfile.TemporaryDirectory(prefix="demur-") as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        with xlsxwriter.Workbook(stream, options) as book:
            yield Sheet(book)


def _fits(number: str) -> bool:
    """Whether it has no more digits than a float."""
    return len(number.replace(".", "").strip("-0")) <= 17
