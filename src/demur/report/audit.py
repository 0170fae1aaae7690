"""An audit for the terminal: verdicts first, then tables, then what it all rests on."""

from collections import Counter
from collections.abc import Mapping

from demur import words
from demur.core.predictions import Kind
from demur.metrics.grouping import intersection_title
from demur.metrics.results import Breakdown, Fairness, Ideal, Results, Slice
from demur.report import additions, identities, tables, wording
from demur.report.page import Page

_EVERYONE = "All rows"
_INTERSECTION_FIGURES = ("selection_rate", "tpr", "fpr", "impact_ratio", "accuracy", "calibration")
_IDEAL_FIGURES = (
    "brier",
    "mean_score_positive",
    "mean_score_negative",
    "answer_rate",
    "total_cost",
)


def audit_page(results: Results, opening: Page | None = None) -> Page:
    page, settings = opening or Page(), results.settings
    page.heading(f"Audit of a {results.mode}: {words.counted(results.overall.count, 'row')}")
    page.say(wording.rows_sentence(results.rows))
    page.say(wording.columns_sentence(results.columns, settings.kind, settings.cutpoints))
    if results.where:
        page.say(f"Only the rows where {words.listed(results.where, 20)}.")

    additions.requirements(page, results)
    page.heading("Verdicts")
    _verdicts(page, results)
    _what_was_not_judged(page, results)
    additions.additions(page, results)
    if results.tradeoffs:
        page.heading("Which demands cannot be met together")
        identities.tradeoff_account(page, results)
    if results.mode == "population":
        _population_figures(page, results)
    else:
        _sample_figures(page, results)
    if results.classes:
        page.heading("Each class against the rest")
        page.say(_verdict_count(results.classes))
        tables.group_tables(page, "Class", results.classes, tables.CLASS_FIGURES)
    identities.brier_account(page, results)
    if results.ideal:
        _ideal(page, results.ideal)
    page.heading("What this can conclude")
    page.say(" ".join(_scope(results)))
    return page


def _verdicts(page: Page, breakdown: Breakdown) -> None:
    if finding := breakdown.overall.calibration:
        page.verdicts([(finding.verdict, "Calibration", finding.summary)])
    for column, fairness in breakdown.fairness.items():
        if claims := fairness.items():
            page.gap()
            page.say(f"By {column}", style="bold")
            page.verdicts((f.verdict, wording.claim_name(name), f.summary) for name, f in claims)
    if breakdown.intersection_fairness and breakdown.intersection_fairness.items():
        page.gap()
        page.say(f"By {' & '.join(breakdown.groups)}", style="bold")
        page.verdicts(_in_brief(breakdown.intersection_fairness))


def _in_brief(fairness: Fairness) -> list[tuple[str, str, str]]:
    """Failures in full, and the other claims by name alone."""
    claims = [(f.verdict, wording.claim_name(name), f.summary) for name, f in fairness.items()]
    lines: list[tuple[str, str, str]] = [line for line in claims if line[0] == "fails"]
    for verdict in ("undecided", "holds"):
        if names := [name for found, name, _ in claims if found == verdict]:
            lines.append((verdict, ", ".join(names).capitalize(), ""))
    return lines


def _what_was_not_judged(page: Page, results: Results) -> None:
    settings, remarks = results.settings, []
    if not settings.labelled:
        remarks.append("With no --label, nothing about errors or calibration can be judged.")
    elif not settings.kind.has_probabilities:
        noun = "A rating" if settings.kind is Kind.RATING else "A hard decision"
        remarks.append(f"{noun} is no probability, so calibration is not judged.")
    if not results.groups:
        remarks.append("Add --by COLUMN to compare groups.")
    elif not settings.kind.is_binary:
        remarks.append("The parity claims need one class as the event: name it with --positive.")
    if remarks:
        if results.overall.calibration or any(f.items() for f in results.fairness.values()):
            page.gap()
        page.say(" ".join(remarks))


def _sample_figures(page: Page, results: Results) -> None:
    page.heading(_EVERYONE if results.settings.kind.is_binary else f"{_EVERYONE}, by top label")
    tables.overall_table(page, results.overall, _level(results))
    for column, groups in results.groups.items():
        page.heading(f"By {column}")
        tables.group_tables(page, column, groups)
    _by_score(page, results)
    _intersections(page, results)


def _population_figures(page: Page, results: Results) -> None:
    page.heading("Figures")
    page.say("Each rate is shown with the mass that it counts, of the mass that it is out of.")
    for slices in _slices_by_column(results):
        tables.side_by_side(page, slices)
    _by_score(page, results)
    _intersections(page, results)


def _by_score(page: Page, results: Results) -> None:
    if not results.overall.by_score:
        return
    is_rating = results.settings.kind is Kind.RATING
    page.heading("Outcome rate by rating" if is_rating else "Outcome rate (and residual) by score")
    for slices in _slices_by_column(results):
        tables.score_table(page, "Rating" if is_rating else "Score", slices)


def _intersections(page: Page, results: Results) -> None:
    if not results.intersections:
        return
    title = " & ".join(results.groups)
    page.heading(f"By {title}")
    slices = {intersection_title(tuple(p.groups.values())): p for p in results.intersections}
    tables.group_tables(page, title, slices, _INTERSECTION_FIGURES)


def _ideal(page: Page, ideal: Ideal) -> None:
    page.heading("The ideal score: each row's true probability")
    page.say(
        f"It would lower the Brier score by {ideal.gain}. No score does better, so a claim that "
        "fails here fails through the groups' true risks, not through any error of a model."
    )
    page.gap()
    _verdicts(page, ideal)
    for slices in _slices_by_column(ideal):
        tables.side_by_side(page, slices, _IDEAL_FIGURES)
    identities.tradeoff_account(page, ideal)


def _slices_by_column(breakdown: Breakdown) -> list[list[tuple[str, Slice]]]:
    everyone = (_EVERYONE, breakdown.overall)
    return [
        [
            everyone,
            *(
                (f"{column} {name}" if name[0].isdigit() else name, part)
                for name, part in groups.items()
            ),
        ]
        for column, groups in breakdown.groups.items()
    ] or [[everyone]]


def _verdict_count(classes: Mapping[str, Slice]) -> str:
    counts = Counter(part.calibration.verdict for part in classes.values() if part.calibration)
    return (
        f"Calibration fails for {counts['fails']}, holds for {counts['holds']} and is undecided "
        f"for {counts['undecided']}. --positive CLASS gives one class's whole audit."
    )


def _level(results: Results) -> str:
    return f"{words.setting(100 * (results.settings.confidence_level or 0))}%"


def _scope(results: Results) -> list[str]:
    level, overall = results.settings.confidence_level, results.overall
    if level is None:
        return [
            "The rows were declared to be the whole population, so no difference is noise: each "
            "fraction is exact, and so is each verdict. (Log loss, the slope and the intercept "
            "are irrational, and a long fraction is shown as a decimal.) A sample could not say "
            "this much. Its figures would need intervals, it could show only that a gap is "
            "within a tolerance, never that it is zero, and it would not reveal any row's true "
            "probability. To audit a sample, drop --population."
        ]
    risk = f"{words.setting(100 * (1 - level))}%"
    sentences = [
        f"The rows are taken as independent draws, and ranges are {_level(results)} intervals. A "
        f"true claim FAILS at most {risk} of the time, and a claim whose gap exceeds its "
        f"tolerance HOLDS at most {risk} of the time. UNDECIDED means that these rows cannot tell."
    ]
    if overall.effective_count is not None:
        sentences.append(
            f"Uneven weights leave about {overall.effective_count:,.0f} effective rows, and the "
            "two numbers under each rate are sums of weights."
        )
    if overall.certain_count:
        certain = words.counted(overall.certain_count, "row")
        sentences.append(f"The slope and intercept leave out {certain} scored exactly 0 or 1.")
    if results.on_grid:
        bound = overall.auc and overall.auc.grid_error
        within = f" (AUC is within {words.number(bound)})" if bound else ""
        sentences.append(
            f"The scores were too many to keep apart, so figures that rank them use a fine "
            f"grid{within}. Rates, the Brier score and log loss are exact. --exact avoids the grid."
        )
    return sentences
