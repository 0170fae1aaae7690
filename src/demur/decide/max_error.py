"""The goal of `--max-error`: the widest answer region whose error is shown to be within it.

Each region, from the most confident rows outwards, gets a test, which with equal weights is the
exact binomial one. The chance of a false pass is split between a few starting regions, and a
region that passes hands its share on to the next (Wiens' fallback procedure, as in Learn then
Test). That controls the family-wise error without assuming that the error grows with the region.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Self

import numpy as np

from demur import words
from demur.core.arithmetic import Array, floats, ranks, totals_by
from demur.core.errors import DemurError
from demur.decide.abstain import ERROR_DECIMALS, Abstain, top_errors
from demur.decide.goal import Goal, RuleRows
from demur.decide.rule import FittedRule
from demur.options import Numeric, proportion

_REFUSAL = "No policy was made: an error of at most {} cannot be promised"
if TYPE_CHECKING:
    from demur.metrics.intervals import WeightedRate

_REGIONS = 500
_MOST_GROWTH = 2**20


@dataclass(frozen=True)
class MaxError(Goal):
    """Answers as widely as keeps the error among the answers within the `target`."""

    target: Fraction

    rule = Abstain
    needs_own_rows = True
    works_on_sums = False
    # On fewer rows it would be another, narrower rule.
    refitted_on_folds = False
    examples = ({"max_error": 0.35},)

    @classmethod
    def parse(cls, *, max_error: Numeric) -> Self:
        return cls(proportion("--max-error", max_error, ends=False))

    def fit(self, given: RuleRows) -> FittedRule:
        from demur.metrics.variance import Sample

        rows, design, target = given.rows, given.design, self.target
        refusal = _REFUSAL.format(words.setting(target))
        errors, is_wrong = top_errors(rows)
        levels, place = ranks(errors)
        if isinstance(design, Sample):
            rate = design.running_rates(rows, is_wrong, place, len(levels))
            regions, confidence = _Regions(rate), round(1 - design.alpha, 12)
            widest = regions.widest_passing(float(target), design.alpha)
            if widest is None:
                advice = _advice(regions, target, design.alpha, given.rows_given)
                raise DemurError(f"{refusal} with {100 * confidence:g}% confidence. {advice}")
        else:
            sums = totals_by(place, np.stack([rows.mass * is_wrong, rows.mass]), len(levels))
            error = np.divide(*np.cumsum(sums, axis=1))
            within = np.flatnonzero(error <= float(target) + 1e-12)
            if not len(within):
                raise DemurError(f"{refusal}. The least that any region has is {error.min():.6g}.")
            widest, confidence = int(within[-1]), None
        # A region ends just short of the next score seen. Given that score, the rows below it
        # are independent draws from the region, which a region ending on one of them is not.
        cutoffs = np.append(np.round(levels[1:] - 10.0**-ERROR_DECIMALS, ERROR_DECIMALS), 1.0)
        rule = Abstain(kind="max_error", cutoff=float(cutoffs[widest]))
        claim = f"At most {words.setting(100 * target)}% of the answers are wrong."
        return FittedRule(rule, given.guarantee(claim, confidence))


@dataclass(frozen=True)
class _Regions:
    """The regions from the narrowest, with the `error` rate of each.

    Under weights, each is allowed one more wrong row as heavy as any, so its `size` is counted in
    that weight. `is_void` marks regions that may not pass.
    """

    error: "WeightedRate"
    is_void: Array | bool = False

    @property
    def size(self) -> Array:
        return floats(self.error.hits + self.error.misses)

    def widest_passing(self, target: float, alpha: float) -> int | None:
        """The last region that passes.

        With equal weights its p-value is P(Binomial(size, target) ≤ its errors).
        """
        reach = self.size
        starts = np.searchsorted(reach, _start_sizes(float(reach[-1]), target, alpha) * (1 - 1e-9))
        if not len(starts):
            return None
        spaced = np.searchsorted(reach, np.linspace(0, 1 - 1e-9, _REGIONS) * reach[-1])
        tested = np.unique(np.concatenate([starts, spaced, [len(reach) - 1]]))
        right = self.error.with_sums(lambda sums: sums[tested]).opposite
        is_void = np.broadcast_to(self.is_void, reach.shape)[tested]
        p_values = np.where(is_void, 1, right.p_value_above(1 - target))
        level, widest = 0.0, None
        for region, p_value in zip(tested.tolist(), p_values, strict=True):
            level += alpha * np.count_nonzero(starts == region) / len(starts)
            level, widest = (level, region) if 0 < level >= p_value else (0.0, widest)
        return widest


def _fewest_rows(target: float, level: float) -> int:
    """How many rows, none of them wrong, pass at this level: ⌈ln level / ln(1 − target)⌉."""
    return math.ceil(math.log(level) / math.log1p(-target))


def _start_sizes(most: float, target: float, alpha: float) -> Array:
    """Sizes that about double, from the smallest that could pass. They ignore the labels."""
    count = 0
    while _fewest_rows(target, alpha / (count + 1)) * 2**count <= most * (1 + 1e-9):
        count += 1
    if not count:
        return np.empty(0)
    sizes = np.geomspace(_fewest_rows(target, alpha / count), most, count + 1)[:-1]
    return floats(np.minimum(sizes, most))


def _advice(regions: _Regions, target: Fraction, alpha: float, rows_given: int) -> str:
    """What these rows do support, and how many the target would take."""
    steps = (float(f"{value:.2g}") for value in np.geomspace(float(target), 0.99, 200))
    best = next(
        (r for r in steps if r > target and regions.widest_passing(r, alpha) is not None), None
    )
    offer = "Nothing can be promised from so few rows."
    if best is not None:
        offer = f"The best that these rows support is --max-error {best:g}."

    def passes(growth: float) -> bool:
        # A few lucky rows at the top would otherwise pass for a flawless region.
        luck = regions.size < min(float(1 / target), regions.size[-1] / 2)
        grown = _Regions(regions.error.with_sums(lambda sums: sums * growth), is_void=luck)
        return grown.widest_passing(float(target), alpha) is not None

    fewest = _fewest_rows(float(target), alpha)
    growths = [fewest / regions.size[-1], *np.geomspace(1.1, _MOST_GROWTH, 120)]
    growth = next((g for g in sorted(growths) if g > 1 and passes(g)), None)
    if growth is None:
        advice = (
            f"It needs at least {fewest:,} confident rows with no error, but even the most "
            "confident rows here are wrong more often, so it may need a better model too."
        )
    else:
        needed = math.ceil(rows_given * growth - 1e-6)
        advice = f"At the error rates seen, it would take about {needed:,} rows."
    return f"{offer} {advice}"
