"""What a monitor's owner should know first: what is wrong, for whom, how much, and what to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from demur.monitor.answers import Promise, Share
from demur.monitor.history import Event, History, Period
from demur.monitor.ledger import Key
from demur.report.sections.status import FEW_LABELS, headroom
from demur.report.wording import share
from demur.words import counted, quoted

Level = Literal["bad", "warning", "unknown", "good"]
_DAY, _MOST_WAITING, _LEAST_CHANGE = 86_400, 0.2, 0.05
_REFIT = "fit a new policy on the latest labels, and roll over to it"


@dataclass(frozen=True)
class Finding:
    level: Level
    tag: str
    title: str
    detail: str
    advice: str = ""
    can_clear: bool = False


@dataclass(frozen=True)
class Standing:
    """A promise, which is the status's `place`-th, with its figure in the `recent` rounds.

    It `is_slipping` if that misses the target by more than chance explains in so many promises.
    """

    place: int
    promise: Promise
    recent: Share
    is_slipping: bool

    @property
    def verdict(self) -> tuple[Level, str]:
        if self.promise.verdict == "fails":
            return "bad", "Broken"
        if self.is_slipping:
            return "warning", "Missed lately"
        if self.promise.verdict == "holds":
            return "good", "Holds so far"
        if self.promise.estimate.value is None:
            return "unknown", "Too few labels"
        return "unknown", "Undecided"


def standings(history: History) -> list[Standing]:
    """Every promise, the gravest first. Among like ones, the decision's come before the sets'."""
    promises, normal = history.status.promises, NormalDist()
    risk = (1 - history.status.confidence_level) / 2
    widening = normal.inv_cdf(risk / len(promises)) / normal.inv_cdf(risk)
    found = []
    for place, promise in enumerate(promises):
        recent, is_slipping = history.recent_share(promise), False
        sign = -1 if promise.figure == "answered_error" else 1
        best = recent.low if sign < 0 else recent.high
        if recent.value is not None and best is not None:
            best = recent.value + widening * (best - recent.value)
            is_slipping = sign * (best - promise.target) < 0
        found.append(Standing(place, promise, recent, is_slipping))

    def gravity(each: Standing) -> tuple[bool, bool, bool, float]:
        own = each.promise
        return own.verdict != "fails", not each.is_slipping, own.figure == "coverage", headroom(own)

    return sorted(found, key=gravity)


def findings(
    history: History, ranked: list[Standing], periods: list[Period], events: list[Event], now: float
) -> list[Finding]:
    """The findings, the gravest first. There is always one."""
    if not history.status.rounds:
        advice = "Post the model's outputs to /v1/decisions."
        return [Finding("unknown", "No items", "Nothing has been decided yet.", "", advice)]
    found = [
        *_broken(history, ranked),
        *_alarm(history, periods, events),
        *_slipping(history, ranked),
        *_blind(history, now),
    ]
    if not any(each.level == "bad" for each in found):
        found += _weak_group(history)
    return found or [_nothing_wrong(history, ranked)]


def promised(promise: Promise) -> str:
    """A promise in the terms of the decision, with the group that it is made to."""
    target, label = f"{100 * promise.target:.4g}%", quoted(promise.label)
    items = "items" if promise.label is None else f"{label} items"
    text = {
        "answered_error": f"At most {target} of automatic answers are wrong",
        "recall": f"At least {target} of {label} items are caught",
        "precision": f"At least {target} of the items flagged as {label} are so",
        "coverage": f"{target} of {items} get a set that holds their true class",
    }[promise.figure]
    whom = ", ".join(f"{column} {quoted(name)}" for column, name in promise.groups.items())
    return f"{text}, for {whom}" if whom else text


def lately(history: History) -> str:
    """The recent rounds, as a sentence names them."""
    if history.recent_days is None:
        return f"the last {counted(history.status.rounds - history.recent_from + 1, 'item')}"
    return f"the last {history.recent_days} days"


def age(seconds: float) -> str:
    for length, unit in ((_DAY, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= 2 * length:
            return counted(seconds // length, unit)
    return "under 2 minutes"


def _broken(history: History, ranked: list[Standing]) -> Iterator[Finding]:
    if not (broken := [each for each in ranked if each.promise.verdict == "fails"]):
        return
    promise, recent = broken[0].promise, broken[0].recent
    found, is_error = promise.estimate, promise.figure == "answered_error"
    bound = f"at least {share(found.guaranteed_low)}"
    bound = bound if is_error else f"at most {share(found.guaranteed_high)}"
    detail = f"So far it is {bound}"
    if found.value is not None:
        detail = f"So far it is about {share(found.value)}, and {bound} allowing for chance"
    detail += f". In {lately(history)}: about {share(recent.value)}." if recent.value else "."
    if len(broken) > 1:
        detail += f" Broken too: {counted(len(broken) - 1, 'other promise')}, listed below."
    yield Finding("bad", "Promise broken", f"Promised: {_lower(promise)}.", detail, _mend(promise))


def _slipping(history: History, ranked: list[Standing]) -> Iterator[Finding]:
    if not (slipping := [each for each in ranked if each.verdict[0] == "warning"]):
        return
    promise, recent = slipping[0].promise, slipping[0].recent
    detail = f"In {lately(history)} it was {_about(recent)}, which the total so far hides."
    if len(slipping) > 1:
        detail += f" Missed too: {counted(len(slipping) - 1, 'other promise')}, listed below."
    title = f"Promised: {_lower(promise)}."
    yield Finding("warning", "Missed lately", title, detail, _mend(promise))


def _mend(promise: Promise) -> str:
    whose = "this group's" if promise.groups else "these"
    if promise.adapts:
        return (
            f"Have people check {whose} decisions until the monitor's cutoff catches up, and keep "
            f"the queue labelled. If it lasts, {_REFIT}."
        )
    return f"The rule is fixed and will not mend. Have people check {whose} decisions; {_REFIT}."


def _alarm(history: History, periods: list[Period], events: list[Event]) -> Iterator[Finding]:
    if not (sounding := [each for each in events if each.is_sounding]):
        return
    first, figure, title = sounding[0], "accuracy", "The model is wrong more often than it was."
    if all(each.kind == "class alarm" for each in sounding):
        event = quoted(history.status.classes[1])
        figure, title = "recall", f"The model misses more {event} items than it did."
    # Another policy's rounds, or those before an alarm that was dealt with, are no yardstick.
    start = max((e.round for e in events if not e.is_sounding and e.round < first.round), default=0)
    before = history.figures(*(each for each in periods if start <= each.last < first.round))
    after = history.figures(*(each for each in periods if each.last >= first.round))
    then, since = getattr(before, figure).value, getattr(after, figure)
    then = history.baseline_accuracy if then is None and figure == "accuracy" else then
    name = "Accuracy" if figure == "accuracy" else "With the monitor's cutoff, the share caught"
    detail = f"It sounded at item {first.round:,}. Too few labels have come since to say how much."
    if since.value is not None:
        earlier = "" if then is None else f", against {share(then)} before"
        detail = f"{name} is {_about(since)} since it sounded at item {first.round:,}{earlier}."
    rates = before.answer_rate, after.answer_rate
    if rates[0] is not None and rates[1] is not None and rates[0] - rates[1] >= _LEAST_CHANGE:
        detail += f" Hand-overs rose from {share(1 - rates[0])} of items to {share(1 - rates[1])}."
    if weak := _weakest(history):
        detail += f" It is worst for {weak[0]}: accuracy of {_about(weak[1])} lately."
    advice = "Find what changed in the items. Retrain on the latest labels, then clear the alarm."
    yield Finding("bad", "Alarm", title, detail, advice, can_clear=True)


def _weak_group(history: History) -> Iterator[Finding]:
    if weak := _weakest(history):
        overall = share(history.recent.figures().accuracy.value)
        yield Finding(
            "warning",
            "A group is behind",
            f"The model is less accurate for {weak[0]}.",
            f"In {lately(history)} its accuracy was {_about(weak[1])}, against {overall} for all.",
            "Look at that group's items. To keep a promise in each group, roll over with --per.",
        )


def _weakest(history: History) -> tuple[str, Share] | None:
    """The group that lately was most plainly less accurate than all, allowing for their number."""
    recent, normal, status = history.recent, NormalDist(), history.status
    columns = status.estimates.groups if status.estimates else {}
    groups = [own for column in columns for own in recent.groups_of([column])]
    if (overall := recent.figures().accuracy.value) is None or not groups:
        return None
    risk = (1 - status.confidence_level) / 2
    widening, behind = normal.inv_cdf(risk / len(groups)) / normal.inv_cdf(risk), []
    for ((column, name),) in groups:
        own = recent.share(Key("accuracy", ((column, name),)))
        if own.value is not None and own.high is not None:
            best = own.value + widening * (own.high - own.value)
            if best < overall and own.value <= overall - _LEAST_CHANGE:
                behind.append((best, f"{column} {quoted(name)}", own))
    return min(behind, key=lambda each: each[0])[1:] if behind else None


def _blind(history: History, now: float) -> Iterator[Finding]:
    """What keeps the monitor from seeing the present: no labels, or no items."""
    status, oldest = history.status, history.oldest_waiting()
    labels, recent = status.queries - status.pending, history.recent.figures().accuracy
    if status.pending > _MOST_WAITING * status.queries or (status.pending and recent.value is None):
        since = (
            f" The oldest item has waited {age(now - oldest.time)}."
            if oldest and oldest.time
            else ""
        )
        yield Finding(
            "warning",
            "Too few labels",
            "The monitor cannot tell how the model is doing now.",
            f"{status.pending:,} of the {counted(status.queries, 'item')} picked at random for a "
            f"check still have no label.{since}",
            "Have someone work through the review queue.",
        )
    elif labels < FEW_LABELS or recent.value is None:
        count = counted(labels, "label")
        count = (
            count
            if labels < FEW_LABELS
            else f"{counted(recent.labels, 'label')} in {lately(history)}"
        )
        yield Finding(
            "unknown",
            "Too few labels",
            "It is too early to tell how the model is doing.",
            f"With {count}, a rise in its errors could well go unseen.",
            "Wait for more items, or raise --query-rate.",
        )
    if history.last_time and now - history.last_time > 2 * _DAY:
        yield Finding(
            "warning",
            "No new items",
            f"Nothing has been decided for {age(now - history.last_time)}.",
            "Every figure here is from before that.",
            "Check that the model's outputs still reach the monitor.",
        )


def _nothing_wrong(history: History, ranked: list[Standing]) -> Finding:
    """Green is only for promises that are all shown to hold, and are all measured lately."""
    unknown = sum(each.recent.value is None for each in ranked)
    detail = f"Accuracy in {lately(history)} was {_about(history.recent.figures().accuracy)}."
    held = sum(each.promise.verdict == "holds" for each in ranked)
    if held == len(ranked) and not unknown:
        return Finding("good", "All hold", "Every promise holds so far, with no alarm.", detail)
    detail += f" Shown to hold: {held:,} of {counted(len(ranked), 'promise')}."
    if unknown:
        detail += f" Too few recent labels to tell: {unknown:,}."
    title = "No promise is shown to be broken, and the alarm is quiet."
    return Finding("unknown", "No fault seen", title, detail, "Keep the review queue labelled.")


def _about(found: Share) -> str:
    return f"about {share(found.value)} ({share(found.low)} to {share(found.high)})"


def _lower(promise: Promise) -> str:
    text = promised(promise)
    return text[0].lower() + text[1:]
