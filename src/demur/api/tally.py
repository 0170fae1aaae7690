"""`demur.tally`: from any data to the sums that an audit needs."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from demur.core import limits
from demur.core import tally as core
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions
from demur.core.tally import Cutpoints
from demur.options import Numeric, exact_number, proportion, whole_number
from demur.report.progress import reading_progress
from demur.report.showing import Printed
from demur.saved.atomic import PathLike
from demur.tables.columns import OUTPUT_ROLES, Columns
from demur.tables.files import File, check_outputs
from demur.tables.read import Reader
from demur.tables.reduction import check_unchanged, reduced, with_account
from demur.tables.request import Request, warn_of
from demur.tables.spark.engine import is_address, local_files, runs_on_spark

_IN_A_TALLY = ", which a tally no longer has."
_ON_SPARK = (
    " on one machine, and Spark gives only sums. Drop them, or audit a random sample without "
    "Spark, as in frame.sample(0.01).toArrow()."
)


class Tally(core.Sums, Printed):
    """Sums per group and score. Tallies add up with `+`, and `demur.audit` takes one as data."""

    _subject = "tally"

    def save(self, path: PathLike) -> None:
        """Writes a file that `demur.load`, `demur audit` and `demur tally` read."""
        from demur.saved.tally import save_tally

        save_tally(self, path)

    def to_dict(self) -> dict[str, Any]:
        """What the tally holds, without the sums themselves."""
        from demur.report.tally import describe_tally

        return describe_tally(self)

    def __repr__(self) -> str:
        return f"<Tally of {self.rows.used:,} rows>"


def tally(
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
    prediction: Any = None,
    confidence: Any = None,
    by: Any = None,
    weight: Any = None,
    count: Any = None,
    where: Any = None,
    population: bool = False,
    threshold: Numeric | None = None,
    reject_cost: Numeric | None = None,
    bins: int | None = None,
    exact: bool = False,
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    engine: str | None = None,
    master: str | None = None,
    progress: bool = False,
    out: PathLike | None = None,
) -> Tally:
    """Reduces rows to the sums that an audit needs, and saves them to `out` if it is given.

    The keywords are those of `demur.audit`. Saved tallies among the data are merged in.

    >>> monday = tally(label=[1, 0], score=[0.9, 0.2])
    >>> tuesday = tally(label=[0], score=[0.4])
    >>> (monday + tuesday).rows.used
    3
    """
    result = gather(locals())
    warn_of(result.notes, result.rows)
    if out is not None:
        result.save(out)
    return result


def gather(keywords: Mapping[str, Any], kept: list[Predictions] | None = None) -> Tally:
    """The one tally of everything in `keywords["data"]`: rows, tallies, or files of either.

    The rows are also added to `kept`, for the work that sums cannot do.
    """
    data, request = keywords["data"], Request.from_keywords(keywords)
    on_spark = runs_on_spark(keywords)
    if request.columns.output is not None:
        _check_baseline(request.columns)
    items = list(data) if isinstance(data, list | tuple) else [data]
    if items and all(isinstance(item, core.Sums) for item in items):
        _check_rows_not_needed(kept)
        return _merged(items, request, keywords)
    with ExitStack() as cleanup:
        files = local_files(data, cleanup, on_spark=on_spark)
        tables = [file for file in files if not file.is_tally]
        # A running total may replace the tally that it adds to, but nothing may replace rows.
        check_outputs([keywords.get("out")], [file.path for file in tables])
        check_outputs([keywords.get("json"), keywords.get("html")], [file.path for file in files])
        saved = [open_tally(file) for file in files if file.is_tally]
        if saved:
            _check_rows_not_needed(kept)
        if saved and not tables and not any(map(is_address, items)):
            return _merged(saved, request, keywords)
        request = _like(saved[0], request) if saved else request
        cutpoints = _cutpoints(keywords, saved[0].layout.cutpoints if saved else Cutpoints())
        exact = bool(keywords["exact"] or keywords.get("hiring"))
        if on_spark:
            from demur.tables.spark.reading import SparkReader
            from demur.tables.spark.sources import open_source

            _check_rows_not_needed(kept, _ON_SPARK)
            source = open_source(data, tables, request, keywords["master"], cleanup)
            driver = SparkReader(source, request)
            _check_cutpoints(driver.kind, cutpoints, keywords, has_threshold=bool(saved))
            sums = driver.tally(cutpoints, exact=exact)
        else:
            on_progress = cleanup.enter_context(reading_progress(keywords["progress"]))
            reader = request.reader(data, tables, on_progress)
            _check_cutpoints(reader.kind, cutpoints, keywords, has_threshold=bool(saved))
            _check_row_work(reader)
            sums = _reduced(reader, cutpoints, request.population, exact, kept)
        fresh = Tally(**vars(sums))
        return fresh.merged([_recut(part, cutpoints) for part in saved]) if saved else fresh


def open_tally(file: File) -> Tally:
    from demur.saved.tally import load_tally

    return Tally(**vars(load_tally(file.path, file.title)))


def _check_rows_not_needed(kept: list[Predictions] | None, why: str = _IN_A_TALLY) -> None:
    if kept is not None:
        raise DemurError(f"--feature and --baseline need the rows{why}")


def _check_row_work(reader: Reader) -> None:
    columns = reader.columns
    if columns.features and not (reader.kind.has_probabilities and "label" in columns.roles):
        raise DemurError(
            "--feature searches for miscalibration, so it needs --label and probabilities."
        )
    _check_baseline(columns)


def _check_baseline(columns: Columns) -> None:
    if "baseline" in columns.roles and columns.output not in ("score", "logit", "rating"):
        raise DemurError(
            "--baseline is one column like the candidate's, so it needs --score, "
            "--logit or --rating. With many classes, audit the model in use, and --require its "
            "figures as bounds."
        )


def _like(saved: Tally, request: Request) -> Request:
    """New rows that join a tally are read as its rows were, where no flag says otherwise."""
    columns, roles = request.columns, dict(saved.columns)
    positive = roles.pop("positive", None)
    if columns.output is not None:
        roles = {role: name for role, name in roles.items() if role not in OUTPUT_ROLES}
    columns = replace(
        columns,
        roles=roles | dict(columns.roles),
        by=columns.by or saved.layout.by,
        positive=columns.positive or positive,
    )
    return replace(
        request, columns=columns, population=request.population or saved.layout.population
    )


def _reduced(
    reader: Reader,
    cutpoints: Cutpoints,
    population: bool,
    exact: bool,
    kept: list[Predictions] | None,
) -> core.Sums:
    if kept is not None:
        kept += reader
    batches = reader if kept is None else kept
    sums = reduced(batches, reader.columns, cutpoints, population=population, exact=exact)
    return with_account(sums, reader)


def _cutpoints(keywords: Mapping[str, Any], default: Cutpoints) -> Cutpoints:
    threshold, cost, bins = (keywords[name] for name in ("threshold", "reject_cost", "bins"))
    return Cutpoints(
        default.threshold if threshold is None else exact_number("--threshold", threshold),
        default.reject_cost if cost is None else proportion("--reject-cost", cost),
        default.bins if bins is None else whole_number("--bins", bins, least=1, most=limits.BINS),
    )


def _check_cutpoints(
    kind: Kind, cutpoints: Cutpoints, keywords: Mapping[str, Any], *, has_threshold: bool
) -> None:
    threshold = keywords["threshold"]
    if kind is Kind.RATING and threshold is None and not has_threshold:
        raise DemurError("--rating needs --threshold: the lowest rating that counts as selected.")
    if kind is Kind.PROBABILITY and threshold is not None:
        proportion("--threshold, as a probability,", threshold)
    if kind not in (Kind.PROBABILITY, Kind.RATING) and cutpoints.threshold != Cutpoints().threshold:
        fix = "Name the class that it is for with --positive." if kind is Kind.CLASSES else ""
        raise DemurError(f"--threshold needs one score or rating to cut. {fix or 'Drop it.'}")
    if cutpoints.reject_cost is not None and not kind.has_probabilities:
        raise DemurError(
            "--reject-cost needs probabilities: give --score, --probs or --confidence, or drop it."
        )


def _merged(parts: list[Any], request: Request, keywords: Mapping[str, Any]) -> Tally:
    """Tallies alone."""
    check_unchanged(parts, request, exact=keywords["exact"])
    given = {name for name in ("threshold", "reject_cost", "bins") if keywords[name] is not None}
    if given:
        parts = [_recut(part, _cutpoints(keywords, part.layout.cutpoints)) for part in parts]
        _check_cutpoints(
            parts[0].layout.kind, parts[0].layout.cutpoints, keywords, has_threshold=True
        )
    merged: Tally = parts[0].merged(parts[1:]) if len(parts) > 1 else parts[0]
    return merged


def _recut(sums: Tally, cutpoints: Cutpoints) -> Tally:
    """The tally under other marks, which the grid allows only where it was split."""
    is_split = set(cutpoints.scores) <= set(sums.layout.cutpoints.scores)
    if sums.on_grid and not is_split:
        raise DemurError(
            "This tally is on the grid, which is exact only at the threshold, reject cost and "
            "bins that it was made with. Tally the rows again with the new ones, or with --exact."
        )
    return replace(sums, layout=replace(sums.layout, cutpoints=cutpoints))
