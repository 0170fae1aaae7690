"""The calibration slope and intercept: a logistic fit of the outcome on the score's logit."""

from functools import partial

import numpy as np

from demur.core.arithmetic import Array, floats, run_starts
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.histogram import Histogram
from demur.core.logistic import are_separated, combined, fit_logistic, information
from demur.core.matrix import chunks
from demur.core.predictions import logit, sigmoid
from demur.metrics.intervals import normal_quantile
from demur.metrics.rates import NO_NEGATIVES, NO_POSITIVES
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population, Sample

# Past this ratio of observed to modelled variance, a Wald interval would be too narrow.
_OVERDISPERSED = 1.25
# With fewer expected surprises, Σ p(1 − p), the intercept's likelihood is too skewed for Wald.
_FEW_SURPRISES = 10
_WORTH_BANDS, _FEWEST_BANDS, _WIDEST_BAND = 10_000, 2000, 0.005
_FLAT = 1e-11
_FURTHEST_SHIFT = 64.0
_UNSETTLED = "the logistic fit does not settle"


def calibration_line(histogram: Histogram, settings: Settings) -> dict[str, Estimate]:
    """Fits logit P(Y = 1) = intercept + slope · logit S (Cox, 1958).

    A calibrated score has slope 1 and intercept 0. The intercept is fitted with the slope held at
    1. Scores of exactly 0 or 1 have no logit, and are left out.
    """
    score = floats(histogram.mean_score)
    inside = slice(int(score[0] <= 0), len(score) - int(score[-1] >= 1))
    logits = logit(np.clip(score[inside], 5e-324, 1 - 2**-53))
    points = histogram.rescored(inside, logits)
    negative, positive = points.mass

    if not len(logits):
        slope = intercept = undefined("every score is exactly 0 or 1")
    elif not positive.sum() > 0 or not negative.sum() > 0:
        slope = intercept = undefined(NO_NEGATIVES if positive.sum() > 0 else NO_POSITIVES)
    else:
        bands = _banded(points)
        fit = partial(_last_coefficient, points, bands, settings.design, (histogram, inside))
        intercept = fit(with_slope=False)
        if logits[0] == logits[-1]:
            slope = undefined("every score is the same")
        elif are_separated(logits, positive, negative):
            slope = undefined("the scores part the outcomes perfectly")
        else:
            slope = fit(with_slope=True)
    return {"slope": slope, "intercept": intercept}


def _banded(points: Histogram) -> Histogram:
    """Many logits pooled in narrow bands, which moves a fit and its variance by about 1e-6."""
    # Masses that few labels made negative have no mean logit.
    if len(points) < _WORTH_BANDS or points.mass.min() < 0:
        return points
    along = points.score - points.score[0]
    width = min(along[-1] / _FEWEST_BANDS, _WIDEST_BAND) or 1.0
    # Each outcome keeps its own mean logit, so that the bands lose no ranking.
    return points.pooled(run_starts(np.floor(along / width))).split_by_outcome()


def _model(logits: Array, with_slope: bool) -> tuple[Array, Array | float]:
    """The regressors and the offset."""
    ones = np.ones_like(logits)
    return (np.stack([ones, logits]), 0.0) if with_slope else (ones[None], logits)


def _gradient(points: Histogram, coefficients: Array, with_slope: bool) -> Array:
    """The gradient of the log likelihood."""
    gradient = np.zeros(len(coefficients))
    for part in chunks(len(points), 8):
        regressors, offset = _model(points.score[part], with_slope)
        negative, positive = points.mass[:, part]
        fitted = sigmoid(combined(coefficients, regressors) + offset)
        gradient += np.einsum("ij,j->i", regressors, positive - (negative + positive) * fitted)
    return gradient


def _last_coefficient(
    points: Histogram,
    bands: Histogram,
    design: Design,
    source: tuple[Histogram, slice],
    *,
    with_slope: bool,
) -> Estimate:
    """The slope, or the intercept alone, with Wald's interval.

    The bands give the fit and its interval; one Newton step then takes it to the points' fit.
    The variance is the model's, or the sandwich estimate where that is clearly larger.
    `source` has the slice, and the scores of it that are the points.
    """
    regressors, offset = _model(bands.score, with_slope)
    coefficients = fit_logistic(regressors, bands.positive, bands.weight, offset=offset)
    if coefficients is None:
        return undefined(_UNSETTLED)
    fitted = sigmoid(combined(coefficients, regressors) + offset)
    variance = fitted * (1 - fitted)
    # Where every fitted row is all but certain, the likelihood is flat and rounding picks the fit.
    if variance.max() < _FLAT:
        return undefined(_UNSETTLED)
    try:
        sensitivity = np.linalg.inv(information(regressors, bands.weight * variance))[-1]
    except np.linalg.LinAlgError:
        return undefined(_UNSETTLED)
    value = float(coefficients[-1])
    if bands is not points:
        value += float(sensitivity @ _gradient(points, coefficients, with_slope))
    if isinstance(design, Population):
        return estimate(value)

    influence = combined(sensitivity, regressors)
    with np.errstate(over="ignore", invalid="ignore"):
        modelled = influence**2 @ design.null_variances(bands, fitted)
        observed = influence**2 @ design.residual_variances(bands, fitted)
    spread = observed if observed > _OVERDISPERSED * modelled else modelled
    if not np.isfinite(spread):
        return undefined(_UNSETTLED)
    factor = 1.0
    if not (histogram := source[0]).is_independent:
        own, shift = _model(points.score, with_slope)
        chance, leverage = sigmoid(combined(coefficients, own) + shift), combined(sensitivity, own)
        moves, among = np.zeros(histogram.mass.shape), np.zeros(len(histogram))
        moves[:, source[1]] = leverage * np.stack([-chance, 1 - chance])
        among[source[1]] = leverage**2 * chance * (1 - chance)
        factor = float(design.effect(histogram, moves, among).at(design.alpha / 2))
        spread = max(spread, observed)
    margin = normal_quantile(design.alpha / 2) * (factor * spread) ** 0.5
    low, high = value - margin, value + margin
    if not with_slope and factor * modelled > 1 / _FEW_SURPRISES:
        ends = [_score_bound(bands, value, side, design, factor) for side in (-1, 1)]
        low, high = min(low, value + ends[0]), max(high, value + ends[1])
    return estimate(value, (low, high))


def _score_bound(
    bands: Histogram, intercept: float, side: int, design: Sample, factor: float
) -> float:
    """How far the intercept can shift to one side before a score test, with a correction for
    continuity, rejects it. `factor` is the design's effect."""
    half_row = factor * design.unit(bands) / 2
    quantile = normal_quantile(design.alpha / 2) * factor**0.5
    kept, rejected = 0.0, _FURTHEST_SHIFT
    for _ in range(16):
        shift = (kept + rejected) / 2
        fitted = sigmoid(bands.score + intercept + side * shift)
        margin = quantile * design.null_variances(bands, fitted).sum() ** 0.5
        is_kept = abs(bands.weight @ fitted - bands.positive.sum()) <= margin + half_row
        kept, rejected = (shift, rejected) if is_kept else (kept, shift)
    return side * rejected
