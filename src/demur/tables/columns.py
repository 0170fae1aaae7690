"""The columns that a call asks for, and finding each in a table."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from demur.core import limits
from demur.core.errors import DemurError
from demur.tables.bands import Bands
from demur.tables.filters import Filter
from demur.tables.formats.header import Hints, match_pattern, name_key
from demur.tables.parsers import Number
from demur.tables.roles import OUTPUT_ROLES, ROLES, Role
from demur.tables.table import Table
from demur.words import listed, natural_order, quoted

AND = " | "
_MOST_GUESSED = 1000
_SOURCE = re.compile(r"[^.*]+?(?=\.[^*]+$| \((top |if |in percent|probability of ))")
_OPENING = re.compile(
    r"(?i)\W*(logits?|p|prob[a-z]*|pred[a-z]*|scores?|out[a-z]*)[_. ](?=.)|p(?=\d+$)"
)


@dataclass(frozen=True)
class Columns:
    """The columns that a call asks for, by name.

    `roles` maps a role, such as "label", to its column. `arrays` has the columns that came as
    values. `wanted` lists the roles to look for under their usual names. `features` are searched
    for subgroups, and each of `matrices` is read as one block of numbers for a head.
    `date_order` is what --date-format says. `key` is the id by which labels are joined, or rows
    picked for them.
    """

    roles: Mapping[str, str]
    by: tuple[str, ...] = ()
    where: tuple[Filter, ...] = ()
    positive: str | None = None
    classes: tuple[str, ...] | None = None
    arrays: Mapping[str, Any] = field(default_factory=dict)
    wanted: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    matrices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    has_uniform_chance: bool = False
    # Whether a monitor's export lends its own chances, though no other table's are wanted.
    weighs_export: bool = False
    segments: tuple[str, ...] = ()
    bands: tuple[Bands, ...] = ()
    period: str | None = None
    date_order: str | None = None
    baseline_classes: tuple[str, ...] | None = None
    key: str | None = None
    # What a fit sets aside: the rows that its model was made from, and those with these reasons.
    drops_trained: bool = False
    gate: tuple[str, ...] = ()
    # The negative and the positive class of the policy that is applied.
    outcomes: tuple[str, ...] = ()

    @property
    def chance(self) -> Literal["given", "uniform"] | None:
        """How rows were picked for a label, if that was said."""
        if "chance" in self.roles:
            return "given"
        return "uniform" if self.has_uniform_chance or "proxy" in self.roles else None

    @property
    def output(self) -> str | None:
        """The role that holds what the model gave."""
        return next((role for role in OUTPUT_ROLES if role in self.roles), None)

    @property
    def is_logit(self) -> bool:
        parser = ROLES[self.output].parser if self.output else None
        return isinstance(parser, Number) and parser.is_logit

    @property
    def beyond_tally(self) -> list[str]:
        """The flags whose columns a tally does not keep."""
        roles = [f"--{role}" for role in self.roles if not ROLES[role].in_tally]
        return ["--feature", *roles] if self.features else roles

    @property
    def hints(self) -> Hints:
        blocks = (name for names in self.matrices.values() for name in names[:20])
        asked = (*self.roles.values(), *self.by, *blocks, *(each.column for each in self.where))
        asked += (*self.segments, *filter(None, [self.key]))
        asked = tuple(part for name in asked for part in name.split(AND))
        # A derived column's name opens with that of its source.
        asked += tuple({found[0] for n in asked if (found := _SOURCE.match(n))} - set(asked))
        return Hints(asked, tuple(name for role in self.unnamed for name in role.usual))

    @property
    def named(self) -> list[str]:
        """Every name that must be a column's."""
        names = [*self.roles.values(), *self.by, *self.segments, *self.features]
        names += [name for own in self.matrices.values() for name in own]
        names += [*(each.column for each in self.where), *filter(None, [self.key])]
        return [part for name in names for part in name.split(AND)]

    @property
    def unnamed(self) -> list[Role]:
        """The wanted roles that were given no column. Any output will do for another."""
        roles = (ROLES[name] for name in self.wanted if name not in self.roles)
        return [role for role in roles if not (role.is_output and self.output)]


def with_usual_names(
    columns: Columns, table: Table, taken: Iterable[str] = ()
) -> tuple[Columns, list[str]]:
    """The wanted roles filled in from the usual names not `taken`, with a note on each."""
    roles, notes = dict(columns.roles), []
    keys = set(map(name_key, taken))
    for role in columns.unnamed:
        fitting = [name for name in table.names if name_key(name) in set(role.usual) - keys]
        if len(fitting) > 1:
            raise DemurError(
                f"The {role.name} could be any of {listed(fitting)}. Name it with --{role.name}."
            )
        if fitting:
            roles[role.name] = fitting[0]
            notes.append(f"Took the column {quoted(fitting[0])} as --{role.name}.")
        elif role.is_output and "demur_choice" in table.names:
            raise DemurError(
                "This is a monitor's export. For its decisions give --prediction demur_choice. For "
                "the probabilities that it served, give --score demur_probability, or with more "
                "than two classes --probs 'demur_probability_*'."
            )
        elif role.is_output:
            raise DemurError(
                "Name the column of predictions with --score (or --logit, --probs, --logits, "
                f"--rating or --prediction). {_columns_there(table)}"
            )
    return replace(columns, roles=roles), notes


def has_column(table: Table, name: str) -> bool:
    return name_key(name) in map(name_key, table.names)


def find_column(table: Table, name: str, flag: str) -> int:
    """The column's position. An exact name wins; case and spacing may otherwise differ."""
    key = name_key(name)
    exact = [at for at, found in enumerate(table.names) if found == name]
    close = exact or [at for at, found in enumerate(table.names) if name_key(found) == key]
    if len(close) > 1:
        raise DemurError(
            f"--{flag} {quoted(name)} fits {len(close)} columns of {table.title} (numbers "
            f"{' and '.join(str(at + 1) for at in close[:5])}). Rename or remove all but one."
        )
    if not close:
        keys = {name_key(n): n for n in table.names[:_MOST_GUESSED] if 0 < len(n) < _MOST_GUESSED}
        nearest = [keys[near] for near in difflib.get_close_matches(key, keys)]
        guess = f" Did you mean {' or '.join(map(quoted, nearest))}?" if nearest else ""
        raise DemurError(
            f"--{flag} {quoted(name)} is not a column of {table.title}.{guess} "
            f"{_columns_there(table)}"
        )
    return close[0]


def is_several(table: Table, name: str) -> bool:
    """Whether a name stands for a column for each class: a pattern, or names with `AND` between."""
    return ("*" in name or AND in name) and ("*" in name or name not in table.names)


def classes_of(columns: str) -> tuple[str, ...]:
    """The class of each of several columns: its name, less a shared opening such as logit_."""
    names = columns.split(AND)
    openings = {(found := _OPENING.match(name)) and found[0] for name in names}
    opening = (len(openings) == 1 and openings.pop()) or ""
    return tuple(name.removeprefix(opening) for name in names)


def named_class_columns(
    table: Table, columns: str, flag: str, classes: Sequence[str] | None
) -> dict[str, int]:
    """Each class with its column, where those were named one by one."""
    names, own = columns.split(AND), classes or classes_of(columns)
    if len(own) != len(names):
        raise DemurError(f"Give --{flag} once for each of the classes {listed(own)}.")
    check_classes(own, flag)
    found_at = {
        name: find_column(table, column, flag) for name, column in zip(own, names, strict=True)
    }
    return dict(sorted(found_at.items(), key=lambda match: natural_order(match[0])))


def find_class_columns(table: Table, pattern: str, flag: str, taken: set[int]) -> dict[str, int]:
    """Each class that the pattern's `*` stands for, with its column, in a fixed order."""
    matches = [
        (name, at)
        for at, found in enumerate(table.names)
        if at not in taken and (name := match_pattern(pattern, found))
    ]
    # In tidymodels that is the predicted class, which may well be a number.
    if len(matches) > 2 and (top := [m for m in matches if table.names[m[1]] == ".pred_class"]):
        matches.remove(top[0])
        table.notes.append(left_out_note(".pred_class", flag))
    if len(matches) < 2:
        raise DemurError(
            f"--{flag} {quoted(pattern)} must fit one column for each class, but it fits "
            f"{len(matches)} in {table.title}. {_columns_there(table)}"
        )
    check_classes([name for name, _ in matches], flag)
    return dict(sorted(matches, key=lambda match: natural_order(match[0])))


def left_out_note(column: str, flag: str) -> str:
    return f"Left {quoted(column)} out of --{flag}: it holds names, not a class's numbers."


def expand_patterns(table: Table, role: str, patterns: Sequence[str], taken: set[str]) -> list[str]:
    """The columns that the names and patterns stand for. A pattern passes over those `taken`."""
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
    if repeated := first_repeated(classes, str):
        raise DemurError(f"--{flag} has two columns for the class {quoted(repeated)}. Keep one.")


def first_repeated(names: Iterable[str], key: Callable[[str], str]) -> str | None:
    seen: set[str] = set()
    for name in names:
        if key(name) in seen:
            return name
        seen.add(key(name))
    return None


def _columns_there(table: Table) -> str:
    names = [name for name in table.names if name]
    is_data = any(re.fullmatch(r"-?\d*[.,]\d+", name) for name in names[:20])
    hint = " If that is a row of data, give --no-header." * is_data
    return f"The columns are {listed(names, 20)}.{hint}" if names else "There are no columns."
