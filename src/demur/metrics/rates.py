"""Rates of the decision, and mean scores. A rate is its hits against its misses."""

from demur.core.arithmetic import count_below, total
from demur.core.histogram import Histogram
from demur.metrics.measure import Mass, Measure, average, rate
from demur.metrics.settings import Settings

NO_POSITIVES = "no positives in this group"
NO_NEGATIVES = "no negatives in this group"
NOBODY_SELECTED = "nobody in this group is selected"
EVERYBODY_SELECTED = "everybody in this group is selected"


def first_selected(histogram: Histogram, settings: Settings) -> int:
    """The position of the lowest score that reaches the threshold. A tie is selected."""
    return count_below(histogram.score, settings.cutpoints.threshold, settings.precision)


def decision_rates(histogram: Histogram, settings: Settings) -> dict[str, Measure]:
    cut = first_selected(histogram, settings)
    tn, fn = (Mass.of(histogram, outcome, slice(cut)) for outcome in (0, 1))
    fp, tp = (Mass.of(histogram, outcome, slice(cut, None)) for outcome in (0, 1))
    rates = {"selection_rate": rate(tp + fp, tn + fn)}
    if not settings.labelled:
        return rates
    return rates | {
        "base_rate": rate(tp + fn, tn + fp),
        "accuracy": rate(tp + tn, fp + fn),
        "tpr": rate(tp, fn, NO_POSITIVES),
        "fpr": rate(fp, tn, NO_NEGATIVES),
        "fnr": rate(fn, tp, NO_POSITIVES),
        "ppv": rate(tp, fp, NOBODY_SELECTED),
        "npv": rate(tn, fn, EVERYBODY_SELECTED),
    }


def outcome_rate(histogram: Histogram, scores: slice = slice(None)) -> Measure:
    """The share of positives among the rows at some scores."""
    return rate(Mass.of(histogram, 1, scores), Mass.of(histogram, 0, scores), "no rows here")


def mean_score(histogram: Histogram) -> Measure:
    summed = total(histogram.expected)
    return average(summed, histogram.mean_score, histogram.weight, histogram.weight_squares)


def mean_score_given(histogram: Histogram, outcome: int) -> Measure:
    mass = histogram.mass[outcome]
    squares = mass if histogram.squares is histogram.mass else histogram.squares[outcome]
    reason = NO_POSITIVES if outcome else NO_NEGATIVES
    return average(
        total(histogram.score_mass[outcome]), histogram.mean_score, mass, squares, reason
    )
