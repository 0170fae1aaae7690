"""Results that look fine at a glance, and what must be said beside them."""

import numpy as np
import openpyxl
import pytest

import demur
from demur.report.sections.audit import advice
from demur.report.showing import full_text
from tests.helpers import calibrated


def test_a_replay_shows_the_rare_class_that_overall_coverage_hides():
    random = np.random.default_rng(0)
    label = np.where(random.random(20_000) < 0.02, "unsafe", "safe")
    found = demur.replay(
        label=label, positive="unsafe", score=random.beta(1, 50, 20_000), query_rate=0.05
    )
    assert found.coverage == pytest.approx(0.9, abs=0.02)
    assert found.class_coverage["unsafe"] < 0.05 < 0.9 < found.class_coverage["safe"]
    assert found.accuracy == pytest.approx(np.mean(label == "safe"))
    assert "Least covered: 'unsafe'" in str(found)
    assert "Least covered" in found.to_html()


def test_a_replay_counts_the_reviews_that_a_policy_adds():
    rows = calibrated(2000)
    policy = demur.fit(rows, reject_cost=0.2)
    assert demur.replay(rows, policy=policy).reviews == policy.apply(rows).abstain.sum() > 0


def test_a_quiet_alarm_on_few_labels_is_no_reassurance():
    assert "could well go unseen" in str(demur.replay(calibrated(200), query_rate=0.01))
    assert "No rise" in str(demur.replay(calibrated(2000), query_rate=0.2))


def test_digits_matched_to_words_are_pointed_out():
    with pytest.warns(demur.DemurWarning, match="1 is taken as 'high'"):
        demur.audit(label=["high", "low"] * 5, positive="high", prediction=[0, 1] * 5)


def test_classes_in_the_wrong_order_are_pointed_out():
    random = np.random.default_rng(0)
    label = random.integers(4, size=400)
    weak = random.normal(size=(400, 4))
    for logits, order, is_noted in (
        (weak + 3 * np.eye(4)[label], [1, 2, 3, 0], True),
        (weak + 3 * np.eye(4)[label], [0, 1, 2, 3], False),
        (weak, [0, 1, 2, 3], False),
    ):
        notes = demur.fit(label=label, logits=logits, classes=order).notes
        assert any("another matching of columns" in note for note in notes) is is_noted


def test_a_refusal_shows_what_was_sent(tmp_path):
    monitor = demur.Monitor.open(tmp_path / "live.db", classes=["a", "b"], coverage=0.95)
    with monitor, pytest.raises(demur.DemurError, match=r"not '97\.0'"):
        monitor.decide(97)
    with pytest.raises(demur.DemurError, match=r"--coverage \('0\.95'\)"):
        demur.Monitor.open(tmp_path / "live.db", coverage=0.9)


@pytest.mark.parametrize(
    ("first", "last", "used"),
    [
        ("x", ["Total", None, 0.4], 2),
        ("x", ["Total", "a", 0.4], 3),
        ("Total", ["Total", None, 0.4], 3),
    ],
)
def test_a_workbooks_total_is_no_case(tmp_path, first, last, used):
    book = openpyxl.Workbook()
    for row in (["firm", "g", "p"], [first, "a", 0.2], ["y", "b", 0.6], last):
        book.active.append(row)
    book.save(tmp_path / "rows.xlsx")
    found = demur.audit(tmp_path / "rows.xlsx", score="p")
    assert found.rows.used == used
    assert any("a total" in note for note in found.notes) == (used == 2)


def test_the_wrong_event_is_pointed_out():
    rows = calibrated(500)
    assert "Check --positive" in demur.audit(rows, positive=0).notes[0]
    assert not any("--positive" in note for note in demur.audit(rows).notes)


def test_a_fair_rule_that_a_tiny_group_ruins_says_so():
    rows = calibrated(2000, centre=-2)
    rows["g"][:2], rows["y"][:2], rows["p"][:2] = "z", [1, 0], [0.1, 0.9]
    notes = " ".join(demur.fit(rows, by="g", fair="equalized-odds", calibrator="none").notes)
    assert "selects nobody" in notes
    assert "'z' have under 30 rows" in notes


def test_a_fit_shows_who_is_selected_and_which_answers_are_wrong():
    rows = calibrated(2000)
    label, score = rows["y"] == 1, rows["p"]
    after = demur.fit(rows, calibrator="none", reject_cost=0.2).report["overall"]["after"]
    assert after["answered_positive_wrong"]["value"] == pytest.approx(
        1 - label[score >= 0.8].mean()
    )
    assert after["answered_negative_wrong"]["value"] == pytest.approx(label[score <= 0.2].mean())
    assert after["positives_missed"]["value"] == pytest.approx(np.mean(score[label] <= 0.2))
    policy = demur.fit(rows, by="g", calibrator="platt", threshold=0.3)
    before = policy.report["groups"]["g"]["a"]["before"]
    assert before["tpr"]["value"] == pytest.approx(
        np.mean(score[label & (rows["g"] == "a")] >= 0.3)
    )
    assert "Selection rate before" in full_text(policy)


def test_the_first_page_names_each_failing_column_and_its_commands_run(cli, write, monkeypatch):
    random = np.random.default_rng(0)
    sex, race = random.integers(2, size=(2, 4000))
    score = np.clip(0.1 + 0.3 * sex + 0.2 * race + 0.35 * random.random(4000), 0, 1)
    label = random.random(4000) < score - 0.2 * sex
    lines = (f"{y:d},{p:.3f},{s},{r}" for y, p, s, r in zip(label, score, sex, race, strict=True))
    path = write("\n".join(["y,p,sex,race", *lines]))
    monkeypatch.chdir(path.parent)
    audit = demur.audit(path, by=["sex", "race"], threshold=0.3)
    assert all(f"by {name}" in str(audit).partition("at a glance")[0] for name in ("sex", "race"))
    commands = [step.command for step in advice.next_steps(audit) if step.command]
    assert len({command[-1] for command in commands}) == len(commands) > 1
    assert {cli(*command[1:]).status for command in commands} == {0}
