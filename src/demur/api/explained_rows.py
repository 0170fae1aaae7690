"""Explanations on their way out: a table for machines, and the cases for a page."""

from collections.abc import Mapping, Sequence
from heapq import nlargest
from typing import Any

import numpy as np
import pyarrow as pa

from demur.evidential.explain import ACTIONS, Explained, Explanations
from demur.evidential.trained import HeadSettings, Trained
from demur.report.html import render
from demur.saved.atomic import PathLike, write_text
from demur.tables.extend import Extender
from demur.tables.features import FeatureBatch
from demur.tables.table import Table
from demur.tables.writers import Column, Writer

_FIGURES = ("aleatoric", "epistemic", "inter", "intra", "novelty", "reason", "priority")
_CASES_PER_REASON = {"unfamiliar": 40, "contested": 40, "clear": 10}


class ExplainedRows:
    """Streams every row to a file; or with `top`, holds that many and writes them at the end."""

    def __init__(
        self, head: Trained, sources: Sequence[Table], writer: Writer, top: int | None
    ) -> None:
        self._classes, self._writer, self._top = head.settings.classes, writer, top
        self._names = [
            *(f"demur_probability_{name}" for name in self._classes),
            *(f"demur_{name}" for name in ("decision", *_FIGURES)),
        ]
        self._extender = Extender(sources, self._names)
        self.notes = self._extender.notes
        self._held: list[Column] = []

    def add(self, batch: FeatureBatch, rows: Explanations) -> None:
        decision = pa.array(self._classes).take(rows.probability.argmax(axis=1))
        figures = (pa.array(getattr(rows, name), from_pandas=True) for name in _FIGURES)
        arrays = [*map(pa.array, np.ascontiguousarray(rows.probability.T)), decision, *figures]
        added = dict(zip(self._names, arrays, strict=True))
        columns = self._extender.columns(batch.binding.table, batch.batch, added)
        if self._top is None:
            self._writer.write(columns)
            return
        if self._held:
            columns = [old.followed_by(new) for old, new in zip(self._held, columns, strict=True)]
        best = np.argsort(-columns[-1].values.to_numpy(), kind="stable")[: self._top]
        self._held = [column.take(best) for column in columns]

    def finish(self) -> None:
        """Writes the rows that were held."""
        if self._held:
            self._writer.write(self._held)


class Highlights:
    """Keeps each reason's cases of highest priority, so a page's size is bounded."""

    def __init__(self) -> None:
        self._kept: dict[str, list[dict[str, Any]]] = {reason: [] for reason in _CASES_PER_REASON}
        self._seen = 0

    def add(self, batch: FeatureBatch, found: Explained) -> None:
        order = np.argsort(-found.rows.priority, kind="stable")
        texts = batch.names.get("text") or [""] * len(order)
        for reason, most in _CASES_PER_REASON.items():
            chosen = order[found.rows.reason[order] == reason][:most].tolist()
            kept = self._kept[reason]
            kept += [found.case(n) | {"row": self._seen + n + 1, "text": texts[n]} for n in chosen]
            self._kept[reason] = nlargest(most, kept, key=lambda case: case["priority"])
        self._seen += len(order)

    def save(self, path: PathLike, counts: Mapping[str, int], settings: HeadSettings) -> None:
        """Writes the page of the cases kept. `counts` are of all the rows, by reason."""
        values = {"cases": self._kept, "counts": counts, "actions": ACTIONS, "settings": settings}
        write_text(path, render("explain.html", **values))
