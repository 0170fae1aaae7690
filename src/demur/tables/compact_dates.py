"""Dates written as digits alone, such as 202403. As numbers, only those of one length compare."""

import re

import numpy as np

from demur.core.arithmetic import Array

_SPELLINGS = {4: "YYYY", 6: "YYYYMM", 8: "YYYYMMDD", 12: "YYYYMMDDhhmm", 14: "YYYYMMDDhhmmss"}


def mismatch(bound: str, values: Array) -> str | None:
    """The fix, if the bound and all the values look like such dates, but of two lengths."""
    if not re.fullmatch(r"[0-9]{4,14}", bound) or not len(values):
        return None
    ours, theirs = _length(np.array([float(bound)])), _length(values)
    if ours is None or theirs is None or ours == theirs:
        return None
    return (
        f"The cells look like dates written {_SPELLINGS[theirs]} and the bound {_SPELLINGS[ours]}, "
        f"which do not compare as numbers. Write the bound as {_SPELLINGS[theirs]} too; or if they "
        f"are no dates, as {bound}.0."
    )


def _length(values: Array) -> int | None:
    """The digits of the values, if all could be dates of that many."""
    if not 1900 <= values[0] < 1e14 or (size := len(str(int(values[0])))) not in _SPELLINGS:
        return None
    # Six digits may be a year and its week.
    limits = [(1900, 2099), (1, 53 if size == 6 else 12), (1, 31)][: size // 2 - 1]
    for place, (least, most) in enumerate(limits):
        field = values // 10.0 ** (size - 4 - 2 * place)
        field = field % 100 if place else field
        if not ((least <= field) & (field <= most)).all():
            return None
    return None if (values % 1).any() else size
