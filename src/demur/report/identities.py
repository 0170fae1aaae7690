"""The identities that tie an audit's figures together, written out in its own numbers."""

from collections.abc import Mapping

from demur import words
from demur.core.estimate import Estimate, best_value
from demur.metrics.results import Breakdown, Results, Slice
from demur.metrics.tradeoff import Budget
from demur.report.page import Cell, Page


def brier_account(page: Page, results: Results) -> None:
    overall = results.overall
    if overall.reliability is None:
        return
    parts = (overall.reliability, overall.resolution, overall.uncertainty)
    brier = _shown(overall.brier)
    decomposed = "{} - {} + {}".format(*map(_shown, parts))
    rows: list[list[Cell]] = [
        ["Direct", f"mean squared error = {brier}"],
        ["Decomposed", ["reliability - resolution + uncertainty", f"= {decomposed} = {brier}"]],
    ]
    if ideal := results.ideal:
        added = f"= {_shown(ideal.overall.brier)} + {_shown(ideal.gain)} = {brier}"
        rows.append(
            ["Against the ideal", ["ideal Brier score + mean squared distance to it", added]]
        )
    page.heading("The Brier score")
    page.say(
        "Reliability is the loss that recalibrating would remove. Resolution is what the scores "
        "gain over always saying the base rate, whose loss is the uncertainty."
    )
    page.table(("", ""), rows)


def tradeoff_account(page: Page, breakdown: Breakdown) -> None:
    for column, tradeoff in (breakdown.tradeoffs or {}).items():
        page.gap()
        page.say(f"By {column}. {tradeoff.summary}")
        budgets = [budget for budget in tradeoff.budgets if budget.spent]
        if budgets:
            page.gap()
            page.say("Calibration in a group with base rate b sets its budget: b*u + (1-b)*v = b.")
        for budget in budgets:
            page.say(_budget_line(budget, breakdown.groups[column]), indent=2)
        if tradeoff.threshold_summary:
            page.gap()
            page.say("At the threshold, FPR = b/(1-b) * (1-PPV)/PPV * TPR for base rate b.")
            page.say(tradeoff.threshold_summary)


def _budget_line(budget: Budget, groups: Mapping[str, Slice]) -> str:
    group, base_rate = groups[budget.group], best_value(budget.base_rate)
    u, v = (_shown(mean, 3) for mean in (group.mean_score_positive, group.mean_score_negative))
    spent, due = _shown(budget.spent, 3), words.number(base_rate)
    ending = "as due" if spent == due else f"against {due}"
    terms = f"{due} * {u} + {words.number(1 - base_rate)} * {v}"
    return f"{words.quoted(budget.group)}: {terms} = {spent}, {ending}"


def _shown(figure: Estimate | None, places: int = 4) -> str:
    return "undefined" if figure is None else words.number(best_value(figure), places)
