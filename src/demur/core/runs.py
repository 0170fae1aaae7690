"""Sums and searches within each run of one long array, for all the runs at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from demur.core.arithmetic import Array, floats, is_exact, total
from demur.core.matrix import chunks


@dataclass(frozen=True)
class Runs:
    """Run r has the entries from `edges[r]` up to `edges[r + 1]`, along the last axis.

    No run is empty, and no run's result depends on another's entries. Fractions come in one run.
    """

    edges: Array

    @classmethod
    def of(cls, lengths: Iterable[int]) -> "Runs":
        return cls(np.cumsum([0, *lengths]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def firsts(self) -> Array:
        return self.edges[:-1]

    @cached_property
    def lasts(self) -> Array:
        return self.edges[1:] - 1

    @cached_property
    def lengths(self) -> Array:
        return self.edges[1:] - self.edges[:-1]

    @cached_property
    def places(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.edges.tolist())]

    def split(self, values: Array) -> Iterator[Array]:
        return (values[..., place] for place in self.places)

    def spread(self, of_each: Array) -> Array:
        """Each run's value at its entries. One run's is left to broadcast."""
        return of_each if len(self) == 1 else of_each.repeat(self.lengths, axis=-1)

    def sums(self, values: Array) -> Array:
        if is_exact(values):
            found = [total(row) for row in values.reshape(-1, values.shape[-1])]
            return np.array(found, dtype=object).reshape(*values.shape[:-1], 1)
        if len(self) == 1:
            whole: Array = values.sum(axis=-1, keepdims=True)
            return whole
        return np.add.reduceat(values, self.firsts, axis=-1)

    def dots(self, first: Array, second: Array) -> Array:
        """The sums of the products. One long run's are never stored."""
        if len(self) > 1 or is_exact(first) or is_exact(second):
            return self.sums(first * second)
        return floats(np.einsum("...i,...i->...", first, second))[..., None]

    def moments(self, weight: Array, values: Array) -> Array:
        """Σ w, Σ wx and Σ wx² of floats. One long run's products are made a chunk at a time."""
        found = np.zeros((3, *values.shape[:-1], len(self)))
        for part in chunks(values.shape[-1], 4) if len(self) == 1 else [slice(None)]:
            own, weighted = weight[..., part], weight[..., part] * values[..., part]
            found += self.sums(own), self.sums(weighted), self.dots(weighted, values[..., part])
        return found

    def largest(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.firsts, axis=-1)

    def running(self, values: Array, *, backwards: bool = False) -> Array:
        """The sum of each entry and those before it in its run, or those after it."""
        sums, step = np.empty_like(values), -1 if backwards else 1
        for own, out in zip(self.split(values), self.split(sums), strict=True):
            np.add.accumulate(own[..., ::step], axis=-1, out=out[..., ::step])
        return sums

    def over_ranges(self, values: Array, first: Array, stop: Array) -> Array:
        """The sum from each `first` up to its `stop`, which lie in one run."""
        through = self.running(values)
        before = np.roll(through, 1)
        before[self.firsts] *= 0
        differences: Array = through[stop - 1] - before[first]
        return differences

    def starts_at(self, within: Iterable[Array]) -> Array:
        """Where each run begins, and the places `within` each, counted from its first entry."""
        is_start = np.zeros(self.edges[-1] + 1, dtype=bool)
        is_start[self.edges] = True
        for first, own in zip(self.firsts.tolist(), within, strict=True):
            is_start[first:][own] = True
        return np.flatnonzero(is_start[:-1])

    def chosen(self, is_chosen: Array) -> tuple["Runs", Array]:
        """Some of the runs, and the entries that are theirs."""
        return Runs.of(self.lengths[is_chosen].tolist()), is_chosen.repeat(self.lengths)
