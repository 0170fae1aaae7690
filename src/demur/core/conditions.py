"""Short rules about a row's features, such as "age < 25 and priors >= 4"."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.core.arithmetic import Array
from demur.core.predictions import Feature
from demur.words import folded, quoted


@dataclass(frozen=True)
class Condition:
    """One comparison of a feature with a value.

    A missing value meets no comparison of numbers, and has the name ''.
    """

    column: str
    test: Literal["<", ">=", "=", "!="]
    value: float | str

    def __post_init__(self) -> None:
        if isinstance(self.value, str) != (self.test in ("=", "!=")):
            raise ValueError("names are compared by = and !=, and numbers by < and >=")

    def met(self, feature: Feature) -> Array:
        """Which rows meet it."""
        if isinstance(self.value, str):
            by_name = np.array([folded(name) == folded(self.value) for name in feature.names], bool)
            found: Array = (by_name == (self.test == "="))[feature.codes]
        else:
            found = (
                feature.numbers < self.value if self.test == "<" else feature.numbers >= self.value
            )[feature.codes]
        return found

    def __str__(self) -> str:
        if self.value == "":
            return f"{self.column} is {'not ' * (self.test == '!=')}missing"
        shown = quoted(self.value) if isinstance(self.value, str) else f"{self.value:.12g}"
        return f"{self.column} {self.test} {shown}"


def members(rule: tuple[Condition, ...], features: Mapping[str, Feature]) -> Array:
    """Which rows meet every condition of the rule."""
    is_member: Array = np.logical_and.reduce([each.met(features[each.column]) for each in rule])
    return is_member


def rule_text(rule: tuple[Condition, ...]) -> str:
    return " and ".join(map(str, rule))
