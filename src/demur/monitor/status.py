"""A live monitor's status: its counts, and its promises and estimates over some span of rounds."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeAlias

import numpy as np

from demur.core.errors import DemurError
from demur.monitor import ledger
from demur.monitor.answers import Estimates, Status
from demur.monitor.books import DAY_SECONDS, NO_DAY, Books
from demur.monitor.estimates import Estimator
from demur.monitor.ledger import Key, Ledger
from demur.monitor.records import groups_of
from demur.words import listed, quoted

Moment: TypeAlias = int | str | date | None
_RECENT_ROUNDS, RECENT_DAYS = 1000, 7
_PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_FIRST_DAY, _LAST_DAY = date(1970, 1, 1), 2**31 - 1


@dataclass(frozen=True)
class Span:
    """What a status is asked about. Each end is included: a round, a day in UTC, or a time."""

    since: int | date | None = None
    until: int | date | None = None
    columns: tuple[str, ...] = ()
    period: str | None = None

    @classmethod
    def of(cls, since: Moment, until: Moment, by: Any) -> "Span":
        names = [] if by is None else [*map(str, by if isinstance(by, list | tuple) else [by])]
        periods = [name for name in names if name in _PERIODS]
        columns = tuple(name for name in names if name not in _PERIODS)
        return cls(_moment("since", since), _moment("until", until), columns, *periods[-1:])

    @property
    def is_whole(self) -> bool:
        return self.since is None and self.until is None


def status_of(books: Books, span: Span) -> Status:
    setup, head, alarms = books.setup, books.head, books.state.alarms
    plan, mixture = setup.plan, setup.mixture(head.rounds)
    whole = books.whole()
    asked, days = _ledgers(books, span, whole)
    estimator, periods = Estimator(ledger.pooled(asked), plan, mixture), defaultdict(list)
    for day in sorted(set(days) - {NO_DAY}):
        name = period_of(day, span.period or "day")
        periods[name].append({key: own for key, own in days[day].items() if not key.groups})
    estimates = Estimates(
        **vars(estimator.figures()),
        groups={
            column: {own[0][1]: estimator.figures(own) for own in estimator.groups_of([column])}
            for column in dict.fromkeys((*plan.columns, *span.columns))
        },
        periods={
            name: Estimator(ledger.pooled(ledger.merged(*own)), plan, mixture).figures()
            for name, own in periods.items()
        },
    )
    # A promise is not judged by what was done under another.
    promised = Estimator(ledger.pooled(asked, setup.since), plan, mixture)
    whole = ledger.pooled(whole)
    coverage = Estimator(whole, plan, mixture).share(Key("coverage"))
    counts = ledger.fields(whole.get(Key("coverage"), ledger.empty()))
    _, old_sets, old_members = books.store.totals(head.rounds - _RECENT_ROUNDS)
    recent_sets, recent_members = head.sets - old_sets, head.members - old_members
    return Status(
        method=plan.method,
        classes=setup.classes,
        target=plan.goals.sets.level,
        query_rate=plan.budgets(head.rounds, 1).item(),
        confidence_level=plan.settings.confidence_level,
        rounds=head.rounds,
        queries=round(counts["queries"]),
        pending=round(counts["waiting"]),
        queued=books.store.queue_length(),
        coverage_low=coverage.guaranteed_low,
        coverage_high=coverage.guaranteed_high,
        mean_set_size=head.members / head.sets if head.sets else None,
        recent_set_size=recent_members / recent_sets if recent_sets else None,
        alarm=alarms.is_sounding,
        alarms=alarms.rounds,
        class_alarms=alarms.of_class,
        version=books.pace.version,
        promises=list(promised.promises(setup.classes, setup.since)),
        estimates=estimates,
    )


def period_of(day: int, unit: str) -> str:
    """The name of the day, week or month that a day from 1970 is in."""
    return (_FIRST_DAY + timedelta(day)).strftime(_PERIODS[unit])


def _ledgers(books: Books, span: Span, whole: Ledger) -> tuple[Ledger, dict[int, Ledger]]:
    """The ledger of the span, and those of its days: of the latest few, if nothing was asked."""
    # The sums of a column that a roll-over added lack the rounds before, which may still be there.
    summed = [books.setup] if books.pace.pruned else books.setups
    extra = tuple(c for c in span.columns if any(c not in own.plan.columns for own in summed))
    ends = span.since, span.until
    if extra or any(isinstance(end, int | datetime) for end in ends):
        days = _from_rounds(books, span, extra)
    else:
        first, last = ((e - _FIRST_DAY).days if isinstance(e, date) else None for e in ends)
        if span.is_whole and span.period is None:
            first = int(books.head.time // DAY_SECONDS) - RECENT_DAYS + 1
        days = books.days(max(first or 0, 0), _LAST_DAY if last is None else last)
        if span.is_whole:
            return whole, days
    return ledger.merged(*days.values()), days


def _from_rounds(books: Books, span: Span, extra: tuple[str, ...]) -> dict[int, Ledger]:
    """The days' ledgers from the rounds themselves, for a span or groups that have no sums."""
    first = 1 if span.since is None else _round_at(books, span.since, is_end=False)
    last = books.head.rounds if span.until is None else _round_at(books, span.until, is_end=True)
    if first <= min(books.pace.pruned, last):
        raise DemurError(
            f"The rounds up to {books.pace.pruned:,} were pruned, or are from format 1, and only "
            f"their sums are left. Give a since of {books.pace.pruned + 1} or more; or whole days, "
            "and only groups that the monitor was opened with."
        )
    days: dict[int, Ledger] = defaultdict(dict)
    met: set[str] = set()
    for page in books.pages(first - 1, last):
        met.update(*map(groups_of, page if extra else ()))
        for part in (ledger.of_decisions, ledger.of_labels):
            for day, own in books.by_day(page, part, extra).items():
                days[day] = ledger.merged(days[day], own)
    if days and (unknown := [name for name in extra if name not in met]):
        known = f" They came with {listed(sorted(met))}." if met else ""
        raise DemurError(
            f"by is day, week, month or a group, and no item came with {listed(unknown)}.{known}"
        )
    return days


def _round_at(books: Books, moment: int | date, *, is_end: bool) -> int:
    """The first round from a moment; or, if it `is_end`, the last up to it."""
    if isinstance(moment, int):
        return min(moment, books.head.rounds + 1)
    if isinstance(moment, datetime):
        time = float(np.nextafter(moment.timestamp(), np.inf)) if is_end else moment.timestamp()
    else:
        time = ((moment - _FIRST_DAY).days + is_end) * DAY_SECONDS

    def time_of(round_: int) -> float:
        return books.store.rounds(round_ - 1, books.head.rounds, 1)[0].time or 0.0

    return bisect_left(range(1, books.head.rounds + 1), time, key=time_of) + (not is_end)


def _moment(name: str, value: object) -> int | date | None:
    """A round's number, a day, or a time. One with no zone is in UTC."""
    if isinstance(value, str):
        text = value.strip()
        readers = (int,) if text.isdecimal() else (date.fromisoformat, datetime.fromisoformat)
        for read in readers:
            try:
                return _moment(name, read(text))
            except ValueError:
                continue
    elif isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    elif value is None or isinstance(value, date):
        return value
    elif isinstance(value, int | np.integer) and not isinstance(value, bool) and value > 0:
        return int(value)
    raise DemurError(
        f"{name} is a round from 1, a day such as 2024-03-01, or a time such as "
        f"2024-03-01T09:30Z, not {quoted(value)}."
    )
