"""Isotonic regression by pooling adjacent violators (Ayer and others, 1955)."""

from collections.abc import Callable

import numpy as np

from demur.core.arithmetic import Array, Number, is_exact

# Below this many points, the loop here finishes before SciPy's would have been imported.
_WORTH_SCIPY = 20_000
_WORTH_ROUNDS, _SLOWEST_ROUND = 300, 0.95

OnMerge = Callable[[int, int, Number], None]


def block_starts(positive: Array, weight: Array, on_merge: OnMerge | None = None) -> Array:
    """Where each level of the least-squares rising fit to `positive / weight` begins.

    `on_merge` is told the first and last position of each merged block, and its mean.
    """
    if on_merge is not None or is_exact(weight) or len(weight) <= _WORTH_ROUNDS:
        return _one_by_one(positive, weight, on_merge)
    # Any run that falls ends up in one block, so all such runs can be pooled at once. Level runs
    # stay apart, as they do one by one, unless they are of a single outcome.
    starts = np.arange(len(weight))
    while len(starts) > _WORTH_ROUNDS:
        means = positive / weight
        stays_apart = (means[1:] >= means[:-1]) & (means[1:] != 0) & (means[:-1] != 1)
        rises = np.flatnonzero(np.concatenate([[True], stays_apart]))
        if len(rises) > _SLOWEST_ROUND * len(starts):
            break
        starts = starts[rises]
        positive, weight = np.add.reduceat(positive, rises), np.add.reduceat(weight, rises)
    if len(starts) <= _WORTH_SCIPY:
        return starts[_one_by_one(positive, weight, None)]
    from scipy.optimize import isotonic_regression

    blocks: Array = starts[isotonic_regression(positive / weight, weights=weight).blocks[:-1]]
    return blocks


def _one_by_one(positive: Array, weight: Array, on_merge: OnMerge | None) -> Array:
    """The textbook algorithm: a block merges with the one before while that has a higher mean."""
    stack: list[tuple[int, Number, Number]] = []
    for last, (hits, mass) in enumerate(zip(positive.tolist(), weight.tolist(), strict=True)):
        first = last
        while stack and stack[-1][1] * mass > hits * stack[-1][2]:
            first, earlier_hits, earlier_mass = stack.pop()
            hits, mass = hits + earlier_hits, mass + earlier_mass
            if on_merge is not None:
                on_merge(first, last, hits / mass)
        stack.append((first, hits, mass))
    return np.array([first for first, _, _ in stack], dtype=np.intp)


def isotonic_fit(positive: Array, weight: Array, on_merge: OnMerge | None = None) -> Array:
    """The least-squares rising fit to `positive / weight`, at each position."""
    starts = block_starts(positive, weight, on_merge)
    levels = np.add.reduceat(positive, starts) / np.add.reduceat(weight, starts)
    return np.repeat(levels, np.diff(starts, append=len(weight)))
