"""Pieces of SQL text, from which each calibrator and each rule writes its own expression.

They use only what SQLite, DuckDB and PostgreSQL share. policy/dialects.py adapts them to others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from demur.core.errors import DemurError
from demur.words import printable, quoted

# What `str.strip` trims, but for line breaks: the databases share no escape, so each stands in the
# text as it is, and the expression is one line.
_ASCII_SPACES = " \t"
_SPACES = (
    f"{_ASCII_SPACES}\x1f\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"
    "\u200a\u202f\u205f\u3000"
)
_DIGITS = "0123456789"


@dataclass(frozen=True)
class Row:
    """A row of the user's table, as SQL sees it.

    `given` is the model's output, and `score` is the same with a logit turned into a probability.
    `is_among(column, names)` tests the row's group. `classes` are the negative and the positive.
    `top_label` is the model's own answer, if the score is its confidence in that.
    """

    given: str
    score: str
    is_among: Callable[[str, Sequence[str]], str]
    classes: tuple[str, ...]
    allows_unseen_groups: bool
    top_label: str | None = None

    def is_member(self, group: Mapping[str, str]) -> str:
        """Whether the row has each of these names, by column."""
        return " AND ".join(self.is_among(column, [name]) for column, name in group.items())

    def class_from(self, probability: str, threshold: float) -> str:
        """The positive class from the threshold upwards, and the negative below it."""
        if self.top_label is not None:
            return self.top_label
        negative, positive = map(text, self.classes)
        return case([(f"{probability} >= {number(threshold)}", positive)], negative)


def sigmoid(logit: str) -> str:
    """1 / (1 + e^−x), with the tails apart: some databases raise an error where EXP overflows."""
    branches = [(f"{logit} < -690", number(1e-300)), (f"{logit} > 36.7", f"1 - {number(2**-53)}")]
    return case(branches, f"1 / (1 + EXP(-({logit})))")


def logit(probability: str) -> str:
    """ln(p / (1 − p))."""
    return f"LN({probability} / (1 - {probability}))"


def softplus(value: str) -> str:
    """ln(1 + e^x), which is x itself where EXP might overflow, and 0 where it might underflow."""
    branches = [(f"{value} > 36.7", value), (f"{value} < -40", number(0))]
    return case(branches, f"LN(1 + EXP({value}))")


def flushed(value: str) -> str:
    """The value, but 0 under about 1e-266: PostgreSQL raises an error if a product underflows."""
    return f"({value} + 1e-250 - 1e-250)"


def case(branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    """The value of the first branch whose test holds."""
    if not branches:
        return otherwise
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
    return f"(CASE {whens} ELSE {otherwise} END)"


def number(value: float) -> str:
    """A literal with an exponent, which makes it a float and not a decimal."""
    digits = repr(float(value))
    digits = digits if "e" in digits else f"{digits}e0"
    return f"({digits})" if digits.startswith("-") else digits


def trimmed(column: str) -> str:
    """The column as text, without the white space at its ends."""
    return f"TRIM({_as_text(column)}, '{_SPACES}')"


def is_number(column: str) -> str:
    """Whether the column holds a number, or text that CAST reads whole as one.

    SQLite casts any other text to 0 or to its first digits, and other databases raise an error.
    They share no regular expressions, so signs and digits are peeled off to see what is left.
    """
    cell = f"TRIM({_as_text(column)}, '{_ASCII_SPACES}')"
    left = f"LTRIM(RTRIM(LTRIM({cell}, '+-'), '{_DIGITS}'), '.{_DIGITS}')"
    any_form = " AND ".join(
        [
            f"LOWER({left}) IN ('', 'e', 'e+', 'e-')",
            f"SUBSTR(LTRIM({cell}, '+-.'), 1, 1) BETWEEN '0' AND '9'",
            f"SUBSTR({cell}, 2, 1) NOT IN ('+', '-')",
            f"RTRIM({cell}, 'eE+-') = {cell}",
            f"{cell} NOT LIKE '%.%.%'",
        ]
    )
    # Turning a number into text is slow, so the usual form of a probability is tried first.
    return f"RTRIM({_as_text(column)}, '{_DIGITS}') = '0.' OR ({any_form})"


def is_present(column: str) -> str:
    """Whether the table has the column. SQLite takes a quoted name that it lacks for text."""
    return f"COALESCE({_as_text(column)}, '') <> {text(column)}"


def _as_text(column: str) -> str:
    return f"CAST({identifier(column)} AS VARCHAR)"


def identifier(name: str) -> str:
    """A column's name, quoted."""
    return '"' + _checked(name).replace('"', '""') + '"'


def text(value: str) -> str:
    """A string literal."""
    return "'" + _checked(value).replace("'", "''") + "'"


def _checked(name: str) -> str:
    if printable(name) != name:
        raise DemurError(
            f"The name {quoted(name)} holds a control code, which SQL text cannot show safely. "
            "Rename it and fit again, or use demur apply."
        )
    return name
