"""The `demur` command: its subcommands, and how it ends."""

import gc
import io
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import demur
from demur.cli.apply import apply
from demur.cli.audit import audit
from demur.cli.demo import demo
from demur.cli.explain import explain
from demur.cli.fit import fit
from demur.cli.output import tell
from demur.cli.replay import replay
from demur.cli.serve import serve
from demur.cli.show import show
from demur.cli.tally import tally
from demur.cli.train import train
from demur.core.errors import DemurError, DemurWarning

BAD_INPUT = 2
_KILLED_BY_SIGNAL = 128
_SIGPIPE = 13
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    help=demur.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (audit, tally, fit, apply, replay, serve, train, explain, show, demo):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"demur {demur.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def run(arguments: list[str]) -> int:
    """Runs one command line, and gives its exit status."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", DemurWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="demur")
        except SystemExit as done:
            # Typer ends a closed pipe with status 1, which here means a failed requirement.
            if isinstance(done.__context__, BrokenPipeError):
                return _KILLED_BY_SIGNAL + _SIGPIPE
            return int(done.code or 0)
        except DemurError as error:
            tell("error", error)
            return BAD_INPUT
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            tell("error", f"{error.strerror or error}{place}.")
            return BAD_INPUT
    return 0


def main() -> None:
    # Little here multiplies matrices, and idle BLAS threads spin on the core that a read needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwinding, not dying at once, lets a half-written output be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_KILLED_BY_SIGNAL + number))
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            status = _KILLED_BY_SIGNAL + _SIGPIPE
        else:
            tell("error", f"The output cannot be written: {error.strerror}.")
            status = BAD_INPUT
    sys.exit(status)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    tell("note" if category is DemurWarning else "warning", message)
