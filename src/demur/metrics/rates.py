"""The counts behind the rates of a decision, and mean scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arithmetic import Array, Number, count_below, dot, total
from demur.core.estimate import Estimate, undefined
from demur.core.histogram import Histogram
from demur.core.stack import Stack
from demur.metrics.intervals import Inflated, Mean
from demur.metrics.measure import Mass, Measure
from demur.metrics.settings import Settings
from demur.metrics.variance import Design

NO_POSITIVES = "no positives in this group"
NO_NEGATIVES = "no negatives in this group"
NOBODY_SELECTED = "nobody in this group is selected"
EVERYBODY_SELECTED = "everybody in this group is selected"


class Confusion(NamedTuple):
    """The confusion matrix: true and false negatives, and false and true positives."""

    tn: Mass
    fn: Mass
    fp: Mass
    tp: Mass


def first_selected(histogram: Histogram, settings: Settings) -> int:
    """The position of the lowest oriented score that reaches the threshold. A tie is selected.

    With several classes every top label is put forward as right, so all are selected.
    """
    if not settings.kind.is_binary:
        return 0
    return count_below(histogram.score, settings.threshold, settings.precision)


def confusion(histogram: Histogram, settings: Settings) -> Confusion:
    cut, mass = first_selected(histogram, settings), settings.design.mass
    sides = (slice(cut), slice(cut, None))
    return Confusion(*(mass(histogram, outcome, side) for side in sides for outcome in (0, 1)))


def outcome_rate(histogram: Histogram, design: Design, scores: slice = slice(None)) -> Measure:
    """The share of positives among the rows at some scores."""
    hits, misses = design.mass(histogram, 1, scores), design.mass(histogram, 0, scores)
    return design.rate(hits, misses, "no rows here")


def lacking_outcome(outcomes: Array) -> list[Estimate | None]:
    """For each slice, why a figure that needs both outcomes is undefined; None if it has both."""
    return [
        None
        if negatives > 0 and positives > 0
        else undefined(NO_NEGATIVES if positives > 0 else NO_POSITIVES)
        for negatives, positives in outcomes.T.tolist()
    ]


def mean_scores(stack: Stack, design: Design, outcome: int | None = None) -> list[Measure]:
    """Each slice's mean score of the rows with one outcome, or of all."""
    if outcome is None:
        sums, weights = stack.runs.sums(stack.expected), stack.total_weight
    else:
        sums, weights = stack.runs.sums(stack.score_mass[outcome]), stack.outcomes[outcome]
    # An estimate from few labels may pass what any rows could give.
    sums, has_rows = np.minimum(np.maximum(sums, 0 * sums), weights), weights > 0
    means: Iterator[Mean | Inflated | None] = iter(())
    if has_rows.any():
        known = stack.chosen(has_rows)
        means = iter(design.means(known, known.mean_score, outcome))

    def measure(summed: Number, weight: Number) -> Measure:
        mean = next(means) if weight > 0 else None
        # On the grid, the cells' means give the noise but only approximate the value.
        mean = mean and mean.about(summed / weight)
        return Measure(summed, weight, mean, NO_POSITIVES if outcome else NO_NEGATIVES)

    return [*map(measure, sums.tolist(), weights.tolist())]


def mean_price(prices: Array, parts: Sequence[Mass], design: Design) -> Measure:
    """The mean cost of a row, where each part's rows have one price."""
    mass = np.array([max(part.weight, 0 * part.weight) for part in parts])
    most = max(float(prices.max()), 1e-60)
    return Measure(dot(prices, mass), total(mass), design.mean_of_parts(prices, parts), most=most)
