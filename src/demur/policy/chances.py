"""Rows that were picked for a label with known chances, as rows to fit a policy on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demur import words
from demur.core import limits
from demur.core.arithmetic import Array, floats
from demur.core.errors import DemurError
from demur.core.predictions import Predictions
from demur.metrics.missing_labels import Gap

_STANDARD_ERRORS = 4


def weighted_by_chance(rows: Predictions) -> Predictions:
    """Labelled rows, each weighted by the inverse of its chance (Horvitz and Thompson, 1952)."""
    weight = 1 / _chances(rows) if rows.weight is None else rows.weight / _chances(rows)
    extras = {role: column for role, column in rows.extras.items() if role != "chance"}
    return replace(rows, weight=weight, extras=extras)


def chance_gap(labelled: Predictions, others: Sequence[Predictions]) -> Gap | None:
    """What to say first, if the labelled rows plainly stand for fewer rows than there are.

    Σ 1/π over them should be near the number of rows, with the variance Σ (1 − π) / π².
    """
    chance, count = _chances(labelled), floats(labelled.counts)
    total = labelled.total_count + sum(rows.total_count for rows in others)
    implied = float(count @ (1 / chance))
    variance = count @ ((1 - chance) / chance**2) + (1 / chance.min()) ** 2
    if implied >= min(total - _STANDARD_ERRORS * variance**0.5, 0.95 * total):
        return None
    return Gap(
        "Labels",
        f"By their chances, the rows with a label stand for about {implied:,.0f} of the "
        f"{total:,} rows.",
        "Label every row that was picked, and pick enough that each kind of row has some.",
    )


def _chances(rows: Predictions) -> Array:
    chance = floats(np.asarray(rows.extras["chance"]))
    if (is_unusable := ~(chance >= limits.SMALLEST_WEIGHT)).any():
        raise DemurError(
            f"The --chance is missing or 0 on {words.counted(is_unusable.sum(), 'row')} with a "
            "label. Give each its chance of being picked: 1 if it was sure to be."
        )
    return chance
