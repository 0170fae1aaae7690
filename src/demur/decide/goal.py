"""What every goal must give, and the registry that finds each goal in this package's files."""

import inspect
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from demur import decide, words
from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import recounted
from demur.core.tally import Cutpoints
from demur.decide.rule import FittedRule, Guarantee, Rule, decide_rows

if TYPE_CHECKING:
    from demur.metrics.variance import Design

NOTHING_ASSUMED = "Nothing."
_ALMOST_NONE = 0.05


@dataclass(frozen=True)
class RuleRows:
    """The calibrated `rows` that set a rule, with their entries of what the goal `prepared`.

    `rows_given` is the user's count, and `unsplit` has those rows as they came.
    """

    rows: Predictions
    prepared: Array
    design: "Design"
    random: np.random.Generator
    rows_given: int
    unsplit: Predictions

    @property
    def is_population(self) -> bool:
        from demur.metrics.variance import Population

        return isinstance(self.design, Population)

    def recounted(self, count: Array) -> Self:
        """The rows whose new count is above zero."""
        return replace(self, rows=recounted(self.rows, count), prepared=self.prepared[count > 0])

    def guarantee(self, claim: str, confidence: float | None = None) -> Guarantee:
        """The claim, with what it assumes of these rows."""
        assumes = "New rows come from the same distribution as the fitting rows, independently."
        if self.is_population:
            assumes = "The fitting rows are the whole population."
        elif self.rows.weight is not None:
            assumes += " The weights are right. Under uneven weights the guarantee is approximate."
        return Guarantee(claim, assumes, confidence)

    def too_few(self, note: str) -> tuple[str, ...]:
        """A note of too few rows; and one on their weights, of which the largest sets the count."""
        if self.rows.weight is None or self.is_population:
            return (note,)
        return note, (
            "Uneven weights are part of the cause: the rows weigh as much as "
            f"{self.rows.mass.sum() / self.rows.weight.max():,.1f} of the heaviest, and only that "
            "counts. Label more of the rows that have the largest weights."
        )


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
        column: A group column that its options name, and that is read even if `--by` omits it.
    """

    rule: ClassVar[type[Rule]]
    needs_own_rows: ClassVar[bool]
    works_on_sums: ClassVar[bool]
    refitted_on_folds: ClassVar[bool]
    examples: ClassVar[Sequence[Mapping[str, object]]]
    column: str | None = None

    def __init_subclass__(cls) -> None:
        for name in Goal.__annotations__:
            if not hasattr(cls, name):
                raise TypeError(f"The goal {cls.__name__} does not declare {name}.")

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

    def groups_read(self, by: Sequence[str]) -> Sequence[str]:
        """Which of the group columns its rule will read."""
        return () if self.column is None else (self.column,)

    def chance_right(self, rule: Rule, given: RuleRows) -> Array:
        """For each row, the chance that the rule answers with its true class."""
        decided = decide_rows(rule, given.rows, None)
        is_right = decided.choice == given.rows.outcome
        return floats(is_right if decided.abstain is None else is_right & ~decided.abstain)

    def cautions(self, rule: Rule, given: RuleRows) -> list[str]:
        """What the promise hides: that one of two outcomes almost never gets its own answer."""
        rows = given.rows
        if len(rows.classes) != 2:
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
    if len(asked) > 1:
        asking = [name for name in options if any(name in goal.required() for goal in asked)]
        raise DemurError(f"{flags(asking)} each set the rule. Give only one.")
    stray = next(name for name in options if not asked or name not in asked[0].options())
    owner = next(goal for goal in goals() if stray in goal.options())
    lacking = flags(name for name in owner.required() if name not in options)
    raise DemurError(f"{flags([stray])} goes with {lacking}. Give {lacking} too.")


def flags(options: Iterable[str]) -> str:
    """The options as flags, in a sentence."""
    return " and ".join(f"--{name.replace('_', '-')}" for name in options)
