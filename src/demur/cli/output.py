"""How commands print: results to standard output, and everything else to standard error."""

import os
import shutil
import sys
from typing import TYPE_CHECKING

from demur.core.errors import DemurError

if TYPE_CHECKING:
    from demur.report.showing import Printed

_NARROWEST, _WIDEST = 60, 100


def present(
    result: "Printed", json: str | None, *, full: bool = False, is_quiet: bool = False
) -> None:
    """Prints the result, or with `--json -` its JSON. `is_quiet` when rows took the output."""
    from demur.report import terminal
    from demur.report.showing import report_of
    from demur.saved.atomic import strict_json, write_text

    if json == "-":
        sys.stdout.write(strict_json(result.to_dict()))
        return
    if json is not None:
        write_text(json, strict_json(result.to_dict()))
    if is_quiet:
        return
    if not sys.stdout.isatty():
        print(terminal.render(report_of(result), full=full))
        return
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
    has_colour = (
        not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb" and os.name != "nt"
    )
    print(terminal.render(report_of(result), width, colour=has_colour, full=full))


def print_utf8(text: str) -> None:
    """Prints text for a program to read, which the console's encoding must not alter."""
    if not hasattr(sys.stdout, "buffer"):
        print(text)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(f"{text}\n".encode())


def protect_inputs(inputs: list[str], *outputs: str | None) -> None:
    """Refuses, before any work, an output that would overwrite an input or another output."""
    from demur.tables.files import check_outputs

    if outputs.count("-") > 1:
        raise DemurError("Two outputs cannot both be '-'. Give one of them a file.")
    check_outputs([path for path in outputs if path != "-"], [p for p in inputs if p != "-"])


def shows_progress() -> bool:
    return sys.stderr.isatty()


def tell(prefix: str, message: object) -> None:
    from demur.words import printable

    print(f"{prefix}: {printable(str(message))}", file=sys.stderr)
