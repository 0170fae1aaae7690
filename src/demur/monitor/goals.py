"""What a monitor promises: its policy's goal and its own flags together, or a refusal."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeAlias

from demur.core.errors import DemurError
from demur.decide.per_group import parse_per
from demur.decide.rule import AnswerAll
from demur.monitor.settings import USUAL_COVERAGE, MonitorSettings
from demur.policy.monitored import promised_levels
from demur.policy.policy import FittedPolicy
from demur.words import setting

Figure: TypeAlias = Literal["coverage", "accuracy", "answered_error", "recall", "precision"]
_FIGURES: dict[str, Figure] = {
    "coverage": "coverage",
    "max_error": "answered_error",
    "min_recall": "recall",
    "min_precision": "precision",
}
# A cutoff that follows a fall is always a little behind it, so a floor is aimed past.
_LARGEST_MARGIN = 0.025


@dataclass(frozen=True)
class Target:
    """A `level` for one figure, in each group of the `columns`, and perhaps in each class.

    If it `adapts`, the labels move cutoffs to keep it. If not, it is only measured.
    """

    figure: Figure
    level: float
    adapts: bool
    columns: tuple[str, ...] = ()
    per_class: bool = False

    @property
    def aim(self) -> float:
        """The level that the cutoffs are moved towards."""
        if self.figure != "recall":
            return self.level
        return round(self.level + min((1 - self.level) / 2, _LARGEST_MARGIN), 12)

    @property
    def is_overall(self) -> bool:
        return not (self.columns or self.per_class)


@dataclass(frozen=True)
class Goals:
    """The target of the `sets`, that of the `decision` if it has one, and any `others`."""

    sets: Target
    decision: Target | None
    others: tuple[Target, ...]

    @property
    def targets(self) -> tuple[Target, ...]:
        """All of them, from the one that matters most."""
        return (*filter(None, [self.decision]), *self.others, self.sets)


def goals_of(settings: MonitorSettings, policy: FittedPolicy | None, width: int) -> Goals:
    """The goals of a monitor of so many classes. A flag sets a level; the policy sets the rest."""
    use = (policy.rule if policy else AnswerAll()).in_monitor
    levels = promised_levels(policy) if policy else {}
    own_columns = policy.rule.columns if policy else ()
    per_class, columns = parse_per(settings.per)
    kind = _decision_kind(settings, policy, levels)
    if settings.frozen and policy is None:
        raise DemurError("--frozen applies a policy's rule as it was fitted. Give the --policy.")
    if kind == "min_recall" and width != 2:
        raise DemurError(
            f"--min-recall is about one class, and there are {width:,}. Fit a policy with "
            "--positive naming it, and give that as --policy."
        )

    is_fixed, decision = settings.frozen or settings.from_format_1, None
    if kind is not None:
        level = getattr(settings, kind) or levels[kind]
        kept = own_columns if use.keeps == kind else ()
        decision = Target(_FIGURES[kind], level, not is_fixed, _joined(kept, columns))
        # --per is for each goal that a flag sets.
        columns = columns if settings.coverage else ()
    others = [
        Target(_FIGURES[name], levels[name], False, own_columns)
        for name in ("min_precision",)
        if name in levels
    ]

    coverage = float(Fraction(settings.coverage or levels.get("coverage") or USUAL_COVERAGE))
    has_own_sets = use.keeps == "coverage"
    columns = _joined(own_columns if has_own_sets else (), columns)
    adapts = not (has_own_sets and settings.frozen)
    sets = Target("coverage", coverage, adapts, columns, per_class or use.per_class)
    if settings.from_format_1:
        # It keeps its learner, so its policy's own coverage can only be measured.
        if has_own_sets and not (sets.is_overall and coverage == levels["coverage"]):
            others.append(Target("coverage", levels["coverage"], False, columns, use.per_class))
        sets = Target("coverage", coverage, True)
    elif settings.method != "tracker" and not (sets.is_overall and adapts):
        raise DemurError(
            f"--method {settings.method} sets one threshold for all, so it would not keep the "
            f"{'coverage of each class or group' if adapts else 'sets of a frozen policy'}. Leave "
            "--method out, to use the tracker."
        )
    return Goals(sets, decision, tuple(others))


def weakened(settings: MonitorSettings, policy: FittedPolicy | None) -> list[str]:
    """A note on each flag that asks for less than the policy promises."""
    notes = []
    if settings.from_format_1 and policy and policy.rule.in_monitor.keeps:
        return [
            "This monitor is from format 1, so it only measures its policy's promise. Give "
            "--roll-over once, and it will keep it."
        ]
    for name, promised in (promised_levels(policy) if policy else {}).items():
        asked = float(Fraction(getattr(settings, name, None) or promised))
        if (asked - promised) * (-1 if name == "max_error" else 1) < -1e-9:
            notes.append(
                f"--{name.replace('_', '-')} {setting(asked)} replaces the policy's promise of "
                f"{setting(promised)}. Leave the flag out to keep that."
            )
    return notes


def has_decision_goal(policy: FittedPolicy) -> bool:
    return policy.rule.kind != AnswerAll.kind and policy.rule.in_monitor.keeps != "coverage"


def _decision_kind(
    settings: MonitorSettings, policy: FittedPolicy | None, levels: dict[str, float]
) -> str | None:
    """The goal that sets the decision. A flag may not displace another goal of the policy's."""
    kinds = ("max_error", "min_recall")
    asked = next((name for name in kinds if getattr(settings, name) is not None), None)
    own = next((name for name in kinds if name in levels), None)
    if asked not in (None, own) and policy is not None and has_decision_goal(policy):
        raise DemurError(
            f"--{str(asked).replace('_', '-')} would replace this policy's decisions, and drop its "
            "own goal. Leave the flag out, or fit a policy with it."
        )
    return asked or own


def _joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))
