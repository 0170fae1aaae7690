"""A mean as measured on one slice, before it is shown or compared."""

from dataclasses import dataclass, replace

import numpy as np

from demur.core.arithmetic import Array, Number
from demur.core.histogram import Histogram
from demur.metrics.intervals import Noise


@dataclass(frozen=True)
class Measure:
    """numerator / denominator, for values from 0 to `most`.

    `mean` gives its noise, in a sample where it is defined. `reason` says why the denominator
    would be 0.
    """

    numerator: Number
    denominator: Number
    mean: Noise | None = None
    reason: str = ""
    is_rate: bool = False
    most: float = 1.0

    @property
    def is_defined(self) -> bool:
        return self.denominator > 0

    @property
    def value(self) -> Number:
        return self.numerator / self.denominator

    @property
    def opposite(self) -> "Measure":
        """One less a rate."""
        rest = self.denominator - self.numerator
        return replace(self, numerator=rest, mean=self.mean and self.mean.opposite)


@dataclass(frozen=True)
class Mass:
    """The weight of some rows, with what their design needs to know of its noise.

    `squares` is Σw². Under sampling weights, `heaviest` is the largest weight at their scores,
    whatever the outcome, and `unit` is the usual weight of a row with their outcome. Unless the
    rows are independent, `histogram` has them, at the outcomes and scores in `places`.
    """

    weight: Number
    squares: Number = 0.0
    unit: float = 0.0
    heaviest: float | None = None
    histogram: Histogram | None = None
    places: tuple[tuple[int, slice], ...] = ()

    def __add__(self, other: "Mass") -> "Mass":
        unit = max(self.unit, other.unit)
        heaviest = self.heaviest and max(self.heaviest, other.heaviest or 0.0)
        sums = self.weight + other.weight, self.squares + other.squares
        return Mass(*sums, unit, heaviest, self.histogram, self.places + other.places)

    @property
    def possible(self) -> "Mass":
        """With no sum below 0, as an estimate from few labels may be."""
        if self.weight > 0 and self.squares > 0:
            return self
        weight = max(self.weight, 0.0)
        return replace(self, weight=weight, squares=weight * max(self.unit, self.heaviest or 1.0))

    def marks(self) -> Array:
        """1 at each outcome and score of these rows, and 0 at the histogram's others."""
        assert self.histogram is not None
        marks = np.zeros(self.histogram.mass.shape)
        for place in self.places:
            marks[place] = 1
        return marks
