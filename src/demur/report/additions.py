"""The terminal's sections for subgroups, a baseline, the hiring table and requirements."""

from demur import words
from demur.core.estimate import Estimate
from demur.metrics.results import Comparison, Hiring, Results
from demur.report.page import Page, shortened
from demur.report.tables import MOST_ROWS
from demur.report.wording import FIGURES, interval_text, value_text


def requirements(page: Page, results: Results) -> None:
    if results.requirements:
        page.heading("Requirements")
        page.verdicts(
            (each.verdict, each.requirement, each.summary) for each in results.requirements
        )


def additions(page: Page, results: Results) -> None:
    if results.subgroups is not None:
        page.heading("Hidden subgroups")
        for subgroup in results.subgroups:
            page.say(f"{subgroup.summary} Gap: {subgroup.gap}.")
        if not results.subgroups:
            page.say("No rule of one or two conditions was confirmed to be miscalibrated.")
    if results.baseline is not None:
        _baseline(page, results.baseline)
    if results.hiring is not None:
        _hiring(page, results.hiring)


def _baseline(page: Page, comparison: Comparison) -> None:
    page.heading("The candidate, less the baseline")
    page.say(comparison.summary)
    page.table(
        ("", "Difference", ""),
        [
            (FIGURES[n], value_text(f), f.reason or interval_text(f))
            for n, f in comparison.overall.items()
        ],
    )
    names = [name for name in ("brier", "auc", "selection_rate") if name in comparison.overall]
    for column, groups in comparison.groups.items():
        rows = [
            [
                shortened(group),
                *([value_text(own[n]), f"  {interval_text(own[n], 3)}"] for n in names),
            ]
            for group, own in list(groups.items())[:MOST_ROWS]
        ]
        page.table((column, *(FIGURES[name] for name in names)), rows)
        if len(groups) > MOST_ROWS:
            page.say(f"Showing {MOST_ROWS} of {len(groups):,}. --json has them all.")


def _hiring(page: Page, hiring: Hiring) -> None:
    page.heading("Hiring table")
    page.say(hiring.summary)
    is_scored = hiring.median is not None
    if hiring.median is not None:
        page.say(f"The scoring rate is the share above the median, {hiring.median:.6g}.")
    for table in hiring.tables:
        header = [" & ".join(table.columns), "Applied", "Selected", "Rate", "Ratio"]
        rows = [
            [
                shortened(" & ".join(each.groups.values())),
                f"{each.applicants:,}",
                f"{each.selected:,.0f}",
                _share(each.selection_rate),
                _ratio(each.impact_ratio, each.excluded),
                *[_share(each.scoring_rate), _ratio(each.scoring_impact_ratio, each.excluded)]
                * is_scored,
            ]
            for each in table.categories
        ]
        page.table(header + ["Scoring", "Ratio"] * is_scored, rows)
        page.say(f"Of unknown category, and counted apart: {table.unknown:,}.")


def _share(figure: Estimate | None) -> str:
    return "" if figure is None or figure.value is None else words.percent(figure.value)


def _ratio(figure: Estimate | None, excluded: bool) -> str:
    if figure is None or figure.exact is None:
        return "left out" if excluded else "undefined"
    return words.impact_ratio(figure.exact)
