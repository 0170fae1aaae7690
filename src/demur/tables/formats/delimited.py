"""Reads CSV and TSV. Arrow reads each regular block; Python's csv module reads the others."""

import codecs
import csv
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from demur.core import limits
from demur.core.errors import DemurError
from demur.tables.formats.dialect import detect_dialect, records, split_lines
from demur.tables.formats.header import Hints, NonDataRows, check_is_header, filled_width
from demur.tables.formats.streams import TextFile, count_lines
from demur.tables.table import Batch, Table, Wanted, by_line, text_columns
from demur.words import counted

ARROW_BLOCK_BYTES = 2**21
_SAMPLE_BYTES = 2**16
_SAMPLE_LINES = 8
_QUOTE = ord('"')


class DelimitedTable(Table):
    """The rows of a text file whose fields are parted by one character."""

    def __init__(self, file: TextFile, hints: Hints, separator: str | None) -> None:
        dialect = detect_dialect(_start_of(file), hints, separator)
        if dialect is None:
            raise DemurError(f"{file.title} is empty. It needs a header and at least one row.")
        if hints.has_header:
            check_is_header(dialect.header, file.title)
        super().__init__(file.title, dialect.names)
        # Semicolons are what spreadsheets write where the decimal mark is a comma.
        self.hints_at_commas = dialect.separator == ";"
        self._file = file
        self._dialect = dialect
        self._non_data = NonDataRows([*dialect.titles, dialect.header])
        if dialect.titles:
            skipped = counted(len(dialect.titles), "line")
            self.notes.append(f"Skipped {skipped} above the header of {self.title}.")

    def sample(self, position: int) -> Sequence[str]:
        return [row[position] for row in self._dialect.sample]

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        to_skip, line = self._dialect.body_start, self._dialect.lines_above_body + 1
        unfinished = b""
        for text, progress in self._file.blocks():
            block, to_skip = unfinished + text[to_skip:], max(to_skip - len(text), 0)
            batch = self._read_regular(block, line, wanted.positions, progress) if block else None
            unfinished = b""
            if batch is None:
                rows, lines, unfinished = self._parse(block, line)
                columns = text_columns(rows, wanted.positions)
                batch = Batch(columns, len(rows), by_line(lines), progress)
            line += count_lines(block) - count_lines(unfinished)
            if len(unfinished) > limits.LINE_BYTES:
                break
            yield batch
        if unfinished:
            raise DemurError(
                f"{self.title}, line {line:,}: a quote opens here and never closes. "
                "Close it, or write a quote inside a cell as two quotes."
            )
        note = f"Read {self.title} as Windows-1252 text. --encoding names another encoding."
        if self._file.has_windows_text and note not in self.notes:
            self.notes.append(note)

    def _read_regular(
        self, block: bytes, line: int, positions: Sequence[int], progress: float
    ) -> Batch | None:
        """The block read by Arrow, or None if it holds anything that needs a closer look."""
        separator, width = self._dialect.separator, len(self.names)
        has_quotes = b'"' in block
        if has_quotes and not _quotes_are_regular(block, separator):
            return None
        # Arrow would drop this mark from the block's first cell only.
        if block.startswith(codecs.BOM_UTF8):
            return None
        names = [str(position) for position in range(width + self._dialect.padding)]
        wanted = [names[position] for position in positions] + names[width:]
        try:
            table = pyarrow.csv.read_csv(
                _owned_by_arrow(block),
                pyarrow.csv.ReadOptions(column_names=names, block_size=_block_size(block)),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = {position: table[str(position)].combine_chunks() for position in positions}
        is_padded = not any(pc.max(pc.binary_length(table[name])).as_py() for name in names[width:])
        if not is_padded or self._may_hold_non_data(columns):
            return None

        def place(row: int) -> str:
            _, lines, _ = self._parse(block, line)
            return by_line(lines)(row)

        return Batch(columns, table.num_rows, place, progress)

    def _may_hold_non_data(self, columns: dict[int, pa.Array]) -> bool:
        """Whether some row matches an empty row, the header or a title in all these columns."""
        for row in ([], self._dialect.header, *self._dialect.titles):
            suspects = columns
            for position in sorted(columns, key=lambda at: columns[at].nbytes):
                cell = row[position] if position < len(row) else ""
                trimmed = pc.ascii_lower(pc.utf8_trim(suspects[position], ' \t\ufeff"'))
                matches = pc.equal(trimmed, cell.strip().encode().lower().decode())
                if not matches.true_count:
                    break
                suspects = {at: column.filter(matches) for at, column in suspects.items()}
            else:
                return True
        return False

    def _parse(self, block: bytes, first_line: int) -> tuple[list[list[str]], list[int], bytes]:
        """The block's rows, their line numbers, and the start of any record that it cuts short.

        The csv module reads it, and can name the line of a fault.
        """
        lines = split_lines(block.decode())
        numbers = _line_numbers(lines, first_line)
        rows, row_lines, done = [], [], 0
        try:
            for end, row in records(lines, self._dialect.separator, strict=True):
                if row not in self._non_data:
                    rows.append(self._fitted(row, lines[done:end], numbers[done]))
                    row_lines.append(numbers[done])
                done = end
        except csv.Error as error:
            if "unexpected end of data" not in str(error):
                raise DemurError(
                    f"{self.title}, line {numbers[done]:,}: a quoted cell does not end at its "
                    "closing quote. Close it, or write a quote inside a cell as two quotes."
                ) from None
        return rows, row_lines, "".join(lines[done:]).encode()

    def _fitted(self, row: list[str], lines: list[str], line: int) -> list[str]:
        """The row with exactly one cell for each column."""
        width, separator = len(self.names), self._dialect.separator
        may_pad = self._dialect.padding > 0 or separator == " "
        if len(row) == width or (may_pad and len(row) > width >= filled_width(row)):
            return row[:width]
        if separator == " ":
            # Two spaces may line up a column, but here they stand around an empty cell.
            literal = next(csv.reader(lines, delimiter=" "))
            if len(literal) == width:
                return literal
        fix = "Fill that row in, or remove it if it is no case."
        if len(row) > width:
            fix = "Put quotes around a cell that holds the separator, or set --separator."
        raise DemurError(
            f"{self.title}, line {line:,}: this row has {counted(len(row), 'field')}, but the "
            f"header has {width:,}. {fix}"
        )


def _start_of(file: TextFile) -> str:
    """Enough whole lines to see the layout, whatever the size of later blocks."""
    start = b""
    for block, _ in file.blocks(_SAMPLE_BYTES):
        start += block
        has_rows = count_lines(start.strip()) >= _SAMPLE_LINES and len(start) >= _SAMPLE_BYTES / 2
        if has_rows or len(start) > limits.LINE_BYTES:
            break
    return start.decode()


def _line_numbers(lines: list[str], first: int) -> list[int]:
    """The number of each line as `count_lines` has it: a lone CR counts only where no LF does."""
    ending = "\n" if any(line.endswith("\n") for line in lines) else "\r"
    return [first, *(first + np.cumsum([line.endswith(ending) for line in lines])).tolist()]


def _block_size(block: bytes) -> int:
    """A block size for Arrow that parts no CR from its LF, which a quoted cell would lose."""
    size = ARROW_BLOCK_BYTES
    while any(block[at - 1 : at + 1] == b"\r\n" for at in range(size, len(block), size)):
        size += 1
    return size


def _owned_by_arrow(block: bytes) -> pa.Buffer:
    """A copy of the block in Arrow's own memory.

    Arrow's threads may be the last to let go of their input, and letting go of a Python object
    while the interpreter shuts down aborts the process.
    """
    copy = pa.allocate_buffer(len(block))
    memoryview(copy).cast("B")[:] = block
    return copy


def _quotes_are_regular(block: bytes, separator: str) -> bool:
    """Whether every quote opens a cell, closes one, or is doubled.

    Arrow would let an unclosed quote swallow the rows after it.
    """
    codes = np.frombuffer(b"\n" + block + b"\n", dtype=np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    borders = np.zeros(256, dtype=bool)
    borders[[ord(separator), ord("\n"), ord("\r"), _QUOTE]] = True
    opens, closes = codes[quotes[::2] - 1], codes[quotes[1::2] + 1]
    return len(quotes) % 2 == 0 and bool(borders[opens].all() and borders[closes].all())
