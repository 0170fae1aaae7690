"""The gaps between groups behind each failed claim, against the reference group or the largest.

A verdict is about every pair of groups, and quotes the surest, often two small ones. A reader needs
the gap that concerns the most people. Nothing here passes a claim or fails one.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from demur import words
from demur.core.estimate import Estimate, best_value
from demur.core.groups import MISSING
from demur.metrics.grouping import intersection_title
from demur.metrics.impact import FOUR_FIFTHS
from demur.metrics.intervals import normal_quantile
from demur.metrics.results import Fairness, Results, Slice
from demur.report.blocks import Entry
from demur.report.sections.audit import shown_claims
from demur.report.sections.audit.terms import (
    Concern,
    counts_rows,
    mass,
    named,
    rate,
    roughly,
    selected,
    share_of_all,
)
from demur.report.wording import mass_text, shortened

_FIGURES = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("fnr",),
    "equalized_odds": ("fpr", "fnr"),
    "predictive_parity": ("ppv",),
    "positive_balance": ("mean_score_positive",),
    "negative_balance": ("mean_score_negative",),
}
_OF_WITNESS = {"tpr": "fnr", "favourable_rate": "selection_rate"}
_OF_THE_DECISION = ("selection_rate", "fpr", "fnr")


@dataclass(frozen=True)
class Gap:
    """One figure in the group that is `worse` off, and in one that is `better` off.

    `size` is the difference times the rate's denominator, in the group that is not the benchmark.
    """

    figure: str
    worse: str
    better: str
    size: float

    @property
    def pair(self) -> set[str]:
        return {self.worse, self.better}


@dataclass(frozen=True)
class Compared:
    """The groups of one column, or of the columns' intersection, with their claims."""

    audit: Results
    column: str
    slices: Mapping[str, Slice]
    claims: Fairness
    reference: str | None = None

    def rated(self, figure: str) -> dict[str, Estimate]:
        """The figure in each group that has it and is compared on it."""
        allowed = (None,) if figure == "selection_rate" else (None, "small")
        found = {n: getattr(p, figure) for n, p in self.slices.items() if p.excluded in allowed}
        return {name: each for name, each in found.items() if each and each.value is not None}

    def benchmark(self, figure: str) -> str | None:
        rated = self.rated(figure)
        if self.reference in rated:
            return self.reference
        return max(rated, key=lambda name: mass(self.slices[name]), default=None)

    def gaps(self, claim: str) -> list[Gap]:
        """If the claim fails, its sure gaps to the benchmark, or else its verdict's own pair."""
        finding = getattr(self.claims, claim)
        if finding is None or finding.verdict != "fails" or claim not in _FIGURES:
            return []
        found = [gap for name in _FIGURES[claim] for gap in self.sure(name, finding.tolerance)]
        if found or not finding.witness:
            return found
        figure = _OF_WITNESS.get(finding.witness["figure"], finding.witness["figure"])
        pair = finding.witness["groups"]
        if not self.rated(figure).keys() >= set(pair):
            return []
        return [self._gap(figure, *sorted(pair, key=lambda name: mass(self.slices[name])))]

    def sure(self, figure: str, tolerance: float) -> Iterator[Gap]:
        """The gaps to the benchmark that pass the tolerance, and MOVER's margin too.

        The margin is built from each group's own interval, stretched for the number of groups.
        """
        rated, benchmark = self.rated(figure), self.benchmark(figure)
        if benchmark is None or len(rated) < 2:
            return
        stretch, level = 0.0, self.audit.settings.confidence_level
        if level is not None:
            tail = float(1 - level) / 2
            stretch = normal_quantile(tail / (len(rated) - 1)) / normal_quantile(tail)
        for name in (name for name in rated if name != benchmark):
            low, high = sorted((rated[name], rated[benchmark]), key=_value)
            difference = _value(high) - _value(low)
            margin = math.hypot(_value(high) - (high.low or 0), (low.high or 1) - _value(low))
            gap = self._gap(figure, name, benchmark)
            is_wide = difference > tolerance or (
                figure == "selection_rate" and self.ratio(gap) < FOUR_FIFTHS
            )
            if is_wide and difference > stretch * margin:
                yield gap

    def figures(self, gap: Gap, figure: str = "") -> tuple[Estimate, Estimate]:
        """The gap's figure, or another, in the group that is worse off and in the other."""
        worse, better = (self.slices[name] for name in (gap.worse, gap.better))
        return getattr(worse, figure or gap.figure), getattr(better, figure or gap.figure)

    def ratio(self, gap: Gap) -> float:
        """The lower figure over the higher; for selection, of the shares with the good news."""
        values = [_value(figure) for figure in self.figures(gap)]
        if gap.figure == "selection_rate" and self.audit.settings.adverse:
            values = [1 - value for value in values]
        return min(values) / (max(values) or 1)

    def _gap(self, figure: str, name: str, benchmark: str) -> Gap:
        own, other = (getattr(self.slices[each], figure) for each in (name, benchmark))
        is_high_worse = figure in ("fpr", "fnr") or (
            figure not in ("ppv", "accuracy") and bool(self.audit.settings.adverse)
        )
        difference = _value(own) - _value(other)
        pair = (name, benchmark) if (difference > 0) == is_high_worse else (benchmark, name)
        return Gap(figure, *pair, abs(difference) * _base(self.slices[name], figure))


def compared(audit: Results) -> list[Compared]:
    """Each group column, and then their intersection. Rows with no group are left out."""
    references = audit.settings.reference or {}
    found = [
        Compared(
            audit,
            column,
            {name: part for name, part in groups.items() if name != MISSING},
            shown_claims(audit, audit.fairness.get(column)),
            references.get(column),
        )
        for column, groups in audit.groups.items()
    ]
    if audit.intersections:
        crossed = {
            intersection_title(tuple(part.groups.values())): part
            for part in audit.intersections
            if MISSING not in part.groups.values()
        }
        reference = intersection_title(tuple(references.get(c, "") for c in audit.groups))
        claims = shown_claims(audit, audit.intersection_fairness)
        found.append(Compared(audit, " & ".join(audit.groups), crossed, claims, reference))
    return found


def concerns(own: Compared) -> Iterator[Concern]:
    """At most two for the column: who gets the worse decisions, and whose are less often right."""
    found = list(dict.fromkeys(gap for claim in _FIGURES for gap in own.gaps(claim)))
    if not own.audit.settings.kind.is_binary:
        found = list(own.sure("accuracy", float(own.audit.settings.tolerance["equalized_odds"])))
    # Gaps in mean scores matter for the decisions that they lead to, so they give way to those.
    decided = [gap for gap in found if gap.figure in (*_OF_THE_DECISION, "accuracy")]
    scored = [gap for gap in found if gap.figure.startswith("mean_score")]
    for gaps in (decided or scored, [gap for gap in found if gap.figure == "ppv"]):
        if gaps:
            yield _concern(own, gaps)


def _concern(own: Compared, gaps: list[Gap]) -> Concern:
    """The pair with the largest gap, under its starkest figure.

    A model that leans against a group shows that in its selections and in both kinds of mistake.
    Those are one finding. The mistake that brings good news leads only if nothing else differs.
    """
    audit = own.audit
    welcome = {True: "fnr", False: "fpr", None: ""}[audit.settings.adverse]
    harms = [gap for gap in gaps if gap.figure != welcome] or gaps
    pair = max(harms, key=lambda gap: gap.size).pair
    gap = min((gap for gap in harms if gap.pair == pair), key=own.ratio)
    beside = [g.figure for g in gaps if g.pair == pair and g.figure != gap.figure]
    if gap.figure == "selection_rate" and gap.worse in own.rated("base_rate"):
        beside.append("base_rate")
    sentences = [_extent(own, gap)]
    sentences += [
        "{}: {} against {}.".format(caption(audit, name), *map(rate, own.figures(gap, name)))
        for name in beside
    ]
    others = sorted((g for g in gaps if g.figure == gap.figure and g != gap), key=lambda g: -g.size)
    if worse := [g.worse for g in others if g.better == gap.better]:
        sentences.append(f"The same goes for {words.listed(worse, 3)}.")
    if better := [g.better for g in others if g.worse == gap.worse]:
        sentences.append(f"There is such a gap to {words.listed(better, 3)} too.")
    verdict = "" if gap.figure == "accuracy" else "fails"
    entry = Entry(_headline(own, gap), " ".join(sentences), verdict)
    reach = share_of_all(audit, gap.size)
    return Concern(entry, reach, "gap", own.column, (gap.worse, gap.better), gap.figure)


def caption(audit: Results, figure: str) -> str:
    """A figure's name in the terms of the decision."""
    verb = selected(audit)
    return {
        "selection_rate": f"Share {verb}",
        "fpr": f"Wrongly {verb}",
        "fnr": "True cases missed",
        "ppv": f"True cases among those {verb}",
        "base_rate": "Share with the outcome",
        "accuracy": "Right answers",
        "mean_score_positive": "Mean score of true cases",
        "mean_score_negative": "Mean score of other cases",
    }[figure]


def _headline(own: Compared, gap: Gap) -> str:
    verb, is_adverse = selected(own.audit), own.audit.settings.adverse
    side = "higher" if is_adverse else "lower"
    clause = {
        "selection_rate": f"{{}} is {verb} {'more' if is_adverse else 'less'} often than {{}}",
        "fpr": f"{{}} is wrongly {verb} more often than {{}}",
        "fnr": "True cases are missed more often for {} than for {}",
        "ppv": f"Those {verb} are less often true cases for {{}} than for {{}}",
        "accuracy": "The model is right less often for {} than for {}",
        "mean_score_positive": f"True cases score {side} for {{}} than for {{}}",
        "mean_score_negative": f"Cases without the outcome score {side} for {{}} than for {{}}",
    }[gap.figure].format(*(named(own.column, name) for name in (gap.worse, gap.better)))
    return "{}: {} against {}".format(clause, *map(rate, own.figures(gap)))


def _extent(own: Compared, gap: Gap) -> str:
    """How many rows of the group that is worse off it comes to."""
    worse, better = own.figures(gap)
    noun, among = {
        "selection_rate": ("Selection", ""),
        "fpr": ("False positives", " without the outcome"),
        "fnr": ("False negatives", " with the outcome"),
        "ppv": ("Precision", f" {selected(own.audit)}"),
        "accuracy": ("Accuracy", ""),
    }.get(gap.figure, ("Mean scores", ""))
    text = f"{noun} by {shortened(own.column)}"
    if worse.denominator is not None and counts_rows(own.audit):
        excess = (_value(worse) - _value(better)) * float(worse.denominator)
        hits, whole = (mass_text(round(n or 0)) for n in (worse.numerator, worse.denominator))
        text += (
            f": {hits} of the {whole}{among}, {roughly(abs(excess))} "
            f"{'more' if excess > 0 else 'fewer'} than at the other group's rate"
        )
    if gap.figure == "selection_rate" and (ratio := own.ratio(gap)) < FOUR_FIFTHS:
        text += f". Their impact ratio, {min(ratio, 0.79):.2f}, is under four fifths"
    return f"{text}."


def _base(part: Slice, figure: str) -> float:
    """The mass of the rows that the figure is a mean of."""
    like = {"mean_score_positive": "fnr", "mean_score_negative": "fpr"}.get(figure, figure)
    return float(getattr(part, like).denominator or 0)


def _value(figure: Estimate) -> float:
    return float(best_value(figure))
