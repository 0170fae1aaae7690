"""Where a monitor keeps its rounds and its state."""

import re
from collections.abc import Callable

from demur.core.errors import DemurError
from demur.monitor.stores.base import Contents, Store, Upgrade
from demur.saved.atomic import PathLike

__all__ = ["Upgrade", "is_server_address", "open_store"]

# One slash is enough, since `Path` drops the second. A drive's letter is too short to match.
_SCHEME = re.compile(r"\s*(jdbc:)?[a-z][a-z0-9+.-]+:/", re.IGNORECASE)


def is_server_address(address: object) -> bool:
    """Whether it is meant for PostgreSQL. It may then hold a password, so it is never shown."""
    return isinstance(address, str) and address.startswith(("postgresql://", "postgres://"))


def open_store(
    address: PathLike, first_contents: Callable[[], Contents] | None, upgrade: Upgrade
) -> Store:
    """The store at a path or a `postgresql://` address.

    `first_contents` fills a new one; if it raises, nothing is made. Without it the store is only
    read: it must exist, and nothing of it changes, even if it is of format 1.
    """
    if is_server_address(address):
        from demur.monitor.stores.postgres import PostgresStore

        return PostgresStore(str(address), first_contents)
    if _SCHEME.match(str(address)):
        raise DemurError(
            "A monitor's state is a file's path, or a string that starts with postgresql://. "
            "No other kind of address is supported."
        )
    from demur.monitor.stores.sqlite import SqliteStore

    return SqliteStore(address, first_contents, upgrade)
