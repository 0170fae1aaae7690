"""The hiring table: who applied and who was selected, by category."""

from collections.abc import Callable, Iterator

from demur import words
from demur.core.estimate import Estimate, best_value
from demur.metrics.grouping import SMALL_SHARE
from demur.metrics.impact import FOUR_FIFTHS
from demur.metrics.results import Hiring, HiringCategory, Results
from demur.report.blocks import Block, Cell, Section, Subsections, Text, TextTable
from demur.report.sections.audit import outline
from demur.report.wording import by, mass_text, shortened


@outline.section(20, "Selection rates and impact ratios", "lead")
def hiring(audit: Results) -> Iterator[Block]:
    if not (found := audit.hiring):
        return
    yield Text(found.summary, "lead")
    settings = audit.settings
    columns: dict[str, Callable[[HiringCategory], Cell | str]] = {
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


@outline.section(22, place="lead")
def beyond_the_ratios(audit: Results) -> Iterator[Block]:
    """What the test of demographic parity adds to the table, in words."""
    if not audit.hiring:
        return
    claims = [*audit.fairness.values(), audit.intersection_fairness]
    findings = (own.demographic_parity for own in claims if own)
    if failed := [found for found in findings if found and found.verdict == "fails"]:
        how = "" if audit.mode == "population" else " by more than chance would explain"
        yield Text(f"Whatever their ratio, some rates differ{how}. {failed[0].summary}")


def small_benchmarks(hiring: Hiring) -> list[str]:
    """The categories with under 2% of the applicants that the ratios are taken against."""
    found = []
    for table in hiring.tables:
        whole = table.unknown + sum(each.applicants for each in table.categories)
        top = [
            each for each in table.categories if each.impact_ratio and each.impact_ratio.value == 1
        ]
        if all(each.applicants < SMALL_SHARE * whole for each in top):
            found += [" & ".join(each.groups.values()) for each in top]
    return found


def _rate(figure: Estimate | None) -> str:
    """A percentage, since 146/549 is hard to compare with the row above."""
    return "undefined" if figure is None or figure.value is None else words.percent(figure.value)


def _ratio(category: HiringCategory, figure: Estimate | None) -> Cell | str:
    if figure is None or figure.value is None:
        return "left out" if category.excluded else "undefined"
    ratio = best_value(figure)
    return Cell(words.impact_ratio(ratio), detail="below 4/5" if ratio < FOUR_FIFTHS else "")
