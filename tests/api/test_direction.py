"""Which way is good news, which way a rating points, and which group ratios are taken against."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import demur
from tests.helpers import assert_same_audit, grid_after

LENDER = {"label": "defaulted", "score": "p", "by": "sex", "threshold": 0.3}
FOUR_FIFTHS = "sex.impact_ratio>=0.8"


@pytest.fixture(scope="module")
def loans(public_table):
    adult = pd.read_parquet(public_table("adult_predictions.parquet"))
    return adult.assign(defaulted=1 - adult.label, p=1 - adult.p_boosting)


def counts(**selected_of):
    """Keywords for groups that each have so many selected, of so many."""
    selected, count = zip(*selected_of.values(), strict=True)
    return {"selected": selected, "count": count, "by": {"g": list(selected_of)}}


def test_a_lender_is_judged_on_who_is_approved(loans):
    audit = demur.audit(loans, **LENDER, adverse=True, require=FOUR_FIFTHS)
    approved = (loans.p < 0.3).groupby(loans.sex).mean()
    women = audit.groups["sex"]["Female"]
    assert women.favourable_rate.value == pytest.approx(approved["Female"])
    assert women.impact_ratio.value == pytest.approx(approved["Female"] / approved["Male"])
    assert round(women.impact_ratio.value, 2) == 0.33
    assert audit.requirements[0].verdict == "fails"
    assert "not selected" in audit.fairness["sex"].demographic_parity.summary
    assert audit.doubts is None


def test_a_direction_that_matters_and_was_not_given_is_said_first(loans):
    with pytest.warns(demur.DemurWarning, match="--adverse"):
        audit = demur.audit(loans, **LENDER, require=FOUR_FIFTHS)
    assert "0.33" in audit.notes[0]
    assert "--adverse" in audit.requirements[0].summary
    text, page = str(audit), audit.to_html()
    assert text.index("good news or bad") < text.index("HOLDS")
    assert page.index("good news or bad") < page.index(FOUR_FIFTHS.replace(">", "&gt;"))
    assert demur.audit(loans, **LENDER, adverse=False).doubts is None


def test_a_direction_that_does_not_matter_raises_no_doubt():
    assert demur.audit(**counts(a=(5000, 10_000), b=(5100, 10_000))).doubts is None


def test_the_four_fifths_rule_follows_the_direction_where_the_gap_is_small():
    rows = counts(a=(98_000, 100_000), b=(96_000, 100_000))
    verdicts = [
        demur.audit(**rows, adverse=adverse).fairness["g"].demographic_parity.verdict
        for adverse in (False, True)
    ]
    assert verdicts == ["holds", "fails"]


def test_both_ways_of_saying_it_on_the_command_line(cli, write):
    path = write("g,n,declined\na,1000,900\nb,1000,800\n")
    flags = ("audit", path, "--by", "g", "--count", "n", "--selected", "declined")
    flags += ("--require", "g.impact_ratio>=0.8")
    assert [cli(*flags, way).status for way in ("--no-adverse", "--adverse")] == [0, 1]


@pytest.mark.parametrize(
    ("demand", "quoted"), [("selection_rate>=0.1", "low"), ("selection_rate<0.9", "high")]
)
def test_a_requirement_quotes_the_group_nearest_its_bound(demand, quoted):
    rows = counts(first=(500, 1000), high=(700, 1000), low=(300, 1000))
    (found,) = demur.audit(**rows, require=f"g.{demand}").requirements
    assert (found.verdict, f"'{quoted}'" in found.summary) == ("holds", True)


@pytest.mark.parametrize("cells", [10**6, 20])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_reversed_rating_is_the_audit_of_its_negative(cells, kind):
    random = np.random.default_rng(0)
    rating = np.round(random.normal(6.2, 1, 2000), 1).astype(kind)
    rows = {
        "label": random.random(2000) < 1 / (1 + np.exp(rating - 6)),
        "by": rating * 10 % 2 > 0.5,
    }
    with grid_after(cells):
        audit = demur.audit(**rows, rating=rating, threshold=6.1, reversed=True)
    assert audit.overall.selection_rate.numerator == (rating <= kind(6.1)).sum()
    assert audit.overall.auc.value == pytest.approx(roc_auc_score(rows["label"], -rating))
    negative = demur.audit(**rows, rating=-rating, threshold=-6.1)
    assert_same_audit(audit, negative, ignore=("by_score", "settings", "curves", "grid", "auc"))
    assert audit.overall.by_score[0].score.value > 0
    assert "6.1 or less" in str(audit)


def test_a_reversed_baseline_is_compared_the_same_way():
    random = np.random.default_rng(1)
    new, old = random.normal(size=(2, 500))
    label = random.normal(size=500) > new
    ours = demur.audit(label=label, rating=new, baseline=old, threshold=0.2, reversed=True)
    theirs = demur.audit(label=label, rating=-new, baseline=-old, threshold=-0.2)
    assert ours.baseline.overall == theirs.baseline.overall


def test_a_rating_that_points_the_other_way_names_the_flag():
    audit = demur.audit(label=[1] * 50 + [0] * 50, rating=range(100), threshold=50)
    assert "--reversed" in audit.doubts[0].summary


def test_ratios_against_a_reference():
    rows = counts(a=(300, 1000), b=(400, 1000), c=(500, 1000))
    groups = demur.audit(**rows, reference="G=B", adverse=False).groups["g"]
    assert [part.impact_ratio.value for part in groups.values()] == [0.75, 1, 1.25]
    # Katz's interval for the logarithm of a ratio, which is near at these counts.
    margin = 1.96 * (1 / 500 - 1 / 1000 + 1 / 400 - 1 / 1000) ** 0.5
    ends = groups["c"].impact_ratio.low, groups["c"].impact_ratio.high
    assert ends == pytest.approx(1.25 * np.exp([-margin, margin]), abs=0.01)
    exact = demur.audit(**rows, reference={"g": "b"}, adverse=True, population=True)
    assert exact.groups["g"]["a"].impact_ratio.exact == Fraction(7, 6)


def test_the_lowest_group_as_the_reference_does_not_hide_the_highest():
    rows = counts(a=(300, 1000), b=(500, 1000))
    audit = demur.audit(**rows, reference="g=a", adverse=False, require="g.impact_ratio>=0.8")
    assert "0.600" in audit.doubts[0].summary
    assert "highest group" in audit.requirements[0].summary
    assert audit.fairness["g"].demographic_parity.verdict == "fails"


def test_the_direction_survives_saving(tmp_path):
    rows = {"rating": range(100), "by": [0, 1] * 50, "threshold": 30, "reversed": True}
    audit = demur.audit(**rows, adverse=True, reference="group=1", json=tmp_path / "a.json")
    assert str(demur.load(tmp_path / "a.json")) == str(audit)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reversed": True}, "is for a --rating"),
        ({"reference": "b"}, "COLUMN=VALUE"),
        ({"reference": "h=b"}, "not a column of --by"),
        ({"reference": "g=z"}, "There are 'a', 'b'"),
        ({"reference": ["g=a", "g=b"]}, "one for each column"),
        ({"reference": "g=a", "hiring": True}, "highest category"),
        ({"require": "g.favourable_rate>0.1"}, "--adverse"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(**counts(a=(1, 2), b=(1, 3)), **keywords)
