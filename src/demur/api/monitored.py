"""A monitor's state as the rows of an audit or of a file, with what must be said of them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from demur.core.errors import DemurError
from demur.metrics.results import Doubt
from demur.monitor.stores import is_server_address
from demur.tables.files import File
from demur.tables.picks import CHANCE, QUERY
from demur.tables.roles import OUTPUT_ROLES
from demur.words import counted, quoted

if TYPE_CHECKING:
    import pyarrow as pa

    from demur.monitor.export import Export
    from demur.monitor.monitor import Monitor

# So small a share of the rounds may be left out, or of two classes' labels be neither, with a note.
_FEW_LEFT_OUT, _FEW_OUTSIDE = 0.2, 0.01


def is_state(data: Any) -> bool:
    """Whether the data is an open monitor, or the address of one."""
    data = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if not isinstance(data, str | os.PathLike):
        return any(kind.__module__ == "demur.monitor.monitor" for kind in type(data).__mro__)
    name = os.fspath(data)
    return is_server_address(name) or (os.path.isfile(name) and File(Path(name), name).is_database)  # noqa: PTH113


@contextmanager
def opened(state: Any) -> Iterator["Monitor"]:
    """The monitor, or the one at an address, which is only read."""
    from demur.monitor.monitor import Monitor, open_to_read

    state = state[0] if isinstance(state, list | tuple) else state
    if isinstance(state, Monitor):
        yield state
        return
    with open_to_read(state) as monitor:
        yield monitor


@dataclass(frozen=True)
class Audited:
    """The rounds that can be audited, the columns to read, and what to say of both."""

    table: "pa.Table"
    roles: dict[str, Any]
    positive: object
    doubts: list[Doubt]
    notes: list[str]


def audited(state: Any, roles: Mapping[str, Any], positive: object, threshold: object) -> Audited:
    """A state's rounds for an audit. The caller may name another of the export's outputs."""
    from demur.monitor.export import Export
    from demur.monitor.inputs import NONE_OF_THESE

    if given := [name for name in ("chance", "weight", "count") if roles.get(name) is not None]:
        raise DemurError(f"A monitor's state has its own chances. Leave --{given[0]} out.")
    with opened(state) as monitor:
        export = Export(monitor._reading)
        last, skipped = _labelled_up_to(export)
        table = export.table(export.pruned, last).drop_columns(QUERY)
    roles = {**roles, "label": roles.get("label") or "label", "chance": CHANCE}
    classes = export.setup.parser.index.classes
    notes, doubts = _left_out(export, last, skipped)
    if len(classes) == 2:
        table, outside = _without_outside(table, classes[0])
        if outside:
            text = (
                f"{counted(outside, 'label is', 'labels are')} {quoted(NONE_OF_THESE)}, and here "
                f"count as {quoted(classes[0])}. The monitor's status counts each as an error."
            )
            if outside > _FEW_OUTSIDE * (len(table) - table["label"].null_count):
                doubts.append(Doubt("labels", text))
            else:
                notes.append(text)
    if all(roles.get(name) is None for name in OUTPUT_ROLES):
        own, note = _output(export, asks_for_scores=threshold is not None)
        roles |= own
        notes += [note] if note else []
    if positive is None and len(classes) == 2 and roles.get("probs") is roles.get("logits") is None:
        positive = classes[1]
    return Audited(table, roles, positive, doubts, notes)


def _without_outside(table: "pa.Table", negative: str) -> tuple["pa.Table", int]:
    """The table with each label that is neither class as the negative one; and their count."""
    import pyarrow.compute as pc

    from demur.tables.picks import OUTSIDE_LABEL

    is_outside = pc.equal(table["label"], OUTSIDE_LABEL)
    labels = pc.if_else(is_outside, negative, table["label"])
    place = table.column_names.index("label")
    return table.set_column(place, "label", labels), pc.sum(is_outside, min_count=0).as_py()


def _labelled_up_to(export: "Export") -> tuple[int, int]:
    """The last round to audit, and how many queries before it have no label.

    That is just before the first that waits, unless many of the labels come later. None may be
    passed over, since a handful could be every miss of a rare class.
    """
    rounds, waits = np.array(export.survey.queries), np.array(export.survey.waiting, dtype=bool)
    if waits.all():
        since = f" since round {export.pruned:,}" if export.pruned else ""
        raise DemurError(
            f"No query in {export.title} has a label{since}, so there is nothing to audit yet. "
            "Label the queue. Items that were only handed over are no random sample."
        )
    skipped, labelled = np.cumsum(waits), np.cumsum(~waits)
    sound = np.flatnonzero(~waits & (skipped == 0))
    is_enough = len(sound) and labelled[sound[-1]] >= (1 - _FEW_LEFT_OUT) * labelled[-1]
    place = sound[-1] if is_enough else np.flatnonzero(~waits)[-1]
    last = int(rounds[place + 1]) - 1 if place + 1 < len(rounds) else export.last
    return last, int(skipped[place])


def _left_out(export: "Export", last: int, skipped: int) -> tuple[list[str], list[Doubt]]:
    """What to say of the rounds and the labels that the audit lacks."""
    notes, doubts, first = [], [], export.pruned + 1
    if export.pruned:
        text = (
            f"The audit starts at round {first:,}, and says nothing of those before, which were "
            "pruned or are from format 1."
        )
        doubts.append(Doubt("periods", text))
    if late := export.last - last:
        text = (
            f"The audit ends at round {last:,}, and says nothing of the {counted(late, 'round')} "
            "since, whose queries wait for labels."
        )
        if late > _FEW_LEFT_OUT * (export.last - export.pruned):
            doubts.append(Doubt("rows", text))
        else:
            notes.append(text)
    if skipped:
        asked = int(np.searchsorted(export.survey.queries, last, "right"))
        text = (
            f"{skipped:,} of {counted(asked, 'query', 'queries')} were passed over, and have no "
            "label. If they are the hard ones, the model is worse than it looks here. Label them."
        )
        doubts.append(Doubt("labels", text))
    if (count := len(export.setups)) > 1:
        notes.append(
            f"The monitor has had {count} policies. --segment demur_version judges each "
            f"apart, and --where demur_version={count} the latest alone."
        )
    return notes, doubts


def _output(export: "Export", *, asks_for_scores: bool) -> tuple[dict[str, str], str | None]:
    """What to audit: the decisions, where under any policy they were not the likeliest class."""
    from demur.monitor.export import CHOICE, PROBABILITY

    plan, classes = export.setup.plan, export.setup.parser.index.classes
    if plan.width > 2:
        return {"probs": f"{PROBABILITY}_*"}, None
    plans = (setup.plan for setup in export.setups)
    if all("recall" not in own.trackers and own.front.use.answers_top_class for own in plans):
        return {"score": PROBABILITY}, None
    if asks_for_scores:
        note = (
            "The rates are at the --threshold given, and are not those of the monitor's decisions."
        )
        return {"score": PROBABILITY}, note
    return {"prediction": CHOICE}, (
        f"This audits the monitor's decisions: an item is selected if it was flagged as "
        f"{quoted(classes[1])}, or handed over as such. --score {PROBABILITY} audits its "
        "probabilities instead."
    )
