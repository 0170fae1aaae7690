from typing import Annotated, Any

import typer

from demur.cli.options import takes
from demur.cli.output import present, protect_inputs


@takes("json")
def show(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A tally, or an audit's JSON.")],
    **options: Any,
) -> None:
    """Describe any file that demur wrote."""
    import demur
    from demur.report.audit import audit_page
    from demur.report.tally import tally_page

    protect_inputs([file], options["json"])
    saved = demur.load(file)
    page = tally_page(saved) if isinstance(saved, demur.Tally) else audit_page(saved)
    present(saved, lambda: page, options["json"])
