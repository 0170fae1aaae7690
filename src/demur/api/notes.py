"""Telling the caller what was assumed, as warnings that point at their own line."""

import sys
import warnings
from collections.abc import Iterable

from demur.core.errors import DemurWarning
from demur.core.rows import Rows
from demur.words import counted


def warn_of(notes: Iterable[str], rows: Rows | None = None) -> None:
    """Warns of each note, and of the rows that had a value missing."""
    lost = [
        f"Left out {counted(count, 'row')} with a missing {noun}. --strict refuses such rows."
        for noun, count in (rows or Rows()).missing.items()
    ]
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("demur."):
        frame, level = frame.f_back, level + 1
    for message in (*notes, *lost):
        warnings.warn(message, DemurWarning, stacklevel=level)
