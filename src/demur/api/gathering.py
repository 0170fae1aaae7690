"""From a source to the one tally of its rows and of any tallies among them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from demur.api.source import Source
from demur.core import limits
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions
from demur.core.tally import Cutpoints, Sums, awaits_labels
from demur.options import Numeric, exact_number, proportion, whole_number
from demur.tables.bands import parse_bands
from demur.tables.columns import Columns
from demur.tables.formats.header import name_key
from demur.tables.labels import class_key, is_missing
from demur.tables.read import Reader
from demur.tables.request import Request
from demur.tables.roles import OUTPUT_ROLES, ROLES
from demur.words import listed, quoted

_MOST_UNBANDED = 25
# A leading zero marks a code.
_MEASUREMENT = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)*([eE][-+]?[0-9]+)?%?")


@dataclass(frozen=True)
class Tallying:
    """The keywords that shape a tally. None keeps a saved tally's cutpoint, or the usual one.

    `exact` refuses a saved tally that is on the grid; For `hiring`, new rows stay off the
    grid, and a rating needs no threshold.
    """

    threshold: Numeric | None
    reject_cost: Numeric | None
    bins: int | None
    exact: bool
    hiring: bool = False

    def cutpoints(self, default: Cutpoints) -> Cutpoints:
        threshold, cost = self.threshold, self.reject_cost
        bins = default.bins if self.bins is None else self.bins
        return Cutpoints(
            default.threshold if threshold is None else exact_number("--threshold", threshold),
            default.reject_cost if cost is None else proportion("--reject-cost", cost),
            whole_number("--bins", bins, least=1, most=limits.BINS),
        )

    def check(self, kind: Kind, cutpoints: Cutpoints) -> None:
        """Refuses a cutpoint that this kind of prediction has no use for."""
        if kind is Kind.PROBABILITY and self.threshold is not None:
            proportion("--threshold, as a probability,", self.threshold)
        has_score = kind in (Kind.PROBABILITY, Kind.RATING)
        if not has_score and cutpoints.threshold != Cutpoints().threshold:
            fix = "Name the class that it is for with --positive." if kind is Kind.CLASSES else ""
            raise DemurError(f"--threshold needs one score or rating to cut. {fix or 'Drop it.'}")
        if cutpoints.reject_cost is not None and not kind.has_probabilities:
            raise DemurError(
                "--reject-cost needs probabilities: give --score, --probs or --confidence, or "
                "drop it."
            )


def gather(source: Source, request: Request, tallying: Tallying) -> tuple[Sums, list[Predictions]]:
    """The tally of everything in the source; and its rows, if a column is one that tallies lose."""
    sums, kept = _gathered(source, request, tallying)
    if awaits_labels(sums) and not request.is_part:
        raise DemurError(
            f"No row has a label in {quoted(sums.columns['label'])} yet. Audit these tallies "
            "together with one that has labels, or tally the rows again without --label."
        )
    return sums, kept


def _gathered(
    source: Source, request: Request, tallying: Tallying
) -> tuple[Sums, list[Predictions]]:
    saved = source.tallies()
    _check_baseline(request.columns)
    if (flags := " and ".join(request.columns.beyond_tally)) and saved:
        raise DemurError(f"Auditing with {flags} needs the rows, which a tally no longer has.")
    if flags and source.on_spark:
        raise DemurError(
            f"Auditing with {flags} needs the rows on one machine, and Spark gives only sums. "
            "Audit a random sample without Spark, as in frame.sample(0.01).toPandas()."
        )
    if not source.has_rows and source.labels is not None:
        raise DemurError("--labels are joined to rows, which a tally no longer has. Give the rows.")
    if not source.has_rows:
        return _of_tallies(saved, request, tallying), []
    cutpoints = tallying.cutpoints(saved[0].layout.cutpoints if saved else Cutpoints())
    reader = source.reader(_like(saved[0], request) if saved else request)
    if reader.kind is Kind.RATING and tallying.threshold is None and not (saved or tallying.hiring):
        raise DemurError(
            "--rating needs --threshold: the lowest rating that counts as selected, or with "
            "--reversed the highest."
        )
    tallying.check(reader.kind, cutpoints)
    has_calibration = reader.kind.has_probabilities and "label" in reader.columns.roles
    if request.columns.features and not has_calibration:
        raise DemurError(
            "--feature searches for miscalibration, so it needs --label and probabilities."
        )
    kept = list(reader.scored()) if flags else []
    exact = tallying.exact or tallying.hiring
    if flags:
        fresh = reader.with_account(reader.reduced(kept, cutpoints, exact=exact))
    else:
        fresh = reader.tally(cutpoints, exact=exact)
    fresh = replace(fresh, notes=(*fresh.notes, *_band_hints(fresh, reader)))
    return merged([fresh, *(_recut(part, cutpoints) for part in saved)]), kept


def _band_hints(sums: Sums, reader: Reader) -> Iterator[str]:
    """A note on each group column that looks like a measurement."""
    layout = sums.layout
    banded = {name_key(each.column) for each in reader.columns.bands}
    groups = {*sums.groups, *(sums.unlabelled.groups if sums.unlabelled else ())}
    for place, column in enumerate((*layout.by, *layout.segments)):
        names = {group[place] for group in groups if not is_missing(group[place])}
        is_many = len(names) > _MOST_UNBANDED and name_key(column) not in banded
        if is_many and all(map(_MEASUREMENT.fullmatch, names)):
            yield (
                f"Each of the many numbers in {quoted(column)} is a slice of its own. If it is a "
                f"measurement, cut it with --bands {quoted(column + '=EDGE,EDGE,...')}."
            )


def _check_baseline(columns: Columns) -> None:
    if "baseline" in columns.roles and columns.output in ("prediction", "selected"):
        raise DemurError(
            "--baseline is an output like the candidate's, so it needs --score, --logit, --rating, "
            "--probs or --logits. For decisions, audit the model in use, and --require its "
            "figures as bounds."
        )


def _like(saved: Sums, request: Request) -> Request:
    """The request for rows that join a tally: as its own, where no flag says otherwise."""
    columns = request.columns
    roles = {role: name for role, name in saved.columns.items() if role in ROLES}
    if columns.output is not None:
        roles = {role: name for role, name in roles.items() if role not in OUTPUT_ROLES}
    if columns.has_uniform_chance:
        roles.pop("chance", None)
    layout = saved.layout
    population = request.population or layout.population
    return replace(request, population=population, is_part=True).with_columns(
        roles=roles | dict(columns.roles),
        by=columns.by or layout.by,
        segments=columns.segments or layout.segments,
        bands=columns.bands or parse_bands(layout.bands),
        period=columns.period or layout.period,
        has_uniform_chance=columns.has_uniform_chance or layout.chance == "uniform",
        positive=columns.positive or saved.columns.get("positive"),
    )


def _of_tallies(parts: list[Sums], request: Request, tallying: Tallying) -> Sums:
    """The tally of tallies alone."""
    check_unchanged(parts, request, exact=tallying.exact)
    parts = [_recut(part, tallying.cutpoints(part.layout.cutpoints)) for part in parts]
    tallying.check(parts[0].layout.kind, parts[0].layout.cutpoints)
    return merged(parts)


def merged(parts: Sequence[Sums]) -> Sums:
    return parts[0].merged(parts[1:]) if len(parts) > 1 else parts[0]


def _recut(sums: Sums, cutpoints: Cutpoints) -> Sums:
    """The tally under other cutpoints, which the grid allows only where it was split."""
    is_split = set(cutpoints.scores) <= set(sums.layout.cutpoints.scores)
    # Rows with no label only move the selection rate, by at most one cell of the grid.
    if replace(sums, unlabelled=None).on_grid and not is_split:
        raise DemurError(
            "This tally is on the grid, which is exact only at the threshold, reject cost and "
            "bins that it was made with. Tally the rows again with the new ones, or with --exact."
        )
    return sums.at(cutpoints)


def check_unchanged(parts: Sequence[Sums], request: Request, *, exact: bool = False) -> None:
    """Refuses a flag that chooses rows otherwise than these tallies did: their rows are gone."""
    first = parts[0]
    columns, layout = request.columns, first.layout
    positive = layout.positive if columns.positive is None else class_key(columns.positive)
    differs = {role: first.columns.get(role) != name for role, name in columns.roles.items()} | {
        "where": bool(columns.where),
        "population": request.population and not layout.population,
        "by": bool(columns.by) and columns.by != layout.by,
        "segment": bool(columns.segments) and columns.segments != layout.segments,
        "bands": bool(columns.bands) and tuple(map(str, columns.bands)) != layout.bands,
        "period": columns.period not in (None, layout.period),
        "date-format": columns.date_order is not None,
        "exact": exact and any(part.on_grid for part in parts),
        "positive": positive != layout.positive,
    }
    if columns.has_uniform_chance:
        differs["chance"] = layout.chance != "uniform"
    if differing := [flag for flag, is_changed in differs.items() if is_changed]:
        made = [f"{role} {quoted(name)}" for role, name in first.columns.items()]
        raise DemurError(
            f"A tally keeps the columns that it was made with ({', '.join(made)}, by "
            f"{listed(layout.by) or 'no group'}), so --{differing[0]} cannot change now. "
            "Drop that flag, or tally the rows again with it."
        )
    if request.strict and any(part.rows.missing for part in parts):
        raise DemurError(
            "--strict: this tally left out rows with missing values. Fill them in and tally again, "
            "or drop --strict for a result that says nothing of them."
        )
