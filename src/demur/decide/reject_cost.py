"""The goal of `--reject-cost`: abstain where that costs less than the error to be expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from demur import words
from demur.core.predictions import Kind
from demur.core.tally import Cutpoints
from demur.decide.abstain import Abstain
from demur.decide.costs import Costs
from demur.decide.goal import (
    HALF,
    NOTHING_ASSUMED,
    TRUE_PROBABILITIES,
    Goal,
    RuleRows,
    check_threshold,
    moved_threshold,
)
from demur.decide.rule import FittedRule, Guarantee
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class RejectCost(Goal):
    """Answers when 1 − the top probability is at most the `cost` (Chow, 1970).

    A `threshold` T stands for the costs that imply it and average 1: 2T for a false positive,
    and 2(1 − T) for a false negative.
    """

    cost: Fraction
    threshold: Fraction = HALF

    rule = Abstain
    needs_own_rows = False
    works_on_sums = True
    refitted_on_folds = False
    takes_top_labels = True
    examples = ({"reject_cost": 0.2}, {"reject_cost": 0.2, "threshold": 0.3})

    @classmethod
    def parse(cls, *, reject_cost: Numeric, threshold: Numeric = HALF) -> Self:
        return cls(proportion("--reject-cost", reject_cost), moved_threshold(threshold))

    def check(self, kind: Kind, by: Sequence[str]) -> None:
        check_threshold(self.threshold, kind)

    def cutpoints(self) -> Cutpoints:
        if self.threshold != HALF:
            return self._as_costs().cutpoints()
        return Cutpoints(reject_cost=self.cost)

    def fit(self, given: RuleRows) -> FittedRule:
        if self.threshold != HALF:
            return self._as_costs().fit(given)
        cost = words.setting(self.cost)
        guarantee = Guarantee(
            f"No rule costs less, where an error costs 1 and abstaining costs {cost}.",
            TRUE_PROBABILITIES,
        )
        if given.unsplit.is_outside.any():
            guarantee = Guarantee(
                "Nothing is promised: some labels are outside the model's classes, so an answer is "
                "wrong more often than its probability says. --max-error counts those rows.",
                NOTHING_ASSUMED,
            )
        return FittedRule(Abstain(kind="reject_cost", cutoff=float(self.cost)), guarantee)

    def _as_costs(self) -> Costs:
        return Costs(2 * self.threshold, 2 * (1 - self.threshold), self.cost)
