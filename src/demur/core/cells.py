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
from demur.core.arithmetic import compact as compact
from demur.core.grid import Grid
from demur.core.replicates import Replicates, joined_replicates


@dataclass(frozen=True)
class Cells:
    """One entry for each pair of group and score, in order of score once pooled.

    `mass` has two rows: the weight of the negatives, and of the positives. `squares` is the same
    for squared weights, and exists only under sampling weights, as does `heaviest`, the largest
    weight of either outcome. `score_mass` is the sum of weight × score, and exists only on the
    grid, where `score` names a cell. `totals` holds sums that are kept for each group as a whole.

    Where few rows have labels, `label_noise` is Σw²(1 − π)/π² by outcome, for a chance π of being
    labelled. Once all the rows' sums are estimated from those, each term is times its squared
    residual, and `label_weight` is the largest w/π. `replicates` exists only with clusters.
    """

    group: Array
    score: Array
    mass: Array
    totals: Mapping[str, Array]
    squares: Array | None = None
    score_mass: Array | None = None
    heaviest: Array | None = None
    label_noise: Array | None = None
    label_weight: Array | None = None
    replicates: Replicates | None = None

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
        own = self.replicates
        own = None if own is None else replace(own, group=new_group.take(own.group))
        return replace(self, group=new_group.take(self.group), totals=totals, replicates=own)

    def of_groups(self, is_kept: Array) -> "Cells":
        """The entries of some groups, which are numbered again."""
        number, own = np.cumsum(is_kept) - 1, self.replicates
        if own is not None:
            own = own.taken(np.flatnonzero(is_kept[own.group]))
            own = replace(own, group=number[own.group])
        cells = self._taken(np.flatnonzero(is_kept[self.group]))
        totals = {name: sums[is_kept] for name, sums in self.totals.items()}
        return replace(cells, group=number[cells.group], totals=totals, replicates=own)

    def as_positives(self) -> "Cells":
        """The same rows, all with the outcome 1, and with none of their losses."""

        def moved(sums: Array | None) -> Any:
            return None if sums is None else np.stack([0 * sums[0], sums[0] + sums[1]])

        if (own := self.replicates) is not None:
            own = replace(own, mass=moved(own.mass), score_mass=moved(own.score_mass), losses={})
        return replace(
            self,
            replicates=own,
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
        size = self.group_count
        keys, index = compact(rank.astype(np.int64) * size + self.group, len(scores) * size)

        def added(values: Array | None) -> Any:
            return None if values is None else totals_by(index, values, len(keys))

        def largest(values: Array | None) -> Array | None:
            if values is None:
                return None
            found = np.zeros(len(keys))
            np.maximum.at(found, index, values)
            return found

        return replace(
            self,
            group=(keys % size).astype(np.int32),
            score=scores[keys // size],
            mass=added(self.mass),
            squares=added(self.squares),
            score_mass=added(self.score_mass),
            heaviest=largest(self.largest_weights),
            label_noise=added(self.label_noise),
            label_weight=largest(self.label_weight),
        )


def joined(parts: Sequence[Cells]) -> Cells:
    """All the entries of parts that number their groups alike, not pooled."""
    first = parts[0]
    score_mass = None
    if any(part.on_grid for part in parts):
        score_mass = np.hstack(
            [p.mass * p.score if p.score_mass is None else p.score_mass for p in parts]
        )

    def side_by_side(name: str) -> Array | None:
        found = [values for part in parts if (values := getattr(part, name)) is not None]
        return np.hstack(found) if found else None

    replicates = [part.replicates for part in parts if part.replicates is not None]
    return Cells(
        group=np.concatenate([part.group for part in parts]),
        score=np.concatenate([part.score for part in parts]),
        mass=np.hstack([part.mass for part in parts]),
        totals={name: np.sum([p.totals[name] for p in parts], axis=0) for name in first.totals},
        squares=side_by_side("squares"),
        score_mass=score_mass,
        heaviest=side_by_side("largest_weights"),
        label_noise=side_by_side("label_noise"),
        label_weight=side_by_side("label_weight"),
        replicates=joined_replicates(replicates).pooled() if replicates else None,
    )
