"""Rows at the end of a table that only add up the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.tables import cells
from demur.tables.cells import CellError
from demur.tables.table import Batch, Table
from demur.words import counted

_WORDS = ("total", "totals", "grand total")
_MOST_SUMMED, _MOST_HELD = 100_000, 16


def without_totals(
    table: Table,
    batches: Iterator[Batch],
    positions: Sequence[int],
    counts: Callable[[Batch], Array] | None,
) -> Iterator[Batch]:
    """The batches, less last rows that alone are called Total in one of these columns.

    One such row is a total. Several are only if their `counts` equal those of all the others.
    """
    held: list[Batch] = []
    rows, mass, at = 0, 0.0, 0
    for batch in (batch for batch in batches if batch.size):
        last = (n for n in positions if _is_total(batch.columns[n][batch.size - 1]))
        found, rows = next(last, None), rows + batch.size
        if counts is not None and rows <= _MOST_SUMMED:
            mass += _counted(counts, batch).sum()
        if found != at or len(held) >= _MOST_HELD:
            yield from held
            held = []
        if found is None:
            yield batch
        else:
            held, at = [*held, batch], found
    if not held:
        return
    marks = [_marks(batch.columns[at]) for batch in held]
    size = int(sum(own.sum() for own in marks))
    is_sum = size == 1
    if counts is not None and rows <= _MOST_SUMMED:
        pairs = zip(held, marks, strict=True)
        is_sum = 2 * sum(_counted(counts, batch)[own].sum() for batch, own in pairs) == mass
    if not (is_sum and np.concatenate(marks)[-size:].all() and rows > size + 1):
        yield from held
        return
    note = f"Skipped the last {counted(size, 'row')} of {table.title}, a total."
    table.notes += [note] * (note not in table.notes)
    yield from (
        batch.filtered(~own) for batch, own in zip(held, marks, strict=True) if not own.all()
    )


def _counted(counts: Callable[[Batch], Array], batch: Batch) -> Array:
    """A count that is no number is left for the reader to refuse."""
    with suppress(CellError):
        return counts(batch)
    return np.full(batch.size, np.nan)


def _marks(column: pa.Array) -> Array:
    names = cells.names(column)
    marks: Array = np.array([_is_total(pa.scalar(name)) for name in names.names])[names.codes]
    return marks


def _is_total(cell: pa.Scalar) -> bool:
    kind = cell.type.value_type if pa.types.is_dictionary(cell.type) else cell.type
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    text = (cell.as_py() or "").strip(" :") if is_text else ""
    # In lower case it may as well be a word among words.
    return text.casefold() in _WORDS and not text.islower()
