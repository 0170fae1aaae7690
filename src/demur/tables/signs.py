"""Signs that a table is not what its flags say. They are counts, so those of parts add up."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.predictions import Kind, Predictions
from demur.core.reasons import MISREAD
from demur.tables.columns import Columns
from demur.tables.formats.header import name_key
from demur.words import counted, listed, quoted

# A matrix is costly to search, so only so many of each batch's rows are, evenly spaced.
_SAMPLED, _SAMPLED_CELLS = 2000, 2**18
_FEWEST, _FEWEST_A_CLASS, _MOST_MATCHED = 30, 5, 2000
_TOP_LABELS = ("label", "prediction", "prediction_label", "pred", "predict", "predicted")
_HELPERS = ("margin", "max", "min", "sum", "mean", "std", "diff", "entropy", "top", "confidence")


@dataclass(eq=False)
class Signs:
    """`counts` has rows by what they showed, and `pairs` some rows by label and top class.
    `negatives` has the top labels that were taken for the negative class."""

    counts: Counter[str] = field(default_factory=Counter)
    negatives: Counter[str] = field(default_factory=Counter)
    pairs: Counter[tuple[int, int]] = field(default_factory=Counter)

    def add(self, other: "Signs") -> None:
        self.counts.update(other.counts)
        self.negatives.update(other.negatives)
        self.pairs.update(other.pairs)

    def note(self, rows: Predictions) -> None:
        """Takes in rows as they were read."""
        if rows.kind is Kind.CLASSES:
            most = max(min(_SAMPLED, _SAMPLED_CELLS // len(rows.classes)), 1)
            rows = rows.take(np.arange(0, len(rows), -(-len(rows) // most)))
        elif rows.kind is not Kind.PROBABILITY or self.counts["ordinary"]:
            return
        values, counts = floats(rows.values), self.counts
        counts["rows"] += len(rows)
        counts["ordinary"] += bool(values.min() < (0 if rows.is_logit else 0.5) or values.max() > 1)
        if rows.kind is Kind.CLASSES:
            counts["unsummed"] += bool(abs(values.sum(axis=1) - 1).max() > 0.05)
            if rows.label is not None:
                self.pairs.update(
                    zip(rows.outcome.tolist(), values.argmax(1).tolist(), strict=True)
                )

    def doubts(
        self, columns: Columns, names: Sequence[str], classes: Sequence[str], met: Mapping[str, int]
    ) -> Iterator[str]:
        """What to say of a table with these column `names`. Labels `met` only some classes."""
        label = name_key(columns.roles.get("label", ""))
        is_by_label = any(name_key(each.column) == label for each in columns.where)
        found = [*self._of_scale(columns), *self._of_confidence(columns, names)]
        if self.pairs:
            unmet = [] if is_by_label else list(self._of_helpers(columns, classes, met))
            found += unmet or self._of_matching(classes)
        return (MISREAD + text for text in found)

    def _of_scale(self, columns: Columns) -> Iterator[str]:
        is_summed = columns.output == "logits" and not self.counts["unsummed"]
        fewest = _FEWEST_A_CLASS if is_summed else _FEWEST
        if columns.is_logit and not self.counts["ordinary"] and self.counts["rows"] >= fewest:
            flag = "--probs" if columns.output == "logits" else "--score"
            yield (
                f"every value of --{columns.output} is from 0 to 1"
                f"{', and each row adds up to 1' * is_summed}, as probabilities do. If they are, "
                f"give them as {flag}."
            )

    def _of_confidence(self, columns: Columns, names: Sequence[str]) -> Iterator[str]:
        if columns.output != "score" or self.counts["ordinary"] or self.counts["rows"] < _FEWEST:
            return
        used = {name_key(name) for name in columns.roles.values()}
        top = next((n for n in names if name_key(n) in set(_TOP_LABELS) - used), None)
        score = columns.roles["score"]
        is_named = "conf" in score.lower() or score.endswith(".score")
        is_cut = any(
            name_key(each.column) in {name_key(score), name_key(top or "")}
            for each in columns.where
        )
        if (top or is_named) and not is_cut and " (if " not in score:
            yield (
                "no score is under 0.5, so it looks like the confidence in a top label, not the "
                f"event's probability. If so, give --prediction {quoted(top) if top else 'COL'} "
                f"--confidence {quoted(columns.roles['score'])}, and --positive for the event."
            )

    def _of_helpers(
        self, columns: Columns, classes: Sequence[str], met: Mapping[str, int]
    ) -> Iterator[str]:
        """Columns that are never a label, though often the largest or named like a summary."""
        tops, given = Counter[int](), columns.roles[str(columns.output)]
        for (_, top), rows in self.pairs.items():
            tops[top] += rows
        often = max(_FEWEST / 3, self.pairs.total() / 10)
        odd = [
            given.replace("*", name)
            for at, name in enumerate(classes)
            if "*" in given and name not in met and (tops[at] >= often or name.lower() in _HELPERS)
        ]
        if odd and len(met) > 1:
            yield (
                f"{listed(odd)} is read as a class, but is never a label. If it is no class, give "
                f"--{columns.output} once for each column that is."
            )

    def _of_matching(self, classes: Sequence[str]) -> Iterator[str]:
        """Classes that would be right far more often under each other's names."""
        pairs = {pair: rows for pair, rows in self.pairs.items() if pair[0] >= 0}
        beaten = {(y, t) for (y, t), n in pairs.items() if n > 2 * pairs.get((y, y), 0) + 1}
        involved = sorted({at for pair in beaten for at in pair})
        if not 2 <= len(involved) <= _MOST_MATCHED:
            return
        from scipy.optimize import linear_sum_assignment

        place = {at: n for n, at in enumerate(involved)}
        table, sizes = np.zeros((len(place), len(place))), np.zeros(len(place))
        for (label, top), rows in pairs.items():
            if label in place:
                sizes[place[label]] += rows
                if top in place:
                    table[place[label], place[top]] = rows
        best: Array = linear_sum_assignment(table, maximize=True)[1]
        moved = np.flatnonzero(best != np.arange(len(best)))
        total, then, now = sizes[moved].sum(), table[moved, best[moved]].sum(), table[moved, moved]
        if total < max(_FEWEST, _FEWEST_A_CLASS * len(moved)):
            return
        # Always giving the commonest of these labels would be no discovery.
        if then > max(total / 2, 2 * now.sum(), sizes[moved].max() + total / 10):
            first = max(moved.tolist(), key=lambda at: table[at, best[at]])
            true, given = (quoted(classes[involved[at]]) for at in (first, best[first]))
            yield (
                f"for {counted(len(moved), 'class', 'classes')}, another matching of columns to "
                f"labels fits far better: the label {true} mostly gets the column of {given}. "
                "Rename the columns, or name each in turn and give --classes in that order."
            )
