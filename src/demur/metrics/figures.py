"""The table of figures: each one's title, where it applies, and how it is worked out.

A figure here is in the JSON, the reports and `--require` once `Slice` has a field of its name.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from demur.core.arithmetic import constant
from demur.core.estimate import Estimate
from demur.core.histogram import Histogram
from demur.core.predictions import Kind
from demur.core.stack import Stack
from demur.metrics import rates, scores
from demur.metrics.auc import auc
from demur.metrics.ece import ece
from demur.metrics.measure import Mass, Measure
from demur.metrics.ranking import average_precision, ks
from demur.metrics.rates import (
    EVERYBODY_SELECTED,
    NO_NEGATIVES,
    NO_POSITIVES,
    NOBODY_SELECTED,
    Confusion,
)
from demur.metrics.selective import abstention
from demur.metrics.settings import Settings
from demur.metrics.slope import calibration_line
from demur.metrics.variance import Design

Shared = TypeVar("Shared")
# Groups can be compared on a `Measure`. An `Estimate` brings an interval of its own kind.
Measured: TypeAlias = Measure | Estimate


@dataclass(frozen=True)
class SliceSums:
    """Some slices' oriented histograms and an audit's settings: all that a figure depends on."""

    stack: Stack
    settings: Settings
    _known: dict[Any, Any] = field(default_factory=dict)

    def once(self, work: Callable[[Stack, Settings], Shared]) -> Shared:
        """The result of work on all the slices, which several figures may share."""
        if work not in self._known:
            self._known[work] = work(self.stack, self.settings)
        result: Shared = self._known[work]
        return result

    def each(self, work: Callable[[Histogram, Settings], Shared]) -> list[Shared]:
        """The same of work on one slice at a time."""
        if work not in self._known:
            self._known[work] = [work(part, self.settings) for part in self.stack.sources]
        results: list[Shared] = self._known[work]
        return results


Applies: TypeAlias = Callable[[SliceSums], bool]
Compute: TypeAlias = Callable[[SliceSums], Sequence[Measured] | None]


@dataclass(frozen=True)
class Figure:
    """A figure of a slice. Reports show it with the others of its `topic`: for all the rows,
    and if `by_group` in each table of groups too."""

    title: str
    topic: Literal["decisions", "scores", "abstention"]
    applies: Applies
    compute: Compute
    by_group: bool = True


def _decides(part: SliceSums) -> bool:
    return part.settings.selects


def _has_direction(part: SliceSums) -> bool:
    return _decides(part) and part.settings.adverse is not None


def _has_costs(part: SliceSums) -> bool:
    return _decides(part) and part.settings.costs is not None


def _gives_chances(part: SliceSums) -> bool:
    return part.settings.kind.has_probabilities


def _abstains(part: SliceSums) -> bool:
    return _gives_chances(part) and part.settings.cutpoints.reject_cost is not None


def _labelled(also: Applies = lambda _: True) -> Applies:
    return lambda part: part.settings.labelled and also(part)


def _has_loss(loss: str) -> Applies:
    return lambda part: loss in part.stack.sources[0].totals


_LABELLED_DECISION, _LABELLED_ABSTENTION = _labelled(_decides), _labelled(_abstains)
_LABELLED_EVENT = _labelled(lambda part: part.settings.kind.is_binary)
_LABELLED_SCORE = _labelled(lambda part: part.settings.kind is Kind.PROBABILITY)
_LABELLED_RANKING = _labelled(lambda part: part.settings.kind in (Kind.PROBABILITY, Kind.RATING))


def _rate(
    title: str,
    sides: Callable[[Confusion], tuple[Mass, Mass]],
    reason: str = "",
    applies: Applies = _LABELLED_DECISION,
) -> Figure:
    """A rate of the decision, from its hits and its misses."""

    def compute(part: SliceSums) -> list[Measure]:
        return [part.settings.design.rate(*sides(c), reason) for c in part.each(rates.confusion)]

    return Figure(title, "decisions", applies, compute)


def _favourable_rate(part: SliceSums) -> list[Measure]:
    """The share that gets the good news."""
    rate = part.settings.design.rate
    selected = [rate(c.tp + c.fp, c.tn + c.fn) for c in part.each(rates.confusion)]
    return [own.opposite for own in selected] if part.settings.adverse else selected


def _expected_cost(part: SliceSums) -> list[Measure]:
    """The mean cost of the decision's false positives and false negatives."""
    costs, design = part.settings.costs or (), part.settings.design
    prices = np.array([constant(price, part.stack.score) for price in (0, *costs)])
    parts = ((c.tp + c.tn, c.fp, c.fn) for c in part.each(rates.confusion))
    return [rates.mean_price(prices, own, design) for own in parts]


def _mean_score(title: str, applies: Applies, outcome: int | None = None) -> Figure:
    return Figure(
        title,
        "scores",
        applies,
        lambda part: rates.mean_scores(part.stack, part.settings.design, outcome),
    )


def _diagnostic(
    title: str,
    work: Callable[..., dict[str, list[Estimate]]],
    name: str,
    applies: Applies = _LABELLED_SCORE,
) -> Figure:
    """One of several figures that `work` gives together, for all the rows."""
    return Figure(title, "scores", applies, lambda part: part.once(work).get(name), by_group=False)


def _abstention(
    title: str, name: str, applies: Applies = _LABELLED_ABSTENTION, *, by_group: bool = True
) -> Figure:
    def compute(part: SliceSums) -> list[Measure]:
        return [own[name] for own in part.each(abstention)]

    return Figure(title, "abstention", applies, compute, by_group)


FIGURES = {
    "base_rate": _rate("Base rate", lambda c: (c.tp + c.fn, c.tn + c.fp), applies=_LABELLED_EVENT),
    "mean_score": _mean_score("Mean score", _gives_chances),
    "brier": Figure("Brier score", "scores", _has_loss("brier"), lambda s: s.each(scores.brier)),
    "reliability": _diagnostic("Reliability", scores.decomposition, "reliability"),
    "resolution": _diagnostic("Resolution", scores.decomposition, "resolution"),
    "uncertainty": _diagnostic("Uncertainty", scores.decomposition, "uncertainty"),
    "log_loss": Figure(
        "Log loss",
        "scores",
        _has_loss("log_loss"),
        lambda s: s.once(scores.log_loss),
        by_group=False,
    ),
    "auc": Figure("AUC", "scores", _LABELLED_RANKING, lambda s: s.once(auc)),
    "average_precision": Figure(
        "Average precision",
        "scores",
        _LABELLED_RANKING,
        lambda s: s.once(average_precision),
        by_group=False,
    ),
    "ks": Figure("KS", "scores", _LABELLED_RANKING, lambda s: s.once(ks), by_group=False),
    "observed_expected": Figure(
        "Observed / expected", "scores", _LABELLED_SCORE, lambda s: s.once(scores.observed_expected)
    ),
    "ece": _diagnostic("ECE", ece, "ece", _labelled(_gives_chances)),
    "ece_if_calibrated": _diagnostic(
        "ECE if calibrated", ece, "ece_if_calibrated", _labelled(_gives_chances)
    ),
    "calibration_slope": _diagnostic("Calibration slope", calibration_line, "slope"),
    "calibration_intercept": _diagnostic("Calibration intercept", calibration_line, "intercept"),
    "accuracy": _rate(
        "Accuracy",
        lambda c: (c.tp + c.tn, c.fp + c.fn),
        applies=_labelled(lambda part: part.settings.has_threshold),
    ),
    "selection_rate": _rate(
        "Selection rate", lambda c: (c.tp + c.fp, c.tn + c.fn), applies=_decides
    ),
    "favourable_rate": Figure("Favourable rate", "decisions", _has_direction, _favourable_rate),
    # It needs every group's selection rate, so `evaluate` fills it in.
    "impact_ratio": Figure("Impact ratio", "decisions", _decides, lambda _: None),
    "tpr": _rate("True positive rate", lambda c: (c.tp, c.fn), NO_POSITIVES),
    "fpr": _rate("False positive rate", lambda c: (c.fp, c.tn), NO_NEGATIVES),
    "fnr": _rate("False negative rate", lambda c: (c.fn, c.tp), NO_POSITIVES),
    "specificity": replace(
        _rate("Specificity", lambda c: (c.tn, c.fp), NO_NEGATIVES), by_group=False
    ),
    "ppv": _rate("Precision (PPV)", lambda c: (c.tp, c.fp), NOBODY_SELECTED),
    "npv": _rate("Negative PV", lambda c: (c.tn, c.fn), EVERYBODY_SELECTED),
    "expected_cost": Figure("Expected cost", "decisions", _labelled(_has_costs), _expected_cost),
    "mean_score_positive": _mean_score("Positives' score (u)", _LABELLED_SCORE, 1),
    "mean_score_negative": _mean_score("Negatives' score (v)", _LABELLED_SCORE, 0),
    "answer_rate": _abstention("Answer rate", "answer_rate", _abstains),
    "answered_wrong": _abstention("Answered and wrong", "answered_wrong", by_group=False),
    "selective_risk": _abstention("Error if answered", "selective_risk"),
    "total_cost": _abstention("Total cost", "total_cost"),
}

# These need no label, and are of every scored row. The others are of the rows that have one.
OF_EVERY_ROW = ("selection_rate", "favourable_rate", "impact_ratio")


def measure(
    stack: Stack, settings: Settings, names: Iterable[str] = FIGURES
) -> list[dict[str, Measured]]:
    """For each slice, those of the named figures that apply."""
    if settings.reversed:
        stack = Stack.of([settings.oriented(part) for part in stack.sources])
    part = SliceSums(stack, settings)
    found = {name: FIGURES[name].compute(part) for name in names if FIGURES[name].applies(part)}
    columns = {name: figures for name, figures in found.items() if figures is not None}
    return [{name: own[at] for name, own in columns.items()} for at in range(len(stack.runs))]


def estimates(
    measured: Sequence[Mapping[str, Measured]], design: Design
) -> list[dict[str, Estimate]]:
    """Each figure of each slice, with its interval."""
    measures = [each for own in measured for each in own.values() if isinstance(each, Measure)]
    found = iter(design.estimates(measures))
    return [
        {name: next(found) if isinstance(each, Measure) else each for name, each in own.items()}
        for own in measured
    ]
