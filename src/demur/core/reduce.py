"""Rows become a tally."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core import limits, losses, threads
from demur.core.arithmetic import Array, floats, fractions, full, like, totals_by
from demur.core.cells import Cells
from demur.core.grid import Grid
from demur.core.groups import combinations
from demur.core.predictions import Categories, Kind, Predictions
from demur.core.replicates import ClusterSizes, Replicates
from demur.core.tally import (
    Layout,
    Sums,
    band_grid,
    check_group_limits,
    check_strata,
    of_one_table,
    settle,
)
from demur.core.top_label import TopLabels

_PATIENCE = 7
# A proxy is kept as the nearest of these. It only guides a model that the labels then correct.
_PROXY_LEVELS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 1])
_PROXY_EDGES = (_PROXY_LEVELS[1:] + _PROXY_LEVELS[:-1]) / 2
_PROXIES = (*(f"{level:g}" for level in _PROXY_LEVELS), "")


def tally_batches(
    batches: Iterable[Predictions], layout_of: Callable[[Predictions], Layout]
) -> Sums | None:
    """The tally of all the batches, or None if they hold no rows."""
    labelled, unlabelled = _Merger(), _Merger()

    def reduced(job: tuple[Predictions, Sums | None]) -> Sums:
        return tally_batch(job[0], layout_of(job[0]), so_far=job[1])

    def parts(batch: Predictions) -> list[Predictions]:
        is_drawn = batch.label is not None and layout_of(batch).chance
        return [batch, replace(batch, label=None)] if is_drawn else [batch]

    jobs = (
        (_checked(part), (unlabelled if part.label is None else labelled).merged)
        for batch in batches
        if len(batch)
        for part in parts(batch)
    )
    for part in threads.mapped(reduced, jobs):
        (labelled if part.layout.labelled else unlabelled).add(part)
    return of_one_table(labelled.total(), unlabelled.total())


class _Merger:
    """Adds up tallies, merging once as much again has come in, so the work is near-linear."""

    def __init__(self) -> None:
        self.merged: Sums | None = None
        self._waiting: list[Sums] = []

    def add(self, part: Sums) -> None:
        if (merged := self.merged) is None:
            self.merged = part
            return
        self._waiting.append(part)
        # Where merging has saved nothing, it can wait much longer.
        patience = _PATIENCE if merged.layout.exact and _is_all_distinct(merged) else 1
        if sum(map(_size, self._waiting)) >= patience * _size(merged):
            self.total()

    def total(self) -> Sums | None:
        if self.merged and self._waiting:
            self.merged, self._waiting = self.merged.merged(self._waiting), []
        return self.merged


def tally_batch(batch: Predictions, layout: Layout, *, so_far: Sums | None = None) -> Sums:
    """The tally of one batch. It goes straight to the grid if the tally `so_far` is there."""
    if layout.chance and batch.label is not None:
        batch = by_inverse_chance(batch)
    if batch.kind is not Kind.CLASSES:
        score = fractions(batch.score) if layout.population else batch.score
        row_losses = {}
        if batch.label is not None and batch.kind is Kind.PROBABILITY:
            row_losses = _losses(score, batch.label, batch.values, is_logit=batch.is_logit)
        return _tally(batch, score, batch.label, row_losses, layout, so_far)

    top = TopLabels.of(batch)
    if layout.chance and batch.label is not None and batch.is_logit:
        # The label moves a confidence's last digit, and each row must meet its copy that has none.
        top = replace(top, confidence=TopLabels.of(replace(batch, label=None)).confidence)
    if layout.population and batch.is_logit:
        batch = replace(batch, given=fractions(batch.score), is_logit=False)
        top = replace(TopLabels.of(batch), log_loss=top.log_loss)
    tally = tally_top_labels(batch, top, layout, so_far)
    if batch.label is None:
        return tally
    is_on_grid = bool(so_far and so_far.class_cells and so_far.class_cells.on_grid)
    entries = _class_entries(batch, batch.score, batch.label, layout)
    return replace(tally, class_cells=settle(entries, layout, per_class=True, on_grid=is_on_grid))


def by_inverse_chance(rows: Predictions) -> Predictions:
    """Labelled rows, each weighted to stand for those that were not picked."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    return replace(rows, weight=weight / np.asarray(rows.extras.get("chance", 1.0)))


def tally_top_labels(
    batch: Predictions, top: TopLabels, layout: Layout, so_far: Sums | None = None
) -> Sums:
    """The tally of several classes, without the cells of each class."""
    if top.brier is None or top.log_loss is None:
        return _tally(batch, top.confidence, None, {}, layout, so_far)
    is_right = like(top.choice == batch.label, top.confidence)
    row_losses = {"brier": top.brier, "log_loss": top.log_loss}
    return _tally(batch, top.confidence, is_right, row_losses, layout, so_far)


def _tally(
    batch: Predictions,
    score: Array,
    label: Array | None,
    row_losses: dict[str, Array],
    layout: Layout,
    so_far: Sums | None,
) -> Sums:
    """The sums of one score and outcome for each row, by group."""
    groups, group = combinations(_strata(batch, layout), len(batch))
    check_strata(layout if layout.by else replace(layout, by=tuple(batch.groups)), groups)
    ideal_cells = None
    if layout.population and label is not None and batch.kind is Kind.PROBABILITY:
        ideal_losses = _losses(label, label, label)
        ideal_cells = _entries(batch, group, label, label, ideal_losses, layout).pooled()
    entries = _entries(batch, group, score, label, row_losses, layout)
    if layout.chance and label is not None and entries.squares is not None:
        unpicked = 1 - np.asarray(batch.extras.get("chance", 1.0))
        entries = replace(entries, label_noise=entries.squares * unpicked)
    if layout.clustered:
        keys = np.asarray(batch.extras["cluster"])
        sizes, grid = ClusterSizes.of(keys, batch.count), band_grid(layout, per_class=False)
        entries = _with_replicates(entries, keys, sizes, row_losses, grid)
    cells = settle(entries, layout, on_grid=bool(so_far and so_far.cells.on_grid))
    return Sums(layout, tuple(groups), cells, None, ideal_cells, batch.precision)


def _strata(batch: Predictions, layout: Layout) -> list[Categories]:
    """The columns whose names make a tally's groups."""
    roles = [f"segment {name}" for name in layout.segments] + ["time"] * bool(layout.period)
    columns: list[Any] = [*batch.groups.values(), *(batch.extras[role] for role in roles)]
    if layout.has_proxy:
        proxy = np.asarray(batch.extras["proxy"])
        level = np.searchsorted(_PROXY_EDGES, proxy, side="right")
        columns.append(Categories(np.where(np.isnan(proxy), len(_PROXIES) - 1, level), _PROXIES))
    return columns


def _with_replicates(
    entries: Cells, keys: Array, sizes: ClusterSizes, row_losses: dict[str, Array], grid: Grid
) -> Cells:
    """Entries of one row each, with their sums by replicate too."""
    mass, weight = entries.mass, entries.mass[0] + entries.mass[1]
    sums = {name: weight * np.where(np.isinf(v), 0, v) for name, v in row_losses.items()}
    rows = Replicates(entries.group, keys, entries.score, mass, mass * entries.score, sums, sizes)
    return replace(entries, replicates=rows.pooled(grid.place(floats(entries.score))))


def _checked(batch: Predictions) -> Predictions:
    """The batch, unless a group column looks like an id: that is refused before more is read."""
    for name, column in batch.groups.items():
        if len(column.names) > limits.GROUPS_PER_COLUMN:
            check_group_limits([name], [(used,) for used in column.without_unused().names])
    return batch


def _is_all_distinct(tally: Sums) -> bool:
    return bool(len(tally.cells) > 0.99 * tally.cells.totals["rows"].sum())


def _size(tally: Sums) -> int:
    sheets = [cells for cells in (tally.cells, tally.class_cells) if cells]
    own = [cells.replicates for cells in sheets if cells.replicates]
    return sum(map(len, sheets)) + sum(len(each) + len(each.sizes.keys) for each in own)


def _losses(
    score: Array, label: Array, values: Array, *, is_logit: bool = False
) -> dict[str, Array]:
    """Each row's Brier score and log loss."""
    return {
        "brier": losses.brier(score, label),
        "log_loss": losses.log_loss(values, label, is_logit=is_logit),
    }


def _class_entries(batch: Predictions, score: Array, label: Array, layout: Layout) -> Cells:
    """Each row once for every class, with that class against the rest."""
    size, width = score.shape
    row = np.repeat(np.arange(size), width)
    column = np.tile(np.arange(width), size)
    flat = score.ravel()
    outcome = like(label[row] == column, score)
    repeated = replace(
        batch,
        weight=None if batch.weight is None else batch.weight[row],
        count=None if batch.count is None else batch.count[row],
    )
    row_losses = {"brier": losses.brier(flat, outcome)}
    entries = _entries(repeated, column, flat, outcome, row_losses, layout)
    if not layout.clustered:
        return entries
    keys, grid = np.asarray(batch.extras["cluster"]), band_grid(layout, per_class=True)
    sizes = ClusterSizes.of(keys, batch.count)
    return _with_replicates(entries, keys[row], sizes, row_losses, grid)


def _entries(
    batch: Predictions,
    group: Array,
    score: Array,
    label: Array | None,
    row_losses: dict[str, Array],
    layout: Layout,
) -> Cells:
    """One entry per row, not pooled. Rows without labels are kept as negatives."""
    size = int(group.max()) + 1
    mass = _times(batch.weight, batch.count)
    square = None
    if batch.weight is not None and not layout.population:
        square = _times(batch.weight, mass)
    outcome = full(len(score), 0, score) if label is None else label
    sides = np.stack([1 - outcome, outcome])

    def rows_in(chosen: Array | slice) -> Array:
        count = None if batch.count is None else floats(batch.count[chosen])
        return floats(np.bincount(group[chosen], weights=count, minlength=size))

    totals = {"rows": rows_in(slice(None))}
    if row_losses:
        totals["certain"] = rows_in(np.flatnonzero((score == 0) | (score == 1)))
    for name, loss in row_losses.items():
        if name == "log_loss":
            certain_and_wrong = np.flatnonzero(np.isinf(loss))
            totals["certain_and_wrong"] = rows_in(certain_and_wrong)
            if len(certain_and_wrong):
                loss = np.where(np.isinf(loss), 0, loss)
        for prefix, weight in (("", mass), ("squares.", square)):
            if prefix and weight is None:
                continue
            weighted = loss if weight is None else loss * like(weight, loss)
            totals[f"{prefix}{name}"] = totals_by(group, weighted, size)
            if not layout.population:
                totals[f"{prefix}{name}.squared"] = totals_by(group, weighted * loss, size)

    return Cells(
        group=group,
        score=score,
        mass=sides if mass is None else sides * mass,
        totals=totals,
        squares=None if square is None else sides * square,
        heaviest=None if square is None else batch.weight,
    )


def _times(first: Array | None, second: Array | None) -> Array | None:
    """The product, where None stands for 1."""
    if first is None or second is None:
        return second if first is None else first
    product: Array = first * second
    return product
