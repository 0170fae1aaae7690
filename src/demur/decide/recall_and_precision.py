"""The goal of `--min-recall` with `--min-precision`: people take the rows between two thresholds.

Each of the two promises gets half of δ, so that they hold together.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from demur import words
from demur.core.errors import DemurError
from demur.decide.goal import Promise, RankingGoal, RuleRows
from demur.decide.min_precision import precision_thresholds
from demur.decide.min_recall import recall_thresholds
from demur.decide.per_group import columns_only, scope
from demur.decide.rule import FittedRule
from demur.decide.thresholds import Thresholds
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class RecallAndPrecision(RankingGoal):
    """Clears below the threshold of `recall`, and selects from that of `precision`.

    Where one threshold meets both, it takes the highest such, and hands nothing over.
    """

    recall: Fraction
    precision: Fraction

    examples = (
        {"min_recall": 0.9, "min_precision": 0.8},
        {"min_recall": 0.8, "min_precision": 0.6, "per": "g"},
    )

    @classmethod
    def parse(cls, *, min_recall: Numeric, min_precision: Numeric, per: object = None) -> Self:
        return cls(
            proportion("--min-recall", min_recall, ends=False),
            proportion("--min-precision", min_precision, ends=False),
            columns=columns_only(per, "--min-recall"),
        )

    @property
    def promises(self) -> tuple[Promise, ...]:
        caught = Promise("caught", "share of events caught", self.recall)
        return caught, Promise("ppv", "precision", self.precision)

    def fit(self, given: RuleRows) -> FittedRule:
        half = given.alpha and given.alpha / 2
        refusals = []
        try:
            lows = recall_thresholds(given, self.columns, self.recall, half)
        except DemurError as error:
            refusals.append(str(error))
        try:
            passed = precision_thresholds(given, self.columns, self.precision, half)
        except DemurError as error:
            refusals.append(str(error))
        if refusals:
            # Both are named, or the rows labelled for one would be refused for the other.
            first, *rest = refusals
            also = (each.replace("No policy was made:", "Also,", 1) for each in rest)
            raise DemurError(" ".join([first, *also]))
        highs = {group: passed[group].nearest_below(low) for group, low in lows.items()}
        rule = Thresholds.of(
            "recall_and_precision",
            self.columns,
            {group: (min(lows[group], high), high) for group, high in highs.items()},
            min_recall=float(self.recall),
            min_precision=float(self.precision),
        )
        claim = (
            f"At least {words.setting(100 * self.recall)}% of the events are selected or handed "
            f"over, and at least {words.setting(100 * self.precision)}% of the selected rows are "
            f"events{scope(self.columns)}."
        )
        return FittedRule(rule, given.guarantee(claim, given.confidence))
