"""`demur replay`: prints how a monitor would have done on a labelled history."""

from typing import Any

import typer

from demur.cli.dropped import note, unused_by_replay
from demur.cli.options import Files, given, takes
from demur.cli.output import present, protect_inputs, shows_progress


@takes(
    method="tracker, ocpq, or aci, which sees every label. [default: tracker]",
    coverage="The share of sets that should hold the true class. [default: 0.9]",
    query_rate="The share of rows sent for a label. [default: rows^(-1/3)]",
)
def replay(context: typer.Context, files: Files, **options: Any) -> None:
    """Run a monitor over a labelled history.

    \b
    demur replay stream.parquet --label label --logits 'logit_*' --query-rate 0.05
    """
    import demur

    json = options.pop("json")
    protect_inputs(
        [*files, *filter(None, [options["policy"]])], json, options["html"], options["table"]
    )
    note(context, unused_by_replay(options))
    result = demur.replay(files, progress=shows_progress(), **given(options))
    present(result, json, full=options["full"])
