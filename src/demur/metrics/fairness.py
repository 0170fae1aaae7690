"""Verdicts on the claims that a figure is equal across groups."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from demur import words
from demur.core.arithmetic import Number
from demur.core.estimate import Estimate, estimate, undefined
from demur.metrics.contrast import Contrast
from demur.metrics.differences import (
    equality_p_value,
    possibly_above,
    surely_above,
)
from demur.metrics.impact import FourFifths, all_or_none, favourable, four_fifths
from demur.metrics.measure import Measure
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population, Sample
from demur.metrics.verdicts import Finding, rows_to_decide, undecided_summary, would_settle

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
    "favourable_rate": "share not selected (the good outcome)",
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


def judge_parity(
    claim: str,
    groups: Mapping[str, Mapping[str, Measure]],
    rows: int,
    settings: Settings,
    reference: str | None = None,
) -> Finding:
    """Judges a claim that some figures are equal across groups.

    The gap is the largest difference between two groups, in any of the claim's figures.
    Demographic parity must also meet the four-fifths rule.
    """
    tolerance, design = settings.tolerance[claim], settings.design
    is_parity = claim == "demographic_parity"
    everything = [Contrast.of(figure, groups, reference) for figure in PARITY_CLAIMS[claim]]
    if is_parity:
        selected = {name: measures["selection_rate"] for name, measures in groups.items()}
        everything = [favourable(selected, settings.adverse, reference)]
    contrasts = [contrast for contrast in everything if len(contrast.names) > 1]
    obstacle = _obstacle(everything, groups)
    if not contrasts:
        gap = undefined("fewer than two groups have this figure")
        return Finding("undecided", gap, obstacle or "", float(tolerance))

    finding = _measured(contrasts, tolerance, design)
    by_gap = sorted(contrasts, key=lambda contrast: contrast.gap, reverse=True)
    unequal = [
        (c, pair) for c in by_gap if (pair := c.unequal_pair(design, tolerance, family=len(by_gap)))
    ]
    if unequal:
        return _failed(finding, *max(unequal, key=lambda found: _difference(*found)))
    ratios = four_fifths(contrasts[0], design) if is_parity else FourFifths("holds")
    if ratios.pair and ratios.verdict == "fails":
        return _failed(finding, contrasts[0], ratios.pair)
    if obstacle:
        return replace(finding, verdict="undecided", summary=obstacle)

    subject = " and the ".join(_NOUNS[contrast.figure] for contrast in everything)
    if isinstance(design, Sample) and (finding.gap.high or 0) > tolerance:
        needed = _rows_needed(contrasts, rows, float(tolerance), design.alpha)
        finding = replace(finding, verdict="undecided", rows_needed=needed)
        small = _smallest(contrasts, design, tolerance)
        too_few = f"compare the {subject}{f' of {words.listed(small, 3)}' if small else ''}"
        summary = undecided_summary(
            finding, rows, design, f"A difference in the {subject}", too_few
        )
        return replace(finding, summary=summary)
    if ratios.pair:
        finding = replace(finding, rows_needed=rows_to_decide(rows, *ratios.noise))
        return _unsure_ratio(finding, contrasts[0], ratios.pair, rows, design)
    return replace(finding, summary=_agreement(subject, finding.gap, tolerance))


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
            if not groups[lacking[0]]["base_rate"].is_defined:
                reason = "no labels"
            return f"The {noun} is undefined for {words.listed(lacking, 3)} ({reason})."
    if (who := _all_or_none(contrasts, groups)) is not None:
        return (
            f"{who} is selected, so the groups are equal by default. That shows nothing of the "
            "model. Check --threshold."
        )
    return None


def _all_or_none(
    contrasts: list[Contrast], groups: Mapping[str, Mapping[str, Measure]]
) -> str | None:
    """Who is selected, if that alone makes a claim about the decision's rates true."""
    # Rows with no label count in the selection rate, but in neither of the other two.
    shown_by = {
        "selection_rate": ("selection_rate",),
        "favourable_rate": ("selection_rate",),
        "tpr": ("tpr", "fpr"),
    }
    rates = (Contrast.of(name, groups) for name in shown_by.get(contrasts[0].figure, ()))
    return all_or_none(value for contrast in rates for value in contrast.values)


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
    if contrast.figure in ("selection_rate", "favourable_rate"):
        summary += f", a ratio of {words.number(lower / higher, places=2)}"
    witness = {"figure": contrast.figure, "groups": names, "values": [float(higher), float(lower)]}
    return replace(finding, verdict="fails", summary=f"{summary}.", witness=witness)


def _agreement(subject: str, gap: Estimate, tolerance: Fraction) -> str:
    """The sentence of a claim that holds."""
    if gap.exact == 0:
        return f"The groups are exactly equal in the {subject}."
    size = str(gap) if gap.high is None else f"at most {words.number(gap.high)}"
    return f"The groups differ by {size} in the {subject} (tolerance {words.setting(tolerance)})."


def _unsure_ratio(
    finding: Finding, rates: Contrast, pair: tuple[int, int], rows: int, design: Design
) -> Finding:
    """The finding as undecided, because a pair's ratio may be under four fifths."""
    clause = would_settle(finding.rows_needed, rows, design.scarce)
    ending = f"; {clause}" if clause else ""
    higher, lower = (
        f"{words.percent(rates.values[place])} for {words.quoted(rates.names[place])}"
        for place in pair
    )
    few = "are selected" if rates.figure == "selection_rate" else "get it"
    summary = (
        f"The {_NOUNS[rates.figure]} is {higher} and {lower}, and too few {few} to tell whether "
        f"their ratio reaches 4/5{ending}."
    )
    return replace(finding, verdict="undecided", summary=summary)


def _smallest(contrasts: list[Contrast], design: Sample, tolerance: Fraction) -> list[str]:
    """The groups whose own margin passes the tolerance, the widest first, unless all do."""
    margins: dict[str, float] = {}
    for contrast in contrasts:
        widths = contrast.means.high(design.alpha / 2) - contrast.means.low(design.alpha / 2)
        for name, width in zip(contrast.names, widths.tolist(), strict=True):
            margins[name] = max(margins.get(name, 0.0), width / 2)
    wide = [name for name, margin in margins.items() if margin > float(tolerance)]
    return sorted(wide, key=lambda name: -margins[name]) if len(wide) < len(margins) else []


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
