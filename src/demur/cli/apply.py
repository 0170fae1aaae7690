"""`demur apply`: writes new rows with a saved policy's results beside them."""

from typing import Annotated, Any

import typer

from demur.cli.dropped import note, unused_by_apply, unused_by_writer
from demur.cli.options import Files, given, out_flag, takes
from demur.cli.output import present, protect_inputs, shows_progress


@takes(seed="Sets a randomised rule's draws. [default: the policy's]")
def apply(
    context: typer.Context,
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A file from demur fit.")],
    files: Files,
    out: Annotated[str, out_flag("A .csv, .tsv, .parquet, .jsonl or .xlsx file; '-' prints CSV.")],
    **options: Any,
) -> None:
    """Write calibrated probabilities and decisions.

    The policy remembers its columns, so the column flags are only for renamed ones.

    \b
    demur apply policy.json new.csv --out decisions.csv
    """
    from demur.api.policy import Policy
    from demur.api.show import written_view

    json = options.pop("json")
    # On Spark, --out is a folder or an address, which the policy checks.
    on_spark = str(options["engine"]).strip().lower() == "spark"
    protect_inputs([policy, *files], None if on_spark else out, json)
    loaded = Policy.load(policy)
    note(context, unused_by_apply(options, loaded))
    note(context, unused_by_writer(options, out))
    written = loaded.apply(files, out=out, progress=shows_progress(), **given(options))
    present(written_view(written, out), json, is_quiet=out == "-")
