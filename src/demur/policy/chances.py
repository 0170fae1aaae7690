"""Rows that were picked for a label with known chances, as rows to fit a policy on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demur import words
from demur.core import limits
from demur.core.arithmetic import Array, floats, ranks
from demur.core.errors import DemurError
from demur.core.groups import combinations
from demur.core.predictions import Predictions
from demur.core.tally import Sums
from demur.decide.per_group import title
from demur.metrics.chances import chances_gap
from demur.metrics.few_labels import with_chances
from demur.metrics.grouping import GroupRules, groupings
from demur.metrics.missing_labels import Gap
from demur.metrics.settings import Settings


def weighted_by_chance(rows: Predictions) -> Predictions:
    """Labelled rows, each weighted by the inverse of its chance (Horvitz and Thompson, 1952)."""
    weight = 1 / _chances(rows) if rows.weight is None else rows.weight / _chances(rows)
    extras = {role: column for role, column in rows.extras.items() if role != "chance"}
    return replace(rows, weight=weight, extras=extras)


def passed_over(unlabelled: Predictions) -> Predictions | None:
    """The rows that had a chance and were not picked, each with the weight that it would have had.

    A guarantee allows for one more row as heavy as any of them, or a thinly sampled kind of row
    would be ignored just when none of it was drawn. None stands for more than the rows whose chance
    is as low, so that one stray chance does not void a fit.
    """
    rows = unlabelled.take(np.flatnonzero(np.asarray(unlabelled.extras["chance"]) > 0))
    if not len(rows):
        return None
    chances, place = ranks(floats(np.asarray(rows.extras["chance"])))
    weight = np.minimum(1 / chances, np.cumsum(np.bincount(place, floats(rows.counts))))[place]
    return replace(rows, weight=weight if rows.weight is None else weight * rows.weight, extras={})


def chance_gap(sums: Sums, *, keep_case: bool) -> Gap | None:
    """What to say first, if the labelled rows do not stand for all the rows, as an audit would."""
    tally, layout = with_chances(sums), sums.layout
    settings = Settings(layout.kind, True, layout.cutpoints, {}, None, has_threshold=False)
    return chances_gap(tally, groupings(tally, GroupRules(keep_case)), settings)


def group_gap(
    labelled: Predictions, unlabelled: Predictions, columns: Sequence[str], *, keep_case: bool
) -> Gap | None:
    """What to say first, if a group that a promise is made for has rows but no label."""
    if not columns:
        return None
    spell = str if keep_case else words.folded
    known, others = (
        {
            tuple(map(spell, group)): title(group)
            for group in combinations((rows.groups[name] for name in columns), len(rows))[0]
        }
        for rows in (labelled, unlabelled)
    )
    if bare := sorted(name for group, name in others.items() if group not in known):
        cause = f"No row of {words.listed(bare)} has a label."
        return Gap("Labels", cause, "Label a random sample of those rows too.")
    return None


def _chances(rows: Predictions) -> Array:
    chance = floats(np.asarray(rows.extras["chance"]))
    if (is_unusable := ~(chance >= limits.SMALLEST_WEIGHT)).any():
        raise DemurError(
            f"The --chance is missing or 0 on {words.counted(is_unusable.sum(), 'row')} with a "
            "label. Give each its chance of being picked: 1 if it was sure to be."
        )
    return chance
