"""Isotonic calibration, with its merges and a certificate that the fit is the best.

The fit is the rising function of least squared error, found by pooling adjacent violators
(Zadrozny and Elkan, 2002).
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from demur import words
from demur.calibrate.base import Calibrator, FitOptions, Fitted, Trace, TracePart, cannot_fall
from demur.core import sql
from demur.core.arithmetic import Array, Number, floats, fractions, is_exact, ranks, totals_by
from demur.core.estimate import Estimate, estimate
from demur.core.pav import isotonic_fit
from demur.core.predictions import Predictions

_MOST_EXACT_POINTS = 50_000
_SLOTS = 2**12
_FALLING_AUC = 0.45


@dataclass(frozen=True, kw_only=True)
class Isotonic(Calibrator):
    """Straight lines between the points, and level beyond the first and the last."""

    kind: Literal["isotonic"] = "isotonic"
    scores: tuple[float, ...]
    probabilities: tuple[float, ...]

    def __post_init__(self) -> None:
        rises = all(a < b for a, b in pairwise(self.scores)) and all(
            a <= b for a, b in pairwise((0, *self.probabilities, 1))
        )
        if not (rises and len(self.scores) == len(self.probabilities) > 0):
            raise ValueError("the scores and probabilities must rise together, within 0 to 1")

    @property
    def knots(self) -> tuple[float, ...]:
        return self.scores

    def apply(self, rows: Predictions) -> Array:
        knots, levels = np.array(self.scores), np.array(self.probabilities)
        if len(knots) == 1:
            return np.full(len(rows), levels[0])
        score = np.minimum(np.maximum(floats(rows.score), knots[0]), knots[-1])
        left = np.minimum(_knots_up_to(knots, score), len(knots) - 1) - 1
        start, low, high = knots[left], levels[left], levels[1:][left]
        # np.interp forms the slope first, which overflows between knots that nearly touch.
        along = (score - start) / (knots[1:][left] - start)
        return floats(np.where(along == 1, high, np.minimum(low + along * (high - low), high)))

    def describe(self) -> str:
        levels = words.counted(len(set(self.probabilities)), "level")
        return f"Isotonic regression, with {levels}."

    def sql(self, row: sql.Row) -> str:
        points = list(zip(self.scores, self.probabilities, strict=True))
        branches = [(f"{row.score} <= {sql.number(points[0][0])}", sql.number(points[0][1]))]
        for (left, low), (right, high) in pairwise(points):
            along = f"(({row.score} - {sql.number(left)}) / {sql.number(right - left)})"
            rise = "" if low == high else f" + {sql.flushed(along)} * {sql.number(high - low)}"
            branches.append((f"{row.score} < {sql.number(right)}", sql.number(low) + rise))
        return sql.case(branches, sql.number(points[-1][1]))


@dataclass(frozen=True)
class Merge:
    """The distinct scores from the `first` to the `last`, counted from 1, pooled to one `mean`."""

    first: int
    last: int
    mean: Estimate


@dataclass(frozen=True)
class IsotonicTrace(Trace):
    """Each merge; and at each distinct score, the fit and the running sum of its residuals."""

    scores: list[float]
    merges: list[Merge]
    fitted: list[Estimate]
    certificate: list[Estimate]
    verified: bool

    def parts(self) -> list[TracePart]:
        merges = [(f"{merge.first}-{merge.last}", merge.mean) for merge in self.merges]
        points = zip(self.scores, self.fitted, self.certificate, strict=True)
        fit = [(str(n), f"{score:.6g}", q, c) for n, (score, q, c) in enumerate(points, 1)]
        outcome = "does, so no rising fit is closer to these rows" if self.verified else "does NOT"
        part = TracePart(
            "Isotonic trace",
            "Positions count the distinct scores from the lowest. A falling pair is pooled.",
            [
                (["Positions merged", "Mean"], merges),
                (["Position", "Score", "Fit", "Certificate"], fit),
            ],
            "The certificate is the running sum of weight times (label - fit). It must never be "
            f"negative, and must be 0 at the end and wherever the fit rises. It {outcome}.",
        )
        return [part]


def _knots_up_to(knots: Array, score: Array) -> Array:
    """How many knots are at or below each score. A table of even slots settles most of many."""
    if len(score) < 4 * _SLOTS or knots[0] < 0 or knots[-1] > 1:
        return np.searchsorted(knots, score, side="right")
    before = np.searchsorted(knots, np.arange(_SLOTS + 2) / _SLOTS, side="left")
    found: Array = np.where(np.diff(before) > 0, -1, before[:-1])[(score * _SLOTS).astype(np.intp)]
    unsure = np.flatnonzero(found < 0)
    found[unsure] = np.searchsorted(knots, score[unsure], side="right")
    return found


def fit_isotonic(rows: Predictions, options: FitOptions) -> Fitted:
    """The least-squares rising fit, kept as its corners."""
    scores, place = ranks(floats(rows.score))
    weight = totals_by(place, rows.mass, len(scores))
    positive = totals_by(place, rows.mass * rows.outcome, len(scores))
    trace = _trace(scores, positive, weight) if options.trace else None
    fitted = np.clip(floats(isotonic_fit(positive, weight)), 0, 1)
    fitted = np.maximum.accumulate(fitted)
    if options.caution is not None:
        variance = options.caution.row_variances(rows, 1.0).sum()
        effective = floats(weight) * float(rows.mass.sum() / variance)
        fitted = _softened(fitted, effective, 0.0)
        fitted = _softened(fitted, effective, 1.0)

    is_corner = np.ones(len(scores), dtype=bool)
    is_corner[1:-1] = (fitted[1:-1] != fitted[:-2]) | (fitted[1:-1] != fitted[2:])
    calibrator = Isotonic(
        scores=tuple(scores[is_corner].tolist()), probabilities=tuple(fitted[is_corner].tolist())
    )
    notes: tuple[str, ...] = ()
    if not rows.is_exact and (fitted[0] == 0 or fitted[-1] == 1):
        notes = (
            "The isotonic fit gives some scores a probability of exactly 0 or 1, which new rows "
            "may contradict. --calibrator auto never does.",
        )
    is_level = bool(fitted[0] == fitted[-1])
    if len(scores) > 1 and _fails_to_rise(floats(positive), floats(weight - positive), is_level):
        notes = (cannot_fall("isotonic", rows, is_level=is_level), *notes)
    return Fitted(calibrator, notes, trace)


def _fails_to_rise(positive: Array, negative: Array, is_level: bool) -> bool:
    """Whether there are both outcomes, and a level fit or an AUC well under a half.

    Noise at either end can give the fit to a falling score a few more levels.
    """
    if not (positive.sum() > 0 and negative.sum() > 0):
        return False
    below = (np.cumsum(negative) - negative / 2) / negative.sum()
    return is_level or bool((positive * below).sum() / positive.sum() < _FALLING_AUC)


def certificate_holds(positive: Array, weight: Array, fitted: Array) -> bool:
    """Whether `fitted` is the least-squares rising fit, by the optimality conditions alone.

    The running sums of the residuals must never be negative, and must be zero at the end and
    wherever the fit rises. Fractions are checked exactly.
    """
    slack = 0 if is_exact(fitted) else 1e-9 * float(weight.sum())
    running: Number = 0
    levels = fitted.tolist()
    for hits, mass, level, following in zip(
        positive, weight, levels, [*levels[1:], None], strict=True
    ):
        running += hits - mass * level
        must_vanish = following is None or following > level
        if running < -slack or (must_vanish and running > slack):
            return False
        if following is not None and following < level:
            return False
    return True


def _softened(fitted: Array, rows: Array, end: float) -> Array:
    """The fit with its level at `end`, 0 or 1, given half a row of the other outcome."""
    at_end = fitted == end
    nearest = np.abs(fitted[~at_end] - end).min(initial=1.0)
    gap = max(min(0.5 / (rows[at_end].sum() + 1), nearest / 2), 2.0**-53)
    # Under very uneven weights, the next level may be nearer the end than any gap can be.
    return floats(np.maximum.accumulate(np.where(at_end, abs(end - gap), fitted)))


def _trace(scores: Array, positive: Array, weight: Array) -> IsotonicTrace:
    """The fit made again with its merges kept, in fractions where the weights are whole."""
    if len(scores) <= _MOST_EXACT_POINTS and not (weight % 1).any():
        positive, weight = fractions(positive), fractions(weight)
    merges: list[Merge] = []

    def on_merge(first: int, last: int, mean: Number) -> None:
        merges.append(Merge(first + 1, last + 1, estimate(mean)))

    fitted = isotonic_fit(positive, weight, on_merge)
    return IsotonicTrace(
        scores.tolist(),
        merges,
        [estimate(level) for level in fitted],
        [estimate(running) for running in np.cumsum(positive - weight * fitted)],
        certificate_holds(positive, weight, fitted),
    )
