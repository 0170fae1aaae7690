"""What a tally holds."""

from typing import Any

from demur.core.groups import MISSING
from demur.core.tally import Sums
from demur.report import wording
from demur.report.page import Page
from demur.saved.tally import FORMAT
from demur.words import counted, listed, quoted


def describe_tally(tally: Sums) -> dict[str, Any]:
    layout, cutpoints = tally.layout, tally.layout.cutpoints
    return {
        "format": FORMAT,
        "mode": "population" if layout.population else "sample",
        "kind": layout.kind.value,
        "rows": tally.rows.to_dict(),
        "columns": dict(tally.columns),
        "groups": _groups(tally),
        "classes": list(layout.classes),
        "threshold": float(cutpoints.threshold),
        "reject_cost": None if cutpoints.reject_cost is None else float(cutpoints.reject_cost),
        "bins": cutpoints.bins,
        "cells": len(tally.cells),
        "on_grid": tally.on_grid,
        "notes": list(tally.notes),
    }


def tally_page(tally: Sums) -> Page:
    layout, page = tally.layout, Page()
    page.heading(f"Tally of a {'population' if layout.population else 'sample'}")
    page.say(wording.rows_sentence(tally.rows))
    page.say(wording.columns_sentence(tally.columns, layout.kind, layout.cutpoints))
    if layout.classes:
        page.say(f"Classes: {listed(layout.classes, 10)}.")
    for column, names in _groups(tally).items():
        page.say(f"Groups by {quoted(column)}: {listed(names, 10)}.")
    held = f"It holds {counted(len(tally.cells), 'cell')}"
    if tally.on_grid:
        page.say(f"{held} on a grid, so it is audited at this threshold, cost and bins only.")
    else:
        page.say(f"{held} with every distinct score, so it can be audited at any threshold.")
    return page


def _groups(tally: Sums) -> dict[str, list[str]]:
    return {
        column: sorted({group[place] or MISSING for group in tally.groups})
        for place, column in enumerate(tally.layout.by)
    }
