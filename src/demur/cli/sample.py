"""`demur sample`: writes the rows that are worth labelling, each with its chance."""

from typing import Annotated, Any

import typer

from demur.cli.dropped import note, unused_by_writer
from demur.cli.options import Files, given, out_flag, takes
from demur.cli.output import present, protect_inputs, shows_progress


@takes(
    id="What identifies a row, so that its label finds it again.",
    by="A group. Each gets an equal share of the labels.",
    rating="A ranking that is no probability. Its rows are picked evenly.",
    positive="The class to audit against the rest.",
)
def sample(
    context: typer.Context,
    files: Files,
    size: Annotated[str, typer.Option("--size", metavar="N", help="How many rows to pick.")],
    out: Annotated[str, out_flag("Where to write the picked rows; '-' prints CSV.")],
    **options: Any,
) -> None:
    """Pick the rows to label, for an audit of them all.

    \b
    demur sample outputs.parquet --score p --id id --size 300 --out to_label.csv
    """
    import demur

    json = options.pop("json")
    protect_inputs(files, out, json)
    note(context, unused_by_writer(options, out))
    result = demur.sample(
        files, out=out, progress=shows_progress(), **given({**options, "size": size})
    )
    present(result, json, is_quiet=out == "-")
