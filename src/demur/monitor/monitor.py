"""The monitor: a pure learner, and a file that makes its answers last."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from demur.core.errors import DemurError
from demur.monitor.answers import Answer, ConflictError, Queued, Status, UnknownIdError
from demur.monitor.coins import coins
from demur.monitor.inputs import Items, checked_id
from demur.monitor.knowledge import Knowledge
from demur.monitor.learners.base import sets_at
from demur.monitor.settings import LIVE_METHODS, parse_settings
from demur.monitor.setup import Setup
from demur.monitor.stores.sqlite import Round, Store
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
        self._store, self._setup, self._settings = store, setup, setup.settings
        self._known: tuple[int, Knowledge] | None = None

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
        fitted = (
            policy if policy is None or isinstance(policy, FittedPolicy) else read_policy(policy)
        )
        classes = classes if classes is None or isinstance(classes, str) else list(classes)

        def first_contents() -> tuple[str, str]:
            setup = Setup.new(given, classes, fitted)
            return setup.model_dump_json(), Knowledge.start(setup.settings).to_json()

        store = Store(Path(path), first_contents)
        try:
            with store.transaction(writes=False):
                setup = Setup.from_json(store.settings(), store.title)
            setup.check_same(given, classes, fitted, store.title)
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
        """One round. A retry with the same `id` gets the same answer.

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
        batch = self._setup.intake.items(probs, logits, ids, items, by)
        with self._store.transaction():
            held = self._store.find(batch.ids)
            firsts: dict[str, int] = {}
            for place, name in enumerate(batch.ids):
                first = (
                    held[name].fingerprint
                    if name in held
                    else batch.fingerprints[firsts.setdefault(name, place)]
                )
                if first != batch.fingerprints[place]:
                    raise ConflictError(
                        f"The id {quoted(name)} was already decided on other probabilities. "
                        "Send the same ones to retry, or give a new item a new id."
                    )
            if firsts:
                new = self._rounds(batch, list(firsts.values()))
                self._store.add(new)
                held |= {each.id: each for each in new}
        named: dict[bytes | None, tuple[Any, ...] | None] = {None: None}
        return [self._answer(held[name], named) for name in batch.ids]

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
            (checked_id(name), self._setup.intake.label(value))
            for name, value in zip(ids, labels, strict=True)
        ]
        with self._store.transaction():
            held = self._store.find([name for name, _ in pairs])
            before = knowledge = self._knowledge()
            for name, label in pairs:
                if self._is_new_label(held.get(name), name, label):
                    held[name] = held[name]._replace(label=label)
                    self._store.set_label(held[name].round, label)
                    knowledge = self._taught(knowledge, held[name], label)
            if knowledge is not before:
                self._store.save_knowledge(knowledge.to_json())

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
            knowledge, issued = self._knowledge(), self._store.issued()
            rounds, sets, members = self._store.totals()
            _, old_sets, old_members = self._store.totals(rounds - _RECENT_ROUNDS)
            queued = self._store.queue_length()
        settings, queries = self._settings, sum(issued.values())
        low, high = knowledge.bounds(settings, rounds, issued)
        return Status(
            method=settings.method,
            classes=self._setup.classes,
            target=float(Fraction(settings.coverage)),
            query_rate=float(settings.learner.query_rates(rounds, 1)[0]),
            confidence_level=settings.confidence_level,
            rounds=rounds,
            queries=queries,
            pending=queries - sum(knowledge.labelled.values()),
            queued=queued,
            coverage_low=low,
            coverage_high=high,
            mean_set_size=members / sets if sets else None,
            recent_set_size=(members - old_members) / (sets - old_sets)
            if sets > old_sets
            else None,
            alarm=len(knowledge.alarms) > knowledge.cleared,
            alarms=knowledge.alarms,
        )

    def clear_alarm(self) -> None:
        """Marks the alarms so far as dealt with. They stay listed."""
        with self._store.transaction():
            knowledge = self._knowledge()
            self._store.save_knowledge(replace(knowledge, cleared=len(knowledge.alarms)).to_json())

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

    def _knowledge(self) -> Knowledge:
        """Only what was read from the file is cached, so a failed write leaves no trace here."""
        version = self._store.version()
        if self._known is None or self._known[0] != version:
            try:
                self._known = version, Knowledge.from_json(self._store.knowledge(), self._settings)
            except (LookupError, TypeError, ValueError) as error:
                raise damaged(self._store.title, repr(error), "Restore it from a copy.") from None
        return self._known[1]

    def _rounds(self, batch: Items, places: list[int]) -> list[Round]:
        done, sets, members = self._store.totals()
        learner, size = self._settings.learner, len(places)
        draws, coin = coins(self._settings.seed, done, size)
        thresholds = np.full(size, learner.thresholds(self._knowledge().learner, done, draws))
        rates, probabilities = learner.query_rates(done, size), batch.probabilities[places]
        chosen = sets_at(probabilities, thresholds)
        columns = (chosen.sum(axis=1), coin < rates, thresholds, rates)
        packed, rounds = np.packbits(chosen, axis=1), []
        for row, (place, count, is_query, threshold, rate) in enumerate(
            zip(places, *(c.tolist() for c in columns), strict=True)
        ):
            reason = "query" if is_query else "policy" if batch.review[place] else None
            sets, members = sets + (not is_query), members + count * (not is_query)
            rounds.append(
                Round(
                    done + row + 1,
                    batch.ids[place],
                    batch.fingerprints[place],
                    None if is_query else packed[row].tobytes(),
                    reason,
                    threshold,
                    rate,
                    probabilities[row].astype("<f8").tobytes() if is_query else None,
                    batch.texts[place] if reason else None,
                    sets,
                    members,
                )
            )
        return rounds

    def _answer(self, held: Round, named: dict[bytes | None, tuple[Any, ...] | None]) -> Answer:
        """`named` remembers each set's classes, as a batch repeats few sets many times."""
        if held.members is not None and held.members not in named:
            bits = f"{int.from_bytes(held.members):0{8 * len(held.members)}b}"
            named[held.members] = tuple(compress(self._setup.classes, map(int, bits)))
        return Answer(
            held.id, held.round, held.members is None, named[held.members], held.reason == "policy"
        )

    def _is_new_label(self, held: Round | None, name: str, label: int) -> bool:
        if held is None:
            raise UnknownIdError(
                f"No decision has the id {quoted(name)}. It was never sent, or was pruned."
            )
        if held.label not in (None, label):
            raise ConflictError(
                f"{quoted(name)} is already labelled "
                f"{quoted(self._setup.classes[held.label or 0])}, "
                "and a recorded label cannot change."
            )
        return held.label is None

    def _taught(self, knowledge: Knowledge, held: Round, label: int) -> Knowledge:
        if held.probabilities is None:
            return knowledge
        probabilities = np.frombuffer(held.probabilities, dtype="<f8")
        score, is_error = float(1 - probabilities[label]), int(probabilities.argmax()) != label
        return knowledge.after_label(
            self._settings, held.round, held.threshold, held.rate, score, is_error=is_error
        )
