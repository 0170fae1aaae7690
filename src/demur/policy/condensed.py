"""Millions of one score's rows as far fewer counted ones, on which a fit errs on the safe side.

Rows of one group and label whose log-odds share a narrow cell become one row, with the worst of
their scores: the lowest if they are positive, and otherwise the highest. Any threshold then
makes at least as many errors as on the rows themselves, so a promise of recall, precision, error or
coverage that is shown on these holds on those. A budget counts rows of either label, so for that
goal a cell keeps its other end too.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from demur.core.groups import combinations
from demur.core.predictions import OTHER_END, Categories, Predictions, logit

# Up to so many rows are kept as they are.
MOST_ROWS = 1_000_000
# Cells are 2^-25 wide in log-odds, and doubled up to 2^-9 while they would be too many.
_FINEST, _MOST_HALVINGS, _MOST_CELLS = 2**25, 16, 150_000
_LARGEST_LOGIT, _UNLABELLED = 1000, 2
_CELL_BITS = (_LARGEST_LOGIT * _FINEST).bit_length()
_KEPT = ("group", "label", "worst", "count")
_POOLED_BY = {"worst": "min", "count": "sum", "best": "max"}


@dataclass(frozen=True)
class Condensed:
    """Some rows: as they came while they are few, and then as `cells`. Those of parts add up.

    The cells have a `group` among the `groups`, a `label`, a `cell` that is 2^`halvings` finest
    ones wide, a `count`, and the `worst` score, which for a negative has its sign changed.
    They have the `best` too, if the rows came with an `OTHER_END`.
    """

    rows: tuple[Predictions, ...] = ()
    cells: pa.Table | None = None
    groups: tuple[tuple[str, ...], ...] = ()
    halvings: int = 0
    like: Predictions | None = None

    @classmethod
    def of(cls, batches: Iterable[Predictions], *, both_ends: bool = False) -> "Condensed":
        whole = cls()
        for batch in batches:
            extras = {OTHER_END: batch.values} if both_ends else {}
            whole += cls((replace(batch, ids=None, extras=extras),))
        return whole

    def __add__(self, other: "Condensed") -> "Condensed":
        rows = (*self.rows, *other.rows)
        parts = [part for part in (self, other) if part.cells is not None]
        if len(parts) < 2 and sum(map(len, rows)) <= MOST_ROWS:
            return replace(parts[0] if parts else self, rows=rows)
        return _pooled([*parts, *map(_as_cells, rows)])

    def batches(self) -> list[Predictions]:
        """The rows to fit on: those with a label, and in a batch of their own those without."""
        if self.cells is None:
            return [replace(rows, extras={}) for rows in self.rows]
        whole = _pooled([self, *map(_as_cells, self.rows)])
        assert whole.cells is not None
        assert whole.like is not None
        group, label, worst, count = (whole.cells[n].to_numpy() for n in _KEPT)
        groups = {}
        for place, column in enumerate(whole.like.groups):
            names, codes = np.unique([own[place] for own in whole.groups], return_inverse=True)
            groups[column] = Categories(codes[group], tuple(names.tolist()))
        sign = np.where(label == 0, -1, 1)
        rows = replace(
            whole.like,
            given=sign * worst + 0.0,
            extras={
                name: sign * whole.cells["best"].to_numpy() + 0.0 for name in whole.like.extras
            },
            label=label.astype(float),
            count=count,
            is_condensed=True,
            groups=groups,
        )
        known, rest = (rows.take(np.flatnonzero((label == _UNLABELLED) == side)) for side in (0, 1))
        return [part for part in (known, replace(rest, label=None)) if len(part)]


def _as_cells(rows: Predictions) -> Condensed:
    """A cell for each row."""
    groups, group = combinations(rows.groups.values(), len(rows))
    label = np.full(len(rows), _UNLABELLED) if rows.label is None else rows.label
    odds = (rows.values if rows.is_logit else logit(rows.values)).clip(
        -_LARGEST_LOGIT, _LARGEST_LOGIT
    )
    columns = {
        "group": group.astype(np.int32),
        "label": label.astype(np.int8),
        "cell": np.floor(odds * _FINEST).astype(np.int64),
        "worst": np.where(label == 0, -rows.values, rows.values),
        "count": rows.counts,
    }
    if OTHER_END in rows.extras:
        columns["best"] = columns["worst"]
    return Condensed((), pa.table(columns), tuple(groups), 0, rows.take(np.arange(0)))


def _pooled(parts: list[Condensed]) -> Condensed:
    """The parts' cells as one set, which is the same in any order of the rows."""
    halvings = max(part.halvings for part in parts)
    numbers: dict[tuple[str, ...], int] = {}
    tables = []
    for part in parts:
        assert part.cells is not None
        own = np.array([numbers.setdefault(g, len(numbers)) for g in part.groups], np.int32)
        table = part.cells.set_column(0, "group", pa.array(own[part.cells["group"].to_numpy()]))
        tables.append(_wider(table, halvings - part.halvings))
    cells = pa.concat_tables(tables)
    more = _doublings_needed(cells, _MOST_HALVINGS - halvings)
    wide = _summed(_wider(cells, more))
    return Condensed((), wide, tuple(numbers), halvings + more, parts[0].like)


def _doublings_needed(cells: pa.Table, most: int) -> int:
    """How often the cells' width must double for them to be few enough, up to `most` times."""
    if not most:
        return 0
    group, label, cell = (cells[n].to_numpy().astype(np.int64) for n in ("group", "label", "cell"))
    keys = np.sort(((4 * group + label) << (_CELL_BITS + 1)) + cell + (1 << _CELL_BITS))
    # Two neighbours share a cell once the bits in which they differ are shifted out.
    apart = keys[1:] ^ keys[:-1]
    return next((n for n in range(most) if np.count_nonzero(apart >> n) < _MOST_CELLS), most)


def _wider(cells: pa.Table, halvings: int) -> pa.Table:
    return cells.set_column(2, "cell", pa.array(cells["cell"].to_numpy() >> halvings))


def _summed(cells: pa.Table) -> pa.Table:
    keys = ["group", "label", "cell"]
    kept = [(name, _POOLED_BY[name]) for name in cells.column_names[len(keys) :]]
    sums = cells.group_by(keys, use_threads=False).aggregate(kept)
    return sums.select([*keys, *map("_".join, kept)]).rename_columns(cells.column_names)
