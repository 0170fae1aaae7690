"""--bands: a numeric group column cut at given edges, each band including its lower edge."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from demur.core import limits
from demur.core.errors import DemurError
from demur.core.predictions import Categories
from demur.options import exact_number
from demur.tables.cells import Numbers, as_stored
from demur.tables.formats.header import name_key
from demur.words import quoted


@dataclass(frozen=True)
class Bands:
    """One column's edges, in rising order. Its text is what a tally keeps."""

    column: str
    edges: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.column}={','.join(map(_written, self.edges))}"

    @property
    def names(self) -> tuple[str, ...]:
        """The bands' names, from the lowest up. `group_order` knows these forms."""
        edges = [_written(edge) for edge in self.edges]
        between = (f"{low} to under {high}" for low, high in pairwise(edges))
        return f"under {edges[0]}", *between, f"{edges[-1]} and over"

    def of(self, numbers: Numbers) -> Categories:
        """Each number's band, or '' where it is missing."""
        edges = as_stored(np.array(self.edges), numbers.precision)
        codes = np.searchsorted(edges, numbers.values, side="right")
        if numbers.missing is not None:
            codes[numbers.missing] = len(self.names)
        return Categories(codes, (*self.names, "")).without_unused()


def parse_bands(given: Any) -> tuple[Bands, ...]:
    """From "COLUMN=25,45,65", a list of such, or a mapping of columns to their edges."""
    found: dict[str, Bands] = {}
    for column, written in _pairs(given):
        edges = tuple(float(exact_number("An edge of --bands", edge)) + 0.0 for edge in written)
        if not edges or any(low >= high for low, high in pairwise(edges)):
            raise DemurError(
                f"The --bands of {quoted(column)} need edges that rise, such as 25,45,65. Write "
                "each with a decimal point, and no marks between thousands."
            )
        if len(edges) >= limits.GROUPS_PER_COLUMN:
            raise DemurError(f"--bands takes fewer than {limits.GROUPS_PER_COLUMN:,} edges.")
        if name_key(column) in found:
            raise DemurError(f"--bands has {quoted(column)} twice. Give all its edges at once.")
        found[name_key(column)] = Bands(column, edges)
    return tuple(found[key] for key in sorted(found))


def _pairs(given: Any) -> Iterator[tuple[str, Sequence[object]]]:
    if isinstance(given, Mapping):
        for column, edges in given.items():
            yield str(column), edges.split(",") if isinstance(edges, str) else [*np.ravel(edges)]
        return
    for text in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        column, _, edges = str(text).rpartition("=")
        if not column.strip():
            raise DemurError(
                f"--bands takes COLUMN=EDGES, such as age=25,45,65, not {quoted(text)}."
            )
        yield column.strip(), edges.split(",")


def _written(edge: float) -> str:
    return np.format_float_positional(edge, trim="-")
