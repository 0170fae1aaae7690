"""What abstaining at a reject cost answers, gets wrong and costs."""

from fractions import Fraction

import numpy as np

from demur.core.arithmetic import constant, count_below, count_up_to, dot
from demur.core.histogram import Histogram
from demur.metrics.measure import Mass, Measure, average, rate
from demur.metrics.rates import first_selected
from demur.metrics.settings import Settings


def first_positive(histogram: Histogram, settings: Settings) -> int:
    """Where the decision turns positive. A top label is always put forward as right."""
    return first_selected(histogram, settings) if settings.kind.is_binary else 0


def abstention(histogram: Histogram, settings: Settings, cost: Fraction) -> dict[str, Measure]:
    """A row is answered when its decision's reported error is at most the cost.

    That error is S for a negative decision and 1 − S for a positive one.
    """
    cut = first_positive(histogram, settings)
    sure_negative = min(cut, count_up_to(histogram.score, cost, settings.precision))
    sure_positive = max(cut, count_below(histogram.score, 1 - cost, settings.precision))
    low, high = slice(sure_negative), slice(sure_positive, None)
    middle = slice(sure_negative, sure_positive)

    right = Mass.of(histogram, 0, low) + Mass.of(histogram, 1, high)
    wrong = Mass.of(histogram, 1, low) + Mass.of(histogram, 0, high)
    passed = Mass.of(histogram, 0, middle) + Mass.of(histogram, 1, middle)
    figures = {"answer_rate": rate(right + wrong, passed)}
    if not settings.labelled:
        return figures

    prices = np.array([constant(price, histogram.score) for price in (0, 1, cost)])
    mass = np.array([part.weight for part in (right, wrong, passed)])
    squares = np.array([part.squares for part in (right, wrong, passed)])
    return figures | {
        "answered_wrong": rate(wrong, right + passed),
        "selective_risk": rate(wrong, right, "nothing in this group is answered"),
        "total_cost": average(dot(prices, mass), prices, mass, squares),
    }
