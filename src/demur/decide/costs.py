"""The goal of `--cost-fp` and `--cost-fn`: take the action of least expected cost.

At a probability p, a yes costs (1 − p)·A, a no costs p·B, and handing over costs C. So the rule
selects from A / (A + B); or, if C is under AB / (A + B), answers no up to C / B and yes from
1 − C / A (Elkan, 2001; Chow, 1970).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, Literal, Self

import numpy as np

from demur import words
from demur.core import sql
from demur.core.arithmetic import Array, floats, rounded_to
from demur.core.errors import DemurError
from demur.core.estimate import Estimate
from demur.core.predictions import Kind
from demur.core.tally import Cutpoints
from demur.decide.goal import TRUE_PROBABILITIES, Goal, RuleRows, check_one_event
from demur.decide.per_group import Group
from demur.decide.rule import (
    AnswerAll,
    Cases,
    Decided,
    FittedRule,
    Guarantee,
    InMonitor,
    Rule,
    decide_rows,
    remark_on_before,
)
from demur.decide.shares import Share, Shares, Trial
from demur.options import Numeric, exact_number

_LARGEST_RATIO = 10**12


@dataclass(frozen=True, kw_only=True)
class LeastCost(Rule):
    """Answers yes from `select_from`, and otherwise no. With a `reject_cost`, it answers no only
    up to `clear_up_to`, and hands over the rows between."""

    kind: Literal["costs"] = "costs"
    cost_fp: float
    cost_fn: float
    reject_cost: float | None
    clear_up_to: float
    select_from: float

    class_figures = ("accuracy", "handed_over")
    seeks_accuracy = False
    titles: ClassVar = {"expected_cost": "Cost of a row", "handed_over": "Handed over"}

    def __post_init__(self) -> None:
        if not (self.cost_fp > 0 < self.cost_fn and 0 <= self.clear_up_to <= self.select_from <= 1):
            raise ValueError("the costs must be above 0, and the thresholds rise within 0 to 1")

    @property
    def threshold(self) -> float:
        """Where a yes and a no cost the same."""
        is_one = self.clear_up_to == self.select_from
        return self.select_from if is_one else self.cost_fp / (self.cost_fp + self.cost_fn)

    @property
    def tables(self) -> tuple[tuple[str, ...], ...]:
        return (("expected_cost",), ("handed_over",), ("selection_rate", "tpr", "fpr"))

    @property
    def in_monitor(self) -> InMonitor:
        return InMonitor(keeps=None, answers_top_class=self.threshold == 0.5)

    @property
    def version(self) -> int:
        return 2

    @property
    def without_abstaining(self) -> Rule:
        return AnswerAll(threshold=self.threshold)

    @property
    def edges(self) -> list[tuple[Group, float]]:
        return [((), edge) for edge in sorted({self.clear_up_to, self.select_from})]

    def decide(self, cases: Cases) -> Decided:
        choice = cases.top_class(self.threshold)
        if self.reject_cost is None:
            return Decided(choice)
        low = max(self.clear_up_to, rounded_to(Fraction(self.clear_up_to), cases.precision))
        is_between = (cases.probability > low) & (cases.top_class(self.select_from) == 0)
        return Decided(choice, abstain=is_between)

    def describe(self) -> str:
        if self.clear_up_to == self.select_from:
            never = "" if self.reject_cost is None else " Handing over never costs less."
            return f"Every row is answered, as the event from {self.select_from:.6g}.{never}"
        return (
            f"A row is answered no up to a probability of {self.clear_up_to:.6g}, and yes from "
            f"{self.select_from:.6g}. Between them it is handed over."
        )

    def sql(self, row: sql.Row, probability: str) -> str:
        if self.clear_up_to == self.select_from:
            return row.class_from(probability, self.select_from)
        negative, positive = map(sql.text, row.classes)
        branches = [
            (f"{probability} >= {sql.number(self.select_from)}", positive),
            (f"{probability} <= {sql.number(self.clear_up_to)}", negative),
        ]
        return sql.case(branches, "NULL")

    def shares_before(self, trial: Trial) -> Shares:
        return self._shares(trial, trial.old_choice(), np.zeros(len(trial.before), dtype=bool))

    def shares_after(self, trial: Trial) -> Shares:
        decided = decide_rows(self, trial.after, None)
        choice, abstain = floats(decided.choice), decided.abstain
        if abstain is None:
            return self._shares(trial, choice, np.zeros(len(choice), bool)) | trial.changed(choice)
        shares = self._shares(trial, choice, abstain) | trial.changed(choice)
        return shares | {"handed_over": Share(abstain)}

    def remarks(self, figures: Mapping[str, Estimate]) -> list[str]:
        return remark_on_before(figures)

    def _shares(self, trial: Trial, choice: Array, abstain: Array) -> Shares:
        label, reject_cost = trial.label, self.reject_cost or 0.0
        error = self.cost_fp * choice * (1 - label) + self.cost_fn * (1 - choice) * label
        cost = Share(np.where(abstain, reject_cost, error), most=max(self.cost_fp, self.cost_fn))
        return trial.accuracy(choice) | {"expected_cost": cost} | trial.selection(choice * ~abstain)


@dataclass(frozen=True)
class Costs(Goal):
    """The costs of a `false_positive`, of a `false_negative`, and of handing a row over."""

    false_positive: Fraction
    false_negative: Fraction
    reject: Fraction | None = None

    rule = LeastCost
    needs_own_rows = False
    works_on_sums = True
    refitted_on_folds = False
    examples = ({"cost_fp": 1, "cost_fn": 5}, {"cost_fp": 1, "cost_fn": 5, "reject_cost": 0.5})

    @classmethod
    def parse(
        cls, *, cost_fp: Numeric, cost_fn: Numeric, reject_cost: Numeric | None = None
    ) -> Self:
        costs = exact_number("--cost-fp", cost_fp), exact_number("--cost-fn", cost_fn)
        least, most = sorted(costs)
        if not 1e-60 < least <= most < 1e60 or most > _LARGEST_RATIO * least:
            raise DemurError(
                "--cost-fp and --cost-fn are what each kind of error costs, beyond a right answer. "
                f"Both must be above 0, and neither over {_LARGEST_RATIO:.0e} times the other."
            )
        reject = None if reject_cost is None else exact_number("--reject-cost", reject_cost)
        if reject is not None and reject < 0:
            raise DemurError(
                f"--reject-cost cannot be negative, as {words.quoted(reject_cost)} is."
            )
        return cls(*costs, reject)

    @property
    def band(self) -> tuple[Fraction, Fraction]:
        """The highest probability that is a no, and the lowest that is a yes."""
        even = self.false_positive / (self.false_positive + self.false_negative)
        if self.reject is None or self.reject >= even * self.false_negative:
            return even, even
        return self.reject / self.false_negative, 1 - self.reject / self.false_positive

    def check(self, kind: Kind, by: Sequence[str]) -> None:
        check_one_event(kind, "--cost-fp")

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        return given.resampled() + super().cautions(rule, given)

    def cutpoints(self) -> Cutpoints:
        return Cutpoints(threshold=self.band[1], reject_cost=self.band[0])

    def fit(self, given: RuleRows) -> FittedRule:
        low, high = self.band
        rule = LeastCost(
            cost_fp=float(self.false_positive),
            cost_fn=float(self.false_negative),
            reject_cost=None if self.reject is None else float(self.reject),
            clear_up_to=float(low),
            select_from=float(high),
        )
        handing = "" if self.reject is None else f", and handing over {words.setting(self.reject)}"
        claim = (
            f"No rule costs less, where a false positive costs {words.setting(self.false_positive)}"
            f"{',' if handing else ' and'} a false negative {words.setting(self.false_negative)}"
            f"{handing}."
        )
        return FittedRule(rule, Guarantee(claim, TRUE_PROBABILITIES))
