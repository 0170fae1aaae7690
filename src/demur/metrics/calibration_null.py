"""How surprising a run of residuals is, if the scores are calibrated."""

import numpy as np
from scipy import special

from demur.core.arithmetic import running_total, total
from demur.core.histogram import Histogram
from demur.core.predictions import logit, sigmoid
from demur.metrics.variance import Sample

GROSS_ERROR = 0.1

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


def range_p_value(histogram: Histogram, design: Sample, excess: float) -> float:
    """The p-value of the range of the running sum of Y − S, signed as outcomes minus scores.

    The range is scaled by its Chernoff exponent, not by its standard deviation. The two agree
    in the limit, and the exponent stays right for rare events and far into the tail.
    """
    score = histogram.mean_score
    variance = total(design.null_variances(histogram, score))
    uneven = design.has_uneven_weights(histogram)
    if uneven:
        # Weights may depend on the outcome, which only the observed residuals can show.
        observed = total(design.residual_variances(histogram, score))
        excess *= (variance / observed) ** 0.5 if observed > variance > 0 else 1
    exponent = _chernoff_exponent(histogram, design, excess)
    p_value = brownian_range_tail((2 * exponent) ** 0.5)
    if variance / design.unit(histogram) ** 2 >= _LITTLE_INFORMATION:
        return p_value
    p_value = min(max(p_value, 2 * float(np.exp(-exponent))), 1.0)
    if uneven or not _WORTH_SIMULATING[0] < p_value < _WORTH_SIMULATING[1]:
        return p_value
    return _simulated_p_value(histogram, design)


def gross_error(histogram: Histogram, design: Sample) -> tuple[float, slice]:
    """The p-value that no score range is off by more than `GROSS_ERROR`, and the worst range.

    Every run of up to 60 bands gets an exact binomial test, with Bonferroni's correction.
    """
    starts = histogram.band_starts(40, steps=20)
    bands = histogram.pooled(starts)
    first, stop = np.triu_indices(len(bands) + 1, k=1)

    weight, hits, expected = (
        bands.over_ranges(sums, first, stop)
        for sums in (bands.weight, bands.positive, bands.expected)
    )
    # A range that is lost in the rounding of the running sums cannot be judged.
    is_sound = weight > 1e-9 * histogram.total_weight
    suspects = np.flatnonzero(is_sound & (abs(hits - expected) > GROSS_ERROR * weight))
    if not len(suspects):
        return 1.0, slice(0)
    weight, hits, expected = weight[suspects], hits[suspects], expected[suspects]
    observed = design.rates_of_ranges(bands, first[suspects], stop[suspects])
    too_many = hits > expected
    share = np.clip(np.where(too_many, observed.value, 1 - observed.value), 0, 1)
    allowed = np.where(too_many, expected, weight - expected) / weight + GROSS_ERROR
    tails = special.betainc(
        share * observed.size, (1 - share) * observed.size + 1, np.clip(allowed, 0, 1)
    )
    # Tails that underflow alike are told apart by their distance in standard errors.
    worst = np.lexsort([-(share - allowed) * np.sqrt(observed.size), tails])[0]
    edges = np.append(starts, len(histogram))
    scores = slice(int(edges[first[suspects[worst]]]), int(edges[stop[suspects[worst]]]))
    return min(2 * len(first) * float(tails[worst]), 1.0), scores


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
