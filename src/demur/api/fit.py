"""`demur.fit`: repair the probabilities, then decide with a guarantee."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from demur.api.policy import Policy
from demur.core.errors import DemurError
from demur.core.predictions import Kind
from demur.core.sampling import concatenated
from demur.core.tally import Cutpoints, Rows, Sums
from demur.options import Numeric
from demur.policy import policy as plain
from demur.policy.fit import fit_policy
from demur.policy.from_tally import check_plan, check_sums, fit_tally
from demur.policy.plan import Plan
from demur.policy.policy import Inputs
from demur.report.progress import reading_progress
from demur.report.showing import write_page
from demur.saved.atomic import PathLike
from demur.tables.columns import CLASS_ROLES, OUTPUT_ROLES
from demur.tables.files import File, check_outputs
from demur.tables.formats.header import name_key
from demur.tables.labels import Outcomes
from demur.tables.read import Reader
from demur.tables.reduction import check_unchanged
from demur.tables.request import Request, warn_of
from demur.tables.spark.engine import is_address, local_files, runs_on_spark
from demur.words import listed, quoted


def fit(
    data: Any = None,
    *,
    label: Any = None,
    positive: object = None,
    score: Any = None,
    logit: Any = None,
    probs: Any = None,
    logits: Any = None,
    classes: Iterable[object] | None = None,
    rating: Any = None,
    by: Any = None,
    feature: Any = None,
    weight: Any = None,
    count: Any = None,
    id: Any = None,
    where: Any = None,
    population: bool = False,
    calibrator: str = "auto",
    max_residual: Numeric | None = None,
    min_mass: Numeric | None = None,
    buckets: int | None = None,
    threshold: Numeric | None = None,
    reject_cost: Numeric | None = None,
    max_error: Numeric | None = None,
    budget: Numeric | None = None,
    coverage: Numeric | None = None,
    sets: str | None = None,
    per: str | None = None,
    fair: str | None = None,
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
    engine: str | None = None,
    master: str | None = None,
    progress: bool = False,
    html: PathLike | None = None,
    out: PathLike | None = None,
) -> Policy:
    """Fits a calibrator and at most one goal, on rows that the model was not trained on.

    The data and column keywords are those of `demur.audit`. A tally, or rows on Spark, can fit
    one score's calibrator (but not multicalibration), with `reject_cost` or `threshold`.

    Args:
        calibrator: "auto", "none", "isotonic", "temperature", "platt", "beta" or
            "multicalibration", which takes `max_residual`, `min_mass` and `buckets`.
        threshold: With no goal, the lowest calibrated probability that counts as the event.
        reject_cost: Answer when the reported error is at most this.
        max_error: Answer as widely as keeps the error among answers within this, at the
            `confidence_level`.
        budget: Abstain on at most this share of rows, the least confident.
        coverage: Give sets that hold the true class this often. `sets` is "lac", "aps" or
            "raps", and `per` is "class" or a group column.
        fair: "demographic-parity", "equal-opportunity" or "equalized-odds", across `by`.
        id: The column that keys a randomised rule's draws when the policy is applied.
        unseen: "overall" lets `apply` give a group never seen here the overall rule.
        seed: Sets how the rows are split.
        trace: Keep each step of isotonic regression or multicalibration, as `Policy.trace`.
        feature: For multicalibration, columns to search for further groups in.
        out: A path to save the policy to. `html` is one for its report.

    >>> policy = fit(label=[1, 1, 1, 0], score=[0.9] * 4, calibrator="temperature")
    >>> policy.calibrator.temperature
    2.0
    >>> policy.apply(score=[0.9, 0.1]).probability.round(3).tolist()
    [0.75, 0.25]
    """
    keywords = dict(locals())
    on_spark = runs_on_spark(keywords)
    request, plan = Request.from_keywords(keywords), Plan.from_keywords(keywords)
    with ExitStack() as cleanup:
        files = local_files(data, cleanup, on_spark=on_spark)
        check_outputs([out, html], [file.path for file in files])
        if tallies := _tallies_in(data, files):
            fitted, account = _from_tallies(tallies, request, plan, keep_case)
        elif on_spark:
            fitted, account = _from_spark(keywords, files, request, plan, cleanup)
        else:
            request, plan = _with_per_column(request, plan, keywords)
            reader = request.reader(data, files, cleanup.enter_context(reading_progress(progress)))
            _check_labelled("label" in reader.columns.roles)
            plan.check_against(reader.kind, (*reader.columns.by, *reader.columns.features))
            rows = concatenated(list(reader))
            cleanup.close()
            warn_of(reader.notes, reader.rows)
            names = rows.classes if rows.kind is Kind.CLASSES else reader.outcome_names
            fitted = fit_policy(rows, plan, _inputs(reader), names, keep_case=keep_case)
            account = reader.rows
    policy = Policy(**vars(replace(fitted, report={"rows": account.to_dict(), **fitted.report})))
    warn_of(policy.notes)
    if out is not None:
        policy.save(out)
    write_page(policy, html)
    return policy


def _check_labelled(is_labelled: bool) -> None:
    if not is_labelled:
        raise DemurError("A policy is fitted to outcomes. Name their column with --label.")


def _tallies_in(data: Any, files: Sequence[File]) -> list[Sums]:
    """The data as tallies; none, if it is rows."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, Sums) for item in items):
        return items
    saved = [file for file in files if file.is_tally]
    if not saved:
        return []
    if len(saved) < len(files) or any(map(is_address, items)):
        raise DemurError(
            f"{saved[0].title} is a tally, and is given with rows. Merge them with demur tally, "
            "and fit on that."
        )
    from demur.saved.tally import load_tally

    return [load_tally(file.path, file.title) for file in saved]


def _from_tallies(
    parts: Sequence[Sums], request: Request, plan: Plan, keep_case: bool
) -> tuple[plain.FittedPolicy, Rows]:
    check_plan(plan)
    check_unchanged(parts, request)
    sums = parts[0].merged(parts[1:]) if len(parts) > 1 else parts[0]
    layout, positive = sums.layout, sums.columns.get("positive")
    if not layout.labelled:
        raise DemurError("A policy is fitted to outcomes. Tally the rows again with --label.")
    check_sums(plan, layout.kind, population=layout.population, weighted=layout.weighted)
    role: Any = next(role for role in OUTPUT_ROLES if role in sums.columns)
    if role in CLASS_ROLES:
        raise DemurError(
            f"This tally is of one class among --{role}, and does not name the others, which a "
            "policy must. Tally that class's column as --score, or fit on the rows."
        )
    names = Outcomes("label", positive, against_rest=False, probabilities=False).names
    warn_of(sums.notes, sums.rows)
    inputs = Inputs(role, sums.columns[role])
    return fit_tally(sums, plan, inputs, names, keep_case=keep_case), sums.rows


def _from_spark(
    keywords: Mapping[str, Any],
    files: Sequence[File],
    request: Request,
    plan: Plan,
    cleanup: ExitStack,
) -> tuple[plain.FittedPolicy, Rows]:
    from demur.tables.spark.reading import SparkReader
    from demur.tables.spark.sources import open_source

    check_plan(plan)
    source = open_source(keywords["data"], files, request, keywords["master"], cleanup)
    reader = SparkReader(source, request)
    _check_labelled("label" in reader.columns.roles)
    is_weighted = "weight" in reader.columns.roles
    check_sums(plan, reader.kind, population=request.population, weighted=is_weighted)
    cost = plan.level if plan.goal == "reject_cost" else None
    sums = reader.tally(Cutpoints(plan.threshold, cost), exact=False)
    cleanup.close()
    warn_of(sums.notes, sums.rows)
    inputs, names = _inputs(reader), reader.outcome_names
    return fit_tally(sums, plan, inputs, names, keep_case=keywords["keep_case"]), sums.rows


def _with_per_column(
    request: Request, plan: Plan, keywords: Mapping[str, Any]
) -> tuple[Request, Plan]:
    """The column that `per` names is a group, whether or not `by` lists it."""
    if plan.per in (None, "class"):
        return request, plan
    columns, per = request.columns, str(plan.per)
    if same := [name for name in columns.by if name_key(name) == name_key(per)]:
        return request, replace(plan, per=same[0])
    if keywords["data"] is None:
        raise DemurError(
            f"--per takes class or a group's column, not {quoted(per)}. The groups given are "
            f"{listed(columns.by) or 'none'}; name arrays as in by={{'sex': sex}}."
        )
    return replace(request, columns=replace(columns, by=(*columns.by, per))), plan


def _inputs(reader: Reader) -> Inputs:
    columns = reader.columns
    role: Any = columns.output
    has_classes = role in CLASS_ROLES
    return Inputs(
        role=role,
        column=columns.roles[role],
        id=columns.roles.get("id"),
        classes=reader.class_columns if has_classes else None,
        positive=columns.positive if has_classes else None,
    )
