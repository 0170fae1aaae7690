"""A live monitor's setups, state and sums, as one transaction of its store sees them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

from demur.monitor import ledger, records
from demur.monitor.ledger import Key, Ledger
from demur.monitor.setup import Setup
from demur.monitor.state import MonitorState, Pace
from demur.monitor.stores.base import DailySums, Store, StoredRound

# The day under which the sums of all days stand, and that of the rounds that kept no time.
ALL_DAYS, NO_DAY = -2, -1
DAY_SECONDS = 86_400
# Decisions are summed so many at a time, so that one alone writes no sums.
_UNSUMMED, _PAGE = 256, 20_000
_Part: TypeAlias = Callable[..., Ledger]


class Books:
    """Reads and writes for a `Monitor`. Call `refresh` first in each transaction.

    Only what was read is cached, so a failed write leaves no trace.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.setups: list[Setup] = []
        self._cached: tuple[int, MonitorState] | None = None
        self._tail: dict[int, Ledger] | None = None

    def refresh(self) -> None:
        self.head, self._tail = self.store.head(), None
        self.pace = Pace.from_json(self.head.pace)
        if self.pace.version != len(self.setups):
            self.setups = [Setup.from_json(s, self.store.title) for s in self.store.setups()]
        if self._cached is None or self._cached[0] != self.head.version:
            state = MonitorState.from_json(self.store.state(), self.setup.plan)
            self._cached = self.head.version, state
        self.state = self._cached[1]

    @property
    def setup(self) -> Setup:
        """The latest that has been read."""
        return self.setups[-1]

    def setup_of(self, held: StoredRound) -> Setup:
        return self.setups[(held.version or 1) - 1]

    def save(self, state: MonitorState, pace: Pace) -> None:
        """Writes whichever has changed."""
        if state.alarms is not self.state.alarms or state[:2] != self.state[:2]:
            self.store.save_state(state.to_json())
        if pace != self.pace:
            self.store.save_pace(pace.to_json())

    def summed(self, pace: Pace, new: Sequence[StoredRound] = (), *, now: bool = False) -> Pace:
        """The pace after summing the decisions so far, and the `new` ones, if it is time to."""
        last = self.head.rounds + len(new)
        if last - pace.summed < (1 if now else _UNSUMMED):
            return pace
        self._add(self.by_day([*self.unsummed(), *new], ledger.of_decisions))
        return pace._replace(summed=last)

    def relabel(self, before: Sequence[StoredRound], after: Sequence[StoredRound]) -> None:
        """Replaces what these rounds' labels added to the sums."""
        days = self.by_day(after, ledger.of_labels)
        corrected = [each for each in before if each.label is not None]
        for day, old in self.by_day(corrected, ledger.of_labels).items():
            days[day] = ledger.merged(days[day], {key: -vector for key, vector in old.items()})
        self._add(days)

    def unsummed(self) -> list[StoredRound]:
        return self.store.rounds(self.pace.summed, self.head.rounds, _UNSUMMED)

    def whole(self) -> Ledger:
        return self.days(ALL_DAYS, ALL_DAYS)[ALL_DAYS]

    def days(self, first: int, last: int, keys: Collection[Key] | None = None) -> dict[int, Ledger]:
        """The ledger of each of these days that had a round. Given `keys`, it may lack others."""
        names = None if keys is None else [key.to_json() for key in keys]
        found: dict[int, Ledger] = defaultdict(dict)
        for (day, name), vector in self.store.sums(first, last, names).items():
            found[day][Key.from_json(name)] = vector
        if self._tail is None:
            self._tail = self.by_day(self.unsummed(), ledger.of_decisions)
        for day, own in self._tail.items():
            for under in (day, ALL_DAYS):
                if first <= under <= last:
                    found[under] = ledger.merged(found[under], own)
        return found

    def pages(self, after: int, up_to: int) -> Iterator[list[StoredRound]]:
        """The rounds that are kept, past one number and up to another."""
        return paged(lambda last: self.store.rounds(last, up_to, _PAGE), after)

    def by_day(
        self, rounds: Sequence[StoredRound], part: _Part, columns: tuple[str, ...] = ()
    ) -> dict[int, Ledger]:
        """One part of each day's ledger: that of the decisions, or that of the labels."""
        found: dict[int, Ledger] = defaultdict(dict)
        mixture, ordered = self.setup.mixture(self.head.rounds), sorted(rounds)
        for (day, _), run in groupby(ordered, lambda each: (day_of(each), each.version)):
            own = list(run)
            setup = self.setup_of(own[0])
            plan = setup.plan
            sums = part(records.as_rounds(own, (*plan.columns, *columns)), plan, mixture, columns)
            sums = coverage_only(sums) if day == NO_DAY else sums
            sums = {key._replace(since=setup.since): vector for key, vector in sums.items()}
            found[day] = ledger.merged(found[day], sums)
        return found

    def _add(self, days: dict[int, Ledger]) -> None:
        if sums := as_daily({**days, ALL_DAYS: ledger.merged(*days.values())}):
            self.store.add_sums(sums)


def paged(read: Callable[[int], list[StoredRound]], after: int) -> Iterator[list[StoredRound]]:
    """Each page that `read` gives, from past the last round of the one before."""
    while page := read(after):
        yield page
        after = page[-1].round


def day_of(held: StoredRound) -> int:
    return NO_DAY if held.time is None else int(held.time // DAY_SECONDS)


def coverage_only(sums: Ledger) -> Ledger:
    """All that a round of format 1 can add, since it kept no decision and no groups."""
    return {key: vector for key, vector in sums.items() if key == Key("coverage")}


def as_daily(days: dict[int, Ledger]) -> DailySums:
    return {
        (day, key.to_json()): vector for day, own in days.items() for key, vector in own.items()
    }
