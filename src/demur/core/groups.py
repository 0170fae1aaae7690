"""Groups of rows: their names, and their combinations across columns."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.cells import compact
from demur.core.predictions import Categories, Predictions
from demur.words import folded, natural_order

MISSING = "(missing)"
_BAND = re.compile(r"under -?[0-9.]+|(-?[0-9]+(?:\.[0-9]+)?) (?:to under -?[0-9.]+|and over)")


def combinations(columns: Iterable[Categories], size: int) -> tuple[list[tuple[str, ...]], Array]:
    """The combinations of names that occur in `size` rows, and each row's place among them."""
    groups: list[tuple[str, ...]] = [()]
    group = np.zeros(size, dtype=np.intp)
    for column in columns:
        width = len(column.names)
        pairs = column.codes if len(groups) == 1 else group * width + column.codes
        keys, group = compact(pairs, len(groups) * width)
        groups = [(*groups[key // width], column.names[key % width]) for key in keys.tolist()]
    return groups, group


def usual_spellings(
    rows_by_name: Iterable[tuple[str, float]], *, keep_case: bool
) -> dict[str, str]:
    """For each name, the commonest of those that differ from it only in case or Unicode form."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, rows in rows_by_name:
        spellings[name if keep_case else folded(name)][name] += int(rows)
    usual: dict[str, str] = {}
    for used in spellings.values():
        commonest = min(used.items(), key=lambda item: (-item[1], item[0]))[0]
        is_missing = not commonest or folded(commonest) == MISSING
        usual |= dict.fromkeys(used, MISSING if is_missing else commonest)
    return usual


def renamed(column: Categories, new_name: Mapping[str, str]) -> Categories:
    """The column under new names. Groups that get the same name become one."""
    names = sorted({new_name[name] for name in column.names})
    number = {name: code for code, name in enumerate(names)}
    return Categories(
        np.array([number[new_name[n]] for n in column.names])[column.codes], tuple(names)
    )


def group_order(name: str) -> tuple[bool, object]:
    """A sort key: natural order, with bands by their lower edges, and the missing group last."""
    if band := _BAND.fullmatch(name):
        return False, (["", float(band[1] or -math.inf)], name)
    return name == MISSING, natural_order(name)


def rows_of_each(group: Array, size: int) -> list[Array]:
    """The rows in each of `size` groups, in order."""
    stops = np.cumsum(np.bincount(group, minlength=size))
    return np.split(np.argsort(group, kind="stable"), stops)[:-1]


def with_usual_spellings(rows: Predictions, *, keep_case: bool) -> Predictions:
    """The rows with each group under its commonest spelling."""
    groups = {}
    for name, column in rows.groups.items():
        sizes = np.bincount(column.codes, floats(rows.counts), len(column.names))
        usual = usual_spellings(zip(column.names, sizes, strict=True), keep_case=keep_case)
        groups[name] = renamed(column, usual).without_unused()
    return replace(rows, groups=groups)
