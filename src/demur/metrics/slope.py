"""The calibration slope and intercept: a logistic fit of the outcome on the score's logit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.core.arithmetic import Array, floats, run_starts
from demur.core.estimate import Estimate, each_estimate, undefined
from demur.core.logistic import are_separated, each_combined, each_information, fit_each, solved
from demur.core.matrix import chunks
from demur.core.predictions import logit, sigmoid
from demur.core.runs import Runs
from demur.core.stack import STANDS_ALONE, Stack
from demur.metrics.intervals import normal_quantile
from demur.metrics.rates import lacking_outcome
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Sample

# Past this ratio of observed to modelled variance, a Wald interval would be too narrow.
_OVERDISPERSED = 1.25
# With fewer expected surprises, Σ p(1 − p), the intercept's likelihood is too skewed for Wald.
_FEW_SURPRISES = 10
# Only a slice that stands alone is banded, so its figures never depend on its neighbours.
_WORTH_BANDS, _FEWEST_BANDS, _WIDEST_BAND = STANDS_ALONE, 2000, 0.005
_FLAT = 1e-11
_FURTHEST_SHIFT = 64.0
_UNSETTLED = undefined("the logistic fit does not settle")


@dataclass(frozen=True)
class _Logits:
    """The slices of a stack, on the scale of logits. Scores of exactly 0 or 1 have none."""

    stack: Stack

    @cached_property
    def inside(self) -> Array | slice:
        """The entries that have a logit."""
        score, runs = floats(self.stack.mean_score), self.stack.runs
        is_inside = np.ones(len(score), dtype=bool)
        is_inside[runs.firsts] &= score[runs.firsts] > 0
        is_inside[runs.lasts] &= score[runs.lasts] < 1
        return slice(None) if is_inside.all() else is_inside

    @cached_property
    def points(self) -> Stack:
        """Those entries, with their logits for scores. Each slice must have some."""
        stack, inside, runs = self.stack, self.inside, self.stack.runs
        if isinstance(inside, np.ndarray):
            runs = Runs.of(runs.sums(inside.astype(np.intp)).tolist())
        logits = logit(np.clip(floats(stack.mean_score)[inside], 5e-324, 1 - 2**-53))
        mass = floats(stack.mass[:, inside])
        squares = mass if stack.is_unweighted else floats(stack.squares[:, inside])
        return self._stack(logits, mass, squares, runs)

    @cached_property
    def bands(self) -> Stack:
        """Many logits pooled in narrow bands, which moves a fit and its variance by about 1e-6."""
        points = self.points
        # Masses that few labels made negative have no mean logit.
        if len(points.runs) > 1 or len(points) < _WORTH_BANDS or points.mass.min() < 0:
            return points
        along = points.score - points.score[0]
        width = min(along[-1] / _FEWEST_BANDS, _WIDEST_BAND) or 1.0
        pooled = points.pooled(run_starts(np.floor(along / width)))
        # Each outcome keeps its own mean logit, so that the bands lose no ranking.
        outcome, band = np.nonzero(pooled.mass)
        own = outcome == np.arange(2)[:, None]
        logits = pooled.score_mass[outcome, band] / pooled.mass[outcome, band]
        mass, squares = pooled.mass[:, band] * own, pooled.squares[:, band] * own
        return self._stack(logits, mass, squares, Runs.of([len(logits)]))

    def _stack(self, logits: Array, mass: Array, squares: Array, runs: Runs) -> Stack:
        return Stack(
            score=logits, mass=mass, squares=squares, score_mass=mass * logits,
            is_pooled=False, runs=runs, sources=self.stack.sources,
        )  # fmt: skip

    def of_some(self, stack: Stack) -> "_Logits":
        """The same for some of the slices, with no work done again if they are all."""
        return self if stack is self.stack else _Logits(stack)


def calibration_line(stack: Stack, settings: Settings) -> dict[str, list[Estimate]]:
    """Fits logit P(Y = 1) = intercept + slope · logit S (Cox, 1958).

    A calibrated score has slope 1 and intercept 0. The intercept is fitted with the slope held at
    1. Scores of exactly 0 or 1 are left out.
    """
    logits = _Logits(stack)
    instead = [None if own is None else (own, own) for own in _without_a_line(logits)]
    lines = stack.unless(instead, lambda some: _lines(logits.of_some(some), settings.design))
    return {"slope": [own[0] for own in lines], "intercept": [own[1] for own in lines]}


def _lines(logits: _Logits, design: Design) -> Iterator[tuple[Estimate, Estimate]]:
    """The slope and the intercept of each slice."""
    slopes = logits.stack.unless(
        _without_a_slope(logits.points),
        lambda some: _last_coefficient(logits.of_some(some), design, with_slope=True),
    )
    return zip(slopes, _last_coefficient(logits, design, with_slope=False), strict=True)


def _without_a_line(logits: _Logits) -> list[Estimate | None]:
    stack, inside = logits.stack, logits.inside
    if isinstance(inside, slice):
        return lacking_outcome(stack.outcomes)
    lacking = lacking_outcome(stack.runs.sums(floats(stack.mass) * inside))
    certain = undefined("every score is exactly 0 or 1")
    has_logits = stack.runs.largest(inside)
    return [own if has else certain for own, has in zip(lacking, has_logits, strict=True)]


def _without_a_slope(points: Stack) -> list[Estimate | None]:
    def why(logits: Array, mass: Array) -> Estimate | None:
        if logits[0] == logits[-1]:
            return undefined("every score is the same")
        if are_separated(logits, mass[1], mass[0]):
            return undefined("the scores part the outcomes perfectly")
        return None

    return [*map(why, points.runs.split(points.score), points.runs.split(points.mass))]


def _model(logits: Array, with_slope: bool) -> tuple[Array, Array | float]:
    """The regressors and the offset."""
    ones = np.ones_like(logits)
    return (np.stack([ones, logits]), 0.0) if with_slope else (ones[None], logits)


def _gradient(points: Stack, coefficients: Array, with_slope: bool) -> Array:
    """The gradient of one slice's log likelihood."""
    gradient = np.zeros(coefficients.shape)
    for part in chunks(len(points), 8):
        regressors, offset = _model(points.score[part], with_slope)
        negative, positive = points.mass[:, part]
        fitted = sigmoid(each_combined(points.runs, coefficients, regressors) + offset)
        gradient += points.runs.dots(regressors, positive - (negative + positive) * fitted)
    return gradient


def _last_coefficient(logits: _Logits, design: Design, *, with_slope: bool) -> list[Estimate]:
    """The slope, or the intercept alone, with Wald's interval.

    The bands give the fit and its interval; one Newton step then takes it to the points' fit.
    The variance is the model's, or the sandwich estimate where that is clearly larger.
    """
    bands, runs = logits.bands, logits.bands.runs
    regressors, offset = _model(bands.score, with_slope)
    coefficients = fit_each(runs, regressors, bands.positive, bands.weight, offset)
    fitted = sigmoid(each_combined(runs, coefficients, regressors) + offset)
    variance, last = fitted * (1 - fitted), np.zeros(coefficients.shape)
    last[-1] = 1
    sensitivity = solved(each_information(runs, regressors, bands.weight * variance), last)
    # Where every fitted row is all but certain, the likelihood is flat and rounding picks the fit.
    is_settled = (runs.largest(variance) >= _FLAT) & np.isfinite(sensitivity).all(axis=0)
    value, interval = coefficients[-1], None
    if bands is not logits.points and is_settled.all():
        value = value + (sensitivity * _gradient(logits.points, coefficients, with_slope)).sum()

    if isinstance(design, Sample):
        with np.errstate(over="ignore", invalid="ignore"):
            influence = each_combined(runs, sensitivity, regressors) ** 2
            modelled = runs.dots(influence, design.null_variances(bands, fitted))
            observed = runs.dots(influence, design.residual_variances(bands, fitted))
        spread = np.where(observed > _OVERDISPERSED * modelled, observed, modelled)
        is_settled &= np.isfinite(spread)
        factor = np.ones(len(runs))
        if not logits.stack.is_independent and is_settled.any():
            own = logits.of_some(logits.stack.chosen(is_settled))
            fit = coefficients[:, is_settled], sensitivity[:, is_settled]
            factor[is_settled] = _factor(own, design, *fit, with_slope=with_slope)
            spread = np.maximum(spread, observed)
        spread = np.where(is_settled, spread, 0)
        margin = normal_quantile(design.alpha / 2) * (factor * spread) ** 0.5
        interval = value - margin, value + margin
        if not with_slope and (few := is_settled & (factor * modelled > 1 / _FEW_SURPRISES)).any():
            for end, side, further in zip(interval, (-1, 1), (np.minimum, np.maximum), strict=True):
                shift = _score_bound(bands.chosen(few), value[few], side, design, factor[few])
                end[few] = further(end[few], value[few] + shift)
    found = zip(each_estimate(value, interval), is_settled, strict=True)
    return [figure if settled else _UNSETTLED for figure, settled in found]


def _factor(
    logits: _Logits, design: Sample, coefficients: Array, sensitivity: Array, *, with_slope: bool
) -> Array:
    """The design's effect on the variance of the last coefficient."""
    stack, runs = logits.stack, logits.points.runs
    regressors, offset = _model(logits.points.score, with_slope)
    chance = sigmoid(each_combined(runs, coefficients, regressors) + offset)
    leverage = each_combined(runs, sensitivity, regressors)
    moves, among = np.zeros(stack.mass.shape), np.zeros(len(stack))
    moves[:, logits.inside] = leverage * np.stack([-chance, 1 - chance])
    among[logits.inside] = leverage**2 * chance * (1 - chance)
    return floats(design.effects(stack, moves, among).at(design.alpha / 2))


def _score_bound(bands: Stack, intercept: Array, side: int, design: Sample, factor: Array) -> Array:
    """How far the intercept can shift to one side before a score test, with a correction for
    continuity, rejects it. `factor` is the design's effect."""
    runs, half_row = bands.runs, factor * design.unit(bands) / 2
    quantile = normal_quantile(design.alpha / 2) * factor**0.5
    kept, rejected = np.zeros(len(runs)), np.full(len(runs), _FURTHEST_SHIFT)
    for _ in range(16):
        shift = (kept + rejected) / 2
        fitted = sigmoid(bands.score + runs.spread(intercept + side * shift))
        margin = quantile * runs.sums(design.null_variances(bands, fitted)) ** 0.5
        is_kept = abs(runs.dots(bands.weight, fitted) - bands.outcomes[1]) <= margin + half_row
        kept, rejected = np.where(is_kept, shift, kept), np.where(is_kept, rejected, shift)
    return floats(side * rejected)
