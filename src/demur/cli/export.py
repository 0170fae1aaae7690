"""`demur export`: writes a monitor's rounds, with their labels."""

from typing import Annotated, Any

import typer

from demur.cli.dropped import note, unused_by_writer
from demur.cli.options import out_flag, takes
from demur.cli.output import tell
from demur.words import counted


@takes()
def export(
    context: typer.Context,
    state: Annotated[
        str, typer.Argument(metavar="STATE", help="A monitor's file, or its postgresql:// address.")
    ],
    out: Annotated[str, out_flag("Where to write the rounds; '-' prints CSV.")],
    **options: Any,
) -> None:
    """Write a monitor's rounds and labels, to audit, fit or train on.

    \b
    demur export live.db --out rounds.parquet
    """
    from demur.api.monitored import opened
    from demur.monitor.export import Export
    from demur.tables.files import check_outputs

    check_outputs([None if out == "-" else out], [])
    note(context, unused_by_writer(options, out))
    with opened(state) as monitor:
        rounds = Export(monitor._reading)
        rounds.write(out, raw_text=options["raw_text"])
    survey = rounds.survey
    tell("note", f"Wrote {counted(survey.rounds, 'round')}, {survey.labels:,} with a label.")
    if waiting := sum(survey.waiting):
        first = survey.queries[survey.waiting.index(True)]
        tell(
            "note",
            f"{counted(waiting, 'query waits', 'queries wait')} for a label. To audit or fit on "
            f"the rounds before the first, give --where 'round<{first}'.",
        )
    if rounds.pruned:
        tell(
            "note",
            f"Rounds up to {rounds.pruned:,} were pruned, or are from format 1. To audit the file, "
            f"give --where 'round>{rounds.pruned}'.",
        )
