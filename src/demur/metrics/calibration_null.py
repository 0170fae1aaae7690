"""How surprising a run of residuals is, if the scores are calibrated."""

from functools import lru_cache

import numpy as np
from scipy import special

from demur.core import limits
from demur.core.arithmetic import Array, floats, running_total, total
from demur.core.histogram import Histogram
from demur.core.predictions import logit, sigmoid
from demur.core.replicates import SliceReplicates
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


def brownian_range_tail(reach: float) -> float:
    """The chance that Brownian motion's range over unit time exceeds `reach` (Feller, 1951)."""
    if reach < 0.4:
        return 1.0
    signs = np.where(_BROWNIAN_TERMS % 2, 8, -8)
    return min(float(signs @ (_BROWNIAN_TERMS * special.ndtr(-_BROWNIAN_TERMS * reach))), 1.0)


def range_p_value(histogram: Histogram, design: Sample, excess: float, effect: Effect) -> float:
    """The p-value of the range of the running sum of Y − S, signed as outcomes minus scores.

    The range is scaled by its Chernoff exponent, not by its standard deviation. The two agree
    in the limit, and the exponent stays right for rare events and far into the tail.

    With clusters, the range must also be rare when each replicate's residuals get a random sign.
    That alone would be too eager where a cluster's sum is skewed, as when rare events come
    together. So the exponent, over the `effect` of the clusters, must be rare for one fixed range.
    """
    p_value, exponent = _unclustered_p_value(histogram, design, excess, float(effect.labels))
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


def _unclustered_p_value(
    histogram: Histogram, design: Sample, excess: float, factor: float
) -> tuple[float, float]:
    """The p-value and the exponent, where few labels make the variance `factor` times as large."""
    score = histogram.mean_score
    variance = total(design.null_variances(histogram, score))
    uneven = design.has_uneven_weights(histogram)
    if uneven:
        # Weights may depend on the outcome, which only the observed residuals can show.
        observed = total(design.residual_variances(histogram, score))
        excess *= (variance / observed) ** 0.5 if observed > variance > 0 else 1
    exponent = _chernoff_exponent(histogram, design, excess) / factor
    p_value = brownian_range_tail((2 * exponent) ** 0.5)
    if variance / design.unit(histogram) ** 2 >= factor * _LITTLE_INFORMATION:
        return p_value, exponent
    p_value = min(max(p_value, 2 * float(np.exp(-exponent))), 1.0)
    if (
        uneven
        or histogram.label_noise is not None
        or histogram.rows > limits.DRAWN_ROWS
        or not _WORTH_SIMULATING[0] < p_value < _WORTH_SIMULATING[1]
    ):
        return p_value, exponent
    return _simulated_p_value(histogram, design), exponent


def _chernoff_exponent(histogram: Histogram, design: Sample, excess: float) -> float:
    """sup over t of t·|excess| − ln E exp(t · sum), for the sum of all the residuals."""
    starts = np.searchsorted(histogram.score, _TILT_BAND_FLOORS)
    bands = histogram.pooled(np.unique(np.append(0, starts[starts < len(histogram)])))
    chance = np.clip(bands.mean_score if excess > 0 else 1 - bands.mean_score, 1e-300, 1 - 2**-53)
    unit = design.units_by_score(bands) / design.unit(histogram)
    mass, reach = bands.weight / design.unit(histogram), abs(excess) / design.unit(histogram)
    logits = logit(chance)

    low, high = 1e-9, 1e4
    for _ in range(20):
        tilt = (low * high) ** 0.5
        drift = mass @ (sigmoid(logits + tilt * unit) - chance)
        low, high = (tilt, high) if drift < reach else (low, tilt)
    cumulant = np.logaddexp(np.log1p(-chance), np.log(chance) + low * unit) - low * unit * chance
    return max(low * reach - float((mass / unit) @ cumulant), 0.0)


def _simulated_p_value(histogram: Histogram, design: Sample) -> float:
    """The same p-value by redrawing each band's outcomes. The seed is fixed, so audits repeat."""
    bands = histogram.pooled(histogram.band_starts(_SIMULATED_BANDS))
    rows = np.rint(bands.weight / design.unit(histogram)).astype(np.int64)
    chance = np.clip(np.round(bands.mean_score, 12), 0, 1)
    drawn = np.random.default_rng(0).binomial(rows, chance, (_SIMULATIONS, len(bands)))
    outcomes = np.vstack([bands.positive / design.unit(histogram), drawn])
    ranges = np.ptp(running_total(outcomes - rows * chance), axis=1)
    return float(np.mean(ranges >= ranges[0] - 1e-9))
