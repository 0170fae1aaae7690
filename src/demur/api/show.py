"""What the command line prints for a saved file, or for a result that has no report of its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from demur.api.load import load_file
from demur.api.monitored import is_state, opened
from demur.api.policy import Policy
from demur.core.errors import UNUSABLE
from demur.report.sections import report_on
from demur.report.showing import View, report_of
from demur.saved.atomic import PathLike
from demur.saved.versions import damaged
from demur.tables.documents import one_file, read_document

if TYPE_CHECKING:
    from demur.api.explain import Summary
    from demur.policy.decisions import Written


def view_of(path: PathLike) -> View:
    """Any file that demur wrote, as JSON and as a report."""
    from demur.monitor.replay import restored_replay
    from demur.monitor.stores.base import FORMAT

    if is_state(path):
        with opened(path) as monitor:
            status = monitor.status()
        return View({"format": FORMAT, **status.to_dict()}, report_on("status", status))
    with one_file(path) as file:
        if b'"demur.replay/' in file.start():
            document = read_document(file)
            replay = restored_replay(document, file.title)
            with _blaming(file.title):
                return View(document, report_on("replay", replay))
        saved = load_file(file)
    if isinstance(saved, Policy) and path != "-":
        saved = replace(saved, _path=os.fspath(path))
    with _blaming(file.title):
        return View(saved.to_dict(), report_of(saved))


def written_view(written: "Written", out: str) -> View:
    return View(written.to_dict(), report_on("apply", (written, out)))


def reasons_view(summary: "Summary") -> View:
    return View(summary.to_dict(), report_on("explain", summary.reasons))


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    """Calls a file damaged if its figures, though of the right types, cannot be shown."""
    try:
        yield
    except UNUSABLE as error:
        raise damaged(title, repr(error), "Make it again.") from None
