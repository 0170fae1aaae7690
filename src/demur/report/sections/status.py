"""A live monitor's status, and the words that a replay shares with it."""

from collections.abc import Iterator, Sequence

from demur import words
from demur.monitor.answers import Figures, Promise, Share, Status
from demur.report.blocks import Block, Cell, Text, TextTable
from demur.report.sections import Outline
from demur.report.wording import share

METHOD_NAMES = {"tracker": "the tracker", "ocpq": "OCPQ", "aci": "ACI, which sees every label"}
# About what the alarm needs to see an error rate double.
FEW_LABELS = 200
_MOST_ALARMS, _MOST_PROMISES = 8, 12
_TITLES = {
    "accuracy": "Accuracy",
    "answered_error": "Error of answers",
    "recall": "Recall",
    "precision": "Precision",
    "coverage": "Coverage",
}
_VERDICTS = ("fails", "undecided", "holds")


@Outline
def outline(status: Status) -> tuple[str, str]:
    rounds = words.counted(status.rounds, "round")
    version = f"Version {status.version}" if status.version > 1 else ""
    return f"Monitor after {rounds}, with {METHOD_NAMES[status.method]}", version


@outline.section(0)
def facts(status: Status) -> Iterator[Block]:
    bounds = bounds_sentence(status.coverage_low, status.coverage_high, status.confidence_level)
    sizes = f"{size_text(status.mean_set_size)} on average, {size_text(status.recent_set_size)}"
    labelled = ", all labelled."
    if status.pending:
        labelled = f". Until the last {status.pending:,} are labelled, they widen the bounds."
    sounding = "SOUNDING. " if status.alarm else "Cleared. " if status.alarms else ""
    alarms = alarms_sentence(status.alarms, status.queries - status.pending, status.class_alarms)
    if broken := [each for each in status.promises if each.verdict == "fails"]:
        more = f", and {len(broken) - 1:,} more" if len(broken) > 1 else ""
        yield Text(f"A promise is broken: {_promise_text(broken[0])}{more}.", "lead")
    rows = [
        ("Classes", f"{words.listed(status.classes, 10)}."),
        (
            "Target",
            f"{share(status.target)} coverage, querying {share(status.query_rate)} of rounds.",
        ),
        ("Provable", f"So far, {bounds}"),
        ("Set size", f"{sizes} lately."),
        ("Queries", f"{status.queries:,}{labelled}"),
        ("Queue", f"{words.counted(status.queued, 'item')} to review."),
        ("Alarm", sounding + alarms),
    ]
    yield TextTable((), rows)


@outline.section(10, "Promises")
def promises(status: Status) -> Iterator[Block]:
    def gravity(each: Promise) -> int:
        return _VERDICTS.index(each.verdict)

    shown = status.promises
    if len(shown) > _MOST_PROMISES:
        shown = sorted(shown, key=lambda each: (gravity(each), headroom(each)))[:_MOST_PROMISES]
        yield Text(f"These are the weakest of {len(status.promises):,}. --json has all.", "quiet")
    for each in shown:
        text = _promise_text(each)
        yield Text(f"{text[0].upper()}{text[1:]}: {_standing(each)}")
    yield Text(
        f"Guaranteed ranges hold on any stream, each with {100 * status.confidence_level:g}% "
        "confidence. Estimates are approximate. Both are of all the rounds so far, and can hide a "
        "recent fall.",
        "quiet",
    )


@outline.section(20, "Estimates")
def estimates(status: Status) -> Iterator[Block]:
    if (found := status.estimates) is None or not found.rounds:
        return
    parts: dict[str, Figures] = {"All": found, **found.periods}
    for column, own in found.groups.items():
        parts |= {f"{column}: {name}": figures for name, figures in own.items()}
    hidden = ("coverage", *(["answered_error"] if found.answer_rate == 1 else []))
    names = [name for name in _TITLES if name not in hidden and getattr(found, name) is not None]
    rows = [
        [
            *(title, f"{own.rounds:,}", share(own.answer_rate)),
            *(_cell(getattr(own, name)) for name in names),
        ]
        for title, own in parts.items()
    ]
    header = ("", "Rounds", "Answered", *map(_TITLES.get, names))
    yield TextTable(header, rows, sizes=[own.rounds for own in parts.values()])  # type: ignore[arg-type]


def _cell(found: Share) -> Cell | str:
    if found.value is None:
        return "not yet known"
    return Cell(share(found.value), (share(found.low), share(found.high)))


def _promise_text(promise: Promise) -> str:
    """What is promised, such as "recall of 'unsafe' at least 95%, for language 'de'"."""
    name = _TITLES[promise.figure].lower()
    of = "" if promise.label is None else f" of {words.quoted(promise.label)}"
    side = {"answered_error": "at most ", "coverage": ""}.get(promise.figure, "at least ")
    where = ", ".join(f"{column} {words.quoted(own)}" for column, own in promise.groups.items())
    return f"{name}{of} {side or 'at '}{share(promise.target)}{where and f', for {where}'}"


def _standing(promise: Promise) -> str:
    found, is_aimed = promise.estimate, promise.adapts and promise.aim == promise.target
    verdict = {"fails": "BROKEN.", "holds": "shown to hold."}.get(promise.verdict)
    sentences = [verdict or ("not shown to be broken." if is_aimed else "not yet knowable.")]
    sentences.append(f"Guaranteed {share(found.guaranteed_low)} to {share(found.guaranteed_high)}.")
    if found.value is None:
        sentences.append(f"No estimate yet. {found.reason}")
    else:
        sentences.append(
            f"Estimated at {share(found.value)} ({share(found.low)} to {share(found.high)}), from "
            f"{words.counted(found.labels, 'label')}."
        )
    if promise.since > 1:
        sentences.append(f"It is judged from round {promise.since:,}.")
    if promise.labels_needed:
        sentences.append(f"To show it would take about {promise.labels_needed:,} queries in all.")
    if not promise.adapts:
        sentences.append("It is only measured: no label moves its cutoff.")
    elif not is_aimed:
        sentences.append(f"The cutoff aims at {share(promise.aim)}.")
    return " ".join(sentences)


def headroom(promise: Promise) -> float:
    """How far the estimate is on the good side of the target."""
    room = 0.0 if promise.estimate.value is None else promise.estimate.value - promise.target
    return -room if promise.figure == "answered_error" else room


def bounds_sentence(low: float, high: float, level: float) -> str:
    return f"coverage is {share(low)} to {share(high)}, with {100 * level:g}% confidence."


def alarms_sentence(rounds: Sequence[int], labels: float, of_class: Sequence[int] = ()) -> str:
    if not rounds and labels < FEW_LABELS:
        return f"None, but with {words.counted(labels, 'label')} a rise could well go unseen."
    if not rounds:
        return "No rise in the model's error rate was seen."
    kinds = {
        "The model was seen to miss more of the watched class": of_class,
        "The model's error rate was seen to rise": [n for n in rounds if n not in of_class],
    }
    return " ".join(
        f"{text} at round {', '.join(f'{n:,}' for n in own[:_MOST_ALARMS])}"
        f"{' and more' if len(own) > _MOST_ALARMS else ''}."
        for text, own in kinds.items()
        if own
    )


def size_text(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"
