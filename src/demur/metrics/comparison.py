"""A candidate against the model in use, row by row. Pairing cancels the noise that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from demur import words
from demur.core import losses
from demur.core.arithmetic import Array, count_below, dot, floats, ranks, running_total, totals_by
from demur.core.estimate import Estimate, estimate, undefined
from demur.core.groups import group_order, rows_of_each, with_usual_spellings
from demur.core.predictions import Kind, Predictions
from demur.metrics.intervals import normal_quantile
from demur.metrics.rates import NO_NEGATIVES, NO_POSITIVES
from demur.metrics.results import Comparison
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Population

# A kind of row that a sample lacks is expected this many times at most, with 95% confidence.
_UNSEEN_ROWS = 3
_HEADLINES = {
    "brier": ("Brier score", -1),
    "auc": ("AUC", 1),
    "selection_rate": ("selection rate", 0),
}


def compare(rows: Predictions, column: str, settings: Settings, *, keep_case: bool) -> Comparison:
    """Gives each figure as the candidate's less the baseline's, overall and by group.

    A row whose label is NaN counts in the selection rate alone.
    """
    numbers = {
        name: floats(values)
        for name in ("given", "label", "weight", "count", "baseline")
        if (values := getattr(rows, name)) is not None
    }
    rows = with_usual_spellings(replace(rows, **numbers, features={}), keep_case=keep_case)  # type: ignore[arg-type]
    if settings.reversed:
        rows = replace(rows, given=-numbers["given"], baseline=-numbers["baseline"])
    groups = {}
    for name, found in rows.groups.items():
        parts = dict(zip(found.names, rows_of_each(found.codes, len(found.names)), strict=True))
        groups[name] = {
            g: _differences(rows.take(parts[g]), settings) for g in sorted(parts, key=group_order)
        }
    overall = _differences(rows, settings)
    return Comparison(column, _summary(column, overall), overall, groups)


def _differences(new: Predictions, settings: Settings) -> dict[str, Estimate]:
    """The mean of each row's change in every figure that applies."""
    assert new.baseline is not None
    old, design = replace(new, given=new.baseline), settings.design

    def mean(change: Array, among: Array | float = 1.0, reason: str = "") -> Estimate:
        if not (new.mass * among).any():
            return undefined(reason)
        if isinstance(design, Population):
            return estimate(_average(new, change, among))
        found = design.mean_of_rows(new, change, among)
        return estimate(found.value, found.interval(design.alpha, least=-1.0))

    selected = _selected(new, settings) - _selected(old, settings)
    figures = {"selection_rate": mean(selected)} if settings.selects else {}
    if new.label is None:
        return figures
    has_label = ~np.isnan(new.label)
    if not has_label.any():
        return figures
    new, old, selected = new.take(has_label), old.take(has_label), selected[has_label]
    label = new.outcome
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
    ours, theirs = (losses.log_loss(r.values, outcome, is_logit=r.is_logit) for r in (new, old))
    log_loss = undefined("a certain, wrong prediction makes one log loss infinite")
    if np.isfinite(ours).all() and np.isfinite(theirs).all():
        log_loss = _normal(new, [(ours - theirs, 1.0)], design)
    return {"brier": brier, "log_loss": log_loss} | figures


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
