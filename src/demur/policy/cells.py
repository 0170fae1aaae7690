"""A rule's figures in many cells at once: for each true class, or with clustered rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from demur.core.arithmetic import Array
from demur.core.cells import compact
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.predictions import Categories, Predictions
from demur.decide.evidence import rates_by_cell
from demur.decide.shares import Share, Shares
from demur.policy.results import ClassFigures

NO_ROWS = "no such rows in this group"
# With more classes than this, a group keeps only the few that it does worst for.
_MOST_CLASSES, _WEAKEST = 10, 3


class CellFigures:
    """One figure in each of `size` cells, with intervals at the level 1 − `alpha`, if any."""

    def __init__(
        self, rows: Predictions, cell: Array, size: int, share: Share, alpha: float | None
    ) -> None:
        self._most, self._is_rate = share.most or 1.0, share.most is None
        among = np.broadcast_to(share.among, len(rows))
        self._rates = rates_by_cell(rows, cell, size, share.value / self._most, among)
        self._ends = None
        if alpha is not None:
            low = 1 - self._rates.opposite.upper_bounds(alpha / 2)
            self._ends = self._most * np.stack([low, self._rates.upper_bounds(alpha / 2)], axis=1)

    @property
    def highest(self) -> Array:
        """The most that each cell's figure could be."""
        return self._rates.value if self._ends is None else self._ends[:, 1]

    def __getitem__(self, cell: int) -> Estimate:
        hits = float(self._rates.wrong[cell])
        total = hits + float(self._rates.right[cell])
        ends = None if self._ends is None else tuple(self._ends[cell])
        figure = estimate(self._most * hits / total, ends) if total > 0 else undefined(NO_ROWS)
        return replace(figure, numerator=hits, denominator=total) if self._is_rate else figure


def class_figures(
    rows: Predictions, groups: Categories, shares: Mapping[str, Shares], alpha: float | None
) -> list[dict[str, ClassFigures]]:
    """For each group, the figures of each class that it has, at each stage of the `shares`."""
    found: list[dict[str, ClassFigures]] = [{} for _ in groups.names]
    inside, width = np.flatnonzero(~rows.is_outside), len(rows.classes)
    if not len(inside):
        return found
    own = rows.take(inside)
    keys, cell = compact(
        groups.codes[inside] * width + own.outcome.astype(np.intp), len(found) * width
    )

    def of(share: Share) -> CellFigures:
        taken = Share(share.value[inside], np.asarray(share.among)[inside], share.most)
        return CellFigures(own, cell, len(keys), taken, alpha)

    figures = {stage: {n: of(share) for n, share in each.items()} for stage, each in shares.items()}
    group, label = np.divmod(keys, width)
    kept = np.arange(len(keys))
    if width > _MOST_CLASSES and len(groups.names) > 1:
        order = np.lexsort((next(iter(figures["after"].values())).highest, group))
        kept = np.sort(order[kept - np.searchsorted(group, group) < _WEAKEST])
    counts = np.bincount(cell, own.counts)
    for at in kept.tolist():
        stages = {stage: {n: f[at] for n, f in each.items()} for stage, each in figures.items()}
        found[group[at]][rows.classes[label[at]]] = ClassFigures(count=round(counts[at]), **stages)
    return found
