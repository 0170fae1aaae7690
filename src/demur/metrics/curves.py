"""Curves, as short lists of points. Tied scores always move together."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from demur.core import limits
from demur.core.arithmetic import (
    Array,
    complement,
    floats,
    ranks,
    running_total,
    totals_by,
)
from demur.core.histogram import Histogram
from demur.core.pav import isotonic_fit
from demur.core.predictions import Kind
from demur.metrics.rates import first_selected
from demur.metrics.settings import Settings
from demur.metrics.smooth import smooth_curve
from demur.metrics.variance import Design, Population, Sample

Curve: TypeAlias = Mapping[str, list[float]]

_MOST_POINTS = 200
_MOST_THRESHOLDS = 100
_BAND_SIMULATIONS = 400


def curves(histogram: Histogram, settings: Settings) -> dict[str, Curve]:
    """Every curve that applies to labelled rows of this kind."""
    found = {}
    if settings.kind.has_probabilities:
        found["reliability"] = reliability_curve(histogram, settings.design)
        if isinstance(design := settings.design, Sample) and (
            smooth := smooth_curve(histogram, design)
        ):
            found["smooth"] = _curve(**smooth)
        found["risk"] = risk_curve(histogram, settings)
    if settings.kind in (Kind.PROBABILITY, Kind.RATING) and 0 < histogram.base_rate < 1:
        found["roc"] = roc_curve(settings.oriented(histogram))
        found["threshold"] = threshold_curve(histogram, is_reversed=settings.reversed)
    if settings.kind is Kind.PROBABILITY:
        found["net_benefit"] = net_benefit_curve(histogram)
    return found


def reliability_curve(histogram: Histogram, design: Design) -> Curve:
    """The outcome rate by score. In a sample: the isotonic fit on up to 50 bands, with the
    pointwise range that the same fit stays in when outcomes are drawn from the scores."""
    bands = histogram.pooled(histogram.band_starts(30, steps=20))
    share = bands.weight / histogram.total_weight
    if isinstance(design, Population):
        return _curve(
            score=bands.mean_score, outcome_rate=bands.positive / bands.weight, share=share
        )
    units = design.units_by_score(bands) * design.range_effect(bands).factor
    rows = np.clip(np.rint(bands.weight / units), 1, limits.DRAWN_ROWS)
    chance = np.clip(np.round(bands.mean_score, 12), 0, 1)
    drawn = np.random.default_rng(0).binomial(
        rows.astype(np.int64), chance, (_BAND_SIMULATIONS, len(bands))
    )
    fits = _isotonic_rows(drawn / rows * share, share)
    low, high = np.quantile(fits, [design.alpha / 2, 1 - design.alpha / 2], axis=0)
    fitted = np.clip(isotonic_fit(bands.positive, bands.weight), 0, 1)
    return _curve(score=bands.mean_score, outcome_rate=fitted, share=share, low=low, high=high)


def roc_curve(histogram: Histogram) -> Curve:
    """The true against the false positive rate, as the threshold falls."""
    bands = histogram.pooled(histogram.band_starts(_MOST_POINTS))
    negatives, positives = running_total(bands.mass[:, ::-1])
    return _curve(fpr=_rising(negatives / negatives[-1]), tpr=_rising(positives / positives[-1]))


def threshold_curve(histogram: Histogram, *, is_reversed: bool = False) -> Curve:
    """What selecting from each of some scores would do. Both outcomes must have rows.

    The scores are evenly spaced among the positives and among all rows, so that the range in which
    a rare event is caught has its share of them.
    """
    sign = -1 if is_reversed else 1
    scores, mass = sign * floats(histogram.score)[::sign], floats(histogram.mass)[:, ::sign]
    below = running_total(mass)
    negatives, positives = below[:, -1]
    kept = np.arange(len(scores))
    if len(kept) > _MOST_THRESHOLDS:
        steps = np.linspace(0, 1, _MOST_THRESHOLDS // 2)
        shares = _rising(below[1] / positives), _rising(below.sum(axis=0) / (negatives + positives))
        places = [np.searchsorted(share, steps, side="right") - 1 for share in shares]
        kept = np.unique(np.clip(np.append(0, places), 0, len(scores) - 1))
    fpr, tpr = (1 - _rising(own / own[-1])[kept] for own in below)
    selected = (fpr * negatives + tpr * positives) / (negatives + positives)
    return _curve(threshold=sign * scores[kept], tpr=tpr, fpr=fpr, selection_rate=selected)


def risk_curve(histogram: Histogram, settings: Settings) -> Curve:
    """The error among answered rows, as ever less confident rows are answered."""
    cut = first_selected(histogram, settings)
    score = histogram.score
    reported = np.concatenate([complement(1 - score[:cut]), complement(score[cut:])])
    errors, place = ranks(reported)
    wrong = np.concatenate([histogram.positive[:cut], histogram.negative[cut:]])
    answered = np.cumsum(totals_by(place, histogram.weight, len(errors)))
    mistakes = np.cumsum(totals_by(place, wrong, len(errors)))
    answer_rate = answered / answered[-1]
    kept = np.arange(len(errors))
    if len(kept) > _MOST_POINTS:
        steps = np.arange(1, _MOST_POINTS + 1) / _MOST_POINTS - 1e-9
        kept = np.unique(np.searchsorted(floats(answer_rate), steps))
    return _curve(
        answer_rate=answer_rate[kept],
        selective_risk=np.clip(mistakes[kept] / answered[kept], 0, 1),
        reject_cost=errors[kept],
    )


def net_benefit_curve(histogram: Histogram) -> Curve:
    """True positives less false ones at the odds of the threshold, per row (Vickers and Elkin)."""
    threshold = np.arange(1, 100) / 100
    cut = np.searchsorted(floats(histogram.score), threshold)
    below = running_total(floats(histogram.mass)) / float(histogram.total_weight)
    negatives, positives = below[:, -1]
    odds = threshold / (1 - threshold)
    return _curve(
        threshold=threshold,
        model=positives - below[1, cut] - (negatives - below[0, cut]) * odds,
        select_all=positives - negatives * odds,
    )


def _rising(shares: Array) -> Array:
    """Running shares from 0 to 1, without the dips that few labels leave in them."""
    shares = np.clip(floats(shares), 0, 1)
    if not (shares[1:] < shares[:-1]).any():
        return shares
    return floats(np.maximum.accumulate(shares) + np.minimum.accumulate(shares[::-1])[::-1]) / 2


def _isotonic_rows(positive: Array, weight: Array) -> Array:
    """The isotonic fit of every row at once: at k, max over i ≤ k of min over j ≥ k of the
    mean from i to j."""
    # With the bands first, each step works on whole rows of simulations that lie together.
    hits, reached = running_total(positive).T.copy(), running_total(weight)[:, None]
    fits, lowest = np.zeros(positive.shape[::-1]), np.full(positive.shape[::-1], np.inf)
    for last in range(len(weight), 0, -1):
        sizes = np.maximum(reached[last] - reached[:last], weight[last - 1])
        means = (hits[last] - hits[:last]) / sizes
        np.minimum(lowest[:last], means, out=lowest[:last])
        fits[last - 1] = lowest[:last].max(axis=0)
    return np.minimum(fits.T, 1.0)


def _curve(**columns: Array) -> Curve:
    return {name: floats(values).tolist() for name, values in columns.items()}
