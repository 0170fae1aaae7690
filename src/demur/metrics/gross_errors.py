"""The search for a range of scores that is grossly off, however small its part in the gap.

A range is grossly off if its outcome rate is more than 0.10 from its mean score. So is a range
with 5% of the rows or more whose rarer outcome is over twice, or under half, as common as its
scores say: among rare events, 0.10 would pass a risk that is many times too low.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, is_exact, like, run_starts
from demur.core.histogram import Histogram
from demur.core.runs import Runs
from demur.core.stack import Stack
from demur.metrics.variance import Sample

GROSS_ERROR = Fraction(1, 10)
GROSS_FACTOR = 2
# Just under 5%, since two bands of a fortieth each may be a row short of it.
_LEAST_SHARE = Fraction(495, 10_000)
_BANDS = 40
_ROUNDING = 1e-12


@dataclass(frozen=True)
class RangeTest:
    """The range of `scores` with the most evidence, and a p-value that allows for the search."""

    p_value: float = 1.0
    scores: slice | None = None


@dataclass(frozen=True)
class _Ranges:
    """Runs of bands, each from `first` up to `stop` in the slice that is its `owner`, whose rows
    are grossly off. `edges` has where each band begins in the stack.

    `happened` and `said` are the rate and the mean score of whichever outcome came too often,
    and `allowed` is the highest rate of it that would not be gross.
    """

    bands: Stack
    edges: Array
    owner: Array
    first: Array
    stop: Array
    weight: Array
    too_many: Array
    happened: Array
    said: Array
    allowed: Array

    @classmethod
    def of(cls, stack: Stack, steps: int) -> "_Ranges":
        """The runs of bands whose rate passes its limit. Bands also split at multiples of 1/steps.

        With s the mean score of the outcome that came too often, the limit is s + 0.10; and in a
        range with 5% of the rows, min(s + 0.10, 2s, 1 − (1 − s)/2).
        """
        starts = stack.runs.starts_at(part.band_starts(_BANDS, steps) for part in stack.sources)
        bands = stack.pooled(starts)
        pairs = [_pairs(length) for length in bands.runs.lengths.tolist()]
        owner = np.arange(len(pairs)).repeat([own.shape[1] for own in pairs])
        first, stop = np.concatenate(pairs, axis=1) + bands.runs.firsts[owner]
        error, least_share = like(np.array([GROSS_ERROR, _LEAST_SHARE]), bands.weight)
        weight, hits, expected = (
            bands.runs.over_ranges(sums, first, stop)
            for sums in (bands.weight, bands.positive, bands.expected)
        )
        # A range that is lost in the rounding of the running sums cannot be judged.
        whole = stack.total_weight[owner]
        is_sound = weight > whole / 10**9
        size, too_many = np.where(is_sound, weight, whole), hits > expected
        happened = np.where(too_many, hits, weight - hits) / size
        said = np.where(too_many, expected, weight - expected) / size
        allowed = said + error
        by_factor = np.minimum(GROSS_FACTOR * said, 1 - (1 - said) / GROSS_FACTOR)
        is_large = weight >= least_share * whole
        allowed = np.where(is_large, np.minimum(allowed, by_factor), allowed)
        is_off = is_sound & (happened > allowed + (0 if is_exact(weight) else _ROUNDING))
        off, parts = np.flatnonzero(is_off), (owner, first, stop, weight, too_many)
        kept = (part[off] for part in (*parts, happened, said, allowed))
        return cls(bands, np.append(starts, len(stack)), *kept)

    def scores(self, place: int) -> slice:
        """The scores of a range, counted within its slice."""
        before = self.edges[self.bands.runs.firsts[self.owner[place]]]
        return slice(*(int(self.edges[end[place]] - before) for end in (self.first, self.stop)))


@cache
def _pairs(bands: int) -> Array:
    """The first and the stop of every run of so many bands."""
    return np.stack(np.triu_indices(bands + 1, k=1))


def grossly_off(histogram: Histogram) -> slice | None:
    """A population's range that is furthest past its limit, if any is.

    It goes by bands: among many distinct scores, a row with a hard label is always far off.
    """
    ranges = _Ranges.of(Stack.of([histogram]), steps=0)
    if not len(ranges.first):
        return None
    return ranges.scores(int((ranges.happened - ranges.allowed).argmax()))


def gross_error_tests(stack: Stack, design: Sample) -> list[tuple[RangeTest, RangeTest]]:
    """For each slice, two tests of the ranges that look grossly off: that none is, and that none
    is off at all.

    Every run of up to 60 bands gets an exact binomial test each way, with Bonferroni's correction.
    """
    ranges, found = _Ranges.of(stack, steps=20), [(RangeTest(), RangeTest())] * len(stack.runs)
    if not len(owner := ranges.owner):
        return found
    tests = ranges.bands.runs.lengths * (ranges.bands.runs.lengths + 1)
    suspects = Runs(np.append(run_starts(owner), len(owner)))
    size = design.sizes_of_ranges(ranges.bands, owner, ranges.first, ranges.stop)
    # Where the rarer outcome is lacking, the rows that did not come would have its weights.
    lacking_unit = design.units_by_outcome(stack)[1 - ranges.too_many, owner]
    is_rarer_lacking = (ranges.said > 0.5) & (lacking_unit > 0)
    fewer = np.minimum(size, ranges.weight / np.where(is_rarer_lacking, lacking_unit, 1))
    size, share = np.where(is_rarer_lacking, fewer, size), np.clip(ranges.happened, 0, 1)
    owned = [*zip(owner[suspects.firsts].tolist(), suspects.places, strict=True)]
    for own, place in () if stack.is_independent else owned:
        first, stop = (
            e[place] - ranges.bands.runs.firsts[own] for e in (ranges.first, ranges.stop)
        )
        effect = design.range_effect(ranges.bands.parts[own], first, stop)
        size[place] /= effect.at(design.alpha / tests[own])

    def against(rate: Array) -> Iterator[RangeTest]:
        tails = special.betainc(share * size, (1 - share) * size + 1, np.clip(rate, 0, 1))
        least = np.fmin.reduceat(tails, suspects.firsts)
        # Tails that underflow alike are told apart by their distance in standard errors.
        distance = np.where(tails == suspects.spread(least), (share - rate) * size**0.5, -np.inf)
        for (own, place), tail in zip(owned, least.tolist(), strict=True):
            worst = place.start + int(distance[place].argmax())
            yield RangeTest(min(int(tests[own]) * tail, 1.0), ranges.scores(worst))

    for (own, _), *both in zip(owned, against(ranges.allowed), against(ranges.said), strict=True):
        found[own] = both[0], both[1]
    return found
