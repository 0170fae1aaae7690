"""Finds a delimited file's separator and header from its first lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import mode
from typing import NamedTuple

from demur.core import limits
from demur.core.errors import DemurError
from demur.tables.formats.header import Hints, filled_width, numbered_names
from demur.words import quoted

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_SEPARATOR_NAMES = SEPARATORS | {"\\t": "\t"}
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*(\r\n|\n|\r)', re.IGNORECASE)
_SAMPLE_ROWS = 200


class _Rank(NamedTuple):
    """How well a separator fits a file. An earlier field outweighs the later ones."""

    header_matches: int
    makes_columns: bool
    regular_share: float


@dataclass(frozen=True)
class Dialect:
    """The layout of a delimited file.

    `padding` empty fields may end a row. The data starts `body_start` bytes into the text.
    """

    separator: str
    names: Sequence[str]
    padding: int
    header: Sequence[str]
    titles: Sequence[Sequence[str]]
    sample: Sequence[Sequence[str]]
    body_start: int
    lines_above_body: int
    rank: _Rank


def records(
    lines: Iterable[str], separator: str, *, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of lines read to its end."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for row in reader:
        yield reader.line_num, row


def split_lines(text: str) -> list[str]:
    """The lines, with their ends. `str.splitlines` also splits at what a cell may hold."""
    return io.StringIO(text, newline="").readlines()


def detect_dialect(start: str, hints: Hints, separator: str | None) -> Dialect | None:
    """The layout of a file that starts with this text, or None if it holds nothing."""
    lines = split_lines(start)
    candidates = list(SEPARATORS.values())
    if declared := _DECLARATION.match(start):
        # Blanked, not dropped, so that lines keep their numbers and bytes their places.
        lines[0] = " " * (len(lines[0].encode()) - 1) + "\n"
        candidates = [_checked(declared[1])]
    if separator is not None:
        candidates = [_checked(_SEPARATOR_NAMES.get(separator.lower(), separator))]
    found = [dialect for mark in candidates if (dialect := _with_separator(lines, mark, hints))]
    if len(found) > 1:
        # Spaces also occur inside names and titles, so they must earn their place.
        found = [each for each in found if each.separator != " " or each.rank.makes_columns]
    # With no names to go by, a comma beside another mark is the decimal one.
    order = found if hints.has_header else sorted(found, key=lambda each: each.separator in ", ")
    return max(order, key=lambda dialect: dialect.rank, default=None)


def _checked(separator: str) -> str:
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise DemurError(
            f"The separator must be one character, or comma, semicolon, tab, bar or space, not "
            f"{quoted(separator)}. Set it with --separator."
        )
    return separator


def _with_separator(lines: list[str], separator: str, hints: Hints) -> Dialect | None:
    """The layout that the lines have if this is their separator."""
    filled = (found for found in records(lines, separator, strict=False) if filled_width(found[1]))
    numbered = list(islice(filled, _SAMPLE_ROWS))
    if not numbered:
        return None
    rows = [row for _, row in numbered]
    place = hints.find_header(rows) if hints.has_header else 0
    header, body, lines_read = rows[place], rows[place + 1 :], numbered[place][0]
    if not hints.has_header:
        header, body, lines_read = (
            numbered_names(mode(map(len, rows))),
            rows,
            int(lines[0].isspace()),
        )

    usual_width = mode(map(len, body)) if body else len(header)
    usually_filled = mode(map(filled_width, body)) if body else 0
    names = header[: max(filled_width(header), usually_filled)]
    if usually_filled == len(header) + 1 and _has_row_names(lines, lines_read, body):
        names = ["", *header]
    fitting = sum(len(row) >= len(names) >= filled_width(row) for row in body)
    regularity = fitting / len(body) if body else 1.0
    return Dialect(
        separator=separator,
        names=[name.strip() for name in names],
        padding=max(usual_width - len(names), len(header) - len(names), 0),
        header=header if hints.has_header else [],
        titles=rows[:place],
        sample=[row for row in body if len(row) >= len(names)],
        body_start=len("".join(lines[:lines_read]).encode()),
        lines_above_body=lines_read,
        rank=_Rank(
            hints.matches(header) * hints.has_header,
            len(names) > 1 and regularity >= 0.5,
            regularity,
        ),
    )


def _has_row_names(lines: list[str], header_end: int, body: list[list[str]]) -> bool:
    """Whether each row opens with a quoted name that has no header, as R writes them."""
    is_quoted = all(line.startswith('"') for line in lines[header_end - 1 : header_end + 1])
    firsts = [row[0] for row in body]
    return is_quoted and len(set(firsts)) == len(firsts)
