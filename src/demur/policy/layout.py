"""What a policy's report shows of its calibrator and its rule, without naming any."""

from demur import words
from demur.calibrate.base import TracePart
from demur.decide.rule import AnswerAll
from demur.metrics.figures import FIGURES
from demur.policy.policy import FittedPolicy, fit_report

_COMMON = ("calibration", "accuracy")


def titles(policy: FittedPolicy) -> dict[str, str]:
    """What each figure is called."""
    own = {"calibration": "Calibration gap", "changed": "Decisions changed", **policy.rule.titles}
    return {name: figure.title for name, figure in FIGURES.items()} | own


def group_tables(policy: FittedPolicy) -> list[list[tuple[str, str]]]:
    """The stage and the figure of each column, in each table of groups.

    A figure that the model has without the policy gets a table to itself, before and after.
    """
    overall, tables = fit_report(policy).overall, _rule_tables(policy)
    only_after = [table for table in tables if table[0] not in (overall.before or ())]
    staged = [*_COMMON, *(name for table in tables if table not in only_after for name in table)]
    return [[("after", name) for name in table] for table in only_after] + [
        [(stage, name) for stage in overall.stages] for name in staged
    ]


def charted(policy: FittedPolicy) -> list[str]:
    """The figures that get a chart: the common ones, and the rule's first two."""
    return [*_COMMON, *[name for table in _rule_tables(policy) for name in table][:2]]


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
    """Whether a goal was set, so that the guarantee has assumptions to show."""
    return policy.rule.kind != AnswerAll.kind


def trace_parts(policy: FittedPolicy) -> list[TracePart]:
    """The steps of the fit, if it kept them."""
    return [] if policy._trace is None else policy._trace.parts()


def _rule_tables(policy: FittedPolicy) -> list[tuple[str, ...]]:
    """Those of the rule's tables that this policy has figures for."""
    return [table for table in policy.rule.tables if table[0] in fit_report(policy).overall.after]
