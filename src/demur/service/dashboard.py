"""The dashboard: a monitor's findings, charts, tables and history, for its owner."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from demur.core.errors import DemurError
from demur.monitor.answers import Figures, Share
from demur.monitor.estimates import Groups
from demur.monitor.history import Event, History, Period
from demur.monitor.monitor import Monitor
from demur.report.wording import share
from demur.service import findings
from demur.service.findings import Standing
from demur.service.pages import rendered
from demur.service.plots import Plot, Point, plot
from demur.words import counted, printable, quoted

MOST_CHARTS, MOST_PERIODS, MOST_ROWS = 6, 60, 200


@dataclass(frozen=True)
class Chart:
    """A plot under its `title` and its recent figure. A promise's has its `standing`."""

    title: str
    recent: str
    plot: Plot
    standing: Standing | None = None


def dashboard(monitor: Monitor, by: str | None, groups: Groups, promise: int | None) -> str:
    """The page, by a period; for all items or one group; and with one more promise charted."""
    with monitor._reading() as books:
        history, now = History(books, by), time.time()
        status, ranked = history.status, findings.standings(history)
        assert status.estimates is not None
        columns = status.estimates.groups
        for column, name in groups:
            if name not in columns.get(column, ()):
                raise DemurError(f"No item has {quoted(name)} as its {quoted(column)}.")
        charted = [each for each in ranked if set(groups) <= set(each.promise.groups.items())]
        charted = [each for each in ranked if each.place == promise] + (charted or ranked)
        charted = list({each.place: each for each in charted}.values())[:MOST_CHARTS]
        periods = history.periods(groups, [each.promise for each in charted])
        events, shown = history.events(), periods[-MOST_PERIODS:]
        rows = [(each.name, history.figures(each, groups=groups)) for each in shown]
        marks = list(_marks(events, periods))
        promises = [_promise_chart(history, each, periods, marks) for each in charted]
        figures = _figure_charts(history, groups, [own for _, own in rows], marks)
        oldest = history.oldest_waiting()
        page: dict[str, Any] = {
            "findings": findings.findings(history, ranked, periods, events, now),
            "charts": [*promises[:1], *figures, *promises[1:]] if shown else [],
            "tables": {
                column: _group_rows(history, column, own) for column, own in columns.items()
            },
            "waited": findings.age(now - oldest.time) if oldest and oldest.time else None,
        }
    return rendered(
        "dashboard",
        **page,
        status=status,
        history=history,
        lately=findings.lately(history),
        ranked=ranked[:MOST_ROWS],
        rows=rows,
        events=events,
        now=now,
        asked={"by": by} if by else {},
        group=dict(zip(("column", "group"), groups[0], strict=True)) if groups else {},
        promised=findings.promised,
        share=share,
        counted=counted,
        printable=printable,
        moment=_moment,
    )


def _promise_chart(
    history: History, standing: Standing, periods: list[Period], marks: list[tuple[float, str]]
) -> Chart:
    promise = standing.promise
    course = history.course(promise, periods, MOST_PERIODS)
    bounds = [(each.guaranteed_low, each.guaranteed_high) for each in course.so_far]
    drawn = plot([*map(_point, course.each)], marks, bounds, promise.target)
    return Chart(findings.promised(promise), _figure(standing.recent), drawn, standing)


def _figure_charts(
    history: History, groups: Groups, figures: Sequence[Figures], marks: list[tuple[float, str]]
) -> list[Chart]:
    recent, whom = history.recent.figures(groups), "".join(f", {c} {quoted(n)}" for c, n in groups)
    handed = [
        None if own.answer_rate is None else Point(*[1 - own.answer_rate] * 3) for own in figures
    ]
    charts = [
        Chart(
            f"The model's accuracy{whom}",
            _figure(recent.accuracy),
            plot([_point(own.accuracy) for own in figures], marks),
        ),
        Chart(
            f"Handed over to people{whom}",
            "no items" if recent.answer_rate is None else share(1 - recent.answer_rate),
            plot(handed, marks, [], None),
        ),
    ]
    if recent.recall is not None:
        title = f"Recall: {quoted(history.status.classes[1])} items that are caught{whom}"
        drawn = plot([_point(own.recall) for own in figures], marks)
        charts.append(Chart(title, _figure(recent.recall), drawn))
    return charts


def _group_rows(
    history: History, column: str, groups: dict[str, Figures]
) -> list[tuple[str, Figures, Figures]]:
    """The busiest groups in their order, each with its figures so far and lately."""
    busiest = set(sorted(groups, key=lambda name: -groups[name].rounds)[:MOST_ROWS])
    return [
        (name, own, history.recent.figures(((column, name),)))
        for name, own in groups.items()
        if name in busiest
    ]


def _marks(events: list[Event], periods: list[Period]) -> Iterator[tuple[float, str]]:
    """Each event's place among the periods that are shown."""
    ends, hidden = [each.last for each in periods], max(len(periods) - MOST_PERIODS, 0)
    for event in events:
        if hidden <= (place := bisect_left(ends, event.round)) < len(ends):
            start = ends[place - 1] if place else 0
            within = (event.round - start) / (ends[place] - start)
            yield place - hidden + within, "roll-over" if event.kind == "roll-over" else "alarm"


def _point(found: Share | None) -> Point | None:
    if found is None or found.value is None or found.low is None or found.high is None:
        return None
    return Point(found.value, found.low, found.high)


def _figure(found: Share) -> str:
    return "too few labels" if found.value is None else share(found.value)


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
