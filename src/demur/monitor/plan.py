"""How a monitor keeps its goals: its learners and their starts, its queries and its alarms."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.decide.per_group import Group
from demur.monitor import limit_alarm
from demur.monitor.goals import Goals, Target, goals_of
from demur.monitor.items import Front
from demur.monitor.learners.base import Learner
from demur.monitor.learners.ocpq import FIRST_HORIZON, Ocpq, even_grid
from demur.monitor.learners.tracker import Tracker
from demur.monitor.learners.window import Window
from demur.monitor.limit_alarm import Limit, limit_over
from demur.monitor.queries import least_chance
from demur.monitor.settings import USUAL_QUERY_RATE, USUAL_THRESHOLDS, MonitorSettings
from demur.policy.monitored import baseline, promised_levels
from demur.policy.warm_start import Cutoffs, WarmStart, clipped_logit

EVENT = 1
_USUAL_BASELINE_ROWS = 1000
_STEP, _GROUP_STEP, _EVENT_STEP, _ANSWER_STEP = 1.0, 0.5, 2.0, 0.5
_REPAID = 1 / 100
# A score that ties with a fitted cutoff passes it, whatever the rounding of its logit.
_SLACK = 1e-9


@dataclass(frozen=True)
class Plan:
    """All that the step needs to know. It follows from the settings and the policy.

    Attributes:
        learner: OCPQ or ACI, where one of those makes the sets.
        trackers: Those of the "sets", and of the decision: "recall" or "answers".
        watched: The tracker whose cutoff for the event steers the queries and the class's alarm.
        event_limit: The most that its starting cutoff misses while the model is healthy, if known.
        shares_event: Whether a set holds the event just when the decision flags it.
        baseline: The errors and the rows that the alarm starts from.
    """

    settings: MonitorSettings
    front: Front
    width: int
    goals: Goals
    learner: Learner[Any] | None
    trackers: dict[str, Tracker]
    watched: str | None
    event_limit: float | None
    shares_event: bool
    baseline: tuple[float, float]
    is_targeted: bool

    @classmethod
    def of(cls, settings: MonitorSettings, front: Front, width: int) -> "Plan":
        goals = goals_of(settings.checked(), front.policy, width)
        starts, learner = _Starts(front, width), _learner(settings, goals.sets)
        decision, trackers, watched = goals.decision, {}, None
        if decision and decision.figure == "recall":
            trackers["recall"], watched = starts.of_recall(decision), "recall"
        elif decision and decision.adapts:
            trackers["answers"] = starts.of_answers(decision)
        # The event's sets would otherwise cover less than the target for all.
        shares_event = bool(
            watched and decision and decision.adapts and decision.aim >= goals.sets.level
        )
        shares_event &= learner is None and goals.sets.is_overall and goals.sets.adapts
        if learner is None:
            trackers["sets"] = starts.of_sets(goals.sets, but_event=shares_event)
            watched = watched or ("sets" if goals.sets.per_class and width == 2 else None)
        limit = starts.event_limit(trackers[watched], watched) if watched else None
        queries = settings.queries or ("targeted" if watched and learner is None else "uniform")
        return cls(
            *(settings, front, width, goals, learner, trackers, watched, limit, shares_event),
            _baseline(settings, front),
            is_targeted=queries == "targeted",
        )

    def with_seed(self, seed: int) -> "Plan":
        return replace(self, settings=self.settings.model_copy(update={"seed": seed}))

    @property
    def method(self) -> str:
        return "tracker" if self.settings.method == "window" else self.settings.method

    @property
    def promised_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c for target in self.goals.targets for c in target.columns))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The groups that have estimates of their own."""
        named = (*self.promised_columns, *self.front.columns, *self.front.reported)
        return tuple(dict.fromkeys((*named, *self.settings.by)))

    @cached_property
    def error_limit(self) -> Limit | None:
        """The limit of the alarm for targeted queries. Without one, it takes uniform ones alone."""
        errors, rows = self.baseline
        if not (self.is_targeted and rows):
            return None
        return Limit(limit_over(errors / rows, rows), limit_alarm.STAKE)

    def budgets(self, first: int, count: int) -> Array:
        """The share of rounds that are queried, at each of `count` rounds from `first`."""
        if self.learner is None:
            return np.full(count, self.settings.query_rate or USUAL_QUERY_RATE)
        return self.learner.query_rates(first, count)

    def least_chance(self, round_: int) -> float:
        budget = self.budgets(round_, 1).item()
        return least_chance(budget) if self.is_targeted else float(budget)


def _learner(settings: MonitorSettings, sets: Target) -> Learner[Any] | None:
    coverage = Fraction(settings.coverage or str(sets.level))
    if settings.method == "ocpq":
        grid = settings.thresholds or even_grid(USUAL_THRESHOLDS)
        return Ocpq(float(coverage), grid, settings.horizon or FIRST_HORIZON, settings.query_rate)
    rate = 1.0 if settings.method == "aci" else settings.query_rate or USUAL_QUERY_RATE
    return None if settings.method == "tracker" else Window(coverage, rate)


def _baseline(settings: MonitorSettings, front: Front) -> tuple[float, float]:
    accuracy, rows = settings.baseline_accuracy, settings.baseline_rows or _USUAL_BASELINE_ROWS
    if accuracy is None and front.policy and (fitted := baseline(front.policy)):
        accuracy, rows = fitted.accuracy, fitted.rows
    return (0.0, 0.0) if accuracy is None else ((1 - accuracy) * rows, rows)


class _Starts:
    """Trackers that start from the rule's own cutoffs, where it has them for the same goal; or else
    from the policy's warm start; or else where calibrated probabilities would be safe."""

    def __init__(self, front: Front, width: int) -> None:
        report = front.policy._report if front.policy else None
        self._warm: WarmStart | None = report.warm_start if report else None
        self._use, self._columns, self._width = front.use, front.rule.columns, width
        self._front = front

    def of_sets(self, target: Target, *, but_event: bool) -> Tracker:
        rate, warm = 1 - target.level, self._warm
        overall = [self._quantile(warm.misses if warm else None, rate)]
        if warm and warm.class_misses and (target.per_class or but_event):
            overall = [self._quantile(own, rate) for own in warm.class_misses]
        width = self._width if target.per_class else 1
        fitted = self._fitted("coverage", target) if self._use.per_class == target.per_class else {}
        # A cell with too few rows let every class in, which is no place to start from.
        usual = (overall * width)[:width]
        starts = {(): usual} | {
            group: [z if z > -29 else other for z, other in zip(own, usual, strict=True)]
            for group, own in fitted.items()
        }
        step, shared = _STEP, 0.0
        if target.per_class and self._width == 2:
            step = _EVENT_STEP
        elif not target.is_overall:
            step, shared = _STEP if target.per_class else _GROUP_STEP, _STEP
        if not target.adapts:
            step = shared = 0.0
        return Tracker(rate, target.columns, starts, step, shared, _REPAID)

    def of_recall(self, target: Target) -> Tracker:
        """It starts no higher than the rule, so that it flags all that the policy would."""
        rate, fitted = 1 - target.aim, self._fitted("min_recall", target, at_any_level=True)
        own = self._warm.class_misses[EVENT] if self._warm else None
        aimed = self._quantile(own, rate)
        starts = fitted or {(): [aimed]}
        if target.adapts and own is not None and not self._columns:
            starts = {group: [min(z, aimed)] for group, (z,) in starts.items()}
        return Tracker(rate, target.columns, starts, _EVENT_STEP if target.adapts else 0.0)

    def of_answers(self, target: Target) -> Tracker:
        safe = math.log((1 - target.level) / target.level)
        # With no cutoff that meets the goal the warm start is at 30, from which none would pass.
        warm = self._warm.errors.at(target.level) if self._warm else math.inf
        starts = self._fitted("max_error", target) or {(): [warm if warm < safe + 5 else safe]}
        return Tracker(target.level, target.columns, starts, _ANSWER_STEP)

    def event_limit(self, tracker: Tracker, name: str) -> float | None:
        """A fitted recall holds with confidence. A quantile may be off by its noise."""
        if name == "recall" and self._use.keeps == "min_recall":
            return 1 - self._use.levels["min_recall"]
        rows = self._warm.class_misses[EVENT].rows if self._warm else 0
        if not rows or tracker.columns:
            return None
        return limit_over(tracker.rate, rows, errors=2)

    def _fitted(
        self, goal: str, target: Target, *, at_any_level: bool = False
    ) -> dict[Group, list[float]]:
        """The rule's cutoffs as logits, if they are for this goal at this level."""
        policy = self._front.policy
        if policy is None or self._use.keeps != goal:
            return {}
        is_same = math.isclose(promised_levels(policy)[goal], target.level)
        if not (is_same or at_any_level or not target.adapts):
            return {}
        cutoffs = self._use.cutoffs.items()
        return {g: (clipped_logit(np.array(own)) - _SLACK).tolist() for g, own in cutoffs}

    @staticmethod
    def _quantile(cutoffs: Cutoffs | None, rate: float) -> float:
        return math.log(rate / (1 - rate)) if cutoffs is None else cutoffs.at(rate)
