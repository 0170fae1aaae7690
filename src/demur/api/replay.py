"""`demur.replay`: try a monitor on a labelled history."""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from demur.api.fit import labelled_rows
from demur.api.policy import columns_for
from demur.api.source import open_source, warn_of
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.predictions import OUTSIDE, Predictions
from demur.monitor import replay as plain
from demur.monitor.monitored_policy import MonitoredPolicy
from demur.monitor.settings import REPLAY_METHODS, MonitorSettings, parse_settings
from demur.options import Numeric, whole_number
from demur.policy.apply import matched_rows
from demur.policy.file import read_policy
from demur.policy.policy import FittedPolicy
from demur.report.showing import Shown, write_page
from demur.saved.atomic import PathLike
from demur.tables.columns import Columns
from demur.tables.labels import class_key
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import ROLES
from demur.words import percent

_MOST_SEEDS = 10_000
_OUTSIDE_NAME = "(outside the classes)"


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
    classes: Iterable[object] | None = None,
    by: Any = None,
    where: Any = None,
    policy: FittedPolicy | PathLike | None = None,
    method: str = "tracker",
    coverage: Numeric = 0.9,
    query_rate: Numeric | None = None,
    seed: int = 0,
    seeds: int = 1,
    horizon: int | None = None,
    thresholds: Any = None,
    confidence_level: Numeric = 0.95,
    baseline_accuracy: Numeric | None = None,
    baseline_rows: int | None = None,
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    progress: bool = False,
    html: PathLike | None = None,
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
        coverage=coverage,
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
    fitted = policy if policy is None or isinstance(policy, FittedPolicy) else read_policy(policy)
    monitored = None if fitted is None else MonitoredPolicy(fitted)
    named = ColumnKeywords(roles, where, by, classes, positive, has_data=data is not None)
    reading = read_options(separator, decimal, encoding, sheet)
    with open_source(data, outputs=[html], progress=progress) as source:
        reader = source.reader(Request(_columns(named, monitored), reading, strict=strict))
        if "label" not in reader.columns.roles:
            raise DemurError("A replay needs every row's outcome. Name their column with --label.")
        rows, gap = labelled_rows(reader, keep_case=fitted is not None and fitted.keep_case)
        probabilities, review = _calibrated(rows, monitored)
    warn_of([*([_of_replay(gap.cause)] if gap else []), *reader.notes], reader.rows)
    labels = rows.outcome.astype(np.intp)

    settings = given.for_replay(len(labels)).with_baseline(monitored)
    names = monitored.classes if monitored else rows.classes or reader.interpreter.outcome_names
    stream = plain.Stream(probabilities, labels, review, names, reader.rows)
    replayed = _replay_with_misses if (labels == OUTSIDE).any() else plain.replay_stream
    result = Replay(**vars(replayed(stream, settings, seeds)))
    write_page(result, html)
    return result


def _of_replay(cause: str) -> str:
    """What follows for a replay from rows that are not like the rest."""
    return (
        f"{cause} The replay describes only the rows that it could use, and a live monitor may do "
        "far worse. Replay a random sample of all the rows, labelled in full."
    )


def _replay_with_misses(
    stream: plain.Stream, settings: MonitorSettings, seeds: int
) -> plain.ReplayResult:
    """The replay of a stream in which some labels are outside the classes.

    They get a column that no set can hold: each one's score is above 1, and above every earlier
    score that a threshold could be taken from. OCPQ's bounds are left out, since they promise a
    coverage only if the widest set always covers.
    """
    is_outside, width = stream.label == OUTSIDE, len(stream.classes)
    if (reachable := 1 - float(is_outside.mean())) < Fraction(settings.coverage):
        warn_of([f"The target is out of reach: only {percent(reachable)} of labels are classes."])
    column = np.where(is_outside, -np.cumsum(is_outside), -np.inf)
    widened = replace(
        stream,
        probabilities=np.column_stack([stream.probabilities, column]),
        label=np.where(is_outside, width, stream.label),
        classes=(*stream.classes, _OUTSIDE_NAME),
    )
    result = plain.replay_stream(widened, settings, seeds)
    return replace(result, classes=width, regret_bound=None, regret_bound_whp=None)


def _columns(named: ColumnKeywords, monitored: MonitoredPolicy | None) -> Columns:
    """The columns that were named, or else those of the policy, with a label."""
    if named.by is not None and not (monitored and monitored.columns):
        raise DemurError(
            "--by is for a --policy that calibrates by group. To replay one group, use --where."
        )
    if monitored is None:
        return named.columns()
    columns = columns_for(monitored.policy, named)
    event = monitored.classes[1] if monitored.is_binary else None
    if named.positive is not None and class_key(str(named.positive)) != class_key(event or ""):
        raise DemurError(
            "--positive differs from the event that the --policy was fitted on. Drop it to "
            "replay the policy's own event, or fit a policy for this one."
        )
    return replace(columns, wanted=("label",), positive=columns.positive or event)


def _calibrated(rows: Predictions, monitored: MonitoredPolicy | None) -> tuple[Array, Array]:
    """A probability for each row and class, and which rows the policy sends for review."""
    if monitored is None:
        return rows.by_class.whole(), np.zeros(len(rows), dtype=bool)
    return monitored.calibrated(matched_rows(monitored.policy, rows))
