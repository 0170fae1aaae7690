"""Simulated streams, and a monitor's rounds on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.predictions import Kind, Predictions, by_class, logit, sigmoid
from demur.monitor import alarm, step
from demur.monitor.items import Front, Items
from demur.monitor.learners.base import Learner
from demur.monitor.learning import Learning, Query, logit_of
from demur.monitor.plan import Plan
from demur.monitor.replay import Played, played
from demur.monitor.settings import REPLAY_METHODS, parse_settings
from demur.monitor.state import MonitorState, Pace

Array = NDArray[Any]
KINDS = ("independent", "drifting", "bursty", "adversarial")


def planned(
    probs: Array, policy: Any = None, groups: Any = None, **settings: Any
) -> tuple[Plan, Items]:
    """A monitor's plan for these settings, and the rows as its items. One column is a score."""
    front, kind = Front(policy), Kind.CLASSES if probs.ndim == 2 else Kind.PROBABILITY
    items = front.items(Predictions(kind, probs, groups=groups or {}), None)
    given = parse_settings(REPLAY_METHODS, **settings)
    given = given if given.method == "ocpq" else given.with_defaults(query_rate=0.05)
    return Plan.of(given, front, items.read.shape[1]), items


def with_learner(plan: Plan, learner: Learner[Any]) -> Plan:
    """The plan with OCPQ or ACI in a setting that no flag reaches."""
    method = "aci" if learner.query_rates(0, 1)[0] == 1 else "window"
    settings = plan.settings.model_copy(update={"method": method})
    return replace(plan, settings=settings, learner=learner, trackers={})


def fixed_scores(kind: str, rounds: int, random: np.random.Generator) -> Array:
    """A stream that is set before the first round. The adversarial one turns on whichever
    threshold has been best, in phases that double in length."""
    position = np.arange(rounds) / rounds
    if kind == "independent":
        return random.beta(1, 5, rounds)
    if kind == "drifting":
        return random.beta(1 + 4 * position, 5 - 4 * position)
    if kind == "bursty":
        in_burst = np.cumsum(random.random(rounds) < 20 / rounds) % 4 == 3
        return np.where(in_burst, random.beta(12, 1, rounds), random.beta(1, 12, rounds))
    phase = np.log2(np.arange(rounds) + 1).astype(int)
    return np.where(phase % 2, 0.97, 0.01)


def play(scores: Array, seed: int, learner: Learner[Any] | None = None, **settings: Any) -> Played:
    """The monitor on two classes, where the true one has these scores: 1 − its probability."""
    plan, items = planned(by_class(scores), **settings)
    plan = plan if learner is None else with_learner(plan, learner)
    return played(plan, items, np.zeros(len(scores), dtype=np.intp), seed)


def on_fixed(learner: Learner[Any], kind: str, rounds: int, seed: int) -> tuple[Played, Array]:
    scores = fixed_scores(kind, rounds, np.random.default_rng(seed))
    return play(scores, seed, learner), scores


def guard(seed: int, shifted: float = 2.0, rounds: int = 100_000) -> tuple[Array, Array]:
    """Scores and labels, 2% positive: 5,000 rows to calibrate on, then the rounds.

    A negative's evidence is N(0, 1) and a positive's N(3, 1), which from half way is `shifted`.
    """
    random, size = np.random.default_rng(seed), 5000 + rounds
    label = random.random(size) < 0.02
    evidence = random.normal(label * np.where(np.arange(size) < 5000 + rounds // 2, 3, shifted))
    return sigmoid(3 * evidence - 4.5 + logit(np.array(0.02))), label.astype(np.intp)


def alarms_in(errors: Sequence[bool], baseline: tuple[float, float]) -> list[int]:
    """The places in a run of labels at which the alarm sounds."""
    return alarm.observe_all(alarm.start(*baseline), errors)[1]


def with_late_labels(plan: Plan, items: Items, label: Array, seed: int, delay: int) -> Played:
    """A run whose labels come `delay` rounds late, give or take 25. Its sets are not per group."""
    plan, piece, parts = plan.with_seed(seed), 25, []
    state, pace, groups = MonitorState.start(plan), Pace(), dict.fromkeys(plan.trackers, ())
    for first in range(0, len(items), piece):
        if (due := (first - delay) // piece) >= 0 and due < len(parts):
            learning, old = Learning(plan, state), parts[due]
            for place in np.flatnonzero(old.queried).tolist():
                at = due * piece + place
                row, own = items.read[at], int(label[at])
                seen = own, row.item(own), int(row.argmax()), old.sets.item(place, own)
                answer = old.choice.item(place), old.abstain.item(place), logit_of(row.max())
                learning.learn(Query(at, old.chances[place], groups, *seen, *answer, 0.0))
            state = learning.state()
        decided, state, pace = step.decide(
            plan, state, pace, first, items.take(slice(first, first + piece))
        )
        parts.append(decided)
    return Played(plan, step.Decided(*map(np.concatenate, zip(*parts, strict=True))), state, label)


def against_adversary(plan: Plan, items: Items, seed: int) -> Played:
    """An adversary that knows each item's chance of a query and every past coin, but not the next.

    It makes the model wrong on half the items whose chance is within the budget, except for 100
    rounds after it is caught.
    """
    plan, top, random = plan.with_seed(seed), items.read.argmax(axis=1), np.random.default_rng(seed)
    is_tempted, budgets = random.random(len(items)) < 0.5, plan.budgets(0, len(items))
    other, caught = items.read.argmin(axis=1), [-1000]

    def is_attacked(place: int, chance: float, last_caught: int) -> bool:
        return bool(is_tempted[place] and chance <= budgets[place] and place > last_caught + 100)

    def ask(place: int, chance: float) -> int:
        if is_attacked(place, chance, caught[-1]):
            caught.append(place)
            return int(other[place])
        return int(top[place])

    decided, state, _ = step.decide(plan, MonitorState.start(plan), Pace(), 0, items, ask)
    places = np.arange(len(items))
    last = np.array(caught)[np.searchsorted(caught, places) - 1]
    attacked = is_tempted & (decided.chances <= budgets) & (places > last + 100)
    return Played(plan, decided, state, np.where(attacked, other, top))


def coverage_so_far(run: Played) -> Array:
    return np.cumsum(run.covered & run.given_out) / np.maximum(np.cumsum(run.given_out), 1)


def bounds_ever_wrong(run: Played) -> bool:
    """Checked at each queried miss and the round before it, where the bounds are most at risk,
    and at fifty other rounds."""
    coverage, given = coverage_so_far(run), np.cumsum(run.given_out)
    misses = np.flatnonzero(run.decided.queried & ~run.covered)
    spaced = np.linspace(0, len(given) - 1, 50).astype(int)
    checked = np.unique([*misses, *np.maximum(misses - 1, 0), *spaced])
    for round_ in checked[given[checked] > 0].tolist():
        low, high = run.bounds(round_ + 1)
        if not low - 1e-12 <= coverage[round_] <= high + 1e-12:
            return True
    return False
