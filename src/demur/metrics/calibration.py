"""The verdict on whether outcomes happen as often as the scores say."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from demur import words
from demur.core.arithmetic import Array, Number, running_total, total
from demur.core.estimate import Estimate, best_value, each_estimate, estimate, infinite, undefined
from demur.core.histogram import Histogram
from demur.core.stack import Stack
from demur.metrics.calibration_null import range_p_values
from demur.metrics.gross_errors import RangeTest, gross_error_tests, grossly_off
from demur.metrics.intervals import (
    Effect,
    Mean,
    Noise,
    intervals,
    normal_quantile,
    stacked,
    sum_margin,
)
from demur.metrics.rates import outcome_rate
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population, Sample
from demur.metrics.verdicts import Finding, rows_to_decide, undecided_summary

# The search for a gross error has a wide margin of its own, so it needs little of the 5%.
_GROSS_SHARE = 0.05
# Brownian motion's range passes x with chance at most this times a normal's tail beyond x.
_RANGE_TAIL_FACTOR = 8
_MAYBE_GROSS = (
    "That is more than chance, but the rows are too few to tell whether it passes the limit of "
    "0.10, or of a factor of two."
)
_GAP = "relative gap"
_MEAN_BROWNIAN_RANGE = math.sqrt(8 / math.pi)


@dataclass(frozen=True)
class OffRange:
    """A range of scores that is off: its `share` of the `whole`, what it said and what happened."""

    lowest: Number
    highest: Number
    share: Number
    said: Number
    happened: Number
    whole: Literal["rows", "weight", "mass"]
    is_binary: bool

    def clause(self, owner: Literal["the", "its"]) -> str:
        """The sentence that says so, without its capital."""
        low, high = words.number(self.lowest), words.number(self.highest)
        span = f"of {low}" if low == high else f"from {low} to {high}"
        noun, event = ("scores", "outcome rate") if self.is_binary else ("confidences", "accuracy")
        extent = "all" if self.share == 1 else words.percent(self.share)
        return (
            f"{noun} {span} ({extent} of {owner} {self.whole}) are too "
            f"{'high' if self.said > self.happened else 'low'}: they average "
            f"{words.percent(self.said)}, but the {event} there is {words.percent(self.happened)}."
        )


class CalibrationTest(NamedTuple):
    """A slice's finding, and any range of scores that keeps it from holding."""

    finding: Finding
    off: OffRange | None = None


class _Evidence(NamedTuple):
    """What a sample's verdict rests on. `error` is the standard error of Σ (Y − S), on the scale
    of the `gap`, which is reached on the `worst` range."""

    gap: Estimate
    error: float
    worst: slice
    range_p: float
    gross_tests: tuple[RangeTest, RangeTest]


def judge_calibration(
    stack: Stack, settings: Settings, tolerance: Fraction, family: int = 1
) -> list[CalibrationTest]:
    """Judges, for each slice, whether outcomes happen as often as the scores say.

    The gap is the largest |E[(Y − S) · 1{S in I}]| over score ranges I, over min(π, 1 − π): the
    Kuiper statistic of the cumulative residuals (Arrieta-Ibarra and others, 2022), made relative
    to the rarer outcome. `family` is the number of slices that share one chance of a false `fails`.
    """
    design, parts = settings.design, stack.sources
    widest = [_widest_range(own) for own in stack.runs.split(stack.positive - stack.expected)]
    if isinstance(design, Population):
        each = zip(parts, widest, strict=True)
        return [_judge_population(part, settings, tolerance, *own) for part, own in each]

    excess = np.array([own for own, _ in widest])
    effects = [design.residual_effect(part) for part in parts]
    gaps, errors = _sample_gaps(stack, design, abs(excess), family, effects)
    evidence = map(
        _Evidence,
        gaps,
        errors.tolist(),
        (scores for _, scores in widest),
        range_p_values(stack, design, excess, effects),
        gross_error_tests(stack, design),
    )
    return [
        _judge_sample(part, own, settings, tolerance, family)
        for part, own in zip(parts, evidence, strict=True)
    ]


def _widest_range(residuals: Array) -> tuple[Number, slice]:
    """The range of scores whose Σ (Y − S) is furthest from 0, after that sum."""
    path = running_total(residuals)
    start, stop = sorted((int(path.argmin()), int(path.argmax())))
    return path[stop] - path[start], slice(start, stop)


def _judge_sample(
    histogram: Histogram, evidence: _Evidence, settings: Settings, tolerance: Fraction, family: int
) -> CalibrationTest:
    design, (gap, error, worst, range_p, (gross, suspect)) = settings.design, evidence
    assert isinstance(design, Sample)
    range_p = min(family * range_p / (1 - _GROSS_SHARE), 1.0)
    gross_p = min(family * gross.p_value / _GROSS_SHARE, 1.0)
    finding = Finding("holds", gap, "", float(tolerance), min(range_p, gross_p))

    is_wide = gap.infinite or best_value(gap) > tolerance
    if range_p < design.alpha and is_wide:
        return _failed(finding, histogram, settings, worst)
    if gross.scores is not None and gross_p < design.alpha:
        return _failed(finding, histogram, settings, gross.scores)
    if gap.high is not None and gap.high <= tolerance:
        if suspect.scores is not None and family * suspect.p_value < design.alpha:
            off = _off_range(histogram, settings, suspect.scores)
            summary = f"{off.clause('the').capitalize()} {_MAYBE_GROSS}"
            return CalibrationTest(replace(finding, verdict="undecided", summary=summary), off)
        bound = f"at most {words.number(gap.high)} (tolerance {words.setting(tolerance)})"
        summary = f"{_agreement(settings)}: the {_GAP} is {bound}."
        return CalibrationTest(replace(finding, summary=summary))
    needed = _rows_needed(histogram, design, gap, float(tolerance), family, error)
    finding = replace(finding, verdict="undecided", rows_needed=needed)
    summary = undecided_summary(finding, histogram.rows, design, "The scores' error", "tell", _GAP)
    return CalibrationTest(replace(finding, summary=summary))


def judge_within_groups(
    tests: Mapping[str, CalibrationTest],
    group_rows: Mapping[str, int],
    tolerance: Fraction,
    design: Design,
) -> Finding:
    """Judges the worst group's calibration, from tests that already allow for their number."""
    findings = {name: test.finding for name, test in tests.items()}
    gap = _worst_gap([finding.gap for finding in findings.values()])
    p_values = [f.p_value for f in findings.values() if f.p_value is not None]
    result = Finding("holds", gap, "", float(tolerance), min(p_values, default=None))
    off = {name: test.off for name, test in tests.items() if test.off}
    failing = [name for name in off if findings[name].verdict == "fails"]
    open_groups = [name for name, f in findings.items() if f.verdict == "undecided"]

    if failing:
        name = max(failing, key=lambda group: _size_of(findings[group].gap))
        others = f" ({len(failing)} of {len(findings)} groups fail)" if len(failing) > 1 else ""
        summary = f"In {words.quoted(name)}{others}, {off[name].clause('its')}"
        witness = {"groups": [name], **(findings[name].witness or {})}
        return replace(result, verdict="fails", summary=summary, witness=witness)
    if off:
        name = next(iter(off))
        summary = f"In {words.quoted(name)}, {off[name].clause('its')} {_MAYBE_GROSS}"
        return replace(result, verdict="undecided", summary=summary)
    if open_groups:
        factors = [
            (findings[g].rows_needed or math.inf) / max(group_rows[g], 1) for g in open_groups
        ]
        rows, too_few = sum(group_rows.values()), f"tell in {words.listed(open_groups, 3)}"
        needed = rows_to_decide(rows, math.sqrt(max(factors)), 1.0)
        result = replace(result, verdict="undecided", rows_needed=needed)
        subject = "The scores' error in some group"
        return replace(
            result, summary=undecided_summary(result, rows, design, subject, too_few, _GAP)
        )
    bound = best_value(gap) if gap.high is None else gap.high
    size = f": no {_GAP} is above {words.number(bound)}" if bound > 0 else ""
    return replace(result, summary=f"The scores are calibrated in every group{size}.")


def _scale(histogram: Histogram) -> tuple[Number, Number]:
    """The base rate π, and min(π, 1 − π). If only one outcome occurs, π is the mean score."""
    share = histogram.base_rate
    if share in (0, 1):
        share = total(histogram.expected) / histogram.total_weight
    return share, min(share, 1 - share)


def _unscalable(excess: Number) -> Estimate:
    if excess > 0:
        return infinite("every prediction is certain and wrong")
    return undefined("every score is certain, and only one outcome occurs")


def _judge_population(
    histogram: Histogram, settings: Settings, tolerance: Fraction, excess: Number, worst: slice
) -> CalibrationTest:
    """The same verdict with no noise to allow for. `excess` is Σ (Y − S) over the `worst` range."""
    _, scale = _scale(histogram)
    size = max(excess, -excess) / histogram.total_weight
    gap = estimate(size / scale) if size < 10**300 * scale else _unscalable(size)
    finding = Finding("holds", gap, "", float(tolerance))
    if size > tolerance * scale:
        return _failed(finding, histogram, settings, worst)
    if (gross := grossly_off(histogram)) is not None:
        return _failed(finding, histogram, settings, gross)
    ending = ", exactly, at every score"
    if size > 0:
        ending = f": the {_GAP} is {gap} (tolerance {words.setting(tolerance)})"
    return CalibrationTest(replace(finding, summary=f"{_agreement(settings)}{ending}."))


def _sample_gaps(
    stack: Stack, design: Sample, excess: Array, family: int, effects: Sequence[Effect]
) -> tuple[list[Estimate], Array]:
    """Each slice's gap with its interval, and the standard error of Σ (Y − S) on its scale.

    The true gap is reached on one fixed range, so its upper bound needs no allowance for the
    search; the lower bound does. Both use the observed residuals, not the null's variance.
    """
    (share, scale), weight = stack.each(_scale).T, stack.total_weight
    # Scores this close to 0 are lost in rounding, and so is an excess of their size.
    has_scale, effect = scale > 1e-300, stacked(effects)
    share, scale = np.where(has_scale, [share, scale], 0.5)
    variance = np.maximum(stack.runs.sums(design.residual_variances(stack, stack.mean_score)), 0)
    alpha, unit = design.alpha, stack.each(design.heaviest)
    above, below = (
        effect.at(tail) * sum_margin(variance / effect.at(tail), unit, tail)
        for tail in (alpha / 2, alpha / 2 / family / _RANGE_TAIL_FACTOR)
    )

    def base_rate(part: Histogram, own: float, factor: float) -> Noise:
        if own == part.base_rate and (mean := outcome_rate(part, design).mean):
            return mean
        return Mean(own, own * (1 - own), design.effective_rows(part)).inflated(factor)

    least, most = intervals([*map(base_rate, stack.sources, share.tolist(), effect.factor)], alpha)
    smallest, largest = np.minimum(least, 1 - most), np.minimum(np.minimum(most, 1 - least), 0.5)
    high = np.where(smallest > 1e-12, (excess + above) / weight / smallest.clip(1e-12), np.inf)
    low = np.maximum(excess - below, 0) / weight / largest
    gaps = each_estimate(excess / weight / scale, (low, high))
    for place in np.flatnonzero(~has_scale):
        gaps[place] = _unscalable(excess[place] if excess[place] > 1e-200 * weight[place] else 0.0)
    variance = np.maximum(variance, stack.runs.sums(design.null_variances(stack, stack.mean_score)))
    return gaps, np.sqrt(variance * effect.factor) / (weight * scale)


def _rows_needed(
    histogram: Histogram, design: Sample, gap: Estimate, tolerance: float, family: int, error: float
) -> int | None:
    """Rows to show what lies beyond noise in this gap, or to show that it is small."""
    if gap.value is None:
        return None
    beyond_noise = max(gap.value - _MEAN_BROWNIAN_RANGE * error, 0.0)
    if beyond_noise > tolerance and _scale(histogram)[0] == histogram.base_rate:
        critical = normal_quantile(design.alpha / family / _RANGE_TAIL_FACTOR)
        return rows_to_decide(histogram.rows, critical * error, beyond_noise)
    margin = (_MEAN_BROWNIAN_RANGE + normal_quantile(design.alpha / 2)) * error
    return rows_to_decide(histogram.rows, margin, max(tolerance - beyond_noise, tolerance / 2))


def _off_range(histogram: Histogram, settings: Settings, scores: slice) -> OffRange:
    weight, design = total(histogram.weight[scores]), settings.design
    whole: Literal["rows", "weight", "mass"] = "mass"
    if isinstance(design, Sample):
        whole = "weight" if design.has_uneven_weights(histogram) else "rows"
    lowest, highest = histogram.score[scores][[0, -1]]
    share = weight / histogram.total_weight
    said = total(histogram.expected[scores]) / weight
    happened = min(max(total(histogram.positive[scores]), 0 * weight), weight) / weight
    return OffRange(lowest, highest, share, said, happened, whole, settings.kind.is_binary)


def _failed(
    finding: Finding, histogram: Histogram, settings: Settings, scores: slice
) -> CalibrationTest:
    """The finding as a failure, shown by a range of `scores`."""
    off = _off_range(histogram, settings, scores)
    witness = {
        "score_low": float(off.lowest),
        "score_high": float(off.highest),
        "share": float(off.share),
        "mean_score": float(off.said),
        "outcome_rate": float(off.happened),
    }
    summary = off.clause("the").capitalize()
    return CalibrationTest(replace(finding, verdict="fails", summary=summary, witness=witness), off)


def _agreement(settings: Settings) -> str:
    if settings.kind.is_binary:
        return "Outcomes happen as often as the scores say"
    return "The top label is right as often as its confidence says"


def _size_of(gap: Estimate) -> Number:
    if gap.value is None:
        return math.inf if gap.infinite else -1.0
    return best_value(gap)


def _worst_gap(gaps: list[Estimate]) -> Estimate:
    """The largest gap, between the largest of the lower bounds and the largest of the upper."""
    worst = max(gaps, key=_size_of)
    if worst.value is None or worst.low is None:
        return worst
    low = max(gap.low or 0.0 for gap in gaps)
    high = max(np.inf if gap.high is None else gap.high for gap in gaps)
    return estimate(worst.value, (low, high))
