"""Rows with no label, and rates that are equal only because nobody or everybody is selected."""

import numpy as np
import pandas as pd
import pytest

import demur
from tests.helpers import assert_same_audit, batches_of, calibrated, grid_after


def blanked(rows, is_missing):
    return rows | {"y": np.where(is_missing, np.nan, rows["y"])}


def verdicts(audit):
    claims = [("calibration", audit.overall.calibration), *audit.fairness["g"].items()]
    return {claim: finding.verdict for claim, finding in claims}


@pytest.fixture(scope="module")
def fair():
    return calibrated(200_000)


def test_outcomes_only_for_the_approved(public_table):
    adult = pd.read_parquet(public_table("adult_predictions.parquet"))
    rows = {"y": 1 - adult.label, "p": 1 - adult.p_boosting, "g": adult.sex}
    flags = {"by": "g", "threshold": 0.3, "adverse": True, "require": ["fpr<0.1", "brier<0.5"]}
    whole, part = (demur.audit(r, **flags) for r in (rows, blanked(rows, rows["p"] >= 0.3)))
    assert (verdicts(whole)["equalized_odds"], verdicts(part)["equalized_odds"]) == (
        "fails",
        "undecided",
    )
    assert "holds" not in {*verdicts(part).values(), *(r.verdict for r in part.requirements)}
    assert part.groups["g"]["Female"].impact_ratio == whole.groups["g"]["Female"].impact_ratio
    assert part.overall.selection_rate == whole.overall.selection_rate
    assert part.rows.left_out == {"missing label": (rows["p"] >= 0.3).sum()}
    assert "depends on the decision" in part.notes[0]
    assert str(part).index("depends on the decision") < str(part).index("UNDECIDED")


@pytest.mark.parametrize("cause", ["the score", "'g'"])
def test_no_claim_that_needs_labels_holds_where_they_depend_on(fair, cause):
    by_score = (fair["p"] > 0.2) & (fair["p"] < 0.25)
    is_missing = by_score if cause == "the score" else fair["g"] == "a"
    is_missing = is_missing & (np.arange(200_000) % 2 == 0)
    audit = demur.audit(blanked(fair, is_missing), by="g", adverse=False)
    assert f"depends on {cause}" in audit.doubts[0].summary
    assert [claim for claim, v in verdicts(audit).items() if v == "holds"] == ["demographic_parity"]
    assert {part.calibration.verdict for part in audit.groups["g"].values()} == {"undecided"}


def test_labels_missing_at_random_cost_no_verdict(fair):
    audit = demur.audit(blanked(fair, np.arange(200_000) % 3 == 0), by="g", adverse=False)
    assert (audit.doubts, set(verdicts(audit).values())) == (None, {"holds"})


def test_labels_missing_at_random_rarely_raise_the_doubt():
    random, raised = np.random.default_rng(0), 0
    for seed in range(100):
        rows = blanked(calibrated(400, seed), random.random(400) < 0.5)
        raised += demur.audit(rows, by="g", adverse=False).doubts is not None
    assert raised <= 2


def test_many_classes_with_labels_only_where_the_model_was_sure():
    random = np.random.default_rng(0)
    probs = random.dirichlet([0.3] * 3, 60_000)
    label = (probs.cumsum(axis=1) > random.random((60_000, 1))).argmax(axis=1)
    label = np.where(probs.max(axis=1) > 0.8, label.astype(str), "")
    audit = demur.audit(label=label, probs=probs, require="accuracy>=0.9")
    assert (audit.requirements[0].verdict, audit.overall.calibration.verdict) == ("undecided",) * 2


def test_a_group_with_no_labels_is_shown_and_stops_the_claims(fair):
    rows = blanked(
        fair | {"g": np.where(np.arange(200_000) < 2, "z", fair["g"])}, np.arange(200_000) < 2
    )
    audit = demur.audit(rows, by=["g", np.arange(200_000) % 2], require="g.tpr>0.1", adverse=False)
    own = audit.groups["g"]["z"]
    assert (own.count, own.selection_rate.denominator, own.tpr.value) == (0, 2, None)
    assert verdicts(audit)["equal_opportunity"] == audit.requirements[0].verdict == "undecided"
    assert verdicts(audit)["calibration_within_groups"] == "undecided"
    assert "no labels" in str(audit)
    assert "no labels" in audit.to_html()


@pytest.mark.parametrize("cells", [10**6, 30])
def test_batches_and_saved_tallies_keep_the_unlabelled_rows(tmp_path, cells):
    rows = pd.DataFrame(calibrated(900)).sort_values("p", ascending=False)
    rows = rows.assign(y=rows.y.where(rows.p < 0.6), w=1 + np.arange(900) % 3)
    flags = {"by": "g", "weight": "w", "threshold": 0.6}
    with grid_after(cells):
        whole = demur.audit(rows, **flags)
        with batches_of(50):
            assert_same_audit(demur.audit(rows, **flags), whole)
        for half in (0, 1):
            demur.tally(rows[half::2], **flags, out=tmp_path / f"{half}.tally")
        assert_same_audit(demur.audit([tmp_path / "0.tally", tmp_path / "1.tally"]), whole)
    assert whole.overall.selection_rate.denominator == 1800


def test_a_baselines_selection_rate_uses_every_row():
    rows = calibrated(500) | {"old": np.zeros(500)}
    audit = demur.audit(blanked(rows, rows["p"] >= 0.5), baseline="old")
    assert audit.baseline.overall["selection_rate"].value == pytest.approx(
        (rows["p"] >= 0.5).mean()
    )


@pytest.mark.parametrize(("threshold", "who"), [(1, "Nobody"), (0, "Everybody")])
@pytest.mark.parametrize("population", [False, True])
def test_no_rate_holds_because_nobody_or_everybody_is_selected(threshold, who, population):
    rows = {"label": [0, 1] * 2, "score": [0.3] * 4, "by": {"g": [*"aabb"]}, "count": [9000] * 4}
    demands = ["fpr<0.1" if threshold else "tpr>0.9", "g.impact_ratio>=0.8"]
    audit = demur.audit(**rows, threshold=threshold, population=population, require=demands)
    for claim in ("demographic_parity", "equal_opportunity", "equalized_odds"):
        finding = getattr(audit.fairness["g"], claim)
        assert (finding.verdict, who in finding.summary) == ("undecided", True)
    assert {each.verdict for each in audit.requirements} == {"undecided"}


@pytest.mark.parametrize("from_tally", [False, True])
def test_a_policy_fitted_to_the_approved_alone_says_so_first(from_tally):
    rows = calibrated(3000)
    rows, goal = (
        blanked(rows, rows["p"] >= 0.3),
        {"reject_cost" if from_tally else "max_error": 0.25},
    )
    policy = demur.fit(demur.tally(rows) if from_tally else rows, **goal)
    assert "depends on the score" in policy.notes[0]
    assert policy.guarantee.claim.startswith("Labels are missing for some kinds of row")


def test_a_policy_with_labels_missing_at_random_is_that_of_the_labelled_rows():
    rows, is_missing = calibrated(3000), np.arange(3000) % 4 == 0
    ours = demur.fit(blanked(rows, is_missing), max_error=0.25)
    theirs = demur.fit({name: values[~is_missing] for name, values in rows.items()}, max_error=0.25)
    assert (ours.rule, ours.guarantee, ours.notes) == (theirs.rule, theirs.guarantee, theirs.notes)
