"""The goal of `--max-error`: the widest answer region whose error is shown to be within it.

The regions run from the most confident rows outwards, and are tested as in regions.py.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from demur import words
from demur.core.arithmetic import Array, ranks
from demur.core.errors import DemurError
from demur.core.predictions import Kind
from demur.decide.abstain import ERROR_DECIMALS, Abstain, top_errors
from demur.decide.evidence import ErrorRates
from demur.decide.goal import (
    HALF,
    Goal,
    Promise,
    RuleRows,
    check_each_has_rows,
    check_threshold,
    moved_threshold,
    named_cases,
)
from demur.decide.per_group import Group, columns_only, scope
from demur.decide.regions import Regions, fewest_rows, looser_ceilings
from demur.decide.rule import FittedRule, Rule
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class MaxError(Goal):
    """Answers as widely as keeps the error among the answers within the `target`."""

    target: Fraction
    threshold: Fraction = HALF

    rule = Abstain
    needs_own_rows = True
    works_on_sums = False
    # On fewer rows it would be another, narrower rule.
    refitted_on_folds = False
    takes_top_labels = True
    examples = ({"max_error": 0.35}, {"max_error": 0.4, "threshold": 0.4, "per": "g"})

    @classmethod
    def parse(cls, *, max_error: Numeric, threshold: Numeric = HALF, per: object = None) -> Self:
        return cls(
            proportion("--max-error", max_error, ends=False),
            moved_threshold(threshold),
            columns=columns_only(per, "--max-error"),
        )

    def check(self, kind: Kind, by: Sequence[str]) -> None:
        check_threshold(self.threshold, kind)

    @property
    def promises(self) -> tuple[Promise, ...]:
        return (Promise("selective_risk", "error among answers", self.target, is_ceiling=True),)

    @property
    def levels(self) -> dict[str, float]:
        return {"max_error": float(self.target)}

    @property
    def spares_rows(self) -> bool:
        """A threshold stands for costs, which mean nothing on a score that is off."""
        return self.threshold == HALF

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        return given.resampled() + super().cautions(rule, given)

    def fit(self, given: RuleRows) -> FittedRule:
        parts, target = given.by_group(self.columns), float(self.target)
        alpha = given.alpha and given.alpha / len(parts)
        goal = f"an error of at most {words.setting(self.target)}"
        check_each_has_rows(given, parts, goal, fewest_rows(target, alpha or 1.0))
        regions, cutoffs = {}, {}
        for group, part in parts.items():
            ends, regions[group] = self._regions(part, given)
            if len(passed := regions[group].passing(target, alpha)):
                cutoffs[group] = float(ends[passed[-1]])
        if short := [group for group in parts if group not in cutoffs]:
            raise DemurError(self._refusal(given, parts, regions, short, alpha))
        if self.columns:
            ends, everyone = self._regions(given, given)
            passed = everyone.passing(target, given.alpha)
            cutoffs[()] = float(ends[passed[-1]]) if len(passed) else min(cutoffs.values())
        rule = Abstain.of("max_error", float(self.threshold), self.columns, cutoffs)
        share = words.setting(100 * self.target)
        claim = f"At most {share}% of the answers are wrong{scope(self.columns)}."
        return FittedRule(rule, given.guarantee(claim, given.confidence))

    def _regions(self, part: RuleRows, whole: RuleRows) -> tuple[Array, Regions]:
        """The cutoff of each region, and the regions."""
        errors, is_wrong = top_errors(part.rows, float(self.threshold))
        levels, place = ranks(errors)
        heaviest = np.full(len(levels), whole.heaviest_row)
        # A region ends just short of the next score seen. Given that score, the rows below it
        # are independent draws from the region, which a region ending on one of them is not.
        cutoffs = np.append(np.round(levels[1:] - 10.0**-ERROR_DECIMALS, ERROR_DECIMALS), 1.0)
        return cutoffs, Regions(ErrorRates.of_regions(part.rows, is_wrong, place, heaviest))

    def _refusal(
        self,
        given: RuleRows,
        parts: Mapping[Group, RuleRows],
        regions: Mapping[Group, Regions],
        short: list[Group],
        alpha: float | None,
    ) -> str:
        """What these rows do support, and how many the target would take."""
        ceiling, target = words.setting(self.target), float(self.target)
        opening = f"No policy was made: an error of at most {ceiling} cannot be promised"
        if alpha is None:
            least = max(regions[group].error.value.min() for group in short)
            where = f" in {words.listed(map(' & '.join, short))}" if self.columns else ""
            return f"{opening}{where}. The least that any region has is {least:.6g}."
        share = given.rows_given / given.rows.total_count

        def case(group: Group) -> str:
            size, own = given.given_in(self.columns, group), parts[group].rows.total_count
            if (growth := regions[group].growth_needed(target, alpha)) is None:
                return (
                    f"{words.counted(size, 'row')}, where it takes at least "
                    f"{fewest_rows(target, alpha):,} confident rows with no error, and here even "
                    "the most confident are wrong more often, so it may need a better model too"
                )
            return (
                f"{words.counted(size, 'row')}, where at the error rates seen it takes about "
                f"{math.ceil(share * own * growth - 1e-6):,} rows"
            )

        def passes(looser: float) -> bool:
            return all(len(regions[g].passing(looser, alpha)) for g in (*short, *regions))

        best = next(filter(passes, looser_ceilings(target)), None)
        offer = "Nothing can be promised from so few rows."
        if best is not None:
            offer = f"The best that these rows support is --max-error {best:g}."
        advice = [offer, named_cases(short, case), *given.why_few(len(parts))]
        return f"{opening} with {100 * (given.confidence or 0):g}% confidence. {' '.join(advice)}"
