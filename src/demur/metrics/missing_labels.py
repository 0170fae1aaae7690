"""Rows with no label: whether they are like the others, and what follows if they are not.

Where only approved loans have outcomes, every figure that needs a label is about the approved
alone. No sum can correct that, so such an audit says so first, and lets no such claim hold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import TypeVar

import numpy as np

from demur import words
from demur.core.histogram import Histogram, whole_histogram
from demur.core.tally import Sums
from demur.metrics.contrast import Contrast
from demur.metrics.grouping import Grouping, GroupRules, groupings
from demur.metrics.measure import Measure
from demur.metrics.rates import first_selected, outcome_rate
from demur.metrics.results import Doubt, Fairness, Results, Slice
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Sample
from demur.metrics.verdicts import Finding

AnySlice = TypeVar("AnySlice", bound=Slice)

WITHHELD = "The rows that have labels are not like the rest, so they cannot show this of all."
# Labels plainly depend on something where one share of them is surely under this times another.
_PLAINLY_FEWER = Fraction(9, 10)
_SURELY = Sample(Fraction(99, 100))
_BANDS = 20


def labels_doubt(every_row: Sums, grouped: Sequence[Grouping], settings: Settings) -> Doubt | None:
    """An audit's doubt, if its labelled rows are plainly not like the rest."""
    if (cause := _dependence(every_row, grouped, settings)) is None:
        return None
    return Doubt(
        "labels",
        f"{cause} Figures that need a label describe the labelled rows alone, so no claim that "
        f"needs labels can hold. {_remedy(every_row)}",
    )


def fit_doubt(tally: Sums, *, keep_case: bool) -> str | None:
    """What to say first of a policy, if the rows that it is fitted to are not like the rest."""
    if tally.unlabelled is None:
        return None
    every_row, layout = tally.with_every_row(), tally.layout
    level = None if layout.population else _SURELY.confidence_level
    settings = Settings(layout.kind, True, layout.cutpoints, {}, level, has_threshold=False)
    cause = _dependence(every_row, groupings(every_row, GroupRules(keep_case)), settings)
    return cause and (
        f"{cause} The policy is fitted to the labelled rows alone, and promises nothing of rows "
        f"like the others. {_remedy(every_row)}"
    )


def _dependence(every_row: Sums, grouped: Sequence[Grouping], settings: Settings) -> str | None:
    """A sentence, if having a label plainly depends on the decision, the score or the group.

    `every_row` has the outcome 1 for a row with a label, as `Sums.with_every_row` gives it.
    """
    design = _SURELY if isinstance(settings.design, Sample) else settings.design
    whole = whole_histogram(every_row.cells)
    causes = [
        ("the decision", _by_decision(settings.oriented(whole), settings, design)),
        ("the score", _by_score(whole, design)),
        *(
            (words.quoted(" & ".join(each.columns)), _by_group(every_row, each, design))
            for each in grouped
        ),
    ]
    for cause, shares in causes:
        contrast = Contrast("labelled", [*shares], [*shares.values()])
        if len(shares) < 2:
            continue
        if pair := contrast.unequal_pair(design, Fraction(0), _PLAINLY_FEWER, len(causes)):
            most, least = (
                f"{words.percent(contrast.values[at])} {contrast.names[at]}" for at in pair
            )
            return f"Whether a row has a label depends on {cause}: {most} have one, but {least}."
    return None


def withheld(results: Results) -> Results:
    """The results with every claim that needs labels undecided, unless it fails."""

    def slices(parts: Mapping[str, Slice]) -> dict[str, Slice]:
        return {name: _slice(part) for name, part in parts.items()}

    crossed = results.intersection_fairness
    return replace(
        results,
        overall=_slice(results.overall),
        groups={column: slices(groups) for column, groups in results.groups.items()},
        fairness={column: _claims(claims) for column, claims in results.fairness.items()},
        intersections=results.intersections and [*map(_slice, results.intersections)],
        intersection_fairness=crossed and _claims(crossed),
        classes=results.classes and slices(results.classes),
    )


def _remedy(every_row: Sums) -> str:
    if every_row.layout.weighted:
        return (
            "If the labelled rows were drawn at random and their weights already stand for the "
            "others, use a table of those rows alone. Otherwise label a random sample of all."
        )
    return "Label a random sample of all the rows, and give each one's --weight."


def _by_decision(whole: Histogram, settings: Settings, design: Design) -> dict[str, Measure]:
    cut = first_selected(whole, settings)
    if not settings.selects or cut in (0, len(whole)):
        return {}
    return {
        "of the selected rows": outcome_rate(whole, design, slice(cut, None)),
        "of the rows not selected": outcome_rate(whole, design, slice(cut)),
    }


def _by_score(whole: Histogram, design: Design) -> dict[str, Measure]:
    shares = {}
    for start, stop in pairwise(np.append(whole.band_starts(_BANDS), len(whole)).tolist()):
        low, high = (f"{float(whole.score[at]):.6g}" for at in (start, stop - 1))
        span = low if low == high else f"from {low} to {high}"
        shares[f"of the rows scored {span}"] = outcome_rate(whole, design, slice(start, stop))
    return shares


def _by_group(every_row: Sums, grouping: Grouping, design: Design) -> dict[str, Measure]:
    return {
        f"of {words.quoted(' & '.join(names))}": outcome_rate(part, design)
        for names, part in grouping.histograms(every_row.groups, every_row.cells)
    }


def _finding(finding: Finding) -> Finding:
    if finding.verdict == "fails":
        return finding
    return replace(finding, verdict="undecided", summary=WITHHELD, rows_needed=None)


def _slice(part: AnySlice) -> AnySlice:
    return replace(part, calibration=part.calibration and _finding(part.calibration))


def _claims(claims: Fairness) -> Fairness:
    needing = {name: _finding(f) for name, f in claims.items() if name != "demographic_parity"}
    return replace(claims, **needing)
