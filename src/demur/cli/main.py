"""The `demur` command: its subcommands, and how it ends."""

import gc
import io
import os
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

import demur
from demur.cli.apply import apply
from demur.cli.audit import VERDICT_STATUSES, audit
from demur.cli.demo import demo
from demur.cli.explain import explain
from demur.cli.export import export
from demur.cli.fit import fit
from demur.cli.headings import Command
from demur.cli.output import tell
from demur.cli.replay import replay
from demur.cli.sample import sample
from demur.cli.serve import serve
from demur.cli.show import show
from demur.cli.tally import tally
from demur.cli.train import train
from demur.core.errors import DemurError, DemurWarning
from demur.words import printable

BAD_INPUT = 2
CRASHED = 4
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
_OF_ROWS, _OF_MONITORS = (audit, tally, sample, fit, apply), (replay, serve, export)
for command in (*_OF_ROWS, *_OF_MONITORS, train, explain, show, demo):
    app.command(cls=Command)(command)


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
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return _KILLED_BY_SIGNAL + signal.SIGINT
    except BrokenPipeError:
        return _KILLED_BY_SIGNAL + _SIGPIPE
    # A panic in a compiled library is no Exception.
    except BaseException as error:
        # Printing may be the very thing that fails.
        with suppress(Exception):
            _tell_of_crash(error)
        return CRASHED


def _run(arguments: list[str]) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("always", DemurWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="demur")
        except SystemExit as done:
            return _status_of(done)
        except DemurError as error:
            tell("error", error)
            return BAD_INPUT
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            tell("error", f"{error.strerror or error}{place}.")
            return BAD_INPUT
    return 0


def _status_of(done: SystemExit) -> int:
    """The status that was asked for. One that would pass for a verdict raises its cause instead.

    Typer ends with 1 after a closed pipe or an EOFError, and other libraries exit with 1 or 3.
    """
    status, cause = done.code or 0, done.__context__
    is_verdict = status in VERDICT_STATUSES.values()
    if isinstance(status, int) and (isinstance(cause, typer.Exit) or not is_verdict):
        return status
    if isinstance(cause, typer.Abort):
        cause = cause.__cause__
    raise cause or done


def _tell_of_crash(error: BaseException) -> None:
    for line in "".join(traceback.format_exception(error)).splitlines():
        print(printable(line), file=sys.stderr)
    if isinstance(error, MemoryError):
        tell("error", "demur ran out of memory, so there is no result. Give it more memory.")
    else:
        tell(
            "error",
            f"demur stopped on an unexpected {type(error).__name__}, which is no verdict on the "
            "model. Please report it, with the lines above.",
        )


def main() -> None:
    # Little here multiplies matrices, and idle BLAS threads spin on the core that a read needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A stream that was closed before the start is None.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwinding, not dying at once, lets a half-written output be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_KILLED_BY_SIGNAL + number))
    status = run(sys.argv[1:])
    if isinstance(error := _flushed(sys.stdout), BrokenPipeError):
        status = _KILLED_BY_SIGNAL + _SIGPIPE
    elif error is not None:
        status = BAD_INPUT
        with suppress(OSError):
            tell("error", f"The output cannot be written: {error.strerror}.")
    _flushed(sys.stderr)
    sys.exit(status)


def _flushed(stream: TextIO) -> OSError | None:
    """Flushes the stream. If that fails it is emptied, or Python would fail again as it exits."""
    try:
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    tell("note" if category is DemurWarning else "warning", message)
