"""One figure across groups, and the pair of them that surely differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from demur.core.arithmetic import Number
from demur.metrics.differences import surely_above
from demur.metrics.intervals import Noise, stacked
from demur.metrics.measure import Measure
from demur.metrics.variance import Design, Population

# A difference of two floats that equals the tolerance on paper must not exceed it.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Contrast:
    """One figure across the groups where it is defined."""

    figure: str
    names: Sequence[str]
    measures: Sequence[Measure]
    reference: str | None = None

    @classmethod
    def of(
        cls, figure: str, groups: Mapping[str, Mapping[str, Measure]], reference: str | None = None
    ) -> "Contrast":
        names = [name for name, measures in groups.items() if measures[figure].is_defined]
        return cls(figure, names, [groups[name][figure] for name in names], reference)

    @cached_property
    def values(self) -> list[Number]:
        return [measure.value for measure in self.measures]

    @cached_property
    def means(self) -> Noise:
        means: Noise = stacked([measure.mean for measure in self.measures if measure.mean])
        return means

    @property
    def gap(self) -> Number:
        return max(self.values) - min(self.values)

    @property
    def ordered_pairs(self) -> int:
        return len(self.names) * (len(self.names) - 1)

    def unequal_pair(
        self, design: Design, beyond: Fraction, factor: Fraction = Fraction(1), family: int = 1
    ) -> tuple[int, int] | None:
        """A pair (higher, lower) with `factor × higher − lower` surely above zero, if any is.

        Its estimate must also be above `beyond`. In a sample it is the pair with the largest lower
        bound, among those with the reference group if any will do. `family` figures share the
        chance of a false find.
        """
        if isinstance(design, Population):
            highest, lowest = max(self.values), min(self.values)
            if factor * highest - lowest > beyond:
                return self.values.index(highest), self.values.index(lowest)
            return None
        pairs = surely_above(self.means, design.alpha / family / self.ordered_pairs, float(factor))
        is_wide = pairs.difference > float(beyond) + _ROUNDING
        bound = np.where(is_wide, pairs.difference - pairs.margin, 0)
        if self.reference in self.names:
            own = self.names.index(self.reference)
            has_reference = ((pairs.first == own) | (pairs.second == own)) & (bound > 0)
            bound = np.where(has_reference, bound, 0) if has_reference.any() else bound
        best = int(bound.argmax())
        return (int(pairs.first[best]), int(pairs.second[best])) if bound[best] > 0 else None
