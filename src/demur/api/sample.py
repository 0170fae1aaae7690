"""`demur.sample`: which rows are worth labelling, and with what chance was each picked?"""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur.api.source import open_source, warn_of
from demur.core import limits
from demur.core.errors import DemurError
from demur.core.rows import Rows
from demur.options import LARGEST_SEED, whole_number
from demur.report.blocks import Report
from demur.report.sections import report_on
from demur.report.showing import Printed
from demur.saved.atomic import PathLike
from demur.tables.files import find_files, open_table
from demur.tables.formats.header import Hints
from demur.tables.picks import CHANCE, PICK, ROW
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import ROLES
from demur.tables.sampled import Sampled, sample_rows
from demur.tables.table import ReadOptions
from demur.tables.writers import row_writer
from demur.words import listed, printable


class Sample(Printed):
    """The rows picked for labelling. Print it for the next step; `to_arrow` gives the rows."""

    def __init__(self, sampled: Sampled, files: list[str], out: str | None) -> None:
        self._sampled, self._files, self._out = sampled, files, out

    @property
    def rows(self) -> Rows:
        """The account of all the rows that were read."""
        return self._sampled.rows

    def to_arrow(self) -> pa.Table:
        """The picked rows in a random order, with `demur_chance` and `demur_pick` added."""
        picked = self._sampled.picked
        return pa.table([column.values for column in picked], [column.name for column in picked])

    def to_dict(self) -> dict[str, Any]:
        """How many rows were picked and how, without the rows themselves."""
        found = self._sampled
        return {
            "format": "demur.sample/1",
            "rows": found.rows.to_dict(),
            "columns": {**found.columns.roles, "id": found.columns.key},
            "size": len(found.chances),
            "chance": {"min": float(found.chances.min()), "max": float(found.chances.max())},
            "groups": {name: {"rows": n, "size": size} for name, (n, size) in found.groups.items()},
            "notes": list(found.notes),
        }

    def _blocks(self) -> Report:
        return report_on("sample", (self._sampled, self._files, self._out))


def sample(
    data: Any = None,
    *,
    size: int,
    id: Any = None,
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
    bands: Any = None,
    where: Any = None,
    date_format: str | None = None,
    seed: int = 0,
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    no_header: bool = False,
    progress: bool = False,
    raw_text: bool = False,
    out: PathLike | None = None,
) -> Sample:
    """Picks rows to label, favouring those that the model is unsure of.

    Each comes with `demur_chance`, its chance of being picked, and `demur_pick`, by which an audit
    sees that none was lost. Add a column of labels, and give the table to `demur.audit` as
    `labels`. The other keywords are those of `demur.audit`.

    Args:
        size: How many rows to pick.
        id: What identifies a row, so that its label finds it again. The same rows are then picked
            in any row order. Without one, `demur_row` has each row's position, from 0.
        by: A group, or several. Each combination gets an equal share of the labels.
        seed: Sets the random choices.
        raw_text: In CSV, do not guard text that a spreadsheet would run as a formula.
        out: A file to write the picked rows to.

    >>> picked = sample(score=[0.01, 0.5, 0.5, 0.99], size=2).to_arrow()
    >>> picked.num_rows, picked.column_names
    (2, ['score', 'demur_row', 'demur_chance', 'demur_pick'])
    """
    roles = {name: value for name, value in locals().items() if name in ROLES and name != "id"}
    size = whole_number("--size", size, least=1, most=limits.SAMPLE_ROWS)
    seed = whole_number("--seed", seed, least=0, most=LARGEST_SEED)
    given = ColumnKeywords(
        roles,
        where,
        by,
        classes,
        positive,
        has_data=data is not None,
        bands=bands,
        date_format=date_format,
        key=id,
    )
    reading = read_options(separator, decimal, encoding, sheet, no_header)
    request = Request(given.columns(wanted=("score",)), reading, strict=strict)
    with (
        open_source(data, rows_out=out, progress=progress) as source,
        nullcontext() if out is None else row_writer(out, raw_text=raw_text) as writer,
        tempfile.TemporaryFile(prefix="demur-") as scratch,
    ):
        tables = source.tables(request)
        if out is not None:
            _spare_labels(Path(out), tables[0].names)
        found = sample_rows(tables, request, size, seed, scratch, source.on_progress)
        if writer is not None:
            writer.write(found.picked)
    warn_of(found.notes, found.rows)
    return Sample(found, source.paths, None if out is None else os.fspath(out))


def _spare_labels(out: Path, names: Sequence[str]) -> None:
    """Refuses to write over an earlier sample that has gained a column: it may be days of work."""
    there: Sequence[str] = ()
    with ExitStack() as cleanup, suppress(DemurError):
        if out.is_file():
            (file,) = find_files([out], cleanup)
            there = open_table(file, Hints((CHANCE,), ()), ReadOptions()).names
    added = [n for n in there if n and n.removeprefix("input_") not in (*names, CHANCE, PICK, ROW)]
    if CHANCE in there and added:
        raise DemurError(
            f"{printable(str(out))} is an earlier sample that also has {listed(added)}, so labels "
            "could be lost. Give another --out, or delete that file first."
        )
