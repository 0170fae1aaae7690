"""A monitor's rounds as a table, with the chance that each had of a label."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pyarrow as pa

from demur.core.arithmetic import Array
from demur.core.predictions import OUTSIDE, softmax
from demur.core.reasons import REASON
from demur.monitor import records
from demur.monitor.books import Books, paged
from demur.monitor.plan import EVENT
from demur.monitor.stores.base import LAST_ROUND, StoredRound, trusting
from demur.saved.atomic import PathLike
from demur.tables.picks import CHANCE, OUTSIDE_LABEL, QUERY, VERSION
from demur.tables.writers import Column, row_writer

CHOICE, PROBABILITY = "demur_choice", "demur_probability"
_OWN_NAMES = ("id", "round", "time", "item", "label")
_PAGE_CELLS = 200_000


@dataclass
class Survey:
    """What an export holds, from a first pass over the rounds.

    Attributes:
        reviewed: Every item that was handed over before this round has a label.
        queries: Those since the last pruning, by round; and which of them are `waiting`.
    """

    rounds: int = 0
    labels: int = 0
    has_logits: bool = False
    columns: dict[str, None] = field(default_factory=dict)
    reviewed: int = LAST_ROUND
    queries: list[int] = field(default_factory=list)
    waiting: list[bool] = field(default_factory=list)


class Export:
    """The rounds that a monitor has now. Each page is its own transaction, so decisions go on."""

    def __init__(self, reading: Callable[[], AbstractContextManager[Books]]) -> None:
        with reading() as books:
            self.setup, self.last, self.pruned = books.setup, books.head.rounds, books.pace.pruned
            self.setups, self.title = books.setups, books.store.title
        self._reading, self._books, self.survey = reading, books, Survey()
        with trusting(self.title):
            for page in self._pages(0, self.last):
                self._note(page)

    def table(self, after: int = 0, up_to: int | None = None) -> pa.Table:
        pages = self._pages(after, self.last if up_to is None else up_to)
        with trusting(self.title):
            return pa.concat_tables([pa.table(self._columns(page)) for page in (*pages, [])])

    def write(self, path: PathLike, *, raw_text: bool) -> None:
        with row_writer(path, raw_text=raw_text) as writer, trusting(self.title):
            for page in self._pages(0, self.last) if self.survey.rounds else [[]]:
                writer.write([Column(*each) for each in self._columns(page).items()])

    def _pages(self, after: int, up_to: int) -> Iterator[list[StoredRound]]:
        size = max(_PAGE_CELLS // (len(self.setup.order) + 10), 1)

        def page(after: int) -> list[StoredRound]:
            with self._reading() as books:
                return books.store.rounds(after, up_to, size)

        return paged(page, after)

    def _note(self, page: Sequence[StoredRound]) -> None:
        survey = self.survey
        survey.rounds += len(page)
        for text in {each.groups: each for each in page}.values():
            survey.columns |= dict.fromkeys(records.groups_of(text))
        for each in page:
            survey.labels += each.label is not None
            survey.has_logits |= bool(each.is_logit)
            if each.label is None and (each.abstain or each.reason == "policy"):
                survey.reviewed = min(survey.reviewed, each.round)
            if each.reason == "query" and each.round > self.pruned:
                survey.queries.append(each.round)
                survey.waiting.append(each.label is None)

    def _columns(self, page: Sequence[StoredRound]) -> dict[str, pa.Array]:
        """What format 1 never kept is null. A query has the answer that it would have had."""
        names, text = self.setup.parser.index.classes, pa.string()
        groups = [records.groups_of(each) for each in page]
        labels: dict[int | None, str | None] = {OUTSIDE: OUTSIDE_LABEL, None: None}
        labels.update(enumerate(names))
        times = [None if each.time is None else round(each.time * 1e6) for each in page]
        sets = {bits: records.classes_in(bits, names) for bits in {each.members for each in page}}
        given, served = self._outputs(page, groups)
        taken = {*_OWN_NAMES, *given}
        return {
            "id": pa.array([each.id for each in page], text),
            "round": pa.array([each.round for each in page], pa.int64()),
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            **given,
            **{
                f"by_{name}" if name in taken or _is_own(name) else name: pa.array(
                    [own.get(name) for own in groups], text
                )
                for name in self.survey.columns
            },
            "item": pa.array([each.item for each in page], text),
            "label": pa.array([labels[each.label] for each in page], text),
            CHANCE: pa.array([self._chance(each) for each in page], pa.float64()),
            **served,
            "demur_decision": pa.array(
                [None if r.abstain else labels[r.choice] for r in page], text
            ),
            CHOICE: pa.array([labels[each.choice] for each in page], text),
            "demur_abstain": pa.array([r.abstain for r in page], pa.int8()).cast(pa.bool_()),
            "demur_set": pa.array([sets[each.members] for each in page], pa.list_(text)),
            QUERY: pa.array([each.reason == "query" for each in page], pa.bool_()),
            VERSION: pa.array([each.version or 1 for each in page], pa.int64()),
        }

    def _chance(self, held: StoredRound) -> float | None:
        """The chance of a label. One that came in any other way is no sample, and has None.

        A review was sure to be labelled only as far as the reviewers have skipped none. Past that,
        what was handed over is known through its random queries alone.
        """
        is_handed = held.abstain or held.reason == "policy"
        if is_handed and held.round < self.survey.reviewed and held.version is not None:
            return 1.0
        return held.rate if held.reason == "query" or held.label is None else None

    def _outputs(
        self, page: Sequence[StoredRound], groups: Sequence[dict[str, str]]
    ) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """The model's own numbers, and the calibrated probabilities that were served."""
        parser, start = self.setup.parser, 0
        raw, logits = np.full((2, len(page), len(parser.outputs.classes)), np.nan)
        served = np.full((len(page), len(parser.index.classes)), np.nan)
        for (version, is_logit), run in groupby(page, lambda each: (each.version, each.is_logit)):
            own = list(run)
            rows, start = slice(start, start + len(own)), start + len(own)
            if version is None:
                for place, each in enumerate(own, rows.start):
                    served[place] = (
                        records.numbers(each.probabilities) if each.probabilities else np.nan
                    )
                if self._books.setup_of(own[0]).policy is None:
                    raw[rows] = served[rows]
                continue
            given = records.numbers(b"".join(each.output or b"" for each in own)).reshape(
                len(own), -1
            )
            raw[rows], logits[rows] = (softmax(given), given) if is_logit else (given, np.nan)
            its_parser, ids = self._books.setup_of(own[0]).parser, [each.id for each in own]
            served[rows] = its_parser.decided(given, bool(is_logit), groups[rows], ids).calibrated
        given_columns = _named("p_", parser.outputs.classes, raw)
        if self.survey.has_logits:
            given_columns |= _named("logit_", parser.outputs.classes, logits)
        if served.shape[1] == 2:
            return given_columns, _named(PROBABILITY, [""], served[:, [EVENT]])
        return given_columns, _named(f"{PROBABILITY}_", parser.index.classes, served)


def _named(prefix: str, names: Sequence[str], values: Array) -> dict[str, pa.Array]:
    columns = zip(names, np.ascontiguousarray(values.T), strict=True)
    return {f"{prefix}{name}": pa.array(column, from_pandas=True) for name, column in columns}


def _is_own(name: str) -> bool:
    """Whether a group's name could clash with a column that demur writes."""
    return name.startswith("demur_") and name != REASON
