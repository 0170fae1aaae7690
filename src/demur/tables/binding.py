"""Where each role's column is in one table, and how to read a batch's cells through it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import MISSING
from demur.core.predictions import Categories, Feature
from demur.tables import cells, labels, outputs
from demur.tables.cells import CellError, Numbers
from demur.tables.columns import (
    CLASS_ROLES,
    Columns,
    Filter,
    expand_patterns,
    find_class_columns,
    find_column,
)
from demur.tables.formats.header import match_pattern, name_key
from demur.tables.table import Batch, Table
from demur.words import quoted

_NAME_ROLES = ("label", "prediction", "id", "text", "validation")


class Binding:
    def __init__(
        self,
        table: Table,
        columns: Columns,
        decimal: str | None,
        exact: bool,
        features: Sequence[int] = (),
    ) -> None:
        self.table = table
        patterns = {r: n for r, n in columns.roles.items() if r in CLASS_ROLES and "*" in n}
        self.roles = {
            role: find_column(table, name, role)
            for role, name in columns.roles.items()
            if role not in patterns
        }
        self.by = {name: find_column(table, name, "by") for name in columns.by}
        own = {name_key(name) for name in columns.roles.values()}
        own |= {name_key(n) for n in table.names for p in patterns.values() if match_pattern(p, n)}
        searched = expand_patterns(table, "feature", columns.features, own)
        self.features = {name: find_column(table, name, "feature") for name in searched}
        if self.roles.get("label", -1) in (*self.features.values(), *features):
            raise DemurError("The --label cannot be a --feature: it would give the answer away.")
        self._where: dict[int, list[Filter]] = {}
        for condition in columns.where:
            position = find_column(table, condition.column, "where")
            self._where.setdefault(position, []).append(condition)
        self.conditions_met: set[Filter] = set()
        taken = {*self.roles.values(), *self.by.values(), *self._where, *self.features.values()}
        self.class_columns: dict[str, int] = {}
        for role, pattern in patterns.items():
            self.class_columns = find_class_columns(table, pattern, role, taken)

        numeric = [at for role, at in self.roles.items() if role not in _NAME_ROLES]
        numeric += [*self.class_columns.values(), *features]
        self.positions = sorted({*taken, *numeric})
        self._numeric = set(numeric)
        self._few_valued = taken - self._numeric - {self.roles.get("id"), self.roles.get("text")}
        style = cells.NumberStyle(decimal, is_stated=True)
        if decimal is None:
            sample = (cell for at in numeric[:20] for cell in table.sample(at))
            style = cells.NumberStyle(
                cells.decimal_mark(sample), doubts_points=table.hints_at_commas
            )
        self._numbers = outputs.NumberReader(style, exact)

    def batches(self, *, whole: bool = False) -> Iterator[Batch]:
        """With `whole`, every column of the table, as it is stored."""
        if whole:
            return self.table.batches(range(len(self.table.names)), numbers=self._numeric)
        return self.table.batches(self.positions, labels=self._few_valued, numbers=self._numeric)

    def matching(self, batch: Batch) -> Array | None:
        """Which rows `--where` keeps: any of a column's values, in all of its columns."""
        keep = None
        for position, conditions in self._where.items():
            found = self.names(batch, position)
            keys = np.array([labels.value_key(name or MISSING) for name in found.names], object)
            is_wanted = np.full(len(keys), all(each.excludes for each in conditions))
            for condition in sorted(conditions, key=lambda each: each.excludes):
                matches = keys == labels.value_key(condition.value or MISSING)
                is_wanted[matches] = not condition.excludes
                self.conditions_met.update([condition] * bool(matches.any()))
            keep = is_wanted[found.codes] if keep is None else keep & is_wanted[found.codes]
        return keep

    def names(self, batch: Batch, position: int) -> Categories:
        with self.blamed(batch, position):
            return cells.names(batch.columns[position])

    def feature(self, batch: Batch, position: int) -> Feature:
        found = self.names(batch, position)
        return cells.as_feature(found, self._numbers.style)

    def meanings(
        self, batch: Batch, role: str, meaning: Callable[[str], object], dtype: type
    ) -> Numbers:
        position = self.roles[role]
        with self.blamed(batch, position):
            return labels.translate(cells.names(batch.columns[position]), meaning, dtype)

    def numbers(self, batch: Batch, role: str, position: int | None = None) -> Numbers:
        position = self.roles[role] if position is None else position
        with self.blamed(batch, position):
            found = self._numbers.read(batch.columns[position], role)
        return replace(found, precision=self.table.precision(position) or found.precision)

    def matrix(self, batch: Batch, role: str) -> Numbers:
        """One column for each class, from several columns or from one of lists."""
        if self.class_columns:
            positions = self.class_columns.values()
            found = outputs.side_by_side([self.numbers(batch, role, at) for at in positions])
        else:
            found = self.numbers(batch, role)
        if found.values.ndim != 2:
            single = "--score" if role == "probs" else "--logit"
            raise DemurError(
                f"--{role} needs one column for each class, named by a pattern such as 'p_*' "
                f"(in quotes). For a single column, give {single}; for a single row, a list of one."
            )
        with self.blamed(batch, self.roles.get(role)):
            if role == "probs":
                return outputs.normalised(found)
            outputs.check_some_class_possible(found)
        return found

    @contextmanager
    def blamed(self, batch: Batch, position: int | None) -> Iterator[None]:
        """Turns a cell's fault into an error that says where the cell is."""
        try:
            yield
        except CellError as error:
            column = "" if position is None else f", column {quoted(self.table.names[position])}"
            place = f"{self.table.title}, {batch.place(error.row)}{column}"
            raise DemurError(f"In {place}: {error.problem}") from None
