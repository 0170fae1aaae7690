"""What a live monitor was made with or rolled over to, and the check that a reopening fits it."""

import json
import secrets
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import StrictBool, StrictInt, StrictStr

from demur.core import limits
from demur.core.errors import DemurError
from demur.monitor.bounds import Mixture
from demur.monitor.goals import has_decision_goal
from demur.monitor.inputs import ItemParser
from demur.monitor.items import Front
from demur.monitor.learners.ocpq import FIRST_HORIZON, Ocpq
from demur.monitor.plan import Plan
from demur.monitor.settings import USUAL_QUERY_RATE, MonitorSettings
from demur.policy.file import from_document, to_document
from demur.policy.monitored import promised_levels
from demur.policy.policy import FittedPolicy
from demur.saved.versions import Strict, damaged, validated
from demur.tables.labels import ClassIndex, typed_classes
from demur.words import listed, quoted, setting

_Class = StrictStr | StrictInt | StrictBool
_DEPLOYED_PARTS = (
    "classes",
    "calibrator",
    "rule",
    "rule_reads",
    "groups",
    "unseen",
    "keep_case",
    "abstain_on",
)
# The bounds and the learner rest on these, so not even a roll-over changes them.
_FOR_GOOD = ("method", "seed", "confidence_level", "horizon", "thresholds", "classes")


class Setup(Strict):
    """A monitor's settings, classes and policy, from its start or a roll-over until the next.

    `order` is the order of an item's numbers, which a policy may have sorted for `classes`. After
    a roll-over, `chances` has the least query chance of the first round, and of any round before.
    Its goals have stood `since` that round.
    """

    settings: MonitorSettings
    classes: tuple[_Class, ...]
    order: tuple[str, ...]
    policy: dict[str, Any] | None
    chances: tuple[float, float] | None = None
    since: int = 1

    @classmethod
    def new(
        cls, given: MonitorSettings, classes: Iterable[Any] | None, policy: FittedPolicy | None
    ) -> "Setup":
        """A new monitor's setup: what was given, and a secret seed."""
        named = None if classes is None else _checked_classes(classes)
        settings = given.with_defaults(seed=secrets.randbits(128))
        if settings.method != "ocpq":
            settings = settings.with_defaults(query_rate=USUAL_QUERY_RATE)
        if policy is not None:
            order, named = _policy_order(policy, named), typed_classes(policy.classes)
        elif named is not None:
            order = tuple(map(str, named))
        else:
            raise DemurError(
                "A new monitor needs its classes. Give --classes for each, or --policy."
            )
        document = None if policy is None else to_document(policy)
        return cls(settings=settings, classes=named, order=order, policy=document)

    @classmethod
    def from_json(cls, text: str, title: str) -> "Setup":
        """The setup that a store holds. `title` names the store if it is damaged."""
        remedy = "Restore it from a copy."
        try:
            return validated(cls, json.loads(text), title, remedy)
        except json.JSONDecodeError as error:
            raise damaged(title, str(error), remedy) from None

    @cached_property
    def plan(self) -> Plan:
        policy = None if self.policy is None else from_document(self.policy, "The monitor's policy")
        return Plan.of(self.settings, Front(policy), len(self.classes))

    @cached_property
    def parser(self) -> ItemParser:
        """The reader of this monitor's items and labels."""
        policy = self.plan.front.policy
        return ItemParser(policy.classes if policy else self.order, self.order, self.plan)

    def mixture(self, rounds: int) -> Mixture:
        """That of the bounds, after so many rounds."""
        first, least = self.chances or (self.plan.least_chance(0), 1.0)
        return Mixture(first, min(least, self.plan.least_chance(max(rounds - 1, 0))))

    def differences(
        self, given: MonitorSettings, classes: Iterable[Any] | None, policy: FittedPolicy | None
    ) -> dict[str, object]:
        """This setup's value of each setting, class list or policy that was given otherwise."""
        held, asked = self._in_effect(), given.model_dump(exclude_unset=True)
        differing = {name: held[name] for name, value in asked.items() if value != held[name]}
        for name in ("per", "by"):
            differing.pop(name, None)
            if not set(asked.get(name, ())) <= set(held[name]):
                differing[name] = ", ".join(held[name]) or None
        if "coverage" in differing:
            differing["coverage"] = setting(Fraction(held["coverage"]))
        if classes is not None:
            index = self.parser.outputs
            places = [index.find(str(name)) for name in _checked_classes(classes)]
            if places != [index.find(name) for name in self.order]:
                differing["classes"] = ", ".join(self.order)
        if policy is not None and not self._has(policy, _DEPLOYED_PARTS):
            differing["policy"] = None
        return differing

    def rolled_over(
        self, given: MonitorSettings, policy: FittedPolicy | None, rounds: int, title: str
    ) -> "Setup | None":
        """The setup under another policy or other goals; or None, if it would be this one."""
        differing = self.differences(given, None, None)
        is_ocpq = self.settings.method == "ocpq"
        fixed = (*_FOR_GOOD, *(("coverage", "query_rate") if is_ocpq else ()))
        check_none({name: differing[name] for name in fixed if name in differing}, title)
        is_same = policy is None or self._has(policy, (*_DEPLOYED_PARTS, "data"))
        if is_same and not differing and not self.settings.from_format_1:
            return None
        kept, document, classes = self.settings.model_dump(), self.policy, self.classes
        if policy is not None:
            self._check_classes(policy)
            document = to_document(policy)
            # What the new policy promises or measured replaces what was said of the old one.
            outdated = (*promised_levels(policy), "baseline_accuracy", "baseline_rows")
            outdated += ("max_error", "min_recall") if has_decision_goal(policy) else ()
            kept = {name: value for name, value in kept.items() if name not in outdated}
        if self.settings.from_format_1:
            # It kept its default coverage as if that had been given.
            own = policy or self.plan.front.policy
            if own is not None and "coverage" in promised_levels(own):
                kept["coverage"] = None
            kept |= {"method": self.plan.method, "queries": None, "from_format_1": False}
        settings, mixture = given.with_defaults(**kept), self.mixture(rounds)
        new = Setup(
            settings=settings,
            classes=classes,
            order=self.order,
            policy=document,
            chances=(mixture.first, mixture.least),
        )
        since = self.since if new.plan.goals == self.plan.goals else rounds + 1
        return new.model_copy(update={"since": since})

    def _check_classes(self, policy: FittedPolicy) -> None:
        """Refuses a policy under which a stored label, or an item's numbers, would mean another."""
        own, old = self.parser.index.classes, self.plan.front.policy
        reads = policy.columns.classes if policy.columns.positive else policy.classes
        picked = old is not None and old.columns.positive is not None
        if (
            tuple(policy.classes) != tuple(own)
            or set(reads or ()) != set(self.order)
            or picked != (policy.columns.positive is not None)
        ):
            raise DemurError(
                f"The new policy's classes are {listed(policy.classes, 20)}, and the monitor's are "
                f"{listed(own, 20)}. A roll-over keeps the labels, so it needs the same ones in "
                "the same order. Check --positive, or start a new monitor."
            )

    def _has(self, policy: FittedPolicy, parts: Iterable[str]) -> bool:
        ours, theirs = self.policy or {}, to_document(policy)
        if any(ours.get(part) != theirs.get(part) for part in parts):
            return False
        own = self.plan.front.policy
        return own is not None and promised_levels(own) == promised_levels(policy)

    def _in_effect(self) -> dict[str, Any]:
        """The settings, with what the policy and the defaults make of those not given."""
        plan, goals = self.plan, self.plan.goals
        held = dict(self.settings) | {"method": plan.method, "by": plan.columns}
        held["coverage"] = self.settings.coverage or str(Fraction(str(goals.sets.level)))
        held["per"] = (*(["class"] if goals.sets.per_class else []), *plan.promised_columns)
        held["queries"] = "targeted" if plan.is_targeted else "uniform"
        if goals.decision is not None:
            name = "min_recall" if goals.decision.figure == "recall" else "max_error"
            held[name] = goals.decision.level
        if isinstance(plan.learner, Ocpq):
            horizon = self.settings.horizon or FIRST_HORIZON
            held |= {"thresholds": plan.learner.grid, "horizon": horizon}
        return held


def check_none(differences: dict[str, object], title: str) -> None:
    """Refuses the first of a setup's `differences`."""
    for name, value in differences.items():
        shown = "" if name in ("seed", "thresholds") or value is None else f" ({quoted(value)})"
        change = "start a new state file" if name in _FOR_GOOD else "give --roll-over to change it"
        raise DemurError(
            f"{title} was made with another --{name.replace('_', '-')}{shown}, and its bounds "
            f"rest on that. Leave the setting out to keep it, or {change}."
        )


def _policy_order(policy: FittedPolicy, named: tuple[Any, ...] | None) -> tuple[str, ...]:
    """The policy's classes in the order of an item's numbers: as named, or as it was fitted."""
    if policy.columns.positive is not None:
        own = policy.columns.classes or ()
        places = [ClassIndex(own).find(str(name)) for name in named or ()]
        if None in places or len(set(places)) != len(own):
            raise DemurError(
                "This policy picks one class from several columns, which leaves the order of an "
                f"item's numbers in doubt. Give --classes for each of {listed(own)}, in that of "
                "your items; or fit it without --positive, or on that class's --score."
            )
        return tuple(own[place or 0] for place in places)
    if named is None:
        return policy.classes if policy.is_binary else policy.columns.classes or policy.classes
    places = [ClassIndex(policy.classes).find(str(name)) for name in named]
    if None in places or len(set(places)) != len(policy.classes):
        raise DemurError(
            f"--classes must be the policy's own, {listed(policy.classes)}, or be left out."
        )
    return tuple(policy.classes[place or 0] for place in places)


def _checked_classes(classes: Iterable[Any]) -> tuple[Any, ...]:
    """The classes as whole numbers or trimmed text. They must differ, and none may be blank."""
    values = [name.item() if isinstance(name, np.generic) else name for name in classes]
    named = tuple(name if isinstance(name, int) else str(name).strip() for name in values)
    distinct = len(set(map(str, named)) - {""})
    if isinstance(classes, str) or not 2 <= distinct == len(named) <= limits.CLASSES:
        raise DemurError(
            f"A monitor needs a list of 2 to {limits.CLASSES:,} classes with different names, "
            f"not {listed(named)}. On the command line, repeat --classes for each."
        )
    return named
