"""What one written date means: its first day, and whether it stands for a day or for longer."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import lru_cache

from demur.core.errors import DemurError
from demur.words import quoted

PERIODS = ("day", "week", "month", "quarter", "year")
# Formats under which a date is a count of days or of seconds.
EXCEL, UNIX = "excel", "unix"

_MONTHS = (
    "january januar janvier enero gennaio janeiro januari janner",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_FILLER = re.compile(
    r"^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|(?<=\d)(st|nd|rd|th|er)\b"
    r"|\b(de|of)\b|[\u5e74\u6708\u65e5\u1100-\u11ff]"
)
_QUARTER = re.compile(r"(?P<y>\d{4})[-/ ]?q(?P<q>[1-4])|q(?P<q2>[1-4])[-/ ]?(?P<y2>\d{4})")
_WEEK = re.compile(r"(\d{4})[- ]?w(\d\d?)")
_FIELDS = re.compile(
    r"[ ,]*(?:(?:\d+|[a-z]+)(?:[-/., ]+|$|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))){2,3}"
)
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d+\.?")
_DIRECTIVES = {"d": "d", "e": "d", "m": "m", "b": "m", "B": "m", "Y": "y", "y": "y", "F": "ymd"}
_ORDERS = ("ymd", "dmy", "mdy", "ydm", "ym", "my", "y")
_LONGEST_DATE = 60


def field_order(date_format: str) -> str:
    """What --date-format says: the order of day, month and year, such as "dmy"; or a count."""
    text = str(date_format).strip()
    if text.lower() in (EXCEL, UNIX) or text == "%s":
        return EXCEL if text.lower() == EXCEL else UNIX
    if "%" in text:
        letters = re.findall(r"%-?(.)", text)
        order = "".join(_DIRECTIVES.get(c, "" if c in "aAHIMSfpzZT" else "?") for c in letters)
    else:
        without_time = re.sub(r"['t ]*h.*", "", re.sub("mon(th)?", "m", text.lower()))
        order = re.sub(r"(.)\1+", r"\1", re.sub(r"[\W_]", "", without_time))
    if order not in _ORDERS:
        raise DemurError(
            "--date-format takes a format such as DD/MM/YYYY, MM/DD/YYYY or %d.%m.%y, or else "
            f"excel or unix for dates stored as numbers. It cannot be {quoted(text)}."
        )
    return order


@lru_cache(maxsize=2**16)
def parse_date(text: str, order: str | None) -> tuple[date, str]:
    """The first day of a date, and the period that it spans. A `ValueError` says what is wrong."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text[:_LONGEST_DATE]))
    plain = _FILLER.sub(" ", plain.lower()).strip()
    readings = _readings(plain, order) if plain.isascii() and len(text) < _LONGEST_DATE else set()
    if len(readings) == 1:
        return readings.pop()
    if readings:
        raise ValueError(ambiguity(text, [day for day, _ in readings]))
    if order is not None:
        raise ValueError(f"{quoted(text)} is not a date in the --date-format given. Check both.")
    fix = "Write it as 2024-03-01, or give --date-format, such as DD/MM/YYYY."
    if re.fullmatch(r"\d{5,}(\.\d+)?", plain):
        fix = (
            "For a spreadsheet's day numbers give --date-format excel, for the time since 1970 "
            "--date-format unix, and otherwise a format such as DDMMYYYY."
        )
    elif re.fullmatch(r"\d{1,3}", plain):
        fix = "Give numbered periods as --segment."
    raise ValueError(f"{quoted(text)} is not a date. {fix}")


def ambiguity(text: str, days: list[date], rival: str = "MM/DD/YYYY") -> str:
    """The sentences that refuse a date which could be any of these days."""
    *others, last = (f"{day.day} {_month_name(day)} {day.year}" for day in sorted(days))
    return (
        f"{quoted(text)} is ambiguous: it could be {', '.join(others)} or {last}. Say which "
        f"with --date-format DD/MM/YYYY or {rival} (for audit, tally and sample), or write "
        "the year first, in full."
    )


def _readings(text: str, order: str | None) -> set[tuple[date, str]]:
    if found := _QUARTER.fullmatch(text):
        month = 3 * int(found["q"] or found["q2"]) - 2
        fields = [found["y"] or found["y2"], str(month)]
        return {(day, "quarter") for day, _ in _valid(fields, ["ym"])}
    if found := _WEEK.fullmatch(text):
        with suppress(ValueError):
            return {(date.fromisocalendar(int(found[1]), int(found[2]), 1), "week")}
        return set()
    if found := re.fullmatch(r"(\d+)(\.0)?", text):
        return _unseparated(found[1], order)
    if not _FIELDS.fullmatch(text):
        return set()
    fields = re.findall(r"\d+|[a-z]+", text)
    return _valid(fields, _possible_orders(text, fields, order))


def _possible_orders(text: str, fields: list[str], order: str | None) -> list[str]:
    opens_with_year = fields[0].isdigit() and len(fields[0]) == 4
    has_word = not all(map(str.isdigit, fields))
    if order is not None and len(order) == len(fields):
        # A sheet may hold typed dates, which come year first, among those left as text.
        return ["ymd"[: len(fields)] if opens_with_year and order[0] != "y" else order]
    if len(fields) == 2:
        # 2024.1 may be a quarter, a fraction or October, and Mar-24 a day or a month.
        has_year = any(field.isdigit() and len(field) == 4 for field in fields)
        return ["ym", "my"] if has_year and not re.fullmatch(r"\d{4}[.,]\d+", text) else []
    if opens_with_year:
        return ["ymd"]
    if _DOTTED.fullmatch(text):
        return ["dmy"]
    return ["dmy", "mdy"] if has_word else ["dmy", "mdy", "ymd"]


def _unseparated(digits: str, order: str | None) -> set[tuple[date, str]]:
    """Digits alone, such as 2024, 202403 or 20240301. As a number, 01032024 has lost its zero."""
    if order is None:
        order = {4: "y", 6: "ym", 8: "ymd"}.get(len(digits))
        if order is None or not 1000 <= int(digits[:4]) <= (2999 if order == "y" else 2099):
            return set()
        if order != "y" and int(digits[:4]) < 1900:
            return set()
    digits = digits.zfill(len(digits) + len(digits) % 2)
    fields, year_digits = [], len(digits) - 2 * (len(order) - 1)
    for letter in order:
        width = max(year_digits, 0) if letter == "y" else 2
        fields.append(digits[:width])
        digits = digits[width:]
    return _valid(fields, [order]) if order in _ORDERS else set()


def _valid(fields: list[str], orders: list[str]) -> set[tuple[date, str]]:
    """The real dates that the fields spell in any of these orders."""
    found = set()
    for order in orders:
        named = dict(zip(order, fields, strict=True))
        year, month, day = named["y"], named.get("m", "1"), named.get("d", "1")
        if len(year) not in (2, 4) or len(day) > 2 or (month.isdigit() and len(month) > 2):
            continue
        with suppress(ValueError):
            # Two digits are a year from 1969 to 2068, as in POSIX.
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
            first = date(century + int(year), _month_number(month), int(day))
            found.add((first, ("year", "month", "day")[len(order) - 1]))
    return found


def _month_number(field: str) -> int:
    """A month's number, from itself or from three or more letters of its name; otherwise 0."""
    if field.isdigit():
        return int(field)
    fitting = [n for n, names in enumerate(_MONTHS, 1) if f" {field}" in f" {names}"]
    return fitting[0] if len(fitting) == 1 and len(field) >= 3 else 0


def _month_name(day: date) -> str:
    return _MONTHS[day.month - 1].split()[0].title()
