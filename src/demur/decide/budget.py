"""The goal of `--budget`: abstain on the least confident rows, up to a share of all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil
from typing import Self

import numpy as np

from demur import words
from demur.core.arithmetic import Array
from demur.core.predictions import OTHER_END, Kind, Predictions
from demur.decide.abstain import Abstain, top_errors
from demur.decide.goal import HALF, Goal, RuleRows, check_threshold, moved_threshold
from demur.decide.per_group import columns_only, scope, title
from demur.decide.rule import FittedRule, Rule, conformal_quantile
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class ReviewBudget(Goal):
    """Answers up to the conformal quantile of the reported errors at 1 − `budget`.

    A new row's error ranks evenly among those seen. Ties are answered, which spends less.
    """

    budget: Fraction
    threshold: Fraction = HALF

    rule = Abstain
    needs_own_rows = True
    works_on_sums = False
    refitted_on_folds = True
    takes_top_labels = True
    reads_both_ends = True
    examples = ({"budget": 0.3}, {"budget": 0.3, "per": "g"}, {"budget": 0.1, "threshold": 0.2})

    @classmethod
    def parse(cls, *, budget: Numeric, threshold: Numeric = HALF, per: object = None) -> Self:
        columns = columns_only(per, "--budget")
        return cls(proportion("--budget", budget), moved_threshold(threshold), columns=columns)

    def check(self, kind: Kind, by: Sequence[str]) -> None:
        check_threshold(self.threshold, kind)

    @property
    def spares_rows(self) -> bool:
        """Half the rows set a quantile nearly as well as all."""
        return False

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        return given.resampled() + super().cautions(rule, given)

    def prepare(self, rows: Predictions) -> Array:
        error, is_wrong = top_errors(rows, float(self.threshold))
        if OTHER_END not in rows.extras:
            return error
        # A cell counts with its least sure row, which is on the threshold if the ends are apart.
        ends = replace(rows, given=np.asarray(rows.extras[OTHER_END]), is_logit=False)
        other, is_also_wrong = top_errors(ends, float(self.threshold))
        return np.where(is_wrong == is_also_wrong, np.maximum(error, other), 1.0)

    def fit(self, given: RuleRows) -> FittedRule:
        parts, level = given.by_group(self.columns), 1 - self.budget
        found = {
            group: conformal_quantile(
                part.prepared,
                part.rows.counts,
                part.rows.weight,
                level,
                given.heaviest_unit(part.rows),
            )
            for group, part in ({(): given} | parts).items()
        }
        notes: tuple[str, ...] = ()
        if (short := [group for group in parts if found[group] is None]) and self.budget > 0:
            where, each = f"With {words.counted(given.rows.total_count, 'row')}", ""
            if self.columns:
                where, each = f"With so few rows of {words.listed(map(title, short))}", " of each"
            notes = given.too_few(
                f"{where}, any abstaining could overspend this budget, so the rule never "
                f"abstains{' there' if each else ''}. It needs {ceil(level / self.budget):,} "
                f"rows{each}."
            )
        cutoffs = {group: 1.0 if cutoff is None else cutoff for group, cutoff in found.items()}
        rule = Abstain.of("budget", float(self.threshold), self.columns, cutoffs)
        share = words.setting(100 * self.budget)
        claim = f"At most {share}% of rows are passed on{scope(self.columns)}, in expectation."
        return FittedRule(rule, given.guarantee(claim), notes)
