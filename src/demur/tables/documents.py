"""Opening one JSON document that demur wrote, such as a policy or an audit."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from demur.core.errors import DemurError
from demur.saved.atomic import PathLike
from demur.saved.versions import damaged
from demur.tables.files import File, find_files

_LARGEST_JSON = 2**29


@contextmanager
def one_file(path: PathLike) -> Iterator[File]:
    with ExitStack() as cleanup:
        file, *others = find_files([path], cleanup)
        if others:
            raise DemurError(f"Name one file: {file.title} is one of {len(others) + 1:,} here.")
        yield file


def read_document(file: File) -> Any:
    if b"{" not in file.start(16) or file.path.stat().st_size > _LARGEST_JSON:
        raise DemurError(
            f"{file.title} is not a policy or a result that demur wrote. A policy comes first in "
            "demur apply, and a table of predictions goes to demur audit or demur fit."
        )
    try:
        return json.loads(file.path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(file.title, str(error), "Copy it again, or make it again.") from None
