"""The histograms of several slices end to end, so that a formula works on them all at once.

A small slice's figures cost almost nothing but the calls, which the slices of a stack share.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self, TypeVar

import numpy as np

from demur.core.arithmetic import Array, floats, is_exact
from demur.core.histogram import Entries, Histogram
from demur.core.runs import Runs

Found = TypeVar("Found")

# A slice with so many scores gains nothing from company, and is spared the copy.
STANDS_ALONE = 10_000
_MOST_SLICES, _MOST_ENTRIES = 256, 60_000


@dataclass(frozen=True, kw_only=True)
class Stack(Entries):
    """Slices of one tally. `runs` says whose each entry is, and `sources` has the slices as they
    were given, for what they keep beside their entries."""

    runs: Runs
    sources: Sequence[Histogram]

    @classmethod
    def of(cls, parts: Sequence[Histogram]) -> "Stack":
        def joined(name: str) -> Array:
            each = [getattr(part, name) for part in parts]
            return each[0] if len(each) == 1 else np.concatenate(each, axis=-1)

        runs = Runs.of(map(len, parts))
        arrays = parts[0].arrays(joined)
        return cls(**arrays, is_pooled=parts[0].is_pooled, runs=runs, sources=parts)

    @property
    def is_independent(self) -> bool:
        return self.sources[0].is_independent

    @cached_property
    def parts(self) -> Sequence[Histogram]:
        """Each slice by itself, with its entries as they are here."""
        return [
            replace(source, **self.taken(place), is_pooled=self.is_pooled)
            for source, place in zip(self.sources, self.runs.places, strict=True)
        ]

    @cached_property
    def outcomes(self) -> Array:
        """The weight of each slice's negatives, and of its positives."""
        return self.runs.sums(self.mass)

    @cached_property
    def total_weight(self) -> Array:
        return self.runs.sums(self.weight)

    @cached_property
    def base_rate(self) -> Array:
        negatives, positives = np.maximum(self.outcomes, 0 * self.outcomes)
        rates: Array = positives / (positives + negatives)
        return rates

    @cached_property
    def unit(self) -> Array:
        """The weight of one effective row."""
        return floats(self.runs.sums(self.weight_squares) / self.total_weight)

    def each(self, read: Callable[[Histogram], Any]) -> Array:
        """Something of each of the `sources`."""
        return np.array([read(source) for source in self.sources])

    def pooled(self, starts: Array) -> Self:
        """With the entries from each start to the next added up. Each slice's first is a start."""
        if len(starts) == len(self):
            return self
        return replace(super().pooled(starts), runs=Runs(np.searchsorted(starts, self.runs.edges)))

    def pooled_by(self, starts_of: Callable[[Histogram], Array]) -> Self:
        """The same, with the starts that each of the `sources` gives."""
        return self.pooled(self.runs.starts_at(map(starts_of, self.sources)))

    def chosen(self, is_chosen: Array) -> Self:
        """Some of the slices."""
        if is_chosen.all():
            return self
        runs, entries = self.runs.chosen(is_chosen)
        sources = [*compress(self.sources, is_chosen)]
        return replace(self, **self.taken(entries), runs=runs, sources=sources)

    def unless(
        self, instead: Sequence[Found | None], work: Callable[[Self], Iterable[Found]]
    ) -> list[Found]:
        """The `work` of each slice, unless it has a result `instead`, as when it is undefined."""
        is_open = np.array([own is None for own in instead])
        worked = iter(work(self.chosen(is_open)) if is_open.any() else ())
        return [next(worked) if own is None else own for own in instead]


def stacks(parts: Iterable[Histogram]) -> Iterator[Stack]:
    """The slices in order, in stacks that stay within the processor's cache."""
    waiting: list[Histogram] = []
    entries = 0
    for part in parts:
        is_alone = len(part) >= STANDS_ALONE or is_exact(part.mass)
        if waiting and (is_alone or len(waiting) >= _MOST_SLICES or entries >= _MOST_ENTRIES):
            yield Stack.of(waiting)
            waiting, entries = [], 0
        if is_alone:
            yield Stack.of([part])
        else:
            waiting.append(part)
            entries += len(part)
    if waiting:
        yield Stack.of(waiting)
