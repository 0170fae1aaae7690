"""`demur.load`: open any file that demur saved. Each kind's code is imported only if needed."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from demur.core.errors import DemurError
from demur.core.words import printable
from demur.tables.files import File, PathLike, find_files
from demur.tables.saved import check_format, damaged

if TYPE_CHECKING:
    from demur.auditing.run import Audit
    from demur.auditing.tallying import Tally
    from demur.fitting.policy import Policy
    from demur.report.page import Page

_LARGEST_JSON = 2**29


def load(path: PathLike) -> "Policy | Tally | Audit":
    """The policy, tally or audit that the file holds. Nothing in it is ever run or unpickled."""
    with _one_file(path) as file:
        if file.is_tally:
            from demur.auditing.tallying import open_tally

            return open_tally(file)
        document = _document(file)
    is_audit = isinstance(document, dict) and str(document.get("format")).startswith("demur.audit")
    return _audit(document, file.title) if is_audit else _policy(document, file.title)


def load_policy(path: PathLike) -> "Policy":
    with _one_file(path) as file:
        return _policy(_document(file), file.title)


def page_of(saved: "Policy | Tally | Audit", path: str) -> "Page":
    from demur.auditing.run import Audit
    from demur.fitting.policy import Policy
    from demur.report import audit, policy, tally

    with _blaming(printable(path)):
        if isinstance(saved, Policy):
            return policy.policy_page(saved)
        return audit.audit_page(saved) if isinstance(saved, Audit) else tally.tally_page(saved)


def _policy(document: Any, title: str) -> "Policy":
    from demur.fitting.policy import Policy
    from demur.policy.file import from_document

    return Policy(**vars(from_document(document, title)))


def _audit(document: Any, title: str) -> "Audit":
    from demur.auditing.run import Audit
    from demur.metrics.results import FORMAT
    from demur.report.restore import restore_results

    check_format(document, FORMAT, title)
    with _blaming(title):
        return Audit(**vars(restore_results(document)))


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    """Saved figures are only shown, so they are checked by whether they can be."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        StopIteration,
        TypeError,
        ValueError,
    ) as error:
        raise damaged(title, repr(error), "Make it again.") from None


@contextmanager
def _one_file(path: PathLike) -> Iterator[File]:
    with ExitStack() as cleanup:
        file, *others = find_files([path], cleanup)
        if others:
            raise DemurError(f"Name one file: {file.title} is one of {len(others) + 1:,} here.")
        yield file


def _document(file: File) -> Any:
    if b"{" not in file.start(16) or file.path.stat().st_size > _LARGEST_JSON:
        raise DemurError(
            f"{file.title} is not a policy or a result that demur wrote. A policy comes first in "
            "demur apply, and a table of predictions goes to demur audit or demur fit."
        )
    try:
        return json.loads(file.path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(file.title, str(error), "Copy it again, or make it again.") from None
