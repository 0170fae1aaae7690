"""The alarm for a rise in the top label's error rate, from queried rounds alone.

It is a Shiryaev–Roberts detector (Shiryaev 1963; Roberts 1966): a sum, over every label at which
the errors' odds might have risen, of the likelihood ratio of that rise. The rate before the rise is
not known. Both sides of the ratio average over it, starting from any baseline, and the labels so
far keep narrowing it.

Each label stakes its `hazard` on a rise starting there, and the alarm sounds when the stakes have
grown to 1. While the errors are independent at one rate, drawn from that average, the chance of
any alarm is at most the sum of the stakes, by Ville's inequality.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from demur.core.arithmetic import Array
from demur.core.predictions import sigmoid

# A rise is hardest to see when there are just enough labels to compare it with, so those get
# larger stakes. Counts include the baseline's rows.
_USUAL_STAKE, _EARLY_STAKE = 1 / 16_000, 1 / 2_800
_EARLY_LABELS = (120, 260)

# The old error rates that are considered, and the factors on their odds: no rise, then two sizes.
_LOGITS = np.arange(-9, 4, 0.0625)
_ODDS_RATIOS = np.array([1.0, 2.4, 6.0])
_STAKE_SHARES = np.array([0.93, 0.07])
_EVERY_RATE = np.ones(len(_LOGITS))
_ERROR_CHANCE = sigmoid(_LOGITS + np.log(_ODDS_RATIOS)[:, None])
_CHANCES = (1 - _ERROR_CHANCE, _ERROR_CHANCE)


class AlarmState(NamedTuple):
    """The evidence so far, with one column for each old error rate θ.

    `belief[0]` is the posterior π(θ) if nothing has changed. Each further row is the statistic
    R(θ) for one size of rise from θ. `labels` includes the baseline's rows.
    """

    belief: Array
    labels: float


def start(errors: float = 0.0, rows: float = 0.0) -> AlarmState:
    """The state with no evidence of a rise, from a baseline of so many errors in so many rows.

    Under Jeffreys' prior θ is Beta(errors + ½, rows − errors + ½). On a grid that is even in the
    logit, that is π(θ) ∝ θ^(errors + ½) (1 − θ)^(rows − errors + ½).
    """
    rate = _ERROR_CHANCE[0]
    log_belief = (errors + 0.5) * np.log(rate) + (rows - errors + 0.5) * np.log1p(-rate)
    belief = np.zeros_like(_ERROR_CHANCE)
    belief[0] = np.exp(log_belief - log_belief.max())
    return AlarmState(belief / belief.sum(), rows)


def hazard(labels: float) -> float:
    """The stake on a rise starting at the next label: the prior weight of that change point.

    It is constant, but for a larger stake over the early labels, which then falls as labels^(−3).
    """
    first, last = _EARLY_LABELS
    early = _EARLY_STAKE * min(last / labels, 1) ** 3 if labels >= first else 0.0
    return max(early, _USUAL_STAKE)


def observe(state: AlarmState, is_error: bool) -> tuple[AlarmState, bool]:
    """The state after one label, and whether the alarm sounds. If it does, it starts afresh.

    Let L(θ) be the chance of this label's outcome at the rate θ, L₁(θ) its chance after a rise,
    h the hazard and s that size of rise's share of it. With m = Σ π(θ) L(θ),

        R(θ) ← (R(θ) + h s π(θ)) L₁(θ) / m        π(θ) ← π(θ) L(θ) / m

    The alarm sounds when R, summed over the rates and the sizes, reaches 1.
    """
    belief = _staking(hazard(state.labels)).dot(state.belief)
    belief *= _CHANCES[is_error]
    unchanged, *risen = belief.dot(_EVERY_RATE).tolist()
    if sum(risen) >= unchanged:
        return start(), True
    belief /= unchanged
    return AlarmState(belief, state.labels + 1), False


def observe_all(state: AlarmState, errors: Iterable[bool]) -> tuple[AlarmState, list[int]]:
    """The state after a run of labels, and the places among them at which the alarm sounded."""
    sounded = []
    for place, is_error in enumerate(errors):
        state, sounds = observe(state, is_error)
        if sounds:
            sounded.append(place)
    return state, sounded


@lru_cache(maxsize=1)
def _staking(stake: float) -> Array:
    """The matrix that adds a stake on each size of rise, starting from the present belief."""
    matrix = np.eye(len(_ODDS_RATIOS))
    matrix[1:, 0] = stake * _STAKE_SHARES
    return matrix


def restored(belief: Any, labels: float) -> AlarmState:
    """The state whose fields went through JSON."""
    return AlarmState(np.array(belief, dtype=np.float64).reshape(_ERROR_CHANCE.shape), labels)
