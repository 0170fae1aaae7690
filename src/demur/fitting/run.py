"""`demur.fit`: repair the probabilities, then decide with a guarantee."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from demur.core.errors import DemurError
from demur.core.options import Numeric
from demur.core.predictions import Kind
from demur.core.sampling import concatenated
from demur.core.words import listed, quoted
from demur.fitting.policy import Policy
from demur.policy.fit import fit_policy
from demur.policy.plan import Plan
from demur.policy.policy import Inputs
from demur.report.progress import reading_progress
from demur.report.showing import write_page
from demur.tables.columns import CLASS_ROLES
from demur.tables.files import PathLike, find_files
from demur.tables.header import name_key
from demur.tables.read import Reader
from demur.tables.request import Request, warn_of
from demur.tables.sources import paths_in
from demur.tables.write import check_outputs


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
    progress: bool = False,
    html: PathLike | None = None,
    out: PathLike | None = None,
) -> Policy:
    """Fits a calibrator and at most one goal, on rows that the model was not trained on.

    The data and column keywords are those of `demur.audit`.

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
    request, plan = _with_per_column(
        Request.from_keywords(keywords), Plan.from_keywords(keywords), keywords
    )
    with ExitStack() as cleanup:
        files = find_files(paths_in(data) or (), cleanup)
        check_outputs([out, html], [file.path for file in files])
        reader = request.reader(data, files, cleanup.enter_context(reading_progress(progress)))
        if "label" not in reader.columns.roles:
            raise DemurError("A policy is fitted to outcomes. Name their column with --label.")
        plan.check_against(reader.kind, (*reader.columns.by, *reader.columns.features))
        rows = concatenated(list(reader))
    warn_of(reader.notes, reader.rows)
    names = rows.classes if rows.kind is Kind.CLASSES else reader.outcome_names
    fitted = fit_policy(rows, plan, _inputs(reader), names, keep_case=keep_case)
    policy = Policy(
        **vars(replace(fitted, report={"rows": reader.rows.to_dict(), **fitted.report}))
    )
    warn_of(policy.notes)
    if out is not None:
        policy.save(out)
    write_page(policy, html)
    return policy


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
