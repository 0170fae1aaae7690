"""The smooth calibration curve: a logistic fit of the outcome on a spline of the score's logit."""

import numpy as np

from demur.core.arithmetic import Array, dot, floats
from demur.core.histogram import Histogram
from demur.core.logistic import combined, fit_logistic, information
from demur.core.predictions import logit, sigmoid
from demur.metrics.intervals import normal_quantile
from demur.metrics.variance import Sample

# Harrell's quantiles for the knots, by their number, and the rarer outcomes that each set needs.
_KNOTS = {
    200: (0.05, 0.275, 0.5, 0.725, 0.95),
    50: (0.05, 0.35, 0.65, 0.95),
    10: (0.1, 0.5, 0.9),
}
_BANDS, _POINTS, _FURTHEST_LOGIT = 200, 25, 10.0
_LEAST_SPACING = 0.02


def smooth_curve(histogram: Histogram, design: Sample) -> dict[str, Array] | None:
    """The outcome rate by score, on a restricted cubic spline (Harrell, 2015), with pointwise
    intervals for the curve itself. None if the events or the distinct scores are too few."""
    bands = histogram.pooled(histogram.band_starts(_BANDS, steps=20))
    logits = np.clip(logit(np.clip(bands.mean_score, 0, 1)), -_FURTHEST_LOGIT, _FURTHEST_LOGIT)
    alpha, unit = design.alpha, design.unit(bands)
    rarer = bands.mass.sum(axis=1).min() / unit / float(design.residual_effect(bands).labels)
    levels = next((levels for least, levels in _KNOTS.items() if rarer >= least), None)
    if levels is None or len(np.unique(logits)) <= 2 * len(levels):
        return None

    def quantiles(at: object) -> Array:
        return floats(np.quantile(logits, at, weights=bands.weight, method="inverted_cdf"))  # type: ignore[call-overload]

    knots = quantiles(np.array(levels) - 1e-9)
    knots = knots[np.append(True, np.diff(knots) > _LEAST_SPACING * np.ptp(logits))]
    regressors = _spline(logits, knots)
    coefficients = fit_logistic(regressors, bands.positive, bands.weight)
    if coefficients is None:
        return None
    fitted = sigmoid(combined(coefficients, regressors))
    known = information(regressors, bands.weight * fitted * (1 - fitted))
    if np.linalg.cond(known) > 1e12:
        return None

    # Points are spread both by score and by rows, so that neither a crowd nor a tail is missed.
    lowest, highest = sigmoid(quantiles([0.005, 0.995]))
    even = logit(np.linspace(lowest, highest, _POINTS // 2))
    points = np.unique(np.append(quantiles(np.linspace(0.005, 0.995, _POINTS // 2)), even).round(6))
    basis, margins = _spline(points, knots), []
    residual = np.stack([-fitted, 1 - fitted])
    for leverage in basis.T @ np.linalg.solve(known, regressors):
        variances = design.null_variances(bands, fitted), design.residual_variances(bands, fitted)
        variance = max(dot(leverage**2, each) for each in variances)
        effect = design.effect(bands, leverage * residual, leverage**2 * fitted * (1 - fitted))
        margins.append(normal_quantile(alpha / 2) * (variance * effect.at(alpha / 2)) ** 0.5)
    centre = combined(coefficients, basis)
    return {
        "score": sigmoid(points),
        "outcome_rate": sigmoid(centre),
        "low": sigmoid(centre - np.array(margins)),
        "high": sigmoid(centre + np.array(margins)),
    }


def _spline(x: Array, knots: Array) -> Array:
    """The basis of the splines that are cubic between the knots and straight beyond them."""
    terms = [np.ones_like(x), x]
    if len(knots) > 2:
        cubes = np.maximum(x - knots[:, None], 0) ** 3
        slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
        terms += list((slopes[:-1] - slopes[-1]) / np.ptp(knots))
    return np.stack(terms)
