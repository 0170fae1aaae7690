"""Tables of features: wide columns, one column of lists, or a matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.tally import Rows
from demur.tables.binding import Binding
from demur.tables.cells import CellError
from demur.tables.columns import USUAL_LABELS, Columns, expand_patterns, find_column, gather_columns
from demur.tables.files import File
from demur.tables.formats.header import name_key
from demur.tables.read import FILTERED, OnProgress
from demur.tables.sources import file_tables, memory_table, read_options
from demur.tables.table import Batch, Table
from demur.words import quoted

MATRICES = ("feature", "early")
_NAME_ROLES = ("label", "text", "validation")


@dataclass(frozen=True)
class FeatureBatch:
    """`matrices` has the features, and any early layer's. `names` has the text columns."""

    binding: Binding
    batch: Batch
    matrices: Mapping[str, Array]
    names: Mapping[str, list[str]]


class FeatureReader:
    """`columns` says which columns each matrix came from, so that a head can find them again."""

    def __init__(
        self,
        keywords: Mapping[str, Any],
        files: Sequence[File],
        on_progress: OnProgress | None,
        *,
        labelled: bool,
        usual_text: Sequence[str] = (),
    ) -> None:
        given = {role: keywords.get(role) for role in (*MATRICES, *_NAME_ROLES)}
        if given["feature"] is None:
            raise DemurError(
                "Name the features with --feature: a pattern such as 'f_*', a column "
                "of lists, or each column in turn."
            )
        patterns = {role: found for role in MATRICES if (found := _as_names(given[role]))}
        roles = {role: value for role, value in given.items() if role not in patterns}
        columns = gather_columns(
            roles, has_data=keywords["data"] is not None, where=keywords.get("where")
        )
        options = read_options(*map(keywords.get, ("separator", "decimal", "encoding", "sheet")))
        hinted = replace(
            columns, by=tuple(name for names in patterns.values() for name in names[:20])
        )
        self.tables = (
            file_tables(files, hinted, options)
            if files
            else [memory_table(keywords["data"], columns)]
        )
        self.notes: list[str] = []
        if labelled and "label" not in columns.roles:
            columns = self._with_usual_label(columns)
        patterns |= {role: [role] for role in MATRICES if role in columns.roles}
        named = {role: name for role, name in columns.roles.items() if role in _NAME_ROLES}
        if usual_text and usual_text[0] in self.tables[0].names:
            named.setdefault("text", usual_text[0])
        taken = {name_key(name) for name in (*named.values(), *(c.column for c in columns.where))}
        self.columns = {
            role: expand_patterns(self.tables[0], role, names, taken)
            for role, names in patterns.items()
        }
        self.roles, self.rows, self._on_progress = named, Rows(), on_progress
        self._positions = [
            {role: _positions(table, role, names) for role, names in self.columns.items()}
            for table in self.tables
        ]
        self._bindings = [
            Binding(
                table,
                replace(columns, roles=named),
                options.decimal,
                False,
                [at for own in found.values() for at in own],
            )
            for table, found in zip(self.tables, self._positions, strict=True)
        ]

    def batches(self, *, whole: bool = False) -> Iterator[FeatureBatch]:
        for binding, positions in zip(self._bindings, self._positions, strict=True):
            for unfiltered in binding.batches(whole=whole):
                keep = binding.matching(unfiltered)
                batch = unfiltered if keep is None else unfiltered.filtered(keep)
                self.rows += Rows(batch.size, {FILTERED: unfiltered.size - batch.size})
                if self._on_progress is not None:
                    self._on_progress(self.rows.read, batch.progress)
                if not batch.size:
                    continue
                matrices = {role: _matrix(binding, batch, own) for role, own in positions.items()}
                cells = {role: binding.names(batch, at) for role, at in binding.roles.items()}
                names = {
                    role: [c.names[code] for code in c.codes.tolist()] for role, c in cells.items()
                }
                yield FeatureBatch(binding, batch, matrices, names)
        self.notes += [note for table in self.tables for note in table.notes]
        if not self.rows.used:
            raise DemurError(f"There are no rows in {self.tables[0].title}, or --where keeps none.")

    def _with_usual_label(self, columns: Columns) -> Columns:
        fitting = [name for name in self.tables[0].names if name_key(name) in USUAL_LABELS]
        if len(fitting) != 1:
            raise DemurError("A head is trained on classes. Name their column with --label.")
        self.notes.append(f"Took the column {quoted(fitting[0])} as --label.")
        return replace(columns, roles={**columns.roles, "label": fitting[0]})


def _as_names(value: Any) -> list[str] | None:
    names = [value] if isinstance(value, str) else value
    is_names = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return list(names) if is_names else None


def _positions(table: Table, role: str, names: Sequence[str]) -> list[int]:
    places = {name: at for at, name in enumerate(table.names)}
    is_plain = len(places) == len(table.names)
    return [places[n] if is_plain and n in places else find_column(table, n, role) for n in names]


def _matrix(binding: Binding, batch: Batch, positions: Sequence[int]) -> Array:
    parts = []
    for position in positions:
        found = binding.numbers(batch, "feature", position)
        values = found.values.reshape(batch.size, -1)
        is_huge = (np.abs(values) > 1e30).any(axis=1)
        with binding.blamed(batch, position):
            if found.missing is not None:
                raise CellError(
                    int(found.missing.argmax()),
                    "a feature is missing or NaN. Fill it in, or remove the row.",
                )
            if is_huge.any():
                raise CellError(int(is_huge.argmax()), "a feature is above 1e30. Rescale it.")
        parts.append(values.astype(np.float32))
    return parts[0] if len(parts) == 1 else np.hstack(parts)
