"""What a monitor carries from one step to the next, and its form as JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from demur.decide.per_group import Group
from demur.monitor import alarm
from demur.monitor.learners.tracker import Moves
from demur.monitor.limit_alarm import Evidence
from demur.monitor.plan import Plan
from demur.monitor.queries import Credit

# Which way each tracker's moves may carry over to a new policy: never to less caution than its own.
_CARRIED = {"recall": (-math.inf, 0.0), "answers": (0.0, math.inf)}


class Alarms(NamedTuple):
    """The alarms' evidence, and when they have sounded.

    Attributes:
        belief: The evidence of `alarm.py`; `errors` is that of the limit, for targeted queries.
        events: The evidence that the watched class is being missed.
        first_events: The logits of its first labels, where no policy says what is healthy.
        rounds: The rounds, counted from 1, whose labels sounded one; `of_class` are the class's.
        cleared: How many of the `rounds` have been dealt with.
    """

    belief: alarm.AlarmState
    errors: Evidence = Evidence()
    events: Evidence = Evidence()
    first_events: tuple[float, ...] = ()
    rounds: tuple[int, ...] = ()
    of_class: tuple[int, ...] = ()
    cleared: int = 0

    @property
    def is_sounding(self) -> bool:
        return len(self.rounds) > self.cleared

    def dealt_with(self) -> "Alarms":
        errors, events = self.errors.cleared(), self.events.cleared()
        return self._replace(errors=errors, events=events, cleared=len(self.rounds))

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"belief": [self.belief.belief.tolist(), self.belief.labels]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Alarms":
        errors, events = (Evidence(tuple(saved[n][0]), saved[n][1]) for n in ("errors", "events"))
        lists = (tuple(saved[name]) for name in ("first_events", "rounds", "of_class"))
        first, rounds, of_class = lists
        belief = alarm.restored(*saved["belief"])
        return cls(belief, errors, events, first, rounds, of_class, saved["cleared"])


class MonitorState(NamedTuple):
    """All that a monitor has learnt: the state of OCPQ or ACI, each tracker's moves, the alarms."""

    learner: Any
    moves: Mapping[str, Moves]
    alarms: Alarms

    @classmethod
    def start(cls, plan: Plan) -> "MonitorState":
        learner = None if plan.learner is None else plan.learner.start()
        moves = dict.fromkeys(plan.trackers, Moves())
        return cls(learner, moves, Alarms(alarm.start(*plan.baseline)))

    def rolled_over(self, old: Plan, new: Plan, rounds: int) -> "MonitorState":
        """The state under a new policy. Like cutoffs keep their moves, and the alarms restart."""
        fresh, moves = self.start(new), {}
        for name, tracker in new.trackers.items():
            was, moves[name] = old.trackers.get(name), Moves()
            shape = tracker.columns, tracker.is_per_class
            if was and not tracker.is_fixed and (was.columns, was.is_per_class) == shape:
                own = self.moves[name]
                moves[name] = own.limited(*_CARRIED[name]) if name in _CARRIED else own
        past, none_yet = self.alarms, Evidence(round=rounds)
        alarms = Alarms(
            fresh.alarms.belief,
            none_yet,
            none_yet,
            (),
            past.rounds,
            past.of_class,
            len(past.rounds),
        )
        return MonitorState(self.learner if new.learner else None, moves, alarms)

    def to_json(self) -> str:
        """The state as text, with every float exact."""
        moves = {name: own.to_json() for name, own in self.moves.items()}
        parts = {"learner": self.learner, "moves": moves, "alarms": self.alarms.to_json()}
        return json.dumps(parts, allow_nan=False)

    @classmethod
    def from_json(cls, text: str, plan: Plan) -> "MonitorState":
        saved = json.loads(text)
        learner = None if plan.learner is None else plan.learner.restored(saved["learner"])
        moves = {name: Moves.from_json(saved["moves"][name]) for name in plan.trackers}
        return cls(learner, moves, Alarms.from_json(saved["alarms"]))


class Pace(NamedTuple):
    """What may change with every round.

    Attributes:
        credit: That of the targeted queries.
        answering: The recent share of each group's items that were answered.
        summed: The rounds up to this one are in the store's sums.
        pruned: Those up to this one may have been forgotten.
        version: The number of setups.
    """

    credit: Credit = Credit()
    answering: Mapping[Group, float] = {}
    summed: int = 0
    pruned: int = 0
    version: int = 1

    def to_json(self) -> str:
        return json.dumps(self._asdict() | {"answering": list(self.answering.items())})

    @classmethod
    def from_json(cls, text: str) -> "Pace":
        saved = json.loads(text)
        answering = {tuple(group): share for group, share in saved["answering"]}
        return cls(**saved | {"credit": Credit(*saved["credit"]), "answering": answering})
