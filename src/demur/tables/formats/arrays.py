"""Reads Arrow's own files (IPC and Feather), and NumPy's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from demur.core import limits
from demur.core.errors import DemurError
from demur.tables.formats.frames import ArrayTable, sliced
from demur.tables.table import Batch, Table, Wanted

# What a vector's one column is called. A matrix's are numbered from 0, as its classes are.
VECTOR = "value"


class ArrowTable(Table):
    """The rows of an Arrow file or stream, such as a Hugging Face dataset's."""

    def __init__(self, path: Path, title: str, *, is_stream: bool) -> None:
        self.title, self._path, self._is_stream = title, path, is_stream
        with self._opened() as reader:
            super().__init__(title, reader.schema.names)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        done = 0
        with self._opened() as reader:
            parts = (
                reader
                if self._is_stream
                else map(reader.get_batch, range(reader.num_record_batches))
            )
            for rows in parts:
                rows.select(wanted.positions).validate(full=True)
                yield from sliced({at: rows[at] for at in wanted.positions}, rows.num_rows, done)
                done += rows.num_rows

    @contextmanager
    def _opened(self) -> Iterator[pa.RecordBatchStreamReader | pa.RecordBatchFileReader]:
        try:
            with pa.memory_map(str(self._path)) as file:
                yield (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(file)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise _damaged(self.title, "Arrow", error) from None


def numpy_table(path: Path, title: str) -> Table:
    """A vector, a matrix or an array of records. One of Python objects is never unpickled."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False).view(np.ndarray)
    except Exception as error:  # Its header is parsed as Python, which can fail in any way.
        raise _damaged(title, "an array of numbers or text", error) from None
    if array.ndim not in (1, 2) or array.shape[1:] > (limits.CLASSES,) or not array.itemsize:
        raise DemurError(
            f"{title} has shape {array.shape}. It needs a row for each prediction, and one column "
            "or one for each class."
        )
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        table = ArrayTable([(name, array[name]) for name in array.dtype.names])
    elif array.ndim == 1 or array.shape[1] == 1:
        table = ArrayTable([(VECTOR, array.reshape(-1))])
    else:
        table = ArrayTable([(str(at), array[:, at]) for at in range(array.shape[1])])
    table.title = title
    return table


def _damaged(title: str, kind: str, error: Exception) -> DemurError:
    cause = str(error).partition("\n")[0][:200]
    return DemurError(f"{title} cannot be read as {kind} ({cause}). Copy or export it again.")
