"""Intervals that allow for the heaviest row that could have counted against them."""

import numpy as np
import pytest
from scipy import stats

import demur
from demur.metrics.intervals import WeightedRate

# Every flagged item was reviewed, and one in fifty of the rest, among which no miss was drawn.
REVIEW = {"label": [1, 0, 0], "weight": [1, 1, 50], "count": [132, 296, 191]}


@pytest.mark.parametrize("output", [{"prediction": [1, 1, 0]}, {"score": [0.9, 0.6, 0.01]}])
def test_a_review_sample_with_no_miss_does_not_show_a_high_recall(output):
    audit = demur.audit(**REVIEW, **output, require=["tpr>=0.95", "fnr<0.05"])
    assert audit.overall.tpr.low == pytest.approx(132 / (132 + 3.69 * 50), abs=0.005)
    assert {each.verdict for each in audit.requirements} == {"undecided"}


def test_nor_a_high_auc_or_mean_score_of_positives():
    overall = demur.audit(**REVIEW, score=[0.9, 0.6, 0.01]).overall
    assert overall.auc.low < 0.6
    assert overall.mean_score_positive.low < 0.6


def test_the_heaviest_row_is_not_lost_among_many_light_ones(tmp_path):
    rows = {
        "label": [1, 0, 0],
        "prediction": [1, 0, 0],
        "weight": [1, 1, 50],
        "count": [132, 90_000, 9],
    }
    demur.tally(**rows, out=tmp_path / "t.tally")
    assert demur.audit(tmp_path / "t.tally").overall.tpr.low == pytest.approx(0.414, abs=0.001)


def test_a_group_with_no_unselected_row_drawn_allows_for_the_others_weights():
    rows = {name: [*values, values[0]] for name, values in REVIEW.items()}
    audit = demur.audit(**rows, prediction=[1, 1, 0, 1], by=[*"aaab"])
    assert audit.groups["group"]["b"].tpr.low < 0.5


@pytest.mark.parametrize(("hits", "rows"), [(0, 9), (3, 9), (9, 9), (40, 5000)])
def test_equal_weights_give_clopper_and_pearsons_interval(hits, rows):
    rate = WeightedRate(7 * hits, 7 * (rows - hits), 49 * hits, 49 * (rows - hits), 7, 7)
    test = stats.binomtest(hits, rows, 0.3, alternative="greater")
    assert rate.interval(0.05) == pytest.approx(tuple(stats.binomtest(hits, rows).proportion_ci()))
    assert rate.p_value_above(0.3) == pytest.approx(test.pvalue)


def test_the_bound_is_the_quantile_of_the_two_gamma_sums():
    random = np.random.default_rng(0)
    hits, misses = random.gamma(132, 1, 10**6), 50 * random.gamma(2 + 1, 1, 10**6)
    rate = WeightedRate(132, 100, 132, 5000, 1, 50)
    assert rate.low(0.025) == pytest.approx(np.quantile(hits / (hits + misses), 0.025), abs=0.002)
