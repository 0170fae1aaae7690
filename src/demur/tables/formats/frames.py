"""Reads data frames and arrays that are in memory, without importing any frame library."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.errors import DemurError
from demur.tables.table import Batch, Table, Wanted, batch_rows, by_row, width_of
from demur.words import quoted

TITLE = "the data"


class StreamTable(Table):
    """Anything that speaks the Arrow stream protocol. It can be read only once."""

    def __init__(self, source: Any) -> None:
        self._stream = pa.RecordBatchReader.from_stream(source)
        self._held: ArrayTable | None = None
        super().__init__(TITLE, self._stream.schema.names)

    def hold(self, positions: Sequence[int]) -> None:
        if self._held is not None:
            return
        parts = [pa.Table.from_batches([rows.select(positions)]) for rows in self._stream]
        held = pa.concat_tables(parts or [self._stream.schema.empty_table().select(positions)])
        columns = [pa.nulls(held.num_rows)] * len(self.names)
        for position, column in zip(positions, held.columns, strict=True):
            columns[position] = column
        self._held = ArrayTable(list(zip(self.names, columns, strict=True)))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        if self._held is not None:
            yield from self._held.batches(wanted)
            return
        done = 0
        for rows in self._stream:
            yield from sliced({at: rows[at] for at in wanted.positions}, rows.num_rows, done)
            done += rows.num_rows


class ArrayTable(Table):
    """Columns held apart: arrays, lists, tensors or series. Each is converted only if used."""

    def __init__(self, columns: Sequence[tuple[str, Any]]) -> None:
        super().__init__(TITLE, [name for name, _ in columns])
        self._columns = [values for _, values in columns]

    def precision(self, position: int) -> str | None:
        is_bfloat = str(getattr(self._columns[position], "dtype", "")).endswith("bfloat16")
        return "bfloat16" if is_bfloat else None

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        self._check_indexes(wanted.positions)
        columns = {at: _to_arrow(self.names[at], self._columns[at]) for at in wanted.positions}
        sizes = {len(column): self.names[at] for at, column in columns.items()}
        if len(sizes) > 1:
            found = ", ".join(f"{quoted(name)} has {size:,}" for size, name in sizes.items())
            raise DemurError(f"Every column needs one value for each row, but {found}.")
        yield from sliced(columns, next(iter(sizes)), 0)

    def _check_indexes(self, positions: Sequence[int]) -> None:
        """Refuses pandas columns whose indexes differ."""
        indexed = [n for n in positions if _is(self._columns[n], "pandas", "Series", "DataFrame")]
        for position in indexed[1:]:
            if not self._columns[position].index.equals(self._columns[indexed[0]].index):
                raise DemurError(
                    f"{quoted(self.names[indexed[0]])} and {quoted(self.names[position])} have "
                    "different pandas indexes, so their rows may not match. Align them first, "
                    "or pass .to_numpy() of each to pair them by position."
                )


def frame_table(data: Any, arrays: Mapping[str, Any]) -> Table:
    """The frame, if any, with the loose arrays as further columns."""
    if is_spark_frame(data):
        raise DemurError(
            "This runs on one machine, and would pull every row of the Spark DataFrame to it. "
            "Give files, or a sample such as frame.sample(0.01).toPandas()."
        )
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is_arrow_table(data) and not arrays and not _is(data, "polars", "DataFrame"):
        return StreamTable(data)
    kept = [(name, values) for name, values in _columns_of(data) if name not in arrays]
    return ArrayTable([*kept, *arrays.items()])


def labels_table(labels: Any) -> Table:
    """A frame of labels, which is held on this machine even if it is Spark's."""
    is_rows = isinstance(labels, list) and labels and isinstance(labels[0], Mapping)
    is_array = isinstance(labels, list | tuple | pa.Array | pa.ChunkedArray) and not is_rows
    is_column = getattr(labels, "ndim", 2) == 1 and not getattr(labels.dtype, "names", None)
    if is_array or is_column or _is(labels, "polars", "Series"):
        raise DemurError("labels= takes a file or a table. For one label on each row, use label=.")
    if is_spark_frame(labels):
        # toArrow came with Spark 4.0.
        labels = labels.toArrow() if hasattr(type(labels), "toArrow") else labels.toPandas()
    table = frame_table(labels, {})
    table.title = "the table of labels"
    return table


def share_index(tables: Iterable[Any]) -> bool:
    """Whether the pandas objects among these have one index."""
    indexes = [each.index for each in tables if _is(each, "pandas", "Series", "DataFrame")]
    return all(index.equals(indexes[0]) for index in indexes)


def is_spark_frame(data: Any) -> bool:
    """Whether this is a Spark DataFrame, classic or Connect."""
    return any(
        kind.__name__ == "DataFrame" and kind.__module__.startswith("pyspark.sql.")
        for kind in type(data).__mro__
    )


def column_names(values: Any) -> list[str] | None:
    """The names of a frame's columns, or None for anything else."""
    if _is(values, "pandas", "DataFrame") or _is(values, "polars", "DataFrame"):
        return [str(name) for name in values.columns]
    return list(values.column_names) if isinstance(values, pa.Table) else None


def are_equal(name: str, first: Any, second: Any) -> bool:
    """Whether two columns of any kind hold the same values."""
    return bool(_joined(_to_arrow(name, first)).equals(_joined(_to_arrow(name, second))))


def _columns_of(data: Any) -> list[tuple[str, Any]]:
    if data is None:
        return []
    if isinstance(data, Mapping) or _is(data, "pandas", "DataFrame"):
        return [(str(name), values) for name, values in data.items()]
    if _is(data, "polars", "DataFrame"):
        return [(name, data[name]) for name in data.columns]
    if _is_arrow_table(data):
        table = pa.table(data)
        return list(zip(table.column_names, table.columns, strict=True))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return [(str(name), [row.get(name) for row in data]) for name in names]
    raise DemurError(
        f"The data must be a path, a data frame or a dict of columns, not {type(data).__name__}. "
        "Pass arrays by keyword, as in audit(label=y, score=p)."
    )


def _is(value: Any, module: str, *names: str) -> bool:
    """`isinstance`, for a library that may not have been imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, n) for n in names))


def _is_arrow_table(data: Any) -> bool:
    """Whether it streams several columns to Arrow. A pandas frame is read column by column."""
    is_other = _is(data, "pandas", "DataFrame", "Series", "Index") or _is(data, "polars", "Series")
    is_column = isinstance(data, pa.Array | pa.ChunkedArray)
    return hasattr(data, "__arrow_c_stream__") and not (is_other or is_column)


def _to_arrow(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    """A column of any kind as an Arrow array. A matrix becomes a column of lists."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if _is(values, "polars", "Series"):
        try:
            return pa.chunked_array(values)
        except pa.ArrowException:  # Such as Int128, which Arrow lacks.
            return _as_text(values.to_list())
    if _is(values, "torch", "Tensor"):
        values = values.detach().cpu()
        values = (values.float() if str(values.dtype).endswith("bfloat16") else values).numpy()
    elif column_names(values) is not None:
        values = np.asarray(values)
    elif hasattr(values, "toarray"):
        values = values.toarray()
    axes = getattr(values, "ndim", 1) if hasattr(values, "__len__") else 0
    if axes == 0 or isinstance(values, str | bytes | Mapping | set):
        raise DemurError(
            f"{quoted(name)} must be a column's name, or an array with one value for each row, "
            f"not {type(values).__name__}."
        )
    if axes > 1:
        return _matrix(name, np.asanyarray(values))
    try:
        # Arrow would turn a list's NumPy float32 beside a Python float, or True beside 2, into
        # one type; text keeps each value as it is.
        if isinstance(values, list | tuple) and len(set(map(type, values)) - {type(None)}) > 1:
            raise TypeError
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return _as_text(list(values))


def _matrix(name: str, values: Any) -> pa.Array:
    if values.ndim > 2 or values.shape[1] == 0:
        raise DemurError(
            f"{quoted(name)} has shape {values.shape}. It needs one row for each prediction, "
            "and one column or one for each class."
        )
    if type(values) is np.ndarray and values.dtype in (np.float32, np.float64):
        flat = pa.array(values.ravel())
    else:
        flat = _to_arrow(name, values.ravel() if np.ma.isMA(values) else np.asarray(values).ravel())
    width = values.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _as_text(values: list[Any]) -> pa.Array:
    def text(value: Any) -> str | None:
        is_missing = value is None or type(value).__name__ in ("NAType", "NaTType")
        if is_missing or (isinstance(value, float | np.floating) and np.isnan(value)):
            return None
        if isinstance(value, Mapping):
            return json.dumps({str(key): item for key, item in value.items()}, default=float)
        return str(value.item() if _is(value, "torch", "Tensor") else value)

    if values and all(isinstance(value, list | tuple | np.ndarray) for value in values):
        return pa.array([[text(item) for item in row] for row in values], pa.list_(pa.string()))
    return pa.array([text(value) for value in values], pa.string())


def _joined(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def sliced(columns: Mapping[int, Any], rows: int, done: int) -> Iterator[Batch]:
    """The columns' `rows` in batches of bounded size. `done` rows came before them."""
    size = batch_rows(sum(map(width_of, columns.values())))
    for start in range(0, rows, size):
        whole = {at: _joined(column.slice(start, size)) for at, column in columns.items()}
        yield Batch(whole, min(size, rows - start), by_row(done + start))
