"""`demur audit`: prints an audit, and ends with a status that says whether requirements hold."""

from typing import Any

import typer

from demur.cli.options import Files, given, takes
from demur.cli.output import present, protect_inputs, shows_progress

_STATUSES = {"fails": 1, "undecided": 3}


@takes()
def audit(files: Files, **options: Any) -> None:
    """Can these predictions be trusted, and for whom?

    \b
    demur audit loans.csv --label defaulted --score p --by sex --by race
    demur audit val.parquet --label label --logits 'logit_*'
    """
    import demur

    json = options.pop("json")
    protect_inputs(files, json, options["html"])
    result = demur.audit(files, progress=shows_progress(), **given(options))
    present(result, json)
    verdicts = {requirement.verdict for requirement in result.requirements or ()}
    for verdict, status in _STATUSES.items():
        if verdict in verdicts:
            raise typer.Exit(status)
