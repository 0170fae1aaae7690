"""A live monitor's rounds on their way into a store, and out as answers, queries and arrays."""

import json
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.core.groups import MISSING
from demur.core.predictions import OUTSIDE
from demur.core.reasons import REASON
from demur.monitor.answers import Answer, Queued
from demur.monitor.inputs import ItemBatch, group_columns
from demur.monitor.learning import Query, logit_of, score_of
from demur.monitor.ledger import NO_LABEL, Rounds
from demur.monitor.plan import EVENT, Plan
from demur.monitor.setup import Setup
from demur.monitor.step import Decided
from demur.monitor.stores.base import Head, StoredRound


def stored(
    batch: ItemBatch, places: Sequence[int], decided: Decided, head: Head, version: int, now: float
) -> list[StoredRound]:
    """The items at these places of the batch, as the rounds that follow the `head`."""
    packed, sets, members, rounds = np.packbits(decided.sets, axis=1), head.sets, head.members, []
    width = decided.sets.shape[1]
    shown = batch.items.calibrated[places, EVENT if width == 2 else decided.choice]
    sizes = decided.sets.sum(axis=1)
    for row, place in enumerate(places):
        is_query = decided.queried.item(row)
        reason = "query" if is_query else "policy" if decided.review.item(row) else None
        if not is_query:
            sets, members = sets + 1, members + sizes.item(row)
        rounds.append(
            StoredRound(
                round=head.rounds + row + 1,
                id=batch.ids[place],
                fingerprint=batch.fingerprints[place],
                members=packed[row].tobytes(),
                reason=reason,
                threshold=decided.thresholds.item(row),
                rate=decided.chances.item(row),
                probabilities=_as_bytes(batch.items.read[place]) if is_query else None,
                item=batch.texts[place] if reason else None,
                sets_so_far=sets,
                members_so_far=members,
                time=max(now, head.time),
                version=version,
                output=_as_bytes(batch.outputs[place]),
                is_logit=int(batch.is_logit),
                groups=batch.groups[place],
                choice=decided.choice.item(row),
                abstain=int(decided.abstain.item(row)),
                probability=shown.item(row),
            )
        )
    return rounds


def is_retry(held: StoredRound, batch: ItemBatch, place: int) -> bool:
    """Whether the item is the one that was decided. A roll-over may change its fingerprint."""
    if held.fingerprint == batch.fingerprints[place]:
        return True
    given = _as_bytes(batch.outputs[place]), batch.is_logit, batch.groups[place]
    return (held.output, held.is_logit, held.groups) == given


def answers(rounds: Sequence[StoredRound], setup: Setup) -> list[Answer]:
    """What callers are told of these rounds. One from format 1 kept no decision."""
    classes, policy = setup.classes, setup.plan.front.policy
    shows_top = len(classes) == 2 and policy is not None and not policy.is_binary
    # A batch repeats few sets many times, so each is unpacked once.
    sets = {bits: classes_in(bits, classes) for bits in {each.members for each in rounds}}
    found = []
    for each in rounds:
        is_query, probability = each.reason == "query", each.probability
        abstain = is_query or each.choice is None or bool(each.abstain)
        if shows_top and probability is not None:
            probability = max(probability, 1 - probability)
        found.append(
            Answer(
                id=each.id,
                round=each.round,
                query=is_query,
                set=None if is_query else sets[each.members],
                review=each.reason == "policy",
                decision=None if abstain else classes[each.choice or 0],
                probability=probability,
                abstain=abstain,
                version=each.version or 1,
                reason=groups_of(each).get(REASON) if REASON in (each.groups or "") else None,
            )
        )
    return found


def queued(rounds: Iterable[StoredRound]) -> list[Queued]:
    return [
        Queued(r.id, r.round, "query" if r.reason == "query" else "policy", r.item) for r in rounds
    ]


def classes_in(members: bytes | None, classes: Sequence[Any]) -> tuple[Any, ...] | None:
    """The classes of a stored set."""
    if members is None:
        return None
    bits = f"{int.from_bytes(members):0{8 * len(members)}b}"
    return tuple(compress(classes, map(int, bits)))


def as_query(held: StoredRound, plan: Plan) -> Query:
    """A stored query that has its label, as it is learnt from."""
    assert held.label is not None
    read, own = numbers(held.probabilities), groups_of(held)
    groups = {
        name: tuple(own.get(column) or MISSING for column in tracker.columns)
        for name, tracker in plan.trackers.items()
    }
    confidence = logit_of(plan.front.confidence(read[None]).item()) if "answers" in groups else 0.0
    return Query(
        round=held.round - 1,
        chance=held.rate,
        groups=groups,
        label=held.label,
        probability=read.item(held.label),
        top=int(read.argmax()),
        is_covered=_is_covered(held),
        choice=held.choice or 0,
        abstain=bool(held.abstain),
        confidence=confidence,
        threshold=held.threshold,
    )


def as_rounds(rounds: Sequence[StoredRound], columns: Iterable[str]) -> Rounds:
    """Stored rounds as arrays, with these groups."""
    columns = tuple(columns)
    return Rounds(
        chances=np.array([each.rate for each in rounds]),
        queried=np.array([each.reason == "query" for each in rounds], dtype=bool),
        choice=np.array([each.choice or 0 for each in rounds], dtype=np.intp),
        abstain=np.array([bool(each.abstain) for each in rounds], dtype=bool),
        probability=np.array([each.probability or 0.0 for each in rounds]),
        groups=group_columns([groups_of(each) for each in rounds] if columns else [], columns),
        label=np.array([NO_LABEL if r.label is None else r.label for r in rounds], dtype=np.intp),
        is_covered=np.array([_is_covered(each) for each in rounds], dtype=bool),
    )


def groups_of(held: StoredRound) -> dict[str, str]:
    return {} if held.groups is None else dict(json.loads(held.groups))


def numbers(saved: bytes | None) -> Array:
    return np.frombuffer(saved or b"", "<f8")


def _as_bytes(values: Array) -> bytes:
    return values.astype("<f8", copy=False).tobytes()


def _is_covered(held: StoredRound) -> bool:
    """Whether the set holds the label. Format 1 kept only a query's threshold."""
    label = held.label
    if label is None or label == OUTSIDE:
        return False
    if held.members is None:
        return score_of(label, numbers(held.probabilities).item(label), 0) <= held.threshold
    return bool(held.members[label // 8] & (128 >> label % 8))
