"""What every source of rows looks like to the reader."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array

BATCH_ROWS = 2**18
BATCH_CELLS = 2**22


@dataclass(frozen=True)
class ReadOptions:
    """What settles a file that could be read in two ways. None means: work it out."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False


@dataclass(frozen=True)
class Batch:
    """Some rows: the columns asked for, by position, and where each row is in its source.

    A source that is JSON also gives each column `as_json`, so that its values keep their types.
    """

    columns: Mapping[int, pa.Array]
    size: int
    place: Callable[[int], str]
    progress: float | None = None
    as_json: Callable[[int], pa.Array] | None = None

    def filtered(self, keep: Array) -> "Batch":
        """The rows that `keep` marks, which still know their places in the source."""
        rows = np.flatnonzero(keep)
        mask = pa.array(keep)
        columns = {at: without_views(column).filter(mask) for at, column in self.columns.items()}
        whole = self.as_json
        as_json = None if whole is None else lambda position: whole(position).filter(mask)
        return Batch(
            columns, len(rows), lambda row: self.place(int(rows[row])), self.progress, as_json
        )


@dataclass(frozen=True)
class Wanted:
    """The positions of the columns to read. Of those, `labels` may come as dictionaries, and
    `numbers` will be parsed as such."""

    positions: Sequence[int]
    labels: Collection[int] = ()
    numbers: Collection[int] = ()


class Table(ABC):
    """Named columns that can be read in batches. Text is never converted here."""

    # Whether --where passes over it, for want of the column, instead of refusing it.
    is_supplement = False
    # How many of its last columns are worked out for reading alone, and go into no output.
    unwritten = 0
    # Whether its last row is the last of its source, where a total would stand.
    has_end = True

    def __init__(self, title: str, names: Sequence[str]) -> None:
        self.title = title
        self.names = list(names)
        self.notes: list[str] = []
        self.hints_at_commas = False

    @abstractmethod
    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        """The rows, in order."""

    def sample(self, position: int) -> Sequence[str]:
        """A text column's first cells, from which to tell how the source writes numbers."""
        return ()

    def precision(self, position: int) -> str | None:
        """The float type that a column came in, where Arrow has no such type."""
        return None

    def hold(self, positions: Sequence[int]) -> None:  # noqa: B027
        """Makes sure that these columns can be read twice."""

    def stored(self, positions: Sequence[int]) -> Sequence[int]:
        """The columns of the source that are read to give these."""
        return positions

    def origin(self, batch: Batch, row: int, position: int | None) -> str:
        """Where a cell came from, for a message."""
        return f"{self.title}, {batch.place(row)}"


def batch_rows(width: int) -> int:
    """How many rows make a batch, when each has `width` numbers."""
    return max(min(BATCH_ROWS, BATCH_CELLS // max(width, 1)), 1)


def width_of(column: pa.Array | pa.ChunkedArray) -> int:
    """The numbers in one row of the column: more than one for a column of lists."""
    if not is_list(column.type) or not len(column) or not column[0].is_valid:
        return 1
    return len(column[0])


def is_list(kind: pa.DataType) -> bool:
    checks = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(check(kind) for check in checks)


def without_views(column: pa.Array) -> pa.Array:
    """The column with plain text in place of views, which Polars gives and few kernels take."""
    if pa.types.is_dictionary(column.type):
        values = without_views(column.dictionary)
        if values.type == column.type.value_type:
            return column
        return pa.DictionaryArray.from_arrays(column.indices, values, ordered=column.type.ordered)
    kind = _viewless(column.type)
    return column if kind == column.type else column.cast(kind)


def _viewless(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_viewless(field.type)) for field in kind])
    if is_list(kind) and (items := _viewless(kind.value_type)) != kind.value_type:
        is_fixed = pa.types.is_fixed_size_list(kind)
        return pa.list_(items, kind.list_size) if is_fixed else pa.large_list(items)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def by_row(first: int) -> Callable[[int], str]:
    """Places for a batch that follows `first` rows. Rows are counted from 1."""
    return lambda row: f"row {first + row + 1:,}"


def by_line(lines: Sequence[int], noun: str = "line") -> Callable[[int], str]:
    """Places for a batch whose rows stand on these lines of a file."""
    return lambda row: f"{noun} {lines[row]:,}"


def text_columns(rows: Sequence[Sequence[str]], positions: Sequence[int]) -> dict[int, pa.Array]:
    """Rows of text as the columns of a batch."""
    return {at: pa.array([row[at] for row in rows], pa.string()) for at in positions}
