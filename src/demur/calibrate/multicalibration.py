"""A base calibrator, then a list of shifts, each for one group and one range of scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur import words
from demur.calibrate.base import Calibrator, Identity, uncertain_sigmoid
from demur.calibrate.isotonic import Isotonic
from demur.calibrate.logistic import Beta, Platt
from demur.calibrate.temperature import Temperature
from demur.core.arithmetic import Array
from demur.core.conditions import Condition, members, rule_text
from demur.core.groups import combinations
from demur.core.predictions import Categories, Predictions, logit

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
    subgroups: tuple[tuple[Condition, ...], ...] = ()

    def __post_init__(self) -> None:
        if any(
            column not in (*self.by, *map(rule_text, self.subgroups))
            for step in self.steps
            for column in step.group
        ):
            raise ValueError("a step names a column that is not among its groups")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.by

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.column for rule in self.subgroups for each in rule))

    def apply(self, rows: Predictions) -> Array:
        probability = self.base.apply(rows)
        if not self.steps:
            return probability
        columns = {name: rows.groups[name] for name in self.by} | as_groups(self.subgroups, rows)
        atoms, atom = combinations(columns.values(), len(rows))
        named = [dict(zip(columns, names, strict=True)) for names in atoms]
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
        groups = [*self.by, *map(rule_text, self.subgroups)] or ["everyone"]
        return f"{self.base.describe()} Then {steps} of multicalibration by {words.listed(groups)}."


def as_groups(rules: Sequence[tuple[Condition, ...]], rows: Predictions) -> dict[str, Categories]:
    """Each rule as a group column, named by its text, that holds "no" or "yes"."""
    return {
        rule_text(r): Categories(members(r, rows.features).astype(np.intp), ("no", "yes"))
        for r in rules
    }
