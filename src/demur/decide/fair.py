"""The goal of `--fair`: thresholds for each group that err least while a rate is equal in all.

Any mixture of a group's thresholds is a point under its ROC curve's convex hull, so the best
mixtures are a linear programme (Hardt, Price and Srebro, 2016).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, Self, TypeAlias

import numpy as np

from demur import words
from demur.core import sql
from demur.core.arithmetic import Array, floats, ranks, running_total, totals_by
from demur.core.errors import DemurError
from demur.core.estimate import Estimate
from demur.core.groups import combinations, rows_of_each
from demur.core.pav import block_starts
from demur.core.predictions import Categories, Kind, Predictions
from demur.decide.goal import (
    HALF,
    Goal,
    RuleRows,
    check_one_event,
    check_threshold,
    moved_threshold,
)
from demur.decide.rule import NOT_ONE_VALUE, Cases, Decided, FittedRule, Guarantee, InMonitor, Rule
from demur.decide.shares import Share, Shares, Trial
from demur.options import Numeric, choice

Criterion: TypeAlias = Literal["demographic-parity", "equal-opportunity", "equalized-odds"]

EQUAL_RATES: dict[Criterion, tuple[str, ...]] = {
    "demographic-parity": ("selection_rate",),
    "equal-opportunity": ("tpr",),
    "equalized-odds": ("tpr", "fpr"),
}
_NOUNS = {
    "selection_rate": "selection rate",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
}
_TINY_GROUP = 30


@dataclass(frozen=True)
class Mixture:
    """One group's rule: a row is selected with `chances[i]` once it reaches `thresholds[i]`."""

    group: tuple[str, ...]
    thresholds: tuple[float, ...]
    chances: tuple[float, ...]

    def __post_init__(self) -> None:
        steps = (self.thresholds, (0.0, *self.chances, 1.0))
        if len(self.thresholds) != len(self.chances) or any(list(s) != sorted(s) for s in steps):
            raise ValueError("the thresholds and chances must rise together, within 0 to 1")

    def chance(self, probability: Array) -> Array:
        reached = np.searchsorted(np.array(self.thresholds), probability, side="right")
        return np.array([0.0, *self.chances])[reached]


@dataclass(frozen=True, kw_only=True)
class FairThresholds(Rule):
    """Selects each row by its group's mixture. A group that has none is selected from the
    `threshold`."""

    kind: Literal["fair"] = "fair"
    fair: Criterion
    by: tuple[str, ...]
    mixtures: tuple[Mixture, ...]
    threshold: float = 0.5

    added_fields = ("threshold",)
    in_monitor = InMonitor(keeps=None, answers_top_class=False)
    tables = (("selection_rate", "tpr", "fpr"),)
    compared = ("selection_rate", "tpr", "fpr", "ppv")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.by

    @property
    def is_randomised(self) -> bool:
        return any(chance < 1 for mixture in self.mixtures for chance in mixture.chances)

    def unseen_groups(self, groups: Mapping[str, Categories]) -> list[tuple[str, ...]]:
        columns = [groups[column] for column in self.by]
        found, _ = combinations(columns, len(columns[0].codes))
        return sorted(set(found) - {mixture.group for mixture in self.mixtures})

    def chance(self, cases: Cases) -> Array:
        """The chance that each row is selected."""
        groups, group = combinations((cases.groups[column] for column in self.by), len(cases))
        mixtures = {mixture.group: mixture for mixture in self.mixtures}
        chance = cases.top_class(self.threshold).astype(np.float64)
        for names, members in zip(groups, rows_of_each(group, len(groups)), strict=True):
            if names in mixtures:
                chance[members] = mixtures[names].chance(cases.probability[members])
        return chance

    def decide(self, cases: Cases) -> Decided:
        draws = 0.5 if cases.draws is None else cases.draws
        return Decided((draws < self.chance(cases)).astype(np.intp))

    def describe(self) -> str:
        chance = ", with a random draw between thresholds" if self.is_randomised else ""
        return f"Thresholds for each group of {words.listed(self.by)}{chance}."

    def sql(self, row: sql.Row, probability: str) -> str:
        if self.is_randomised:
            raise DemurError(NOT_ONE_VALUE)
        branches = [
            (
                row.is_member(dict(zip(self.by, mixture.group, strict=True))),
                row.class_from(probability, min(mixture.thresholds, default=2)),
            )
            for mixture in self.mixtures
        ]
        unseen = row.class_from(probability, self.threshold) if row.allows_unseen_groups else "NULL"
        return sql.case(branches, unseen)

    def shares_before(self, trial: Trial) -> Shares:
        return _selection_shares(trial, trial.old_choice(self.threshold))

    def shares_after(self, trial: Trial) -> Shares:
        selected = self.chance(Cases(floats(trial.after.score), trial.before.groups))
        return _selection_shares(trial, selected) | trial.changed(selected, self.threshold)

    def remarks(self, figures: Mapping[str, Estimate]) -> list[str]:
        return [
            "Equal rates have a price. Accuracy shows one part; the gap in precision shows the "
            "other, since a selection no longer means the same risk in each group."
        ]


def _selection_shares(trial: Trial, selected: Array) -> Shares:
    precision = Share(selected * trial.label, selected)
    return trial.accuracy(selected) | trial.selection(selected) | {"ppv": precision}


@dataclass(frozen=True)
class EqualRates(Goal):
    """Holds the rates of a `criterion` equal across every combination of the groups.

    A `threshold` T stands for the costs that imply it: T for a false positive, 1 − T for a miss.
    """

    criterion: Criterion
    threshold: Fraction = HALF

    rule = FairThresholds
    needs_own_rows = True
    works_on_sums = False
    refitted_on_folds = True
    examples = (
        *({"fair": criterion} for criterion in EQUAL_RATES),
        {"fair": "equal-opportunity", "threshold": 0.3},
    )

    @property
    def condenses(self) -> bool:
        """Rates that must be equal have no safe side."""
        return False

    @classmethod
    def parse(cls, *, fair: str, threshold: Numeric = HALF) -> Self:
        return cls(choice("--fair", fair, list(EQUAL_RATES)), moved_threshold(threshold))

    def check(self, kind: Kind, by: Sequence[str]) -> None:
        if not by:
            raise DemurError("--fair needs groups. Name their columns with --by.")
        check_one_event(kind, "--fair")
        check_threshold(self.threshold, kind)

    def fit(self, given: RuleRows) -> FittedRule:
        return _least_cost(given.rows, self.criterion, float(self.threshold))

    def groups_read(self, by: Sequence[str]) -> Sequence[str]:
        return by

    def chance_right(self, rule: Rule, given: RuleRows) -> Array:
        assert isinstance(rule, FairThresholds)
        selected = rule.chance(Cases(given.rows.score, given.rows.groups))
        return np.where(given.rows.outcome == 1, selected, 1 - selected)


def _least_cost(rows: Predictions, fair: Criterion, threshold: float) -> FittedRule:
    """Minimises Σ (T · false − (1 − T) · true positives) over mixtures of each group's hull, at
    common rates."""
    from scipy import sparse
    from scipy.optimize import linprog

    groups, group = combinations(rows.groups.values(), len(rows))
    share = rows.mass / rows.mass.sum()
    hulls = [
        _Hull.of(rows.score[members], share[members], rows.outcome[members])
        for members in rows_of_each(group, len(groups))
    ]
    figures = EQUAL_RATES[fair]
    _check_defined(groups, hulls, figures)

    # The unknowns are each corner's share of its group's mixture, then each common rate.
    blocks = [np.vstack([np.ones(len(h.thresholds)), *(h.rate(f) for f in figures)]) for h in hulls]
    common = np.tile(-np.eye(len(figures) + 1)[:, 1:], (len(hulls), 1))
    own = sparse.block_diag([sparse.coo_array(block) for block in blocks])
    costs = [2 * threshold * hull.false - 2 * (1 - threshold) * hull.true for hull in hulls]
    solution = linprog(
        np.concatenate([*costs, np.zeros(len(figures))]),
        A_eq=sparse.hstack([own, sparse.coo_array(common)]),
        b_eq=np.tile([1] + [0] * len(figures), len(hulls)),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    assert solution.success, "selecting nobody is always fair"
    stops = np.cumsum([len(hull.thresholds) for hull in hulls])
    shares = np.split(solution.x, stops)[:-1]
    mixtures = tuple(h.mixture(g, s) for g, h, s in zip(groups, hulls, shares, strict=True))

    rule = FairThresholds(fair=fair, by=tuple(rows.groups), mixtures=mixtures, threshold=threshold)
    equal = " and ".join(_NOUNS[figure] for figure in figures)
    guarantee = Guarantee(
        f"Every group has the same expected {equal} on the rows that set the thresholds.",
        "Nothing more. On new rows the rates differ by sampling noise, most in small groups.",
    )
    return FittedRule(rule, guarantee, _cautions(rule, rows, groups, group))


def _cautions(
    rule: FairThresholds, rows: Predictions, groups: list[tuple[str, ...]], group: Array
) -> tuple[str, ...]:
    """Notes on a rule that selects all or none, and on groups too small to be matched."""
    notes = []
    selected = rows.mass @ rule.chance(Cases(rows.score, rows.groups)) / rows.mass.sum()
    if min(selected, 1 - selected) < 1e-9:
        who = "nobody" if selected < 0.5 else "everybody"
        notes.append(f"The rule selects {who}: with the rates held equal, nothing errs less.")
    sizes = np.bincount(group, floats(rows.counts))
    is_tiny = (sizes < _TINY_GROUP) & (sizes < sizes.max() / 20)
    if tiny := [" & ".join(groups[at]) for at in np.flatnonzero(is_tiny)]:
        notes.append(
            f"{words.listed(tiny)} have under {_TINY_GROUP} rows, and hold every other group to "
            "their noise. Add rows of them. Merging them makes only the merged group's rates "
            "equal, and a group that is left out gets no equal treatment."
        )
    return tuple(notes)


@dataclass(frozen=True)
class _Hull:
    """The corners of a group's ROC hull, from selecting everybody to selecting nobody."""

    thresholds: Array
    true: Array
    false: Array

    @classmethod
    def of(cls, probability: Array, share: Array, label: Array) -> "_Hull":
        scores, place = ranks(probability)
        positive, negative = totals_by(
            place, np.stack([share * label, share * (1 - label)]), len(scores)
        )
        # The levels of the isotonic fit are the slopes of the hull.
        starts = block_starts(positive, positive + negative)
        halfway = np.maximum(
            (scores[starts[1:] - 1] + scores[starts[1:]]) / 2,
            np.nextafter(scores[starts[1:] - 1], 1),
        )
        above = running_total(np.stack([positive, negative])[:, ::-1])[:, ::-1]
        return cls(np.concatenate([[0.0], halfway, [np.inf]]), *above[:, [*starts, len(scores)]])

    def rate(self, figure: str) -> Array:
        selected = {"tpr": self.true, "fpr": self.false, "selection_rate": self.true + self.false}[
            figure
        ]
        rate: Array = selected / selected[0]
        return rate

    def mixture(self, group: tuple[str, ...], shares: Array) -> Mixture:
        is_used = (shares > 1e-12) & np.isfinite(self.thresholds)
        chances = np.minimum(np.round(np.cumsum(shares[is_used]), 11), 1)
        return Mixture(group, tuple(self.thresholds[is_used].tolist()), tuple(chances.tolist()))


def _check_defined(
    groups: Sequence[tuple[str, ...]], hulls: Sequence[_Hull], figures: Sequence[str]
) -> None:
    for figure, lacking in (("tpr", "positives"), ("fpr", "negatives")):
        totals = [(hull.true if figure == "tpr" else hull.false)[0] for hull in hulls]
        empty = [" & ".join(g) for g, mass in zip(groups, totals, strict=True) if not mass > 0]
        if figure in figures and empty:
            raise DemurError(
                f"The rows that set the thresholds have no {lacking} for {words.listed(empty)}, so "
                f"no {_NOUNS[figure]} can be matched there. Add rows, or use --calibrator none, "
                "which gives the rule every row. Merging groups makes only the merged group's "
                "rates equal."
            )
