"""--proxy: a cheap label or probability, read as how likely the outcome is to be 1."""

from contextlib import suppress
from fractions import Fraction

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.core.predictions import Categories
from demur.tables import cells, labels
from demur.tables.cells import CellError, Numbers, NumberStyle
from demur.tables.parsers import Probability
from demur.words import quoted

_PROBABILITY = Probability(hint="A --proxy is a label or a probability; for percentages, add a %.")
_SHARE = NumberStyle(is_share=True)


def has_fractions(column: pa.Array) -> bool:
    """Whether a cell is a number between whole ones, which only a probability can be."""
    with suppress(CellError):
        return bool((cells.numbers(column, _SHARE).values % 1 > 0).any())
    with suppress(CellError):
        return any(map(labels.is_fractional, cells.names(column).names))
    return False


def probabilities(column: pa.Array) -> Numbers:
    return _PROBABILITY.read(column, "proxy", _SHARE, False)


def is_numbered(positive: str | None) -> bool:
    """Whether --positive is a number, so that a proxy's 0 and 1 may be labels like it."""
    return positive is not None and _number(labels.class_key(positive)) is not None


def of_event(column: pa.Array, outcomes: labels.Outcomes) -> Numbers:
    """Each cell as a probability, or as a label whose meaning `outcomes` gives."""
    takes_numbers = not is_numbered(outcomes.positive)
    if takes_numbers:
        with suppress(CellError):
            return probabilities(column)

    def meaning(text: str) -> Fraction | float | None:
        number = _number(text)
        if takes_numbers and number is not None and 0 <= number <= 1:
            return number
        try:
            return outcomes.meaning(text)
        except ValueError:
            raise ValueError(
                f"{quoted(text)} is neither one of the label's two values nor a probability from 0 "
                "to 1. Spell the --proxy as the label is, and blank it where it has no answer."
            ) from None

    return labels.translate(cells.names(column), meaning, np.float64)


def of_top_label(
    column: pa.Array, top: Categories, index: labels.ClassIndex | None
) -> tuple[Numbers, set[bool]]:
    """1 where a cell names the top label and 0 where it names another; and which of those occur.

    Where the classes are not called so, 1, yes and true say that the top label is right. With no
    `index` of the classes, each row's top label shows how they are called.
    """
    found = cells.names(column)
    keys, top_keys = ([labels.class_key(name) for name in each.names] for each in (found, top))
    numbers = {key: number for number, key in enumerate(dict.fromkeys([*keys, *top_keys]))}

    def per_row(values: list[object], of: Categories = found) -> Array:
        return np.array(values)[of.codes]

    agrees = per_row([numbers[k] for k in keys]) == per_row([numbers[k] for k in top_keys], top)
    is_verdict = per_row([key in ("0", "1") for key in keys])
    if index is None:
        is_verdict &= per_row([_number(key) is None for key in top_keys], top)
    else:
        is_verdict &= per_row([index.find(name) is None for name in found.names])
    missing = per_row([labels.is_missing(name) for name in found.names])
    values = np.where(is_verdict, per_row([key == "1" for key in keys]), agrees)
    met = set(np.unique((agrees | is_verdict)[~missing]).tolist())
    return Numbers(values.astype(np.float64), missing if missing.any() else None), met


def _number(text: str) -> Fraction | float | None:
    with suppress(ValueError):
        return cells.parse_number(text, _SHARE)
    return None
