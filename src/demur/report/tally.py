"""What a tally holds."""

from typing import Any

from demur.core.groups import MISSING
from demur.core.tally import Tally
from demur.core.words import counted, listed, quoted
from demur.report import wording
from demur.report.page import Page
from demur.tables.tally_file import FORMAT


def describe_tally(tally: Tally) -> dict[str, Any]:
    layout, marks = tally.layout, tally.layout.marks
    return {
        "format": FORMAT,
        "mode": "population" if layout.population else "sample",
        "kind": layout.kind.value,
        "rows": tally.rows.to_dict(),
        "columns": dict(tally.columns),
        "groups": _groups(tally),
        "classes": list(layout.classes),
        "threshold": float(marks.threshold),
        "reject_cost": None if marks.reject_cost is None else float(marks.reject_cost),
        "bins": marks.bins,
        "cells": len(tally.cells),
        "on_grid": tally.on_grid,
        "notes": list(tally.notes),
    }


def tally_page(tally: Tally) -> Page:
    layout, page = tally.layout, Page()
    page.heading(f"Tally of a {'population' if layout.population else 'sample'}")
    page.say(wording.rows_sentence(tally.rows))
    page.say(wording.columns_sentence(tally.columns, layout.kind, layout.marks))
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


def _groups(tally: Tally) -> dict[str, list[str]]:
    return {
        column: sorted({group[place] or MISSING for group in tally.groups})
        for place, column in enumerate(tally.layout.by)
    }
