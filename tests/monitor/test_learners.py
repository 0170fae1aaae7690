"""Each learner against its definition, written out round by round."""

import math
from fractions import Fraction

import numpy as np
import pytest

import demur
from benchmarks.online.streams import play
from demur.monitor import alarm
from demur.monitor.bounds import _SHARES, _WEIGHTS, coverage_bounds
from demur.monitor.coins import coins
from demur.monitor.learners.ocpq import Ocpq, even_grid
from demur.monitor.learners.tracker import Tracker

SCORES = np.random.default_rng(0).beta(1, 3, 3000)


def test_ocpq_is_the_published_algorithm():
    grid, rounds, beta = np.linspace(0, 1, 11), len(SCORES), 0.9
    epsilon, eta = rounds ** (-1 / 3), rounds ** (-2 / 3) * math.sqrt(math.log(11))
    totals, earned, expected = np.zeros(11), 0.0, []
    rewards = (SCORES[:, None] <= grid) * (1 - grid * (1 - beta))
    for reward, draw, coin in zip(rewards, *coins(7, 0, rounds), strict=True):
        chosen = np.argmax(np.cumsum(np.exp(eta * totals)) / np.exp(eta * totals).sum() > draw)
        expected.append(grid[chosen])
        if coin < epsilon:
            totals += reward / epsilon
        else:
            earned += reward[chosen]
    learner = Ocpq(beta, even_grid(11), rounds)
    played = play(learner, SCORES, 7)
    assert played.thresholds == pytest.approx(expected)
    assert learner.regret(SCORES, played.thresholds, played.queried) == pytest.approx(
        rewards.sum(axis=0).max() - earned
    )
    assert learner.regret_bound(rounds) == pytest.approx(
        rounds ** (2 / 3) * (2 * math.sqrt(math.log(11)) + 1)
    )


def test_doubling_restarts_and_costs_a_factor_of_at_most_2_71():
    learner = Ocpq(0.9, even_grid(21), 1000)
    assert learner.query_rates(999, 2002)[[0, 1, 2000, 2001]] == pytest.approx(
        np.array([1e3, 2e3, 2e3, 4e3]) ** (-1 / 3)
    )
    for rounds in (1001, 7000, 7001, 10**6):
        assert learner.regret_bound(rounds) <= 2.71 * Ocpq(0.9, even_grid(21), rounds).regret_bound(
            rounds
        )


def test_the_tracker_is_its_definition():
    alpha, step = Fraction(1, 10), Fraction(1, 20)
    level, kept, expected = alpha, [], []
    for score, coin in zip(SCORES, coins(7, 0, len(SCORES))[1], strict=True):
        rank = math.ceil((len(kept) + 1) * (1 - level))
        expected.append(1 if rank > len(kept) else -1 if rank < 1 else sorted(kept)[rank - 1])
        if coin < 0.2:
            level += step * (alpha - int(score > expected[-1]))
            kept = [*kept, score][-50:]
    assert play(Tracker(1 - alpha, 0.2, step, 50), SCORES, 7).thresholds.tolist() == expected


@pytest.mark.parametrize(
    "scores", [np.linspace(0, 0.999, 20_000), np.zeros(20_000)], ids=["rising", "constant"]
)
def test_the_queried_miss_rate_is_within_its_slack_on_any_stream(scores):
    played = play(Tracker(Fraction(9, 10), 1.0, step=Fraction(1, 200)), scores, 0)
    assert abs(np.mean(scores > played.thresholds) - 0.1) <= (0.9 + 0.005) / (0.005 * len(scores))


@pytest.mark.parametrize("method", ["tracker", "ocpq"])
def test_no_learner_can_see_the_label_of_a_round_that_it_did_not_query(method):
    random = np.random.default_rng(1)
    probs, label = random.dirichlet([1] * 4, 6000), random.integers(4, size=6000)
    label[:4000] = probs[:4000].argmax(axis=1)
    queried = coins(3, 0, 6000)[1] < 0.1

    def visible(labels):
        result = demur.replay(probs=probs, label=labels, method=method, query_rate=0.1, seed=3)
        return (
            result.history["recent_set_size"],
            result.coverage_low,
            result.coverage_high,
            result.alarms,
        )

    assert visible(label)[3]
    assert visible(np.where(queried, label, (label + 1) % 4)) == visible(label)
    assert visible(np.where(queried, (label + 1) % 4, label)) != visible(label)


def test_coins_depend_on_the_seed_and_round_alone():
    assert np.array_equal(coins(1, 0, 3000)[1][1000:2100], coins(1, 1000, 1100)[1])
    assert abs(np.corrcoef([*coins(1, 0, 20_000), coins(2, 0, 20_000)[1]]) - np.eye(3)).max() < 0.03


def bounds(misses, pending=0):
    return coverage_bounds(9540, {0.046: misses}, {0.046: pending}, rates=(0.046, 0.046), risk=0.05)


def test_the_mixture_is_near_the_best_single_tilt_and_tighter_than_a_union_of_twelve():
    tilts = np.linspace(1e-4, -math.log(1 - 0.046) - 1e-6, 2000)
    cost = -46 * np.log((1 - 0.954 * np.exp(tilts)) / 0.046)
    single, union = (1 - ((cost + math.log(n / 0.025)) / tilts).min() / 9540 for n in (1, 12))
    assert union < bounds(46)[0] < single


def test_a_query_with_no_label_counts_against_the_lower_bound_alone():
    assert bounds(46, pending=10) == (bounds(56)[0], bounds(46)[1])


def test_the_alarms_evidence_is_a_martingale():
    state = alarm.start(30, 200)
    for is_error in (True, False, True):
        state, _ = alarm.observe(state, is_error)
    chance = state.belief[0] @ alarm._ERROR_CHANCE[0]
    after = [alarm.observe(state, is_error)[0].belief[1:].sum() for is_error in (False, True)]
    assert (1 - chance) * after[0] + chance * after[1] == pytest.approx(
        state.belief[1:].sum() + alarm.hazard(state.labels)
    )


def test_each_bound_is_where_its_mixture_of_martingales_reaches_two_over_the_risk():
    given_out, seen, rate, risk = 10_000, 50, 0.05, 0.05
    low, high = coverage_bounds(given_out, {rate: seen}, {}, rates=(rate, rate), risk=risk)
    largest = -math.log(1 - rate)
    for coverage, tilts in ((low, largest * _SHARES), (high, -2 * largest * _SHARES)):
        cost = -np.log((1 - (1 - rate) * np.exp(tilts)) / rate)
        martingales = np.exp(tilts * (1 - coverage) * given_out - seen * cost)
        assert np.average(martingales, weights=_WEIGHTS) == pytest.approx(2 / risk)
