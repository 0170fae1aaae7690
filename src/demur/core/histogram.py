"""One slice of a tally: its distinct scores, in order, with the mass of each outcome."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from demur.core.arithmetic import Array, Number, floats, is_exact, run_starts, total
from demur.core.cells import Cells
from demur.core.replicates import SliceReplicates

_ARRAYS = ("score", "mass", "score_mass", "heaviest", "label_noise", "label_weight")


@dataclass(frozen=True, kw_only=True)
class Entries:
    """Sums by score. The arrays mean what they do in `Cells`, but all the sums are filled in.

    Only a sampling design reads `squares`, what is made of them, and the last three fields. Here
    `label_noise` is of both outcomes, and `label_weight` is the most that a label at each score
    could have weighed.
    """

    score: Array
    mass: Array
    squares: Array
    score_mass: Array
    is_pooled: bool
    heaviest: Array | None = None
    label_noise: Array | None = None
    label_weight: Any = None

    def __len__(self) -> int:
        return len(self.score)

    @property
    def is_unweighted(self) -> bool:
        return self.squares is self.mass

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

    def arrays(self, made: Callable[[str], Array]) -> dict[str, Any]:
        """For each array that is here, what is `made` for its name."""
        found = {name: made(name) for name in _ARRAYS if getattr(self, name) is not None}
        return found | {"squares": found["mass"] if self.is_unweighted else made("squares")}

    def taken(self, entries: slice | Array) -> dict[str, Any]:
        """The arrays, at some of the entries."""
        return self.arrays(lambda name: getattr(self, name)[..., entries])

    def pooled(self, starts: Array) -> Self:
        """With each run of scores, from one start to the next, added up under its lowest."""
        if len(starts) == len(self):
            return self

        def reduced(name: str) -> Array:
            if name == "score":
                return self.score[starts]
            how = np.maximum if name in ("heaviest", "label_weight") else np.add
            return how.reduceat(getattr(self, name), starts, axis=-1)

        return replace(self, **self.arrays(reduced), is_pooled=True)


@dataclass(frozen=True, kw_only=True)
class Histogram(Entries):
    """The sums of one slice, in order of score."""

    totals: Mapping[str, Number]
    heaviest_of_any_slice: float = 1.0
    replicates: SliceReplicates | None = None

    @property
    def is_independent(self) -> bool:
        """Whether the rows are independent, and each outcome is known."""
        return self.label_noise is None and self.replicates is None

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

    def negated(self) -> "Histogram":
        """With the sign of every score turned, so that the lowest becomes the highest."""
        turned = self.taken(slice(None, None, -1))
        turned |= {name: -turned[name] for name in ("score", "score_mass")}
        return replace(self, **turned, replicates=self.replicates and self.replicates.negated())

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
