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
from demur.core.groups import rows_of_each
from demur.core.predictions import Predictions, by_class
from demur.core.sampling import split, with_hard_labels
from demur.decide.goal import Goal, RuleRows
from demur.decide.rule import (
    NOT_ONE_VALUE,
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


@dataclass(frozen=True, kw_only=True)
class Conformal(Rule):
    """Gives each row the set of classes whose score is at most the `threshold`.

    LAC scores a class by 1 − p. APS scores it by the probability of the classes ranked above
    it, plus a random share of its own. RAPS adds `penalty` for each rank past `free_ranks`.

    A threshold of None lets every class in. `per_class`, or `per_group` by the `column`,
    overrides the overall `threshold`.
    """

    kind: Literal["coverage"] = "coverage"
    sets: SetMethod
    threshold: float | None
    penalty: float = 0.0
    free_ranks: int = 0
    per_class: tuple[float | None, ...] | None = None
    column: str | None = None
    per_group: Mapping[str, float | None] | None = None

    in_monitor = InMonitor(keeps_rule=False, answers_top_class=True)
    tables = (("coverage", "mean_set_size", "empty_sets"),)
    titles: ClassVar = {
        "coverage": "Coverage",
        "mean_set_size": "Mean set size",
        "empty_sets": "Empty sets",
    }

    @property
    def columns(self) -> tuple[str, ...]:
        return () if self.column is None else (self.column,)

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
        if self.per_class or self.column:
            where = f"a threshold for each {words.quoted(self.column) if self.column else 'class'}"
        return f"{self.sets.upper()} sets, with {where}."

    def sql(self, row: sql.Row, probability: str) -> str:
        raise DemurError(NOT_ONE_VALUE)

    def shares_before(self, trial: Trial) -> Shares:
        return trial.accuracy(trial.old_choice())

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
        if not figures["empty_sets"].value:
            return []
        return [
            "An empty set is valid: no class is likely enough to be needed for the coverage. "
            "It counts as a miss, and is a row to hand to a person."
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
        limit = self._limits(Cases(base, rows.groups)).ravel()
        room = (limit[rows.outcome.astype(np.intp)] if self.per_class else limit) - base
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
        # Sums taken in another order differ by more roundings than one subtraction does.
        slack = _SLACK if self.sets == "lac" else 1e-12

        def limits(thresholds: Sequence[float | None]) -> Array:
            return np.array([np.inf if t is None else t + slack for t in thresholds])

        if self.column is None or self.per_group is None:
            return limits(self.per_class or [self.threshold])
        column = cases.groups[self.column]
        own = limits([self.per_group.get(name, self.threshold) for name in column.names])
        return floats(own[column.codes, None])


@dataclass(frozen=True)
class Coverage(Goal):
    """Sets the threshold at the conformal quantile of the true classes' scores.

    It sets one more for each class if `per_class`, or for each group of the `column`.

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
    )

    @classmethod
    def parse(cls, *, coverage: Numeric, sets: str = "lac", per: object = None) -> Self:
        level = proportion("--coverage", coverage, ends=False)
        column = None if per in (None, "class") else str(per)
        return cls(
            level, choice("--sets", sets, get_args(SetMethod)), per == "class", column=column
        )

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
        scope, found = "", {"": rule.threshold}
        # A new row may weigh as much as any row, whatever their classes and groups.
        heaviest = None if rows.weight is None else float(rows.weight.max())
        if self.per_class:
            labels = rows.outcome.astype(np.intp)
            found = scored.quantiles(labels, dict.fromkeys(rows.classes, level), heaviest)
            rule, scope = replace(rule, per_class=tuple(found.values())), ", in each class"
        elif self.column is not None:
            groups = rows.groups[self.column]
            levels = {name: of_groups.get(name, level) for name in groups.names}
            found = scored.quantiles(groups.codes, levels, heaviest)
            rule = replace(rule, column=self.column, per_group=found)
            scope = f", in each group of {words.quoted(self.column)}"

        short = [name for name, threshold in found.items() if threshold is None]
        share = f"at least {words.setting(100 * self.coverage)}% of rows{scope}"
        averaged = "" if given.is_population else ", on average over fits"
        claim = f"The set holds the true class for {share}{averaged}."
        if given.unsplit.is_outside.any():
            counting = "are in no class, so this leaves them out" if self.per_class else "count"
            claim += f" Rows with a label outside the model's classes {counting}: all are misses."
        notes: tuple[str, ...] = ()
        if short:
            highest = max(of_groups.get(name, level) for name in short)
            is_uneven = rows.weight is not None and np.ptp(rows.weight) > 0
            if scope and is_uneven and not given.is_population:
                notes = (self._too_light(short, highest, rows),)
            else:
                notes = given.too_few(self._too_few(short, highest))
        return FittedRule(rule, given.guarantee(claim), notes)

    def chance_right(self, rule: Rule, given: RuleRows) -> Array:
        assert isinstance(rule, Conformal)
        return rule.chance_covered(given.prepared, given.rows)

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        notes = super().cautions(rule, given)
        if self.per_class:
            return notes
        target = float(self.coverage)
        # Well under is twice the misses allowed, but from 5 to 10 points under.
        well_under = target - min(max(1 - target, 0.05), 0.1)
        if short := _classes_under(well_under, self.chance_right(rule, given), given):
            shown = [f"{words.quoted(name)} {words.percent(own)}" for name, own in short]
            more = len(shown) - _MOST_NAMED
            rest = f", and {more:,} more are well under it" if more > 0 else ""
            notes.append(
                f"The coverage of {words.setting(100 * self.coverage)}% is for all classes "
                f"together. Least covered: {', '.join(shown[:_MOST_NAMED])}{rest}. --per class "
                "covers each class, with larger sets."
            )
        return notes

    def _levels(self, given: RuleRows) -> tuple[Fraction, dict[str, Fraction]]:
        """The coverage needed among labels that are classes: overall, and in each group."""
        if self.per_class or not given.unsplit.is_outside.any():
            return self.coverage, {}
        rows, parts = with_hard_labels(given.unsplit), {}
        if self.column is not None:
            groups = rows.groups[self.column].without_unused()
            members = rows_of_each(groups.codes, len(groups.names))
            parts = {name: rows.take(own) for name, own in zip(groups.names, members, strict=True)}
        overall = _outside_share(rows, given)
        shares = {name: _outside_share(own, given) for name, own in parts.items()}
        worst = max(shares, key=lambda name: shares[name].most, default=None)
        found, where = overall, "the rows"
        if worst is not None and shares[worst].most >= overall.most:
            found, where = shares[worst], f"the rows of {words.quoted(worst)}"
        room = 1 - found.most - self.coverage
        if room < 0 or (room == 0 and not given.is_population):
            raise DemurError(self._refusal(found, where))
        levels = {name: self.coverage / (1 - share.most) for name, share in shares.items()}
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

    def _too_few(self, short: list[str], level: Fraction) -> str:
        """The note on the classes or groups that have no threshold."""
        subject, effect, each = "There are", "every set holds every class", ""
        if self.per_class or self.column is not None:
            subject, each = f"{words.listed(short)} have no rows or", " of each"
            effect = "they are in every set" if self.per_class else "their sets hold every class"
        return (
            f"{subject} too few rows for a coverage of {words.setting(self.coverage)}, so "
            f"{effect}. The rule needs {ceil(level / (1 - level)):,} rows{each}: "
            "add rows, or lower --coverage."
        )

    def _too_light(self, short: list[str], level: Fraction, rows: Predictions) -> str:
        """The same note where uneven weights are the cause, with the first of them as a case."""
        assert rows.weight is not None
        if self.column is None:
            is_own, effect = rows.outcome == rows.classes.index(short[0]), "they are in every set"
        else:
            groups, effect = rows.groups[self.column], "their sets hold every class"
            is_own = groups.codes == groups.names.index(short[0])
        return (
            f"{words.listed(short)} have too little weight for a coverage of "
            f"{words.setting(self.coverage)}, so {effect}. A new row may be as heavy as the "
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
    population: bool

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
        return cls(row, score, (rows.counts / pieces)[row], weight, population)

    def quantile(
        self, level: Fraction, chosen: Array | slice = slice(None), heaviest: float | None = None
    ) -> float | None:
        weight = None if self.weight is None else self.weight[chosen]
        return conformal_quantile(
            self.score[chosen],
            self.count[chosen],
            weight,
            level,
            population=self.population,
            heaviest=heaviest,
        )

    def quantiles(
        self, codes: Array, levels: Mapping[str, Fraction], heaviest: float | None
    ) -> dict[str, float | None]:
        """Each name's quantile, at its own level. The `codes` count the names in order."""
        parts = zip(levels, rows_of_each(codes[self.row], len(levels)), strict=True)
        return {name: self.quantile(levels[name], part, heaviest) for name, part in parts}


def _classes_under(level: float, covered: Array, given: RuleRows) -> list[tuple[str, float]]:
    """The classes whose coverage is surely under the level, each with it, from the lowest."""
    from demur.metrics.intervals import Mean
    from demur.metrics.variance import Sample

    rows, design = given.rows, given.design
    is_inside = ~rows.is_outside
    label = rows.outcome.astype(np.intp)[is_inside]
    present = np.flatnonzero(np.bincount(label))

    def of_each(values: Array) -> Array:
        return np.bincount(label, floats(values)[is_inside])[present]

    hits, mass = of_each(rows.mass * covered), of_each(rows.mass)
    highest = coverage = hits / mass
    if isinstance(design, Sample):
        squares = (of_each(design.row_variances(rows, share)) for share in (covered, 1.0))
        highest = Mean.of_rate(hits, mass, *squares).high(design.alpha / len(present))
    under = sorted(np.flatnonzero(highest < level), key=lambda at: coverage[at])
    return [(rows.classes[present[at]], float(coverage[at])) for at in under]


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
    shares = (Fraction(share).limit_denominator(10**12) for share in (seen, found.high or seen))
    return _OutsideShare(*shares)


def _tuned(rule: Conformal, given: RuleRows, coverage: Fraction) -> tuple[Conformal, Array]:
    """The penalty that gives the smallest sets on a fifth of the rows, and the others' counts."""
    rows, random, population = given.rows, given.random, given.is_population
    if not population and rows.total_count < _FEWEST_TO_TUNE:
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
