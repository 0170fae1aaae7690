"""The slices of one grouping, and the claims that compare them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from demur.core.arithmetic import Array
from demur.core.estimate import undefined
from demur.core.histogram import Histogram
from demur.core.tally import Sums
from demur.metrics import impact
from demur.metrics.calibration import judge_within_groups
from demur.metrics.curves import Curve, reliability_curve
from demur.metrics.fairness import PARITY_CLAIMS, judge_parity
from demur.metrics.grouping import Grouping, Names, intersection_title, sizes
from demur.metrics.measure import Measure
from demur.metrics.results import Fairness, Slice
from demur.metrics.settings import Settings
from demur.metrics.slices import Described, describe_slices, with_every_row, without_labels

_MOST_CURVES = 12


@dataclass(frozen=True)
class GroupResults:
    """`measures` has the groups that are compared, and `selected` those that get impact ratios."""

    slices: Mapping[Names, Slice]
    measures: Mapping[str, Mapping[str, Measure]]
    selected: Mapping[str, Measure]
    reference: str | None
    fairness: Fairness
    curves: dict[str, Curve]


def compare_groups(
    tally: Sums, every_row: Sums, grouping: Grouping, settings: Settings, floors: Array | None
) -> GroupResults:
    """Describes each group, and judges the claims. `every_row` adds the rows with no label."""
    described, drawn = describe_groups(tally, every_row, grouping, settings, floors)
    titles, rated = grouping.titles(), grouping.titles(with_small=False)
    reference = None if grouping.reference is None else intersection_title(grouping.reference)
    applicable = next(iter(described.values())).measures
    rows = sizes(grouping.name_of, every_row.groups, every_row.cells.totals["rows"])

    claims = {}
    for claim, figures in PARITY_CLAIMS.items():
        if figures[0] in applicable:
            among = rated if claim == "demographic_parity" else titles
            groups = {title: described[names].measures for names, title in among.items()}
            total = round(sum(rows[names] for names in among))
            claims[claim] = judge_parity(claim, groups, total, settings, reference)
    if tests := {
        title: test for names, title in titles.items() if (test := described[names].calibration)
    }:
        counts = {title: described[names].slice.count for names, title in titles.items()}
        tolerance = settings.tolerance["calibration_within_groups"]
        claims["calibration_within_groups"] = judge_within_groups(
            tests, counts, tolerance, settings.design
        )

    slices = {
        names: replace(each.slice, excluded=grouping.excluded.get(names))
        for names, each in described.items()
    }
    selected = {}
    if settings.selects:
        selected = {
            title: described[names].measures["selection_rate"] for names, title in rated.items()
        }
        ratios = impact.impact_ratios(
            impact.favourable(selected, settings.adverse, reference), settings.design
        )
        for names, part in slices.items():
            ratio = (
                ratios[rated[names]]
                if names in rated
                else undefined(impact.EXCLUSIONS[part.excluded])
            )
            slices[names] = replace(part, impact_ratio=ratio)
    measures = {title: described[names].measures for names, title in titles.items()}
    return GroupResults(slices, measures, selected, reference, Fairness(**claims), drawn)


def describe_groups(
    tally: Sums,
    every_row: Sums,
    grouping: Grouping,
    settings: Settings,
    floors: Array | None = None,
    *,
    is_charted: bool = True,
) -> tuple[dict[Names, Described], dict[str, Curve]]:
    """Every slice, and the reliability curves of a single column's largest."""
    tolerance = settings.tolerance["calibration_within_groups"]
    rows, charted = sizes(grouping.name_of, tally.groups, tally.cells.totals["rows"]), []
    if (
        is_charted
        and len(grouping.columns) == 1
        and settings.labelled
        and settings.kind.has_probabilities
    ):
        charted = sorted(grouping.names, key=lambda names: -rows.get(names, 0))[:_MOST_CURVES]
    with_labels, drawn = [], {}

    def labelled() -> Iterator[Histogram]:
        # One pass, so that only a few large slices are in memory at once.
        for names, part in grouping.histograms(tally.groups, tally.cells):
            if part.totals.get("labelled") != 0:
                with_labels.append(names)
                if names in charted:
                    drawn[names[0]] = reliability_curve(part, settings.design)
                yield part

    found = describe_slices(
        labelled(), settings, tolerance=tolerance, family=len(rows), band_floors=floors
    )
    described = dict(zip(with_labels, found, strict=True))
    if every_row is not tally:
        blank, scored = without_labels(found[0], tolerance), grouping.present(every_row.groups)
        parts = (part for _, part in grouping.histograms(every_row.groups, every_row.cells))
        whole = with_every_row((described.get(names, blank) for names in scored), parts, settings)
        described = dict(zip(scored, whole, strict=True))
    return described, drawn
