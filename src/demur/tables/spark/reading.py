"""The one reader, run on each part, with what it infers from a whole table put together again.

A part may hold one label only, or no usable row. So each reports the distinct values that it met,
and the driver's reader meets them again, in order, to raise the errors and make the notes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from demur.core.errors import DemurError
from demur.core.predictions import Predictions
from demur.core.tally import Cutpoints, Rows, Sums
from demur.tables.labels import ClassIndex
from demur.tables.read import Reader
from demur.tables.reduction import reduced, with_account
from demur.tables.request import Request
from demur.tables.spark.parts import Header, Part
from demur.tables.spark.sources import Source
from demur.tables.table import Table
from demur.words import quoted

Result = TypeVar("Result")
DecisionValues: TypeAlias = dict[str, set[str]]
# What was met (a role, "classes", "where" or "note"), and its value.
Sighting: TypeAlias = tuple[str, Any]


class PartReader(Reader):
    """A reader that is told the whole table's hard decisions, and may find no usable row."""

    def __init__(
        self, tables: Sequence[Table], request: Request, decisions: DecisionValues
    ) -> None:
        self._decisions = decisions
        super().__init__(
            tables,
            request.columns,
            population=request.population,
            strict=request.strict,
            decimal=request.options.decimal,
        )

    def __iter__(self) -> Iterator[Predictions]:
        return (converted.predictions for _, _, converted in self.converted() if converted)

    def _decision_values(self) -> DecisionValues:
        return self._decisions

    def own_decisions(self) -> DecisionValues | None:
        return super()._decision_values()

    def sightings(self) -> Iterator[Sighting]:
        keys = list(self._class_numbers)
        for role, outcomes in self._outcomes.items():
            for key, text in outcomes.seen.items():
                yield role, text if self.kind.is_binary else keys[int(key)]
        if self._index is not None:
            yield "classes", tuple(self._index.classes)
        for binding in self.bindings:
            yield from (("where", condition) for condition in binding.conditions_met)
            yield from (("note", note) for note in binding.table.notes)


@dataclass(frozen=True)
class Instructions:
    """All that a task needs to read its part as a piece of the whole."""

    header: Header
    request: Request
    decisions: DecisionValues

    def reader(self, part: Part) -> PartReader:
        # With the first file's header in front, every part takes the same columns by usual name.
        return PartReader([self.header, *part.tables], self.request, self.decisions)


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


class SparkReader(PartReader):
    """The driver's reader. It sees no row; after `fold`, its `rows` and `notes` are the whole's."""

    def __init__(self, source: Source, request: Request) -> None:
        self.source = source
        self.recipe = Instructions(source.header, request, {})
        self._begin()
        if self.columns.output == "prediction" and "confidence" not in self.columns.roles:
            report = self._run(lambda reader, _: reader.own_decisions(), _all_decisions)
            if report.refusal is not None:
                raise DemurError(report.refusal[1])
            self.recipe = replace(self.recipe, decisions=report.result or {})
            self._begin()

    def tally(self, cutpoints: Cutpoints, *, exact: bool) -> Sums:
        population = self.recipe.request.population

        def work(reader: Reader, _: int) -> Sums | None:
            return reduced(reader, reader.columns, cutpoints, population=population, exact=exact)

        sums = self.fold(work, _both_tallies)
        if not self.rows.used:
            raise DemurError(self._why_no_rows())
        return with_account(sums, self)

    def fold(
        self, work: Callable[[PartReader, int], Result], merge: Callable[[Result, Result], Result]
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
        self._add_notes()
        return report.result

    def _begin(self) -> None:
        header = Header(self.recipe.header.title, self.recipe.header.names)
        super().__init__([header], self.recipe.request, self.recipe.decisions)

    def _run(
        self, work: Callable[[PartReader, int], Result], merge: Callable[[Result, Result], Result]
    ) -> _Report[Result]:
        nothing: _Report[Result] = _Report()
        task = partial(_reported, self.recipe, work)
        return self.source.fold(self.bindings[0].positions, task, partial(_joined, merge), nothing)

    def _meet(self, sighting: Sighting, title: str) -> None:
        what, value = sighting
        binding = self.bindings[0]
        if what == "note":
            binding.table.notes.append(value)
        elif what == "where":
            binding.conditions_met.add(value)
        elif what == "classes":
            self._index = self._index or ClassIndex(list(value))
            if set(value) != set(self._index.classes):
                raise self._index.mismatch(value, title)
        elif not self.kind.is_binary:
            number = self._class_numbers.setdefault(value, len(self._class_numbers))
            self._outcomes[what].seen[str(number)] = ""
        else:
            try:
                self._outcomes[what].meaning(value)
            except ValueError as error:
                column = quoted(binding.table.names[binding.roles[what]])
                raise DemurError(f"In {title}, column {column}: {error}") from None


def _reported(
    recipe: Instructions,
    work: Callable[[PartReader, int], Result],
    number: int,
    open_part: Callable[[], Part],
) -> _Report[Result]:
    try:
        part = open_part()
        reader = recipe.reader(part)
    except DemurError as error:
        return _Report(refusal=(number, str(error)))
    try:
        report = _Report((work(reader, number),), reader.rows)
    except DemurError as error:
        report = _Report(refusal=(number, str(error)))
    sightings = {found: (number, at, part.title) for at, found in enumerate(reader.sightings())}
    return replace(report, sightings=sightings)


def _joined(
    merge: Callable[[Result, Result], Result], first: _Report[Result], second: _Report[Result]
) -> _Report[Result]:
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


def _both_tallies(first: Sums | None, second: Sums | None) -> Sums | None:
    return first + second if first and second else first or second


def _all_decisions(
    first: DecisionValues | None, second: DecisionValues | None
) -> DecisionValues | None:
    """None says that a part holds something other than decisions, which settles it for all."""
    if first is None or second is None:
        return None
    return {role: first.get(role, set()) | second.get(role, set()) for role in first | second}
