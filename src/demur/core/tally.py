"""The mergeable summary of any number of rows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from itertools import compress
from typing import Literal, Self

import numpy as np

from demur.core import limits
from demur.core.cells import Cells, joined
from demur.core.errors import DemurError
from demur.core.grid import PRECISIONS, Grid
from demur.core.groups import MISSING
from demur.core.label_shares import LabelShare, check_alike
from demur.core.predictions import Kind
from demur.core.rows import Rows as Rows
from demur.words import folded, listed, quoted, setting

# Merging never lowers the number of distinct pairs of group and score, so whether this budget
# is passed depends on the data alone, not on row order or batch size.
EXACT_CELLS = 1_000_000
_GRID_BITS = 10
# Coarser, because there is one set of cells for every class.
_CLASS_GRID_BITS = 6
# Far coarser again, because there is one set of bands for every replicate.
_BAND_BITS, _RATING_BAND_BITS, _CLASS_BAND_BITS = 3, 5, 1


@dataclass(frozen=True)
class Cutpoints:
    """The scores at which a figure changes sides, and so where the grid must split."""

    threshold: Fraction = Fraction(1, 2)
    reject_cost: Fraction | None = None
    bins: int = 15

    @property
    def bin_edges(self) -> tuple[Fraction, ...]:
        return tuple(Fraction(step, self.bins) for step in range(self.bins + 1))

    @property
    def scores(self) -> tuple[Fraction, ...]:
        costs = () if self.reject_cost is None else (self.reject_cost, 1 - self.reject_cost)
        return tuple(sorted({self.threshold, *costs, *self.bin_edges}))


# The name that older pickles use.
Marks = Cutpoints


class HasCutpoints:
    """Opens older pickles, which keep the cutpoints as `marks`."""

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"cutpoints" if k == "marks" else k: v for k, v in state.items()})


@dataclass(frozen=True)
class Layout(HasCutpoints):
    """What a tally's sums mean. Tallies merge only where this agrees."""

    kind: Kind
    population: bool
    labelled: bool
    weighted: bool
    by: tuple[str, ...]
    classes: tuple[str, ...]
    positive: str | None
    cutpoints: Cutpoints
    exact: bool
    clustered: bool = False
    chance: Literal["given", "uniform"] | None = None
    has_proxy: bool = False
    segments: tuple[str, ...] = ()
    period: str | None = None
    bands: tuple[str, ...] = ()

    @property
    def period_place(self) -> int:
        """Where a group's period is. Its names are those of `by`, then of the `segments`, then
        its period and its proxy's value, if there are such."""
        return len(self.by) + len(self.segments)

    @property
    def width(self) -> int:
        """The number of names that a group has."""
        return self.period_place + (self.period is not None) + self.has_proxy


@dataclass(frozen=True, eq=False, repr=False)
class Sums:
    """A tally's content: sums per group and score.

    `groups` lists the combinations of names, as `Layout` orders them, that `cells` numbers. With
    several classes, `cells` is about the top label and `class_cells` has one group per class. In a
    population, `ideal_cells` is the tally of the label used as its own score. `unlabelled` has the
    rows that were left out only for a missing label, and `lost_unlabelled` counts those of which a
    version 1 file kept nothing. Where rows were labelled by `chance`, `unlabelled` has every row
    without its label, and `cells` weighs each labelled row by the inverse of its chance. A
    tally that `awaits_labels` has its rows in `cells` until it is merged with a labelled one.
    """

    layout: Layout
    groups: tuple[tuple[str, ...], ...]
    cells: Cells
    class_cells: Cells | None = None
    ideal_cells: Cells | None = None
    precision: str = "float64"
    rows: Rows = field(default_factory=Rows)
    columns: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    unlabelled: "Sums | None" = None
    lost_unlabelled: int = 0

    @property
    def on_grid(self) -> bool:
        own = any(cells.on_grid for cells in (self.cells, self.class_cells) if cells)
        return own or (self.unlabelled is not None and self.unlabelled.on_grid)

    def at(self, cutpoints: Cutpoints) -> Self:
        """The same sums under other cutpoints."""
        layout = replace(self.layout, cutpoints=cutpoints)
        return replace(
            self, layout=layout, unlabelled=self.unlabelled and self.unlabelled.at(cutpoints)
        )

    def with_every_row(self) -> "Sums":
        """The sums of the labelled and the unlabelled rows, with having a label as the outcome."""
        if self.unlabelled is None:
            return self
        if self.layout.chance:
            return replace(self.unlabelled, columns=self.columns)
        labelled = replace(self.unlabelled, groups=self.groups, cells=self.cells.as_positives())
        return replace(labelled.merged([self.unlabelled]), columns=self.columns)

    def of_groups(self, keeps: Callable[[tuple[str, ...]], bool]) -> "Sums | None":
        """The sums of some groups, or None if there are none. The classes' cells stay whole."""
        is_kept = np.array([keeps(group) for group in self.groups])
        if not is_kept.any():
            return None
        return replace(
            self,
            groups=tuple(compress(self.groups, is_kept)),
            cells=self.cells.of_groups(is_kept),
            unlabelled=self.unlabelled and self.unlabelled.of_groups(keeps),
        )

    def group_names(self) -> dict[str, list[str]]:
        """The names that occur in each `by` column."""
        return {
            column: sorted({group[place] or MISSING for group in self.groups})
            for place, column in enumerate(self.layout.by)
        }

    def __add__(self, other: "Sums") -> Self:
        return self.merged([other]) if isinstance(other, Sums) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """Lets `sum(tallies)` start from 0."""
        return self if other == 0 else NotImplemented

    def merged(self, others: Sequence["Sums"]) -> Self:
        """The sums of these rows and the others', whose layouts must agree."""
        parts: list[Sums] = [self, *others]
        for other in others:
            _check_mergeable(_as_asked(self), _as_asked(other))
        if self.layout.chance == "uniform" and all(p.rows.labelled is not None for p in parts):
            check_alike({f"tally {at}": _label_share(p) for at, p in enumerate(parts, 1)})
        if any(map(awaits_labels, parts)) and any(part.layout.labelled for part in parts):
            return type(self)(**vars(_with_awaiting(parts)))
        _check_precisions({part.precision for part in parts})
        groups = tuple(sorted({group for part in parts for group in part.groups}))
        check_strata(self.layout, groups)
        number = {group: index for index, group in enumerate(groups)}

        def aligned(cells: Cells, part: Sums) -> Cells:
            return cells.regrouped(
                np.array([number[g] for g in part.groups], np.int32), len(groups)
            )

        per_class = [part.class_cells for part in parts if part.class_cells is not None]
        ideal = [aligned(p.ideal_cells, p) for p in parts if p.ideal_cells is not None]
        unlabelled = [part.unlabelled for part in parts if part.unlabelled is not None]
        return replace(
            self,
            lost_unlabelled=sum(part.lost_unlabelled for part in parts),
            unlabelled=unlabelled[0].merged(unlabelled[1:]) if unlabelled else None,
            groups=groups,
            cells=settle(joined([aligned(part.cells, part) for part in parts]), self.layout),
            class_cells=settle(joined(per_class), self.layout, per_class=True)
            if per_class
            else None,
            ideal_cells=joined(ideal).pooled() if ideal else None,
            precision=min((part.precision for part in parts), key=PRECISIONS.index),
            rows=sum((part.rows for part in others), self.rows),
            notes=_merged_notes(parts),
        )


def awaits_labels(sums: Sums) -> bool:
    """Whether its rows were read with a label column that is still blank."""
    return not sums.layout.labelled and "label" in sums.columns


def _as_asked(sums: Sums) -> Layout:
    return replace(sums.layout, labelled=True) if awaits_labels(sums) else sums.layout


def _with_awaiting(parts: Sequence[Sums]) -> Sums:
    """The labelled tallies merged, with the rows of the others among their unlabelled ones."""
    first, *labelled = (part for part in parts if part.layout.labelled)
    whole = first.merged(labelled)
    rest = [replace(p, rows=Rows(), columns={}, notes=()) for p in parts if not p.layout.labelled]
    rest += [whole.unlabelled] if whole.unlabelled else []
    _check_precisions({part.precision for part in parts})
    return replace(
        whole,
        unlabelled=rest[0].merged(rest[1:]),
        precision=min((part.precision for part in parts), key=PRECISIONS.index),
        rows=sum((part.rows for part in parts), Rows()),
        notes=_merged_notes(parts),
    )


def _merged_notes(parts: Sequence[Sums]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*(n for p in parts for n in p.notes), *_mixed_columns(parts)]))


def _label_share(sums: Sums) -> LabelShare:
    """The rows and labels of a tally that has chances."""

    def by_period(own: Sums) -> Counter[str]:
        found: Counter[str] = Counter()
        for group, size in zip(own.groups, own.cells.totals["rows"].tolist(), strict=True):
            found[group[own.layout.period_place] if own.layout.period else ""] += round(size)
        return found

    labels = by_period(sums) if sums.layout.labelled else Counter()
    return LabelShare(by_period(sums.unlabelled or sums), labels)


def of_one_table(first: Sums | None, second: Sums | None) -> Sums | None:
    """The sums of two parts of a table. Either may have no rows, or only rows that lack a label."""
    if first is None or second is None:
        return first or second
    if first.layout.labelled == second.layout.labelled:
        return first + second
    labelled, rest = (first, second) if first.layout.labelled else (second, first)
    return replace(labelled, unlabelled=of_one_table(labelled.unlabelled, rest))


def settle(
    cells: Cells, layout: Layout, *, per_class: bool = False, on_grid: bool = False
) -> Cells:
    """The cells pooled, and moved to the grid once they are too many.

    `on_grid` skips the sort, for a caller who knows that the budget is already passed.
    """
    if not (on_grid or cells.on_grid):
        cells = cells.pooled()
        if layout.exact or layout.population or len(cells) <= EXACT_CELLS:
            return cells
    bits = _CLASS_GRID_BITS if per_class else _GRID_BITS
    return cells.pooled(_grid(layout.cutpoints.scores, bits, layout.kind is not Kind.RATING))


def band_grid(layout: Layout, *, per_class: bool) -> Grid:
    """The bands of scores that replicates keep their sums in."""
    is_rating = layout.kind is Kind.RATING
    bits = _CLASS_BAND_BITS if per_class else _RATING_BAND_BITS if is_rating else _BAND_BITS
    return _grid(layout.cutpoints.scores, bits, not is_rating)


def check_strata(layout: Layout, groups: Sequence[tuple[str, ...]]) -> None:
    """Refuses more groups, segments or periods, or combinations of them, than the limits allow."""
    size = len(layout.by)
    check_group_limits(layout.by, groups if layout.width == size else [*{g[:size] for g in groups}])
    fixes = {f"--segment {quoted(name)}": "Give --bands for it" for name in layout.segments}
    if layout.period:
        fixes["--time"] = "Give a longer --period, or choose dates with --where"
    for place, (flag, fix) in enumerate(fixes.items(), size):
        if len({group[place] for group in groups}) > limits.GROUPS_PER_COLUMN:
            raise DemurError(f"{flag} makes more than {limits.GROUPS_PER_COLUMN:,} slices. {fix}.")
    if len(groups) > limits.STRATA:
        raise DemurError(
            f"The groups, segments, periods and proxy values combine in over {limits.STRATA:,} "
            "ways. Audit fewer of them at a time."
        )


def check_group_limits(by: Sequence[str], groups: Sequence[tuple[str, ...]]) -> None:
    """Refuses more groups, or more intersections, than the limits allow."""
    for place, column in enumerate(by):
        if len({group[place] for group in groups}) > limits.GROUPS_PER_COLUMN:
            raise DemurError(
                f"--by {quoted(column)} has more than {limits.GROUPS_PER_COLUMN:,} different "
                "values, so it looks like an id or a measurement. Group by a column with fewer "
                "values, or put this one into bands first, with --bands COL=25,45,65."
            )
    if len(groups) > limits.INTERSECTIONS:
        raise DemurError(
            f"The --by columns {listed(by)} combine into more than {limits.INTERSECTIONS:,} "
            "intersections. Audit them one at a time, or merge small groups first; either can "
            "hide an intersection that fails."
        )


_grid = lru_cache(maxsize=8)(Grid)


def _mixed_columns(parts: Sequence[Sums]) -> list[str]:
    """A note for each role that the parts took from different columns.

    A column may have been renamed between days, but it may also be another model's.
    """
    roles = dict.fromkeys(role for part in parts for role in part.columns if role != "positive")
    names = {role: sorted({p.columns[role] for p in parts if role in p.columns}) for role in roles}
    return [
        f"The merged tallies took --{role} from different columns: {listed(found)}."
        for role, found in names.items()
        if len(set(map(folded, found))) > 1
    ]


def _check_precisions(precisions: set[str]) -> None:
    """Refuses 16-bit scores beside others: their copy of the threshold would move decisions."""
    if len(precisions) > 1 and precisions & {"float16", "bfloat16"}:
        raise DemurError(
            f"These scores are stored as {' and '.join(sorted(precisions))}, which tie with a "
            "threshold at different values. Convert them all to one type."
        )


def _check_mergeable(first: Layout, second: Layout) -> None:
    ours, theirs = _described(first), _described(second)
    for name in ours:
        if ours[name] != theirs[name]:
            shown = [_shown(value) for value in (ours[name], theirs[name])]
            raise DemurError(
                f"These tallies cannot be merged: they differ in {name} ({shown[0]} against "
                f"{shown[1]}). Tally both with the same options."
            )


def _described(layout: Layout) -> dict[str, object]:
    """What must agree between tallies, by the flag that sets it."""
    return {
        "the kind of prediction": layout.kind.value,
        "--population": layout.population,
        "--label": layout.labelled,
        "--weight": layout.weighted,
        "--by": layout.by,
        "their classes": layout.classes,
        "--positive": layout.positive,
        "--threshold": layout.cutpoints.threshold,
        "--reject-cost": layout.cutpoints.reject_cost,
        "--bins": layout.cutpoints.bins,
        "--exact": layout.exact,
        "--cluster": layout.clustered,
        "--chance": layout.chance,
        "--proxy": layout.has_proxy,
        "--segment": layout.segments,
        "--period": layout.period,
        "--bands": layout.bands,
    }


def _shown(value: object) -> str:
    if value is None or isinstance(value, bool) or value == ():
        return "given" if value else "not given"
    if isinstance(value, tuple):
        return listed(value)
    return setting(value) if isinstance(value, Fraction) else quoted(value)
