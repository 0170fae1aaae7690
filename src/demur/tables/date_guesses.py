"""Dates whose order is only the usual one, such as 10.01.2024 and 24-Mar-20.

Each is read day first. That stands only if the whole column makes the other readings implausible.
"""

from collections.abc import Collection
from datetime import date

from demur.tables.date_spellings import ambiguity, parse_date


def is_guessed(text: str) -> bool:
    """Whether the order of a written date could be open. One that opens with its year is not."""
    return bool(text) and not text[:4].isdigit()


def doubt_of(texts: Collection[str]) -> str | None:
    """What is ambiguous in a column's guessed dates, if all can as well be read another way."""
    written = sorted(texts)
    usual = _read(written, None)
    days, years = {day.day for day in usual}, {day.year for day in usual}
    # The first of each month is far likelier than the first days of January, or the year 2001.
    if days <= {1}:
        return None
    # A column has more days of the month than it has years.
    for order in ("mdy",) if len(days) > len(years) else ("mdy", "ymd"):
        for text, ours, theirs in zip(written, usual, _read(written, order), strict=False):
            if ours != theirs:
                rival = "MM/DD/YYYY" if order == "mdy" else "YY/MM/DD"
                return ambiguity(text, [ours, theirs], rival)
    return None


def _read(texts: list[str], order: str | None) -> list[date]:
    """The dates in this order, or none if any is impossible."""
    try:
        return [parse_date(text, order)[0] for text in texts]
    except ValueError:
        return []
