"""A population small enough to work out on paper."""

from fractions import Fraction as F

import pytest

import demur
from tests.helpers import leaves, strict_loads

FLAGS = ["--population", "--label", "eta", "--score", "score", "--weight", "mass"]
FLAGS += ["--by", "group", "--reject-cost", "1/5"]
KEYWORDS = {"population": True, "label": "eta", "score": "score", "weight": "mass", "by": "group"}


@pytest.fixture
def audit(six_rows):
    return demur.audit(six_rows, reject_cost="1/5", **KEYWORDS)


def exact(part, *names):
    return [getattr(part, name).exact for name in names]


def test_overall(audit):
    assert exact(audit.overall, "base_rate", "selection_rate") == [F(1, 2), F(2, 3)]
    parts = exact(audit.overall, "brier", "reliability", "resolution", "uncertainty")
    assert parts == [F(101, 600), 0, F(49, 600), F(1, 4)]
    costs = exact(audit.overall, "answer_rate", "answered_wrong", "selective_risk", "total_cost")
    assert costs == [F(2, 3), F(1, 10), F(3, 20), F(1, 6)]
    assert (audit.overall.calibration.verdict, audit.overall.calibration.gap.exact) == ("holds", 0)
    assert [band.residual.exact for band in audit.overall.by_score] == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "sign", "rates"),
    [
        ("0", -1, [F(13, 30), F(2, 3), F(12, 13), F(8, 17), F(3, 5)]),
        ("1", 1, [F(17, 30), F(2, 3), F(15, 17), F(5, 13), F(3, 4)]),
    ],
)
def test_groups(audit, name, sign, rates):
    group = audit.groups["group"][name]
    assert exact(group, "base_rate", "selection_rate", "tpr", "fpr", "ppv") == rates
    assert (group.calibration.verdict, group.calibration.gap.exact) == ("fails", F(2, 13))
    assert [band.residual.exact for band in group.by_score] == [F(sign, n) for n in (20, 10, 20)]


def test_claims(audit):
    fairness = audit.fairness["group"]
    assert fairness.demographic_parity.verdict == "holds"
    assert fairness.equal_opportunity.verdict == "fails"
    assert fairness.equal_opportunity.gap.exact == F(12, 13) - F(15, 17)
    assert fairness.equalized_odds.gap.exact == F(8, 17) - F(5, 13)
    assert fairness.calibration_within_groups.gap.exact == F(2, 13)


def test_ideal_score(audit):
    ideal, means = audit.ideal, ("mean_score_positive", "mean_score_negative")
    assert (ideal.overall.brier.exact, ideal.gain.exact) == (F(49, 300), F(1, 200))
    assert exact(ideal.groups["group"]["0"], *means) == [F(81, 130), F(49, 170)]
    assert exact(ideal.groups["group"]["1"], *means) == [F(121, 170), F(49, 130)]
    claims = ideal.fairness["group"]
    assert claims.calibration_within_groups.verdict == "holds"
    assert claims.positive_balance.verdict == claims.negative_balance.verdict == "fails"
    assert ideal.overall.answer_rate.exact == F(2, 3)
    assert [b.spent.exact for b in ideal.tradeoffs["group"].budgets] == [F(13, 30), F(17, 30)]


def test_a_tolerance_lets_small_gaps_hold(six_rows):
    claims = demur.audit(six_rows, tolerance={"equal_opportunity": 0.05}, **KEYWORDS).fairness
    assert claims["group"].equal_opportunity.verdict == "holds"
    assert claims["group"].equalized_odds.verdict == "fails"
    at_the_gap = demur.audit(six_rows, tolerance="calibration=2/13", **KEYWORDS)
    assert at_the_gap.fairness["group"].calibration_within_groups.verdict == "holds"


def test_json_has_a_fraction_for_every_rational_figure_and_no_intervals(cli, six_rows):
    document = strict_loads(cli("audit", six_rows, *FLAGS, "--json", "-").out)
    assert (document["format"], document["mode"]) == ("demur.audit/1", "population")
    assert document["overall"]["brier"] == {"value": 101 / 600, "exact": "101/600"}
    found = leaves(document)
    inexact = {
        p.split("/")[-2] for p in found if p.endswith("/value") and f"{p[:-5]}exact" not in found
    }
    assert inexact == {"log_loss", "calibration_slope", "calibration_intercept"}
    assert not [path for path in found if path.endswith(("/low", "/high"))]


def test_the_printed_audit_is_a_complete_account(cli, six_rows):
    text = cli("audit", six_rows, *FLAGS).out
    for expected in (
        "1/5 of 13/60",
        "mean squared error = 101/600",
        "= 0 - 49/600 + 1/4 = 101/600",
        "= 49/300 + 1/200 = 101/600",
        "13/30 * 81/130 + 17/30 * 49/170 = 13/30",
        "17/30 * 121/170 + 13/30 * 49/130 = 17/30",
        "2/5 (-1/10)",
        "whole population",
    ):
        assert expected in text
    # A path in a command is never cut.
    assert max(len(line) for line in text.splitlines() if "/six_rows" not in line) <= 80
