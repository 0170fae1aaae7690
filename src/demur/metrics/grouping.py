"""From the names that a tally holds to the groups that an audit shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demur import words
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import group_order, usual_spellings
from demur.core.tally import Sums

# A sample with more groups than this, nearly all of one row, was grouped by an id.
_FEW_GROUPS = 100


@dataclass(frozen=True)
class Grouping:
    """Slices of a tally: its group g lies in the slice called `names[slice_of_group[g]]`."""

    columns: tuple[str, ...]
    names: Sequence[tuple[str, ...]]
    slice_of_group: Array
    notes: tuple[str, ...] = ()


def groupings(tally: Sums, *, keep_case: bool) -> list[Grouping]:
    """A grouping for each `by` column, then their intersection if there are several."""
    found = [_by_column(tally, place, keep_case) for place in range(len(tally.layout.by))]
    if len(found) < 2:
        return found
    places = np.stack([grouping.slice_of_group for grouping in found], axis=1)
    distinct, slice_of_group = np.unique(places, axis=0, return_inverse=True)
    names = [
        tuple(grouping.names[place][0] for grouping, place in zip(found, row, strict=True))
        for row in distinct
    ]
    return [*found, Grouping(tally.layout.by, names, slice_of_group.ravel())]


def intersection_title(names: tuple[str, ...]) -> str:
    """One text for an intersection. Names that hold the joiner are quoted, to stay distinct."""
    if len(names) == 1:
        return names[0]
    return " & ".join(repr(name) if {"&", "'", '"'} & set(name) else name for name in names)


def _by_column(tally: Sums, place: int, keep_case: bool) -> Grouping:
    """The groups of one column, each under its commonest spelling."""
    column = tally.layout.by[place]
    typed = [group[place] for group in tally.groups]
    rows = tally.cells.totals["rows"]
    shown = usual_spellings(zip(typed, rows, strict=True), keep_case=keep_case)
    names = sorted(set(shown.values()), key=group_order)
    number = {name: index for index, name in enumerate(names)}
    slice_of_group = np.array([number[shown[name]] for name in typed])
    _refuse_ids(column, np.bincount(slice_of_group, rows).astype(int).tolist(), tally)

    spellings = defaultdict(list)
    for name in sorted(shown):
        spellings[shown[name]].append(name)
    merged = [used for used in spellings.values() if len(used) > 1]
    notes: tuple[str, ...] = ()
    if merged:
        more = f", and likewise {words.counted(len(merged) - 1, 'other')}" if merged[1:] else ""
        notes = (
            f"In {words.quoted(column)}, {words.listed(merged[0])} count as one group{more}. "
            "--keep-case keeps them apart.",
        )
    return Grouping((column,), [(name,) for name in names], slice_of_group, notes)


def _refuse_ids(column: str, sizes: list[int], tally: Sums) -> None:
    """Refuses a column whose groups nearly all have one row."""
    alone = sizes.count(1)
    if not tally.layout.population and len(sizes) > _FEW_GROUPS and alone > 0.9 * sum(sizes):
        raise DemurError(
            f"--by {words.quoted(column)} has {len(sizes):,} different values in "
            f"{sum(sizes):,} rows, so it looks like an id or a measurement. Group by a column "
            "with fewer values, or put this one into bands first."
        )
