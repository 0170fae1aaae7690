"""The goal of `--reject-cost`: abstain where that costs less than the error to be expected."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from demur import words
from demur.core.tally import Cutpoints
from demur.decide.abstain import Abstain
from demur.decide.goal import NOTHING_ASSUMED, Goal, RuleRows
from demur.decide.rule import FittedRule, Guarantee
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class RejectCost(Goal):
    """Answers when 1 − the top probability is at most the `cost` (Chow, 1970)."""

    cost: Fraction

    rule = Abstain
    needs_own_rows = False
    works_on_sums = True
    refitted_on_folds = False
    examples = ({"reject_cost": 0.2},)

    @classmethod
    def parse(cls, *, reject_cost: Numeric) -> Self:
        return cls(proportion("--reject-cost", reject_cost))

    def cutpoints(self) -> Cutpoints:
        return Cutpoints(reject_cost=self.cost)

    def fit(self, given: RuleRows) -> FittedRule:
        cost = words.setting(self.cost)
        guarantee = Guarantee(
            f"No rule costs less, where an error costs 1 and abstaining costs {cost}.",
            "The calibrated probabilities are each row's true ones.",
        )
        if given.unsplit.is_outside.any():
            guarantee = Guarantee(
                "Nothing is promised: some labels are outside the model's classes, so an answer is "
                "wrong more often than its probability says. --max-error counts those rows.",
                NOTHING_ASSUMED,
            )
        return FittedRule(Abstain(kind="reject_cost", cutoff=float(self.cost)), guarantee)
