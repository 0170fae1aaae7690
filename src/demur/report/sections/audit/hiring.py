"""The hiring table: who applied and who was selected, by category."""

from collections.abc import Iterator

from demur import words
from demur.core.estimate import Estimate, best_value
from demur.metrics.results import HiringCategory, Results
from demur.report.blocks import Block, Section, Subsections, Text, TextTable
from demur.report.sections.audit import outline
from demur.report.wording import by, shortened


@outline.section(500, "Selection rates and impact ratios")
def hiring(audit: Results) -> Iterator[Block]:
    if not (found := audit.hiring):
        return
    yield Text(found.summary)
    header = ["Category", "Applied", "Selected", "Rate", "Impact ratio"]
    if found.median is not None:
        header += ["Scoring", "Ratio"]
        median = f"the median, {found.median:g}"
        yield Text(f"Scoring is the share scored above {median}, and Ratio is its impact ratio.")
    sections = []
    for table in found.tables:
        rows = [_row(category)[: len(header)] for category in table.categories]
        sizes = [category.applicants for category in table.categories]
        unknown = Text(f"Of unknown category, and counted apart: {table.unknown:,}.", "quiet")
        sections.append(
            Section(by(*table.columns), [TextTable(header, rows, together=2, sizes=sizes), unknown])
        )
    yield Subsections(sections, "tables")


def _row(category: HiringCategory) -> list[str]:
    """The category's figures as decimals, since 146/549 is hard to compare with the row above."""

    def rate(figure: Estimate | None) -> str:
        return (
            "undefined" if figure is None or figure.value is None else words.percent(figure.value)
        )

    def ratio(figure: Estimate | None) -> str:
        if figure is None or figure.value is None:
            return "left out" if category.excluded else "undefined"
        return words.impact_ratio(best_value(figure))

    return [
        shortened(" & ".join(category.groups.values())),
        f"{category.applicants:,}",
        f"{category.selected:,.0f}",
        rate(category.selection_rate),
        ratio(category.impact_ratio),
        rate(category.scoring_rate),
        ratio(category.scoring_impact_ratio),
    ]
