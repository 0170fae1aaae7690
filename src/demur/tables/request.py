"""The keywords that say how to read rows, which every command shares."""

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demur.core.errors import DemurWarning
from demur.core.tally import Rows
from demur.tables.columns import OUTPUT_ROLES, Columns, gather_columns
from demur.tables.files import File
from demur.tables.read import OnProgress, Reader
from demur.tables.sources import file_tables, memory_table, read_options
from demur.tables.table import ReadOptions
from demur.words import counted

ROLES = ("label", *OUTPUT_ROLES, "confidence", "weight", "count", "id", "baseline")


@dataclass(frozen=True)
class Request:
    columns: Columns
    options: ReadOptions
    population: bool
    strict: bool

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Request":
        columns = gather_columns(
            {role: keywords.get(role) for role in ROLES},
            has_data=keywords.get("data") is not None,
            **{
                name: keywords.get(name)
                for name in ("by", "feature", "where", "positive", "classes")
            },
        )
        # Applicants who were turned down have no outcome, and must not be left out for it.
        columns = replace(columns, wants_label=not keywords.get("hiring"))
        options = read_options(*map(keywords.get, ("separator", "decimal", "encoding", "sheet")))
        return cls(columns, options, bool(keywords.get("population")), bool(keywords.get("strict")))

    def reader(
        self, data: Any, files: Sequence[File] | None, on_progress: OnProgress | None = None
    ) -> Reader:
        """Reads the files if there are any, and otherwise the data in memory."""
        if files:
            tables = file_tables(files, self.columns, self.options)
        else:
            tables = [memory_table(data, self.columns)]
        return Reader(
            tables,
            self.columns,
            population=self.population,
            strict=self.strict,
            decimal=self.options.decimal,
            on_progress=on_progress,
        )


def warn_of(notes: Iterable[str], rows: Rows | None = None) -> None:
    """Says aloud what was assumed, and which rows had a value missing."""
    left_out = {} if rows is None else rows.left_out
    lost = [
        f"Left out {counted(count, 'row')} with a {reason}. --strict refuses such rows."
        for reason, count in left_out.items()
        if reason.startswith("missing")
    ]
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("demur."):
        frame, level = frame.f_back, level + 1
    for message in (*notes, *lost):
        warnings.warn(message, DemurWarning, stacklevel=level)
