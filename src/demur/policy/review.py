"""What a policy does to the rows that it is judged on: before and after, overall and by group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from demur.core.arithmetic import Array, dot, floats, fractions
from demur.core.estimate import estimate
from demur.core.groups import MISSING, group_order, rows_of_each
from demur.core.histogram import Histogram, histograms
from demur.core.predictions import Categories, Kind, Predictions
from demur.core.reduce import tally_batch, tally_top_labels
from demur.core.sampling import concatenated, with_hard_labels
from demur.core.tally import Cutpoints, Layout
from demur.core.top_label import TopLabels
from demur.decide.fair import FairThresholds
from demur.decide.rule import AnswerAll, Cases, Decided, Rule, decide_rows, set_sizes
from demur.metrics.calibration import judge_calibration
from demur.metrics.figures import estimates, measure
from demur.metrics.measure import Measure
from demur.metrics.settings import SAMPLE_TOLERANCE, Settings
from demur.metrics.variance import design_at
from demur.policy.plan import Plan

_STAGES = ("before", "after")
# So few distinct rows would show one draw's luck, not a randomised rule's behaviour.
_FEWEST_DRAWS = 20_000

# For each row: how far it counts towards a figure, and how far it is among those counted.
_Shares = dict[str, tuple[Array, Array | float]]


@dataclass(frozen=True)
class Judged:
    """The same rows `before` and `after` the calibrator, and the rule to judge on them."""

    before: Predictions
    after: Predictions
    rule: Rule


@dataclass(frozen=True)
class _Stage:
    """`top` is there for several classes."""

    rows: Predictions
    top: TopLabels | None

    @classmethod
    def of(cls, rows: Predictions, *, population: bool) -> "_Stage":
        if population:
            # Undoes the last float rounding, so that 0.15 − 0.05 is 1/10 again.
            rows = replace(rows, given=fractions(np.round(floats(rows.score), 14)), is_logit=False)
        return cls(rows, TopLabels.of(rows, rough=True) if rows.kind is Kind.CLASSES else None)


def review(parts: Sequence[Judged], plan: Plan, random: np.random.Generator) -> dict[str, Any]:
    rows = concatenated([part.before for part in parts])
    sides = {"before": rows, "after": concatenated([part.after for part in parts])}
    stages = {
        stage: _Stage.of(side, population=plan.alpha is None)
        for stage, side in sides.items()
        if side.kind is not Kind.RATING
    }
    hard = [Judged(with_hard_labels(p.before), with_hard_labels(p.after), p.rule) for p in parts]
    decided = concatenated([part.before for part in hard])
    stops = np.cumsum([len(part.before) for part in parts])[:-1]
    tops = {name: np.split(stage.top.choice, stops) for name, stage in stages.items() if stage.top}
    shares = {
        stage: _joined(
            [
                _shares(part, stage, {name: top[place] for name, top in tops.items()}, random)
                for place, part in enumerate(hard)
            ]
        )
        for stage in stages
    }

    def table(column: str | None) -> dict[str, dict[str, Any]]:
        groups = _grouping(rows, column)
        counts = np.bincount(groups.codes, floats(rows.counts))
        entries: list[dict[str, Any]] = [{"count": round(count)} for count in counts]
        for stage, staged in stages.items():
            scores = _score_figures(staged, groups, plan.alpha)
            rates = _rate_figures(decided, _grouping(decided, column), shares[stage], plan.alpha)
            for entry, *figures in zip(entries, scores, rates, strict=True):
                entry[stage] = figures[0] | figures[1]
        return dict(
            sorted(zip(groups.names, entries, strict=True), key=lambda e: group_order(e[0]))
        )

    groups = {column: table(column) for column in rows.groups}
    report: dict[str, Any] = {
        "confidence_level": None if plan.alpha is None else round(1 - plan.alpha, 12),
        "overall": table(None)[""],
        "groups": groups,
    }
    if plan.goal == "fair":
        report["gaps"] = {column: _gaps(entries) for column, entries in groups.items()}
    return report


def _grouping(rows: Predictions, column: str | None) -> Categories:
    if column is None:
        return Categories(np.zeros(len(rows), dtype=np.intp), ("",))
    return rows.groups[column].without_unused()


def _score_figures(
    stage: _Stage, groups: Categories, alpha: float | None
) -> Iterator[dict[str, Any]]:
    rows, population = replace(stage.rows, groups={"": groups}), alpha is None
    layout = Layout(
        rows.kind, population, True, rows.weight is not None, ("",), (), None, Cutpoints(), False
    )
    tally = tally_top_labels(rows, stage.top, layout) if stage.top else tally_batch(rows, layout)
    tolerance = Fraction(0) if population else SAMPLE_TOLERANCE
    level = None if alpha is None else 1 - Fraction(str(alpha))
    settings = Settings(rows.kind, True, Cutpoints(), {}, level, rows.precision)
    size = len(groups.names)

    def figures(part: Histogram) -> dict[str, Any]:
        found = estimates(measure(part, settings, ("log_loss", "brier", "ece")), settings.design)
        finding = judge_calibration(part, settings, tolerance, size).finding
        return {"calibration": finding.to_dict()} | {k: v.to_dict() for k, v in found.items()}

    return map(figures, histograms(tally.cells, np.arange(size), size))


def _shares(
    part: Judged, stage: str, top: Mapping[str, Array], random: np.random.Generator
) -> _Shares:
    """`top` has each stage's top class, where there are several classes."""
    rows, label = part.before, part.before.outcome.astype(np.intp)
    plain = part.rule if isinstance(part.rule, AnswerAll) else AnswerAll()
    old = top.get("before")
    if old is None and rows.kind is not Kind.RATING:
        old = plain.decide(Cases(floats(rows.score), {})).choice
    if isinstance(part.rule, FairThresholds):
        cases = Cases(part.after.score, rows.groups)
        selected = part.rule.chance(cases) if stage == "after" or old is None else floats(old)
        shares: _Shares = {"accuracy": (1 - abs(selected - label), 1.0)}
        shares |= _selection(selected, label) | {"ppv": (selected * label, selected)}
        is_compared = stage == "after" and old is not None
        return shares | ({"changed": (abs(selected - old), 1.0)} if is_compared else {})
    only_selects = part.rule is plain and not top
    if stage == "before":
        assert old is not None
        return {"accuracy": (old == label, 1.0)} | (_selection(old, label) if only_selects else {})

    repeats = min(-(-_FEWEST_DRAWS // len(rows)), 100) if part.rule.is_randomised else 1
    draws = [
        Decided(top["after"])
        if top and part.rule is plain
        else decide_rows(part.rule, part.after, random.random(len(rows)))
        for _ in range(repeats)
    ]
    choice, abstain = draws[0].choice, draws[0].abstain
    shares = {"accuracy": (choice == label, 1.0)}
    if old is not None:
        shares["changed"] = (choice != old, 1.0)
    if only_selects:
        shares |= _selection(choice, label)
    if abstain is not None:
        shares |= {
            "answer_rate": (~abstain, 1.0),
            "selective_risk": (~abstain & (choice != label), ~abstain),
        }
    if abstain is not None and not top:
        yes, no = ~abstain * choice, ~abstain * (1 - choice)
        shares |= {
            "answered_positive_wrong": (yes * (1 - label), yes),
            "answered_negative_wrong": (no * label, no),
            "positives_missed": (no * label, label),
        }
    if sets := [drawn.sets for drawn in draws if drawn.sets is not None]:
        sizes = np.array([set_sizes(drawn) for drawn in sets])
        shares["coverage"] = (np.mean([s[np.arange(len(rows)), label] for s in sets], axis=0), 1.0)
        shares |= {
            "empty_sets": ((sizes == 0).mean(axis=0), 1.0),
            "mean_set_size": (sizes.mean(axis=0), 1.0),
        }
    return shares


def _selection(selected: Array, label: Array) -> _Shares:
    return {
        "selection_rate": (selected, 1.0),
        "tpr": (selected * label, label),
        "fpr": (selected * (1 - label), 1 - label),
    }


def _joined(parts: Sequence[_Shares]) -> dict[str, Array]:
    return {
        name: np.hstack(
            [np.stack(np.broadcast_arrays(*part[name]), dtype=np.float64) for part in parts]
        )
        for name in parts[0]
    }


def _rate_figures(
    rows: Predictions, groups: Categories, shares: dict[str, Array], alpha: float | None
) -> Iterator[dict[str, Any]]:
    design = design_at(None if alpha is None else 1 - Fraction(str(alpha)))
    for members in rows_of_each(groups.codes, len(groups.names)):
        own, figures = rows.take(members), {}
        for name, both in shares.items():
            hit, given = both[:, members]
            if name == "mean_set_size":
                mean, most = design.mean_of_rows(own, hit), len(rows.classes)
                found = Measure(dot(own.mass, hit), own.mass.sum(), mean, most=most)
            else:
                hits, misses = (design.mass_of_rows(own, s) for s in (hit, given - hit))
                found = design.rate(hits, misses, "no such rows in this group")
            figures[name] = design.estimate(found).to_dict()
        yield figures


def _gaps(entries: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The largest difference between groups in each rate."""

    def gap(stage: str, name: str) -> dict[str, Any]:
        values = [
            entry[stage][name]["value"] for group, entry in entries.items() if group != MISSING
        ]
        defined = [value for value in values if value is not None] or [0.0]
        return estimate(max(defined) - min(defined)).to_dict()

    stages = [stage for stage in _STAGES if stage in next(iter(entries.values()))]
    return {s: {n: gap(s, n) for n in ("selection_rate", "tpr", "fpr", "ppv")} for s in stages}
