"""What a policy saves of its rows, so that a monitor's first answers are already useful."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.predictions import Kind, Predictions, logit

RATES = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5)
LARGEST_LOGIT = 30.0
# The rows are in the order of their hashes, so the first are a random sample.
_MOST_CELLS = 2**21


@dataclass(frozen=True)
class Cutoffs:
    """A logit for each of the `RATES`, from so many `rows`."""

    rows: int
    logits: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.logits) != len(RATES):
            raise ValueError(f"a warm start has {len(RATES)} logits")

    def at(self, rate: float) -> float:
        return float(np.interp(rate, RATES, self.logits))


@dataclass(frozen=True)
class WarmStart:
    """The goal's `levels`, and cutoffs on the probabilities that its rule reads.

    Attributes:
        misses: The true class's logit is under these at each rate.
        class_misses: The same for the rows of each class, where there are two.
        errors: The lowest top logit from which the answers are wrong at no more than each rate.
    """

    levels: Mapping[str, float]
    misses: Cutoffs
    class_misses: tuple[Cutoffs, ...]
    errors: Cutoffs


def warm_start(rows: Predictions, levels: Mapping[str, float]) -> WarmStart | None:
    """The cutoffs of these rows, unless they are of a kind that no monitor takes."""
    if rows.kind not in (Kind.PROBABILITY, Kind.CLASSES):
        return None
    width = len(rows.classes)
    rows = rows.take(slice(_MOST_CELLS // width))
    label, mass, counts = rows.outcome.astype(np.intp), floats(rows.mass), floats(rows.counts)

    def standing(block: Array, label: Array) -> list[Array]:
        own, top = block[np.arange(len(block)), label], block.max(axis=1)
        return [own, top, block.argmax(axis=1) != label]

    own, top, is_wrong = rows.by_class.per_row(standing, label)
    own = np.where(rows.is_outside, 0, own)
    sides = [label == side for side in range(width)] if width == 2 else []
    return WarmStart(
        levels,
        _quantiles(own, mass, counts),
        tuple(_quantiles(own[side], mass[side], counts[side]) for side in sides),
        _answer_cutoffs(top, is_wrong, mass, counts),
    )


def clipped_logit(probabilities: Array) -> Array:
    return floats(np.clip(logit(np.clip(probabilities, 0, 1)), -LARGEST_LOGIT, LARGEST_LOGIT))


def _quantiles(probability: Array, mass: Array, counts: Array) -> Cutoffs:
    """The max(1, ⌊(n + 1)α⌋)-th smallest of n, for each rate α. With no rows, α itself."""
    rates, rows = np.array(RATES), round(counts.sum())
    if not rows:
        return _rounded_down(0, rates)
    order = np.argsort(probability)
    reached = np.cumsum(mass[order]) * (rows / mass.sum())
    places = np.searchsorted(reached, np.floor((rows + 1) * rates) - 1e-6)
    return _rounded_down(rows, probability[order[np.minimum(places, len(order) - 1)]])


def _answer_cutoffs(top: Array, is_wrong: Array, mass: Array, counts: Array) -> Cutoffs:
    """For each rate, the lowest cutoff that meets it with one more error; or else 1."""
    levels, place = np.unique(-top, return_inverse=True)
    wrong, total = (np.cumsum(np.bincount(place, part)) for part in (mass * is_wrong, mass))
    one = mass.sum() / counts.sum()
    error = (wrong + one) / (total + one)
    found = [np.min(-levels[error <= rate], initial=1.0) for rate in RATES]
    return _rounded_down(round(counts.sum()), np.array(found))


def _rounded_down(rows: int, probabilities: Array) -> Cutoffs:
    """To two decimals, which keeps a tied score in and leaves no row's own number in the file."""
    logits = np.floor(clipped_logit(probabilities) * 100 - 1e-6) / 100
    return Cutoffs(rows, tuple(logits.tolist()))
