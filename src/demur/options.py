"""Numeric options, checked and kept exactly as they were written."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias, TypeVar

from demur.core.arithmetic import as_fraction
from demur.core.errors import DemurError
from demur.words import quoted

Numeric: TypeAlias = float | Fraction | str
Choice = TypeVar("Choice", bound=str)

LARGEST_SEED = 2**128

# Fraction would spend minutes expanding 1e999999999.
_HUGE_EXPONENT = re.compile(r"[eE][+-]?[0-9_]{4}")


def exact_number(flag: str, value: object) -> Fraction:
    text = str(value).strip()
    try:
        if _HUGE_EXPONENT.search(text):
            raise OverflowError
        parsed = as_fraction(text[:-1]) / 100 if text.endswith("%") else as_fraction(value)
        float(parsed)
    except (ValueError, ZeroDivisionError, OverflowError):
        raise DemurError(
            f"{flag} takes a number such as 0.2, 1/5 or 20%, not {quoted(value)}."
        ) from None
    return parsed


def proportion(flag: str, value: object, *, ends: bool = True) -> Fraction:
    """A number from 0 to 1; `ends` says whether 0 and 1 themselves are allowed."""
    parsed = exact_number(flag, value)
    if not 0 <= parsed <= 1 or (not ends and parsed in (0, 1)):
        span = "from 0 to 1" if ends else "above 0 and below 1"
        raise DemurError(f"{flag} must be {span}, not {quoted(value)}.")
    return parsed


def whole_number(flag: str, value: object, *, least: int, most: int) -> int:
    parsed = exact_number(flag, value)
    if parsed.denominator != 1 or not least <= parsed <= most:
        raise DemurError(
            f"{flag} takes a whole number from {least:,} to {most:,}, not {quoted(value)}."
        )
    return int(parsed)


def confidence(value: object) -> Fraction:
    level = exact_number("--confidence-level", value)
    if not 0.5 <= level <= 1 - 1e-9:
        raise DemurError(
            "--confidence-level is the chance of being right, from 0.5 to 0.999999999, such as "
            f"0.95. It cannot be {quoted(value)}."
        )
    return level


def choice(flag: str, value: object, choices: Sequence[Choice]) -> Choice:
    """Case does not matter, nor whether words are joined by hyphens or underscores."""
    text = str(value).strip().lower().replace("_", "-")
    for name in choices:
        if name == text:
            return name
    raise DemurError(
        f"{flag} takes {', '.join(choices[:-1])} or {choices[-1]}, not {quoted(value)}."
    )
