"""A base calibrator, then a list of shifts, each for one group and one range of scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.calibrate.base import Calibrator, Identity, uncertain_sigmoid
from demur.calibrate.isotonic import Isotonic
from demur.calibrate.logistic import Beta, Platt
from demur.calibrate.temperature import Temperature
from demur.core import words
from demur.core.arithmetic import Array
from demur.core.groups import combinations
from demur.core.predictions import Predictions, logit

# A score that is on an edge on paper may be just under it after a few float additions.
EDGE_SLACK = 1e-9


@dataclass(frozen=True)
class Step:
    """Shifts the rows of a group whose current probability is from `low` up to `high`.

    `group` maps columns to names, and is empty for everyone. A `high` of 1 includes 1.
    """

    group: Mapping[str, str]
    low: float
    high: float
    shift: float

    def __post_init__(self) -> None:
        if not 0 <= self.low < self.high <= 1:
            raise ValueError("a step's range must lie within 0 to 1")

    def covers(self, names: Mapping[str, str]) -> bool:
        return all(names.get(column) == name for column, name in self.group.items())


@dataclass(frozen=True, kw_only=True)
class Multicalibration(Calibrator):
    """`scale` says what the shifts add to: the probability, which is then clipped, or its logit."""

    kind: Literal["multicalibration"] = "multicalibration"
    by: tuple[str, ...]
    base: Identity | Temperature | Platt | Beta | Isotonic
    scale: Literal["probability", "logit"]
    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        if any(column not in self.by for step in self.steps for column in step.group):
            raise ValueError("a step names a column that is not among its groups")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.by

    def apply(self, rows: Predictions) -> Array:
        probability = self.base.apply(rows)
        if not self.steps:
            return probability
        atoms, atom = combinations((rows.groups[column] for column in self.by), len(rows))
        named = [dict(zip(self.by, names, strict=True)) for names in atoms]
        position = logit(probability) if self.scale == "logit" else probability.copy()
        for step in self.steps:
            low, high = self.limits(step)
            is_member = np.array([step.covers(names) for names in named], dtype=bool)[atom]
            position[is_member & (position >= low) & (position <= high)] += step.shift
            if self.scale == "probability":
                np.clip(position, 0, 1, out=position)
        return uncertain_sigmoid(position) if self.scale == "logit" else position

    def limits(self, step: Step) -> tuple[float, float]:
        """The step's range on the scale of the shifts, with both ends included."""
        ends = np.array([step.low, step.high])
        low, high = (logit(ends) if self.scale == "logit" else ends) - EDGE_SLACK
        return -np.inf if step.low == 0 else float(low), np.inf if step.high == 1 else float(high)

    def describe(self) -> str:
        steps = words.counted(len(self.steps), "step")
        return (
            f"{self.base.describe()} Then {steps} of multicalibration by {words.listed(self.by)}."
        )
