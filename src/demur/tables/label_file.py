"""--labels: reads a second table's labels and chances into memory, one for each id."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from demur.core import limits
from demur.core.arithmetic import Array, floats, run_starts
from demur.core.errors import DemurError
from demur.tables import cells, keys, labels, picks
from demur.tables.binding import Binding
from demur.tables.cells import CellError
from demur.tables.columns import Columns, find_column, has_column, with_usual_names
from demur.tables.formats.header import Hints, match_pattern
from demur.tables.join import Labels, spreadsheet_hint
from demur.tables.picks import CHANCE, PICK, ROW
from demur.tables.request import Request
from demur.tables.roles import ROLES
from demur.tables.table import Batch, ReadOptions, Table
from demur.tables.unscored import known
from demur.tables.widened import numbered
from demur.words import listed, quoted

# The role as which one column of each kind of output is read.
_AS_ONE = {"probs": "score", "logits": "logit"} | {
    role: role for role in ("score", "logit", "rating", "confidence")
}


def label_hints(columns: Columns) -> Hints:
    """The names that the header of a file of labels is expected to hold."""
    named = (columns.key, columns.roles.get("label"), columns.roles.get("chance"))
    return Hints(tuple(filter(None, named)), (*ROLES["label"].usual, CHANCE, ROW))


def with_labels(request: Request, tables: Sequence[Table]) -> Request:
    """The request with these tables' labels, and with the roles that they settle."""
    columns, first = request.columns, tables[0]
    label, notes = _label_column(columns, first)
    chance = columns.roles.get("chance")
    if chance is None and has_column(first, CHANCE):
        chance = CHANCE
    elif chance != CHANCE and has_column(first, CHANCE):
        notes.append(f"Used --chance {quoted(chance)}, not the {quoted(CHANCE)} of {first.title}.")
    roles = {"label": label}
    if chance is not None and chance not in columns.arrays and has_column(first, chance):
        roles["chance"] = chance
    is_in_order = columns.key is None and not has_column(first, ROW)
    shared = _shared_output(columns, first)
    if shared is not None:
        roles[shared[0]] = shared[1]
    options = ReadOptions(decimal=request.options.decimal)
    own = Request(Columns(roles), options)
    found = _read(numbered(tables) if is_in_order else tables, own, columns.key or ROW)
    notes = [*(note for table in tables for note in table.notes), *notes, *found.notes]

    if found.chance is not None and "chance" not in columns.roles:
        if columns.has_uniform_chance:
            _check_uniform(found.chance, first)
            found = replace(found, chance=None)
            del roles["chance"]
        else:
            notes.append(f"Took the column {quoted(CHANCE)} of {first.title} as --chance.")
    joined: dict[str, str] = {role: roles[role] for role in ("label", "chance") if role in roles}
    every = dict(columns.roles) | joined
    found = replace(
        found,
        output_column=shared,
        columns=tuple(joined.values()),
        is_named="label" in columns.roles,
        is_in_order=is_in_order,
        notes=tuple(notes),
    )
    ordered = {role: every[role] for role in ROLES if role in every}
    return replace(request, labels=found).with_columns(roles=ordered)


def _shared_output(columns: Columns, table: Table) -> tuple[str, str] | None:
    """The role and name of a column of the model's output that the labels came with.

    Beside an id, only a sample's is trusted to be that: an annotator may give a 'score' too.
    """
    if columns.key is not None and not has_column(table, CHANCE):
        return None
    taken = {*columns.roles.values(), *columns.by, *columns.segments, columns.key}
    usual = [("score", name) for name in ROLES["score"].usual] if columns.output is None else []
    for role, name in (*columns.roles.items(), *(each for each in usual if each[1] not in taken)):
        if role in _AS_ONE and role == _AS_ONE[role] and has_column(table, name):
            return role, name
        if role in _AS_ONE and "*" in name:
            fitting = (each for each in table.names if match_pattern(name, each))
            return next(((_AS_ONE[role], each) for each in fitting if each not in taken), None)
    return None


def _label_column(columns: Columns, table: Table) -> tuple[str, list[str]]:
    if "label" in columns.arrays:
        raise DemurError("With labels=, label= names their column. It cannot be an array too.")
    asked = Columns({r: n for r, n in columns.roles.items() if r == "label"}, wanted=("label",))
    found, notes = with_usual_names(asked, table)
    if "label" not in found.roles and len(table.names) == 1:
        return table.names[0], notes
    if "label" not in found.roles:
        raise DemurError(
            f"Name the labels' column with --label. The columns of {table.title} are "
            f"{listed(table.names, 20)}."
        )
    return found.roles["label"], notes


def _check_uniform(chance: Array, table: Table) -> None:
    given = chance[~np.isnan(chance)]
    if len(given) and given.max() > 1.001 * given.min():
        raise DemurError(
            f"The {quoted(CHANCE)} of {table.title} differs between rows, so they were not picked "
            f"uniformly. Give --chance {CHANCE}."
        )


def _read(tables: Sequence[Table], request: Request, key: str) -> Labels:
    """Every row with an id, and then one of each id."""
    names: dict[str, int] = {}
    parts: list[dict[str, Array]] = []
    ids, size = [], 0
    has_picks = "chance" in request.columns.roles and all(has_column(t, PICK) for t in tables)
    for table in tables:
        at = find_column(table, key, "id")
        binding = Binding(table, request.with_columns(key=key, by=(PICK,) if has_picks else ()))
        for batch in (batch for batch in binding.batches() if batch.size):
            if (size := size + batch.size) > limits.LABELS:
                raise DemurError(
                    f"--labels takes up to {limits.LABELS:,} rows. Join a larger table to the rows "
                    "first, and name its column with --label alone."
                )
            part, has_id = _of_batch(batch, binding, at, names)
            parts.append({name: values[has_id] for name, values in part.items()})
            ids.append(keys.as_text(batch.columns[at]).filter(has_id))
    title = tables[0].title if len(tables) == 1 else "the files of labels"
    if not any((part["label"] >= 0).any() for part in parts):
        raise DemurError(
            f"The column {quoted(request.columns.roles['label'])} of {title} has no label yet. "
            "Fill it in and save the file, or name another with --label."
        )
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return _distinct(title, rows, pa.chunked_array(ids), tuple(names))


def _of_batch(
    batch: Batch, binding: Binding, at: int, names: dict[str, int]
) -> tuple[dict[str, Array], Array]:
    """A batch's keys, labels (as places in `names`, or −1) and numbers; and the rows with an id."""
    found, key = binding.names(batch, binding.roles["label"]), binding.keys(batch)
    codes = [-1 if labels.is_missing(n) else names.setdefault(n, len(names)) for n in found.names]
    part = {"key": key.values, "label": np.array(codes, np.int32)[found.codes]}
    for role in binding.roles.keys() - {"label"}:
        part[role if role == "chance" else "output"] = floats(known(binding.numbers(batch, role)))
    for place in binding.by.values():
        with binding.blamed(batch, place):
            part["pick"] = picks.parsed(batch.columns[place], part["label"] >= 0)
    has_id = np.ones(batch.size, bool) if key.missing is None else ~key.missing
    if (is_lost := ~has_id & (part["label"] >= 0)).any():
        with binding.blamed(batch, at):
            row = int(is_lost.argmax())
            cell = cells.text_at(batch.columns[at], row)
            problem = f"the id is {quoted(cell) if cell else 'blank'}, so this label fits no row."
            raise CellError(row, f"{problem} Fill it in.")
    return part, has_id


def _distinct(
    title: str, rows: dict[str, Array], ids: pa.ChunkedArray, names: tuple[str, ...]
) -> Labels:
    """One row for each id. A repeat must be blank, or agree."""
    # Among an id's rows, those with a label come first.
    order = np.lexsort((rows["label"] < 0, rows["key"]))
    rows = {name: values[order] for name, values in rows.items()}
    starts = run_starts(rows["key"])
    first = np.repeat(starts, np.diff(starts, append=len(order)))
    label = rows["label"]
    meaning = np.unique([labels.class_key(name) for name in names], return_inverse=True)[1]
    if (differs := (label >= 0) & (meaning[label] != meaning[label[first]])).any():
        row = int(differs.argmax())
        cell = ids[int(order[row])].as_py()
        raise DemurError(
            f"In {title}, the id {quoted(cell)} has two labels, {quoted(names[label[first[row]]])} "
            f"and {quoted(names[label[row]])}. "
            + (spreadsheet_hint(cell) or "Settle which is right, and keep only that row.")
        )
    chance = rows.get("chance")
    if chance is not None:
        differs = (label >= 0) & ~np.isclose(chance, chance[first], 1e-3, 0, equal_nan=True)
        if differs.any():
            raise DemurError(
                f"In {title}, the id {quoted(ids[int(order[differs.argmax()])].as_py())} has two "
                "chances. Keep one row, with its chance of being picked at all. Two samples' "
                "chances do not mix: pick one larger sample."
            )
    kept = {name: values[starts] for name, values in rows.items()} | {"place": order[starts]}
    draws, notes = _accounted_for(kept, title) if "pick" in kept else (None, ())
    return Labels(
        title=title,
        keys=kept["key"],
        ids=ids.take(kept["place"]).combine_chunks(),
        codes=kept["label"],
        names=names,
        chance=kept.get("chance"),
        output=kept.get("output"),
        draws=draws,
        notes=notes,
    )


def _accounted_for(rows: dict[str, Array], title: str) -> tuple[picks.Draws, tuple[str, ...]]:
    """Checks a sample's rows. One whose labelling stopped early is cut down, in place."""
    is_labelled = rows["label"] >= 0
    if (so_far := picks.labelled_so_far(rows["pick"], is_labelled)) is None:
        return picks.draws(rows["pick"], title), ()
    done, size = so_far
    rows |= {name: values[is_labelled] for name, values in rows.items()}
    rows["chance"] *= done / size
    note = (
        f"Only the first {done:,} of the {size:,} picked rows have a label. They are in a random "
        "order, so they count as a smaller sample. Choose where to stop without looking at the "
        "verdicts."
    )
    return picks.Draws(1, int(rows["pick"][0, 2])), (note,)
