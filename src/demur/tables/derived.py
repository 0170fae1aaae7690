"""Columns that are worked out from stored ones. A name says how, so a saved policy finds its own.

out.p                              a field of a nested column
answer (top label)                 the likeliest class of some log-probabilities
answer (top probability)           its probability
answer (probability of yes)        one class's probability, which is 0 where it is not listed
Score (if Label is 1)              an event's probability, from a top label's confidence
p (%) (in percent)                 a column that a fit found to hold percentages
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from demur.core.errors import DemurError
from demur.tables import cells, nested
from demur.tables.cells import CellError, NumberStyle
from demur.tables.formats.header import name_key
from demur.tables.labels import class_key, is_missing
from demur.tables.parsers import Probability
from demur.tables.table import Batch, Table
from demur.tables.widened import Widened
from demur.words import listed, quoted

TOP_LABEL, TOP_PROBABILITY = " (top label)", " (top probability)"
IN_PERCENT = " (in percent)"
_OF_CLASS = re.compile(r"(.+) \(probability of (.+)\)", re.DOTALL)
_OF_EVENT = re.compile(r"(.+?) \(if (.+?) is (.+)\)", re.DOTALL)
_CONFIDENCE = Probability(hint="For percentages, add a % sign or divide by 100.")
_MOST_MASS = 1.01


class _Recipe(NamedTuple):
    sources: tuple[str, ...]
    make: Callable[..., pa.Array]


def with_derived_roles(roles: Mapping[str, str], positive: str | None) -> dict[str, str]:
    """The roles, with --logprobs, or --confidence beside --positive, as derived columns."""
    found = dict(roles)
    if (name := found.pop("logprobs", None)) is not None:
        if positive is not None:
            return found | {"score": f"{name} (probability of {positive})"}
        return found | {"prediction": name + TOP_LABEL, "confidence": name + TOP_PROBABILITY}
    if positive is not None and "confidence" in found:
        found["score"] = f"{found.pop('confidence')} (if {found.pop('prediction')} is {positive})"
    return found


def is_worked_out(name: str) -> bool:
    """Whether the name is one of those above, other than a nested one."""
    is_marked = name.endswith((TOP_LABEL, TOP_PROBABILITY, IN_PERCENT))
    return is_marked or is_of_class(name) or _OF_EVENT.fullmatch(name) is not None


def sources_of(name: str) -> tuple[str | None, str | None]:
    """The column of log-probabilities, and that of top labels, that a column is made from."""
    if found := _OF_EVENT.fullmatch(name):
        return None, found[2]
    if found := _OF_CLASS.fullmatch(name):
        return found[1], None
    return name.removesuffix(TOP_LABEL) if name.endswith(TOP_LABEL) else None, None


def is_of_class(name: str) -> bool:
    """Whether a score is one class's among log-probabilities, and so against all the others."""
    return _OF_CLASS.fullmatch(name) is not None


def with_derived(table: Table, asked: Iterable[str]) -> Table:
    """The table, with any of these columns that it lacks but can work out."""
    stored = set(table.names)
    for name in (name for name in asked if name not in stored and ("." in name or "(" in name)):
        places = {name_key(own): at for at, own in enumerate(table.names)}
        if name_key(name) in places or (recipe := _recipe(name, places)) is None:
            continue
        table = with_derived(table, recipe.sources)
        places = {name_key(own): at for at, own in enumerate(table.names)}
        if lacking := [each for each in recipe.sources if name_key(each) not in places]:
            raise DemurError(
                f"{quoted(lacking[0])} is not a column of {table.title}. The columns are "
                f"{listed(table.names, 20)}."
            )
        table = _Derived(table, name, [places[name_key(s)] for s in recipe.sources], recipe.make)
    return table


def _recipe(name: str, places: Mapping[str, int]) -> _Recipe | None:
    if name.endswith(TOP_LABEL):
        return _Recipe((name.removesuffix(TOP_LABEL),), lambda column: _top(column, 0))
    if name.endswith(TOP_PROBABILITY):
        return _Recipe((name.removesuffix(TOP_PROBABILITY),), lambda column: _top(column, 1))
    if name.endswith(IN_PERCENT):
        return _Recipe((name.removesuffix(IN_PERCENT),), cells.as_percentages)
    if of_class := _OF_CLASS.fullmatch(name):
        return _Recipe((of_class[1],), lambda column: _of_class(column, of_class[2]))
    if of_event := _OF_EVENT.fullmatch(name):
        return _Recipe((of_event[1], of_event[2]), _EventProbability(of_event[3]))
    dots = (at for at in range(min(len(name), 1000) - 1, 0, -1) if name[at] == ".")
    at = next((at for at in dots if name_key(name[:at]) in places), None)
    if at is None or "*" in name:
        return None
    return _Recipe((name[:at],), lambda column: nested.field(column, name[at + 1 :]))


class _Derived(Widened):
    def __init__(
        self, table: Table, name: str, sources: list[int], make: Callable[..., pa.Array]
    ) -> None:
        super().__init__(table, [name], sources)
        self._sources, self._make, self.unwritten = sources, make, table.unwritten + 1

    def _widened(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            try:
                made = self._make(*(batch.columns[at] for at in self._sources))
            except CellError as error:
                place = f"{self.origin(batch, error.row, None)}, column {quoted(self.names[-1])}"
                raise DemurError(f"In {place}: {error.problem}") from None
            yield self._with(batch, {self._width: made})


def listed_classes(column: pa.Array) -> list[dict[str, tuple[str, float]] | None]:
    """Each row's classes by key, with a spelling and the probability. ' Yes' and 'yes' add up."""
    found: list[dict[str, tuple[str, float]] | None] = []
    for row, pairs in enumerate(nested.by_name(column)):
        mass, spelling = defaultdict[str, float](float), dict[str, str]()
        # Tokenisers write a leading space as one of these marks.
        chances = ((n.lstrip("▁Ġ") or n, _chance(row, v)) for n, v in pairs or ())
        for name, value in sorted(chances, key=_likeliest):
            mass[class_key(name)] += value
            spelling.setdefault(class_key(name), name)
        if sum(mass.values()) > _MOST_MASS:
            problem = "these are no log-probabilities: they come to more than 1."
            raise CellError(row, f"{problem} For every class's, give --probs or --logits.")
        found.append({key: (spelling[key], min(p, 1)) for key, p in mass.items()} or None)
    return found


def _likeliest(pair: tuple[str, float]) -> tuple[float, str]:
    return -pair[1], pair[0]


def _chance(row: int, value: Any) -> float:
    try:
        if not math.isnan(chance := math.exp(min(float(value), 1))):
            return chance
    except (OverflowError, TypeError, ValueError):
        pass
    raise CellError(row, f"{quoted(value)} is not a log-probability.")


def _top(column: pa.Array, part: int) -> pa.Array:
    tops = [own and min(own.values(), key=_likeliest) for own in listed_classes(column)]
    if part:
        return pa.array([top[1] if top else None for top in tops], pa.float64())
    # A model that answers "N/A", or with a space, has answered wrongly. Its row must stay.
    return nested.texts([top and (f"'{top[0]}'" if is_missing(top[0]) else top[0]) for top in tops])


def _of_class(column: pa.Array, name: str) -> pa.Array:
    rows, key = listed_classes(column), class_key(name)
    return pa.array([own and own.get(key, ("", 0.0))[1] for own in rows], pa.float64())


class _EventProbability:
    """The confidence where the top label is the event, and otherwise one less that."""

    def __init__(self, positive: str) -> None:
        self._positive, self._others = positive, dict[str, str]()

    def __call__(self, confidence: pa.Array, prediction: pa.Array) -> pa.Array:
        top, event = cells.names(prediction), class_key(self._positive)
        for code, name in enumerate(top.names):
            if not is_missing(name) and class_key(name) != event:
                self._others.setdefault(class_key(name), name)
            if len(self._others) > 1:
                raise CellError(
                    int((top.codes == code).argmax()),
                    f"the top labels have {listed(self._others.values())} beside --positive "
                    f"{quoted(self._positive)}, and --confidence gives one class's probability "
                    "only if there are two. Drop --positive, or drop --confidence.",
                )
        given = _CONFIDENCE.read(confidence, "confidence", NumberStyle(), exact=False)
        is_event = np.array([class_key(name) == event for name in top.names], bool)[top.codes]
        missing = np.array([is_missing(name) for name in top.names], bool)[top.codes]
        # Rounded, so that 1 − 0.7 ties with a threshold of 0.3.
        values = np.where(is_event, given.values, np.round(1 - given.values, 15))
        return pa.array(values, mask=missing if given.missing is None else missing | given.missing)
