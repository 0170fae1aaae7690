"""Numbers and lists as programs print them into a cell: `[0.1 0.9]`, `tensor(0.3)` and the like."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.tables.table import is_list

_CALL = r"(?:np\.|numpy\.|torch\.|tf\.)?(?:tensor|Tensor|array|float(?:16|32|64)?|c|DenseVector)"
_KEYWORDS = r"(?:,\s*\w+=(?:\([^()]*\)|[^,()]*))*"
_CALLED = rf"^\s*{_CALL}\(([^=]*?){_KEYWORDS}\)\s*$"
_BRACKETED = r"^\s*(?:\[\s*\[([^][]*)\]\s*\]|\[([^][]*)\]|\(([^()]*)\)|\{([^{}:]*)\})\s*$"
_ONE = r"^\s*\[+\s*([^][\s]*)\s*\]+\s*$"
_OPENS_LIST = rf"^\s*(?:{_CALL}\()?\s*[[{{]|^\s*c?\(.*,"
_PROBED = 64
_SPARK_VECTOR = {"type", "size", "indices", "values"}
_MOST_SPARSE_CELLS = 2**25


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def unwrapped(column: pa.Array) -> pa.Array:
    """Text with the wrapping taken off each lone number."""
    called = pc.replace_substring_regex(column, _CALLED, r"\1")
    return pc.replace_substring_regex(called, _ONE, r"\1")


def as_lists(column: pa.Array, *, is_sure: bool = False) -> pa.Array:
    """The column as lists, if it has them as text or as Spark ML's vectors; or else as it is.

    Unless a list `is_sure` to be wanted, only the first cells are looked at.
    """
    if pa.types.is_struct(column.type) and {field.name for field in column.type} == _SPARK_VECTOR:
        return _dense(column)
    if not is_text(column.type):
        return column
    probed = column if is_sure else column.slice(0, _PROBED)
    if not pc.match_substring_regex(probed, _OPENS_LIST).true_count:
        return column
    inner = pc.replace_substring_regex(column, _CALLED, r"\1")
    inner = pc.replace_substring_regex(inner, _BRACKETED, r"\1\2\3\4")
    inner = pc.utf8_trim(inner, ", \t\r\n")
    inner = pc.if_else(
        pc.match_substring_regex(inner, r"(?i)^(|na|n/a|nan|null|none)$"), None, inner
    )
    # One mark parts a cell, so that a decimal comma is never taken for it.
    marked = pc.replace_substring_regex(inner, r"\s+", ";")
    marked = pc.if_else(
        pc.match_substring(inner, ","), pc.replace_substring(inner, ",", ";"), marked
    )
    return pc.split_pattern(pc.if_else(pc.match_substring(inner, ";"), inner, marked), ";")


def single(column: pa.Array) -> pa.Array | None:
    """The one value of each list, as a network with one output gives, or None if any has more."""
    if not is_list(column.type) or pc.not_equal(pc.list_value_length(column), 1).true_count:
        return None
    return pc.list_element(column, 0)


def _dense(vectors: pa.Array) -> pa.Array:
    """A sparse vector (type 0) lists only its values other than 0."""
    kinds, sizes, values = (pc.struct_field(vectors, name) for name in ("type", "size", "values"))
    if not pa.types.is_integer(kinds.type):
        return vectors
    if not pc.equal(kinds, 0).true_count:
        return values
    if not pa.types.is_integer(sizes.type) or (pc.sum(sizes).as_py() or 0) > _MOST_SPARSE_CELLS:
        return vectors

    def filled(cell: dict[str, Any] | None) -> object:
        if cell is None or cell["type"]:
            return cell and cell["values"]
        whole = np.zeros(cell["size"])
        whole[cell["indices"]] = cell["values"]
        return whole

    try:
        return pa.array(map(filled, vectors.to_pylist()), pa.list_(pa.float64()))
    except (IndexError, TypeError, ValueError):
        return vectors
