"""A quick part of `benchmarks.policy.guarantees`, and the guarantees after a fitted calibrator."""

from itertools import count, islice, tee

import numpy as np
import pytest

import demur
from benchmarks.policy import guarantees
from tests.guarantees.power import assert_kept


@pytest.mark.parametrize("method", ["lac", "aps", "raps"])
def test_sets_cover_and_are_no_larger_than_mapies(method):
    coverage, size, _, their_size = guarantees.sets_trial(method, 2000, runs=20)
    assert 0.895 <= coverage <= 0.907
    assert size <= 1.02 * their_size


def coverage_misses(rows, **options):
    """For each fit at 95%, the true chance that its set misses a new row: overall, and by class."""
    random = np.random.default_rng(0)
    for seed in count():
        probs = random.dirichlet(np.ones(3), rows + 500)
        truth = (probs + 1 / 3) / 2
        label = guarantees.drawn(truth[:rows], random)
        policy = demur.fit(probs=probs[:rows], label=label, coverage=0.95, seed=seed, **options)
        sets = policy.apply(probs=probs[rows:], seed=seed).sets
        missed = truth[rows:] * [[each not in found for each in range(3)] for found in sets]
        yield missed.sum(axis=1).mean(), missed.sum(axis=0) / truth[rows:].sum(axis=0)


@pytest.mark.parametrize(
    ("sets", "calibrator"),
    [("lac", "none"), ("aps", "none"), ("raps", "none"), ("lac", "isotonic")],
)
def test_sets_from_few_rows_miss_5_percent(sets, calibrator):
    misses = coverage_misses(120, sets=sets, calibrator=calibrator)
    assert_kept({"coverage": overall} for overall, _ in misses)


def test_sets_per_class_miss_5_percent_of_each():
    misses = coverage_misses(240, per="class", calibrator="none")
    assert_kept(dict(enumerate(by_class)) for _, by_class in misses)


def kept_error_target(calibrator):
    """The answer rates, ours and MAPIE's, once the target has been shown to be kept."""
    runs, again = tee(guarantees.error_runs(2000, calibrator))
    assert_kept({"max_error": over} for over, *_ in runs)
    return np.mean(list(islice(again, 60)), axis=0)[[1, 3]]


def test_the_error_target_is_kept_and_more_is_answered_than_by_mapie():
    answered, their_answered = kept_error_target("none")
    assert answered >= their_answered > 0.3


def test_the_error_target_is_kept_after_isotonic_regression():
    answered, _ = kept_error_target("isotonic")
    assert answered > 0.25


def test_the_error_target_is_kept_where_the_errors_are_in_few_heavy_rows():
    assert_kept({"max_error": over} for over in guarantees.reviewed_error_runs())


def test_a_rare_class_is_covered_where_its_misses_are_in_few_heavy_rows():
    rates = assert_kept({"coverage": missed} for missed in guarantees.reviewed_class_runs())
    assert rates["coverage"] <= 0.05


def test_weights_still_let_a_good_model_answer():
    random = np.random.default_rng(0)
    score, truth = guarantees.binary_world(200_000, random)
    policy = demur.fit(
        **guarantees.reviewed(truth, score, random), calibrator="none", max_error=0.05
    )
    assert 1 - policy.apply(score=score).abstain.mean() > 0.45


def test_a_budget_of_5_percent_is_kept():
    assert_kept({"budget": spent} for spent in guarantees.budget_runs(52, 0.05))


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
