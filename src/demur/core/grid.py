"""The grid that scores move to when too many are distinct.

Cells follow the bits of the float, so they are as fine, relatively, near 0 and near 1 as in the
middle; an even grid would put every score of a rare event in one cell. A cell is named by its
lowest score, and is split at every cutpoint, so a comparison with one gives the same answer for
the cell's name as for each score in it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from demur.core.arithmetic import Array, rounded_to

PRECISIONS = ("bfloat16", "float16", "float32", "float64")
_MANTISSA_BITS = 52
# Past this, a thousand octaves would each fill with cells for scores that no event supports.
_FAR_TAIL = 2.0**-40
_FAR_TAIL_BITS = 4


@dataclass(frozen=True)
class Grid:
    """2**bits cells for each halving of the score (and of 1 − score, for probabilities)."""

    cutpoints: tuple[Fraction, ...]
    bits: int
    of_probabilities: bool = True

    def place(self, score: Array) -> tuple[Array, Array]:
        """The names of some cells, in rising order, and each score's cell among them."""
        if not self.of_probabilities:
            names, index = np.unique(self._rating_cell(score), return_inverse=True)
            return names, index
        names, first_cell, is_split = self._probability_cells
        step = self._step(score)
        index = first_cell[step]
        unsure = np.flatnonzero(is_split[step])
        index[unsure] = np.searchsorted(names, score[unsure], side="right") - 1
        return names, index

    @cached_property
    def _cuts(self) -> Array:
        """The edges that give each cutpoint a cell to itself, in every float type it may be stored
        in.
        """
        stored = np.array(sorted(_stored_forms(self.cutpoints)))
        return np.union1d(stored, np.nextafter(stored, np.inf))

    def _rating_cell(self, score: Array) -> Array:
        """The lowest rating of each rating's cell."""
        fraction, exponent = np.frexp(score)
        steps = 2.0 ** (self.bits + 1)
        floor = np.ldexp(np.floor(fraction * steps) / steps, exponent)
        cuts = np.concatenate([[-np.inf], self._cuts])
        cell: Array = np.maximum(floor, cuts[np.searchsorted(cuts, score, side="right") - 1])
        return cell

    def _step(self, score: Array) -> Array:
        """A whole number that rises with the score, from its leading bits or those of 1 − score."""
        shift = _MANTISSA_BITS - self.bits
        step: Array = np.minimum(score, 1 - score).view(np.int64)
        upper = score > 0.5
        # One less makes the upper tail's steps closed at their lowest score, like the others.
        step -= upper
        np.maximum(step, 0, out=step)
        step >>= shift
        return np.where(upper, 2 * self._middle_step + 1 - step, step)

    @property
    def _middle_step(self) -> int:
        return int(np.float64(0.5).view(np.int64)) >> (_MANTISSA_BITS - self.bits)

    @cached_property
    def _probability_cells(self) -> tuple[Array, Array, Array]:
        """Every cell's name; and for each step, its first cell and whether it holds more."""
        near = _edges(_FAR_TAIL, 0.5, self.bits)
        lower = np.concatenate([_edges(0.0, _FAR_TAIL, min(self.bits, _FAR_TAIL_BITS)), near])
        cuts = self._cuts[(self._cuts >= 0) & (self._cuts <= 1)]
        names = np.unique(np.concatenate([lower, 1 - lower, cuts]))
        steps = self._step(names)
        names_in_step = np.bincount(steps, minlength=2 * self._middle_step + 2).astype(np.int32)
        is_split = names_in_step > 1
        is_split[self._step(cuts)] = True
        return names, np.cumsum(names_in_step, dtype=np.int32) - 1, is_split


def _stored_forms(cutpoints: Iterable[Fraction]) -> set[float]:
    return {rounded_to(mark, precision) for mark in cutpoints for precision in PRECISIONS}


def _edges(low: float, high: float, bits: int) -> Array:
    """Every float from `low` to `high` whose mantissa has only its leading `bits` set."""
    first, last = np.array([low, high]).view(np.int64)
    return np.arange(first, last + 1, 1 << (_MANTISSA_BITS - bits)).view(np.float64)
