"""The policy file: readable JSON, with input and output pairs that loading checks again."""

import json
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

import numpy as np
from pydantic import Discriminator, Field, NonNegativeInt, Tag

from demur.calibrate.base import Calibrator, Trace
from demur.calibrate.choices import CALIBRATOR_TYPES, TRACE_TYPES
from demur.calibrate.classes import PerClass
from demur.core.arithmetic import Array
from demur.core.predictions import Categories, Kind, Predictions, logit, sigmoid, softmax
from demur.decide.goal import goals
from demur.decide.rule import Guarantee, Rule
from demur.policy.policy import (
    FittedPolicy,
    Inputs,
    Provenance,
    RuleReads,
    Unseen,
    blank_features,
    decide,
)
from demur.policy.results import FitReport
from demur.saved.atomic import PathLike
from demur.saved.results import restored
from demur.saved.versions import Strict, check_format, damaged, validated
from demur.tables.documents import one_file, read_document

# A policy is written in the first version that can hold it, so that older releases open it.
FORMAT = "demur.policy/2"
_REMEDY = "Copy it again, or make it again with demur fit."
_CHECKED_LOGITS = (-3.1, -1.2, -0.3, 0.4, 1.3, 3.2)
_CHECKED_DRAWS = (0.37, 0.81, 0.12, 0.64, 0.93, 0.26)
_CHECKED_EDGES = 12


def _calibrator_tag(value: Any) -> str:
    """The calibrator's kind; but one for each class has the kind of its members."""
    held = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return "per_class" if "per_class" in held else str(held.get("kind"))


# The schema is the union of the registered types, where a type checker needs only their base.
if TYPE_CHECKING:
    _Calibrator = Calibrator
    _Rule = Rule
    _Trace: type[Trace]
else:
    _TAGGED = [
        Annotated[each, Tag("per_class" if each is PerClass else each.kind)]
        for each in CALIBRATOR_TYPES
    ]
    _Calibrator = Annotated[Union[*_TAGGED], Discriminator(_calibrator_tag)]
    _Rule = Annotated[Union[*(goal.rule for goal in goals())], Field(discriminator="kind")]
    _Trace = Union[*TRACE_TYPES]


class _Check(Strict):
    """A made-up row, and what the policy made of it when it was saved."""

    input: float | list[float]
    groups: dict[str, str]
    draw: float
    probability: float | list[float]
    decision: str | None
    set: list[str] | None = None


class _Document(Strict):
    format: str
    classes: Annotated[tuple[str, ...], Field(min_length=2)]
    columns: Inputs
    calibrator: _Calibrator
    rule: _Rule
    rule_reads: RuleReads = "calibrated"
    abstain_on: tuple[Literal["contested", "unfamiliar"], ...] = ()
    guarantee: Guarantee
    groups: dict[str, tuple[str, ...]]
    unseen: Unseen
    keep_case: bool
    seed: NonNegativeInt
    data: Provenance
    notes: tuple[str, ...]
    checks: Annotated[list[_Check], Field(min_length=1)]
    report: dict[str, Any]


def to_document(policy: FittedPolicy) -> dict[str, Any]:
    """The content of the policy's file."""
    parts = {name: value for name, value in vars(policy).items() if not name.startswith("_")}
    checks = _checks(policy, *_examples(policy))
    name = f"{FORMAT.partition('/')[0]}/{_version(policy)}"
    document = _Document(format=name, checks=checks, report=dict(policy.report), **parts)
    written: dict[str, Any] = document.model_dump(mode="json")
    for part in ("columns", "calibrator"):
        written[part] = {key: value for key, value in written[part].items() if value is not None}
    for field in policy.rule.unused_fields:
        del written["rule"][field]
    if policy.rule_reads == "calibrated":
        del written["rule_reads"]
    if not policy.abstain_on:
        del written["abstain_on"]
    return written


def _version(policy: FittedPolicy) -> int:
    is_new = policy.rule_reads == "model" or policy.columns.prediction is not None
    return 2 if is_new or policy.abstain_on else max(policy.calibrator.version, policy.rule.version)


def from_document(content: Any, title: str) -> FittedPolicy:
    """The policy that a file holds, if it still gives the outputs saved there."""
    check_format(content, FORMAT, title)
    document = validated(_Document, content, title, _REMEDY)
    parts = {name: value for name, value in document if name not in ("format", "checks", "report")}
    policy = FittedPolicy(**parts, _report=_restored_report(document.report, title))
    saved = document.checks
    try:
        inputs = np.array([check.input for check in saved])
        with np.errstate(all="ignore"):
            found = _checks(policy, inputs, [c.groups for c in saved], [c.draw for c in saved])
        agrees = inputs.shape[1:] == _examples(policy)[0].shape[1:] and all(
            (ours.decision, ours.set) == (theirs.decision, theirs.set)
            and np.allclose(ours.probability, theirs.probability, rtol=0, atol=1e-9)
            for ours, theirs in zip(found, saved, strict=True)
        )
    except (ArithmeticError, LookupError, TypeError, ValueError):
        agrees = False
    if not agrees:
        raise damaged(title, "it does not give the outputs saved in it; was it edited?", _REMEDY)
    return policy


def read_policy(path: PathLike) -> FittedPolicy:
    """The policy in a file."""
    with one_file(path) as file:
        return from_document(read_document(file), file.title)


def to_pickled(policy: FittedPolicy) -> str:
    """What a pickle keeps: the file's content and the trace, as JSON."""
    return json.dumps({"policy": to_document(policy), "trace": policy.trace})


def from_pickled(state: str | dict[str, Any]) -> FittedPolicy:
    """The policy in a pickle. An older pickle has the policy's fields in place of its JSON."""
    title = "The pickled policy"
    parts = json.loads(state) if isinstance(state, str) else dict(state)
    trace = parts.pop("trace")
    if isinstance(state, str):
        policy = from_document(parts["policy"], title)
    else:
        policy = FittedPolicy(_report=_restored_report(parts.pop("report"), title), **parts)
    return replace(policy, _trace=None if trace is None else restored(_Trace, trace, title))


def _restored_report(document: dict[str, Any], title: str) -> FitReport | None:
    """The report as typed values. A policy works without one."""
    if not document:
        return None
    known = {field.name for field in fields(FitReport)}
    own = {name: value for name, value in document.items() if name not in known}
    rest = {name: value for name, value in document.items() if name in known}
    return restored(FitReport, rest | {"calibrator_figures": own}, title)


def _examples(policy: FittedPolicy) -> tuple[Array, list[dict[str, str]], list[float]]:
    """Made-up inputs, so that the file holds none of its user's rows."""
    logits = np.array(_CHECKED_LOGITS)
    if not policy.is_binary:
        width = len(policy.classes)
        logits = np.cos(np.outer(logits, np.arange(1, width + 1))) * logits[:, None]
        logits = np.round(logits[: max(60 // width, 1)], 3)
    inputs = logits
    if policy.columns.role in ("score", "probs", "confidence"):
        inputs = np.round(sigmoid(logits), 3) if policy.is_binary else softmax(logits)
    elif policy.columns.role == "rating" and policy.calibrator.knots:
        inputs = np.quantile(policy.calibrator.knots, sigmoid(logits))
    groups = [
        {column: names[row % len(names)] for column, names in policy.groups.items()}
        for row in range(len(inputs))
    ]
    draws = list(_CHECKED_DRAWS[: len(inputs)])
    for group, value in _beside_edges(policy):
        inputs = np.append(inputs, value)
        groups.append(groups[0] | dict(zip(policy.rule.columns, group, strict=True)))
        draws.append(0.5)
    return inputs, groups, draws


def _beside_edges(policy: FittedPolicy) -> Iterator[tuple[tuple[str, ...], float]]:
    """An input on each side of the rule's thresholds, where those are on the input's own scale."""
    role = policy.columns.role
    if policy.rule_reads == "calibrated" and not policy.calibrator.is_idle:
        return
    for group, edge in policy.rule.edges[:_CHECKED_EDGES]:
        room = abs(edge) if role == "rating" else min(edge, 1 - edge)
        for value in (edge - room / 1000, edge + room / 1000) if 1e-9 < room < np.inf else ():
            yield group, float(logit(np.array(value))) if role in ("logit", "logits") else value


def _checks(
    policy: FittedPolicy, inputs: Array, groups: list[dict[str, str]], draws: list[float]
) -> list[_Check]:
    """What the policy makes of each input."""
    role, size = policy.columns.role, len(inputs)
    kind = Kind.PROBABILITY if policy.is_binary else Kind.CLASSES
    columns = {
        c: Categories(np.arange(size), tuple(row[c] for row in groups)) for c in policy.groups
    }
    rows = Predictions(
        {"rating": Kind.RATING, "confidence": Kind.TOP_LABEL}.get(role, kind),
        inputs,
        is_logit=role in ("logit", "logits"),
        groups=columns,
        features=blank_features(policy, size),
    )
    calibrated, decided = decide(replace(policy, unseen="overall"), rows, np.array(draws))
    abstain = np.zeros(size, dtype=bool) if decided.abstain is None else decided.abstain
    names = np.array(policy.classes, dtype=object)
    return [
        _Check(
            input=inputs[row].tolist(),
            groups=groups[row],
            draw=draws[row],
            probability=calibrated.score[row].tolist(),
            decision=None if abstain[row] else names[decided.choice[row]],
            set=None if decided.sets is None else names[decided.sets[row]].tolist(),
        )
        for row in range(size)
    ]
