"""A replay: a monitor run over a labelled history, and judged with the labels that it never saw.

The rounds go through the same step as a live monitor's, with each query labelled at once.
"""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from demur.core.about import About
from demur.core.arithmetic import Array
from demur.core.groups import combinations, group_order
from demur.core.predictions import OUTSIDE
from demur.core.tally import Rows
from demur.decide.per_group import title
from demur.decide.rule import set_sizes
from demur.monitor import step
from demur.monitor.bounds import Mixture
from demur.monitor.items import Items
from demur.monitor.learners.ocpq import Ocpq
from demur.monitor.plan import EVENT, Plan
from demur.monitor.state import MonitorState, Pace
from demur.saved.results import restored
from demur.saved.versions import check_format

FORMAT = "demur.replay/1"
_HISTORY_POINTS = 50
_OUTSIDE_NAME = "(outside the classes)"
# Stands among the columns for the true class. No column has an empty name.
_CLASS = ""
_ByGroup = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Run:
    """One seed's figures. `coverage` and `mean_set_size` are of the sets given out; the bounds
    use the queried labels alone. `alarms` lists rounds, counted from 1.

    Attributes:
        class_alarms: Those of the `alarms` that a watched class sounded.
        recall: The share of the second of two classes that was flagged, handed over or queried.
        flagged: The share of all the rounds that the decision took for that class.
        answer_rate: The share of the rounds not queried that were answered; `answered_error` is the
            share of those that were wrong.
    """

    seed: int
    queries: float
    coverage: float | None
    mean_set_size: float | None
    coverage_low: float
    coverage_high: float
    alarms: list[int]
    regret: float | None = None
    class_alarms: list[int] | None = None
    recall: float | None = None
    flagged: float | None = None
    answer_rate: float | None = None
    answered_error: float | None = None

    def to_dict(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in Run.__annotations__}
        return {n: value for n, value in found.items() if value is not None or not hasattr(Run, n)}


@dataclass(frozen=True, kw_only=True, repr=False)
class ReplayResult(Run):
    """What a replay found. Over several seeds the figures are means, and `alarms` and `history`
    are the first's.

    `class_coverage` is the coverage among each true class's rounds. `group_coverage`,
    `group_recall` and `group_error` have the figures of each column's groups. `min_recall`,
    `max_error` and `per` are the promise, which was only measured if it was `frozen`. `accuracy` is
    the top label's, and `reviews` counts the rounds that were handed over. `history` has a list for
    each of `round`, the running `coverage` and its bounds, and the `recent_` figures since the
    point before.
    """

    method: str
    target: float
    query_rate: float
    confidence_level: float
    rounds: int
    classes: int
    # The earliest files lack these three figures, and the digest.
    class_coverage: dict[str, float] = field(default_factory=dict)
    accuracy: float | None = None
    reviews: int = 0
    rows: Rows
    sha256: str | None = None
    runs: list[Run]
    history: dict[str, list[Any]]
    min_recall: float | None = None
    max_error: float | None = None
    per: list[str] | None = None
    frozen: bool | None = None
    group_coverage: _ByGroup | None = None
    group_recall: _ByGroup | None = None
    group_error: _ByGroup | None = None
    regret_bound: float | None = None
    regret_bound_whp: float | None = None
    about: About | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        own = {name: getattr(self, name) for name in ReplayResult.__annotations__}
        nested: dict[str, Any]
        nested = {"rows": self.rows.to_dict(), "runs": [run.to_dict() for run in self.runs]}
        nested |= {"about": self.about.to_dict()} if self.about else {}
        present = {name: value for name, value in own.items() if value is not None}
        return {"format": FORMAT} | super().to_dict() | present | nested


class Checkpoint(NamedTuple):
    """One point of a replay's history. The coverage and its bounds are of all the sets up to
    `round`; the recent figures are of those since the point before. None stands for no sets."""

    round: int
    coverage: float | None
    coverage_low: float
    coverage_high: float
    recent_coverage: float | None
    recent_set_size: float | None


def checkpoints(result: ReplayResult) -> list[Checkpoint]:
    """A replay's `history`, point by point."""
    columns = (result.history[name] for name in Checkpoint._fields)
    return [Checkpoint(*point) for point in zip(*columns, strict=True)]


def restored_replay(document: Any, title: str) -> ReplayResult:
    """The result that a saved `demur.replay/1` document holds."""
    check_format(document, FORMAT, title)
    fields = {name: value for name, value in document.items() if name != "format"}
    return restored(ReplayResult, fields, title)


@dataclass(frozen=True)
class Stream:
    """A labelled history, in order. A `label` may be `OUTSIDE` the `classes`."""

    items: Items
    label: Array
    classes: tuple[str, ...]
    rows: Rows


def replay_stream(stream: Stream, plan: Plan, seeds: int) -> ReplayResult:
    """Runs a monitor over the stream once for each of `seeds` seeds, from the plan's own."""
    label, settings, goals, rounds = stream.label, plan.settings, plan.goals, len(stream.label)
    scores = 1 - stream.items.read[np.arange(rounds), label]
    scores[label == OUTSIDE] = np.inf
    ocpq = plan.learner if isinstance(plan.learner, Ocpq) else None
    # OCPQ promises a coverage only if the widest set always covers.
    bounded = ocpq if (label != OUTSIDE).all() else None
    pooled, reviews, risk = _Pooled(stream, plan.promised_columns), 0, 1 - settings.confidence_level
    runs: list[Run] = []
    history: dict[str, list[Any]] = {}
    for seed in range(settings.seed, settings.seed + seeds):
        run = played(plan, stream.items, label, seed)
        regret = ocpq.regret(scores, run.decided.thresholds, run.decided.queried) if ocpq else None
        runs.append(run.figures(seed, regret))
        pooled.add(run)
        history, reviews = history or run.history(), reviews + int(run.decided.review.sum())

    def mean(name: str) -> Any:
        values = [value for run in runs if (value := getattr(run, name)) is not None]
        return fmean(values) if len(values) > 1 else next(iter(values), None)

    firsts = {name: getattr(runs[0], name) for name in ("seed", "alarms", "class_alarms")}
    hashed = scores.astype("<f8").tobytes() + label.astype("<i8").tobytes()
    levels = {target.figure: target.level for target in goals.targets}
    return ReplayResult(
        **firsts,
        **{name: mean(name) for name in Run.__annotations__ if name not in firsts},
        method=settings.method,
        target=goals.sets.level,
        query_rate=plan.budgets(0, 1).item(),
        confidence_level=settings.confidence_level,
        rounds=rounds,
        classes=plan.width,
        class_coverage=pooled.class_coverage(),
        accuracy=float((stream.items.calibrated.argmax(axis=1) == label).mean()),
        reviews=round(reviews / seeds),
        rows=stream.rows,
        sha256=hashlib.sha256(hashed).hexdigest(),
        runs=runs,
        history=history,
        min_recall=levels.get("recall"),
        max_error=levels.get("answered_error"),
        per=[*(["class"] if goals.sets.per_class else []), *plan.promised_columns] or None,
        frozen=settings.frozen or None,
        group_coverage=pooled.by_group("coverage"),
        group_recall=pooled.by_group("recall"),
        group_error=pooled.by_group("answered_error"),
        regret_bound=bounded.regret_bound(rounds) if bounded else None,
        regret_bound_whp=bounded.regret_bound(rounds, risk) if bounded else None,
    )


def played(plan: Plan, items: Items, label: Array, seed: int) -> "Played":
    """One run in which each query is labelled at once."""
    plan = plan.with_seed(seed)
    start = MonitorState.start(plan)
    stepped = step.decide(plan, start, Pace(), 0, items, lambda place, _: label.item(place))
    return Played(plan, stepped.decided, stepped.state, label)


class Played:
    """One run against every label. `shares` has the rounds that each figure counts, and its hits.

    ACI sees every label and still gives out every set, so its coverage is known exactly.
    """

    def __init__(
        self, plan: Plan, decided: step.Decided, state: MonitorState, label: Array
    ) -> None:
        self.plan, self.decided, self.state = plan, decided, state
        self._sees_all = plan.settings.method == "aci"
        self.size, self.given_out = set_sizes(decided.sets), ~decided.queried | self._sees_all
        self.covered = decided.sets[np.arange(len(label)), label] & (label != OUTSIDE)
        answered = self.given_out & ~decided.abstain
        self.shares = {
            "coverage": (self.given_out, self.covered),
            "answer_rate": (self.given_out, answered),
            "answered_error": (answered, decided.choice != label),
        }
        if plan.width == 2:
            is_flagged = decided.choice == EVENT
            self.shares["recall"] = label == EVENT, is_flagged | ~answered
            self.shares["flagged"] = np.ones(len(label), dtype=bool), is_flagged
        self._misses = np.flatnonzero(decided.queried & ~self.covered)

    @cached_property
    def _penalties(self) -> Array:
        """The bounds' sums after none of the queried misses, and after each."""
        first, chances = self.plan.least_chance(0), self.decided.chances[self._misses]
        return np.cumsum(Mixture(first, first).penalties(np.append(1.0, chances)), axis=0)

    def share(self, figure: str, rounds: slice = slice(None)) -> float | None:
        counted, hits = (own[rounds] for own in self.shares[figure])
        count = np.count_nonzero(counted)
        return float(np.count_nonzero(counted & hits) / count) if count else None

    def mean_size(self, rounds: slice = slice(None)) -> float | None:
        given = self.given_out[rounds]
        return float(self.size[rounds].sum(where=given) / given.sum()) if given.any() else None

    def bounds(self, rounds: int) -> tuple[float, float]:
        """What the monitor could have said of the coverage of the first `rounds`."""
        if self._sees_all:
            known = float(self.covered[:rounds].mean())
            return known, known
        mixture = Mixture(self.plan.least_chance(0), self.plan.least_chance(rounds - 1))
        seen, risk = (
            self._penalties[self._misses.searchsorted(rounds)],
            1 - self.plan.settings.confidence_level,
        )
        return mixture.share_without(int(self.given_out[:rounds].sum()), seen, seen, risk)

    def figures(self, seed: int, regret: float | None) -> Run:
        alarms, (low, high) = self.state.alarms, self.bounds(len(self.size))
        shares: dict[str, Any] = {name: self.share(name) for name in self.shares}
        return Run(
            seed=seed,
            queries=int(self.decided.queried.sum()),
            mean_set_size=self.mean_size(),
            coverage_low=low,
            coverage_high=high,
            alarms=list(alarms.rounds),
            regret=regret,
            class_alarms=list(alarms.of_class) if self.plan.watched else None,
            **shares,
        )

    def history(self) -> dict[str, list[Any]]:
        """Evenly spaced checkpoints, as one list for each of their fields."""
        stops = np.unique(np.linspace(0, len(self.size), _HISTORY_POINTS + 1).astype(int)).tolist()
        given, covered = np.cumsum(self.given_out), np.cumsum(self.covered & self.given_out)
        points, spans = [], [slice(*ends) for ends in pairwise(stops)]
        for span, stop in zip(spans, stops[1:], strict=True):
            so_far = float(covered[stop - 1] / given[stop - 1]) if given[stop - 1] else None
            recent = self.share("coverage", span), self.mean_size(span)
            points.append(Checkpoint(stop, so_far, *self.bounds(stop), *recent))
        found = {name: [getattr(point, name) for point in points] for name in Checkpoint._fields}
        if (decision := self.plan.goals.decision) is not None:
            for name in (
                decision.figure,
                "flagged" if decision.figure == "recall" else "answer_rate",
            ):
                found[f"recent_{name}"] = [self.share(name, span) for span in spans]
        return found


class _Pooled:
    """The figures of each class and each group, over all the runs."""

    def __init__(self, stream: Stream, promised: tuple[str, ...]) -> None:
        names = (*stream.classes, _OUTSIDE_NAME)
        groups = {name: (own.codes, own.names) for name, own in stream.items.groups.items()}
        if len(promised) > 1:
            own = (stream.items.groups[name] for name in promised)
            cells, codes = combinations(own, len(stream.label))
            groups[title(promised)] = codes, tuple(map(title, cells))
        self._columns = {_CLASS: (stream.label % len(names), names), **groups}
        self._counts: dict[tuple[str, str], Array] = {}

    def add(self, run: Played) -> None:
        for column, (codes, names) in self._columns.items():
            for figure in ("coverage", "recall", "answered_error") if column else ("coverage",):
                if figure in run.shares:
                    counted, hits = run.shares[figure]
                    new = [np.bincount(codes, own, len(names)) for own in (counted, counted & hits)]
                    self._counts[column, figure] = self._counts.get((column, figure), 0) + np.array(
                        new
                    )

    def class_coverage(self) -> dict[str, float]:
        return self._shares(_CLASS, "coverage")

    def by_group(self, figure: str) -> _ByGroup | None:
        columns = [column for column, own in self._counts if column and own == figure]
        found = {column: self._shares(column, figure) for column in columns}
        return {
            c: {n: own[n] for n in sorted(own, key=group_order)} for c, own in found.items()
        } or None

    def _shares(self, column: str, figure: str) -> dict[str, float]:
        (counted, hits), names = self._counts[column, figure], self._columns[column][1]
        return {names[at]: float(hits[at] / counted[at]) for at in np.flatnonzero(counted)}
