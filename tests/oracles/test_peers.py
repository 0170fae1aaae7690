"""Each figure against a library that computes it another way."""

import numpy as np
import pytest
from fairlearn import metrics as fair
from model_diagnostics.scoring import SquaredError, decompose
from scipy import special, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import demur
from demur.metrics.calibration_null import brownian_range_tail
from tests.helpers import calibrated


@pytest.fixture(scope="module", params=[False, True], ids=["unweighted", "weighted"])
def case(request):
    rows = calibrated(3000, seed=1)
    score = np.clip(np.round(rows["p"] ** 1.3, 2), 0.01, 0.99)
    weight = np.random.default_rng(2).lognormal(0, 0.7, 3000) if request.param else None
    audit = demur.audit(label=rows["y"], score=score, by=rows["g"], weight=weight)
    return audit, rows["y"], score, rows["g"], weight


def test_scores_and_rates_match_scikit_learn(case):
    audit, y, p, _, w = case
    for name, function, given in (
        ("brier", metrics.brier_score_loss, p),
        ("log_loss", metrics.log_loss, p),
        ("auc", metrics.roc_auc_score, p),
        ("accuracy", metrics.accuracy_score, p >= 0.5),
        ("tpr", metrics.recall_score, p >= 0.5),
        ("ppv", metrics.precision_score, p >= 0.5),
    ):
        assert getattr(audit.overall, name).value == pytest.approx(
            function(y, given, sample_weight=w)
        )
    assert audit.overall.npv.value == pytest.approx(
        metrics.precision_score(1 - y, p < 0.5, sample_weight=w)
    )


def test_slope_matches_scikit_learn(case):
    audit, y, p, _, w = case
    model = LogisticRegression(C=np.inf, tol=1e-10).fit(
        special.logit(p)[:, None], y, sample_weight=w
    )
    assert audit.overall.calibration_slope.value == pytest.approx(model.coef_[0, 0], abs=1e-6)


def test_roc_curve_matches_scikit_learn(case):
    audit, y, p, _, w = case
    fpr, tpr, _ = metrics.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
    assert audit.curves["roc"] == {"fpr": pytest.approx(fpr), "tpr": pytest.approx(tpr)}


def test_net_benefit_matches_its_definition(case):
    audit, y, p, _, w = case
    curve = audit.curves["net_benefit"]
    expected = [
        np.average((p >= t) * (y - (1 - y) * t / (1 - t)), weights=w) for t in curve["threshold"]
    ]
    assert curve["model"] == pytest.approx(expected)


def test_decomposition_matches_model_diagnostics(case):
    audit, y, p, _, w = case
    theirs = decompose(y, p, w, scoring_function=SquaredError()).row(0, named=True)
    assert audit.overall.reliability.value == pytest.approx(theirs["miscalibration"])
    assert audit.overall.resolution.value == pytest.approx(theirs["discrimination"])
    assert audit.overall.uncertainty.value == pytest.approx(theirs["uncertainty"])


def test_group_rates_and_gaps_match_fairlearn(case):
    audit, y, p, g, w = case
    given = {
        "y_true": y,
        "y_pred": (p >= 0.5).astype(int),
        "sensitive_features": g,
        "sample_weight": w,
    }
    claims = audit.fairness["group"]
    assert claims.demographic_parity.gap.value == pytest.approx(
        fair.demographic_parity_difference(**given)
    )
    assert claims.equal_opportunity.gap.value == pytest.approx(
        fair.equal_opportunity_difference(**given)
    )
    assert claims.equalized_odds.gap.value == pytest.approx(fair.equalized_odds_difference(**given))
    lowest = min(group.impact_ratio.value for group in audit.groups["group"].values())
    assert lowest == pytest.approx(fair.demographic_parity_ratio(**given))


def test_several_classes_match_scikit_learn():
    random = np.random.default_rng(0)
    probs, y, w = random.dirichlet([1] * 12, 800), random.integers(12, size=800), random.random(800)
    audit = demur.audit(probs=probs, label=y, weight=w)
    assert audit.overall.brier.value == pytest.approx(
        metrics.brier_score_loss(y, probs, sample_weight=w)
    )
    assert audit.overall.log_loss.value == pytest.approx(
        metrics.log_loss(y, probs, sample_weight=w)
    )
    expected = metrics.roc_auc_score(y, probs, multi_class="ovr", average=None, sample_weight=w)
    assert [part.auc.value for part in audit.classes.values()] == pytest.approx(expected)


@pytest.mark.parametrize(("hits", "size"), [(0, 2), (1, 2), (7, 30), (30, 30), (3, 10**7)])
def test_a_rate_has_clopper_and_pearsons_interval(hits, size):
    rate = demur.audit(prediction=[1, 0], count=[hits, size - hits]).overall.selection_rate
    assert (rate.low, rate.high) == pytest.approx(
        tuple(stats.binomtest(hits, size).proportion_ci()), rel=1e-5
    )


def test_uneven_weights_widen_a_rate_by_the_effective_sample_size():
    weight = np.tile([1.0, 1.0, 9.0, 9.0], 205)
    overall = demur.audit(prediction=[0, 1] * 410, weight=weight).overall
    assert overall.effective_count == pytest.approx(500)
    # A little wider still, for one more row of weight 9 where the effective row has 8.2.
    low, high = stats.binomtest(250, 500).proportion_ci()
    assert low - 2e-4 < overall.selection_rate.low < low
    assert high < overall.selection_rate.high < high + 2e-4


def test_the_auc_interval_is_delongs_by_brute_force():
    rows = calibrated(400)
    y, p = rows["y"], np.round(rows["p"], 1)
    wins = (np.sign(p[y == 1, None] - p[None, y == 0]) + 1) / 2
    area = wins.mean()
    error = np.sqrt(sum(side.var(ddof=1) / len(side) for side in (wins.mean(0), wins.mean(1))))
    expected = special.expit(
        special.logit(area) + stats.norm.ppf([0.025, 0.975]) * error / area / (1 - area)
    )
    auc = demur.audit(label=y, score=p).overall.auc
    assert [auc.low, auc.high] == pytest.approx(expected)


def test_the_brownian_range_has_its_published_five_percent_point():
    assert brownian_range_tail(2.4977) == pytest.approx(0.05, abs=1e-5)


@pytest.mark.parametrize("centre", [0, -6])
def test_ece_if_calibrated_matches_simulation(centre):
    score = calibrated(200, centre=centre)["p"]
    random = np.random.default_rng(0)
    drawn = random.random((20_000, 200)) < score
    in_bin = np.ceil(score * 15)[:, None] == np.arange(16)
    expected = np.abs((drawn - score) @ in_bin).sum(axis=1).mean() / 200
    found = demur.audit(label=drawn[0], score=score).overall.ece_if_calibrated
    assert found.value == pytest.approx(expected, rel=0.03)


def test_a_calibrated_models_reliability_curve_mostly_stays_in_its_band():
    inside = []
    for seed in range(40):
        curve = {
            k: np.array(v)
            for k, v in demur.audit(calibrated(2000, seed)).curves["reliability"].items()
        }
        rate = curve["outcome_rate"]
        inside.append(np.mean((curve["low"] - 1e-9 <= rate) & (rate <= curve["high"] + 1e-9)))
    assert 0.92 < np.mean(inside) < 0.98
