"""The monitor's step, as a pure function: `decide` some rounds from a state.

The live monitor and the replay both decide here. They differ only in when a label comes, and in
where the state is kept. Rounds are counted from 0.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from demur.core import limits
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import combinations
from demur.core.predictions import OUTSIDE, sigmoid
from demur.monitor.coins import coins
from demur.monitor.items import Items
from demur.monitor.learners.base import sets_at
from demur.monitor.learning import Learning, Query, logit_of, score_of
from demur.monitor.plan import EVENT, Plan
from demur.monitor.queries import Spending
from demur.monitor.state import MonitorState, Pace
from demur.policy.warm_start import LARGEST_LOGIT, clipped_logit
from demur.words import listed

# The label of the item at a place among the rounds, which was queried with a chance.
Ask: TypeAlias = Callable[[int, float], int]
# Where fewer than this share of the last so many items were answered, the cutoff is eased.
_FEW_ANSWERS, _ANSWER_MEMORY = 0.05, 200


class Decided(NamedTuple):
    """Each round's answer, its chance of a query, and whether it was queried and so not given out.

    `thresholds` are those of OCPQ or ACI. `review` marks the items that are handed over and wait
    for a label; one of a group that a fixed rule never saw is only handed over.
    """

    chances: Array
    queried: Array
    sets: Array
    thresholds: Array
    choice: Array
    abstain: Array
    review: Array


class Stepped(NamedTuple):
    decided: Decided
    state: MonitorState
    pace: Pace


def decide(
    plan: Plan, state: MonitorState, pace: Pace, first: int, items: Items, ask: Ask | None = None
) -> Stepped:
    """Decides consecutive rounds from `first`: an answer for each, then a coin that may query it.

    Without `ask` the labels come later. With it, each query is learnt from before the next round.
    There is no other way to a label.
    """
    return _Step(plan, state, pace, first, items).run(ask)


class _Step:
    def __init__(self, plan: Plan, state: MonitorState, pace: Pace, first: int, items: Items):
        self._plan, self._pace, self._first, self._items = plan, pace, first, items
        self._learning, size = Learning(plan, state), len(items)
        self._draws, self._coins = coins(plan.settings.seed, first, size)
        self._chances = plan.budgets(first, size)
        self._groups = {
            name: combinations((items.groups[column] for column in tracker.columns), size)
            for name, tracker in plan.trackers.items()
        }
        for name, (groups, _) in self._groups.items():
            _check_few(plan.trackers[name].columns, {*groups, *state.moves[name].own})
        self._answering = dict(pace.answering)
        moving = [name for name, tracker in plan.trackers.items() if not tracker.is_fixed]
        self._deciding = next((name for name in moving if name != "sets"), None)
        self._choice, self._abstain = items.choice.copy(), items.abstain | items.is_unseen
        self._confidence = np.zeros(size)
        if self._deciding == "answers":
            self._confidence = clipped_logit(plan.front.confidence(items.read))
        self._sets = _SetHistory(self._learning, self._groups) if "sets" in moving else None
        self._thresholds, self._thresholds_done = np.zeros(size), 0

    def run(self, ask: Ask | None) -> Stepped:
        plan, items, pace = self._plan, self._items, self._pace
        if self._deciding or plan.is_targeted:
            pace = self._in_turn(ask)
        elif ask is not None:
            for place in np.flatnonzero(self._coins < self._chances).tolist():
                self._learn(place, ask)
        if self._sets is not None:
            sets = self._sets.of(items.read)
            if plan.shares_event:
                sets[:, EVENT] = self._choice == EVENT
        elif plan.learner is not None:
            self._draw_thresholds(len(items))
            sets = sets_at(items.read, self._thresholds)
        else:
            assert items.sets is not None
            sets = items.sets | items.is_unseen[:, None]
        review = self._abstain if self._deciding else self._abstain & ~items.is_unseen
        queried = self._coins < self._chances
        answers = sets, self._thresholds, self._choice, self._abstain, review
        return Stepped(Decided(self._chances, queried, *answers), self._learning.state(), pace)

    def _in_turn(self, ask: Ask | None) -> Pace:
        """Takes the rounds one by one, since a decision or a chance depends on those before."""
        plan, items, name = self._plan, self._items, self._deciding or self._plan.watched
        groups, codes = self._groups[name] if name else ([()], np.zeros(len(items), np.intp))
        spending = Spending(self._pace.credit, self._chances.item(0)) if plan.is_targeted else None
        event = self._learning.tracking[name] if name and name != "answers" else None
        logits = clipped_logit(items.read[:, EVENT]) if event else self._confidence
        doubts = items.calibrated[:, EVENT] if event else 1 - items.calibrated.max(axis=1)
        column, rate = (EVENT * event.tracker.is_per_class, event.tracker.rate) if event else (0, 0)
        cutoffs = [event.cutoff(group, column) for group in groups] if event else []
        hands_over_more = plan.front.use.hands_over_more
        handed = items.abstain | ((items.choice != EVENT) & hands_over_more)
        passed, chances = [], self._chances.tolist()
        each = (codes, logits, np.sqrt(np.maximum(doubts, 0)), self._coins, items.is_gated)
        for place, (code, logit, interest, coin, is_gated) in enumerate(
            zip(*(own.tolist() for own in each), strict=True)
        ):
            if event:
                passes = logit >= cutoffs[code]
                interest *= rate if passes else 1 - rate
            else:
                passes = name is None or (not is_gated and self._answers(groups[code], logit))
                interest *= passes
            passed.append(passes)
            if spending:
                chances[place] = spending.chance(interest)
            if coin < chances[place] and ask is not None:
                self._chances[place] = chances[place]
                self._settle(place, passes, handed[place])
                self._learn(place, ask)
                if event:
                    cutoffs[code] = event.cutoff(groups[code], column)
        self._chances[:] = chances
        self._settle(slice(None), np.array(passed, dtype=bool), handed)
        if name == "answers":
            _check_few(plan.trackers[name].columns, set(self._answering))
        credit = spending.credit if spending else self._pace.credit
        return self._pace._replace(credit=credit, answering=self._answering)

    def _settle(self, places: int | slice, passes: Any, is_handed: Any) -> None:
        """Sets the decisions of rounds that passed a moving cutoff, or did not."""
        if self._deciding == "answers":
            self._abstain[places] = np.logical_not(passes)
        elif self._deciding:
            self._choice[places] = passes
            self._abstain[places] = passes & is_handed | self._items.is_gated[places]

    def _answers(self, group: tuple[str, ...], confidence: float) -> bool:
        """Whether an item is answered. Only answers teach the cutoff, so after an outage it would
        stay shut: while few are answered, each hand-over eases it as a right answer would."""
        tracking, floor = self._learning.tracking["answers"], -math.log(self._plan.width - 1)
        if (cutoff := tracking.cutoff(group)) < floor - 1e-6:
            tracking.shift(group, floor - 1e-6 - cutoff)
        passes = confidence >= cutoff
        share = self._answering.get(group, 1.0)
        self._answering[group] = share = share + (passes - share) / _ANSWER_MEMORY
        if not passes and share < _FEW_ANSWERS:
            budget, tracker = min(self._chances.item(0), 0.5), tracking.tracker
            tracking.shift(group, -tracker.step * tracker.rate * budget / (1 - budget))
        return passes

    def _learn(self, place: int, ask: Ask) -> None:
        plan, chance, round_ = self._plan, self._chances.item(place), self._first + place
        label, row = ask(place, chance), self._items.read[place]
        probability, choice = row.item(label), self._choice.item(place)
        groups = {name: own[codes.item(place)] for name, (own, codes) in self._groups.items()}
        if plan.learner is not None:
            self._draw_thresholds(place + 1)
            is_covered = score_of(label, probability, round_) <= self._thresholds.item(place)
        else:
            tracking = self._learning.tracking["sets"]
            column = label if tracking.tracker.is_per_class else 0
            is_covered = logit_of(probability) >= tracking.cutoff(groups["sets"], column)
        answer = choice, self._abstain.item(place), self._confidence.item(place)
        seen = label, probability, int(row.argmax()), is_covered and label != OUTSIDE
        self._learning.learn(
            Query(round_, chance, groups, *seen, *answer, self._thresholds.item(place))
        )
        if self._sets is not None:
            self._sets.note(place + 1, self._groups["sets"][1].item(place))

    def _draw_thresholds(self, stop: int) -> None:
        learner, done = self._plan.learner, self._thresholds_done
        assert learner is not None
        found = learner.thresholds(
            self._learning.learnt, self._first + done, self._draws[done:stop]
        )
        self._thresholds[done:stop], self._thresholds_done = found, stop


class _SetHistory:
    """The sets' cutoffs from each label on, so that all the sets can be made at the end."""

    def __init__(
        self, learning: Learning, groups: dict[str, tuple[list[tuple[str, ...]], Array]]
    ) -> None:
        self._tracking, (self._groups, self._codes) = learning.tracking["sets"], groups["sets"]
        self._keys: list[int] = []
        self._cutoffs: list[list[float]] = []
        self._places: list[int] = []
        self._shared: list[float] = []
        for code in range(len(self._groups)):
            self.note(0, code)

    def note(self, place: int, code: int) -> None:
        """Records a group's cutoffs, which stand from this place."""
        self._keys.append(code * (len(self._codes) + 1) + place)
        self._cutoffs.append(self._tracking.own_cutoffs(self._groups[code]))
        self._places.append(place)
        self._shared.append(self._tracking.shared)

    def of(self, probabilities: Array) -> Array:
        """Each round's set: the classes whose logit reaches the cutoff that stood."""
        if len(self._keys) == 1:
            cutoffs = np.array(self._cutoffs) + self._shared[0]
        else:
            places, order = np.arange(len(self._codes)), np.argsort(self._keys)
            keys = self._codes * (len(places) + 1) + places
            own = order[np.array(self._keys)[order].searchsorted(keys, "right") - 1]
            shared = np.array(self._shared)[np.searchsorted(self._places, places, "right") - 1]
            cutoffs = np.array(self._cutoffs)[own] + shared[:, None]
        least = np.where(cutoffs > LARGEST_LOGIT, 2, sigmoid(cutoffs) * (cutoffs > -LARGEST_LOGIT))
        sets: Array = probabilities >= least
        return sets


def _check_few(columns: tuple[str, ...], groups: set[tuple[str, ...]]) -> None:
    if len(groups) > limits.GROUPS_PER_COLUMN:
        raise DemurError(
            f"A monitor keeps its promise in at most {limits.GROUPS_PER_COLUMN:,} groups, and "
            f"{listed(columns)} would have more. Send a group there, not an id."
        )
