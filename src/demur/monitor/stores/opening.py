"""The choice of a store for an address."""

from collections.abc import Callable
from pathlib import Path

from demur.monitor.stores.base import Store
from demur.monitor.stores.sqlite import SqliteStore
from demur.saved.atomic import PathLike


def open_store(address: PathLike, first_contents: Callable[[], tuple[str, str]]) -> Store:
    """Opens the store at an address, or makes it. Every address is the path of an SQLite file.

    `first_contents` gives a new store's setup and state. If it raises, nothing is made.
    """
    return SqliteStore(Path(address), first_contents)
