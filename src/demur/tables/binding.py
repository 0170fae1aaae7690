"""Where each role's column is in one table, and how to read a batch's cells through it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.predictions import Categories, Feature
from demur.core.reasons import TRAINED
from demur.tables import cells, keys, labels, nested, outputs, picks
from demur.tables.cells import CellError, Numbers
from demur.tables.columns import (
    AND,
    expand_patterns,
    find_class_columns,
    find_column,
    has_column,
    is_several,
    left_out_note,
    named_class_columns,
)
from demur.tables.date_guesses import doubt_of
from demur.tables.dates import Dates, read_dates
from demur.tables.filters import Comparison, Filter, matching
from demur.tables.formats.frames import TITLE
from demur.tables.formats.header import match_pattern, name_key
from demur.tables.parsers import Key, Name, Names, Number
from demur.tables.request import OWN_PROXY, Request
from demur.tables.roles import CLASS_ROLES, ROLES
from demur.tables.table import Batch, Table, Wanted, without_views
from demur.tables.totals import without_totals
from demur.tables.wrapped import as_lists, is_text
from demur.words import quoted

_FIRST_CELLS = 20


class Binding:
    """A request's columns as positions in one table. An error says where its cell is."""

    def __init__(self, table: Table, request: Request) -> None:
        columns, decimal = request.columns, request.options.decimal
        self.table, self._output, self._exact = table, columns.output, request.population
        self._strict, self._date_order = request.strict, columns.date_order
        per_class = (*CLASS_ROLES, "baseline") if self._output in CLASS_ROLES else ()
        patterns = {
            r: n for r, n in columns.roles.items() if r in per_class and is_several(table, n)
        }
        self.roles = {
            role: find_column(table, name, role)
            for role, name in columns.roles.items()
            if role not in patterns
        }
        if self.roles.get("proxy", -1) == self.roles.get("label"):
            raise DemurError(OWN_PROXY)
        self.key = None if columns.key is None else find_column(table, columns.key, "id")
        self.segments = {name: find_column(table, name, "segment") for name in columns.segments}
        self.by = {name: find_column(table, name, "by") for name in columns.by}
        own = {name_key(name) for name in columns.roles.values()}
        own |= {name_key(name) for each in patterns.values() for name in each.split(AND)}
        starred = [each for each in patterns.values() if "*" in each]
        own |= {name_key(n) for n in table.names for p in starred if match_pattern(p, n)}
        searched = expand_patterns(table, "feature", columns.features, own)
        self.features = {name: find_column(table, name, "feature") for name in searched}
        self.matrices = {
            role: _positions(table, role, names) for role, names in columns.matrices.items()
        }
        in_matrices = [at for positions in self.matrices.values() for at in positions]
        if self.roles.get("label", -1) in (*self.features.values(), *in_matrices):
            raise DemurError("The --label cannot be a --feature: it would give the answer away.")
        self._bands = {find_column(table, each.column, "bands"): each for each in columns.bands}
        self._where: dict[int, list[Filter]] = {}
        self._comparisons: list[tuple[int, Comparison]] = []
        for condition in columns.where:
            if table.is_supplement and not has_column(table, condition.column):
                continue
            at = find_column(table, condition.column, "where")
            if condition.compares:
                is_time = at == self.roles.get("time")
                comparison = Comparison(condition, columns.date_order, is_time=is_time)
                self._comparisons.append((at, comparison))
            else:
                self._where.setdefault(at, []).append(condition)
        # The conditions whose value some row has, and the comparisons that some row fails.
        self.conditions_met: set[Filter] = set()
        self.guessed_dates: dict[str, set[str]] = defaultdict(set)
        compared = {at for at, _ in self._comparisons}
        taken = {*self.roles.values(), *self.by.values(), *self.segments.values()}
        taken |= {*self._where, *compared, *self.features.values()}
        is_export = picks.is_export(columns, table) and has_column(table, picks.QUERY)
        self.queried = find_column(table, picks.QUERY, "chance") if is_export else None
        is_judged = "label" in self.roles and self._output and has_column(table, TRAINED)
        self.trained = find_column(table, TRAINED, "where") if is_judged else None
        taken |= {at for at in (self.key, self.queried, self.trained) if at is not None}
        self.class_columns: dict[str, dict[str, int]] = {}
        # The classes that the last batch's cells named, for a role whose cells are records.
        self.cell_classes: dict[str, list[str]] = {}
        self._unproven = {role for role, name in patterns.items() if AND not in name}
        in_classes: list[int] = []
        rows = [at for at, name in enumerate(table.names) if name == picks.ROW]
        # The longer pattern goes first, as 'p_*' also fits the columns of 'p_old_*'.
        for role in sorted(patterns, key=lambda role: -len(patterns[role])):
            if AND in patterns[role]:
                found = named_class_columns(table, patterns[role], role, columns.classes)
            else:
                found = find_class_columns(
                    table, patterns[role], role, {*taken, *in_classes, *rows}
                )
            self.class_columns[role] = found
            in_classes += found.values()

        parsers = [(at, ROLES[role].parser) for role, at in self.roles.items()]
        numeric = [at for at, parser in parsers if not isinstance(parser, Name)]
        numeric += [*in_classes, *in_matrices, *self._bands]
        numeric += [at for at, comparison in self._comparisons if comparison.is_numeric]
        distinct = {at for at, parser in parsers if isinstance(parser, Name) and not parser.repeats}
        # A table of counts may name its totals in a first column that no flag reads.
        self._has_totals = "count" in self.roles and table.has_end and table.title != TITLE
        self.positions = sorted({*taken, *numeric, *[0] * self._has_totals})
        self._numeric = set(numeric)
        self._few_valued = taken - self._numeric - distinct - compared - {self.key}
        shares = [at for role, at in self.roles.items() if role in ("score", "confidence")]
        shares += self.class_columns.get("probs", {}).values()
        # Probabilities under a heading such as 'p (%)'. A survey says if they `are_percent`.
        self.percent_headed = [at for at in shares if "%" in table.names[at]]
        self.are_percent = False
        self._style = cells.NumberStyle(decimal, is_stated=True)
        if decimal is None:
            sample = (cell for at in numeric[:20] for cell in table.sample(at))
            mark = cells.decimal_mark(sample)
            self._style = cells.NumberStyle(mark, doubts_points=table.hints_at_commas)

    def batches(self, *, whole: bool = False) -> Iterator[Batch]:
        """The bound columns, or with `whole` every column of the table as it is stored."""
        named, wanted = [*self.by.values(), *self.segments.values()], self.positions
        named = [0, *named] if whole or self._has_totals else named
        wanted = list(range(len(self.table.names))) if whole else wanted
        batches = self.table.batches(
            Wanted(wanted, () if whole else self._few_valued, self._numeric)
        )
        if not self.table.has_end or not named:
            return batches
        at = self.roles.get("count")

        def counts(batch: Batch) -> Array:
            return cells.numbers(batch.columns[at or 0], self._style).values

        return without_totals(self.table, batches, named, None if at is None else counts)

    def has_percentages(self) -> bool:
        """Whether a `percent_headed` column has a value that no probability can be."""
        style = replace(self._style, is_share=True)
        for batch in self.table.batches(Wanted(self.percent_headed)) if self.percent_headed else ():
            with suppress(CellError):
                found = (cells.numbers(batch.columns[at], style) for at in self.percent_headed)
                if any(each.values.max(initial=0) > 1.001 for each in found):
                    return True
        return False

    def selected(self, batch: Batch) -> Batch:
        """The rows that `--where` keeps: those that meet every comparison, and have any of a
        column's values in all of its other columns."""
        keep = None
        for position, conditions in self._where.items():
            is_wanted, met = matching(self.names(batch, position), conditions)
            self.conditions_met |= met
            keep = is_wanted if keep is None else keep & is_wanted
        batch = batch if keep is None or keep.all() else batch.filtered(keep)
        if self._comparisons and batch.size and not (meets := self._compared(batch)).all():
            return batch.filtered(meets)
        return batch

    def marked(self, batch: Batch, position: int, values: Sequence[str]) -> Array:
        """Marks the rows that have any of these values in a column."""
        return matching(self.names(batch, position), [Filter("", value) for value in values])[0]

    def _compared(self, batch: Batch) -> Array:
        """Marks the rows that meet every comparison. A row lost to a missing cell is told of."""
        results = []
        for at, comparison in self._comparisons:
            with self.blamed(batch, at):
                precision, guessed = self.table.precision(at), self._guessed(at)
                met, missing = comparison.met(batch.columns[at], self._style, precision, guessed)
            results.append((met, missing))
            if not (met | missing).all():
                self.conditions_met.add(comparison.condition)
        could_stay = np.logical_and.reduce([met | missing for met, missing in results])
        for (at, comparison), (_, missing) in zip(self._comparisons, results, strict=True):
            if not (is_lost := missing & could_stay).any():
                continue
            column = quoted(comparison.condition.column)
            if self._strict:
                with self.blamed(batch, at):
                    advice = "Fill it in. Without --strict such rows are left out."
                    raise CellError(int(is_lost.argmax()), f"--where has no value here. {advice}")
            note = f"--where also left out the rows with no {column}, as they cannot be compared."
            if note not in self.table.notes:
                self.table.notes.append(note)
        keep: Array = np.logical_and.reduce([met for met, _ in results])
        return keep

    def groups(self, batch: Batch, positions: Mapping[str, int]) -> dict[str, Categories]:
        """Each of these group columns by name, in its bands if it has any."""
        return {name: self._group(batch, at) for name, at in positions.items()}

    def _group(self, batch: Batch, at: int) -> Categories:
        if at not in self._bands:
            return self.names(batch, at)
        with self.blamed(batch, at):
            try:
                found = cells.numbers(batch.columns[at], self._style)
            except CellError as error:
                advice = "--bands needs a number in each cell, or a blank."
                raise CellError(error.row, f"{error.problem} {advice}") from None
        return self._bands[at].of(
            replace(found, precision=self.table.precision(at) or found.precision)
        )

    def keys(self, batch: Batch) -> Numbers:
        """The hash of each row's id."""
        assert self.key is not None
        with self.blamed(batch, self.key):
            return keys.hashed(batch.columns[self.key], keep_case=True)

    def dates(self, column: pa.Array) -> Dates:
        return read_dates(column, self._date_order, self._style, self._guessed(self.roles["time"]))

    def _guessed(self, position: int) -> set[str]:
        return self.guessed_dates[self.table.names[position]]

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
        column = batch.columns[at]
        with self.blamed(batch, at):
            if self.are_percent and at in self.percent_headed:
                column = cells.as_percentages(column)
            found = chosen.read(column, role, self._style, self._exact)
        return replace(found, precision=self.table.precision(at) or found.precision)

    def class_matrix(self, batch: Batch, role: str, *, is_logit: bool) -> Numbers:
        """One column for each class, from several columns or from one of lists."""
        output = str(self._output)
        if role in self.class_columns:
            if role in self._unproven:
                self._drop_names(batch, role)
            positions = self.class_columns[role].values()
            found = outputs.side_by_side([self.numbers(batch, output, at) for at in positions])
        else:
            at = self.roles[role]
            with self.blamed(batch, at):
                column = without_views(batch.columns[at])
                if not (is_text(column.type) and nested.has_names(column)):
                    column = as_lists(column, is_sure=True)
                if nested.has_names(column):
                    self.cell_classes[role], column = nested.as_matrix(column)
            found = self.numbers(replace(batch, columns={at: column}), output, at)
        if found.values.ndim != 2 and role != output:
            raise DemurError(
                f"Beside --{output}, --{role} needs one column for each class too, named by a "
                "pattern such as 'old_*' (in quotes)."
            )
        if found.values.ndim != 2:
            single = "--logit" if is_logit else "--score"
            raise DemurError(
                f"--{role} needs one column for each class, named by a pattern such as 'p_*' "
                f"(in quotes). For a single column, give {single}; for a single row, a list of one."
            )
        with self.blamed(batch, self.roles.get(role)):
            return outputs.with_possible_class(found) if is_logit else outputs.normalised(found)

    def _drop_names(self, batch: Batch, role: str) -> None:
        """Leaves out of a pattern each column whose first cells are all names of its classes."""
        self._unproven.remove(role)
        found = self.class_columns[role]
        keys = set(map(labels.class_key, found))
        for name, at in list(found.items()) if len(found) > 2 else ():
            kind = batch.columns[at].type
            if pa.types.is_floating(kind) or pa.types.is_nested(kind):
                continue
            first = cells.names(batch.columns[at].slice(0, _FIRST_CELLS)).names
            own = {labels.class_key(cell) for cell in first if not labels.is_missing(cell)}
            if own and own <= keys and not any(map(_may_be_number, first)):
                del found[name]
                self.table.notes.append(left_out_note(self.table.names[at], role))

    @contextmanager
    def blamed(self, batch: Batch, position: int | None) -> Iterator[None]:
        """Turns a cell's fault into an error that says where the cell is."""
        try:
            yield
        except CellError as error:
            column = "" if position is None else f", column {quoted(self.table.names[position])}"
            place = self.table.origin(batch, error.row, position) + column
            raise DemurError(f"In {place}: {error.problem}") from None


def check_dates(bindings: Sequence[Binding]) -> None:
    """Refuses, once all are read, a column of dates that could as well be in another order."""
    for column in sorted({name for binding in bindings for name in binding.guessed_dates}):
        texts = {text for binding in bindings for text in binding.guessed_dates.get(column, ())}
        if doubt := doubt_of(texts):
            raise DemurError(f"In column {quoted(column)}, {doubt}")


def _positions(table: Table, role: str, names: Sequence[str]) -> list[int]:
    """As `find_column` for each name, but quick for thousands of them."""
    places = {name: at for at, name in enumerate(table.names)}
    is_plain = len(places) == len(table.names)
    return [places[n] if is_plain and n in places else find_column(table, n, role) for n in names]


def _may_be_number(text: str) -> bool:
    return text.lstrip("+-.,")[:1].isdigit()
