"""Where a monitor keeps its rounds and its state."""

from collections.abc import Callable

from demur.monitor.stores.base import Contents, Store
from demur.saved.atomic import PathLike

# Format 1's setup and state, its queries by rate and its last round's totals, as format 2's.
Upgrade = Callable[[str, str, dict[float, int], tuple[int, int, int]], Contents]


def open_store(
    address: PathLike, first_contents: Callable[[], Contents] | None, upgrade: Upgrade
) -> Store:
    """The store at a path or a `postgresql://` address.

    `first_contents` fills a new one; if it raises, nothing is made. Without it the store is only
    read: it must exist, and nothing of it changes, even if it is of format 1.
    """
    from demur.monitor.stores.sqlite import SqliteStore

    return SqliteStore(address, first_contents, upgrade)
