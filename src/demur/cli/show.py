"""`demur show`: a saved file, described, or a policy as SQL."""

from typing import Annotated, Any

import typer

from demur.cli.options import takes
from demur.cli.output import present, print_utf8, protect_inputs
from demur.core.errors import DemurError


@takes()
def show(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A policy, tally, head, monitor or JSON result.")
    ],
    **options: Any,
) -> None:
    """Describe any file that demur wrote."""
    from demur.api.policy import Policy
    from demur.api.show import view_of

    if options["sql"]:
        if options["json"] is not None:
            raise DemurError("--sql prints an expression, which has no --json. Give only one.")
        output = options["output"] or "probability"
        print_utf8(Policy.load(file).to_sql(output, dialect=options["dialect"]))
        return
    for name in ("output", "dialect"):
        if options[name] is not None:
            raise DemurError(f"--{name} chooses what --sql prints. Give --sql too.")
    protect_inputs([file], options["json"])
    present(view_of(file), options["json"], full=options["full"])
