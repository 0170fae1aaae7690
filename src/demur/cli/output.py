"""Results go to standard output; everything else goes to standard error."""

import os
import shutil
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from demur.report.page import Page

_NARROWEST, _WIDEST = 60, 100


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def present(result: Result, page: "Callable[[], Page] | None", json: str | None) -> None:
    """Prints the page, or with `--json -` the JSON in its place."""
    from demur.tables.write import strict_json, write_text

    if json == "-":
        sys.stdout.write(strict_json(result.to_dict()))
        return
    if json is not None:
        write_text(json, strict_json(result.to_dict()))
    if page is None:
        return
    if not sys.stdout.isatty():
        print(page().plain())
        return
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
    has_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    print(page().rendered(width, colour=has_colour and os.name != "nt"))


def protect_inputs(inputs: list[str], *outputs: str | None) -> None:
    """Refuses, before any work, an output that would overwrite an input or another output."""
    from demur.tables.write import check_outputs

    check_outputs([path for path in outputs if path != "-"], [p for p in inputs if p != "-"])


def shows_progress() -> bool:
    return sys.stderr.isatty()


def tell(prefix: str, message: object) -> None:
    from demur.core.words import printable

    print(f"{prefix}: {printable(str(message))}", file=sys.stderr)
