"""Cells that hold records: structs, maps, JSON, or Python's own spelling of a dict."""

import ast
import json
import warnings
from collections import Counter
from typing import Any

import pyarrow as pa

from demur.core import limits
from demur.tables.cells import CellError, text_at
from demur.tables.labels import is_missing
from demur.tables.table import is_list, without_views
from demur.tables.wrapped import is_text
from demur.words import listed, quoted

_NAME_KEYS = ("label", "token", "class", "name")
_NUMBER_KEYS = ("score", "logprob", "probability", "prob", "p", "logit", "confidence")
_PROBED = 64
_ABSENT = object()


def records(column: pa.Array) -> list[Any]:
    """Each cell as dicts and lists, or None if it is missing."""
    column = without_views(column)
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in column.to_pylist()]
    cells = column.to_pylist()
    return [_parsed(row, cell) if isinstance(cell, str) else cell for row, cell in enumerate(cells)]


def _parsed(row: int, text: str) -> Any:
    if is_missing(text := text.strip()) or text == "None":
        return None
    if not text.startswith(("{", "[")):
        raise CellError(row, f'{quoted(text)} is no record, such as {{"yes": 0.9, "no": 0.1}}.')
    if len(text) > limits.RECORD_CHARACTERS:
        raise CellError(row, f"a record is over {limits.RECORD_CHARACTERS:,} characters.")
    try:
        try:
            return json.loads(text, object_pairs_hook=unique_keys)
        except json.JSONDecodeError:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        problem = "is not whole JSON with distinct keys. Save such cells with json.dumps."
        raise CellError(row, f"{quoted(text)} {problem}") from None


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {quoted(twice)} appears twice")
    return found


def field(column: pa.Array, path: str) -> pa.Array:
    """What a path such as 'out.p' or 'choices.0.text' leads to in each cell."""
    if pa.types.is_struct(column.type):
        own = dict(zip((each.name for each in column.type), column.flatten(), strict=True))
        first, _, rest = path.partition(".")
        if path in own or first in own:
            return own[path] if path in own else field(own[first], rest)
    cells = records(column)
    found = [_followed(row, cell, path) for row, cell in enumerate(cells)]
    present = [row for row, value in enumerate(found) if value is not None]
    if present and all(found[row] is _ABSENT for row in present):
        own_keys = cells[present[0]] if isinstance(cells[present[0]], dict) else ()
        keys = f" It has {listed(map(str, own_keys), 10)}." if own_keys else ""
        raise CellError(present[0], f"there is no {quoted(path)} in this cell.{keys}")
    return texts([None if value is _ABSENT else value for value in found])


def _followed(row: int, value: Any, path: str) -> Any:
    steps = path.split(".")
    if len(steps) > limits.NESTING:
        raise CellError(row, f"a name may lead at most {limits.NESTING} levels deep.")
    for place, step in enumerate(steps):
        if value is None:
            return None
        if isinstance(value, dict):
            own = {str(key): item for key, item in value.items()}
            if (rest := ".".join(steps[place:])) in own:
                return own[rest]
            value = own.get(step, _ABSENT)
        elif isinstance(value, list | tuple) and step.isascii() and step.isdigit():
            value = value[int(step)] if len(step) < 10 and int(step) < len(value) else _ABSENT
        else:
            return _ABSENT
    return value


def texts(values: list[Any]) -> pa.Array:
    """Values of any kind as a column of text, in which a record is JSON."""
    cells = []
    for row, value in enumerate(values):
        try:
            is_record = isinstance(value, dict | list | tuple)
            text = json.dumps(value, default=str) if is_record else str(value)
        except (RecursionError, TypeError, ValueError):
            raise CellError(row, "this cell is nested too deeply, or is not JSON.") from None
        cells.append(None if value is None else text.encode(errors="replace").decode())
    return pa.array(cells, pa.string())


def has_names(column: pa.Array) -> bool:
    """Whether its cells give numbers by name, and not by place."""
    kind = column.type.value_type if is_list(column.type) else column.type
    if pa.types.is_struct(kind) or pa.types.is_map(kind):
        return True
    first = column.drop_null().slice(0, _PROBED)
    first = first.flatten() if is_list(column.type) else first
    return is_text(kind) and any(
        "{" in cell and ":" in cell for cell in filter(None, first.to_pylist())
    )


def by_name(column: pa.Array) -> list[list[tuple[str, Any]] | None]:
    """Each cell's names and numbers, from a dict of them or a list of {label, score} records."""
    found: list[list[tuple[str, Any]] | None] = []
    for row, cell in enumerate(records(column)):
        if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], list):
            cell = cell[0]
        if isinstance(cell, list | tuple):
            pairs = [_pair(row, _parsed(row, e) if isinstance(e, str) else e) for e in cell]
        elif isinstance(cell, dict):
            pairs = list(cell.items())
        elif cell is not None:
            raise CellError(row, f"{quoted(text_at(column, row))} gives no numbers by name.")
        own = [(str(k).strip(), v) for k, v in pairs if v is not None] if cell else None
        found.append(own or None)
    return found


def _pair(row: int, entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, dict):
        name, number = ([k for k in keys if k in entry] for keys in (_NAME_KEYS, _NUMBER_KEYS))
        if name and number:
            return entry[name[0]], entry[number[0]]
        if len(entry) == 2 and {"key", "value"} == set(entry):
            return entry["key"], entry["value"]
    raise CellError(
        row, 'each entry needs a class and its number, as in {"label": "yes", "score": 0.9}.'
    )


def as_matrix(column: pa.Array) -> tuple[list[str], pa.Array]:
    """The classes that every cell names, and each cell's numbers in that order."""
    rows = by_name(column)
    classes = next(([name for name, _ in pairs] for pairs in rows if pairs), [])
    values: list[Any] = []
    for row, pairs in enumerate(rows):
        own = dict(pairs or ())
        if pairs and (len(own) != len(pairs) or own.keys() != set(classes)):
            raise CellError(
                row,
                f"this row has {listed(name for name, _ in pairs)}, and the first has "
                f"{listed(classes)}. Give each class once in every row; for a language model's "
                "top few, use --logprobs.",
            )
        values += [own.get(name) for name in classes]
    if not classes:
        return [], pa.nulls(len(rows), pa.list_(pa.string()))
    try:
        return classes, pa.FixedSizeListArray.from_arrays(texts(values), len(classes))
    except CellError as error:
        raise CellError(error.row // len(classes), error.problem) from None
