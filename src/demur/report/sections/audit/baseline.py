"""The candidate's figures less those of the model in use."""

from collections.abc import Iterator
from itertools import islice

from demur import words
from demur.metrics.results import Results
from demur.report.blocks import Block, Text
from demur.report.sections.audit import outline
from demur.report.tables import MOST_ROWS, by_column, capped, figure_list, group_table


@outline.section(200, "Against the model in use")
def baseline(audit: Results) -> Iterator[Block]:
    if not (found := audit.baseline):
        return
    yield Text(found.summary)
    in_use = words.quoted(found.column)
    yield Text(f"Each figure is the candidate's less that of {in_use}.", "quiet")
    yield figure_list(found.overall, "Difference")

    def of_column(column: str) -> Iterator[Block]:
        groups = found.groups[column]
        shown = dict(islice(groups.items(), MOST_ROWS))
        yield from group_table(column, shown, [*found.overall, "impact_ratio"])
        yield from capped(MOST_ROWS, len(groups), "groups")

    yield by_column(found.groups, of_column)
