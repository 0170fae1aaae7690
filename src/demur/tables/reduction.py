"""From a reader to a tally, and what a tally remembers of how its rows were read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from demur.core.errors import DemurError
from demur.core.predictions import Predictions
from demur.core.reduce import tally_batches
from demur.core.tally import Cutpoints, Layout, Sums
from demur.tables.columns import Columns
from demur.tables.labels import class_key
from demur.tables.read import Reader
from demur.tables.request import Request
from demur.words import listed, quoted

_IRRATIONAL = "Logits have no exact probabilities: the fractions are of their values as floats."


def reduced(
    batches: Iterable[Predictions],
    columns: Columns,
    cutpoints: Cutpoints,
    *,
    population: bool,
    exact: bool,
) -> Sums | None:
    """The sums alone, or None if there are no rows."""

    def layout_of(batch: Predictions) -> Layout:
        return Layout(
            kind=batch.kind,
            population=population,
            labelled=batch.label is not None,
            weighted=batch.weight is not None,
            by=columns.by,
            classes=batch.classes,
            positive=None if columns.positive is None else class_key(columns.positive),
            cutpoints=cutpoints,
            exact=exact,
        )

    return tally_batches(batches, layout_of)


def with_account(sums: Sums | None, reader: Reader) -> Sums:
    """The sums with the rows, columns and notes of the reader, once it has finished."""
    assert sums is not None, "the reader refuses data with no usable row"
    columns = reader.columns
    is_irrational = sums.layout.population and columns.output in ("logit", "logits")
    named = dict(columns.roles) | ({"positive": columns.positive} if columns.positive else {})
    notes = reader.notes + (_IRRATIONAL,) * is_irrational
    return replace(sums, rows=reader.rows, columns=named, notes=notes)


def check_unchanged(parts: Sequence[Sums], request: Request, *, exact: bool = False) -> None:
    """The rows of these tallies are gone, so a flag that chooses rows must be as it was."""
    first = parts[0]
    columns, layout = request.columns, first.layout
    differing = [role for role, name in columns.roles.items() if first.columns.get(role) != name]
    differing += ["where"] * bool(columns.where)
    differing += ["population"] * (request.population and not layout.population)
    differing += ["by"] * (bool(columns.by) and columns.by != layout.by)
    differing += ["exact"] * (exact and any(part.on_grid for part in parts))
    if columns.positive is not None and class_key(columns.positive) != layout.positive:
        differing.append("positive")
    if differing:
        made = [f"{role} {quoted(name)}" for role, name in first.columns.items()]
        raise DemurError(
            f"A tally keeps the columns that it was made with ({', '.join(made)}, by "
            f"{listed(layout.by) or 'no group'}), so --{differing[0]} cannot change now. "
            "Drop that flag, or tally the rows again with it."
        )
    if request.strict and any(r.startswith("missing") for p in parts for r in p.rows.left_out):
        raise DemurError("--strict: this tally left out rows with missing values. Drop --strict.")
