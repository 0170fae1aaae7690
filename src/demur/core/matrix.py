"""A row of numbers for each prediction, which is never copied whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arithmetic import Array, widened
from demur.core.threads import keep_scratch_memory

_BLOCK_CELLS = 2**17

Transform = Callable[[Array], Array]


@dataclass(frozen=True)
class _Source:
    """An array as its owner stores it, and the steps still to apply to its rows."""

    stored: Array
    steps: tuple[Transform, ...] = ()

    def block(self, rows: Array) -> Array:
        """Some rows after the steps. `rows` must not fall."""
        block = self.stored[rows[0] : rows[-1] + 1]
        if len(block) != len(rows) or (rows[1:] == rows[:-1]).any():
            block = self.stored.take(rows, axis=0)
        for step in self.steps:
            block = step(block)
        return block


@dataclass(frozen=True)
class Matrix:
    """Row i is row `row[i]` of `sources[source[i]]`, after that source's steps.

    Choosing, joining and transforming rows only notes what to do. `per_row` then works through
    the stored arrays in blocks, in their own type, which may be float32.
    """

    sources: tuple[_Source, ...]
    source: Array
    row: Array

    @classmethod
    def of(cls, values: "Array | Matrix") -> "Matrix":
        if isinstance(values, Matrix):
            return values
        return cls((_Source(values),), np.zeros(len(values), np.intp), np.arange(len(values)))

    @classmethod
    def stacked(cls, parts: Sequence["Matrix"]) -> "Matrix":
        """The parts' rows, one part after another."""
        firsts = np.cumsum([0, *(len(part.sources) for part in parts[:-1])])
        return cls(
            tuple(source for part in parts for source in part.sources),
            np.concatenate([p.source + first for p, first in zip(parts, firsts, strict=True)]),
            np.concatenate([part.row for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: Array | slice) -> "Matrix":
        return replace(self, source=self.source[rows], row=self.row[rows])

    @property
    def width(self) -> int:
        return int(self.sources[0].stored.shape[1])

    @property
    def size(self) -> int:
        return len(self) * self.width

    def then(self, step: Transform) -> "Matrix":
        """With a step that treats each row by itself, and leaves its input as it is."""
        sources = tuple(_Source(s.stored, (*s.steps, step)) for s in self.sources)
        return replace(self, sources=sources)

    def whole(self) -> Array:
        """All the rows as one array, which is a copy."""
        return self.per_row(lambda block: [widened(block)])[0]

    def per_row(self, work: Callable[..., Sequence[Array]], *beside: Array) -> list[Array]:
        """Each result of `work(block, *the same rows of beside)`, for all the rows in order."""
        if not len(self):
            return list(work(self.sources[0].stored[:0], *beside))

        # A second thread would cost half as much CPU again, and save almost no time.
        keep_scratch_memory()
        results: list[Array] = []
        for source, places in self._blocks():
            found = work(source.block(self.row[places]), *(each[places] for each in beside))
            results = results or [np.empty((len(self), *f.shape[1:]), f.dtype) for f in found]
            for result, part in zip(results, found, strict=True):
                assert part.dtype == result.dtype, "a result's type must not follow the block's"
                result[places] = part
        return results

    def _blocks(self) -> Iterator[tuple[_Source, Array]]:
        """The places of each block's rows, in the order in which they are stored."""
        order = np.argsort(self.source * (int(self.row.max()) + 1) + self.row)
        stops = np.cumsum(np.bincount(self.source, minlength=len(self.sources)))
        for source, places in zip(self.sources, np.split(order, stops[:-1]), strict=True):
            for part in chunks(len(places), self.width):
                yield source, places[part]


def chunks(rows: int, width: int) -> list[slice]:
    """Slices small enough that work on them stays in the processor's cache."""
    size = max(_BLOCK_CELLS // width, 1)
    return [slice(start, start + size) for start in range(0, rows, size)]
