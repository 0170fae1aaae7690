"""`demur.load`: open any file that demur saved. Each kind's code is imported only if needed."""

from typing import TYPE_CHECKING

from demur.core.errors import DemurError
from demur.saved.atomic import PathLike
from demur.tables.documents import one_file, read_document
from demur.tables.files import File

if TYPE_CHECKING:
    from demur.api.audit import Audit
    from demur.api.explain import Head
    from demur.api.policy import Policy
    from demur.api.tally import Tally


def load(path: PathLike) -> "Policy | Tally | Audit | Head":
    """The policy, tally, audit or head that the file holds. Nothing is ever unpickled."""
    with one_file(path) as file:
        return load_file(file)


def load_head(path: PathLike) -> "Head":
    with one_file(path) as file:
        return _head(file)


def load_file(file: File) -> "Policy | Tally | Audit | Head":
    if file.is_tally:
        from demur.api.tally import open_tally

        return open_tally(file)
    if file.is_head:
        return _head(file)
    if file.is_database:
        raise DemurError(f"{file.title} is a database. Open a monitor's state with Monitor.open.")
    document = read_document(file)
    if isinstance(document, dict) and str(document.get("format")).startswith("demur.audit"):
        from demur.api.saved_audit import audit_from

        return audit_from(document, file.title)
    from demur.api.policy import Policy
    from demur.policy.file import from_document

    return Policy(**vars(from_document(document, file.title)))


def _head(file: File) -> "Head":
    from demur.api.explain import Head
    from demur.evidential.file import load_head

    found = load_head(file)
    return Head(found.settings, found.network, found.memory)
