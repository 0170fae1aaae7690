"""Turns cells into numbers or names, however their source spells or stores them."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.arithmetic import Array, rounded_to
from demur.core.cells import compact
from demur.core.predictions import Categories, Feature
from demur.tables.table import without_views
from demur.tables.wrapped import unwrapped
from demur.words import quoted

MISSING_WORDS = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n"})
_MISSING_NUMBERS = MISSING_WORDS | {"none", "-nan", "."}
_INFINITIES = {"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"}
_EMPTY_TIME = re.compile(r"( 00:00:00(\.0+)?|\.0+)$")
_LONGEST_NUMBER = 400
# Full-width characters, as East Asian keyboards type them, and the typeset minus.
_ASCII_FORMS = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("−"): ord("-")}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?|[+-]?\d+/0*[1-9]\d*", re.ASCII)
_SPACED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([ '\u2019\xa0\u202f]\d{3})+([.,]\d+)?", re.ASCII)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_THOUSANDS = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}((,\d{3}){2,}(\.\d+)?|,\d{3}\.\d+)", re.ASCII),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}((\.\d{3}){2,}(,\d+)?|\.\d{3},\d+)", re.ASCII),
}
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+([eE][+-]?\d+)?\s*%?", re.ASCII)


class CellError(Exception):
    """What is wrong with one row of a column. The reader adds the file, column and place."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row, self.problem = row, problem


@dataclass(frozen=True)
class NumberStyle:
    """What decides a cell such as 1,234.

    `decimal` is the source's decimal mark if it is known, and `is_stated` if the caller gave it.
    The column may hold numbers that are at most 1 (`is_share`), or whole. `doubts_points` is for
    a source in which a point may well part thousands.
    """

    decimal: str | None = None
    is_share: bool = False
    is_whole: bool = False
    is_stated: bool = False
    doubts_points: bool = False


@dataclass(frozen=True)
class Numbers:
    """Floats or fractions, with 0 where `missing`; `missing` is None if no cell is."""

    values: Array
    missing: Array | None
    precision: str = "float64"


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark, if the cells that leave no doubt all use the same one."""
    sure = [cell.strip() for cell in cells if not _EITHER_WAY.fullmatch(cell.strip())]
    marks = {found[1] for cell in sure if (found := _DECIMAL.fullmatch(cell))}
    for thousands, decimal in (",.", ".,"):
        if any(map(_THOUSANDS[thousands].fullmatch, sure)):
            marks.add(decimal)
    return marks.pop() if len(marks) == 1 else None


def names(column: pa.Array) -> Categories:
    """Each cell as trimmed text. Only the names that occur are listed."""
    if pa.types.is_nested(column.type):
        raise CellError(0, f"each cell holds several values ({column.type}), where one is needed.")
    if pa.types.is_null(column.type) or not len(column):
        return Categories(np.zeros(len(column), dtype=np.intp), ("",) if len(column) else ())
    if not pa.types.is_dictionary(column.type):
        column = encodable(column).dictionary_encode()
    indices, size = column.indices, len(column.dictionary)
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(size)
    used, codes = compact(_to_numpy(indices), size + 1)
    dictionary = encodable(column.dictionary).take(used[used < size])
    texts = [*_texts(dictionary), ""][: len(used)]
    distinct = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    if len(distinct) < len(texts):
        codes = np.array([distinct[text] for text in texts])[codes]
    return Categories(codes, tuple(distinct))


def text_at(column: pa.Array, row: int) -> str:
    """One cell, for a message."""
    return names(column.slice(row, 1)).names[0]


def as_stored(bounds: Array, precision: str) -> Array:
    """The bounds as a column of this float type would store them, so that its copies tie."""
    stored = [b if math.isinf(b) else rounded_to(Fraction(b), precision) for b in bounds.tolist()]
    return np.array(stored)


def numbers(column: pa.Array, style: NumberStyle, *, exact: bool = False) -> Numbers:
    """Each cell as a float, or with `exact` as the fraction that it spells."""
    if pa.types.is_dictionary(column.type):
        column = encodable(column.dictionary).take(column.indices)
    kind = column.type
    if pa.types.is_boolean(kind):
        column = column.cast(pa.uint8())
    is_typed = kind not in (pa.string(), pa.large_string(), pa.string_view())
    if is_typed:
        style = NumberStyle(".")
    if exact:
        return _parsed(column if is_typed else unwrapped(encodable(column)), style, exact=True)
    if pa.types.is_floating(kind):
        return _from_floats(_to_numpy(column), f"float{kind.bit_width}")
    if pa.types.is_integer(column.type):
        return _from_floats(_to_numpy(column.cast(pa.float64(), safe=False)))
    cast = None if is_typed else _cast(encodable(column), style)
    if cast is None and not is_typed:
        column = unwrapped(encodable(column))
        cast = _cast(column, style)
    return _parsed(column, style, exact=False) if cast is None else _from_floats(_to_numpy(cast))


def as_percentages(column: pa.Array) -> pa.Array:
    """The cells as text, with a % sign after each number that has none."""
    found = names(column)
    texts = [f"{name}%" if name[-1:].isdigit() else name for name in found.names]
    return pa.array(texts, pa.string()).take(found.codes)


def as_feature(column: Categories, style: NumberStyle) -> Feature:
    """Each name with the number that it spells. The words for a missing value become ''."""

    def spelled(text: str) -> float:
        with suppress(ValueError):
            if (number := parse_number(text, style)) is not None:
                return float(number)
        return math.nan

    texts = tuple("" if name.lower() in MISSING_WORDS else name for name in column.names)
    cast = _cast(pa.array(texts, pa.string()), style)
    values = np.array([spelled(text) for text in texts]) if cast is None else _to_numpy(cast)
    return Feature(column.codes, texts, values)


def parse_number(text: str, style: NumberStyle) -> Fraction | float | None:
    """The number that a cell spells; a float only for an infinity, and None if it is missing."""
    cell = text.strip().translate(_ASCII_FORMS)
    if cell.lower() in _MISSING_NUMBERS:
        return None
    if cell.lower() in _INFINITIES:
        return float(cell)
    is_percent = cell.endswith("%")
    plain = _with_decimal_point(cell.removesuffix("%").rstrip(), style, is_percent)
    if len(plain) > _LONGEST_NUMBER or not _PLAIN.fullmatch(plain):
        raise ValueError(f"{quoted(text)} is not a number.")
    value = Fraction(plain) / (100 if is_percent else 1)
    return value if abs(value) < 2**1023 else math.inf if value > 0 else -math.inf


def _with_decimal_point(cell: str, style: NumberStyle, is_percent: bool) -> str:
    """The cell with no thousands marks and a decimal point. An unsettled 1,234 is refused."""
    if _SPACED_THOUSANDS.fullmatch(cell):
        return re.sub(r"[^-+\d.,]", "", cell).replace(",", ".")
    for mark, pattern in _THOUSANDS.items():
        if pattern.fullmatch(cell):
            return cell.replace(mark, "").replace(",", ".")
    either = None if style.is_share or is_percent else _EITHER_WAY.fullmatch(cell)
    if either and style.decimal not in (None, either[1]):
        return cell.replace(either[1], "")
    is_fractional_count = style.is_whole and not style.is_stated and not cell.endswith("000")
    is_unsure = style.decimal is None and (style.is_whole or style.doubts_points or "," in cell)
    if either and (is_unsure or is_fractional_count):
        raise ValueError(
            f"{quoted(cell)} is ambiguous: it could be {cell.replace(either[1], '')} or "
            f"{cell.replace(',', '.')}. Say which mark is the decimal one, with --decimal point "
            "or --decimal comma."
        )
    return cell.replace(",", ".")


def _cast(column: pa.Array, style: NumberStyle) -> pa.Array | None:
    """Arrow's reading, where it is sure to be the same as `parse_number`'s."""
    may_be_comma = style.decimal == "," or (style.decimal is None and style.doubts_points)
    has_point_thousands = not style.is_share and (may_be_comma or style.is_whole)
    if has_point_thousands and pc.match_substring(column, ".").true_count:
        return None
    # Each step is tried only if the column does not cast without it.
    steps: list[Callable[[pa.Array], pa.Array]] = [lambda cells: cells, _without_missing]
    if style.is_share or (style.decimal == "," and not style.is_whole):
        steps.append(lambda cells: pc.replace_substring(cells, ",", "."))
    for step in steps:
        column = step(column)
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64())
    return None


def _without_missing(column: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(column)
    is_missing = pc.is_in(pc.ascii_lower(trimmed), pa.array(_MISSING_NUMBERS, column.type))
    return pc.if_else(is_missing, None, trimmed)


def _parsed(column: pa.Array, style: NumberStyle, *, exact: bool) -> Numbers:
    cells = names(column)
    values: list[Fraction | float | None] = []
    problems = {}
    for code, text in enumerate(cells.names):
        try:
            values.append(parse_number(text, style))
        except ValueError as error:
            problems[code] = str(error)
    if problems:
        row = int(np.isin(cells.codes, list(problems)).argmax())
        raise CellError(row, problems[int(cells.codes[row])])
    missing = np.array([value is None for value in values], dtype=bool)
    filled = np.array([Fraction(0) if value is None else value for value in values], dtype=object)
    filled = filled if exact else filled.astype(np.float64)
    return Numbers(filled[cells.codes], missing[cells.codes] if missing.any() else None)


def _from_floats(stored: Array, precision: str = "float64") -> Numbers:
    # Adding zero widens the type and turns −0.0 into 0.0, in one pass.
    values = np.add(stored, 0.0, dtype=np.float64)
    missing = np.isnan(values)
    if not missing.any():
        return Numbers(values, None, precision)
    values[missing] = 0
    return Numbers(values, missing, precision)


def _to_numpy(column: pa.Array) -> Array:
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def encodable(column: pa.Array) -> pa.Array:
    """The column in a type that Arrow's kernels take."""
    if isinstance(column, pa.ExtensionArray):
        # pandas stores its bands and periods as pairs and ordinals, which only it can name.
        is_pandas = column.type.extension_name.startswith("pandas.")
        values = column.to_pandas() if is_pandas else column.to_pylist()
        is_null = _to_numpy(column.is_null())
        return pa.array([str(value) for value in values], pa.string(), mask=is_null)
    if pa.types.is_float16(column.type):
        return pa.array(_to_numpy(column).astype(str).astype(np.float64))
    return without_views(column)


def _texts(values: pa.Array) -> list[str]:
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    try:
        texts = values.cast(pa.large_string()).to_pylist()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts = [None if value is None else str(value) for value in values.to_pylist()]
    if pa.types.is_timestamp(values.type):
        texts = [text and _EMPTY_TIME.sub("", text) for text in texts]
    return [(text or "").strip() for text in texts]
