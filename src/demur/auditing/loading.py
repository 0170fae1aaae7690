"""`demur.load`: open any file that demur saved."""

import json
from contextlib import ExitStack

from demur.auditing.run import Audit
from demur.auditing.tallying import Tally, open_tally
from demur.core.errors import DemurError
from demur.metrics.results import FORMAT
from demur.report.restore import restore_results
from demur.tables.files import File, PathLike, find_files
from demur.tables.saved import check_format, damaged

_LARGEST_JSON = 2**29


def load(path: PathLike) -> Audit | Tally:
    """The tally or the audit that the file holds. Nothing in a file is ever run or unpickled."""
    with ExitStack() as cleanup:
        file, *others = find_files([path], cleanup)
        if others:
            raise DemurError(f"Name one file: {file.title} is one of {len(others) + 1:,} here.")
        if file.is_tally:
            return open_tally(file)
        document = _document(file)
    check_format(document, FORMAT, file.title)
    try:
        return Audit(**vars(restore_results(document)))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(file.title, repr(error), "Run the audit again.") from None


def _document(file: File) -> dict[str, object]:
    foreign = DemurError(
        f"{file.title} is not a file that demur wrote. For a table of predictions, use demur audit."
    )
    start = file.start(4096)
    if b"{" not in start[:16] or b"demur." not in start.replace(b"\0", b""):
        raise foreign
    if file.path.stat().st_size > _LARGEST_JSON:
        raise foreign
    try:
        document: dict[str, object] = json.loads(file.path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(file.title, str(error), "Copy it again, or make it again.") from None
    return document
