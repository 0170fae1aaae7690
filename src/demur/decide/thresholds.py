"""The rule of the goals about recall and precision: clear, hand over or select, by the score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np

from demur import words
from demur.core import sql
from demur.core.arithmetic import Array, floats
from demur.core.estimate import Estimate
from demur.core.predictions import Categories
from demur.decide.per_group import ByGroup, Group, sql_by_group, title
from demur.decide.rule import Cases, Decided, InMonitor, Rule, decide_rows, remark_on_before
from demur.decide.shares import Share, Shares, Trial

ThresholdKind: TypeAlias = Literal[
    "min_recall", "min_precision", "recall_and_precision", "recall_and_budget"
]
# What a threshold is moved by, relative to its score: more than float32's rounding.
_MARGIN = 1e-6


@dataclass(frozen=True)
class Band:
    """One group's thresholds. A `select_from` of None selects nobody."""

    group: Group
    clear_below: float
    select_from: float | None


@dataclass(frozen=True, kw_only=True)
class Thresholds(Rule):
    """Answers no below `clear_below`, and yes from `select_from`. Rows between are handed over.

    Each group of the columns `by` has its own `bands`. The goal's levels are kept beside them.
    """

    kind: ThresholdKind
    clear_below: float
    select_from: float | None
    by: tuple[str, ...] = ()
    bands: tuple[Band, ...] = ()
    min_recall: float | None = None
    min_precision: float | None = None
    budget: float | None = None

    class_figures = ("accuracy", "handed_over")
    seeks_accuracy = False
    titles: ClassVar = {
        "tpr": "Recall",
        "ppv": "Precision",
        "caught": "Events caught",
        "handed_over": "Handed over",
    }

    def __post_init__(self) -> None:
        for low, high in (self._by_group.overall, *self._by_group.known.values()):
            if low > high or (low < high and not self.hands_over):
                raise ValueError("its thresholds are out of order")

    @classmethod
    def of(
        cls,
        kind: ThresholdKind,
        by: tuple[str, ...],
        found: Mapping[Group, tuple[float, float | None]],
        **levels: float,
    ) -> Self:
        """The rule with each group's pair of thresholds, and everyone's under the group ()."""
        bands = tuple(Band(group, *pair) for group, pair in found.items() if group)
        low, high = found[()]
        return cls(kind=kind, clear_below=low, select_from=high, by=by, bands=bands, **levels)

    @property
    def hands_over(self) -> bool:
        return self.kind in ("recall_and_precision", "recall_and_budget")

    @property
    def in_monitor(self) -> InMonitor:
        levels = {"min_recall": self.min_recall, "min_precision": self.min_precision}
        return InMonitor(
            keeps=None if self.min_recall is None else "min_recall",
            answers_top_class=False,
            cutoffs={group: [low] for group, (low, _) in self._by_group.every.items()},
            levels={name: level for name, level in levels.items() if level is not None},
            hands_over_more=self.kind == "recall_and_precision",
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return self.by

    @property
    def tables(self) -> tuple[tuple[str, ...], ...]:
        if self.hands_over:
            return (("caught", "handed_over"), ("ppv", "selection_rate"))
        return (("tpr", "ppv", "selection_rate"),)

    @property
    def version(self) -> int:
        return 2

    @property
    def without_abstaining(self) -> Rule:
        """A row that would be handed over is a yes, so that it is still caught."""
        bands = tuple(replace(band, select_from=band.clear_below) for band in self.bands)
        return replace(self, kind="min_recall", select_from=self.clear_below, bands=bands)

    @property
    def edges(self) -> list[tuple[Group, float]]:
        pairs = self._by_group.known or {(): self._by_group.overall}
        return [(group, edge) for group, pair in pairs.items() for edge in sorted(set(pair))]

    def unseen_groups(self, groups: Mapping[str, Categories]) -> list[Group]:
        return self._by_group.unseen(groups)

    def decide(self, cases: Cases) -> Decided:
        low, high = self._by_group.of_rows(cases.groups, len(cases)).T
        is_flagged = cases.probability >= low
        abstain = is_flagged & (cases.probability < high) if self.hands_over else None
        return Decided(is_flagged.astype(np.intp), abstain)

    def describe(self) -> str:
        if not self.by:
            return f"A row is {_in_words(self.clear_below, self.select_from)}."
        shown = [
            f"{words.quoted(title(band.group))} is {_in_words(band.clear_below, band.select_from)}"
            for band in self.bands[:6]
        ]
        more = f"; and {len(self.bands) - 6:,} more" if len(self.bands) > 6 else ""
        return f"Thresholds for each {words.quoted(title(self.by))}: {'; '.join(shown)}{more}."

    def sql(self, row: sql.Row, probability: str) -> str:
        def decision(low: float, high: float | None) -> str:
            if low == high:
                return row.class_from(probability, low)
            negative, positive = map(sql.text, row.classes)
            branches = [(f"{probability} < {sql.number(low)}", negative)]
            if high is not None:
                branches.append((f"{probability} >= {sql.number(high)}", positive))
            return sql.case(branches, "NULL")

        known = {band.group: decision(band.clear_below, band.select_from) for band in self.bands}
        return sql_by_group(row, self.by, known, decision(self.clear_below, self.select_from))

    def shares_before(self, trial: Trial) -> Shares:
        choice = trial.old_choice()
        return self._shares(trial, choice, choice)

    def shares_after(self, trial: Trial) -> Shares:
        decided = decide_rows(self, trial.after, None)
        flagged = floats(decided.choice)
        if decided.abstain is None:
            return self._shares(trial, flagged, flagged) | trial.changed(flagged)
        shares = self._shares(trial, flagged, flagged * ~decided.abstain) | trial.changed(flagged)
        return shares | {"handed_over": Share(decided.abstain)}

    def remarks(self, figures: Mapping[str, Estimate]) -> list[str]:
        remarks = remark_on_before(figures)
        if self.hands_over:
            remarks.append("Accuracy counts a row that is handed over as a yes.")
        return remarks

    def _shares(self, trial: Trial, flagged: Array, selected: Array) -> Shares:
        label, shares = trial.label, trial.accuracy(flagged)
        if self.hands_over:
            shares["caught"] = Share(flagged * label, label)
        shares |= trial.selection(selected) | {"ppv": Share(selected * label, selected)}
        # Beside the events caught, a recall of those selected alone would read as the promise.
        return {n: share for n, share in shares.items() if n != "tpr" or not self.hands_over}

    @property
    def _by_group(self) -> ByGroup:
        def pair(low: float, high: float | None) -> tuple[float, float]:
            return low, np.inf if high is None else high

        known = {band.group: pair(band.clear_below, band.select_from) for band in self.bands}
        return ByGroup(self.by, known, pair(self.clear_below, self.select_from))


def just_below(score: float, scores: Array) -> float:
    """A threshold that takes in this score, however it is rounded on its way, and no lower one.

    Scores that tie at a threshold would otherwise all fall under it when, say, a float32 is
    written as text.
    """
    lower = scores[scores < score].max(initial=-np.inf)
    threshold = max(score - _MARGIN * abs(score), score - (score - lower) / 2)
    return float(threshold if threshold > lower else score)


def just_above(score: float, scores: Array) -> float:
    """A threshold that leaves out this score, however it is rounded, and no higher one."""
    higher = scores[scores > score].min(initial=np.inf)
    threshold = min(score + max(_MARGIN * abs(score), 1e-300), score + (higher - score) / 2)
    return float(threshold if threshold > score else higher)


def _in_words(low: float, high: float | None) -> str:
    if low == high:
        return f"selected {_from(low)}"
    selected = "never selected" if high is None else f"selected {_from(high)}"
    return f"handed over {_from(low)} and {selected}"


def _from(threshold: float) -> str:
    """A threshold in words that can be copied: rounding moves no score to its other side."""
    plain = float(f"{threshold:.5g}")
    if threshold in (plain, plain - _MARGIN * abs(plain)):
        return f"from {plain:g}"
    if threshold == plain + max(_MARGIN * abs(plain), 1e-300):
        return f"above {plain:g}"
    # Confident scores crowd under 1, and differ only after their nines.
    nines = int(-np.log10(1 - threshold)) if 0 < threshold < 1 else 0
    return f"from {threshold:.{min(8 + nines, 17)}g}"
