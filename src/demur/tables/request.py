"""A call's keywords about its rows, checked once and turned into a typed `Request`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from demur.core.errors import DemurError
from demur.options import choice
from demur.tables.bands import parse_bands
from demur.tables.columns import AND, Columns, first_repeated
from demur.tables.date_spellings import PERIODS, field_order
from demur.tables.derived import with_derived_roles
from demur.tables.filters import is_array, parse_filters
from demur.tables.formats.frames import are_equal, column_names
from demur.tables.formats.header import name_key
from demur.tables.picks import CHANCE
from demur.tables.roles import CLASS_ROLES, OUTPUT_ROLES, ROLES
from demur.tables.table import ReadOptions
from demur.words import quoted

if TYPE_CHECKING:
    from demur.tables.join import Labels

_DECIMAL_MARKS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_SHARE = re.compile(r"0?[.,]\d+|[\d.,]+ ?%")
OWN_PROXY = (
    "The --label cannot be its own --proxy. The proxy is a second opinion on every row, such as a "
    "stronger model's; without one, give --chance alone."
)


@dataclass(frozen=True)
class Request:
    """Which columns to read, and how. A `population` is read as exact fractions.

    `labels` are joined to the rows. If those are only a part (`is_part`), some labels may be left.
    """

    columns: Columns
    options: ReadOptions
    _: KW_ONLY
    population: bool = False
    strict: bool = False
    labels: "Labels | None" = None
    is_part: bool = False

    def with_columns(self, **changes: Any) -> Self:
        return replace(self, columns=replace(self.columns, **changes))


@dataclass(frozen=True)
class ColumnKeywords:
    """The keywords about columns as they were given: each names a column, holds one, or is None.

    Without data (`has_data`), a list of strings is a column's values, not several names.
    """

    roles: Mapping[str, Any]
    where: Any = None
    by: Any = None
    classes: Iterable[object] | None = None
    positive: object = None
    feature: Any = None
    _: KW_ONLY
    has_data: bool
    segment: Any = None
    bands: Any = None
    period: str | None = None
    date_format: str | None = None
    key: Any = None

    def columns(self, wanted: tuple[str, ...] = ("score", "label")) -> Columns:
        """Every column by name, with the arrays set apart. `wanted` is as in `Columns`."""
        # Results list the roles in the table's order.
        ordered = {**dict.fromkeys(ROLES), **self.roles}
        given = {role: value for role, value in ordered.items() if value is not None}
        _check_roles(given)
        for role in (*CLASS_ROLES, "baseline"):
            own = given.get(role)
            is_list = self.has_data and isinstance(own, list | tuple) and own
            if is_list and all(isinstance(name, str) for name in own or ()):
                given[role] = AND.join(own or ())
        if is_uniform := isinstance(given.get("chance"), str) and given["chance"] == "uniform":
            del given["chance"]
        arrays = {role: value for role, value in given.items() if not isinstance(value, str)}
        names = {role: role if role in arrays else value for role, value in given.items()}
        where = parse_filters(self.where)
        filtered = [condition.column for condition in where]
        asked = {name_key(name) for name in (*names.values(), *filtered)}
        groups, group_arrays = _groups(self.by, self.has_data, asked)
        features, feature_arrays = _groups(self.feature, self.has_data, asked, "feature")
        segments, segment_arrays = _groups(self.segment, self.has_data, asked, "segment")
        for name in segment_arrays.keys() & group_arrays.keys():
            if not are_equal(name, segment_arrays[name], group_arrays[name]):
                raise DemurError(
                    f"by and segment have different arrays called {quoted(name)}. Give each its "
                    "own name, in a dict."
                )
        key = None if self.key is None else _own_name(self.key, asked, "id")
        named = [name for name in groups if name not in group_arrays]
        named += [name for name in segments if name not in segment_arrays]
        group_arrays |= feature_arrays | segment_arrays
        if isinstance(self.key, str):
            named.append(self.key)
        elif key is not None:
            group_arrays[key] = self.key
        named += [name for role, name in names.items() if role not in arrays]
        named += [name for name in features if name not in group_arrays]
        in_frame = {name_key(name) for name in (*named, *filtered)}
        if clash := next((n for n in (*arrays, *group_arrays) if name_key(n) in in_frame), None):
            raise DemurError(
                f"{quoted(clash)} is both an array and the name of another column in this call. "
                "Put the array into the frame under a name of its own."
            )
        for flag, found in (("--by", groups), ("--segment", segments)):
            if repeated := first_repeated(found, name_key):
                raise DemurError(
                    f"The column {quoted(repeated)} is given twice. Give each {flag} once."
                )
        matrix = next((given[role] for role in CLASS_ROLES if role in given), None)
        if self.classes is not None and matrix is None:
            raise DemurError(
                "--classes names the columns of --probs or --logits. Give one of them."
            )
        classes = column_names(matrix) if self.classes is None else self.classes
        baseline_classes = column_names(given.get("baseline"))
        positive = None if self.positive is None else str(self.positive).strip()
        names = with_derived_roles(names, positive)
        return Columns(
            roles={role: names[role] for role in {**ROLES, **names} if role in names},
            by=tuple(groups),
            where=tuple(where),
            positive=positive,
            classes=None if classes is None else tuple(str(name).strip() for name in classes),
            arrays=arrays | group_arrays,
            wanted=wanted,
            features=tuple(features),
            has_uniform_chance=is_uniform,
            key=key,
            segments=tuple(segments),
            bands=parse_bands(self.bands),
            period=None if self.period is None else choice("--period", self.period, PERIODS),
            date_order=None if self.date_format is None else field_order(self.date_format),
            baseline_classes=None if baseline_classes is None else tuple(baseline_classes),
        )


def check_design(request: Request) -> None:
    """Refuses flags on how the rows were collected that lack another, or contradict one."""
    columns, roles = request.columns, request.columns.roles
    flags = [f"--{role}" for role in ("proxy", "chance", "cluster") if role in roles]
    flags += ["--chance"] if columns.has_uniform_chance else []
    if flags and request.population:
        raise DemurError(
            f"{flags[0]} is for a sample, and --population says that the rows are the whole "
            "distribution, with no noise to allow for. Drop one of them."
        )
    if columns.chance and "label" not in roles:
        raise DemurError(
            f"{'--proxy' if 'proxy' in roles else '--chance'} needs true labels for some rows. "
            "Name their column with --label; demur sample picks the rows to label."
        )
    if roles.get("weight") == CHANCE:
        raise DemurError(
            f"{CHANCE} is the inverse of a weight: a row with a small chance stands for many. Give "
            f"it to an audit of all the rows as --chance, or give 1 / {CHANCE} as --weight."
        )
    if columns.period and "time" not in roles:
        raise DemurError("--period needs the column of dates. Name it with --time.")
    grouping = {name_key(name) for name in (*columns.by, *columns.segments)}
    if loose := [each.column for each in columns.bands if name_key(each.column) not in grouping]:
        raise DemurError(
            f"--bands cuts {quoted(loose[0])}, which is no group. Give it as --by or --segment too."
        )


def read_options(
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
    sheet: str | None,
    no_header: bool,
) -> ReadOptions:
    if decimal is not None and decimal.lower() not in _DECIMAL_MARKS:
        raise DemurError(f"--decimal takes point or comma, not {quoted(decimal)}.")
    mark = None if decimal is None else _DECIMAL_MARKS[decimal.lower()]
    return ReadOptions(separator, mark, encoding, sheet, no_header)


def _check_roles(given: Mapping[str, Any]) -> None:
    outputs = [f"--{role}" for role in OUTPUT_ROLES if role in given]
    if len(outputs) > 1:
        raise DemurError(f"{' and '.join(outputs)} each name the model's output. Give only one.")
    if "selected" in given and "count" not in given:
        raise DemurError(
            "--selected is how many of each row's applicants were selected, so it needs --count "
            "for the applicants. For one yes or no on each row, use --prediction."
        )
    if "proxy" in given and given["proxy"] is given.get("label"):
        raise DemurError(OWN_PROXY)
    chance = given.get("chance")
    if isinstance(chance, float) or (isinstance(chance, str) and _SHARE.fullmatch(chance)):
        raise DemurError(
            f"--chance names a column, and {chance} is a number. If every row had that chance, "
            "give --chance uniform."
        )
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
        keys = getattr(by, "column_names", None) or by.columns
        by = {name: by[key] for name, key in zip(names, keys, strict=True)}
    if isinstance(by, np.ndarray) and by.ndim == 2:
        by = list(by.T)
    if isinstance(by, Mapping):
        return [str(name) for name in by], {str(name): values for name, values in by.items()}
    is_list = isinstance(by, list | tuple)
    is_several = is_list and (
        any(is_array(item) for item in by)
        or not by
        or (has_data and all(isinstance(item, str) for item in by))
    )
    items = list(by) if is_several else [by]
    plain = [noun] if len(items) == 1 else [f"{noun}_{at + 1}" for at in range(len(items))]
    pairs = [(_own_name(item, taken, name), item) for item, name in zip(items, plain, strict=True)]
    return [name for name, _ in pairs], {n: item for n, item in pairs if not isinstance(item, str)}


def _own_name(item: Any, taken: set[str], plain: str) -> str:
    """A column's name. A series derived from another has that one's, and must not replace it."""
    if isinstance(item, str):
        return item
    name = getattr(item, "name", None)
    return name if isinstance(name, str) and name and name_key(name) not in taken else plain
