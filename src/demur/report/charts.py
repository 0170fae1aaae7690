"""The charts of a report, as altair objects to show, restyle or save."""

from demur.report.audit_report import audit_report
from demur.report.blocks import Figures
from demur.report.drawing import Chart, Json
from demur.report.policy_report import policy_report
from demur.report.replay_report import replay_report

_REPORTS = {
    "demur.audit/1": audit_report,
    "demur.policy/1": policy_report,
    "demur.replay/1": replay_report,
}


def charts_of(document: Json) -> dict[str, Chart]:
    """Every chart on the document's page, under keys such as `roc` and `tpr/sex`."""
    return {
        figure.key: figure.chart
        for section in _REPORTS[document["format"]](document).sections
        for block in section.blocks
        if isinstance(block, Figures)
        for figure in block.figures
    }
