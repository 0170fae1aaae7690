"""What the text of a label or a decision means."""

import re
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.predictions import Categories
from demur.tables.cells import MISSING_WORDS, CellError, Numbers, NumberStyle, parse_number
from demur.words import folded, listed, natural_order, quoted

_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_LETTERS = {"t": "1", "y": "1", "f": "0", "n": "0"}
_NUMBERED = re.compile(r"label_(0|[1-9][0-9]*)|tensor\(\[?([0-9]+)\.?\]?(?:, [^()]*)?\)")
_PADDED_INTEGER = re.compile(r"\+?(-?\d+)([.,]0+(e[+-]?0+)?)?", re.ASCII)
# As numpy.savetxt and a spreadsheet write whole numbers. 2E5, with no sign, may be a name.
_SCIENTIFIC = re.compile(r"-?\d(\.\d{1,20})?e\+(0\d|1[0-4])", re.ASCII)


def value_key(text: str) -> str:
    """What two spellings of one value share: Fraud and fraud, or 1 and 1.0."""
    key = folded(text.strip()).replace("−", "-")
    if _SCIENTIFIC.fullmatch(key) and (number := Fraction(key)).denominator == 1:
        return str(number)
    whole = _PADDED_INTEGER.fullmatch(key)
    return key if whole is None else "0" if whole[1] == "-0" else whole[1]


def class_key(text: str) -> str:
    """As `value_key`, and true, yes, 1, LABEL_1 and tensor(1) are one class too."""
    key = value_key(text)
    if numbered := _NUMBERED.fullmatch(key):
        return numbered[1] or numbered[2]
    return _WORDS.get(key, key)


def is_missing(text: str) -> bool:
    return text.lower() in MISSING_WORDS


def is_fractional(text: str) -> bool:
    try:
        number = parse_number(text, NumberStyle(is_share=True))
    except ValueError:
        return False
    return isinstance(number, Fraction) and number.denominator != 1


def translate(cells: Categories, meaning: Callable[[str], object], dtype: type) -> Numbers:
    """Each cell's meaning; None is missing. Names are tried in the order of their first rows,
    so that a `ValueError` is reported where a reader of the file would first meet it."""
    first_rows = _first_rows(cells)
    meanings: list[object] = [None] * len(cells.names)
    for code in np.argsort(first_rows).tolist():
        try:
            meanings[code] = meaning(cells.names[code])
        except ValueError as error:
            seen = sorted((n for n in cells.names if not is_missing(n)), key=natural_order)
            is_asked = "--positive" in str(error)
            is_listed = len(seen) > 1 and all(listed([name]) in str(error) for name in seen)
            shown = f" The values here are {listed(seen)}." * (is_asked and not is_listed)
            raise CellError(int(first_rows[code]), f"{error}{shown}") from None
    missing = np.array([value is None for value in meanings], dtype=bool)
    zero = Fraction(0) if dtype is object else 0
    values: Array = np.array([zero if value is None else value for value in meanings], dtype=dtype)
    return Numbers(values[cells.codes], missing[cells.codes] if missing.any() else None)


class Outcomes:
    """Reads a column of two values as 1 and 0, and refuses a third, in whatever batch it comes.

    With `against_rest`, everything but the positive value is 0. With `probabilities`, any
    number from 0 to 1 is taken as it is.
    """

    def __init__(
        self, role: str, positive: str | None, *, against_rest: bool, probabilities: bool
    ) -> None:
        self._role, self.positive = role, positive
        self._against_rest, self._probabilities = against_rest, probabilities
        self._negative: str | None = None
        self._spellings: dict[str, str] = {}
        self.seen: dict[str, str] = {}

    @property
    def names(self) -> tuple[str, str]:
        """What to call the negative and the positive outcome, as the column spells them."""
        event = "1" if self.positive is None else class_key(self.positive)
        others = [name for key, name in self.seen.items() if key != event]
        positive = self.seen.get(event, self.positive or "1")
        negative = (
            others[0] if len(others) == 1 else "0" if self.positive is None else f"not {positive}"
        )
        return _plain(negative), _plain(positive)

    @property
    def saw_positive(self) -> bool:
        return self.positive is not None and class_key(self.positive) in self.seen

    def notes(self) -> list[str]:
        if self.positive is None or not self.seen:
            return []
        event = f"--positive {quoted(self.positive)}"
        others = sorted(name for key, name in self.seen.items() if key != class_key(self.positive))
        if not self.saw_positive:
            return [f"No {self._role} is {event}; the values are {listed(others)}."]
        if len(others) > 1:
            return [f"As a {self._role}, {listed(others)} all count against {event}."]
        return []

    def meaning(self, text: str) -> Fraction | None:
        key = class_key(text)
        is_event = self.positive is not None and key == class_key(self.positive)
        # Among many classes a full stop may be one, as it is among the parts of speech.
        is_blank = (key == "none" and self.positive is None) or (
            key == "." and not self._against_rest
        )
        if not is_event and (is_missing(text) or is_blank):
            return None
        if self.positive is None:
            self._check_letters(text, key)
            return self._usual_meaning(text, _LETTERS.get(key, key))
        if not is_event and not self._against_rest:
            self._check_only_negative(text, key)
        self.seen[key] = min(text, self.seen.get(key, text))
        return Fraction(is_event)

    def _check_letters(self, text: str, key: str) -> None:
        """Refuses letters other than the pairs Y/N and T/F: F and N may be fraud and normal."""
        if key in _LETTERS or key in ("0", "1", "-1"):
            self._spellings.setdefault(key, text)
        keys = set(self._spellings)
        if keys & set(_LETTERS) and not (keys <= {"y", "n"} or keys <= {"t", "f"}):
            raise ValueError(
                f"{listed(self._spellings.values())} are not a pair such as Y/N or T/F, so demur "
                "cannot tell which value is the event. Name it with --positive."
            )

    def _usual_meaning(self, text: str, key: str) -> Fraction:
        if key in ("0", "-1"):
            self._check_only_negative(text, key)
        elif key != "1":
            return self._probability(text)
        self.seen[key] = min(text, self.seen.get(key, text))
        return Fraction(key == "1")

    def _probability(self, text: str) -> Fraction:
        try:
            number = parse_number(text, NumberStyle(is_share=True))
        except ValueError:
            number = None
        if isinstance(number, Fraction) and 0 <= number <= 1:
            if self._probabilities or number.denominator == 1:
                return number
            fix = (
                "Give each vote or case a row, or count them with --count. --population takes "
                "true probabilities, but allows for no noise, so it is never for a sample."
            )
            if self._role != "label":
                fix = "If the column holds probabilities, give it as --score."
            raise ValueError(f"{quoted(text)} is not a {self._role} of 0 or 1. {fix}")
        if len(self.seen) >= 2:
            raise ValueError(self._third(text, list(self.seen.values())))
        raise ValueError(
            f"{quoted(text)} is not one of 0/1, true/false, yes/no or -1/1, so demur cannot tell "
            "which value is the event. Name it with --positive."
        )

    def _check_only_negative(self, text: str, key: str) -> None:
        if self._negative not in (None, key):
            others = [self.seen[self._negative or ""], self.positive or self.seen.get("1", "1")]
            if self.positive is not None and not self.saw_positive:
                raise ValueError(
                    f"both {quoted(others[0])} and {quoted(text)} differ from --positive "
                    f"{quoted(self.positive)}. Check its spelling, or correct the third value."
                )
            raise ValueError(self._third(text, others))
        self._negative = key

    def _third(self, text: str, others: list[str]) -> str:
        unknown = " If the outcome is not known, blank it." if self._role == "label" else ""
        return (
            f"{quoted(text)} is a third value, beside {quoted(others[0])} and {quoted(others[1])}. "
            f"Recode it as the one that it comes to.{unknown} Removing its rows could hide the "
            "model's errors. For many classes, give --probs or --logits."
        )


class ClassIndex:
    """Finds a label among the classes that have columns."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes
        self._exact = {name: index for index, name in enumerate(classes)}
        self._close: dict[str, int | None] = {}
        for index, name in enumerate(classes):
            key = class_key(name)
            self._close[key] = None if key in self._close else index

    def find(self, text: str) -> int | None:
        return self._exact[text] if text in self._exact else self._close.get(class_key(text))

    def mismatch(self, classes: Sequence[str], place: str) -> DemurError:
        odd = sorted(set(classes) ^ set(self.classes))
        return DemurError(
            f"In {place}: the classes differ from those before, in {listed(odd)}. "
            "Give every row and file the same classes."
        )


def is_usual_pair(keys: Collection[str]) -> bool:
    return any(set(keys) <= pair for pair in ({"0", "1"}, {"-1", "1"}, {"y", "n"}, {"t", "f"}))


def _plain(name: str) -> str:
    """1.0 is 1, and a word stays as it is."""
    return value_key(name) if _PADDED_INTEGER.fullmatch(name.replace("−", "-")) else name


def _first_rows(cells: Categories) -> Array:
    """The row in which each name first occurs. The search widens only as far as it must."""
    length = 256
    while True:
        codes, rows = np.unique(cells.codes[:length], return_index=True)
        if len(codes) == len(cells.names) or length >= len(cells.codes):
            return rows
        length *= 16


def typed_classes(classes: Sequence[str]) -> tuple[Any, ...]:
    """Integers or booleans where every name spells one, so that they compare with labels."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes):
        return tuple(map(int, classes))
    if sorted(map(str.lower, classes)) == ["false", "true"]:
        return tuple(name.lower() == "true" for name in classes)
    return tuple(classes)
