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
# A sentence counts the rows needed up to the first of these, or the second times those given.
_WITHIN_REACH, _TIMES_AS_MANY = 250_000, 10
_NEAR = 2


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


def is_near(gap: Estimate, tolerance: float | Fraction) -> bool:
    """Whether an undecided claim's gap is surely above zero, and surely near its tolerance."""
    return bool(gap.low and gap.high is not None and gap.high <= _NEAR * tolerance)


def undecided_summary(
    finding: Finding, rows: int, design: "Design", subject: str, too_few: str, noun: str = "gap"
) -> str:
    """An undecided claim's sentence. `subject` is what differs, and `too_few` ends the clause
    "Too few rows to ..."."""
    gap, needed = finding.gap, finding.rows_needed
    limit = f"tolerance {words.setting(finding.tolerance)}"
    opening = f"Too few {design.scarce[0]} to {too_few}"
    # Such a bound says nothing, and only looks like a figure.
    if gap.value is None or gap.high is None or gap.high > 1:
        return f"{opening}."
    span = f"from {words.number(gap.low or 0.0)} to {words.number(gap.high)} ({limit})"
    if is_near(gap, finding.tolerance):
        return f"{subject} is real but near the tolerance: the {noun} is {span}."
    clause = would_settle(needed, rows, design.scarce)
    return f"{opening}: the {noun} may be {span}{f'; {clause}' if clause else ''}."


def scarcest(rows: float, labelled: float | None, clusters: int | None) -> tuple[str, float]:
    """What more evidence would take, and how many of those there are to a row."""
    if clusters is not None and clusters < (labelled or rows):
        return "clusters", clusters / rows
    return ("rows", 1.0) if labelled is None else ("labels", labelled / rows)


def would_settle(needed: int | None, rows: int, scarce: tuple[str, float]) -> str:
    """The clause that counts the rows needed, or the clusters or labels that they would hold.

    It is '' where nobody could gather so many.
    """
    if needed is None or needed > max(_WITHIN_REACH, _TIMES_AS_MANY * rows):
        return ""
    noun, per_row = scarce
    return f"about {_rounded_up(needed * per_row):,} {noun} would settle it"


def _rounded_up(needed: float) -> int:
    scale = 10 ** max(math.floor(math.log10(needed)) - 1, 0)
    return int(math.ceil(round(needed / scale, 6)) * scale)
