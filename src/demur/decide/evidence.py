"""What rows show of an error rate, at each of many thresholds at once.

Equal, independent rows get the exact binomial test. Weights and clusters get tests that reduce to
it, and that allow for one more row or cluster, wholly wrong and as heavy as any that could have
counted. Those two are approximate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from demur.core.arithmetic import Array, floats, run_numbers, run_starts
from demur.core.cells import compact
from demur.core.predictions import Predictions
from demur.core.sampling import cluster_numbers

_SUMS = ("wrong", "right", "wrong_squares", "right_squares", "products")


@dataclass(frozen=True)
class ErrorRates:
    """Rates of wrong / (wrong + right), each with sums over its independent units.

    A unit is a row, or if `is_clustered` a cluster. The `products` are of a unit's wrong and
    right mass, and `heaviest` is the mass of the unit that is allowed for.
    """

    wrong: Array
    right: Array
    wrong_squares: Array
    right_squares: Array
    products: Array
    heaviest: Array
    is_clustered: bool

    @classmethod
    def of_regions(cls, rows: Predictions, is_wrong: Array, level: Array, heaviest: Array) -> Self:
        """The error among the rows up to each level. `heaviest` has a row's weight for each."""
        size = len(heaviest)
        wrong, right = rows.mass * is_wrong, rows.mass * ~is_wrong
        totals = _running(level, wrong, size), _running(level, right, size)
        if (cluster := cluster_numbers(rows)) is None:
            wrong_squares = _running(level, rows.squares * is_wrong, size)
            right_squares = _running(level, rows.squares * ~is_wrong, size)
            return cls(*totals, wrong_squares, right_squares, np.zeros(size), heaviest, False)
        running = _RunningClusters.of(cluster, level, size)
        squares = running.products(wrong, wrong), running.products(right, right)
        heaviest = np.maximum(heaviest, running.largest(rows.mass))
        return cls(*totals, *squares, running.products(wrong, right), heaviest, True)

    @classmethod
    def of_tails(cls, rows: Predictions, level: Array, heaviest: Array) -> Self:
        """The share of all these rows that lies below each level."""
        size, mass = len(heaviest), rows.mass

        def below(running: Array) -> Array:
            return np.append(0, running[:-1])

        def from_here(values: Array) -> Array:
            return _running(size - 1 - level, values, size)[::-1]

        wrong, right = below(_running(level, mass, size)), from_here(mass)
        if (cluster := cluster_numbers(rows)) is None:
            squares = below(_running(level, rows.squares, size)), from_here(rows.squares)
            return cls(wrong, right, *squares, np.zeros(size), heaviest, False)
        whole = np.bincount(cluster, mass)
        wrong_squares = below(_RunningClusters.of(cluster, level, size).products(mass, mass))
        products = below(_running(level, mass * whole[cluster], size)) - wrong_squares
        right_squares = whole @ whole - 2 * products - wrong_squares
        heaviest = np.maximum(heaviest, whole.max())
        return cls(wrong, right, wrong_squares, right_squares, products, heaviest, True)

    @property
    def value(self) -> Array:
        return floats(self.wrong / (self.wrong + self.right))

    @property
    def size(self) -> Array:
        """The rows, counted in the heaviest unit."""
        return floats((self.wrong + self.right) / self.heaviest)

    def at(self, places: Array | slice) -> Self:
        return replace(self._with_sums(lambda sums: sums[places]), heaviest=self.heaviest[places])

    def grown(self, factor: float) -> Self:
        """As if there were so many times the units, and they were like these."""
        return self._with_sums(lambda sums: sums * factor)

    def p_values(self, ceiling: float) -> Array:
        """Of the claim that the true rate is `ceiling` or more.

        For n equal, independent rows it is P(Binomial(n, ceiling) ≤ wrong).
        """
        from scipy.special import betaincc

        from demur.metrics.intervals import WeightedRate

        if self.is_clustered:
            return floats(np.where(self.right > 0, betaincc(*self._beta(), ceiling), 1))
        unit = self.heaviest
        sums = self.right / unit, self.wrong / unit
        squares = self.right_squares / unit**2, self.wrong_squares / unit**2
        return WeightedRate(*sums, *squares, 1.0, 1.0).p_value_above(1 - ceiling)

    def upper_bounds(self, tail: float) -> Array:
        """Bounds that a true rate is above with a chance of about `tail`."""
        from scipy.special import betainccinv

        return floats(np.where(self.right > 0, betainccinv(*self._beta(), tail), 1))

    @property
    def opposite(self) -> Self:
        """The rates of right rows."""
        sums = self.right, self.wrong, self.right_squares, self.wrong_squares, self.products
        return type(self)(*sums, self.heaviest, self.is_clustered)

    def _beta(self) -> tuple[Array, Array]:
        """The beta distribution with the rate's moments, when units get Dirichlet weights.

        With the made-up unit, unit u has mass n_u of which m_u is wrong. The mean is
        θ = Σm_u / Σn_u, and the variance Σ(m_u − θ·n_u)² / ((Σn_u)² + Σn_u²). For equal rows,
        or equal clusters that are each wholly right or wrong, this is Clopper and Pearson's.
        """
        wrong, wrong_squares = self.wrong + self.heaviest, self.wrong_squares + self.heaviest**2
        total = wrong + self.right
        mean, rest = wrong / total, np.maximum(self.right / total, 1e-100)
        residuals = rest**2 * wrong_squares - 2 * mean * rest * self.products
        residuals += mean**2 * self.right_squares
        squares = wrong_squares + 2 * self.products + self.right_squares
        variance = np.maximum(residuals / (total**2 + squares), 1e-300)
        size = np.maximum(mean * rest / variance - 1, total / self.heaviest)
        return mean * size, rest * size

    def _with_sums(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, **{name: change(getattr(self, name)) for name in _SUMS})  # type: ignore[arg-type]


def rates_by_cell(
    rows: Predictions, cell: Array, size: int, value: Array, among: Array
) -> ErrorRates:
    """Σ value / Σ among in each cell, with `value` in the place of the wrong mass."""
    heaviest = np.full(size, 1.0 if rows.weight is None else rows.weight.max())
    sides = value, among - value
    wrong, right = (np.bincount(cell, rows.mass * side, size) for side in sides)
    scale, cluster = rows.squares, cluster_numbers(rows)
    if cluster is not None:
        width = int(cluster.max()) + 1
        keys, unit = compact(cell * width + cluster, size * width)
        sides = np.bincount(unit, rows.mass * sides[0]), np.bincount(unit, rows.mass * sides[1])
        cell, scale = keys // width, np.ones(len(keys))
        np.maximum.at(heaviest, cell, sides[0] + sides[1])
    pairs = ((0, 0), (1, 1), (0, 1))
    first, second, mixed = (np.bincount(cell, scale * sides[a] * sides[b], size) for a, b in pairs)
    return ErrorRates(wrong, right, first, second, mixed, heaviest, cluster is not None)


def heaviest_up_to(marks: Array, position: Array, weight: Array) -> Array:
    """For each mark, the largest weight among the rows whose position is at most that."""
    order = np.argsort(position)
    reached = np.searchsorted(position[order], marks, side="right")
    return floats(np.maximum.accumulate(weight[order])[np.maximum(reached, 1) - 1])


def _running(level: Array, values: Array, size: int) -> Array:
    return floats(np.cumsum(np.bincount(level, values, size)))


@dataclass(frozen=True)
class _RunningClusters:
    """Rows in the `order` of their cluster and level, to follow each cluster's sums as they grow.

    `first` is the place of the first row of each row's cluster.
    """

    order: Array
    first: Array
    level: Array
    size: int

    @classmethod
    def of(cls, cluster: Array, level: Array, size: int) -> Self:
        order = np.lexsort((level, cluster))
        starts = run_starts(cluster[order])
        return cls(order, starts[run_numbers(starts, len(order))], level[order], size)

    def products(self, one: Array, other: Array) -> Array:
        """Σ over clusters of (its `one` up to the level) × (its `other`), for each level."""
        a, b = one[self.order], other[self.order]
        steps = a * self._earlier(b) + b * self._earlier(a) + a * b
        return _running(self.level, steps, self.size)

    def largest(self, mass: Array) -> Array:
        """The most mass that any cluster has up to each level."""
        own, most = mass[self.order], np.zeros(self.size)
        np.maximum.at(most, self.level, self._earlier(own) + own)
        return floats(np.maximum.accumulate(most))

    def _earlier(self, values: Array) -> Array:
        before = np.cumsum(values) - values
        return floats(before - before[self.first])
