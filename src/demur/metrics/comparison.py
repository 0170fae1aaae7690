"""A candidate against the model in use, row by row. Pairing cancels the noise that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur import words
from demur.core import losses
from demur.core.arithmetic import Array, count_below, dot, floats, ranks, running_total, totals_by
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.groups import MISSING, group_order, rows_of_each, with_usual_spellings
from demur.core.predictions import Kind, Predictions
from demur.core.reduce import by_inverse_chance
from demur.core.top_label import TopLabels
from demur.metrics.impact_change import impact_changes
from demur.metrics.intervals import Inflated, normal_quantile
from demur.metrics.rates import NO_NEGATIVES, NO_POSITIVES
from demur.metrics.results import Comparison, Results
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population

# A kind of row that a sample lacks is expected this many times at most, with 95% confidence.
_UNSEEN_ROWS = 3
_HEADLINES = {
    "brier": ("Brier score", -1),
    "auc": ("AUC", 1),
    "selection_rate": ("selection rate", 0),
}


def compare(rows: Predictions, column: str, found: Results, *, keep_case: bool) -> Comparison:
    """Gives each figure as the candidate's less the baseline's, overall and by group.

    A row whose label is NaN counts in the selection rate alone.
    """
    settings = found.settings
    numbers = {"given": floats(rows.values)} | {
        name: floats(values)
        for name in ("label", "weight", "count", "baseline")
        if (values := getattr(rows, name)) is not None
    }
    rows = with_usual_spellings(replace(rows, **numbers, features={}), keep_case=keep_case)  # type: ignore[arg-type]
    if settings.reversed:
        rows = replace(rows, given=-numbers["given"], baseline=-numbers["baseline"])
    groups = {}
    for name, own in rows.groups.items():
        places = dict(zip(own.names, rows_of_each(own.codes, len(own.names)), strict=True))
        parts = {g: rows.take(places[g]) for g in sorted(places, key=group_order)}
        groups[name] = {g: _differences(part, settings) for g, part in parts.items()}
        for group, change in _impact_changes(parts, name, found).items():
            groups[name][group]["impact_ratio"] = change
    overall = _differences(rows, settings)
    return Comparison(column, _summary(column, overall), overall, groups)


def _impact_changes(
    parts: Mapping[str, Predictions], column: str, found: Results
) -> dict[str, Estimate]:
    """The change in the impact ratio of each group that has one."""
    settings, slices = found.settings, found.groups[column]
    if not settings.selects:
        return {}
    groups = {}
    for name, new in parts.items():
        if name != MISSING and name in slices and not slices[name].excluded:
            old = replace(new, given=np.asarray(new.baseline))
            selected = np.stack([_selected(rows, settings) for rows in (new, old)])
            groups[name] = new, 1 - selected if settings.adverse else selected
    reference = (settings.reference or {}).get(column)
    if not groups or (reference and reference not in groups):
        return {}
    return impact_changes(groups, reference, settings.design)


def _differences(new: Predictions, settings: Settings) -> dict[str, Estimate]:
    """The mean of each row's change in every figure that applies."""
    assert new.baseline is not None
    old, design = replace(new, given=new.baseline), settings.design

    def mean(
        change: Array, among: Array | float = 1.0, reason: str = "", most: float = 1.0
    ) -> Estimate:
        if not (new.mass * among).any():
            return undefined(reason)
        if isinstance(design, Population):
            return estimate(_average(new, change, among))
        found = design.mean_of_rows(new, change, among)
        effect = design.effect_of_rows(new, among * (change - found.value), among)
        return estimate(
            found.value, Inflated(found, effect).interval(design.alpha, least=-most, most=most)
        )

    selected = np.zeros(len(new))
    if settings.selects:
        selected = _selected(new, settings) - _selected(old, settings)
    figures = {"selection_rate": mean(selected)} if settings.selects else {}
    if new.label is None:
        return figures
    has_label = ~np.isnan(new.label)
    if not has_label.any():
        return figures
    new, old, selected = new.take(has_label), old.take(has_label), selected[has_label]
    if settings.chance:
        new = by_inverse_chance(new)
        old = replace(old, weight=new.weight)
    label = new.outcome
    if new.kind is Kind.CLASSES:
        ours, theirs = (TopLabels.of(replace(r, label=label.astype(np.intp))) for r in (new, old))
        assert ours.brier is not None
        return {
            "brier": mean(ours.brier - theirs.brier, most=2.0),
            "log_loss": _loss_difference(new, ours.log_loss, theirs.log_loss, design),
            "accuracy": mean(floats(ours.choice == label) - (theirs.choice == label)),
        }
    if settings.selects:
        figures |= {
            "accuracy": mean(selected * (2 * label - 1)),
            "tpr": mean(selected, label, NO_POSITIVES),
            "fpr": mean(selected, 1 - label, NO_NEGATIVES),
        }
    figures["auc"] = _auc_difference(new, old, design)
    if new.kind is not Kind.PROBABILITY:
        return figures
    brier = mean(losses.brier(new.score, label) - losses.brier(old.score, label))
    # A population's labels are probabilities, which the loss tells by their type.
    outcome = label.astype(object) if isinstance(design, Population) else label
    pair = (losses.log_loss(r.values, outcome, is_logit=r.is_logit) for r in (new, old))
    return {
        "brier": brier,
        "log_loss": _loss_difference(new, next(pair), next(pair), design),
    } | figures


def _loss_difference(rows: Predictions, ours: Any, theirs: Any, design: Design) -> Estimate:
    if np.isfinite(ours).all() and np.isfinite(theirs).all():
        return _normal(rows, [(ours - theirs, 1.0)], design)
    return undefined("a certain, wrong prediction makes one log loss infinite")


def _selected(rows: Predictions, settings: Settings) -> Array:
    scores, place = ranks(rows.score)
    return floats(place >= count_below(scores, settings.threshold, settings.precision))


def _auc_difference(new: Predictions, old: Predictions, design: Design) -> Estimate:
    """The change in AUC, from how each row's share of rightly ranked pairs changes.

    The interval is that of DeLong, DeLong and Clarke-Pearson's (1988) paired test.
    """
    sides = np.stack([1 - new.outcome, new.outcome])
    if not sides.any(axis=1).all():
        return undefined(NO_NEGATIVES if sides[1].any() else NO_POSITIVES)

    def shares_below(rows: Predictions) -> Array:
        scores, place = ranks(rows.values)
        mass = totals_by(place, sides * rows.mass, len(scores))
        return floats(
            ((running_total(mass)[:, :-1] + mass / 2) / mass.sum(axis=1, keepdims=True))[:, place]
        )

    negatives_below, positives_below = shares_below(new) - shares_below(old)
    return _normal(new, [(-positives_below, sides[0]), (negatives_below, sides[1])], design)


def _average(rows: Predictions, values: Array, among: Array | float) -> float:
    mass = rows.mass * among
    return float(dot(mass, values) / mass.sum())


def _normal(
    rows: Predictions, sides: Sequence[tuple[Array, Array | float]], design: Design
) -> Estimate:
    """The mean change, with a normal interval. Each side is some rows' changes, and which rows:
    every side has the same mean, and adds a variance of its own."""
    value = _average(rows, *sides[0])
    if isinstance(design, Population):
        return estimate(value)
    alpha, means = design.alpha, [design.mean_of_rows(rows, *side) for side in sides]
    if "cluster" in rows.extras:
        shares = [among / np.sum(rows.mass * among) for _, among in sides]
        moves = sum(share * (side[0] - value) for share, side in zip(shares, sides, strict=True))
        factor = design.effect_of_rows(
            rows, np.asarray(moves) * len(rows), sum(shares) * len(rows)
        ).at(alpha / 2)
        means = [mean.inflated(factor) for mean in means]
    if min(mean.size for mean in means) < 10:
        return undefined("too few rows for an interval")
    margin = normal_quantile(alpha / 2) * sum(m.variance / (m.size - 1) for m in means) ** 0.5
    # One more row, as heavy as any, could change by the whole range of a share.
    margin += _UNSEEN_ROWS * max((m.extra_weight - 1) / (m.size + m.extra_weight) for m in means)
    return estimate(value, (value - margin, value + margin))


def _summary(column: str, overall: Mapping[str, Estimate]) -> str:
    """A sentence on the first headline figure that is defined."""
    defined = [name for name in _HEADLINES if name in overall and overall[name].value is not None]
    if not defined:
        return f"No figure can be compared with that of {words.quoted(column)}."
    name = defined[0]
    (noun, better), figure = _HEADLINES[name], overall[name]
    value = figure.value or 0.0
    low, high = (value, value) if figure.low is None else (figure.low, figure.high or 0.0)
    outcome = "is not shown to differ from"
    if low > 0 or high < 0:
        outcome = "differs from"
        if better:
            outcome = "is better than" if better * value > 0 else "is worse than"
    return f"The candidate {outcome} {words.quoted(column)}: its {noun} changes by {figure}."
