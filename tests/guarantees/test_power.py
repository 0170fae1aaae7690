"""The test of a promise catches a true 12%, and spares a true 5%."""

from itertools import cycle, repeat

import numpy as np
import pytest

from tests.guarantees.power import MOST_RUNS, assert_kept, passes


def chance_of_failing(rate):
    """Exactly: the binomial mass of each count of breaches, less the paths that have passed."""
    undecided = np.ones(1)
    for runs in range(1, MOST_RUNS + 1):
        undecided = np.convolve(undecided, [1 - rate, rate])
        undecided[passes(np.arange(runs + 1), runs)] = 0
    return undecided.sum()


def test_a_true_12_percent_fails_at_least_95_times_in_100():
    assert chance_of_failing(0.12) >= 0.95


def test_a_true_5_percent_hardly_ever_fails():
    assert chance_of_failing(0.05) < 1e-4
    assert chance_of_failing(0.06) < 0.01


def test_the_trials_are_judged_by_that_rule():
    random, failures = np.random.default_rng(0), 0
    for _ in range(300):
        try:
            assert_kept({"it": broken} for broken in random.random(MOST_RUNS) < 0.09)
        except AssertionError:
            failures += 1
    assert failures / 300 == pytest.approx(chance_of_failing(0.09), abs=0.08)


def test_kept_promises_do_not_hide_a_broken_one():
    kept = dict.fromkeys(range(40), False)
    with pytest.raises(AssertionError, match=r"\{'bad': 0.12\}"):
        assert_kept(kept | {"bad": run < 3} for run in cycle(range(25)))


def test_a_mean_is_held_to_the_same_promise():
    assert assert_kept(repeat({"misses": 0.05})) == {"misses": pytest.approx(0.05)}
    with pytest.raises(AssertionError, match="misses"):
        assert_kept(repeat({"misses": 0.12}))


@pytest.mark.parametrize("trials", [[], [{}], [{"it": False}] * 39])
def test_too_few_trials_pass_nothing(trials):
    with pytest.raises(AssertionError):
        assert_kept(trials)
