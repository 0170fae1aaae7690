"""`demur demo`: the audit of a generated example, with its story."""

from dataclasses import replace
from typing import Any

from demur.cli.options import takes
from demur.cli.output import present, protect_inputs


@takes()
def demo(**options: Any) -> None:
    """Audit a generated example."""
    import demur
    from demur.api.example import STORY, example_loans
    from demur.report.blocks import Section, Text
    from demur.report.showing import View, report_of

    protect_inputs([], options["json"], options["html"])
    result = demur.audit(
        example_loans(),
        label="defaulted",
        score="p",
        by="credit_file",
        adverse=True,
        reject_cost=0.2,
        html=options["html"],
    )
    report = report_of(result)
    own = Text("demur audit loans.csv --label defaulted --score p --adverse --by credit_file")
    sections = [Section("", [Text(STORY)]), *report.sections, Section("On your own file", [own])]
    present(
        View(result.to_dict(), replace(report, sections=sections)),
        options["json"],
        full=options["full"],
    )
