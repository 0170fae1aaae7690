"""The goal of `--budget`: abstain on the least confident rows, up to a share of all."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import Self

from demur import words
from demur.core.arithmetic import Array
from demur.core.predictions import Predictions
from demur.decide.abstain import Abstain, top_errors
from demur.decide.goal import Goal, RuleRows
from demur.decide.rule import FittedRule, conformal_quantile
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class ReviewBudget(Goal):
    """Answers up to the conformal quantile of the reported errors at 1 − `budget`.

    A new row's error ranks evenly among those seen. Ties are answered, which spends less.
    """

    budget: Fraction

    rule = Abstain
    needs_own_rows = True
    works_on_sums = False
    refitted_on_folds = True
    examples = ({"budget": 0.3},)

    @classmethod
    def parse(cls, *, budget: Numeric) -> Self:
        return cls(proportion("--budget", budget))

    def prepare(self, rows: Predictions) -> Array:
        return top_errors(rows)[0]

    def fit(self, given: RuleRows) -> FittedRule:
        rows, level = given.rows, 1 - self.budget
        cutoff = conformal_quantile(
            given.prepared, rows.counts, rows.weight, level, population=given.is_population
        )
        notes: tuple[str, ...] = ()
        if cutoff is None and self.budget > 0:
            notes = given.too_few(
                f"With {words.counted(rows.total_count, 'row')}, any abstaining could overspend "
                f"this budget, so the rule never abstains. It needs {ceil(level / self.budget):,} "
                "rows."
            )
        rule = Abstain(kind="budget", cutoff=1.0 if cutoff is None else cutoff)
        share = words.setting(100 * self.budget)
        claim = f"At most {share}% of rows are passed on, in expectation."
        return FittedRule(rule, given.guarantee(claim), notes)
