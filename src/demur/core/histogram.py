"""One slice of a tally: its distinct scores, in order, with the mass of each outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arithmetic import Array, Number, floats, is_exact, run_starts, running_total, total
from demur.core.cells import Cells
from demur.core.replicates import SliceReplicates


@dataclass(frozen=True)
class Histogram:
    """The sums of one slice, by score. The arrays mean what they do in `Cells`, but all the sums
    are filled in. Only a sampling design reads `squares`, `heaviest` and what is made of them, and
    the last three fields. Here `label_noise` is of both outcomes, and `label_weight` is the most
    that a label at each score could have weighed."""

    score: Array
    mass: Array
    squares: Array
    score_mass: Array
    totals: Mapping[str, Number]
    is_pooled: bool
    heaviest: Array | None = None
    heaviest_of_any_slice: float = 1.0
    label_noise: Array | None = None
    label_weight: Any = None
    replicates: SliceReplicates | None = None

    def __len__(self) -> int:
        return len(self.score)

    @property
    def is_unweighted(self) -> bool:
        return self.squares is self.mass

    @property
    def is_independent(self) -> bool:
        """Whether the rows are independent, and each outcome is known."""
        return self.label_noise is None and self.replicates is None

    @property
    def negative(self) -> Array:
        return self.mass[0, :]

    @property
    def positive(self) -> Array:
        return self.mass[1, :]

    @cached_property
    def weight(self) -> Array:
        return self.mass[0, :] + self.mass[1, :]

    @cached_property
    def weight_squares(self) -> Array:
        return self.weight if self.is_unweighted else self.squares[0] + self.squares[1]

    @cached_property
    def expected(self) -> Array:
        """The mass of positives that the scores promise."""
        return self.score_mass[0, :] + self.score_mass[1, :]

    @cached_property
    def mean_score(self) -> Array:
        return self.expected / self.weight if self.is_pooled else self.score

    @cached_property
    def total_weight(self) -> Number:
        return total(self.weight)

    @cached_property
    def base_rate(self) -> Number:
        positives, negatives = (max(sums, 0 * sums) for sums in map(total, self.mass[::-1]))
        return positives / (positives + negatives)

    @property
    def rows(self) -> int:
        return round(self.totals["rows"])

    @cached_property
    def unit(self) -> float:
        """The weight of one effective row."""
        return float(total(self.weight_squares) / self.total_weight)

    @cached_property
    def units(self) -> list[float]:
        """The weight of one effective negative, and of one positive; 0 where there are none."""
        sums = zip(self.squares.sum(axis=1), self.mass.sum(axis=1), strict=True)
        return [float(squares / mass) if mass > 0 else 0.0 for squares, mass in sums]

    @cached_property
    def _weight_reached(self) -> Array:
        return np.cumsum(floats(self.weight))

    def pooled(self, starts: Array) -> "Histogram":
        """With each run of scores, from one start to the next, added up under its lowest."""
        if len(starts) == len(self):
            return self
        mass = np.add.reduceat(self.mass, starts, axis=1)

        def reduced(how: np.ufunc, values: Array | None) -> Array | None:
            return None if values is None else how.reduceat(values, starts)

        return replace(
            self,
            heaviest=reduced(np.maximum, self.heaviest),
            label_noise=reduced(np.add, self.label_noise),
            label_weight=reduced(np.maximum, self.label_weight),
            score=self.score[starts],
            mass=mass,
            squares=mass if self.is_unweighted else np.add.reduceat(self.squares, starts, axis=1),
            score_mass=np.add.reduceat(self.score_mass, starts, axis=1),
            is_pooled=True,
        )

    def rescored(self, scores: slice, values: Array) -> "Histogram":
        """The rows at some of the scores, as floats, with `values` in place of those scores."""
        mass = floats(self.mass[:, scores])
        squares = mass if self.is_unweighted else floats(self.squares[:, scores])
        return Histogram(values, mass, squares, mass * values, self.totals, is_pooled=False)

    def negated(self) -> "Histogram":
        """With the sign of every score turned, so that the lowest becomes the highest."""
        mass = self.mass[:, ::-1]
        return replace(
            self,
            score=-self.score[::-1],
            mass=mass,
            squares=mass if self.is_unweighted else self.squares[:, ::-1],
            score_mass=-self.score_mass[:, ::-1],
            heaviest=None if self.heaviest is None else self.heaviest[::-1],
            label_noise=None if self.label_noise is None else self.label_noise[::-1],
            label_weight=None if self.label_noise is None else self.label_weight[::-1],
            replicates=self.replicates and self.replicates.negated(),
        )

    def split_by_outcome(self) -> "Histogram":
        """With an entry for each outcome of each band, at its own mean score. Not in order."""
        outcome, band = np.nonzero(self.mass)
        own = outcome == np.arange(2)[:, None]
        mass, squares = self.mass[:, band] * own, self.squares[:, band] * own
        score = self.score_mass[outcome, band] / self.mass[outcome, band]
        return Histogram(score, mass, squares, mass * score, self.totals, is_pooled=False)

    @staticmethod
    def over_ranges(values: Array, first: Array, stop: Array) -> Array:
        """The sum of a value for each score over each run, from `first` up to `stop`."""
        sums = running_total(values)
        differences: Array = sums[stop] - sums[first]
        return differences

    def band_starts(self, shares: int, steps: int = 0) -> Array:
        """Starts of about `shares` bands of equal mass, also split at each multiple of 1/steps.

        A score that holds a share by itself gets its own band, as do all if there are few.
        """
        if len(self) <= shares + steps:
            return np.arange(len(self))
        reached = self._weight_reached
        # The nudge keeps rounding from deciding the side of a score that ends a share exactly.
        ends = reached[-1] * (np.arange(1, shares) / shares + 1e-9)
        crossing = np.searchsorted(reached, ends)
        heavy = crossing[floats(self.weight[crossing]) * shares >= reached[-1]]
        even = np.searchsorted(floats(self.score), np.arange(steps) / max(steps, 1), side="left")
        starts = np.unique(np.concatenate([[0], crossing, heavy + 1, even]))
        inside: Array = starts[starts < len(self)]
        return inside


def histograms(cells: Cells, slice_of_group: Array, size: int) -> Iterator[Histogram]:
    """The histogram of each of `size` slices, where group g belongs to `slice_of_group[g]`."""
    cells = cells.regrouped(slice_of_group.astype(np.min_scalar_type(size)), size)
    cells = replace(cells, heaviest=cells.largest_weights)
    heaviest = 1.0 if cells.heaviest is None else float(cells.heaviest.max())
    own = cells.replicates
    # Clusters of one row each are independent rows.
    if own is not None and own.sizes.largest <= 1:
        own = None
    of_replicates = own and _entries_of_each(own.group, size)
    for index, chosen in enumerate(_entries_of_each(cells.group, size)):
        found = _histogram(cells, chosen, index, heaviest)
        if cells.label_weight is not None:
            found = _with_unseen_labels(found, float(cells.label_weight.max()))
        if own and of_replicates:
            part = next(of_replicates)
            replicates = SliceReplicates.of(own, slice(None) if part is None else part)
            found = replace(found, replicates=replicates)
        yield found


def _entries_of_each(group: Array, size: int) -> Iterator[Array | None]:
    """The entries of each group, in order; None where one group has them all."""
    order = np.argsort(group, kind="stable") if size > 1 else None
    stops = np.cumsum(np.bincount(group, minlength=size)).tolist()
    for start, stop in zip([0, *stops], stops, strict=False):
        yield None if order is None else order[start:stop]


def _with_unseen_labels(histogram: Histogram, heaviest: float) -> Histogram:
    """With a label's weight at the scores that have none: that of their whole run, since its rows
    may have had little chance, but no more than the `heaviest` label's."""
    is_unseen = histogram.label_weight == 0
    starts = run_starts(is_unseen)
    runs = np.minimum(np.add.reduceat(histogram.weight, starts), heaviest)
    unseen = np.repeat(runs, np.diff(starts, append=len(histogram)))
    return replace(histogram, label_weight=np.where(is_unseen, unseen, histogram.label_weight))


def whole_histogram(cells: Cells) -> Histogram:
    """The histogram of all the groups together."""
    return next(histograms(cells, np.zeros(cells.group_count, dtype=np.intp), 1))


def _histogram(cells: Cells, chosen: Array | None, index: int, heaviest: float) -> Histogram:
    """The histogram of the `chosen` entries, which are those of slice `index`."""

    def take(values: Array) -> Array:
        return values if chosen is None else values.take(chosen, axis=-1)

    score, mass = take(cells.score), take(cells.mass)
    entries = Histogram(
        score=score,
        mass=mass,
        squares=mass if cells.squares is None else take(cells.squares),
        score_mass=mass * score if cells.score_mass is None else take(cells.score_mass),
        totals={
            name: sums[index] if is_exact(sums) else float(sums[index])
            for name, sums in cells.totals.items()
        },
        is_pooled=cells.on_grid,
        heaviest=None if cells.heaviest is None else take(cells.heaviest),
        heaviest_of_any_slice=heaviest,
        label_noise=None if cells.label_noise is None else take(cells.label_noise).sum(axis=0),
        label_weight=None if cells.label_weight is None else take(cells.label_weight),
    )
    if not (score[1:] == score[:-1]).any():
        return entries
    return replace(entries.pooled(run_starts(score)), is_pooled=cells.on_grid)
