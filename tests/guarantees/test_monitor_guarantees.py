"""A quick part of `benchmarks.online.guarantees` and `benchmarks.online.real`."""

import pytest

from benchmarks.online import guarantees, real, streams


@pytest.mark.parametrize("kind", streams.KINDS)
def test_ocpq_is_within_both_bounds_from_a_thousand_to_a_million_rounds(kind):
    for rounds, runs in ((10**3, 30), (10**4, 10), (10**6, 1)):
        found = guarantees.ocpq_trial(kind, rounds, runs)
        assert found["regret"] <= found["bound"] < 4.5 * rounds ** (2 / 3)
        assert found["worst_regret"] <= found["bound_whp"]
        assert found["coverage"] >= 0.9 - found["bound"] / rounds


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
    wrong, coverage, low, high = guarantees.bounds_trial(method, kind, runs=60)
    assert wrong <= 0.05
    assert high - low < (0.12 if method == "tracker" else 0.2)
    assert method == "ocpq" or abs(coverage - 0.9) < 0.03


def test_the_alarm_with_a_baseline():
    assert guarantees.alarm_trial(10_000, 10_000, 1000, runs=300)[1] >= 0.9
    assert guarantees.alarm_trial(20_000, 0, 1000, runs=300)[0] <= 0.05


def test_the_alarm_with_no_baseline():
    """Both targets are met narrowly, so these allow for the noise of 500 streams."""
    assert guarantees.alarm_trial(10_000, 10_000, 0, runs=500)[1] >= 0.86
    assert guarantees.alarm_trial(20_000, 0, 0, runs=500)[0] <= 0.075
    assert guarantees.alarm_trial(100_000, 10_000, 0, runs=100)[1] >= 0.85


@pytest.mark.parametrize("target", real.TARGETS, ids=str)
@pytest.mark.parametrize("name", real.STREAMS[:3])
def test_the_tracker_on_real_streams(public_table, name, target):
    tables = public_table("digits_shift_logits.parquet").parent
    error, size, aci = real.tracked(*real.stream(tables, name), target)
    assert error <= 0.016
    assert size <= 1.3 * aci
