"""Picks a fixed number of rows for labelling, each with a known chance.

Within its group a row's chance is in proportion to 0.3/N + 0.7·u/Σu, where u = √(S(1 − S)). A
chance above 1 is capped, and the excess is spread over the other rows.

The draw is systematic sampling in random order (Madow, 1949). The chances are laid end to end,
and the rows under a random point and each whole step after it are picked. That gives each row its
chance exactly, and the sample its size. The order comes from the rows' keys, and every sum is of
integers, so the order in which rows arrive changes nothing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.draws import text_keys, uniform

# This share of the labels is spread evenly, against a model that is confidently wrong.
_FLOOR = 0.3
_DOUBT_UNITS = 2**32
_STEP = 2**40
_BUCKETS = 2**20

ROW_TYPE = np.dtype([("key", "u8"), ("doubt", "u4"), ("group", "u2")])


def records(keys: Array, probability: Array | None, group: Array) -> Array:
    """All that picking needs of each row. With no probabilities, a group's rows are all alike."""
    rows = np.zeros(len(keys), ROW_TYPE)
    rows["key"], rows["group"] = keys, group
    if probability is not None:
        rows["doubt"] = np.rint(np.sqrt(probability * (1 - probability)) * _DOUBT_UNITS)
    return rows


@dataclass(frozen=True)
class Picked:
    """The picked rows' positions, keys and chances, in a random order; and by group, the number of
    rows (`sizes`) and of those picked (`counts`)."""

    positions: Array
    keys: Array
    chances: Array
    sizes: Array
    counts: Array


@dataclass(frozen=True)
class _Chances:
    """In each group, a row's chance is `base` + `slope` × its doubt, or 1 if that is more."""

    base: Array
    slope: Array

    def of(self, rows: Array) -> Array:
        group = rows["group"]
        return floats(np.minimum(self.base[group] + self.slope[group] * rows["doubt"], 1))


def pick(blocks: Iterable[Array], groups: Sequence[str], size: int, seed: int) -> Picked:
    """Picks `size` rows, as evenly over the groups as their sizes allow.

    `blocks` gives the `records`, and is gone through several times.
    """
    sizes, doubts = _totals(blocks, len(groups), None)
    counts = _shares(sizes, uniform(text_keys(groups), seed, "spare labels"), size)
    chances, certain = _capped(blocks, sizes, doubts, counts)
    starts = (uniform(text_keys(groups), seed, "first point") * _STEP).astype(np.int64)
    positions, rows = _systematic(blocks, chances, counts - certain, starts, seed)
    order = np.argsort(uniform(rows["key"], seed, "listing"))
    return Picked(positions[order], rows["key"][order], chances.of(rows)[order], sizes, counts)


def _totals(blocks: Iterable[Array], groups: int, chances: _Chances | None) -> tuple[Array, Array]:
    """Each group's rows and their doubt, without the rows that `chances` make certain."""
    sizes, doubts = np.zeros((2, groups), np.int64)
    for block in blocks:
        rows = block if chances is None else block[chances.of(block) < 1]
        sizes += np.bincount(rows["group"], minlength=groups)
        np.add.at(doubts, rows["group"], rows["doubt"].astype(np.int64))
    return sizes, doubts


def _shares(sizes: Array, lots: Array, size: int) -> Array:
    """Equal shares, but for groups with fewer rows than that. Lots settle who gets one more."""
    counts, left = np.zeros_like(sizes), size
    for done, group in enumerate(np.lexsort((lots, sizes)).tolist()):
        counts[group] = min(sizes[group], left // (len(sizes) - done))
        left -= counts[group]
    return counts


def _capped(
    blocks: Iterable[Array], sizes: Array, doubts: Array, counts: Array
) -> tuple[_Chances, Array]:
    """Chances that add up to each group's count, and how many of its rows are certain."""
    base, slope = _FLOOR / sizes, (1 - _FLOOR) / np.maximum(doubts, 1)
    scale = np.where(counts == sizes, 2 / base, 0)
    free, free_doubts = sizes, doubts
    while True:
        mass = base * free + slope * free_doubts
        wanted = np.divide(counts - (sizes - free), mass, out=np.zeros(len(mass)), where=mass > 0)
        scale = np.maximum(scale, wanted)
        chances, before = _Chances(scale * base, scale * slope), free
        free, free_doubts = _totals(blocks, len(sizes), chances)
        if (free == before).all():
            return chances, sizes - free


def _systematic(
    blocks: Iterable[Array], chances: _Chances, counts: Array, starts: Array, seed: int
) -> tuple[Array, Array]:
    """The positions and records of the certain rows, and of `counts` others in each group.

    The random order is cut into buckets. Their totals show which hold a point, and only the rows
    of those are kept and sorted.
    """
    width = max(_BUCKETS // len(counts), 1)

    def laid_out(rows: Array) -> tuple[Array, Array, Array]:
        """Each row's place in the order, its bucket, and its length, which is 0 if certain."""
        chance, place = chances.of(rows), uniform(rows["key"], seed, "order")
        bucket = rows["group"].astype(np.int64) * width + (place * width).astype(np.int64)
        # Rounding up makes sure that the last point falls on a row.
        return place, bucket, np.where(chance < 1, (chance * _STEP).astype(np.int64) + 1, 0)

    totals = np.zeros(len(counts) * width, np.int64)
    for block in blocks:
        np.add.at(totals, *laid_out(block)[1:])
    ends = np.cumsum(totals)
    step = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    points = np.repeat((ends - totals)[::width] + starts, counts) + step * _STEP
    holder = np.searchsorted(ends, points, side="right")
    has_point = np.zeros(len(totals), bool)
    has_point[holder] = True

    kept, done = [], 0
    for block in blocks:
        _, bucket, length = laid_out(block)
        at = np.flatnonzero(has_point[bucket] | (length == 0))
        kept.append((done + at, block[at]))
        done += len(block)
    positions, rows = (np.concatenate(parts) for parts in zip(*kept, strict=True))
    place, bucket, length = laid_out(rows)
    order = np.lexsort((place, bucket))
    skipped = np.cumsum(totals * ~has_point)
    hit = order[np.searchsorted(np.cumsum(length[order]), points - skipped[holder], side="right")]
    chosen = np.concatenate([hit, np.flatnonzero(length == 0)])
    return positions[chosen], rows[chosen]
