"""A live monitor's status, and the words that a replay shares with it."""

from collections.abc import Iterator, Sequence

from demur import words
from demur.monitor.answers import Status
from demur.report.blocks import Block, TextTable
from demur.report.sections import Outline
from demur.report.wording import share

METHOD_NAMES = {"tracker": "the tracker", "ocpq": "OCPQ", "aci": "ACI, which sees every label"}
# About what the alarm needs to see an error rate double.
_FEW_LABELS = 200
_MOST_ALARMS = 8


@Outline
def outline(status: Status) -> tuple[str, str]:
    rounds = words.counted(status.rounds, "round")
    return f"Monitor after {rounds}, with {METHOD_NAMES[status.method]}", ""


@outline.section(0)
def facts(status: Status) -> Iterator[Block]:
    bounds = bounds_sentence(status.coverage_low, status.coverage_high, status.confidence_level)
    sizes = f"{size_text(status.mean_set_size)} on average, {size_text(status.recent_set_size)}"
    labelled = ", all labelled."
    if status.pending:
        labelled = f". Until the last {status.pending:,} are labelled, they widen the bounds."
    sounding = "SOUNDING. " if status.alarm else "Cleared. " if status.alarms else ""
    rows = [
        ("Classes", f"{words.listed(status.classes, 10)}."),
        ("Target", f"{share(status.target)}, querying {share(status.query_rate)} of rounds."),
        ("Provable", f"So far, {bounds}"),
        ("Set size", f"{sizes} lately."),
        ("Queries", f"{status.queries:,}{labelled}"),
        ("Queue", f"{words.counted(status.queued, 'item')} to review."),
        ("Alarm", sounding + alarms_sentence(status.alarms, status.queries - status.pending)),
    ]
    yield TextTable((), rows)


def bounds_sentence(low: float, high: float, level: float) -> str:
    return f"coverage is {share(low)} to {share(high)}, with {100 * level:g}% confidence."


def alarms_sentence(rounds: Sequence[int], labels: float) -> str:
    if not rounds and labels < _FEW_LABELS:
        return f"None, but with {words.counted(labels, 'label')} a rise could well go unseen."
    if not rounds:
        return "No rise in the model's error rate was seen."
    shown = ", ".join(f"{number:,}" for number in rounds[:_MOST_ALARMS])
    more = " and more" if len(rounds) > _MOST_ALARMS else ""
    return f"The model's error rate was seen to rise at round {shown}{more}."


def size_text(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"
