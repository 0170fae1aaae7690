"""Conformal sets. A class is in the set when its score is at most the threshold."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np

from demur.core import words
from demur.core.arithmetic import Array, floats
from demur.core.groups import rows_of_each
from demur.core.predictions import Predictions
from demur.core.sampling import chunks, recounted, split
from demur.decide.rule import (
    Cases,
    Decided,
    FittedRule,
    Guarantee,
    Rule,
    assumptions,
    conformal_quantile,
    uneven_weights_note,
)

Method: TypeAlias = Literal["lac", "aps", "raps"]

# Scores that tie on paper may differ by a rounding. Letting them in only adds coverage.
_SLACK = 2e-15
_FEWEST_TO_TUNE = 250
_PENALTIES = (0.001, 0.01, 0.1, 0.5)
_MOST_DRAWS = 20_000_000


@dataclass(frozen=True, kw_only=True)
class Conformal(Rule):
    """LAC scores a class by 1 − p. APS scores it by the probability of the classes ranked above
    it, plus a random share of its own. RAPS adds `penalty` for each rank past `free_ranks`.

    A threshold of None lets every class in. `per_class`, or `per_group` by the `column`,
    overrides the overall `threshold`.
    """

    kind: Literal["coverage"] = "coverage"
    sets: Method
    threshold: float | None
    penalty: float = 0.0
    free_ranks: int = 0
    per_class: tuple[float | None, ...] | None = None
    column: str | None = None
    per_group: Mapping[str, float | None] | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return () if self.column is None else (self.column,)

    @property
    def is_randomised(self) -> bool:
        return self.sets != "lac"

    def decide(self, cases: Cases) -> Decided:
        probability = cases.by_class
        limit = np.broadcast_to(self._limits(cases), probability.shape)
        sets = np.empty(probability.shape, dtype=bool)
        for part in chunks(*probability.shape):
            draws = None if cases.draws is None else cases.draws[part]
            np.less_equal(self._scores(probability[part], draws), limit[part], out=sets[part])
        return Decided(cases.top_class(), sets=sets)

    def describe(self) -> str:
        where = (
            f"a threshold of {self.threshold:.6g}" if self.threshold is not None else "every class"
        )
        if self.per_class or self.column:
            where = f"a threshold for each {words.quoted(self.column) if self.column else 'class'}"
        return f"{self.sets.upper()} sets, with {where}."

    def true_scores(self, probability: Array, label: Array) -> tuple[Array, Array]:
        """The true class's score as `base + draw × spread`, without sorting."""
        own = probability[np.arange(len(label)), label]
        if self.sets == "lac":
            return 1 - own, np.zeros(len(own))
        base, rank = np.empty(len(own)), np.empty(len(own))
        for part in chunks(*probability.shape):
            rivals, mine = probability[part], own[part, None]
            is_above = (rivals > mine) | (
                (rivals == mine) & (np.arange(rivals.shape[1]) < label[part, None])
            )
            base[part], rank[part] = (rivals * is_above).sum(axis=1), is_above.sum(axis=1) + 1
        return base + self.penalty * np.maximum(rank - self.free_ranks, 0), own

    def _scores(self, probability: Array, draws: Array | None) -> Array:
        if self.sets == "lac" or draws is None:
            return 1 - probability
        order = np.argsort(-probability, axis=1, kind="stable")
        ranked = np.take_along_axis(probability, order, axis=1)
        ranked = np.cumsum(ranked, axis=1) - (1 - draws[:, None]) * ranked
        ranked += self.penalty * np.maximum(np.arange(1, ranked.shape[1] + 1) - self.free_ranks, 0)
        scores: Array = np.empty_like(ranked)
        np.put_along_axis(scores, order, ranked, axis=1)
        return scores

    def _limits(self, cases: Cases) -> Array:
        # Sums taken in another order differ by more roundings than one subtraction does.
        slack = _SLACK if self.sets == "lac" else 1e-12

        def limits(thresholds: Sequence[float | None]) -> Array:
            return np.array([np.inf if t is None else t + slack for t in thresholds])

        if self.column is None or self.per_group is None:
            return limits(self.per_class or [self.threshold])
        column = cases.groups[self.column]
        own = limits([self.per_group.get(name, self.threshold) for name in column.names])
        return floats(own[column.codes, None])


def by_coverage(
    rows: Predictions,
    coverage: Fraction,
    sets: Method,
    per: str | None,
    random: np.random.Generator,
    *,
    population: bool,
) -> FittedRule:
    """`per` is "class", a group column, or None."""
    rule = Conformal(sets=sets, threshold=None)
    if sets == "raps":
        rule, rows = _tuned(rule, rows, coverage, random, population)
    scored = _Scored.of(rule, rows, random, population)
    rule = replace(rule, threshold=scored.quantile(coverage))
    scope, found = "", {"": rule.threshold}
    if per == "class":
        found = scored.quantiles(rows.outcome.astype(np.intp), rows.classes, coverage)
        rule, scope = replace(rule, per_class=tuple(found.values())), ", in each class"
    elif per is not None:
        found = scored.quantiles(rows.groups[per].codes, rows.groups[per].names, coverage)
        rule = replace(rule, column=per, per_group=found)
        scope = f", in each group of {words.quoted(per)}"

    notes: tuple[str, ...] = ()
    if short := [name for name, threshold in found.items() if threshold is None]:
        effect = {None: "every set holds every class", "class": "they are in every set"}
        subject = "There are" if per is None else f"{words.listed(short)} have no rows or"
        notes = (
            f"{subject} too few rows for a coverage of {words.setting(coverage)}, so "
            f"{effect.get(per, 'their sets hold every class')}. The rule needs "
            f"{-(-coverage // (1 - coverage)):,} rows{' of each' * (per is not None)}: add rows, "
            "or lower --coverage.",
        )
        notes += uneven_weights_note(rows, population)
    claim = (
        f"The set holds the true class for at least {words.setting(100 * coverage)}% of rows{scope}"
    )
    guarantee = Guarantee(
        f"{claim}{'' if population else ', on average over fits'}.",
        assumptions(weighted=rows.weight is not None, population=population),
    )
    return FittedRule(rule, guarantee, notes)


@dataclass(frozen=True)
class _Scored:
    """The true class's scores. Each repeat of a row has its own draw, so `row` may repeat."""

    row: Array
    score: Array
    count: Array
    weight: Array | None
    population: bool

    @classmethod
    def of(
        cls, rule: Conformal, rows: Predictions, random: np.random.Generator, population: bool
    ) -> "_Scored":
        base, spread = rule.true_scores(
            Cases(rows.values, {}).by_class, rows.outcome.astype(np.intp)
        )
        pieces = np.ones(len(rows), dtype=np.intp)
        if rule.is_randomised:
            most = max(_MOST_DRAWS // len(rows), 1)
            pieces = np.minimum(pieces * 1000 if population else rows.counts, most).astype(np.intp)
        row = np.repeat(np.arange(len(rows)), pieces)
        draws = random.random(len(row))
        if population:
            # The top of each slice of the draw's range, so that coverage is never short.
            draws = (np.arange(len(row)) - (np.cumsum(pieces) - pieces)[row] + 1) / pieces[row]
        score = np.round(base[row] + draws * spread[row], 15)
        weight = None if rows.weight is None else rows.weight[row]
        return cls(row, score, (rows.counts / pieces)[row], weight, population)

    def quantile(self, level: Fraction, chosen: Array | slice = slice(None)) -> float | None:
        weight = None if self.weight is None else self.weight[chosen]
        return conformal_quantile(
            self.score[chosen], self.count[chosen], weight, level, population=self.population
        )

    def quantiles(
        self, codes: Array, names: Sequence[str], level: Fraction
    ) -> dict[str, float | None]:
        parts = rows_of_each(codes[self.row], len(names))
        return {name: self.quantile(level, part) for name, part in zip(names, parts, strict=True)}


def _tuned(
    rule: Conformal,
    rows: Predictions,
    coverage: Fraction,
    random: np.random.Generator,
    population: bool,
) -> tuple[Conformal, Predictions]:
    """The penalty that gives the smallest sets on a fifth of the rows, and the other rows."""
    if not population and rows.total_count < _FEWEST_TO_TUNE:
        return replace(rule, penalty=0.1, free_ranks=1), rows
    tuning = rest = rows
    if not population:
        tuning, rest = (recounted(rows, part) for part in split(rows, [1, 4], random))
    cases = Cases(tuning.values, {}, random.random(len(tuning)))
    ranks_only = replace(rule, penalty=2.0)
    usual_rank = (_Scored.of(ranks_only, tuning, random, population).quantile(coverage) or 2) // 2

    def mean_size(candidate: Conformal) -> float:
        threshold = _Scored.of(candidate, tuning, np.random.default_rng(0), population).quantile(
            coverage
        )
        sets = replace(candidate, threshold=threshold).decide(cases).sets
        return float(tuning.mass @ np.sum(sets, axis=1))  # type: ignore[arg-type]

    grid = itertools.product(_PENALTIES, sorted({1, int(usual_rank)}))
    return min((replace(rule, penalty=p, free_ranks=k) for p, k in grid), key=mean_size), rest
