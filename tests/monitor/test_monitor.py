import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import demur
from demur.monitor.replay import checkpoints, restored_replay
from tests.helpers import calibrated, strict_loads

RANDOM = np.random.default_rng(0)
PROBS = RANDOM.dirichlet([0.3] * 3, 1500)
LABELS = np.where(np.arange(1500) < 1000, PROBS.argmax(axis=1), RANDOM.integers(3, size=1500))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "live.db"


@pytest.fixture
def monitor(path):
    with demur.Monitor.open(path, classes=["safe", "unsafe"], query_rate=0.5, seed=1) as opened:
        yield opened


@pytest.mark.parametrize(
    "method", [{"query_rate": 0.3}, {"method": "ocpq", "horizon": 200, "thresholds": "dense"}]
)
def test_a_monitor_that_is_reopened_gives_what_a_replay_does(path, method):
    covered = []
    for start in (0, 500, 1000):
        with demur.Monitor.open(path, classes=range(3), seed=5, **method) as monitor:
            for n in range(start, start + 500):
                answer = monitor.decide(PROBS[n], id=n)
                if answer.query:
                    monitor.label(n, LABELS[n])
                else:
                    covered.append(LABELS[n] in answer.set)
            status = monitor.status()
    replay = demur.replay(probs=PROBS, label=LABELS, seed=5, **method)
    assert (status.queries, list(status.alarms), np.mean(covered)) == (
        replay.queries,
        replay.alarms,
        replay.coverage,
    )
    found = (status.coverage_low, status.coverage_high, status.mean_set_size)
    assert found == pytest.approx((replay.coverage_low, replay.coverage_high, replay.mean_set_size))


def test_a_retry_cannot_toss_the_coin_again(monitor):
    first = monitor.decide_many([[0.3, 0.7]] * 21, ids=[*range(20), 0])
    assert [monitor.decide({"unsafe": 0.7, "safe": 0.3}, id=str(n)) for n in range(20)] == first[
        :20
    ]
    assert (first[20], monitor.status().rounds) == (first[0], 20)
    with pytest.raises(demur.DemurError, match="other probabilities"):
        monitor.decide_many([[0.5, 0.5]] * 2, ids=["new", 3])
    assert monitor.status().rounds == 20


def test_labels_may_be_late_out_of_order_repeated_or_volunteered(monitor):
    answers = monitor.decide_many([0.7] * 400)
    asked, given = ([a.id for a in answers if a.query is wanted] for wanted in (True, False))
    before = monitor.status()
    monitor.label(given[0], "safe")
    assert monitor.status() == before
    for name in asked[::-1] * 2:
        monitor.label(name, "UNSAFE")
    after = monitor.status()
    assert (before.pending, after.pending, monitor.queue()) == (len(asked), 0, [])
    assert before.coverage_low < 0.1 < 0.9 < after.coverage_low
    for name, label, message in (
        (asked[0], "safe", "already"),
        (given[0], "unsafe", "already"),
        ("x", "safe", "No decision"),
        (asked[0], "odd", "not one of"),
    ):
        with pytest.raises(demur.DemurError, match=message):
            monitor.label(name, label)
    assert monitor.status() == after


@pytest.mark.parametrize(
    "probs", [[0.3], [0.3, 0.6], [np.nan, 1], [-1, 2], "high", {"safe": 1}, [[0.5, 0.5]], None, 7]
)
def test_bad_probabilities_take_no_round(monitor, probs):
    with pytest.raises(demur.DemurError):
        monitor.decide(probs)
    assert monitor.status().rounds == 0


@pytest.mark.parametrize(
    "other",
    [
        {"coverage": 0.95},
        {"query_rate": 0.1},
        {"seed": 2},
        {"method": "ocpq"},
        {"classes": ["unsafe", "safe"]},
    ],
)
def test_reopening_with_other_settings_is_refused(monitor, path, other):
    with pytest.raises(demur.DemurError, match=f"another --{next(iter(other)).replace('_', '-')}"):
        demur.Monitor.open(path, **other)
    demur.Monitor.open(path, coverage="9/10", query_rate=0.5).close()


def test_a_seed_is_secret_unless_given(tmp_path):
    def queries(name):
        with demur.Monitor.open(tmp_path / name, classes=[0, 1], query_rate=0.5) as monitor:
            return [answer.query for answer in monitor.decide_many([0.5] * 100)]

    assert queries("a.db") != queries("b.db")
    assert (tmp_path / "a.db").stat().st_mode & 0o077 == 0


def test_other_files_are_refused_and_left_alone(tmp_path, write, path, monitor):
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE t (x)").connection.close()
    sqlite3.connect(path).execute("PRAGMA user_version = 3").connection.close()
    for file, message in (
        (write("y,p\n1,0.5\n"), "not a monitor"),
        (tmp_path / "other.db", "another program"),
        (path, "newer demur"),
    ):
        before = file.read_bytes()
        with pytest.raises(demur.DemurError, match=message):
            demur.Monitor.open(file, classes=[0, 1])
        assert file.read_bytes() == before
    with pytest.raises(demur.DemurError, match="needs its classes"):
        demur.Monitor.open(tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()


def test_pruning_keeps_the_queue_and_changes_no_figure(monitor):
    monitor.decide_many([0.7] * 300)
    before, queue = monitor.status(), monitor.queue(1000)
    assert monitor.prune(keep=1) >= 300 - len(queue) - 1
    assert (monitor.status(), monitor.queue(1000), monitor.decide(0.5).round) == (
        before,
        queue,
        301,
    )


def test_a_policy_calibrates_and_its_reviews_teach_nothing(path):
    rows = calibrated(2000)
    rows["y"] = np.where(rows["y"], "bad", "good")
    policy = demur.fit(rows, positive="bad", reject_cost=0.2)
    with demur.Monitor.open(path, policy=policy, seed=0) as monitor:
        answers = monitor.decide_many([0.5, 0.99] * 50, items=["unsure", "sure"] * 50)
        assert (
            {a.review for a in answers[::2] if not a.query}
            == {True}
            != {a.review for a in answers[1::2]}
        )
        reviews = [each for each in monitor.queue() if each.reason == "policy"]
        assert {each.item for each in reviews} == {"unsure"}
        before = monitor.status()
        monitor.label_many([each.id for each in reviews], ["bad"] * len(reviews))
        after = monitor.status()
        assert (after.queued, after.promises) == (before.pending, before.promises)
    with pytest.raises(demur.DemurError, match="another --policy"):
        demur.Monitor.open(path, policy=demur.fit(rows, positive="bad", reject_cost=0.1))


def test_a_policys_class_order_and_baseline_are_used(path):
    names = np.array(["z", "a", "m"])
    policy = demur.fit(
        probs=PROBS[:1000], classes=names, label=names[LABELS[:1000]], calibrator="none"
    )
    with demur.Monitor.open(path, policy=policy, query_rate=0.9, seed=0) as monitor:
        asked = [a.id for a in monitor.decide_many([[0.8, 0.1, 0.1]] * 60) if a.query]
        monitor.label_many(asked[:40], ["z"] * 40)
        assert not monitor.status().alarm
        monitor.label_many(asked[40:], ["a"] * len(asked[40:]))
        assert monitor.status().alarm
        monitor.clear_alarm()
        assert (monitor.status().alarm, len(monitor.status().alarms)) == (False, 1)
    replay = demur.replay(
        probs=PROBS[1000:], label=names[LABELS[1000:]], policy=policy, query_rate=0.1
    )
    assert len(replay.alarms) == 1


@pytest.mark.parametrize("name", ["tracker", "ocpq"])
def test_version_1_states_open_whole(cli, path, name):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / f"monitor-{name}-v1.db", path)
    assert "after 60 rounds" in cli("show", path).out
    with demur.Monitor.open(path) as monitor:
        status, waiting = monitor.status(), monitor.queue()
        assert monitor.decide(0.0, id=0).round == 1
        assert (status.rounds, status.pending, waiting[0].item) == (60, 1, "text")
        monitor.label(waiting[0].id, 1)
        assert (monitor.status().pending, monitor.decide(0.5).round) == (0, 61)


@pytest.mark.parametrize("method", ["tracker", "ocpq", "aci"])
def test_the_replay_command(cli, write, tmp_path, method):
    rows = write("y,p\n" + "1,0.9\n0,0.3\n0,0.6\n" * 333 + "1,0.8\n")
    ran = cli("replay", rows, "--method", method, "--seeds", "3", "--json", tmp_path / "r.json")
    document = strict_loads((tmp_path / "r.json").read_text())
    assert document["queries"] == pytest.approx(1000 if method == "aci" else 100, rel=0.2)
    assert document["coverage_low"] <= document["coverage"] <= document["coverage_high"]
    assert ("regret_bound" in document, len(document["runs"])) == (method == "ocpq", 3)
    assert cli("show", tmp_path / "r.json").out == ran.out
    assert cli("replay", write("y,p\n1,0.5\n"), "--method", method).status == 0


@pytest.mark.parametrize("method", ["tracker", "ocpq", "aci"])
def test_a_saved_replay_opens_as_the_result_that_was_saved(method):
    result = demur.replay(probs=PROBS, label=LABELS, method=method, seeds=2)
    opened = restored_replay(strict_loads(json.dumps(result.to_dict())), "r.json")
    assert vars(opened) == vars(result)
    assert checkpoints(opened)[-1].coverage == pytest.approx(result.runs[0].coverage)


def test_a_saved_replay_may_lack_the_later_figures_but_not_the_first():
    document = demur.replay(probs=PROBS, label=LABELS).to_dict()
    for name in ("class_coverage", "accuracy", "reviews", "sha256"):
        del document[name]
    opened = restored_replay(document, "r.json")
    assert (opened.class_coverage, opened.accuracy, opened.rounds) == ({}, None, 1500)
    del document["rounds"]
    with pytest.raises(demur.DemurError, match=r"r\.json is cut off or damaged"):
        restored_replay(document, "r.json")


def test_pandas_objects_are_matched_by_class_name(monitor):
    first = monitor.decide([0.01, 0.99], id="a")
    assert monitor.decide(pd.Series({"unsafe": 0.99, "safe": 0.01}), id="a") == first
    assert monitor.decide(pd.Series([0.01, 0.99]), id="a") == first
    assert monitor.decide_many(pd.DataFrame({"unsafe": [0.99], "safe": [0.01]}), ids=["a"]) == [
        first
    ]


def test_a_policy_that_picks_one_class_cannot_invert_an_items_numbers(path):
    rows = {"y": ["bad", "good"], "p_bad": [0.9, 0.2], "p_good": [0.1, 0.8]}
    policy = demur.fit(rows, probs="p_*", positive="BAD")
    assert policy.classes == ("good", "bad")
    with pytest.raises(demur.DemurError, match=r"Give --classes.*without --positive"):
        demur.Monitor.open(path, policy=policy)


def test_a_replay_takes_its_event_from_the_policy():
    rows = calibrated(500)
    coded = rows | {"y": 2 - rows["y"]}
    policy = demur.fit(coded, positive=1, calibrator="none")
    assert demur.replay(coded, policy=policy).recall == demur.replay(rows).recall
    with pytest.raises(demur.DemurError, match="--positive differs"):
        demur.replay(coded, policy=policy, positive=2)
