"""What a fit is asked for, checked before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import get_args

from demur.calibrate.choices import CHOICES, CalibratorChoice, calibrator_for
from demur.core.errors import DemurError
from demur.core.predictions import Kind
from demur.decide.answer import Threshold
from demur.decide.goal import Goal, check_one_event, flags, goal_for
from demur.metrics.variance import Design, Population, Sample
from demur.options import LARGEST_SEED, Numeric, choice, confidence, proportion, whole_number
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
    base_rate: Fraction | None = None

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
        base_rate: Numeric | None = None,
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
            base_rate=None if base_rate is None else _base_rate(base_rate),
        )

    def among(self, by: Sequence[str], *, from_table: bool) -> tuple["Plan", tuple[str, ...]]:
        """The plan and the group columns, once the goal's own columns are among them."""
        known = {name_key(name): name for name in by}
        for column in self.goal.columns:
            if name_key(column) not in known and not from_table:
                raise DemurError(
                    f"--per takes class or a group's column, not {quoted(column)}. The groups "
                    f"given are {listed(by) or 'none'}; name arrays as in by={{'sex': sex}}."
                )
            known.setdefault(name_key(column), column)
        columns = tuple(dict.fromkeys(known[name_key(name)] for name in self.goal.columns))
        return replace(self, goal=replace(self.goal, columns=columns)), tuple(known.values())

    def check_against(self, kind: Kind, by: Sequence[str], features: Sequence[str] = ()) -> None:
        """Refuses input that the calibrator or the goal cannot work on."""
        calibrator, named = self.calibrator, f"--calibrator {self.calibrator.name}"
        if calibrator.reads_groups and not (by or features):
            raise DemurError(f"{named} needs groups. Name their columns with --by.")
        if kind is Kind.CLASSES and not calibrator.takes_classes:
            raise DemurError(f"{named} is for one event. Name its class with --positive.")
        if not (kind.has_probabilities or kind is Kind.RATING):
            raise DemurError(
                "A policy needs a score, and --prediction is only a decision. Give its "
                "--confidence too, or use --score, --logit, --probs, --logits or --rating."
            )
        if kind is Kind.TOP_LABEL and not (self.goal.takes_top_labels and self.base_rate is None):
            asked = flags(self.goal.required()) if self.base_rate is None else "--base-rate"
            raise DemurError(
                f"{asked} needs a class's own probability, and --confidence is only the top "
                "label's. Give --score, --probs or --logits; or use --max-error, --budget or "
                "--reject-cost."
            )
        if self.base_rate is not None:
            check_one_event(kind, "--base-rate")
        self.goal.check(kind, by)
        if kind is Kind.RATING and not calibrator.takes_ratings:
            *others, last = (name for name, make in CHOICES.items() if make().takes_ratings)
            raise DemurError(
                f"A rating is no probability, so {named} cannot start from it. Use "
                f"{', '.join(others)} or {last}."
            )


def _base_rate(value: Numeric) -> Fraction:
    rate = proportion("--base-rate", value, ends=False)
    if min(rate, 1 - rate) < 1e-12:
        raise DemurError(f"--base-rate must be at least 1e-12 from 0 and 1, not {quoted(value)}.")
    return rate


def _given(options: Mapping[str, object]) -> dict[str, object]:
    return {
        name: value
        for name, value in options.items()
        if value is not None and not (isinstance(value, list | tuple) and not value)
    }
