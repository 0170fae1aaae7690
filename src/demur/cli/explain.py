"""`demur explain`: counts a head's reasons for new rows, and may write each row's."""

from typing import Annotated, Any

import typer

from demur.cli.dropped import note, unused_by_writer
from demur.cli.options import RawFiles, given, out_flag, takes
from demur.cli.output import present, protect_inputs, shows_progress


@takes()
def explain(
    context: typer.Context,
    head: Annotated[str, typer.Argument(metavar="HEAD", help="A file from demur train.")],
    files: RawFiles = None,
    out: Annotated[
        str | None, out_flag("The rows with their explanations; '-' prints CSV.")
    ] = None,
    **options: Any,
) -> None:
    """Predictions, with why the model hesitates.

    \b
    demur explain head.safetensors new.parquet --out why.parquet --html why.html
    demur explain head.safetensors pool.parquet --top 200 --out to_label.csv
    """
    from demur.api.explain import SUMMARY_ONLY
    from demur.api.load import load_head
    from demur.api.show import reasons_view

    json = options.pop("json")
    protect_inputs([head, *(files or [])], out, json, options["html"])
    note(context, unused_by_writer(options, out))
    rows = SUMMARY_ONLY if out is None else out
    summary = load_head(head).explain(
        files or None, out=rows, progress=shows_progress(), **given(options)
    )
    present(reasons_view(summary), json, is_quiet=out == "-")
