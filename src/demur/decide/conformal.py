"""The goal of `--coverage`: conformal sets, which hold each class that scores within a threshold.

The scores are LAC (Sadinle, Lei and Wasserman, 2019), APS (Romano, Sesia and Candès, 2020) and
RAPS (Angelopoulos, Bates, Malik and Jordan, 2021).
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, floor
from typing import ClassVar, Literal, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from demur import words
from demur.core import sql
from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.estimate import Estimate
from demur.core.groups import combinations, rows_of_each
from demur.core.predictions import Categories, Predictions, by_class
from demur.core.sampling import (
    cluster_numbers,
    has_clusters,
    independent_units,
    split,
    with_hard_labels,
)
from demur.decide.evidence import rates_by_cell
from demur.decide.goal import Goal, RuleRows
from demur.decide.per_group import ByGroup, Group, parse_per, scope, title
from demur.decide.rule import (
    NOT_ONE_VALUE,
    AnswerAll,
    Cases,
    Decided,
    FittedRule,
    InMonitor,
    Rule,
    conformal_quantile,
    decide_rows,
    set_sizes,
)
from demur.decide.shares import Share, Shares, Trial
from demur.options import Numeric, choice, proportion

SetMethod: TypeAlias = Literal["lac", "aps", "raps"]

# Scores that tie on paper may differ by a rounding. Letting them in only adds coverage.
_SLACK = 2e-15
_FEWEST_TO_TUNE = 250
_PENALTIES = (0.001, 0.01, 0.1, 0.5)
_LEADING_CLASSES = 64
_MOST_DRAWS = 20_000_000
# So few distinct rows would show one draw's luck, not a randomised rule's behaviour.
_FEWEST_DRAWS = 20_000
_MOST_NAMED = 3


@dataclass(frozen=True)
class GroupThresholds:
    """One group's threshold, or one for each class."""

    group: Group
    thresholds: tuple[float | None, ...]


@dataclass(frozen=True, kw_only=True)
class Conformal(Rule):
    """Gives each row the set of classes whose score is at most the `threshold`.

    LAC scores a class by 1 − p. APS scores it by the probability of the classes ranked above
    it, plus a random share of its own. RAPS adds `penalty` for each rank past `free_ranks`.

    A threshold of None lets every class in. `per_class`, or `per_group` by the `column`,
    overrides the overall `threshold`. For a group and a class together, or for several columns
    `by`, the `cells` override those.
    """

    kind: Literal["coverage"] = "coverage"
    sets: SetMethod
    threshold: float | None
    penalty: float = 0.0
    free_ranks: int = 0
    per_class: tuple[float | None, ...] | None = None
    column: str | None = None
    per_group: Mapping[str, float | None] | None = None
    by: tuple[str, ...] = ()
    cells: tuple[GroupThresholds, ...] = ()

    added_fields = ("by", "cells")
    class_figures = ("coverage",)
    tables = (("coverage", "mean_set_size", "empty_sets"),)
    titles: ClassVar = {
        "coverage": "Coverage",
        "mean_set_size": "Mean set size",
        "empty_sets": "Empty sets",
    }

    @property
    def columns(self) -> tuple[str, ...]:
        return self.by if self.column is None else (self.column,)

    @property
    def in_monitor(self) -> InMonitor:
        # A monitor's own sets are LAC's, so another method's thresholds give it no start.
        every = self._by_group.every if self.sets == "lac" else {}
        cutoffs = {group: [max(1 - limit, 0) for limit in own] for group, own in every.items()}
        return InMonitor("coverage", True, per_class=bool(self.per_class), cutoffs=cutoffs)

    @property
    def without_abstaining(self) -> Rule:
        return AnswerAll()

    def unseen_groups(self, groups: Mapping[str, Categories]) -> list[Group]:
        return self._by_group.unseen(groups) if self.by else []

    @property
    def is_randomised(self) -> bool:
        return self.sets != "lac"

    def decide(self, cases: Cases) -> Decided:
        probability, limit = by_class(cases.probability), self._limits(cases)
        if self.sets == "lac" or cases.draws is None:
            sets = 1 - probability <= limit
        elif self.per_class or probability.shape[1] <= _LEADING_CLASSES:
            sets = self._scores(probability, cases.draws) <= limit
        else:
            limit = np.broadcast_to(limit, (len(cases), 1))
            sets = self._leading_sets(probability, cases.draws, limit, _LEADING_CLASSES)
        return Decided(cases.top_class(), sets=sets)

    def describe(self) -> str:
        where = (
            f"a threshold of {self.threshold:.6g}" if self.threshold is not None else "every class"
        )
        if self.per_class or self.columns:
            each = [*map(words.quoted, self.columns), *(["class"] if self.per_class else [])]
            where = f"a threshold for each {' and '.join(each)}"
        return f"{self.sets.upper()} sets, with {where}."

    def sql(self, row: sql.Row, probability: str) -> str:
        raise DemurError(NOT_ONE_VALUE)

    def shares_before(self, trial: Trial) -> Shares:
        shares = trial.accuracy(trial.old_choice())
        return shares | {"coverage": shares["accuracy"]}

    def shares_after(self, trial: Trial) -> Shares:
        size, label, covered, sizes = len(trial.after), trial.label, [], []
        for _ in range(min(ceil(_FEWEST_DRAWS / size), 100) if self.is_randomised else 1):
            decided = decide_rows(self, trial.after, trial.random.random(size))
            assert decided.sets is not None
            covered.append(decided.sets[np.arange(size), label] & ~trial.before.is_outside)
            sizes.append(set_sizes(decided.sets))
        shares = trial.accuracy(decided.choice) | trial.changed(decided.choice)
        return shares | {
            "coverage": Share(np.mean(covered, axis=0)),
            "empty_sets": Share(np.mean(np.equal(sizes, 0), axis=0)),
            "mean_set_size": Share(np.mean(sizes, axis=0), most=len(trial.before.classes)),
        }

    def remarks(self, figures: Mapping[str, Estimate]) -> list[str]:
        before = "Before the policy, a row's set is its top class alone."
        if not figures["empty_sets"].value:
            return [before]
        return [
            before,
            "An empty set is valid: no class is likely enough to be needed for the coverage. "
            "It counts as a miss, and is a row to hand to a person.",
        ]

    def true_scores(self, standing: Array) -> tuple[Array, Array]:
        """The true class's score as `base + draw × spread`."""
        own, above, rank = standing.T
        if self.sets == "lac":
            return 1 - own, np.zeros(len(own))
        return above + self.penalty * np.maximum(rank - self.free_ranks, 0), own

    def chance_covered(self, standing: Array, rows: Predictions) -> Array:
        """For each row, the chance over the draw that its set holds its true class."""
        base, spread = self.true_scores(standing)
        limit = self._limits(Cases(base, rows.groups))
        label = rows.outcome.astype(np.intp) if self.per_class else 0
        room = limit[np.arange(len(limit)), label] - base
        return floats(
            np.divide(np.clip(room, 0, spread), spread, floats(room >= 0), where=spread > 0)
        )

    def _scores(self, probability: Array, draws: Array) -> Array:
        order = np.argsort(-probability, axis=1, kind="stable")
        ranked = self._ranked_scores(np.take_along_axis(probability, order, axis=1), draws)
        scores: Array = np.empty_like(ranked)
        np.put_along_axis(scores, order, ranked, axis=1)
        return scores

    def _ranked_scores(self, falling: Array, draws: Array) -> Array:
        scores = np.cumsum(falling, axis=1) - (1 - draws[:, None]) * falling
        if self.penalty:
            rank = np.arange(1, falling.shape[1] + 1)
            scores += self.penalty * np.maximum(rank - self.free_ranks, 0)
        return floats(scores)

    def _leading_sets(self, probability: Array, draws: Array, limit: Array, leading: int) -> Array:
        """The sets, from sorting only the `leading` classes: scores rise with rank."""
        rest = probability.shape[1] - leading
        top = np.partition(probability, rest - 1, axis=1)[:, rest - 1 :]
        falling = np.sort(top, axis=1)[:, ::-1]
        size = (self._ranked_scores(falling[:, :-1], draws) <= limit).sum(axis=1)
        row = np.arange(len(size))
        first_out = falling[row, size]
        sets: Array = probability > first_out[:, None]
        is_open = (size == leading) | ((size > 0) & (falling[row, size - 1] == first_out))
        if len(rows := np.flatnonzero(is_open)):
            some, own = probability[rows], (draws[rows], limit[rows])
            wider = min(5 * leading, probability.shape[1] - 1)
            if wider > leading and (size[rows] == leading).any():
                sets[rows] = self._leading_sets(some, *own, wider)
            else:
                sets[rows] = self._scores(some, own[0]) <= own[1]
        return sets

    def _limits(self, cases: Cases) -> Array:
        """The thresholds: one row of them or one for each row, and one column or one a class."""
        # Sums taken in another order differ by more roundings than one subtraction does.
        slack = _SLACK if self.sets == "lac" else 1e-12
        return self._by_group.of_rows(cases.groups, len(cases)) + slack

    @property
    def _by_group(self) -> ByGroup:
        def limits(thresholds: Sequence[float | None]) -> list[float]:
            return [np.inf if threshold is None else threshold for threshold in thresholds]

        known: dict[Group, list[float]] = {c.group: limits(c.thresholds) for c in self.cells}
        known |= {(name,): limits([own]) for name, own in (self.per_group or {}).items()}
        return ByGroup(self.columns, known, limits(self.per_class or [self.threshold]))


@dataclass(frozen=True)
class Coverage(Goal):
    """Sets the threshold at the conformal quantile of the true classes' scores.

    It sets one more for each class if `per_class`, for each group of the `columns`, or for each
    pair of the two.

    No set holds a label outside the classes. If at most a share u of the rows have one, the sets
    must cover the others at a rate of coverage / (1 − u).
    """

    coverage: Fraction
    sets: SetMethod
    per_class: bool

    rule = Conformal
    needs_own_rows = True
    works_on_sums = False
    refitted_on_folds = True
    examples = (
        *({"coverage": 0.8, "sets": sets} for sets in get_args(SetMethod)),
        {"coverage": 0.8, "per": "class"},
        {"coverage": 0.8, "per": "g", "sets": "aps"},
        {"coverage": 0.8, "per": ["class", "g"]},
    )

    @property
    def condenses(self) -> bool:
        return self.sets == "lac"

    @classmethod
    def parse(cls, *, coverage: Numeric, sets: str = "lac", per: object = None) -> Self:
        level = proportion("--coverage", coverage, ends=False)
        per_class, columns = parse_per(per)
        return cls(level, choice("--sets", sets, get_args(SetMethod)), per_class, columns=columns)

    @property
    def levels(self) -> dict[str, float]:
        return {"coverage": float(self.coverage)}

    def prepare(self, rows: Predictions) -> Array:
        """Each row's standing: the true class's probability, that of the classes ranked above
        it, and its rank. Ties go to the earlier class. LAC needs only the first."""

        def standing(block: Array, label: Array) -> list[Array]:
            found = np.zeros((len(block), 3))
            found[:, 0] = own = block[np.arange(len(block)), label]
            if self.sets != "lac":
                row, rival = np.divmod(np.flatnonzero(block >= own[:, None]), block.shape[1])
                probability = block[row, rival]
                is_ahead = (probability > own[row]) | (rival < label[row])
                found[:, 1] = np.bincount(row, probability * is_ahead, len(block))
                found[:, 2] = np.bincount(row, is_ahead, len(block)) + 1
            return [found]

        return rows.by_class.per_row(standing, rows.outcome.astype(np.intp))[0]

    def fit(self, given: RuleRows) -> FittedRule:
        rule, (level, of_groups) = Conformal(sets=self.sets, threshold=None), self._levels(given)
        if (is_outside := given.rows.is_outside).any():
            if is_outside.all():
                raise DemurError("No row for the rule has a label among the classes. Add rows.")
            given = given.recounted(given.rows.counts * ~is_outside)
        if self.sets == "raps":
            rule, count = _tuned(rule, given, level)
            given = given.recounted(count)
        rows, scored = given.rows, _Scored.of(rule, given)
        rule = replace(rule, threshold=scored.quantile(level))
        label, width = rows.outcome.astype(np.intp), len(rows.classes)
        cell, names, found = np.zeros(len(rows), np.intp), [""], [rule.threshold]
        if self.per_class:
            cell, names = label, list(rows.classes)
            found = scored.quantiles(cell, [level] * width)
            rule = replace(rule, per_class=tuple(found))
        if self.columns:
            # A group that only the calibrator's rows have gets a threshold too: every class.
            groups = sorted(_groups_of(given.unsplit, self.columns)[0])
            own, place = _groups_of(rows, self.columns)
            number = {group: at for at, group in enumerate(groups)}
            cell = np.array([number[group] for group in own])[place] * len(names) + cell
            levels = [of_groups.get(group, level) for group in groups for _ in names]
            found = scored.quantiles(cell, levels)
            rule = self._with_groups(rule, groups, found)
            names = [title((*g, n) if self.per_class else g) for g in groups for n in names]

        where = scope(self.columns)
        if self.per_class:
            where = f", in each class{where.replace(', in', ' of', 1)}"
        share = f"at least {words.setting(100 * self.coverage)}% of rows{where}"
        averaged = "" if given.is_population else ", on average over fits"
        claim = f"The set holds the true class for {share}{averaged}."
        if given.unsplit.is_outside.any():
            counting = "are in no class, so this leaves them out" if self.per_class else "count"
            claim += f" Rows with a label outside the model's classes {counting}: all are misses."
        notes: tuple[str, ...] = ()
        if short := [at for at, threshold in enumerate(found) if threshold is None]:
            highest, named = max([level, *of_groups.values()]), [names[at] for at in short]
            is_uneven = rows.weight is not None and np.ptp(rows.weight) > 0
            if where and is_uneven and not given.is_population:
                notes = (self._too_light(named, highest, rows, cell == short[0]),)
            else:
                notes = given.too_few(self._too_few(named, highest))
        return FittedRule(rule, given.guarantee(claim), notes)

    def _with_groups(
        self, rule: Conformal, groups: list[Group], found: list[float | None]
    ) -> Conformal:
        """The rule with these thresholds, in the fields of version 1 if they can hold them."""
        if len(self.columns) == 1 and not self.per_class:
            per_group = dict(zip(map(title, groups), found, strict=True))
            return replace(rule, column=self.columns[0], per_group=per_group)
        each = len(found) // len(groups)
        cells = (
            GroupThresholds(group, tuple(found[at * each : (at + 1) * each]))
            for at, group in enumerate(groups)
        )
        return replace(rule, by=self.columns, cells=tuple(cells))

    def chance_right(self, rule: Rule, given: RuleRows) -> Array:
        assert isinstance(rule, Conformal)
        return rule.chance_covered(given.prepared, given.rows)

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        notes, covered = super().cautions(rule, given), self.chance_right(rule, given)
        target, share = float(self.coverage), words.setting(100 * self.coverage)
        # Well under is twice the misses allowed, but from 5 to 10 points under.
        well_under = target - min(max(1 - target, 0.05), 0.1)
        if not self.per_class and (short := _classes_under(well_under, covered, given, None)):
            notes.append(
                f"The coverage of {share}% is for all classes together. Least covered: {short}. "
                "--per class covers each class, with larger sets."
            )
        for column in given.rows.groups:
            if self.per_class and column in self.columns:
                continue
            if short := _classes_under(well_under, covered, given, column):
                notes.append(
                    f"The coverage of {share}% is not promised for each class within a group of "
                    f"{words.quoted(column)}. Lowest there: {short}. --per class with --per "
                    f"{words.quoted(column)} covers each pair."
                )
        return notes

    def _levels(self, given: RuleRows) -> tuple[Fraction, dict[Group, Fraction]]:
        """The coverage needed among labels that are classes: overall, and in each group."""
        if self.per_class or not given.unsplit.is_outside.any():
            return self.coverage, {}
        rows, parts = with_hard_labels(given.unsplit), {}
        if self.columns:
            groups, place = _groups_of(rows, self.columns)
            members = rows_of_each(place, len(groups))
            parts = {group: rows.take(own) for group, own in zip(groups, members, strict=True)}
        overall = _outside_share(rows, given)
        shares = {group: _outside_share(own, given) for group, own in parts.items()}
        worst = max(shares, key=lambda group: shares[group].most, default=None)
        found, where = overall, "the rows"
        if worst is not None and shares[worst].most >= overall.most:
            found, where = shares[worst], f"the rows of {words.quoted(title(worst))}"
        room = 1 - found.most - self.coverage
        if room < 0 or (room == 0 and not given.is_population):
            raise DemurError(self._refusal(found, where))
        levels = {group: self.coverage / (1 - share.most) for group, share in shares.items()}
        return self.coverage / (1 - overall.most), levels

    def _refusal(self, outside: "_OutsideShare", where: str) -> str:
        size = words.percent(float(outside.seen))
        if outside.most > outside.seen:
            size += f" (and may be {words.percent(float(outside.most))})"
        best, offer = floor(100 * (1 - outside.most) - Fraction(1, 10**6)) / 100, ""
        if best > 0:
            offer = f"The most that these rows support is --coverage {best:g}, with large sets. "
        return (
            f"No policy was made: a coverage of {words.setting(self.coverage)} cannot be promised. "
            f"Labels outside the model's classes are {size} of {where}, and no set holds them. "
            f"{offer}--max-error can pass such rows on, and a model with a class for them can "
            "cover them."
        )

    @property
    def _effect(self) -> str:
        """What it does to a class or a group to have no threshold."""
        if self.per_class and self.columns:
            return "each such class is in every set of its group"
        return "they are in every set" if self.per_class else "their sets hold every class"

    def _too_few(self, short: list[str], level: Fraction) -> str:
        """The note on the classes or groups that have no threshold."""
        subject, effect, each = "There are", "every set holds every class", ""
        if self.per_class or self.columns:
            subject, each = f"{words.listed(short)} have no rows or", " of each"
            effect = self._effect
        return (
            f"{subject} too few rows for a coverage of {words.setting(self.coverage)}, so "
            f"{effect}. The rule needs {ceil(level / (1 - level)):,} rows{each}: "
            "add rows, or lower --coverage."
        )

    def _too_light(
        self, short: list[str], level: Fraction, rows: Predictions, is_own: Array
    ) -> str:
        """The same note where uneven weights are the cause, with the first of them as a case."""
        assert rows.weight is not None
        return (
            f"{words.listed(short)} have too little weight for a coverage of "
            f"{words.setting(self.coverage)}, so {self._effect}. A new row may be as heavy as the "
            f"heaviest of all, so each must weigh as much as {ceil(level / (1 - level)):,} of "
            f"those. The rule has {words.counted(round(rows.counts[is_own].sum()), 'row')} of "
            f"{words.quoted(short[0])}, with the weight of "
            f"{rows.mass[is_own].sum() / rows.weight.max():,.1f}. Label more of the rows that have "
            "the largest weights, or lower --coverage."
        )


@dataclass(frozen=True)
class _Scored:
    """The true class's scores. Each repeat of a row has its own draw, so `row` may repeat."""

    row: Array
    score: Array
    count: Array
    weight: Array | None
    cluster: Array | None
    new: float

    @classmethod
    def of(cls, rule: Conformal, given: RuleRows) -> "_Scored":
        rows, population = given.rows, given.is_population
        base, spread = rule.true_scores(given.prepared)
        pieces = np.ones(len(rows), dtype=np.intp)
        if rule.is_randomised:
            most = max(_MOST_DRAWS // len(rows), 1)
            pieces = np.minimum(pieces * 1000 if population else rows.counts, most).astype(np.intp)
        row = np.repeat(np.arange(len(rows)), pieces)
        draws = given.random.random(len(row))
        if population:
            # The top of each slice of the draw's range, so that coverage is never short.
            draws = (np.arange(len(row)) - (np.cumsum(pieces) - pieces)[row] + 1) / pieces[row]
        score = np.round(base[row] + draws * spread[row], 15)
        weight = None if rows.weight is None else rows.weight[row]
        cluster = cluster_numbers(rows)
        # A new row may weigh as much as any row, whatever their classes and groups.
        new = given.heaviest_unit(rows.take(slice(0)))
        count = (rows.counts / pieces)[row]
        return cls(row, score, count, weight, None if cluster is None else cluster[row], new)

    def quantile(self, level: Fraction, chosen: Array | slice = slice(None)) -> float | None:
        """The conformal quantile of the chosen rows. A new cluster may be as large as theirs."""
        count, new = self.count[chosen], self.new
        weight = None if self.weight is None else self.weight[chosen]
        if self.cluster is not None:
            mass = count if weight is None else count * weight
            new = float(np.bincount(self.cluster[chosen], mass).max(initial=new))
        return conformal_quantile(self.score[chosen], count, weight, level, new)

    def quantiles(self, codes: Array, levels: Sequence[Fraction]) -> list[float | None]:
        """Each code's quantile, at its own level."""
        parts = zip(levels, rows_of_each(codes[self.row], len(levels)), strict=True)
        return [self.quantile(level, part) for level, part in parts]


def _groups_of(rows: Predictions, columns: Sequence[str]) -> tuple[list[Group], Array]:
    return combinations((rows.groups[column] for column in columns), len(rows))


def _classes_under(level: float, covered: Array, given: RuleRows, column: str | None) -> str:
    """The classes whose coverage is surely under the level, overall or in a column's groups.

    They are listed from the lowest, each with its coverage.
    """
    inside = np.flatnonzero(~given.rows.is_outside)
    rows, width = given.rows.take(inside), len(given.rows.classes)
    if not len(rows):
        return ""
    group = 0 if column is None else rows.groups[column].codes
    keys, cell = np.unique(group * width + rows.outcome.astype(np.intp), return_inverse=True)
    rates = rates_by_cell(rows, cell, len(keys), covered[inside], np.ones(len(rows)))
    coverage = rates.value
    highest = coverage if given.alpha is None else rates.upper_bounds(given.alpha / len(keys))
    under, shown = sorted(np.flatnonzero(highest < level), key=lambda at: coverage[at]), []
    for at in under[:_MOST_NAMED]:
        code, label = divmod(int(keys[at]), width)
        within = "" if column is None else f" in {words.quoted(rows.groups[column].names[code])}"
        shown.append(f"{words.quoted(rows.classes[label])}{within} {words.percent(coverage[at])}")
    more = len(under) - len(shown)
    return ", ".join(shown) + (f", and {more:,} more are well under it" if more else "")


class _OutsideShare(NamedTuple):
    """The share of rows with a label outside the classes: as `seen`, and its upper bound."""

    seen: Fraction
    most: Fraction


def _outside_share(rows: Predictions, given: RuleRows) -> _OutsideShare:
    """The bound stands in for the share, or a lucky sample would promise what no set can give."""
    is_outside, design = floats(rows.is_outside), given.design
    if not is_outside.any():
        return _OutsideShare(Fraction(0), Fraction(0))
    sides = (design.mass_of_rows(rows, side) for side in (is_outside, 1 - is_outside))
    found = design.estimate(design.rate(next(sides), next(sides)))
    seen = float(found.value or 0)
    most = found.high or seen
    if has_clusters(rows) and given.alpha is not None:
        rate = rates_by_cell(rows, np.zeros(len(rows), np.intp), 1, is_outside, np.ones(len(rows)))
        most = float(rate.upper_bounds(given.alpha / 2)[0])
    shares = (Fraction(share).limit_denominator(10**12) for share in (seen, most))
    return _OutsideShare(*shares)


def _tuned(rule: Conformal, given: RuleRows, coverage: Fraction) -> tuple[Conformal, Array]:
    """The penalty that gives the smallest sets on a fifth of the rows, and the others' counts."""
    rows, random, population = given.rows, given.random, given.is_population
    if not population and independent_units(rows) < _FEWEST_TO_TUNE:
        return replace(rule, penalty=0.1, free_ranks=1), rows.counts
    fifth, rest = (rows.counts, rows.counts) if population else split(rows, [1, 4], random)
    tuning, draws = given.recounted(fifth), random.random(np.count_nonzero(fifth))

    def threshold(candidate: Conformal, random: np.random.Generator) -> float | None:
        return _Scored.of(candidate, replace(tuning, random=random)).quantile(coverage)

    def mean_size(candidate: Conformal) -> float:
        fitted = replace(candidate, threshold=threshold(candidate, np.random.default_rng(0)))
        sets = decide_rows(fitted, tuning.rows, draws).sets
        assert sets is not None
        return float(tuning.rows.mass @ set_sizes(sets))

    usual_rank = (threshold(replace(rule, penalty=2.0), random) or 2) // 2
    grid = itertools.product(_PENALTIES, sorted({1, int(usual_rank)}))
    return min((replace(rule, penalty=p, free_ranks=k) for p, k in grid), key=mean_size), rest
