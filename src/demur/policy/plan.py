"""What a fit is asked for, checked before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, get_args

from demur.calibrate.boosting import Limits
from demur.calibrate.select import METHODS, RATING_METHODS
from demur.core.errors import DemurError
from demur.core.predictions import Kind
from demur.decide.conformal import Method
from demur.decide.fair import Criterion
from demur.options import LARGEST_SEED, choice, confidence, proportion, whole_number
from demur.policy.policy import Unseen

CALIBRATORS = ("auto", *METHODS, "multicalibration")
GOALS = ("reject_cost", "max_error", "budget", "coverage", "fair")


@dataclass(frozen=True)
class Plan:
    """`level` is the goal's number. `alpha` is None for a population."""

    calibrator: str
    goal: str | None
    level: Fraction
    fair: Criterion
    sets: Method
    per: str | None
    threshold: Fraction
    limits: Limits
    alpha: float | None
    unseen: Unseen
    seed: int
    trace: bool

    @property
    def needs_own_rows(self) -> bool:
        """Whether the rule's guarantee needs rows that the calibrator has not seen."""
        is_guaranteed = self.goal not in (None, "reject_cost")
        return is_guaranteed and self.calibrator != "none" and self.alpha is not None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Plan":
        given = {name: value for name, value in keywords.items() if value is not None}
        calibrator = choice("--calibrator", given.get("calibrator", "auto"), CALIBRATORS)
        goal = _one_goal(given, calibrator)
        if goal == "fair" and "by" not in given:
            raise DemurError("--fair needs groups. Name their columns with --by.")
        level = Fraction(0)
        if goal not in (None, "fair"):
            level = proportion(_flag(goal), given[goal], ends=goal in ("reject_cost", "budget"))
        per = given.get("per")
        return cls(
            calibrator=calibrator,
            goal=goal,
            level=level,
            fair=choice("--fair", given.get("fair", "equalized-odds"), get_args(Criterion)),
            sets=choice("--sets", given.get("sets", "lac"), get_args(Method)),
            per=None if per is None else str(per),
            threshold=proportion(
                "--threshold, as a calibrated probability,", given.get("threshold", 0.5)
            ),
            limits=Limits(
                proportion("--max-residual", given.get("max_residual", 0.01), ends=False),
                proportion("--min-mass", given.get("min_mass", 0.01), ends=False),
                whole_number("--buckets", given.get("buckets", 10), least=1, most=1000),
            ),
            alpha=None
            if given.get("population")
            else float(1 - confidence(given.get("confidence_level", 0.95))),
            unseen=choice("--unseen", given.get("unseen", "refuse"), get_args(Unseen)),
            seed=whole_number("--seed", given.get("seed", 0), least=0, most=LARGEST_SEED),
            trace=bool(given.get("trace")),
        )

    def check_against(self, kind: Kind, by: Sequence[str]) -> None:
        needing = "--fair" if self.goal == "fair" else None
        needing = (
            "--calibrator multicalibration" if self.calibrator == "multicalibration" else needing
        )
        if needing and not by:
            raise DemurError(f"{needing} needs groups. Name their columns with --by.")
        if self.threshold != Fraction(1, 2):
            needing = "--threshold"
        if needing and kind is Kind.CLASSES:
            raise DemurError(f"{needing} is for one event. Name its class with --positive.")
        if kind is Kind.RATING and self.threshold != Fraction(1, 2):
            raise DemurError(
                "In a policy, --threshold cuts the calibrated probability, not the rating. Drop "
                "it, or turn the rating into a probability first."
            )
        if kind is Kind.RATING and self.calibrator not in ("auto", *RATING_METHODS):
            raise DemurError(
                f"A rating is no probability, so --calibrator {self.calibrator} cannot start from "
                f"it. Use auto, {' or '.join(RATING_METHODS)}."
            )


def _one_goal(given: Mapping[str, Any], calibrator: str) -> Any:
    goals = [name for name in (*GOALS, "threshold") if name in given]
    if len(goals) > 1:
        raise DemurError(f"{' and '.join(map(_flag, goals))} each set the rule. Give only one.")
    for name in ("sets", "per"):
        if name in given and "coverage" not in given:
            raise DemurError(f"{_flag(name)} shapes the sets of --coverage. Give --coverage too.")
    for name in ("max_residual", "min_mass", "buckets", "feature"):
        if name in given and calibrator != "multicalibration":
            raise DemurError(f"{_flag(name)} is for --calibrator multicalibration. Give that too.")
    return next((name for name in goals if name in GOALS), None)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
