"""The expected calibration error, beside what noise alone would give."""

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, upper_cuts
from demur.core.estimate import Estimate, each_estimate
from demur.core.stack import Stack
from demur.metrics.intervals import gamma_quantile, sum_margin
from demur.metrics.settings import Settings
from demur.metrics.variance import Population, Sample

_MEAN_ABSOLUTE_NORMAL = (2 / np.pi) ** 0.5
_MANY_EVENTS = 1e7


def ece(stack: Stack, settings: Settings) -> dict[str, list[Estimate]]:
    """The sum over bins of |Σ (Y − S)|, over the total weight (Naeini and others, 2015).

    The bins are of equal width, and are (low, high] with the first closed at 0.
    """
    cuts = upper_cuts(settings.cutpoints.bin_edges[1:-1], stack.score, settings.precision)
    bins = stack.pooled_by(lambda part: part.score.searchsorted(cuts, side="right"))
    sums, weight = bins.runs.sums, stack.total_weight
    error = sums(abs(bins.positive - bins.expected)) / weight
    design = settings.design
    if isinstance(design, Population):
        return {"ece": each_estimate(error)}

    # Noise can only raise the expected ECE, so the lower end must also take off the noise's mean.
    variance = np.maximum(design.residual_variances(bins, bins.mean_score), 0)
    by_bin = design.band_factors(bins)
    signs = np.where(bins.positive < bins.expected, -1, 1)
    effect = design.effects(bins, signs * np.stack([-bins.mean_score, 1 - bins.mean_score]))
    factor = effect.at(design.alpha / 2)
    unit = factor * stack.each(design.heaviest)
    margin = sum_margin(factor * sums(variance), unit, design.alpha / 2)
    noise = _MEAN_ABSOLUTE_NORMAL * sums(np.sqrt(by_bin * variance))
    low, high = error - (noise + margin) / weight, error + margin / weight
    return {
        "ece": each_estimate(error, (np.maximum(low, 0), np.minimum(high, 1))),
        "ece_if_calibrated": _if_calibrated(bins, design, by_bin),
    }


def _if_calibrated(bins: Stack, design: Sample, factors: Array | float) -> list[Estimate]:
    """The mean ECE of outcomes drawn from the scores, and the range that it mostly stays in.

    Each bin's mean absolute error is the binomial's, by de Moivre's formula. `factors` has the
    design's effect on each bin.
    """
    unit, alpha = design.units_by_score(bins) * factors, design.alpha
    size = bins.weight / unit
    chance = np.clip(np.minimum(bins.mean_score, 1 - bins.mean_score), 0, 0.5)
    # Among so many events the formula loses its digits, and the normal limit has them all.
    is_normal = size * chance > _MANY_EVENTS
    normal = _MEAN_ABSOLUTE_NORMAL * np.sqrt(size * chance * (1 - chance))
    size = np.where(is_normal, 1.0, size)
    step = np.floor(size * chance) + 1
    log_term = special.xlogy(step, chance) + special.xlog1py(size - step + 1, -chance)
    deviation = 2 * unit * np.exp(log_term - special.betaln(step, size - step + 1))
    deviation = np.where(is_normal, unit * normal, deviation)
    spread = np.maximum(factors * design.null_variances(bins, chance) - deviation**2, 0)
    sums, weight = bins.runs.sums, bins.total_weight
    mean, variance = sums(deviation) / weight, sums(spread) / weight**2
    low, high = (gamma_quantile(mean, variance, level) for level in (alpha / 2, 1 - alpha / 2))
    return each_estimate(mean, (low, np.minimum(high, 1)))
