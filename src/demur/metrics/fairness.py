"""Verdicts on the claims that a figure is equal across groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from demur import words
from demur.core.arithmetic import Number
from demur.core.estimate import Estimate, estimate, undefined
from demur.metrics.differences import (
    equality_p_value,
    possibly_above,
    ratio_bounds,
    surely_above,
)
from demur.metrics.intervals import Mean
from demur.metrics.measure import Measure
from demur.metrics.variance import Design, Population
from demur.metrics.verdicts import Finding, rows_to_decide, undecided_ending

FOUR_FIFTHS = Fraction(4, 5)
NOTHING_TO_COMPARE = "there is no other group to compare with"
PARITY_CLAIMS = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("tpr",),
    "equalized_odds": ("tpr", "fpr"),
    "predictive_parity": ("ppv",),
    "positive_balance": ("mean_score_positive",),
    "negative_balance": ("mean_score_negative",),
}
_NOUNS = {
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "ppv": "precision",
    "mean_score_positive": "mean score of positives",
    "mean_score_negative": "mean score of negatives",
}
_UNDEFINED_BY = {
    "tpr": "no positives",
    "fpr": "no negatives",
    "ppv": "nobody is selected",
    "mean_score_positive": "no positives",
    "mean_score_negative": "no negatives",
}
# A difference of two floats that equals the tolerance on paper must not exceed it.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Contrast:
    """One figure across the groups where it is defined."""

    figure: str
    names: Sequence[str]
    measures: Sequence[Measure]

    @classmethod
    def of(cls, figure: str, groups: Mapping[str, Mapping[str, Measure]]) -> "Contrast":
        names = [name for name, measures in groups.items() if measures[figure].is_defined]
        return cls(figure, names, [groups[name][figure] for name in names])

    @cached_property
    def values(self) -> list[Number]:
        return [measure.value for measure in self.measures]

    @cached_property
    def means(self) -> Mean:
        return Mean.stacked([measure.mean for measure in self.measures if measure.mean])

    @property
    def gap(self) -> Number:
        return max(self.values) - min(self.values)

    @property
    def ordered_pairs(self) -> int:
        return len(self.names) * (len(self.names) - 1)

    def unequal_pair(
        self, design: Design, beyond: Fraction, factor: Fraction = Fraction(1), family: int = 1
    ) -> tuple[int, int] | None:
        """The pair (higher, lower) with `factor × higher − lower` surely above zero, and
        estimated above `beyond`. In a sample, the one with the largest lower bound, where `family`
        figures share the chance of a false find."""
        if isinstance(design, Population):
            highest, lowest = max(self.values), min(self.values)
            if factor * highest - lowest > beyond:
                return self.values.index(highest), self.values.index(lowest)
            return None
        pairs = surely_above(self.means, design.alpha / family / self.ordered_pairs, float(factor))
        is_wide = pairs.difference > float(beyond) + _ROUNDING
        bound = np.where(is_wide, pairs.difference - pairs.margin, 0)
        best = int(bound.argmax())
        return (int(pairs.first[best]), int(pairs.second[best])) if bound[best] > 0 else None


def judge_parity(
    claim: str,
    groups: Mapping[str, Mapping[str, Measure]],
    rows: int,
    tolerance: Fraction,
    design: Design,
) -> Finding:
    """Judges a claim that some figures are equal across groups.

    The gap is the largest difference between two groups, in any of the claim's figures.
    Demographic parity also fails on the four-fifths rule (29 CFR 1607.4(D)).
    """
    figures = PARITY_CLAIMS[claim]
    everything = [Contrast.of(figure, groups) for figure in figures]
    contrasts = [contrast for contrast in everything if len(contrast.names) > 1]
    obstacle = _obstacle(everything, groups)
    if not contrasts:
        gap = undefined("fewer than two groups have this figure")
        return Finding("undecided", gap, obstacle or "", float(tolerance))

    finding = _measured(contrasts, tolerance, design)
    by_gap = sorted(contrasts, key=lambda contrast: contrast.gap, reverse=True)
    unequal = [
        (c, pair)
        for c in by_gap
        if (pair := c.unequal_pair(design, tolerance, family=len(contrasts)))
    ]
    if unequal:
        return _failed(finding, *max(unequal, key=lambda found: _difference(*found)))
    is_parity = claim == "demographic_parity"
    if is_parity and (pair := contrasts[0].unequal_pair(design, Fraction(0), FOUR_FIFTHS)):
        return _failed(finding, contrasts[0], pair)
    if obstacle:
        return replace(finding, verdict="undecided", summary=obstacle)

    subject = " and the ".join(_NOUNS[figure] for figure in figures)
    if isinstance(design, Population) or finding.gap.high is None:
        return replace(finding, summary=_agreement(subject, finding.gap, tolerance))
    if finding.gap.high > tolerance:
        needed = _rows_needed(contrasts, rows, float(tolerance), design.alpha)
        ending = undecided_ending(finding.gap, tolerance, needed)
        summary = f"Too few rows to compare the {subject}: {ending}"
        return replace(finding, verdict="undecided", summary=summary, rows_needed=needed)
    if is_parity and (doubt := _doubted_ratio(finding, contrasts[0], rows, design.alpha)):
        return doubt
    return replace(finding, summary=_agreement(subject, finding.gap, tolerance))


def impact_ratios(rates: Mapping[str, Measure], design: Design) -> dict[str, Estimate]:
    """Each selection rate over the highest, divided exactly: 60/100 over 75/100 is 0.8."""
    shares = {
        name: Fraction(measure.numerator) / Fraction(measure.denominator)
        for name, measure in rates.items()
    }
    if len(shares) < 2:
        return dict.fromkeys(rates, undefined(NOTHING_TO_COMPARE))
    highest = max(shares.values())
    if highest == 0:
        return dict.fromkeys(rates, undefined("nobody in any group is selected"))
    if isinstance(design, Population):
        return {name: estimate(share / highest) for name, share in shares.items()}
    low, high = ratio_bounds(Mean.stacked([m.mean for m in rates.values() if m.mean]), design.alpha)
    return {
        name: estimate(share / highest, (low[place], high[place]))
        for place, (name, share) in enumerate(shares.items())
    }


def _measured(contrasts: list[Contrast], tolerance: Fraction, design: Design) -> Finding:
    """A finding with the gap and its evidence, still to be given its verdict.

    The lower bound allows for the search over pairs; the upper one need not, because the true gap
    belongs to one fixed pair.
    """
    size = max(contrast.gap for contrast in contrasts)
    if isinstance(design, Population):
        return Finding("holds", estimate(size), "", float(tolerance))
    low, high, p_value, alpha = 0.0, 0.0, 1.0, design.alpha
    for contrast in contrasts:
        tests = len(contrasts) * contrast.ordered_pairs
        sure = surely_above(contrast.means, alpha / tests)
        possible = possibly_above(contrast.means, alpha / 2)
        low = max(low, float((sure.difference - sure.margin).max()))
        high = max(high, float((possible.difference + possible.margin).max()))
        p_value = min(p_value, tests * equality_p_value(contrast.means, alpha / tests))
    return Finding("holds", estimate(size, (low, min(high, 1.0))), "", float(tolerance), p_value)


def _obstacle(contrasts: list[Contrast], groups: Mapping[str, Mapping[str, Measure]]) -> str | None:
    """Why the claim cannot be shown to hold, however close the defined groups are."""
    if len(groups) < 2:
        return "There are fewer than two groups, so there is nothing to compare."
    for contrast in contrasts:
        lacking = [name for name in groups if not groups[name][contrast.figure].is_defined]
        if lacking:
            noun, reason = _NOUNS[contrast.figure], _UNDEFINED_BY[contrast.figure]
            return f"The {noun} is undefined for {words.listed(lacking, 3)} ({reason})."
    return None


def _difference(contrast: Contrast, pair: tuple[int, int]) -> Number:
    return contrast.values[pair[0]] - contrast.values[pair[1]]


def _failed(finding: Finding, contrast: Contrast, pair: tuple[int, int]) -> Finding:
    """The finding as a failure, shown by a `pair` of groups: the higher, then the lower."""
    names = [contrast.names[place] for place in pair]
    higher, lower = (contrast.values[place] for place in pair)
    summary = (
        f"The {_NOUNS[contrast.figure]} is {words.percent(higher)} for {words.quoted(names[0])} "
        f"but {words.percent(lower)} for {words.quoted(names[1])}"
    )
    if contrast.figure == "selection_rate":
        summary += f", a ratio of {words.number(lower / higher, places=2)}"
    witness = {"figure": contrast.figure, "groups": names, "values": [float(higher), float(lower)]}
    return replace(finding, verdict="fails", summary=f"{summary}.", witness=witness)


def _agreement(subject: str, gap: Estimate, tolerance: Fraction) -> str:
    """The sentence of a claim that holds."""
    if gap.exact == 0:
        return f"The groups are exactly equal in the {subject}."
    size = str(gap) if gap.high is None else f"at most {words.number(gap.high)}"
    return f"The groups differ by {size} in the {subject} (tolerance {words.setting(tolerance)})."


def _doubted_ratio(finding: Finding, rates: Contrast, rows: int, alpha: float) -> Finding | None:
    """An undecided finding, unless every impact ratio is shown to reach four fifths."""
    pairs = possibly_above(rates.means, alpha / 2, float(FOUR_FIFTHS))
    worst = int((pairs.difference + pairs.margin).argmax())
    difference, margin = float(pairs.difference[worst]), float(pairs.margin[worst])
    if difference + margin <= 0:
        return None
    needed = rows_to_decide(rows, margin, abs(difference))
    ending = f"; about {needed:,} rows would settle it" if needed else ""
    higher, lower = (
        f"{words.percent(rates.values[place])} for {words.quoted(rates.names[place])}"
        for place in (pairs.first[worst], pairs.second[worst])
    )
    summary = (
        f"The selection rate is {higher} and {lower}, and too few are selected to tell whether "
        f"their ratio reaches 4/5{ending}."
    )
    return replace(finding, verdict="undecided", summary=summary, rows_needed=needed)


def _rows_needed(
    contrasts: list[Contrast], rows: int, tolerance: float, alpha: float
) -> int | None:
    """Rows to bound every difference, or to confirm a wide one. A difference that is not
    significant is taken to be noise, which the larger sample will have its own share of."""
    stretch = []
    for contrast in contrasts:
        sure = surely_above(contrast.means, alpha / len(contrasts) / contrast.ordered_pairs)
        possible = possibly_above(contrast.means, alpha / 2)
        real = np.where(sure.difference > sure.margin, sure.difference, 0).max()
        noise = float(sure.margin.max() + possible.margin.max())
        stretch.append(noise / max(tolerance - real, 1e-150))
    return rows_to_decide(rows, max(stretch), 1.0)
