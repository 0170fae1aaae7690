"""A multicalibrator: a base calibrator, then shifts, each for one group and range of scores.

boosting.py fits it.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur import words
from demur.calibrate.base import Calibrator, Trace, TracePart, uncertain_sigmoid
from demur.calibrate.methods import PlainCalibrator
from demur.core import limits, sql
from demur.core.arithmetic import Array
from demur.core.conditions import Condition, members, rule_text
from demur.core.errors import DemurError
from demur.core.estimate import Estimate, best_value
from demur.core.groups import combinations
from demur.core.predictions import Categories, Predictions, logit

# A score that is on an edge on paper may be just under it after a few float additions.
EDGE_SLACK = 1e-9

# Inputs from `start` on have `shift` added, or if `is_level` all become `shift`.
_Piece = tuple[float, float, bool]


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

    def cell_text(self) -> tuple[str, str]:
        """Its group and its range, as a trace shows them."""
        group = ", ".join(f"{column} {name}" for column, name in self.group.items())
        return group or "everyone", f"{self.low:.3g} to {self.high:.3g}"


@dataclass(frozen=True)
class PopulationStep(Step):
    """A step, its cell's `mass` and mean `residual`, and the `drop` that left that `potential`."""

    mass: Estimate
    residual: Estimate
    drop: Estimate
    potential: Estimate


@dataclass(frozen=True)
class PopulationTrace(Trace):
    """The steps on a population, and how far they lowered the potential."""

    steps: list[PopulationStep]
    total_drop: Estimate

    def parts(self) -> list[TracePart]:
        rows = [(*step.cell_text(), step.mass, step.residual, step.drop) for step in self.steps]
        header = ["Group", "Scores", "Mass", "Residual", "Drop"]
        total = words.number(best_value(self.total_drop), 4)
        closing = (
            "Each step lowers the mean squared distance to the true probability by at least mass "
            f"times residual squared. The drops total {total}."
        )
        return [TracePart("Multicalibration trace", "", [(header, rows)], closing)]


@dataclass(frozen=True)
class SampleStep(Step):
    """A step, and its cell's residual in standard errors."""

    evidence: float


@dataclass(frozen=True)
class SampleTrace(Trace):
    """The steps on a sample."""

    steps: list[SampleStep]

    def parts(self) -> list[TracePart]:
        rows = [(*s.cell_text(), f"{s.shift:.3f}", f"{s.evidence:.3f}") for s in self.steps]
        header = ["Group", "Scores", "Shift", "Evidence"]
        closing = "Shifts are in log-odds, and evidence is in standard errors."
        return [TracePart("Multicalibration trace", "", [(header, rows)], closing)]


@dataclass(frozen=True, kw_only=True)
class Multicalibration(Calibrator):
    """Applies the `base`, then each of the `steps` in turn.

    `scale` says what the shifts add to: the probability, which is then clipped, or its logit.
    """

    kind: Literal["multicalibration"] = "multicalibration"
    by: tuple[str, ...]
    base: PlainCalibrator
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

    def remarks(self, figures: Mapping[str, float], confidence_level: float | None) -> list[str]:
        if "residual_bound" not in figures or confidence_level is None:
            return []
        bound = words.number(figures["residual_bound"])
        return [
            "On rows that no step saw, no group and score bucket has a mass times mean residual "
            f"above {bound}, with {100 * confidence_level:g}% confidence."
        ]

    def sql(self, row: sql.Row) -> str:
        """The steps of each combination of groups, composed into one piecewise shift.

        Nesting them would triple the expression's length at every step.
        """
        if self.features:
            raise DemurError(
                "--sql cannot express subgroups found with --feature. Use demur apply."
            )
        stepped = [
            sorted({s.group[name] for s in self.steps if name in s.group}) for name in self.by
        ]
        if math.prod(len(names) + 1 for names in stepped) > limits.INTERSECTIONS:
            raise DemurError(
                "This policy corrects too many groups for one expression. Use demur apply."
            )
        base, shifts, kept = self.base.sql(row), [], []

        def piecewise(pieces: list[_Piece], values: list[float]) -> str:
            ends = [f"{base} < {sql.number(self._probability(p[0]))}" for p in pieces[1:]]
            *earlier, last = map(sql.number, values)
            return sql.case(list(zip(ends, earlier, strict=True)), last)

        for names in itertools.product(*([*seen, None] for seen in stepped)):
            group = {c: name for c, name in zip(self.by, names, strict=True) if name is not None}
            pieces, test = self._pieces(group), row.is_member(group)
            shifts.append((test, piecewise(pieces, [shift for _, shift, _ in pieces])))
            kept.append((test, piecewise(pieces, [not is_level for _, _, is_level in pieces])))
        shift = sql.case(shifts[:-1], shifts[-1][1])
        if self.scale == "logit":
            return f"(1 / (1 + EXP(-({sql.logit(base)} + {shift}))))"
        return f"({base} * {sql.case(kept[:-1], kept[-1][1])} + {shift})"

    def _probability(self, position: float) -> float:
        return 1 / (1 + math.exp(min(-position, 700))) if self.scale == "logit" else position

    def _pieces(self, group: Mapping[str, str]) -> list[_Piece]:
        """What the steps do to this group, as one function of the base's output."""
        pieces: list[_Piece] = [(-math.inf, 0.0, False)]
        for step in (step for step in self.steps if step.covers(group)):
            low, high = self.limits(step)
            pieces = [
                (start, shift + step.shift if low <= value <= high else shift, is_level)
                for (start, shift, is_level), value in _split(pieces, (low, high))
            ]
            if self.scale == "probability":
                pieces = [
                    piece if 0 <= value <= 1 else (piece[0], float(value > 1), True)
                    for piece, value in _split(pieces, (0.0, 1.0))
                ]
        return [next(alike) for _, alike in itertools.groupby(pieces, lambda piece: piece[1:])]


def _split(pieces: list[_Piece], cuts: Sequence[float]) -> list[tuple[_Piece, float]]:
    """The pieces parted where their output crosses a cut, each with an output from its inside."""
    parted = []
    for (start, shift, is_level), end in zip(
        pieces, [*(p[0] for p in pieces[1:]), math.inf], strict=True
    ):
        inner = [] if is_level else [cut - shift for cut in cuts if start < cut - shift < end]
        for first, last in itertools.pairwise([start, *inner, end]):
            inside = (max(first, -1e6) + min(last, 1e6)) / 2
            parted.append(((first, shift, is_level), shift if is_level else inside + shift))
    return parted


def as_groups(rules: Sequence[tuple[Condition, ...]], rows: Predictions) -> dict[str, Categories]:
    """Each rule as a group column, named by its text, that holds "no" or "yes"."""
    return {
        rule_text(r): Categories(members(r, rows.features).astype(np.intp), ("no", "yes"))
        for r in rules
    }
