"""How a candidate changes each group's impact ratio, against the model in use."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.predictions import Predictions
from demur.metrics.intervals import normal_quantile
from demur.metrics.variance import Design, Sample

_MOST_BENCHMARKS = 4
# A made-up row for each way in which the two models can decide.
_UNSEEN = np.array([[1.5, 0.5], [0.5, 1.5]])


@dataclass(frozen=True)
class _Rates:
    """One group's share of good news under the candidate and the baseline, and their covariance."""

    value: Array
    covariance: Array

    @classmethod
    def of(cls, rows: Predictions, is_good: Array, design: Design) -> "_Rates":
        weight = rows.mass.sum()
        value = is_good @ rows.mass / weight
        if not isinstance(design, Sample):
            return cls(value, np.zeros((2, 2)))
        moves = is_good - value[:, None]
        effects = (design.effect_of_rows(rows, each) for each in (*moves, moves[0] - moves[1]))
        factor = max(float(effect.at(design.alpha / 2)) for effect in effects)
        heaviest = 1.0 if rows.weight is None else rows.weight.max()
        summed = (moves * design.row_variances(rows, 1.0)) @ moves.T + _UNSEEN * heaviest**2
        return cls(value, factor * summed / weight**2)


def impact_changes(
    groups: Mapping[str, tuple[Predictions, Array]], reference: str | None, design: Design
) -> dict[str, Estimate]:
    """Each group's impact ratio less the baseline's. A group comes as its rows, and which of them
    get good news from each model.

    The interval is the delta method's. Without a `reference`, it spans those against every group
    that may truly have the highest rate.
    """
    rates = {name: _Rates.of(*rows, design) for name, rows in groups.items()}
    quantile = normal_quantile(design.alpha / 2) if isinstance(design, Sample) else 0.0
    tops = [[reference] if reference else _highest(rates, side, quantile) for side in (0, 1)]
    if len(rates) < 2 or not all(rates[names[0]].value[at] > 0 for at, names in enumerate(tops)):
        return dict.fromkeys(rates, undefined("one of the models has no impact ratio"))
    found = {}
    for name in rates:
        change, error = np.array([_change(rates, name, pair) for pair in product(*tops)]).T
        ends = (change - quantile * error).min(), (change + quantile * error).max()
        found[name] = estimate(change[0], ends if quantile else None)
    return found


def _highest(rates: Mapping[str, _Rates], side: int, quantile: float) -> list[str]:
    """The group with the highest rate under one model, then those not surely below it."""
    top, *rest = sorted(rates, key=lambda name: -rates[name].value[side])[:_MOST_BENCHMARKS]

    def is_close(own: _Rates) -> bool:
        variance = own.covariance[side, side] + rates[top].covariance[side, side]
        return bool(0 < own.value[side] > rates[top].value[side] - quantile * variance**0.5)

    return [top, *(name for name in rest if is_close(rates[name]))]


def _change(rates: Mapping[str, _Rates], name: str, tops: tuple[str, ...]) -> tuple[float, float]:
    """The change against one benchmark for each model, and its standard error."""
    highest = floats(np.array([rates[top].value[side] for side, top in enumerate(tops)]))
    ratios, signs = rates[name].value / highest, np.array([1.0, -1.0])
    gradients = {each: np.zeros(2) for each in (name, *tops)}
    gradients[name] += signs / highest
    for side, top in enumerate(tops):
        gradients[top][side] -= signs[side] * ratios[side] / highest[side]
    variance = sum(slope @ rates[each].covariance @ slope for each, slope in gradients.items())
    return float(signs @ ratios), float(variance) ** 0.5
