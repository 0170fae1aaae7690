"""Rows become a tally."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from demur.core import losses
from demur.core.arithmetic import Array, floats, fractions, full, like, totals_by
from demur.core.cells import Cells
from demur.core.groups import combinations
from demur.core.predictions import Kind, Predictions
from demur.core.tally import (
    Layout,
    Tally,
    check_group_limits,
    settle,
)


def tally_batches(
    batches: Iterable[Predictions], layout_of: Callable[[Predictions], Layout]
) -> Tally | None:
    """The tally of all the batches, or None if they hold no rows."""
    merged: Tally | None = None
    waiting: list[Tally] = []
    for batch in batches:
        if not len(batch):
            continue
        part = tally_batch(batch, layout_of(batch), so_far=merged)
        if merged is None:
            merged = part
            continue
        waiting.append(part)
        # Merging only once as much again has come in keeps the total work near-linear.
        if sum(map(_size, waiting)) >= _size(merged):
            merged, waiting = merged.merged(waiting), []
    return merged.merged(waiting) if merged and waiting else merged


def tally_batch(
    batch: Predictions, layout: Layout, *, so_far: Tally | None = None, per_class: bool = True
) -> Tally:
    """The tally of one batch. It goes straight to the grid if the tally `so_far` is there."""
    groups, group = combinations(batch.groups.values(), len(batch))
    check_group_limits(list(batch.groups), groups)
    score = fractions(batch.score) if layout.population else batch.score
    label = batch.label
    class_cells = ideal_cells = None

    row_losses = {}
    if label is not None and batch.kind in (Kind.PROBABILITY, Kind.CLASSES):
        row_losses = _losses(score, label, batch.values, is_logit=batch.is_logit)
    if batch.kind is Kind.CLASSES:
        top = score.argmax(axis=1)
        if label is not None and per_class:
            class_cells = settle(
                _class_entries(batch, score, label, layout),
                layout,
                per_class=True,
                on_grid=bool(so_far and so_far.class_cells and so_far.class_cells.on_grid),
            )
        label = None if label is None else like(top == label, score)
        score = score[np.arange(len(top)), top]
    if layout.population and label is not None and batch.kind is Kind.PROBABILITY:
        ideal_losses = _losses(label, label, label)
        ideal_cells = _entries(batch, group, label, label, ideal_losses, layout).pooled()

    entries = _entries(batch, group, score, label, row_losses, layout)
    cells = settle(entries, layout, on_grid=bool(so_far and so_far.cells.on_grid))
    return Tally(layout, tuple(groups), cells, class_cells, ideal_cells, batch.precision)


def _size(tally: Tally) -> int:
    return len(tally.cells) + len(tally.class_cells or ())


def _losses(
    score: Array, label: Array, values: Array, *, is_logit: bool = False
) -> dict[str, Array]:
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
    return _entries(repeated, column, flat, outcome, row_losses, layout)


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
            loss[certain_and_wrong] = 0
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
    )


def _times(first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return second if first is None else first
    product: Array = first * second
    return product
