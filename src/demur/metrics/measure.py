"""A mean as measured on one slice, before it is shown or compared."""

from dataclasses import dataclass, replace

from demur.core.arithmetic import Number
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
    whatever the outcome, and `unit` is the usual weight of a row with their outcome.
    """

    weight: Number
    squares: Number = 0.0
    unit: float = 0.0
    heaviest: float | None = None

    def __add__(self, other: "Mass") -> "Mass":
        unit = max(self.unit, other.unit)
        heaviest = self.heaviest and max(self.heaviest, other.heaviest or 0.0)
        return Mass(self.weight + other.weight, self.squares + other.squares, unit, heaviest)
