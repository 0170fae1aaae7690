"""Fitting a policy, which decides which rows fit the calibrator and which back the rule."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from demur import words
from demur.calibrate import boosting
from demur.calibrate.base import Fitted, NoOptimumError
from demur.calibrate.select import FEWEST_TO_VALIDATE, cross_validated, fit_auto, fit_method
from demur.core.arithmetic import Array, floats, ranks, run_starts
from demur.core.errors import DemurError
from demur.core.groups import combinations, group_order, with_usual_spellings
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import canonical, concatenated, folds, recounted, split, with_hard_labels
from demur.core.tally import check_group_limits
from demur.decide.abstain import by_budget, by_cost, top_errors
from demur.decide.conformal import by_coverage, standing_of
from demur.decide.fair import by_fairness
from demur.decide.risk import by_max_error
from demur.decide.rule import AnswerAll, FittedRule, Guarantee
from demur.policy.plan import Plan
from demur.policy.policy import FittedPolicy, Inputs, Provenance
from demur.policy.review import Judged, review

HELD_OUT, CROSS_VALIDATED, FITTING = "held out", "cross-validated", "fitting rows"
_FEWEST_TO_VALIDATE_A_RULE = 200
# With fewer rows to a class, renaming would seem to help by chance.
_ROWS_TO_SUSPECT = 20

# Fits the rule to the rows under these counts, or under their own.
_FitRule = Callable[[Array | None], FittedRule]


@dataclass(frozen=True)
class _Calibration:
    """The fitted calibrator, and rows to judge it on, `before` and `after` it."""

    fitted: Fitted
    rows_used: int
    before: Predictions
    after: Predictions
    basis: str


def fit_policy(
    rows: Predictions, plan: Plan, columns: Inputs, classes: tuple[str, ...], *, keep_case: bool
) -> FittedPolicy:
    rows, digest = canonical(
        with_usual_spellings(replace(rows, classes=classes), keep_case=keep_case)
    )
    check_group_limits(list(rows.groups), combinations(rows.groups.values(), len(rows))[0])
    random = np.random.default_rng(plan.seed)
    calibration = _calibrate(rows, plan, random)
    calibrator = calibration.fitted.calibrator

    fit_rule = _rule_fitter(calibration.after, plan, random, rows.total_count)
    ruled = fit_rule(None)
    judged, rule_basis = _judge_rule(calibration, ruled, plan, fit_rule, random)
    report: dict[str, Any] = {"basis": calibration.basis, "rule_basis": rule_basis}
    report |= review(judged, plan, random) | _calibrator_report(calibration, plan)

    notes = [*calibration.fitted.notes, *ruled.notes]
    if _seem_misordered(rows, report["overall"]):
        notes.append(
            "The top class is rarely right, but would often be if the classes were renamed. "
            "Check that they are in the order of the columns."
        )
    if count := calibrator.fallbacks(rows):
        notes.append(f"{words.counted(count, 'row')} got 0 for every class, and kept their input.")
    details = calibration.fitted.details
    if plan.trace and "trace" not in details:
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
            calibration.rows_used * (plan.calibrator != "none"),
            calibration.after.total_count * (plan.goal not in (None, "reject_cost")),
        ),
        notes=tuple(notes),
        report=report,
        trace=details.get("trace") if plan.trace else None,
    )


def _calibrate(rows: Predictions, plan: Plan, random: np.random.Generator) -> _Calibration:
    is_multicalibration = plan.calibrator == "multicalibration" and plan.alpha is not None
    held_share = 0.0
    if plan.needs_own_rows:
        held_share = 0.5
        if rows.total_count < 2:
            raise DemurError("One row cannot fit both a calibrator and a rule. Add more rows.")
    elif is_multicalibration and rows.total_count >= 1.25 * boosting.FEWEST_ROWS:
        held_share = 0.2
    if held_share:
        held, train = (
            recounted(rows, part) for part in split(rows, [held_share, 1 - held_share], random)
        )
        if len(held) and len(train):
            fitted = _fit_calibrator(train, plan, random)
            return _Calibration(
                fitted, train.total_count, held, fitted.calibrator.calibrated(held), HELD_OUT
            )

    fitted = _fit_calibrator(rows, plan, random)
    in_sample = _Calibration(
        fitted, rows.total_count, rows, fitted.calibrator.calibrated(rows), FITTING
    )
    if plan.alpha is not None and plan.calibrator == "none":
        return replace(in_sample, basis=HELD_OUT)
    if plan.alpha is None or is_multicalibration or rows.total_count < FEWEST_TO_VALIDATE:
        return in_sample
    pairs, method = folds(rows, random), fitted.details.get("chosen", fitted.calibrator.kind)
    try:
        after = cross_validated(method, fitted, rows, pairs, cautious=plan.calibrator == "auto")
    except NoOptimumError:
        return in_sample
    before = concatenated([recounted(rows, test) for _, test in pairs])
    return _Calibration(fitted, rows.total_count, before, concatenated(after), CROSS_VALIDATED)


def _fit_calibrator(rows: Predictions, plan: Plan, random: np.random.Generator) -> Fitted:
    if plan.calibrator == "auto":
        return fit_auto(rows, random, trace=plan.trace)
    if plan.calibrator != "multicalibration":
        return fit_method(plan.calibrator, rows, trace=plan.trace)
    if plan.alpha is None:
        return boosting.fit_population(rows, plan.limits)
    return boosting.fit_sample(rows, plan.limits, random)


def _rule_fitter(
    calibrated: Predictions, plan: Plan, random: np.random.Generator, rows_given: int
) -> _FitRule:
    """A goal that is fitted again on each fold works out what it needs of the rows once."""
    every, population = with_hard_labels(calibrated), plan.alpha is None
    errors = cache(lambda: top_errors(every)[0])
    standing = cache(lambda: standing_of(every, plan.sets))

    def fit_rule(count: Array | None) -> FittedRule:
        rows = every if count is None else recounted(every, count)
        kept = slice(None) if count is None else count > 0
        match plan.goal:
            case "reject_cost":
                return by_cost(plan.level)
            case "max_error":
                return by_max_error(rows, plan.level, plan.alpha, rows_given=rows_given)
            case "budget":
                return by_budget(rows, errors()[kept], plan.level, population=population)
            case "coverage":
                return by_coverage(
                    rows,
                    standing()[kept],
                    plan.level,
                    plan.sets,
                    plan.per,
                    random,
                    population=population,
                )
            case "fair":
                return by_fairness(rows, plan.fair)
        nothing = Guarantee("No goal was set, so nothing is promised of the decisions.", "Nothing.")
        return FittedRule(AnswerAll(threshold=float(plan.threshold)), nothing)

    return fit_rule


def _judge_rule(
    calibration: _Calibration,
    ruled: FittedRule,
    plan: Plan,
    fit_rule: _FitRule,
    random: np.random.Generator,
) -> tuple[list[Judged], str]:
    """Rows with a rule that was not fitted on them, where that can be had.

    A rule for --max-error is not refitted: on fewer rows it would be another, narrower rule.
    """
    rows, after = calibration.before, calibration.after
    whole = [Judged(rows, after, ruled.rule)]
    if plan.goal in (None, "reject_cost"):
        return whole, calibration.basis
    is_small = rows.total_count < _FEWEST_TO_VALIDATE_A_RULE
    if plan.goal == "max_error" or plan.alpha is None or is_small:
        return whole, FITTING
    parts = []
    for train, test in folds(rows, random):
        try:
            rule = fit_rule(train).rule
        except DemurError:
            return whole, FITTING
        parts.append(Judged(recounted(rows, test), recounted(after, test), rule))
    return parts, CROSS_VALIDATED


def _seem_misordered(rows: Predictions, overall: Mapping[str, Any]) -> bool:
    width = len(rows.classes)
    if rows.kind is not Kind.CLASSES or rows.total_count < _ROWS_TO_SUSPECT * width:
        return False
    accuracy = overall["before"]["accuracy"]["value"]
    if accuracy >= 0.5:
        return False
    (top,) = rows.matrix.per_row(lambda block: [block.argmax(axis=1)])
    pairs, pair = ranks(top * width + rows.outcome)
    share = np.bincount(pair, floats(rows.mass)) / float(rows.mass.sum())
    renamed = np.maximum.reduceat(share, run_starts(pairs // width)).sum()
    commonest = np.bincount(pairs % width, share).max()
    return bool(renamed > max(accuracy, commonest) + 0.25)


def _calibrator_report(calibration: _Calibration, plan: Plan) -> dict[str, Any]:
    report = {name: value for name, value in calibration.fitted.details.items() if name != "trace"}
    if plan.calibrator == "multicalibration" and calibration.basis == HELD_OUT and plan.alpha:
        report["residual_bound"] = boosting.residual_bound(
            calibration.before,
            calibration.after.score,
            plan.limits.buckets,
            plan.alpha,
            getattr(calibration.fitted.calibrator, "subgroups", ()),
        )
    return report
