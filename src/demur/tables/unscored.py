"""Counts the slices and labels of the rows with no score, which no figure has."""

from collections.abc import Mapping

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.predictions import Categories
from demur.core.rows import OF_PERIODS, Rows, unweighed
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
    lost = _unweighed(others, batch, binding)
    gaps = [p.missing for role, p in main.items() if role != "label" and p.missing is not None]
    if not gaps or not len(rows := np.flatnonzero(np.logical_or.reduce(gaps))):
        return Rows(unscored=lost)
    count, weight = (
        np.nan_to_num(floats(known(part)[rows]), nan=1)
        if isinstance(part := others.get(role), Numbers)
        else np.ones(len(rows))
        for role in ("count", "weight")
    )
    named = binding.groups(batch, binding.by) | _strata(others, batch, binding)
    columns = {name: found.take(rows) for name, found in named.items()}
    if "label" in main and (labels := interpreter.named(floats(known(main["label"])[rows]))):
        columns[""] = labels
    is_case = np.logical_or.reduce([_has_name(found) for found in columns.values()]) & (weight > 0)
    sizes = {
        column: np.bincount(found.codes, count * is_case * (1 if column else weight))
        for column, found in columns.items()
    }
    return Rows(
        unscored=lost
        + tuple(
            (column, name, float(size))
            for column, found in columns.items()
            for name, size in zip(found.names, sizes[column], strict=False)
            if size and (column or name)
        )
    )


def _strata(
    others: Mapping[str, Numbers | Names], batch: Batch, binding: Binding
) -> dict[str, Categories]:
    """Each row's segments and period."""
    found = binding.groups(batch, binding.segments)
    if isinstance(time := others.get("time"), Names):
        found[OF_PERIODS] = time.values
    return found


def _unweighed(
    others: Mapping[str, Numbers | Names], batch: Batch, binding: Binding
) -> tuple[tuple[str, str, float], ...]:
    """The rows with no weight or count in each segment and period, which may have no others."""
    gaps = [others[role].missing for role in ("weight", "count") if role in others]
    if not (marks := [each for each in gaps if each is not None]):
        return ()
    is_lost = np.logical_or.reduce(marks)
    return tuple(
        (unweighed(column), name, float(size))
        for column, found in _strata(others, batch, binding).items()
        for name, size in zip(found.names, np.bincount(found.codes[is_lost]), strict=False)
        if size
    )


def known(part: Numbers) -> Array:
    """The numbers, with NaN for each that is missing."""
    return part.values if part.missing is None else np.where(part.missing, np.nan, part.values.T).T


def _has_name(column: Categories) -> Array:
    return np.array([name != "" for name in column.names])[column.codes]
