"""Clustered errors, few labels and the professions' figures, against peers and brute force."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics

import demur
from tests.helpers import calibrated

Z = special.ndtri(0.975)


def half_width(figure):
    return (figure.high - figure.low) / 2


def clustered_error(outcome, regressors, cluster, family=None):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(cluster)[0]}}
    fit = sm.GLM(np.asarray(outcome, float), regressors, family=family).fit(**options)
    return fit.params[-1], fit.bse[-1]


def jackknife_error(values, cluster):
    sums = pd.DataFrame({"x": values, "n": 1}).groupby(np.asarray(cluster)).sum()
    without = (sums.x.sum() - sums.x) / (sums.n.sum() - sums.n)
    return ((len(sums) - 1) * without.var(ddof=0)) ** 0.5


@pytest.fixture(scope="module")
def governors(public_table):
    rows = pd.read_parquet(public_table("governors_forecasts.parquet"))
    rows = rows.rename(columns={"probwin": "p", "probwin_outcome": "y"})
    return rows, demur.audit(rows, label="y", score="p", cluster="race")


def test_the_brier_score_of_forecasts_has_the_jackknifes_variance_by_race(governors):
    rows, audit = governors
    losses = (rows.p - rows.y) ** 2
    error = jackknife_error(losses, rows.race)
    assert (audit.clusters, error) == (109, pytest.approx(0.0101, abs=5e-5))
    # Independent rows, as few as would have that error, get the same interval.
    few = demur.audit(rows, label="y", score="p").overall.brier
    size = losses.var(ddof=0) / error**2
    mean, brier = losses.mean(), audit.overall.brier
    shrunk = mean * size / (size + 1)
    assert brier.value == few.value == pytest.approx(0.039541, abs=5e-7)
    assert brier.low == pytest.approx(
        stats.gamma.ppf(0.025, (shrunk / error) ** 2) * error**2 / shrunk, rel=0.1
    )
    # The upper end also allows for one more race, called wholly wrongly.
    assert mean + Z * error < brier.high < mean + Z * error + 3 / size


def test_slopes_and_rates_of_forecasts_agree_with_statsmodels(governors):
    rows, audit = governors
    inside = rows[rows.p.between(0, 1, inclusive="neither")]
    regressors = sm.add_constant(special.logit(inside.p.to_numpy()))
    slope, error = clustered_error(inside.y, regressors, inside.race, sm.families.Binomial())
    assert audit.overall.calibration_slope.value == pytest.approx(slope, rel=1e-5)
    assert 1 <= half_width(audit.overall.calibration_slope) / (Z * error) < 1.4
    selected = rows.p >= 0.5
    rates = {"base_rate": rows.y, "accuracy": selected == rows.y, "tpr": selected[rows.y == 1]}
    for name, hits in rates.items():
        value, error = clustered_error(hits, np.ones((len(hits), 1)), rows.race[hits.index])
        figure = getattr(audit.overall, name)
        assert figure.value == pytest.approx(value)
        assert 1 <= half_width(figure) / (Z * error) < 1.3, name


@pytest.mark.parametrize("clusters", [800, 8000])
def test_with_many_clusters_the_errors_are_those_of_statsmodels(clusters):
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(clusters), 8)
    logits = random.normal(size=clusters)[cluster] + 0.5 * random.normal(size=len(cluster))
    y = random.random(clusters)[cluster] < special.expit(logits)
    found = demur.audit(label=y, logit=logits, cluster=cluster).overall
    ones, logistic = np.ones((len(y), 1)), sm.families.Binomial()
    errors = {
        "accuracy": clustered_error((logits >= 0) == y, ones, cluster),
        "brier": clustered_error((special.expit(logits) - y) ** 2, ones, cluster),
        "calibration_slope": clustered_error(y, sm.add_constant(logits), cluster, logistic),
    }
    # Past 1,024 clusters the error is estimated from 128 replicates, to about 6%.
    for name, (_, error) in errors.items():
        rough = 0.06 if clusters < 1024 else 0.2
        assert half_width(getattr(found, name)) == pytest.approx(Z * error, rel=rough), name


@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_that_professions_report(weighted):
    rows = calibrated(3000)
    y, p = rows["y"], rows["p"].round(2)
    weight = np.random.default_rng(0).uniform(0.2, 3, 3000) if weighted else None
    found = demur.audit(label=y, score=p, weight=weight, cost_fp=2, cost_fn=7).overall
    fpr, tpr, _ = metrics.roc_curve(y, p, sample_weight=weight)
    expected = {
        "average_precision": metrics.average_precision_score(y, p, sample_weight=weight),
        "specificity": metrics.recall_score(y, p >= 0.5, pos_label=0, sample_weight=weight),
        "ks": max(tpr - fpr) if weighted else stats.ks_2samp(p[y == 1], p[y == 0]).statistic,
        "observed_expected": np.average(y, weights=weight) / np.average(p, weights=weight),
        "expected_cost": np.average(((p >= 0.5) != y) * np.where(y, 7, 2), weights=weight),
    }
    assert {name: getattr(found, name).value for name in expected} == pytest.approx(expected)


def test_the_smooth_curve_is_a_logistic_fit_on_a_natural_spline():
    from patsy import dmatrix

    rows = calibrated(20_000)
    p = rows["p"].round(2).clip(0.01, 0.99)
    y = np.random.default_rng(1).random(len(p)) < p**1.5
    curve = demur.audit(label=y, score=p).curves["smooth"]
    x, at = special.logit(p), special.logit(curve["score"])
    knots = np.quantile(x, [0.05, 0.275, 0.5, 0.725, 0.95], method="inverted_cdf")
    spline = "cr(x, knots=k[1:-1], lower_bound=k[0], upper_bound=k[-1]) - 1"
    fitted, asked = (np.asarray(dmatrix(spline, {"x": v, "k": knots})) for v in (x, at))
    band = sm.GLM(y, fitted, family=sm.families.Binomial()).fit().get_prediction(asked)
    assert curve["outcome_rate"] == pytest.approx(band.predicted_mean, abs=0.002)
    assert np.column_stack([curve["low"], curve["high"]]) == pytest.approx(
        band.conf_int(), abs=0.003
    )


def test_psi_is_the_sum_over_the_first_periods_deciles():
    random = np.random.default_rng(0)
    first, second = random.beta(2, 3, 5000), random.beta(2.4, 3, 3000)
    day = np.repeat(["2024-01-05", "2024-02-05"], [5000, 3000])
    found = demur.audit(score=np.append(first, second), time=day, period="month").periods
    edges = np.quantile(first, np.arange(1, 10) / 10, method="inverted_cdf")
    now = np.bincount(np.searchsorted(edges, second)) / 3000
    assert found["2024-02"].psi.value == pytest.approx(((now - 0.1) * np.log(now / 0.1)).sum())
    assert found["2024-02"].psi_if_stable.value == pytest.approx(9 * (1 / 5000 + 1 / 3000))
    assert found["2024-01"].psi is None
