"""A quick part of `benchmarks.online.guarantees` and `benchmarks.online.real`."""

from itertools import count, islice, tee

import numpy as np
import pytest

from benchmarks.online import guarantees, guard, live, real, streams
from demur.monitor.learners.ocpq import Ocpq, even_grid
from tests.guarantees.power import assert_kept


@pytest.mark.parametrize("kind", streams.KINDS)
def test_ocpq_is_within_both_bounds_from_a_thousand_to_a_million_rounds(kind):
    for rounds, runs in ((10**3, 30), (10**4, 10), (10**6, 1)):
        found = guarantees.ocpq_trial(kind, rounds, runs)
        assert found["regret"] <= found["bound"] < 4.5 * rounds ** (2 / 3)
        assert found["worst_regret"] <= found["bound_whp"]
        assert found["coverage"] >= 0.9 - found["bound"] / rounds


@pytest.mark.parametrize("rounds", [10**3, 10**4])
@pytest.mark.parametrize("kind", streams.KINDS)
def test_ocpq_rarely_passes_its_high_probability_bound(kind, rounds):
    learner = Ocpq(0.9, even_grid(21), rounds)
    bound = learner.regret_bound(rounds, 0.05)
    assert_kept(
        {"regret": learner.regret(scores, run.decided.thresholds, run.decided.queried) > bound}
        for run, scores in (streams.on_fixed(learner, kind, rounds, seed) for seed in count())
    )


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        ("tracker", "bursty"),
        ("targeted", "adaptive"),
        ("ocpq", "drifting"),
    ],
)
def test_the_anytime_bounds_are_rarely_wrong_and_are_of_use(method, kind):
    runs, again = tee(guarantees.bounds_runs(method, kind, rounds=4000))
    assert_kept({"bounds": wrong} for wrong, *_ in runs)
    wrong, coverage, low, high = np.mean(list(islice(again, 60)), axis=0)
    assert wrong <= 0.05
    assert high - low < (0.2 if method == "tracker" else 0.3)
    assert method == "ocpq" or abs(coverage - 0.9) < 0.03


def false_alarms(baseline_rows, least_runs):
    runs = guarantees.alarm_runs(20_000, 0, baseline_rows)
    return assert_kept(({"alarm": sounded} for sounded, _ in runs), least_runs)["alarm"]


def test_the_alarm_with_a_baseline():
    assert guarantees.alarm_trial(10_000, 10_000, 1000, runs=300)[1] >= 0.9
    assert false_alarms(1000, least_runs=300) <= 0.05


def test_the_alarm_with_no_baseline():
    """Both targets are met narrowly, so these allow for the noise of 500 streams."""
    assert guarantees.alarm_trial(10_000, 10_000, 0, runs=500)[1] >= 0.86
    assert false_alarms(0, least_runs=500) <= 0.075
    assert guarantees.alarm_trial(100_000, 10_000, 0, runs=100)[1] >= 0.85


@pytest.fixture
def tables(public_table):
    return public_table("digits_shift_logits.parquet").parent


@pytest.mark.parametrize(("name", "largest_error"), [("usps", 0.016), ("digits", 0.01)])
def test_the_tracker_on_real_streams(tables, name, largest_error):
    error, size = real.tracked(real.stream(tables, name), 0.9, range(10))
    assert error <= largest_error
    assert size <= 1.08


def test_late_labels_and_the_error_of_answers_on_a_real_stream(tables):
    digits = real.stream(tables, "digits")
    assert real.tracked(digits, 0.9, range(2), delay=1000)[1] <= 1.25
    error, answered = real.answered(digits, 0.05, range(3))
    assert abs(error - 0.05) <= 0.02
    assert answered >= 0.45


def test_a_guard_keeps_its_recall_through_a_shift_and_knows_when_it_is_blind():
    found = guard.measure(next(iter(guard.GUARDS)), runs=3)
    caught, _, flagged = found["figures"]
    assert (caught >= 0.94, flagged <= 0.5, found["rmse"] <= 0.05) == (True, True, True)
    assert (found["blind"], found["false"]) == (1, 0)


def test_an_audit_of_a_state_and_its_bounds_cover_the_truth(tmp_path):
    missed = assert_kept(live.runs(tmp_path, rounds=1000, query_rate=0.2))
    assert set(missed) >= {"bounds", "accuracy"}
