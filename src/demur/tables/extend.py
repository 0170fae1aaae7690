"""The input's rows and columns as they were, with new columns beside them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.tables.table import Batch, Table
from demur.tables.writers import Column
from demur.words import listed

_OLD_PREFIX = "input_"


class Extender:
    """Lays each table's columns out as the first table has them."""

    def __init__(self, tables: Sequence[Table], added: Sequence[str]) -> None:
        first = tables[0]
        self._orders = {id(table): _order(first, table) for table in tables}
        self._names, self.notes = _written(first), []
        for place, name in enumerate(_written(first)):
            while name in added and self._names[place] in (*added, *first.names):
                self._names[place] = _OLD_PREFIX + self._names[place]
        if clashing := [name for name in first.names if name in added]:
            self.notes.append(
                f"The input already has {listed(clashing, 3)}, kept with {_OLD_PREFIX} in front."
            )

    def columns(self, table: Table, batch: Batch, added: Mapping[str, pa.Array]) -> list[Column]:
        kept = [
            Column(name, batch.columns[at], batch.as_json(at) if batch.as_json else None)
            for name, at in zip(self._names, self._orders[id(table)], strict=True)
        ]
        return [*kept, *(Column(name, values) for name, values in added.items())]


def empty_batch(table: Table) -> Batch:
    """A batch with no rows, from which an output still gets its header."""
    return Batch({at: pa.array([], pa.string()) for at in range(len(table.names))}, 0, str)


def spread(values: pa.Array, used: Array | None) -> pa.Array:
    """The values of the usable rows, with a null at each of the others."""
    return values if used is None else values.take(pa.array(np.cumsum(used) - 1, mask=~used))


def _written(table: Table) -> list[str]:
    return table.names[: len(table.names) - table.unwritten]


def _order(first: Table, table: Table) -> list[int]:
    ours, theirs = _written(first), _written(table)
    if theirs == ours:
        return list(range(len(ours)))
    if sorted(theirs) != sorted(set(ours)):
        odd = sorted(set(theirs) ^ set(ours))
        raise DemurError(
            f"{table.title} and {first.title} differ in their columns ({listed(odd)}), so they "
            "cannot go into one output. Take them one at a time."
        )
    return [theirs.index(name) for name in ours]
