"""`demur.Monitor`: the live monitor.

Each call checks its input, reads the state from a store, takes the pure step of `step.py`, and
writes the result back, all in one transaction.
"""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from demur.core.errors import DemurError, DemurWarning
from demur.core.predictions import OUTSIDE
from demur.monitor import records, step
from demur.monitor.answers import Answer, ConflictError, Queued, Status, UnknownIdError
from demur.monitor.books import Books
from demur.monitor.goals import weakened
from demur.monitor.inputs import NONE_OF_THESE, ItemBatch, ItemParser, checked_id
from demur.monitor.learning import Learning
from demur.monitor.migration import upgraded
from demur.monitor.settings import LIVE_METHODS, MonitorSettings, parse_settings
from demur.monitor.setup import Setup, check_none
from demur.monitor.state import MonitorState, Pace
from demur.monitor.status import Moment, Span, status_of
from demur.monitor.stores import open_store
from demur.monitor.stores.base import LAST_ROUND, Contents, Store, StoredRound, trusting
from demur.options import Numeric, exact_number, whole_number
from demur.policy.file import read_policy
from demur.policy.policy import FittedPolicy
from demur.saved.atomic import PathLike
from demur.words import printable, quoted

if TYPE_CHECKING:
    import pyarrow as pa

_LONGEST_LEASE = 30 * 86_400


class Monitor:
    """Decides each item or asks for its label, keeps a promise, and says how well it is kept.

    Make one with `Monitor.open`. Threads may share it, and processes may each open its store.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._books = store, Books(store)
        try:
            with self._reading():
                pass
        except BaseException:
            store.close()
            raise

    @classmethod
    def open(
        cls,
        path: PathLike,
        *,
        classes: Iterable[Any] | None = None,
        policy: FittedPolicy | PathLike | None = None,
        method: str | None = None,
        coverage: Numeric | None = None,
        query_rate: Numeric | None = None,
        seed: int | None = None,
        horizon: int | None = None,
        thresholds: Any = None,
        confidence_level: Numeric | None = None,
        baseline_accuracy: Numeric | None = None,
        baseline_rows: int | None = None,
        max_error: Numeric | None = None,
        min_recall: Numeric | None = None,
        per: str | Iterable[str] | None = None,
        by: str | Iterable[str] | None = None,
        queries: str | None = None,
        frozen: bool | None = None,
        roll_over: bool = False,
    ) -> Self:
        """Opens a monitor's state, or makes it. A setting that differs from its own is refused.

        Args:
            path: A SQLite file, or a `postgresql://` address.
            classes: The classes, in the order of each item's probabilities.
            policy: A policy or its path. It calibrates each item, names the classes, and gives
                the promise to keep.
            method: "tracker", the default, or "ocpq", which takes `horizon` and `thresholds`.
            coverage: The share of sets that should hold the true class. The default is the
                policy's, or else 0.9.
            query_rate: The share of items that are queried. The tracker's default is 0.05.
            seed: For tests. Whoever knows it can foresee the queries, so the default is secret.
            baseline_accuracy: The accuracy that the alarm compares with, measured on
                `baseline_rows` rows. The default is the policy's, or else the first labels'.
            max_error: Hand over enough items to keep the error among the answers at this.
            min_recall: Flag enough items to catch this share of the second of two classes.
            per: Keep the promise in each group of these columns; for coverage, also per "class".
            by: More groups to keep estimates for, beside the policy's.
            queries: "uniform", or "targeted", which is the default when a class is watched.
            frozen: Apply the policy's rule as it was fitted, and only measure it.
            roll_over: Take a policy or goals that differ from the monitor's as its next version.
        """
        given = parse_settings(
            LIVE_METHODS,
            method=method,
            coverage=coverage,
            max_error=max_error,
            min_recall=min_recall,
            per=per,
            by=by,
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
        fitted = None if policy is None else _policy(policy)
        classes = classes if classes is None or isinstance(classes, str) else list(classes)

        def first_contents() -> Contents:
            setup = Setup.new(given, classes, fitted)
            state = MonitorState.start(setup.plan)
            return Contents(setup.model_dump_json(), state.to_json(), Pace().to_json(), {})

        def checked_upgrade(setup: str, *rest: Any) -> Contents:
            """A file that is then refused must stay as it was, for the release that made it."""
            contents, title = upgraded(setup, *rest), printable(str(path))
            own = (MonitorSettings(), None) if roll_over else (given, fitted)
            check_none(
                Setup.from_json(contents.setup, title).differences(own[0], classes, own[1]), title
            )
            return contents

        monitor = cls(open_store(path, first_contents, checked_upgrade))
        try:
            setup, title = monitor._books.setup, monitor._store.title
            if roll_over:
                check_none(setup.differences(MonitorSettings(), classes, None), title)
                monitor._roll_over(given, fitted)
            else:
                check_none(setup.differences(given, classes, fitted), title)
            monitor._warn_of_lesser_goals()
        except BaseException:
            monitor.close()
            raise
        return monitor

    def decide(
        self,
        probs: Any = None,
        *,
        id: str | int | None = None,
        item: str | None = None,
        logits: Any = None,
        by: Mapping[str, Any] | None = None,
    ) -> Answer:
        """Decides one item, or queries it. A retry with the same `id` gets the same answer.

        Args:
            probs: One probability for each class, as a list or a dict. With two classes, the
                second's alone will do. `logits` is the same for logits.
            item: Text to show a reviewer. It is stored only if the item joins the queue.
            by: The item's groups, such as `{"language": "de"}`. A policy with `abstain_on` needs
                the head's reason here, as "demur_reason".
        """
        one = {"probs": probs, "logits": logits, "ids": id, "items": item, "by": by}
        return self.decide_many(**{k: [value] for k, value in one.items() if value is not None})[0]

    def decide_many(
        self,
        probs: Any = None,
        *,
        ids: Any = None,
        items: Any = None,
        logits: Any = None,
        by: Any = None,
    ) -> list[Answer]:
        """`decide` for several items, with a list for each keyword: all are recorded, or none."""
        ids, items, by = (_kept(each) for each in (ids, items, by))
        return self._decide(lambda parser: parser.items(probs, logits, ids, items, by))

    def _decide(self, parsed: Callable[[ItemParser], ItemBatch]) -> list[Answer]:
        setup = self._books.setup
        batch = parsed(setup.parser)
        with self._transaction():
            # In this order, a server answers both in one round trip.
            held, books = self._store.find(batch.ids), self._books
            books.refresh()
            if books.setup is not setup:
                setup = books.setup
                batch = parsed(setup.parser)
            if places := _new_places(batch, held):
                new = (
                    batch.items
                    if len(places) == len(batch.ids)
                    else batch.items.take(np.array(places))
                )
                stepped = step.decide(setup.plan, books.state, books.pace, books.head.rounds, new)
                rounds = records.stored(
                    batch, places, stepped.decided, books.head, books.pace.version, time.time()
                )
                books.save(stepped.state, books.summed(stepped.pace, rounds))
                self._store.add(rounds)
                held |= {each.id: each for each in rounds}
        return records.answers([held[name] for name in batch.ids], setup)

    def label(self, id: str | int, label: object) -> None:
        """Records an item's true class, or "none of these". Only a query's label moves a cutoff."""
        self.label_many([id], [label])

    def label_many(self, ids: Iterable[Any], labels: Iterable[Any]) -> None:
        """`label` for several items: all are recorded, or none."""
        self._record(ids, labels, may_change=False)

    def correct(self, id: str | int, label: object) -> None:
        """Replaces an item's label. The bounds, the estimates and an export follow."""
        self.correct_many([id], [label])

    def correct_many(self, ids: Iterable[Any], labels: Iterable[Any]) -> None:
        """`correct` for several items: all are recorded, or none."""
        self._record(ids, labels, may_change=True)

    def queue(self, limit: int = 100, *, after: int = 0) -> list[Queued]:
        """The items that wait for a label, oldest first, from the round past `after`."""
        limit = whole_number("limit", limit, least=1, most=LAST_ROUND)
        after = whole_number("after", after, least=0, most=LAST_ROUND)
        with self._transaction(writes=False):
            return records.queued(self._store.queue(after, limit))

    def lease(
        self, reviewer: str, limit: int = 1, *, after: int = 0, seconds: Numeric = 600
    ) -> list[Queued]:
        """As `queue`, but no other reviewer is given these items for so many `seconds`.

        It ends the reviewer's earlier leases, so a retry gets the same items.
        """
        limit = whole_number("limit", limit, least=1, most=LAST_ROUND)
        after = whole_number("after", after, least=0, most=LAST_ROUND)
        if not 0 < (length := exact_number("seconds", seconds)) <= _LONGEST_LEASE:
            raise DemurError("A lease's seconds must be above 0, and at most 30 days.")
        name = checked_id(reviewer, "A reviewer's name")
        with self._transaction():
            return records.queued(self._store.lease(name, after, limit, float(length)))

    def status(self, since: Moment = None, until: Moment = None, by: Any = None) -> Status:
        """The counts, the promises, the estimates and the alarm, as they are now.

        Args:
            since: With `until`, the first and last of the rounds that the promises and estimates
                are of: a round's number, a day in UTC or a time. The guaranteed bounds hold for a
                span that was chosen before its labels were seen.
            by: A group to estimate by, or "day", "week" or "month"; or several.
        """
        span = Span.of(since, until, by)
        with self._reading() as books:
            return status_of(books, span)

    def export(self, out: PathLike | None = None, *, raw_text: bool = False) -> "pa.Table | None":
        """Every round that is kept, with its label: written to `out`, or else as an Arrow table."""
        from demur.monitor.export import Export

        export = Export(self._reading)
        if out is None:
            return export.table()
        export.write(out, raw_text=raw_text)
        return None

    def roll_over(self, policy: FittedPolicy | PathLike) -> None:
        """Puts a new policy in front, with its promise. The queue, history and bounds stay."""
        self._roll_over(MonitorSettings(), _policy(policy))
        self._warn_of_lesser_goals()

    def clear_alarm(self) -> None:
        """Marks the alarms so far as dealt with. They stay listed."""
        with self._writing() as books:
            books.save(books.state._replace(alarms=books.state.alarms.dealt_with()), books.pace)

    def prune(self, keep: int, *, labelled: bool = False) -> int:
        """Forgets all but the last `keep` rounds, and says how many went.

        The queue stays, and so do the rounds with a label, unless `labelled`. The cutoffs, the
        bounds, the alarm and each day's estimates lose nothing. A forgotten id counts as new.
        """
        keep = whole_number("keep", keep, least=1, most=LAST_ROUND)
        with self._writing() as books:
            up_to, pace = books.head.rounds - keep, books.summed(books.pace, now=True)
            books.save(books.state, pace._replace(pruned=max(pace.pruned, up_to)))
            return self._store.prune(up_to, labelled=bool(labelled))

    def close(self) -> None:
        """Lets go of the store. Every answer given is already in it."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self, *, writes: bool = True) -> Iterator[None]:
        with self._store.transaction(writes=writes), trusting(self._store.title):
            yield

    @contextmanager
    def _reading(self) -> Iterator[Books]:
        with self._transaction(writes=False):
            self._books.refresh()
            yield self._books

    @contextmanager
    def _writing(self) -> Iterator[Books]:
        with self._transaction():
            self._books.refresh()
            yield self._books

    def _record(self, ids: Iterable[Any], labels: Iterable[Any], *, may_change: bool) -> None:
        ids, labels = list(ids), list(labels)
        if len(ids) != len(labels):
            raise DemurError(
                f"There are {len(ids):,} ids but {len(labels):,} labels. Give one of each."
            )
        parser = self._books.setup.parser
        pairs = [(checked_id(n), parser.label(value)) for n, value in zip(ids, labels, strict=True)]
        with self._writing() as books:
            before = self._store.find([name for name, _ in pairs])
            after, plan = dict(before), books.setup.plan
            learning = Learning(plan, books.state)
            for name, label in pairs:
                old = self._held(after, name, label, may_change=may_change)
                new = after[name] = old._replace(label=label)
                # Another policy's query says nothing of this one's cutoffs.
                is_current = new.reason == "query" and books.setup_of(new) is books.setup
                if is_current and old.label is None:
                    learning.learn(records.as_query(new, plan))
                elif is_current and old.label != label:
                    learning.correct(records.as_query(old, plan), records.as_query(new, plan))
            if changed := [name for name in after if after[name] != before[name]]:
                self._store.set_labels({after[n].round: after[n].label or 0 for n in changed})
                books.relabel([before[n] for n in changed], [after[n] for n in changed])
                books.save(learning.state(), books.pace)

    def _held(
        self, rounds: Mapping[str, StoredRound], name: str, label: int, *, may_change: bool
    ) -> StoredRound:
        """The round under an id. An unknown id is refused, as is another label unless it may."""
        if (held := rounds.get(name)) is None:
            raise UnknownIdError(
                f"No decision has the id {quoted(name)}. It was never sent, or was pruned."
            )
        if held.label is not None and held.label != label and not may_change:
            old = NONE_OF_THESE if held.label == OUTSIDE else self._books.setup.classes[held.label]
            raise ConflictError(
                f"{quoted(name)} is already labelled {quoted(old)}. If that was wrong, send a "
                "correction."
            )
        return held

    def _roll_over(self, given: MonitorSettings, policy: FittedPolicy | None) -> None:
        with self._writing() as books:
            old, rounds = books.setup, books.head.rounds
            if (new := old.rolled_over(given, policy, rounds, self._store.title)) is None:
                return
            state = books.state.rolled_over(old.plan, new.plan, rounds)
            if new.policy == old.policy:
                # The model is the same, and so is what was seen of it.
                state = state._replace(alarms=books.state.alarms)
            self._store.add_setup(new.model_dump_json())
            books.save(state, books.pace._replace(answering={}, version=books.pace.version + 1))
        with self._reading():
            pass

    def _warn_of_lesser_goals(self) -> None:
        setup = self._books.setup
        for note in weakened(setup.settings, setup.plan.front.policy):
            warnings.warn(note, DemurWarning, stacklevel=3)


def open_to_read(address: PathLike) -> Monitor:
    """The monitor at an address, which must exist. Nothing of it is changed."""
    return Monitor(open_store(address, None, upgraded))


def _policy(given: FittedPolicy | PathLike) -> FittedPolicy:
    return given if isinstance(given, FittedPolicy) else read_policy(given)


def _kept(values: Any) -> Any:
    """An iterator as a list, since a roll-over elsewhere makes the items be read again."""
    return list(values) if isinstance(values, Iterator) else values


def _new_places(batch: ItemBatch, held: Mapping[str, StoredRound]) -> list[int]:
    """Where each new id first comes in the batch. One reused on other numbers is refused."""
    firsts: dict[str, int] = {}
    for place, name in enumerate(batch.ids):
        if name in held:
            is_same = records.is_retry(held[name], batch, place)
        else:
            is_same = (
                batch.fingerprints[firsts.setdefault(name, place)] == batch.fingerprints[place]
            )
        if not is_same:
            raise ConflictError(
                f"The id {quoted(name)} was already decided on other probabilities. "
                "Send the same ones to retry, or give a new item a new id."
            )
    return list(firsts.values())
