"""A report as one offline page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from demur.report.blocks import (
    Block,
    Chart,
    Charts,
    Entries,
    Entry,
    Report,
    Section,
    Subsections,
    TextTable,
)
from demur.report.tables import capped
from demur.report.templating import templates

# These keep a page within a phone's width, and under a megabyte.
_MOST_ACROSS = 4
_MOST_ROWS = 50
_MOST_SUBSECTIONS, _MOST_WITH_CHARTS = 8, 3


def page(report: Report) -> str:
    """The report's HTML, with its charts drawn."""
    from demur.report.charts import svg

    return render(
        "report.html",
        report=replace(report, sections=_fitted(_commands_last(report))),
        svg=lambda chart: svg(chart.plot),
        kind=lambda block: type(block).__name__,
    )


def charts_on_page(report: Report) -> list[Chart]:
    """The charts that the report's page shows."""

    def within(sections: Sequence[Section]) -> Iterator[Chart]:
        for block in (block for section in sections for block in section.blocks):
            if isinstance(block, Charts):
                yield from block.charts
            elif isinstance(block, Subsections):
                yield from within(block.sections)

    return list(within(_fitted(report.sections)))


def render(template: str, **values: Any) -> str:
    """Fills in one of the reports' templates."""
    return templates("demur.report").get_template(template).render(values)


def _commands_last(report: Report) -> list[Section]:
    """The sections, with the advice's commands moved to the head of the appendix."""
    sections: list[Section] = []
    commands: list[Entry] = []
    for section in report.sections:
        blocks = list(section.blocks)
        for at, block in enumerate(blocks):
            if section.place == "advice" and isinstance(block, Entries):
                commands += [replace(each, text="") for each in block.entries if each.command]
                blocks[at] = Entries([replace(each, command=()) for each in block.entries])
        sections.append(replace(section, blocks=blocks))
    return [Section("Commands", [Entries(commands)] if commands else [], "appendix"), *sections]


def _fitted(sections: Sequence[Section]) -> list[Section]:
    return [
        replace(section, blocks=[part for block in section.blocks for part in _fit(block)])
        for section in sections
        if section.blocks
    ]


def _fit(block: Block) -> Iterator[Block]:
    """As much of the block as a page has room for, and a line on what is left out."""
    match block:
        case TextTable(sizes=sizes) if len(sizes) > _MOST_ROWS:
            kept = sorted(sorted(range(len(sizes)), key=lambda row: -sizes[row])[:_MOST_ROWS])
            yield from replace(block, rows=[block.rows[row] for row in kept]).split(_MOST_ACROSS)
            yield from capped(_MOST_ROWS, len(sizes), "rows, the largest")
        case TextTable():
            yield from block.split(_MOST_ACROSS)
        case Subsections(sections):
            has_charts = any(isinstance(b, Charts) for section in sections for b in section.blocks)
            most = _MOST_WITH_CHARTS if has_charts else _MOST_SUBSECTIONS
            yield replace(block, sections=_fitted(sections[:most]))
            yield from capped(most, len(sections), block.things)
        case _:
            yield block
