"""What every goal must give, and the registry that finds each goal in this package's files."""

import inspect
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from demur import decide, words
from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.groups import combinations, group_order, rows_of_each
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import cluster_numbers, has_clusters, recounted
from demur.core.tally import Cutpoints
from demur.decide import signs
from demur.decide.evidence import heaviest_up_to
from demur.decide.per_group import Group, title
from demur.decide.rule import FittedRule, Guarantee, Rule, decide_rows
from demur.decide.thresholds import Thresholds
from demur.options import Numeric, proportion

if TYPE_CHECKING:
    from demur.metrics.variance import Design

NOTHING_ASSUMED = "Nothing."
TRUE_PROBABILITIES = "The calibrated probabilities are each row's true ones."
HALF = Fraction(1, 2)
_ALMOST_NONE = 0.05
_MOST_CASES = 6


@dataclass(frozen=True)
class RuleRows:
    """The `rows` that set a rule, as it reads them, with their entries of what the goal `prepared`.

    `rows_given` is the user's count, and `unsplit` has those rows as they came. Under a base
    rate, the weights include the `class_weights` of a negative and of a positive. Rows that were
    `unpicked` for a label have the weight that one would have given them.
    """

    rows: Predictions
    prepared: Array
    design: "Design"
    random: np.random.Generator
    rows_given: int
    unsplit: Predictions
    class_weights: tuple[float, float] | None = None
    unpicked: Predictions | None = None

    @property
    def is_population(self) -> bool:
        return self.design.confidence_level is None

    @property
    def alpha(self) -> float | None:
        """δ, the chance that the rows mislead a promise. A population has none."""
        level = self.design.confidence_level
        return None if level is None else float(1 - level)

    @property
    def confidence(self) -> float | None:
        return None if self.alpha is None else round(1 - self.alpha, 12)

    def recounted(self, count: Array) -> Self:
        """The rows whose new count is above zero."""
        return replace(self, rows=recounted(self.rows, count), prepared=self.prepared[count > 0])

    def by_group(self, columns: Sequence[str]) -> dict[Group, Self]:
        """The rows of each combination of the columns' names. With no columns, all are one.

        A group whose rows all went to the calibrator is here too, with none.
        """
        if not columns:
            return {(): self}
        groups, group = combinations((self.rows.groups[name] for name in columns), len(self.rows))
        every, _ = combinations((self.unsplit.groups[name] for name in columns), len(self.unsplit))
        members = dict.fromkeys(every, np.empty(0, np.intp))
        members |= zip(groups, rows_of_each(group, len(groups)), strict=True)
        return {
            names: replace(self, rows=self.rows.take(own), prepared=self.prepared[own])
            for names, own in sorted(members.items(), key=lambda e: [*map(group_order, e[0])])
        }

    def given_in(self, columns: Sequence[str], group: Group) -> float:
        """The user's count of a group's rows, with those that went to the calibrator."""
        every, place = combinations((self.unsplit.groups[c] for c in columns), len(self.unsplit))
        return float(self.unsplit.counts[place == list(every).index(group)].sum())

    def heaviest_up_to(self, marks: Array, outcome: int, sign: int = 1) -> Array:
        """For each mark, the most that a row with sign × score up to it would weigh, had it that
        outcome and a label."""
        weight, position = self.rows.weight, floats(self.rows.score)
        if weight is None:
            return np.ones(len(marks))
        factors = np.array(self.class_weights or (1.0, 1.0))
        weight = floats(weight) / factors[self.rows.outcome.astype(np.intp)]
        if self.unpicked is not None:
            weight = np.append(weight, self.unpicked.mass / self.unpicked.counts)
            position = np.append(position, self.unpicked.score)
        return heaviest_up_to(marks, sign * position, weight * factors[outcome])

    @property
    def heaviest_row(self) -> float:
        """The most that any row weighs, or would have with a label."""
        seen = 1.0 if self.rows.weight is None else float(self.rows.weight.max())
        if self.unpicked is None or self.unpicked.weight is None:
            return seen
        return max(seen, float(self.unpicked.weight.max()) * max(self.class_weights or [1.0]))

    def heaviest_unit(self, part: Predictions) -> float:
        """The mass to allow a new row: that of any row, or of any cluster in the `part`."""
        if self.is_population:
            return 0.0
        if (cluster := cluster_numbers(part)) is None:
            return self.heaviest_row
        return float(np.bincount(cluster, part.mass).max(initial=self.heaviest_row))

    def guarantee(self, claim: str, confidence: float | None = None) -> Guarantee:
        """The claim, with what it assumes of these rows."""
        if self.is_population:
            return Guarantee(claim, "The fitting rows are the whole population.")
        assumes = "New rows come from the same distribution as the fitting rows, independently."
        if has_clusters(self.rows):
            assumes = (
                "New clusters come from the same distribution as the fitting ones, independently. "
                "The guarantee counts effective rows, and so is approximate."
            )
        if self.unsplit.weight is not None:
            assumes += " The weights are right. Under uneven weights the guarantee is approximate."
        return Guarantee(claim, assumes, confidence)

    def resampled(self) -> list[str]:
        """A note, for a goal that rests on the share of positives, if that seems to be made up."""
        is_as_drawn = not self.is_population and self.class_weights is None
        is_one_event = self.unsplit.kind not in (Kind.CLASSES, Kind.TOP_LABEL)
        return list(signs.balanced(self.unsplit)) if is_as_drawn and is_one_event else []

    def too_few(self, note: str) -> tuple[str, ...]:
        """A note of too few rows, and others on why they count for less than their number."""
        return note, *self.why_few(1)

    def why_few(self, groups: int) -> list[str]:
        """Why the rows count for less than their number, where they do."""
        rows, causes = self.rows, []
        if self.is_population:
            return []
        if groups > 1:
            causes.append(
                f"The {groups:,} groups share the chance of being wrong. Merge small ones, or "
                "leave them out with --where, and nothing is then promised of them apart."
            )
        if (cluster := cluster_numbers(rows)) is not None:
            causes.append(
                f"The rows are in {words.counted(cluster.max() + 1, 'cluster')}, and a new cluster "
                "may be as large as any and wholly wrong, so it takes more clusters, not more rows "
                "of these."
            )
        if rows.weight is not None and self.unsplit.weight is not None:
            causes.append(
                "Uneven weights are part of the cause: the rows weigh as much as "
                f"{rows.mass.sum() / self.heaviest_row:,.1f} of the heaviest, and only that "
                "counts. Label more of the rows that have the largest weights, or lowest chances."
            )
        return causes


@dataclass(frozen=True)
class Promise:
    """The `level` that a goal promises of one `figure` of the report, as a floor or a ceiling."""

    figure: str
    noun: str
    level: Fraction
    is_ceiling: bool = False


@dataclass(frozen=True, kw_only=True)
class Goal(ABC):
    """What a user asks of the decisions. A subclass in any file of this package is registered.

    Applying a policy imports every goal's file, so one that needs SciPy imports it in `fit`.

    Attributes:
        rule: The kind of rule that it fits, which gives its figures, SQL and part in a monitor.
        needs_own_rows: Whether it sets its rule on rows, which the calibrator must not have seen.
        works_on_sums: Whether a tally is enough for it. If so, it gives its `cutpoints`.
        refitted_on_folds: Whether the report judges it by cross-validation.
        examples: Options that cover what it can do. Every law is tested on each.
        reads_order: Whether only the order of the scores matters to it. Its rule then reads the
            model's own score, and every row can set it.
        takes_top_labels: Whether a top label and its confidence are enough for it.
        reads_both_ends: Whether it counts rows of either label, as a budget does, and so needs
            each condensed row's `OTHER_END`.
        columns: The group columns that its options name, which are read even if `--by` omits them.
    """

    rule: ClassVar[type[Rule]]
    needs_own_rows: ClassVar[bool]
    works_on_sums: ClassVar[bool]
    refitted_on_folds: ClassVar[bool]
    examples: ClassVar[Sequence[Mapping[str, object]]]
    reads_order: ClassVar[bool] = False
    takes_top_labels: ClassVar[bool] = False
    reads_both_ends: ClassVar[bool] = False
    columns: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        for name in Goal.__annotations__:
            if not hasattr(cls, name):
                raise TypeError(f"The goal {cls.__name__} does not declare {name}.")

    @property
    def condenses(self) -> bool:
        """Whether a rule that meets it on condensed rows meets it on the rows too."""
        return True

    @classmethod
    @abstractmethod
    def parse(cls, *_: Any, **options: Any) -> Self:
        """The goal, from checked options. Its keywords are the options that the goal takes, and
        those with no default are the ones that ask for it."""

    @abstractmethod
    def fit(self, given: RuleRows) -> FittedRule:
        """The rule, with what it promises."""

    def check(self, kind: Kind, by: Sequence[str]) -> None:  # noqa: B027
        """Refuses, before any row is read, input of a kind or with groups that cannot serve."""

    @property
    def spares_rows(self) -> bool:
        """Whether more rows are worth so much to it that auto may leave the scores as they are."""
        return True

    def groups_read(self, by: Sequence[str]) -> Sequence[str]:
        """Which of the group columns its rule will read."""
        return self.columns

    @property
    def promises(self) -> tuple[Promise, ...]:
        """What it promises overall, so that the report can name a group that falls short."""
        return ()

    @property
    def levels(self) -> dict[str, float]:
        """What a monitor must aim at to keep it, by flag, where the rule does not hold that."""
        return {}

    def chance_right(self, rule: Rule, given: RuleRows) -> Array:
        """For each row, the chance that the rule answers with its true class."""
        decided = decide_rows(rule, given.rows, None)
        is_right = decided.choice == given.rows.outcome
        return floats(is_right if decided.abstain is None else is_right & ~decided.abstain)

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        """What the promise hides: that one of two outcomes almost never gets its own answer."""
        rows = given.rows
        if len(rows.classes) != 2 or rows.kind is Kind.TOP_LABEL:
            return []
        answers = [("no", "the rows that are not events"), ("yes", "the events")]
        if rows.kind is Kind.CLASSES:
            answers = [(words.quoted(name), "the rows of that class") for name in rows.classes]
        right, notes = self.chance_right(rule, given), []
        for outcome, (answer, whose) in enumerate(answers):
            mass = floats(rows.mass) * (rows.outcome == outcome)
            if mass.any() and (share := float(mass @ right / mass.sum())) < _ALMOST_NONE:
                few = f"only {words.percent(share)}" if share > 1e-9 else "none"
                notes.append(
                    f"The rule answers {answer} for {few} of {whose}. A rule can meet its goal "
                    "without finding them, so that is no sign of a useful model."
                )
        return notes

    def prepare(self, rows: Predictions) -> Array:
        """Something of each row that is worked out once, and not again for each fold."""
        return np.empty((len(rows), 0))

    def cutpoints(self) -> Cutpoints:
        """The scores at which a tally's grid must split, for this goal to work on its sums."""
        raise NotImplementedError

    @classmethod
    def options(cls) -> list[str]:
        return list(inspect.signature(cls.parse).parameters)

    @classmethod
    def required(cls) -> list[str]:
        found = inspect.signature(cls.parse).parameters.values()
        return [option.name for option in found if option.default is option.empty]


@dataclass(frozen=True, kw_only=True)
class RankingGoal(Goal):
    """A goal about one event, which sets thresholds on the score by tests of all the rows."""

    rule = Thresholds
    needs_own_rows = True
    works_on_sums = False
    # On fewer rows it would be another, more cautious rule.
    refitted_on_folds = False
    reads_order = True
    examples: ClassVar[Sequence[Mapping[str, object]]] = ()

    def check(self, kind: Kind, by: Sequence[str]) -> None:
        check_one_event(kind, flags(self.required()[:1]))

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        assert isinstance(rule, Thresholds)
        notes: list[str] = []
        if not given.is_population:
            if rule.min_recall is not None:
                notes += signs.cut_off(given.unsplit)
            if rule.min_precision is not None or rule.budget is not None:
                notes += given.resampled()
            notes += [] if given.unsplit.is_condensed else signs.copied(given.unsplit)
        return notes + super().cautions(rule, given)


def check_one_event(kind: Kind, flag: str) -> None:
    if kind is Kind.CLASSES:
        raise DemurError(f"{flag} is for one event. Name its class with --positive.")


def moved_threshold(threshold: Numeric) -> Fraction:
    """`--threshold` beside another goal, where it stands for a ratio of costs."""
    return proportion("--threshold, as a calibrated probability,", threshold, ends=False)


def check_threshold(threshold: Fraction, kind: Kind) -> None:
    """Refuses a threshold other than 1/2 where there is no one probability for it to cut."""
    if threshold == HALF:
        return
    check_one_event(kind, "--threshold")
    if kind is Kind.TOP_LABEL:
        raise DemurError(
            "--threshold is for one event's probability. To pass on the top labels whose "
            f"confidence is under it, give --reject-cost {words.setting(1 - threshold)} alone."
        )
    if kind is Kind.RATING:
        raise DemurError(
            "In a policy, --threshold cuts the calibrated probability, not the rating. Drop "
            "it, or turn the rating into a probability first."
        )


def check_each_has_rows(
    given: RuleRows, parts: Mapping[Group, RuleRows], goal: str, fewest: int
) -> None:
    """Refuses a group so small that the split left the rule none of its rows."""
    if bare := [title(group) for group, part in parts.items() if not len(part.rows)]:
        needed = math.ceil(fewest * given.rows_given / given.rows.total_count)
        raise DemurError(
            f"No policy was made: {goal} cannot be promised for {words.listed(bare)}. With so few "
            f"rows, none was left to set the rule, and it takes at least {needed:,} rows of each "
            f"group. {' '.join(given.why_few(len(parts)))}"
        )


def named_cases(groups: Sequence[Group], case: Callable[[Group], str]) -> str:
    """A sentence for each of the first few groups, on what its rows have."""
    shown = [
        f"{words.quoted(title(group))} has {case(group)}." if group else f"There are {case(group)}."
        for group in groups[:_MOST_CASES]
    ]
    if rest := groups[_MOST_CASES:]:
        shown.append(f"{words.listed(map(title, rest), 20)} fall short too.")
    return " ".join(shown)


@cache
def goals() -> tuple[type[Goal], ...]:
    """Every goal that a file of this package defines."""
    names = [f"{decide.__name__}.{file.name}" for file in pkgutil.iter_modules(decide.__path__)]
    return tuple(
        value
        for name in names
        for value in vars(import_module(name)).values()
        if inspect.isclass(value)
        and issubclass(value, Goal)
        and value.__module__ == name != __name__
    )


def goal_for(options: Mapping[str, object]) -> Goal:
    """The one goal that takes all of these options, and needs no other."""
    asked = [goal for goal in goals() if set(goal.required()) <= set(options)]
    for goal in asked:
        if set(options) <= set(goal.options()):
            return goal.parse(**options)
    asking = [name for name in options if any(name in goal.required() for goal in asked)]
    served = [goal for goal in asked if set(asking) <= set(goal.options())]
    if asked and not served:
        raise DemurError(f"{flags(asking)} each set the rule. Give only one.")
    stray = next(name for name in options if not served or name not in served[0].options())
    owners = [goal for goal in goals() if stray in goal.options()]
    owners = [goal for goal in owners if len(goal.required()) == 1] or owners
    lacking = [flags(name for name in goal.required() if name not in options) for goal in owners]
    if len(lacking) > 1:
        raise DemurError(f"{flags([stray])} goes with {', '.join(lacking[:-1])} or {lacking[-1]}.")
    raise DemurError(f"{flags([stray])} goes with {lacking[0]}. Give {lacking[0]} too.")


def flags(options: Iterable[str]) -> str:
    """The options as flags, in a sentence."""
    return " and ".join(f"--{name.replace('_', '-')}" for name in options)
