"""The goal of `--min-precision`: the lowest threshold whose precision is shown to be enough.

Precision need not fall with the threshold, so the regions above each are tested as in regions.py.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from demur import words
from demur.core.arithmetic import Array, floats, ranks
from demur.core.errors import DemurError
from demur.decide.evidence import ErrorRates
from demur.decide.goal import Promise, RankingGoal, RuleRows, check_each_has_rows, named_cases
from demur.decide.per_group import Group, columns_only, scope
from demur.decide.regions import Regions, fewest_rows, looser_ceilings
from demur.decide.rule import FittedRule
from demur.decide.thresholds import Thresholds, just_above, just_below
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class MinPrecision(RankingGoal):
    """Selects as many rows as leaves a share `precision` of them positive."""

    precision: Fraction

    examples = ({"min_precision": 0.7}, {"min_precision": 0.6, "per": "g"})

    @classmethod
    def parse(cls, *, min_precision: Numeric, per: object = None) -> Self:
        precision = proportion("--min-precision", min_precision, ends=False)
        return cls(precision, columns=columns_only(per, "--min-precision"))

    @property
    def promises(self) -> tuple[Promise, ...]:
        return (Promise("ppv", "precision", self.precision),)

    def fit(self, given: RuleRows) -> FittedRule:
        found = precision_thresholds(given, self.columns, self.precision, given.alpha)
        pairs = {group: (own.lowest, own.lowest) for group, own in found.items()}
        level = float(self.precision)
        rule = Thresholds.of("min_precision", self.columns, pairs, min_precision=level)
        share = words.setting(100 * self.precision)
        claim = f"At least {share}% of the selected rows are events{scope(self.columns)}."
        return FittedRule(rule, given.guarantee(claim, given.confidence))


@dataclass(frozen=True)
class Passed:
    """The distinct `scores` from the highest, and the `places` from which one may select."""

    scores: Array
    places: Array

    @property
    def lowest(self) -> float:
        return self._threshold(self.places[-1])

    def nearest_below(self, limit: float) -> float:
        """The highest threshold that takes in every score from the limit, or else the lowest."""
        enough = self.places[self.places >= np.count_nonzero(self.scores >= limit) - 1]
        return self._threshold(enough[0]) if len(enough) else self.lowest

    def _threshold(self, place: int) -> float:
        # A region ends just short of the next score seen. Given that score, the rows above it
        # are independent draws from the region, which a region ending on one of them is not.
        if place + 1 < len(self.scores):
            return just_above(self.scores[place + 1], self.scores)
        return just_below(self.scores[place], self.scores)


def precision_thresholds(
    given: RuleRows, columns: tuple[str, ...], precision: Fraction, alpha: float | None
) -> dict[Group, Passed]:
    """What passes in each group, with `alpha` shared between them; and overall, as the group ()."""
    if (given.rows.outcome == 1).all():
        raise DemurError(
            "No policy was made: every row here is a positive, so any threshold seems precise. "
            "Add the negatives, and check --positive and --where."
        )
    parts, ceiling = given.by_group(columns), float(1 - precision)
    level = alpha and alpha / len(parts)
    opening = f"a precision of {words.setting(precision)}"
    check_each_has_rows(given, parts, opening, fewest_rows(ceiling, level or 1.0))
    regions, found = {}, {}
    for group, part in parts.items():
        scores, regions[group] = _regions(part, given)
        found[group] = Passed(scores, regions[group].passing(ceiling, level))
    if short := [group for group in parts if not len(found[group].places)]:
        raise DemurError(_refusal(given, parts, regions, short, precision, level))
    if columns:
        scores, everyone = _regions(given, given)
        overall = Passed(scores, everyone.passing(ceiling, alpha))
        strictest = max(found.values(), key=lambda own: own.lowest)
        found[()] = overall if len(overall.places) else strictest
    return found


def _regions(part: RuleRows, whole: RuleRows) -> tuple[Array, Regions]:
    """The distinct scores from the highest, and the share of negatives from each upwards."""
    falling, place = ranks(-floats(part.rows.score))
    # A false alarm could have been any row down to the next score, of any label or group.
    ends = np.append(falling[1:], falling[-1])
    heaviest = whole.heaviest_up_to(ends, outcome=0, sign=-1)
    error = ErrorRates.of_regions(part.rows, part.rows.outcome == 0, place, heaviest)
    return -falling, Regions(error, is_rare=True)


def _refusal(
    given: RuleRows,
    parts: Mapping[Group, RuleRows],
    regions: Mapping[Group, Regions],
    short: list[Group],
    precision: Fraction,
    alpha: float | None,
) -> str:
    """Who falls short, the rows that it would take, and the precision that these do support."""
    opening = f"No policy was made: a precision of {words.setting(precision)} cannot be promised"
    if alpha is None:
        most = {g: f"at best a precision of {1 - regions[g].error.value.min():.6g}" for g in short}
        return f"{opening}. {named_cases(short, most.__getitem__)}"
    ceiling, share = float(1 - precision), given.rows_given / given.rows.total_count

    def case(group: Group) -> str:
        rows, growth = parts[group].rows, regions[group].growth_needed(ceiling, alpha)
        size, positives = share * rows.total_count, share * float(rows.counts @ rows.outcome)
        held = f"{words.counted(size, 'row')} with {words.counted(positives, 'positive')}"
        if growth is None:
            return (
                f"{held}, where it takes at least {fewest_rows(ceiling, alpha):,} positives above "
                "every negative, and here even the highest scores are negatives too often, so it "
                "may need a better model too"
            )
        needed = [math.ceil(count * growth - 1e-6) for count in (size, positives)]
        wanted = f"{needed[0]:,} rows with {words.counted(needed[1], 'positive')}"
        return f"{held}, where at the rates seen it takes about {wanted}"

    def passes(looser: float) -> bool:
        return all(len(regions[g].passing(looser, alpha)) for g in (*short, *regions))

    best = next(filter(passes, looser_ceilings(ceiling)), None)
    offer = "No precision can be promised from these rows."
    if best is not None:
        offer = f"The best that these rows support is --min-precision {1 - best:.6g}."
    advice = [named_cases(short, case), offer, *given.why_few(len(parts))]
    return f"{opening} with {100 * (given.confidence or 0):g}% confidence. {' '.join(advice)}"
