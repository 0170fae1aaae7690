"""The table of selection rates and impact ratios that New York City's Local Law 144 asks for.

It describes these applicants, so it has exact ratios and no intervals, and it uses no outcomes.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from demur import words
from demur.core.arithmetic import Number, running_total, total
from demur.core.errors import DemurError
from demur.core.estimate import Estimate, best_value, estimate, plain_number, undefined
from demur.core.groups import MISSING
from demur.core.histogram import Histogram, histograms, whole_histogram
from demur.core.predictions import Kind
from demur.core.tally import Sums
from demur.metrics.fairness import FOUR_FIFTHS, NOTHING_TO_COMPARE
from demur.metrics.grouping import Grouping, groupings, intersection_title
from demur.metrics.rates import first_selected
from demur.metrics.results import Hiring, HiringCategory, HiringTable
from demur.metrics.settings import Settings

SMALL_SHARE = Fraction(1, 50)


def hiring_tables(tally: Sums, settings: Settings, *, omit_small: bool, keep_case: bool) -> Hiring:
    """A table for each group column, and one for their intersection."""
    if not tally.layout.by or not settings.kind.is_binary or tally.on_grid:
        raise DemurError(
            "--hiring needs groups (such as --by sex --by race), one score, rating or decision "
            "(with several classes, give --positive), and a tally made with --exact."
        )
    if count := tally.rows.missing.get("label"):
        raise DemurError(
            f"--hiring must count every applicant, but {words.counted(count, 'row')} with no "
            "outcome would be left out. Drop --label: the table uses no outcomes."
        )
    whole = whole_histogram(tally.cells)
    median = middle = None
    if settings.kind is not Kind.DECISION:
        reached = running_total(whole.weight)[1:]
        lower, upper = (
            int(np.count_nonzero(test))
            for test in (2 * reached < reached[-1], 2 * reached <= reached[-1])
        )
        middle, median = whole.score[lower], float(whole.score[lower] + whole.score[upper]) / 2
    fewest = whole.rows * SMALL_SHARE if omit_small else Fraction(0)
    all_groupings = groupings(tally, keep_case=keep_case)
    tables = [_table(tally, grouping, settings, middle, fewest) for grouping in all_groupings]
    return Hiring(_summary(tables), median, tables)


def _table(
    tally: Sums, grouping: Grouping, settings: Settings, middle: Number | None, fewest: Fraction
) -> HiringTable:
    """The table of one grouping. Categories with under `fewest` applicants get no ratio.

    A score is strictly above the median exactly when it is above the lower `middle` score.
    """
    parts = dict(
        zip(
            grouping.names,
            histograms(tally.cells, grouping.slice_of_group, len(grouping.names)),
            strict=True,
        )
    )
    known = {names: part for names, part in parts.items() if MISSING not in names}
    excluded = {names for names, part in known.items() if part.rows < fewest}

    def from_place(part: Histogram, first: int) -> Fraction:
        return Fraction(total(part.weight[first:])) / Fraction(part.total_weight)

    selection = {
        names: from_place(part, first_selected(part, settings)) for names, part in known.items()
    }
    scoring = {
        names: from_place(part, int(np.count_nonzero(part.score <= middle)))
        for names, part in known.items()
        if middle is not None
    }
    ratios, scoring_ratios = _ratios(selection, excluded), _ratios(scoring, excluded)
    categories = [
        HiringCategory(
            groups=dict(zip(grouping.columns, names, strict=True)),
            applicants=part.rows,
            selected=plain_number(selection[names] * part.rows),
            selection_rate=estimate(selection[names]),
            impact_ratio=ratios[names],
            excluded=names in excluded,
            scoring_rate=estimate(scoring[names]) if scoring else None,
            scoring_impact_ratio=scoring_ratios.get(names),
        )
        for names, part in known.items()
    ]
    return HiringTable(
        list(grouping.columns),
        sum(part.rows for names, part in parts.items() if names not in known),
        categories,
    )


def _ratios(
    rates: Mapping[tuple[str, ...], Fraction], excluded: set[tuple[str, ...]]
) -> dict[tuple[str, ...], Estimate]:
    """Each category's rate over the highest, among those that are not `excluded`."""
    if len(rates) - len(excluded) < 2:
        return dict.fromkeys(rates, undefined(NOTHING_TO_COMPARE))
    highest = max((rate for names, rate in rates.items() if names not in excluded), default=0)
    return {
        names: undefined("under 2% of applicants, and left out on request")
        if names in excluded
        else estimate(rate / highest)
        if highest
        else undefined("nobody in any group is selected")
        for names, rate in rates.items()
    }


def _summary(tables: Sequence[HiringTable]) -> str:
    below = [
        intersection_title(tuple(category.groups.values()))
        for table in tables
        for category in table.categories
        if best_value(category.impact_ratio) < FOUR_FIFTHS
    ]
    found = (
        f"The impact ratio is below 4/5 for {words.listed(below)}."
        if below
        else "No impact ratio is below 4/5."
    )
    if not any(each.impact_ratio.value is not None for t in tables for each in t.categories):
        found = "No impact ratio is defined: it needs two categories, and someone selected."
    return f"{found} This describes these applicants; it is evidence, not a legal finding."
