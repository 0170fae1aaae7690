"""`demur.replay`: try a monitor on a labelled history."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from demur.api.fit import labelled_rows
from demur.api.handover import Handover, Notes
from demur.api.policy import columns_for
from demur.api.source import open_source, warn_of
from demur.core.draws import uniform
from demur.core.errors import DemurError
from demur.core.groups import with_usual_spellings
from demur.core.predictions import OUTSIDE, Predictions
from demur.decide.per_group import parse_per
from demur.monitor import replay as plain
from demur.monitor.goals import weakened
from demur.monitor.items import Front, Items
from demur.monitor.plan import Plan
from demur.monitor.settings import REPLAY_METHODS, MonitorSettings, parse_settings
from demur.options import Numeric, whole_number
from demur.policy.apply import matched_rows
from demur.policy.file import read_policy
from demur.policy.policy import FittedPolicy
from demur.report.showing import Shown
from demur.saved.atomic import PathLike
from demur.tables.columns import Columns
from demur.tables.labels import class_key
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import ROLES
from demur.words import listed, percent

_MOST_SEEDS = 10_000


class _Default(float):
    """A default that can be told from the same number given, so that a policy's may replace it."""


_COVERAGE = _Default(0.9)


class Replay(plain.ReplayResult, Shown):
    """How a monitor would have done. Print it for the report; `to_dict` gives the JSON."""

    _subject = "replay"


def replay(
    data: Any = None,
    *,
    label: Any = None,
    positive: object = None,
    score: Any = None,
    logit: Any = None,
    probs: Any = None,
    logits: Any = None,
    logprobs: Any = None,
    classes: Iterable[object] | None = None,
    by: Any = None,
    reason: Any = None,
    where: Any = None,
    policy: FittedPolicy | PathLike | None = None,
    method: str = "tracker",
    coverage: Numeric = _COVERAGE,
    query_rate: Numeric | None = None,
    seed: int = 0,
    seeds: int = 1,
    horizon: int | None = None,
    thresholds: Any = None,
    confidence_level: Numeric = 0.95,
    baseline_accuracy: Numeric | None = None,
    baseline_rows: int | None = None,
    max_error: Numeric | None = None,
    min_recall: Numeric | None = None,
    per: str | Iterable[str] | None = None,
    queries: str | None = None,
    frozen: bool = False,
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    no_header: bool = False,
    title: str | None = None,
    note: Notes | None = None,
    full: bool = False,
    progress: bool = False,
    html: PathLike | None = None,
    table: PathLike | None = None,
) -> Replay:
    """Runs a monitor over the rows in order. It sees only the labels that it queries.

    The columns are as for `demur.audit`, and the settings as for `demur.Monitor.open`. `method`
    may also be "aci", which sees every label. With T rows, `query_rate` defaults to T^(−1/3) and
    OCPQ's `horizon` to T. `seeds` is the number of runs, from `seed` upwards.

    >>> result = replay(label=[0, 1] * 500, score=[0.2, 0.9] * 500, query_rate=0.1)
    >>> result.rounds, result.coverage_low <= result.coverage <= result.coverage_high
    (1000, True)
    """
    roles = {name: value for name, value in locals().items() if name in ROLES}
    given = parse_settings(
        REPLAY_METHODS,
        method=method,
        coverage=None if coverage is _COVERAGE else coverage,
        max_error=max_error,
        min_recall=min_recall,
        per=per,
        frozen=frozen,
        queries=queries,
        query_rate=query_rate,
        seed=seed,
        horizon=horizon,
        thresholds=thresholds,
        confidence_level=confidence_level,
        baseline_accuracy=baseline_accuracy,
        baseline_rows=baseline_rows,
    )
    seeds = whole_number("--seeds", seeds, least=1, most=_MOST_SEEDS)
    given.checked()
    handover = Handover.of(title, note, full=full, html=html, table=table)
    fitted = policy if policy is None or isinstance(policy, FittedPolicy) else read_policy(policy)
    front = Front(fitted)
    named = ColumnKeywords(roles, where, by, classes, positive, has_data=data is not None)
    reading = read_options(separator, decimal, encoding, sheet, no_header)
    with open_source(data, outputs=handover.outputs, progress=progress) as source:
        reader = source.reader(Request(_columns(named, fitted, given), reading, strict=strict))
        if "label" not in reader.columns.roles:
            raise DemurError("A replay needs every row's outcome. Name their column with --label.")
        keep_case = fitted is not None and fitted.keep_case
        rows, gap = labelled_rows(reader, keep_case=keep_case)
        items = _items(with_usual_spellings(rows, keep_case=keep_case), front)
    labels = rows.outcome.astype(np.intp)
    names = fitted.classes if fitted else rows.classes or reader.interpreter.outcome_names
    plan = Plan.of(given.for_replay(len(labels)), front, len(names))
    if lacking := [name for name in plan.promised_columns if name not in items.groups]:
        raise DemurError(f"--per needs each row's {listed(lacking)}. Give it in by, by that name.")

    notes = [*([_of_replay(gap.cause)] if gap else []), *reader.notes, *weakened(given, fitted)]
    if (reachable := float((labels != OUTSIDE).mean())) < plan.goals.sets.level:
        notes.append(
            f"The target is out of reach: only {percent(reachable)} of labels are classes."
        )
    warn_of(notes, reader.rows)
    stream = plain.Stream(items, labels, names, reader.rows)
    found = plain.replay_stream(stream, plan, seeds)
    result = Replay(**vars(replace(found, about=handover.about(data))))
    handover.deliver(result)
    return result


def _of_replay(cause: str) -> str:
    """What follows for a replay from rows that are not like the rest."""
    return (
        f"{cause} The replay describes only the rows that it could use, and a live monitor may do "
        "far worse. Replay a random sample of all the rows, labelled in full."
    )


def _columns(named: ColumnKeywords, policy: FittedPolicy | None, given: MonitorSettings) -> Columns:
    """The columns that were named, or else those of the policy, with a label and every group."""
    own, columns = named.by, parse_per(given.per)[1]
    names = [] if own is None else [own] if isinstance(own, str) else own
    if (
        named.has_data
        and isinstance(names, list | tuple)
        and all(isinstance(n, str) for n in names)
    ):
        # As many other columns stand in for those that a calibrator reads, as in `apply`.
        read = tuple(policy.groups) if policy else ()
        if policy and policy.calibrator.columns and len(names) == len(read) and not columns:
            read = read if set(names) & set(read) else ()
        named = replace(named, by=[*dict.fromkeys((*read, *names, *columns))] or None)
    if policy is None:
        return named.columns()
    found = columns_for(policy, named, keeps_by=True)
    event = policy.classes[1] if policy.is_binary else None
    if named.positive is not None and class_key(str(named.positive)) != class_key(event or ""):
        raise DemurError(
            "--positive differs from the event that the --policy was fitted on. Drop it to "
            "replay the policy's own event, or fit a policy for this one."
        )
    return replace(found, wanted=("label",), positive=found.positive or event)


def _items(rows: Predictions, front: Front) -> Items:
    """The rows as the policy in front sees them. Its random draws are by position."""
    if (policy := front.policy) is None:
        return front.items(rows, None)
    matched = matched_rows(policy, rows)
    kept = {
        name: own
        for name, own in rows.groups.items()
        if all(own is not m for m in matched.groups.values())
    }
    if not set(policy.groups) <= set(rows.groups) and set(rows.groups) != {"group"}:
        warn_of([f"Took {listed(rows.groups)} as the policy's {listed(policy.groups)}."])
    draws = uniform(np.arange(len(rows)), policy.seed, "position")
    return front.items(replace(matched, groups={**matched.groups, **kept}), draws)
