"""Pieces of SQL text, from which each calibrator and each rule writes its own expression.

They need only CASE, EXP and LN, which every database has.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from demur.core.errors import DemurError
from demur.words import printable, quoted


@dataclass(frozen=True)
class Row:
    """A row of the user's table, as SQL sees it.

    `given` is the model's output, and `score` is the same with a logit turned into a probability.
    `is_among(column, names)` tests the row's group. `classes` are the negative and the positive.
    """

    given: str
    score: str
    is_among: Callable[[str, Sequence[str]], str]
    classes: tuple[str, ...]
    allows_unseen_groups: bool

    def is_member(self, group: Mapping[str, str]) -> str:
        """Whether the row has each of these names, by column."""
        return " AND ".join(self.is_among(column, [name]) for column, name in group.items())

    def class_from(self, probability: str, threshold: float) -> str:
        """The positive class from the threshold upwards, and the negative below it."""
        negative, positive = map(text, self.classes)
        return case([(f"{probability} >= {number(threshold)}", positive)], negative)


def sigmoid(logit: str) -> str:
    """1 / (1 + e^−x), with the tails apart: some databases raise an error where EXP overflows."""
    branches = [(f"{logit} < -690", number(1e-300)), (f"{logit} > 36.7", f"1 - {number(2**-53)}")]
    return case(branches, f"1 / (1 + EXP(-({logit})))")


def logit(probability: str) -> str:
    """ln(p / (1 − p))."""
    return f"LN({probability} / (1 - {probability}))"


def softplus(value: str) -> str:
    """ln(1 + e^x), which is x itself where EXP might overflow."""
    return case([(f"{value} > 36.7", value)], f"LN(1 + EXP({value}))")


def case(branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    """The value of the first branch whose test holds."""
    if not branches:
        return otherwise
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
    return f"(CASE {whens} ELSE {otherwise} END)"


def number(value: float) -> str:
    """A literal with an exponent, which makes it a float and not a decimal."""
    digits = repr(float(value))
    digits = digits if "e" in digits else f"{digits}e0"
    return f"({digits})" if digits.startswith("-") else digits


def identifier(name: str) -> str:
    """A column's name, quoted."""
    return '"' + _checked(name).replace('"', '""') + '"'


def text(value: str) -> str:
    """A string literal."""
    return "'" + _checked(value).replace("'", "''") + "'"


def _checked(name: str) -> str:
    if printable(name) != name:
        raise DemurError(
            f"The name {quoted(name)} holds a control code, which SQL text cannot show safely. "
            "Rename it and fit again, or use demur apply."
        )
    return name
