"""How surprising a run of residuals is, if the scores are calibrated."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import special

from demur.core import limits
from demur.core.arithmetic import Array, floats, running_total
from demur.core.histogram import Histogram
from demur.core.predictions import logit, sigmoid
from demur.core.replicates import SliceReplicates
from demur.core.stack import Stack
from demur.metrics.intervals import Effect
from demur.metrics.variance import Sample

# Below this many expected surprises, Σ S(1 − S), a Brownian limit is no guide.
_LITTLE_INFORMATION = 10
_SIMULATED_BANDS = 24
_SIMULATIONS = 2_000
_WORTH_SIMULATING = (0.005, 0.5)
# Bands that widen with the size of the logit. Scores of exactly 0 and 1 stand alone.
_TILT_BAND_FLOORS = np.append(sigmoid(np.sinh(np.arange(-117.5, 70) / 16)), [5e-324, 1.0])
_BROWNIAN_TERMS = np.arange(1, 41)
_BROWNIAN_FACTORS = np.where(_BROWNIAN_TERMS % 2, 8, -8) * _BROWNIAN_TERMS
# Up to this mean, a count is quicker to find by stepping through its distribution.
_FEW_TO_DRAW = 30


def brownian_range_tail(reach: float) -> float:
    """The chance that Brownian motion's range over unit time exceeds `reach` (Feller, 1951)."""
    if reach < 0.4:
        return 1.0
    return min(float(_BROWNIAN_FACTORS @ special.ndtr(-_BROWNIAN_TERMS * reach)), 1.0)


def range_p_values(
    stack: Stack, design: Sample, excess: Array, effects: Sequence[Effect]
) -> list[float]:
    """Each slice's p-value of the range of the running sum of Y − S, which is its `excess`.

    The range is scaled by its Chernoff exponent, not by its standard deviation. The two agree
    in the limit, and the exponent stays right for rare events and far into the tail.

    With clusters, the range must also be rare when each replicate's residuals get a random sign.
    That alone would be too eager where a cluster's sum is skewed, as when rare events come
    together. So the exponent, over the clusters' effect, must be rare for one fixed range.
    """
    variance = stack.runs.sums(design.null_variances(stack, stack.mean_score))
    if (is_uneven := stack.each(design.has_uneven_weights)).any():
        # Weights may depend on the outcome, which only the observed residuals can show.
        observed = stack.runs.sums(design.residual_variances(stack, stack.mean_score))
        is_wider = is_uneven & (observed > variance) & (variance > 0)
        excess = excess * np.divide(variance, observed, np.ones(len(excess)), where=is_wider) ** 0.5
    exponents, surprises = _chernoff_exponents(stack, design, excess), variance / stack.unit**2
    each = zip(stack.sources, exponents.tolist(), surprises.tolist(), effects, strict=True)
    return [_p_value(design, *own) for own in each]


def _p_value(
    design: Sample, histogram: Histogram, exponent: float, surprises: float, effect: Effect
) -> float:
    exponent, surprises = exponent / float(effect.labels), surprises / float(effect.labels)
    p_value = brownian_range_tail((2 * exponent) ** 0.5)
    if surprises < _LITTLE_INFORMATION:
        p_value = min(max(p_value, 2 * math.exp(-exponent)), 1.0)
        if (
            _WORTH_SIMULATING[0] < p_value < _WORTH_SIMULATING[1]
            and histogram.label_noise is None
            and histogram.rows <= limits.DRAWN_ROWS
            and not design.has_uneven_weights(histogram)
        ):
            p_value = _simulated_p_value(histogram, design)
    if histogram.replicates is None:
        return p_value
    skewed = 2 * float(special.ndtr(-((2 * exponent * effect.labels / effect.factor) ** 0.5)))
    p_value = max(p_value, skewed)
    if p_value > _WORTH_SIMULATING[1]:
        return p_value
    return max(p_value, _sign_flip_p_value(histogram.replicates))


def _sign_flip_p_value(replicates: SliceReplicates) -> float:
    """The share of random signs under which the running sum has as wide a range.

    Beyond what the draws can show, a Brownian motion with the widest range's variance bounds it.
    """
    paths = running_total(replicates.mass[1] - replicates.expected)
    reach, products = float(np.ptp(paths.sum(axis=0))), paths.T @ paths
    squares = np.diag(products)
    widest = float((squares[:, None] + squares - 2 * products).max())
    far = max(brownian_range_tail(reach / max(widest, 1e-300) ** 0.5), 2.0 ** (1 - len(paths)))
    if far < 1e-6:
        return far
    ranges = np.ptp(_signs(len(paths)) @ paths, axis=1)
    wider = int((ranges >= reach * (1 - 1e-9)).sum())
    drawn = (wider + 1) / (_SIMULATIONS + 1)
    return min(drawn, far) if wider < 3 else drawn


@lru_cache(maxsize=2)
def _signs(count: int) -> Array:
    return floats(np.random.default_rng(0).choice([-1, 1], (_SIMULATIONS, count)))


def _chernoff_exponents(stack: Stack, design: Sample, excess: Array) -> Array:
    """sup over t of t·|excess| − ln E exp(t · sum), for the sum of all a slice's residuals."""
    bands = stack.pooled_by(lambda part: part.score.searchsorted(_TILT_BAND_FLOORS))
    runs, score, row = bands.runs, bands.mean_score, bands.runs.spread(design.unit(stack))
    chance = np.clip(np.where(runs.spread(excess > 0), score, 1 - score), 1e-300, 1 - 2**-53)
    unit, mass = design.units_by_score(bands) / row, bands.weight / row
    logits, reach = logit(chance), abs(excess) / design.unit(stack)

    low, high = np.full(len(runs), 1e-9), np.full(len(runs), 1e4)
    for _ in range(20):
        tilt = (low * high) ** 0.5
        is_short = runs.dots(mass, sigmoid(logits + runs.spread(tilt) * unit) - chance) < reach
        low, high = np.where(is_short, tilt, low), np.where(is_short, high, tilt)
    step = runs.spread(low) * unit
    cumulant = np.logaddexp(np.log1p(-chance), np.log(chance) + step) - step * chance
    return floats(np.maximum(low * reach - runs.dots(mass / unit, cumulant), 0))


def _simulated_p_value(histogram: Histogram, design: Sample) -> float:
    """The same p-value by redrawing each band's outcomes. The seed is fixed, so audits repeat."""
    bands = histogram.pooled(histogram.band_starts(_SIMULATED_BANDS))
    rows = np.rint(bands.weight / design.unit(histogram)).astype(np.int64)
    chance = np.clip(np.round(bands.mean_score, 12), 0, 1)
    seen = np.ptp(running_total(bands.positive / design.unit(histogram) - rows * chance))
    is_drawn = rows * chance > 0
    rows, chance = rows[is_drawn], chance[is_drawn]
    paths = _binomial_draws(rows, chance) - (rows * chance)[:, None]
    for before, own in pairwise(paths):
        own += before
    ranges = paths.max(axis=0, initial=0) - paths.min(axis=0, initial=0)
    return (int(np.count_nonzero(ranges >= seen - 1e-9)) + 1) / (_SIMULATIONS + 1)


def _binomial_draws(rows: Array, chance: Array) -> Array:
    """Each band's count in each simulation: its distribution's quantile at a fixed uniform draw."""
    rarer = np.minimum(chance, 1 - chance)
    if (rows * rarer).max(initial=0) > _FEW_TO_DRAW:
        return np.random.default_rng(0).binomial(rows, chance, (_SIMULATIONS, len(rows))).T
    uniforms, highest = _uniforms(len(rows))
    counts, count = np.zeros(uniforms.shape, dtype=np.int8), 0
    up_to = exactly = (1 - rarer) ** rows
    while (up_to < highest).any():
        counts += uniforms > up_to[:, None]
        exactly = exactly * (rows - count) / (count + 1) * rarer / (1 - rarer)
        up_to, count = up_to + exactly, count + 1
    return np.where((chance > 0.5)[:, None], rows[:, None] - counts, counts)


@lru_cache(maxsize=_SIMULATED_BANDS)
def _uniforms(bands: int) -> tuple[Array, Array]:
    """The draws of each band, and the highest of them."""
    draws = np.random.default_rng(0).random((_SIMULATIONS, bands)).T.copy()
    return draws, draws.max(axis=1)
