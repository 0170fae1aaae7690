"""Ids as 64-bit hashes, which are the same however a source spells or stores the id.

A whole number is hashed as a number, so 17, 17.0, ' 17' and '017' are one id. Anything else is
hashed as its trimmed text. Tallies keep what these hashes decide, so they must never change.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.arithmetic import Array
from demur.core.draws import byte_keys, mixed
from demur.tables.cells import MISSING_WORDS, CellError, Numbers, encodable

_MOST_DIGITS = 18
_TEXT = pa.large_string()
_RESPELLINGS = (
    # The quote with which a written CSV guards what a spreadsheet would take for a formula.
    (r"^'([-=+@])", r"\1"),
    (r"^(?:\+|(-))?0*([0-9]+)(?:\.0+|,00?)?$", r"\1\2"),
    (r"^(\d{4}-\d\d-\d\d)[ T]00:00:00(?:\.0+)?$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d[ T][0-9:]{8})\.0+$", r"\1"),
)
_MAY_BE_RESPELLED = r"^(?:'[-=+@]|[-+]?[0-9][-0-9 T:.,]*$)"


def hashed(column: pa.Array, *, keep_case: bool) -> Numbers:
    """Each cell's hash. An empty cell, NA and the like are `missing`."""
    kind = column.type
    if pa.types.is_nested(kind):
        raise CellError(0, f"each cell holds several values ({kind}), where one is needed.")
    if pa.types.is_dictionary(kind):
        return _of_dictionary(column, keep_case)
    if pa.types.is_float16(kind):
        column = encodable(column)
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return _of_text(as_text(column), keep_case)
    values = column.fill_null(0).to_numpy()
    is_whole = (values < 10**_MOST_DIGITS) & (values > -(10**_MOST_DIGITS))
    if pa.types.is_floating(kind):
        is_whole &= np.trunc(values) == values
    missing = _marks(column.is_null(nan_is_null=True))
    if is_whole.all():
        return _numbers(_of_integers(values), missing)
    keys = _of_integers(np.where(is_whole, values, 0))
    rest = ~is_whole & ~missing
    keys[rest] = _of_text(column.filter(rest).cast(_TEXT), keep_case).values
    return _numbers(keys, missing)


def _of_dictionary(column: pa.Array, keep_case: bool) -> Numbers:
    if len(column.dictionary) >= len(column) or column.null_count:
        return hashed(encodable(column.dictionary).take(column.indices), keep_case=keep_case)
    found, codes = hashed(column.dictionary, keep_case=keep_case), column.indices.to_numpy()
    return _numbers(found.values[codes], None if found.missing is None else found.missing[codes])


def _of_integers(values: Array) -> Array:
    return mixed(values.astype(np.int64, copy=False).view(np.uint64))


def _of_text(text: pa.Array, keep_case: bool) -> Numbers:
    text = _respelled(pc.utf8_trim_whitespace(text.fill_null("")))
    content, offsets = _bytes_of(text)
    lengths = np.diff(offsets)
    is_signed = content[offsets[:-1]] == ord("-")
    digits = pc.utf8_replace_slice(text.filter(is_signed), 0, 1, "")
    is_whole = _marks(pc.ascii_is_decimal(text))
    is_whole[is_signed] = _marks(pc.ascii_is_decimal(digits))
    is_whole &= lengths - is_signed <= _MOST_DIGITS
    if is_whole.all():
        return Numbers(_of_integers(text.cast(pa.int64()).to_numpy()), None)

    if not keep_case:
        is_ascii = content.max() < 0x80
        content, offsets = _bytes_of(pc.ascii_lower(text) if is_ascii else _folded(text))
    keys = byte_keys(content, offsets)
    keys[is_whole] = _of_integers(text.filter(is_whole).cast(pa.int64()).to_numpy())
    missing = ~is_whole & (lengths <= max(map(len, MISSING_WORDS)))
    short = pc.ascii_lower(text.filter(missing))
    missing[missing] = _marks(pc.is_in(short, pa.array([*MISSING_WORDS, "nat"], _TEXT)))
    return _numbers(keys, missing)


def _respelled(text: pa.Array) -> pa.Array:
    """The text with each whole number and time in its shortest form.

    A cell's first and last bytes rule most cells out, before any slower search.
    """
    content, offsets = _bytes_of(text)
    first, last = content[offsets[:-1]], content[offsets[1:] - 1]
    is_digits = _marks(pc.ascii_is_decimal(text))
    may_change = np.where(
        is_digits,
        (first == ord("0")) & (np.diff(offsets) > _MOST_DIGITS),
        np.isin(first, list(b"'+-")) | (last == ord("0")),
    )
    may_change[may_change] = _marks(
        pc.match_substring_regex(text.filter(may_change), _MAY_BE_RESPELLED)
    )
    if not may_change.any():
        return text
    changed = text.filter(may_change)
    # A column of floats is the usual case, and needs no search.
    cut = pc.utf8_slice_codeunits(changed, 0, -2)
    is_plain = pc.and_(pc.ends_with(changed, ".0"), pc.ascii_is_decimal(cut))
    if is_plain.false_count or pc.max(pc.binary_length(cut)).as_py() > _MOST_DIGITS:
        cut = changed
        for pattern, replacement in _RESPELLINGS:
            cut = pc.replace_substring_regex(cut, pattern, replacement)
    return pc.replace_with_mask(text, pa.array(may_change), cut)


def as_text(column: pa.Array) -> pa.Array:
    """The column as it would be written to a CSV file."""
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary).take(column.indices)
    if getattr(column.type, "extension_name", "") == "arrow.uuid":
        text = _hexadecimal(column.storage)
        for at in (8, 13, 18, 23):
            text = pc.utf8_replace_slice(text, at, at, "-")
        return text
    column = encodable(column)
    with suppress(pa.ArrowInvalid):
        return column.cast(_TEXT)
    # Bytes are text where they can be, cell by cell, so that a batch's other cells decide nothing.
    is_ascii = pc.match_substring_regex(column.cast(pa.large_binary()), r"^[\x00-\x7f]*$")
    return pc.if_else(is_ascii, column.cast(pa.large_binary()), _hexadecimal(column)).cast(_TEXT)


def _hexadecimal(column: pa.Array) -> pa.Array:
    content, offsets = _bytes_of(column.cast(pa.large_binary()).fill_null(b""))
    buffers = pa.py_buffer(2 * offsets), pa.py_buffer(content.tobytes().hex().encode())
    return pa.LargeStringArray.from_buffers(len(column), *buffers)


def _folded(text: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_normalize(text, "NFKD"))


def _bytes_of(text: pa.Array) -> tuple[Array, Array]:
    """The cells' bytes end to end, then eight zeros; and the offset of each cell and of the end."""
    if not len(text):
        return np.zeros(8, np.uint8), np.zeros(1, np.int64)
    _, ends, data = text.buffers()
    offsets = np.frombuffer(ends, np.int64, len(text) + 1, 8 * text.offset)
    content = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return np.append(content, np.zeros(8, np.uint8)), offsets - offsets[0]


def _marks(flags: pa.Array) -> Array:
    marks: Array = flags.to_numpy(zero_copy_only=False, writable=True)
    return marks


def _numbers(keys: Array, missing: Array | None) -> Numbers:
    return Numbers(keys, missing if missing is not None and missing.any() else None)
