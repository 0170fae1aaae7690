"""A label outside the model's classes is an error of the model, and a slip in names is refused."""

import re

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy.special import softmax
from sklearn.metrics import brier_score_loss, roc_auc_score

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


def world(size, outside=0.06, seed=0, width=4):
    """A model that is calibrated among its classes, and as sure of itself on rows outside them."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 3, (size, width))
    label = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return logits, np.where(random.random(size) < outside, -1, label)


def coverage_of(policy, logits, label, **more):
    sets = policy.apply(logits=logits, seed=0, **more).sets
    return np.array([true in found for true, found in zip(label.tolist(), sets, strict=True)])


@pytest.mark.parametrize("population", [False, True])
@pytest.mark.parametrize("role", ["probs", "logits"])
def test_the_audit_is_that_of_a_class_with_probability_0(role, population):
    logits, label = world(300)
    probs = softmax(logits, axis=1)
    given = {role: probs if role == "probs" else logits}
    audit = demur.audit(label=label, population=population, **given)
    padded, size = np.column_stack([np.zeros(300), probs]), (label < 0).sum()
    assert float(audit.overall.accuracy.value) == pytest.approx((probs.argmax(1) == label).mean())
    brier = sum(brier_score_loss(label == k - 1, padded[:, k]) for k in range(5))
    assert float(audit.overall.brier.value) == pytest.approx(brier)
    assert f"{size} rows gave probability 0" in audit.overall.log_loss.reason
    for k in range(4):
        auc = roc_auc_score(label == k, probs[:, k])
        assert float(audit.classes[str(k)].auc.value) == pytest.approx(auc)
    assert f"In {size} of 300 rows the label is outside the model's classes: '-1'" in audit.notes[0]


def test_it_is_a_negative_for_the_positive_class():
    logits, label = world(300)
    audit = demur.audit(label=label, logits=logits, positive=3)
    alone = demur.audit(label=label == 3, score=softmax(logits, axis=1)[:, 3])
    assert audit.overall.brier.value == pytest.approx(alone.overall.brier.value)
    assert "counts as a negative" in audit.notes[0]


def test_the_note_counts_the_rows_used_and_a_tally_keeps_them(tmp_path):
    rows = {
        "label": ["0", "1", "oos", "spam", "gone", None],
        "probs": [[0.7, 0.3]] * 6,
        "count": [10, 10, 2, 3, 0, 1],
    }
    demur.tally(**rows, out=tmp_path / "a.tally")
    audit = demur.audit(tmp_path / "a.tally")
    assert audit.overall.accuracy.value == pytest.approx(10 / 25)
    assert "In 5 of 25 rows the label is outside the model's classes: 'spam', 'oos'." in str(
        audit.notes
    )


@pytest.mark.parametrize(
    ("names", "classes", "message"),
    [
        ([1, 2, 3, 4], None, "shifted by one.*Subtract 1 from the labels"),
        ([0, 1, 2, 3], [1, 2, 3, 4], "shifted by one.*Add 1 to the labels"),
        (["ash", "elm", "fir", "oak"], None, "No label is among the classes.*--classes"),
        ([0, 10, 20, 30], None, "Few labels are among the classes"),
        (["a", "b", "c", "red oak"], ["a", "b", "c", "Red_Oak"], "'Red_Oak' is spelled almost"),
        (["a", "b", "c", "café"], ["a", "b", "c", "cafe"], "'cafe' is spelled almost"),
        ([0, 1, 2, 3], [f"class {k}" for k in range(4)], "is spelled almost"),
        (["a", "b", "c", "automobile"], ["a", "b", "c", "car"], "no label is 'car'"),
        ([0, 1, 2, 0.5], None, "looks like a measurement"),
    ],
)
@pytest.mark.parametrize("command", [demur.audit, demur.tally, demur.fit, demur.replay])
def test_other_names_for_the_classes_are_refused(command, names, classes, message):
    logits, label = world(200, outside=0)
    with pytest.raises(demur.DemurError, match=message) as caught:
        command(label=[names[k] for k in label], logits=logits, classes=classes)
    assert "--where" not in str(caught.value)


def test_a_shift_is_refused_beside_rows_that_are_outside():
    logits, label = world(200)
    with pytest.raises(demur.DemurError, match="shifted by one"):
        demur.audit(label=np.where(label < 0, -1, label + 1), logits=logits)


def test_a_column_of_zeros_settles_a_doubtful_label():
    logits, label = world(200, outside=0)
    logits = np.column_stack([logits, np.full(200, -np.inf)])
    audit = demur.audit(label=label + 1, logits=logits)
    assert audit.overall.accuracy.value == pytest.approx((logits.argmax(1) == label + 1).mean())


@pytest.mark.parametrize(("size", "outside", "width"), [(400, 0.7, 4), (60, 0.1, 100)])
def test_many_outside_rows_or_many_absent_classes_are_no_slip(size, outside, width):
    logits, label = world(size, outside, width=width)
    audit = demur.audit(label=label, logits=logits)
    assert audit.overall.accuracy.value == pytest.approx((logits.argmax(1) == label).mean())


@pytest.mark.parametrize("calibrator", ["temperature", "platt", "isotonic", "auto"])
def test_the_calibrator_learns_from_the_others_and_the_report_counts_all(calibrator):
    logits, label = world(600, outside=0.2)
    policy = demur.fit(label=label, logits=logits, calibrator=calibrator)
    inside = demur.fit(label=label[label >= 0], logits=logits[label >= 0], calibrator=calibrator)
    ours, theirs = (each.apply(logits=logits).probability for each in (policy, inside))
    assert ours == pytest.approx(theirs)
    assert (policy.data.rows, policy.data.calibrator_rows) == (600, (label >= 0).sum())
    before = policy.to_dict()["report"]["overall"]["before"]
    assert before["accuracy"]["value"] == pytest.approx((logits.argmax(1) == label).mean())
    assert "outside the model's classes" in " ".join(str(policy).split())


def test_max_error_keeps_its_ceiling():
    logits, label = world(30_000, seed=99)
    errors = []
    for seed in range(20):
        some, true = world(3000, seed=seed)
        policy = demur.fit(label=true, logits=some, max_error=0.15, calibrator="temperature")
        answered = ~policy.apply(logits=logits).abstain
        errors.append((logits.argmax(1) != label)[answered].mean())
    assert np.sum(np.array(errors) > 0.15) <= 2


@pytest.mark.parametrize("sets", ["lac", "aps", "raps"])
def test_coverage_counts_them_as_misses(sets):
    logits, label = world(10_000, seed=99)
    found, reported = [], []
    for seed in range(8):
        some, true = world(2000, seed=seed)
        policy = demur.fit(label=true, logits=some, coverage=0.85, sets=sets, calibrator="none")
        found.append(coverage_of(policy, logits, label).mean())
        reported.append(policy.to_dict()["report"]["overall"]["after"]["coverage"]["value"])
    assert 0.85 <= np.mean(found) <= 0.875
    assert np.mean(reported) == pytest.approx(np.mean(found), abs=0.012)


def test_an_impossible_coverage_is_refused_even_on_a_lucky_sample():
    made = 0
    for seed in range(40):
        logits, label = world(300, outside=0.105, seed=seed)
        try:
            demur.fit(label=label, logits=logits, coverage=0.9, calibrator="none")
            made += 1
        except demur.DemurError as error:
            best = float(re.search(r"support is --coverage ([\d.]+\d)", str(error))[1])
    assert made <= 2
    policy = demur.fit(label=label, logits=logits, coverage=best, calibrator="none")
    assert coverage_of(policy, *world(5000, outside=0.105, seed=99)).mean() >= best


def test_each_group_is_covered_or_named():
    def grouped(seed):
        logits, label = world(8000, outside=0.2, seed=seed)
        group = np.repeat(["mail", "chat"], 4000)
        label[:4000] = world(8000, outside=0, seed=seed)[1][:4000]
        return logits, label, {"via": group}

    logits, label, by = grouped(0)
    with pytest.raises(demur.DemurError, match="of the rows of 'chat'"):
        demur.fit(label=label, logits=logits, by=by, coverage=0.85, per="via")
    policy = demur.fit(label=label, logits=logits, by=by, coverage=0.7, per="via")
    logits, label, by = grouped(1)
    covered = coverage_of(policy, logits, label, by=by).reshape(2, -1).mean(axis=1)
    assert covered == pytest.approx([0.7, 0.71], abs=0.03)


def test_a_population_is_covered_exactly():
    rows = {"label": [0, 1, -1], "probs": [[0.8, 0.2]] * 3, "weight": [7, 2, 1], "population": True}
    for coverage, members in ((0.7, 1), (0.75, 2), (0.9, 2)):
        policy = demur.fit(**rows, coverage=coverage, calibrator="none")
        assert len(policy.apply(probs=[[0.8, 0.2]]).sets[0]) == members
    with pytest.raises(demur.DemurError, match="cannot be promised"):
        demur.fit(**rows, coverage=0.91, calibrator="none")


def test_goals_say_what_they_leave_out():
    logits, label = world(2000, outside=0.3)
    each = demur.fit(label=label, logits=logits, coverage=0.9, per="class")
    assert "this leaves them out" in each.guarantee.claim
    assert coverage_of(each, logits, label)[label >= 0].mean() == pytest.approx(0.9, abs=0.03)
    cost = demur.fit(label=label, logits=logits, reject_cost=0.1)
    assert cost.guarantee.claim.startswith("Nothing is promised")


@pytest.mark.parametrize("method", ["tracker", "aci", "ocpq"])
def test_a_replay_never_covers_them(method):
    logits, label = world(4000, outside=0.3)
    with pytest.warns(demur.DemurWarning, match="out of reach"):
        result = demur.replay(label=label, logits=logits, method=method)
    assert result.coverage <= 0.72
    assert result.coverage_low <= result.coverage <= result.coverage_high
    assert result.class_coverage["(outside the classes)"] == 0
    assert result.mean_set_size <= result.classes == 4
    assert result.accuracy == pytest.approx((logits.argmax(1) == label).mean())
    assert "promises" not in str(result)


def test_a_replay_reaches_a_target_that_they_leave_room_for():
    logits, label = world(6000)
    policy = demur.fit(label=label, logits=logits, calibrator="temperature")
    result = demur.replay(label=label, logits=logits, policy=policy, method="aci", coverage=0.85)
    assert result.coverage == pytest.approx(0.85, abs=0.01)


def test_no_advice_hides_rows_or_its_price():
    with pytest.raises(demur.DemurError, match=r"third value.*could hide") as caught:
        demur.audit(label=["yes", "no", "pending"], score=[0.9, 0.2, 0.5])
    assert "--where" not in str(caught.value)
    with pytest.raises(demur.DemurError, match="never for a sample"):
        demur.audit(label=[0, 1, 0.5], score=[0.9, 0.2, 0.5])
    score = np.random.default_rng(0).random(1000)
    label, by = np.random.default_rng(1).random(1000) < score, {"g": ["a"] * 990 + ["b"] * 10}
    policy = demur.fit(label=label, score=score, by=by, fair="demographic-parity")
    assert "gets no equal treatment" in " ".join(policy.notes)
    with pytest.raises(demur.DemurError, match="nothing is then promised of them"):
        policy.apply(score=[0.5], by={"g": ["c"]})


def test_clinc150_keeps_its_ceiling_with_out_of_scope_requests(public_table):
    table = pq.read_table(public_table("clinc150_tfidf_logits.parquet"))
    table = table.filter(pc.field("split") == "test")
    is_fitted = np.random.default_rng(0).random(len(table)) < 0.5
    policy = demur.fit(table.filter(is_fitted), label="label", logits="logit_*", max_error=0.1)
    new = table.filter(~is_fitted)
    decided = policy.apply(new)
    is_wrong = decided.probability.argmax(axis=1) != new["label"].to_numpy()
    assert is_wrong[~decided.abstain].mean() <= 0.1 < 0.2 < is_wrong.mean()
