"""A quick part of `benchmarks.audit.promises`: both promises, coverage, and power."""

import pytest
from scipy import stats

from benchmarks.audit.trials import run_trials
from benchmarks.audit.worlds import worlds

RUNS = 100


def most_errors(runs):
    """The share that a true 5% exceeds once in 10,000 checks."""
    return stats.binom.isf(1e-4, runs, 0.05) / runs


@pytest.mark.parametrize(
    ("name", "rows", "runs"),
    [
        ("ordinary", 30, RUNS),
        ("ordinary", 100_000, RUNS),
        ("rare events", 300, RUNS),
        ("three scores", 3000, RUNS),
        ("saturated", 300, RUNS),
        ("groups of 2", 300, RUNS),
        ("50 groups", 3000, 30),
        ("uneven weights", 300, RUNS),
        ("weights by outcome", 300, RUNS),
    ],
)
def test_true_claims_rarely_fail_and_intervals_cover(name, rows, runs):
    trials = run_trials(worlds(rows)[name], rows, runs, seed=0)
    false_alarms = {claim: trials.share(claim, "fails") for claim in trials.gaps}
    assert len(false_alarms) == 8
    assert max(false_alarms.values()) <= most_errors(runs), false_alarms
    misses = trials.miss_rates()
    assert max(misses.values()) <= most_errors(runs), misses
    assert sum(misses.values()) / len(misses) <= 0.06


@pytest.mark.parametrize("name", ["ordinary", "saturated", "rare events"])
def test_a_calibration_gap_just_past_the_tolerance_rarely_holds(name):
    trials = run_trials(worlds()[name].with_calibration_gap(0.0505), 3000, RUNS, seed=1)
    assert trials.share("calibration", "holds") <= 0.05
    assert trials.miss_rates()["calibration gap"] <= most_errors(RUNS)


@pytest.mark.parametrize(
    ("claim", "figure"), [("demographic_parity", "selection_rate"), ("equal_opportunity", "tpr")]
)
def test_a_parity_gap_just_past_the_tolerance_rarely_holds(claim, figure):
    trials = run_trials(worlds()["ordinary"].with_gap_in(figure, 0.0505), 30_000, RUNS, seed=2)
    assert trials.gaps[claim] > 0.05
    assert trials.share(claim, "holds") <= most_errors(RUNS)


def test_true_claims_hold_given_rows_enough():
    trials = run_trials(worlds()["ordinary"], 60_000, 30, seed=3)
    assert min(trials.share(claim, "holds") for claim in trials.gaps) >= 0.9


def test_real_faults_are_found():
    world = worlds()["ordinary"]
    trials = run_trials(world.with_calibration_gap(0.2), 1000, 50, seed=4)
    assert trials.share("calibration", "fails") >= 0.95
    trials = run_trials(world.with_gap_in("selection_rate", 0.15), 1000, 50, seed=5)
    assert trials.share("demographic_parity", "fails") >= 0.95
