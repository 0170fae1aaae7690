"""What a model's output and the labels mean, as far as the rows seen so far tell.

Which value is the event, and which classes there are, hold for a whole table. So one interpreter
sees every batch, and refuses a value that contradicts an earlier one.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from demur.core import limits
from demur.core.arithmetic import Array, floats, like, widened
from demur.core.errors import DemurError
from demur.core.predictions import Categories, Kind, Predictions, log_sum_exp
from demur.core.reasons import MISREAD
from demur.tables import labels, proxy
from demur.tables.binding import Binding
from demur.tables.cells import Numbers
from demur.tables.census import Census
from demur.tables.columns import Columns, check_classes
from demur.tables.derived import is_of_class
from demur.tables.roles import CLASS_ROLES
from demur.tables.table import Batch
from demur.words import counted, listed, natural_order, quoted

# The distinct values of the label and of the prediction, where that is a hard decision.
DecisionValues: TypeAlias = dict[str, set[str]]
# What was met (such as "label" or "classes"), and its value.
Sighting: TypeAlias = tuple[str, Any]
_ROUNDED_SUM = 0.1


def has_bare_decisions(columns: Columns) -> bool:
    """Whether only the values can tell a yes-or-no decision from one among many classes."""
    return columns.output == "prediction" and "confidence" not in columns.roles


def survey_decisions(bindings: Sequence[Binding]) -> DecisionValues | None:
    """The values of a first pass over the rows, or None if they are no decisions."""
    found: DecisionValues = {}
    for binding in bindings:
        binding.table.hold(binding.positions)
        for batch in map(binding.selected, binding.batches()):
            for role in {"label", "prediction"} & set(binding.roles):
                names = binding.names(batch, binding.roles[role]).names
                if len(names) > limits.CLASSES or any(map(labels.is_fractional, names)):
                    return None
                keys = (labels.class_key(name) for name in names if not labels.is_missing(name))
                found.setdefault(role, set()).update(keys)
    return found


class Interpreter:
    """Settles the `kind` of prediction, and turns outputs and labels into numbers."""

    def __init__(self, columns: Columns, decisions: DecisionValues, *, population: bool) -> None:
        self._columns, self._output = columns, columns.output or "score"
        self._dtype = object if population else np.float64
        self._index: labels.ClassIndex | None = None
        self._census: Census | None = None
        self._class_numbers: dict[str, int] = {}
        has_many_classes = _are_many_classes(decisions)
        self.kind = self._kind(has_many_classes)
        self._outcomes = {
            role: labels.Outcomes(
                role,
                _positive_for(role, columns.positive, decisions),
                against_rest=has_many_classes or is_of_class(columns.roles.get("score", "")),
                probabilities=population and role == "label",
            )
            for role in ("label", "prediction")
        }
        against_rest = has_many_classes or self._output in CLASS_ROLES
        self._outcomes["proxy"] = labels.Outcomes(
            "proxy", columns.positive, against_rest=against_rest, probabilities=False
        )
        self._proxy_agrees: set[bool] = set()
        self._baseline_sums_to_one: set[bool] = set()

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that have a column each, in their fixed order."""
        return tuple(self._index.classes) if self._index else ()

    @property
    def outcome_names(self) -> tuple[str, str]:
        """The negative and the positive class of a binary label."""
        event = self._index.find(self._columns.positive or "") if self._index else None
        if self._index is None or event is None:
            return self._outcomes["label"].names
        classes = self._index.classes
        return classes[1 - event] if len(classes) == 2 else f"not {classes[event]}", classes[event]

    @property
    def labelled_classes(self) -> Mapping[str, int]:
        """The rows of each class that has been met as a label."""
        return {} if self._census is None else self._census.counts.inside

    @property
    def label_keys(self) -> Collection[str]:
        """The keys of a binary label's values so far."""
        return self._outcomes["label"].seen.keys()

    def misreadings(self) -> Iterator[str]:
        """A doubt, if numbered top labels are counted from another start than the labels."""
        names = list(self._class_numbers)
        if self.kind.is_binary or not all(
            name.isascii() and name.isdigit() and len(name) < 9 for name in names
        ):
            return
        true, given = (
            {int(names[int(n)]) for n in self._outcomes[r].seen} for r in ("label", "prediction")
        )
        if len(true) > 1 and true in ({n + 1 for n in given}, {n - 1 for n in given}):
            yield (
                f"{MISREAD}--label runs from {min(true)} to {max(true)}, and --prediction from "
                f"{min(given)} to {max(given)}. If they are the same classes, number them alike."
            )

    def doubts(self) -> Iterator[str]:
        """What the values met so far give reason to check."""
        label, prediction = self._outcomes["label"], self._outcomes["prediction"]
        if self._census is not None:
            yield from self._census.notes(self._columns.positive)
        if self.kind.is_binary:
            yield from (*label.notes(), *prediction.notes(), *self._outcomes["proxy"].notes())
        elif label.seen and not label.seen.keys() & prediction.seen:
            yield "No prediction is ever a label. Check that both use the same names."
        if self._proxy_agrees == {False}:
            yield "The --proxy is never the model's top label. Check that both use the same names."
        if self.kind is Kind.DECISION and prediction.positive != label.positive:
            digits, words = (label, prediction) if label.positive is None else (prediction, label)
            if digits.seen and words.seen:
                yield (
                    f"The labels and predictions are spelled differently, so {digits.names[1]} is "
                    f"taken as {quoted(words.names[1])}. If it is the other class, recode one."
                )

    def check_labels(self) -> None:
        """Refuses, once all are read, labels or a baseline that do not match the classes."""
        if self._census is not None:
            self._census.check()
        true, given = (self._outcomes[role].seen.keys() for role in ("label", "prediction"))
        if not self.kind.is_binary and min(len(true), len(given)) > 1 and not true & given:
            names = list(self._class_numbers)
            ours, theirs = (listed(sorted(names[int(n)] for n in own)) for own in (true, given))
            raise DemurError(
                f"No prediction is ever a label: the labels are {ours}, and the predictions "
                f"{theirs}. Give both the same names."
            )
        if self._baseline_sums_to_one == {True}:
            raise DemurError(
                "Each row of --baseline adds up to 1, so it holds probabilities, and beside "
                "--logits it would be read as logits. Give their logarithms, or give both models' "
                "probabilities, the candidate's as --probs."
            )

    def limitations(self) -> Iterator[str]:
        """What cannot be judged from this kind of prediction."""
        if self.kind is Kind.CLASS_DECISION:
            yield (
                f"The decisions have {len(self._class_numbers):,} classes, so only accuracy "
                "applies. --positive CLASS audits one class against the rest."
            )

    def sightings(self) -> Iterator[Sighting]:
        """The distinct values met so far, for the interpreter of a larger whole to `meet`."""
        keys = list(self._class_numbers)
        for role, outcomes in self._outcomes.items():
            for key, text in outcomes.seen.items():
                yield role, text if self.kind.is_binary else keys[int(key)]
        yield from (("agrees", agrees) for agrees in self._proxy_agrees)
        if self._index is not None:
            yield "classes", self.classes
        if self._census is not None:
            yield "counts", self._census.counts

    def meet(self, sighting: Sighting, binding: Binding, place: str) -> None:
        """Takes in a value that another interpreter met at that place, or refuses it."""
        what, value = sighting
        if what == "classes":
            self._index = self._index or labels.ClassIndex(list(value))
            if set(value) != set(self._index.classes):
                raise self._index.mismatch(value, place)
        elif what == "agrees":
            self._proxy_agrees.add(value)
        elif what == "counts":
            self._label_census().counts.add(value)
        elif not self.kind.is_binary:
            number = self._class_numbers.setdefault(value, len(self._class_numbers))
            self._outcomes[what].seen[str(number)] = ""
        else:
            try:
                self._outcomes[what].meaning(value)
            except ValueError as error:
                column = quoted(binding.table.names[binding.roles[what]])
                raise DemurError(f"In {place}, column {column}: {error}") from None

    def read(self, batch: Batch, binding: Binding) -> dict[str, Numbers]:
        """The model's output and the label, by role."""
        output, has_label = self._output, "label" in binding.roles
        if self.kind in (Kind.TOP_LABEL, Kind.CLASS_DECISION):
            return self._read_top_labels(batch, binding)
        if output in CLASS_ROLES:
            parts = {output: self._read_classes(batch, binding)}
            if has_label and self._index:
                meaning = self._label_census().meaning
                parts["label"] = binding.meanings(batch, "label", meaning, np.intp)
            return parts
        if output == "prediction":
            parts = {output: self._read_outcomes(batch, binding, output)}
        else:
            parts = {output: binding.numbers(batch, output)}
        return parts | (
            {"label": self._read_outcomes(batch, binding, "label")} if has_label else {}
        )

    def read_proxy(self, batch: Batch, binding: Binding, output: Numbers) -> Numbers:
        """A proxy that may hold labels, as how likely the outcome is to be 1."""
        position = binding.roles["proxy"]
        column, index = batch.columns[position], self._index
        with binding.blamed(batch, position):
            if self.kind.is_binary:
                return proxy.of_event(column, self._outcomes["proxy"])
            if self.kind is not Kind.CLASSES:
                top = binding.names(batch, binding.roles["prediction"])
                found, agrees = proxy.of_top_label(column, top, None)
            elif index is None or not output.values.size:
                return Numbers(np.zeros(batch.size), None)
            else:
                top = Categories(output.values.argmax(axis=1), self.classes)
                found, agrees = proxy.of_top_label(column, top, index)
        self._proxy_agrees |= agrees
        return found

    def read_class_baseline(self, batch: Batch, binding: Binding) -> Numbers:
        """A second model's column for each class, in the order of the first's."""
        matrix = binding.class_matrix(batch, "baseline", is_logit=self._columns.is_logit)
        width, columns = matrix.values.shape[1], self._columns
        if not width or self._index is None:
            return Numbers(np.zeros((batch.size, len(self.classes))), np.ones(batch.size, bool))
        named = binding.class_columns.get("baseline") or binding.cell_classes.get("baseline")
        classes = list(
            named or columns.baseline_classes or columns.classes or map(str, range(width))
        )
        places = [self._index.find(name) for name in classes]
        if len(classes) != width or None in places or len(set(places)) != len(self.classes):
            raise DemurError(
                f"--baseline has {counted(width, 'column')}, for the classes {listed(classes)}, "
                f"but the candidate's classes are {listed(self.classes)}. Give both the same ones: "
                "by a pattern, or for a matrix or lists in the order of --classes."
            )
        values = matrix.values.take(np.argsort(np.array(places)), axis=1)
        rows = floats(values if matrix.missing is None else values[~matrix.missing])
        if columns.is_logit and len(rows):
            are_shares = rows.min() >= 0 and abs(rows.sum(axis=1) - 1).max() < _ROUNDED_SUM
            self._baseline_sums_to_one.add(bool(are_shares))
        return replace(matrix, values=widened(values))

    def _label_census(self) -> Census:
        assert self._index is not None
        self._census = self._census or Census(self._index)
        return self._census

    def _read_outcomes(self, batch: Batch, binding: Binding, role: str) -> Numbers:
        return binding.meanings(batch, role, self._outcomes[role].meaning, self._dtype)

    def _read_top_labels(self, batch: Batch, binding: Binding) -> dict[str, Numbers]:
        """A top label and its confidence. The label becomes whether the prediction is right."""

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
        matrix = binding.class_matrix(batch, self._output, is_logit=self._columns.is_logit)
        width = matrix.values.shape[1]
        if not width:
            return matrix
        named = binding.class_columns.get(self._output) or binding.cell_classes.get(self._output)
        classes = list(named or self._columns.classes or map(str, range(width)))
        is_bare = self._columns.roles[self._output] == "*" and classes == [*map(str, range(width))]
        if is_bare and self._columns.classes and set(self._columns.classes) != set(classes):
            classes = list(self._columns.classes)
        if self._columns.classes and set(self._columns.classes) != set(classes):
            raise DemurError(
                f"The pattern already names the classes ({listed(classes)}), and they differ "
                f"from the {listed(self._columns.classes)} expected. Rename the columns; --classes "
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

    def as_asked(self, predictions: Predictions) -> Predictions:
        """The rows as the `kind` of prediction that is asked for, where they came as another.

        Their labels are counted here, so each row passes through once.
        """
        if self._output == "selected":
            return _as_decisions(predictions)
        if self._census is not None and predictions.label is not None:
            predictions = self._census.counted(predictions)
        return predictions if predictions.kind is self.kind else self._one_against_rest(predictions)

    def named(self, label: Array) -> Categories | None:
        """Labels as `read` gives them, by class or as '0' and '1'. Any other has the name ''."""
        if self.kind in (Kind.TOP_LABEL, Kind.CLASS_DECISION):
            return None
        names = self.classes if self.kind is Kind.CLASSES else ("0", "1")
        if self._index and self.kind.is_binary:
            event = self._index.find(self._columns.positive or "")
            label = np.where(np.isnan(label), np.nan, label == event)
        codes = np.where((label >= 0) & (label < len(names)), np.rint(label), len(names))
        return Categories(codes.astype(np.intp), (*names, ""))

    def _one_against_rest(self, predictions: Predictions) -> Predictions:
        """The --positive class as the event. Its log-odds are z − ln Σ exp(the other logits)."""
        positive = self._columns.positive or ""
        index = self._index.find(positive) if self._index else None
        if index is None:
            raise DemurError(
                f"--positive {quoted(positive)} is not one of the classes, which are "
                f"{listed(predictions.classes)}."
            )

        def of_event(matrix: Array) -> Array:
            if not predictions.is_logit:
                return matrix[:, index]
            return floats(matrix[:, index] - log_sum_exp(np.delete(matrix, index, axis=1)))

        values = of_event(predictions.values)
        if predictions.baseline is not None:
            predictions = replace(predictions, baseline=of_event(predictions.baseline))
        label = predictions.label
        if label is not None:
            label = like(label == index, np.empty(0, dtype=self._dtype))
        return replace(predictions, kind=self.kind, given=values, label=label, classes=())

    def _kind(self, has_many_classes: bool) -> Kind:
        has_positive = self._columns.positive is not None
        if "confidence" in self._columns.roles:
            return Kind.TOP_LABEL
        if self._output == "prediction":
            # Rows that have a key but no label are being picked for one.
            has_label = "label" in self._columns.roles or self._columns.key is not None
            if has_many_classes and not has_positive and not has_label:
                raise DemurError(
                    "--prediction has more than two values and there is no --label. Name the "
                    "value that counts as selected with --positive."
                )
            return Kind.CLASS_DECISION if has_many_classes and not has_positive else Kind.DECISION
        if self._output == "selected":
            return Kind.DECISION
        if self._output in CLASS_ROLES and not has_positive:
            return Kind.CLASSES
        return Kind.RATING if self._output == "rating" else Kind.PROBABILITY


def _as_decisions(rows: Predictions) -> Predictions:
    """Each row of so many selected out of a count, as a counted no and a counted yes."""
    count = np.concatenate([rows.counts - rows.values, rows.values])
    both = rows.take(np.tile(np.arange(len(rows)), 2))
    decision = like(np.repeat([0, 1], len(rows)), count)
    return replace(both, given=decision, count=count, precision="float64").take(
        np.flatnonzero(count)
    )


@lru_cache(maxsize=2)
def _natural_places(classes: tuple[str, ...]) -> list[int]:
    return sorted(range(len(classes)), key=lambda column: natural_order(classes[column]))


def _are_many_classes(values: DecisionValues) -> bool:
    """Whether there are over two classes. One odd value beside a usual pair is only a slip."""
    sizes = sorted(map(len, values.values()))
    if not sizes or sizes[-1] < 3:
        return False
    return sizes[-1] > 3 or not any(map(labels.is_usual_pair, values.values()))


def _positive_for(role: str, positive: str | None, values: DecisionValues) -> str | None:
    """A role's event. --positive may be in one column's words while the other holds 0 and 1."""
    if positive is None or role not in values or labels.class_key(positive) in values[role]:
        return positive
    is_word = not labels.is_usual_pair([labels.class_key(positive)]) and not positive.isdigit()
    in_other = any(labels.class_key(positive) in found for found in values.values())
    return None if is_word and in_other and labels.is_usual_pair(values[role]) else positive
