"""A claim's verdict, with its evidence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from demur import words
from demur.core.estimate import Estimate
from demur.core.records import Record

# A saved policy has findings, and must open without SciPy.
if TYPE_CHECKING:
    from demur.metrics.variance import Design

Verdict: TypeAlias = Literal["holds", "fails", "undecided"]

_HOPELESS_ROWS = 10**10


@dataclass(frozen=True)
class Finding(Record):
    """Whether a claim holds.

    In a sample it `fails` when it is significantly untrue and the estimated `gap` exceeds the
    `tolerance`, `holds` when the gap's upper bound is within the tolerance, and is otherwise
    `undecided`; `rows_needed` is then a rough total that would decide it. `p_value` allows for
    all the groups that the claim spans. `witness` names the groups or scores behind a failure.
    """

    verdict: Verdict
    gap: Estimate
    summary: str
    tolerance: float
    p_value: float | None = None
    witness: Mapping[str, Any] | None = None
    rows_needed: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """The finding as it stands in JSON."""
        return dict.fromkeys(("verdict", "gap", "p_value")) | super().to_dict()

    def __str__(self) -> str:
        return f"{self.verdict}: {words.printable(self.summary)}"


def rows_to_decide(rows: int, margin: float, room: float) -> int | None:
    """The rows at which a margin, shrinking as 1/√n, would fit in the room; None if too many."""
    if not rows or not room > 0 or not margin / room < math.sqrt(_HOPELESS_ROWS / rows):
        return None
    return _rounded_up(rows * max((margin / room) ** 2, 1.5))


def undecided_ending(
    gap: Estimate, tolerance: Fraction, rows_needed: int | None, design: "Design"
) -> str:
    """The close of an undecided claim's sentence."""
    limit = f"tolerance {words.setting(tolerance)}"
    if gap.value is None or gap.high is None:
        reach = "the gap could be of any size"
    else:
        reach = f"the gap may be from {words.number(gap.low or 0.0)} to {words.number(gap.high)}"
    if rows_needed is None:
        return f"{reach} ({limit}), and more {design.scarce[0]} are unlikely to settle it."
    return f"{reach} ({limit}); {would_settle(rows_needed, design.scarce)}."


def scarcest(rows: float, labelled: float | None, clusters: int | None) -> tuple[str, float]:
    """What more evidence would take, and how many of those there are to a row."""
    if clusters is not None and clusters < (labelled or rows):
        return "clusters", clusters / rows
    return ("rows", 1.0) if labelled is None else ("labels", labelled / rows)


def would_settle(rows: int, scarce: tuple[str, float]) -> str:
    """The clause that counts those rows, or the clusters or labels that they would hold."""
    noun, per_row = scarce
    return f"about {_rounded_up(rows * per_row):,} {noun} would settle it"


def _rounded_up(needed: float) -> int:
    scale = 10 ** max(math.floor(math.log10(needed)) - 1, 0)
    return int(math.ceil(round(needed / scale, 6)) * scale)
