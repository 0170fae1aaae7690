"""A quick part of `benchmarks.policy.guarantees`, and the guarantees after a fitted calibrator."""

import numpy as np
import pytest

import demur
from benchmarks.policy import guarantees


@pytest.mark.parametrize("method", ["lac", "aps", "raps"])
def test_sets_cover_and_are_no_larger_than_mapies(method):
    coverage, size, _, their_size = guarantees.sets_trial(method, 2000, runs=20)
    assert 0.895 <= coverage <= 0.907
    assert size <= 1.02 * their_size


def test_the_error_target_is_kept_and_more_is_answered_than_by_mapie():
    over, answered, _, their_answered = guarantees.error_trial(2000, runs=60)
    assert over <= 0.1
    assert answered >= their_answered > 0.3


def test_the_error_target_is_kept_after_isotonic_regression():
    over, answered, *_ = guarantees.error_trial(2000, runs=60, calibrator="isotonic")
    assert over <= 0.1
    assert answered > 0.25


def test_a_budget_is_spent_but_not_overspent():
    assert 0.17 <= guarantees.budget_trial(52, runs=150) <= 0.205


def test_an_overfitted_calibrator_does_not_cost_coverage():
    """On the rows that it was fitted on, isotonic regression makes noise look predictable."""
    random, covered = np.random.default_rng(0), []
    for seed in range(60):
        probs, label = random.dirichlet(np.ones(8), 360), random.integers(8, size=360)
        policy = demur.fit(
            probs=probs[:60], label=label[:60], calibrator="isotonic", coverage=0.8, seed=seed
        )
        covered += [
            y in found
            for y, found in zip(label[60:], policy.apply(probs=probs[60:]).sets, strict=True)
        ]
    assert np.mean(covered) >= 0.78
