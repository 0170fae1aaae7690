"""`demur train`: trains an evidential head and saves it."""

from typing import Annotated, Any

import typer

from demur.cli.options import RawFiles, given, out_flag, takes
from demur.cli.output import present, protect_inputs, shows_progress

_OTHER_METHODS = "Or softmax, edl, i-edl, r-edl, re-edl, daedl, f-edl or mc-dropout."


@takes()
def train(
    out: Annotated[str, out_flag("Where to save the head.")],
    files: RawFiles = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=_OTHER_METHODS)] = "modex",
    **options: Any,
) -> None:
    """Train an evidential head on texts, images or features.

    \b
    demur train tickets.csv --label intent --text text --out router.safetensors
    demur train rows.parquet --label intent --feature embedding --out head.safetensors
    """
    import demur

    json = options.pop("json")
    protect_inputs(files or [], out, json)
    head = demur.train(
        files or None, out=out, method=method, progress=shows_progress(), **given(options)
    )
    present(head, json)
