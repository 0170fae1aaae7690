"""An audit, a policy or a replay as one offline page, made from its JSON alone."""

from demur.report.audit_report import audit_report
from demur.report.blocks import Report
from demur.report.drawing import Json, svg
from demur.report.html import render
from demur.report.policy_report import policy_report
from demur.report.replay_report import replay_report


def audit_html(document: Json) -> str:
    return _html(audit_report(document))


def policy_html(document: Json) -> str:
    return _html(policy_report(document))


def replay_html(document: Json) -> str:
    return _html(replay_report(document))


def _html(report: Report) -> str:
    return render("report.html", report=report, svg=svg, kind=lambda block: type(block).__name__)
