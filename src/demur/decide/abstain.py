"""Abstaining on the least confident rows, by a cost or within a budget."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from demur import words
from demur.core.arithmetic import Array, as_fraction, rounded_to
from demur.core.predictions import Kind, Predictions
from demur.decide.rule import (
    Cases,
    Decided,
    FittedRule,
    Guarantee,
    Rule,
    assumptions,
    conformal_quantile,
    uneven_weights_note,
)

# Errors are compared to this many decimals, so that 1 − 0.85 ties with 0.15.
ERROR_DECIMALS = 15


@dataclass(frozen=True, kw_only=True)
class Abstain(Rule):
    """Answers when the reported error, 1 − the top probability, is at most `cutoff`."""

    kind: Literal["reject_cost", "max_error", "budget"]
    cutoff: float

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


def reported_error(probability: Array) -> Array:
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


def by_cost(cost: Fraction) -> FittedRule:
    """Chow's rule."""
    claim = (
        f"No rule costs less, where an error costs 1 and abstaining costs {words.setting(cost)}."
    )
    assumes = "The calibrated probabilities are each row's true ones."
    return FittedRule(Abstain(kind="reject_cost", cutoff=float(cost)), Guarantee(claim, assumes))


def by_budget(
    rows: Predictions, errors: Array, budget: Fraction, *, population: bool
) -> FittedRule:
    """A new row's error ranks evenly among those seen. Ties are answered, which spends less."""
    cutoff = conformal_quantile(errors, rows.counts, rows.weight, 1 - budget, population=population)
    notes: tuple[str, ...] = ()
    if cutoff is None and budget > 0:
        notes = (
            f"With {words.counted(rows.total_count, 'row')}, any abstaining could overspend this "
            f"budget, so the rule never abstains. It needs {-(-(1 - budget) // budget):,} rows.",
        )
        notes += uneven_weights_note(rows, population)
    guarantee = Guarantee(
        f"At most {words.setting(100 * budget)}% of rows are passed on, in expectation.",
        assumptions(weighted=rows.weight is not None, population=population),
    )
    return FittedRule(
        Abstain(kind="budget", cutoff=1.0 if cutoff is None else cutoff), guarantee, notes
    )
