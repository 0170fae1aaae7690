"""Rows with no label or no score: whether they are like the others.

Where only approved loans have outcomes, every figure that needs a label is about the approved
alone. No sum can correct that, so such an audit says so first, and lets no such claim hold.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from demur import words
from demur.core.arithmetic import Array, floats
from demur.core.groups import MISSING
from demur.core.histogram import Histogram, whole_histogram
from demur.core.rows import OF_PERIODS
from demur.core.tally import Sums
from demur.metrics.contrast import Contrast
from demur.metrics.grouping import Grouping, GroupRules, groupings
from demur.metrics.measure import Mass, Measure
from demur.metrics.rates import first_selected, outcome_rate
from demur.metrics.results import Doubt
from demur.metrics.settings import Settings
from demur.metrics.variance import Design, Sample

# Labels plainly depend on something where one share of them is surely under this times another.
_PLAINLY_FEWER = Fraction(9, 10)
_SURELY = Sample(Fraction(99, 100))
_BANDS = 20
MANY_LOST = 0.05
_GIVE_SCORES = "Give each row the score that stands for what happens to it in use."


def labels_doubt(every_row: Sums, grouped: Sequence[Grouping], settings: Settings) -> Doubt | None:
    """An audit's doubt, if its labelled rows are plainly not like the rest."""
    if (cause := _dependence(every_row, grouped, settings)) is None:
        return None
    return Doubt(
        "labels",
        f"{cause} Figures that need a label describe the labelled rows alone, so no claim that "
        f"needs labels can hold. {_remedy(every_row)}",
    )


def lost_labels_doubt(tally: Sums) -> Doubt | None:
    """A doubt, if a version 1 tally lost so many unlabelled rows that they could matter."""
    if tally.lost_unlabelled <= MANY_LOST * (tally.rows.used + tally.lost_unlabelled):
        return None
    return Doubt("rows", lost_labels_note(tally))


def lost_labels_note(tally: Sums) -> str:
    rows = words.counted(tally.lost_unlabelled, "row")
    return (
        f"An older demur kept nothing of {rows} with no label in this tally. So selection rates "
        "leave them out, and whether they are like the others cannot be checked. Tally the rows "
        "again."
    )


def scores_doubt(tally: Sums, every_row: Sums, design: Design) -> Doubt | None:
    """A doubt, if having a score plainly depends on the group, segment, period or label."""
    if (cause := _score_dependence(tally, every_row, design)) is None:
        return None
    return Doubt(
        "rows",
        f"{cause} Rows with no score are in no figure, so no claim can hold. {_GIVE_SCORES}",
    )


class Gap(NamedTuple):
    """How the rows that can be used differ from the rest, and what to do about it."""

    lacks: Literal["Labels", "Scores"]
    cause: str
    remedy: str


def find_gap(tally: Sums, *, keep_case: bool) -> Gap | None:
    """What a fit or a replay must say first, if the rows that it uses are not like the rest."""
    every_row, layout = tally.with_every_row(), tally.layout
    level = None if layout.population else _SURELY.confidence_level
    settings = Settings(layout.kind, True, layout.cutpoints, {}, level, has_threshold=False)
    if tally.unlabelled is not None and (
        cause := _dependence(every_row, groupings(every_row, GroupRules(keep_case)), settings)
    ):
        return Gap("Labels", cause, _remedy(every_row))
    cause = _score_dependence(tally, every_row, settings.design)
    return None if cause is None else Gap("Scores", cause, _GIVE_SCORES)


def _score_dependence(tally: Sums, every_row: Sums, design: Design) -> str | None:
    """A sentence, if the share of rows with a score plainly differs between slices or labels."""
    if not tally.rows.unscored:
        return None
    design = _SURELY if isinstance(design, Sample) else design
    layout = tally.layout
    named = (*layout.by, *layout.segments, *([OF_PERIODS] if layout.period else []))
    columns = {column: _by_name(tally, every_row, column, at) for at, column in enumerate(named)}
    if tally.layout.labelled:
        columns[""] = _by_label(tally)
    for own in columns.values():
        shares = {
            name: design.rate(Mass(scored, scored), Mass(rest, rest))
            for name, (scored, rest) in own.items()
            if scored + rest
        }
        if pair := _plainly_fewer(shares, design, len(columns)):
            return f"Only {words.percent(shares[pair[1]].value)} of {pair[1]} have a score."
    return None


def _by_name(tally: Sums, every_row: Sums, column: str, place: int) -> dict[str, list[float]]:
    """For each name in a column, the rows with a score and those without."""
    sizes = every_row.cells.totals["rows"]
    title = tally.columns["time"] if column == OF_PERIODS else column
    found = [(group[place], 0, size) for group, size in zip(every_row.groups, sizes, strict=True)]
    found += [(name, 1, size) for own, name, size in tally.rows.unscored if own == column]
    counts: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    spelled: dict[str, str] = {}
    for name, side, size in found:
        name = spelled.setdefault(words.folded(name), name or MISSING)
        counts[f"{words.quoted(name)} in {words.quoted(title)}"][side] += size
    return counts


def _by_label(tally: Sums) -> dict[str, list[float]]:
    """The same for each label. Weights are turned into Kish's effective numbers of rows."""
    lost = {name: size for column, name, size in tally.rows.unscored if not column}
    titles = {"0": "the negatives", "1": "the positives"}
    if (cells := tally.class_cells) is not None:
        titles = {name: f"the class {words.quoted(name)}" for name in tally.layout.classes}

    def by_label(sums: Array) -> Array:
        sums = floats(sums)
        return sums.sum(axis=1) if cells is None else np.bincount(cells.group, sums[1], len(titles))

    own = tally.cells if cells is None else cells
    masses = by_label(own.mass)
    squares = masses if own.squares is None else by_label(own.squares)
    return {
        title: [size * (mass / square if square else 1) for size in (mass, lost.get(name, 0))]
        for (name, title), mass, square in zip(titles.items(), masses, squares, strict=True)
    }


def _plainly_fewer(
    shares: Mapping[str, Measure], design: Design, family: int
) -> tuple[str, str] | None:
    """The names of a higher share, and of one that is surely under 9/10 of it."""
    names = list(shares)
    contrast = Contrast("kept", names, list(shares.values()))
    pair = len(names) > 1 and contrast.unequal_pair(design, Fraction(0), _PLAINLY_FEWER, family)
    return (names[pair[0]], names[pair[1]]) if pair else None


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
        if pair := _plainly_fewer(shares, design, len(causes)):
            most, least = (f"{words.percent(float(shares[name].value))} {name}" for name in pair)
            return f"Whether a row has a label depends on {cause}: {most} have one, but {least}."
    return None


def _remedy(every_row: Sums) -> str:
    if every_row.layout.weighted:
        return (
            "Selection rates count every row by its weight, which is wrong if the labelled rows' "
            "weights already stand for the others: then use a table of those rows alone. Otherwise "
            "label a random sample of all."
        )
    return (
        "If rows were picked for a label by a known chance, give it as --chance. Otherwise "
        "label a random sample of all, which demur sample picks."
    )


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
