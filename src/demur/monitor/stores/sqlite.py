"""The store that keeps a monitor in one SQLite file, and brings a file of format 1 up to date.

Every change is one transaction, on disk before it is acknowledged.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.monitor.stores.base import FORMAT, LAST_ROUND, Contents, StorageError, Upgrade
from demur.monitor.stores.session import WAIT_SECONDS, carried
from demur.monitor.stores.sql import APPLICATION_ID, LATER_COLUMNS, Dialect, Row, SqlStore
from demur.saved.atomic import PathLike
from demur.saved.databases import HELD_DATABASES, identity, way_to_read
from demur.saved.versions import check_format
from demur.words import printable

_EMPTY, _NEWEST = 0, int(FORMAT.partition("/")[2])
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


class SqliteStore(SqlStore[sqlite3.Connection]):
    """A `Store` in one file, for the threads and processes of one machine. See `open_store`."""

    dialect = Dialect(
        integer="INTEGER",
        real="REAL",
        blob="BLOB",
        vector="BLOB",
        unique_id="UNIQUE (id)",
        now="(julianday('now') - 2440587.5) * 86400",
        added_vectors="added(vector, excluded.vector)",
    )

    def __init__(
        self, address: PathLike, first_contents: Callable[[], Contents] | None, upgrade: Upgrade
    ) -> None:
        super().__init__(printable(str(Path(address))), is_read_only=first_contents is None)
        self._path, self._upgrade = Path(os.path.realpath(address)), upgrade
        self._unlocked_at: tuple[int, int] | None = None
        with self._reaching_the_file():
            exists = self._path.exists()
        if first_contents is None and not exists:
            raise self._absent()
        contents = first_contents() if first_contents and not exists else None
        inherited = carried()
        try:
            with self._turn():
                self._hold(may_create=not exists)
                # SQLite would share the parent's idea of its locks with a new connection too.
                for other in inherited:
                    if isinstance(other, SqliteStore) and other._identity == self._identity:
                        other._check_not_carried()
                self._connection()
                if first_contents is not None:
                    self._prepare(lambda: contents or first_contents())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        super().close()
        if self._db is None:
            HELD_DATABASES.pop(self, None)

    def _hold(self, *, may_create: bool) -> None:
        """Notes which file this is, having made it if need be."""
        with self._reaching_the_file(), _CREATING:
            if may_create and not self._path.exists():
                # The file holds the secret seed, so only its owner may read it.
                os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
            HELD_DATABASES[self] = self._identity = identity(self._path)

    def _connect(self) -> sqlite3.Connection:
        with self._reaching_the_file():
            if identity(self._path) != self._identity:
                raise StorageError(f"{self.title} was replaced while it was open. Open it again.")
            mode, is_locked = way_to_read(self._path) if self._is_read_only else ("mode=rw", True)
            self._unlocked_at = None if is_locked else self._stamp()
        db = self._adopt(_connected(f"{self._path.as_uri()}?{mode}"))
        try:
            if not is_locked:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if self._is_read_only:
                return self._reader()
            self._format()
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
            self._use_write_ahead_log()
            return db
        except BaseException:
            self._disconnect()
            raise

    def _reader(self) -> sqlite3.Connection:
        """The connection, barred from writing. Format 1 is read from a private, migrated copy."""
        if (found := self._format()) == _EMPTY:
            raise self._absent()
        if found != _NEWEST:
            self._connection().backup(copy := _connected(""))
            self._adopt(copy)
            self._check_unchanged()
            self._unlocked_at = None
            if self._format() != _NEWEST:
                self._migrate()
        self._read("PRAGMA query_only = ON")
        return self._connection()

    def _prepare(self, first_contents: Callable[[], Contents]) -> None:
        """Makes a new file's tables, or migrates an old one's. Closing undoes an unfinished one."""
        if self._format() == _NEWEST:
            return
        self._begin(writes=True)
        # Another process may have come first.
        if (found := self._format()) == _EMPTY:
            self._create(first_contents())
        elif found != _NEWEST:
            self._migrate()
        self._read(f"PRAGMA application_id = {APPLICATION_ID}")
        self._read(f"PRAGMA user_version = {_NEWEST}")
        self._commit()

    def _migrate(self) -> None:
        """Turns format 1 into format 2, rewriting no round.

        No table keeps its name, so every call of an older release that has the file open fails.
        """
        (setup,) = self._row("SELECT document FROM settings")
        (state,) = self._row("SELECT document FROM knowledge")
        (version,) = self._row("SELECT version FROM head")
        issued = dict(self._read("SELECT rate, queries FROM issued"))
        self._define(
            "ALTER TABLE rounds RENAME TO demur_rounds",
            *(f"ALTER TABLE demur_rounds ADD COLUMN {column}" for column in LATER_COLUMNS),
            *(f"DROP TABLE {table}" for table in ("settings", "knowledge", "head", "issued")),
        )
        self._create_beside_rounds(self._upgrade(setup, state, issued, self.totals(LAST_ROUND)))
        self._write("UPDATE demur_head SET version = version + ?", (version,))

    def _format(self) -> int:
        """The file's format. One that is neither empty nor a monitor's is refused untouched."""
        tables, application, version = self._row(
            "SELECT (SELECT COUNT(*) FROM sqlite_master), application_id, user_version "
            "FROM pragma_application_id, pragma_user_version"
        )
        if not tables:
            return _EMPTY
        if application != APPLICATION_ID:
            raise DemurError(f"{self.title} is another program's database. Choose a new name.")
        check_format({"format": f"demur.monitor/{version}"}, FORMAT, self.title)
        if version == _EMPTY:
            raise self._damaged("it names no format")
        return int(version)

    def _use_write_ahead_log(self) -> None:
        """Turns on the write-ahead log, retrying because SQLite does not wait its turn for this."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self._read("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _begin(self, writes: bool) -> None:
        self._read("BEGIN IMMEDIATE" if writes else "BEGIN")

    def _commit(self) -> None:
        self._read("COMMIT")
        self._check_unchanged()

    def _roll_back(self) -> None:
        self._connection().rollback()

    def _read(self, query: str, values: Row = ()) -> list[Any]:
        return self._connection().execute(query, values).fetchall()

    def _read_among(self, query: str, names: Sequence[str]) -> list[Any]:
        rows = []
        for start in range(0, len(names), _IDS_PER_QUERY):
            some = names[start : start + _IDS_PER_QUERY]
            rows += self._read(f"{query} IN ({','.join('?' * len(some))})", some)
        return rows

    def _write(self, statement: str, *rows: Row) -> None:
        if len(rows) == 1:
            self._read(statement, rows[0])
        else:
            self._connection().executemany(statement, rows)

    def _count(self, statement: str, values: Row) -> int:
        return self._connection().execute(statement, values).rowcount

    def _packed(self, vector: Array) -> bytes:
        return np.asarray(vector, "<f8").tobytes()

    def _unpacked(self, value: bytes) -> Array:
        return np.frombuffer(value, "<f8").astype(float)

    def _stamp(self) -> tuple[int, int]:
        found = self._path.stat()
        return found.st_mtime_ns, found.st_size

    def _check_unchanged(self) -> None:
        """Refuses what was read without locks, if somebody has written to the file since."""
        if self._unlocked_at is not None:
            with self._reaching_the_file():
                if self._stamp() != self._unlocked_at:
                    raise StorageError(f"{self.title} changed while it was read. Try again.")

    @contextmanager
    def _reaching_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._unusable(error.strerror) from None

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise self._unusable(error) from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None

    def _unusable(self, cause: object) -> StorageError:
        if self._is_read_only:
            return StorageError(f"{self.title} cannot be read ({cause}). Check its permissions.")
        return StorageError(
            f"{self.title} cannot be used just now ({cause}), so nothing was recorded. Check that "
            "it and its folder exist, can be written and have free space, then try again."
        )


def _connected(uri: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        uri, uri=True, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    db.create_function("added", 2, _added, deterministic=True)
    return db


def _added(held: bytes, more: bytes) -> bytes:
    return bytes((np.frombuffer(held, "<f8") + np.frombuffer(more, "<f8")).astype("<f8").data)
