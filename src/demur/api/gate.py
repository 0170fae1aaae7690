"""`--require`: a claim that must hold, or a bound that a figure's whole interval must meet."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, TypeVar

from demur.core.errors import DemurError
from demur.core.estimate import Estimate, best_value, estimate, undefined
from demur.core.groups import MISSING
from demur.core.rows import OF_PERIODS, unweighed
from demur.metrics.doubts import OF_GOOD_NEWS, obstacle
from demur.metrics.figures import FIGURES, OF_EVERY_ROW
from demur.metrics.lone_clusters import lone_reason
from demur.metrics.results import Requirement, Results, Slice
from demur.metrics.settings import CLAIMS
from demur.metrics.strata import CHANGES
from demur.metrics.verdicts import Verdict
from demur.options import exact_number
from demur.tables.formats.header import name_key
from demur.words import folded, listed, quoted, setting

Value = TypeVar("Value")

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_BOUND = re.compile(r"(.*?)\s*(<=|>=|<|>)([^<>]*)", re.DOTALL)
_WORST_FIRST: tuple[Verdict, ...] = ("fails", "undecided", "holds")
_CAVEATS = {
    "direction": "That takes being selected as good news: give --adverse if it is bad.",
    "reference": "Against the highest group, in place of --reference, a ratio is under 4/5.",
}
_OF_PERIODS, _COUNTS = ("psi", "psi_if_stable"), ("clusters", "labelled")
# Whatever a verdict is about, its reader must know of these.
_ALWAYS_SAID = ("columns", "repeats")
# Stands for a segment or period whose rows were all left out.
_LOST = Slice(0)
_FEW_UNDATED = "A few rows have no date, and are in no period."


@dataclass(frozen=True)
class _Scope:
    """The slices that a demand is about. It `is_one` where it names a single one of a `column`."""

    slices: Mapping[str, Slice]
    column: str = ""
    is_one: bool = False
    is_grouping: bool = False
    is_of_periods: bool = False
    difference: Literal["baseline", "change"] | None = None


@dataclass(frozen=True)
class _Judged:
    """One group's verdict. `room` is how far its value is on the right side of the bound."""

    verdict: Verdict
    summary: str
    room: float = 0.0

    def __lt__(self, other: "_Judged") -> bool:
        ours, theirs = ((_WORST_FIRST.index(each.verdict), each.room) for each in (self, other))
        return ours < theirs


@dataclass(frozen=True)
class Demand:
    """One `--require`. `scope` stands before its last dot: nothing, a column, or a group."""

    text: str
    scope: str
    name: str
    comparison: str | None = None
    bound: Fraction = Fraction(0)


def parse_demands(given: str | Iterable[str] | None) -> list[Demand]:
    texts = [] if given is None else [given] if isinstance(given, str) else given
    return [_parsed(str(text)) for text in texts]


def judge(demand: Demand, results: Results, for_family: Callable[[int], Results]) -> Requirement:
    """Gives the demand's verdict, quoting the group that is worst or nearest the bound.

    `for_family` gives the audit with intervals wide enough for that many groups at once.
    """
    found = _claims(demand, results) if demand.comparison is None else _bounds(demand, results)
    if not found:
        raise _unusable(demand, _why_absent(demand, results))
    worst = min(found)
    is_family = demand.comparison and len(found) > 2 and results.mode == "sample"
    if worst.verdict == "fails" and is_family:
        worst = min(_bounds(demand, for_family(len(found))))
    verdict, remarks = worst.verdict, _caveats(demand, results)
    if verdict == "holds" and (why := _obstacle(demand, results)):
        verdict, remarks = "undecided", [why, *remarks]
    return Requirement(demand.text, verdict, " ".join(dict.fromkeys([worst.summary, *remarks])))


def _why_absent(demand: Demand, results: Results) -> str:
    """Why no slice has the figure or claim."""
    scope, name = _scope(demand, results), demand.name
    if scope.difference == "change" and name not in CHANGES:
        return f"a change is given only for {', '.join(CHANGES)}"
    if name in _OF_PERIODS and (scope.difference or not scope.is_of_periods):
        return f"{name} is a figure of a period, as in 'period.last.{name}<0.1', and needs --time"
    if name == "clusters":
        return "clusters are counted over all the rows, as in 'clusters>=30', and need --cluster"
    reference = (results.settings.reference or {}).get(scope.column)
    is_relative = scope.difference == "change" or name in _OF_PERIODS
    if is_relative and {*scope.slices} - {MISSING} == {reference}:
        return (
            f"{quoted(reference)} is the reference period, which the others are compared with. "
            "Add an earlier period's rows, give a shorter --period, or name another --reference"
        )
    return (
        f"{name} does not apply here. Check --label, --by, --adverse, --threshold, "
        "--reject-cost, --cost-fp and the kind of prediction"
    )


def _obstacle(demand: Demand, results: Results) -> str | None:
    """Why a demand that is met shows nothing."""
    about = {doubt.about: doubt.summary for doubt in results.doubts or ()}
    scope = _scope(demand, results)
    if "dates" in about and scope.is_of_periods:
        return about["dates"]
    if demand.name in _COUNTS:
        return None
    if "baseline" in about and scope.difference == "baseline":
        return about["baseline"]
    return obstacle(results, demand.name)


def _caveats(demand: Demand, results: Results) -> list[str]:
    """What the reader of this verdict alone must know with it."""
    doubts = results.doubts or ()
    caveats = [doubt.summary for doubt in doubts if doubt.about in _ALWAYS_SAID]
    if demand.name not in (*OF_EVERY_ROW, *_OF_PERIODS, *_COUNTS, "demographic_parity"):
        caveats += [doubt.summary for doubt in doubts if doubt.about == "periods"]
    if _scope(demand, results).is_of_periods and MISSING in (results.periods or ()):
        caveats.append(next((d.summary for d in doubts if d.about == "dates"), _FEW_UNDATED))
    if demand.name in OF_GOOD_NEWS:
        caveats += [_CAVEATS[doubt.about] for doubt in doubts if doubt.about in _CAVEATS]
        if results.hiring:
            caveats.append(f"The hiring table says: {results.hiring.summary}")
    return caveats


def _parsed(text: str) -> Demand:
    bound = _BOUND.fullmatch(text.strip())
    scope, _, name = (bound[1] if bound else text.strip()).rpartition(".")
    name = name.strip().lower().replace("-", "_")
    if bound and name in (*FIGURES, *_OF_PERIODS, *_COUNTS):
        return Demand(text, scope.strip(), name, bound[2], exact_number("--require", bound[3]))
    if not bound and name in CLAIMS:
        return Demand(text, scope.strip(), name)
    raise DemurError(
        f"--require {quoted(text)} is neither a claim (such as calibration or "
        "sex.equal_opportunity) "
        "nor a bound on a figure (such as 'brier<0.15', in quotes). "
        f"The {'figures' if bound else 'claims'} are {', '.join(FIGURES if bound else CLAIMS)}."
    )


def _claims(demand: Demand, results: Results) -> list[_Judged]:
    """The verdict of a claim. With no column, it is about the only one."""
    scope = _scope(demand, results)
    if scope.difference:
        raise _unusable(demand, "a difference takes a bound, as in 'baseline.auc>0'")
    if demand.name == "calibration" and (scope.is_one or not scope.is_grouping):
        findings = {name: part.calibration for name, part in scope.slices.items()}
        is_several = scope.column and not scope.is_one
        lost = [name for name, part in scope.slices.items() if part is _LOST]
        return [
            _Judged("undecided", f"In {quoted(n)}, {_why_lost(results)}.", -1) for n in lost
        ] + [
            _Judged(f.verdict, f"In {quoted(name)}: {f.summary}" if is_several else f.summary)
            for name, f in findings.items()
            if f is not None and (name != MISSING or scope.is_one or f.verdict == "fails")
        ]
    is_named = scope.is_grouping and not scope.is_one
    if not is_named and (scope.column or len(results.fairness) != 1):
        raise _unusable(demand, f"name one --by column before it, as in sex.{demand.name}")
    claim = "calibration_within_groups" if demand.name == "calibration" else demand.name
    finding = getattr(results.fairness[scope.column or next(iter(results.fairness))], claim)
    return [] if finding is None else [_Judged(finding.verdict, finding.summary)]


def _figure(demand: Demand, results: Results, scope: _Scope, name: str) -> Estimate | None:
    """The figure that a demand bounds, of one of its slices."""
    part, baseline = scope.slices[name], results.baseline
    if part is _LOST:
        return undefined(_why_lost(results))
    if scope.difference == "baseline" and baseline is not None:
        own = baseline.groups[scope.column].get(name, {}) if scope.column else baseline.overall
        return own.get(demand.name)
    if scope.difference == "change":
        return (getattr(part, "change", None) or {}).get(demand.name)
    if demand.name in _COUNTS:
        count = part.count if part.labelled is None else part.labelled
        if demand.name == "clusters":
            return None if results.clusters is None or scope.column else estimate(results.clusters)
        return estimate(count) if results.settings.labelled else None
    found: Estimate | None = getattr(part, demand.name, None)
    return found


def _bounds(demand: Demand, results: Results) -> list[_Judged]:
    """The verdict of a bound, for each slice that it spans."""
    scope = _scope(demand, results)
    less = {"baseline": " less the baseline's", "change": " less the reference period's", None: ""}
    left_out = ("unknown", "small") if demand.name == "impact_ratio" else ("unknown",)
    figures, aside, alone = {}, set(), {}
    for name, part in scope.slices.items():
        whose = (f" of {quoted(name)}" if scope.column else "") + less[scope.difference]
        figures[whose] = _figure(demand, results, scope, name)
        if not scope.is_one and (name == MISSING or part.excluded in left_out):
            aside.add(whose)
        if ((scope.column,), (name,)) in results.settings.lone and demand.name not in _COUNTS:
            alone[whose] = lone_reason()
    if demand.bound > 1 and any(f and f.denominator is not None for f in figures.values()):
        percent = f"{setting(demand.bound)}%"
        raise _unusable(demand, f"{demand.name} is a share, from 0 to 1. For {percent}, write that")
    judged = {
        whose: _bounded(demand, f, whose, alone.get(whose)) for whose, f in figures.items() if f
    }
    # Rows of no known group need not show that they meet a bound, but they can fail it.
    return [each for whose, each in judged.items() if whose not in aside or each.verdict == "fails"]


def _bounded(demand: Demand, figure: Estimate, whose: str, why_not: str | None) -> _Judged:
    """One slice's verdict, unless there is a reason `why_not`."""
    is_count = demand.name in _COUNTS and figure.value is not None
    shown = f"{figure.value:,.0f}" if is_count else str(figure)
    summary, room = f"{demand.name}{whose} is {shown}.", _room(demand, figure)
    if why_not is not None:
        return _Judged("undecided", f"{summary} {why_not}", room)
    return _Judged(_verdict(demand, figure), summary, room)


def _room(demand: Demand, figure: Estimate) -> float:
    if figure.value is None and not figure.infinite:
        return -math.inf
    above = (math.inf if figure.value is None else figure.value) - float(demand.bound)
    return above if demand.comparison in (">", ">=") else -above


def _verdict(demand: Demand, figure: Estimate) -> Verdict:
    """`holds` if both ends of the interval meet the bound, and `fails` if neither does."""
    if figure.value is None and not figure.infinite:
        return "undecided"
    ends: list[Any] = [math.inf if figure.infinite else best_value(figure)]
    if figure.low is not None:
        ends = [figure.low, math.inf if figure.high is None else figure.high]
    bound = demand.bound if figure.exact is not None else float(demand.bound)
    meets = [_COMPARISONS[demand.comparison or "<"](end, bound) for end in ends]
    return "holds" if all(meets) else "undecided" if any(meets) else "fails"


def _scope(demand: Demand, results: Results) -> _Scope:
    """The slices that a demand names. Names may hold dots, so it is matched whole."""
    everyone = _Scope({"": results.overall})
    scopes = {"": everyone} | ({"rows": everyone} if demand.name == "labelled" else {})
    if results.periods:
        periods, column = _with_lost(results.periods, OF_PERIODS, results), results.columns["time"]
        dated = sorted(name for name in periods if name != MISSING)
        ends = {"first": dated[0], "last": dated[-1]} if dated else {}
        for title in ("period", "periods", column):
            own = _scopes(title, _Scope(periods, column, is_of_periods=True), ends)
            scopes |= own | {f"{t}.change": replace(s, difference="change") for t, s in own.items()}
    for column, slices in (results.segments or {}).items():
        for title in (column, f"segments.{column}"):
            scopes |= _scopes(title, _Scope(_with_lost(slices, column, results), column))
    for column, slices in results.groups.items():
        own = _scopes(column, _Scope(slices, column, is_grouping=True))
        scopes |= own
        if results.baseline is not None:
            scopes |= {f"baseline.{t}": replace(s, difference="baseline") for t, s in own.items()}
    if results.baseline is not None:
        scopes["baseline"] = replace(everyone, difference="baseline")
    found = _matched(demand.scope, scopes)
    if found is None and demand.scope.lower().partition(".")[0] == "baseline":
        if results.baseline is None:
            raise _unusable(demand, "it needs a second model's output as --baseline")
        if _matched(demand.scope.partition(".")[2], scopes):
            raise _unusable(
                demand,
                "a baseline is compared overall and by --by only. Give the column as --by, or "
                "choose its rows with --where",
            )
    if found is None:
        columns = [
            *results.groups,
            *(results.segments or ()),
            *(["period"] if results.periods else []),
        ]
        flags = "--by, --segment or --time" if len(columns) > len(results.groups) else "--by"
        raise _unusable(
            demand,
            f"{quoted(demand.scope)} is no column or group of {flags} "
            f"({listed(columns) or 'none given'})",
        )
    return found


def _with_lost(slices: Mapping[str, Slice], column: str, results: Results) -> dict[str, Slice]:
    """The slices, and those that are missing only because none of their rows could be used."""
    present, keys = set(map(folded, slices)), (column, unweighed(column))
    lost = (name for own, name, _ in results.rows.unscored if own in keys and name)
    spelled = {folded(name): name for name in lost if folded(name) not in present}
    return {**slices, **dict.fromkeys(spelled.values(), _LOST)}


def _why_lost(results: Results) -> str:
    needed = ["score", *(noun for noun in ("weight", "count") if noun in results.rows.missing)]
    return f"no row has a {' and a '.join(needed)}"


def _scopes(
    title: str, whole: _Scope, aliases: Mapping[str, str] | None = None
) -> dict[str, _Scope]:
    """A column's scope, and that of each of its slices."""
    names = {name: name for name in whole.slices} | dict(aliases or {})
    return {
        f"{title}.{said}": replace(whole, slices={name: whole.slices[name]}, is_one=True)
        for said, name in names.items()
    } | {title: whole}


def _matched(name: str, choices: Mapping[str, Value]) -> Value | None:
    close = [value for key, value in choices.items() if name_key(key) == name_key(name)]
    return choices.get(name, close[0] if len(close) == 1 else None)


def _unusable(demand: Demand, why: str) -> DemurError:
    return DemurError(f"--require {quoted(demand.text)} cannot be judged: {why}.")
