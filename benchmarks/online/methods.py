"""Each method's coverage and set size on a stream that shifts, at one target."""

import itertools
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from benchmarks.images import Array
from benchmarks.online.shifts import AFTER, CALIBRATION, Shift
from benchmarks.online.streams import play
from demur.monitor.learners.base import Learner, sets_at
from demur.monitor.learners.ocpq import Ocpq, dense_grid, even_grid
from demur.monitor.learners.window import Window

GRIDS = {"OCPQ, even grid": even_grid(21), "OCPQ, dense grid": dense_grid()}
_TUNING_SEED = 1000


class Figures(NamedTuple):
    """Of the sets given out. `after` is their coverage past the shift."""

    coverage: float
    after: float
    size: float
    queried: float


def judged(stream: Shift, thresholds: Array, queried: Array, given: Array) -> Figures:
    covered, sizes = stream.scores <= thresholds, sets_at(stream.probs, thresholds).sum(axis=1)
    after = given & (stream.phase == AFTER)
    return Figures(
        covered[given].mean(), covered[after].mean(), sizes[given].mean(), queried.mean()
    )


def learnt(learner: Learner[Any], shift: Shift, seed: int) -> Figures:
    """A learner that queries every round is ACI, which gives out every set too."""
    stream = shift.shuffled(seed)
    played = play(stream.scores, seed, learner)
    return judged(stream, played.decided.thresholds, played.decided.queried, played.given_out)


def fixed(shift: Shift, target: Fraction) -> Figures:
    """Split conformal prediction. The stream's order cannot change its figures."""
    ranked = np.append(np.sort(shift.scores[shift.phase == CALIBRATION]), 1.0)
    stream = shift.shuffled(0)
    thresholds = np.full(len(stream.label), ranked[math.ceil(len(ranked) * target) - 1])
    every = np.ones(len(stream.label), dtype=bool)
    return judged(stream, thresholds, ~every, every)


def _tuned_aci(shift: Shift, target: Fraction) -> Window:
    """The smallest sets that miss at most a tenth more than allowed; failing that, the fewest
    misses. The order of the rows is not a reported one, but the rows are, which favours ACI."""

    def rank(aci: Window) -> tuple[float, float]:
        found = learnt(aci, shift, _TUNING_SEED)
        return max(float(target - (1 - target) / 10) - found.coverage, 0), found.size

    # It learns on every round, so its best step may be small and its window long.
    steps = Fraction(1, 1000), Fraction(1, 200), Fraction(1, 50)
    settings = itertools.product(steps, (100, 400, 1600))
    return min((Window(target, 1.0, *each) for each in settings), key=rank)


def compared(shift: Shift, target: Fraction, seeds: int) -> dict[str, Any]:
    """Each method's figures for each seed, and the coverage that OCPQ promises on either grid."""
    rounds = int(np.count_nonzero(shift.phase != CALIBRATION))
    ocpqs = {name: Ocpq(float(target), grid, rounds) for name, grid in GRIDS.items()}
    learners: dict[str, Learner[Any]] = {
        "Tracker": Window(target, rounds ** (-1 / 3)),
        **ocpqs,
        "ACI": _tuned_aci(shift, target),
    }
    runs = {name: [learnt(each, shift, s) for s in range(seeds)] for name, each in learners.items()}
    regret = max(each.regret_bound(rounds) for each in ocpqs.values())
    return {
        "runs": runs | {"Fixed threshold": [fixed(shift, target)]},
        "bound": float(target) - regret / rounds,
    }
