"""Arithmetic on arrays of float64 or of `Fraction`: the one place that tells them apart.

A float literal, or the int 0 that an empty sum gives, silently turns fractions into floats.
Formulas that must stay exact therefore sum, divide and make constants through this module.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Number: TypeAlias = float | Fraction

# Relative to the numbers that it was made from, a difference this small is their rounding.
CRUMB = 1e-13
_WORTH_PACKING = 4096
_FIRST_LOOK = 4096
# A table this many times the input's length is still cheaper to fill than the input is to sort.
_DENSE_FACTOR = 8


def is_exact(values: Array | Number) -> bool:
    if isinstance(values, np.ndarray):
        return bool(values.dtype == object)
    return isinstance(values, Fraction)


def as_fraction(value: object) -> Fraction:
    """The number as it was written: 0.15 is 3/20, not the nearest binary float."""
    return value if isinstance(value, Fraction) else Fraction(str(value).strip())


def fractions(values: Array) -> Array:
    """`as_fraction` of each value."""
    if is_exact(values):
        return values
    distinct, index = np.unique(values, return_inverse=True)
    numbers = distinct.astype(np.uint8) if distinct.dtype == bool else distinct
    converted: Array = np.array([as_fraction(number) for number in numbers], dtype=object)[index]
    return converted.reshape(values.shape)


def floats(values: Array) -> Array:
    return np.asarray(values, dtype=np.float64)


def widened(values: Array) -> Array:
    """float32 as float64. Fractions stay as they are."""
    return values if is_exact(values) else floats(values)


def like(values: Array, model: Array) -> Array:
    """The values in the same kind of number as `model`."""
    return fractions(values) if is_exact(model) else floats(values)


def constant(value: Fraction | int, model: Array | Number) -> Number:
    """A constant in the same kind of number as `model`, rounded at most once."""
    return Fraction(value) if is_exact(model) else float(value)


def full(shape: int | tuple[int, ...], value: int, model: Array) -> Array:
    """An array of one whole number, in the same kind of number as `model`."""
    return np.full(shape, constant(value, model), dtype=object if is_exact(model) else np.float64)


def total(values: Array) -> Number:
    """The sum of all the values. An empty sum of fractions is still a fraction."""
    if not is_exact(values):
        return float(values.sum())
    # Adding in pairs keeps the denominators small until the last few steps.
    terms = values.ravel()
    while len(terms) > 1:
        half = len(terms) // 2
        terms = np.concatenate([terms[:half] + terms[half : 2 * half], terms[2 * half :]])
    return Fraction(terms[0]) if len(terms) else Fraction(0)


def dot(first: Array, second: Array) -> Number:
    """The sum of the products. `@` would wake BLAS's threads, which then spin on the other core."""
    if is_exact(first) or is_exact(second):
        return total(first * second)
    return float(np.einsum("i,i->", first.ravel(), second.ravel()))


def running_total(values: Array) -> Array:
    """Cumulative sums along the last axis, starting from zero."""
    sums = full((*values.shape[:-1], values.shape[-1] + 1), 0, values)
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def totals_by(index: Array, values: Array, size: int) -> Array:
    """For each index below `size`, the sum of its values along the last axis."""
    if values.ndim > 1:
        return np.stack([totals_by(index, row, size) for row in values])
    if not is_exact(values):
        return floats(np.bincount(index, weights=values, minlength=size))
    sums = full(size, 0, values)
    np.add.at(sums, index, values)
    return sums


def sorting_order(values: Array) -> Array:
    """The order that sorts the values, as `argsort` gives it.

    Many floats go by a plain sort of their leading bits with their positions packed below, which is
    several times as fast, and a pass that settles the near ties.
    """
    if values.dtype != np.float64 or len(values) < _WORTH_PACKING:
        return np.argsort(values, kind="stable" if values.dtype.kind == "i" else None)
    position = (1 << len(values).bit_length()) - 1
    keys = values.view(np.int64) & ~position
    keys[keys < 0] ^= np.iinfo(np.int64).max & ~position
    keys |= np.arange(len(values))
    keys.sort()
    order: Array = keys & position
    keys ^= order
    is_near = np.zeros(len(keys) + 1, dtype=bool)
    is_near[1:-1] = keys[1:] == keys[:-1]
    near = np.flatnonzero(is_near[1:] | is_near[:-1])
    order[near] = order[near][np.argsort(values[order[near]], kind="stable")]
    return order


def ranks(values: Array) -> tuple[Array, Array]:
    """The distinct values in rising order, and each value's place among them."""
    if not is_exact(values):
        order = sorting_order(values)
        in_order = values[order]
        starts = run_starts(in_order)
        index = np.empty(len(values), dtype=np.intp)
        index[order] = run_numbers(starts, len(values))
        return in_order[starts], index
    ordered = sorted(set(values), key=lambda value: (float(value), value))
    place = {value: rank for rank, value in enumerate(ordered)}
    return np.array(ordered, dtype=object), np.array([place[v] for v in values], dtype=np.intp)


@lru_cache(256)
def rounded_to(mark: Fraction, precision: str) -> float:
    """The mark as a column of the given float type would store it."""
    if precision == "bfloat16":
        fraction, exponent = math.frexp(mark)
        return math.ldexp(round(fraction * 256) / 256, exponent)
    with np.errstate(over="ignore"):
        stored = float(np.dtype(precision).type(float(mark)))
    return stored if np.isfinite(stored) else float(mark)


def count_below(ordered: Array, mark: Fraction, precision: str) -> int:
    """How many sorted values lie below the mark. A stored copy of the mark is a tie."""
    cut = mark if is_exact(ordered) else min(float(mark), rounded_to(mark, precision))
    return int(np.searchsorted(ordered, np.array(cut, dtype=ordered.dtype), side="left"))


def count_up_to(ordered: Array, mark: Fraction, precision: str) -> int:
    """How many sorted values lie at or below the mark. A stored copy of the mark is a tie."""
    return int(ordered.searchsorted(upper_cuts([mark], ordered, precision), side="right")[0])


def upper_cuts(marks: Iterable[Fraction], model: Array, precision: str) -> Array:
    """For each mark, the highest value like those of `model` that ties with it."""
    cuts = marks if is_exact(model) else (max(float(m), rounded_to(m, precision)) for m in marks)
    return np.array([*cuts], dtype=model.dtype)


def complement(values: Array) -> Array:
    """1 − value, such that 1 − 0.7 ties with 0.3 as it does on paper."""
    return 1 - values if is_exact(values) else np.round(1 - values, 15)


def without_crumbs(differences: Array, scale: float = 1.0) -> Array:
    """Differences between numbers of about this size, with 0 for those that rounding alone made."""
    return np.where(abs(differences) > CRUMB * abs(scale), differences, 0)


def run_starts(ordered: Array) -> Array:
    """Where each run of equal values begins."""
    changes = np.ones(len(ordered), dtype=bool)
    changes[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(changes)


def run_numbers(starts: Array, size: int) -> Array:
    """Which run each of `size` values is in."""
    numbers = np.arange(len(starts))
    return numbers if len(starts) == size else numbers.repeat(np.diff(starts, append=size))


def compact(keys: Array, size: int) -> tuple[Array, Array]:
    """The distinct keys, all below `size`, in order, and each key's place among them.

    Where those are the keys themselves, they are not copied.
    """
    if size > _DENSE_FACTOR * len(keys):
        return ranks(keys)
    is_used, keys = np.zeros(size, dtype=bool), keys.astype(np.intp, copy=False)
    # Few names nearly always show in the first rows, and then no other row need be looked at.
    is_used[keys[:_FIRST_LOOK]] = True
    most = int(keys.max(initial=-1)) + 1
    if not is_used[:most].all():
        is_used[keys] = True
    distinct = np.flatnonzero(is_used)
    if len(distinct) == most:
        return distinct, keys
    place = np.empty(size, dtype=np.intp)
    place[distinct] = np.arange(len(distinct))
    return distinct, place[keys]
