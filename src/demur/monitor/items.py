"""Items as the step takes them: calibrated, grouped and decided by the policy in front, if any."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.groups import combinations
from demur.core.predictions import Categories, Predictions, by_class
from demur.decide.abstain import reported_error
from demur.decide.rule import AnswerAll, Cases, decide_rows
from demur.policy.gate import gated, handed_over
from demur.policy.monitored import check_for_monitor
from demur.policy.policy import FittedPolicy, decide, with_known_groups, with_rule


@dataclass(frozen=True)
class Items:
    """Some items, with the policy's own decisions on them.

    Attributes:
        read: The probability of each class that the policy's rule reads, as the cutoffs then do.
        calibrated: The probability of each class, for a caller and for the estimates.
        sets: The rule's own, if it gives sets.
        is_unseen: The rule was not fitted on the item's group, and promises nothing of it.
        is_gated: The policy hands it over for its reason, whatever any cutoff says.
    """

    read: Array
    calibrated: Array
    groups: Mapping[str, Categories]
    choice: Array
    abstain: Array
    sets: Array | None
    is_unseen: Array
    is_gated: Array

    def __len__(self) -> int:
        return len(self.read)

    def take(self, rows: Array | slice) -> "Items":
        groups = {name: column.take(rows) for name, column in self.groups.items()}
        arrays = {name: own[rows] for name, own in vars(self).items() if hasattr(own, "shape")}
        return replace(self, groups=groups, **arrays)


class Front:
    """What stands in front of a monitor: a policy, or else the model's own probabilities.

    `columns` names the groups that the policy reads, and `reported` those that its fit looked at.
    """

    def __init__(self, policy: FittedPolicy | None) -> None:
        self.policy, self.rule = policy, policy.rule if policy else AnswerAll()
        self.use = self.rule.in_monitor
        self.columns: tuple[str, ...] = ()
        self.reported: tuple[str, ...] = ()
        if policy is not None:
            check_for_monitor(policy)
            reported = policy._report.groups if policy._report else {}
            self.columns, self.reported = tuple(policy.groups), tuple(reported)
            self._names = {name: tuple(own) for name, own in reported.items()} | {**policy.groups}
            self._calibrating = with_rule(policy, AnswerAll())

    def items(self, rows: Predictions, draws: Array | None) -> Items:
        """The rows as items. A group that the fit saw is spelled as it was then."""
        policy, nobody = self.policy, np.zeros(len(rows), dtype=bool)
        if policy is None:
            given = by_class(floats(rows.score))
            return Items(
                given, given, rows.groups, given.argmax(axis=1), nobody, None, nobody, nobody
            )
        calibrated = decide(self._calibrating, rows, None)[0]
        names = {name: own for name, own in self._names.items() if name in rows.groups}
        known = with_known_groups(replace(policy, groups=names, unseen="overall"), rows).groups
        read = replace(rows if policy.rule_reads == "model" else calibrated, groups=known)
        decided = decide_rows(self.rule, read, draws)
        is_gated = gated(policy.abstain_on, rows)
        decided = handed_over(decided, is_gated) if policy.abstain_on else decided
        served = by_class(calibrated.score)
        return Items(
            by_class(read.score) if policy.rule_reads == "model" else served,
            served,
            {**rows.groups, **known},
            decided.choice,
            nobody if decided.abstain is None else decided.abstain,
            decided.sets,
            self._unseen(known, len(rows)) if policy.unseen == "refuse" else nobody,
            is_gated,
        )

    def confidence(self, read: Array) -> Array:
        """The chance that each answer is right, as the rule orders them."""
        if self.use.threshold == 0.5:
            top: Array = read.max(axis=1)
            return top
        return 1 - reported_error(Cases(read[:, 1], {}), self.use.threshold)

    def _unseen(self, groups: Mapping[str, Categories], size: int) -> Array:
        columns = self.rule.columns
        found, place = combinations((groups[column] for column in columns), size)
        unseen = set(self.rule.unseen_groups(groups))
        is_new = [
            group in unseen
            or any(name not in self._names[own] for own, name in zip(columns, group, strict=True))
            for group in found
        ]
        marks: Array = np.array(is_new, dtype=bool)[place]
        return marks
