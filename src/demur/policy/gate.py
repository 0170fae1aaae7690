"""`--abstain-on`: rows that a head gave some reason are handed over before the rule sees them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import MISSING
from demur.core.predictions import Categories, Predictions
from demur.core.reasons import REASONS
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


def with_gate(
    policy: "FittedPolicy", reasons: tuple[str, ...], masses: Mapping[tuple[str, str], Array]
) -> "FittedPolicy":
    """The policy that was fitted on the other rows, now handing these over, and saying so.

    `masses` has what is handed over, and the whole, by column and group. ('', '') is all the rows.
    """
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for (column, name), (part, whole) in masses.items():
        if whole:
            shares[column][name or MISSING] = float(part / whole)
    overall, kind = shares.pop("")[MISSING], " or ".join(reasons)
    notes = []
    for column, own in shares.items():
        ends = (
            f"{percent(own[n])} for {quoted(n)}"
            for n in (min(own, key=own.__getitem__), max(own, key=own.__getitem__))
        )
        notes.append(
            f"By {quoted(column)}, the share that is handed over as {kind} runs from "
            f"{' to '.join(ends)}. The figures of each group leave those rows out."
        )
    claim = (
        f"Rows that are {kind} are handed over, as {percent(overall)} of the fitting rows were. "
        f"The rest is said of the others. {policy.guarantee.claim}"
    )
    return replace(
        policy,
        abstain_on=reasons,
        guarantee=replace(policy.guarantee, claim=claim),
        notes=(*notes, *policy.notes),
        _report=policy._report and replace(policy._report, gated_share=overall),
    )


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
