"""Finds the row that names a table's columns, and matches the names asked for against it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

from demur.core.errors import DemurError
from demur.words import folded, listed

ROWS_SEARCHED = 60
_MOST_COMPARED, _LONGEST_NAME = 50_000, 1000
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?%?")
_YEAR = re.compile(r"(19|20)\d\d")


def name_key(name: str) -> str:
    """What two column names share when they differ only in case or spacing."""
    return re.sub(r"[\s_]+", "_", folded(name.strip().strip("\ufeff\u200b").strip()))


def match_pattern(pattern: str, name: str) -> str | None:
    """What the `*` of a pattern stands for in a column's name, if the name fits."""
    before, after = (
        r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", part)))
        for part in pattern.strip().split("*", 1)
    )
    found = re.fullmatch(f"{before}(.+){after}", name.strip(), re.IGNORECASE | re.DOTALL)
    return found[1].strip() if found else None


@dataclass(frozen=True)
class Hints:
    """The names that the header is expected to hold: those asked for, and the usual ones."""

    asked: tuple[str, ...] = ()
    usual: tuple[str, ...] = ()
    has_header: bool = True

    def matches(self, row: Sequence[str]) -> int:
        """How many of the names the row holds. One that was asked for counts twice."""
        row = [cell for cell in row[:_MOST_COMPARED] if len(cell) < _LONGEST_NAME]
        keys = {name_key(cell) for cell in row}
        asked = sum(
            name_key(name) in keys
            or ("*" in name and any(match_pattern(name, cell) for cell in row))
            for name in self.asked
        )
        return 2 * asked + len(keys.intersection(self.usual))

    def find_header(self, rows: Sequence[Sequence[str]]) -> int:
        """The header's place among a table's first rows, none of them empty.

        It is the row that holds the most of the expected names; failing that, the first that is
        filled about as far as the table is wide. What stands above it is a title.
        """
        usual_width = mode(map(len, rows))
        fullest = max(_filled(row) for row in rows if len(row) == usual_width)

        def rank(place: int) -> tuple[int, bool, int]:
            row = rows[place]
            is_full = _filled(row) >= max(fullest - 1, min(fullest, 2))
            return self.matches(row), is_full, -place

        return max(range(min(len(rows), ROWS_SEARCHED)), key=rank)


def numbered_names(width: int) -> list[str]:
    return [str(place + 1) for place in range(width)]


def check_is_header(row: Sequence[str], title: str) -> None:
    """Refuses a row of numbers as a header, unless they are years or pandas' own 0, 1, 2."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if not all(len(cell) < _LONGEST_NAME and _NUMBER.fullmatch(cell) for cell in cells):
        return
    if cells != [str(n) for n in range(len(cells))] and not all(map(_YEAR.fullmatch, cells)):
        raise DemurError(
            f"The first row of {title} is numbers ({listed(cells, 4)}), not names. Give "
            "--no-header, and name the columns by their places, as in --label 1 --score 2."
        )


def filled_width(row: Sequence[str]) -> int:
    """The row's length without the empty cells at its end."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


class NonDataRows:
    """Recognises the rows that are not data: empty ones, and the header or titles repeated."""

    def __init__(self, header_and_titles: Sequence[Sequence[str]]) -> None:
        self._rows = {self._key(row) for row in header_and_titles}
        self._openings = {key[0] for key in self._rows if key} | {""}

    def __contains__(self, row: Sequence[str]) -> bool:
        if row and not self._may_open_with(row[0]):
            return False
        key = self._key(row)
        return not key or key in self._rows

    def _may_open_with(self, cell: str) -> bool:
        """A quick test of the first cell, which spares most rows the full comparison."""
        if cell[:1].isdigit() and cell.replace(".", "", 1).isdigit():
            return cell in self._openings
        return name_key(cell) in self._openings

    @staticmethod
    def _key(row: Sequence[str]) -> tuple[str, ...]:
        return tuple(name_key(cell) for cell in row[: filled_width(row)])


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
