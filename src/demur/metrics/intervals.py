"""Intervals for means and rates, from sums alone.

One rule serves every bounded mean. Add one made-up row at the worst value, give the rows
Dirichlet weights, and take a quantile of their mean, here from the beta distribution with the
same two moments. For a rate this is exactly Clopper and Pearson's interval. For other means it
allows for the rare large value that a small sample has not shown yet, which a normal interval
does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, dot, floats
from demur.core.runs import Runs

_WORTH_SHARING = 200


@dataclass(frozen=True)
class Mean:
    """A mean, the variance of one row, and the effective number of rows; scalars or arrays.

    `extra_weight` is the made-up row's weight, in effective rows.
    """

    value: Any
    variance: Any
    size: Any
    extra_weight: Any = 1.0

    @classmethod
    def from_sums(cls, weighted: Sequence[Any], squared: Sequence[Any]) -> "Mean":
        """The mean from Σw, Σwx and Σwx², and the same three with w² for w.

        The size is Kish's (Σw)² / Σw², cut further where the heavy rows are also the unusual ones.
        """
        value = weighted[1] / weighted[0]
        variance = np.maximum(weighted[2] / weighted[0] - value**2, 0)
        leverage = (squared[2] - 2 * value * squared[1]) / squared[0] + value**2
        rounding = 1e-7 * value**2 + 1e-100
        shrink = (variance + rounding) / (np.maximum(leverage, variance) + rounding)
        return cls(value, variance, weighted[0] / squared[0] * weighted[0] * shrink)

    @classmethod
    def of(cls, values: Array, mass: Array, squares: Array, runs: Runs | None = None) -> "Mean":
        """The mean of values that carry the given sums of weights and of squared weights: of them
        all, or of each of the `runs`."""

        def sums(weight: Array) -> Any:
            if runs is not None:
                return runs.moments(weight, values).reshape(3, -1, len(runs)).sum(axis=1)
            weighted = weight * values
            return weight.sum(), weighted.sum(), dot(weighted, values)

        weighted = sums(mass)
        return cls.from_sums(weighted, weighted if squares is mass else sums(squares))

    @classmethod
    def of_rate(cls, hits: Any, total: Any, hit_squares: Any, total_squares: Any) -> "Mean":
        """The mean of values that are 0 or 1."""
        return cls.from_sums((total, hits, hits), (total_squares, hit_squares, hit_squares))

    @property
    def opposite(self) -> "Mean":
        """The mean of one less each value."""
        return replace(self, value=1 - self.value)

    def allowing_for(self, heaviest: Any, weight: Any) -> "Mean":
        """With a made-up row as heavy as `heaviest`, where all the rows have that `weight`."""
        return replace(self, extra_weight=np.maximum(heaviest * self.size / weight, 1.0))

    def about(self, value: Any) -> "Mean":
        """The same noise about another value."""
        return replace(self, value=value)

    def inflated(self, factor: Any) -> "Mean":
        """With so many times the variance, as if from fewer rows."""
        return replace(self, size=self.size / factor)

    def low(self, tail: float) -> Array:
        """A bound that a true mean of values in [0, 1] is below with chance at most `tail`."""
        hits, misses = self._beta_with(0.0)
        bound = _beta_quantiles(special.betaincinv, hits, misses, tail)
        return floats(np.fmin(np.fmax(bound, 0) * (self.value > 0), self.value))

    def high(self, tail: float) -> Array:
        """A bound that a true mean of values in [0, 1] is above with chance at most `tail`."""
        hits, misses = self._beta_with(1.0)
        bound = np.fmin(_beta_quantiles(special.betainccinv, hits, misses, tail), 1)
        return floats(np.fmax(bound, self.value))

    def interval(self, alpha: float, least: float = 0.0, most: Any = 1.0) -> tuple[Any, Any]:
        """The two-sided interval for values that lie from `least` to `most`."""
        span = most - least
        unit = Mean(
            (self.value - least) / span, self.variance / span**2, self.size, self.extra_weight
        )
        return least + span * unit.low(alpha / 2), least + span * unit.high(alpha / 2)

    def unbounded_interval(self, alpha: float, large: Array) -> tuple[Array, Array]:
        """The interval for values with no upper limit: gamma quantiles, with one more row at
        `large`.
        """
        low = gamma_quantile(*self._with_row(0.0), alpha / 2)
        return low, gamma_quantile(*self._with_row(large), 1 - alpha / 2)

    def _with_row(self, extra: Array | float) -> tuple[Any, Any]:
        """The mean and variance of the Dirichlet-weighted mean, with one more row."""
        share = self.extra_weight / (self.size + self.extra_weight)
        mean = self.value + share * (extra - self.value)
        spread = (self.variance / self.size + (share * (extra - self.value)) ** 2) * (
            1 - share
        ) ** 2
        spread += (share * (extra - self.value) * (1 - share)) ** 2 / self.size
        return mean, spread * (self.size + 1) / (self.size + 2)

    def _beta_with(self, extra: float) -> tuple[Any, Any]:
        """The two parameters of the beta distribution with the moments of `_with_row`."""
        mean, variance = self._with_row(extra)
        least = self.size / np.maximum(self.extra_weight, 1)
        size = np.maximum(mean * (1 - mean) / np.maximum(variance, 1e-300) - 1, least)
        return mean * size, (1 - mean) * size


@dataclass(frozen=True)
class WeightedRate:
    """hits / (hits + misses) under uneven weights; scalars or arrays.

    Each side's sum is taken as a gamma variable with mean Σw and variance Σw², and the side that
    counts against a bound gets one made-up row, as heavy as any that could have been on it (Fay
    and Feuer, 1997). The rate is then a rescaled beta variable. With equal weights the bounds
    are Clopper and Pearson's.
    """

    hits: Any
    misses: Any
    hit_squares: Any
    miss_squares: Any
    heaviest_hit: Any
    heaviest_miss: Any

    @property
    def value(self) -> Any:
        return self.hits / (self.hits + self.misses)

    def low(self, tail: float) -> Array:
        """A bound that the true rate is below with chance at most `tail`."""
        hits, misses, scale = self._gammas()
        quantile = special.betaincinv(hits, misses, tail)
        bound = quantile / (quantile + scale * (1 - quantile))
        return floats(np.fmin(np.where(self.hits > 0, np.nan_to_num(bound), 0), self.value))

    def high(self, tail: float) -> Array:
        """A bound that the true rate is above with chance at most `tail`."""
        return floats(np.fmax(1 - self.opposite.low(tail), self.value))

    def interval(self, alpha: float, most: Any = 1.0) -> tuple[Any, Any]:
        return most * self.low(alpha / 2), most * self.high(alpha / 2)

    def p_value_above(self, rate: Any) -> Array:
        """The p-value of the claim that the true rate is at most `rate`."""
        hits, misses, scale = self._gammas()
        point = rate * scale / (rate * scale + 1 - rate)
        return floats(np.where(self.hits > 0, special.betainc(hits, misses, point), 1))

    def inflated(self, factor: Any) -> "WeightedRate":
        """With so many times the variance, as if from fewer and heavier rows."""
        hits, misses, *noise = vars(self).values()
        return WeightedRate(hits, misses, *(factor * each for each in noise))

    @property
    def opposite(self) -> "WeightedRate":
        """The rate of the misses."""
        return WeightedRate(
            self.misses, self.hits, self.miss_squares, self.hit_squares,
            self.heaviest_miss, self.heaviest_hit,
        )  # fmt: skip

    def _gammas(self) -> tuple[Any, Any, Any]:
        """The two shapes, with a made-up miss; and the misses' scale over the hits'."""
        misses = self.misses + self.heaviest_miss
        miss_scale = (self.miss_squares + self.heaviest_miss**2) / misses
        hits = np.where(self.hits > 0, self.hits, miss_scale)
        hit_scale = np.where(self.hits > 0, self.hit_squares / hits, miss_scale)
        return hits / hit_scale, misses / miss_scale, miss_scale / hit_scale


@dataclass(frozen=True)
class Effect:
    """How many times a variance is that of independent rows with labels; scalars or arrays.

    It is the product of what few `labels` and what `clusters` do. The second is an estimate with
    `df` degrees of freedom, and cannot truly exceed `most`, the rows of the largest cluster. The
    product of two figures' `shared` vectors is their correlation.
    """

    labels: Any = 1.0
    clusters: Any = 1.0
    df: Any = np.inf
    most: Any = 1.0
    shared: Array | None = None

    @property
    def factor(self) -> Any:
        return self.labels * np.clip(self.clusters, 1, self.most)

    def at(self, tail: float) -> Any:
        """The factor for a bound with this tail: times (t / z)², for Student's quantile t."""
        if np.all(self.most <= 1):
            return self.labels
        tail = min(max(tail, 1e-100), 0.4)
        widening = special.stdtrit(np.maximum(self.df, 0.5), tail) / special.ndtri(tail)
        widening = np.where(self.df < 0.5, np.inf, np.fmin(abs(widening), 1e50))
        return self.labels * np.minimum(np.maximum(self.clusters, 1) * widening**2, self.most)

    def with_labels(self, labels: Any, rows: int) -> "Effect":
        """With the effect of few labels too, in a slice of so many rows."""
        return replace(self, labels=labels, most=min(self.most, max(rows, 1)))


@dataclass(frozen=True)
class Inflated:
    """The noise that `independent` rows would have, times a design's effect."""

    independent: Any
    effect: Effect

    @property
    def value(self) -> Any:
        return self.independent.value

    @property
    def opposite(self) -> "Inflated":
        return replace(self, independent=self.independent.opposite)

    def about(self, value: Any) -> "Inflated":
        return replace(self, independent=self.independent.about(value))

    def at(self, tail: float) -> Any:
        """The independent rows that would give the same bound with this tail."""
        return self.independent.inflated(self.effect.at(tail))

    def low(self, tail: float) -> Array:
        return floats(self.at(tail).low(tail))

    def high(self, tail: float) -> Array:
        return floats(self.at(tail).high(tail))

    def interval(self, alpha: float, **limits: Any) -> tuple[Any, Any]:
        low, high = self.at(alpha / 2).interval(alpha, **limits)
        return low, high


Noise: TypeAlias = Mean | WeightedRate | Inflated


def stacked(parts: Sequence[Any]) -> Any:
    """Several means of one kind, as one that holds arrays."""
    if not is_dataclass(first := parts[0]):
        return None if first is None else np.array(parts, dtype=np.float64)
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*map(stacked, columns))


def unstacked(means: Mean) -> list[Mean]:
    """Each of the means that one holds in arrays."""
    columns = (each.tolist() for each in np.broadcast_arrays(*vars(means).values()))
    return [Mean(*each) for each in zip(*columns, strict=True)]


def intervals(means: Sequence[Noise], alpha: float, most: Array | float = 1.0) -> Array:
    """The lower and the upper ends of each mean's interval. Those of one kind go together."""
    kinds: dict[tuple[type, type], list[int]] = {}
    for place, mean in enumerate(means):
        kinds.setdefault((type(mean), type(getattr(mean, "independent", mean))), []).append(place)
    ends, most = np.empty((2, len(means))), np.broadcast_to(most, len(means))
    for places in kinds.values():
        ends[:, places] = stacked([means[at] for at in places]).interval(alpha, most=most[places])
    return ends


def correlation(means: Noise, first: Array | int, second: Array | int) -> Any:
    """The correlation of pairs of stacked means, through the clusters that they share.

    What independent rows would leave is never shared, so a difference keeps that much noise.
    """
    if not isinstance(means, Inflated) or (shared := means.effect.shared) is None:
        return 0.0
    firsts, seconds = np.unique(first), np.unique(second)
    table = shared[firsts] @ shared[seconds].T
    found = table[np.searchsorted(firsts, first), np.searchsorted(seconds, second)]
    excess = np.sqrt(1 - 1 / np.clip(means.effect.clusters, 1, means.effect.most))
    return np.minimum(found, excess[first] * excess[second])


def correlation_of(first: Noise | None, second: Noise | None) -> float:
    """The same of two means. It is 0 unless both are of one tally's clusters."""
    if not (isinstance(first, Inflated) and isinstance(second, Inflated)):
        return 0.0
    ours, theirs = first.effect.shared, second.effect.shared
    if ours is None or theirs is None or len(ours) != len(theirs):
        return 0.0
    return float(correlation(stacked([first, second]), 0, 1))


def _beta_quantiles(inverse: np.ufunc, hits: Any, misses: Any, tail: float) -> Any:
    """The quantile of each beta distribution. Small groups' counts repeat, and are done once."""
    if np.size(hits) < _WORTH_SHARING or np.ndim(tail):
        return inverse(hits, misses, tail)
    shapes, place = np.unique(hits + 1j * misses, return_inverse=True)
    return inverse(shapes.real, shapes.imag, tail)[place].reshape(hits.shape)


def gamma_quantile(mean: Array, variance: Array, level: float) -> Array:
    """The quantile of each gamma distribution with these moments."""
    is_point = (mean < 1e-100) | (variance < 1e-200)
    centre, spread = np.where(is_point, 1.0, mean), np.where(is_point, 1.0, variance)
    found = special.gammaincinv(centre / spread * centre, level) * spread / centre
    return np.where(is_point, mean, found)


def normal_quantile(tail: float) -> float:
    """The point that a standard normal exceeds with the given chance."""
    return float(-special.ndtri(tail))


def sum_margin(variance: Any, unit: Any, tail: float) -> Any:
    """How far a sum of terms no larger than `unit` may fall short of its expectation.

    This is the exact Poisson bound for a count with the same variance: the normal margin when
    the variance is large, and a few units, not zero, when nothing has been seen.
    """
    count = variance / unit**2
    return unit * (special.gammainccinv(count + 1, tail) - count)
