"""The rule that abstains on the least confident rows. Three goals set its cutoff."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from demur.core import sql
from demur.core.arithmetic import Array, as_fraction, rounded_to
from demur.core.predictions import Kind, Predictions
from demur.decide.rule import Cases, Decided, InMonitor, Rule, decide_rows
from demur.decide.shares import Share, Shares, Trial

# Errors are compared to this many decimals, so that 1 − 0.85 ties with 0.15.
ERROR_DECIMALS = 15


@dataclass(frozen=True, kw_only=True)
class Abstain(Rule):
    """Answers when the reported error, 1 − the top probability, is at most `cutoff`."""

    kind: Literal["reject_cost", "max_error", "budget"]
    cutoff: float

    in_monitor = InMonitor(keeps_rule=True, answers_top_class=True)
    tables = (
        ("answer_rate", "selective_risk"),
        ("answered_positive_wrong", "answered_negative_wrong", "positives_missed"),
    )
    titles: ClassVar = {
        "answered_positive_wrong": "Error if answered yes",
        "answered_negative_wrong": "Error if answered no",
        "positives_missed": "Events answered no",
    }

    def __post_init__(self) -> None:
        if not 0 <= self.cutoff <= 1:
            raise ValueError("the cutoff must be from 0 to 1")

    def decide(self, cases: Cases) -> Decided:
        cutoff = self.cutoff
        if self.kind == "reject_cost" and cases.precision != "float64":
            cost = as_fraction(cutoff)
            cutoff = max(
                cutoff, rounded_to(cost, cases.precision), 1 - rounded_to(1 - cost, cases.precision)
            )
        answered = reported_error(cases.probability) <= np.round(cutoff, ERROR_DECIMALS)
        return Decided(cases.top_class(), abstain=~answered)

    def describe(self) -> str:
        if self.cutoff == 1:
            return "Every row is answered: none needs to be passed on to meet the goal."
        return (
            f"A row is answered when its top probability is at least {1 - self.cutoff:.6g} "
            f"(a reported error of at most {self.cutoff:.6g}), and otherwise passed on."
        )

    def sql(self, row: sql.Row, probability: str) -> str:
        cutoff = sql.number(round(self.cutoff, ERROR_DECIMALS) + 0.5 * 10.0**-ERROR_DECIMALS)
        is_sure = f"{probability} <= {cutoff} OR 1 - {probability} <= {cutoff}"
        return sql.case([(is_sure, row.class_from(probability, 0.5))], "NULL")

    def shares_before(self, trial: Trial) -> Shares:
        return trial.accuracy(trial.old_choice())

    def shares_after(self, trial: Trial) -> Shares:
        decided, label = decide_rows(self, trial.after, None), trial.label
        assert decided.abstain is not None
        choice, answered = decided.choice, ~decided.abstain
        shares = trial.accuracy(choice) | trial.changed(choice)
        shares["answer_rate"] = Share(answered)
        shares["selective_risk"] = Share(answered & (choice != label), answered)
        if not trial.top:
            yes, no = answered & (choice == 1), answered & (choice == 0)
            shares["answered_positive_wrong"] = Share(yes * (1 - label), yes)
            shares["answered_negative_wrong"] = Share(no * label, no)
            shares["positives_missed"] = Share(no * label, label)
        return shares


def reported_error(probability: Array) -> Array:
    """1 − each row's top probability."""
    error = (
        1 - probability.max(axis=1)
        if probability.ndim == 2
        else np.minimum(probability, 1 - probability)
    )
    rounded: Array = np.round(error, ERROR_DECIMALS)
    return rounded


def top_errors(rows: Predictions) -> list[Array]:
    """Each row's reported error, and whether its top class is wrong."""

    def errors(probability: Array, label: Array) -> list[Array]:
        return [reported_error(probability), Cases(probability, {}).top_class() != label]

    if rows.kind is Kind.CLASSES:
        return rows.by_class.per_row(errors, rows.outcome)
    return errors(rows.score, rows.outcome)
