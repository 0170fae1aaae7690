"""The first screen's one picture: that of the leading finding."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from demur import words
from demur.metrics.results import Results
from demur.report.blocks import Block, Chart, Charts, Subsections
from demur.report.pictures import by_group
from demur.report.sections.audit import (
    figures,
    gaps,
    outline,
    scores,
    strata,
    subgroups,
    usefulness,
)
from demur.report.sections.audit.findings import ranked
from demur.report.sections.audit.terms import Concern, mass
from demur.report.tables import foremost, is_too_few
from demur.report.wording import shortened

_MOST_GROUPS = 8


@outline.section(40, place="picture")
def picture(audit: Results) -> Iterator[Block]:
    # The hiring table is its own picture.
    if not audit.hiring and (chart := next(_candidates(audit), None)):
        yield Charts([replace(chart, key="lead", numbers=None, is_news=False)])


def _candidates(audit: Results) -> Iterator[Chart]:
    """Charts that could open the report, the best first. Most are drawn again further down."""
    builders = [scores.scores, strata.segments, strata.periods, usefulness.usefulness]
    builders += [subgroups.subgroups, figures.classes, figures.groups]
    drawn = {chart.key: chart for chart in _within(chain(*(build(audit) for build in builders)))}
    for concern in ranked(audit):
        if concern.about == "gap":
            yield _group_rates(audit, concern)
        for key in filter(drawn.__contains__, _keys(concern)):
            yield _retitled(drawn[key])
    for key in ("periods/observed_expected", "periods/base_rate", "reliability", "by_score"):
        if key in drawn:
            yield _retitled(drawn[key])
    yield from drawn.values()


def _keys(concern: Concern) -> list[str]:
    """The keys of the charts that would show it."""
    column, name = concern.column, "".join(concern.names[:1])
    if concern.about == "calibration":
        if not column:
            return ["reliability"]
        own = ["periods/observed_expected"] if column == "period" else []
        return [f"reliability/{column}/{name}", f"segments/{column}/observed_expected", *own]
    return {
        "missed": ["threshold", "roc"],
        "change": [f"periods/{concern.figure}"],
        "subgroup": ["subgroups"],
        "class": ["classes/tpr"],
    }.get(concern.about, [])


def _retitled(chart: Chart) -> Chart:
    """The chart with what its section would have said of it."""
    if not chart.key.startswith("reliability"):
        return chart
    sentence = (
        "Where the solid line is above the dashed one the scores are too low; below, too high."
    )
    return replace(chart, title=f"Scores against outcomes: {chart.title}", sentence=sentence)


def _group_rates(audit: Results, concern: Concern) -> Chart:
    """The finding's figure in its two groups, and in the largest of the others."""
    (own,) = (each for each in gaps.compared(audit) if each.column == concern.column)
    rated = own.rated(concern.figure)
    known = {n: f for n, f in rated.items() if n in concern.names or not is_too_few(f)}
    shown = foremost(known, lambda n: (n not in concern.names, -mass(own.slices[n])), _MOST_GROUPS)
    title = gaps.caption(audit, concern.figure)
    rows = sorted(shown.items(), key=lambda row: -(row[1].value or 0))
    sentence = f"Bars are intervals, and the dashed line is at {words.quoted(concern.names[1])}."
    if len(shown) < len(own.slices):
        sentence += (
            f" That leaves out {words.counted(len(own.slices) - len(shown), 'small group')}."
        )
    heading, (worse, better) = f"{title}, by {shortened(own.column)}", concern.names
    return by_group(
        "lead", heading, dict(rows), axis=title, reference=better, marked=[worse], sentence=sentence
    )


def _within(blocks: Iterable[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Charts):
            yield from block.charts
        elif isinstance(block, Subsections):
            yield from _within(each for section in block.sections for each in section.blocks)
