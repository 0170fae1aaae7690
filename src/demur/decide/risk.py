"""The widest answer region whose error is shown to be within a target.

Each region, from the most confident rows outwards, gets an exact binomial test. The chance of a
false pass is split between a few starting regions, and a region that passes hands its share on
to the next (Wiens' fallback procedure, as in Learn then Test). That controls the family-wise
error without assuming that the error grows with the region.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from scipy import special

from demur import words
from demur.core.arithmetic import Array, floats, ranks, totals_by
from demur.core.errors import DemurError
from demur.core.predictions import Predictions
from demur.decide.abstain import ERROR_DECIMALS, Abstain, top_errors
from demur.decide.rule import FittedRule, Guarantee, assumptions
from demur.metrics.intervals import Mean

_REGIONS = 500
_MOST_GROWTH = 2**20


@dataclass(frozen=True)
class _Regions:
    """Region i answers up to `cutoff[i]`, with that error rate on that many effective rows."""

    cutoff: Array
    error: Array
    size: Array

    @classmethod
    def of(cls, rows: Predictions) -> "_Regions":
        errors, is_wrong = top_errors(rows)
        levels, place = ranks(errors)
        sums = (rows.mass * is_wrong, rows.mass, rows.squares * is_wrong, rows.squares)
        rate = Mean.of_rate(*(np.cumsum(totals_by(place, values, len(levels))) for values in sums))
        # A region ends just short of the next score seen. Given that score, the rows below it
        # are independent draws from the region, which a region ending on one of them is not.
        cutoff = np.append(np.round(levels[1:] - 10.0**-ERROR_DECIMALS, ERROR_DECIMALS), 1.0)
        return cls(cutoff, rate.value, rate.size)

    def widest_passing(self, target: float, alpha: float) -> int | None:
        reach = np.maximum.accumulate(self.size)
        starts = np.searchsorted(reach, _start_sizes(float(reach[-1]), target, alpha) * (1 - 1e-9))
        if not len(starts):
            return None
        spaced = np.searchsorted(reach, np.linspace(0, 1 - 1e-9, _REGIONS) * reach[-1])
        tested = np.unique(np.concatenate([starts, spaced, [len(reach) - 1]]))
        wrong, right = (
            self.error[tested] * self.size[tested],
            (1 - self.error[tested]) * self.size[tested],
        )
        p_values = np.where(
            right > 0, special.betaincc(wrong + 1, np.maximum(right, 1e-9), target), 1
        )
        level, widest = 0.0, None
        for region, p_value in zip(tested.tolist(), p_values, strict=True):
            level += alpha * np.count_nonzero(starts == region) / len(starts)
            level, widest = (level, region) if 0 < level >= p_value else (0.0, widest)
        return widest


def by_max_error(
    rows: Predictions, target: Fraction, alpha: float | None, *, rows_given: int
) -> FittedRule:
    """`alpha` is None for a population. `rows_given` is the user's count, before any split."""
    regions = _Regions.of(rows)
    if alpha is None:
        within = np.flatnonzero(regions.error <= float(target) + 1e-12)
        widest = int(within[-1]) if len(within) else None
    else:
        widest = regions.widest_passing(float(target), alpha)
    if widest is None:
        raise DemurError(_infeasible(regions, target, alpha, rows_given))
    guarantee = Guarantee(
        f"At most {words.setting(100 * target)}% of the answers are wrong.",
        assumptions(weighted=rows.weight is not None, population=alpha is None),
        None if alpha is None else round(1 - alpha, 12),
    )
    return FittedRule(Abstain(kind="max_error", cutoff=float(regions.cutoff[widest])), guarantee)


def _fewest_rows(target: float, level: float) -> int:
    """How many rows, none of them wrong, pass at this level."""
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


def _infeasible(regions: _Regions, target: Fraction, alpha: float | None, rows_given: int) -> str:
    opening = f"No policy was made: an error of at most {words.setting(target)} cannot be promised"
    if alpha is None:
        return f"{opening}. The least that any region has is {regions.error.min():.6g}."
    steps = (float(f"{value:.2g}") for value in np.geomspace(float(target), 0.99, 200))
    best = next(
        (r for r in steps if r > target and regions.widest_passing(r, alpha) is not None), None
    )
    offer = "Nothing can be promised from so few rows."
    if best is not None:
        offer = f"The best that these rows support is --max-error {best:g}."

    def passes(growth: float) -> bool:
        grown = replace(regions, size=regions.size * growth)
        # A few lucky rows at the top would otherwise pass for a flawless region.
        luck = regions.size < min(float(1 / target), regions.size[-1] / 2)
        return (
            replace(grown, error=np.where(luck, 1, grown.error)).widest_passing(
                float(target), alpha
            )
            is not None
        )

    growths = [
        _fewest_rows(float(target), alpha) / regions.size[-1],
        *np.geomspace(1.1, _MOST_GROWTH, 120),
    ]
    growth = next((g for g in sorted(growths) if g > 1 and passes(g)), None)
    if growth is None:
        fewest = _fewest_rows(float(target), alpha)
        advice = (
            f"It needs at least {fewest:,} confident rows with no error, but even the most "
            "confident rows here are wrong more often, so it may need a better model too."
        )
    else:
        needed = math.ceil(rows_given * growth - 1e-6)
        advice = f"At the error rates seen, it would take about {needed:,} rows."
    return f"{opening} with {100 * (1 - alpha):g}% confidence. {offer} {advice}"
