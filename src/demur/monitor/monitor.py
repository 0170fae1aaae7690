"""`demur.Monitor`: the live monitor.

Each call checks its input, reads the state from a store, takes the pure step of `step.py`, and
writes the result back, all in one transaction.
"""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import compress
from typing import Any, Self

import numpy as np

from demur.core.errors import DemurError
from demur.monitor import step
from demur.monitor.answers import Answer, ConflictError, Queued, Status, UnknownIdError
from demur.monitor.bounds import coverage_bounds
from demur.monitor.inputs import ItemBatch, checked_id
from demur.monitor.learners.base import sets_at
from demur.monitor.settings import LIVE_METHODS, parse_settings
from demur.monitor.setup import Setup
from demur.monitor.stores.base import Store, StoredRound
from demur.monitor.stores.sqlite import SqliteStore
from demur.options import Numeric, whole_number
from demur.policy.file import read_policy
from demur.policy.policy import FittedPolicy
from demur.saved.atomic import PathLike
from demur.saved.versions import damaged
from demur.words import quoted

_RECENT_ROUNDS = 1000


class Monitor:
    """Gives each item a set of classes, or asks for its label, and bounds the sets' coverage.

    Make one with `Monitor.open`. Threads may share it, and processes may each open its file.
    """

    def __init__(self, store: Store, setup: Setup) -> None:
        self._store, self._setup, self._learner = store, setup, setup.settings.learner
        self._cached: tuple[int, step.MonitorState] | None = None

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
    ) -> Self:
        """Opens a state file, or makes it. A setting that differs from the file's is refused.

        Args:
            classes: The classes, in the order of each item's probabilities.
            policy: A policy or its path. It calibrates each item, and names the classes.
            method: "tracker", the default, or "ocpq", which takes `horizon` and `thresholds`.
            coverage: The share of sets that should hold the true class. The default is 0.9.
            query_rate: The chance that an item is queried. The tracker's default is 0.05.
            seed: For tests. Whoever knows it can foresee the queries, so the default is secret.
            baseline_accuracy: The accuracy that the alarm compares with, measured on
                `baseline_rows` rows. The default is the policy's, or else the first labels'.
        """
        given = parse_settings(
            LIVE_METHODS,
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
        if policy is not None and not isinstance(policy, FittedPolicy):
            policy = read_policy(policy)
        classes = classes if classes is None or isinstance(classes, str) else list(classes)

        def first_contents() -> tuple[str, str]:
            setup = Setup.new(given, classes, policy)
            state = step.start(setup.settings.learner, setup.settings.baseline)
            return setup.model_dump_json(), state.to_json()

        store = SqliteStore(path, first_contents)
        try:
            with store.transaction(writes=False):
                setup = Setup.from_json(store.setup(), store.title)
            setup.check_same(given, classes, policy, store.title)
        except BaseException:
            store.close()
            raise
        return cls(store, setup)

    def decide(
        self,
        probs: Any = None,
        *,
        id: str | int | None = None,
        item: str | None = None,
        logits: Any = None,
        by: Mapping[str, Any] | None = None,
    ) -> Answer:
        """Gives one item its set, or queries it. A retry with the same `id` gets the same answer.

        Args:
            probs: One probability for each class, as a list or a dict. With two classes, the
                second's alone will do. `logits` is the same for logits.
            item: Text to show a reviewer. It is stored only if the item joins the queue.
            by: The item's groups, for a policy that calibrates by group.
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
        batch = self._setup.parser.items(probs, logits, ids, items, by)
        with self._store.transaction():
            held = self._store.find(batch.ids)
            if places := _new_places(batch, held):
                new = self._new_rounds(batch, places)
                self._store.add(new)
                held |= {each.id: each for each in new}
        rounds = [held[name] for name in batch.ids]
        # A batch repeats few sets many times, so each is unpacked once.
        sets = {bits: self._classes_in(bits) for bits in {each.members for each in rounds}}
        return [
            Answer(r.id, r.round, r.members is None, sets[r.members], r.reason == "policy")
            for r in rounds
        ]

    def label(self, id: str | int, label: object) -> None:
        """Records an item's true class. Only a random query's label teaches the monitor."""
        self.label_many([id], [label])

    def label_many(self, ids: Iterable[Any], labels: Iterable[Any]) -> None:
        """`label` for several items: all are recorded, or none."""
        ids, labels = list(ids), list(labels)
        if len(ids) != len(labels):
            raise DemurError(
                f"There are {len(ids):,} ids but {len(labels):,} labels. Give one of each."
            )
        pairs = [
            (checked_id(name), self._setup.parser.label(value))
            for name, value in zip(ids, labels, strict=True)
        ]
        with self._store.transaction():
            held = self._store.find([name for name, _ in pairs])
            state, labelled = self._state(), []
            for name, label in pairs:
                if self._is_new_label(held.get(name), name, label):
                    held[name] = held[name]._replace(label=label)
                    self._store.set_label(held[name].round, label)
                    labelled.append(held[name])
            if queries := [each for each in labelled if each.reason == "query"]:
                state = step.learn(self._learner, state, _labelled_queries(queries))
                self._store.save_state(state.to_json())

    def queue(self, limit: int = 100, *, after: int = 0) -> list[Queued]:
        """The items that wait for a label, oldest first, from the round past `after`."""
        limit = whole_number("limit", limit, least=1, most=2**62)
        after = whole_number("after", after, least=0, most=2**62)
        with self._store.transaction(writes=False):
            waiting = self._store.queue(after, limit)
        return [
            Queued(r.id, r.round, "query" if r.members is None else "policy", r.item)
            for r in waiting
        ]

    def status(self) -> Status:
        """The counts, the bounds on coverage, the set sizes and the alarm, as they are now."""
        with self._store.transaction(writes=False):
            state, issued = self._state(), self._store.issued()
            rounds, sets, members = self._store.totals()
            _, old_sets, old_members = self._store.totals(rounds - _RECENT_ROUNDS)
            queued = self._store.queue_length()
        settings, queries = self._setup.settings, sum(issued.values())
        pending = {rate: count - state.labelled.get(rate, 0) for rate, count in issued.items()}
        rates = self._learner.query_rate_at(0), self._learner.query_rate_at(max(rounds - 1, 0))
        risk = 1 - settings.confidence_level
        low, high = coverage_bounds(rounds - queries, state.missed, pending, rates=rates, risk=risk)
        recent_sets, recent_members = sets - old_sets, members - old_members
        return Status(
            method=settings.method,
            classes=self._setup.classes,
            target=float(Fraction(settings.coverage)),
            query_rate=self._learner.query_rate_at(rounds),
            confidence_level=settings.confidence_level,
            rounds=rounds,
            queries=queries,
            pending=sum(pending.values()),
            queued=queued,
            coverage_low=low,
            coverage_high=high,
            mean_set_size=members / sets if sets else None,
            recent_set_size=recent_members / recent_sets if recent_sets else None,
            alarm=len(state.alarms) > state.cleared,
            alarms=state.alarms,
        )

    def clear_alarm(self) -> None:
        """Marks the alarms so far as dealt with. They stay listed."""
        with self._store.transaction():
            state = self._state()
            self._store.save_state(state._replace(cleared=len(state.alarms)).to_json())

    def prune(self, keep: int) -> int:
        """Forgets all but the last `keep` rounds and the queue, and says how many went.

        The learner, the bounds and the alarm lose nothing. A forgotten id counts as new.
        """
        keep = whole_number("keep", keep, least=1, most=2**62)
        with self._store.transaction():
            return self._store.prune(self._store.totals()[0] - keep)

    def close(self) -> None:
        """Lets go of the file. Every answer given is already in it."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _state(self) -> step.MonitorState:
        """The stored state. Only what was read is cached, so a failed write leaves no trace."""
        version = self._store.version()
        if self._cached is None or self._cached[0] != version:
            try:
                state = step.MonitorState.from_json(self._store.state(), self._learner)
            except (LookupError, TypeError, ValueError) as error:
                raise damaged(self._store.title, repr(error), "Restore it from a copy.") from None
            self._cached = version, state
        return self._cached[1]

    def _new_rounds(self, batch: ItemBatch, places: list[int]) -> list[StoredRound]:
        """Decides the items at these places of the batch, and lays each out for the store."""
        done, sets, members = self._store.totals()
        numbers = range(done, done + len(places))
        decided = step.decide(self._learner, self._state(), self._setup.settings.seed, numbers)
        chosen = sets_at(batch.probabilities[places], decided.thresholds)
        columns = (decided.queried, decided.thresholds, decided.rates, chosen.sum(axis=1))
        packed, rounds = np.packbits(chosen, axis=1), []
        each_round = zip(places, *(column.tolist() for column in columns), strict=True)
        for row, (place, is_query, threshold, rate, size) in enumerate(each_round):
            reason = "query" if is_query else "policy" if batch.review[place] else None
            if not is_query:
                sets, members = sets + 1, members + size
            stored = StoredRound(
                done + row + 1,
                batch.ids[place],
                batch.fingerprints[place],
                None if is_query else packed[row].tobytes(),
                reason,
                threshold,
                rate,
                batch.probabilities[place].astype("<f8").tobytes() if is_query else None,
                batch.texts[place] if reason else None,
                sets,
                members,
            )
            rounds.append(stored)
        return rounds

    def _classes_in(self, members: bytes | None) -> tuple[Any, ...] | None:
        """The classes of a stored set, or None for a query."""
        if members is None:
            return None
        bits = f"{int.from_bytes(members):0{8 * len(members)}b}"
        return tuple(compress(self._setup.classes, map(int, bits)))

    def _is_new_label(self, held: StoredRound | None, name: str, label: int) -> bool:
        """Whether the round had no label. An unknown id, or a changed label, is refused."""
        if held is None:
            raise UnknownIdError(
                f"No decision has the id {quoted(name)}. It was never sent, or was pruned."
            )
        if held.label not in (None, label):
            old = quoted(self._setup.classes[held.label or 0])
            raise ConflictError(
                f"{quoted(name)} is already labelled {old}, and a recorded label cannot change."
            )
        return held.label is None


def _new_places(batch: ItemBatch, held: Mapping[str, StoredRound]) -> list[int]:
    """Where each new id first comes in the batch. One reused on other numbers is refused."""
    seen, places = {name: each.fingerprint for name, each in held.items()}, []
    for place, (name, fingerprint) in enumerate(zip(batch.ids, batch.fingerprints, strict=True)):
        if name not in seen:
            places.append(place)
        if seen.setdefault(name, fingerprint) != fingerprint:
            raise ConflictError(
                f"The id {quoted(name)} was already decided on other probabilities. "
                "Send the same ones to retry, or give a new item a new id."
            )
    return places


def _labelled_queries(queries: list[StoredRound]) -> step.LabelledQueries:
    """Stored queries that have their labels, as the step takes them."""
    facts = [(each.round - 1, each.threshold, each.rate, each.label) for each in queries]
    rounds, thresholds, rates, labels = map(np.array, zip(*facts, strict=True))
    numbers = np.frombuffer(b"".join(each.probabilities or b"" for each in queries), "<f8")
    scores, errors = step.outcomes(numbers.reshape(len(queries), -1), labels)
    return step.LabelledQueries(rounds, thresholds, rates, scores, errors)
