"""The rule that abstains on the least confident rows. Three goals set its cutoff."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np

from demur import words
from demur.core import sql
from demur.core.arithmetic import Array, as_fraction, rounded_to
from demur.core.predictions import Categories, Kind, Predictions
from demur.decide.per_group import ByGroup, Group, sql_by_group, title
from demur.decide.rule import AnswerAll, Cases, Decided, InMonitor, Rule, decide_rows
from demur.decide.shares import Share, Shares, Trial

AbstainKind: TypeAlias = Literal["reject_cost", "max_error", "budget"]
# Errors are compared to this many decimals, so that 1 − 0.85 ties with 0.15.
ERROR_DECIMALS = 15


@dataclass(frozen=True)
class GroupCutoff:
    group: Group
    cutoff: float


@dataclass(frozen=True, kw_only=True)
class Abstain(Rule):
    """Answers when the `reported_error` is at most `cutoff`, as the event from the `threshold`.

    Each group of the columns `by` has its own, in `cutoffs`.
    """

    kind: AbstainKind
    cutoff: float
    threshold: float = 0.5
    by: tuple[str, ...] = ()
    cutoffs: tuple[GroupCutoff, ...] = ()

    added_fields = ("threshold", "by", "cutoffs")
    class_figures = ("accuracy", "answer_rate", "selective_risk")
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
        cutoffs = (self._by_group.overall, *self._by_group.known.values())
        if not all(0 <= cutoff <= 1 for (cutoff,) in cutoffs) or not 0 < self.threshold < 1:
            raise ValueError("the cutoff must be from 0 to 1")

    @classmethod
    def of(
        cls, kind: AbstainKind, threshold: float, by: tuple[str, ...], found: Mapping[Group, float]
    ) -> Self:
        """The rule with each group's cutoff, and everyone's under the group ()."""
        own = tuple(GroupCutoff(group, cutoff) for group, cutoff in found.items() if group)
        return cls(kind=kind, cutoff=found[()], threshold=threshold, by=by, cutoffs=own)

    @property
    def in_monitor(self) -> InMonitor:
        keeps = "max_error" if self.kind == "max_error" else None
        cutoffs = {group: [1 - cutoff] for group, (cutoff,) in self._by_group.every.items()}
        return InMonitor(keeps, self.threshold == 0.5, self.threshold, cutoffs=cutoffs)  # type: ignore[arg-type]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.by

    @property
    def without_abstaining(self) -> Rule:
        return AnswerAll(threshold=self.threshold)

    def unseen_groups(self, groups: Mapping[str, Categories]) -> list[Group]:
        return self._by_group.unseen(groups)

    def decide(self, cases: Cases) -> Decided:
        cutoff = self._by_group.of_rows(cases.groups, len(cases))[:, 0]
        if self.kind == "reject_cost" and cases.precision != "float64":
            cost, precision = as_fraction(self.cutoff), cases.precision
            stored = max(rounded_to(cost, precision), 1 - rounded_to(1 - cost, precision))
            cutoff = np.maximum(cutoff, stored)
        answered = reported_error(cases, self.threshold) <= np.round(cutoff, ERROR_DECIMALS)
        return Decided(cases.top_class(self.threshold), abstain=~answered)

    def describe(self) -> str:
        event = "" if self.threshold == 0.5 else f" The event is from {self.threshold:g}."
        if self.by:
            return (
                "A row is answered when its reported error is within a cutoff for each "
                f"{words.quoted(title(self.by))}, and otherwise passed on.{event}"
            )
        if self.cutoff == 1:
            return f"Every row is answered: none needs to be passed on to meet the goal.{event}"
        # A ceiling's cutoff stops just short of a score, which the rounded figure would take in.
        is_open = 0 < float(f"{self.cutoff:.6g}") - self.cutoff < 1e-12
        if event:
            low, high = self.cutoff / (2 - 2 * self.threshold), self.cutoff / (2 * self.threshold)
            low, high = min(low, self.threshold), max(1 - high, self.threshold)
            below, above = ("below", "above") if is_open else ("up to", "from")
            return (
                f"A row is answered no {below} a probability of {low:.6g}, and yes {above} "
                f"{high:.6g}. Between them it is passed on."
            )
        least, most = ("over", "under") if is_open else ("at least", "at most")
        return (
            f"A row is answered when its top probability is {least} {1 - self.cutoff:.6g} "
            f"(a reported error of {most} {self.cutoff:.6g}), and otherwise passed on."
        )

    def sql(self, row: sql.Row, probability: str) -> str:
        errors = [probability, f"1 - {probability}"]
        if row.top_label is not None:
            errors = errors[1:]
        elif self.threshold != 0.5:
            no, yes = sql.number(2 * (1 - self.threshold)), sql.number(2 * self.threshold)
            errors = [f"{no} * {sql.flushed(errors[0])}", f"{yes} * ({errors[1]})"]

        def limit(cutoff: float) -> str:
            return sql.number(round(cutoff, ERROR_DECIMALS) + 0.5 * 10.0**-ERROR_DECIMALS)

        known = {each.group: limit(each.cutoff) for each in self.cutoffs}
        cutoff = sql_by_group(row, self.by, known, limit(self.cutoff))
        is_sure = " OR ".join(f"{error} <= {cutoff}" for error in errors)
        return sql.case([(is_sure, row.class_from(probability, self.threshold))], "NULL")

    def shares_before(self, trial: Trial) -> Shares:
        choice = trial.old_choice(self.threshold)
        return trial.accuracy(choice) | {"selective_risk": Share(choice != trial.label)}

    def shares_after(self, trial: Trial) -> Shares:
        decided, label = decide_rows(self, trial.after, None), trial.label
        assert decided.abstain is not None
        choice, answered = decided.choice, ~decided.abstain
        shares = trial.accuracy(choice) | trial.changed(choice, self.threshold)
        shares["answer_rate"] = Share(answered)
        shares["selective_risk"] = Share(answered & (choice != label), answered)
        if trial.is_binary:
            yes, no = answered & (choice == 1), answered & (choice == 0)
            shares["answered_positive_wrong"] = Share(yes * (1 - label), yes)
            shares["answered_negative_wrong"] = Share(no * label, no)
            shares["positives_missed"] = Share(no * label, label)
        return shares

    @property
    def _by_group(self) -> ByGroup:
        return ByGroup(self.by, {own.group: [own.cutoff] for own in self.cutoffs}, [self.cutoff])


def reported_error(cases: Cases, threshold: float = 0.5) -> Array:
    """1 − each row's top probability.

    For one score it is min(2(1 − T)·p, 2T·(1 − p)): the expected cost of the answer, under the
    costs that imply the threshold T. At T = 1/2 that is the same.
    """
    probability = cases.probability
    if cases.is_top_label:
        error = 1 - probability
    elif probability.ndim == 2:
        error = 1 - probability.max(axis=1)
    else:
        error = np.minimum(2 * (1 - threshold) * probability, 2 * threshold * (1 - probability))
    rounded: Array = np.round(error, ERROR_DECIMALS)
    return rounded


def top_errors(rows: Predictions, threshold: float = 0.5) -> list[Array]:
    """Each row's reported error, and whether its answer is wrong."""

    def errors(probability: Array, label: Array) -> list[Array]:
        cases = Cases(probability, {}, None, rows.precision, rows.kind is Kind.TOP_LABEL)
        return [reported_error(cases, threshold), cases.top_class(threshold) != label]

    if rows.kind is Kind.CLASSES:
        return rows.by_class.per_row(errors, rows.outcome)
    return errors(rows.score, rows.outcome)
