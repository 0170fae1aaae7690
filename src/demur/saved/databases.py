"""Telling a SQLite database, such as a monitor's state, from files that may be replaced."""

from collections.abc import MutableMapping
from pathlib import Path
from weakref import WeakKeyDictionary

from demur.core.errors import DemurError
from demur.words import printable

SQLITE_HEADER = b"SQLite format 3"
_COMPANIONS = ("-wal", "-shm", "-journal")

# The `identity` of each database that this process has open, by its holder. Closing any other
# descriptor of such a file would drop SQLite's locks on it, so it is never opened to be read.
HELD_DATABASES: MutableMapping[object, tuple[int, int]] = WeakKeyDictionary()


def identity(path: Path) -> tuple[int, int]:
    """A file's device and inode, which are the same under every name and link."""
    found = path.stat()
    return found.st_dev, found.st_ino


def is_held(path: Path) -> bool:
    return identity(path) in list(HELD_DATABASES.values())


def check_no_database(path: Path) -> None:
    """Refuses as an output a database, or a name that SQLite keeps beside one for its changes."""
    target = path.resolve()
    end = next((end for end in _COMPANIONS if target.name.lower().endswith(end)), "")
    is_companion = bool(end) and _is_database(Path(str(target)[: -len(end)]))
    if is_companion or _is_database(target):
        raise DemurError(
            f"{printable(str(path))} is {'part of ' if is_companion else ''}a database, such as a "
            "monitor's state, and writing there would destroy it. Choose another name."
        )


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    if is_held(path):
        return True
    with path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
