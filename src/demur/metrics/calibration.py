"""The verdict on whether outcomes happen as often as the scores say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from demur import words
from demur.core.arithmetic import Number, running_total, total
from demur.core.estimate import Estimate, best_value, estimate, infinite, undefined
from demur.core.histogram import Histogram
from demur.metrics.calibration_null import range_p_value
from demur.metrics.gross_errors import gross_error_tests, grossly_off
from demur.metrics.intervals import Effect, Mean, normal_quantile, sum_margin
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


def judge_calibration(
    histogram: Histogram, settings: Settings, tolerance: Fraction, family: int = 1
) -> CalibrationTest:
    """Judges whether outcomes happen as often as the scores say.

    The gap is the largest |E[(Y − S) · 1{S in I}]| over score ranges I, over min(π, 1 − π): the
    Kuiper statistic of the cumulative residuals (Arrieta-Ibarra and others, 2022), made relative
    to the rarer outcome. `family` is the number of slices that share one chance of a false `fails`.
    """
    path, design = running_total(histogram.positive - histogram.expected), settings.design
    start, stop = sorted((int(path.argmin()), int(path.argmax())))
    excess, worst = path[stop] - path[start], slice(start, stop)
    if isinstance(design, Population):
        return _judge_population(histogram, settings, tolerance, excess, worst)

    effect = design.residual_effect(histogram)
    gap = _sample_gap(histogram, design, abs(excess), family, effect)
    range_p = min(
        family * range_p_value(histogram, design, excess, effect) / (1 - _GROSS_SHARE), 1.0
    )
    gross, suspect = gross_error_tests(histogram, design)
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
    needed = _rows_needed(histogram, design, gap, float(tolerance), family, effect)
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


def _sample_gap(
    histogram: Histogram, design: Sample, excess: float, family: int, effect: Effect
) -> Estimate:
    """The gap with its interval.

    The true gap is reached on one fixed range, so its upper bound needs no allowance for the
    search; the lower bound does. Both use the observed residuals, not the null's variance.
    """
    share, scale = _scale(histogram)
    weight = float(histogram.total_weight)
    if not scale > 1e-300:
        # Scores this close to 0 are lost in rounding, and so is an excess of their size.
        return _unscalable(excess if excess > 1e-200 * weight else 0.0)
    variance = max(float(total(design.residual_variances(histogram, histogram.mean_score))), 0.0)
    alpha, unit = design.alpha, design.heaviest(histogram)
    above, below = (
        float(effect.at(tail)) * sum_margin(variance / float(effect.at(tail)), unit, tail)
        for tail in (alpha / 2, alpha / 2 / family / _RANGE_TAIL_FACTOR)
    )

    base_rate = outcome_rate(histogram, design).mean
    if base_rate is None or share != histogram.base_rate:
        base_rate = Mean(share, share * (1 - share), design.effective_rows(histogram))
        base_rate = base_rate.inflated(effect.factor)
    least, most = base_rate.interval(alpha)
    smallest, largest = min(least, 1 - most), min(most, 1 - least, 0.5)
    high = (excess + above) / weight / smallest if smallest > 1e-12 else math.inf
    return estimate(excess / weight / scale, (max(excess - below, 0) / weight / largest, high))


def _rows_needed(
    histogram: Histogram,
    design: Sample,
    gap: Estimate,
    tolerance: float,
    family: int,
    effect: Effect,
) -> int | None:
    """Rows to show what lies beyond noise in this gap, or to show that it is small."""
    if gap.value is None:
        return None
    share, scale = _scale(histogram)
    score, alpha = histogram.mean_score, design.alpha
    variance = max(
        total(design.residual_variances(histogram, score)),
        total(design.null_variances(histogram, score)),
    )
    error = math.sqrt(variance * effect.factor) / float(histogram.total_weight * scale)
    beyond_noise = max(gap.value - _MEAN_BROWNIAN_RANGE * error, 0.0)
    if beyond_noise > tolerance and share == histogram.base_rate:
        critical = normal_quantile(alpha / family / _RANGE_TAIL_FACTOR)
        return rows_to_decide(histogram.rows, critical * error, beyond_noise)
    margin = (_MEAN_BROWNIAN_RANGE + normal_quantile(alpha / 2)) * error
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
