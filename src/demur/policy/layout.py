"""What a policy's report shows of its calibrator and its rule, without naming any."""

from demur import words
from demur.calibrate.base import TracePart
from demur.calibrate.base_rate import BaseRate
from demur.decide.rule import AnswerAll
from demur.metrics.figures import FIGURES
from demur.policy.policy import FittedPolicy, fit_report

_COMMON = ("calibration", "accuracy")


def titles(policy: FittedPolicy) -> dict[str, str]:
    """What each figure is called."""
    own = {
        "calibration": "Relative calibration gap",
        "changed": "Decisions changed",
        **policy.rule.titles,
    }
    return {name: figure.title for name, figure in FIGURES.items()} | own


def group_tables(policy: FittedPolicy) -> list[list[tuple[str, str]]]:
    """The stage and the figure of each column, in each table of groups.

    A figure that the model has without the policy has a column before, and one after. If all of
    a rule's table are such, each gets a table to itself.
    """
    overall, tables = fit_report(policy).overall, list[tuple[str, ...]]()
    for table in (*_rule_tables(policy), _COMMON):
        is_staged = table == _COMMON or set(table) <= set(overall.before or ())
        tables += [(name,) for name in table] if is_staged else [table]
    return [
        [(stage, name) for name in table for stage, own in overall.stages.items() if name in own]
        for table in tables
    ]


def class_columns(policy: FittedPolicy) -> list[tuple[str, str]]:
    """The stage and the figure of each column in a table of classes.

    For one event, a class's accuracy is among the rule's own figures already.
    """
    classes = fit_report(policy).overall.classes
    if not classes:
        return []
    stages = next(iter(classes.values())).stages
    names = [n for n in policy.rule.class_figures if n != "accuracy" or not policy.is_binary]
    return [(stage, name) for name in names for stage, own in stages.items() if name in own]


def charted(policy: FittedPolicy) -> list[str]:
    """The figures that get a chart: the common ones and the rule's first, four in all."""
    own = [name for table in _rule_tables(policy) for name in table]
    return [*_COMMON, *own[:2]] if policy.rule.seeks_accuracy else [*own[:3], "calibration"]


def remarks(policy: FittedPolicy) -> list[str]:
    """What auto compared, and what the calibrator and the rule say of their own figures."""
    report, sentences = fit_report(policy), []
    if report.candidates:
        losses = ", ".join(
            f"{name} {'n/a' if loss is None else words.number(loss, 4)}"
            for name, loss in report.candidates.items()
        )
        sentences.append(f"Auto compared log losses ({losses}); the simpler wins a near tie.")
    sentences += policy.calibrator.remarks(report.calibrator_figures, report.confidence_level)
    return sentences + policy.rule.remarks(report.overall.estimates("after"))


def is_promising(policy: FittedPolicy) -> bool:
    """Whether a goal or a base rate was set, so that the guarantee has assumptions to show."""
    return policy.rule.kind != AnswerAll.kind or policy.calibrator.kind == BaseRate.kind


def trace_parts(policy: FittedPolicy) -> list[TracePart]:
    """The steps of the fit, if it kept them."""
    return [] if policy._trace is None else policy._trace.parts()


def _rule_tables(policy: FittedPolicy) -> list[tuple[str, ...]]:
    """Those of the rule's tables that this policy has figures for."""
    return [table for table in policy.rule.tables if table[0] in fit_report(policy).overall.after]
