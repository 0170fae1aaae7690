"""What `--per` means, and what the rules with a threshold for each group share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from demur import words
from demur.core import sql
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import combinations
from demur.core.predictions import Categories

# A name in each of a rule's columns. Without columns, everyone is the group ().
Group: TypeAlias = tuple[str, ...]


def parse_per(per: object) -> tuple[bool, tuple[str, ...]]:
    """Whether `--per` names the class, and the columns that it names."""
    given = [] if per is None else per if isinstance(per, list | tuple) else [per]
    names = list(dict.fromkeys(map(str, given)))
    return "class" in names, tuple(name for name in names if name != "class")


def columns_only(per: object, flag: str) -> tuple[str, ...]:
    """The columns that `--per` names, for a goal that has no threshold for each class."""
    has_class, columns = parse_per(per)
    if has_class:
        raise DemurError(
            f"--per class is for --coverage. With {flag}, --per takes a group's column. To catch "
            "one class, give --min-recall, and name the class with --positive."
        )
    return columns


def scope(columns: Sequence[str]) -> str:
    """Where a claim holds, to follow it in a sentence."""
    return f", in each group of {words.quoted(' & '.join(columns))}" if columns else ""


def title(group: Group) -> str:
    return " & ".join(group)


@dataclass(frozen=True)
class ByGroup:
    """A rule's numbers for each `known` group of its `columns`, and the `overall` ones."""

    columns: tuple[str, ...]
    known: Mapping[Group, Sequence[float]]
    overall: Sequence[float]

    def __post_init__(self) -> None:
        if any(len(group) != len(self.columns) for group in self.known):
            raise ValueError("a group must have a name in each of the rule's columns")

    @property
    def every(self) -> dict[Group, Sequence[float]]:
        """Each known group's numbers, and the overall ones as the group ()."""
        return {(): self.overall, **self.known}

    def of_rows(self, groups: Mapping[str, Categories], size: int) -> Array:
        """Each row's numbers. With no columns, there is one row of them for all."""
        if not self.columns:
            return np.array([self.overall], dtype=np.float64)
        found, place = combinations((groups[column] for column in self.columns), size)
        table = np.array([*(self.known.get(group, self.overall) for group in found), self.overall])
        numbers: Array = table[place]
        return numbers

    def unseen(self, groups: Mapping[str, Categories]) -> list[Group]:
        if not self.columns:
            return []
        columns = [groups[column] for column in self.columns]
        return sorted(set(combinations(columns, len(columns[0].codes))[0]) - set(self.known))


def sql_by_group(
    row: sql.Row, columns: Sequence[str], known: Mapping[Group, str], overall: str
) -> str:
    """Each group's own expression. An unseen group gets the `overall` one, or NULL."""
    if not columns:
        return overall
    branches = [
        (row.is_member(dict(zip(columns, group, strict=True))), value)
        for group, value in known.items()
    ]
    return sql.case(branches, overall if row.allows_unseen_groups else "NULL")
