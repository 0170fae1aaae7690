"""Which demands exclude each other, in the audit's own numbers, and even for the ideal score."""

from collections.abc import Iterator

from demur import words
from demur.core.estimate import best_value
from demur.metrics.results import Breakdown, Results, Slice
from demur.metrics.tradeoff import Budget
from demur.report.blocks import Block, Section, Subsections, Text, TextTable
from demur.report.sections.audit import outline
from demur.report.sections.audit.figures import side_by_side
from demur.report.sections.audit.verdicts import claims
from demur.report.tables import by_column
from demur.report.wording import shortened, value_text

_MEANS = ("mean_score_positive", "mean_score_negative")
_IDEAL_FIGURES = ("brier", *_MEANS, "answer_rate", "total_cost")


@outline.section(600, "The trade-off that cannot be escaped", "appendix")
def tradeoffs(audit: Results) -> Iterator[Block]:
    if not (found := (audit.tradeoffs or {}).values()):
        return
    if any(tradeoff.binds for tradeoff in found):
        yield Text(
            "When the outcome is more common in one group than in another, some kinds of fairness "
            "exclude each other. That is arithmetic, and holds for any model short of "
            "a perfect one."
        )
    if any(budget.spent for tradeoff in found for budget in tradeoff.budgets):
        yield Text("With base rate b, calibration fixes a group's mean score: b*u + (1-b)*v = b.")
    if any(tradeoff.threshold_summary for tradeoff in found):
        yield Text("At the threshold, FPR = b/(1-b) * (1-PPV)/PPV * TPR for base rate b.")
    yield by_column(audit.tradeoffs or (), lambda column: _account(audit, column))


@outline.section(800, "The ideal score: each row's true probability", "appendix")
def ideal(audit: Results) -> Iterator[Block]:
    if not (found := audit.ideal):
        return
    yield Text(
        f"It would lower the Brier score by {found.gain}. No score does better, so a claim that "
        "fails here fails through the groups' true risks, not through any error of a model."
    )
    yield from claims(found)
    if not found.groups:
        yield from side_by_side(found, None, _IDEAL_FIGURES)
    sections = []
    for column in found.groups:
        blocks = [*side_by_side(found, column, _IDEAL_FIGURES), *_account(found, column)]
        sections.append(Section(f"Its figures by {shortened(column)}", blocks))
    yield Subsections(sections)


def _account(audit: Breakdown, column: str) -> Iterator[Block]:
    if not (tradeoff := (audit.tradeoffs or {}).get(column)):
        return
    yield Text(" ".join(filter(None, (tradeoff.summary, tradeoff.threshold_summary))))
    if budgets := [budget for budget in tradeoff.budgets if budget.spent]:
        groups = audit.groups[column]
        rows = [(words.quoted(b.group), _equation(b, groups[b.group])) for b in budgets]
        yield TextTable((), rows)


def _equation(budget: Budget, group: Slice) -> str:
    """b*u + (1-b)*v for one group, against the b that calibration would make it."""
    u, v = (value_text(getattr(group, name)) for name in _MEANS)
    spent, due = value_text(budget.spent), value_text(budget.base_rate)
    ending = "as due" if spent == due else f"against {due}"
    rest = words.number(1 - best_value(budget.base_rate))
    return f"{due} * {u} + {rest} * {v} = {spent}, {ending}"
