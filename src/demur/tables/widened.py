"""Tables with columns that their sources do not store, such as each row's number."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from demur.tables.formats.header import name_key
from demur.tables.picks import ROW
from demur.tables.table import Batch, Table, Wanted
from demur.tables.writers import json_cells


class Widened(Table):
    """Another table, with columns `added` after its own. They are made from those at `needs`.

    A stored column with an added one's name gets input_ in front.
    """

    def __init__(self, table: Table, added: Sequence[str], needs: Collection[int] = ()) -> None:
        keys = set(map(name_key, added))
        own = [f"input_{name}" if name_key(name) in keys else name for name in table.names]
        super().__init__(table.title, [*own, *added])
        self.notes, self.hints_at_commas = table.notes, table.hints_at_commas
        self.is_supplement, self.has_end = table.is_supplement, table.has_end
        self._table, self._width, self._needs = table, len(own), needs

    @abstractmethod
    def _widened(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The other table's batches, each with the added columns."""

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        numbers = {at for at in wanted.numbers if at < self._width}
        inner = replace(wanted, positions=self._inner(wanted.positions), numbers=numbers)
        return self._widened(self._table.batches(inner))

    def sample(self, position: int) -> Sequence[str]:
        return self._table.sample(position) if position < self._width else ()

    def origin(self, batch: Batch, row: int, position: int | None) -> str:
        is_own = position is None or position < self._width
        return self._table.origin(batch, row, position if is_own else None)

    def precision(self, position: int) -> str | None:
        return self._table.precision(position) if position < self._width else None

    def hold(self, positions: Sequence[int]) -> None:
        self._table.hold(self._inner(positions))

    def stored(self, positions: Sequence[int]) -> Sequence[int]:
        return self._table.stored(self._inner(positions))

    def _inner(self, positions: Sequence[int]) -> list[int]:
        return sorted({*(at for at in positions if at < self._width), *self._needs})

    def _with(self, batch: Batch, added: Mapping[int, pa.Array]) -> Batch:
        """The batch with more columns, by position."""
        own = batch.as_json

        def as_json(at: int) -> pa.Array:
            assert own is not None
            return json_cells(added[at]) if at in added else own(at)

        return replace(batch, columns={**batch.columns, **added}, as_json=own and as_json)


class Partitioned(Widened):
    """A table with the columns that a partitioned folder keeps in its paths."""

    def __init__(self, table: Table, values: Mapping[str, str]) -> None:
        super().__init__(table, list(values))
        self._values = list(values.values())

    def _widened(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            added = enumerate(self._values, self._width)
            yield self._with(batch, {at: pa.repeat(value, batch.size) for at, value in added})


class Numbered(Widened):
    """A table with each row's position, from 0, counted on from the table `before` it."""

    def __init__(self, table: Table, before: "Numbered | None") -> None:
        super().__init__(table, [ROW])
        self._before, self.end = before, 0

    def _widened(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        self.end = self._before.end if self._before else 0
        for batch in batches:
            start, self.end = self.end, self.end + batch.size
            yield self._with(batch, {self._width: pa.array(np.arange(start, self.end))})


def numbered(tables: Sequence[Table]) -> list[Numbered]:
    found: list[Numbered] = []
    for table in tables:
        found.append(Numbered(table, found[-1] if found else None))
    return found
