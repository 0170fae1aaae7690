"""A first pass over the rows, for what no single batch can tell about a column."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from demur.tables import cells, proxy
from demur.tables.binding import Binding
from demur.tables.cells import CellError
from demur.tables.columns import Columns
from demur.tables.interpreter import DecisionValues, has_bare_decisions, survey_decisions
from demur.tables.periods import USUAL_PERIODS
from demur.tables.table import Wanted

_NAMES_TRIED = 100


@dataclass(frozen=True)
class Survey:
    """What holds for a whole table. Parts of one add up.

    Attributes:
        decisions: The values of hard decisions and their labels; None if they are no decisions.
        period: The period that suits the first date, where --period is not given.
        has_fractions: The proxy holds probabilities, so its 0 and 1 are no classes' names.
        are_percent: Probabilities with a % in their heading go past 1.
    """

    decisions: DecisionValues | None = field(default_factory=dict)
    period: str | None = None
    has_fractions: bool = False
    are_percent: bool = False

    def __add__(self, other: "Survey") -> "Survey":
        first, second, decisions = self.decisions, other.decisions, None
        if first is not None and second is not None:
            decisions = {r: first.get(r, set()) | second.get(r, set()) for r in first | second}
        has_fractions = self.has_fractions or other.has_fractions
        return Survey(
            decisions,
            self.period or other.period,
            has_fractions,
            self.are_percent or other.are_percent,
        )


def needs_survey(binding: Binding, columns: Columns) -> bool:
    is_open = has_bare_decisions(columns) or _lacks_period(columns) or _has_unsure_proxy(columns)
    return is_open or bool(binding.percent_headed)


def survey(bindings: Sequence[Binding], columns: Columns) -> Survey:
    """Reads as few columns and rows as will settle what these columns leave open."""
    if not any(needs_survey(binding, columns) for binding in bindings):
        return Survey()
    for binding in bindings:
        binding.table.hold(binding.positions)
    proxies = (column for _, column in _cells(bindings, "proxy"))
    return Survey(
        survey_decisions(bindings) if has_bare_decisions(columns) else {},
        _usual_period(bindings) if _lacks_period(columns) else None,
        _has_unsure_proxy(columns) and any(map(proxy.has_fractions, proxies)),
        any(binding.has_percentages() for binding in bindings),
    )


def _lacks_period(columns: Columns) -> bool:
    return "time" in columns.roles and columns.period is None


def _has_unsure_proxy(columns: Columns) -> bool:
    """Whether a proxy of 0 or 1 could mean one thing as a label and another as a probability."""
    if "proxy" not in columns.roles:
        return False
    if columns.positive is None:
        return columns.output in ("probs", "logits", "prediction")
    return proxy.is_numbered(columns.positive)


def _usual_period(bindings: Sequence[Binding]) -> str | None:
    """The period for the first date. A cell that is no date is left for the reader to refuse."""
    for binding, column in _cells(bindings, "time"):
        with suppress(CellError):
            for name in cells.names(column).names[:_NAMES_TRIED]:
                with suppress(CellError):
                    if not np.isnat((dates := binding.dates(pa.array([name]))).start[0]):
                        return USUAL_PERIODS[dates.span[0]]
    return None


def _cells(bindings: Sequence[Binding], role: str) -> Iterator[tuple[Binding, pa.Array]]:
    for binding in bindings:
        position = binding.roles[role]
        for batch in binding.table.batches(Wanted([position])):
            yield binding, batch.columns[position]
