"""Reads rows on Spark: each task runs the ordinary reader on its part, and the driver merges.

A part may hold one label only, or no usable row. So each reports the distinct values that it met,
and the driver's reader meets them again, in order, to raise the errors and make the notes.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add
from typing import Generic, TypeVar

from demur.core.errors import DemurError
from demur.core.rows import Rows
from demur.core.tally import Cutpoints, Sums, of_one_table
from demur.tables.interpreter import Sighting
from demur.tables.read import Reader
from demur.tables.request import Request
from demur.tables.spark.parts import Part, PartitionTable
from demur.tables.spark.sources import SparkSource
from demur.tables.survey import Survey, needs_survey, survey

Result = TypeVar("Result")


@dataclass(frozen=True)
class Instructions:
    """All that a task needs to read its part as a piece of the whole."""

    header: PartitionTable
    request: Request
    surveyed: Survey

    def reader(self, part: Part) -> Reader:
        # With the first file's header in front, every part takes the same columns by usual name.
        return Reader([self.header, *part.tables], self.request, surveyed=self.surveyed)


@dataclass(frozen=True)
class _Report(Generic[Result]):
    """What some parts gave. Each sighting, and the refusal, has the first part that met it.

    A refusal travels as a value. Raised, it would be retried, and arrive inside a Java trace.
    """

    results: tuple[Result, ...] = ()
    rows: Rows = field(default_factory=Rows)
    sightings: dict[Sighting, tuple[int, int, str]] = field(default_factory=dict)
    refusal: tuple[float, str] | None = None

    @property
    def result(self) -> Result | None:
        return self.results[0] if self.results else None


class SparkReader(Reader):
    """The driver's reader. It sees no row; after `fold`, its `rows` and `notes` are the whole's."""

    def __init__(self, source: SparkSource, request: Request) -> None:
        self.source = source
        self.recipe = Instructions(source.header, request, Survey())
        self._begin()
        if needs_survey(self.bindings[0], self.columns):
            report = self._run(lambda reader, _: survey(reader.bindings, reader.columns), add)
            if report.refusal is not None:
                raise DemurError(report.refusal[1])
            self.recipe = replace(self.recipe, surveyed=report.result or Survey())
            self._begin()

    def tally(self, cutpoints: Cutpoints, *, exact: bool) -> Sums:
        """The sums of every part, merged."""

        def work(reader: Reader, _: int) -> Sums | None:
            return reader.reduced(reader.scored(), cutpoints, exact=exact)

        return self.with_account(self.fold(work, of_one_table))

    def folded(
        self,
        work: Callable[[Reader], Result],
        merge: Callable[[Result, Result], Result],
        nothing: Result,
    ) -> Result:
        found = self.fold(lambda reader, _: work(reader), merge)
        return nothing if found is None else found

    def fold(
        self, work: Callable[[Reader, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result | None:
        """The merged results of the work on each part's reader and number; None with no part."""
        report = self._run(work, merge)
        last, problem = report.refusal or (math.inf, None)
        for sighting, (number, _, title) in sorted(report.sightings.items(), key=lambda f: f[1]):
            if number <= last:
                self._meet(sighting, title)
        if problem is not None:
            raise DemurError(problem)
        self.rows = report.rows
        self.bindings[0].table.title = self.source.title
        return report.result

    def _begin(self) -> None:
        header = PartitionTable(self.recipe.header.title, self.recipe.header.names)
        super().__init__([header], self.recipe.request, surveyed=self.recipe.surveyed)

    def _run(
        self, work: Callable[[Reader, int], Result], merge: Callable[[Result, Result], Result]
    ) -> _Report[Result]:
        nothing: _Report[Result] = _Report()
        task = partial(_reported, self.recipe, work)
        positions = self.bindings[0].table.stored(self.bindings[0].positions)
        return self.source.fold(positions, task, partial(_joined, merge), nothing)

    def _meet(self, sighting: Sighting, title: str) -> None:
        """Shows the driver's reader a value that a part met, as if it had read it."""
        what, value = sighting
        binding = self.bindings[0]
        if what == "note":
            binding.table.notes += [value] * (value not in binding.table.notes)
        elif what == "matches" and self.join is not None:
            self.join.meet(value)
        elif what == "chance":
            self.unlabelled_with_chance.add(value)
        elif what == "signs":
            self.signs.add(value)
        elif what == "shares":
            self.shares.add(value)
        elif what == "dates":
            binding.guessed_dates[value[0]] |= value[1]
        elif what == "where":
            binding.conditions_met.add(value)
        else:
            self.interpreter.meet(sighting, binding, title)


def _sightings(reader: Reader) -> Iterator[Sighting]:
    yield from reader.interpreter.sightings()
    yield "signs", reader.signs
    yield from (("chance", met) for met in reader.unlabelled_with_chance)
    if reader.join is not None:
        yield "matches", reader.join.matches()
    # A DataFrame's partitions are no files, and may have been sorted by anything.
    if not isinstance(reader.bindings[-1].table, PartitionTable):
        yield "shares", reader.shares
    for binding in reader.bindings:
        yield from (("dates", (c, frozenset(met))) for c, met in binding.guessed_dates.items())
        yield from (("where", condition) for condition in binding.conditions_met)
        yield from (("note", note) for note in binding.table.notes)


def _reported(
    recipe: Instructions,
    work: Callable[[Reader, int], Result],
    number: int,
    open_part: Callable[[], Part],
) -> _Report[Result]:
    """One task: the work's result on its part, or its refusal, with the values that it met."""
    try:
        part = open_part()
        reader = recipe.reader(part)
    except DemurError as error:
        return _Report(refusal=(number, str(error)))
    try:
        report = _Report((work(reader, number),), reader.rows)
    except DemurError as error:
        report = _Report(refusal=(number, str(error)))
    sightings = {found: (number, at, part.title) for at, found in enumerate(_sightings(reader))}
    return replace(report, sightings=sightings)


def _joined(
    merge: Callable[[Result, Result], Result], first: _Report[Result], second: _Report[Result]
) -> _Report[Result]:
    """Two reports as one. The earlier part's refusal or sighting wins, in any order of merging."""
    sightings = dict(first.sightings)
    for sighting, place in second.sightings.items():
        sightings[sighting] = min(place, sightings.get(sighting, place))
    if refusals := [report.refusal for report in (first, second) if report.refusal]:
        return _Report(sightings=sightings, refusal=min(refusals))
    results = first.results + second.results
    try:
        results = (merge(*results),) if len(results) == 2 else results
    except DemurError as error:
        return _Report(sightings=sightings, refusal=(math.inf, str(error)))
    return _Report(results, first.rows + second.rows, sightings)
