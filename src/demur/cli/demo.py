from typing import Any

from demur.cli.options import takes
from demur.cli.output import present


@takes("json", "html")
def demo(**options: Any) -> None:
    """Audit a generated example."""
    import demur
    from demur.auditing.example import STORY, example_loans
    from demur.report.audit import audit_page
    from demur.report.page import Page

    result = demur.audit(
        example_loans(),
        label="defaulted",
        score="p",
        by="credit_file",
        reject_cost=0.2,
        html=options["html"],
    )

    def page() -> Page:
        story = Page()
        story.say(STORY)
        audit_page(result, story)
        story.heading("On your own file")
        story.say("demur audit loans.csv --label defaulted --score p --by credit_file")
        return story

    present(result, page, options["json"])
