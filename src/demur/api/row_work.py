"""The parts of an audit that need its rows, and not only their sums."""

from dataclasses import replace

import numpy as np

from demur.core.arithmetic import floats
from demur.core.errors import DemurError
from demur.core.predictions import Predictions
from demur.core.reduce import by_inverse_chance
from demur.core.sampling import concatenated
from demur.metrics.baseline_doubts import baseline_doubt
from demur.metrics.comparison import compare
from demur.metrics.results import Results
from demur.metrics.subgroups import find_subgroups
from demur.words import counted, quoted


def with_row_work(
    found: Results, kept: list[Predictions], keep_case: bool, strict: bool
) -> Results:
    """Adds what sums cannot give. Some of the `kept` batches may be of rows with no label."""
    labelled = [rows for rows in kept if rows.label is not None]
    if kept[0].features:
        rows = concatenated(labelled)
        subgroups = find_subgroups(
            by_inverse_chance(rows) if found.settings.chance else rows, found.settings.design
        )
        found = replace(found, subgroups=subgroups)
    if kept[0].baseline is not None:
        if labelled:
            kept = [
                replace(rows, label=np.full(len(rows), np.nan)) if rows.label is None else rows
                for rows in kept
            ]
        found = _with_baseline(found, concatenated(kept), keep_case, strict)
    return found


def _with_baseline(found: Results, rows: Predictions, keep_case: bool, strict: bool) -> Results:
    """Adds the paired differences. A row with no baseline is left out of those alone."""
    assert rows.baseline is not None
    column = found.columns["baseline"]
    is_paired = np.asarray(~np.isnan(floats(rows.baseline)).reshape(len(rows), -1).any(axis=1))
    unpaired = float(np.average(~is_paired, weights=floats(rows.mass)))
    if lacking := len(rows) - int(is_paired.sum()):
        gap = f"The baseline {quoted(column)} is missing in {counted(lacking, 'row')}"
        if strict or not is_paired.any():
            raise DemurError(f"{gap}. Fill it in, or drop --baseline.")
        found = replace(found, notes=(*found.notes, f"{gap}, which the differences leave out."))
        rows = rows.take(is_paired)
    baseline = compare(rows, column, found, keep_case=keep_case)
    if doubt := baseline_doubt(rows, unpaired, found.overall, baseline):
        doubts, notes = [doubt, *(found.doubts or ())], (doubt.summary, *found.notes)
        found = replace(found, doubts=doubts, notes=notes)
    return replace(found, baseline=baseline)
