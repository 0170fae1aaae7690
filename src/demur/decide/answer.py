"""The goal of `--threshold`, and of a fit that names none: answer every row."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from demur.core.predictions import Kind
from demur.core.tally import Cutpoints
from demur.decide.goal import NOTHING_ASSUMED, Goal, RuleRows, check_threshold
from demur.decide.rule import AnswerAll, FittedRule, Guarantee, Rule
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class Threshold(Goal):
    """Answers as the event from a calibrated probability of `threshold`, and promises nothing."""

    threshold: Fraction = Fraction(1, 2)

    rule = AnswerAll
    needs_own_rows = False
    works_on_sums = True
    refitted_on_folds = False
    takes_top_labels = True
    examples = ({"threshold": 0.3},)

    @classmethod
    def parse(cls, *, threshold: Numeric) -> Self:
        return cls(proportion("--threshold, as a calibrated probability,", threshold))

    def check(self, kind: Kind, by: Sequence[str]) -> None:
        check_threshold(self.threshold, kind)

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        # With no goal, the fit is for its probabilities.
        return [] if self == Threshold() else super().cautions(rule, given)

    def cutpoints(self) -> Cutpoints:
        return Cutpoints(self.threshold)

    def fit(self, given: RuleRows) -> FittedRule:
        nothing = Guarantee(
            "No goal was set, so nothing is promised of the decisions.", NOTHING_ASSUMED
        )
        return FittedRule(AnswerAll(threshold=float(self.threshold)), nothing)
