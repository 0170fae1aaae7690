"""Counts the groups and labels of the rows with no score, which no figure has."""

from collections.abc import Mapping

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.predictions import Categories
from demur.core.rows import Rows
from demur.tables.binding import Binding
from demur.tables.cells import Numbers
from demur.tables.interpreter import Interpreter
from demur.tables.parsers import Names
from demur.tables.table import Batch


def unscored(
    main: Mapping[str, Numbers],
    others: Mapping[str, Numbers | Names],
    batch: Batch,
    binding: Binding,
    interpreter: Interpreter,
) -> Rows:
    """A batch's `Rows.unscored`. A row that is blank throughout, or weighs nothing, is no case."""
    gaps = [p.missing for role, p in main.items() if role != "label" and p.missing is not None]
    if not gaps or not len(rows := np.flatnonzero(np.logical_or.reduce(gaps))):
        return Rows()
    count, weight = (
        np.nan_to_num(floats(known(part)[rows]), nan=1)
        if isinstance(part := others.get(role), Numbers)
        else np.ones(len(rows))
        for role in ("count", "weight")
    )
    columns = {name: found.take(rows) for name, found in binding.groups(batch, binding.by).items()}
    if "label" in main and (labels := interpreter.named(floats(known(main["label"])[rows]))):
        columns[""] = labels
    is_case = np.logical_or.reduce([_has_name(found) for found in columns.values()]) & (weight > 0)
    sizes = {
        column: np.bincount(found.codes, count * is_case * (1 if column else weight))
        for column, found in columns.items()
    }
    return Rows(
        unscored=tuple(
            (column, name, float(size))
            for column, found in columns.items()
            for name, size in zip(found.names, sizes[column], strict=False)
            if size and (column or name)
        )
    )


def known(part: Numbers) -> Array:
    """The numbers, with NaN for each that is missing."""
    return part.values if part.missing is None else np.where(part.missing, np.nan, part.values.T).T


def _has_name(column: Categories) -> Array:
    return np.array([name != "" for name in column.names])[column.codes]
