"""`demur.tally`: from any data to the sums that an audit needs."""

from collections.abc import Iterable
from typing import Any

from demur.api.gathering import Tallying, gather
from demur.api.source import open_source, warn_of
from demur.core import tally as core
from demur.options import Numeric
from demur.report.showing import Printed
from demur.saved.atomic import PathLike
from demur.tables.files import File
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import ROLES
from demur.tables.spark.engine import Engine


class Tally(core.Sums, Printed):
    """Sums per group and score. Tallies add up with `+`, and `demur.audit` takes one as data."""

    _subject = "tally"

    def save(self, path: PathLike) -> None:
        """Writes a file that `demur.load`, `demur audit` and `demur tally` read."""
        from demur.saved.tally import save_tally

        save_tally(self, path)

    def to_dict(self) -> dict[str, Any]:
        """What the tally holds, without the sums themselves."""
        from demur.saved.tally import FORMAT

        layout, cutpoints = self.layout, self.layout.cutpoints
        return {
            "format": FORMAT,
            "mode": "population" if layout.population else "sample",
            "kind": layout.kind.value,
            "rows": self.rows.to_dict(),
            "columns": dict(self.columns),
            "groups": self.group_names(),
            "classes": list(layout.classes),
            "threshold": float(cutpoints.threshold),
            "reject_cost": None if cutpoints.reject_cost is None else float(cutpoints.reject_cost),
            "bins": cutpoints.bins,
            "cells": len(self.cells),
            "on_grid": self.on_grid,
            "notes": list(self.notes),
        }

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
    reject_cost: Numeric | None = None,
    bins: int | None = None,
    exact: bool = False,
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    no_header: bool = False,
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
    roles = {name: value for name, value in locals().items() if name in ROLES and name != "id"}
    given = ColumnKeywords(
        roles,
        where,
        by,
        classes,
        positive,
        has_data=data is not None,
        segment=segment,
        bands=bands,
        period=period,
        date_format=date_format,
        key=None if labels is None else id,
    )
    reading = read_options(separator, decimal, encoding, sheet, no_header)
    columns = given.columns(("score", "label", "chance"))
    request = Request(columns, reading, population=bool(population), strict=strict, is_part=True)
    runner = Engine.chosen(data, engine, master)
    with open_source(
        data, runner, tally_out=out, progress=progress, takes_tallies=True, labels=labels
    ) as source:
        sums, _ = gather(source, request, Tallying(threshold, reject_cost, bins, bool(exact)))
    result = Tally(**vars(sums))
    warn_of(result.notes, result.rows)
    if out is not None:
        result.save(out)
    return result


def open_tally(file: File) -> Tally:
    from demur.saved.tally import load_tally

    return Tally(**vars(load_tally(file.path, file.title)))
