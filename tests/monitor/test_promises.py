"""A policy's promise, from the fit through the monitor and back to an audit."""

import numpy as np
import pandas as pd
import pytest

import demur
from benchmarks.online.streams import guard
from demur.monitor.bounds import Mixture

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")
SCORE, LABEL = guard(0, rounds=6000)
ROWS = pd.DataFrame({"p": SCORE, "y": np.array(["safe", "unsafe"])[LABEL]})
ROWS["lang"] = np.random.default_rng(0).choice(["de", "en"], len(ROWS))
FITTING, STREAM = ROWS[:5000], ROWS[5000:].reset_index(drop=True)


def fit(**goal):
    return demur.fit(FITTING, positive="unsafe", calibrator="none", **goal)


def sent(monitor, rows, *, labels=True):
    by = rows[["lang"]].to_dict("records")
    answers = monitor.decide_many(rows.p.to_numpy(), ids=rows.index, by=by)
    asked = [int(answer.id) for answer in answers if answer.query and labels]
    monitor.label_many(asked, rows.y[asked])
    return answers


def promised(monitor, **span):
    return [
        (p.figure, p.target, p.label, *p.groups.values()) for p in monitor.status(**span).promises
    ]


@pytest.mark.parametrize(
    ("goal", "promises"),
    [
        ({}, [("coverage", 0.9, None)]),
        ({"coverage": 0.96}, [("coverage", 0.96, None)]),
        (
            {"coverage": 0.8, "per": "class"},
            [("coverage", 0.8, "safe"), ("coverage", 0.8, "unsafe")],
        ),
        ({"coverage": 0.8, "per": "lang"}, [("coverage", 0.8, None, g) for g in ("de", "en")]),
        ({"max_error": 0.02}, [("answered_error", 0.02, None), ("coverage", 0.9, None)]),
        (
            {"min_recall": 0.9, "per": "lang"},
            [*(("recall", 0.9, "unsafe", g) for g in ("de", "en")), ("coverage", 0.9, None)],
        ),
        (
            {"min_recall": 0.9, "min_precision": 0.3},
            [("recall", 0.9, "unsafe"), ("precision", 0.3, "unsafe"), ("coverage", 0.9, None)],
        ),
    ],
    ids=str,
)
def test_the_promise_is_the_policys_or_that_of_the_same_flags(tmp_path, goal, promises):
    made = [{"policy": fit(**goal)}]
    made += [{"classes": ["safe", "unsafe"], **goal}] * ("min_precision" not in goal)
    for number, settings in enumerate(made):
        with demur.Monitor.open(tmp_path / f"{number}.db", **settings) as monitor:
            sent(monitor, STREAM[:50])
            assert promised(monitor) == promises
        demur.Monitor.open(tmp_path / f"{number}.db", **settings).close()


@pytest.mark.parametrize(
    ("goal", "settings", "message"),
    [
        ({"cost_fp": 1, "cost_fn": 5}, {"min_recall": 0.9}, "drop its own goal"),
        ({"max_error": 0.02}, {"min_recall": 0.9}, "drop its own goal"),
        ({"coverage": 0.8, "per": "class"}, {"method": "ocpq"}, "would not keep"),
        (None, {"classes": "abc", "min_recall": 0.9}, "about one class"),
        (None, {"classes": "ab", "min_recall": 0.9, "max_error": 0.1}, "keeps only one"),
        (None, {"classes": "ab", "frozen": True}, "Give the --policy"),
        (None, {"classes": "ab", "method": "ocpq", "queries": "targeted"}, "for the tracker"),
    ],
)
def test_a_promise_that_cannot_be_kept_is_refused_at_the_start(tmp_path, goal, settings, message):
    given = {"policy": fit(**goal)} if goal else {"classes": list(settings["classes"])}
    with pytest.raises(demur.DemurError, match=message):
        demur.Monitor.open(tmp_path / "live.db", **settings | given)
    assert not list(tmp_path.iterdir())


def test_a_flag_that_asks_for_less_than_the_policy_says_so(tmp_path):
    with pytest.warns(demur.DemurWarning, match="0.9 replaces the policy's promise of 0.96"):
        demur.Monitor.open(tmp_path / "live.db", policy=fit(coverage=0.96), coverage=0.9).close()
    assert demur.replay(STREAM, policy=fit(coverage=0.96)).target == 0.96
    assert demur.replay(STREAM, policy=fit(coverage=0.96), coverage=0.9).target == 0.9


def test_a_warm_start_gives_useful_sets_from_the_first_round():
    random = np.random.default_rng(0)
    probs = random.dirichlet([0.05] * 30, 2300)
    label = (probs.cumsum(axis=1)[:, :-1] < random.random((2300, 1))).sum(axis=1)
    policy = demur.fit(probs=probs[:2000], label=label[:2000], calibrator="none")
    found = demur.replay(probs=probs[2000:], label=label[2000:], policy=policy, query_rate=0.001)
    assert found.coverage == pytest.approx(0.9, abs=0.04)
    assert found.mean_set_size < 5


def test_each_group_keeps_its_own_recall_where_only_one_shifts():
    score, label = (
        np.concatenate(parts)
        for parts in zip(guard(1, 3, 20_000), guard(2, 1, 20_000), strict=True)
    )
    order = np.argsort(np.tile(np.arange(25_000), 2), kind="stable")
    rows = pd.DataFrame({"p": score, "y": label, "lang": np.repeat(["en", "de"], 25_000)}).iloc[
        order
    ]
    policy = demur.fit(rows[:10_000], min_recall=0.9, per="lang")
    frozen, kept = (
        demur.replay(rows[10_000:], policy=policy, query_rate=0.3, frozen=is_frozen)
        for is_frozen in (True, False)
    )
    assert frozen.group_recall["lang"]["de"] < 0.85 < 0.9 < min(kept.group_recall["lang"].values())
    assert kept.class_alarms
    assert "Least caught" in str(kept)


def test_after_an_outage_the_monitor_answers_again():
    random = np.random.default_rng(0)
    score = np.full(12_000, 0.99)
    label = random.random(12_000) < np.where(np.arange(12_000) < 500, 0.3, 0.99)
    found = demur.replay(score=score, label=label, max_error=0.1, query_rate=0.2)
    assert (
        min(found.history["recent_answer_rate"])
        < 0.1
        < 0.9
        < found.history["recent_answer_rate"][-1]
    )


def test_a_fixed_rule_gives_no_decision_for_a_group_that_it_never_saw(tmp_path):
    policy = fit(by="lang", fair="demographic-parity")
    with demur.Monitor.open(tmp_path / "live.db", policy=policy, query_rate=1e-6) as monitor:
        known, new = monitor.decide_many([0.9] * 2, by=[{"lang": " DE"}, {"lang": "fr"}])
        with pytest.warns(demur.DemurWarning, match="came without"):
            bare = monitor.decide(0.9)
    assert [(a.decision, a.abstain, a.review) for a in (known, new, bare)] == [
        ("unsafe", False, False),
        *[(None, True, False)] * 2,
    ]


def test_a_policy_that_picks_one_class_takes_the_numbers_and_labels_of_all(tmp_path):
    rows = FITTING.assign(
        p_unsafe=FITTING.p, p_safe=(1 - FITTING.p) / 2, p_spam=(1 - FITTING.p) / 2
    )
    policy = demur.fit(rows, probs="p_*", positive="unsafe", min_recall=0.9)
    order = ["unsafe", "spam", "safe"]
    with demur.Monitor.open(tmp_path / "a.db", policy=policy, classes=order, query_rate=1e-6) as m:
        answers = m.decide_many([[0.9, 0.05, 0.05], [0, 0.1, 0.9]], ids=["a", "b"])
        m.label("b", "spam")
        rounds = m.export().to_pydict()
    assert [answer.decision for answer in answers] == list(policy.classes[::-1])
    assert (rounds["p_spam"], rounds["label"]) == ([0.05, 0.1], [None, policy.classes[0]])


@pytest.fixture
def guarded(address):
    policy = fit(min_recall=0.9, by="lang")
    with demur.Monitor.open(address, policy=policy, query_rate=0.3, seed=0) as monitor:
        yield monitor


def test_the_estimates_and_bounds_are_their_formulas(guarded):
    for start in range(0, 3000, 700):
        sent(guarded, STREAM[start : min(start + 700, 3000)])
    rounds = guarded.export().to_pandas()
    status, least = guarded.status(), 0.15
    for own, found in (
        (rounds, status.estimates),
        (rounds[rounds.lang == "de"], status.estimates.groups["lang"]["de"]),
        (rounds[1000:2500], guarded.status(since=1001, until=2500).estimates),
    ):
        is_flagged, asked = own.demur_choice == "unsafe", own[own.demur_query]
        events = ((asked.label == "unsafe") - asked.p_unsafe) / asked.demur_chance
        total = own.p_unsafe.sum() + events.sum()
        missed = (own.p_unsafe[~is_flagged].sum() + events[~is_flagged].sum()) / total
        missed = min(max(missed, 0), 1)
        spread = (1 - asked.demur_chance) @ (events * (~is_flagged[asked.index] - missed)) ** 2
        low = 1 - missed - 1.959964 * np.sqrt(spread + least**-2) / total
        assert (found.recall.value, found.recall.low) == pytest.approx((1 - missed, low))

        mixture, caught = Mixture(least, least), asked[asked.label == "unsafe"]
        hits, misses = (
            mixture.penalties(caught.demur_chance[is_flagged == side].to_numpy()).sum(axis=0)
            for side in (True, False)
        )
        fewest = mixture.fewest(hits, 0.0125)
        assert found.recall.guaranteed_low == pytest.approx(
            fewest / (fewest + mixture.most(misses, 0.0125))
        )
    assert sum(day.rounds for day in status.estimates.periods.values()) == 3000


def test_with_its_queries_waiting_nothing_is_estimated_or_shown_to_hold(guarded):
    sent(guarded, STREAM[:2000], labels=False)
    status = guarded.status()
    assert {p.verdict for p in status.promises} == {"undecided"}
    assert status.estimates.accuracy.value is None
    assert "wait for a label" in status.estimates.recall.reason
    assert status.promises[0].estimate.guaranteed_low == 0


def test_a_corrected_label_leaves_no_trace_in_the_figures(guarded, tmp_path):
    answers = sent(guarded, STREAM[:1500], labels=False)
    asked = [int(answer.id) for answer in answers if answer.query]
    guarded.label_many(asked, ["none of these", *["unsafe"] * (len(asked) - 1)])
    wrong = guarded.status()
    with pytest.raises(demur.ConflictError, match=r"'none of these'.*correction"):
        guarded.label(asked[0], "safe")
    guarded.correct_many(asked, STREAM.y[asked])
    policy = fit(min_recall=0.9, by="lang")
    with demur.Monitor.open(tmp_path / "b.db", policy=policy, query_rate=0.3, seed=0) as right:
        sent(right, STREAM[:1500])
        expected = right.status()
        assert guarded.export()["label"] == right.export()["label"]
    assert wrong.promises[0].verdict == "fails"
    for name in ("accuracy", "recall", "coverage"):
        found = vars(getattr(guarded.status().estimates, name))
        assert found == pytest.approx(vars(getattr(expected.estimates, name)))


def test_a_roll_over_keeps_the_queue_the_history_and_the_bounds(guarded, address):
    first = sent(guarded, STREAM[:500], labels=False)
    before, queue, policy = guarded.status(), guarded.queue(1000), fit(min_recall=0.95)
    with pytest.raises(demur.DemurError, match=r"another --policy.*--roll-over"):
        demur.Monitor.open(address, policy=policy)
    for _ in range(2):
        demur.Monitor.open(address, policy=policy, roll_over=True).close()
    after = guarded.status()
    assert (after.version, after.promises[0].target, guarded.queue(1000)) == (2, 0.95, queue)
    assert (after.coverage_low, after.coverage_high) == (before.coverage_low, before.coverage_high)
    assert sent(guarded, STREAM[:500]) == first
    assert (guarded.status().pending, guarded.decide(0.5).version) == (0, 2)
    with pytest.raises(demur.DemurError, match="same ones in the same order"):
        guarded.roll_over(demur.fit(FITTING, positive="safe", score=1 - FITTING.p))


def test_pruning_keeps_labels_and_each_days_figures(guarded):
    sent(guarded, STREAM[:1000])
    before = guarded.status(by="month")
    assert guarded.prune(1) >= 999 - before.queries
    assert guarded.export()["label"].null_count <= 1
    assert guarded.prune(1, labelled=True) >= before.queries - 1
    assert (
        guarded.status(since="2020-01-01", by="month").estimates.periods.keys()
        == before.estimates.periods.keys()
    )
    assert guarded.status().estimates.recall.value == pytest.approx(before.estimates.recall.value)
    with pytest.raises(demur.DemurError, match="pruned"):
        guarded.status(since=5)


def test_a_status_takes_times_days_and_any_group(tmp_path, monkeypatch):
    with demur.Monitor.open(tmp_path / "live.db", classes=["safe", "unsafe"]) as monitor:
        for day in range(3):
            monkeypatch.setattr("time.time", lambda day=day: 1_709_251_200 + 86_400 * day + 60)
            sent(monitor, STREAM[100 * day : 100 * day + 100])

        def rounds(**span):
            return monitor.status(**span).estimates.rounds

        assert list(monitor.status().estimates.periods) == [
            "2024-03-01",
            "2024-03-02",
            "2024-03-03",
        ]
        assert (rounds(since="2024-03-02"), rounds(until="2024-03-02"), rounds(since=251)) == (
            200,
            200,
            50,
        )
        assert rounds(since="2024-03-02T01:01+01:00", until="2024-03-02T00:01Z") == 100
        assert (rounds(since="2024-03-03T00:02"), rounds(since=1, until="2024-03-01")) == (0, 100)
        assert (
            sum(own.rounds for own in monitor.status(by="lang").estimates.groups["lang"].values())
            == 300
        )
        for span, message in (({"since": "March"}, "such as"), ({"by": "language"}, "with 'lang'")):
            with pytest.raises(demur.DemurError, match=message):
                monitor.status(**span)


def test_an_audit_of_a_guard_is_of_its_decisions(cli, guarded, address, tmp_path):
    sent(guarded, STREAM)
    rounds = guarded.export().to_pandas()
    truth = (rounds.demur_choice == "unsafe")[STREAM.y == "unsafe"].mean()
    audit = demur.audit(address, by="lang")
    assert audit.overall.tpr.low <= truth <= audit.overall.tpr.high
    assert (set(audit.groups["lang"]), audit.overall.brier) == ({"de", "en"}, None)
    assert demur.audit(guarded, score="demur_probability").overall.brier.value < 0.05
    assert cli("export", address, "--out", tmp_path / "rounds.csv").status == 0
    of_file = demur.audit(tmp_path / "rounds.csv", prediction="demur_choice", positive="unsafe")
    assert of_file.overall.tpr.value == pytest.approx(audit.overall.tpr.value)
    assert "'unsafe' at least 90" in " ".join(cli("show", address).out.split())


def test_labels_that_nobody_asked_for_are_exported_but_never_audited(guarded, tmp_path):
    answers = sent(guarded, STREAM[:3000])
    before = demur.audit(guarded).overall
    complaints = [a.id for a in answers if a.decision == "unsafe" and STREAM.y[int(a.id)] == "safe"]
    guarded.label_many(complaints, ["safe"] * len(complaints))
    guarded.export(tmp_path / "rounds.parquet")
    labels = pd.read_parquet(tmp_path / "rounds.parquet").label.count()
    assert labels == guarded.status().queries + len(complaints)
    of_file = demur.audit(tmp_path / "rounds.parquet", prediction="demur_choice", positive="unsafe")
    assert of_file.overall.fpr == demur.audit(guarded).overall.fpr == before.fpr
    with pytest.raises(demur.DemurError, match="For its decisions give --prediction"):
        demur.audit(tmp_path / "rounds.parquet")


def test_no_audit_holds_where_reviewers_pass_over_queries_or_are_far_behind(guarded):
    def verdict():
        audit = demur.audit(guarded, require="accuracy>=0.3")
        return audit.requirements[0].verdict, [doubt.about for doubt in audit.doubts or ()][:1]

    sent(guarded, STREAM[:2000])
    assert verdict() == ("holds", [])
    asked = [int(a.id) for a in sent(guarded, STREAM[2000:4000], labels=False) if a.query]
    assert verdict() == ("undecided", ["rows"])
    guarded.label_many(asked[1:], STREAM.y[asked[1:]])
    assert verdict() == ("undecided", ["labels"])
    rounds, columns = guarded.export(), {"prediction": "demur_choice", "positive": "unsafe"}
    with pytest.raises(demur.DemurError, match="this query has no label"):
        demur.audit(rounds, **columns)
    assert demur.audit(rounds, **columns, where=f"round<={asked[0]}").rows.used == asked[0]


def test_another_column_never_stands_in_for_the_one_that_was_promised():
    rows = STREAM.assign(site=np.where(STREAM.index % 2, "north", "south"))
    found = demur.replay(rows, policy=fit(min_recall=0.9, per="lang"), by="site")
    assert {column: set(own) for column, own in found.group_recall.items()} == {
        "lang": {"de", "en"},
        "site": {"north", "south"},
    }


def test_a_replay_that_misses_the_recall_of_one_group_has_not_met_it():
    rows = STREAM.assign(lang=np.where(STREAM.index < 600, "de", "en"))
    rows["p"] = ((rows.y == "unsafe") & (rows.lang == "en")).astype(float)
    found = demur.replay(rows, positive="unsafe", min_recall=0.7, per="lang", query_rate=0.001)
    assert found.recall >= 0.7
    assert "was MISSED" in str(found)


def opened(tmp_path, name="live", **settings):
    return demur.Monitor.open(tmp_path / f"{name}.db", **{"query_rate": 0.3, "seed": 0} | settings)


@pytest.mark.parametrize("goal", [{"min_recall": 0.9}, {"max_error": 0.02}], ids=str)
def test_correcting_late_labels_takes_back_only_their_own_steps(tmp_path, goal):
    shares = []
    for slips in (0, 10):
        with opened(tmp_path, slips, policy=fit(**goal)) as monitor:
            answers = sent(monitor, STREAM[:1000], labels=False)
            asked = STREAM.loc[[int(answer.id) for answer in answers if answer.query]]
            slipped = asked[asked.y == "safe"].nsmallest(slips, "p").index
            monitor.label_many(asked.index, asked.y.mask(asked.index.isin(slipped), "unsafe"))
            monitor.correct_many(slipped, ["safe"] * slips)
            later = [a for a in sent(monitor, STREAM[1000:3000], labels=False) if not a.query]
        shares.append(np.mean([answer.decision == "safe" for answer in later]))
    assert shares[1] == pytest.approx(shares[0], abs=0.02)


def test_a_new_promise_is_judged_on_its_own_rounds(tmp_path):
    loose, strict = fit(max_error=0.3), fit(max_error=0.2)
    assert loose.rule == strict.rule
    with opened(tmp_path, policy=loose) as monitor:
        sent(monitor, STREAM[:2000])
        assert monitor.status().promises[0].verdict == "holds"
        monitor.roll_over(strict)
        status = monitor.status()
    first = status.promises[0]
    assert (first.target, first.since, first.verdict) == (0.2, 2001, "undecided")
    assert (status.estimates.rounds, status.coverage_low > 0.8) == (2000, True)


def test_a_roll_over_drops_no_promise_and_no_alarm_and_changes_no_audit(tmp_path):
    flags = {"coverage": 0.8, "per": "lang"}
    with opened(tmp_path, policy=fit(min_recall=0.9), frozen=True, **flags) as monitor:
        sent(monitor, STREAM[:3000].assign(p=STREAM.p / 1000))
        before = demur.audit(monitor).overall.accuracy
        assert monitor.status().alarm
    with opened(tmp_path, frozen=False, roll_over=True) as monitor:
        assert monitor.status().alarm
        assert all(each.adapts for each in monitor.status().promises)
        monitor.roll_over(fit(max_error=0.1))
        sent(monitor, STREAM[3000:3100])
        kinds = {(figure, group) for figure, _, _, group in promised(monitor)}
        assert kinds == {(f, g) for f in ("answered_error", "coverage") for g in ("de", "en")}
        assert demur.audit(monitor, where="demur_version=1").overall.accuracy == before


def test_a_frozen_recall_leaves_the_sets_to_adapt():
    rows = STREAM.assign(y=np.where(STREAM.index % 3, STREAM.y, "unsafe"))
    found = demur.replay(rows, policy=fit(min_recall=0.9), frozen=True, query_rate=0.3)
    assert found.recall < 0.5 < 0.87 < found.coverage


def test_more_groups_start_from_the_fitted_ones_cutoffs():
    policy, rows = fit(min_recall=0.9, per="lang"), STREAM.assign(site=STREAM.index % 2)
    plain, finer = (
        demur.replay(rows, policy=policy, query_rate=1e-6, per=per) for per in (None, "site")
    )
    assert plain.flagged == finer.flagged


def test_a_fit_on_an_export_weighs_its_labels_and_none_of_these_can_be_audited(tmp_path):
    with opened(tmp_path, policy=fit(min_recall=0.9)) as monitor:
        asked = [answer.id for answer in sent(monitor, STREAM) if answer.query]
        rounds = monitor.export()
        monitor.correct(asked[0], None)
        assert any("'none of these'" in note for note in demur.audit(monitor).notes)
    given = {"score": "p_unsafe", "positive": "unsafe", "calibrator": "platt"}
    named = demur.fit(rounds, **given, chance="demur_chance")
    assert demur.fit(rounds, **given).calibrator == named.calibrator
