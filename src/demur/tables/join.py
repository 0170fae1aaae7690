"""Joins labels that are held in memory to rows that stream past, and checks how they matched."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.rows import Rows
from demur.tables import keys
from demur.tables.binding import Binding
from demur.tables.cells import CellError
from demur.tables.columns import Columns, find_column, has_column
from demur.tables.picks import ROW, Draws, skipped_at_random
from demur.tables.table import Batch, Table
from demur.tables.unscored import known
from demur.tables.widened import Widened, numbered
from demur.words import counted, listed, quoted

# In a batch, the column with each row's place among the labels; or else one of these two.
_PLACES = -1
_NO_LABEL, _NO_ID = -1, -2
_FILTER_BITS = 24
# A spreadsheet keeps 15 digits of a number, and may show even fewer.
_SHORTENED = r"^-?\d([.,]\d+)?[eE]\+?\d\d$|^-?\d{15}0+$"
_LONG = r"^-?\d{16,}$"
_FEWEST_TO_TELL = 5


@dataclass(frozen=True, eq=False)
class Labels:
    """One label for each id, in the order of the ids' hashes (`keys`).

    Attributes:
        codes: Each label's place in `names`, or −1 where it was left blank.
        output: A column of the model's output as the labels' table has it, to check the join.
        output_column: That column's role and name.
        draws: What the rows were picked from, if they come from `demur sample`.
        columns: The names of the label's column, and of the chance's if there is one.
        is_named: The label's column was asked for, not taken by its usual name.
        is_in_order: The table has no ids: it has a row for each row of the data.
    """

    title: str
    keys: Array
    ids: pa.Array
    codes: Array
    names: tuple[str, ...]
    chance: Array | None
    output: Array | None
    output_column: tuple[str, str] | None = None
    draws: Draws | None = None
    columns: tuple[str, ...] = ()
    is_named: bool = True
    is_in_order: bool = False
    notes: tuple[str, ...] = ()

    def id_at(self, place: int) -> str:
        return str(self.ids[place].as_py())


@dataclass(frozen=True, eq=False)
class Matches:
    """What one part of a table met: the labels at `places`, each with the rows that it `kept`."""

    places: Array
    kept: Array
    has_finer_ids: bool


class Join:
    """One reader's join. It counts each label's rows, to `check` once all are read."""

    def __init__(self, labels: Labels, columns: Columns) -> None:
        self.labels, self._columns = labels, columns
        self.notes = list(labels.notes)
        self._is_met = np.zeros(len(labels.keys), bool)
        self._kept = np.zeros(len(labels.keys), np.int64)
        self._has_finer_ids = False

    def tables(self, tables: Sequence[Table]) -> list[Table]:
        """The tables with the labels' columns added."""
        label, title = self.labels.columns[0], self.labels.title
        if any(has_column(table, label) for table in tables):
            both = f"Both {title} and the rows have a column {quoted(label)}."
            if not self.labels.is_named:
                raise DemurError(f"{both} Name the column of true labels with --label.")
            self.notes.append(f"{both} Used only that of {title}.")
        if self._columns.key is None:
            tables = numbered(tables)
        return [_Joined(table, self, self._columns.key or ROW) for table in tables]

    def places(self, column: pa.Array) -> Array:
        """The place among the labels of each of these ids."""
        found, known = keys.hashed(column, keep_case=True), self.labels.keys
        is_candidate = self._filter[(found.values >> np.uint64(64 - _FILTER_BITS)).view(np.int64)]
        rows = np.flatnonzero(is_candidate)
        # In order, each search starts where the last one left the cache.
        rows = rows[np.argsort(found.values[rows])]
        nearest = np.minimum(np.searchsorted(known, found.values[rows]), len(known) - 1)
        places = np.full(len(column), _NO_LABEL)
        places[rows] = np.where(known[nearest] == found.values[rows], nearest, _NO_LABEL)
        if found.missing is not None:
            places[found.missing] = _NO_ID
        self._is_met[places[places >= 0]] = True
        if self._rounded_id and not self._has_finer_ids:
            text = keys.as_text(column)
            self._has_finer_ids = _count(text, _LONG) > _count(text, r"^-?\d{15}0+$")
        return places

    def count(self, batch: Batch) -> None:
        """Takes in rows that --where has kept."""
        places = batch.columns[_PLACES].to_numpy()
        np.add.at(self._kept, places[places >= 0], 1)
        if self._columns.chance and (places == _NO_ID).any():
            raise CellError(
                int((places == _NO_ID).argmax()),
                "the --id is missing, so this row had no chance of a label. Give every row an id.",
            )

    def check_output(self, batch: Batch, binding: Binding) -> None:
        """Compares a column of the model's output that both tables have.

        A difference is refused in a join by position, and noted in one by id.
        """
        labels, places = self.labels, batch.columns[_PLACES].to_numpy()
        if labels.output is None or labels.output_column is None or places.max() < 0:
            return
        role, name = labels.output_column
        if not has_column(binding.table, name):
            return
        at = find_column(binding.table, name, role)
        ours = floats(known(binding.numbers(batch, role, at)))
        theirs = np.where(places >= 0, labels.output[places.clip(0)], np.nan)
        # A spreadsheet may have rounded them.
        differs = ~np.isclose(ours, theirs, 0.006, 0.006) & ~np.isnan(ours) & ~np.isnan(theirs)
        if not differs.any():
            return
        if self._columns.key is None:
            with binding.blamed(batch, at):
                raise CellError(
                    int(differs.argmax()),
                    f"{labels.title} has another value for the row at this position, so the rows "
                    "seem to have moved. Join by --id; or if this is another model's output on the "
                    "same rows, drop that column from the labels.",
                )
        note = (
            f"Some ids have another {quoted(name)} in {labels.title} than in the rows. That is "
            "right if the model has changed since they were picked. If the rows were numbered "
            "anew, the labels are on the wrong ones: give an --id that stays with its row."
        )
        if note not in binding.table.notes:
            binding.table.notes.append(note)

    def matches(self) -> Matches:
        places = np.flatnonzero(self._is_met)
        return Matches(places, self._kept[places], self._has_finer_ids)

    def meet(self, part: Matches) -> None:
        self._is_met[part.places] = True
        self._kept[part.places] += part.kept
        self._has_finer_ids |= part.has_finer_ids

    def check(self, rows: Rows, *, is_part: bool) -> None:
        """Refuses labels that do not fit the rows. A part of a table may lack some labels' rows."""
        labels, rows_read = self.labels, rows.read
        if labels.is_in_order and len(labels.keys) != rows_read:
            raise DemurError(
                f"There are {counted(rows_read, 'row')}, but {len(labels.keys):,} in "
                f"{labels.title}, so they cannot be paired by position. Join them by an id."
            )
        if self._has_finer_ids:
            hint = spreadsheet_hint(self._rounded_id)
            raise DemurError(f"The long ids of {labels.title} all end in zeros. {hint}")
        self._check_unmet(is_part)
        self._check_repeats()
        # A table with every row leaves blank those that were not picked.
        if self._columns.chance and self._is_met.sum() < rows_read > self._kept.sum():
            self._check_blanks()
        if labels.draws is not None and not (self._kept > 1).any():
            labels.draws.check(labels.title, rows.used, rows.read, is_part=is_part)

    def _check_unmet(self, is_part: bool) -> None:
        labels, is_filled = self.labels, self.labels.codes >= 0
        if not len(unmet := labels.ids.filter(is_filled & ~self._is_met)):
            return
        shortened = unmet.filter(pc.match_substring_regex(unmet, _SHORTENED))
        examples = sorted((shortened if len(shortened) else unmet)[:1000].to_pylist())[:3]
        problem = (
            f"{len(unmet):,} of the {counted(is_filled.sum(), 'label')} in {labels.title} "
            f"{'has an id that is' if len(unmet) == 1 else 'have ids that are'} on no row, such as "
            f"{listed(examples)}."
        )
        if is_part and not len(shortened) and len(unmet) < is_filled.sum():
            self._note(f"{problem} That is right only if their rows are in another tally.")
            return
        advice = spreadsheet_hint(examples[0]) or (
            "Check --id, and that both tables spell the ids alike, in the same case. If those "
            "labels are of other rows, remove them."
        )
        raise DemurError(f"{problem} {advice}")

    def _check_repeats(self) -> None:
        is_repeated = (self._kept > 1) & (self.labels.codes >= 0)
        if not is_repeated.any():
            return
        place = int(is_repeated.argmax())
        problem = f"The id {quoted(self.labels.id_at(place))} is on {self._kept[place]:,} rows"
        if "cluster" not in self._columns.roles:
            raise DemurError(
                f"{problem}, and has one label in {self.labels.title}. Give an --id that tells the "
                "rows apart (007 and 7 are one id). If the label is that of them all, they are not "
                f"independent: add --cluster {quoted(self._columns.key)}."
            )
        self._note(f"{problem}. Each row of such an id got its label.")

    def _check_blanks(self) -> None:
        is_picked = self._kept > 0
        if not (is_blank := is_picked & (self.labels.codes < 0)).any():
            return
        blank, picked = int(is_blank.sum()), int(is_picked.sum())
        advice = skipped_at_random(1 - blank / picked)
        if self._columns.chance != "given":
            advice = "Only if they were skipped at random, remove those rows."
        raise DemurError(
            f"In {self.labels.title}, {blank:,} of {counted(picked, 'row')} picked for a label "
            f"{'has' if blank == 1 else 'have'} none, such as the id "
            f"{quoted(self.labels.id_at(int(is_blank.argmax())))}. Fill them in: skipping the hard "
            f"ones would hide errors. {advice}"
        )

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @cached_property
    def _filter(self) -> Array:
        """Which leading bits the labels' keys have. It spares most rows a search."""
        marks = np.zeros(2**_FILTER_BITS, bool)
        marks[self.labels.keys >> np.uint64(64 - _FILTER_BITS)] = True
        return marks

    @cached_property
    def _rounded_id(self) -> str:
        """One of the labels' long ids, if they all look rounded. Those could match wrong rows."""
        ids = self.labels.ids.filter(pc.greater(pc.binary_length(self.labels.ids), 15))
        long = ids.filter(pc.match_substring_regex(ids, _LONG))
        return str(long[0]) if _FEWEST_TO_TELL <= len(long) == _count(long, _SHORTENED) else ""


class _Joined(Widened):
    """A table with each row's label, and its chance if the labels have one."""

    def __init__(self, table: Table, join: Join, key: str) -> None:
        self._join, self._key = join, find_column(table, key, "id")
        super().__init__(table, join.labels.columns, [self._key])

    def origin(self, batch: Batch, row: int, position: int | None) -> str:
        if position is None or position < self._width:
            return super().origin(batch, row, position)
        labels = self._join.labels
        return f"{labels.title}, id {quoted(labels.id_at(batch.columns[_PLACES][row].as_py()))}"

    def _widened(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        labels = self._join.labels
        names = pa.array(labels.names, pa.string())
        for batch in batches:
            try:
                places = self._join.places(batch.columns[self._key])
            except CellError as error:
                raise DemurError(f"In {self.title}, the --id: {error.problem}") from None
            rows = np.flatnonzero(places >= 0)
            codes = np.full(batch.size, -1, np.int32)
            codes[rows] = labels.codes[places[rows]]
            label = pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), names)
            added = {_PLACES: pa.array(places), self._width: label}
            if labels.chance is not None:
                chance = np.full(batch.size, np.nan)
                chance[rows] = labels.chance[places[rows]]
                added[self._width + 1] = pa.array(chance)
            yield self._with(batch, added)


def spreadsheet_hint(cell: str) -> str:
    """What to do about an id that a spreadsheet seems to have shortened, or else ''."""
    if not re.search(_SHORTENED, cell):
        return ""
    return (
        f"A spreadsheet seems to have rounded ids such as {quoted(cell)}. Copy the column back "
        "from the first file, and import it as text."
    )


def _count(text: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(text, pattern).true_count)
