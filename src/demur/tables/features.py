"""Reading a head's features: wide columns, one column of lists, or a matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.tables.binding import Binding
from demur.tables.cells import CellError
from demur.tables.columns import Columns, expand_patterns, with_usual_names
from demur.tables.formats.header import name_key
from demur.tables.parsers import Names, Number
from demur.tables.read import Scan
from demur.tables.request import ColumnKeywords
from demur.tables.table import Batch, Table

_FEATURE = Number(takes_lists=True)


def feature_columns(
    given: ColumnKeywords, feature: Any, early: Any, wanted: tuple[str, ...] = ()
) -> Columns:
    """The columns, with any features and any early layer's as `matrices`."""
    if feature is None and given.roles["text"] is None and given.roles["image"] is None:
        raise DemurError(
            "Name the rows' --text or --image, or their features with --feature: a pattern such "
            "as 'f_*', a column of lists, or each column in turn."
        )
    matrices = {"feature": feature, "early": early}
    named = {name: found for name, value in matrices.items() if (found := _as_names(value))}
    arrays = {name: value for name, value in matrices.items() if name not in named}
    columns = replace(given, roles={**arrays, **given.roles}).columns(wanted)
    return replace(
        columns,
        roles={role: name for role, name in columns.roles.items() if role not in matrices},
        matrices=named | {name: [name] for name in arrays if name in columns.roles},
    )


@dataclass(frozen=True)
class FeatureBatch:
    """Every row of a batch. `used` marks those with no required value missing, or is None."""

    binding: Binding
    batch: Batch
    matrices: Mapping[str, Array]
    names: Mapping[str, list[str]]
    used: Array | None


class FeatureReader(Scan):
    """Reads blocks of features. `columns.matrices` names each column, for a head to find again."""

    def _settled(self, columns: Columns, table: Table) -> tuple[Columns, list[str]]:
        columns, notes = with_usual_names(columns, table)
        taken = {name_key(n) for n in (*columns.roles.values(), *(c.column for c in columns.where))}
        matrices = {
            role: expand_patterns(table, role, patterns, taken)
            for role, patterns in columns.matrices.items()
        }
        return replace(columns, matrices=matrices), notes

    def batches(self, *, whole: bool = False) -> Iterator[FeatureBatch]:
        """The rows that --where keeps. `whole` batches have every column."""
        for binding, batch in self._selected(whole=whole):
            matrices = {role: _matrix(binding, batch, at) for role, at in binding.matrices.items()}
            parts = {role: binding.read(batch, role) for role in binding.roles if role != "image"}
            names = {
                role: [part.values.names[code] for code in part.values.codes.tolist()]
                for role, part in parts.items()
                if isinstance(part, Names)
            }
            used, _ = self._account(parts, batch, binding)
            yield FeatureBatch(binding, batch, matrices, names, used)
        self.check_some_used()


def _as_names(value: Any) -> list[str] | None:
    names = [value] if isinstance(value, str) else value
    is_names = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return list(names) if is_names else None


def _matrix(binding: Binding, batch: Batch, positions: Sequence[int]) -> Array:
    parts = []
    for position in positions:
        found = binding.numbers(batch, "feature", position, _FEATURE)
        values = found.values.reshape(batch.size, -1)
        is_huge = (np.abs(values) > 1e30).any(axis=1)
        with binding.blamed(batch, position):
            if found.missing is not None:
                problem = "a feature is missing or NaN. Fill it in, as you will for new rows."
                raise CellError(int(found.missing.argmax()), problem)
            if is_huge.any():
                raise CellError(int(is_huge.argmax()), "a feature is above 1e30. Rescale it.")
        parts.append(values.astype(np.float32))
    return parts[0] if len(parts) == 1 else np.hstack(parts)
