"""An encoder's features kept on disk, by a hash of each input, so that a long run resumes."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from demur.core.arithmetic import Array
from demur.words import printable


class FeatureCache:
    """One encoder's file in the folder `DEMUR_CACHE`, which is ~/.cache/demur unless it is set.

    An empty `DEMUR_CACHE` or no `encoder` turns it off. So does a fault, of which `notes` tells.
    """

    def __init__(self, encoder: str | None) -> None:
        folder = encoder and os.environ.get("DEMUR_CACHE", "~/.cache/demur")
        self._path = Path(os.path.expanduser(folder), f"{encoder}.db") if folder else None  # noqa: PTH111
        self.notes: list[str] = []

    def found(self, keys: Sequence[bytes]) -> dict[bytes, Array]:
        """The features of those keys that were stored."""
        rows: list[tuple[bytes, bytes]] = []
        if self._path is not None:
            with self._guarded(), closing(_opened(self._path)) as store:
                for key in keys:
                    rows += store.execute("SELECT * FROM features WHERE key = ?", [key])
        return {key: np.frombuffer(values, "<f4") for key, values in rows}

    def keep(self, features: Mapping[bytes, Array]) -> None:
        rows = [(key, values.astype("<f4").tobytes()) for key, values in features.items()]
        if self._path is not None:
            with self._guarded(), closing(_opened(self._path)) as store, store:
                store.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.notes.append(
                f"The cache {printable(str(self._path))} cannot be used ({error}), so this run "
                "could not have resumed. Delete it, or set DEMUR_CACHE to another folder."
            )
            self._path = None


def _opened(path: Path) -> sqlite3.Connection:
    # Features give away much of their texts, so the folder is its owner's alone.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    store = sqlite3.connect(path, timeout=60)
    store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
    return store
