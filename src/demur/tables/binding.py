"""Where each role's column is in one table, and how to read a batch's cells through it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from demur.core.errors import DemurError
from demur.core.groups import MISSING
from demur.core.predictions import Categories, Feature
from demur.tables import cells, labels, outputs
from demur.tables.cells import CellError, Numbers
from demur.tables.columns import Filter, expand_patterns, find_class_columns, find_column
from demur.tables.formats.header import match_pattern, name_key
from demur.tables.parsers import Key, Name, Names, Number
from demur.tables.request import Request
from demur.tables.roles import CLASS_ROLES, ROLES
from demur.tables.table import Batch, Table, Wanted
from demur.words import quoted


class Binding:
    """A request's columns as positions in one table. An error says where its cell is."""

    def __init__(self, table: Table, request: Request) -> None:
        columns, decimal = request.columns, request.options.decimal
        self.table, self._output, self._exact = table, columns.output, request.population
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
        self.matrices = {
            role: _positions(table, role, names) for role, names in columns.matrices.items()
        }
        in_matrices = [at for positions in self.matrices.values() for at in positions]
        if self.roles.get("label", -1) in (*self.features.values(), *in_matrices):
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

        parsers = [(at, ROLES[role].parser) for role, at in self.roles.items()]
        numeric = [at for at, parser in parsers if not isinstance(parser, Name)]
        numeric += [*self.class_columns.values(), *in_matrices]
        distinct = {at for at, parser in parsers if isinstance(parser, Name) and not parser.repeats}
        self.positions = sorted({*taken, *numeric})
        self._numeric = set(numeric)
        self._few_valued = taken - self._numeric - distinct
        self._style = cells.NumberStyle(decimal, is_stated=True)
        if decimal is None:
            sample = (cell for at in numeric[:20] for cell in table.sample(at))
            mark = cells.decimal_mark(sample)
            self._style = cells.NumberStyle(mark, doubts_points=table.hints_at_commas)

    def batches(self, *, whole: bool = False) -> Iterator[Batch]:
        """The bound columns, or with `whole` every column of the table as it is stored."""
        if whole:
            return self.table.batches(Wanted(range(len(self.table.names)), numbers=self._numeric))
        return self.table.batches(Wanted(self.positions, self._few_valued, self._numeric))

    def selected(self, batch: Batch) -> Batch:
        """The rows that `--where` keeps: any of a column's values, in all of its columns."""
        keep = None
        for position, conditions in self._where.items():
            found = self.names(batch, position)
            keys = np.array([labels.value_key(name or MISSING) for name in found.names], object)
            is_wanted = np.full(len(keys), all(each.excludes for each in conditions))
            for condition in sorted(conditions, key=lambda each: each.excludes):
                matches = keys == labels.value_key(condition.value or MISSING)
                is_wanted[matches] = not condition.excludes
                if matches.any():
                    self.conditions_met.add(condition)
            keep = is_wanted[found.codes] if keep is None else keep & is_wanted[found.codes]
        return batch if keep is None or keep.all() else batch.filtered(keep)

    def names(self, batch: Batch, position: int) -> Categories:
        with self.blamed(batch, position):
            return cells.names(batch.columns[position])

    def feature(self, batch: Batch, position: int) -> Feature:
        return cells.as_feature(self.names(batch, position), self._style)

    def meanings(
        self, batch: Batch, role: str, meaning: Callable[[str], object], dtype: type
    ) -> Numbers:
        """What the `meaning` makes of each name in a role's column."""
        position = self.roles[role]
        with self.blamed(batch, position):
            return labels.translate(cells.names(batch.columns[position]), meaning, dtype)

    def read(self, batch: Batch, role: str) -> Numbers | Names:
        """A role's column, through the parser that the role declares."""
        position, parser = self.roles[role], ROLES[role].parser
        if isinstance(parser, Name):
            with self.blamed(batch, position):
                read = parser.hashed if isinstance(parser, Key) else parser.read
                return read(batch.columns[position])
        return self.numbers(batch, role if parser else str(self._output), position)

    def numbers(
        self, batch: Batch, role: str, at: int | None = None, parser: Number | None = None
    ) -> Numbers:
        """A role's numbers: from its own column and by its own parser, unless others are given."""
        at, chosen = self.roles[role] if at is None else at, parser or ROLES[role].parser
        assert isinstance(chosen, Number)
        with self.blamed(batch, at):
            found = chosen.read(batch.columns[at], role, self._style, self._exact)
        return replace(found, precision=self.table.precision(at) or found.precision)

    def class_matrix(self, batch: Batch, role: str, *, is_logit: bool) -> Numbers:
        """One column for each class, from several columns or from one of lists."""
        if self.class_columns:
            positions = self.class_columns.values()
            found = outputs.side_by_side([self.numbers(batch, role, at) for at in positions])
        else:
            found = self.numbers(batch, role)
        if found.values.ndim != 2:
            single = "--logit" if is_logit else "--score"
            raise DemurError(
                f"--{role} needs one column for each class, named by a pattern such as 'p_*' "
                f"(in quotes). For a single column, give {single}; for a single row, a list of one."
            )
        with self.blamed(batch, self.roles.get(role)):
            return outputs.with_possible_class(found) if is_logit else outputs.normalised(found)

    @contextmanager
    def blamed(self, batch: Batch, position: int | None) -> Iterator[None]:
        """Turns a cell's fault into an error that says where the cell is."""
        try:
            yield
        except CellError as error:
            column = "" if position is None else f", column {quoted(self.table.names[position])}"
            place = f"{self.table.title}, {batch.place(error.row)}{column}"
            raise DemurError(f"In {place}: {error.problem}") from None


def _positions(table: Table, role: str, names: Sequence[str]) -> list[int]:
    """As `find_column` for each name, but quick for thousands of them."""
    places = {name: at for at, name in enumerate(table.names)}
    is_plain = len(places) == len(table.names)
    return [places[n] if is_plain and n in places else find_column(table, n, role) for n in names]
