"""Slices that make no claim of parity: segments, and periods with their change over time."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np
from scipy import special

from demur import words
from demur.core.arithmetic import Array, floats, running_total
from demur.core.estimate import Estimate, best_value, estimate, undefined
from demur.core.groups import MISSING
from demur.core.histogram import Histogram
from demur.core.label_shares import SURELY_LABELLED
from demur.core.stack import Stack
from demur.core.tally import Sums
from demur.metrics.between_groups import describe_groups
from demur.metrics.differences import joint_margin
from demur.metrics.figures import Measured, measure
from demur.metrics.grouping import Grouping, sizes
from demur.metrics.intervals import correlation_of, normal_quantile
from demur.metrics.measure import Measure
from demur.metrics.results import Doubt, Period, Slice
from demur.metrics.settings import Settings
from demur.metrics.slices import Described
from demur.metrics.variance import Design, Population, Sample

CHANGES = (
    *("mean_score", "selection_rate", "base_rate", "observed_expected", "brier", "auc"),
    *("accuracy", "tpr", "fpr", "ppv", "expected_cost"),
)
# Rows with no date are a few if they are at most so many, or this share of a usual period.
_FEW_UNDATED, _OF_A_PERIOD = 5, 0.05


def segments(
    tally: Sums, every_row: Sums, grouping: Grouping, settings: Settings
) -> dict[str, Slice]:
    """The slice of each segment. They share one chance that a true calibration fails."""
    described, _ = describe_groups(tally, every_row, grouping, settings, is_charted=False)
    return {name: each.slice for (name,), each in described.items()}


def periods(
    tally: Sums, every_row: Sums, grouping: Grouping, settings: Settings
) -> dict[str, Period]:
    """The slice of each period, and how it differs from the reference."""
    described, _ = describe_groups(tally, every_row, grouping, settings, is_charted=False)
    found = {name: Period(**vars(each.slice)) for (name,), each in described.items()}
    others = [names for names in described if names not in (grouping.reference, (MISSING,))]
    if grouping.reference is None or not others:
        return found
    scored = dict(grouping.histograms(every_row.groups, every_row.cells))
    labelled = dict(grouping.histograms(tally.groups, tally.cells))
    level = settings.confidence_level
    wider = replace(settings, confidence_level=level and 1 - (1 - level) / len(others))

    def measured(names: tuple[str, ...]) -> dict[str, Measured]:
        return _for_change(described[names], labelled.get(names), wider)

    before = measured(grouping.reference)
    for names in others:
        psi, noise = _psi(scored[names], scored[grouping.reference], settings.design)
        after = measured(names)
        change = {n: _change(after[n], before[n], wider.design) for n in after if n in before}
        found[names[0]] = replace(found[names[0]], psi=psi, psi_if_stable=noise, change=change)
    return found


def surely_changed(found: Mapping[str, Period], design: Design) -> dict[str, list[str]]:
    """The figures in which each period differs from the reference, where any does.

    Each interval allows for the number of periods, and is stretched here for that of the figures.
    """
    changes = {name: own.change for name, own in found.items() if own.change}
    if not changes or not isinstance(design, Sample):
        return {}
    tail = design.alpha / 2 / len(changes)
    stretch = normal_quantile(tail / max(map(len, changes.values()))) / normal_quantile(tail)

    def is_sure(change: Estimate) -> bool:
        if change.value is None or change.low is None or change.high is None:
            return False
        nearer = change.low if change.value > 0 else change.high
        return abs(change.value) > stretch * abs(change.value - nearer)

    moved = {name: [n for n in own if is_sure(own[n])] for name, own in changes.items()}
    return {name: figures for name, figures in moved.items() if figures}


def without_unlabelled_periods(tally: Sums, grouping: Grouping) -> tuple[Sums, Doubt | None]:
    """The tally without the periods that have no labels yet, and a doubt that names them.

    Where few rows have labels, a short run of periods may have none by chance, and stays.
    """
    if tally.unlabelled is None:
        return tally, None
    every_row = tally.with_every_row()
    rows, labels = (
        sizes(grouping.name_of, own.groups, own.cells.totals["rows"]) for own in (every_row, tally)
    )
    share = sum(labels.values()) / sum(rows.values()) if tally.layout.chance else math.inf
    runs = (list(run) for has, run in groupby(grouping.names, labels.__contains__) if not has)
    bare = [n for run in runs if share * sum(rows[n] for n in run) >= SURELY_LABELLED for n in run]
    if not bare:
        return tally, None
    left_out = set(bare)
    kept = tally.of_groups(lambda group: grouping.name_of[group] not in left_out)
    assert kept is not None
    return kept, Doubt(
        "periods",
        f"No row of {words.listed([name for (name,) in bare], 4)} has a label, so the figures and "
        "verdicts that need one are about the other periods alone.",
    )


def undated_doubt(tally: Sums, grouping: Grouping) -> Doubt | None:
    """A doubt, if enough rows have no date to make up a period, or to change one."""
    if (MISSING,) not in grouping.names:
        return None
    every_row = tally.with_every_row()
    rows = sizes(grouping.name_of, every_row.groups, every_row.cells.totals["rows"])
    undated = round(rows.pop((MISSING,)))
    if undated <= max(_FEW_UNDATED, _OF_A_PERIOD * float(np.median([*rows.values()] or [0]))):
        return None
    (column,) = grouping.columns
    return Doubt(
        "dates",
        f"{undated:,} rows have no date, and may belong to any period or to a later one, so no "
        "requirement on periods can hold. Fill in their dates, or leave them out with --where "
        f"{words.quoted(column + '!=')}.",
    )


def _for_change(own: Described, labelled: Histogram | None, wider: Settings) -> dict[str, Measured]:
    """The figures whose change is given. Those that bring an interval get a wider one."""
    names = [name for name in CHANGES if getattr(own.slice, name)]
    rest = [n for n in names if n not in own.measures and getattr(own.slice, n).value is not None]
    again = measure(Stack.of([labelled]), wider, rest)[0] if labelled and rest else {}
    return {n: own.measures.get(n) or again.get(n) or getattr(own.slice, n) for n in names}


def _change(after: Measured, before: Measured, design: Design) -> Estimate:
    """The difference of two figures, with MOVER's interval."""
    new, old = (design.estimate(f) if isinstance(f, Measure) else f for f in (after, before))
    if new.value is None or old.value is None:
        return undefined((new if new.value is None else old).reason or "")
    if new.low is None or old.low is None:
        return estimate(best_value(new) - best_value(old))
    shared = 0.0
    if isinstance(after, Measure) and isinstance(before, Measure):
        shared = correlation_of(after.mean, before.mean)
    new_high, old_high = (1e100 if each.high is None else each.high for each in (new, old))
    down = float(joint_margin(new.value - new.low, old_high - old.value, shared))
    up = float(joint_margin(new_high - new.value, old.value - old.low, shared))
    change = new.value - old.value
    return estimate(change, (change - down, change + up))


def _psi(
    period: Histogram, reference: Histogram, design: Design
) -> tuple[Estimate, Estimate | None]:
    """The population stability index, Σ (a − b) ln(a / b) over the reference's deciles; and what
    noise alone would give.

    With c = 1/n + 1/m for the two effective sizes, it is about c times a chi-squared variable
    (Yurdakul and Naranjo, 2020). A decile with no rows is given half of one.
    """
    below = running_total(floats(reference.weight))
    starts = np.searchsorted(below[1:], below[-1] * (np.arange(1, 10) / 10 - 1e-9)) + 1
    # Each band ends with a decile's score, and any scores above the reference's go to the last.
    tops = reference.score[np.unique(starts[starts < len(reference)]) - 1]
    if not len(tops):
        tops = reference.score[-2:-1]
    if not len(tops):
        return undefined("the reference period has a single score"), None
    parts = [(own, np.searchsorted(tops, own.score)) for own in (period, reference)]
    now, then = (_shares(own, band, len(tops) + 1) for own, band in parts)
    value = float(((now - then) * np.log(now / then)).sum())
    if isinstance(design, Population):
        return estimate(value), None
    scales = sum(_inverse_sizes(own, band, len(now), design) for own, band in parts)
    df, alpha, scale = len(tops), design.alpha, float(np.mean(scales))
    least, most = scale * special.chdtri(df, np.array([1 - alpha / 2, alpha / 2]))
    up = normal_quantile(alpha / 2) * float(np.max(scales)) ** 0.5
    interval = max(value**0.5 - most**0.5, 0) ** 2, (value**0.5 + up) ** 2
    return estimate(value, interval), estimate(scale * df, (least, most))


def _shares(histogram: Histogram, band: Array, size: int) -> Array:
    share = np.bincount(band, floats(histogram.weight), size) / float(histogram.total_weight)
    return np.where(share > 0, share, 0.5 / max(histogram.rows, size))


def _inverse_sizes(histogram: Histogram, band: Array, size: int, design: Sample) -> Array:
    """One over the effective number of rows, as each band's share shows it."""
    inside = (floats(band == each) for each in range(size))
    mean = (marks - marks @ histogram.weight / histogram.total_weight for marks in inside)
    factors = [1.0] * size
    if not histogram.is_independent:
        factors = [design.effect(histogram, influence).factor for influence in mean]
    return floats(np.array(factors)) / design.effective_rows(histogram)
