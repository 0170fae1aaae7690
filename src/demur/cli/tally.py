"""`demur tally`: saves or merges the sums that an audit needs."""

from typing import Annotated, Any

import typer

from demur.cli.dropped import note, unused_by_reader
from demur.cli.options import Files, given, out_flag, takes
from demur.cli.output import present, protect_inputs, shows_progress


@takes(id="The column by which --labels are joined.")
def tally(
    context: typer.Context,
    files: Files,
    out: Annotated[str, out_flag("Where to save the tally.")],
    **options: Any,
) -> None:
    """Save or merge the sums that an audit needs.

    \b
    demur tally monday.csv --label y --score p --by sex --out monday.tally
    demur tally monday.tally tuesday.tally --out week.tally
    """
    import demur

    json = options.pop("json")
    protect_inputs([*files, *filter(None, [options["labels"]])], json)
    protect_inputs([], out, json)
    note(context, unused_by_reader(options))
    result = demur.tally(files, out=out, progress=shows_progress(), **given(options))
    present(result, json)
