"""Impact ratios, and the four-fifths rule (29 CFR 1607.4(D)).

Both are about the share that gets the good news: those selected, or with `adverse` the others.
The two ways can disagree wildly: 95% against 84% declined is 5% against 16% approved.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from demur import words
from demur.core.arithmetic import Number
from demur.core.estimate import Estimate, estimate, undefined
from demur.metrics.contrast import Contrast
from demur.metrics.differences import possibly_above, ratio_bounds, ratio_bounds_against
from demur.metrics.measure import Measure
from demur.metrics.results import Doubt
from demur.metrics.variance import Design, Population
from demur.metrics.verdicts import Verdict

FOUR_FIFTHS = Fraction(4, 5)
EXCLUSIONS = {
    None: "rows with no group are left out of comparisons",
    "unknown": "an unknown category is left out of comparisons",
    "small": "under 2% of applicants, and left out on request",
}


@dataclass(frozen=True)
class FourFifths:
    """Whether every impact ratio reaches 4/5. If not, `pair` has the higher group and the lower,
    and if that is undecided, `noise` has their bound's margin and its distance from 4/5."""

    verdict: Verdict
    pair: tuple[int, int] | None = None
    noise: tuple[float, float] = (0.0, 0.0)


def all_or_none(rates: Iterable[Number | None]) -> str | None:
    """Who is selected, if every defined share of selected rows is 0, or every one is 1."""
    found = set(rates) - {None}
    return "Nobody" if found == {0} else "Everybody" if found == {1} else None


def favourable(
    selected: Mapping[str, Measure], adverse: bool | None, reference: str | None = None
) -> Contrast:
    """Each group's share of good news, from its selection rate."""
    rates = [rate.opposite if adverse else rate for rate in selected.values()]
    return Contrast(
        "favourable_rate" if adverse else "selection_rate", [*selected], rates, reference
    )


def four_fifths(rates: Contrast, design: Design) -> FourFifths:
    """Fails if some ratio is surely under 4/5, and holds once every one is shown to reach it."""
    if pair := rates.unequal_pair(design, Fraction(0), FOUR_FIFTHS):
        return FourFifths("fails", pair)
    if isinstance(design, Population):
        return FourFifths("holds")
    pairs = possibly_above(rates.means, design.alpha / 2, float(FOUR_FIFTHS))
    worst = int((pairs.difference + pairs.margin).argmax())
    difference, margin = float(pairs.difference[worst]), float(pairs.margin[worst])
    if difference + margin <= 0:
        return FourFifths("holds")
    pair = int(pairs.first[worst]), int(pairs.second[worst])
    return FourFifths("undecided", pair, (margin, abs(difference)))


def impact_ratios(rates: Contrast, design: Design) -> dict[str, Estimate]:
    """Each rate over the reference's, or else the highest. Exactly: 0.6 over 0.75 is 0.8."""
    shares = [Fraction(rate.numerator) / Fraction(rate.denominator) for rate in rates.measures]
    if len(shares) < 2:
        return dict.fromkeys(rates.names, undefined("there is no other group to compare with"))
    own = None if rates.reference is None else rates.names.index(rates.reference)
    benchmark = max(shares) if own is None else shares[own]
    if benchmark == 0:
        who = "nobody" if rates.figure == "selection_rate" else "everybody"
        where = "any group" if own is None else "the reference group"
        return dict.fromkeys(rates.names, undefined(f"{who} in {where} is selected"))
    intervals: list[tuple[float, float] | None] = [None] * len(shares)
    if not isinstance(design, Population):
        low, high = (
            ratio_bounds(rates.means, design.alpha)
            if own is None
            else ratio_bounds_against(rates.means, own, design.alpha)
        )
        intervals = list(zip(low, high, strict=True))
    return {
        name: estimate(share / benchmark, interval)
        for name, share, interval in zip(rates.names, shares, intervals, strict=True)
    }


def direction_doubt(title: str, selected: Mapping[str, Measure], design: Design) -> Doubt | None:
    """A doubt, if the four-fifths verdict depends on whether being selected is good news."""
    taken, other = (favourable(selected, adverse) for adverse in (False, True))
    if len(selected) < 2 or all_or_none(taken.values):
        return None
    ours, theirs = (four_fifths(rates, design).verdict for rates in (taken, other))
    is_only_noise = min(taken.values) >= FOUR_FIFTHS * max(taken.values) and theirs == "holds"
    if ours == theirs or is_only_noise:
        return None
    return Doubt(
        "direction",
        f"Is being selected good news or bad? That changes the four-fifths verdict by "
        f"{words.quoted(title)}. It is taken as good, so the lowest impact ratio is "
        f"{_lowest(taken)}. If it is bad, as a decline or a flag is, the lowest is "
        f"{_lowest(other)}. Give --adverse for bad news, or --no-adverse for good.",
    )


def reference_doubt(rates: Contrast, design: Design) -> Doubt | None:
    """A doubt, if the reference's own rate is so low that ratios to it hide a failure."""
    if rates.reference is None or len(rates.names) < 2:
        return None
    own = rates.values[rates.names.index(rates.reference)]
    if min(rates.values) < FOUR_FIFTHS * own or four_fifths(rates, design).verdict != "fails":
        return None
    return Doubt(
        "reference",
        f"No impact ratio is under 4/5 of the --reference {words.quoted(rates.reference)}, but "
        f"against the highest group the lowest is {_lowest(rates)}. Drop --reference for those.",
    )


def _lowest(rates: Contrast) -> str:
    lowest = min(rates.values)
    name = rates.names[rates.values.index(lowest)]
    return f"{words.impact_ratio(lowest / max(rates.values))}, for {words.quoted(name)}"
