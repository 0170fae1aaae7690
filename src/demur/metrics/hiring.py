"""The table of selection rates and impact ratios that New York City's Local Law 144 asks for.

It describes these applicants, so it has exact ratios and no intervals, and it uses no outcomes.
Under weights, its numbers of people are sums of weights.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from demur import words
from demur.core.arithmetic import Array, Number, running_total, total
from demur.core.errors import DemurError
from demur.core.estimate import Estimate, best_value, estimate, plain_number, undefined
from demur.core.histogram import Histogram, whole_histogram
from demur.core.predictions import Kind
from demur.core.tally import Sums
from demur.metrics.grouping import Grouping, intersection_title
from demur.metrics.impact import EXCLUSIONS, FOUR_FIFTHS, all_or_none, favourable, impact_ratios
from demur.metrics.measure import Measure
from demur.metrics.rates import first_selected
from demur.metrics.results import Hiring, HiringCategory, HiringTable
from demur.metrics.settings import Settings
from demur.metrics.variance import Population


def hiring_tables(
    tally: Sums, every_row: Sums, groupings: Sequence[Grouping], settings: Settings
) -> Hiring:
    """A table for each group column, and one for their intersection."""
    if not groupings or not settings.kind.is_binary or every_row.on_grid:
        raise DemurError(
            "--hiring needs groups (such as --by sex --by race), one score, rating or decision "
            "(with several classes, give --positive), and a tally made with --exact."
        )
    if count := tally.lost_unlabelled:
        raise DemurError(
            f"--hiring must count every applicant, but {words.counted(count, 'row')} with no "
            "outcome are not in this tally. Tally the rows again."
        )
    median = middle = None
    if settings.kind is not Kind.DECISION:
        whole = whole_histogram(every_row.cells)
        reached = running_total(whole.weight)[1:]
        lower = whole.score[np.count_nonzero(2 * reached < reached[-1])]
        upper = whole.score[np.count_nonzero(2 * reached <= reached[-1])]
        middle, median = (lower, upper), float(lower + upper) / 2
    tables = [_table(every_row, grouping, settings, middle) for grouping in groupings]
    low = [
        title for grouping in groupings for title in _low_left_out(every_row, grouping, settings)
    ]
    return Hiring(_summary(tables, low, settings, tally.layout.weighted), median, tables)


def _table(
    tally: Sums, grouping: Grouping, settings: Settings, middle: tuple[Number, Number] | None
) -> HiringTable:
    """The table of one grouping. `middle` has the two scores that the median lies between."""
    parts, titles = dict(grouping.histograms(tally.groups, tally.cells)), grouping.titles()
    rated = set(grouping.titles(with_small=False).values())
    selection, scoring = {}, {}
    for names, title in titles.items():
        part = parts[names]
        if settings.selects:
            selection[title] = _selected(part, settings)
        if middle is not None:
            better = part.score > middle[0] if settings.is_high_better else part.score < middle[1]
            scoring[title] = _share(part, better)
    ratios = _ratios(selection, rated, settings.adverse)
    scoring_ratios = _ratios(scoring, rated, adverse=False)

    def rate(measure: Measure | None) -> Estimate | None:
        return None if measure is None else estimate(measure.value)

    categories = [
        HiringCategory(
            groups=dict(zip(grouping.columns, names, strict=True)),
            applicants=plain_number(parts[names].total_weight),
            selected=plain_number(selection[title].numerator) if selection else None,
            selection_rate=rate(selection.get(title)),
            favourable_rate=rate(selection[title].opposite)
            if selection and settings.adverse
            else None,
            impact_ratio=ratios.get(title),
            excluded=title not in rated,
            scoring_rate=rate(scoring.get(title)),
            scoring_impact_ratio=scoring_ratios.get(title),
        )
        for names, title in titles.items()
    ]
    unknown = sum(part.total_weight for names, part in parts.items() if names not in titles)
    return HiringTable(list(grouping.columns), plain_number(unknown), categories)


def _low_left_out(tally: Sums, grouping: Grouping, settings: Settings) -> list[str]:
    """The small or unknown categories of one column whose impact ratio would be below 4/5."""
    if not (settings.selects and grouping.excluded) or len(grouping.columns) > 1:
        return []
    parts = grouping.histograms(tally.groups, tally.cells)
    rates = favourable(
        {name: _selected(part, settings) for (name,), part in parts}, settings.adverse
    )
    good, rated = (
        dict(zip(rates.names, rates.values, strict=True)),
        grouping.titles(with_small=False),
    )
    highest = max((good[name] for name in rated.values()), default=0)
    return [name for (name,) in grouping.excluded if good[name] < FOUR_FIFTHS * highest]


def _selected(part: Histogram, settings: Settings) -> Measure:
    oriented = settings.oriented(part)
    return _share(oriented, slice(first_selected(oriented, settings), None))


def _share(part: Histogram, scores: slice | Array) -> Measure:
    return Measure(Fraction(total(part.weight[scores])), Fraction(part.total_weight))


def _ratios(
    rates: Mapping[str, Measure], rated: set[str], adverse: bool | None
) -> dict[str, Estimate]:
    """Each category's share of good news over the highest, among those that are `rated`."""
    compared = favourable({title: rate for title, rate in rates.items() if title in rated}, adverse)
    ratios = impact_ratios(compared, Population())
    return {title: ratios.get(title, undefined(EXCLUSIONS["small"])) for title in rates}


def _summary(
    tables: Sequence[HiringTable],
    low_left_out: Sequence[str],
    settings: Settings,
    is_weighted: bool,
) -> str:
    """Names every category whose ratio of either kind is below 4/5."""
    categories = [category for table in tables for category in table.categories]
    kinds = {
        "impact ratio": [(each, each.impact_ratio) for each in categories],
        "scoring impact ratio": [(each, each.scoring_impact_ratio) for each in categories],
    }
    sentences, is_any_defined = [], False
    for noun, ratios in kinds.items():
        defined = [(each, best_value(r)) for each, r in ratios if r and r.value is not None]
        is_any_defined |= bool(defined)
        if below := [
            intersection_title(tuple(each.groups.values()))
            for each, r in defined
            if r < FOUR_FIFTHS
        ]:
            sentences.append(f"The {noun} is below 4/5 for {words.listed(below)}.")
    who = all_or_none(each.selection_rate.value for each in categories if each.selection_rate)
    if not is_any_defined:
        sentences.append(
            "No impact ratio is defined: it needs two categories, and someone selected or past "
            "the median."
        )
    elif who:
        sentences.append(
            f"{who} is selected, so the selection rates show nothing. Check --threshold."
        )
    elif not sentences:
        sentences.append("No impact ratio is below 4/5.")
        pairs = ((r.value, each) for own in kinds.values() for each, r in own if r)
        known = [(value, each) for value, each in pairs if value is not None]
        if (lowest := min(known, key=lambda pair: pair[0]))[0] < 1:
            whose = words.quoted(intersection_title(tuple(lowest[1].groups.values())))
            sentences.append(f"The lowest is {lowest[0]:.3f}, for {whose}.")
    if left_out := sum(each.excluded for each in categories):
        small = words.counted(left_out, "category", "categories")
        sentences.append(f"The ratios leave out {small} with under 2% of applicants.")
    if low_left_out:
        sentences.append(f"Of those left out, {words.listed(low_left_out)} would be below 4/5.")
    if settings.adverse:
        sentences.append("Being selected is bad news, so the ratios are of the other applicants.")
    if is_weighted:
        sentences.append("The numbers of applicants are sums of --weight.")
    sentences.append("This describes these applicants; it is evidence, not a legal finding.")
    return " ".join(sentences)
