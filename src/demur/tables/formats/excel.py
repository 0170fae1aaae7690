"""Reads Excel and OpenDocument workbooks, each cell as the text that its author would know."""

import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from demur.core import limits
from demur.core.errors import DemurError
from demur.tables.formats.error_cells import error_cells
from demur.tables.formats.header import (
    ROWS_SEARCHED,
    Hints,
    NonDataRows,
    check_is_header,
    filled_width,
    name_key,
    numbered_names,
)
from demur.tables.table import Batch, Table, Wanted, batch_rows, by_line, text_columns
from demur.words import counted, listed, quoted

_Row = tuple[int, list[str]]
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}


class ExcelTable(Table):
    """The rows of one sheet: the one named, or the one whose header fits best."""

    def __init__(self, path: Path, title: str, hints: Hints, sheet: str | None) -> None:
        sheets = _open_sheets(path, title, sheet)
        tops = {name: list(islice(_rows(cells), ROWS_SEARCHED)) for name, cells in sheets.items()}
        name = _choose_sheet({name: top for name, top in tops.items() if top}, title, hints)
        top = [row for _, row in tops[name]]
        above = hints.find_header(top) + 1 if hints.has_header else 0
        header = top[above - 1] if above else numbered_names(len(top[0]))
        if above:
            check_is_header(header, title)
        super().__init__(title, [cell.strip() for cell in header])
        self._sheet, self._above_body, place = sheets[name], above, max(above - 1, 0)
        self._non_data, self._errors = NonDataRows(top[:above]), error_cells(path, name)
        if len(sheets) > 1:
            self.notes.append(f"Read the sheet {quoted(name)} of {title}. --sheet names another.")
        if place:
            self.notes.append(f"Skipped {counted(place, 'row')} above the header of {title}.")

    def sample(self, position: int) -> Sequence[str]:
        """The first cells that were typed as text. Only they show their author's decimal mark."""
        cells = (row[position] for row in islice(self._sheet.iter_rows(), 4 * ROWS_SEARCHED))
        return [cell for cell in cells if isinstance(cell, str)]

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        body = islice(self._with_errors(_rows(self._sheet, wanted.numbers)), self._above_body, None)
        data = self._without_total(each for each in body if each[1] not in self._non_data)
        while numbered := list(islice(data, batch_rows(8 * len(self.names)))):
            lines, rows = zip(*numbered, strict=True)
            progress = lines[-1] / (self._sheet.total_height + 1)
            columns = text_columns(rows, wanted.positions)
            yield Batch(columns, len(rows), by_line(lines, "row"), progress)

    def _with_errors(self, rows: Iterator[_Row]) -> Iterator[_Row]:
        """The rows with each error as the sheet shows it, and as a CSV file would have it."""
        left = (self._sheet.start or (0, 0))[1]
        for number, row in rows:
            for column, text in self._errors.get(number - 1, {}).items():
                if 0 <= column - left < len(row):
                    row[column - left] = text
            yield number, row

    def _without_total(self, rows: Iterator[_Row]) -> Iterator[_Row]:
        """Drops a last row that alone opens with a word such as Total, and has a blank cell."""
        last, is_a_value = next(rows, None), False
        if last is None:
            return
        for row in rows:
            is_a_value = is_a_value or _opens_a_total(last[1])
            yield last
            last = row
        if is_a_value or not _opens_a_total(last[1]) or all(last[1]):
            yield last
        elif (note := f"Skipped row {last[0]:,} of {self.title}, a total.") not in self.notes:
            self.notes.append(note)


def _opens_a_total(row: Sequence[str]) -> bool:
    return row[0].strip(" :").casefold() in _TOTALS


def _sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        # That is how calamine says that this is OpenDocument.
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _merged_ranges(sheet: CalamineSheet) -> Sequence[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges or ()
    except MergedCellsNotSupported:
        return ()


def _open_sheets(path: Path, title: str, wanted: str | None) -> dict[str, CalamineSheet]:
    _check_unpacked_size(path, title)
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        shown = (s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        names = list(shown) or workbook.sheet_names
        if wanted is not None:
            names = [name for name in workbook.sheet_names if name_key(name) == name_key(wanted)]
            if not names:
                raise DemurError(
                    f"{title} has no sheet called {quoted(wanted)}. "
                    f"--sheet takes one of {listed(workbook.sheet_names, 20)}."
                )
        return {name: _sheet(workbook, name) for name in names}
    except CalamineError as error:
        raise DemurError(
            f"{title} cannot be read as a workbook ({error}). If it is damaged or has a password, "
            "save it again without one; if it is an archive, unpack it."
        ) from None


def _check_unpacked_size(path: Path, title: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return
    if size > limits.WORKBOOK_BYTES:
        raise DemurError(
            f"{title} unpacks to {size >> 20:,} MB, and the limit for a workbook is "
            f"{limits.WORKBOOK_BYTES >> 20} MB. Save the sheet as CSV, which has no limit."
        )


def _choose_sheet(tops: dict[str, list[_Row]], title: str, hints: Hints) -> str:
    if not tops:
        raise DemurError(f"{title} is empty. It needs a header and at least one row.")
    matches = {name: max(hints.matches(row) for _, row in top) for name, top in tops.items()}
    best = [name for name in tops if matches[name] == max(matches.values())]
    if len(best) > 1:
        raise DemurError(
            f"{title} has several sheets that could hold the data: {listed(best, 20)}. "
            "Name one with --sheet."
        )
    return best[0]


def _rows(sheet: CalamineSheet, numbers: Collection[int] = ()) -> Iterator[_Row]:
    """The rows that are not empty, with the numbers that the spreadsheet shows.

    A cell merged down a column, as pandas writes an index, belongs to each of its rows.
    """
    if sheet.start is None:
        return
    merged_down: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in _merged_ranges(sheet):
        merged_down.setdefault(top, []).append((left - sheet.start[1], bottom))
    carried: list[tuple[int, int, str]] = []
    for index, cells in enumerate(sheet.iter_rows()):
        row = [_text(cell) for cell in cells]
        for at in numbers:
            # A stored 1.234 must not look like a thousand that someone typed.
            if isinstance(cells[at], float) and row[at][-4:-3] == "." and "e" not in row[at]:
                row[at] += "0"
        carried = [merge for merge in carried if merge[1] >= index]
        if filled_width(row):
            for at, _, text in carried:
                row[at] = text
            yield index + 1, row
        starting = merged_down.get(index, ())
        carried += [(at, bottom, row[at]) for at, bottom in starting if 0 <= at < len(row)]


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return str(cell)
