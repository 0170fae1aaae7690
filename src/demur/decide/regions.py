"""Nested regions of rows, and the widest whose error is shown to be within a ceiling.

Each region gets a test, which with equal weights is the exact binomial one. The chance of a false
pass is split between a few starting regions, and a region that passes hands its share on to the
next (Wiens' fallback procedure, as in Learn then Test). That controls the family-wise error
without assuming that the error grows with the region.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.decide.evidence import ErrorRates

_REGIONS = 500
_MOST_GROWTH = 2**20


@dataclass(frozen=True)
class Regions:
    """The regions from the narrowest, with the `error` rate of each.

    `is_rare` says that the right rows may be few, so that most regions are too wide to pass, and
    get no share. Their number then has a slight say in which regions are tested, so the level is
    no longer exact. `is_void` marks regions that may not pass.
    """

    error: ErrorRates
    is_rare: bool = False
    is_void: Array | bool = False

    @property
    def size(self) -> Array:
        return floats(np.maximum.accumulate(self.error.size))

    def passing(self, ceiling: float, alpha: float | None) -> Array:
        """The regions that pass, from the narrowest. A population has no `alpha`, and no noise."""
        if alpha is None:
            return np.flatnonzero(self.error.value <= ceiling + 1e-12)
        size, last = self.size, len(self.size) - 1
        if self.is_rare:
            mass = self.error.wrong + self.error.right
            last = min(last, int(np.searchsorted(mass, self.error.right[-1] / (1 - ceiling))))
        sizes = _start_sizes(float(size[last]), ceiling, alpha)
        if not len(starts := np.searchsorted(size, sizes * (1 - 1e-9))):
            return starts
        spaced = np.searchsorted(size, np.linspace(0, 1 - 1e-9, _REGIONS) * size[last])
        tested = np.unique(np.concatenate([starts, spaced, [last]]))
        is_void = np.broadcast_to(self.is_void, size.shape)[tested]
        p_values = np.where(is_void, 1, self.error.at(tested).p_values(ceiling))
        shares = np.bincount(np.searchsorted(tested, starts), minlength=len(tested))
        level, passed = 0.0, []
        for region, p_value, share in zip(
            *(a.tolist() for a in (tested, p_values, shares)), strict=True
        ):
            level += alpha * share / len(starts)
            if 0 < level >= p_value:
                passed.append(region)
            else:
                level = 0.0
        return np.array(passed, dtype=np.intp)

    def growth_needed(self, ceiling: float, alpha: float) -> float | None:
        """How many times the rows would pass, at the error rates seen; None if no number would."""
        size = self.size
        # A few lucky rows at the top would otherwise pass for a flawless region.
        luck = size < min(1 / ceiling, size[-1] / 2)
        if self.is_rare:
            luck = size < min(
                max(1 / ceiling, 10), self.error.right[-1] / self.error.heaviest[0] / 2
            )

        def passes(growth: float) -> bool:
            grown = replace(self, error=self.error.grown(growth), is_void=luck)
            return len(grown.passing(ceiling, alpha)) > 0

        growths = [fewest_rows(ceiling, alpha) / size[-1], *np.geomspace(1.1, _MOST_GROWTH, 120)]
        return next((float(g) for g in sorted(growths) if g > 1 and passes(g)), None)


def fewest_rows(ceiling: float, level: float) -> int:
    """How many rows, none of them wrong, pass at this level: ⌈ln level / ln(1 − ceiling)⌉."""
    return math.ceil(math.log(level) / math.log1p(-ceiling))


def looser_ceilings(ceiling: float) -> list[float]:
    """Ceilings to offer in place of one that cannot be promised, to two digits, from the lowest."""
    steps = {float(f"{value:.2g}") for value in np.geomspace(ceiling, 0.99, 200)}
    return sorted(step for step in steps if ceiling < step < 1)


def _start_sizes(most: float, ceiling: float, alpha: float) -> Array:
    """Sizes that about double, from the smallest that could pass."""
    count = 0
    while fewest_rows(ceiling, alpha / (count + 1)) * 2**count <= most * (1 + 1e-9):
        count += 1
    if not count:
        return np.empty(0)
    sizes = np.geomspace(fewest_rows(ceiling, alpha / count), most, count + 1)[:-1]
    return floats(np.minimum(sizes, most))
