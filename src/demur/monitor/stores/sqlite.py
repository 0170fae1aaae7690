"""The store that keeps a monitor in one SQLite file.

Every change is one transaction, on disk before it is acknowledged. `Store` says what each method
does.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from demur.core.errors import DemurError
from demur.monitor.stores.base import StorageError, StoredRound
from demur.saved.atomic import PathLike
from demur.saved.databases import HELD_DATABASES, identity
from demur.saved.versions import check_format
from demur.words import printable

FORMAT = "demur.monitor/1"
_APPLICATION_ID = int.from_bytes(b"dmur")
_WAIT_SECONDS = 60
_IDS_PER_QUERY = 500
# Closing any descriptor of a file drops all of this process's locks on it. Another process would
# then take itself for the last user, and delete the log that this one still writes to.
_CREATING = threading.Lock()
# Random ids each dirty another page of their index, so small pages, a cache that holds the index
# and rare checkpoints all keep a long history from slowing the writes.
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS, a plain fsync stops at the drive's cache.
    "page_size = 1024",
    "cache_size = -65536",
    "wal_autocheckpoint = 30000",
)

# Each round carries the running totals, so that a decision changes no other row. `head` is apart
# from `knowledge`, which holds the state, so that checking its version does not read it.
_SCHEMA = """
CREATE TABLE settings (document TEXT NOT NULL);
CREATE TABLE head (version INTEGER NOT NULL);
CREATE TABLE knowledge (document TEXT NOT NULL);
CREATE TABLE issued (rate REAL PRIMARY KEY, queries INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE rounds (
    round INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    fingerprint BLOB NOT NULL,
    members BLOB,
    reason TEXT,
    threshold REAL NOT NULL,
    rate REAL NOT NULL,
    probabilities BLOB,
    item TEXT,
    sets_so_far INTEGER NOT NULL,
    members_so_far INTEGER NOT NULL,
    label INTEGER
);
CREATE INDEX queue ON rounds (round) WHERE reason IS NOT NULL AND label IS NULL
"""
_QUEUED = "reason IS NOT NULL AND label IS NULL"


class SqliteStore:
    """A `Store` in one file, for the threads and processes of one machine.

    `first_contents` gives a new file's setup and state. If it raises, nothing is made.
    """

    def __init__(self, address: PathLike, first_contents: Callable[[], tuple[str, str]]) -> None:
        path = Path(address)
        self.title, self._lock = printable(str(path)), threading.RLock()
        self.is_new = not path.exists()
        with self._translated():
            contents = None if path.exists() else first_contents()
            # The file holds the secret seed, so only its owner may read it.
            with _CREATING:
                if contents is not None and not path.exists():
                    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._db = sqlite3.connect(
                path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                HELD_DATABASES[self] = identity(path)
                self._prepare(lambda: contents or first_contents())
            except BaseException:
                self.close()
                raise

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        with self._lock, self._translated():
            self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            try:
                yield
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def close(self) -> None:
        with self._lock:
            self._db.close()
            HELD_DATABASES.pop(self, None)

    def setup(self) -> str:
        return str(self._value("SELECT document FROM settings"))

    def version(self) -> int:
        return int(self._value("SELECT version FROM head"))

    def state(self) -> str:
        return str(self._value("SELECT document FROM knowledge"))

    def save_state(self, document: str) -> None:
        self._db.execute("UPDATE knowledge SET document = ?", (document,))
        self._db.execute("UPDATE head SET version = version + 1")

    def totals(self, at_most: int = 2**63 - 1) -> tuple[int, int, int]:
        query = "SELECT round, sets_so_far, members_so_far FROM rounds WHERE round <= ?"
        last = self._db.execute(f"{query} ORDER BY round DESC LIMIT 1", (at_most,)).fetchone()
        return last or (0, 0, 0)

    def find(self, ids: Sequence[str]) -> dict[str, StoredRound]:
        found: dict[str, StoredRound] = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            some = ids[start : start + _IDS_PER_QUERY]
            query = f"SELECT * FROM rounds WHERE id IN ({','.join('?' * len(some))})"
            found |= {row[1]: StoredRound(*row) for row in self._db.execute(query, some)}
        return found

    def add(self, rounds: Sequence[StoredRound]) -> None:
        slots = ",".join("?" * len(StoredRound._fields))
        self._db.executemany(f"INSERT INTO rounds VALUES ({slots})", rounds)
        if rates := [(each.rate,) for each in rounds if each.members is None]:
            or_count = "ON CONFLICT (rate) DO UPDATE SET queries = queries + 1"
            self._db.executemany(f"INSERT INTO issued VALUES (?, 1) {or_count}", rates)

    def set_label(self, round_: int, label: int) -> None:
        self._db.execute("UPDATE rounds SET label = ? WHERE round = ?", (label, round_))

    def issued(self) -> dict[float, int]:
        return dict(self._db.execute("SELECT rate, queries FROM issued"))

    def queue(self, after: int, limit: int) -> list[StoredRound]:
        query = f"SELECT * FROM rounds WHERE {_QUEUED} AND round > ? ORDER BY round LIMIT ?"
        return [StoredRound(*row) for row in self._db.execute(query, (after, limit))]

    def queue_length(self) -> int:
        return int(self._value(f"SELECT COUNT(*) FROM rounds WHERE {_QUEUED}"))

    def prune(self, up_to: int) -> int:
        query = f"DELETE FROM rounds WHERE round <= ? AND NOT ({_QUEUED})"
        return self._db.execute(query, (up_to,)).rowcount

    def _value(self, query: str) -> Any:
        row = self._db.execute(query).fetchone()
        if row is None:
            raise sqlite3.DatabaseError("a record is missing")
        return row[0]

    def _prepare(self, first_contents: Callable[[], tuple[str, str]]) -> None:
        """Sets up the connection, and a new file's tables. Another's file is refused untouched."""
        with self.transaction(writes=False):
            is_new = self._is_new()
        for pragma in _PRAGMAS:
            self._db.execute(f"PRAGMA {pragma}")
        if not is_new:
            return
        setup, state = first_contents()
        self._use_write_ahead_log()
        with self.transaction():
            if self._is_new():
                for statement in _SCHEMA.split(";"):
                    self._db.execute(statement)
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {FORMAT.partition('/')[2]}")
                for table, value in (("settings", setup), ("knowledge", state), ("head", 0)):
                    self._db.execute(f"INSERT INTO {table} VALUES (?)", (value,))

    def _is_new(self) -> bool:
        """Whether the file is empty. One that is neither empty nor a monitor's is refused."""
        if not self._value("SELECT COUNT(*) FROM sqlite_master"):
            return True
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise DemurError(f"{self.title} is another program's database. Choose a new name.")
        version = self._value("PRAGMA user_version")
        check_format({"format": f"demur.monitor/{version}"}, FORMAT, self.title)
        return False

    def _use_write_ahead_log(self) -> None:
        """Turns on the write-ahead log, retrying because SQLite does not wait its turn for this."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Turns SQLite's and the system's errors into a `StorageError` that says what to do."""
        try:
            yield
        except sqlite3.ProgrammingError as error:
            raise StorageError(
                f"The monitor on {self.title} is closed ({error}). Open it again."
            ) from None
        except (sqlite3.OperationalError, OSError) as error:
            raise StorageError(
                f"{self.title} cannot be used just now ({error}), so nothing was recorded. Check "
                "that its folder exists, can be written and has free space, then try again."
            ) from None
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"{self.title} is damaged, or is not a monitor's state ({error}). Restore it from "
                "a copy, or choose a new name."
            ) from None
