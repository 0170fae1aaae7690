"""The goal of `--min-recall` with `--budget`: people take the least sure of the rows flagged."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from demur import words
from demur.core.arithmetic import floats, ranks
from demur.core.predictions import OTHER_END
from demur.decide.goal import Promise, RankingGoal, RuleRows
from demur.decide.min_recall import recall_thresholds
from demur.decide.per_group import columns_only, scope
from demur.decide.rule import FittedRule
from demur.decide.thresholds import Thresholds, just_below
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class RecallAndBudget(RankingGoal):
    """Of the rows that `recall` needs, hands over the lowest, up to a share `budget` of all."""

    recall: Fraction
    budget: Fraction

    reads_both_ends = True
    examples = (
        {"min_recall": 0.9, "budget": 0.2},
        {"min_recall": 0.7, "budget": 0.1, "per": "g"},
    )

    @classmethod
    def parse(cls, *, min_recall: Numeric, budget: Numeric, per: object = None) -> Self:
        return cls(
            proportion("--min-recall", min_recall, ends=False),
            proportion("--budget", budget),
            columns=columns_only(per, "--min-recall"),
        )

    @property
    def promises(self) -> tuple[Promise, ...]:
        return (Promise("caught", "share of events caught", self.recall),)

    def fit(self, given: RuleRows) -> FittedRule:
        lows = recall_thresholds(given, self.columns, self.recall, given.alpha)
        parts = {(): given} | given.by_group(self.columns)
        rule = Thresholds.of(
            "recall_and_budget",
            self.columns,
            {group: (low, self._end(parts[group], given, low)) for group, low in lows.items()},
            min_recall=float(self.recall),
            budget=float(self.budget),
        )
        claim = (
            f"At least {words.setting(100 * self.recall)}% of the events are selected or handed "
            f"over{scope(self.columns)}. At most {words.setting(100 * self.budget)}% of rows are "
            "handed over, in expectation."
        )
        return FittedRule(rule, given.guarantee(claim, given.confidence))

    def _end(self, part: RuleRows, whole: RuleRows, low: float) -> float | None:
        """The score at which the budget is spent, or None if it never is.

        Of n rows, j may be handed over where (j + 1) / (n + 1) ≤ budget: the new row may be one.
        """
        score, mass = floats(part.rows.score), part.rows.mass
        # A cell counts as soon as any row of it could be handed over.
        other = np.asarray(part.rows.extras.get(OTHER_END, score))
        is_flagged, new = np.maximum(score, other) >= low, whole.heaviest_unit(part.rows)
        score = np.minimum(score, other)
        scores, place = ranks(score[is_flagged])
        spent = np.cumsum(np.bincount(place, mass[is_flagged])) + new
        allowed = float(self.budget) * (mass.sum() + new) * (1 + 1e-12)
        count = int(np.searchsorted(spent, allowed, side="right"))
        if count == len(scores):
            return None
        return max(just_below(scores[count], score), low) if count else low
