"""Each learner against its definition, written out round by round."""

import math
from fractions import Fraction

import numpy as np
import pytest

import demur
from benchmarks.online.streams import planned, play
from demur.core.predictions import logit
from demur.monitor import alarm
from demur.monitor.bounds import _SHARES, _WEIGHTS, Mixture
from demur.monitor.coins import coins
from demur.monitor.learners.ocpq import Ocpq, even_grid
from demur.monitor.learners.tracker import Moves, Tracker, Tracking
from demur.monitor.learners.window import Window
from demur.monitor.limit_alarm import Evidence, Limit
from demur.monitor.queries import Credit, Spending, weight
from demur.monitor.replay import played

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
    decided = play(SCORES, 7, learner).decided
    assert decided.thresholds == pytest.approx(expected)
    assert learner.regret(SCORES, decided.thresholds, decided.queried) == pytest.approx(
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


def test_the_window_is_its_definition():
    alpha, step = Fraction(1, 10), Fraction(1, 20)
    level, kept, expected = alpha, [], []
    for score, coin in zip(SCORES, coins(7, 0, len(SCORES))[1], strict=True):
        rank = math.ceil((len(kept) + 1) * (1 - level))
        expected.append(1 if rank > len(kept) else -1 if rank < 1 else sorted(kept)[rank - 1])
        if coin < 0.2:
            level += step * (alpha - int(score > expected[-1]))
            kept = [*kept, score][-50:]
    assert play(SCORES, 7, Window(1 - alpha, 0.2, step, 50)).decided.thresholds == pytest.approx(
        expected
    )


@pytest.mark.parametrize("queries", ["uniform", "targeted"])
def test_the_tracker_is_its_definition(queries):
    random, budget, alpha = np.random.default_rng(0), 0.2, 0.1
    probs = random.dirichlet([0.5] * 3, 3000)
    label = np.where(np.arange(3000) < 1000, probs.argmax(axis=1), random.integers(3, size=3000))
    cutoff, owed, credit, mean, sets, chances = logit(np.array(alpha)), 0, 100 * budget, 0, [], []
    for t, (row, own, coin) in enumerate(zip(probs, label, coins(7, 0, 3000)[1], strict=True), 1):
        sets.append(logit(row) >= cutoff)
        mean += (math.sqrt(1 - row.max()) - mean) / min(t, 200)
        spent = min(credit * math.sqrt(1 - row.max()) / (200 * mean), credit, 1 - budget / 2)
        credit = min(credit - spent + budget / 2, 200 * budget)
        chances.append(budget / 2 + spent if queries == "targeted" else budget)
        if coin < chances[-1]:
            size, missed = (1 / chances[-1] - 1) * budget / (1 - budget), not sets[-1][own]
            cutoff = cutoff + size * (alpha - min(max(owed, 0) / 100, alpha / 2) - missed)
            owed += size * (missed - alpha - 0.015)
    decided = played(*planned(probs, queries=queries, query_rate=budget), label, 7).decided
    assert decided.chances == pytest.approx(chances)
    assert (decided.sets == sets).all()
    assert sum(chances) <= budget * (3000 + 100)


def test_the_worked_chances_and_steps():
    spending = Spending(Credit(), 0.1)
    chances = [spending.chance(math.sqrt(1 - top)) for top in (0.99, 0.75, 1)]
    assert chances == pytest.approx([0.1, 2 / 15, 0.05])
    for chance, missed, moved in ((0.05, 1, -1.9), (0.2, 0, 2 / 45)):
        tracking = Tracking(Tracker(0.1, (), {(): [0.0]}, step=1.0), Moves())
        tracking.move((), 0, weight(chance, 0.1), 0.1 - missed, 0.1 - missed)
        assert tracking.cutoff(()) == pytest.approx(moved)


def test_a_late_miss_that_the_cutoff_would_now_cover_moves_it_a_twentieth():
    tracking = Tracking(Tracker(0.1, (), {(): [0.0]}, step=1.0), Moves())
    tracking.move((), 0, 1.0, then=0.1 - 1, now=0.1)
    assert tracking.cutoff(()) == pytest.approx(0.1 - 1 / 20)
    assert (tracking.misses_now((), 0, 0.07), tracking.misses_now((), 0, 0.11)) == (True, False)


@pytest.mark.parametrize("queries", ["uniform", "targeted"])
@pytest.mark.parametrize(
    "scores", [np.linspace(0, 1, 8000), np.zeros(8000)], ids=["rising", "none"]
)
def test_the_trackers_weighted_miss_rate_is_within_its_slack_on_any_stream(scores, queries):
    run = play(scores, 0, queries=queries, query_rate=0.5)
    sizes = weight(run.decided.chances, 0.5) * run.decided.queried
    assert sizes @ (~run.covered - 0.1) <= 60 + sizes.max()


def test_the_limits_evidence_has_a_mean_of_its_stake_at_the_limit():
    limit, chance, before = Limit(0.2, 1e-3), 0.04, Evidence((0.01, 0.02, 0.03), 100)
    after = [sum(limit.observe(before, 100, e, (chance, 0.05, 0.025)).sums) for e in (False, True)]
    assert chance * (0.8 * after[0] + 0.2 * after[1]) + (1 - chance) * 0.06 == pytest.approx(0.06)
    assert 0 < after[0] < 0.06 < after[1]
    bet = 0.05 * 0.6 / (0.8 + 1.6 * 0.2)
    found = limit.observe(Evidence(), 60, True, (chance, 0.05, 0.025)).sums[0]
    assert found == pytest.approx(60 * 0.05 * 1e-3 / 3 * (1 + bet * 0.8 / chance))


@pytest.mark.parametrize(
    "scores", [np.linspace(0, 0.999, 20_000), np.zeros(20_000)], ids=["rising", "constant"]
)
def test_acis_miss_rate_is_within_its_slack_on_any_stream(scores):
    run = play(scores, 0, Window(Fraction(9, 10), 1.0, step=Fraction(1, 200)))
    assert abs(run.share("coverage") - 0.9) <= (0.9 + 0.005) / (0.005 * len(scores))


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


def bounds(misses, given_out=9540, rate=0.046):
    mixture = Mixture(rate, rate)
    seen = misses * mixture.penalties(np.array([rate]))[0]
    return mixture.share_without(given_out, seen, seen, 0.05)


def test_the_worked_bound_for_uneven_chances():
    mixture = Mixture(0.05, 0.05)
    penalties = mixture.penalties(np.array([0.05, 0.2, 1])).sum(axis=0)
    assert mixture.most(penalties, 0.025) == pytest.approx(175.626, abs=1e-3)


def test_the_mixture_is_near_the_best_single_tilt_and_tighter_than_a_union_of_twelve():
    tilts = np.linspace(1e-4, -math.log(1 - 0.046) - 1e-6, 2000)
    cost = -46 * np.log((1 - 0.954 * np.exp(tilts)) / 0.046)
    single, union = (1 - ((cost + math.log(n / 0.025)) / tilts).min() / 9540 for n in (1, 12))
    assert union < bounds(46)[0] < single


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
    low, high = bounds(seen, given_out, rate)
    largest = -math.log(1 - rate)
    for coverage, tilts in ((low, largest * _SHARES), (high, -2 * largest * _SHARES)):
        cost = -np.log((1 - (1 - rate) * np.exp(tilts)) / rate)
        martingales = np.exp(tilts * (1 - coverage) * given_out - seen * cost)
        assert np.average(martingales, weights=_WEIGHTS) == pytest.approx(2 / risk)
