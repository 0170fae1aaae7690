"""The expected calibration error, beside what noise alone would give."""

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, count_up_to, total
from demur.core.estimate import Estimate, estimate
from demur.core.histogram import Histogram
from demur.metrics.intervals import gamma_quantile, sum_margin
from demur.metrics.settings import Settings
from demur.metrics.variance import Population, Sample

_MEAN_ABSOLUTE_NORMAL = (2 / np.pi) ** 0.5
_MANY_EVENTS = 1e7


def ece(histogram: Histogram, settings: Settings) -> dict[str, Estimate]:
    """The sum over bins of |Σ (Y − S)|, over the total weight (Naeini and others, 2015).

    The bins are of equal width, and are (low, high] with the first closed at 0.
    """
    inner_edges = settings.cutpoints.bin_edges[1:-1]
    starts = [0, *(count_up_to(histogram.score, edge, settings.precision) for edge in inner_edges)]
    bins = histogram.pooled(np.setdiff1d(starts, [len(histogram)]))
    weight = histogram.total_weight
    error = total(abs(bins.positive - bins.expected)) / weight
    design = settings.design
    if isinstance(design, Population):
        return {"ece": estimate(error)}

    # Noise can only raise the expected ECE, so the lower end must also take off the noise's mean.
    variance = np.maximum(design.residual_variances(bins, bins.mean_score), 0)
    by_bin = design.range_effect(bins).factor
    signs = np.where(bins.positive < bins.expected, -1, 1)
    effect = design.effect(bins, signs * np.stack([-bins.mean_score, 1 - bins.mean_score]))
    factor = float(effect.at(design.alpha / 2))
    unit = factor * design.heaviest(histogram)
    margin = sum_margin(factor * float(variance.sum()), unit, design.alpha / 2)
    noise = _MEAN_ABSOLUTE_NORMAL * float(np.sqrt(by_bin * variance).sum())
    interval = max(error - (noise + margin) / weight, 0.0), min(error + margin / weight, 1.0)
    return {
        "ece": estimate(error, (float(interval[0]), float(interval[1]))),
        "ece_if_calibrated": _if_calibrated(bins, design, by_bin),
    }


def _if_calibrated(bins: Histogram, design: Sample, factors: Array) -> Estimate:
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
    spread = float(
        np.maximum(factors * design.null_variances(bins, chance) - deviation**2, 0).sum()
    )
    weight = float(bins.total_weight)
    mean, variance = float(deviation.sum()) / weight, spread / weight**2
    low, high = (gamma_quantile(mean, variance, level) for level in (alpha / 2, 1 - alpha / 2))
    return estimate(mean, (low, min(high, 1.0)))
