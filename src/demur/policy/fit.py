"""Fitting a policy: its calibrator, its rule, and what their user should be told."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from demur import words
from demur.calibrate.base_rate import Resampling
from demur.calibrate.select import can_validate
from demur.core.arithmetic import floats, ranks
from demur.core.errors import DemurError
from demur.core.groups import combinations, group_order, with_usual_spellings
from demur.core.predictions import OTHER_END, Kind, Predictions
from demur.core.sampling import (
    canonical,
    folds,
    has_clusters,
    independent_units,
    recounted,
    with_hard_labels,
    with_numbered_clusters,
)
from demur.core.tally import Rows, check_group_limits
from demur.decide.goal import NOTHING_ASSUMED, Goal, RuleRows
from demur.decide.rule import Guarantee, Rule, decide_rows
from demur.policy.division import Division, divide
from demur.policy.plan import Plan
from demur.policy.policy import FittedPolicy, Inputs, Provenance
from demur.policy.results import Basis, Compared, FitReport
from demur.policy.review import Judged, largest_gaps, review
from demur.policy.warm_start import warm_start

_FEWEST_TO_VALIDATE_A_RULE = 200
_MOST_NAMED = 3
_MANY_OVERRULED = 0.01


def fit_policy(
    rows: Predictions,
    plan: Plan,
    columns: Inputs,
    classes: tuple[str, ...],
    account: Rows,
    unpicked: Predictions | None = None,
    *,
    keep_case: bool,
) -> FittedPolicy:
    """The plan's calibrator and rule, and their report. `account` says which rows were used.

    The `unpicked` rows had a chance of a label, and have the weight that one would have given them.
    """
    weight = rows.weight
    rows, digest = canonical(
        with_usual_spellings(replace(rows, classes=classes), keep_case=keep_case)
    )
    if unpicked is not None and weight is not None and rows.weight is None:
        # Equal weights were dropped. They still count, beside an unpicked row that is heavier.
        if floats(unpicked.mass / unpicked.counts).max() > weight[0]:
            rows = replace(rows, weight=np.full(len(rows), weight[0]))
        else:
            unpicked = None
    rows = with_numbered_clusters(rows)
    check_group_limits(list(rows.groups), combinations(rows.groups.values(), len(rows))[0])
    if has_clusters(rows) and independent_units(rows) < 2:
        raise DemurError(
            "Every row has the same --cluster, and one cluster says nothing of the next. Check the "
            "column. To make a policy for this cluster alone, drop --cluster."
        )
    random = np.random.default_rng(plan.seed)
    resampling = None if plan.base_rate is None else Resampling.of(rows, plan.base_rate)
    calibration = divide(rows, plan, resampling, random)
    fitted, calibrator = calibration.fitted, calibration.fitted.calibrator

    own_rows = calibration.after if calibration.uncalibrated is None else calibration.uncalibrated
    reads_model = calibration.uncalibrated is not None
    if reads_model and calibrator.is_idle and not plan.goal.reads_order:
        # It has learnt nothing, so the rule may as well read it, as older releases expect.
        own_rows, reads_model = calibrator.calibrated(own_rows), False
    if rows.is_condensed and plan.goal.needs_own_rows and not reads_model:
        _check_not_turned(calibration)
    hard, weights = with_hard_labels(own_rows), None
    if resampling is not None:
        weights = float(resampling.class_weights[0]), float(resampling.class_weights[1])
    if OTHER_END in hard.extras:
        ends = replace(hard, given=np.asarray(hard.extras[OTHER_END]), is_logit=rows.is_logit)
        ends = ends if reads_model else calibrator.calibrated(ends)
        hard = replace(hard, extras={OTHER_END: ends.score})
    prepared = plan.goal.prepare(hard)
    if unpicked is not None and not reads_model and plan.goal.reads_order:
        unpicked = calibrator.calibrated(with_usual_spellings(unpicked, keep_case=keep_case))
    given = RuleRows(hard, prepared, plan.design, random, rows.total_count, rows, weights, unpicked)
    if reads_model and rows.kind is Kind.RATING:
        _check_rising(hard)
    ruled = plan.goal.fit(given)
    judged, rule_basis = _judge_rule(calibration, ruled.rule, plan, given)
    overall, groups = review(judged, plan.design, random, plan.goal.columns)
    level, is_held_out = plan.design.confidence_level, calibration.basis == "held out"
    gaps = {column: largest_gaps(own, ruled.rule.compared) for column, own in groups.items()}
    is_measured = is_held_out and not has_clusters(rows)
    own_figures = fitted.measure(calibration.before, calibration.after) if is_measured else {}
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
        warm_start=warm_start(hard, plan.goal.levels),
        calibrator_figures=own_figures,
    )

    notes = [*plan.goal.cautions(ruled.rule, given), *_shortfalls(plan.goal, groups)]
    notes += [*fitted.notes, *ruled.notes]
    if reads_model and not plan.goal.reads_order and not calibrator.keeps_top_class:
        notes += _overruled(calibration, ruled.rule)
    if resampling is not None and not plan.calibrator.learns:
        notes += resampling.mismatch(rows)
    if rows.is_outside.any():
        notes.append(_outside_note(rows))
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
        guarantee=_at_base_rate(ruled.guarantee, plan),
        groups={name: tuple(sorted(rows.groups[name].names, key=group_order)) for name in read},
        unseen=plan.unseen,
        keep_case=keep_case,
        seed=plan.seed,
        data=Provenance(
            rows.total_count,
            digest,
            calibration.rows_used if plan.calibrator.learns else 0,
            own_rows.total_count if plan.goal.needs_own_rows else 0,
        ),
        notes=tuple(notes),
        rule_reads="model" if reads_model else "calibrated",
        _report=report,
        _trace=fitted.trace if plan.trace else None,
    )


def _overruled(calibration: Division, rule: Rule) -> Iterator[str]:
    """A note, where auto's pilot missed a fault that moves many of the rule's answers."""
    if rule.is_randomised:
        return
    given, repaired = (decide_rows(rule, r, None) for r in (calibration.before, calibration.after))
    differs, mass = given.choice != repaired.choice, floats(calibration.before.mass)
    if given.abstain is not None:
        differs &= ~given.abstain
    if (share := float(mass @ differs / mass.sum())) > _MANY_OVERRULED:
        yield (
            f"The rule reads the model's own score, and for {words.percent(share)} of the rows its "
            "answer is not the one that the calibrated probability points to. The promise holds, "
            f"but --calibrator {calibration.fitted.calibrator.kind} may keep it at less cost."
        )


def _check_not_turned(calibration: Division) -> None:
    """Refuses a falling calibrator, under which each cell's worst score would be its best."""
    before, after = calibration.before.score, calibration.after.score
    if after[before.argmax()] < after[before.argmin()]:
        raise DemurError(
            "No policy was made: the positives have the lower scores, and on so many rows a "
            "promise needs scores that rise with the event. Check --positive and the score's "
            "column, or fit on a million rows or fewer."
        )


def _check_rising(rows: Predictions) -> None:
    """Refuses a rating that ranks the positives below the negatives: its AUC is under 1/2."""
    ratings, place = ranks(floats(rows.score))
    positive, negative = (
        np.bincount(place, rows.mass * (rows.outcome == side), len(ratings)) for side in (1, 0)
    )
    if positive @ (np.cumsum(negative) - negative / 2) < positive.sum() * negative.sum() / 2:
        raise DemurError(
            "No policy was made: this goal selects the highest ratings, and here the positives "
            "have the lower ones. Check --positive. If lower ratings are riskier, give "
            "--calibrator platt, which turns them round."
        )


def _at_base_rate(guarantee: Guarantee, plan: Plan) -> Guarantee:
    """The guarantee, with any base rate as the first thing that it assumes."""
    if plan.base_rate is None:
        return guarantee
    assumes = (
        f"Positives are {words.setting(100 * plan.base_rate)}% of new rows, and only their share "
        "differs from the fitting rows."
    )
    if guarantee.confidence is not None:
        assumes += " Rows are weighted to that share, so only a promise of recall is exact."
    others = guarantee.assumes.removeprefix(NOTHING_ASSUMED)
    others = others.replace("New rows come from", "Within each class, new rows come from")
    return replace(guarantee, assumes=f"{assumes} {others}".rstrip())


def _shortfalls(goal: Goal, groups: Mapping[str, Mapping[str, Compared]]) -> Iterator[str]:
    """Notes on the groups whose whole interval is on the wrong side of an overall promise."""
    for promise in goal.promises:
        sign, level = -1 if promise.is_ceiling else 1, float(promise.level)
        for column in (name for name in groups if name not in goal.columns):
            short = []
            for name, own in groups[column].items():
                figure = own.estimates("after")[promise.figure]
                best = figure.low if promise.is_ceiling else figure.high
                if figure.value is None:
                    continue
                if sign * ((figure.value if best is None else best) - level) < -1e-9:
                    short.append((sign * figure.value, name))
            shown = [f"{words.quoted(n)} {words.percent(abs(v))}" for v, n in sorted(short)]
            if more := shown[_MOST_NAMED:]:
                shown[_MOST_NAMED:] = [f"and {len(more):,} more"]
            if shown:
                yield (
                    f"The {promise.noun} of {words.setting(100 * promise.level)}% is not promised "
                    f"for each group of {words.quoted(column)}, and some miss it: "
                    f"{', '.join(shown)}. --per {words.quoted(column)} promises it for each."
                )


def _outside_note(rows: Predictions) -> str:
    share = float(rows.mass[rows.is_outside].sum() / rows.mass.sum())
    return (
        f"Labels outside the model's classes are {words.percent(share)} of the rows. The report "
        "counts them as errors, but the probabilities leave no room for them. If they become "
        "commoner, the policy will do worse than it promises: fit on rows that have their real "
        "share, or give a --weight that restores it."
    )


def _judge_rule(
    calibration: Division, rule: Rule, plan: Plan, given: RuleRows
) -> tuple[list[Judged], Basis]:
    """Rows with a rule that was not fitted on them, where that can be had."""
    rows, after = calibration.before, calibration.after
    reads_model = calibration.uncalibrated is not None
    whole = [Judged(rows, after, rule, reads_model)]
    if not plan.goal.needs_own_rows:
        return whole, calibration.basis
    is_small = rows.total_count < _FEWEST_TO_VALIDATE_A_RULE
    if not plan.goal.refitted_on_folds or given.is_population or is_small or not can_validate(rows):
        return whole, "fitting rows"
    if reads_model:
        given = replace(given, rows=rows, prepared=plan.goal.prepare(rows))
    parts = []
    for train, test in folds(rows, given.random):
        try:
            rule = plan.goal.fit(given.recounted(train)).rule
        except DemurError:
            return whole, "fitting rows"
        parts.append(Judged(recounted(rows, test), recounted(after, test), rule, reads_model))
    return parts, "cross-validated"
