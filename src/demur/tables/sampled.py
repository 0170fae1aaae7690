"""Reads rows twice: once to pick some for labelling, and once to fetch those whole."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa

from demur.core import picking
from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.groups import combinations, group_order, usual_spellings
from demur.core.predictions import Kind, Predictions
from demur.core.rows import Rows
from demur.core.tally import check_group_limits
from demur.core.top_label import TopLabels
from demur.tables import cells
from demur.tables.cells import CellError
from demur.tables.columns import Columns
from demur.tables.extend import Extender
from demur.tables.picks import CHANCE, PICK, ROW, written
from demur.tables.read import Converted, OnProgress, Reader
from demur.tables.request import Request
from demur.tables.table import Table
from demur.tables.widened import numbered
from demur.tables.writers import Column
from demur.words import counted, folded, listed, quoted

_BLOCK_ROWS = 2**18


@dataclass(frozen=True)
class Sampled:
    """Rows picked for labelling. `groups` has each group's rows, and how many were picked."""

    picked: Sequence[Column]
    chances: Array
    rows: Rows
    columns: Columns
    groups: Mapping[str, tuple[int, int]]
    is_targeted: bool
    notes: tuple[str, ...]


def sample_rows(
    tables: Sequence[Table],
    request: Request,
    size: int,
    seed: int,
    scratch: IO[bytes],
    on_progress: OnProgress | None,
) -> Sampled:
    """Picks `size` rows. What that needs of every row waits in the file `scratch`."""
    for table in tables:
        table.hold(range(len(table.names)))
    if request.columns.key is None:
        tables, request = numbered(tables), request.with_columns(key=ROW)
    extender = Extender(tables, [CHANCE, PICK])
    reader = Reader(tables, request, on_progress)
    spool = _Spool(scratch, reader.columns.by)
    for each in reader.converted():
        if each.predictions is not None:
            spool.add(_keys(each), each.predictions)
    reader.check_some_used()
    notes, names = [*reader.notes, *extender.notes], spool.group_names()
    if size < len(names):
        raise DemurError(
            f"--by {listed(reader.columns.by)} makes {len(names):,} groups, and each needs a "
            "label. Give a larger --size, or fewer groups."
        )
    if size >= reader.rows.used:
        size = reader.rows.used
        notes.append(
            f"There {'is' if size == 1 else 'are'} only {counted(size, 'row')}, all picked."
        )
    found = picking.pick(spool, spool.group_keys(), size, seed)
    picked = _fetched(Reader(tables, request, on_progress), extender, found, spool.repeated(found))
    order = sorted(range(len(names)), key=lambda at: [*map(group_order, names[at])])
    groups = {" & ".join(names[at]): (int(found.sizes[at]), int(found.counts[at])) for at in order}
    return Sampled(
        picked=[*picked, Column(PICK, written(size, reader.rows.used))],
        chances=found.chances,
        rows=reader.rows,
        columns=reader.columns,
        groups=groups if reader.columns.by else {},
        is_targeted=reader.kind.has_probabilities,
        notes=tuple(notes),
    )


class _Spool:
    """Each usable row's record, on disk. Groups that differ only in case are one."""

    def __init__(self, file: IO[bytes], by: Sequence[str]) -> None:
        self._file, self._by = file, by
        self._groups: dict[tuple[str, ...], int] = {}
        self._spellings: Counter[tuple[str, ...]] = Counter()

    def add(self, keys: Array, rows: Predictions) -> None:
        groups, group = combinations(rows.groups.values(), len(rows))
        self._spellings.update(dict(zip(groups, np.bincount(group).tolist(), strict=True)))
        numbers = [self._groups.setdefault(_key(names), len(self._groups)) for names in groups]
        check_group_limits(self._by, list(self._groups))
        probability = floats(rows.score) if rows.kind is not Kind.CLASSES else None
        if rows.kind is Kind.CLASSES:
            probability = TopLabels.of(rows).confidence.clip(0, 1)
        found = picking.records(
            keys, probability if rows.kind.has_probabilities else None, np.array(numbers)[group]
        )
        self._file.write(found.tobytes())

    def __iter__(self) -> Iterator[Array]:
        self._file.seek(0)
        while block := self._file.read(_BLOCK_ROWS * picking.ROW_TYPE.itemsize):
            yield np.frombuffer(block, picking.ROW_TYPE)

    def group_keys(self) -> list[str]:
        return ["\0".join(key) for key in self._groups]

    def group_names(self) -> list[tuple[str, ...]]:
        """Each group under the commonest spelling of each of its names."""
        usual = [
            usual_spellings(((g[at], n) for g, n in self._spellings.items()), keep_case=False)
            for at in range(len(self._by))
        ]
        spelled = {_key(names): names for names in self._spellings}
        return [tuple(map(dict.__getitem__, usual, spelled[key])) for key in self._groups]

    def repeated(self, picked: picking.Picked) -> Array:
        """The keys of picked rows that other rows have too."""
        keys = np.unique(picked.keys)
        counts = np.zeros(len(keys), np.int64)
        for block in self:
            ordered = np.sort(block["key"])
            counts += np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys)
        repeated: Array = keys[counts > 1]
        return repeated


def _key(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(folded, names))


def _keys(rows: Converted) -> Array:
    """The hashed ids of the usable rows."""
    found = rows.binding.keys(rows.batch)
    if found.missing is not None:
        gaps = found.missing if rows.used is None else found.missing & rows.used
        if gaps.any():
            with rows.binding.blamed(rows.batch, rows.binding.key):
                problem = "the id is missing, so no label could find this row. Give every row one."
                raise CellError(int(gaps.argmax()), problem)
    return found.values if rows.used is None else found.values[rows.used]


def _fetched(
    reader: Reader, extender: Extender, picked: picking.Picked, repeated: Array
) -> list[Column]:
    """The picked rows with all their columns and their chances, in the order of `picked`."""
    order = np.argsort(picked.positions)
    positions, parts, done = picked.positions[order], [], 0
    for each in reader.converted(whole=True):
        usable = np.arange(each.batch.size) if each.used is None else np.flatnonzero(each.used)
        first, last = np.searchsorted(positions, [done, done + len(usable)])
        rows, done = usable[positions[first:last] - done], done + len(usable)
        if not len(rows):
            continue
        keys = each.binding.keys(each.batch).values[rows]
        if (keys != picked.keys[order[first:last]]).any():
            break
        if (is_repeated := np.isin(keys, repeated)).any():
            cell = cells.text_at(
                each.batch.columns[each.binding.key or 0], rows[is_repeated.argmax()]
            )
            raise DemurError(
                f"The id {quoted(cell)} is on several rows, so a label could not find its own. "
                "Give an --id that tells the rows apart (007 and 7 are one id), or keep one row of "
                "each with --where."
            )
        parts.append([c.take(rows) for c in extender.columns(each.binding.table, each.batch, {})])
    if sum(len(part[0].values) for part in parts) != len(positions):
        raise DemurError("The rows changed while they were being read. Sample from a copy.")
    columns = [_stacked(pieces).take(np.argsort(order)) for pieces in zip(*parts, strict=True)]
    return [*columns, Column(CHANCE, pa.array(picked.chances))]


def _stacked(pieces: Sequence[Column]) -> Column:
    """One column from its pieces. Where files differ in its type, it becomes text."""
    values, as_json = [piece.values for piece in pieces], [piece.as_json for piece in pieces]
    if len({piece.type for piece in values}) > 1:
        try:
            values = [piece.cast(pa.large_string()) for piece in values]
        except pa.ArrowException:
            raise DemurError(
                f"The files differ in the type of {quoted(pieces[0].name)}. Save them alike."
            ) from None
    is_json = all(piece is not None for piece in as_json)
    return Column(
        pieces[0].name, pa.concat_arrays(values), pa.concat_arrays(as_json) if is_json else None
    )
