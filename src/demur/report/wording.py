"""How a report writes numbers, names and the rows that were read."""

import math
from collections.abc import Mapping
from fractions import Fraction

from demur import words
from demur.core.arithmetic import Number
from demur.core.estimate import Estimate, best_value
from demur.core.predictions import Kind
from demur.core.tally import Rows

_LONGEST_NAME = 120


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def by(*columns: str) -> str:
    """The title of a subsection about the groups in these columns."""
    return f"By {shortened(' & '.join(columns))}"


def claim_name(claim: str) -> str:
    return claim.replace("_", " ").capitalize()


def share(number: float | None) -> str:
    return "none" if number is None else f"{100 * number:.1f}%"


def value_text(figure: Estimate | None, places: int = 3) -> str:
    """A rate as a percentage, another figure to `places`, and a short fraction as it is."""
    if figure is None:
        return "undefined"
    if figure.value is None:
        return "infinite" if figure.infinite else "undefined"
    value = best_value(figure)
    if figure.denominator is None:
        return words.number(value, places)
    return words.percent(value, places=2)


def interval_ends(figure: Estimate, places: int = 3) -> list[str]:
    """The two ends of the figure's interval in the units of `value_text`, if it has one."""
    if figure.low is None or figure.value is None:
        return []
    ends = (figure.low, math.inf if figure.high is None else figure.high)
    if figure.denominator is not None:
        return [words.percent(end).removesuffix("%") for end in ends]
    if 0 < abs(figure.value) < 10 ** (1 - places) or not max(map(abs, ends)) < 1e6:
        return ["inf" if math.isinf(end) else words.number(end, places) for end in ends]
    return [f"{end:.{places}f}" for end in ends]


def counts_text(figure: Estimate) -> str:
    """A rate's numerator and denominator."""
    if figure.numerator is None or figure.denominator is None:
        return ""
    return f"{mass_text(figure.numerator)} of {mass_text(figure.denominator)}"


def rows_sentence(rows: Rows) -> str:
    if not rows.left_out:
        return f"Rows: {rows.read:,} read, all used."
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in rows.left_out.items())
    return f"Rows: {rows.read:,} read, {rows.used:,} used, the rest left out ({reasons})."


def columns_sentence(
    columns: Mapping[str, str],
    kind: Kind,
    threshold: Fraction | None,
    reject_cost: Fraction | None,
    *,
    is_reversed: bool = False,
) -> str:
    parts = [f"{role} {words.quoted(name)}" for role, name in columns.items()]
    sentence = f"Using {', '.join(parts)}."
    if threshold is not None and kind in (Kind.PROBABILITY, Kind.RATING):
        noun, side = (
            "rating" if kind is Kind.RATING else "probability",
            "less" if is_reversed else "more",
        )
        sentence += f" A {noun} of {words.setting(threshold)} or {side} is selected."
    if reject_cost is not None:
        sentence += f" Abstaining costs {words.setting(reject_cost)} of an error."
    return sentence


def mass_text(value: Number) -> str:
    """A count of rows, or a sum of their weights."""
    if value == int(value) and value < 1e15:
        return f"{int(value):,}"
    if isinstance(value, Fraction) or not 100 <= value < 1e15:
        return words.number(value, places=2)
    return f"{value:,.0f}"
