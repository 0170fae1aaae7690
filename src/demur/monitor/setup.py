"""What a state file was made with, and the refusal to reopen it with anything else."""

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
from demur.monitor.inputs import ItemParser
from demur.monitor.learners.ocpq import FIRST_HORIZON, Ocpq
from demur.monitor.monitored_policy import MonitoredPolicy
from demur.monitor.settings import USUAL_QUERY_RATE, MonitorSettings
from demur.policy.file import from_document, to_document
from demur.policy.policy import FittedPolicy
from demur.saved.versions import Strict, damaged, validated
from demur.tables.labels import ClassIndex, typed_classes
from demur.words import listed, quoted, setting

_Class = StrictStr | StrictInt | StrictBool
_DEPLOYED_PARTS = ("classes", "calibrator", "rule", "rule_reads", "groups", "unseen", "keep_case")


class Setup(Strict):
    """A monitor's settings, classes and policy, which are fixed when it is made.

    `order` is the order of an item's numbers, which a policy may have sorted for `classes`.
    """

    settings: MonitorSettings
    classes: tuple[_Class, ...]
    order: tuple[str, ...]
    policy: dict[str, Any] | None

    @classmethod
    def new(
        cls, given: MonitorSettings, classes: Iterable[Any] | None, policy: FittedPolicy | None
    ) -> "Setup":
        """A new monitor's setup: what was given, a secret seed, and what the policy lends."""
        named = None if classes is None else _checked_classes(classes)
        settings = given.with_defaults(seed=secrets.randbits(128))
        if settings.method != "ocpq":
            settings = settings.with_defaults(query_rate=USUAL_QUERY_RATE)
        if policy is not None:
            order, named = _policy_order(policy, named), typed_classes(policy.classes)
            settings = settings.with_baseline(MonitoredPolicy(policy))
        elif named is not None:
            order = tuple(map(str, named))
        else:
            raise DemurError(
                "A new monitor needs its classes. Give --classes for each, or --policy."
            )
        document = None if policy is None else to_document(policy)
        return cls(settings=settings.checked(), classes=named, order=order, policy=document)

    @classmethod
    def from_json(cls, text: str, title: str) -> "Setup":
        """The setup that a store holds. `title` names the store if it is damaged."""
        remedy = "Restore it from a copy."
        try:
            return validated(cls, json.loads(text), title, remedy)
        except json.JSONDecodeError as error:
            raise damaged(title, str(error), remedy) from None

    @cached_property
    def parser(self) -> ItemParser:
        """The reader of this monitor's items and labels."""
        if self.policy is None:
            return ItemParser(self.order, self.order, None)
        policy = MonitoredPolicy(from_document(self.policy, "The monitor's policy"))
        return ItemParser(policy.classes, self.order, policy)

    def check_same(
        self,
        given: MonitorSettings,
        classes: Iterable[Any] | None,
        policy: FittedPolicy | None,
        title: str,
    ) -> None:
        """Refuses the first setting, list of classes or policy that differs from this setup's."""
        held = dict(self.settings)
        if isinstance(learner := self.settings.learner, Ocpq):
            held |= {"thresholds": learner.grid, "horizon": self.settings.horizon or FIRST_HORIZON}
        asked = given.model_dump(exclude_unset=True)
        differing = {name: held[name] for name, value in asked.items() if value != held[name]}
        if "coverage" in differing:
            differing["coverage"] = setting(Fraction(held["coverage"]))
        if classes is not None:
            places = [self.parser.index.find(str(name)) for name in _checked_classes(classes)]
            if places != [self.parser.index.find(name) for name in self.order]:
                differing["classes"] = ", ".join(self.order)
        if policy is not None:
            ours, theirs = self.policy or {}, to_document(policy)
            if any(ours.get(part) != theirs.get(part) for part in _DEPLOYED_PARTS):
                differing["policy"] = None
        for name, value in differing.items():
            shown = "" if name in ("seed", "thresholds") or value is None else f" ({quoted(value)})"
            raise DemurError(
                f"{title} was made with another --{name.replace('_', '-')}{shown}, and its bounds "
                "rest on that. Leave the setting out to keep it, or start a new state file."
            )


def _policy_order(policy: FittedPolicy, named: tuple[Any, ...] | None) -> tuple[str, ...]:
    """The policy's classes in the order of an item's numbers: as named, or as it was fitted."""
    if policy.columns.positive is not None:
        raise DemurError(
            "This policy picks one class from several columns, which leaves the order of an "
            "item's numbers in doubt. Fit it without --positive, or on that class's --score."
        )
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
