"""A quick part of `benchmarks.online.guarantees` and `benchmarks.online.real`."""

from itertools import count, islice, tee

import numpy as np
import pytest

from benchmarks.online import guarantees, real, streams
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
        {"regret": learner.regret(scores, played.thresholds, played.queried) > bound}
        for played, scores in (streams.on_fixed(learner, kind, rounds, seed) for seed in count())
    )


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        ("tracker", "independent"),
        ("tracker", "bursty"),
        ("tracker", "adaptive"),
        ("ocpq", "drifting"),
    ],
)
def test_the_anytime_bounds_are_rarely_wrong_and_are_of_use(method, kind):
    runs, again = tee(guarantees.bounds_runs(method, kind))
    assert_kept({"bounds": wrong} for wrong, *_ in runs)
    wrong, coverage, low, high = np.mean(list(islice(again, 60)), axis=0)
    assert wrong <= 0.05
    assert high - low < (0.12 if method == "tracker" else 0.2)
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


@pytest.mark.parametrize("target", real.TARGETS, ids=str)
@pytest.mark.parametrize("name", real.STREAMS[:3])
def test_the_tracker_on_real_streams(public_table, name, target):
    tables = public_table("digits_shift_logits.parquet").parent
    error, size, aci = real.tracked(*real.stream(tables, name), target)
    assert error <= 0.016
    assert size <= 1.3 * aci
