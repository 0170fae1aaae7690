"""The hiring table: who applied and who was selected, by category."""

from collections.abc import Callable, Iterator

from demur import words
from demur.core.estimate import Estimate, best_value
from demur.metrics.results import HiringCategory, Results
from demur.report.blocks import Block, Section, Subsections, Text, TextTable
from demur.report.sections.audit import outline
from demur.report.wording import by, mass_text, shortened


@outline.section(500, "Selection rates and impact ratios")
def hiring(audit: Results) -> Iterator[Block]:
    if not (found := audit.hiring):
        return
    yield Text(found.summary)
    settings = audit.settings
    columns: dict[str, Callable[[HiringCategory], str]] = {
        "Applied": lambda c: mass_text(c.applicants)
    }
    if settings.selects:
        columns["Selected"] = lambda c: mass_text(c.selected or 0)
        columns["Share not selected" if settings.adverse else "Rate"] = lambda c: _rate(
            c.favourable_rate or c.selection_rate
        )
        columns["Impact ratio"] = lambda c: _ratio(c, c.impact_ratio)
    if found.median is not None:
        columns["Scoring"] = lambda c: _rate(c.scoring_rate)
        columns["Ratio"] = lambda c: _ratio(c, c.scoring_impact_ratio)
        side = "above" if settings.is_high_better else "below"
        median = f"the median, {found.median:g}"
        yield Text(f"Scoring is the share scored {side} {median}, and Ratio is its impact ratio.")
    sections = []
    for table in found.tables:
        rows = [
            [
                shortened(" & ".join(each.groups.values())),
                *(text(each) for text in columns.values()),
            ]
            for each in table.categories
        ]
        sizes = [category.applicants for category in table.categories]
        shown = TextTable(
            ["Category", *columns], rows, together=2 if settings.selects else 1, sizes=sizes
        )
        unknown = f"Of unknown category, and counted apart: {mass_text(table.unknown)}."
        sections.append(Section(by(*table.columns), [shown, Text(unknown, "quiet")]))
    yield Subsections(sections, "tables")


def _rate(figure: Estimate | None) -> str:
    """A percentage, since 146/549 is hard to compare with the row above."""
    return "undefined" if figure is None or figure.value is None else words.percent(figure.value)


def _ratio(category: HiringCategory, figure: Estimate | None) -> str:
    if figure is None or figure.value is None:
        return "left out" if category.excluded else "undefined"
    return words.impact_ratio(best_value(figure))
