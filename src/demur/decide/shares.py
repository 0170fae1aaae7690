"""What each row adds to a rule's figures. A rule gives these, and the review sums them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from demur.core.arithmetic import Array, floats
from demur.core.predictions import Kind, Predictions


@dataclass(frozen=True)
class Share:
    """A figure as Σ `value` / Σ `among`, with an entry for each row.

    It is a rate, unless it has a `most`: it is then the mean of values from 0 to that.
    """

    value: Array
    among: Array | float = 1.0
    most: float | None = None


Shares: TypeAlias = dict[str, Share]


@dataclass(frozen=True)
class Trial:
    """Rows to judge a rule on, `before` and `after` the calibrator.

    With several classes, `top` has each row's most probable class at each of those stages.
    """

    before: Predictions
    after: Predictions
    top: Mapping[str, Array]
    random: np.random.Generator

    @property
    def label(self) -> Array:
        return self.before.outcome.astype(np.intp)

    @property
    def is_binary(self) -> bool:
        return self.before.kind.is_binary

    def old_choice(self, threshold: float = 0.5) -> Array:
        """The class that each row would get from the model alone."""
        if self.before.kind is Kind.TOP_LABEL:
            return np.ones(len(self.before))
        return self.top["before"] if self.top else floats(floats(self.before.score) >= threshold)

    def accuracy(self, choice: Array) -> Shares:
        """The `accuracy` of these choices."""
        return {"accuracy": Share(1 - self._difference(choice, self.label))}

    def changed(self, choice: Array, threshold: float = 0.5) -> Shares:
        """How many of these choices have `changed` from the model's. A rating makes none, and a
        top label stands."""
        if self.before.kind in (Kind.RATING, Kind.TOP_LABEL):
            return {}
        return {"changed": Share(self._difference(choice, self.old_choice(threshold)))}

    def selection(self, selected: Array) -> Shares:
        """The `selection_rate`, `tpr` and `fpr` of a yes or no. Several classes have none."""
        if not self.is_binary:
            return {}
        label = self.label
        return {
            "selection_rate": Share(selected),
            "tpr": Share(selected * label, label),
            "fpr": Share(selected * (1 - label), 1 - label),
        }

    def _difference(self, choice: Array, other: Array) -> Array:
        """For a yes or no, a choice may be the chance of a yes."""
        return floats(choice != other if self.top else abs(choice - other))
