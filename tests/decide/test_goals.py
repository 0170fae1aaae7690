"""Costs, recall and precision: worked cases, independent formulas, and refusals."""

import itertools
import re
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

import demur
from tests.helpers import calibrated

ROWS = calibrated(3000)


def fit(rows=ROWS, **options):
    return demur.fit(rows, **{"calibrator": "none", **options})


def decisions(policy, scores, **given):
    return policy.apply(score=scores, **given).decision.tolist()


def ranked(positives, negatives=50):
    """Positives whose k-th smallest score is (k + 100) / 1000, above all the negatives."""
    scores = [*(np.arange(negatives) / 1e5), *((np.arange(1, positives + 1) + 100) / 1000)]
    return {"y": [0] * negatives + [1] * positives, "p": scores}


def refusal(rows=ROWS, **options):
    with pytest.raises(demur.DemurError) as error:
        fit(rows, **options)
    return str(error.value)


def test_a_miss_that_costs_five_false_alarms_selects_from_one_sixth():
    policy = fit(cost_fp=1, cost_fn=5)
    assert policy.rule.select_from == 1 / 6
    assert decisions(policy, [0.1666, 1 / 6, 0.1667]) == [0, 1, 1]


def test_a_review_at_one_half_takes_the_rows_between_a_tenth_and_a_half():
    policy = fit(cost_fp=1, cost_fn=5, reject_cost=0.5)
    assert decisions(policy, [0.09, 0.1, 0.1001, 0.4999, 0.5]) == [0, 0, None, None, 1]
    assert decisions(policy, np.float32([0.1, 0.5])) == [0, 1]


@pytest.mark.parametrize("costs", [(1, 5, 0.5), (7, 3, 1.5), (2, 2, 1), (1, 4, 9), (3, 1, 0)])
def test_each_row_gets_the_cheapest_action_and_a_tie_answers(costs):
    fp, fn, reject = map(Fraction, costs)
    scores = [Fraction(k, 140) for k in range(141)]
    prices = ([((1 - p) * fp, 1), (p * fn, 0), (reject, None)] for p in scores)
    cheapest = [min(options, key=lambda option: option[0])[1] for options in prices]
    policy = fit(cost_fp=fp, cost_fn=fn, reject_cost=reject)
    assert decisions(policy, [float(p) for p in scores]) == cheapest


def test_the_report_prices_the_rows_before_and_after():
    figures = fit(cost_fp=2, cost_fn=8, reject_cost=1).report["overall"]
    y, p = ROWS["y"], ROWS["p"]
    before = np.where(p >= 0.5, 2 * (1 - y), 8 * y)
    after = np.select([p >= 0.5, p <= 1 / 8], [2 * (1 - y), 8 * y], 1)
    assert figures["before"]["expected_cost"]["value"] == pytest.approx(before.mean())
    assert figures["after"]["expected_cost"]["value"] == pytest.approx(after.mean())


@pytest.mark.parametrize(("positives", "k"), [(59, 1), (92, 1), (93, 2), (200, 5)])
def test_a_recall_of_95_percent_selects_from_the_kth_positive(positives, k):
    score = (k + 100) / 1000
    assert decisions(fit(ranked(positives), min_recall=0.95), [score - 1e-4, score]) == [0, 1]


def test_58_positives_are_too_few_and_the_offer_works():
    message = refusal(ranked(58), min_recall=0.95)
    assert "58 positives, where it takes 59 (about 110 rows" in message
    assert "--min-recall 0.949." in message
    assert fit(ranked(58), min_recall=0.949).guarantee.confidence == 0.95


@pytest.mark.parametrize(("recall", "level"), [(0.5, 0.9), (0.8, 0.99), (0.99, 0.8)])
def test_the_threshold_is_the_order_statistic_that_the_binomial_allows(recall, level):
    scores = np.sort(ROWS["p"][ROWS["y"] == 1])
    k = np.sum(binom.cdf(np.arange(len(scores)), len(scores), 1 - recall) <= 1 - level)
    rule = fit(min_recall=recall, confidence_level=level).rule
    assert scores[k - 2] < rule.select_from <= scores[k - 1]


def by_language(english, german):
    parts = ranked(english), ranked(german)
    languages = ["en"] * len(parts[0]["y"]) + ["de"] * len(parts[1]["y"])
    return {name: parts[0][name] + parts[1][name] for name in "yp"} | {"lang": languages}


def test_groups_share_the_chance_of_being_wrong():
    """At 2.5% each, 72 positives give k = 1, and 200 give k = 4."""
    policy = fit(by_language(200, 72), min_recall=0.95, per="lang")
    found = {band.group: band.select_from for band in policy.rule.bands}
    assert found == pytest.approx({("en",): 0.104, ("de",): 0.101}, abs=1e-6)
    message = refusal(by_language(200, 71), min_recall=0.95, per="lang")
    assert "'de' has 71 positives, where it takes 72" in message
    assert "'en'" not in message


@pytest.mark.parametrize("goal", [{"min_precision": 0.7}, {"max_error": 0.2}])
def test_each_of_three_groups_is_fitted_alone_at_a_third_of_the_chance(goal):
    together = fit(per="g", confidence_level=0.94, **goal).apply(ROWS).decision
    for name in "abc":
        alone = fit(where=f"g={name}", confidence_level=0.98, **goal).apply(ROWS).decision
        assert (alone == together)[ROWS["g"] == name].all()


def test_regions_share_the_chance_of_a_false_pass():
    """Each of the first 29 rows or more would pass alone at 5%, but not as one of several tries."""
    rows = {"y": [1] * 31 + [1, 1, 0] * 400, "p": np.linspace(1, 0, 1231)}
    assert binom.cdf(0, 29, 0.1) < 0.05
    assert "cannot be promised" in refusal(rows, min_precision=0.9)


def test_two_promises_share_it_too():
    rows = ranked(200)
    assert fit(rows, min_recall=0.95, min_precision=0.5).rule.clear_below < 0.104
    assert "takes 72" in refusal(ranked(71), min_recall=0.95, min_precision=0.5)


def test_the_selected_rows_pass_an_exact_test_of_their_precision():
    selected = np.array(decisions(fit(min_precision=0.7), ROWS["p"])) == 1
    alarms = np.sum(ROWS["y"][selected] == 0)
    assert 0.005 < binom.cdf(alarms, selected.sum(), 0.3) <= 0.05


def test_a_precision_out_of_reach_offers_the_best_and_counts_the_rows_needed():
    rows = {"y": [1] * 27 + [0] * 3 + [0] * 100, "p": [0.9] * 30 + [0.1] * 100}
    message = refusal(rows, min_precision=0.8)
    best = float(re.search(r"--min-precision (0\.\d+)", message)[1])
    assert fit(rows, min_precision=best).rule.min_precision == best < 0.8
    assert "cannot be promised" in refusal(rows, min_precision=best + 0.01)
    needed = int(re.search(r"takes about (\d+) rows with \d+ positives", message)[1])
    times = -(-needed // 130)
    assert decisions(fit(rows, min_precision=0.8, count=[times] * 130), [0.9]) == [1]
    assert "cannot be" in refusal(rows, min_precision=0.8, count=[times // 2] * 130)
    assert "a better model" in refusal(rows, min_precision=0.95)


def test_both_goals_hand_over_the_rows_between_their_thresholds():
    rule = (policy := fit(min_recall=0.9, min_precision=0.8)).rule
    halved = {"confidence_level": 0.975}
    low, high = fit(min_recall=0.9, **halved).rule, fit(min_precision=0.8, **halved).rule
    assert (rule.clear_below, rule.select_from) == (low.select_from, high.select_from)
    assert decisions(policy, [0.01, low.select_from, high.select_from]) == [0, None, 1]


def test_nothing_is_handed_over_where_one_threshold_meets_both():
    assert not fit(min_recall=0.5, min_precision=0.5).apply(ROWS).abstain.any()


def test_a_budget_takes_the_lowest_of_the_rows_that_recall_needs():
    found, p = fit(min_recall=0.9, budget=0.1).apply(ROWS), ROWS["p"]
    is_needed = fit(min_recall=0.9).apply(ROWS).decision == 1
    assert ((found.decision != 0) == is_needed).all()
    # With a new row among them, 300 of 3,001.
    assert found.abstain.sum() == 299
    assert p[found.abstain].max() < p[found.decision == 1].min()


@pytest.mark.parametrize("goal", [{"reject_cost": 0.1}, {"max_error": 0.2}, {"budget": 0.1}])
def test_a_threshold_moves_the_decision_of_an_abstaining_goal(goal):
    found, p = fit(threshold=0.3, **goal).apply(ROWS), ROWS["p"]
    assert p[found.decision == 0].max() < 0.3 <= p[found.decision == 1].min()
    assert p[found.abstain].min() < 0.3 < p[found.abstain].max()


def test_a_threshold_gives_fair_its_costs():
    """Two groups that are alike need no help to be equal, so each is cut at the threshold."""
    scores = [0.1, 0.25, 0.35, 0.6, 0.9]
    p, g = zip(*itertools.product(scores, "ab"), strict=True)
    options = {"by": "g", "fair": "demographic-parity", "population": True, "threshold": 0.3}
    policy = fit({"y": p, "p": p, "g": g}, **options)
    assert decisions(policy, scores, by={"g": ["a"] * 5}) == [0, 0, 1, 1, 1]
    assert policy.report["overall"]["before"]["selection_rate"]["value"] == pytest.approx(0.6)


def test_positive_names_the_class_that_recall_is_about():
    random = np.random.default_rng(0)
    probs = random.dirichlet([3, 3, 0.3], 2000)
    label = (random.random((2000, 1)) > probs.cumsum(axis=1)).sum(axis=1)
    given = {"probs": probs, "label": label, "min_recall": 0.9, "calibrator": "none"}
    with pytest.raises(demur.DemurError, match="--positive"):
        demur.fit(**given)
    alone = fit({"y": label == 2, "p": probs[:, 2]}, min_recall=0.9).rule.select_from
    assert demur.fit(**given, positive=2).rule.select_from == pytest.approx(alone)


def test_the_calibrator_costs_a_recall_no_rows():
    policy = fit(min_recall=0.9, calibrator="isotonic")
    assert (policy.rule, policy.data.rule_rows) == (fit(min_recall=0.9).rule, 3000)
    assert policy.apply(score=[0.4]).probability != 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_fn": 5}, "Give --cost-fp too"),
        ({"cost_fp": 0, "cost_fn": 5}, "above 0"),
        ({"cost_fp": 1, "cost_fn": 5, "reject_cost": -1}, "negative"),
        ({"cost_fp": 1, "cost_fn": 5, "per": "g"}, "--per goes with"),
        ({"min_recall": 95}, "below 1"),
        ({"min_recall": 0.9, "threshold": 0.3}, "only one"),
        ({"min_recall": 0.9, "min_precision": 0.8, "budget": 0.1}, "only one"),
        ({"min_recall": 0.9, "per": "class"}, "--positive"),
        ({"min_precision": 0.9, "where": "y=1"}, "every row here is a positive"),
        ({"min_recall": 0.9, "where": "y=0"}, "0 positives, where it takes 29"),
    ],
)
def test_a_goal_that_makes_no_sense_says_what_to_do(options, message):
    assert message in refusal(**options)


def test_a_rating_that_points_down_is_refused():
    rows = {"y": ROWS["y"], "r": -ROWS["p"]}
    assert "--calibrator platt" in refusal(rows, rating="r", calibrator="auto", min_recall=0.9)
    policy = fit(rows, rating="r", calibrator="platt", min_recall=0.9)
    assert policy.apply(rating=[-0.9, -0.01]).decision.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("scores", "goal", "wording"),
    [
        ({"rating": [5, 6, 7]}, {"min_precision": 0.9}, "selected above 6."),
        ({"rating": [5, 6, 7]}, {"min_recall": 0.9}, "selected from 7."),
        ({"score": [0.1, 0.9999, 0.9999977]}, {"min_recall": 0.9}, "from 0.9999967000023."),
        (
            {"score": [0.01, 0.2, 0.95]},
            {"max_error": 0.05},
            "is over 0.8 (a reported error of under",
        ),
    ],
)
def test_the_rule_in_words_leaves_tied_scores_on_their_own_side(scores, goal, wording):
    ((role, values),) = scores.items()
    rows = {role: np.repeat(values, 200), "label": np.repeat([0, 1], [320, 280])}
    if "min_recall" in goal:
        rows["label"] = np.repeat([0, 1], [400, 200])
    calibrator = "isotonic" if role == "rating" else "none"
    assert wording in demur.fit(**rows, **goal, calibrator=calibrator).rule.describe()


def test_a_refusal_names_both_a_recall_and_a_precision():
    rows = {"score": np.linspace(0.1, 0.9, 40), "label": np.arange(40) >= 20}
    with pytest.raises(
        demur.DemurError, match=r"takes 72 .* Also, a precision of 0.9 .*takes about"
    ):
        demur.fit(**rows, min_recall=0.95, min_precision=0.9)
