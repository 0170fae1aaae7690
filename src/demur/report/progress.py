"""Progress bars on standard error. A read's appears only once it has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 0.7


@contextmanager
def reading_progress(is_wanted: bool) -> Iterator[Callable[[int, float | None], None] | None]:
    """Gives a function to call with the rows read, and their share of all if that is known."""
    started = time.monotonic()
    bar: Progress | None = None

    def report(rows: int, share: float | None) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - started >= PATIENCE_SECONDS:
            bar = cleanup.enter_context(_bar())
            bar.add_task("", total=None if share is None else 1.0)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=share or 0, description=f"Read {rows:,} rows")

    with ExitStack() as cleanup:
        yield report if is_wanted else None


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(file=sys.stderr), transient=True, redirect_stdout=False)


@contextmanager
def training_progress(is_wanted: bool) -> Iterator[Callable[[int, float], None]]:
    """Gives a function to call with each epoch and its validation loss."""
    if not is_wanted:
        yield lambda epoch, loss: None
        return
    with _bar() as bar:
        task = bar.add_task("Training", total=None)
        yield lambda epoch, loss: bar.update(
            task, description=f"Epoch {epoch}, validation loss {loss:.4f}"
        )


@contextmanager
def encoding_progress(
    is_wanted: bool,
) -> Iterator[tuple[Callable[[int], None], Callable[[int], None]]]:
    """Gives two functions: to call with the rows that are to come, and with those just done."""
    if not is_wanted:
        yield (lambda rows: None), (lambda rows: None)
        return
    with _bar() as bar:
        task = bar.add_task("Encoding", total=0)
        yield (
            lambda rows: bar.update(task, total=(bar.tasks[0].total or 0) + rows),
            lambda rows: bar.advance(task, rows),
        )
