"""From whatever a caller passes as data to a reader."""

import os
from collections.abc import Sequence
from typing import Any

from demur.core.errors import DemurError
from demur.saved.atomic import PathLike
from demur.tables.columns import Columns
from demur.tables.files import File, open_table
from demur.tables.formats.frames import frame_table
from demur.tables.table import ReadOptions, Table
from demur.words import quoted

_DECIMAL_MARKS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


def paths_in(data: Any) -> list[PathLike] | None:
    """The data as a list of paths, or None if it is something else."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    return items if items and all(isinstance(item, str | os.PathLike) for item in items) else None


def read_options(
    separator: str | None, decimal: str | None, encoding: str | None, sheet: str | None
) -> ReadOptions:
    if decimal is not None and decimal.lower() not in _DECIMAL_MARKS:
        raise DemurError(f"--decimal takes point or comma, not {quoted(decimal)}.")
    mark = None if decimal is None else _DECIMAL_MARKS[decimal.lower()]
    return ReadOptions(separator, mark, encoding, sheet)


def file_tables(files: Sequence[File], columns: Columns, options: ReadOptions) -> list[Table]:
    if columns.arrays:
        raise DemurError(
            f"With a file, {quoted(next(iter(columns.arrays)))} must be a column's name, not an "
            "array. Load the file as a data frame to mix the two."
        )
    return [open_table(file, columns.hints, options) for file in files]


def memory_table(data: Any, columns: Columns) -> Table:
    if data is None and not columns.arrays:
        raise DemurError(
            "There is no data. Pass a path or a data frame first, or arrays by keyword, as in "
            "audit(label=y, score=p)."
        )
    return frame_table(data, columns.arrays)
