"""Explanations on their way out: a table for machines, and the cases for a page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from heapq import nlargest
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.evidential.choosing import CANDIDATES_A_LABEL, chosen_rows
from demur.evidential.explain import ACTIONS, Explained
from demur.evidential.trained import HeadSettings, Trained
from demur.report.html import render
from demur.saved.atomic import PathLike, write_text
from demur.tables.extend import Extender
from demur.tables.features import FeatureBatch
from demur.tables.table import Table
from demur.tables.writers import Column, Writer

_FIGURES = ("aleatoric", "epistemic", "inter", "intra", "novelty", "reason", "priority", "trained")
_CASES_PER_REASON = {"unfamiliar": 40, "contested": 40, "clear": 10}
_RIVALS = 6


class ExplainedRows:
    """Streams every row to a file; or with `top`, holds the candidates and chooses at the end."""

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
        self._facts: dict[str, Array] = {}

    def add(self, batch: FeatureBatch, found: Explained) -> None:
        rows = found.rows
        decision = pa.array(self._classes).take(found.order[:, 0])
        figures = (pa.array(getattr(rows, name), from_pandas=True) for name in _FIGURES)
        arrays = [*map(pa.array, np.ascontiguousarray(rows.probability.T)), decision, *figures]
        added = dict(zip(self._names, arrays, strict=True))
        columns = self._extender.columns(batch.binding.table, batch.batch, added)
        if self._top is None:
            self._writer.write(columns)
            return
        # A label for a blank row, or for one that the head has learnt, would teach nothing.
        is_useless = rows.trained | np.isnan(found.features[:, 0])
        facts = {
            "doubt": np.where(is_useless, -1, found.doubt),
            "place": found.places,
            "decision": found.order[:, 0],
            "priority": rows.priority,
        }
        if self._held:
            columns = [old.followed_by(new) for old, new in zip(self._held, columns, strict=True)]
            facts = {name: np.concatenate([self._facts[name], new]) for name, new in facts.items()}
        best = np.argsort(-facts["doubt"], kind="stable")[: CANDIDATES_A_LABEL * self._top]
        best = best[facts["doubt"][best] >= 0]
        self._held = [column.take(best) for column in columns]
        self._facts = {name: values[best] for name, values in facts.items()}

    def finish(self) -> None:
        """Writes the chosen rows, by priority."""
        if self._top is None:
            return
        facts = self._facts
        chosen = chosen_rows(facts["place"], facts["doubt"], facts["decision"], self._top)
        if not len(chosen):
            raise DemurError("--top has no row to choose: the head was made from all of these.")
        chosen = chosen[np.argsort(-facts["priority"][chosen], kind="stable")]
        self._writer.write([column.take(chosen) for column in self._held])


class Highlights:
    """Keeps each reason's cases of highest priority, so a page's size is bounded."""

    def __init__(self) -> None:
        self._kept: dict[str, list[dict[str, Any]]] = {reason: [] for reason in _CASES_PER_REASON}
        self._rivals: Counter[tuple[int, ...]] = Counter()

    def add(self, batch: FeatureBatch, found: Explained) -> None:
        order = np.argsort(-found.rows.priority, kind="stable")
        texts = batch.names.get("text") or [""] * len(order)
        file = PurePath(batch.binding.table.title).name
        for reason, most in _CASES_PER_REASON.items():
            chosen = order[found.rows.reason[order] == reason][:most].tolist()
            kept = self._kept[reason]
            kept += [
                found.case(n) | {"place": f"{file}, {batch.batch.place(n)}", "text": texts[n]}
                for n in chosen
            ]
            self._kept[reason] = nlargest(most, kept, key=lambda case: case["priority"])
        pairs = np.sort(found.order[found.rows.reason == "contested"], axis=1)
        self._rivals.update(map(tuple, pairs.tolist()))

    def save(
        self, path: PathLike, counts: Mapping[str, int], trained: int, settings: HeadSettings
    ) -> None:
        """Writes the page of the cases kept. `counts` are of all the rows, by reason."""
        rivals = [
            ([settings.classes[k] for k in pair], rows)
            for pair, rows in self._rivals.most_common(_RIVALS)
        ]
        values = {"cases": self._kept, "counts": counts, "actions": ACTIONS, "settings": settings}
        found = {"rivals": rivals, "trained": trained, "is_shifted": _is_shifted(counts, settings)}
        write_text(path, render("explain.html", **values, **found))


def _is_shifted(counts: Mapping[str, int], settings: HeadSettings) -> bool:
    """Whether more rows are unfamiliar than chance explains, in them or in the validation rows."""
    total, share = sum(counts.values()), settings.unfamiliar_share
    variance = share * (1 - share) * (1 / total + 1 / settings.validation_rows)
    return bool(counts["unfamiliar"] / total > share + 3 * variance**0.5)
