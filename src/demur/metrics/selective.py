"""What abstaining at a reject cost answers, gets wrong and costs."""

import numpy as np

from demur.core.arithmetic import constant, count_below, count_up_to
from demur.core.histogram import Histogram
from demur.metrics.measure import Measure
from demur.metrics.rates import first_selected, mean_price
from demur.metrics.settings import Settings


def abstention(histogram: Histogram, settings: Settings) -> dict[str, Measure]:
    """Chow's rule (1970): a row is answered when its decision's reported error is at most the cost.

    That error is S for a negative decision and 1 − S for a positive one. The total cost is
    P(answered and wrong) + cost × P(not answered).
    """
    cost, design = settings.cutpoints.reject_cost, settings.design
    assert cost is not None
    cut = first_selected(histogram, settings)
    sure_negative = min(cut, count_up_to(histogram.score, cost, settings.precision))
    sure_positive = max(cut, count_below(histogram.score, 1 - cost, settings.precision))
    low, high = slice(sure_negative), slice(sure_positive, None)
    middle = slice(sure_negative, sure_positive)

    right = design.mass(histogram, 0, low) + design.mass(histogram, 1, high)
    wrong = design.mass(histogram, 1, low) + design.mass(histogram, 0, high)
    passed = design.mass(histogram, 0, middle) + design.mass(histogram, 1, middle)
    prices = np.array([constant(price, histogram.score) for price in (0, 1, cost)])
    return {
        "answer_rate": design.rate(right + wrong, passed),
        "answered_wrong": design.rate(wrong, right + passed),
        "selective_risk": design.rate(wrong, right, "nothing in this group is answered"),
        "total_cost": mean_price(prices, (right, wrong, passed), design),
    }
