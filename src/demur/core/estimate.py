"""A value with its interval, or the reason why there is none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from demur import words
from demur.core.arithmetic import Array, Number

# Python refuses to print integers of more than 4,300 digits.
_LONGEST_EXACT_BITS = 14_000


@dataclass(frozen=True)
class Estimate:
    """One figure.

    A sample's figure has `low` and `high`; a population's rational figure has `exact`. An
    undefined or infinite figure has `value` None and a `reason`. A rate also keeps its
    `numerator` and `denominator`. `grid_error` bounds what the grid may have moved the value by.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    exact: Fraction | None = None
    reason: str | None = None
    infinite: bool = False
    numerator: Number | None = None
    denominator: Number | None = None
    grid_error: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """The figure as it stands in JSON."""
        if self.value is None:
            entry: dict[str, Any] = {"value": None, "reason": self.reason}
        else:
            entry = {"value": self.value}
        if self.infinite:
            entry["infinite"] = True
        if self.low is not None:
            entry |= {"low": self.low, "high": self.high}
        if self.exact is not None and _bits(self.exact) < _LONGEST_EXACT_BITS:
            entry["exact"] = str(self.exact)
        if self.numerator is not None and self.denominator is not None:
            entry["numerator"] = plain_number(self.numerator)
            entry["denominator"] = plain_number(self.denominator)
        if self.grid_error is not None:
            entry["grid_error"] = self.grid_error
        return entry

    def __str__(self) -> str:
        if self.value is None:
            return f"{'infinite' if self.infinite else 'undefined'} ({self.reason})"
        shown = words.number(best_value(self))
        if self.low is None:
            return shown
        high = "infinity" if self.high is None else words.number(self.high)
        return f"{shown} ({words.number(self.low)} to {high})"

    def __repr__(self) -> str:
        return f"<Estimate {self}>"


def estimate(
    value: Number,
    interval: tuple[float, float] | None = None,
    numerator: Number | None = None,
    denominator: Number | None = None,
) -> Estimate:
    """The figure, with an interval that is sure to contain it."""
    point = float(value)
    if interval is None:
        exact = value if isinstance(value, Fraction) else None
        return Estimate(point, exact=exact, numerator=numerator, denominator=denominator)
    low, high = min(float(interval[0]), point), max(float(interval[1]), point)
    finite = high if math.isfinite(high) else None
    return Estimate(point, low, finite, numerator=numerator, denominator=denominator)


def each_estimate(values: Array, interval: Sequence[Array] | None = None) -> list[Estimate]:
    """`estimate` of each value, with its own ends of the `interval`."""
    if interval is None:
        return [estimate(value) for value in values.tolist()]
    ends = zip(interval[0].tolist(), interval[1].tolist(), strict=True)
    return [estimate(*each) for each in zip(values.tolist(), ends, strict=True)]


def undefined(reason: str) -> Estimate:
    return Estimate(None, reason=reason)


def infinite(reason: str) -> Estimate:
    return Estimate(None, reason=reason, infinite=True)


def best_value(figure: Estimate) -> Number:
    """The exact value if there is one, else the float; NaN if the figure has no value."""
    if figure.exact is not None:
        return figure.exact
    return math.nan if figure.value is None else figure.value


def plain_number(value: Number) -> int | float:
    """The number for JSON, where counts should read as integers."""
    return int(value) if abs(float(value)) < 2**53 and value == int(value) else float(value)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
