"""Sums for each cluster, or for each replicate of clusters: what a jackknife needs of the rows.

A cluster is known by the hash of its id. While the clusters are few, each is a replicate of its
own. Past that, the hash's leading bits put it in one of 128. Merging never lowers their number, so
the result does not depend on row order or batch size.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from demur.core.arithmetic import Array, compact, floats, ranks, run_starts, totals_by

EXACT_CLUSTERS = 1024
_REPLICATE_BITS = 7
COUNTED_CLUSTERS = 2**20


@dataclass(frozen=True)
class ClusterSizes:
    """The rows in each of the clusters whose hashes are lowest, of which it keeps a million."""

    keys: Array
    rows: Array

    @classmethod
    def of(cls, keys: Array, count: Array | None) -> "ClusterSizes":
        """From each row's key, and the number of rows that it stands for."""
        if count is None:
            keys = np.sort(keys)
            starts = run_starts(keys)
            rows = floats(np.diff(starts, append=len(keys)))
        else:
            # The stable sort is the one that gains from parts that are in order already.
            order = np.argsort(keys, kind="stable")
            keys = keys[order]
            starts = run_starts(keys)
            rows = np.add.reduceat(floats(count)[order], starts)
        return cls(keys[starts[:COUNTED_CLUSTERS]], rows[:COUNTED_CLUSTERS].copy())

    @property
    def is_complete(self) -> bool:
        return len(self.keys) < COUNTED_CLUSTERS

    @property
    def count(self) -> int:
        """The number of clusters. Past a million it is estimated from how low the kept hashes are,
        with a standard error of 0.1% (Bar-Yossef and others, 2002)."""
        if self.is_complete:
            return len(self.keys)
        return round((len(self.keys) - 1) * 2.0**64 / float(self.keys[-1]))

    @cached_property
    def largest(self) -> float:
        """The most rows that a cluster may have."""
        return float(self.rows.max()) if self.is_complete else math.inf

    @cached_property
    def typical(self) -> float:
        """Σn² / Σn: the size of the average row's cluster."""
        return float((self.rows**2).sum() / self.rows.sum())


@dataclass(frozen=True)
class Replicates:
    """One entry for each group, replicate and band of scores, once pooled.

    `key` is the cluster's hash, or where they are `folded` the replicate's number. `score` names
    the band. `mass` and `score_mass` are as in `Cells`, and `losses` has weighted sums by name.
    """

    group: Array
    key: Array
    score: Array
    mass: Array
    score_mass: Array
    losses: Mapping[str, Array]
    sizes: ClusterSizes
    folded: bool = False

    def __len__(self) -> int:
        return len(self.group)

    @cached_property
    def numbered(self) -> tuple[Array, Array]:
        """The keys that there can be, and each entry's place among them."""
        if self.folded:
            return np.arange(2**_REPLICATE_BITS, dtype=np.uint64), self.key.astype(np.intp)
        keys = np.unique(self.key)
        return keys, np.searchsorted(keys, self.key)

    def fold(self) -> "Replicates":
        if self.folded:
            return self
        return replace(self, key=self.key >> np.uint64(64 - _REPLICATE_BITS), folded=True)

    def taken(self, chosen: Array) -> "Replicates":
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        losses = {name: sums[chosen] for name, sums in self.losses.items()}
        taken = {name: values.take(chosen, axis=-1) for name, values in arrays.items()}
        return replace(self, **taken, losses=losses)  # type: ignore[arg-type]

    def pooled(self, bands: tuple[Array, Array] | None = None) -> "Replicates":
        """With equal entries added up. `bands` has some bands' names, and each entry's place."""
        own = self.fold() if len(self.sizes.keys) > EXACT_CLUSTERS else self
        names, band = bands or ranks(own.score)
        used, band = compact(band, len(names))
        keys, replicate = own.numbered
        cell = (own.group.astype(np.int64) * len(keys) + replicate) * len(used) + band
        cells, index = compact(cell, (int(own.group.max()) + 1) * len(keys) * len(used))
        pair, band = np.divmod(cells, len(used))
        return replace(
            own,
            group=(pair // len(keys)).astype(np.int32),
            key=keys[pair % len(keys)],
            score=names[used][band],
            mass=totals_by(index, own.mass, len(cells)),
            score_mass=totals_by(index, own.score_mass, len(cells)),
            losses={name: totals_by(index, sums, len(cells)) for name, sums in own.losses.items()},
        )


def joined_replicates(parts: Sequence[Replicates], sizes: ClusterSizes | None = None) -> Replicates:
    """All the entries of parts that number their groups alike, not pooled.

    `sizes` is for parts that are about the same rows.
    """
    folded = any(part.folded for part in parts)
    parts = [part.fold() for part in parts] if folded else parts
    keys, rows = (np.concatenate([getattr(p.sizes, n) for p in parts]) for n in ("keys", "rows"))
    return Replicates(
        group=np.concatenate([part.group for part in parts]),
        key=np.concatenate([part.key for part in parts]),
        score=np.concatenate([part.score for part in parts]),
        mass=np.hstack([part.mass for part in parts]),
        score_mass=np.hstack([part.score_mass for part in parts]),
        losses={n: np.concatenate([part.losses[n] for part in parts]) for n in parts[0].losses},
        sizes=sizes or ClusterSizes.of(keys, rows),
        folded=folded,
    )


@dataclass(frozen=True)
class SliceReplicates:
    """One slice's replicates, as dense tables by outcome, replicate and band of scores.

    `numbers` has their places among the `total` that the whole tally has.
    """

    mass: Array
    expected: Array
    losses: Mapping[str, Array]
    numbers: Array
    total: int
    sizes: ClusterSizes
    folded: bool

    @classmethod
    def of(cls, whole: Replicates, chosen: Array | slice) -> "SliceReplicates":
        """From the `chosen` entries."""
        keys, replicate = whole.numbered
        numbers, replicate = compact(replicate[chosen], len(keys))
        scores, band = ranks(whole.score[chosen])
        index, shape = replicate * len(scores) + band, (len(numbers), len(scores))
        mass = totals_by(index, whole.mass[:, chosen], math.prod(shape)).reshape(2, *shape)
        expected = totals_by(index, whole.score_mass[:, chosen].sum(axis=0), math.prod(shape))
        losses = {n: totals_by(replicate, v[chosen], shape[0]) for n, v in whole.losses.items()}
        return cls(
            mass, expected.reshape(shape), losses, numbers, len(keys), whole.sizes, whole.folded
        )

    @cached_property
    def weight(self) -> Array:
        weight: Array = self.mass.sum(axis=0)
        return weight

    @cached_property
    def edges(self) -> Array:
        """The weight of the rows below each band, and then of all."""
        return np.append(0, np.cumsum(self.weight.sum(axis=0)))

    def negated(self) -> "SliceReplicates":
        return replace(self, mass=self.mass[..., ::-1], expected=-self.expected[:, ::-1])
