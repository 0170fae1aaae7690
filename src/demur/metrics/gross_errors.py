"""The search for a range of scores that is grossly off, however small its part in the gap.

A range is grossly off if its outcome rate is more than 0.10 from its mean score. So is a range
with 5% of the rows or more whose rarer outcome is over twice, or under half, as common as its
scores say: among rare events, 0.10 would pass a risk that is many times too low.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, is_exact, like
from demur.core.histogram import Histogram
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
    """Runs of bands, each from `first` up to `stop`, whose rows are grossly off.

    `happened` and `said` are the rate and the mean score of whichever outcome came too often,
    and `allowed` is the highest rate of it that would not be gross.
    """

    bands: Histogram
    edges: Array
    first: Array
    stop: Array
    weight: Array
    too_many: Array
    happened: Array
    said: Array
    allowed: Array

    @classmethod
    def of(cls, histogram: Histogram, starts: Array) -> "_Ranges":
        """The runs of the bands that begin at `starts` whose rate passes its limit.

        With s the mean score of the outcome that came too often, the limit is s + 0.10; and in a
        range with 5% of the rows, min(s + 0.10, 2s, 1 − (1 − s)/2).
        """
        bands = histogram.pooled(starts)
        whole, error, least_share = like(
            np.array([histogram.total_weight, GROSS_ERROR, _LEAST_SHARE]), bands.weight
        )
        first, stop = np.triu_indices(len(bands) + 1, k=1)
        weight, hits, expected = (
            bands.over_ranges(sums, first, stop)
            for sums in (bands.weight, bands.positive, bands.expected)
        )
        # A range that is lost in the rounding of the running sums cannot be judged.
        is_sound = weight > whole / 10**9
        size, too_many = np.where(is_sound, weight, whole), hits > expected
        happened = np.where(too_many, hits, weight - hits) / size
        said = np.where(too_many, expected, weight - expected) / size
        allowed = said + error
        by_factor = np.minimum(GROSS_FACTOR * said, 1 - (1 - said) / GROSS_FACTOR)
        is_large = weight >= least_share * whole
        allowed = np.where(is_large, np.minimum(allowed, by_factor), allowed)
        is_off = is_sound & (happened > allowed + (0 if is_exact(weight) else _ROUNDING))
        parts = (first, stop, weight, too_many, happened, said, allowed)
        return cls(bands, np.append(starts, len(histogram)), *(part[is_off] for part in parts))

    def scores(self, place: int) -> slice:
        return slice(int(self.edges[self.first[place]]), int(self.edges[self.stop[place]]))


def grossly_off(histogram: Histogram) -> slice | None:
    """A population's range that is furthest past its limit, if any is.

    It goes by bands: among many distinct scores, a row with a hard label is always far off.
    """
    ranges = _Ranges.of(histogram, histogram.band_starts(_BANDS))
    if not len(ranges.first):
        return None
    return ranges.scores(int((ranges.happened - ranges.allowed).argmax()))


def gross_error_tests(histogram: Histogram, design: Sample) -> tuple[RangeTest, RangeTest]:
    """Two tests of the ranges that look grossly off: that none is, and that none is off at all.

    Every run of up to 60 bands gets an exact binomial test each way, with Bonferroni's correction.
    """
    ranges = _Ranges.of(histogram, histogram.band_starts(_BANDS, steps=20))
    if not len(ranges.first):
        return RangeTest(), RangeTest()
    size = design.rates_of_ranges(ranges.bands, ranges.first, ranges.stop).size
    # Where the rarer outcome is lacking, the rows that did not come would have its weights.
    lacking_unit = np.where(ranges.too_many, *design.units_by_outcome(histogram))
    is_rarer_lacking = (ranges.said > 0.5) & (lacking_unit > 0)
    fewer = np.minimum(size, ranges.weight / np.where(is_rarer_lacking, lacking_unit, 1))
    size, share = np.where(is_rarer_lacking, fewer, size), np.clip(ranges.happened, 0, 1)
    tests = len(ranges.bands) * (len(ranges.bands) + 1)
    size = size / design.range_effect(ranges.bands, ranges.first, ranges.stop).at(
        design.alpha / tests
    )

    def against(rate: Array) -> RangeTest:
        tails = special.betainc(share * size, (1 - share) * size + 1, np.clip(rate, 0, 1))
        # Tails that underflow alike are told apart by their distance in standard errors.
        worst = int(np.lexsort([-(share - rate) * np.sqrt(size), tails])[0])
        return RangeTest(min(tests * float(tails[worst]), 1.0), ranges.scores(worst))

    return against(ranges.allowed), against(ranges.said)
