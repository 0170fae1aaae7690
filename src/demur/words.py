"""float | Fractions and users' names, as they appear in sentences."""

import math
import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction

_LONGEST_QUOTE = 60
_READABLE_DENOMINATOR = 10**6
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def is_readable_fraction(value: float | Fraction) -> bool:
    return isinstance(value, Fraction) and value.denominator < _READABLE_DENOMINATOR


def number(value: float | Fraction, places: int = 3) -> str:
    """A short fraction as it is; anything else to `places`, or two digits if smaller."""
    if is_readable_fraction(value):
        return str(value)
    size = abs(float(value))
    if size < 1e-15:
        return "0"
    if size < 1e-5 or size >= 1e7:
        return f"{float(value):.1e}"
    return f"{float(value):.{max(places, 1 - math.floor(math.log10(size)))}f}"


def percent(value: float | Fraction, places: int = 1) -> str:
    if is_readable_fraction(value):
        return str(value)
    if 0.9995 <= value < 1:
        return f"{min(100 * float(value), 99.999):.3f}%"
    return f"{number(100 * float(value), places)}%"


def impact_ratio(value: float | Fraction) -> str:
    """One that is just under 4/5 never reads as 0.800."""
    return f"{min(float(value), 0.799) if 5 * value < 4 else float(value):.3f}"


def setting(value: float | Fraction) -> str:
    """A threshold or level as its user would write it: 0.05, but 1/3."""
    decimal = f"{float(value):.12g}"
    return str(value) if is_readable_fraction(value) and Fraction(decimal) != value else decimal


def counted(count: float, noun: str, plural: str | None = None) -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def quoted(text: object) -> str:
    """A user's value inside a message: in quotes, and cut short if it is long."""
    shown = str(text)
    if len(shown) > _LONGEST_QUOTE:
        shown = shown[:_LONGEST_QUOTE] + "..."
    return f"'{printable(shown)}'"


def listed(names: Iterable[object], most: int = 6) -> str:
    items = list(names)
    shown = ", ".join(quoted(name) for name in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def printable(text: str) -> str:
    """The text with control codes spelled out, so that it cannot steer a terminal."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def folded(name: str) -> str:
    """What two spellings share when they differ only in case or Unicode form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key under which class 2 comes before class 10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
