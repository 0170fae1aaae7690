"""Checks that a derived column's sources speak of the same classes as the labels do."""

from collections.abc import Collection, Iterator

import numpy as np

from demur.core.arithmetic import Array
from demur.core.reasons import MISREAD
from demur.tables.binding import Binding
from demur.tables.cells import CellError
from demur.tables.columns import Columns, find_column
from demur.tables.derived import listed_classes, sources_of
from demur.tables.labels import class_key, is_missing
from demur.tables.signs import Signs
from demur.tables.table import Batch
from demur.words import listed, quoted

_FEWEST = 30


def count_sources(
    signs: Signs, columns: Columns, binding: Binding, batch: Batch, used: Array | None
) -> None:
    """Counts what a batch's log-probabilities list, or what its top labels are."""
    logprobs, top = sources_of(columns.roles.get("score") or columns.roles.get("prediction", ""))
    event = class_key(columns.positive or (columns.outcomes or ("",))[-1])
    counts, used = signs.counts, np.ones(batch.size, bool) if used is None else used
    if logprobs is not None:
        rows = listed_classes(batch.columns[find_column(binding.table, logprobs, "logprobs")])
        known = {event, *map(class_key, columns.outcomes)}
        counts["listing"] += sum(map(bool, rows))
        counts["listing a class"] += sum(not known.isdisjoint(own or ()) for own in rows)
        if "label" in binding.roles and "score" not in binding.roles:
            true = binding.names(batch, binding.roles["label"])
            keys = np.array([class_key(each) for each in true.names], object)[true.codes]
            marks = [key not in (own or ()) for key, own in zip(keys, rows, strict=True)]
            counts["unlisted"] += int(np.array(marks)[used].sum())
    if top is None:
        return
    found = binding.names(batch, at := find_column(binding.table, top, "prediction"))
    is_event = np.array([class_key(name) == event for name in found.names])[found.codes]
    is_likely = binding.numbers(batch, "score").values >= 0.5
    counts["top"] += int(used.sum())
    counts["unlikely top"] += int((is_event != is_likely)[used].sum())
    for code, name in enumerate(found.names):
        if class_key(name) == event or is_missing(name):
            continue
        signs.negatives[name] += 1
        if columns.outcomes and class_key(name) != class_key(columns.outcomes[0]):
            with binding.blamed(batch, at):
                problem = f"is not one of the policy's classes, {listed(columns.outcomes)}."
                raise CellError(int((found.codes == code).argmax()), f"{quoted(name)} {problem}")


def source_doubts(signs: Signs, columns: Columns, labels: Collection[str]) -> Iterator[str]:
    """What those counts give reason to check. `labels` are the keys of the labels that were met."""
    counts, negatives = signs.counts, [*signs.negatives]
    is_enough = counts["listing"] >= (1 if columns.outcomes else _FEWEST)
    if "score" in columns.roles and is_enough and not counts["listing a class"]:
        event = quoted(columns.positive or columns.outcomes[-1])
        yield (
            f"{MISREAD}the log-probabilities never list {event}, so every score is 0. Spell "
            "--positive and the labels as the model spells its answers."
        )
    if counts["top"] >= _FEWEST and counts["unlikely top"] > counts["top"] / 4:
        yield (
            f"{MISREAD}--confidence is often under 0.5, which the likelier of two classes cannot "
            "be. If it is the event's probability, give it as --score."
        )
    if len(labels) == 2 and negatives and class_key(negatives[0]) not in labels:
        yield (
            f"{MISREAD}the top label {quoted(negatives[0])} is never a label, and was taken for "
            "the negative one. Spell --prediction as --label is spelled."
        )
