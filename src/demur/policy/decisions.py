"""A policy's results: as arrays for Python, or as columns for a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core import threads
from demur.core.arithmetic import Array
from demur.core.matrix import Matrix
from demur.core.predictions import Kind, Predictions
from demur.core.tally import Rows
from demur.decide.rule import set_sizes
from demur.policy.apply import Application, Applied
from demur.policy.policy import FittedPolicy, decide
from demur.saved.atomic import PathLike
from demur.tables.extend import Extender, spread
from demur.tables.labels import typed_classes
from demur.tables.writers import row_writer

_FEW = 16
_typed = lru_cache(8)(typed_classes)


@dataclass(frozen=True, eq=False)
class Decisions:
    """One entry for each row, in order.

    `probability` is the event's, or has one column for each of `classes`; for a policy that reads
    a top label, it is the chance that this is right. `decision` is None
    where the policy abstains. `abstain` and `sets` (a tuple of classes for each row) are None
    unless the goal gives them. A row with a missing input has NaN, no decision and no set, and
    counts as abstaining. Classes that are whole numbers or booleans come back as such.
    """

    probability: Array
    decision: Array
    abstain: Array | None
    sets: list[tuple[Any, ...] | None] | None
    classes: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.decision)


@dataclass(frozen=True)
class Written:
    """What went into an output file."""

    rows: Rows
    abstained: int | None
    mean_set_size: float | None
    empty_sets: int | None

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if value is not None}
        return {"format": "demur.apply/1"} | figures | {"rows": self.rows.to_dict()}


def collect(application: Application) -> Decisions:
    classes = typed_classes(application.policy.classes)
    names = np.array(classes, dtype=object)
    steps = [*application.steps(whole=False)] or [application.empty_step()]

    def gathered(parts: Iterable[Any], missing: Any) -> Array:
        return np.concatenate(
            [_filled(p, s.used, missing) for p, s in zip(parts, steps, strict=True)]
        )

    answers = [step.answers(application.policy) for step in steps]
    if application.policy.columns.prediction is None:
        decision = gathered((names[own.codes] for own in answers), None)
    else:
        seen = sorted({name for own in answers for name in own.without_unused().names})
        typed = dict(zip(seen, typed_classes(seen), strict=True))
        spelled = (np.array([*map(typed.get, own.names)], object)[own.codes] for own in answers)
        decision, classes = gathered(spelled, None), tuple(typed.values())
    abstain = sets = None
    if steps[0].decided.abstain is not None:
        abstain = gathered((step.decided.abstain for step in steps), True)
        decision[abstain] = None
    if steps[0].decided.sets is not None:
        sets = gathered((_as_tuples(step.decided.sets, names) for step in steps), None).tolist()
    if application.policy.is_binary or any(step.used is not None for step in steps):
        probability = gathered((step.calibrated.score for step in steps), np.nan)
    else:
        probability = Matrix.stacked([step.calibrated.matrix for step in steps]).whole()
    return Decisions(probability, decision, abstain, sets, classes)


def of_few_scores(policy: FittedPolicy, given: object) -> Decisions | None:
    """What `collect` gives for a few sound floats, without a reader; None for anything else."""
    role = policy.columns.role
    is_plain = role in ("score", "logit") and not (
        policy.groups
        or policy.abstain_on
        or policy.rule.is_randomised
        or policy.calibrator.features
    )
    if isinstance(given, np.ndarray) and given.dtype == np.float64 and given.size <= _FEW:
        given = given.tolist()
    if not (is_plain and isinstance(given, list) and 0 < len(given) <= _FEW):
        return None
    least, most = (0.0, 1.0) if role == "score" else (-1e300, 1e300)
    if not all(isinstance(value, float) and least <= value <= most for value in given):
        return None
    rows = Predictions(Kind.PROBABILITY, np.array(given) + 0.0, is_logit=role == "logit")
    calibrated, decided = decide(policy, rows, None)
    classes = _typed(policy.classes)
    names = np.array(classes, dtype=object)
    decision = names[decided.choice]
    if decided.abstain is not None:
        decision[decided.abstain] = None
    sets = None if decided.sets is None else _as_tuples(decided.sets, names).tolist()
    return Decisions(calibrated.score, decision, decided.abstain, sets, classes)


def write(application: Application, path: PathLike, *, raw_text: bool) -> tuple[Written, list[str]]:
    """Writes the rows with their results. Gives the summary, and what to say of the columns."""
    policy, empty = application.policy, application.empty_step()
    tables = [binding.table for binding in application.reader.bindings]
    extender = Extender(tables, list(added_columns(policy, empty)))
    with row_writer(path, raw_text=raw_text) as writer:
        batches = (
            extender.columns(step.binding.table, step.batch, added_columns(policy, step))
            for step in application.steps(whole=True)
        )
        if not list(threads.mapped(writer.write, batches, workers=1)):
            writer.write(extender.columns(tables[0], empty.batch, added_columns(policy, empty)))
    return summarised(application), extender.notes


def summarised(application: Application) -> Written:
    rows, counts, empty = application.reader.rows, application.counts, application.empty_step()
    has_sets = empty.decided.sets is not None
    return Written(
        rows,
        None if empty.decided.abstain is None else counts["abstained"],
        counts["set_members"] / rows.used if has_sets and rows.used else None,
        counts["empty_sets"] if has_sets else None,
    )


def added_columns(policy: FittedPolicy, step: Applied) -> dict[str, pa.Array]:
    decided, names = step.decided, pa.array(policy.classes, pa.string())
    columns = (
        {"demur_probability": pa.array(step.calibrated.score)}
        if policy.is_binary
        else {
            f"demur_probability_{name}": pa.array(column)
            for name, column in zip(
                policy.classes, np.ascontiguousarray(step.calibrated.score.T), strict=True
            )
        }
    )
    answers = step.answers(policy)
    chosen = pa.array(answers.codes, mask=decided.abstain)
    columns["demur_decision"] = pa.array(answers.names, pa.string()).take(chosen)
    if decided.abstain is not None:
        columns["demur_abstain"] = pa.array(decided.abstain)
    if decided.sets is not None:
        offsets = np.append(0, np.cumsum(set_sizes(decided.sets))).astype(np.int32)
        columns["demur_set"] = pa.ListArray.from_arrays(offsets, names.take(_members(decided.sets)))
    return {name: spread(values, step.used) for name, values in columns.items()}


def _members(sets: Array) -> Array:
    """The classes of every set, end to end."""
    members: Array = np.flatnonzero(sets) % sets.shape[1]
    return members


def _filled(values: Array, used: Array | None, missing: Any) -> Array:
    if used is None:
        return values
    whole = np.full((len(used), *values.shape[1:]), missing, dtype=values.dtype)
    whole[used] = values
    return whole


def _as_tuples(sets: Any, names: Sequence[Any] | Array) -> Array:
    members = np.asarray(names)[_members(sets)].tolist()
    stops = np.cumsum(set_sizes(sets)).tolist()
    found = (tuple(members[start:stop]) for start, stop in zip([0, *stops], stops, strict=False))
    return np.fromiter(found, dtype=object, count=len(stops))
