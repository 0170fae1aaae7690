"""Slices that are one cluster each. Nothing in their sums says how alike their rows are."""

from collections.abc import Iterator, Sequence

import numpy as np

from demur import words
from demur.core.tally import Sums
from demur.metrics.grouping import Grouping, Names, sizes

_FIX = (
    "Give the smaller unit whose rows are alike, such as the patient, as --cluster; or drop "
    "--cluster if the rows within each are independent."
)


def lone_slices(every_row: Sums, grouped: Sequence[Grouping]) -> frozenset[tuple[Names, Names]]:
    """The columns and the names of each slice that has several rows, all of one cluster."""
    own = every_row.cells.replicates
    if own is None or own.sizes.largest <= 1:
        return frozenset()
    keys, replicate = own.numbered
    ends = np.full((2, len(every_row.groups)), [[len(keys)], [-1]])
    np.minimum.at(ends[0], own.group, replicate)
    np.maximum.at(ends[1], own.group, replicate)
    found = set()
    for each in grouped:
        met: dict[Names, set[int]] = {}
        for group, pair in zip(every_row.groups, ends.T.tolist(), strict=True):
            met.setdefault(each.name_of[group], set()).update(pair)
        rows = sizes(each.name_of, every_row.groups, every_row.cells.totals["rows"])
        found |= {(each.columns, n) for n, seen in met.items() if len(seen) == 1 and rows[n] > 1}
    return frozenset(found)


def lone_reason(names: Names = ()) -> str:
    """Why a slice has no verdict. It is named where the sentence is about several."""
    subject = words.quoted(" & ".join(names)) if names else "This slice"
    return f"{subject} is one cluster, so its noise cannot be measured. {_FIX}"


def lone_notes(lone: frozenset[tuple[Names, Names]], grouped: Sequence[Grouping]) -> Iterator[str]:
    """A note for each column whose slices are nearly all so."""
    for each in grouped:
        count = sum((each.columns, names) in lone for names in each.names)
        if len(each.columns) == 1 and count > 0.8 * len(each.names):
            yield (
                f"{'Each slice' if count == len(each.names) else 'Nearly every slice'} of "
                f"{words.quoted(each.columns[0])} is one cluster, and so has no verdict. {_FIX}"
            )
