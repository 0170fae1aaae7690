"""The one way to open a call's data, wherever it is, and to warn of what reading it assumed."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from demur.core.errors import DemurError, DemurWarning
from demur.core.rows import Rows
from demur.core.tally import Sums
from demur.report.progress import reading_progress
from demur.saved.atomic import PathLike
from demur.tables.files import File, check_outputs, find_files, open_table
from demur.tables.formats.frames import frame_table, labels_table, share_index
from demur.tables.read import Reader
from demur.tables.request import Request
from demur.tables.spark.engine import Engine, is_address
from demur.tables.table import ReadOptions, Table
from demur.words import counted, quoted

_EMBEDDED = Engine()


class Source:
    """A call's data, sorted by kind. `open_source` makes one.

    `files` are the local files of rows, and `addresses` those that only Spark can open. `labels` is
    a second table, or its paths. What is entered on `cleanup` ends with the source.
    """

    def __init__(
        self,
        data: Any,
        engine: Engine,
        cleanup: ExitStack,
        *,
        takes_tallies: bool,
        progress: bool,
        labels: Any = None,
    ) -> None:
        self.data, self._master, self.cleanup = data, engine.master, cleanup
        self.on_spark = engine.is_spark
        items = list(data) if isinstance(data, list | tuple) else [data]
        paths = self.paths = paths_in(data)
        if "-" in paths and "-" in paths_in(labels):
            raise DemurError("The rows and --labels cannot both be '-'. Give one of them a file.")
        self.labels, self.label_files = labels, find_files(paths_in(labels), cleanup)
        if self.on_spark and "-" in paths:
            raise DemurError(
                "Spark cannot read standard input. Give a file, or drop --engine spark."
            )
        self.addresses = [path for path in paths if self.on_spark and is_address(path)]
        self.files: list[File] = []
        self.tally_files: list[File] = []
        for file in find_files([path for path in paths if path not in self.addresses], cleanup):
            (self.tally_files if takes_tallies and file.is_tally else self.files).append(file)
        are_tallies = takes_tallies and all(isinstance(item, Sums) for item in items)
        self._held: list[Sums] = items if are_tallies else []
        self.on_progress = cleanup.enter_context(reading_progress(progress))

    @property
    def has_rows(self) -> bool:
        """Whether it is anything but tallies alone."""
        return bool(self.files or self.addresses or not (self._held or self.tally_files))

    def tallies(self) -> list[Sums]:
        if not self.tally_files:
            return self._held
        from demur.saved.tally import load_tally

        return [load_tally(file.path, file.title) for file in self.tally_files]

    def tables(self, request: Request) -> list[Table]:
        """The rows on this machine: the files if there are any, or else the data in memory."""
        arrays = request.columns.arrays
        if self.files and arrays:
            raise DemurError(
                f"With a file, {quoted(next(iter(arrays)))} must be a column's name, not an "
                "array. Load the file as a data frame to mix the two."
            )
        if self.data is None and not arrays:
            raise DemurError(
                "There is no data. Pass a path or a data frame first, or arrays by keyword, as in "
                "audit(label=y, score=p)."
            )
        hints = request.columns.hints
        tables = [open_table(file, hints, request.options) for file in self.files]
        return tables or [frame_table(self.data, arrays)]

    def reader(self, request: Request) -> Reader:
        """The reader of the rows, on whichever engine was chosen."""
        if self.labels is not None:
            request = self._with_labels(request)
        if not self.on_spark:
            return Reader(self.tables(request), request, self.on_progress)
        from demur.tables.spark.reading import SparkReader
        from demur.tables.spark.session import spark_session
        from demur.tables.spark.sources import spark_source

        def start() -> Any:
            return self.cleanup.enter_context(spark_session(self._master))

        source = spark_source(self.data, self.files, self.addresses, request, start)
        return SparkReader(source, request)

    def _with_labels(self, request: Request) -> Request:
        from demur.tables.label_file import label_hints, with_labels

        options, own = request.options, ReadOptions()
        if any(file.is_workbook for file in self.label_files) and not any(
            file.is_workbook for file in self.files
        ):
            options, own = replace(options, sheet=None), ReadOptions(sheet=options.sheet)
        hints = label_hints(request.columns)
        tables = [open_table(file, hints, own) for file in self.label_files]
        tables = tables or [labels_table(self.labels)]
        request = with_labels(replace(request, options=options), tables)
        assert request.labels is not None
        has_tables = not all(file.is_array for file in self.files)
        needs_id = self.on_spark or (has_tables and request.labels.is_in_order)
        if request.columns.key is None and needs_id:
            raise DemurError(
                "--labels needs --id: the column of both tables by which a label finds its row."
            )
        if request.labels.is_in_order and not share_index(
            [self.labels, self.data, *request.columns.arrays.values()]
        ):
            raise DemurError(
                "The labels and the rows have different pandas indexes, so their positions may not "
                "match. Join them with id=, or align them first."
            )
        return request


def paths_in(data: Any) -> list[str]:
    """The paths that the data is, or none if it is anything else."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    are_paths = all(isinstance(item, str | os.PathLike) for item in items)
    return [os.fspath(item) for item in items] if are_paths else []


@contextmanager
def open_source(
    data: Any,
    engine: Engine = _EMBEDDED,
    *,
    outputs: Sequence[PathLike | None] = (),
    progress: bool,
    takes_tallies: bool = False,
    rows_out: PathLike | None = None,
    tally_out: PathLike | None = None,
    labels: Any = None,
) -> Iterator[Source]:
    """Finds the data, and refuses outputs that would destroy it.

    Two outputs are special: `tally_out` may replace a tally to which it adds, and `rows_out` may
    be '-', or on Spark a folder with checks of its own. Copies of pipes, the progress bar and any
    Spark session that is started here end with the block.
    """
    if rows_out != "-" and not engine.is_spark:
        outputs = [*outputs, rows_out]
    with ExitStack() as cleanup:
        source = Source(
            data, engine, cleanup, takes_tallies=takes_tallies, progress=progress, labels=labels
        )
        inputs = [file.path for file in (*source.files, *source.label_files)]
        check_outputs([tally_out], inputs)
        check_outputs(outputs, [*inputs, *(file.path for file in source.tally_files)])
        yield source


def warn_of(notes: Iterable[str], rows: Rows | None = None) -> None:
    """Warns, at the caller's own line, of each note and of the rows with a value missing."""
    lost = [
        f"Left out {counted(count, 'row')} with a missing {noun}. --strict refuses such rows."
        for noun, count in (rows or Rows()).missing.items()
    ]
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("demur."):
        frame, level = frame.f_back, level + 1
    for message in (*notes, *lost):
        warnings.warn(message, DemurWarning, stacklevel=level)
