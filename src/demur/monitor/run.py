"""A learner over a whole stream, with each label at once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.monitor import alarm
from demur.monitor.bounds import coverage_bounds
from demur.monitor.coins import coins
from demur.monitor.learners.base import Learner


@dataclass(frozen=True)
class Played:
    """Each round's threshold, query rate and whether it was queried; and the queried scores."""

    thresholds: Array
    rates: Array
    queried: Array
    scores: Array

    def bounds(self, rounds: int, risk: float) -> tuple[float, float]:
        """On the coverage of the sets given out in the first `rounds`."""
        asked = np.flatnonzero(self.queried[:rounds])
        missed = asked[self.scores[: len(asked)] > self.thresholds[asked]]
        return coverage_bounds(
            rounds - len(asked),
            Counter(self.rates[missed].tolist()),
            {},
            first_rate=float(self.rates[0]),
            lowest_rate=float(self.rates[rounds - 1]),
            risk=risk,
        )


def play(learner: Learner[Any], rounds: int, seed: int, ask: Callable[[Array], Array]) -> Played:
    """`ask` gives the true labels' scores for some rounds. It is the only way to a label, and is
    called once, for the rounds that the coins chose."""
    draws, coin = coins(seed, 0, rounds)
    rates = learner.query_rates(0, rounds)
    queried = coin < rates
    asked = np.flatnonzero(queried)
    scores = ask(asked)

    thresholds, state, first = np.empty(rounds), learner.start(), 0
    for round_, score in zip(asked.tolist(), scores.tolist(), strict=True):
        thresholds[first : round_ + 1] = learner.thresholds(state, first, draws[first : round_ + 1])
        state, first = learner.learn(state, round_, score, thresholds.item(round_)), round_ + 1
    thresholds[first:] = learner.thresholds(state, first, draws[first:])
    return Played(thresholds, rates, queried, scores)


def alarms_in(errors: Sequence[bool], baseline: tuple[float, float]) -> list[int]:
    """The places in a run of labels at which the alarm sounds."""
    state, sounded = alarm.start(*baseline), []
    for place, is_error in enumerate(errors):
        state, sounds = alarm.observe(state, is_error)
        if sounds:
            sounded.append(place)
    return sounded
