"""Writes rows in batches: as CSV, Parquet, JSON Lines or Excel, by the name of the file."""

import gzip
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.saved.atomic import PathLike, replacing
from demur.tables.table import without_views
from demur.words import listed, quoted

if TYPE_CHECKING:
    from demur.tables.workbook import Sheet

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_PARQUET, _JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson")
_FORMULA = r"^\s*[-=+@][\s\S]|^[\t\r]"
_SIGNED_NUMBER = r"(?i)^\s*[-+]([\d.,/ ]+(e[-+]?\d+)?%?|inf|infinity|nan)\s*$"
_NUMERAL = r"(?i)^(-?(0|[1-9]\d{0,14})(\.\d+)?(e-\d+)?|na|nan|n/a|null|)$"
_EXCEL_TYPES = (pa.types.is_integer, pa.types.is_float64, pa.types.is_boolean, pa.types.is_date)


@dataclass(frozen=True)
class Column:
    """A column to write. `as_json` is each cell's JSON text, where the source had one."""

    name: str
    values: pa.Array
    as_json: pa.Array | None = None

    def take(self, rows: Array) -> "Column":
        as_json = None if self.as_json is None else self.as_json.take(rows)
        return Column(self.name, without_views(self.values).take(rows), as_json)

    def followed_by(self, other: "Column") -> "Column":
        values = pa.concat_arrays([self.values, other.values.cast(self.values.type)])
        if self.as_json is None or other.as_json is None:
            return Column(self.name, values)
        return Column(self.name, values, pa.concat_arrays([self.as_json, other.as_json]))


class Writer(Protocol):
    def write(self, columns: Sequence[Column]) -> None: ...


def check_ending(path: PathLike) -> str:
    """The ending that says a file's format. One that cannot be written is refused."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in (*_SEPARATORS, *_PARQUET, *_JSON_LINES) and not name.endswith(".xlsx"):
        raise DemurError(
            f"Rows cannot be written as {quoted(name[name.rindex(suffix) :])}. End the name in "
            ".csv, .tsv, .parquet, .jsonl or .xlsx."
        )
    return suffix


@contextmanager
def row_writer(path: PathLike, *, raw_text: bool) -> Iterator[Writer]:
    """A writer whose file appears only if the block ends well. '-' is CSV on standard output."""
    name, suffix = Path(path).name.lower(), check_ending(path)
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer if path == "-" else stack.enter_context(replacing(path))
        if name.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 4, stream, mtime=0))
        if suffix in _PARQUET:
            yield _ParquetWriter(stream, stack)
        elif suffix == ".xlsx":
            from demur.tables.workbook import new_sheet

            yield _ExcelWriter(stack.enter_context(new_sheet(stream)))
        elif suffix in _JSON_LINES:
            yield _JsonLinesWriter(stream)
        else:
            yield _DelimitedWriter(stream, _SEPARATORS[suffix], raw_text)


class _DelimitedWriter:
    """CSV with only the quotes that it needs. Arrow's writer would quote numbers read as text."""

    def __init__(self, stream: IO[bytes], separator: str, raw_text: bool) -> None:
        self._stream, self._separator, self._raw_text = stream, separator, raw_text
        self._has_header = False

    def write(self, columns: Sequence[Column]) -> None:
        if not self._has_header:
            names = self._cells(pa.array([column.name for column in columns], pa.string()))
            self._stream.write(f"{self._separator.join(names.to_pylist())}\n".encode())
            self._has_header = True
        cells = [self._cells(column.values) for column in columns]
        _write_lines(self._stream, cells, self._separator)

    def _cells(self, values: pa.Array) -> pa.Array:
        kind = values.type
        if pa.types.is_dictionary(kind):
            return self._cells(values.dictionary).take(values.indices).fill_null("")
        text = _as_text(values).fill_null("")
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            return text
        # Searching the bytes first spares most columns the slower search of each cell.
        content = bytes(_content(text))
        if not self._raw_text and any(mark in content for mark in b"=+-@\t\r"):
            is_risky = pc.and_not(
                pc.match_substring_regex(text, _FORMULA),
                pc.match_substring_regex(text, _SIGNED_NUMBER),
            )
            text = pc.if_else(is_risky, _wrapped("'", text, ""), text)
        if any(mark in content for mark in f'"\r\n{self._separator} '.encode()):
            needs_quotes = pc.match_substring_regex(text, f'["\r\n{self._separator}]|^ ')
            in_quotes = _wrapped('"', pc.replace_substring(text, '"', '""'), '"')
            text = pc.if_else(needs_quotes, in_quotes, text)
        return text


class _JsonLinesWriter:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def write(self, columns: Sequence[Column]) -> None:
        names = [column.name for column in columns]
        if len(set(names)) < len(names):
            repeated = sorted({name for name in names if names.count(name) > 1})
            raise DemurError(f"JSON cannot hold two columns called {listed(repeated)}. Write CSV.")
        members = []
        for place, column in enumerate(columns):
            values = json_cells(column.values) if column.as_json is None else column.as_json
            opening = "{" if place == 0 else ""
            closing = "}" if place == len(columns) - 1 else ""
            key = json.dumps(column.name, ensure_ascii=False)
            members.append(_wrapped(f"{opening}{key}:", values.cast(pa.large_string()), closing))
        _write_lines(self._stream, members, ",")


class _ExcelWriter:
    """Numbers, booleans and dates as Excel's own, and all else as text.

    A CSV file has only text, so a column in which every cell is a numeral counts as numbers.
    """

    def __init__(self, sheet: "Sheet") -> None:
        self._sheet = sheet

    def write(self, columns: Sequence[Column]) -> None:
        cells, parsed = [], set()
        for place, column in enumerate(columns):
            values = without_views(column.values)
            values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
            kind = values.type
            if pa.types.is_timestamp(kind) and kind.tz is None:
                values = values.cast(pa.timestamp("us"), safe=False)
            elif pa.types.is_float32(kind):
                # By way of text, 0.3 stays 0.3 and does not become 0.30000001.
                values = values.cast(pa.string()).cast(pa.float64())
            elif not any(is_own(kind) for is_own in _EXCEL_TYPES):
                values = _as_text(values)
                if pc.all(pc.match_substring_regex(values, _NUMERAL)).as_py():
                    parsed.add(place)
            cells.append(values.to_pylist())
        self._sheet.add([column.name for column in columns], cells, parsed)


class _ParquetWriter:
    """Parquet, with the column types of the first rows written."""

    def __init__(self, stream: IO[bytes], stack: ExitStack) -> None:
        self._stream, self._stack = stream, stack
        self._writer: Any = None

    def write(self, columns: Sequence[Column]) -> None:
        arrays = [without_views(column.values) for column in columns]
        try:
            self._write(pa.Table.from_arrays(arrays, names=[column.name for column in columns]))
        except pa.ArrowNotImplementedError as error:
            raise DemurError(
                f"Parquet cannot hold one of these columns ({error}). Write CSV, or change that "
                "column's type."
            ) from None

    def _write(self, table: pa.Table) -> None:
        import pyarrow.parquet as pq

        if self._writer is None:
            # Trying a dictionary on probabilities, which are nearly all distinct, is wasted time.
            repeating = [each.name for each in table.schema if not pa.types.is_floating(each.type)]
            writer = pq.ParquetWriter(self._stream, table.schema, use_dictionary=repeating)
            self._writer = self._stack.enter_context(writer)
        try:
            if table.schema != self._writer.schema:
                table = table.cast(self._writer.schema)
        except pa.ArrowException as error:
            raise DemurError(
                f"The rows change type partway ({error}), which one Parquet file cannot hold. "
                "Write CSV, or take the files one at a time."
            ) from None
        self._writer.write_table(table)


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_nested(values.type):
        return pc.if_else(values.is_valid(), json_cells(values), None)
    try:
        return values.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts = [None if value is None else _fallback(value) for value in values.to_pylist()]
        return pa.array(texts, pa.large_string())


def json_cells(values: pa.Array) -> pa.Array:
    """Each value as JSON text."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return json_cells(values.dictionary).take(values.indices).fill_null("null")
    if pa.types.is_floating(kind):
        values = values.cast(pa.float32()) if pa.types.is_float16(kind) else values
        values = pc.if_else(pc.is_finite(values), values, None)
    elif not (pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind)):
        items = (values if pa.types.is_nested(kind) else _as_text(values)).to_pylist()
        encode = json.JSONEncoder(ensure_ascii=False, default=_fallback).encode
        return pa.array([encode(_finite(item)) for item in items], pa.large_string())
    return values.cast(pa.large_string()).fill_null("null")


def _finite(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _fallback(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _wrapped(before: str, text: pa.Array, after: str) -> pa.Array:
    before, after, nothing = (pa.scalar(part, pa.large_string()) for part in (before, after, ""))
    return pc.binary_join_element_wise(before, text, after, nothing)


def _write_lines(stream: IO[bytes], cells: list[pa.Array], separator: str) -> None:
    cells[-1] = _wrapped("", cells[-1], "\n")
    lines = pc.binary_join_element_wise(*cells, pa.scalar(separator, pa.large_string()))
    stream.write(_content(lines))


def _content(text: pa.Array) -> memoryview:
    """The bytes of all the cells of a column of large strings, end to end."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return memoryview(b"")
    ends = np.frombuffer(offsets, dtype=np.int64)[[text.offset, text.offset + len(text)]]
    return memoryview(data)[ends[0] : ends[1]]
