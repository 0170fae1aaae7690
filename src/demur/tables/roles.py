"""The table of roles: what a column can mean, how it is parsed, and what a missing cell does.

A role's name is its keyword and its flag. A new entry here is read from every source, checked,
accounted for, and handed on as `Predictions.extras[name]`. `--by`, `--segment` and `--feature` are
not roles: each takes any number of columns, which keep their own names.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from demur.core import limits
from demur.core.arithmetic import floats
from demur.tables.labels import is_missing
from demur.tables.parsers import FINITE, Chance, Key, Limit, Name, Number, Probability


@dataclass(frozen=True)
class Role:
    """What one column means.

    Attributes:
        parser: How its cells are read; None for "as the model's output is".
        is_output: It holds what the model gave. A call has exactly one such role.
        usual: The names under which its column is taken without being asked for.
        is_required: A missing cell leaves the row out, or with --strict is refused. Otherwise
            the row stays, with the name '' or the number NaN.
        refusal: If given, a missing cell in a row that would be used is refused, with this advice.
        noun: What `rows.left_out` says was missing, if not the role's name.
        is_mass: A row with 0 here is left out.
        in_tally: A tally keeps what an audit needs of it. Otherwise the audit holds the rows,
            and refuses tallies and Spark.
        is_incidental: Rows that differ only here are the same row to a fit.
    """

    name: str
    parser: Name | Number | None
    _: KW_ONLY
    is_output: bool = False
    usual: tuple[str, ...] = ()
    is_required: bool = True
    refusal: str | None = None
    noun: str | None = None
    is_mass: bool = False
    in_tally: bool = False
    is_incidental: bool = False

    @property
    def is_per_class(self) -> bool:
        """Whether it is an output with one number for each class."""
        return self.is_output and isinstance(self.parser, Number) and self.parser.takes_lists


def _output(name: str, parser: Number, usual: tuple[str, ...] = ()) -> Role:
    return Role(name, parser, is_output=True, usual=usual, noun="score", in_tally=True)


# What an outcome's name means depends on the other rows, so `Interpreter` settles that.
_OUTCOME = Name(is_missing=is_missing)
_SCORE = Probability(
    hint="For log-odds give --logit, for a ranking --rating, and for percentages add a % sign."
)
_CONFIDENCE = Probability(hint="For percentages, add a % sign or divide by 100.")
_CHANCE = Chance(
    hint="Give the chance that the row was picked, not its inverse; for percentages, add a % sign."
)
# The reader settles these too: a proxy is spelled as the label is, and a time needs its period.
_UNSETTLED = Name(repeats=False)
_NO_CLUSTER = (
    "Fill it in, with a value of its own for a row that stands alone; if NA is a real name, rename "
    "it. Leaving such rows out could hide a fault."
)
_POSSIBLE = Limit(lambda z: z == np.inf, "cannot be one class's logit. Use finite numbers.")
_NOT_NEGATIVE = Limit(lambda values: values < 0, "is negative, and a {role} cannot be.")
_WEIGHT_RANGE = Limit(
    lambda w: (w > 0) & (floats(w) < limits.SMALLEST_WEIGHT) | (floats(w) > limits.LARGEST_WEIGHT),
    f"is outside the range of weights, {limits.SMALLEST_WEIGHT:g} to {limits.LARGEST_WEIGHT:g}. "
    "Rescaling them all changes nothing.",
)
_WHOLE = Limit(lambda n: n % 1 != 0, "is not a whole number of rows. Give it as --weight.")
_COUNTABLE = Limit(lambda n: n > limits.LARGEST_COUNT, "is more rows than can be counted exactly.")
_WEIGHT = Number(limits=(FINITE, _NOT_NEGATIVE, _WEIGHT_RANGE))
_COUNT = Number(limits=(FINITE, _NOT_NEGATIVE, _WHOLE, _COUNTABLE), is_whole=True)
_PEOPLE = Limit(lambda n: n % 1 != 0, "is not a whole number. Give how many, not what share.")
_SELECTED = Number(limits=(FINITE, _NOT_NEGATIVE, _PEOPLE), is_whole=True)

# A row that lacks several values is counted under the first of them in this order.
_TABLE = (
    Role("label", _OUTCOME, usual=("label", "y", "y_true", "target", "outcome"), in_tally=True),
    _output("score", _SCORE, usual=("score", "p", "prob", "probability", "y_prob")),
    _output("logit", Number(limits=(), is_logit=True)),
    _output("probs", Probability(hint="For logits, give --logits.", takes_lists=True)),
    _output("logits", Number(limits=(_POSSIBLE,), is_logit=True, takes_lists=True)),
    _output("rating", Number()),
    # Read as the columns that derived.py makes of it.
    Role("logprobs", Name(), is_output=True, noun="prediction"),
    Role("prediction", _OUTCOME, is_output=True, in_tally=True),
    Role("selected", _SELECTED, is_output=True, noun="number selected", in_tally=True),
    Role("confidence", _CONFIDENCE, noun="score", in_tally=True),
    Role("weight", _WEIGHT, is_mass=True, in_tally=True),
    Role("count", _COUNT, is_mass=True, in_tally=True),
    Role("cluster", Key(), is_required=False, refusal=_NO_CLUSTER, in_tally=True),
    Role("chance", _CHANCE, is_required=False, in_tally=True),
    Role("proxy", _UNSETTLED, is_required=False, in_tally=True),
    Role("time", _UNSETTLED, is_required=False, in_tally=True),
    Role("baseline", None, is_required=False, is_incidental=True),
    Role("id", Name(repeats=False), is_incidental=True),
    Role("text", Name(repeats=False), is_required=False, is_incidental=True),
    Role("image", Name(repeats=False), is_required=False, is_incidental=True),
    Role("reason", Name(), is_incidental=True),
    Role("validation", Name(), is_required=False),
)
ROLES = {role.name: role for role in _TABLE}
OUTPUT_ROLES = tuple(role.name for role in _TABLE if role.is_output)
CLASS_ROLES = tuple(role.name for role in _TABLE if role.is_per_class)
