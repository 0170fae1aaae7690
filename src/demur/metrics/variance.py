"""The sampling design: how the rows were drawn, and so how sure a figure of them is.

A figure works out its own value, and asks the design for everything about its noise. A
`Population` has none. A `Sample` of independent rows gets it from the squared weights, which no
figure reads for itself; another way of drawing rows would override that class's methods.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from demur.core.arithmetic import Array, dot, total, totals_by
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.histogram import Histogram
from demur.core.predictions import Predictions
from demur.metrics.intervals import Mean, Noise, WeightedRate
from demur.metrics.measure import Mass, Measure

_ALL = slice(None)


@dataclass(frozen=True)
class Population:
    """The rows are the whole distribution, so a figure is exact and has no interval."""

    confidence_level: None = None

    def mass(self, histogram: Histogram, outcome: int, scores: slice = _ALL) -> Mass:
        """The rows with one outcome, at some of the scores."""
        return Mass(total(histogram.mass[outcome, scores]))

    def mass_of_rows(self, rows: Predictions, share: Array) -> Mass:
        """The rows, each counted by its `share` from 0 to 1."""
        return Mass(dot(rows.mass, share))

    def rate(self, hits: Mass, misses: Mass, reason: str = "") -> Measure:
        """hits / (hits + misses). `reason` says why, should there be neither."""
        return Measure(hits.weight, hits.weight + misses.weight, reason=reason, is_rate=True)

    def mean(self, *_: object) -> None:
        """The noise of a mean, of whichever kind: there is none."""

    mean_of_parts = mean_loss = mean_of_rows = mean

    def estimate(self, measure: Measure) -> Estimate:
        return _estimate(measure, None)


@dataclass(frozen=True)
class Sample:
    """Independent rows, each with a sampling weight w. Intervals are at the `confidence_level`."""

    confidence_level: Fraction

    @cached_property
    def alpha(self) -> float:
        """The chance that an interval misses, or that a verdict is false."""
        return float(1 - self.confidence_level)

    def mass(self, histogram: Histogram, outcome: int, scores: slice = _ALL) -> Mass:
        """The rows with one outcome, at some of the scores."""
        weight = total(histogram.mass[outcome, scores])
        if histogram.heaviest is None:
            return Mass(weight, weight)
        squares, unit = total(histogram.squares[outcome, scores]), histogram.units[outcome]
        return Mass(weight, squares, unit, self.heaviest(histogram, scores))

    def mass_of_rows(self, rows: Predictions, share: Array) -> Mass:
        """The rows, each counted by its `share` from 0 to 1."""
        heaviest = None if rows.weight is None else float(rows.weight.max())
        return Mass(dot(rows.mass, share), dot(rows.squares, share), heaviest=heaviest)

    def rate(self, hits: Mass, misses: Mass, reason: str = "") -> Measure:
        """hits / (hits + misses). `reason` says why, should there be neither."""
        given = hits + misses
        mean: Noise | None = None
        if given.weight > 0 and given.heaviest is None:
            mean = Mean.of_rate(hits.weight, given.weight, hits.squares, given.squares)
        elif given.weight > 0:
            # A row not seen yet may be like any at its scores, or like others with its outcome.
            heaviest = (max(side.heaviest or 0.0, side.unit) for side in (hits, misses))
            mean = WeightedRate(hits.weight, misses.weight, hits.squares, misses.squares, *heaviest)
        return Measure(hits.weight, given.weight, mean, reason, is_rate=True)

    def mean_of_parts(self, values: Array, parts: Sequence[Mass]) -> Mean:
        """The mean of a value that is the same for all the rows of each part."""
        mass, squares = np.array([(part.weight, part.squares) for part in parts]).T
        heaviest = max(part.heaviest or 0.0 for part in parts)
        return Mean.of(values, mass, squares).allowing_for(heaviest, mass.sum())

    def mean(self, histogram: Histogram, values: Array, outcome: int | None = None) -> Mean:
        """The mean of a value for each score, among the rows with one `outcome` or all.

        Two rows of values are those of the negatives and of the positives.
        """
        if values.ndim == 2:
            mass, squares = histogram.mass, histogram.squares
        elif outcome is None:
            mass, squares = histogram.weight, histogram.weight_squares
        else:
            mass, squares = histogram.mass[outcome], histogram.squares[outcome]
        if histogram.is_unweighted:
            return Mean.of(values, mass, mass)
        return Mean.of(values, mass, squares).allowing_for(self.heaviest(histogram), mass.sum())

    def mean_loss(self, histogram: Histogram, loss: str) -> Mean:
        """The mean of a loss that the tally summed row by row."""
        totals = histogram.totals
        weighted = squared = (histogram.total_weight, totals[loss], totals[f"{loss}.squared"])
        if f"squares.{loss}" in totals:
            sums = totals[f"squares.{loss}"], totals[f"squares.{loss}.squared"]
            squared = (total(histogram.weight_squares), *sums)
        mean = Mean.from_sums(weighted, squared)
        if histogram.is_unweighted:
            return mean
        return mean.allowing_for(self.heaviest(histogram), float(histogram.total_weight))

    def mean_of_rows(self, rows: Predictions, values: Array, among: Array | float = 1.0) -> Mean:
        """The mean of a value for each row, counting each as far as it is `among` those meant."""
        mass = rows.mass * among
        mean = Mean.of(values, mass, rows.squares * among)
        return mean if rows.weight is None else mean.allowing_for(rows.weight.max(), mass.sum())

    def estimate(self, measure: Measure) -> Estimate:
        mean = measure.mean
        return _estimate(measure, mean and mean.interval(self.alpha, most=measure.most))

    def rates_of_ranges(self, bands: Histogram, first: Array, stop: Array) -> Mean:
        """The outcome rate in each run of bands, from `first` up to `stop`."""
        hits, weight, hit_squares, squares = (
            bands.over_ranges(sums, first, stop)
            for sums in (bands.positive, bands.weight, bands.squares[1], bands.weight_squares)
        )
        return Mean.of_rate(hits, weight, hit_squares, np.maximum(squares, weight**2 / bands.rows))

    def running_rates(
        self, rows: Predictions, is_hit: Array, level: Array, levels: int
    ) -> WeightedRate:
        """The rate of hits among the rows up to each level, in units of the heaviest row."""
        heaviest = 1.0 if rows.weight is None else float(rows.weight.max())
        mass, squares = rows.mass / heaviest, rows.squares / heaviest**2
        sums = (mass * is_hit, mass * ~is_hit, squares * is_hit, squares * ~is_hit)
        hits, misses, *both = (np.cumsum(totals_by(level, values, levels)) for values in sums)
        return WeightedRate(hits, misses, both[0], both[1], 1.0, 1.0)

    def residual_variances(self, histogram: Histogram, chance: Array) -> Array:
        """Σ w² (Y − chance)² at each score: the variance of its residual, calibrated or not."""
        negative, positive = histogram.squares
        variances: Array = negative * chance**2 + positive * (1 - chance) ** 2
        return variances

    def null_variances(self, histogram: Histogram, chance: Array) -> Array:
        """Σ w² chance (1 − chance) at each score: the same, if outcomes have that chance."""
        variances: Array = histogram.weight_squares * chance * (1 - chance)
        return variances

    def row_variances(self, rows: Predictions, variance: Array | float) -> Array:
        """What each row adds to the variance of a weighted sum, if its own term has `variance`."""
        variances: Array = rows.squares * variance
        return variances

    def unit(self, rows: Histogram | Predictions) -> float:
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

    def units_by_outcome(self, histogram: Histogram) -> list[float]:
        """The weight of one effective negative, and of one positive; 0 where there are none."""
        return histogram.units

    def units_by_score(self, histogram: Histogram) -> Array:
        """The weight of one effective row at each score."""
        units: Array = histogram.weight_squares / histogram.weight
        return units

    def effective_rows(self, histogram: Histogram) -> float:
        """Kish's effective sample size, (Σw)² / Σw²."""
        return float(histogram.total_weight) / histogram.unit

    def has_uneven_weights(self, histogram: Histogram) -> bool:
        return self.effective_rows(histogram) < histogram.rows * (1 - 1e-9)


Design: TypeAlias = Population | Sample


def design_at(confidence_level: Fraction | None) -> Design:
    """A sample, or with no level a population."""
    return Population() if confidence_level is None else Sample(confidence_level)


def _estimate(measure: Measure, interval: Any) -> Estimate:
    """The measure as a figure. A rate keeps its numerator and denominator."""
    figure = estimate(measure.value, interval) if measure.is_defined else undefined(measure.reason)
    if not measure.is_rate:
        return figure
    return replace(figure, numerator=measure.numerator, denominator=measure.denominator)
