"""Reads Parquet files, with the columns that a partitioned folder keeps in its paths."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demur.core.errors import DemurError
from demur.tables.table import Batch, Table, Wanted, batch_rows, by_row, is_list
from demur.words import quoted

_PLAIN_TEXT = (pa.string(), pa.large_string())


class ParquetTable(Table):
    """The rows of one Parquet file, read a row group at a time."""

    def __init__(self, path: Path, title: str, partition: Mapping[str, str]) -> None:
        self.title, self._path = title, path
        with self._opened() as file:
            self._schema = file.schema_arrow
            # Spark narrows these, to share a large file among its tasks.
            self.row_groups = range(file.num_row_groups)
        self._partition = {k: v for k, v in partition.items() if k not in self._schema.names}
        super().__init__(title, [*self._schema.names, *self._partition])

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        stored = [position for position in wanted.positions if position < len(self._schema)]
        names = [self.names[position] for position in stored]
        texts = [at for at in stored if self._schema[at].type in _PLAIN_TEXT]
        dictionaries = [self.names[at] for at in texts if at in wanted.labels]
        with self._opened(dictionaries) as file:
            done = sum(file.metadata.row_group(n).num_rows for n in range(self.row_groups.start))
            size = batch_rows(self._width(file, stored))
            # Names may repeat, so all the columns are taken by position.
            is_all = len(stored) == len(self._schema)
            # Asked for all the row groups at once, Arrow holds on to each that it has read.
            read = partial(file.iter_batches, size, columns=None if is_all else names)
            for rows in chain.from_iterable(read(row_groups=[group]) for group in self.row_groups):
                columns = {at: rows.column(at if is_all else self.names[at]) for at in stored}
                for position, column in columns.items():
                    self._check_text(position, column)
                    columns[position] = self._with_periods(position, column)
                for position in set(wanted.positions) - set(stored):
                    value = pa.scalar(self._partition[self.names[position]])
                    columns[position] = pa.repeat(value, rows.num_rows)
                progress = (done + rows.num_rows) / max(file.metadata.num_rows, 1)
                yield Batch(columns, rows.num_rows, by_row(done), progress)
                done += rows.num_rows

    def _check_text(self, position: int, column: pa.Array) -> None:
        """Refuses text that is not UTF-8. Arrow's reader takes the file's word for it."""
        values = column.dictionary if pa.types.is_dictionary(column.type) else column
        try:
            values.validate(full=values.type in _PLAIN_TEXT)
        except pa.ArrowInvalid:
            raise DemurError(
                f"{self.title}: the text in column {quoted(self.names[position])} is not UTF-8, "
                "as Parquet requires. Export it again."
            ) from None

    def _with_periods(self, position: int, column: pa.Array) -> pa.Array:
        """pandas' periods by name. Unless pandas is loaded, Arrow gives only their numbers."""
        about = self._schema[position].metadata or {}
        if about.get(b"ARROW:extension:name") != b"pandas.period":
            return column
        try:
            import pandas as pd  # type: ignore[import-untyped]
        except ImportError:
            raise DemurError(
                f"{self.title}: {quoted(self.names[position])} holds pandas' periods, which only "
                "pandas can name. Install it, or save that column with .astype(str)."
            ) from None
        frequency = json.loads(about[b"ARROW:extension:metadata"])["freq"]
        numbers = getattr(column, "storage", column)
        periods = pd.PeriodIndex.from_ordinals(numbers.fill_null(0).to_numpy(), freq=frequency)
        return pa.array(
            periods.astype(str).tolist(), pa.string(), mask=np.asarray(numbers.is_null())
        )

    def _width(self, file: pq.ParquetFile, positions: Sequence[int]) -> int:
        """Numbers per row. A column of lists shows its length only in the count of its values."""
        if not file.num_row_groups or not any(is_list(self._schema[at].type) for at in positions):
            return len(positions)
        group = file.metadata.row_group(0)
        values = sum(group.column(leaf).num_values for leaf in range(group.num_columns))
        return int(values // max(group.num_rows, 1))

    @contextmanager
    def _opened(self, dictionaries: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                self._path,
                read_dictionary=list(dictionaries),
                buffer_size=2**20,
                pre_buffer=False,
                page_checksum_verification=True,
                # Spark's timestamps. As nanoseconds, those outside 1677–2262 would wrap round.
                coerce_int96_timestamp_unit="us",
            ) as file:
                yield file
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0]
            raise DemurError(
                f"{self.title} is cut off or damaged, so it cannot be read as Parquet. "
                f"Copy or export it again. ({cause})"
            ) from None
