"""The expected calibration error, beside what noise alone would give."""

import numpy as np
from scipy import special

from demur.core.arithmetic import count_up_to, total
from demur.core.estimate import Estimate, estimate
from demur.core.histogram import Histogram
from demur.metrics.intervals import gamma_quantile, sum_margin
from demur.metrics.settings import Settings

_MEAN_ABSOLUTE_NORMAL = (2 / np.pi) ** 0.5


def ece(histogram: Histogram, settings: Settings) -> dict[str, Estimate]:
    """Σ |outcomes − scores| over equal-width bins (low, high], the first closed at 0."""
    inner_edges = settings.cutpoints.bin_edges[1:-1]
    starts = [0, *(count_up_to(histogram.score, edge, settings.precision) for edge in inner_edges)]
    bins = histogram.pooled(np.setdiff1d(starts, [len(histogram)]))
    weight = histogram.total_weight
    error = total(abs(bins.positive - bins.expected)) / weight
    if settings.alpha is None:
        return {"ece": estimate(error)}

    # Noise can only raise the expected ECE, so the lower end must also take off the noise's mean.
    variance = bins.squares[0] * bins.mean_score**2 + bins.squares[1] * (1 - bins.mean_score) ** 2
    margin = sum_margin(float(variance.sum()), histogram.unit, settings.alpha / 2)
    noise = _MEAN_ABSOLUTE_NORMAL * float(np.sqrt(variance).sum())
    interval = max(error - (noise + margin) / weight, 0.0), min(error + margin / weight, 1.0)
    return {
        "ece": estimate(error, (float(interval[0]), float(interval[1]))),
        "ece_if_calibrated": _if_calibrated(bins, settings.alpha),
    }


def _if_calibrated(bins: Histogram, alpha: float) -> Estimate:
    """The mean ECE of outcomes drawn from the scores, and the range that it mostly stays in.

    Each bin's mean absolute error is the binomial's, by de Moivre's formula.
    """
    unit = bins.weight_squares / bins.weight
    size = bins.weight / unit
    chance = np.clip(np.minimum(bins.mean_score, 1 - bins.mean_score), 0, 0.5)
    step = np.floor(size * chance) + 1
    log_term = special.xlogy(step, chance) + special.xlog1py(size - step + 1, -chance)
    deviation = 2 * unit * np.exp(log_term - special.betaln(step, size - step + 1))
    spread = float(np.maximum(bins.weight_squares * chance * (1 - chance) - deviation**2, 0).sum())
    weight = float(bins.total_weight)
    mean, variance = float(deviation.sum()) / weight, spread / weight**2
    low, high = (gamma_quantile(mean, variance, level) for level in (alpha / 2, 1 - alpha / 2))
    return estimate(mean, (low, min(high, 1.0)))
