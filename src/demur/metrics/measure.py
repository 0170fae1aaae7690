"""A mean as measured on one slice, before it is shown or compared."""

from dataclasses import dataclass, replace

from demur.core.arithmetic import Array, Number, is_exact, total
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.histogram import Histogram
from demur.metrics.intervals import Mean


@dataclass(frozen=True)
class Measure:
    """numerator / denominator. `mean` gives its noise, in a sample where it is defined."""

    numerator: Number
    denominator: Number
    mean: Mean | None = None
    reason: str = ""
    is_rate: bool = False

    @property
    def is_defined(self) -> bool:
        return self.denominator > 0

    @property
    def value(self) -> Number:
        return self.numerator / self.denominator

    def estimate(self, alpha: float | None, most: float = 1.0) -> Estimate:
        if not self.is_defined:
            figure = undefined(self.reason)
        elif self.mean is None or alpha is None:
            figure = estimate(self.value)
        else:
            figure = estimate(self.value, self.mean.interval(alpha, most=most))
        if not self.is_rate:
            return figure
        return replace(figure, numerator=self.numerator, denominator=self.denominator)


@dataclass(frozen=True)
class Mass:
    """Σw and Σw² over some rows, and the usual weight of a row with their outcome."""

    weight: Number
    squares: Number
    unit: float = 0.0

    @classmethod
    def of(cls, histogram: Histogram, outcome: int, scores: slice) -> "Mass":
        weight = total(histogram.mass[outcome, scores])
        if histogram.squares is histogram.mass:
            return cls(weight, weight)
        return cls(weight, total(histogram.squares[outcome, scores]), histogram.units[outcome])

    def __add__(self, other: "Mass") -> "Mass":
        unit = max(self.unit, other.unit)
        return Mass(self.weight + other.weight, self.squares + other.squares, unit)


def rate(hits: Mass, misses: Mass, reason: str = "") -> Measure:
    """The share of hits; `reason` says why, should there be neither."""
    given = hits + misses
    mean = None
    if given.weight > 0 and not is_exact(given.weight):
        mean = Mean.of_rate(hits.weight, given.weight, hits.squares, given.squares)
        # The rows not seen yet may be heavier than those that were.
        mean = replace(mean, extra_weight=max(given.unit * mean.size / given.weight, 1.0))
    return Measure(hits.weight, given.weight, mean, reason, is_rate=True)


def average(
    summed: Number, values: Array, mass: Array, squares: Array, reason: str = ""
) -> Measure:
    """`summed` over the mass. On the grid the values only approximate it, and give its noise."""
    weight = total(mass)
    mean = None
    if weight > 0 and not is_exact(weight):
        mean = replace(Mean.of(values, mass, squares), value=summed / weight)
    return Measure(summed, weight, mean, reason)


def average_loss(histogram: Histogram, loss: str) -> Measure:
    """The mean of a loss that the tally summed row by row."""
    totals, weight = histogram.totals, histogram.total_weight
    if is_exact(weight):
        return Measure(totals[loss], weight)
    weighted = (weight, totals[loss], totals[f"{loss}.squared"])
    squared = weighted
    if f"squares.{loss}" in totals:
        sums = totals[f"squares.{loss}"], totals[f"squares.{loss}.squared"]
        squared = (total(histogram.weight_squares), *sums)
    return Measure(totals[loss], weight, Mean.from_sums(weighted, squared))
