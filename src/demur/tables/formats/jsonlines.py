"""Reads JSON Lines, or one list of objects. Numbers stay the text that they were written as."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from demur.core import limits
from demur.core.errors import DemurError
from demur.tables.formats.streams import TextFile
from demur.tables.nested import unique_keys
from demur.tables.table import Batch, Table, Wanted, by_line

_FIRST, _NEXT = re.compile(r"\s*\[\s*(?=\{)"), re.compile(r"\s*,\s*(?=\{)")


class _Number(str):
    """A JSON number, as written."""


class JsonLinesTable(Table):
    """The rows of a file with an object on each line, or a list of them. Every key is a column."""

    def __init__(self, file: TextFile) -> None:
        self._file, self._is_list = file, file.start().lstrip().startswith(b"[")
        self._decoder = json.JSONDecoder(
            parse_float=_Number,
            parse_int=_Number,
            parse_constant=str,
            object_pairs_hook=unique_keys,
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
            place = by_line(lines, "record" if self._is_list else "line")
            yield Batch(columns, len(rows), place, progress, partial(self._json, rows))

    def _json(self, rows: list[dict[str, Any]], position: int) -> pa.Array:
        return pa.array([_written(row.get(self.names[position])) for row in rows], pa.string())

    def _blocks(self) -> Iterator[tuple[list[int], list[dict[str, Any]], float]]:
        if self._is_list:
            yield from self._listed()
            return
        number = 0
        for block, progress in self._file.blocks():
            lines, rows = [], []
            for line in block.splitlines():
                number += 1
                if text := line.decode().lstrip("\ufeff").strip():
                    lines.append(number)
                    rows.append(self._row(text, number))
            yield lines, rows, progress

    def _listed(self) -> Iterator[tuple[list[int], list[dict[str, Any]], float]]:
        """The objects of a list, a piece of the file at a time, so that its size has no limit."""
        text, done, problem = "", 0, "the list is cut off"
        for piece, progress in self._file.pieces():
            text, at, rows = text + piece, 0, list[dict[str, Any]]()
            while gap := (_NEXT if done + len(rows) else _FIRST).match(text, at):
                try:
                    row, at = self._decoder.raw_decode(text, gap.end())
                except (ValueError, RecursionError) as error:
                    problem = getattr(error, "msg", str(error))
                    break
                rows.append(row)
            yield list(range(done + 1, done + len(rows) + 1)), rows, progress
            text, done = text[at:], done + len(rows)
            if len(text) > limits.LINE_BYTES:
                break
        if text.strip() != "]":
            raise DemurError(
                f"{self._file.title}, record {done + 1:,}: this is not a whole object of at most "
                f"{limits.LINE_BYTES >> 20} MB ({problem}). A JSON file is a list of them, such "
                'as [{"y": 1, "p": 0.9}].'
            )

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


def _column(values: list[Any]) -> pa.Array:
    are_lists = any(values) and all(value is None or isinstance(value, list) for value in values)
    if are_lists and not any(isinstance(own[0], dict | list) for own in values if own):
        lists = [None if value is None else [_text(item) for item in value] for value in values]
        return pa.array(lists, pa.list_(pa.string()))
    return pa.array([_text(value) for value in values], pa.string())


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _written(value)


def _written(value: Any, depth: int = 0) -> str:
    """The value as JSON again, with its numbers as they were written."""
    if depth > limits.NESTING:
        raise DemurError(f"A JSON value is nested over {limits.NESTING} levels deep. Flatten it.")
    if isinstance(value, dict):
        members = (f"{_written(k)}: {_written(v, depth + 1)}" for k, v in value.items())
        return f"{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_written(item, depth + 1) for item in value)}]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
