"""What a fit is asked for, checked before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from demur.calibrate.choices import CHOICES, CalibratorChoice, calibrator_for
from demur.core.errors import DemurError
from demur.core.predictions import Kind
from demur.decide.answer import Threshold
from demur.decide.goal import Goal, goal_for
from demur.metrics.variance import Design, Population, Sample
from demur.options import LARGEST_SEED, Numeric, choice, confidence, whole_number
from demur.policy.policy import Unseen
from demur.tables.formats.header import name_key
from demur.words import listed, quoted


@dataclass(frozen=True)
class Plan:
    """A calibrator and a goal, with the design of the rows that they will be fitted to."""

    calibrator: CalibratorChoice
    goal: Goal
    design: Design
    unseen: Unseen
    seed: int
    trace: bool

    @classmethod
    def of(
        cls,
        *,
        calibrator: str | None,
        calibrator_options: Mapping[str, object],
        goal_options: Mapping[str, object],
        has_features: bool,
        population: bool,
        confidence_level: Numeric | None,
        unseen: str | None,
        seed: int | None,
        trace: bool,
    ) -> "Plan":
        """The plan that `demur.fit`'s keywords ask for. One that is None was not given."""
        chosen = calibrator_for(
            "auto" if calibrator is None else calibrator, _given(calibrator_options)
        )
        if has_features and not chosen.reads_groups:
            raise DemurError("--feature is for --calibrator multicalibration. Give that too.")
        asked, level = _given(goal_options), 0.95 if confidence_level is None else confidence_level
        return cls(
            calibrator=chosen,
            goal=goal_for(asked) if asked else Threshold(),
            design=Population() if population else Sample(confidence(level)),
            unseen=choice("--unseen", "refuse" if unseen is None else unseen, get_args(Unseen)),
            seed=whole_number("--seed", 0 if seed is None else seed, least=0, most=LARGEST_SEED),
            trace=bool(trace),
        )

    def among(self, by: Sequence[str], *, from_table: bool) -> tuple["Plan", tuple[str, ...]]:
        """The plan and the group columns, once the goal's own column is one of them."""
        column = self.goal.column
        if column is None:
            return self, tuple(by)
        if same := [name for name in by if name_key(name) == name_key(column)]:
            return replace(self, goal=replace(self.goal, column=same[0])), tuple(by)
        if not from_table:
            raise DemurError(
                f"--per takes class or a group's column, not {quoted(column)}. The groups given "
                f"are {listed(by) or 'none'}; name arrays as in by={{'sex': sex}}."
            )
        return self, (*by, column)

    def check_against(self, kind: Kind, by: Sequence[str], features: Sequence[str] = ()) -> None:
        """Refuses input that the calibrator or the goal cannot work on."""
        calibrator, named = self.calibrator, f"--calibrator {self.calibrator.name}"
        if calibrator.reads_groups and not (by or features):
            raise DemurError(f"{named} needs groups. Name their columns with --by.")
        if kind is Kind.CLASSES and not calibrator.takes_classes:
            raise DemurError(f"{named} is for one event. Name its class with --positive.")
        self.goal.check(kind, by)
        if kind is Kind.RATING and not calibrator.takes_ratings:
            *others, last = (name for name, make in CHOICES.items() if make().takes_ratings)
            raise DemurError(
                f"A rating is no probability, so {named} cannot start from it. Use "
                f"{', '.join(others)} or {last}."
            )


def _given(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}
