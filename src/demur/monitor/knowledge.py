"""All that a monitor has learnt from its labels, as one value."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from demur.monitor import alarm
from demur.monitor.bounds import coverage_bounds
from demur.monitor.settings import MonitorSettings


@dataclass(frozen=True)
class Knowledge:
    """`labelled` and `missed` count queried rounds by their query rate. `alarms` lists the
    rounds whose labels sounded the alarm, of which the first `cleared` have been dealt with."""

    learner: Any
    watch: alarm.AlarmState
    labelled: Mapping[float, int] = field(default_factory=dict)
    missed: Mapping[float, int] = field(default_factory=dict)
    alarms: tuple[int, ...] = ()
    cleared: int = 0

    @classmethod
    def start(cls, settings: MonitorSettings) -> "Knowledge":
        return cls(settings.learner.start(), alarm.start(*settings.baseline))

    def after_label(
        self,
        settings: MonitorSettings,
        round_: int,
        threshold: float,
        rate: float,
        score: float,
        *,
        is_error: bool,
    ) -> "Knowledge":
        """`round_` is counted from 1, and had this threshold and query rate when it was queried."""
        watch, sounds = alarm.observe(self.watch, is_error)
        return replace(
            self,
            learner=settings.learner.learn(self.learner, round_ - 1, score, threshold),
            watch=watch,
            labelled={**self.labelled, rate: self.labelled.get(rate, 0) + 1},
            missed={**self.missed, rate: self.missed.get(rate, 0) + (score > threshold)},
            alarms=self.alarms + (round_,) * sounds,
        )

    def bounds(
        self, settings: MonitorSettings, rounds: int, issued: Mapping[float, int]
    ) -> tuple[float, float]:
        rates = [float(settings.learner.query_rates(n, 1)[0]) for n in (0, max(rounds - 1, 0))]
        return coverage_bounds(
            rounds - sum(issued.values()),
            self.missed,
            {rate: count - self.labelled.get(rate, 0) for rate, count in issued.items()},
            first_rate=rates[0],
            lowest_rate=rates[1],
            risk=1 - settings.confidence_level,
        )

    def to_json(self) -> str:
        counts = {name: list(getattr(self, name).items()) for name in ("labelled", "missed")}
        return json.dumps(vars(self) | counts | {"watch": alarm.saved(self.watch)}, allow_nan=False)

    @classmethod
    def from_json(cls, text: str, settings: MonitorSettings) -> "Knowledge":
        saved = json.loads(text)
        return cls(
            settings.learner.restored(saved["learner"]),
            alarm.restored(saved["watch"]),
            dict(saved["labelled"]),
            dict(saved["missed"]),
            tuple(saved["alarms"]),
            saved["cleared"],
        )
