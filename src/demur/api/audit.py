"""`demur.audit`: can these predictions be trusted, and for whom?"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from demur import options
from demur.api.gate import judge, parse_demands
from demur.api.gathering import Tallying, gather
from demur.api.handover import Handover, Notes
from demur.api.monitored import audited, is_state
from demur.api.reading import reading_of
from demur.api.row_work import with_row_work
from demur.api.source import Source, open_source, warn_of
from demur.core import limits
from demur.core.errors import DemurError
from demur.core.predictions import Kind
from demur.core.tally import Sums
from demur.metrics.doubts import withheld
from demur.metrics.evaluate import evaluate
from demur.metrics.grouping import GroupRules
from demur.metrics.results import Results
from demur.metrics.settings import Settings, Tolerance, tolerances
from demur.metrics.stored_decisions import with_decisions
from demur.options import Numeric
from demur.report.showing import Shown, full_text
from demur.saved.atomic import PathLike, strict_json, write_text
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import ROLES
from demur.tables.spark.engine import Engine
from demur.words import quoted, setting


class Audit(Results, Shown):
    """Frozen figures and verdicts. Print it for the report; `to_dict` gives the JSON."""

    _subject = "audit"

    def save(self, path: PathLike) -> None:
        """Writes the page, the JSON or the whole printed report, by the end of the name."""
        forms: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".json": lambda: strict_json(self.to_dict()),
            ".txt": lambda: f"{full_text(self)}\n",
        }
        suffix = Path(path).suffix.lower()
        if suffix not in forms:
            raise DemurError(f"An audit is saved as {' or '.join(forms)}, not as {quoted(path)}.")
        write_text(path, forms[suffix]())


def audit(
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
    selected: Any = None,
    by: Any = None,
    segment: Any = None,
    bands: Any = None,
    time: Any = None,
    period: str | None = None,
    date_format: str | None = None,
    feature: Any = None,
    baseline: Any = None,
    weight: Any = None,
    count: Any = None,
    cluster: Any = None,
    chance: Any = None,
    proxy: Any = None,
    labels: Any = None,
    id: Any = None,
    where: Any = None,
    population: bool = False,
    threshold: Numeric | None = None,
    adverse: bool | None = None,
    reversed: bool = False,
    reference: str | Iterable[str] | Mapping[str, object] | None = None,
    unknown: str | Iterable[object] | None = None,
    reject_cost: Numeric | None = None,
    cost_fp: Numeric | None = None,
    cost_fn: Numeric | None = None,
    bins: int | None = None,
    tolerance: Tolerance | None = None,
    confidence_level: Numeric = 0.95,
    require: str | Iterable[str] | None = None,
    hiring: bool = False,
    omit_small: bool = False,
    exact: bool = False,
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
    json: PathLike | None = None,
    html: PathLike | None = None,
    table: PathLike | None = None,
) -> Audit:
    """Judges calibration and fairness, and gives every figure with how sure it is.

    `data` is a path, a list of paths, a data frame (also Spark's), a dict of columns, a tally,
    or a monitor or its address. Each column keyword is a column's name, or an array with one value
    for each row.

    Args:
        label: The outcome. Without one, the audit covers selection rates and impact ratios.
        positive: The label that is the event, where labels are not 0/1, true/false or yes/no.
        score: The event's probability. `logit` is its log-odds.
        probs: One probability for each class: a pattern such as "p_*", or a matrix whose columns
            `classes` names. `logits` is the same for logits.
        logprobs: Each row's log-probabilities of some classes, as a language model gives them. The
            rest of the mass is "none of these".
        rating: A ranking that is no probability. It needs `threshold`, except for `hiring`.
        prediction: A hard decision; with `confidence`, the top label and its probability.
        selected: With `count` as the applicants, how many of each row's were selected.
        by: A group, or several. Their intersection is audited too.
        segment: A column, or several, each of whose values gets figures but no parity claims.
        bands: "COLUMN=25,45,65", a list of such, or a dict of edges. Cuts a numeric `by` or
            `segment`; each band includes its lower edge.
        time: A date. Each `period` gets figures: "day", "week", "month", "quarter" or "year".
        date_format: Settles a date such as 03/04/2024, as "DD/MM/YYYY" or "%m/%d/%Y" does.
        weight: A sampling weight, or a population's mass. `count` is a number of identical rows.
        cluster: Rows that share this value, such as a patient's visits, are not independent.
        chance: The chance that the row was picked for a label, or "uniform". Rows with no label
            then stay in.
        proxy: A cheap label or probability for every row. It implies a uniform `chance`.
        labels: A second file or table that has the `label` column, and perhaps the `chance`. Its
            rows are joined by the column `id`, or without one by position.
        where: "COLUMN=VALUE" or a comparison such as "age>=62", a list of such, or a dict of
            values. Keeps the matching rows.
        population: The rows are the whole distribution: exact fractions, and no intervals.
        threshold: The lowest score that is selected. The default is 0.5.
        adverse: Being selected is bad news (True), such as a decline or a flag, or good news
            (False). Impact ratios are of the share with the good news.
        reversed: A lower `rating` means that the event is likelier, and rows at or below the
            threshold are selected.
        reference: "COLUMN=VALUE", a list of such, or a dict. Impact ratios are taken against
            these groups, in place of the highest.
        unknown: A group's name that means "not known", or several. It is in no comparison.
        reject_cost: What abstaining costs, where an error costs 1. Adds the abstention figures.
        cost_fp: With `cost_fn`, what each kind of error costs. Adds the expected cost.
        bins: The number of ECE bins. The default is 15.
        tolerance: The largest gap under which a claim holds: a number, or a dict by claim. The
            default is 0.05 for a sample and 0 for a population.
        confidence_level: The level of the intervals and verdicts.
        exact: Keep every distinct score, however many, and never use the grid.
        strict: Refuse rows with missing values, which are otherwise left out and counted.
        keep_case: Keep apart the groups whose names differ only in case.
        separator: With `decimal`, `encoding` and `sheet`, settles how a file is read.
        no_header: The file's first line is a row, and its columns are named 1, 2 and so on.
        engine: "spark" reads paths on Spark's executors: in the running session, or on `master`,
            or in a local one. A Spark DataFrame needs neither.
        title: What the report is called. `note` adds facts beside it: "KEY=VALUE", a list of
            such, or a dict. With the names of the files read, they are kept as `about`.
        full: Have `print` give the whole report, and not its summary.
        progress: Show a progress bar on standard error during a long read.
        json: A path to write the JSON to. `html` is the same for the report, and `table`
            for its figures (.csv, .parquet or .xlsx).
        feature: Columns to search for subgroups in which the model is miscalibrated.
        baseline: A second model's output on the same rows, for paired differences. Beside `probs`
            or `logits` it is a pattern or a matrix too.
        require: Claims or bounds, such as "brier<0.15". Their verdicts are in `requirements`.
        hiring: Add the hiring table. `omit_small` leaves categories under 2% out of its ratios.

    >>> result = audit(label=[0, 0, 1, 0, 1, 1], score=[0.1, 0.2, 0.4, 0.6, 0.7, 0.9])
    >>> round(result.overall.brier.value, 3)
    0.145
    >>> result.overall.calibration.verdict
    'undecided'
    """
    roles = {name: value for name, value in locals().items() if name in ROLES and name != "id"}
    # Options are checked before the rows are read, which may take minutes.
    level = options.confidence(confidence_level)
    tolerances(tolerance, population=population)
    handover = Handover.of(title, note, full=full, html=html, table=table)
    about = handover.about(data, labels)
    demands, costs = parse_demands(require), _costs(cost_fp, cost_fn)
    rules = GroupRules.of(
        keep_case=keep_case,
        unknown=unknown,
        reference=reference,
        hiring=hiring,
        omit_small=omit_small,
    )

    rounds = audited(data, roles, positive, threshold) if is_state(data) else None
    if rounds is not None:
        data, roles, positive = rounds.table, rounds.roles, rounds.positive
    has_score = any(roles.get(role) is not None for role in ("score", "logit"))
    stored = roles.pop("prediction", None) if has_score and confidence is None else None
    if stored is not None and any(each is not None for each in (threshold, reject_cost, baseline)):
        raise DemurError(
            "Beside a score, --prediction is the decision, so --threshold, --reject-cost and "
            "--baseline have none to make. Drop them, or drop --prediction."
        )
    if stored is not None and hasattr(data, "read_all"):  # A stream that cannot be read twice.
        data = data.read_all()
    given = ColumnKeywords(
        roles,
        where,
        by,
        classes,
        positive,
        feature,
        has_data=data is not None,
        segment=segment,
        bands=bands,
        period=period,
        date_format=date_format,
        key=None if labels is None else id,
    )
    # Applicants who were turned down have no outcome, and must not be left out for it.
    columns = given.columns(("score", "chance") if hiring else ("score", "label", "chance"))
    reading = read_options(separator, decimal, encoding, sheet, no_header)
    request = Request(columns, reading, population=bool(population), strict=strict)
    tallying = Tallying(threshold, reject_cost, bins, bool(exact), hiring=bool(hiring))
    runner = Engine.chosen(data, engine, master)
    outputs = [json, *handover.outputs]
    with open_source(
        data, runner, outputs=outputs, progress=progress, takes_tallies=True, labels=labels
    ) as source:
        sums, kept = gather(source, request, tallying)
        layout, decisions = sums.layout, None
        if stored is not None:
            decisions = _stored_decisions(source, request, given, stored, tallying)
        flags = {"probs": probs, "logits": logits, "keep_case": bool(keep_case)}
        read_by = reading_of(source, request, flags)
        is_uncut = layout.kind is Kind.RATING and threshold is None and not source.tallies()
    _check_direction(layout.kind, adverse, reversed)
    settings = Settings(
        kind=layout.kind,
        labelled=layout.labelled,
        cutpoints=layout.cutpoints,
        tolerance=tolerances(tolerance, population=layout.population),
        confidence_level=None if layout.population else level,
        precision=sums.precision,
        adverse=None if adverse is None else bool(adverse),
        reversed=bool(reversed),
        has_threshold=not is_uncut,
        costs=costs,
    )
    sums = replace(sums, notes=(*sums.notes, *(_cost_notes(settings) if stored is None else ())))

    def evaluated(settings: Settings) -> Results:
        own = evaluate(sums, settings, rules)
        if decisions is None:
            return own
        as_decided = replace(settings, kind=Kind.DECISION, precision=decisions.precision)
        return with_decisions(own, evaluate(decisions, as_decided, rules))

    found = evaluated(settings)
    if rounds is not None:
        notes = [*(doubt.summary for doubt in rounds.doubts), *found.notes, *rounds.notes]
        doubts = [*rounds.doubts, *(found.doubts or ())] or None
        found = withheld(replace(found, doubts=doubts, notes=notes))
    if kept:
        found = with_row_work(found, kept, keep_case, strict)

    def for_family(size: int) -> Results:
        """A bound uses one tail of each interval, so two groups need no correction."""
        wider = replace(settings, confidence_level=1 - 2 * (1 - level) / size)
        again = evaluated(wider)
        if found.baseline is None:
            return again
        return with_row_work(again, [replace(r, features={}) for r in kept], keep_case, strict)

    requirements = [judge(demand, found, for_family) for demand in demands]
    found = replace(found, about=about, sheet=sheet, where=[*map(str, columns.where)] or None)
    result = Audit(**vars(replace(found, requirements=requirements or None, _reading=read_by)))
    handover.deliver(result)
    warn_of(result.notes, result.rows)
    if json is not None:
        write_text(json, strict_json(result.to_dict()))
    return result


def _stored_decisions(
    source: Source, request: Request, given: ColumnKeywords, stored: Any, tallying: Tallying
) -> Sums:
    """The tally of the decisions that stand beside the scores, from a second pass."""
    roles = {**given.roles, "score": None, "logit": None, "prediction": stored}
    columns = replace(given, roles=roles, feature=None).columns(request.columns.wanted)
    if source.tallies():
        raise DemurError("A tally keeps a score or a --prediction, not both. Give the rows.")
    sums = gather(source, replace(request, columns=columns), tallying)[0]
    if sums.layout.kind is not Kind.DECISION:
        raise DemurError("Beside a score, --prediction must be a yes or a no. Check the column.")
    return sums


def _costs(cost_fp: Numeric | None, cost_fn: Numeric | None) -> tuple[Fraction, Fraction] | None:
    if cost_fp is None and cost_fn is None:
        return None
    if cost_fp is None or cost_fn is None:
        raise DemurError("--cost-fp and --cost-fn price the two kinds of error. Give both.")
    costs = options.exact_number("--cost-fp", cost_fp), options.exact_number("--cost-fn", cost_fn)
    if min(costs) < 0 or not limits.SMALLEST_WEIGHT < max(costs) < limits.LARGEST_WEIGHT:
        raise DemurError("--cost-fp and --cost-fn must be 0 or more, and one of them above 0.")
    return costs


def _cost_notes(settings: Settings) -> list[str]:
    """A note, if the threshold is not the one that the costs call for."""
    if settings.costs is None:
        return []
    if not settings.selects:
        raise DemurError(
            "--cost-fp and --cost-fn price a yes-or-no decision. Give --threshold for a rating, "
            "or with several classes name the event with --positive."
        )
    best, used = settings.costs[0] / sum(settings.costs), settings.cutpoints.threshold
    if settings.kind is not Kind.PROBABILITY or abs(best - used) < min(best, 1 - best) / 100:
        return []
    return [
        f"Costs are counted at the threshold {setting(used)}. With true probabilities they would "
        f"be least at --threshold {float(best):.4g}."
    ]


def _check_direction(kind: Kind, adverse: bool | None, is_reversed: bool) -> None:
    if is_reversed and kind is not Kind.RATING:
        raise DemurError(
            "--reversed is for a --rating. If a probability is that of the other outcome, name "
            "that outcome with --positive."
        )
    if adverse is not None and not kind.is_binary:
        raise DemurError(
            "--adverse says what being selected means, which needs one class as the event. Name it "
            "with --positive."
        )
