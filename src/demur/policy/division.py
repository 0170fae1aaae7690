"""Which rows fit the calibrator, and which set the rule.

A guarantee needs rows that had no say in what the rule reads. A rule that reads calibrated
probabilities therefore gets half of them. One that reads the model's own score can have them all,
whatever the calibrator saw, and there are two ways to that: a goal that needs only the scores'
order, and auto, where a small pilot shows no plain fault. Only the pilot's rows are then spent.
"""

from dataclasses import dataclass, replace

import numpy as np

from demur.calibrate.base import Fitted, NoOptimumError
from demur.calibrate.base_rate import Resampling
from demur.calibrate.select import FEWEST_TO_VALIDATE, can_validate, cross_validated
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import concatenated, folds, recounted, split
from demur.metrics.variance import Population
from demur.policy.plan import Plan
from demur.policy.results import Basis

_PILOT_SHARE = 0.1
# Between two classes a calibrator moves the decision, and fewer rows would miss even a gross fault.
_PILOT_OF_TWO = 200


@dataclass(frozen=True)
class Division:
    """The fitted calibrator, and rows to judge it on, `before` and `after` it.

    The rule is set on `after`, unless it reads the model's own score: then on `uncalibrated`.
    """

    fitted: Fitted
    rows_used: int
    before: Predictions
    after: Predictions
    basis: Basis
    uncalibrated: Predictions | None = None


def divide(
    rows: Predictions, plan: Plan, resampling: Resampling | None, random: np.random.Generator
) -> Division:
    """Fits the calibrator, and finds rows that it has not seen: held out, or else by folds."""
    fitter = _Fitter(plan, resampling, random)
    reads_order = plan.goal.reads_order and not plan.calibrator.reorders(rows.kind)
    if isinstance(plan.design, Population):
        found = fitter.on(rows, rows, "fitting rows")
    elif not plan.calibrator.learns:
        found = fitter.on(rows, rows, "held out")
    elif plan.goal.needs_own_rows and not reads_order:
        found = _halved(rows, fitter)
    else:
        found = fitter.on_all(rows)
    if reads_order:
        found = replace(found, uncalibrated=rows)
    if resampling is None:
        return found
    parts = {name: getattr(found, name) for name in ("before", "after", "uncalibrated")}
    return replace(found, **{n: resampling.weighted(p) for n, p in parts.items() if p is not None})  # type: ignore[arg-type]


def _halved(rows: Predictions, fitter: "_Fitter") -> Division:
    """Half the rows for each part, unless a pilot among the calibrator's shows no need of it."""
    plan = fitter.plan
    if rows.total_count < 2:
        raise DemurError("One row cannot fit both a calibrator and a rule. Add more rows.")
    held, train = split(rows, [0.5, 0.5], fitter.random)
    is_needed = plan.calibrator.is_needed if plan.goal.spares_rows else None
    is_pair = len(rows.classes) <= 2 and rows.kind is not Kind.TOP_LABEL
    size = max(_PILOT_SHARE * rows.total_count, _PILOT_OF_TWO if is_pair else FEWEST_TO_VALIDATE)
    half = recounted(rows, train)
    may_spare = rows.kind is not Kind.RATING and fitter.resampling is None
    if is_needed is not None and may_spare:
        random, pilot = np.random.default_rng([plan.seed, 1]), np.zeros(len(rows))
        if can_validate(half):
            share = min(size / half.total_count, 1)
            pilot[train > 0] = split(half, [share, 1 - share + 1e-12], random)[0]
        is_whole_half = pilot.sum() >= half.total_count
        if not is_whole_half and not is_needed(
            recounted(rows, pilot * ~rows.is_outside), plan.design, random
        ):
            return replace(fitter.on_all(rows), uncalibrated=recounted(rows, rows.counts - pilot))
    return fitter.on(half, recounted(rows, held), "held out")


@dataclass(frozen=True)
class _Fitter:
    plan: Plan
    resampling: Resampling | None
    random: np.random.Generator

    def on(self, train: Predictions, judged: Predictions, basis: Basis) -> Division:
        """The calibrator's fit to the rows whose label is one of the classes."""
        plan, inside = self.plan, np.flatnonzero(~train.is_outside)
        if not len(inside):
            raise DemurError(
                "No row for the calibrator has a label among the classes. Add more rows."
            )
        own = train if len(inside) == len(train) else train.take(inside)
        fitted = plan.calibrator.fit(own, plan.design, self.random, plan.trace)
        if (refit := fitted.refit) is not None:
            fitted = replace(fitted, refit=lambda count: refit(count[inside]))
        if self.resampling is not None:
            fitted = self.resampling.shifted(fitted)
        after = fitted.calibrator.calibrated(judged)
        return Division(fitted, own.total_count, judged, after, basis)

    def on_all(self, rows: Predictions) -> Division:
        """The fit to all the rows, judged by folds; or to four fifths, if it has no refit."""
        fewest = self.plan.calibrator.held_out_from
        if fewest is not None and rows.total_count >= fewest:
            held, train = (recounted(rows, part) for part in split(rows, [0.2, 0.8], self.random))
            if len(held) and len(train):
                return self.on(train, held, "held out")
        whole = self.on(rows, rows, "fitting rows")
        if whole.fitted.refit is None or not can_validate(rows):
            return whole
        pairs = folds(rows, self.random)
        try:
            after = concatenated(cross_validated(whole.fitted, rows, pairs))
        except NoOptimumError:
            return whole
        before = concatenated([recounted(rows, test) for _, test in pairs])
        return replace(whole, before=before, after=after, basis="cross-validated")
