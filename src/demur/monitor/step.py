"""The monitor's step, as pure functions: `decide` some rounds, and `learn` from labels.

The live monitor and the replay both decide here. They differ only in when a label comes, and in
where the state is kept. Rounds are counted from 0, except in the list of alarms.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from demur.core.arithmetic import Array
from demur.monitor import alarm
from demur.monitor.bounds import coverage_bounds
from demur.monitor.coins import coins
from demur.monitor.learners.base import Learner


class MonitorState(NamedTuple):
    """All that a monitor has learnt from its labels. The fields' names are those in its file.

    Attributes:
        learner: The learner's own state, which sets the next threshold.
        watch: The alarm's evidence.
        labelled: How many queries have had their label, for each query rate.
        missed: How many of those had a set that would have missed, for each query rate.
        alarms: The rounds, counted from 1, whose labels sounded the alarm.
        cleared: How many of those alarms have been dealt with.
    """

    learner: Any
    watch: alarm.AlarmState
    labelled: Mapping[float, int]
    missed: Mapping[float, int]
    alarms: tuple[int, ...]
    cleared: int

    def to_json(self) -> str:
        """The state as text, with every float exact. Counts go as pairs: their keys are floats."""
        counts = {"labelled": list(self.labelled.items()), "missed": list(self.missed.items())}
        watch = [self.watch.belief.tolist(), self.watch.labels]
        return json.dumps(self._asdict() | counts | {"watch": watch}, allow_nan=False)

    @classmethod
    def from_json(cls, text: str, learner: Learner[Any]) -> "MonitorState":
        saved = cls(**json.loads(text))
        learnt, watch = learner.restored(saved.learner), alarm.restored(*saved.watch)
        labelled, missed = dict(saved.labelled), dict(saved.missed)
        return cls(learnt, watch, labelled, missed, tuple(saved.alarms), saved.cleared)


class LabelledQueries(NamedTuple):
    """Queries, with the threshold and the rate that each had, and their labels' `outcomes`."""

    rounds: Array
    thresholds: Array
    rates: Array
    scores: Array
    errors: Array


class DecidedRounds(NamedTuple):
    """Each round's threshold, its query rate, and whether it was queried.

    `scores` has the true class's score for each query that was labelled at once, and `state` is
    the state after those labels.
    """

    thresholds: Array
    rates: Array
    queried: Array
    scores: Array
    state: MonitorState

    def bounds(self, rounds: int, risk: float) -> tuple[float, float]:
        """Bounds on the coverage of the first `rounds` of a run from round 0 with prompt labels."""
        asked = np.flatnonzero(self.queried[:rounds])
        missed = asked[self.scores[: len(asked)] > self.thresholds[asked]]
        rates = self.rates.item(0), self.rates.item(rounds - 1)
        misses = Counter(self.rates[missed].tolist())
        return coverage_bounds(rounds - len(asked), misses, {}, rates=rates, risk=risk)


def start(learner: Learner[Any], baseline: tuple[float, float] = (0.0, 0.0)) -> MonitorState:
    """The state before any label. `baseline` is the errors and the rows that the alarm knows of."""
    return MonitorState(learner.start(), alarm.start(*baseline), {}, {}, (), 0)


def decide(
    learner: Learner[Any],
    state: MonitorState,
    seed: int,
    rounds: range,
    ask: Callable[[Array], tuple[Array, Array]] | None = None,
) -> DecidedRounds:
    """Decides consecutive rounds: a threshold for each, and a coin that queries it at its rate.

    Without `ask` the labels come later, so every threshold follows from the same state. With it,
    each query is learnt from before the next round. It is given the places of the queries among
    the rounds, and returns their `outcomes`. There is no other way to a label.
    """
    first, count = rounds.start, len(rounds)
    draws, coin = coins(seed, first, count)
    rates = learner.query_rates(first, count)
    queried = coin < rates
    thresholds, scores, learnt, done = np.empty(count), np.empty(0), state.learner, 0
    if ask is not None:
        asked = np.flatnonzero(queried)
        scores, errors = ask(asked)
        for place, score in zip(asked.tolist(), scores.tolist(), strict=True):
            stop = place + 1
            thresholds[done:stop] = learner.thresholds(learnt, first + done, draws[done:stop])
            learnt, done = learner.learn(learnt, first + place, score, thresholds.item(place)), stop
        queries = LabelledQueries(first + asked, thresholds[asked], rates[asked], scores, errors)
        state = _recorded(state, learnt, queries)
    thresholds[done:] = learner.thresholds(learnt, first + done, draws[done:])
    return DecidedRounds(thresholds, rates, queried, scores, state)


def outcomes(probabilities: Array, labels: Array) -> tuple[Array, Array]:
    """Each label's score, which is 1 − its probability, and whether the top class was wrong."""
    scores = 1 - probabilities[np.arange(len(labels)), labels]
    return scores, probabilities.argmax(axis=1) != labels


def learn(learner: Learner[Any], state: MonitorState, queries: LabelledQueries) -> MonitorState:
    """The state after the labels of queries that were decided earlier, in the order given."""
    learnt, columns = state.learner, (queries.rounds, queries.scores, queries.thresholds)
    for round_, score, threshold in zip(*(column.tolist() for column in columns), strict=True):
        learnt = learner.learn(learnt, round_, score, threshold)
    return _recorded(state, learnt, queries)


def _recorded(state: MonitorState, learnt: Any, queries: LabelledQueries) -> MonitorState:
    """The state with the learner's new one, and with these labels counted and shown to the alarm.

    No decision depends on the counts or the alarm, so they take a whole run of labels at once.
    """
    labelled, missed = dict(state.labelled), dict(state.missed)
    for rate in dict.fromkeys(queries.rates.tolist()):
        is_miss = (queries.scores > queries.thresholds)[queries.rates == rate]
        labelled[rate] = labelled.get(rate, 0) + len(is_miss)
        missed[rate] = missed.get(rate, 0) + int(is_miss.sum())
    watch, sounded = alarm.observe_all(state.watch, queries.errors.tolist())
    alarms = (*state.alarms, *(queries.rounds.item(place) + 1 for place in sounded))
    return MonitorState(learnt, watch, labelled, missed, alarms, state.cleared)
