"""What the first screen is made of, and the plain words in which it speaks of a decision."""

from dataclasses import dataclass
from typing import Literal

from demur import words
from demur.core.estimate import Estimate, best_value
from demur.metrics.results import Results, Slice
from demur.report.blocks import Entry

# An outcome or a class is rare under this share of the rows. Accuracy then says little.
RARE = 0.1

_CLAIMS = {
    "calibration": "the scores mean what they say",
    "calibration_within_groups": "the scores mean what they say in every group",
    "demographic_parity": "the groups are {} equally often",
    "equalized_odds": "both kinds of mistake are equally common",
    "equal_opportunity": "true cases are missed equally often",
    "predictive_parity": "those {} are true cases equally often",
    "positive_balance": "true cases get the same mean score",
    "negative_balance": "other cases get the same mean score",
}


@dataclass(frozen=True)
class Concern:
    """One thing that is wrong, for the first screen.

    `reach` ranks it: the share of all the rows that it concerns, times the size of its gap.
    `names` are the slices of the `column` that it speaks of, the worse off first, and `figure` is
    the field of a slice that shows it.
    """

    entry: Entry
    reach: float
    about: Literal["gap", "calibration", "missed", "change", "subgroup", "class"]
    column: str = ""
    names: tuple[str, ...] = ()
    figure: str = ""


def selected(audit: Results) -> str:
    return "flagged" if audit.settings.adverse else "selected"


def statement(audit: Results, claim: str) -> str:
    """What the claim says, as a clause."""
    return _CLAIMS[claim].format(selected(audit))


def named(column: str, name: str) -> str:
    """A slice's name, after its column's if it means nothing alone, as 1 or 'yes' does."""
    is_bare = len(name) < 2 or not name[0].isalpha() or name.lower() in _BARE or "under " in name
    return words.quoted(f"{column} {name}" if is_bare and column else name)


_BARE = ("yes", "no", "true", "false")


def rate(figure: Estimate | None) -> str:
    if figure is None or figure.value is None:
        return "undefined"
    return words.percent(best_value(figure))


def mass(part: Slice) -> float:
    """The slice's rows, or their weight."""
    whole = part.selection_rate or part.accuracy or part.base_rate
    return float(whole.denominator or 0) if whole else part.count


def share_of_all(audit: Results, amount: float) -> float:
    return amount / (mass(audit.overall) or 1)


def counts_rows(audit: Results) -> bool:
    """Whether a rate's numerator and denominator count rows, and not sums of weights."""
    return "weight" not in audit.columns


def roughly(count: float) -> str:
    """A count that is only an estimate, to two digits."""
    return f"about {max(float(f'{count:.2g}'), 1):,.0f}"


def is_rare(audit: Results) -> bool:
    """Whether one of two outcomes is rare, or one of several classes has nearly all the rows."""
    shares = (part.base_rate for part in (audit.classes or {"": audit.overall}).values())
    known = [share.value for share in shares if share and share.value is not None]
    if not known:
        return False
    return max(known) > 1 - RARE or (not audit.classes and known[0] < RARE)
