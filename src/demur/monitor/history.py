"""A live monitor through time: its figures in each period, its alarms and its roll-overs."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from demur.monitor import ledger
from demur.monitor.answers import Figures, Promise, Share
from demur.monitor.books import DAY_SECONDS, Books
from demur.monitor.estimates import Estimator, Groups
from demur.monitor.ledger import Key, Ledger
from demur.monitor.status import RECENT_DAYS, Span, period_of, status_of
from demur.monitor.stores.base import StoredRound

# A monitor of fewer days is cut into stretches of rounds, while those are few enough to read.
_FEWEST_DAYS, _MOST_ROUNDS = 4, 100_000
_MOST_STRETCHES, _STRETCH_LABELS = 20, 20


class Period(NamedTuple):
    """A day, a week, a month or a stretch of rounds, which ends with the `last` round."""

    name: str
    last: int
    sums: Ledger


class Course(NamedTuple):
    """A promised figure in `each` period alone, and in all the rounds `so_far` at its end."""

    each: list[Share]
    so_far: list[Share]


@dataclass(frozen=True)
class Event:
    """An alarm, or the first round of a policy's `version`. A pruned round has no `time`."""

    kind: Literal["alarm", "class alarm", "roll-over"]
    round: int
    time: float | None
    is_sounding: bool = False
    version: int = 1


class History:
    """Reads a monitor's past. Use it inside the transaction that its books are of.

    Its periods are of a `unit`: "day", "week", "month" or "rounds". The latest rounds, from the
    one called `recent_from`, are a quarter of the monitor's life, and at most a week.
    """

    def __init__(self, books: Books, unit: str | None = None) -> None:
        self._books, self._plan, head = books, books.setup.plan, books.head
        self._mixture, self.status = books.setup.mixture(head.rounds), status_of(books, Span())
        self.last_time, self.pruned = head.time or None, books.pace.pruned
        self._last_day = int(head.time // DAY_SECONDS)
        days = books.days(0, self._last_day, self._stored([Key("coverage")]))
        self._days = range(min(days, default=self._last_day + 1), self._last_day + 1)
        is_young = len(self._days) < _FEWEST_DAYS and head.rounds <= _MOST_ROUNDS
        self._has_stretches = is_young and not self.pruned and head.rounds > 0
        self.unit = unit or ("rounds" if self._has_stretches else "day")
        if self._has_stretches:
            recent = [own.sums for own in self._stretches[-math.ceil(len(self._stretches) / 4) :]]
            self.recent_days = None
        else:
            self.recent_days = min(max(len(self._days) // 4, 2), RECENT_DAYS)
            first = max(self._last_day - self.recent_days + 1, 0)
            recent = list(books.days(first, self._last_day).values())
        self._recent = ledger.merged(*recent)
        self.recent = self._estimator(self._recent)
        self.recent_from = head.rounds - _rounds_in(self._recent) + 1

    @property
    def baseline_accuracy(self) -> float | None:
        errors, rows = self._plan.baseline
        return 1 - errors / rows if rows else None

    def recent_share(self, promise: Promise) -> Share:
        """A promised figure in the latest rounds."""
        return self._recently_promised.share(self._key(promise))

    def periods(self, groups: Groups = (), promises: Collection[Promise] = ()) -> list[Period]:
        """Every period, with the sums that the figures of a group and some promises need."""
        if self.unit == "rounds":
            return self._stretches
        keys = [Key(name, own) for name in ledger.figures_of(self._plan) for own in ((), groups)]
        for key in map(self._key, promises):
            keys += [key, key._replace(label=None)]
        days, named = self._books.days(0, self._last_day, self._stored(keys)), defaultdict(list)
        for day in self._days:
            named[period_of(day, self.unit)].append(days[day])
        periods, last = [], self.status.rounds
        for name in reversed(named):
            periods.append(Period(name, last, sums := ledger.merged(*named[name])))
            last -= _rounds_in(sums)
        return periods[::-1]

    def figures(self, *periods: Period, groups: Groups = ()) -> Figures:
        """Those of some periods together."""
        return self._estimator(*(each.sums for each in periods)).figures(groups)

    def course(self, promise: Promise, periods: list[Period], most: int) -> Course:
        """A promise in the last so many periods. What came before its goals counts in none."""
        key, since = self._key(promise), promise.since
        needed, course = self._stored([key, key._replace(label=None)]), Course([], [])
        # Format 1's rounds are in the sums of all days, and in no period.
        total = self._whole if self.pruned else ledger.merged(*(each.sums for each in periods))
        total = {name: total[name] for name in needed if name in total}
        for period in reversed(periods[-most:]):
            own = {name: period.sums[name] for name in needed if name in period.sums}
            course.each.insert(0, self._estimator(own, since=since).share(key))
            course.so_far.insert(0, self._estimator(total, since=since).share(key))
            total = ledger.merged(total, {name: -vector for name, vector in own.items()})
        return course

    def events(self) -> list[Event]:
        """The alarms and the roll-overs, oldest first."""
        alarms, rounds = self._books.state.alarms, self.status.rounds
        found = [
            Event(
                "class alarm" if number in alarms.of_class else "alarm",
                number,
                self._time_of(number),
                is_sounding=place >= alarms.cleared,
            )
            for place, number in enumerate(alarms.rounds)
        ]
        for version in range(2, self.status.version + 1):
            first = 1 + bisect_left(
                range(1, rounds + 1), version, key=lambda n: self._kept_from(n).version or 1
            )
            first = self._kept_from(first).round if first <= rounds else first
            found.append(Event("roll-over", first, self._time_of(first), version=version))
        return sorted(found, key=lambda each: each.round)

    def oldest_waiting(self) -> StoredRound | None:
        return next(iter(self._books.store.queue(0, 1)), None)

    @cached_property
    def _whole(self) -> Ledger:
        return self._books.whole()

    @cached_property
    def _recently_promised(self) -> Estimator:
        return self._estimator(self._recent, since=self._books.setup.since)

    @cached_property
    def _stretches(self) -> list[Period]:
        rounds, books = self.status.rounds, self._books
        least = max(rounds / _MOST_STRETCHES, _STRETCH_LABELS / self.status.query_rate)
        size, periods = next(size for size in _round_sizes() if size >= least), []
        for after in range(0, rounds, size):
            last = min(after + size, rounds)
            sums = [
                own
                for page in books.pages(after, last)
                for part in (ledger.of_decisions, ledger.of_labels)
                for own in books.by_day(page, part).values()
            ]
            periods.append(Period(f"{after + 1:,}–{last:,}", last, ledger.merged(*sums)))
        return periods

    def _estimator(self, *sums: Ledger, since: int = 1) -> Estimator:
        return Estimator(ledger.pooled(ledger.merged(*sums), since), self._plan, self._mixture)

    def _stored(self, keys: Collection[Key]) -> set[Key]:
        """The keys as they are stored, which is apart for each set of goals."""
        return {key._replace(since=own.since) for key in keys for own in self._books.setups}

    def _key(self, promise: Promise) -> Key:
        has_class = promise.figure == "coverage" and promise.label is not None
        label = self.status.classes.index(promise.label) if has_class else None
        return Key(promise.figure, tuple(promise.groups.items()), label)

    def _kept_from(self, number: int) -> StoredRound:
        """The first round that is kept, from a number up to the last round's."""
        return self._books.store.rounds(number - 1, self.status.rounds, 1)[0]

    def _time_of(self, number: int) -> float | None:
        found = self._books.store.rounds(number - 1, number, 1)
        return found[0].time if found else None


def _rounds_in(sums: Ledger) -> int:
    counted = (own for key, own in sums.items() if key._replace(since=1) == Key("coverage"))
    return round(sum(ledger.fields(own)["rounds"] for own in counted))


def _round_sizes() -> Iterator[int]:
    return (digit * 10**power for power in range(1, 20) for digit in (1, 2, 5))
