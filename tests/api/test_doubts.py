"""Ordinary slips under which a true figure answers another question than the one meant."""

import numpy as np
import pandas as pd
import pytest

import demur
from tests.helpers import assert_same_audit, batches_of, calibrated


@pytest.fixture(scope="module")
def fair():
    return pd.DataFrame(calibrated(60_000))


def about(audit):
    return [doubt.about for doubt in audit.doubts or ()]


def met(audit):
    return [each.verdict for each in audit.requirements]


@pytest.mark.parametrize(
    ("column", "value", "who"), [("g", "a", "'a' in 'g'"), ("y", 1, "positives")]
)
def test_no_demand_holds_where_having_a_score_depends_on(fair, tmp_path, column, value, who):
    rows = fair.assign(p=fair.p.mask((fair[column] == value) & (fair.index % 2 == 0)))
    flags = {"adverse": False, "require": ["brier<0.3", "brier<0.01"]}
    audit = demur.audit(rows, by="g", **flags)
    assert (about(audit)[0], met(audit)) == ("rows", ["undecided", "fails"])
    assert f"{who} have a score" in audit.notes[0]
    with batches_of(7000):
        demur.tally(rows, by="g", out=tmp_path / "rows.tally")
    assert_same_audit(demur.audit(tmp_path / "rows.tally", **flags), audit)


def test_scores_missing_at_random_cost_no_verdict(fair):
    rows = fair.assign(p=fair.p.mask(fair.index % 4 == 0))
    audit = demur.audit(rows, by="g", adverse=False, require="brier<0.3")
    assert (about(audit), met(audit)) == ([], ["holds"])


@pytest.mark.parametrize(
    ("threshold", "who"), [(0.985, "Almost nobody"), (0.003, "Almost everybody")]
)
def test_groups_are_not_alike_because_hardly_anyone_is_on_one_side(fair, threshold, who):
    audit = demur.audit(fair, by="g", adverse=False, threshold=threshold, require="equalized_odds")
    assert (met(audit), audit.notes[0].startswith(who)) == (["undecided"], True)


def test_a_rare_event_may_be_selected_rarely():
    rows = calibrated(60_000, centre=-6)
    audit = demur.audit(rows, by="g", adverse=False, threshold=0.2, require="fpr<0.01")
    assert audit.overall.selection_rate.value < 0.01
    assert (about(audit), met(audit)) == ([], ["holds"])


def test_accuracy_does_not_hold_for_a_model_that_selects_nobody():
    audit = demur.audit(
        calibrated(5000, centre=-4, spread=0.5), require=["accuracy>0.9", "npv>0.9"]
    )
    assert met(audit) == ["undecided"] * 2


def test_a_missing_baseline_leaves_the_candidates_figures_alone(fair):
    rows = fair[:3000].assign(old=lambda t: t.p.where(t.p < 0.6) / 2)
    audit, paired = (demur.audit(r, baseline="old") for r in (rows, rows.dropna()))
    assert audit.overall == demur.audit(rows, score="p").overall
    assert audit.baseline.overall == paired.baseline.overall
    assert any("which the differences leave out" in note for note in audit.notes)
    with pytest.raises(demur.DemurError, match="'old' is missing"):
        demur.audit(rows, baseline="old", strict=True)


@pytest.mark.parametrize(("is_backwards", "verdict"), [(True, "undecided"), (False, "holds")])
def test_beating_a_baseline_that_points_the_other_way_shows_nothing(fair, is_backwards, verdict):
    rows = fair[:3000].assign(old=lambda t: 1 - t.p if is_backwards else t.p / 2)
    assert met(demur.audit(rows, baseline="old", require="baseline.brier<0")) == [verdict]


@pytest.mark.parametrize(("name", "flags"), [("", {}), ("declined", {"unknown": "declined"})])
def test_rows_of_no_known_group_can_fail_a_bound_but_need_not_meet_it(fair, name, flags):
    flags = flags | {"by": "g", "adverse": False, "require": "g.tpr>0.3"}
    few = fair.assign(g=fair.g.mask(fair.index < 2, name))
    missed = fair.assign(g=fair.g.mask((fair.index < 3000) & (fair.p < 0.5), name))
    assert [met(demur.audit(rows, **flags)) for rows in (few, missed)] == [["holds"], ["fails"]]


def test_a_percentage_without_its_sign_is_no_bound(fair):
    with pytest.raises(demur.DemurError, match="For 5%, write that"):
        demur.audit(fair, require="fpr<=5")


def test_nothing_holds_where_the_label_is_given_as_the_score(fair):
    audit = demur.audit(fair, label="y", score="y", require=["calibration", "auc>0.9"])
    assert (met(audit), "are one column" in audit.notes[0]) == (["undecided"] * 2, True)


def test_a_populations_true_probability_may_be_its_score():
    rows, roles = {"p": ["1/4", "3/4"]}, {"label": "p", "score": "p", "population": True}
    assert met(demur.audit(rows, **roles, require="calibration")) == ["holds"]
    assert demur.fit(rows, **roles, reject_cost=0.2).apply(score=[0.75]).abstain.all()


def test_a_row_of_totals_among_counts_is_pointed_out():
    rows = {"sex": ["F", "M", "Total"], "applicants": [50, 50, 100], "hired": [10, 11, 21]}
    audit = demur.audit(rows, count="applicants", selected="hired", by="sex", hiring=True)
    assert "Skipped the last 1 row" in audit.notes[0]
    assert audit.overall.count == 100
    first = {name: values[::-1] for name, values in rows.items()}
    audit = demur.audit(first, count="applicants", selected="hired", by="sex", hiring=True)
    assert "counted twice" in audit.notes[0]


@pytest.mark.parametrize(("heading", "doubts"), [("rejected", ["direction"]), ("n_hired", [])])
def test_counts_of_the_selected_are_good_news_only_if_their_heading_says_so(heading, doubts):
    rows = {"sex": ["F", "M"], "applicants": [500, 500], heading: [475, 425]}
    audit = demur.audit(rows, count="applicants", selected=heading, by="sex", hiring=True)
    assert about(audit) == doubts


def test_weights_beside_selective_labels_let_no_ratio_hold(fair):
    rows = fair.assign(y=fair.y.where(fair.p < 0.5), w=1 + fair.index % 2)
    flags = {"by": "g", "adverse": False, "require": "g.impact_ratio>0.8"}
    found = [met(demur.audit(rows, weight=weight, **flags)) for weight in (None, "w")]
    assert found == [["holds"], ["undecided"]]


def test_labels_only_outside_the_compared_groups():
    rows = {"label": [0, 1, None, None], "score": [0.2, 0.7] * 2, "by": {"g": ["", "", "a", "b"]}}
    assert demur.audit(**rows).fairness["g"].equal_opportunity.verdict == "undecided"


@pytest.mark.parametrize("goal", [{"max_error": 0.25}, {"reject_cost": 0.25}])
def test_a_policy_says_that_a_group_often_has_no_score(fair, goal):
    rows = fair[:6000].assign(p=lambda t: t.p.mask((t.g == "a") & (t.index % 2 == 0)))
    policy = demur.fit(rows, by="g", **goal)
    assert "of 'a' in 'g' have a score" in policy.notes[0]
    assert policy.guarantee.claim.startswith("Scores are missing")


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("form", ["weights", "tiny weights", "classes", "one class"])
def test_missed_positives_with_no_score_are_noticed_in_every_form(fair, form, is_random):
    score = fair.p.mask(fair.index % 4 == 0 if is_random else (fair.y == 1) & (fair.p < 0.5))
    weight, probs = 1 + fair.index % 3, np.c_[1 - score, score]
    given = {
        "weights": {"score": score, "weight": weight},
        "tiny weights": {"score": score, "weight": weight * 1e-9},
        "classes": {"probs": probs},
        "one class": {"probs": probs, "positive": 1},
    }
    audit = demur.audit(label=fair.y, **given[form], require="accuracy>0.7")
    assert met(audit) == ["holds" if is_random else "undecided"]


@pytest.mark.parametrize("extra", [{"w": 1}, {"w": 0, "y": 1, "g": "z"}])
def test_blank_and_weightless_rows_are_no_cases_without_a_score(fair, extra):
    rows = pd.concat([fair[:3000].assign(w=1), pd.DataFrame([extra] * 50)])
    assert about(demur.audit(rows, by="g", weight="w", adverse=False)) == []


def test_no_gain_holds_where_a_group_has_no_baseline(fair):
    rows = fair[:3000].assign(old=lambda t: t.p.mask(t.g == "b") / 2)
    (found,) = demur.audit(rows, baseline="old", require="baseline.brier<0").requirements
    assert (found.verdict, "describe the rest alone" in found.summary) == ("undecided", True)
