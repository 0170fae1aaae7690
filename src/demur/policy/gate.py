"""`--abstain-on`: rows that a head gave some reason are handed over before the rule sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.predictions import Categories, Predictions
from demur.core.reasons import REASONS
from demur.core.rows import GATED, Rows
from demur.decide.rule import Decided
from demur.options import choice
from demur.words import listed, percent, quoted

if TYPE_CHECKING:
    from demur.policy.policy import FittedPolicy

# Each of these promises a share of all the rows, which rows set aside would upset.
_OF_ALL_ROWS = ("budget", "min_recall", "fair")


def checked_reasons(given: str | Iterable[str] | None, goal: Iterable[str]) -> tuple[str, ...]:
    """The reasons to hand over, beside the `goal`'s options that were given."""
    names = [given] if isinstance(given, str) else given or ()
    reasons = tuple(sorted({choice("--abstain-on", name, REASONS[1:]) for name in names}))
    if reasons and (other := next((name for name in goal if name in _OF_ALL_ROWS), None)):
        raise DemurError(
            f"--{other.replace('_', '-')} is a promise about all the rows, which --abstain-on "
            "would break. Drop one, or use --max-error, --reject-cost or --coverage."
        )
    return reasons


def with_gate(policy: "FittedPolicy", reasons: tuple[str, ...], rows: Rows) -> "FittedPolicy":
    """The policy that was fitted on the other rows, now handing these over, and saying so."""
    gated = rows.left_out.get(GATED, 0)
    claim = (
        f"Rows that are {' or '.join(reasons)} are handed over, as "
        f"{percent(gated / (gated + rows.used))} of the fitting rows were. The rest is said of "
        f"the others. {policy.guarantee.claim}"
    )
    return replace(policy, abstain_on=reasons, guarantee=replace(policy.guarantee, claim=claim))


def gated(reasons: Sequence[str], rows: Predictions) -> Array:
    """Marks the rows that have one of these reasons. Made-up rows have none."""
    found = rows.extras.get("reason") if reasons else None
    if not isinstance(found, Categories):
        return np.zeros(len(rows), dtype=bool)
    names = [name.lower() for name in found.names]
    if odd := {names[code] for code in np.unique(found.codes)} - set(REASONS):
        raise DemurError(f"A reason is one of {listed(REASONS)}, not {quoted(min(odd))}.")
    marks: Array = np.isin(names, reasons)[found.codes]
    return marks


def handed_over(decided: Decided, marks: Array) -> Decided:
    """The decisions with the marked rows abstaining. Their sets rule out no class."""
    abstain = marks if decided.abstain is None else decided.abstain | marks
    sets = None if decided.sets is None else decided.sets | marks[:, None]
    return Decided(decided.choice, abstain, sets)
