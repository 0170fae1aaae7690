"""Inputs small enough to have one right answer, in both modes."""

import itertools
import math
from fractions import Fraction as F

import numpy as np
import pytest

import demur

both_modes = pytest.mark.parametrize("population", [False, True])


def assert_is(figure, fraction, population):
    assert figure.value == pytest.approx(float(fraction), abs=1e-15)
    assert figure.exact == (fraction if population else None)


@both_modes
def test_certain_and_wrong(population):
    overall = demur.audit(
        score=[0, 0.1, 0.9, 1], label=[1, 0, 1, 0], bins=4, population=population
    ).overall
    assert_is(overall.ece, F(9, 20), population)
    assert overall.log_loss.value is None
    assert overall.log_loss.infinite
    assert "2 rows" in overall.log_loss.reason
    assert overall.certain_count == 2


@both_modes
def test_a_score_on_a_bin_edge_belongs_to_the_bin_below(population):
    audit = demur.audit(score=[0.25, 0.3, 0.35], label=[1, 0, 0], bins=10, population=population)
    assert_is(audit.overall.ece, F(4, 15), population)


@both_modes
def test_one_class(population):
    overall = demur.audit(score=[0.9, 0.8, 0.6], label=[1, 1, 1], population=population).overall
    assert_is(overall.brier, F(7, 100), population)
    assert_is(overall.uncertainty, F(0), population)
    assert overall.auc.value is overall.fpr.value is None
    assert overall.auc.reason == overall.fpr.reason == "no negatives in this group"
    assert overall.calibration.gap.value == pytest.approx(1)


def test_a_sample_is_decomposed_by_its_isotonic_fit():
    overall = demur.audit(score=[0.1, 0.2, 0.4, 0.6, 0.7, 0.9], label=[0, 0, 1, 0, 1, 1]).overall
    parts = [overall.brier, overall.reliability, overall.resolution, overall.uncertainty]
    assert [part.value for part in parts] == pytest.approx([29 / 200, 37 / 600, 1 / 6, 1 / 4])


@both_modes
def test_an_undefined_rate_neither_fails_a_claim_nor_lets_it_hold(population):
    score, label = [0.9, 0.8, 0.6, 0.1, 0.7, 0.2], [1, 1, 0, 0, 0, 0]
    audit = demur.audit(score=score, label=label, by=list("aaaabb"), population=population)
    groups = audit.groups["group"]
    assert groups["b"].tpr.value is None
    assert groups["b"].tpr.reason == "no positives in this group"
    assert groups["a"].fpr.value == groups["b"].fpr.value == 0.5
    assert audit.fairness["group"].equal_opportunity.verdict == "undecided"
    assert audit.fairness["group"].equalized_odds.verdict == "undecided"


@both_modes
def test_nobody_is_selected(population):
    audit = demur.audit(score=[0.1, 0.2], label=[0, 1], by=["a", "b"], population=population)
    assert audit.overall.ppv.value is None
    assert audit.groups["group"]["a"].impact_ratio.reason == "nobody in any group is selected"


def test_intersections_keep_their_names_apart():
    first, second = ["north-east", "north-east", "north", "n"], ["x", "y", "east-x", "x"]
    audit = demur.audit(score=[0.5] * 4, label=[0, 1, 0, 1], by={"a": first, "b": second})
    found = {tuple(part["groups"].values()) for part in audit.to_dict()["intersections"]}
    assert found == set(zip(first, second, strict=True))


def test_intersections_whose_joined_names_agree_are_still_compared_apart():
    by = {"a": ["x & y", "x"], "b": ["z", "y & z"]}
    audit = demur.audit(prediction=[1, 0], by=by, count=[50, 50])
    assert audit.intersection_fairness.demographic_parity.verdict == "fails"


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
def test_tied_confidences_move_together(order):
    confidence, right = np.array([0.9, 0.7, 0.7, 0.7]), np.array([1, 1, 0, 1])
    order = list(order)
    audit = demur.audit(prediction=[1] * 4, label=right[order], confidence=confidence[order])
    assert audit.curves["risk"]["answer_rate"] == [1 / 4, 1]
    assert audit.curves["risk"]["selective_risk"] == [0, 1 / 4]


def test_scores_of_equal_confidence_on_either_side_move_together():
    curve = demur.audit(score=[0.3, 0.7, 0.9], label=[0, 0, 1]).curves["risk"]
    assert curve["answer_rate"] == pytest.approx([1 / 3, 1])


@both_modes
@pytest.mark.parametrize("order", list(itertools.permutations(["low", "mid", "high"])))
def test_three_classes_in_any_column_order(order, population):
    columns = {"low": [0.7, 0.1, 0.2], "mid": [0.2, 0.6, 0.3], "high": [0.1, 0.3, 0.5]}
    data = {f"p_{name}": columns[name] for name in order} | {"y": ["low", "mid", "high"]}
    audit = demur.audit(data, label="y", probs="p_*", population=population)
    assert_is(audit.overall.brier, F(13, 50), population)
    assert audit.overall.log_loss.value == pytest.approx(0.5202159161, abs=1e-10)
    assert audit.overall.accuracy.value == 1
    assert_is(audit.classes["low"].brier, F(14, 300), population)


@both_modes
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_equality_selects_and_answers_in_any_float_type(dtype, population):
    score = np.array([0.15, 0.85, 0.7, 0.5], dtype=dtype)
    overall = demur.audit(
        score=score, threshold=0.7, reject_cost=0.15, population=population
    ).overall
    assert overall.selection_rate.value == overall.answer_rate.value == 0.5


def test_abstention_follows_the_decision_when_the_threshold_moves():
    # At 0.9, a score of 0.85 is a negative decision whose reported error is 0.85.
    audit = demur.audit(score=[0.1, 0.85, 0.95], label=[1, 1, 1], threshold=0.9, reject_cost=0.2)
    assert audit.overall.answer_rate.value == pytest.approx(2 / 3)
    assert audit.overall.total_cost.value == pytest.approx((1 + 0.2) / 3)


@both_modes
def test_sixty_against_seventy_five_is_exactly_four_fifths(population):
    audit = demur.audit(
        prediction=[1, 0, 1, 0],
        by=list("aabb"),
        count=[60, 40, 75, 25],
        tolerance=0.15,
        population=population,
    )
    assert audit.groups["group"]["a"].impact_ratio.value == 0.8
    verdict = audit.fairness["group"].demographic_parity.verdict
    assert verdict == ("holds" if population else "undecided")


def test_a_huge_logit_has_a_finite_log_loss():
    assert demur.audit(logit=[50.0, -800.0], label=[0, 1]).overall.log_loss.value == 425
    matrix = np.array([[900.0, 0.0], [0.0, -math.inf]])
    assert demur.audit(logits=matrix, label=[1, 0]).overall.log_loss.value == 450


def test_positive_gives_one_class_its_whole_binary_audit():
    random = np.random.default_rng(0)
    logits, label = random.normal(size=(200, 3)), random.integers(3, size=200)
    probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    expected = demur.audit(score=probs[:, 2], label=label == 2).overall
    for given in ({"logits": logits}, {"probs": probs}):
        overall = demur.audit(**given, label=label, positive=2).overall
        assert overall.log_loss.value == pytest.approx(expected.log_loss.value)
        assert overall.tpr.value == expected.tpr.value


def test_hard_decisions_get_rates_and_no_calibration():
    overall = demur.audit(prediction=["yes", "no", "yes", "no"], label=[1, 1, -1, -1]).overall
    assert (overall.tpr.value, overall.fpr.value) == (0.5, 0.5)
    assert overall.calibration is overall.brier is overall.auc is None


def test_hard_decisions_of_many_classes():
    given = {"prediction": [-1, 0, 1, 1], "label": [0, 0, 1, -1]}
    assert demur.audit(**given).overall.accuracy.value == 0.5
    assert demur.audit(**given).overall.tpr is None
    assert demur.audit(**given, positive=0).overall.tpr.value == 0.5


def test_without_labels_there_are_selection_rates_and_impact_ratios():
    audit = demur.audit(score=[0.9, 0.1, 0.8, 0.7], by=list("aabb"))
    assert audit.groups["group"]["a"].impact_ratio.value == 0.5
    assert [claim for claim, _ in audit.fairness["group"].items()] == ["demographic_parity"]
    assert audit.overall.base_rate is audit.overall.calibration is None


def test_a_rating_gets_outcome_rates_and_auc():
    audit = demur.audit(rating=[1, 1, 5, 5, 9], label=[0, 1, 0, 1, 1], threshold=5)
    assert [(b.score.value, b.outcome_rate.value) for b in audit.overall.by_score] == [
        (1, 0.5),
        (5, 0.5),
        (9, 1),
    ]
    assert audit.overall.auc.value == pytest.approx(4 / 6)
    assert audit.overall.brier is None


def test_rows_with_no_group_count_overall_and_are_not_compared():
    audit = demur.audit(selected=[4500, 4500, 0], by=["a", "b", None], count=[9000] * 3)
    assert audit.overall.count == 27_000
    assert audit.groups["group"]["(missing)"].impact_ratio.value is None
    assert audit.fairness["group"].demographic_parity.verdict == "holds"


def test_a_population_whose_gap_passes_the_largest_float_fails():
    found = demur.audit(label=[1, 1], score=[5e-324] * 2, population=True).overall.calibration
    assert (found.verdict, found.gap.infinite) == ("fails", True)
