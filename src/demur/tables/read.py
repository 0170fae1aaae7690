"""The one reader: any tables in, validated predictions out, and every row accounted for."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from demur.core import limits
from demur.core.arithmetic import Array, like
from demur.core.errors import DemurError
from demur.core.matrix import Matrix
from demur.core.predictions import Kind, Predictions, log_sum_exp
from demur.core.tally import Rows
from demur.tables import labels
from demur.tables.binding import Binding
from demur.tables.cells import CellError, Numbers
from demur.tables.columns import CLASS_ROLES, Columns, check_classes, with_usual_names
from demur.tables.table import Batch, Table
from demur.words import counted, listed, natural_order, quoted

FILTERED = "filtered out by --where"
WEIGHTLESS = "weight or count of 0"

OnProgress = Callable[[int, float | None], None]


@dataclass(frozen=True)
class Converted:
    """The usable rows of a batch. `used` marks them in the batch, and is None if all are."""

    predictions: Predictions
    used: Array | None


class Reader:
    """Iterate over it once for the predictions; `rows` and `notes` are complete after that."""

    def __init__(
        self,
        tables: Sequence[Table],
        columns: Columns,
        *,
        population: bool = False,
        strict: bool = False,
        decimal: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.columns, self._notes = with_usual_names(columns, tables[0])
        self.bindings = [Binding(table, self.columns, decimal, population) for table in tables]
        self.rows = Rows()
        self._population, self._strict, self._on_progress = population, strict, on_progress
        self._output = self.columns.output or "score"
        self._dtype = object if population else np.float64
        self._index: labels.ClassIndex | None = None
        self._class_numbers: dict[str, int] = {}
        values = (self._decision_values() if self._output == "prediction" else None) or {}
        has_many_classes = _are_many_classes(values)
        self.kind = self._kind(has_many_classes)
        self._outcomes = {
            role: labels.Outcomes(
                role,
                _positive_for(role, self.columns.positive, values),
                against_rest=has_many_classes,
                probabilities=population and role == "label",
            )
            for role in ("label", "prediction")
        }

    @property
    def notes(self) -> tuple[str, ...]:
        of_tables = (note for binding in self.bindings for note in binding.table.notes)
        return (*of_tables, *self._notes)

    @property
    def outcome_names(self) -> tuple[str, str]:
        """The negative and the positive class of a binary label."""
        event = self._index.find(self.columns.positive or "") if self._index else None
        if self._index is None or event is None:
            return self._outcomes["label"].names
        classes = self._index.classes
        return classes[1 - event] if len(classes) == 2 else f"not {classes[event]}", classes[event]

    @property
    def class_columns(self) -> tuple[str, ...]:
        """The classes that have a column each, in the order of a matrix's columns."""
        return self.columns.classes or (tuple(self._index.classes) if self._index else ())

    def __iter__(self) -> Iterator[Predictions]:
        yield from (converted.predictions for _, _, converted in self.converted() if converted)
        if not self.rows.used:
            raise DemurError(self._why_no_rows())

    def converted(
        self, *, whole: bool = False
    ) -> Iterator[tuple[Binding, Batch, Converted | None]]:
        """Each batch with its usable rows, if it has any. `whole` batches have every column."""
        for done, binding in enumerate(self.bindings):
            for unfiltered in binding.batches(whole=whole):
                batch = self._selected(unfiltered, binding)
                if batch.size:
                    yield binding, batch, self._convert(batch, binding)
                if self._on_progress is not None:
                    share = batch.progress and (done + batch.progress) / len(self.bindings)
                    self._on_progress(self.rows.read, share)
        self._add_notes()

    def _selected(self, batch: Batch, binding: Binding) -> Batch:
        """The rows that `--where` keeps. The others are counted, and never validated."""
        keep = binding.matching(batch)
        if keep is None or keep.all():
            return batch
        self.rows += Rows(0, {FILTERED: batch.size - int(keep.sum())})
        return batch.filtered(keep)

    def _convert(self, batch: Batch, binding: Binding) -> Converted | None:
        parts = self._read_output_and_label(batch, binding)
        parts |= {r: binding.numbers(batch, r) for r in ("weight", "count") if r in binding.roles}
        if "baseline" in binding.roles:
            parts["baseline"] = binding.numbers(batch, self._output, binding.roles["baseline"])
        ids = binding.names(batch, binding.roles["id"]) if "id" in binding.roles else None
        if ids is not None and "" in ids.names:
            parts["id"] = Numbers(ids.codes, ids.codes == ids.names.index(""))
        used = self._account(parts, batch, binding)
        if used is not None and not used.any():
            return None
        values = {role: part.values for role, part in parts.items()}
        output = parts["confidence" if "confidence" in parts else self._output]
        is_float_matrix = output.values.ndim == 2 and not self._population
        predictions = Predictions(
            kind=Kind.CLASSES if output.values.ndim == 2 else self.kind,
            given=Matrix.of(output.values) if is_float_matrix else output.values,
            label=values.get("label"),
            is_logit=self._output in ("logit", "logits"),
            weight=values.get("weight"),
            count=values.get("count"),
            groups={name: binding.names(batch, at) for name, at in binding.by.items()},
            classes=tuple(self._index.classes) if self._index else (),
            precision="float64" if self._output in ("logit", "logits") else output.precision,
            ids=ids,
            features={name: binding.feature(batch, at) for name, at in binding.features.items()},
            baseline=values.get("baseline"),
        )
        predictions = predictions if used is None else predictions.take(used)
        if predictions.kind is not self.kind:
            predictions = self._one_against_rest(predictions)
        return Converted(predictions, used)

    def _kind(self, has_many_classes: bool) -> Kind:
        has_positive = self.columns.positive is not None
        if "confidence" in self.columns.roles:
            if has_positive:
                raise DemurError(
                    "--confidence gives only the top label's probability, so it cannot audit one "
                    "class. Drop --positive, or drop --confidence to audit the decisions."
                )
            return Kind.TOP_LABEL
        if self._output == "prediction":
            if has_many_classes and not has_positive and "label" not in self.columns.roles:
                raise DemurError(
                    "--prediction has more than two values and there is no --label. Name the "
                    "value that counts as selected with --positive."
                )
            return Kind.CLASS_DECISION if has_many_classes and not has_positive else Kind.DECISION
        if self._output in CLASS_ROLES and not has_positive:
            return Kind.CLASSES
        return Kind.RATING if self._output == "rating" else Kind.PROBABILITY

    def _decision_values(self) -> dict[str, set[str]] | None:
        """Looks through the decisions first, because their last row can change what all mean."""
        found: dict[str, set[str]] = {}
        for binding in self.bindings if "confidence" not in self.columns.roles else ():
            binding.table.hold(binding.positions)
            for batch in binding.batches():
                keep = binding.matching(batch)
                kept = batch if keep is None else batch.filtered(keep)
                for role in {"label", "prediction"} & set(binding.roles):
                    names = binding.names(kept, binding.roles[role]).names
                    if len(names) > limits.CLASSES or any(map(labels.is_fractional, names)):
                        return None
                    keys = (labels.class_key(name) for name in names if not labels.is_missing(name))
                    found.setdefault(role, set()).update(keys)
        return found

    def _read_output_and_label(self, batch: Batch, binding: Binding) -> dict[str, Numbers]:
        output, has_label = self._output, "label" in binding.roles
        if self.kind in (Kind.TOP_LABEL, Kind.CLASS_DECISION):
            return self._read_top_labels(batch, binding)
        if output in CLASS_ROLES:
            parts = {output: self._read_classes(batch, binding)}
            if has_label and self._index:
                parts["label"] = binding.meanings(batch, "label", self._index.meaning, np.intp)
            return parts
        if output == "prediction":
            parts = {output: self._read_outcomes(batch, binding, output)}
        else:
            parts = {output: binding.numbers(batch, output)}
        return parts | (
            {"label": self._read_outcomes(batch, binding, "label")} if has_label else {}
        )

    def _read_outcomes(self, batch: Batch, binding: Binding, role: str) -> Numbers:
        return binding.meanings(batch, role, self._outcomes[role].meaning, self._dtype)

    def _read_top_labels(self, batch: Batch, binding: Binding) -> dict[str, Numbers]:
        """The label becomes whether the prediction is right."""

        def number(text: str) -> int | None:
            if labels.is_missing(text):
                return None
            return self._class_numbers.setdefault(labels.class_key(text), len(self._class_numbers))

        predicted = binding.meanings(batch, "prediction", number, np.intp)
        certain = np.full(batch.size, Fraction(1), dtype=self._dtype)
        parts = {"prediction": replace(predicted, values=certain)}
        if self.kind is Kind.TOP_LABEL:
            parts["confidence"] = binding.numbers(batch, "confidence")
        if "label" in binding.roles:
            true = binding.meanings(batch, "label", number, np.intp)
            parts["label"] = replace(true, values=like(true.values == predicted.values, certain))
            for role, part in (("label", true), ("prediction", predicted)):
                present = part.values if part.missing is None else part.values[~part.missing]
                self._outcomes[role].seen.update(dict.fromkeys(map(str, np.unique(present)), ""))
        return parts

    def _read_classes(self, batch: Batch, binding: Binding) -> Numbers:
        matrix = binding.matrix(batch, self._output)
        width = matrix.values.shape[1]
        if not width:
            return matrix
        classes = list(binding.class_columns or self.columns.classes or map(str, range(width)))
        if self.columns.classes and set(self.columns.classes) != set(classes):
            raise DemurError(
                f"The pattern already names the classes ({listed(classes)}), and they differ "
                f"from the {listed(self.columns.classes)} expected. Rename the columns; --classes "
                "is for a matrix or a column of lists."
            )
        if len(classes) != width or width < 2:
            raise DemurError(
                f"--{self._output} has {counted(width, 'column')}, for "
                f"{counted(len(classes), 'class', 'classes')}. It needs one column for each "
                "class, and at least two."
            )
        # A fixed order of classes keeps the columns' order from deciding a tie for top label.
        order = _natural_places(tuple(classes))
        ordered = [classes[column] for column in order]
        if self._index is None:
            check_classes(classes, self._output)
            self._index = labels.ClassIndex(ordered)
        if ordered != self._index.classes:
            raise self._index.mismatch(ordered, f"{binding.table.title}, {batch.place(0)}")
        if ordered == classes:
            return matrix
        return replace(matrix, values=matrix.values.take(order, axis=1))

    def _one_against_rest(self, predictions: Predictions) -> Predictions:
        positive = self.columns.positive or ""
        index = self._index.find(positive) if self._index else None
        if index is None:
            raise DemurError(
                f"--positive {quoted(positive)} is not one of the classes, which are "
                f"{listed(predictions.classes)}."
            )
        values = predictions.values[:, index]
        if predictions.is_logit:
            values = values - log_sum_exp(np.delete(predictions.values, index, axis=1))
        label = predictions.label
        if label is not None:
            label = like(label == index, np.empty(0, dtype=self._dtype))
        return replace(predictions, kind=self.kind, given=values, label=label, classes=())

    def _account(self, parts: dict[str, Numbers], batch: Batch, binding: Binding) -> Array | None:
        """Counts the rows, each under its first reason to be left out; marks the usable ones."""
        reasons = []
        for role in sorted(parts, key=lambda name: name != "label"):
            if (missing := parts[role].missing) is None:
                continue
            noun = (
                role
                if role in ("label", "prediction", "weight", "count", "id", "baseline")
                else "score"
            )
            reasons.append((f"missing {noun}", missing))
            if self._strict:
                with binding.blamed(batch, binding.roles.get(role)):
                    advice = "Fill it in, or drop --strict to leave such rows out."
                    raise CellError(int(missing.argmax()), f"the {noun} is missing. {advice}")
        reasons += [(WEIGHTLESS, parts[r].values == 0) for r in ("weight", "count") if r in parts]

        used: Array | None = None
        left_out: Counter[str] = Counter()
        for reason, applies in reasons:
            if applies.any():
                left_out[reason] += int((applies if used is None else applies & used).sum())
                used = ~applies if used is None else used & ~applies
        self.rows += Rows(batch.size - left_out.total(), left_out)
        return used

    def _add_notes(self) -> None:
        label, prediction = self._outcomes["label"], self._outcomes["prediction"]
        if not self.kind.is_binary and label.seen and not label.seen.keys() & prediction.seen:
            self._notes.append("No prediction is ever a label. Check that both use the same names.")
        if self.kind.is_binary:
            self._notes += [
                note for outcomes in self._outcomes.values() for note in outcomes.notes()
            ]
        if self.kind is Kind.DECISION and prediction.positive != label.positive:
            digits, words = (label, prediction) if label.positive is None else (prediction, label)
            if digits.seen and words.seen:
                self._notes.append(
                    f"The labels and predictions are spelled differently, so {digits.names[1]} is "
                    f"taken as {quoted(words.names[1])}. If it is the other class, recode one."
                )
        met = set().union(*(binding.conditions_met for binding in self.bindings))
        self._notes += [
            f"--where: no row has {quoted(condition.value)} in {quoted(condition.column)}."
            for condition in self.columns.where
            if condition not in met
        ]
        if self.kind is Kind.CLASS_DECISION:
            self._notes.append(
                f"The decisions have {len(self._class_numbers):,} classes, so only accuracy "
                "applies. --positive CLASS audits one class against the rest."
            )

    def _why_no_rows(self) -> str:
        title = self.bindings[0].table.title if len(self.bindings) == 1 else "the files"
        if not self.rows.read:
            return f"There are no rows in {title}, so there is nothing to work on."
        causes = "; ".join(f"{reason}: {n:,}" for reason, n in self.rows.left_out.items())
        return f"No row of {title} can be used ({causes}). Check the columns and flags named."


@lru_cache(maxsize=2)
def _natural_places(classes: tuple[str, ...]) -> list[int]:
    return sorted(range(len(classes)), key=lambda column: natural_order(classes[column]))


def _are_many_classes(values: dict[str, set[str]]) -> bool:
    """One odd value beside a usual pair is a slip, to be refused by its row."""
    sizes = sorted(map(len, values.values()))
    if not sizes or sizes[-1] < 3:
        return False
    return sizes[-1] > 3 or not any(map(labels.is_usual_pair, values.values()))


def _positive_for(role: str, positive: str | None, values: dict[str, set[str]]) -> str | None:
    """--positive may be in the words of one column while the other holds 0 and 1."""
    if positive is None or role not in values or labels.class_key(positive) in values[role]:
        return positive
    is_word = not labels.is_usual_pair([labels.class_key(positive)]) and not positive.isdigit()
    in_other = any(labels.class_key(positive) in found for found in values.values())
    return None if is_word and in_other and labels.is_usual_pair(values[role]) else positive
