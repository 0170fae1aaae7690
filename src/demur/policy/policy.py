"""A fitted policy, the value that gets deployed, and the one step that decides rows with it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from demur.calibrate.base import Calibrator, Trace
from demur.core.about import About
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import MISSING, renamed
from demur.core.predictions import Feature, Predictions
from demur.core.records import as_json
from demur.decide.rule import Decided, Guarantee, Rule, decide_rows
from demur.policy.gate import gated, handed_over
from demur.policy.results import FitReport
from demur.words import folded, listed, quoted

Unseen: TypeAlias = Literal["refuse", "overall"]
Role: TypeAlias = Literal["score", "logit", "probs", "logits", "rating", "confidence"]
RuleReads: TypeAlias = Literal["calibrated", "model"]
# The outcomes of a policy whose score is the confidence in a top label.
TOP_LABEL_CLASSES = ("wrong", "right")


@dataclass(frozen=True)
class Inputs:
    """The columns that a policy reads. `classes` names a matrix's columns in order, and
    `positive` is the one among them that a binary policy is about. `prediction` has the top
    label that a confidence is of."""

    role: Role
    column: str
    id: str | None = None
    classes: tuple[str, ...] | None = None
    positive: str | None = None
    prediction: str | None = None


@dataclass(frozen=True)
class Provenance:
    """The fitting rows: how many, their hash, and how many went to each part."""

    rows: int
    sha256: str
    calibrator_rows: int
    rule_rows: int


@dataclass(frozen=True, kw_only=True, repr=False)
class FittedPolicy:
    """A calibrator, then a rule.

    `classes` are the negative and the positive for a binary policy. `groups` lists the names
    that were seen in each column that the calibrator or the rule reads. If `rule_reads` is
    "model", the rule decides on the model's own score, and the calibrator gives only probabilities.
    A row whose reason is in `abstain_on` is handed over, whatever the rule makes of it.
    """

    classes: tuple[str, ...]
    columns: Inputs
    calibrator: Calibrator
    rule: Rule
    guarantee: Guarantee
    groups: Mapping[str, tuple[str, ...]]
    unseen: Unseen
    keep_case: bool
    seed: int
    data: Provenance
    notes: tuple[str, ...] = ()
    rule_reads: RuleReads = "calibrated"
    abstain_on: tuple[str, ...] = ()
    _report: FitReport | None
    _trace: Trace | None = field(default=None, compare=False)
    # Where it was saved or loaded, and the files that it was fitted on, for its advice's commands.
    _path: str | None = field(default=None, compare=False)
    _inputs: tuple[str, ...] = field(default=(), compare=False)

    @property
    def report(self) -> Mapping[str, Any]:
        """The figures of the fit, as they stand in the policy's file."""
        return {} if self._report is None else self._report.document

    @property
    def about(self) -> About | None:
        """The fit's title, notes and files."""
        return None if self._report is None else self._report.about

    @property
    def trace(self) -> Mapping[str, Any] | None:
        """The steps of the fit, if it was asked to keep them."""
        steps: Mapping[str, Any] | None = as_json(self._trace)
        return steps

    @property
    def is_binary(self) -> bool:
        return self.columns.classes is None or self.columns.positive is not None

    def __getstate__(self) -> str:
        """A policy pickles as its JSON, so that the pickle names none of its parts."""
        from demur.policy.file import to_pickled

        return to_pickled(self)

    def __setstate__(self, state: str | dict[str, Any]) -> None:
        from demur.policy.file import from_pickled

        vars(self).update(vars(from_pickled(state)))


AnyPolicy = TypeVar("AnyPolicy", bound=FittedPolicy)


def fit_report(policy: FittedPolicy) -> FitReport:
    """The typed figures behind `policy.report`."""
    if policy._report is None:
        raise DemurError("This policy's file has an empty report. Make it again with demur fit.")
    return policy._report


def with_rule(policy: AnyPolicy, rule: Rule) -> AnyPolicy:
    """The policy with another rule, reading only the groups that it then needs."""
    columns = (*policy.calibrator.columns, *rule.columns)
    return replace(policy, rule=rule, groups={name: policy.groups[name] for name in columns})


def decide(
    policy: FittedPolicy, rows: Predictions, draws: Array | None
) -> tuple[Predictions, Decided]:
    """The rows with their calibrated probabilities, and what the rule makes of them."""
    rows = with_known_groups(policy, rows)
    unseen_groups = policy.rule.unseen_groups(rows.groups) if policy.unseen == "refuse" else []
    if unseen_groups:
        raise _unseen(
            " & ".join(policy.rule.columns), [" & ".join(names) for names in unseen_groups]
        )
    calibrated = policy.calibrator.calibrated(rows)
    if calibrated.is_logit:
        calibrated = calibrated.with_probabilities(calibrated.score)
    if policy.calibrator.keeps_precision:
        calibrated = replace(calibrated, precision=rows.precision)
    read = rows if policy.rule_reads == "model" else calibrated
    decided = decide_rows(policy.rule, read, draws)
    if policy.abstain_on:
        decided = handed_over(decided, gated(policy.abstain_on, rows))
    return calibrated, decided


def other_spellings(name: str, seen: Collection[str]) -> list[str]:
    """How other sources write a group that is a whole number or a boolean, unless the fit saw
    that spelling as a group of its own."""
    forms = {"true": ["1", "true", "True"], "false": ["0", "false", "False"]}.get(name.lower(), [])
    if whole := re.fullmatch(r"(0|-?[1-9][0-9]*)(\.0)?", name):
        forms = [whole[1], f"{whole[1]}.0"]
    return [form for form in forms if form not in seen]


def blank_features(policy: FittedPolicy, size: int) -> dict[str, Feature]:
    """Every feature that the policy reads, missing on each of so many rows."""
    blank = Feature(np.zeros(size, dtype=np.intp), ("",), np.full(1, np.nan))
    return dict.fromkeys(policy.calibrator.features, blank)


def with_known_groups(policy: FittedPolicy, rows: Predictions) -> Predictions:
    """The rows with their groups spelled as they were at the fit."""
    spell = str if policy.keep_case else folded
    groups = {}
    for column, seen in policy.groups.items():
        known, found = {spell(name): name for name in seen}, rows.groups[column]
        known |= {other: name for name in seen for other in other_spellings(name, seen)}
        spelled = {name: known.get(spell(name or MISSING)) for name in found.names}
        if policy.unseen == "refuse" and None in spelled.values():
            present = (found.names[code] for code in sorted(set(found.codes.tolist())))
            if unseen_groups := [name or MISSING for name in present if spelled[name] is None]:
                raise _unseen(column, unseen_groups)
        groups[column] = renamed(found, {name: new or name for name, new in spelled.items()})
    return replace(rows, groups=groups)


def _unseen(column: str, names: list[str]) -> DemurError:
    return DemurError(
        f"The policy was not fitted on {listed(names)} in {quoted(column)}, so its guarantee "
        "does not reach those rows. Fit again with rows of that group. --unseen overall gives "
        "them the overall rule, but nothing is then promised of them."
    )
