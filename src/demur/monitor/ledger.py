"""The sums behind a monitor's estimates and bounds. They add up over rounds, days and corrections.

Each figure is a share of its rounds that went wrong. For each, in each group, one vector has the
sums that a round adds when it is decided, and those that its label adds later.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from demur.core.arithmetic import Array
from demur.core.groups import combinations, rows_of_each
from demur.core.predictions import OUTSIDE, Categories
from demur.monitor.bounds import TILTS, Mixture
from demur.monitor.goals import Figure
from demur.monitor.plan import EVENT, Plan

NO_LABEL = -2

# A model-assisted total is Σq over all rounds, plus Σ(x − q)/π over the queries. Here x is whether
# a round went wrong, y whether it is one of the figure's, and q is what the model expects of each.
_SAMPLE = np.dtype([(name, "f8") for name in ("asked", "labelled", "x", "y", "xx", "xy", "yy")])
SUMS = np.dtype(
    [
        ("rounds", "f8"),
        ("given", "f8"),
        ("expected_x", "f8"),
        ("expected_y", "f8"),
        ("queries", "f8"),
        ("waiting", "f8"),
        ("labels", "f8"),
        # Σ1/π, and the residuals and their squares: of the rounds answered, and those handed over.
        ("answered", _SAMPLE),
        ("handed", _SAMPLE),
        # The rounds handed over, and the same sums for all of them that have a label.
        ("reviewed", _SAMPLE),
        # The bounds' Σc: of the labelled queries, and of those that wait and could go either way.
        ("wrong", "f8", TILTS),
        ("right", "f8", TILTS),
        ("may_be_wrong", "f8", TILTS),
        ("may_be_right", "f8", TILTS),
    ]
)
LENGTH = SUMS.itemsize // 8


class Key(NamedTuple):
    """A figure, in one group of some columns, and perhaps among one true class.

    Stored sums are kept apart by the round `since` which their goals stood.
    """

    figure: Figure
    groups: tuple[tuple[str, str], ...] = ()
    label: int | None = None
    since: int = 1

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: str) -> "Key":
        figure, groups, label, since = json.loads(text)
        return cls(figure, tuple(map(tuple, groups)), label, since)


Ledger: TypeAlias = dict[Key, Array]


@dataclass(frozen=True)
class Rounds:
    """Decided rounds of one setup. `probability` is the event's, or with more classes the choice's.

    `label` is `NO_LABEL` where there is none, and `is_covered` says whether the set holds it.
    """

    chances: Array
    queried: Array
    choice: Array
    abstain: Array
    probability: Array
    groups: Mapping[str, Categories]
    label: Array
    is_covered: Array

    def take(self, rows: Array) -> "Rounds":
        groups = {name: column.take(rows) for name, column in self.groups.items()}
        arrays = {name: own[rows] for name, own in vars(self).items() if name != "groups"}
        return replace(self, groups=groups, **arrays)


class _Terms(NamedTuple):
    """One figure's view of some rounds: which it `counts`, what is expected and what was seen."""

    counts: Array
    expected_x: Array
    expected_y: Array
    x: Array
    y: Array
    may_be_wrong: Array
    may_be_right: Array


def empty() -> Array:
    return np.zeros(LENGTH)


def fields(vector: Array) -> np.void:
    """A vector's sums by name. Setting one changes the vector."""
    named: np.void = vector.view(SUMS)[0]
    return named


def merged(*ledgers: Mapping[Key, Array]) -> Ledger:
    total: Ledger = defaultdict(empty)
    for ledger in ledgers:
        for key, vector in ledger.items():
            total[key] = total[key] + vector
    return dict(total)


def pooled(sums: Ledger, since: int = 1) -> Ledger:
    """The sums of all the goals that began from a round on, as those of one."""
    return merged(
        *({key._replace(since=1): own} for key, own in sums.items() if key.since >= since)
    )


def figures_of(plan: Plan) -> tuple[Figure, ...]:
    of_event: tuple[Figure, ...] = ("recall", "precision") if plan.width == 2 else ()
    return ("coverage", "accuracy", "answered_error", *of_event)


def of_decisions(
    rounds: Rounds, plan: Plan, mixture: Mixture, columns: tuple[str, ...] = ()
) -> Ledger:
    """What the rounds add when they are decided. `columns` are groups beyond the plan's."""
    ledger, asked = {}, np.flatnonzero(rounds.queried)
    penalties = mixture.penalties(rounds.chances[asked])
    for key, rows, terms in _cells(rounds, plan, columns):
        sums, queries = fields(vector := empty()), rows[rounds.queried[rows]]
        own, is_handed = penalties[asked.searchsorted(queries)], rounds.abstain[queries]
        sums["rounds"], sums["given"] = len(rows), len(rows) - len(queries)
        sums["expected_x"] = terms.expected_x[rows].sum()
        sums["expected_y"] = terms.expected_y[rows].sum()
        sums["queries"] = sums["waiting"] = len(queries)
        sums["answered"]["asked"] = ~is_handed @ (1 / rounds.chances[queries])
        sums["handed"]["asked"] = is_handed @ (1 / rounds.chances[queries])
        sums["reviewed"]["asked"] = rounds.abstain[rows].sum()
        sums["may_be_wrong"] = terms.may_be_wrong[queries] @ own
        sums["may_be_right"] = terms.may_be_right[queries] @ own
        ledger[key] = vector
    return ledger


def of_labels(
    rounds: Rounds, plan: Plan, mixture: Mixture, columns: tuple[str, ...] = ()
) -> Ledger:
    """What the rounds' labels add. One that nobody asked for adds nothing: it is no sample."""
    is_asked = (rounds.queried | rounds.abstain) & (rounds.label != NO_LABEL)
    rounds, ledger = rounds.take(np.flatnonzero(is_asked)), {}
    penalties = mixture.penalties(rounds.chances)
    classes = {target.columns for target in plan.goals.targets if target.per_class}
    for key, rows, terms in _cells(rounds, plan, columns):
        vector = ledger[key] = _labelled(rounds, rows, terms, penalties)
        sums, queries = fields(vector), rows[rounds.queried[rows]]
        sums["waiting"] = -len(queries)
        sums["may_be_wrong"] = -(terms.may_be_wrong[queries] @ penalties[queries])
        sums["may_be_right"] = -(terms.may_be_right[queries] @ penalties[queries])
        if key.figure == "coverage" and tuple(name for name, _ in key.groups) in classes:
            # Nothing is expected of a class, so its share is a ratio of two sampled totals.
            of_class = terms._replace(expected_y=terms.expected_x)
            for label in set(rounds.label[rows].tolist()) - {OUTSIDE}:
                own = rows[rounds.label[rows] == label]
                ledger[key._replace(label=label)] = _labelled(rounds, own, of_class, penalties)
    return ledger


def _labelled(rounds: Rounds, rows: Array, terms: _Terms, penalties: Array) -> Array:
    sums, queries = fields(vector := empty()), rows[rounds.queried[rows]]
    x, y = terms.x[queries], terms.y[queries]
    sums["labels"] = y.sum()
    sums["wrong"], sums["right"] = x @ penalties[queries], (y & ~x) @ penalties[queries]
    is_handed = rounds.abstain[queries]
    for name, own in (("answered", queries[~is_handed]), ("handed", queries[is_handed])):
        if len(own):
            sums[name] = _residuals(terms, own, rounds.chances[own])
    if len(reviewed := rows[rounds.abstain[rows]]):
        sums["reviewed"] = _residuals(terms, reviewed, np.ones(len(reviewed)))
    return vector


def _residuals(terms: _Terms, rows: Array, chances: Array) -> tuple[float, ...]:
    x = (terms.x[rows] - terms.expected_x[rows]) / chances
    y = (terms.y[rows] - terms.expected_y[rows]) / chances
    left = 1 - chances
    return 0, (1 / chances).sum(), x.sum(), y.sum(), left @ x**2, left @ (x * y), left @ y**2


def _cells(
    rounds: Rounds, plan: Plan, columns: tuple[str, ...]
) -> Iterator[tuple[Key, Array, _Terms]]:
    """Each figure in each group that has some of its rounds, with those rounds."""
    if not (size := len(rounds.chances)):
        return
    scopes = [(), *((name,) for name in (*plan.columns, *columns))]
    scopes += [target.columns for target in plan.goals.targets]
    every = {figure: _terms(figure, rounds, plan) for figure in figures_of(plan)}
    for scope in dict.fromkeys(scopes):
        groups, group = combinations((rounds.groups[name] for name in scope), size)
        for names, rows in zip(groups, rows_of_each(group, len(groups)), strict=True):
            for figure, terms in every.items():
                if len(counted := rows[terms.counts[rows]]):
                    yield Key(figure, tuple(zip(scope, names, strict=True))), counted, terms


def _terms(figure: Figure, rounds: Rounds, plan: Plan) -> _Terms:
    yes, probability = np.ones(len(rounds.chances), dtype=bool), rounds.probability
    is_flagged, is_event = rounds.choice == EVENT, rounds.label == EVENT
    if figure == "coverage":
        return _Terms(yes, 0.0 * yes, 1.0 * yes, ~rounds.is_covered, yes, yes, yes)
    if figure == "recall":
        expected, missed = probability * ~is_flagged, is_event & ~is_flagged
        return _Terms(yes, expected, probability, missed, is_event, ~is_flagged, is_flagged)
    sure = np.where(is_flagged, probability, 1 - probability) if plan.width == 2 else probability
    counts = yes if figure == "accuracy" else ~rounds.abstain
    counts = counts & is_flagged if figure == "precision" else counts
    return _Terms(counts, 1 - sure, 1.0 * yes, rounds.choice != rounds.label, yes, yes, ~yes)
