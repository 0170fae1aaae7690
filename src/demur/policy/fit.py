"""Fitting a policy, which decides which rows fit the calibrator and which back the rule."""

from dataclasses import dataclass, replace

import numpy as np

from demur import words
from demur.calibrate.base import Fitted, NoOptimumError
from demur.calibrate.select import FEWEST_TO_VALIDATE, cross_validated
from demur.core.arithmetic import floats, ranks, run_starts
from demur.core.errors import DemurError
from demur.core.groups import combinations, group_order, with_usual_spellings
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import canonical, concatenated, folds, recounted, split, with_hard_labels
from demur.core.tally import Rows, check_group_limits
from demur.decide.goal import RuleRows
from demur.decide.rule import Rule
from demur.metrics.variance import Population
from demur.policy.plan import Plan
from demur.policy.policy import FittedPolicy, Inputs, Provenance
from demur.policy.results import Basis, Compared, FitReport
from demur.policy.review import Judged, largest_gaps, review

_FEWEST_TO_VALIDATE_A_RULE = 200
# With fewer rows to a class, renaming would seem to help by chance.
_ROWS_TO_SUSPECT = 20


@dataclass(frozen=True)
class _Calibrated:
    """The fitted calibrator, and rows to judge it on, `before` and `after` it."""

    fitted: Fitted
    rows_used: int
    before: Predictions
    after: Predictions
    basis: Basis


def fit_policy(
    rows: Predictions,
    plan: Plan,
    columns: Inputs,
    classes: tuple[str, ...],
    account: Rows,
    *,
    keep_case: bool,
) -> FittedPolicy:
    """The plan's calibrator and rule, and their report. `account` says which rows were used."""
    rows, digest = canonical(
        with_usual_spellings(replace(rows, classes=classes), keep_case=keep_case)
    )
    check_group_limits(list(rows.groups), combinations(rows.groups.values(), len(rows))[0])
    random = np.random.default_rng(plan.seed)
    calibration = _calibrate(rows, plan, random)
    fitted, calibrator = calibration.fitted, calibration.fitted.calibrator

    hard = with_hard_labels(calibration.after)
    given = RuleRows(hard, plan.goal.prepare(hard), plan.design, random, rows.total_count, rows)
    ruled = plan.goal.fit(given)
    judged, rule_basis = _judge_rule(calibration, ruled.rule, plan, given)
    overall, groups = review(judged, plan.design, random)
    level, is_held_out = plan.design.confidence_level, calibration.basis == "held out"
    gaps = {column: largest_gaps(own, ruled.rule.compared) for column, own in groups.items()}
    own_figures = fitted.measure(calibration.before, calibration.after) if is_held_out else {}
    report = FitReport(
        rows=account,
        basis=calibration.basis,
        rule_basis=rule_basis,
        confidence_level=None if level is None else round(float(level), 12),
        overall=overall,
        groups=groups,
        gaps=gaps if ruled.rule.compared else None,
        candidates=fitted.candidates,
        chosen=fitted.chosen,
        calibrator_figures=own_figures,
    )

    notes = [*plan.goal.cautions(ruled.rule, given), *fitted.notes, *ruled.notes]
    if rows.is_outside.any():
        notes.append(_outside_note(rows))
    if _seem_misordered(rows, overall):
        notes.append(
            "The top class is rarely right, but would often be if the classes were renamed. "
            "Check that they are in the order of the columns."
        )
    if count := calibrator.fallbacks(rows):
        notes.append(f"{words.counted(count, 'row')} got 0 for every class, and kept their input.")
    if plan.trace and fitted.trace is None:
        notes.append("Only isotonic regression and multicalibration have a --trace.")
    read = dict.fromkeys((*calibrator.columns, *ruled.rule.columns))
    return FittedPolicy(
        classes=classes,
        columns=columns,
        calibrator=calibrator,
        rule=ruled.rule,
        guarantee=ruled.guarantee,
        groups={name: tuple(sorted(rows.groups[name].names, key=group_order)) for name in read},
        unseen=plan.unseen,
        keep_case=keep_case,
        seed=plan.seed,
        data=Provenance(
            rows.total_count,
            digest,
            calibration.rows_used if plan.calibrator.learns else 0,
            calibration.after.total_count if plan.goal.needs_own_rows else 0,
        ),
        notes=tuple(notes),
        _report=report,
        _trace=fitted.trace if plan.trace else None,
    )


def _calibrate(rows: Predictions, plan: Plan, random: np.random.Generator) -> _Calibrated:
    """Fits the calibrator, and finds rows that it has not seen: held out, or else by folds."""

    def fitted_on(train: Predictions, judged: Predictions, basis: Basis) -> _Calibrated:
        fitted, size = _fit_inside(train, plan, random)
        after = fitted.calibrator.calibrated(judged)
        return _Calibrated(fitted, size, judged, after, basis)

    if isinstance(plan.design, Population):
        return fitted_on(rows, rows, "fitting rows")
    if not plan.calibrator.learns:
        return fitted_on(rows, rows, "held out")
    if share := _held_share(rows, plan):
        held, train = (recounted(rows, part) for part in split(rows, [share, 1 - share], random))
        if len(held) and len(train):
            return fitted_on(train, held, "held out")
    whole = fitted_on(rows, rows, "fitting rows")
    if whole.fitted.refit is None or rows.total_count < FEWEST_TO_VALIDATE:
        return whole
    pairs = folds(rows, random)
    try:
        after = concatenated(cross_validated(whole.fitted, rows, pairs))
    except NoOptimumError:
        return whole
    before = concatenated([recounted(rows, test) for _, test in pairs])
    return replace(whole, before=before, after=after, basis="cross-validated")


def _fit_inside(rows: Predictions, plan: Plan, random: np.random.Generator) -> tuple[Fitted, int]:
    """The calibrator's fit to the rows whose label is one of the classes, and their count."""
    inside = np.flatnonzero(~rows.is_outside)
    if len(inside) == len(rows):
        return plan.calibrator.fit(rows, plan.design, random, plan.trace), rows.total_count
    if not len(inside):
        raise DemurError("No row for the calibrator has a label among the classes. Add more rows.")
    own = rows.take(inside)
    fitted = plan.calibrator.fit(own, plan.design, random, plan.trace)
    if (refit := fitted.refit) is not None:
        fitted = replace(fitted, refit=lambda count: refit(count[inside]))
    return fitted, own.total_count


def _outside_note(rows: Predictions) -> str:
    share = float(rows.mass[rows.is_outside].sum() / rows.mass.sum())
    return (
        f"Labels outside the model's classes are {words.percent(share)} of the rows. The report "
        "counts them as errors, but the probabilities leave no room for them. If they become "
        "commoner, the policy will do worse than it promises: fit on rows that have their real "
        "share, or give a --weight that restores it."
    )


def _held_share(rows: Predictions, plan: Plan) -> float:
    """The share of a sample that the calibrator must not see."""
    if plan.goal.needs_own_rows:
        if rows.total_count < 2:
            raise DemurError("One row cannot fit both a calibrator and a rule. Add more rows.")
        return 0.5
    fewest = plan.calibrator.held_out_from
    return 0.2 if fewest is not None and rows.total_count >= fewest else 0.0


def _judge_rule(
    calibration: _Calibrated, rule: Rule, plan: Plan, given: RuleRows
) -> tuple[list[Judged], Basis]:
    """Rows with a rule that was not fitted on them, where that can be had."""
    rows, after = calibration.before, calibration.after
    whole = [Judged(rows, after, rule)]
    if not plan.goal.needs_own_rows:
        return whole, calibration.basis
    is_small = rows.total_count < _FEWEST_TO_VALIDATE_A_RULE
    if not plan.goal.refitted_on_folds or isinstance(plan.design, Population) or is_small:
        return whole, "fitting rows"
    parts = []
    for train, test in folds(rows, given.random):
        try:
            rule = plan.goal.fit(given.recounted(train)).rule
        except DemurError:
            return whole, "fitting rows"
        parts.append(Judged(recounted(rows, test), recounted(after, test), rule))
    return parts, "cross-validated"


def _seem_misordered(rows: Predictions, overall: Compared) -> bool:
    """Whether renaming the classes would raise a poor accuracy by more than a quarter."""
    width = len(rows.classes)
    if rows.kind is not Kind.CLASSES or rows.total_count < _ROWS_TO_SUSPECT * width:
        return False
    accuracy = overall.estimates("before")["accuracy"].value or 0.0
    if accuracy >= 0.5:
        return False
    mass, rows = float(rows.mass.sum()), rows.take(np.flatnonzero(~rows.is_outside))
    (top,) = rows.matrix.per_row(lambda block: [block.argmax(axis=1)])
    pairs, pair = ranks(top * width + rows.outcome)
    share = np.bincount(pair, floats(rows.mass)) / mass
    renamed = np.maximum.reduceat(share, run_starts(pairs // width)).sum()
    commonest = np.bincount(pairs % width, share).max()
    return bool(renamed > max(accuracy, commonest) + 0.25)
