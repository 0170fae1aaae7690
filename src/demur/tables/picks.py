"""The columns that `demur sample` adds, and what they show when the rows come back with labels.

Removing the hard rows from a file of labels leaves no trace in the others' chances. So each picked
row also says "17 of 300 from 30148": its turn, the sample's size, and the rows it was drawn from.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.predictions import Categories
from demur.core.tally import Sums
from demur.tables import cells, keys
from demur.tables.cells import CellError, Numbers
from demur.tables.columns import Columns, has_column
from demur.tables.table import Table
from demur.words import counted, quoted

CHANCE, PICK, ROW = "demur_chance", "demur_pick", "demur_row"
# Mark a monitor's export, in which a label with no chance came unasked.
VERSION, QUERY = "demur_version", "demur_query"
OUTSIDE_LABEL = "(none of these)"
_SPELLING = r"^ *(?P<turn>[1-9]\d{0,8}) of (?P<size>[1-9]\d{0,8}) from (?P<rows>\d{1,15}) *$"


@dataclass(frozen=True)
class Draws:
    """The `samples` in a table of labels, and the `rows` that they were drawn from in all."""

    samples: int
    rows: int

    def check(self, title: str, used: int, read: int, *, is_part: bool) -> None:
        """Refuses rows that had no chance of a label, or a chance in each of two samples."""
        if used > self.rows:
            raise DemurError(
                f"The sample in {title} was picked from {self.rows:,} rows, but there are {used:,} "
                "to audit, so some had no chance of a label. Give the same files and --where as to "
                "demur sample, or pick a second sample from the other rows and add it."
            )
        if self.samples > 1 and self.rows > read and not is_part:
            raise DemurError(
                f"There are {self.samples} samples in {title}, picked from {self.rows:,} rows in "
                f"all, but only {read:,} are here. Two samples of the same rows do not mix: keep "
                "one, or pick a larger one."
            )


def written(size: int, rows: int) -> pa.Array:
    """The column demur_pick of a sample."""
    return pa.array([f"{turn} of {size} from {rows}" for turn in range(1, size + 1)], pa.string())


def parsed(column: pa.Array, is_needed: Array) -> Array:
    """Each cell's turn, size and rows; zeros for a cell that is neither readable nor needed."""
    found = pc.extract_regex(keys.as_text(column), _SPELLING.replace(" ", r"[\s\pZ]"))
    if (is_bad := found.is_null().to_numpy(zero_copy_only=False) & is_needed).any():
        row = int(is_bad.argmax())
        raise CellError(
            row,
            f"{quoted(cells.text_at(column, row))} is not as demur sample wrote it. A row that was "
            f"not picked cannot join the sample: remove it. If {CHANCE} is right as it is, drop "
            f"the column {PICK}.",
        )
    return np.stack([part.cast(pa.int64()).fill_null(0).to_numpy() for part in found.flatten()], 1)


def labelled_so_far(picks: Array, is_labelled: Array) -> tuple[int, int] | None:
    """The labels and the size of a sample that is labelled up to some turn, and no further.

    The turns are in a random order, so those rows are a smaller sample.
    """
    own = picks[is_labelled]
    is_start = (np.sort(own[:, 0]) == np.arange(1, len(own) + 1)).all()
    is_one = (picks[picks[:, 0] > 0, 1:] == own[0, 1:]).all()
    return (len(own), int(own[0, 1])) if is_start and is_one and len(own) < own[0, 1] else None


def draws(picks: Array, title: str) -> Draws:
    """Counts the samples, and refuses one that has lost rows."""
    picks = picks[picks[:, 0] > 0]
    kinds, kind = np.unique(picks[:, 1:], axis=0, return_inverse=True)
    samples = rows = 0
    for number, (size, drawn_from) in enumerate(kinds.tolist()):
        turns, times = np.unique(picks[kind.ravel() == number, 0], return_counts=True)
        alike = int(times.max())
        if (gone := alike * size - int(times.sum())) > 0:
            advice = (
                "Keep one sample, whole: two of the same rows do not mix."
                if alike > 1 or len(kinds) > 1
                else "Put them back and label them: skipping the hard ones would hide errors. To "
                f"audit some of the rows, use --where. {skipped_at_random(len(turns) / size)}"
            )
            raise DemurError(
                f"{PICK} shows that {gone:,} of the {counted(alike * size, 'row')} picked for a "
                f"label {'is' if gone == 1 else 'are'} not in {title}. {advice}"
            )
        samples, rows = samples + alike, rows + alike * drawn_from
    return Draws(samples, rows)


def skipped_at_random(share: float) -> str:
    """How to go on with the `share` of a sample that has labels."""
    return (
        f"Only if they were skipped at random, keep just the labelled rows, multiply their chances "
        f"by {share:.4g}, and drop any column {PICK}."
    )


def with_own_chance(columns: Columns, table: Table) -> tuple[Columns, list[str]]:
    """The columns with the table's demur_chance as the chance, if one is wanted and none given."""
    is_wanted = "chance" in columns.wanted or (columns.weighs_export and has_column(table, VERSION))
    if not is_wanted or columns.has_uniform_chance or not _lacks(columns, table):
        return columns, []
    roles = {**columns.roles, "chance": CHANCE}
    return replace(columns, roles=roles), [f"Took the column {quoted(CHANCE)} as --chance."]


def unused_chance(columns: Columns, table: Table) -> Iterator[str]:
    """A note, if labelled rows have a demur_chance that nothing allows for."""
    if _lacks(columns, table):
        yield (
            f"The column {quoted(CHANCE)} shows that these labels are of rows picked unevenly, so "
            "this result does not hold for all the rows. Give its inverse as --weight, or in an "
            f"audit or a fit of all the rows give --chance {CHANCE}."
        )


def check_none_skipped(unlabelled_with_chance: set[bool]) -> None:
    """Refuses a table in which only picked rows have a demur_chance, and some of them no label."""
    if unlabelled_with_chance == {True, False}:
        raise DemurError(
            f"Some rows have a {CHANCE} and no label, so they were picked but not labelled. Fill "
            "them in: skipping the hard ones would hide errors. If labelling stopped part of the "
            "way down the sample, give the sample's file as --labels, which allows for that."
        )


def check_not_alone(sums: Sums) -> None:
    """Refuses the picked rows given without the others, which their chances stand for."""
    if sums.unlabelled is None or sums.rows.labelled != sums.rows.used:
        return
    if sums.cells.mass.sum() > 1.01 * sums.unlabelled.cells.mass.sum():
        raise DemurError(
            f"Every row has a label though {CHANCE} is below 1, so these are the picked rows "
            "alone, and the model is less sure of them than of the rest. Audit the file that they "
            "were picked from, with this one as --labels and the same --id. Without that file, "
            f"give 1 / {CHANCE} as --weight, and no --chance."
        )


def _lacks(columns: Columns, table: Table) -> bool:
    is_allowed_for = "chance" in columns.roles or "weight" in columns.roles
    return "label" in columns.roles and not is_allowed_for and has_column(table, CHANCE)


def is_export(columns: Columns, table: Table) -> bool:
    return columns.roles.get("chance") == CHANCE and has_column(table, VERSION)


def asked_for(label: Numbers, chance: Numbers) -> Numbers:
    """An export's labels, less those that came unasked. Complaints, say, are no random sample."""
    if chance.missing is None:
        return label
    missing = chance.missing if label.missing is None else chance.missing | label.missing
    return replace(label, missing=missing)


def check_answered(label: Numbers, queried: Categories) -> None:
    """Refuses an export in which a query has no label."""
    is_query = np.array([name.lower() in ("true", "1") for name in queried.names])[queried.codes]
    if label.missing is not None and (waits := is_query & label.missing).any():
        raise CellError(
            int(waits.argmax()),
            "this query has no label, and leaving out the hard ones would hide errors. Label it "
            "and export again, or keep the rounds before it with --where 'round<N'. demur audit "
            "also takes the monitor's state itself.",
        )
