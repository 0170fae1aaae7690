"""Simulated streams of the true label's score, and a learner's rounds on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.monitor import alarm, step
from demur.monitor.coins import coins
from demur.monitor.learners.base import Learner
from demur.monitor.step import DecidedRounds

Array = NDArray[Any]
KINDS = ("independent", "drifting", "bursty", "adversarial")


def fixed_scores(kind: str, rounds: int, random: np.random.Generator) -> Array:
    """A stream that is set before the first round. The adversarial one turns on whichever
    threshold has been best, in phases that double in length."""
    position = np.arange(rounds) / rounds
    if kind == "independent":
        return random.beta(1, 5, rounds)
    if kind == "drifting":
        return random.beta(1 + 4 * position, 5 - 4 * position)
    if kind == "bursty":
        in_burst = np.cumsum(random.random(rounds) < 20 / rounds) % 4 == 3
        return np.where(in_burst, random.beta(12, 1, rounds), random.beta(1, 12, rounds))
    phase = np.log2(np.arange(rounds) + 1).astype(int)
    return np.where(phase % 2, 0.97, 0.01)


def play(learner: Learner[Any], scores: Array, seed: int) -> DecidedRounds:
    """The monitor's rounds on a stream of scores, with prompt labels. The top class is taken to be
    wrong where the score is above ½, as it is with two classes."""
    state, rounds = step.start(learner), range(len(scores))
    return step.decide(learner, state, seed, rounds, lambda n: (scores[n], scores[n] > 0.5))


def alarms_in(errors: Sequence[bool], baseline: tuple[float, float]) -> list[int]:
    """The places in a run of labels at which the alarm sounds."""
    return alarm.observe_all(alarm.start(*baseline), errors)[1]


def on_fixed(
    learner: Learner[Any], kind: str, rounds: int, seed: int
) -> tuple[DecidedRounds, Array]:
    scores = fixed_scores(kind, rounds, np.random.default_rng(seed))
    return play(learner, scores, seed), scores


def against_adversary(learner: Learner[Any], rounds: int, seed: int) -> tuple[DecidedRounds, Array]:
    """An adversary that knows the learner's state and every past coin, but not the next coin.

    It behaves for ten rounds after each query, and otherwise just beats the threshold in one
    round of eight.
    """
    draws, coin = coins(seed, 0, rounds)
    rates, easy = learner.query_rates(0, rounds), np.random.default_rng(seed).beta(1, 9, rounds)
    queried = coin < rates
    thresholds, scores, state, first = np.empty(rounds), np.empty(rounds), step.start(learner), 0
    for last in [*np.flatnonzero(queried[:-1]).tolist(), rounds - 1]:
        span = slice(first, last + 1)
        thresholds[span] = learner.thresholds(state.learner, first, draws[span])
        beating = np.clip(thresholds[span] + 1e-4, 0, 1)
        since = np.arange(last + 1 - first)
        scores[span] = np.where((since >= 10) & (since % 8 == 2), beating, easy[span])
        learnt = learner.learn(state.learner, last, scores[last], thresholds[last])
        state, first = state._replace(learner=learnt), last + 1
    return DecidedRounds(thresholds, rates, queried, scores[queried], state), scores


def coverage_so_far(played: DecidedRounds, scores: Array) -> Array:
    given = ~played.queried
    return np.cumsum((scores <= played.thresholds) & given) / np.maximum(np.cumsum(given), 1)


def bounds_ever_wrong(played: DecidedRounds, scores: Array, risk: float = 0.05) -> bool:
    """Checked at each queried miss and the round before it, where the bounds are most at risk,
    and at fifty other rounds."""
    coverage, given = coverage_so_far(played, scores), np.cumsum(~played.queried)
    misses = np.flatnonzero(played.queried & (scores > played.thresholds))
    checked = np.unique(
        [*misses, *np.maximum(misses - 1, 0), *np.linspace(0, len(scores) - 1, 50).astype(int)]
    )
    for round_ in checked[given[checked] > 0].tolist():
        low, high = played.bounds(round_ + 1, risk)
        if not low - 1e-12 <= coverage[round_] <= high + 1e-12:
            return True
    return False
