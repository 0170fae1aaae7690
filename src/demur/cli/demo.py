from typing import Any

from demur.cli.options import takes
from demur.cli.output import present


@takes()
def demo(**options: Any) -> None:
    """Audit a generated example."""
    import demur
    from demur.api.example import STORY, example_loans
    from demur.report.audit import audit_page
    from demur.report.page import Page
    from demur.report.showing import View

    result = demur.audit(
        example_loans(),
        label="defaulted",
        score="p",
        by="credit_file",
        reject_cost=0.2,
        html=options["html"],
    )
    page = Page()
    page.say(STORY)
    audit_page(result, page)
    page.heading("On your own file")
    page.say("demur audit loans.csv --label defaulted --score p --by credit_file")
    present(View(result.to_dict(), page), options["json"])
