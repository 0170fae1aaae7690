"""A monitor's status in Prometheus's text format. docs/operating.md lists the series."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from demur.monitor.answers import Estimates, Figures, Promise, Share, Status
from demur.monitor.monitor import Monitor

# Each period but "all" is so many days in UTC, today included. Dates would keep adding series.
PERIODS = {"30d": 30, "7d": 7, "1d": 1}
MOST_GROUPS, MOST_PROMISES = 50, 200

_Sample: TypeAlias = tuple[str, dict[str, str], float | None]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_OF_STATUS = {
    "rounds_total": ("rounds", "Items decided."),
    "queries_total": ("queries", "Items chosen at random for a label."),
    "pending": ("pending", "Random queries with no label yet."),
    "queued": ("queued", "Items that wait for review, for any reason."),
    "coverage_target": ("target", "The coverage aimed for."),
    "coverage_low": ("coverage_low", "Lower bound on the coverage of the sets given out."),
    "coverage_high": ("coverage_high", "Upper bound on that coverage."),
    "mean_set_size": ("mean_set_size", "Mean size of all the sets given out."),
    "recent_set_size": ("recent_set_size", "The same for the last 1,000 rounds."),
    "alarm": ("alarm", "1 from a rise in the model's error rate until it is cleared."),
    "policy_version": ("version", "1, and one more for each roll-over."),
}
_OF_SHARE = {
    "": ("value", "The approximate value"),
    "_low": ("low", "The approximate lower limit"),
    "_high": ("high", "The approximate upper limit"),
    "_guaranteed_low": ("guaranteed_low", "The guaranteed lower bound"),
    "_guaranteed_high": ("guaranteed_high", "The guaranteed upper bound"),
    "_labels": ("labels", "The labels"),
}
_HELP = {
    **{name: text for name, (_, text) in _OF_STATUS.items()},
    **{f"estimate{end}": f"{text} of a figure." for end, (_, text) in _OF_SHARE.items()},
    **{f"promise{end}": f"{text} of a promised figure." for end, (_, text) in _OF_SHARE.items()},
    "period_rounds": "Items decided in a period.",
    "answer_rate": "The share of decisions that were not handed over.",
    "promise_target": "What was promised.",
    "promise_holds": "1 if the guaranteed bounds show that the promise holds.",
    "promise_fails": "1 if the guaranteed bounds show that it fails.",
    "promise_labels_needed": "About how many labels in all would show that it holds.",
    "left_out": "Groups or promises that have no series, since there are too many.",
}


def scrape(monitor: Monitor) -> str:
    """The series of all time and of each recent period."""
    today = datetime.now(UTC).date()
    recent = {
        period: monitor.status(since=today - timedelta(days - 1))
        for period, days in PERIODS.items()
    }
    return exposition(monitor.status(), **recent)


def exposition(status: Status, **recent: Status) -> str:
    """The series of a status, and of others by period. A figure not yet known is left out."""
    samples: list[_Sample] = [
        (name, {}, getattr(status, field)) for name, (field, _) in _OF_STATUS.items()
    ]
    for period, own in {"all": status, **recent}.items():
        samples += _of_promises(own.promises, period)
        if own.estimates is not None:
            samples += _of_estimates(own.estimates, period)
    lines: dict[str, dict[str, float]] = defaultdict(dict)
    for name, labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
            lines[name][f"{{{pairs}}}" if pairs else ""] = value + 0
    return "".join(
        f"# HELP demur_{name} {_HELP[name]}\n"
        f"# TYPE demur_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        + "".join(f"demur_{name}{labels} {value}\n" for labels, value in series.items())
        for name, series in lines.items()
    )


def _of_estimates(estimates: Estimates, period: str) -> Iterator[_Sample]:
    """The figures of all the rounds, and of the busiest groups."""
    groups = [(column, *each) for column, own in estimates.groups.items() for each in own.items()]
    groups.sort(key=lambda each: -each[2].rounds)
    yield "left_out", {"period": period, "kind": "groups"}, len(groups[MOST_GROUPS:])
    overall: tuple[str, str, Figures] = "", "", estimates
    for column, group, figures in (overall, *groups[:MOST_GROUPS]):
        labels = {"period": period, "column": column, "group": group}
        yield "period_rounds", labels, figures.rounds
        yield "answer_rate", labels, figures.answer_rate
        for figure, share in vars(figures).items():
            if isinstance(share, Share):
                yield from _of_share("estimate", {"figure": figure} | labels, share)


def _of_promises(promises: list[Promise], period: str) -> Iterator[_Sample]:
    """Those that fail come first, and then those with the most labels."""
    ranked = sorted(promises, key=lambda each: (each.verdict != "fails", -each.estimate.labels))
    yield "left_out", {"period": period, "kind": "promises"}, len(ranked[MOST_PROMISES:])
    for promise in ranked[:MOST_PROMISES]:
        labels = {
            "figure": promise.figure,
            "period": period,
            "column": _joined(promise.groups),
            "group": _joined(promise.groups.values()),
            "class": "" if promise.label is None else str(promise.label),
        }
        yield "promise_target", labels, promise.target
        yield "promise_holds", labels, promise.verdict == "holds"
        yield "promise_fails", labels, promise.verdict == "fails"
        yield "promise_labels_needed", labels, promise.labels_needed
        yield from _of_share("promise", labels, promise.estimate)


def _of_share(name: str, labels: dict[str, str], share: Share) -> Iterator[_Sample]:
    for end, (field, _) in _OF_SHARE.items():
        yield f"{name}{end}", labels, getattr(share, field)


def _joined(names: Iterable[str]) -> str:
    """One name as it is, and several as a line of CSV, so that no two lists look alike."""
    if len(names := list(names)) < 2:
        return "".join(names)
    csv.writer(line := io.StringIO()).writerow(names)
    return line.getvalue().removesuffix("\r\n")
