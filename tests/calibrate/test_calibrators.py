import itertools
import math
from fractions import Fraction as F

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import demur
from demur.calibrate.base import FitOptions
from demur.calibrate.isotonic import certificate_holds, fit_isotonic
from demur.core.predictions import Kind, Predictions
from tests.helpers import calibrated


def exact(entries):
    return [F(entry["exact"]) for entry in entries]


def test_isotonic_trace():
    score = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    trace = demur.fit(
        label=[0, 1, 0, 0, 1, 1], score=score, calibrator="isotonic", trace=True
    ).trace
    assert [(m["first"], m["last"], m["mean"]["exact"]) for m in trace["merges"]] == [
        (2, 3, "1/2"),
        (2, 4, "1/3"),
    ]
    assert exact(trace["fitted"]) == [0, F(1, 3), F(1, 3), F(1, 3), 1, 1]
    assert exact(trace["certificate"]) == [0, F(2, 3), F(1, 3), 0, 0, 0]
    assert trace["verified"]


@pytest.mark.parametrize("size", range(1, 11))
def test_the_certificate_passes_only_the_best_of_all_partitions(size):
    cuts = [(0, *c, size) for n in range(size) for c in itertools.combinations(range(1, size), n)]
    # Row p, column i: the block of partition p that position i is in, as an averaging matrix.
    blocks = np.array([np.searchsorted(cut, np.arange(size), side="right") for cut in cuts])
    same = blocks[:, :, None] == blocks[:, None, :]
    ones = np.full(size, F(1), dtype=object)
    for labels in map(np.array, itertools.product((0, 1), repeat=size)):
        fits = (same @ labels) / same.sum(axis=2)
        rising = np.unique(fits[(np.diff(fits) >= 0).all(axis=1)], axis=0)
        best, *others = sorted(rising, key=lambda fit: ((fit - labels) ** 2).sum())
        rows = Predictions(Kind.PROBABILITY, np.arange(size) / size, labels.astype(float))
        trace = fit_isotonic(rows, FitOptions(trace=True)).trace
        assert [entry.value for entry in trace.fitted] == pytest.approx(best)
        assert trace.verified
        for other in others[:2]:
            worse = np.array([F(value).limit_denominator(10) for value in other], dtype=object)
            assert not certificate_holds(labels * ones, ones, worse)


def test_the_certificate_refuses_a_fit_that_falls():
    assert not certificate_holds(np.array([1.0, 0.0]), np.ones(2), np.array([1.0, 0.0]))


@pytest.mark.parametrize(
    ("score", "label", "new", "expected"),
    [
        ([0.2, 0.2, 0.2, 0.5, 0.8], [1, 1, 0, 0, 1], [0.2, 0.5, 0.8], [0.5, 0.5, 1]),
        (
            [0.3] * 2 + [0.6] * 4,
            [0, 1, 1, 1, 1, 0],
            [0, 0.29, 0.45, 0.61, 1],
            [0.5, 0.5, 0.625, 0.75, 0.75],
        ),
        ([0, 5e-324, 1e-323, 0.5], [0, 0, 1, 1], [0, 5e-324, 1e-323], [0, 0, 1]),
    ],
)
def test_isotonic_pools_ties_and_interpolates(score, label, new, expected):
    policy = demur.fit(score=score, label=label, calibrator="isotonic")
    assert policy.apply(score=new).probability == pytest.approx(expected)


def test_temperature_of_two():
    policy = demur.fit(logit=[math.log(9)] * 4, label=[1, 1, 1, 0], calibrator="temperature")
    assert policy.to_dict()["calibrator"] == {"kind": "temperature", "temperature": 2.0}
    before, after = (policy.report["overall"][stage] for stage in ("before", "after"))
    assert [before["log_loss"]["value"], after["log_loss"]["value"]] == pytest.approx(
        [0.654667, 0.562335], abs=1e-6
    )
    assert before["accuracy"]["value"] == after["accuracy"]["value"] == 0.75


@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
def test_temperature_at_any_scale(scale):
    logit, label = np.repeat([2, -2], 4) * scale, np.array([1, 1, 1, 0, 0, 0, 0, 1])
    policy = demur.fit(logit=logit, label=label, calibrator="temperature")
    assert policy.calibrator.temperature == pytest.approx(2 * scale / math.log(3))
    with pytest.raises(demur.DemurError, match=r"No finite temperature.*wrong way"):
        demur.fit(logit=logit, label=1 - label, calibrator="temperature")


@pytest.mark.parametrize("method", ["temperature", "platt", "beta"])
def test_separable_labels_have_no_finite_optimum(method):
    with pytest.raises(demur.DemurError, match=r"(?i)no finite"):
        demur.fit(score=[0.1, 0.2, 0.8, 0.9], label=[0, 0, 1, 1], calibrator=method)


def test_an_impossible_class_stays_impossible_unless_it_is_the_true_one():
    logits = np.array([[1, 0, -np.inf]] * 3)
    policy = demur.fit(logits=logits, label=[0, 0, 1], calibrator="temperature")
    assert policy.apply(logits=logits).probability[0] == pytest.approx([2 / 3, 1 / 3, 0])
    with pytest.raises(demur.DemurError, match="true class impossible"):
        demur.fit(logits=logits, label=[0, 1, 2], calibrator="temperature")


def test_weighted_temperature_matches_a_direct_search():
    random = np.random.default_rng(0)
    logits, weight = random.normal(0, 3, (500, 7)), random.random(500)
    label = (logits / 2 + random.gumbel(size=logits.shape)).argmax(axis=1)
    best = optimize.minimize_scalar(
        lambda t: log_loss(label, special.softmax(logits / t, axis=1), sample_weight=weight),
        bounds=(0.5, 9),
    )
    policy = demur.fit(logits=logits, label=label, weight=weight, calibrator="temperature")
    assert policy.calibrator.temperature == pytest.approx(best.x, abs=1e-4)


@pytest.mark.parametrize("method", ["platt", "beta"])
def test_platt_and_beta_match_scikit_learn(method):
    rows, weight = calibrated(2000), np.random.default_rng(1).random(2000)
    score = rows["p"] ** 2
    design = np.stack([np.log(score), -np.log1p(-score)], axis=1)
    design = design if method == "beta" else design.sum(axis=1, keepdims=True)
    model = LogisticRegression(C=np.inf, tol=1e-12).fit(design, rows["y"], sample_weight=weight)
    policy = demur.fit(score=score, label=rows["y"], weight=weight, calibrator=method)
    assert policy.apply(score=score).probability == pytest.approx(
        model.predict_proba(design)[:, 1], abs=1e-5
    )


@pytest.mark.parametrize("scale", [1, 1e-8, 1e8])
def test_platt_leaves_a_calibrated_model_alone_at_any_scale(scale):
    logit = special.logit([0.2, 0.2, 0.9, 0.9]) * scale
    platt = demur.fit(
        logit=logit, label=[0, 1, 0, 1], count=[8, 2, 1, 9], calibrator="platt"
    ).calibrator
    assert (platt.slope * scale, platt.intercept) == pytest.approx((1, 0), abs=1e-9)


def test_beta_stays_monotone_on_labels_that_are_not():
    score = np.linspace(0.01, 0.99, 400)
    label = np.random.default_rng(0).random(400) < 3 * (score - 0.4) ** 2
    assert (
        np.diff(
            demur.fit(score=score, label=label, calibrator="beta").apply(score=score).probability
        )
        >= 0
    ).all()


def test_certain_scores_move_to_a_saved_and_reported_floor():
    with pytest.warns(demur.DemurWarning, match="rows, 3 had a probability of exactly 0"):
        policy = demur.fit(
            score=[0, 0, 0, 0.004, 0.6, 0.7], label=[0, 0, 1, 0, 0, 1], calibrator="platt"
        )
    assert policy.to_dict()["calibrator"]["floor"]["low"] == 0.002


def test_a_row_of_zeros_keeps_its_input_and_is_counted():
    probs = np.eye(3) * 0.7 + 0.1
    probs = np.vstack([probs, [[0.5, 0.4, 0.1], [0.1, 0.5, 0.4], [0.4, 0.1, 0.5]]])
    policy = demur.fit(probs=probs, label=[0, 1, 2, 0, 1, 2], calibrator="isotonic")
    with pytest.warns(demur.DemurWarning, match="1 row got 0 for every class"):
        assert policy.apply(probs=[[0.35, 0.35, 0.3]]).probability[0] == pytest.approx(
            [0.35, 0.35, 0.3]
        )


def test_a_class_with_no_rows_is_named():
    probs = np.random.default_rng(0).dirichlet([1, 1, 1], 40)
    with pytest.warns(demur.DemurWarning, match="classes '2' have no rows.*temperature"):
        demur.fit(probs=probs, label=[0, 1] * 20, calibrator="platt")


def test_auto_keeps_a_calibrated_model_and_repairs_a_stepped_one():
    kinds = [demur.fit(calibrated(3000, seed)).calibrator.kind for seed in range(10)]
    assert kinds.count("none") >= 8
    rows = calibrated(3000)
    rows["y"] = np.random.default_rng(1).random(3000) < np.where(rows["p"] > 0.3, 0.7, 0.1)
    assert demur.fit(rows).calibrator.kind == "isotonic"


@pytest.mark.parametrize("rows", [6, 600])
def test_auto_never_ships_certainty(rows):
    score = np.linspace(0, 1, rows)
    found = demur.fit(score=score, label=score > 0.5).apply(score=[0, 0.01, 0.99, 1]).probability
    assert ((found > 0) & (found < 1)).all()


def test_a_rating_becomes_a_probability():
    rows = calibrated(4000)
    points = 600 + 40 * special.logit(rows["p"])
    found = demur.fit(rating=points, label=rows["y"]).apply(rating=points).probability
    assert np.abs(found - rows["p"]).mean() < 0.02
