"""Writing files so that a failure leaves what was there."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from demur.core.errors import DemurError
from demur.saved.databases import check_no_database
from demur.words import printable

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is whole and on disk. Never a database's."""
    given = Path(path)
    draft = None
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device has nothing to lose, and must not be replaced by a file.
            with given.open("wb") as stream:
                yield stream
            return
        check_no_database(given)
        target = given.resolve()
        draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DemurError(
            f"{printable(str(path))} cannot be written: {error.strerror or error}. "
            "Nothing there was changed."
        ) from None
    finally:
        if draft is not None and draft.exists():
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def strict_json(document: Any) -> str:
    """JSON that any parser takes: NaN and infinity are errors, and control codes are escaped."""
    return json.dumps(document, indent=2, allow_nan=False) + "\n"
