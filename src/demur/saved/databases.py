"""SQLite files, such as a monitor's state: telling them from others, and doing them no harm."""

import os
from collections.abc import MutableMapping
from pathlib import Path
from weakref import WeakKeyDictionary

from demur.core.errors import DemurError
from demur.words import printable

SQLITE_HEADER = b"SQLite format 3"
_COMPANIONS = ("-wal", "-shm", "-journal")
_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"

# The `identity` of each database that this process has open, by its holder. Closing any other
# descriptor of such a file would drop SQLite's locks on it, so it is never opened to be read.
HELD_DATABASES: MutableMapping[object, tuple[int, int]] = WeakKeyDictionary()


def identity(path: Path) -> tuple[int, int]:
    """A file's device and inode, which are the same under every name and link."""
    found = path.stat()
    return found.st_dev, found.st_ino


def is_held(path: Path) -> bool:
    return identity(path) in list(HELD_DATABASES.values())


def way_to_read(path: Path) -> tuple[str, bool]:
    """The URI options that read a database and leave all as it was, and whether they take locks.

    A reader of a write-ahead log needs an index, the -shm file. A read-only connection cannot make
    one in a read-only folder, and elsewhere would leave it behind.
    """
    log, index, journal = (Path(f"{path}{end}").exists() for end in _COMPANIONS)
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        # A connection that may write tidies up as it closes, but would fold in a log that it found.
        return ("mode=ro" if log or journal else "mode=rw"), True
    if (log and index) or journal:
        return "mode=ro", True
    # Nobody has it open. With no locks, and locking_mode = EXCLUSIVE, the index is kept in memory.
    return (f"mode=ro&vfs={_NO_LOCKS}" if log else "immutable=1"), False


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
