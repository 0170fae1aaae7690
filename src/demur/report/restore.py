"""From an audit's JSON back to its results."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from demur.core.estimate import Estimate
from demur.core.predictions import Kind
from demur.core.tally import Cutpoints, Rows
from demur.metrics.results import (
    Comparison,
    Fairness,
    Hiring,
    HiringCategory,
    HiringTable,
    Ideal,
    Intersection,
    Requirement,
    Results,
    ScoreBand,
    Slice,
    Subgroup,
)
from demur.metrics.settings import Settings
from demur.metrics.tradeoff import Budget, Tradeoff
from demur.metrics.verdicts import Finding
from demur.options import exact_number

_Json = Mapping[str, Any]
_Parser = Callable[[Any], Any]


def restore_results(document: _Json) -> Results:
    """Raises a lookup, type or value error where the document is not an audit's."""
    parsers = _BREAKDOWN | {
        "rows": lambda rows: Rows(int(rows["used"]), _each(int)(rows["left_out"])),
        "settings": _settings,
        "columns": _each(str),
        "notes": _all(str),
        "sheet": str,
        "where": _all(str),
        "on_grid": bool,
        "classes": _each(_slice),
        "ideal": lambda ideal: Ideal(**_parsed(ideal, _BREAKDOWN | {"gain": restore_estimate})),
        "curves": _each(_each(_all(_finite))),
        "group_curves": _each(_each(_each(_all(_finite)))),
        "sha256": str,
        "subgroups": _all(_record(Subgroup, gap=restore_estimate, count=int, p_value=_finite)),
        "requirements": _all(_record(Requirement)),
        "baseline": _record(
            Comparison,
            overall=_each(restore_estimate),
            groups=_each(_each(_each(restore_estimate))),
        ),
        "hiring": _hiring,
    }
    fields = {key: value for key, value in document.items() if key not in ("format", "mode")}
    return Results(**_parsed(fields, parsers))


def _parsed(entry: _Json, parsers: Mapping[str, _Parser], other: _Parser | None = None) -> Any:
    return {
        key: None if value is None else (parsers.get(key, other) or parsers[key])(value)
        for key, value in entry.items()
    }


def _record(kind: Callable[..., Any], **parsers: _Parser) -> _Parser:
    return lambda entry: kind(**_parsed(entry, parsers, str))


def _hiring(entry: _Json) -> Any:
    rates = ("selection_rate", "impact_ratio", "scoring_rate", "scoring_impact_ratio")
    plain: dict[str, _Parser] = {
        "groups": _each(str),
        "applicants": int,
        "selected": _finite,
        "excluded": bool,
    }
    category = _record(HiringCategory, **plain, **dict.fromkeys(rates, restore_estimate))
    table = _record(HiringTable, columns=_all(str), unknown=int, categories=_all(category))
    return _record(Hiring, median=_finite, tables=_all(table))(entry)


def _each(parse: _Parser) -> _Parser:
    return lambda mapping: {name: parse(value) for name, value in mapping.items()}


def _all(parse: _Parser) -> _Parser:
    return lambda values: [parse(value) for value in values]


def _finite(value: Any) -> float:
    if isinstance(value, str) or not math.isfinite(value):
        raise ValueError(f"{value!r} is not a finite number")
    return float(value)


def _fraction(value: Any) -> Fraction:
    """A setting was saved as a float: 1/3 and 0.15 both come back as they were given."""
    short = Fraction(_finite(value)).limit_denominator(10**6)
    return short if float(short) == value else exact_number("a setting", value)


def restore_estimate(entry: _Json) -> Estimate:
    number = _fraction if "exact" in entry else _finite
    parsers: dict[str, _Parser] = {
        "exact": lambda text: Fraction(*map(int, text.split("/"))),
        "reason": str,
        "infinite": bool,
        "numerator": number,
        "denominator": number,
    }
    return Estimate(**_parsed(entry, parsers, _finite))


def _finding(entry: _Json) -> Finding:
    parsers: dict[str, _Parser] = {
        "verdict": {verdict: verdict for verdict in ("holds", "fails", "undecided")}.__getitem__,
        "gap": restore_estimate,
        "summary": str,
        "witness": dict,
        "rows_needed": int,
    }
    return Finding(**_parsed(entry, parsers, _finite))


def _slice(entry: _Json) -> Slice:
    parsers: dict[str, _Parser] = {
        "count": int,
        "certain_count": int,
        "effective_count": _finite,
        "calibration": _finding,
        "groups": _each(str),
        "by_score": _all(lambda band: ScoreBand(**_each(restore_estimate)(band))),
    }
    return (Intersection if "groups" in entry else Slice)(
        **_parsed(entry, parsers, restore_estimate)
    )


def _fairness(entry: _Json) -> Fairness:
    return Fairness(**_each(_finding)(entry))


def _tradeoff(entry: _Json) -> Tradeoff:
    def budget(fields: _Json) -> Budget:
        return Budget(
            **_parsed(
                {"spent": None, "forced_fpr": None, **fields}, {"group": str}, restore_estimate
            )
        )

    return Tradeoff(**_parsed(entry, {"binds": bool, "budgets": _all(budget)}, str))


def _settings(entry: _Json) -> Settings:
    parsers: dict[str, _Parser] = {
        "kind": Kind,
        "labelled": bool,
        "bins": int,
        "tolerance": _each(_fraction),
    }
    found = _parsed(entry, parsers, _fraction)
    threshold = Cutpoints().threshold if found["threshold"] is None else found["threshold"]
    cutpoints = Cutpoints(threshold, found["reject_cost"], found["bins"])
    return Settings(
        found["kind"], found["labelled"], cutpoints, found["tolerance"], found["confidence_level"]
    )


_BREAKDOWN: dict[str, _Parser] = {
    "overall": _slice,
    "groups": _each(_each(_slice)),
    "fairness": _each(_fairness),
    "tradeoffs": _each(_tradeoff),
    "intersections": _all(_slice),
    "intersection_fairness": _fairness,
}
