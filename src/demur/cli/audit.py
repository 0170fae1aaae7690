"""`demur audit`: prints an audit, and ends with a status that says whether requirements hold."""

from dataclasses import replace
from typing import Any

import typer

from demur.cli.dropped import note, unused_by_audit
from demur.cli.options import Files, given, takes
from demur.cli.output import present, protect_inputs, shows_progress

VERDICT_STATUSES = {"fails": 1, "undecided": 3}


@takes(id="The column by which --labels are joined.")
def audit(context: typer.Context, files: Files, **options: Any) -> None:
    """Can these predictions be trusted, and for whom?

    \b
    demur audit loans.csv --label defaulted --score p --adverse --by sex --by race
    demur audit val.parquet --label label --logits 'logit_*'
    """
    import demur
    from demur.report.showing import write_page

    json, html = options.pop("json"), options.pop("html")
    protect_inputs([*files, *filter(None, [options["labels"]])], json, html, options["table"])
    result = demur.audit(files, progress=shows_progress(), **given(options))
    notes = note(context, unused_by_audit(options, result))
    result = replace(result, notes=[*notes, *result.notes])
    write_page(result, html)
    present(result, json, full=options["full"])
    verdicts = {requirement.verdict for requirement in result.requirements or ()}
    for verdict, status in VERDICT_STATUSES.items():
        if verdict in verdicts:
            raise typer.Exit(status)
