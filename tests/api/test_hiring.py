"""The hiring table, on counts as they are published and on one row for each applicant."""

import numpy as np
import pandas as pd
import pytest

import demur
from tests.helpers import assert_same_audit

COUNTS = {"count": "applicants", "selected": "selected", "hiring": True}


def categories(audit, table=-1):
    return {tuple(each.groups.values()): each for each in audit.hiring.tables[table].categories}


def test_every_published_ratio_and_only_one_set_of_them(public_table):
    path = public_table("hiring_audit_counts.csv")
    audit = demur.audit(
        path, **COUNTS, by=["sex", "race"], omit_small=True, require="race.impact_ratio>0.5"
    )
    found, slices = categories(audit), {tuple(p.groups.values()): p for p in audit.intersections}
    for row in pd.read_csv(path).itertuples():
        own = found[row.sex, row.race]
        assert (own.applicants, own.selected) == (row.applicants, row.selected)
        assert own.excluded == np.isnan(row.published_ratio)
        assert own.excluded or abs(own.impact_ratio.value - row.published_ratio) <= 0.01
        assert slices[row.sex, row.race].impact_ratio.value == own.impact_ratio.value
    assert (audit.requirements[0].verdict, audit.doubts) == ("holds", None)
    for page in (str(audit), audit.to_html()):
        assert ("0.829" in page, "0.756" in page, "7,682" in page) == (True, False, True)
        assert "14 rows, treated" not in page


def test_counts_are_the_audit_of_their_applicants():
    long = demur.audit(prediction=[1, 0, 0, 1, 1, 0], by=[*"aaabbc"], hiring=True, adverse=False)
    short = demur.audit(
        selected=[1, 2, 0], count=[3, 2, 1], by=[*"abc"], hiring=True, adverse=False
    )
    assert_same_audit(short, long, ignore=("/rows",))


def test_the_headline_names_a_low_scoring_ratio():
    score = np.concatenate([np.linspace(0.4, 1, 100), np.linspace(0.4, 0.7, 100)])
    audit = demur.audit(score=score, by=[*"a" * 100, *"b" * 100], threshold=0.41, hiring=True)
    assert categories(audit)["b",].impact_ratio.value > 0.9
    assert audit.hiring.summary.startswith("The scoring impact ratio is below 4/5 for 'b'.")


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ({}, [0.25, 0.75]),
        ({"adverse": True}, [0.75, 0.25]),
        ({"reversed": True}, [0.75, 0.25]),
        ({"adverse": True, "reversed": True}, [0.25, 0.75]),
    ],
)
def test_a_rating_needs_no_threshold(tmp_path, flags, rates):
    rows = {"rating": [1, 2, 3, 8, 4, 5, 6, 7], "by": [*"aaaabbbb"], "label": [0, 1] * 4}
    audit = demur.audit(**rows, **flags, hiring=True, json=tmp_path / "a.json")
    assert [each.scoring_rate.value for each in categories(audit).values()] == rates
    assert (audit.overall.selection_rate, audit.overall.tpr) == (None, None)
    assert audit.to_dict()["settings"]["threshold"] is None
    assert "0.333" in audit.to_html()
    assert str(demur.load(tmp_path / "a.json")) == str(audit)
    assert "is selected" not in str(audit)


@pytest.mark.parametrize(
    "name",
    [
        "Unknown",
        "UNKNOWN",
        "Decline to state",
        "Declined",
        "Prefer not to say",
        "N/A",
        "Not specified",
        "I don't wish to answer",
        "Decline to self-identify",
        "Undisclosed",
        "Unknown/Not reported",
    ],
)
def test_unknown_applicants_are_counted_apart(name):
    rows = {"by": ["Female", "Male", name, ""], "count": [1000, 1000, 300, 200]}
    with pytest.warns(demur.DemurWarning, match="taken as not known"):
        audit = demur.audit(**rows, selected=[400, 420, 180, 60], hiring=True)
    assert [each.impact_ratio.value for each in categories(audit).values()] == [40 / 42, 1]
    assert audit.hiring.tables[0].unknown == 500
    assert audit.groups["group"]["Female"].impact_ratio.value == 40 / 42


@pytest.mark.parametrize("name", ["Other", "Nonbinary", "Native American", "Two or More Races"])
def test_real_categories_are_not_taken_as_unknown(name):
    audit = demur.audit(by=["a", name], count=[10, 10], selected=[4, 5], hiring=True)
    assert (name,) in categories(audit)


def test_any_name_can_be_called_unknown_in_any_audit():
    rows = {"by": [*"FMX"], "count": [10_000] * 3, "selected": [4000, 4100, 9000], "adverse": False}
    demands = ["group.impact_ratio>0.8", "group.selection_rate<0.5"]
    audit = demur.audit(**rows, unknown=["x", "y"], require=demands)
    assert audit.fairness["group"].demographic_parity.verdict == "holds"
    assert [each.verdict for each in audit.requirements] == ["holds", "fails"]
    assert audit.notes == ("--unknown: no group is called 'y'.",)


def test_under_weights_the_numbers_are_sums_of_weights():
    audit = demur.audit(
        prediction=[1, 0, 1, 0], weight=[30, 70, 100, 100], by=[*"aabb"], hiring=True
    )
    assert [(c.applicants, c.selected) for c in categories(audit).values()] == [
        (100, 30),
        (200, 100),
    ]


def test_applicants_with_no_outcome_are_counted():
    audit = demur.audit(prediction=[1, 0, 1, 1], label=[1, None, 0, 1], by=[*"aabb"], hiring=True)
    assert [(c.applicants, c.selected) for c in categories(audit).values()] == [(2, 1), (2, 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"selected": [1, 2]}, "needs --count"),
        ({"selected": [1, 5], "count": [3, 4]}, "more are selected"),
        ({"selected": [0.4, 0.5], "count": [3, 4]}, "how many, not what share"),
    ],
)
def test_counts_that_cannot_be(rows, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(**rows, by=[*"ab"], hiring=True)


def test_a_rating_with_no_label_and_no_threshold_is_shown():
    audit = demur.audit(rating=[1, 2, 3, 4, 5, 6], by=[*"aababb"], hiring=True, adverse=False)
    for page in (str(audit), audit.to_html()):
        assert "above the median, 3.5" in " ".join(page.split())
