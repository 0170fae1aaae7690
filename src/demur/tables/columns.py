"""The roles that columns play, and finding each in a table."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demur.core import limits
from demur.core.errors import DemurError
from demur.tables.formats.frames import column_names
from demur.tables.formats.header import Hints, match_pattern, name_key
from demur.tables.table import Table
from demur.words import listed, natural_order, quoted

USUAL_LABELS = ("label", "y", "y_true", "target", "outcome")
USUAL_SCORES = ("score", "p", "prob", "probability", "y_prob")
OUTPUT_ROLES = ("score", "logit", "probs", "logits", "rating", "prediction")
CLASS_ROLES = ("probs", "logits")


@dataclass(frozen=True)
class Filter:
    column: str
    value: str
    excludes: bool = False

    def __str__(self) -> str:
        return f"{self.column}{'!' * self.excludes}={self.value}"


@dataclass(frozen=True)
class Columns:
    """The names that a user gave. `roles` maps a flag, such as "label", to a column's name."""

    roles: Mapping[str, str]
    by: tuple[str, ...] = ()
    where: tuple[Filter, ...] = ()
    positive: str | None = None
    classes: tuple[str, ...] | None = None
    arrays: Mapping[str, Any] = field(default_factory=dict)
    wants_label: bool = True
    features: tuple[str, ...] = ()

    @property
    def output(self) -> str | None:
        """The role that holds what the model gave."""
        return next((role for role in OUTPUT_ROLES if role in self.roles), None)

    @property
    def hints(self) -> Hints:
        asked = (*self.roles.values(), *self.by, *(each.column for each in self.where))
        return Hints(asked, tuple(name for _, usual in self.unnamed for name in usual))

    @property
    def unnamed(self) -> list[tuple[str, tuple[str, ...]]]:
        """The roles that were given no column, with the names that each usually has."""
        lacks_label = self.wants_label and "label" not in self.roles
        roles = (("score", USUAL_SCORES, self.output is None), ("label", USUAL_LABELS, lacks_label))
        return [(role, usual) for role, usual, is_lacking in roles if is_lacking]


def gather_columns(
    roles: Mapping[str, Any],
    *,
    has_data: bool,
    by: Any = None,
    feature: Any = None,
    where: Any = None,
    positive: object = None,
    classes: Iterable[object] | None = None,
) -> Columns:
    """From a call's keywords, each of which names a column or holds one."""
    given = {role: value for role, value in roles.items() if value is not None}
    _check_roles(given)
    arrays = {role: value for role, value in given.items() if not isinstance(value, str)}
    names = {role: role if role in arrays else value for role, value in given.items()}
    conditions = filters_in(where)
    asked = {name_key(name) for name in (*names.values(), *(c.column for c in conditions))}
    group_names, group_arrays = _groups(by, has_data, asked)
    feature_names, feature_arrays = _groups(feature, has_data, asked, "feature")
    group_arrays |= feature_arrays
    by_name = [name for name in (*group_names, *feature_names) if name not in group_arrays]
    named = [name for role, name in names.items() if role not in arrays]
    in_frame = {name_key(name) for name in (*named, *by_name, *(c.column for c in conditions))}
    if clash := next(
        (name for name in (*arrays, *group_arrays) if name_key(name) in in_frame), None
    ):
        raise DemurError(
            f"{quoted(clash)} is both an array and the name of another column in this call. "
            "Put the array into the frame under a name of its own."
        )
    if repeated := _repeated(group_names, name_key):
        raise DemurError(f"The column {quoted(repeated)} is given twice. Give each --by once.")
    matrix = next((arrays[role] for role in CLASS_ROLES if role in arrays), None)
    if classes is not None and not any(role in given for role in CLASS_ROLES):
        raise DemurError("--classes names the columns of --probs or --logits. Give one of them.")
    classes = column_names(matrix) if classes is None else classes
    return Columns(
        roles=names,
        by=tuple(group_names),
        where=tuple(conditions),
        positive=None if positive is None else str(positive).strip(),
        classes=None if classes is None else tuple(str(name).strip() for name in classes),
        arrays=arrays | group_arrays,
        features=tuple(feature_names),
    )


def with_usual_names(columns: Columns, table: Table) -> tuple[Columns, list[str]]:
    """The label and score filled in from their usual names, with a note on each choice."""
    roles, notes = dict(columns.roles), []
    taken = {name_key(name) for name in (*roles.values(), *columns.by)}
    for role, usual in columns.unnamed:
        fitting = [name for name in table.names if name_key(name) in set(usual) - taken]
        if len(fitting) > 1:
            raise DemurError(
                f"The {role} could be any of {listed(fitting)}. Name it with --{role}."
            )
        if fitting:
            roles[role] = fitting[0]
            notes.append(f"Took the column {quoted(fitting[0])} as --{role}.")
        elif role == "score":
            raise DemurError(
                "Name the column of predictions with --score (or --logit, --probs, --logits, "
                f"--rating or --prediction). {_columns_there(table)}"
            )
    return replace(columns, roles=roles), notes


def find_column(table: Table, name: str, flag: str) -> int:
    """The column's position. An exact name wins; case and spacing may otherwise differ."""
    exact = [at for at, found in enumerate(table.names) if found == name]
    close = exact or [
        at for at, found in enumerate(table.names) if name_key(found) == name_key(name)
    ]
    if len(close) > 1:
        raise DemurError(
            f"--{flag} {quoted(name)} fits {len(close)} columns of {table.title} (numbers "
            f"{' and '.join(str(at + 1) for at in close[:5])}). Rename or remove all but one."
        )
    if not close:
        keys = {name_key(found): found for found in table.names if found}
        nearest = [keys[key] for key in difflib.get_close_matches(name_key(name), keys)]
        guess = f" Did you mean {' or '.join(map(quoted, nearest))}?" if nearest else ""
        raise DemurError(
            f"--{flag} {quoted(name)} is not a column of {table.title}.{guess} "
            f"{_columns_there(table)}"
        )
    return close[0]


def find_class_columns(table: Table, pattern: str, flag: str, taken: set[int]) -> dict[str, int]:
    """Each class that the pattern's `*` stands for, with its column, in a fixed order."""
    matches = [
        (name, at)
        for at, found in enumerate(table.names)
        if at not in taken and (name := match_pattern(pattern, found))
    ]
    if len(matches) < 2:
        raise DemurError(
            f"--{flag} {quoted(pattern)} must fit one column for each class, but it fits "
            f"{len(matches)} in {table.title}. {_columns_there(table)}"
        )
    check_classes([name for name, _ in matches], flag)
    return dict(sorted(matches, key=lambda match: natural_order(match[0])))


def expand_patterns(table: Table, role: str, patterns: Sequence[str], taken: set[str]) -> list[str]:
    """A pattern passes over the label's column, and any other with a role of its own."""
    found = []
    for pattern in patterns:
        if "*" not in pattern or pattern in table.names:
            found.append(table.names[find_column(table, pattern, role)])
            continue
        fitting = [n for n in table.names if name_key(n) not in taken and match_pattern(pattern, n)]
        if not fitting:
            raise DemurError(f"--{role} {quoted(pattern)} fits no column of {table.title}.")
        found += fitting
    return list(dict.fromkeys(found))


def check_classes(classes: Sequence[str], flag: str) -> None:
    if len(classes) > limits.CLASSES:
        raise DemurError(f"--{flag} has {len(classes):,} classes; the limit is {limits.CLASSES:,}.")
    if repeated := _repeated(classes, str):
        raise DemurError(f"--{flag} has two columns for the class {quoted(repeated)}. Keep one.")


def _check_roles(given: Mapping[str, Any]) -> None:
    outputs = [f"--{role}" for role in OUTPUT_ROLES if role in given]
    if len(outputs) > 1:
        raise DemurError(f"{' and '.join(outputs)} each name the model's output. Give only one.")
    if "confidence" in given and "prediction" not in given:
        raise DemurError(
            "--confidence is the probability of a top label, so it needs --prediction. "
            "For the probability of the event, use --score."
        )


def _groups(
    by: Any, has_data: bool, taken: set[str], noun: str = "group"
) -> tuple[list[str], dict[str, Any]]:
    """The names of the group columns, and those of them that came as arrays."""
    if by is None or isinstance(by, str):
        return [] if by is None else [by], {}
    if (names := column_names(by)) is not None:
        by = {name: by[original] for name, original in zip(names, _keys(by), strict=True)}
    if isinstance(by, np.ndarray) and by.ndim == 2:
        by = list(by.T)
    if isinstance(by, Mapping):
        return [str(name) for name in by], {str(name): values for name, values in by.items()}
    is_list = isinstance(by, list | tuple)
    is_several = is_list and (
        any(_is_array(item) for item in by)
        or not by
        or (has_data and all(isinstance(item, str) for item in by))
    )
    items = list(by) if is_several else [by]
    names = [
        item
        if isinstance(item, str)
        else _own_name(item, taken) or _plain_name(noun, place, len(items))
        for place, item in enumerate(items)
    ]
    return names, {
        n: item for n, item in zip(names, items, strict=True) if not isinstance(item, str)
    }


def _keys(frame: Any) -> Iterable[Any]:
    keys: Iterable[Any] = getattr(frame, "column_names", None) or frame.columns
    return keys


def _is_array(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str | bytes)


def _own_name(values: Any, taken: set[str]) -> str | None:
    """A series derived from another column keeps that column's name, and must not replace it."""
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name_key(name) not in taken else None


def _plain_name(noun: str, place: int, count: int) -> str:
    return noun if count == 1 else f"{noun}_{place + 1}"


def filters_in(where: Any) -> list[Filter]:
    if where is None:
        return []
    if isinstance(where, Mapping):
        return [
            Filter(str(name), str(value).strip())
            for name, wanted in where.items()
            for value in (wanted if _is_array(wanted) else [wanted])
        ]
    conditions = []
    for condition in where if isinstance(where, list | tuple) else [where]:
        name, equals, value = str(condition).partition("=")
        if not equals or not name.strip("! ") or name.endswith(("<", ">")) or value[:1] == "=":
            raise DemurError(
                "--where takes COLUMN=VALUE or COLUMN!=VALUE, such as split=test, "
                f"not {quoted(condition)}."
            )
        conditions.append(Filter(name.removesuffix("!").strip(), value.strip(), name[-1] == "!"))
    return conditions


def _repeated(names: Iterable[str], key: Any) -> str | None:
    seen: set[str] = set()
    for name in names:
        if key(name) in seen:
            return name
        seen.add(key(name))
    return None


def _columns_there(table: Table) -> str:
    names = [name for name in table.names if name]
    return f"The columns are {listed(names, 20)}." if names else "There are no columns."
