"""Labels outside the model's classes: errors of the model, unless they are a slip in the names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from demur.core import limits
from demur.core.arithmetic import floats
from demur.core.errors import DemurError
from demur.core.predictions import OUTSIDE, Predictions
from demur.tables.labels import ClassIndex, class_key, is_fractional, is_missing
from demur.words import counted, listed, natural_order, quoted

_SEPARATORS = re.compile(r"(?<=[^\W\d])[\s_.-]+(?=\w)|(?<=\d)[\s_.-]+(?=[^\W\d])")
_NUMBERED = re.compile(r"(?:label|class)?0*(\d+)")
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_FEWEST_TO_PAIR = 5
_FEWEST_MATCHING = 0.1
_IF_OUTSIDE = (
    "If the model really lacks such a class, give it a column of probability 0 (a logit of -inf), "
    "so that its rows count as errors."
)


@dataclass(eq=False)
class LabelCounts:
    """The rows of each class, and of each other label by the model's top class.

    Two parts of a table with equal counts are not equal, so that neither is lost in a set.
    """

    inside: Counter[str] = field(default_factory=Counter)
    outside: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, other: "LabelCounts") -> None:
        self.inside.update(other.inside)
        self.outside.update(other.outside)


class Census:
    """Reads the labels of rows with a column for each class, and counts them."""

    def __init__(self, index: ClassIndex) -> None:
        self._index, self.counts = index, LabelCounts()
        self._codes: dict[str, int] = {}
        self._by_letters: dict[str, str] = {}

    def meaning(self, text: str) -> int | None:
        """A class's index. Each other label has a negative code, until its rows are `counted`."""
        index = self._index.find(text)
        if index is not None or is_missing(text):
            return index
        if text not in self._codes:
            self._check_name(text)
            self._codes[text] = -1 - len(self._codes)
        return self._codes[text]

    def counted(self, rows: Predictions) -> Predictions:
        """Counts these rows, and gives them back with every other label as `OUTSIDE`."""
        label, classes, names = rows.outcome, self._index.classes, list(self._codes)
        count = None if rows.count is None else floats(rows.count)
        sizes = np.bincount(label + len(names), count, len(names) + len(classes))[len(names) :]
        self.counts.inside.update(
            {c: round(n) for c, n in zip(classes, sizes.tolist(), strict=True) if n}
        )
        if not names:
            return rows
        at = np.flatnonzero(label < 0)
        (top,) = rows.matrix[at].per_row(lambda block: [block.argmax(axis=1)])
        pairs, pair = np.unique((-1 - label[at]) * len(classes) + top, return_inverse=True)
        sizes = np.bincount(pair, None if count is None else count[at])
        for code, size in zip(pairs.tolist(), sizes.tolist(), strict=True):
            name, choice = divmod(code, len(classes))
            self.counts.outside[names[name], classes[choice]] += round(size)
        return replace(rows, label=np.maximum(label, OUTSIDE))

    def notes(self, positive: str | None) -> Iterator[str]:
        if not (outside := self._outside()):
            return
        size, total = outside.total(), outside.total() + self.counts.inside.total()
        effect = "as an error of the model, which gave it probability 0"
        yield (
            f"In {size:,} of {counted(total, 'row')} the label is outside the model's classes: "
            f"{listed(outside)}. Each counts {effect if positive is None else 'as a negative'}."
        )
        if unmet := self._unmet():
            yield f"No label is {listed(unmet)}. If one of those others means it, rename that one."

    def check(self) -> None:
        """Refuses labels that plainly are other names for the classes."""
        if not (outside := self._outside()):
            return
        classes, unmet = self._index.classes, self._unmet()
        if step := self._shift(unmet):
            raise DemurError(
                f"The labels seem to be the classes shifted by one: the classes run from "
                f"{classes[0]} to {classes[-1]}, no label is {classes[0 if step > 0 else -1]}, and "
                f"some are {int(classes[-1 if step > 0 else 0]) + step}. "
                f"{'Subtract 1 from' if step > 0 else 'Add 1 to'} the labels, or name the columns "
                f"as the labels are (for a matrix or lists, with --classes). {_IF_OUTSIDE}"
            )
        matching = self.counts.inside.total()
        share = matching / (matching + outside.total())
        if share < _FEWEST_MATCHING or (share <= 0.5 and 2 * len(unmet) >= len(classes)):
            raise DemurError(
                f"{'Few labels are' if matching else 'No label is'} among the classes: "
                f"{counted(outside.total(), 'row')} with {listed(outside)}, where the classes are "
                f"{listed(classes)}. Check --label, and name the columns as the labels are (for a "
                f"matrix or lists, with --classes in the columns' order). {_IF_OUTSIDE}"
            )
        for name, usual in self._usual_choices().items():
            if usual in unmet and outside[name] >= _FEWEST_TO_PAIR:
                raise DemurError(
                    f"The label {quoted(name)} has no column, and no label is {quoted(usual)}, "
                    "which the model answers for most of its rows. If they are one class, give "
                    f"them one name. {_IF_OUTSIDE}"
                )

    def _check_name(self, text: str) -> None:
        """Refuses a label that cannot be a class of its own."""
        classes = self._index.classes
        self._by_letters = self._by_letters or {_letters(name): name for name in classes}
        if (near := self._by_letters.get(_letters(text))) is not None:
            raise ValueError(
                f"the label {quoted(text)} has no column, but the class {quoted(near)} is spelled "
                "almost the same. Spell each class one way, in the labels and the columns."
            )
        if is_fractional(text) or len(self._codes) >= limits.CLASSES:
            raise ValueError(
                f"the label {quoted(text)} has no column, and looks like a measurement or an id. "
                f"The classes are {listed(classes)}. Check --label."
            )

    def _outside(self) -> Counter[str]:
        """The rows of each label that is no class, the commonest first."""
        sizes: Counter[str] = Counter()
        for (name, _), size in self.counts.outside.items():
            sizes[name] += size
        order = sorted(sizes, key=lambda name: (-sizes[name], natural_order(name)))
        return Counter({name: sizes[name] for name in order})

    def _unmet(self) -> list[str]:
        return [name for name in self._index.classes if name not in self.counts.inside]

    def _usual_choices(self) -> dict[str, str]:
        """For each label that is no class, the top class of over half of its rows, if any is."""
        sizes, pairs = self._outside(), sorted(self.counts.outside.items())
        return {name: choice for (name, choice), size in pairs if 2 * size > sizes[name]}

    def _shift(self, unmet: list[str]) -> int:
        """1 or −1 if the labels seem to be the classes' numbers plus that, and otherwise 0.

        One end of the classes is then never a label, and a label lies just past the other. In a
        small sample that can be chance, so the model must then take that label for its neighbour.
        """
        classes, usual = self._index.classes, self._usual_choices()
        if not all(map(_WHOLE.fullmatch, classes)):
            return 0
        for step, lost, last in ((1, classes[0], classes[-1]), (-1, classes[-1], classes[0])):
            for name in self._outside():
                is_past = class_key(name) == str(int(last) + step) and lost in unmet
                if is_past and (len(unmet) == 1 or usual.get(name) == last):
                    return step
        return 0


def _letters(name: str) -> str:
    """What `credit card` and `Credit_Card` share, or `café` and `cafe`, or `LABEL_02` and 2."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", class_key(name)))
    joined = _SEPARATORS.sub("", plain)
    numbered = _NUMBERED.fullmatch(joined)
    return joined if numbered is None else numbered[1]
