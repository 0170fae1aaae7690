"""From the names that a tally holds to the groups that an audit shows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from demur import words
from demur.core.arithmetic import Array, total, totals_by
from demur.core.cells import Cells
from demur.core.errors import DemurError
from demur.core.groups import MISSING, group_order, usual_spellings
from demur.core.histogram import Histogram, histograms
from demur.core.tally import Sums
from demur.metrics.results import Exclusion

# One name for each column of a grouping.
Names: TypeAlias = tuple[str, ...]

# A sample with more groups than this, nearly all of one row, was grouped by an id.
_FEW_GROUPS = 100
SMALL_SHARE = Fraction(1, 50)
_PERIOD = "period"
# What applicant systems write where a person gave no category, in lower case and letters alone.
_USUALLY_UNKNOWN = re.compile(
    r"un(known|k|specified|disclosed|reported|identified|available|answered|declared|stated)"
    r"|na|nan|null|missing|blank|refused|withheld|no(answer|response|data)|opt(ed)?out"
    r"|not(known|specified|disclosed|reported|provided|stated|given|available|applicable|declared"
    r"|recorded|answered|collected|identified|selfidentified)"
    r"|unknown(or)?(not|declined|un).*"
    r"|i?(decline[ds]?|prefer(s|red)?not|cho+sen?not|wouldrathernot|(do|does|did)(not|nt))"
    r"(wish|want)?(to)?(state|say|answer|disclose|(self)?identify|respond|specify|provide)?"
)


@dataclass(frozen=True)
class GroupRules:
    """How names become groups. `reference` has pairs of a column and a name, as they were typed.

    For `hiring`, the usual spellings of "not known" count as `unknown` too.
    """

    keep_case: bool = False
    unknown: tuple[str, ...] = ()
    reference: tuple[tuple[str, str], ...] = ()
    hiring: bool = False
    omit_small: bool = False

    @classmethod
    def of(
        cls, *, keep_case: bool, unknown: Any, reference: Any, hiring: bool, omit_small: bool
    ) -> "GroupRules":
        """The rules from an audit's keywords, checked."""
        if omit_small and not hiring:
            raise DemurError("--omit-small is for the hiring table. Give --hiring too.")
        pairs = _references(reference)
        if pairs and hiring:
            raise DemurError(
                "The hiring table takes each ratio against the highest category, so --reference "
                "would give a group two. Drop one of --reference and --hiring."
            )
        names = tuple(str(name).strip() for name in _several(unknown))
        return cls(bool(keep_case), names, pairs, bool(hiring), bool(omit_small))


@dataclass(frozen=True)
class Grouping:
    """Slices of a tally: the rows of its group g lie in the slice called `name_of[g]`."""

    columns: tuple[str, ...]
    names: Sequence[Names]
    name_of: Mapping[Names, Names]
    excluded: Mapping[Names, Exclusion]
    reference: Names | None = None
    notes: tuple[str, ...] = ()

    def present(self, groups: Sequence[Names]) -> list[Names]:
        """The slices that some of these groups are in."""
        found = {self.name_of[group] for group in groups}
        return [name for name in self.names if name in found]

    def histograms(
        self, groups: Sequence[Names], cells: Cells
    ) -> Iterator[tuple[Names, Histogram]]:
        """Each slice that has rows among these cells, whose groups are `groups`."""
        names = self.present(groups)
        number = {name: place for place, name in enumerate(names)}
        slice_of_group = np.array([number[self.name_of[group]] for group in groups])
        return zip(names, histograms(cells, slice_of_group, len(names)), strict=True)

    def titles(self, *, with_small: bool = True) -> dict[Names, str]:
        """The slices that are compared, each with one text for its names."""
        allowed = (None, "small") if with_small else (None,)
        return {
            names: intersection_title(names)
            for names in self.names
            if MISSING not in names and self.excluded.get(names) in allowed
        }


def groupings(tally: Sums, rules: GroupRules) -> list[Grouping]:
    """A grouping for each `by` column, then their intersection if there are several."""
    by = tally.layout.by
    references = _references_by_column(tally, rules)
    found = [_by_column(tally, c, at, rules, references.get(c)) for at, c in enumerate(by)]
    if len(found) > 1:
        found.append(_intersection(tally, found))
    return [_without_small(tally, each) for each in found] if rules.omit_small else found


def segment_groupings(tally: Sums, rules: GroupRules) -> list[Grouping]:
    """A grouping for each segment column."""
    plain, layout = GroupRules(rules.keep_case), tally.layout
    return [
        _by_column(tally, c, at, plain, None)
        for at, c in enumerate(layout.segments, len(layout.by))
    ]


def period_grouping(tally: Sums, rules: GroupRules) -> Grouping | None:
    """The periods in order of time, if there are any. The reference is the first unless named."""
    if tally.layout.period is None:
        return None
    name_of = {group: (group[tally.layout.period_place] or MISSING,) for group in tally.groups}
    names = sorted(set(name_of.values()), key=lambda names: (names == (MISSING,), names))
    dated, column = [name for (name,) in names if name != MISSING], tally.columns["time"]
    references = _references_by_column(tally, rules)
    named = references.get(column, references.get(_PERIOD))
    reference = dated[:1] if named is None else [_one_of(named, dated, "a period")]
    return Grouping((column,), names, name_of, {}, tuple(reference) or None)


def _references_by_column(tally: Sums, rules: GroupRules) -> dict[str, str]:
    layout, what = tally.layout, "a column of --by"
    columns = list(layout.by)
    if layout.period:
        columns, what = (
            [*dict.fromkeys([*columns, tally.columns["time"], _PERIOD])],
            f"{what} or --time",
        )
    references = {_one_of(column, columns, what): name for column, name in rules.reference}
    if len(references) < len(rules.reference):
        raise DemurError("--reference names two groups of one column. Give one for each column.")
    return references


def unmet_unknowns(found: Sequence[Grouping], rules: GroupRules) -> list[str]:
    """A note for each --unknown that names no group."""
    seen = {words.folded(name) for grouping in found for names in grouping.names for name in names}
    unmet = [name for name in rules.unknown if words.folded(name) not in seen]
    return [f"--unknown: no group is called {words.quoted(name)}." for name in unmet]


def intersection_title(names: tuple[str, ...]) -> str:
    """One text for an intersection. Names that hold the joiner are quoted, to stay distinct."""
    if len(names) == 1:
        return names[0]
    return " & ".join(repr(name) if {"&", "'", '"'} & set(name) else name for name in names)


def _by_column(
    tally: Sums, column: str, place: int, rules: GroupRules, reference: str | None
) -> Grouping:
    """The groups of one column, each under its commonest spelling."""
    rows = tally.cells.totals["rows"]
    typed = [group[place] for group in tally.groups]
    shown = usual_spellings(zip(typed, rows, strict=True), keep_case=rules.keep_case)
    name_of = {group: (shown[group[place]],) for group in tally.groups}
    _refuse_ids(
        column, [round(size) for size in sizes(name_of, tally.groups, rows).values()], tally
    )
    names, notes = sorted(set(shown.values()), key=group_order), _spelling_notes(column, shown)
    if twin := next((n for n in names if n.endswith(".0") and n[:-2] in shown), None):
        notes.append(
            f"In {words.quoted(column)}, {words.listed([twin[:-2], twin])} are two groups. If they "
            "are one, saved once as a float, spell it one way."
        )

    stated = set(map(words.folded, rules.unknown))
    unknown = [name for name in names if words.folded(name) in stated]
    usual = [n for n in names if n not in (MISSING, *unknown) and _is_usually_unknown(n)]
    if usual and rules.hiring:
        unknown += usual
        notes.append(
            f"In {words.quoted(column)}, {words.listed(usual, 20)} are taken as not known: counted "
            "apart, and in no ratio. --unknown names others. Rename any that is a real category."
        )
    if reference is not None:
        known = [name for name in names if name not in (MISSING, *unknown)]
        reference = _one_of(reference, known, f"a known group of {words.quoted(column)}")
    return Grouping(
        (column,),
        [(name,) for name in names],
        name_of,
        {(name,): "unknown" for name in unknown},
        None if reference is None else (reference,),
        tuple(notes),
    )


def _intersection(tally: Sums, parts: Sequence[Grouping]) -> Grouping:
    """Every combination that occurs. It has a reference if each column has, and they meet."""
    name_of = {group: tuple(part.name_of[group][0] for part in parts) for group in tally.groups}
    names = sorted(set(name_of.values()), key=lambda own: [*map(group_order, own)])
    unknown = [
        own
        for own in names
        if any((name,) in part.excluded for name, part in zip(own, parts, strict=True))
    ]
    met = tuple(part.reference[0] for part in parts if part.reference)
    reference = met if met in names else None
    excluded: dict[Names, Exclusion] = dict.fromkeys(unknown, "unknown")
    return Grouping(tally.layout.by, names, name_of, excluded, reference)


def _without_small(tally: Sums, grouping: Grouping) -> Grouping:
    """With the groups marked that have under 2% of all the weight."""
    cells = tally.cells
    mass = totals_by(cells.group, cells.mass[0] + cells.mass[1], cells.group_count)
    weight, whole = sizes(grouping.name_of, tally.groups, mass), Fraction(total(mass))
    small = [names for names in grouping.titles() if weight[names] < SMALL_SHARE * whole]
    return replace(grouping, excluded={**grouping.excluded, **dict.fromkeys(small, "small")})


def sizes(
    name_of: Mapping[Names, Names], groups: Sequence[Names], values: Array
) -> dict[Names, Any]:
    """The sum, for each slice, of a value for each of a tally's groups."""
    found: dict[Names, Any] = defaultdict(int)
    for group, value in zip(groups, values.tolist(), strict=True):
        found[name_of[group]] += value
    return found


def _several(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _references(given: Any) -> tuple[tuple[str, str], ...]:
    """Pairs of a column and a group, from COLUMN=VALUE texts or a mapping."""
    pairs = list(given.items()) if isinstance(given, Mapping) else []
    for text in [] if isinstance(given, Mapping) else _several(given):
        column, equals, name = str(text).partition("=")
        if not equals:
            raise DemurError(
                f"--reference takes COLUMN=VALUE, such as sex=Male, not {words.quoted(text)}."
            )
        pairs.append((column, name))
    return tuple((str(column).strip(), str(name).strip()) for column, name in pairs)


def _is_usually_unknown(name: str) -> bool:
    return name in ("-", "--", "?") or bool(
        _USUALLY_UNKNOWN.fullmatch(re.sub(r"[\W_]", "", words.folded(name)))
    )


def _one_of(name: str, choices: Sequence[str], what: str) -> str:
    """The choice that a --reference means. An exact name wins; case may otherwise differ."""
    close = [choice for choice in choices if words.folded(choice) == words.folded(name)]
    if name not in choices and len(close) != 1:
        raise DemurError(
            f"--reference: {words.quoted(name)} is not {what}. "
            f"There are {words.listed(choices, 12) or 'none'}."
        )
    return name if name in choices else close[0]


def _spelling_notes(column: str, shown: Mapping[str, str]) -> list[str]:
    spellings = defaultdict(list)
    for name in sorted(shown):
        spellings[shown[name]].append(name)
    if not (merged := [used for used in spellings.values() if len(used) > 1]):
        return []
    more = f", and likewise {words.counted(len(merged) - 1, 'other')}" if merged[1:] else ""
    return [
        f"In {words.quoted(column)}, {words.listed(merged[0])} count as one group{more}. "
        "--keep-case keeps them apart."
    ]


def _refuse_ids(column: str, rows: list[int], tally: Sums) -> None:
    """Refuses a column whose groups nearly all have one row."""
    alone = rows.count(1)
    if not tally.layout.population and len(rows) > _FEW_GROUPS and alone > 0.9 * sum(rows):
        raise DemurError(
            f"--by {words.quoted(column)} has {len(rows):,} different values in "
            f"{sum(rows):,} rows, so it looks like an id or a measurement. Group by a column "
            "with fewer values, or put this one into bands first."
        )
