"""The share of the rows that one task reads, as tables for the ordinary reader."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from demur.core.errors import DemurError
from demur.tables.files import File, open_table
from demur.tables.formats.frames import TITLE
from demur.tables.formats.header import Hints
from demur.tables.formats.parquet import ParquetTable
from demur.tables.table import Batch, ReadOptions, Table, Wanted, batch_rows, by_row, width_of

TASK_BYTES = 2**27
# Opening a file is counted as this much reading, so that small files also spread over tasks.
_OPENING_BYTES = 2**22
_BATCH_BYTES = 2**26


@dataclass(frozen=True)
class Part:
    """One task's rows. `number` is its place among the parts, and `title` names it in messages."""

    number: int
    title: str
    tables: Sequence[Table]


class PartitionTable(Table):
    """A partition of a DataFrame, of which Spark sends the columns at `sent`. It is read once.

    With no rows it is a header, which is all that the driver sees.
    """

    has_end = False

    def __init__(
        self, title: str, names: Sequence[str], sent: Sequence[int] = (), rows: Iterable[Any] = ()
    ) -> None:
        super().__init__(title, names)
        self._places = {position: place for place, position in enumerate(sent)}
        self._rows = rows

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        done = 0
        for rows in _enlarged(self._rows):
            columns = {at: rows[self._places[at]].combine_chunks() for at in wanted.positions}
            yield Batch(columns, rows.num_rows, by_row(done))
            done += rows.num_rows


@dataclass(frozen=True)
class Piece:
    """A file, or one of several equal shares of a Parquet file's row groups."""

    file: File
    share: int = 0
    shares: int = 1

    def opened(self, hints: Hints, options: ReadOptions) -> Table:
        if not self.file.path.is_file():
            raise DemurError(
                f"{self.file.title} is not there on an executor. Every executor must see it at "
                "the same path; or give Parquet by an address such as hdfs:// or s3a://."
            )
        table = open_table(self.file, hints, options)
        if isinstance(table, ParquetTable):
            ends = (len(table.row_groups) * (self.share + end) // self.shares for end in (0, 1))
            table.row_groups = range(*ends)
        return table


def partition(
    number: int, names: Sequence[str], sent: Sequence[int], rows: Iterable[pa.RecordBatch]
) -> Part:
    """A DataFrame's partition as a part."""
    title = f"{TITLE}, partition {number:,}"
    return Part(number, title, [PartitionTable(title, names, sent, rows)])


def tasks_for(files: Sequence[File]) -> list[list[Piece]]:
    """The files in order, cut up by their sizes alone, so that every cluster cuts them alike."""
    tasks: list[list[Piece]] = []
    filled = TASK_BYTES
    for file in files:
        size = file.path.stat().st_size
        shares = -(-size // TASK_BYTES) if file.start(4) == b"PAR1" else 1
        cost = size // shares + _OPENING_BYTES
        for share in range(shares):
            if filled + cost > TASK_BYTES:
                tasks.append([])
                filled = 0
            tasks[-1].append(Piece(replace(file, path=file.path.absolute()), share, shares))
            filled += cost
    return tasks


def _enlarged(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The batches joined: Spark's 10,000 rows are too few to repay the work done on each."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= batch_rows(sum(map(width_of, batch.columns))) or size >= _BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)
