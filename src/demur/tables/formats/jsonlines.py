"""Reads JSON Lines. Numbers stay the text that they were written as."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from demur.core.errors import DemurError
from demur.tables.formats.streams import TextFile
from demur.tables.table import Batch, Table, Wanted, by_line
from demur.words import quoted


class _Number(str):
    """A JSON number, as written."""


class JsonLinesTable(Table):
    """The rows of a file with one object on each line. Every key is a column."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._decoder = json.JSONDecoder(
            parse_float=_Number, parse_int=_Number, parse_constant=str, object_pairs_hook=_object
        )
        # A key may first appear on the last line.
        names = {name: None for _, rows, _ in self._blocks() for row in rows for name in row}
        super().__init__(file.title, list(names))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        keys = {at: self.names[at] for at in wanted.positions}
        for lines, rows, progress in self._blocks():
            try:
                columns = {at: _column([row.get(key) for row in rows]) for at, key in keys.items()}
            except UnicodeEncodeError:
                raise DemurError(
                    f"{self.title} has a \\u escape that is half of a character, after line "
                    f"{lines[0] - 1:,}. Export the file again."
                ) from None
            yield Batch(columns, len(rows), by_line(lines), progress, partial(self._json, rows))

    def _json(self, rows: list[dict[str, Any]], position: int) -> pa.Array:
        return pa.array([_written(row.get(self.names[position])) for row in rows], pa.string())

    def _blocks(self) -> Iterator[tuple[list[int], list[dict[str, Any]], float]]:
        number = 0
        for block, progress in self._file.blocks():
            lines, rows = [], []
            for line in block.splitlines():
                number += 1
                if text := line.decode().lstrip("\ufeff").strip():
                    lines.append(number)
                    rows.append(self._row(text, number))
            yield lines, rows, progress

    def _row(self, text: str, line: int) -> dict[str, Any]:
        try:
            row = self._decoder.decode(text)
            problem = "this is not an object"
        except json.JSONDecodeError as error:
            row, problem = None, f"this is not whole JSON ({error.msg}, column {error.colno})"
        except (ValueError, RecursionError) as error:
            row, problem = None, str(error)
        if not isinstance(row, dict):
            raise DemurError(
                f"{self._file.title}, line {line:,}: {problem}. JSON Lines has one object on "
                'each line, such as {"y": 1, "p": 0.9}.'
            )
        return row


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {quoted(max(keys, key=keys.count))} appears twice")
    return found


def _column(values: list[Any]) -> pa.Array:
    if any(values) and all(value is None or isinstance(value, list) for value in values):
        lists = [None if value is None else [_text(item) for item in value] for value in values]
        return pa.array(lists, pa.list_(pa.string()))
    return pa.array([_text(value) for value in values], pa.string())


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _written(value)


def _written(value: Any) -> str:
    """The value as JSON again, with its numbers as they were written."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_written(k)}: {_written(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
