"""What a query's label does: it moves the cutoffs, and is shown to the alarms."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from demur.core.predictions import OUTSIDE
from demur.decide.per_group import Group
from demur.monitor import alarm, limit_alarm
from demur.monitor.coins import coins
from demur.monitor.learners.tracker import Tracking
from demur.monitor.limit_alarm import Limit
from demur.monitor.plan import EVENT, Plan
from demur.monitor.queries import least_chance, weight
from demur.monitor.state import Alarms, MonitorState
from demur.policy.warm_start import LARGEST_LOGIT

_SMALLEST = 1 / (1 + math.exp(LARGEST_LOGIT))
# Above every score, and above the last such, so that no threshold ever reaches it.
_OUTSIDE_SCORE = 2.0


class Query(NamedTuple):
    """A queried round as it was decided, with its label. Rounds count from 0.

    Attributes:
        groups: The item's group for each of the plan's trackers.
        probability: The one that the cutoffs read for the `label`; `top` is the likeliest class.
        confidence: The logit that the cutoff for answers read.
        threshold: That of OCPQ or ACI.
    """

    round: int
    chance: float
    groups: Mapping[str, Group]
    label: int
    probability: float
    top: int
    is_covered: bool
    choice: int
    abstain: bool
    confidence: float
    threshold: float


def logit_of(probability: float) -> float:
    """One probability's logit, within ±30."""
    within = min(max(probability, _SMALLEST), 1 - _SMALLEST)
    return min(max(math.log(within / (1 - within)), -LARGEST_LOGIT), LARGEST_LOGIT)


def score_of(label: int, probability: float, round_: int) -> float:
    """The score that OCPQ and ACI read. No set holds a label that is none of the classes."""
    return _OUTSIDE_SCORE + round_ if label == OUTSIDE else 1 - probability


class Learning:
    """A state while it learns. The one that it starts from is left as it is."""

    def __init__(self, plan: Plan, state: MonitorState) -> None:
        self._plan, self.learnt, self._alarms = plan, state.learner, state.alarms
        self.tracking = {n: Tracking(own, state.moves[n]) for n, own in plan.trackers.items()}
        self._budget, self._error_limit = plan.settings.query_rate or 0.0, plan.error_limit
        self._shown: list[tuple[int, bool]] = []

    def state(self) -> MonitorState:
        """The state so far. No decision depends on the belief, so it takes its labels together."""
        alarms, shown = self._alarms, self._shown
        if shown:
            belief, places = alarm.observe_all(alarms.belief, (is_error for _, is_error in shown))
            done, new = alarms.rounds[: alarms.cleared], alarms.rounds[alarms.cleared :]
            new = tuple(sorted({*new, *(shown[place][0] + 1 for place in places)}))
            self._alarms, self._shown = alarms._replace(belief=belief, rounds=done + new), []
        moves = {name: own.moves for name, own in self.tracking.items()}
        return MonitorState(self.learnt, moves, self._alarms)

    def learn(self, query: Query) -> None:
        if (learner := self._plan.learner) is not None:
            score = score_of(query.label, query.probability, query.round)
            self.learnt = learner.learn(self.learnt, query.round, score, query.threshold)
        for name in self.tracking:
            self._move(name, query)
        self._watch(query)

    def correct(self, wrong: Query, right: Query) -> None:
        """Takes back one label's steps, and takes another's. OCPQ, ACI and the alarms stand.

        So does a cutoff that took the first so long ago that its step is no longer known.
        """
        for name, tracking in self.tracking.items():
            if step := self._step(name, tracking, wrong):
                column, then, _ = step
                if (taken := tracking.taken(wrong.round, then)) is None:
                    continue
                tracking.move(wrong.groups[name], column, -self._weight(wrong), then, taken)
            self._move(name, right)

    def _move(self, name: str, query: Query) -> None:
        tracking = self.tracking[name]
        if step := self._step(name, tracking, query):
            column, then, now = step
            tracking.move(query.groups[name], column, self._weight(query), then, now)
            tracking.remember(query.round, then, now)

    def _weight(self, query: Query) -> float:
        return weight(query.chance, self._budget) if self._plan.is_targeted else 1.0

    def _step(self, name: str, tracking: Tracking, query: Query) -> tuple[int, float, float] | None:
        """Which of a tracker's cutoffs the label moves, and its α − m then and now; or None."""
        rate, group, label = tracking.tracker.rate, query.groups[name], query.label
        if tracking.tracker.is_fixed:
            return None
        if name == "answers":
            if query.abstain:
                return None
            then = (query.choice != label) - rate
            return 0, then, 0.0 if tracking.misses_now(group, 0, query.confidence) else then
        if name == "recall":
            column, is_miss, applies = 0, query.choice != EVENT, label == EVENT
        elif tracking.tracker.is_per_class:
            column, is_miss, applies = label, not query.is_covered, label != OUTSIDE
        else:
            column, is_miss = 0, not query.is_covered
            applies = not (self._plan.shares_event and label == EVENT)
            if label == OUTSIDE:
                # Once a set holds every class, a lower cutoff would only be slow to come back.
                is_spent = tracking.cutoff(group) <= -LARGEST_LOGIT
                return None if is_spent else (0, rate - 1, rate - 1)
        if not applies:
            return None
        now = tracking.misses_now(group, column, logit_of(query.probability))
        return column, rate - is_miss, rate - now

    def _watch(self, query: Query) -> None:
        plan, is_error = self._plan, query.top != query.label
        budget = self._budget if plan.is_targeted else query.chance
        chances = query.chance, budget, least_chance(budget) if plan.is_targeted else budget
        if self._error_limit is not None:
            self._observe("errors", self._error_limit, query, is_error, chances)
        # A coin under the least chance would have queried any item, so those are a uniform sample.
        elif not plan.is_targeted or coins(plan.settings.seed, query.round, 1)[1][0] < chances[2]:
            self._shown.append((query.round, is_error))
        if plan.watched is None or query.label != EVENT:
            return
        logit, first = logit_of(query.probability), self._alarms.first_events
        if plan.event_limit is not None:
            tracking = self.tracking[plan.watched]
            column = EVENT if tracking.tracker.is_per_class else 0
            rate, cutoff = plan.event_limit, tracking.start(query.groups[plan.watched], column)
        elif len(first) < limit_alarm.FIRST_LABELS:
            events = self._alarms.events._replace(round=query.round)
            self._alarms = self._alarms._replace(first_events=(*first, logit), events=events)
            return
        else:
            rate, cutoff = limit_alarm.FIRST_LIMIT, min(first)
        self._observe(
            "events", Limit(rate, limit_alarm.CLASS_STAKE), query, logit < cutoff, chances
        )

    def _observe(
        self,
        name: str,
        limit: Limit,
        query: Query,
        is_error: bool,
        chances: tuple[float, float, float],
    ) -> None:
        alarms: Alarms = self._alarms
        before = getattr(alarms, name)
        after = limit.observe(before, query.round, is_error, chances)
        alarms = alarms._replace(**{name: after})  # type: ignore[arg-type]
        if after.is_sounding and not before.is_sounding:
            now = (query.round + 1,)
            of_class = alarms.of_class + (now if name == "events" else ())
            alarms = alarms._replace(rounds=alarms.rounds + now, of_class=of_class)
        self._alarms = alarms
