"""Sums for each group and score: all that the figures need to know of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.core.arithmetic import (
    Array,
    is_exact,
    ranks,
    run_numbers,
    run_starts,
    sorting_order,
    totals_by,
)
from demur.core.grid import Grid

# A table this many times the input's length is still cheaper to fill than the input is to sort.
_DENSE_FACTOR = 8


@dataclass(frozen=True)
class Cells:
    """One entry for each pair of group and score, in order of score once pooled.

    `mass` has two rows: the weight of the negatives, and of the positives. `squares` is the same
    for squared weights, and exists only under sampling weights, as does `heaviest`, the largest
    weight of either outcome. `score_mass` is the sum of weight × score, and exists only on the
    grid, where `score` names a cell. `totals` holds sums that are kept for each group as a whole.
    """

    group: Array
    score: Array
    mass: Array
    totals: Mapping[str, Array]
    squares: Array | None = None
    score_mass: Array | None = None
    heaviest: Array | None = None

    def __len__(self) -> int:
        return len(self.score)

    @property
    def on_grid(self) -> bool:
        return self.score_mass is not None

    @property
    def group_count(self) -> int:
        return len(self.totals["rows"])

    @property
    def largest_weights(self) -> Array | None:
        """`heaviest`; or for older tallies, which lack it, Σw² / Σw. That is the same wherever an
        entry's rows weigh alike, and otherwise less."""
        if self.squares is None or self.heaviest is not None:
            return self.heaviest
        largest: Array = (self.squares / np.where(self.mass > 0, self.mass, 1)).max(axis=0)
        return largest

    def regrouped(self, new_group: Array, size: int) -> "Cells":
        """The same entries, not pooled, with group g renumbered `new_group[g]`."""
        totals = {name: totals_by(new_group, sums, size) for name, sums in self.totals.items()}
        return replace(self, group=new_group.take(self.group), totals=totals)

    def as_positives(self) -> "Cells":
        """The same rows, all with the outcome 1, and with none of their losses."""

        def moved(sums: Array | None) -> Any:
            return None if sums is None else np.stack([0 * sums[0], sums[0] + sums[1]])

        return replace(
            self,
            mass=moved(self.mass),
            squares=moved(self.squares),
            score_mass=moved(self.score_mass),
            heaviest=self.largest_weights,
            totals={"rows": self.totals["rows"]},
        )

    def pooled(self, grid: Grid | None = None) -> "Cells":
        """With equal pairs of group and score added up, on the grid if one is given."""
        if grid is None and not is_exact(self.score):
            return self._taken(sorting_order(self.score))._ties_added()
        score_mass = self.score_mass
        if grid is None:
            scores, rank = ranks(self.score)
        else:
            scores, rank = grid.place(self.score)
            score_mass = self.mass * self.score if score_mass is None else score_mass
        return replace(self, score_mass=score_mass)._added(scores, rank)

    def _taken(self, order: Array) -> "Cells":
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        taken: dict[str, Any] = {name: v.take(order, axis=-1) for name, v in arrays.items()}
        return replace(self, **taken)

    def _ties_added(self) -> "Cells":
        """With equal pairs added up, given entries that are in order of score."""
        starts = run_starts(self.score)
        if len(starts) == len(self):
            return replace(self, group=self.group.astype(np.int32, copy=False))
        return self._added(self.score[starts], run_numbers(starts, len(self)))

    def _added(self, scores: Array, rank: Array) -> "Cells":
        """With the entries of each group and `rank` added up, under `scores[rank]`."""
        score_mass = self.score_mass
        size = self.group_count
        keys, index = compact(rank.astype(np.int64) * size + self.group, len(scores) * size)
        heaviest = None
        if (weights := self.largest_weights) is not None:
            heaviest = np.zeros(len(keys))
            np.maximum.at(heaviest, index, weights)
        return Cells(
            group=(keys % size).astype(np.int32),
            score=scores[keys // size],
            mass=totals_by(index, self.mass, len(keys)),
            totals=self.totals,
            squares=None if self.squares is None else totals_by(index, self.squares, len(keys)),
            score_mass=None if score_mass is None else totals_by(index, score_mass, len(keys)),
            heaviest=heaviest,
        )


def joined(parts: Sequence[Cells]) -> Cells:
    """All the entries of parts that number their groups alike, not pooled."""
    first = parts[0]
    score_mass = None
    if any(part.on_grid for part in parts):
        score_mass = np.hstack(
            [p.mass * p.score if p.score_mass is None else p.score_mass for p in parts]
        )
    squares = [part.squares for part in parts if part.squares is not None]
    heaviest = [weights for part in parts if (weights := part.largest_weights) is not None]
    return Cells(
        group=np.concatenate([part.group for part in parts]),
        score=np.concatenate([part.score for part in parts]),
        mass=np.hstack([part.mass for part in parts]),
        totals={name: np.sum([p.totals[name] for p in parts], axis=0) for name in first.totals},
        squares=np.hstack(squares) if squares else None,
        score_mass=score_mass,
        heaviest=np.concatenate(heaviest) if heaviest else None,
    )


def compact(keys: Array, size: int) -> tuple[Array, Array]:
    """The distinct keys, all below `size`, in order, and each key's place among them."""
    if size > _DENSE_FACTOR * len(keys):
        return ranks(keys)
    is_used = np.zeros(size, dtype=bool)
    is_used[keys] = True
    distinct = np.flatnonzero(is_used)
    place = np.empty(size, dtype=np.intp)
    place[distinct] = np.arange(len(distinct))
    return distinct, place[keys]
