"""`demur.fit`: repair the probabilities, then decide with a guarantee."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

from demur.api.gathering import check_unchanged, merged
from demur.api.handover import Handover, Notes
from demur.api.policy import Policy
from demur.api.source import Source, open_source, paths_in, warn_of
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions
from demur.core.reasons import MISREAD, REASON, TRAINED, TRAINED_NOTE
from demur.core.rows import FILTERED, LEARNT, lacking
from demur.core.sampling import concatenated
from demur.core.tally import Cutpoints, Sums
from demur.decide.goal import NOTHING_ASSUMED
from demur.metrics.missing_labels import Gap, find_gap
from demur.options import Numeric
from demur.policy.chances import chance_gap, group_gap, passed_over, weighted_by_chance
from demur.policy.condensed import Condensed
from demur.policy.fit import fit_policy
from demur.policy.from_tally import check_plan, check_sums, fit_tally
from demur.policy.gate import checked_reasons, with_gate
from demur.policy.plan import Plan
from demur.policy.policy import TOP_LABEL_CLASSES, FittedPolicy, Inputs, fit_report
from demur.saved.atomic import PathLike
from demur.tables import picks
from demur.tables.columns import AND, classes_of, has_column
from demur.tables.derived import IN_PERCENT
from demur.tables.labels import Outcomes
from demur.tables.read import Reader
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import CLASS_ROLES, OUTPUT_ROLES, ROLES
from demur.tables.spark.engine import Engine
from demur.words import counted, listed, percent, quoted

_MOST_FILTERS = 20


def fit(
    data: Any = None,
    *,
    label: Any = None,
    positive: object = None,
    score: Any = None,
    logit: Any = None,
    probs: Any = None,
    logits: Any = None,
    logprobs: Any = None,
    classes: Iterable[object] | None = None,
    rating: Any = None,
    prediction: Any = None,
    confidence: Any = None,
    by: Any = None,
    feature: Any = None,
    weight: Any = None,
    count: Any = None,
    cluster: Any = None,
    chance: Any = None,
    labels: Any = None,
    id: Any = None,
    reason: Any = None,
    where: Any = None,
    population: bool = False,
    calibrator: str = "auto",
    max_residual: Numeric | None = None,
    min_mass: Numeric | None = None,
    buckets: int | None = None,
    base_rate: Numeric | None = None,
    threshold: Numeric | None = None,
    cost_fp: Numeric | None = None,
    cost_fn: Numeric | None = None,
    reject_cost: Numeric | None = None,
    min_recall: Numeric | None = None,
    min_precision: Numeric | None = None,
    max_error: Numeric | None = None,
    budget: Numeric | None = None,
    coverage: Numeric | None = None,
    sets: str | None = None,
    per: str | Sequence[str] | None = None,
    fair: str | None = None,
    abstain_on: str | Sequence[str] | None = None,
    confidence_level: Numeric = 0.95,
    unseen: str = "refuse",
    seed: int = 0,
    trace: bool = False,
    strict: bool = False,
    keep_case: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    no_header: bool = False,
    engine: str | None = None,
    master: str | None = None,
    title: str | None = None,
    note: Notes | None = None,
    full: bool = False,
    progress: bool = False,
    html: PathLike | None = None,
    table: PathLike | None = None,
    out: PathLike | None = None,
) -> Policy:
    """Fits a calibrator and at most one goal, on rows that the model was not trained on.

    The keywords for the data, its columns and the report are those of `demur.audit`. A tally can
    fit one score's calibrator (but not multicalibration), with costs or a `threshold`. Spark can
    fit one score with any goal but `budget`, `fair` and randomised sets.

    Args:
        calibrator: "auto", "none", "isotonic", "temperature", "platt", "beta" or
            "multicalibration", which takes `max_residual`, `min_mass` and `buckets`.
        base_rate: The share of positives in use, where the fitting rows have another.
        threshold: The lowest calibrated probability that counts as the event. It also moves
            the decision of `reject_cost`, `max_error`, `budget` and `fair`.
        cost_fp: What a false positive costs, and `cost_fn` a false negative. Each row gets the
            answer of least expected cost.
        reject_cost: What handing a row over costs: in the units of `cost_fp`, or else where an
            error costs 1.
        min_recall: Select at least this share of the positives, at the `confidence_level`.
            With `min_precision` or `budget`, some of those rows are handed over instead.
        min_precision: Select as widely as leaves this share of the selected rows positive.
        max_error: Answer as widely as keeps the error among answers within this, at the
            `confidence_level`.
        budget: Abstain on at most this share of rows, the least confident.
        coverage: Give sets that hold the true class this often. `sets` is "lac", "aps" or
            "raps".
        per: A group column or several, in each of whose groups the goal must hold. For
            `coverage`, "class" may be among them.
        cluster: Rows that share this value stay together, and count as effective rows.
        chance: Each row's chance of having been labelled, whose inverse weights it.
        fair: "demographic-parity", "equal-opportunity" or "equalized-odds", across `by`.
        abstain_on: "unfamiliar", "contested" or both. Rows with that `reason` (by default the
            column demur_reason) are handed over, and the goal is fitted to the others.
        id: The column that keys a randomised rule's draws when the policy is applied, and by
            which `labels` from a second table are joined.
        unseen: "overall" lets `apply` give a group never seen here the overall rule, with no
            guarantee.
        seed: Sets how the rows are split.
        trace: Keep each step of isotonic regression or multicalibration, as `Policy.trace`.
        feature: For multicalibration, columns to search for further groups in.
        out: A path to save the policy to. `html` and `table` are ones for its report.

    >>> policy = fit(label=[1, 1, 1, 0], score=[0.9] * 4, calibrator="temperature")
    >>> policy.calibrator.temperature
    2.0
    >>> policy.apply(score=[0.9, 0.1]).probability.round(3).tolist()
    [0.75, 0.25]
    """
    roles = {name: value for name, value in locals().items() if name in ROLES}
    goal = {
        "cost_fp": cost_fp,
        "cost_fn": cost_fn,
        "min_recall": min_recall,
        "min_precision": min_precision,
        "reject_cost": reject_cost,
        "max_error": max_error,
        "budget": budget,
        "coverage": coverage,
        "sets": sets,
        "per": per,
        "fair": fair,
        "threshold": threshold,
    }
    gate = checked_reasons(abstain_on, (name for name in goal if goal[name] is not None))
    if reason is not None and not gate:
        raise DemurError("--reason is read by --abstain-on. Give that too, as 'unfamiliar'.")
    roles["reason"] = REASON if gate and reason is None else reason
    plan = Plan.of(
        calibrator=calibrator,
        calibrator_options={"max_residual": max_residual, "min_mass": min_mass, "buckets": buckets},
        goal_options=goal,
        has_features=feature is not None,
        population=population,
        confidence_level=confidence_level,
        unseen=unseen,
        seed=seed,
        trace=trace,
        base_rate=base_rate,
    )
    handover = Handover.of(title, note, full=full, html=html, table=table)
    key = None if labels is None else id
    given = ColumnKeywords(
        roles, where, by, classes, positive, feature, has_data=data is not None, key=key
    )
    reading = read_options(separator, decimal, encoding, sheet, no_header)
    columns = replace(given.columns(), drops_trained=True, gate=gate)
    request = Request(columns, reading, population=bool(population), strict=strict)
    if population and (cluster is not None or chance is not None):
        raise DemurError(
            "--cluster and --chance say how a sample was drawn, and a --population is no sample. "
            "Drop one."
        )
    runner = Engine.chosen(data, engine, master)
    outputs = [out, *handover.outputs]
    with open_source(
        data, runner, outputs=outputs, progress=progress, takes_tallies=True, labels=labels
    ) as source:
        if gate and (source.on_spark or not source.has_rows):
            raise DemurError("--abstain-on needs the rows themselves, on one machine.")
        fit_on = _fit_rows if source.has_rows else _fit_tallies
        fitted = fit_on(source, request, plan, keep_case)
    report = replace(fit_report(fitted), about=handover.about(data, labels))
    path, inputs = None if out is None else os.fspath(out), tuple(paths_in(data))
    if "-" in inputs or source.tally_files or source.addresses:
        inputs = ()
    policy = Policy(**vars(replace(fitted, _report=report, _path=path, _inputs=inputs)))
    if out is not None:
        policy.save(out)
    handover.deliver(policy)
    return policy


def _fit_rows(source: Source, request: Request, plan: Plan, keep_case: bool) -> FittedPolicy:
    """Fits on the rows themselves, or on Spark on their tally."""
    if source.tally_files:
        raise DemurError(
            f"{source.tally_files[0].title} is a tally, and is given with rows. Merge them with "
            "demur tally, and fit on that."
        )
    needs_rows = not plan.goal.works_on_sums or plan.calibrator.sums == "none"
    on_sums = source.on_spark and not (needs_rows and _may_condense(request, plan))
    if on_sums:
        check_plan(plan)
        _check_plain_sums("cluster" in request.columns.roles, "chance" in request.columns.roles)
    plan, groups = plan.among(request.columns.by, from_table=source.data is not None)
    reader = source.reader(request.with_columns(by=groups, weighs_export=not source.on_spark))
    columns = reader.columns
    if "label" not in columns.roles:
        raise DemurError("A policy is fitted to outcomes. Name their column with --label.")
    _check_label_unread(reader, plan)
    if source.on_spark and reader.kind is not Kind.PROBABILITY:
        check_plan(plan)
    if on_sums:
        is_weighted = "weight" in columns.roles
        check_sums(plan, reader.kind, population=request.population, weighted=is_weighted)
        sums = reader.tally(plan.goal.cutpoints(), exact=False)
        data: Sums | Predictions = sums
        gap, unpicked = find_gap(sums, keep_case=keep_case), None
    else:
        plan.check_against(reader.kind, columns.by, columns.features)
        data, unpicked, gap = _fitting_rows(reader, plan, keep_case)
    # The progress bar and Spark end before the fit, which may take long.
    source.cleanup.close()
    expected = {lacking("label")} if columns.chance else set()
    lost = {reason: n for reason, n in reader.rows.left_out.items() if reason not in expected}
    warn_of(reader.notes, replace(reader.rows, left_out=lost))
    role: Any = "confidence" if reader.kind is Kind.TOP_LABEL else columns.output
    classes = reader.interpreter.classes
    inputs = Inputs(role, columns.roles[role], id=columns.roles.get("id"))
    if reader.bindings[0].are_percent and role not in CLASS_ROLES:
        # A few new rows may all be under 1%, and could not show their scale.
        inputs = replace(inputs, column=inputs.column + IN_PERCENT)
    if role in CLASS_ROLES:
        in_turn = classes_of(inputs.column) if AND in inputs.column else classes
        inputs = replace(inputs, classes=columns.classes or in_turn, positive=columns.positive)
    names = classes if reader.kind is Kind.CLASSES else reader.interpreter.outcome_names
    if reader.kind is Kind.TOP_LABEL:
        inputs, names = replace(inputs, prediction=columns.roles["prediction"]), TOP_LABEL_CLASSES
    if isinstance(data, Sums):
        policy = fit_tally(data, plan, inputs, names, keep_case=keep_case)
    else:
        policy = fit_policy(data, plan, inputs, names, reader.rows, unpicked, keep_case=keep_case)
    if columns.where:
        policy = _filtered(policy, f"--where {listed(columns.where, _MOST_FILTERS)}")
    misread = [note for note in reader.notes if note.startswith(MISREAD)]
    if columns.gate:
        policy = with_gate(policy, columns.gate, reader.gated)
    if learnt := reader.rows.left_out.get(LEARNT):
        note = f"Left out {counted(learnt, 'row')} marked {TRAINED}: the model was made from them."
        policy = replace(policy, notes=(note, *policy.notes))
    policy = _doubted(policy, gap)
    warn_of(policy.notes)
    policy = replace(policy, notes=(*misread, *policy.notes))
    # Labels outside the classes have become negatives, so only the reader knows of them.
    if inputs.positive is not None and (outside := " ".join(reader.interpreter.doubts())):
        note = f"{outside} The policy calls every negative {quoted(names[0])}."
        return replace(policy, notes=(*policy.notes, note))
    return policy


def _may_condense(request: Request, plan: Plan) -> bool:
    """Whether many rows may be fitted as `Condensed` ones, with nothing lost that the fit reads."""
    columns = request.columns
    is_plain = not {"weight", "cluster"} & set(columns.roles) and columns.chance is None
    # A cell's ends bound its rows only under a calibrator that keeps their order.
    is_safe = plan.goal.condenses and not plan.calibrator.reorders(Kind.PROBABILITY)
    return is_plain and is_safe and not (columns.features or request.population)


def _check_plain_sums(is_clustered: bool, has_chances: bool) -> None:
    if is_clustered or has_chances:
        raise DemurError(
            f"With {'--cluster' if is_clustered else '--chance'}, a policy is fitted to the rows, "
            "and a tally or Spark gives only sums. Fit on the labelled rows, on one machine."
        )


def _check_label_unread(reader: Reader, plan: Plan) -> None:
    """Refuses a policy that would need a row's true label in order to decide it."""
    binding, by = reader.bindings[0], reader.columns.by
    groups = by if plan.calibrator.reads_groups else plan.goal.groups_read(by)
    # A population's label may be each row's true probability, which is a score like any other.
    roles = ("id",) if reader.request.population else (*OUTPUT_ROLES, "confidence", "id")
    read = {f"--{role}": binding.roles.get(role) for role in roles}
    for name in groups:
        flag = "--per" if name in plan.goal.columns else "--by"
        read[f"{flag} {quoted(name)}"] = binding.by[name]
    for flag, place in read.items():
        if place == binding.roles["label"]:
            raise DemurError(
                f"{flag} is the --label column, so the policy would read the true label, which a "
                "new row does not have. Name another column. To cover each class, use --coverage "
                "with --per class."
            )


def _filtered(policy: FittedPolicy, where: str) -> FittedPolicy:
    """The policy, with the filter on its rows as the first thing that it assumes."""
    others = policy.guarantee.assumes.removeprefix(NOTHING_ASSUMED)
    assumes = f"The fitting rows are only those kept by {where}. {others}".rstrip()
    return replace(policy, guarantee=replace(policy.guarantee, assumes=assumes))


def labelled_rows(reader: Reader, keep_case: bool) -> tuple[Predictions, Gap | None]:
    """The rows that have labels, and how they plainly differ from those left out, if they do."""
    rows, _, gap = _by_label(reader, list(reader.scored()), keep_case)
    return rows, gap


def _fitting_rows(
    reader: Reader, plan: Plan, keep_case: bool
) -> tuple[Predictions, Predictions | None, Gap | None]:
    """The labelled rows, any that had a chance and were not picked, and any gap between them."""
    if reader.kind is Kind.PROBABILITY and _may_condense(reader.request, plan):
        condensed = partial(Condensed.of, both_ends=plan.goal.reads_both_ends)
        batches = reader.folded(lambda own: condensed(own.scored()), add, Condensed()).batches()
    else:
        batches = list(reader.scored())
    rows, others, gap = _by_label(reader, batches, keep_case)
    if gap is None and any(picks.unused_chance(reader.columns, reader.bindings[0].table)):
        cause = f"The column {quoted(picks.CHANCE)} shows that rows were picked for a label."
        gap = Gap("Labels", cause, f"Give --chance {picks.CHANCE}.")
    gap = gap or _unscored_positives(rows, reader, plan)
    if others is None:
        return rows, None, gap
    gap = gap or group_gap(rows, others, plan.goal.columns, keep_case=keep_case)
    return rows, passed_over(others) if "chance" in others.extras else None, gap


def _unscored_positives(rows: Predictions, reader: Reader, plan: Plan) -> Gap | None:
    """A positive with no score is never selected, so even a few can break a promised recall."""
    lost = sum(size for column, name, size in reader.rows.unscored if (column, name) == ("", "1"))
    if not lost or not any(each.figure in ("tpr", "caught") for each in plan.goal.promises):
        return None
    # Unlike the others, the lost rows are not weighted by their chances.
    share = percent(lost / (lost + float(rows.mass @ rows.outcome)))
    cause = f"{'Some' if reader.columns.chance else share} of the positives have no score."
    return Gap("Scores", cause, "Such a row gets no decision, so hand it to a person.")


def _by_label(
    reader: Reader, batches: list[Predictions], keep_case: bool
) -> tuple[Predictions, Predictions | None, Gap | None]:
    """The rows with a label, those without, and how the first plainly differ from all."""
    reader.check_some_used()
    rows = concatenated([each for each in batches if each.label is not None])
    unlabelled = [each for each in batches if each.label is None]
    others = concatenated(unlabelled) if unlabelled else None

    def sums(parts: Iterable[Predictions]) -> Sums:
        plain = (
            replace(p, extras={k: v for k, v in p.extras.items() if k == "chance"}) for p in parts
        )
        return reader.with_account(reader.reduced(plain, Cutpoints(), exact=False))

    if reader.columns.chance:
        if "chance" in rows.extras:
            rows = weighted_by_chance(rows)
        if others is not None:
            _check_sample_whole(reader)
            if gap := chance_gap(sums(batches), keep_case=keep_case):
                return rows, others, gap
        # The chances say how the labelled rows differ, so only missing scores are left to check.
        batches = [rows]
    if not reader.rows.unscored and (others is None or reader.columns.chance):
        return rows, others, None
    return rows, others, find_gap(sums(batches), keep_case=keep_case)


def _check_sample_whole(reader: Reader) -> None:
    """Refuses a sample's own file with labels left blank: each of its rows was picked."""
    is_own = reader.join is None and reader.columns.roles.get("chance") == picks.CHANCE
    if is_own and has_column(reader.bindings[0].table, picks.PICK):
        picks.check_none_skipped(reader.unlabelled_with_chance | {False})


def _doubted(policy: FittedPolicy, gap: Gap | None) -> FittedPolicy:
    """The policy with the gap as its first note, and its claim narrowed to match."""
    if gap is None:
        return policy
    doubt = (
        f"{gap.cause} The policy is fitted to the rows that have one, and promises nothing of rows "
        f"like the others. {gap.remedy}"
    )
    caveat = f"{gap.lacks} are missing for some kinds of row, and this says nothing of those."
    claim = f"{caveat} {policy.guarantee.claim}"
    guarantee = replace(policy.guarantee, claim=claim)
    return replace(policy, guarantee=guarantee, notes=(doubt, *policy.notes))


def _fit_tallies(source: Source, request: Request, plan: Plan, keep_case: bool) -> FittedPolicy:
    if source.labels is not None:
        raise DemurError("--labels are joined to rows, which a tally no longer has. Give the rows.")
    parts = source.tallies()
    check_plan(plan)
    if any(TRAINED_NOTE in part.notes for part in parts):
        raise DemurError(f"This tally cannot fit a policy. {TRAINED_NOTE}")
    check_unchanged(parts, request)
    sums = merged(parts)
    layout, positive = sums.layout, sums.columns.get("positive")
    if not layout.labelled:
        raise DemurError("A policy is fitted to outcomes. Tally the rows again with --label.")
    _check_plain_sums(layout.clustered, layout.chance == "given")
    check_sums(plan, layout.kind, population=layout.population, weighted=layout.weighted)
    role: Any = next(role for role in OUTPUT_ROLES if role in sums.columns)
    if role in CLASS_ROLES:
        raise DemurError(
            f"This tally is of one class among --{role}, and does not name the others, which a "
            "policy must. Tally that class's column as --score, or fit on the rows."
        )
    names = Outcomes("label", positive, against_rest=False, probabilities=False).names
    warn_of(sums.notes, sums.rows)
    policy = fit_tally(sums, plan, Inputs(role, sums.columns[role]), names, keep_case=keep_case)
    if sums.rows.left_out.get(FILTERED):
        policy = _filtered(policy, "the tally's --where")
    policy = _doubted(policy, find_gap(sums, keep_case=keep_case))
    warn_of(policy.notes)
    return policy
