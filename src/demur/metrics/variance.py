"""The sampling design: how the rows were drawn, and so how sure a figure of them is.

A figure works out its own value, and asks the design for everything about its noise. A
`Population` has none. A `Sample` gets it from the squared weights, which no figure reads for
itself. Where the rows come in clusters, or few have labels, it multiplies that by an `Effect`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from demur.core.arithmetic import Array, dot, floats, total, without_crumbs
from demur.core.estimate import Estimate, estimate
from demur.core.histogram import Entries, Histogram
from demur.core.predictions import Predictions
from demur.core.stack import Stack
from demur.metrics import effects
from demur.metrics.few_labels import binary_losses
from demur.metrics.intervals import (
    Effect,
    Inflated,
    Mean,
    Noise,
    WeightedRate,
    intervals,
    stacked,
    unstacked,
)
from demur.metrics.measure import Mass, Measure

_ALL = slice(None)
_MANY_EVENTS = 15


@dataclass(frozen=True)
class Population:
    """The rows are the whole distribution, so a figure is exact and has no interval."""

    confidence_level: None = None
    scarce: tuple[str, float] = ("rows", 1.0)

    def mass(self, histogram: Histogram, outcome: int, scores: slice = _ALL) -> Mass:
        """The rows with one outcome, at some of the scores."""
        return Mass(total(histogram.mass[outcome, scores]))

    def mass_of_rows(self, rows: Predictions, share: Array) -> Mass:
        """The rows, each counted by its `share` from 0 to 1."""
        return Mass(dot(rows.mass, share))

    def rate(self, hits: Mass, misses: Mass, reason: str = "") -> Measure:
        """hits / (hits + misses). `reason` says why, should there be neither."""
        return Measure(hits.weight, hits.weight + misses.weight, reason=reason, is_rate=True)

    def mean_loss(self, *_: object) -> None:
        """The noise of a mean, of whichever kind: there is none."""

    mean_of_parts = mean_of_rows = mean_loss

    def means(self, stack: Stack, *_: object) -> Sequence[None]:
        return [None] * len(stack.runs)

    def estimate(self, measure: Measure) -> Estimate:
        return _estimate(measure, None)

    def estimates(self, measures: Sequence[Measure]) -> list[Estimate]:
        return [self.estimate(measure) for measure in measures]


@dataclass(frozen=True)
class Sample:
    """Random rows, each with a sampling weight w. Intervals are at the `confidence_level`.

    `scarce` names what more evidence would take, and says how many of those there are to a row.
    """

    confidence_level: Fraction
    scarce: tuple[str, float] = ("rows", 1.0)

    @cached_property
    def alpha(self) -> float:
        """The chance that an interval misses, or that a verdict is false."""
        return float(1 - self.confidence_level)

    def mass(self, histogram: Histogram, outcome: int, scores: slice = _ALL) -> Mass:
        """The rows with one outcome, at some of the scores."""
        weight = total(histogram.mass[outcome, scores])
        found = Mass(weight, weight)
        if histogram.heaviest is not None:
            squares, unit = total(histogram.squares[outcome, scores]), histogram.units[outcome]
            found = Mass(weight, squares, unit, self.heaviest(histogram, scores))
        if histogram.is_independent:
            return found
        return replace(found, histogram=histogram, places=((outcome, scores),))

    def mass_of_rows(self, rows: Predictions, share: Array) -> Mass:
        """The rows, each counted by its `share` from 0 to 1."""
        heaviest = None if rows.weight is None else float(rows.weight.max())
        return Mass(dot(rows.mass, share), dot(rows.squares, share), heaviest=heaviest)

    def rate(self, hits: Mass, misses: Mass, reason: str = "") -> Measure:
        """hits / (hits + misses). `reason` says why, should there be neither."""
        if hits.histogram is not None:
            whole = max(hits.weight + misses.weight, 0.0)
            # One side's estimate may be below 0. The rate is then 0 or 1, of the same rows.
            hits, misses = (
                replace(m, weight=min(m.weight, whole)).possible for m in (hits, misses)
            )
        given = hits + misses
        mean: Mean | WeightedRate | None = None
        are_counts = hits.squares == hits.weight and misses.squares == misses.weight
        if given.weight > 0 and given.heaviest is None and are_counts:
            share = hits.weight / given.weight
            mean = Mean(share, share * (1 - share), given.weight)
        elif given.weight > 0 and given.heaviest is None:
            mean = Mean.of_rate(hits.weight, given.weight, hits.squares, given.squares)
        elif given.weight > 0:
            # A row not seen yet may be like any at its scores, or like others with its outcome.
            heaviest = (max(side.heaviest or 0.0, side.unit) for side in (hits, misses))
            mean = WeightedRate(hits.weight, misses.weight, hits.squares, misses.squares, *heaviest)
        noise: Noise | None = mean
        if mean and hits.histogram is not None:
            noise = _guarded_once(self._inflated(mean, hits.histogram, hits.marks(), given.marks()))
        return Measure(hits.weight, given.weight, noise, reason, is_rate=True)

    def mean_of_parts(self, values: Array, parts: Sequence[Mass]) -> Mean | Inflated:
        """The mean of a value that is the same for all the rows of each part."""
        histogram = parts[0].histogram
        parts = parts if histogram is None else [part.possible for part in parts]
        mass, squares = np.array([(part.weight, part.squares) for part in parts]).T
        heaviest = max(part.heaviest or 0.0 for part in parts)
        mean = Mean.of(values, mass, squares).allowing_for(heaviest, mass.sum())
        if histogram is None:
            return mean
        each = sum(value * part.marks() for value, part in zip(values, parts, strict=True))
        return self._inflated(mean, histogram, each, 1.0)

    def means(
        self, stack: Stack, values: Array, outcome: int | None = None
    ) -> Sequence[Mean | Inflated]:
        """Each slice's mean of a value for each score, among the rows with one `outcome` or all.

        Two rows of values are those of the negatives and of the positives.
        """
        means = unstacked(self.independent_mean(stack, values, outcome))
        if stack.is_independent:
            return means
        among = 1.0 if outcome is None else floats(np.arange(2) == outcome)[:, None]
        each = zip(means, stack.parts, stack.runs.split(values), strict=True)
        return [self._inflated(mean, part, own, among) for mean, part, own in each]

    def independent_mean(self, stack: Stack, values: Array, outcome: int | None = None) -> Mean:
        """The same in arrays, were the rows independent and all labelled. The caller adds the
        `effects`."""
        runs, weight = stack.runs, stack.total_weight
        if values.ndim == 2:
            mass, squares = stack.mass, stack.squares
        elif outcome is None:
            mass, squares = stack.weight, stack.weight_squares
        else:
            mass, squares = stack.mass[outcome], stack.squares[outcome]
            weight = stack.outcomes[outcome]
        if stack.label_noise is not None:
            # Estimated masses may be negative, and give a mean that no rows could have.
            unit = stack.unit
            if outcome is not None:
                unit = np.maximum(self.units_by_outcome(stack)[outcome], unit)
            found = Mean.of(values, mass, mass * runs.spread(unit), runs)
            least, most = (runs.largest(np.atleast_2d(v).max(axis=0)) for v in (-values, values))
            return replace(found, value=np.clip(found.value, -least, most), size=weight / unit)
        if stack.is_unweighted:
            return Mean.of(values, mass, mass, runs)
        return Mean.of(values, mass, squares, runs).allowing_for(stack.each(self.heaviest), weight)

    def mean_loss(self, histogram: Histogram, loss: str) -> Mean | Inflated:
        """The mean of a loss that the tally summed row by row."""
        totals = histogram.totals
        if histogram.label_noise is not None and "loss_weight" not in totals:
            return self.means(Stack.of([histogram]), binary_losses(histogram.mean_score)[loss])[0]
        weight = float(totals.get("loss_weight", histogram.total_weight))
        weighted = squared = (weight, totals[loss], totals[f"{loss}.squared"])
        if f"squares.{loss}" in totals:
            sums = totals[f"squares.{loss}"], totals[f"squares.{loss}.squared"]
            squared = (
                float(totals.get("squares.loss_weight", total(histogram.weight_squares))),
                *sums,
            )
        mean = Mean.from_sums(weighted, squared)
        if histogram.label_noise is not None:
            mean = mean.allowing_for(histogram.label_weight.max(), weight)
        elif not histogram.is_unweighted:
            mean = mean.allowing_for(self.heaviest(histogram), weight)
        if histogram.replicates is None:
            return mean
        variance = mean.variance / mean.size * weight**2
        return Inflated(mean, effects.of_loss(histogram, loss, weight, variance))

    def effect(self, histogram: Histogram, influence: Array, among: Array | float = 1.0) -> Effect:
        """The design's effect on a figure that a row of each outcome and score moves by its
        `influence`. `among` says how far each counts in the figure's denominator.

        Only its ratios matter, so an influence that should be 0 must be `without_crumbs`.
        """
        if histogram.is_independent:
            return Effect()
        influence, among = (np.broadcast_to(v, histogram.mass.shape) for v in (influence, among))
        # Fourth powers of the values as they come could underflow.
        influence, among = (v / (abs(v).max() or 1.0) for v in (influence, among))
        return effects.of_figure(histogram, influence, among)

    def effects(self, stack: Stack, influence: Array, among: Array | float = 1.0) -> Effect:
        """The `effect` on each slice of a stack, in arrays."""
        if stack.is_independent:
            return Effect()
        both = (stack.runs.split(np.broadcast_to(v, stack.mass.shape)) for v in (influence, among))
        found: Effect = stacked([*map(self.effect, stack.parts, *both)])
        return found

    def bias_of_pairs(self, histogram: Histogram) -> float:
        """How far the population's AUC may be above the rows', beyond noise, through clusters."""
        return 0.0 if histogram.replicates is None else effects.on_pairs(histogram.replicates)

    def residual_effect(self, histogram: Histogram) -> Effect:
        """The design's effect on the running sum of Y − S."""
        return Effect() if histogram.is_independent else effects.of_residuals(histogram)

    def range_effect(
        self, bands: Histogram, first: Array | None = None, stop: Array | None = None
    ) -> Effect:
        """Its effect on each run of bands, from `first` up to `stop`; or on each band."""
        if bands.is_independent:
            return Effect()
        first = np.arange(len(bands)) if first is None else first
        return effects.of_ranges(bands, first, first + 1 if stop is None else stop)

    def band_factors(self, bands: Stack) -> Array | float:
        """The factor of its effect on each band of a stack."""
        if bands.is_independent:
            return 1.0
        return np.concatenate([self.range_effect(part).factor for part in bands.parts])

    def effect_of_rows(
        self, rows: Predictions, values: Array, among: Array | float = 1.0
    ) -> Effect:
        """Its effect on a sum of one value for each row, whose mean is 0."""
        return effects.of_rows(rows, values, among)

    def _inflated(
        self, mean: Mean | WeightedRate, histogram: Histogram, values: Any, among: Array | float
    ) -> Inflated:
        influence = among * without_crumbs(values - mean.value, mean.value)
        return Inflated(mean, self.effect(histogram, influence, among))

    def mean_of_rows(self, rows: Predictions, values: Array, among: Array | float = 1.0) -> Mean:
        """The mean of a value for each row, counting each as far as it is `among` those meant."""
        mass = rows.mass * among
        mean = Mean.of(values, mass, rows.squares * among)
        return mean if rows.weight is None else mean.allowing_for(rows.weight.max(), mass.sum())

    def estimate(self, measure: Measure) -> Estimate:
        mean = measure.mean
        return _estimate(measure, mean and mean.interval(self.alpha, most=measure.most))

    def estimates(self, measures: Sequence[Measure]) -> list[Estimate]:
        """The `estimate` of each, with the intervals worked out together."""
        means = [measure.mean for measure in measures if measure.mean]
        most = np.array([measure.most for measure in measures if measure.mean])
        ends = iter(intervals(means, self.alpha, most).T.tolist())
        return [_estimate(measure, measure.mean and next(ends)) for measure in measures]

    def sizes_of_ranges(self, bands: Stack, owner: Array, first: Array, stop: Array) -> Array:
        """The effective rows behind the outcome rate in each run of bands, from `first` up to
        `stop`, of the slice that is its `owner`."""
        summed = partial(bands.runs.over_ranges, first=first, stop=stop)
        weight = summed(bands.weight)
        if bands.is_unweighted and bands.label_noise is None:
            return weight
        hits, hit_squares, squares = map(
            summed, (bands.positive, bands.squares[1], bands.weight_squares)
        )
        if bands.label_noise is not None:
            hits = np.clip(hits, 0, weight)
            hit_squares = hits * squares / weight
        squares = np.maximum(squares, weight**2 / bands.each(lambda part: part.rows)[owner])
        return floats(Mean.of_rate(hits, weight, hit_squares, squares).size)

    def residual_variances(self, histogram: Entries, chance: Array) -> Array:
        """Σ w² (Y − chance)² at each score: the variance of its residual, calibrated or not."""
        negative, positive = histogram.squares
        variances: Array = negative * chance**2 + positive * (1 - chance) ** 2
        return variances

    def null_variances(self, histogram: Entries, chance: Array) -> Array:
        """Σ w² chance (1 − chance) at each score: the same, if outcomes have that chance."""
        variances: Array = histogram.weight_squares * chance * (1 - chance)
        return variances

    def row_variances(self, rows: Predictions, variance: Array | float) -> Array:
        """What each row adds to the variance of a weighted sum, if its own term has `variance`."""
        variances: Array = rows.squares * variance
        return variances

    def unit(self, rows: Histogram | Stack | Predictions) -> Any:
        """Σw² / Σw: the weight of one effective row."""
        return rows.unit

    def heaviest(self, histogram: Histogram, scores: slice = _ALL) -> float:
        """The largest weight that a row at these scores could have, whatever its outcome.

        Where the slice has no row there, that may be because few such rows were drawn, each to
        stand for many. So any slice's heaviest is allowed for.
        """
        if histogram.heaviest is None or not len(weights := histogram.heaviest[scores]):
            return histogram.heaviest_of_any_slice
        return float(weights.max())

    def units_by_outcome(self, stack: Stack) -> Array:
        """The weight of each slice's effective negative, and positive; 0 where there are none."""
        return stack.each(lambda part: part.units).T

    def units_by_score(self, histogram: Entries) -> Array:
        """The weight of one effective row at each score."""
        units: Array = histogram.weight_squares / histogram.weight
        return units

    def effective_rows(self, histogram: Histogram) -> float:
        """Kish's effective sample size, (Σw)² / Σw²."""
        return float(histogram.total_weight) / histogram.unit

    def has_uneven_weights(self, histogram: Histogram) -> bool:
        return self.effective_rows(histogram) < histogram.rows * (1 - 1e-9)


Design: TypeAlias = Population | Sample


def design_at(
    confidence_level: Fraction | None, scarce: tuple[str, float] = ("rows", 1.0)
) -> Design:
    """A sample, or with no level a population."""
    return Population() if confidence_level is None else Sample(confidence_level, scarce)


def _guarded_once(rate: Inflated) -> Inflated:
    """A rate from few labels, whose effect has a made-up label already. Its own made-up row fades
    as events become many."""
    mean, effect = rate.independent, rate.effect
    if not isinstance(mean, Mean):
        return rate
    events = (mean.size * mean.variance / effect.factor / _MANY_EVENTS) ** 2
    faded = (1 - 1 / effect.labels) * events / (1 + events)
    return replace(rate, independent=replace(mean, extra_weight=1 - faded))


def _estimate(measure: Measure, interval: Any) -> Estimate:
    """The measure as a figure. A rate keeps its numerator and denominator."""
    counts = (measure.numerator, measure.denominator) if measure.is_rate else (None, None)
    if measure.is_defined:
        return estimate(measure.value, interval, *counts)
    return Estimate(None, reason=measure.reason, numerator=counts[0], denominator=counts[1])
