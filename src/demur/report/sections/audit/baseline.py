"""The candidate's figures less those of the model in use."""

from collections.abc import Iterator
from itertools import islice

from demur import words
from demur.metrics.results import Results
from demur.report.blocks import Block, Section, Subsections, Text
from demur.report.sections.audit import outline
from demur.report.tables import MOST_ROWS, capped, figure_list, group_table
from demur.report.wording import by


@outline.section(200, "Against the model in use")
def baseline(audit: Results) -> Iterator[Block]:
    if not (found := audit.baseline):
        return
    yield Text(found.summary)
    yield Text(
        f"Each figure is the candidate's less that of {words.quoted(found.column)}.", "quiet"
    )
    yield figure_list(found.overall, "Difference")
    sections = []
    for column, groups in found.groups.items():
        table = group_table(column, dict(islice(groups.items(), MOST_ROWS)), found.overall)
        sections.append(Section(by(column), [*table, *capped(MOST_ROWS, len(groups), "groups")]))
    yield Subsections(sections)
