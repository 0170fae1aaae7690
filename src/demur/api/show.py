"""What the command line prints for a saved file, or for a result that has no report of its own."""

from typing import TYPE_CHECKING

from demur.api.load import blaming, load_file
from demur.report.showing import View, page_of
from demur.saved.atomic import PathLike
from demur.saved.versions import check_format
from demur.tables.documents import one_file, read_document

if TYPE_CHECKING:
    from demur.api.explain import Summary
    from demur.policy.decisions import Written


def view_of(path: PathLike) -> View:
    """Any file that demur wrote, as JSON and as a page."""
    from demur.monitor import replay
    from demur.monitor.monitor import Monitor
    from demur.monitor.stores import sqlite as store
    from demur.report.replay import replay_page, status_page

    with one_file(path) as file:
        if file.is_database:
            with Monitor.open(file.path) as monitor:
                status = monitor.status().to_dict()
            return View({"format": store.FORMAT, **status}, status_page(status))
        if b'"demur.replay/' in file.start():
            document = read_document(file)
            check_format(document, replay.FORMAT, file.title)
            with blaming(file.title):
                return View(document, replay_page(document))
        saved = load_file(file)
    with blaming(file.title):
        return View(saved.to_dict(), page_of(saved))


def written_view(written: "Written", out: str) -> View:
    from demur.report.policy import written_page

    return View(written.to_dict(), written_page(written, out))


def reasons_view(summary: "Summary") -> View:
    from demur.evidential.explain import ACTIONS
    from demur.report.head import reasons_page

    return View(summary.to_dict(), reasons_page(summary.reasons, ACTIONS))
