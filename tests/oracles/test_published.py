"""Figures that others have published, from their own data."""

import pytest

import demur
from tests.helpers import strict_loads


def near(value, places=6):
    return pytest.approx(value, abs=0.6 * 10**-places)


def test_compas_error_rates(cli, public_table):
    """Angwin, Larson, Mattu and Kirchner, ProPublica, 2016."""
    command = ["audit", public_table("compas_two_year.csv"), "--label", "two_year_recid"]
    command += ["--rating", "decile_score", "--threshold", "5", "--by", "race", "--by", "sex"]
    document = strict_loads(cli(*command, "--json", "-").out)
    races = document["groups"]["race"]
    rates = [
        races[race][rate]["value"]
        for race in ("African-American", "Caucasian")
        for rate in ("fpr", "fnr")
    ]
    assert rates == near([0.4485, 0.2799, 0.2345, 0.4772], 4)
    assert document["overall"]["auc"]["value"] == near(0.702166)
    assert document["rows"] == {"read": 7214, "used": 7214, "left_out": {}}
    assert document["fairness"]["race"]["equalized_odds"]["verdict"] == "fails"
    text = cli(*command, "--full").out
    assert all(rate in text for rate in ("44.85%", "27.99%", "23.45%", "47.72%"))


@pytest.mark.parametrize(
    ("forecaster", "expected"),
    [("NOAA", [0.144097, 0.006113, 0.073322]), ("SIDC", [0.171816, 0.013852, 0.053342])],
)
def test_solar_flare_decompositions(public_table, forecaster, expected):
    """Dimitriadis, Gneiting, Jordan and Vogel, on the forecasts of Leka et al., 2019."""
    overall = demur.audit(public_table("solar_flares_c1.csv"), label="y", score=forecaster).overall
    parts = [overall.brier, overall.reliability, overall.resolution, overall.uncertainty]
    assert [part.value for part in parts] == near([*expected, 0.211306])


def test_a_solar_flare_forecaster_was_certain_and_wrong(public_table):
    assert demur.audit(public_table("solar_flares_c1.csv"), score="ASSA").overall.log_loss.infinite


def test_calibrationcurves_example(public_table):
    """De Cock et al., the R package CalibrationCurves."""
    overall = demur.audit(public_table("calibrationcurves_simulated.csv")).overall
    for figure, value, interval in (
        (overall.calibration_intercept, 0.224047, [0.003, 0.445]),
        (overall.calibration_slope, 0.822783, [0.666, 0.980]),
        (overall.auc, 0.814267, [0.774, 0.848]),
    ):
        assert figure.value == near(value)
        assert [figure.low, figure.high] == near(interval, 3)


def test_resnet50(public_table):
    """Mukhoti et al., 2020."""
    path = public_table("cifar10_resnet50_cross_entropy_logits.parquet")
    overall = demur.audit(path, label="label", logits="logit_*", where="split=test").overall
    found = [overall.accuracy.value, overall.ece.value, overall.log_loss.value]
    assert found == near([0.9505, 0.043543, 0.412120])
    assert overall.calibration.verdict == "fails"


def test_twenty_newsgroups(public_table):
    overall = demur.audit(public_table("20news_cleanlab_probs.parquet"), probs="p_*").overall
    assert [overall.accuracy.value, overall.ece.value] == near([0.923394, 0.201136])
    assert "61 rows" in overall.log_loss.reason


def test_nfl_forecasts(public_table):
    overall = demur.audit(
        public_table("nfl_elo_games.csv"), label="result1", score="elo_prob1"
    ).overall
    found = [overall.brier.value, overall.auc.value, overall.calibration_slope.value]
    assert found == near([0.211705, 0.709286, 1.025055])
    assert (overall.calibration.verdict, overall.calibration.gap.value) == ("holds", near(0.016, 3))


@pytest.mark.parametrize(
    ("table", "score", "verdict", "gap"),
    [
        ("adult", "p_boosting", "holds", 0.018),
        ("adult", "p_forest", "fails", 0.098),
        ("taiwan_credit", "p_logistic", "fails", 0.122),
    ],
)
def test_verdicts_on_real_models(public_table, table, score, verdict, gap):
    finding = demur.audit(
        public_table(f"{table}_predictions.parquet"), score=score
    ).overall.calibration
    assert (finding.verdict, finding.gap.value) == (verdict, near(gap, 3))
