"""The one reader: any tables in, validated predictions out, and every row accounted for."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.matrix import Matrix
from demur.core.predictions import Categories, Kind, Predictions
from demur.core.reasons import MISREAD, TRAINED_NOTE
from demur.core.reduce import tally_batches
from demur.core.rows import FILTERED, GATED, LEARNT, WEIGHTLESS, Rows, lacking
from demur.core.tally import Cutpoints, Layout, Sums
from demur.tables import picks, proxy
from demur.tables.binding import Binding, check_dates
from demur.tables.cells import CellError, Numbers
from demur.tables.columns import Columns, with_usual_names
from demur.tables.derived import with_derived
from demur.tables.derived_doubts import count_sources, source_doubts
from demur.tables.file_shares import FileShares
from demur.tables.interpreter import Interpreter
from demur.tables.join import Join
from demur.tables.labels import class_key
from demur.tables.parsers import Names
from demur.tables.periods import periods_of
from demur.tables.request import Request, check_design
from demur.tables.roles import CLASS_ROLES, ROLES
from demur.tables.signs import Signs
from demur.tables.survey import Survey, survey
from demur.tables.table import Batch, Table
from demur.tables.unscored import known, unscored
from demur.words import counted, quoted

OnProgress = Callable[[int, float | None], None]
_Sum = TypeVar("_Sum")

_IRRATIONAL = "Logits have no exact probabilities: the fractions are of their values as floats."
_NO_CHANCE = (
    "A labelled row needs the chance with which it was picked: 1 if it was sure to be labelled. "
    "If every row had the same chance, give --chance uniform."
)


class Scan:
    """One pass over some tables: usual names, --where, progress, and the account of every row.

    `rows` and `notes` are complete once the pass is over.
    """

    def __init__(
        self, tables: Sequence[Table], request: Request, on_progress: OnProgress | None = None
    ) -> None:
        tables = [with_derived(table, _own_names(request)) for table in tables]
        self.join = None if request.labels is None else Join(request.labels, request.columns)
        tables = tables if self.join is None else self.join.tables(tables)
        self.columns, self._choices = self._settled(request.columns, tables[0])
        self.request = replace(request, columns=self.columns)
        check_design(self.request)
        self.bindings = [Binding(table, self.request) for table in tables]
        self.rows, self._on_progress, self.signs = Rows(), on_progress, Signs()
        self.gated: dict[tuple[str, str], Array] = {}
        # Whether a row with no label had a chance: each answer that was met.
        self.unlabelled_with_chance: set[bool] = set()

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed in reading, and what should be checked."""
        of_tables = (note for binding in self.bindings for note in binding.table.notes)
        of_join = () if self.join is None else self.join.notes
        of_rows = [TRAINED_NOTE] if self.signs.counts["trained"] else []
        return (
            *of_rows,
            *self._misreadings(),
            *of_tables,
            *of_join,
            *self._choices,
            *self._findings(),
        )

    def check_some_used(self) -> None:
        check_dates(self.bindings)
        if self.join is not None and self.rows.read:
            self.join.check(self.rows, is_part=self.request.is_part and not self.request.strict)
        if self.request.strict and (doubt := next(self._misreadings(), None)):
            raise DemurError(f"{doubt} Without --strict this is only a note.")
        if self.rows.used:
            return
        title = self.bindings[0].table.title if len(self.bindings) == 1 else "the files"
        if not self.rows.read:
            raise DemurError(f"There are no rows in {title}, so there is nothing to work on.")
        causes = "; ".join(f"{reason}: {n:,}" for reason, n in self.rows.left_out.items())
        is_swapped = any(each.value.startswith(("<", ">")) for each in self.columns.where)
        hint = " A comparison in --where is written >= or <=." if is_swapped else ""
        if LEARNT in self.rows.left_out:
            hint += " A policy is fitted to rows that its model has not seen: hold some back."
        raise DemurError(
            f"No row of {title} can be used ({causes}). Check the columns and flags named.{hint}"
        )

    def _settled(self, columns: Columns, table: Table) -> tuple[Columns, list[str]]:
        """The columns with what the first table decides for all, and a note on each choice."""
        taken = (*columns.roles.values(), *columns.by, *columns.segments)
        return with_usual_names(columns, table, taken)

    def _selected(self, *, whole: bool) -> Iterator[tuple[Binding, Batch]]:
        """The rows that --where keeps. The others are counted, and never validated."""
        for done, binding in enumerate(self.bindings):
            for batch in binding.batches(whole=whole):
                kept = binding.selected(batch)
                self.rows += Rows(0, {FILTERED: batch.size - kept.size})
                if kept.size and self.join is not None:
                    with binding.blamed(kept, None):
                        self.join.count(kept)
                if kept.size and (kept := self._not_set_aside(binding, kept)).size:
                    yield binding, kept
                if self._on_progress is not None:
                    share = batch.progress and (done + batch.progress) / len(self.bindings)
                    self._on_progress(self.rows.read, share)

    def _not_set_aside(self, binding: Binding, batch: Batch) -> Batch:
        """The batch without the rows that a fit must not learn from."""

        def without(marks: Array, reason: str) -> Batch:
            self.rows += Rows(0, {reason: int(marks.sum())})
            return batch.filtered(~marks)

        at = binding.trained
        if at is not None and (marks := binding.marked(batch, at, ("true", "1"))).any():
            if self.columns.drops_trained:
                batch = without(marks, LEARNT)
            elif self.request.strict:
                raise DemurError(TRAINED_NOTE)
            else:
                self.signs.counts["trained"] += 1
        if self.columns.gate and batch.size:
            marks = binding.marked(batch, binding.roles["reason"], self.columns.gate)
            self._weigh_gate(binding, batch, marks)
            batch = without(marks, GATED)
        return batch

    def _weigh_gate(self, binding: Binding, batch: Batch, marks: Array) -> None:
        """Sums the mass that is handed over and all of it, overall and in each group."""
        mass = np.ones(batch.size)
        for role in {"weight", "count"} & set(binding.roles):
            mass = mass * floats(binding.numbers(batch, role).values)
        everyone = Categories(np.zeros(batch.size, np.intp), ("",))
        for column, own in {"": everyone, **binding.groups(batch, binding.by)}.items():
            sums = (np.bincount(own.codes, part, len(own.names)) for part in (mass * marks, mass))
            for name, pair in zip(own.names, np.stack(list(sums), axis=1), strict=True):
                self.gated[column, name] = self.gated.get((column, name), 0) + pair

    def _account(
        self, parts: Mapping[str, Numbers | Names], batch: Batch, binding: Binding
    ) -> tuple[Array | None, Array | None]:
        """Counts the rows, each under its first reason to be left out.

        It marks the usable rows (None if all are), and those that lack only a label (None if none).
        """
        roles = [role for role in ROLES.values() if role.name in parts]
        lacks_label = parts["label"].missing if "label" in parts else None
        is_sampled = self.columns.chance is not None
        reasons = []
        for role in roles:
            if (missing := parts[role.name].missing) is None or not role.is_required:
                continue
            if is_sampled and role.name == "label":
                continue
            noun = role.noun or role.name
            reasons.append((lacking(noun), missing))
            if self.request.strict:
                with binding.blamed(batch, binding.roles.get(role.name)):
                    advice = (
                        "Fill it in. Without --strict such rows are left out, and the result "
                        "says nothing of them."
                    )
                    raise CellError(int(missing.argmax()), f"the {noun} is missing. {advice}")
        reasons += [(WEIGHTLESS, np.asarray(parts[r.name].values) == 0) for r in roles if r.is_mass]

        used: Array | None = None
        left_out: Counter[str] = Counter()
        for reason, applies in reasons:
            if applies.any():
                left_out[reason] += int((applies if used is None else applies & used).sum())
                used = ~applies if used is None else used & ~applies
        size, unlabelled = batch.size - left_out.total(), None
        stays = used
        if lacks_label is not None:
            others = [applies for reason, applies in reasons if reason != lacking("label")]
            stays = ~np.logical_or.reduce([np.zeros(batch.size, bool), *others])
            unlabelled = lacks_label & stays
            used = stays & ~lacks_label
        self._check_gaps(parts, batch, binding, stays, used)
        if "chance" in parts and unlabelled is not None and unlabelled.any():
            gaps = parts["chance"].missing
            met = [True] if gaps is None else np.unique(~gaps[unlabelled]).tolist()
            self.unlabelled_with_chance.update(met)
        labelled = batch.size if used is None else int(used.sum())
        self.rows += Rows(size, left_out, labelled=labelled if is_sampled else None)
        return used, unlabelled if unlabelled is not None and unlabelled.any() else None

    def _check_gaps(
        self,
        parts: Mapping[str, Numbers | Names],
        batch: Batch,
        binding: Binding,
        stays: Array | None,
        labelled: Array | None,
    ) -> None:
        """Refuses a missing cell for which its row may neither stay nor be left out."""
        for role, part in parts.items():
            advice = _NO_CHANCE if role == "chance" else ROLES[role].refusal
            if advice is None or part.missing is None:
                continue
            rows = labelled if role == "chance" else stays
            if (gaps := part.missing if rows is None else part.missing & rows).any():
                with binding.blamed(batch, binding.roles[role]):
                    raise CellError(int(gaps.argmax()), f"the {role} is missing. {advice}")

    def _misreadings(self) -> Iterator[str]:
        return iter(())

    def _findings(self) -> list[str]:
        met = set().union(*(binding.conditions_met for binding in self.bindings))
        return [condition.idle_note for condition in self.columns.where if condition not in met]


@dataclass(frozen=True)
class Converted:
    """A batch, and its usable rows if it has any. `used` marks them, and is None if all are.

    `unlabelled` has the rows that lack only a label.
    """

    binding: Binding
    batch: Batch
    used: Array | None
    predictions: Predictions | None
    unlabelled: Predictions | None = None


class Reader(Scan):
    """Iterate over it once for the predictions.

    The last cell of some columns can change what all of them mean, so those are surveyed first. A
    reader of one part of a table is told what was `surveyed` in the whole.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        request: Request,
        on_progress: OnProgress | None = None,
        surveyed: Survey | None = None,
    ) -> None:
        super().__init__(tables, request, on_progress)
        self._survey = surveyed or survey(self.bindings, self.columns)
        for binding in self.bindings:
            binding.are_percent = self._survey.are_percent
        decisions = self._survey.decisions or {}
        self.interpreter = Interpreter(self.columns, decisions, population=request.population)
        self.period = self.columns.period or self._survey.period or "month"
        self.kind, self.shares = self.interpreter.kind, FileShares()

    def __iter__(self) -> Iterator[Predictions]:
        yield from self.usable()
        self.check_some_used()

    def check_some_used(self) -> None:
        super().check_some_used()
        if self.rows.labelled == 0:
            raise DemurError(
                f"No usable row has a label in {quoted(self.columns.roles['label'])}, and --chance "
                "and --proxy need some. demur sample picks the rows to label, and --labels joins "
                "them."
            )
        self.interpreter.check_labels()

    def usable(self) -> Iterator[Predictions]:
        """The predictions, of which there may be none."""
        return (each.predictions for each in self.converted() if each.predictions is not None)

    def scored(self) -> Iterator[Predictions]:
        """The same, and in batches of their own the rows that lack only a label."""
        for each in self.converted():
            for rows in (r for r in (each.predictions, each.unlabelled) if r is not None):
                if self.columns.chance == "uniform":
                    self.shares.count(each.binding.table.title, rows)
                yield rows

    def converted(self, *, whole: bool = False) -> Iterator[Converted]:
        """Each batch that --where leaves rows in. `whole` batches have every column."""
        return (self._convert(batch, binding) for binding, batch in self._selected(whole=whole))

    def tally(self, cutpoints: Cutpoints, *, exact: bool) -> Sums:
        """Reads every row into a tally."""
        return self.with_account(self.reduced(self.scored(), cutpoints, exact=exact))

    def folded(
        self, work: Callable[["Reader"], _Sum], merge: Callable[[_Sum, _Sum], _Sum], nothing: _Sum
    ) -> _Sum:
        """The work's result on every row. An engine that reads parts will `merge` theirs."""
        return work(self)

    def reduced(
        self, batches: Iterable[Predictions], cutpoints: Cutpoints, *, exact: bool
    ) -> Sums | None:
        """The sums alone of this reader's batches, or None if there are none."""
        positive = self.columns.positive

        def layout_of(batch: Predictions) -> Layout:
            return Layout(
                kind=batch.kind,
                population=self.request.population,
                labelled=batch.label is not None,
                weighted=batch.weight is not None,
                by=self.columns.by,
                classes=batch.classes,
                positive=None if positive is None else class_key(positive),
                cutpoints=cutpoints,
                exact=exact,
                clustered="cluster" in batch.extras,
                chance=self.columns.chance,
                has_proxy="proxy" in batch.extras,
                segments=self.columns.segments,
                period=self.period if "time" in batch.extras else None,
                bands=tuple(map(str, self.columns.bands)),
            )

        return tally_batches(batches, layout_of)

    def with_account(self, sums: Sums | None) -> Sums:
        """The sums with this reader's rows, columns and notes, once it has finished."""
        # A part of a table may have no labels yet, as the newest quarter has.
        is_blank = sums and not sums.layout.labelled and "label" in self.columns.roles
        if is_blank and self.request.is_part and self.join is None:
            check_dates(self.bindings)
        else:
            self.check_some_used()
        self.shares.check()
        assert sums is not None
        columns, notes = self.columns, self.notes
        if self.request.population and columns.is_logit:
            notes += (_IRRATIONAL,)
        named = dict(columns.roles) | ({"positive": columns.positive} if columns.positive else {})
        sums = replace(sums, rows=self.rows, columns=named, notes=notes)
        is_joined = self.join is not None and self.join.labels.chance is not None
        if named.get("chance") == picks.CHANCE and not (is_joined or self._is_export):
            picks.check_none_skipped(self.unlabelled_with_chance)
            if not self.request.is_part:
                picks.check_not_alone(sums)
        return sums

    @cached_property
    def _is_export(self) -> bool:
        return picks.is_export(self.columns, self.bindings[0].table)

    def _settled(self, columns: Columns, table: Table) -> tuple[Columns, list[str]]:
        columns, notes = super()._settled(columns, table)
        columns, taken = picks.with_own_chance(columns, table)
        return columns, [*notes, *taken]

    def _convert(self, batch: Batch, binding: Binding) -> Converted:
        main = self.interpreter.read(batch, binding)
        if self.join is not None:
            self.join.check_output(batch, binding)
        asked = [role for role in ROLES if role in self.columns.roles and role not in main]
        others = {role: self._read(role, batch, binding, main) for role in asked}
        if isinstance(chance := others.get("chance"), Numbers) and self._is_export:
            if binding.queried is not None:
                with binding.blamed(batch, binding.roles["label"]):
                    picks.check_answered(main["label"], binding.names(batch, binding.queried))
            main = {**main, "label": picks.asked_for(main["label"], chance)}
        used, unlabelled = self._account({**main, **others}, batch, binding)
        self.rows += unscored(main, others, batch, binding, self.interpreter)
        is_any_used = used is None or used.any()
        if not is_any_used and unlabelled is None:
            return Converted(binding, batch, used, None)
        if "selected" in main:
            _check_selected(main["selected"], others["count"], batch, binding)
        if binding.table.unwritten:
            count_sources(self.signs, self.columns, binding, batch, used)
        for at in binding.percent_headed[:1]:
            self.signs.counts["bare"] += any(
                n[-1:].isdigit() for n in binding.names(batch, at).names
            )
        output = main.get("confidence") or main[str(self.columns.output)]
        is_matrix, is_logit = output.values.ndim == 2, self.columns.is_logit
        is_float_matrix = is_matrix and not self.request.population
        extras = {role: _values(role, part) for role, part in others.items()}
        segments = binding.groups(batch, binding.segments)
        predictions = Predictions(
            kind=Kind.CLASSES if is_matrix else self.kind,
            given=Matrix.of(output.values) if is_float_matrix else output.values,
            label=main["label"].values if "label" in main else None,
            is_logit=is_logit,
            groups=binding.groups(batch, binding.by),
            classes=self.interpreter.classes,
            precision="float64" if is_logit else output.precision,
            features={name: binding.feature(batch, at) for name, at in binding.features.items()},
            weight=extras.pop("weight", None),
            count=extras.pop("count", None),
            ids=extras.pop("id", None),
            baseline=extras.pop("baseline", None),
            extras=extras | {f"segment {name}": found for name, found in segments.items()},
            incidental=frozenset(role for role in extras if ROLES[role].is_incidental),
        )

        def finished(rows: Predictions, chosen: Array | None) -> Predictions:
            rows = rows if chosen is None else rows.take(chosen)
            self.signs.note(rows)
            return self.interpreter.as_asked(rows)

        usable = finished(predictions, used) if is_any_used else None
        rest = (
            None if unlabelled is None else finished(replace(predictions, label=None), unlabelled)
        )
        return Converted(binding, batch, used, usable, rest)

    def _read(
        self, role: str, batch: Batch, binding: Binding, main: Mapping[str, Numbers]
    ) -> Numbers | Names:
        """A role's column. What some mean depends on the model's output, or on the survey."""
        output = str(self.columns.output)
        if role == "baseline" and output in CLASS_ROLES:
            return self.interpreter.read_class_baseline(batch, binding)
        if role == "proxy" and not self._survey.has_fractions:
            return self.interpreter.read_proxy(batch, binding, main[output])
        if role not in ("proxy", "time"):
            return binding.read(batch, role)
        column, is_given = batch.columns[binding.roles[role]], self.columns.period is not None
        with binding.blamed(batch, binding.roles[role]):
            if role == "proxy":
                return proxy.probabilities(column)
            dates = binding.dates(column)
            return Names(periods_of(column, dates, self.period, is_given=is_given), None)

    def _misreadings(self) -> Iterator[str]:
        binding, met = self.bindings[0], self.interpreter.labelled_classes
        yield from self.signs.doubts(
            self.columns, binding.table.names, self.interpreter.classes, met
        )
        yield from source_doubts(self.signs, self.columns, self.interpreter.label_keys)
        yield from self.interpreter.misreadings()
        if binding.percent_headed and not binding.are_percent and self.signs.counts["bare"]:
            name = quoted(binding.table.names[binding.percent_headed[0]])
            yield (
                f"{MISREAD}{name} is headed as a percentage, but never passes 1, so 0.5 was read "
                "as a half. If it means 0.5%, add a % sign to each cell; if not, rename the column."
            )

    def _findings(self) -> list[str]:
        notes = [*self.interpreter.doubts(), *super()._findings(), *self.interpreter.limitations()]
        if unlisted := self.signs.counts["unlisted"]:
            notes.append(
                f"In {counted(unlisted, 'row')} the label is not among the classes listed. Each is "
                "an error, and the mass that is not listed is left as none of these."
            )
        notes += picks.unused_chance(self.columns, self.bindings[0].table)
        if "time" in self.columns.roles and self.columns.period is None:
            notes.append(f"Took the {self.period} as the period. --period names another.")
        return notes


def _own_names(request: Request) -> list[str]:
    """The names that the rows' own tables must have, which those of --labels are not."""
    joined = () if request.labels is None else request.labels.columns
    return [name for name in request.columns.named if name not in joined]


def _check_selected(
    selected: Numbers, count: Numbers | Names, batch: Batch, binding: Binding
) -> None:
    is_over = selected.values > np.asarray(count.values)
    for missing in (selected.missing, count.missing):
        is_over = is_over if missing is None else is_over & ~missing
    if is_over.any():
        with binding.blamed(batch, binding.roles["selected"]):
            problem = "more are selected than --count has. Check that the two are not swapped."
            raise CellError(int(is_over.argmax()), problem)


def _values(role: str, part: Numbers | Names) -> Any:
    """A column's values, with NaN for each missing number whose row stays."""
    if isinstance(part, Names) or ROLES[role].is_required or ROLES[role].refusal:
        return part.values
    return known(part)
