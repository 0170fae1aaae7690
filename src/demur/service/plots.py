"""The dashboard's charts, as places from 0 to 100 across and down.

Its template draws them as SVG that stretches while its text stays one size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_STEPS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.25)
_MOST_TICKS = 5


class Point(NamedTuple):
    """A share in one period, with the ends of its interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Plot:
    """`dots` are x, y and the interval's two y; `band` is a polygon; `marks` are x and a kind."""

    ticks: list[tuple[float, str]]
    dots: list[tuple[float, float, float, float]]
    gaps: list[float]
    line: str
    band: str
    target: float | None
    marks: list[tuple[float, str]]


def plot(
    points: Sequence[Point | None],
    marks: Sequence[tuple[float, str]],
    bounds: Sequence[tuple[float, float]] = (),
    target: float | None = None,
) -> Plot:
    """A chart of one point or gap for each period. A mark's place is counted in periods.

    The axis holds every point's interval, the target and the latest bounds.
    """
    shown = [end for each in points if each for end in each]
    shown += [*(bounds[-1] if bounds else ()), *(() if target is None else (target,))]
    least, most = min(shown, default=0.0), max(shown, default=1.0)
    step = next((s for s in _STEPS if most - least <= s * (_MOST_TICKS - 2)), _STEPS[-1])
    first = min(math.floor(least / step + 1e-9), round(1 / step) - 1)
    last = max(math.ceil(most / step - 1e-9), first + 1)

    def across(place: float) -> float:
        return round(100 * place / max(len(points), 1), 2)

    def down(value: float) -> float:
        return round(min(max(100 * (last - value / step) / (last - first), 0), 100), 2)

    dots = [
        (across(place + 0.5), down(each.value), down(each.low), down(each.high))
        for place, each in enumerate(points)
        if each
    ]
    # The line breaks at a gap, so that it shows no figure where there is none.
    line = "".join(
        f"{'L' if place and points[place - 1] else 'M'}{across(place + 0.5)},{down(each.value)}"
        for place, each in enumerate(points)
        if each
    )
    low, high = (
        [f"{across(n + edge)},{down(own[end])}" for n, own in enumerate(bounds) for edge in (0, 1)]
        for end in (0, 1)
    )
    return Plot(
        ticks=[(down(n * step), f"{100 * n * step:.3g}%") for n in range(first, last + 1)],
        dots=dots,
        gaps=[across(place + 0.5) for place, each in enumerate(points) if not each],
        line=line,
        band=" ".join([*low, *reversed(high)]),
        target=None if target is None else down(target),
        marks=[(across(place), kind) for place, kind in marks],
    )
