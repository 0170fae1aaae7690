"""A store's one connection, which threads take turns to use and which never crosses a fork.

A child has none of its parent's SQLite locks, though the library believes that it has, and two
processes would garble one socket to a server. So every connection is closed just before a fork,
and each side opens another when it needs one.
"""

import ctypes
import logging  # noqa: F401  Its lock must be taken after ours at a fork, so it registers first.
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from demur.monitor.stores.base import StorageError

WAIT_SECONDS = 60


class _Closable(Protocol):
    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=_Closable)

_FORKING = threading.RLock()
_SESSIONS: "WeakSet[Session[Any]]" = WeakSet()
_PAUSED: "list[Session[Any]]" = []
_CARRIED: "set[Session[Any]]" = set()


class Session(ABC, Generic[Connection]):
    """The transactions of a `Store`, on a connection that is opened when it is needed."""

    _db: Connection | None = None
    _process: int

    def __init__(self, title: str, *, is_read_only: bool) -> None:
        self.title, self.is_new, self._is_read_only = title, False, is_read_only
        self._lock, self._is_busy, self._is_closed = threading.RLock(), False, False
        with _FORKING:
            _SESSIONS.add(self)

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        if writes and self._is_read_only:
            raise StorageError(f"{self.title} was opened only to be read. Open it as a monitor.")
        with self._turn():
            try:
                self._begin(writes)
                yield
                self._commit()
            except BaseException:
                if self._db is not None and not self._is_carried():
                    self._roll_back()
                raise

    def close(self) -> None:
        if not self._is_carried():
            with self._lock:
                self._is_closed = True
                self._disconnect()

    def __del__(self) -> None:
        if not self._is_carried():
            self._disconnect()

    @abstractmethod
    def _connect(self) -> Connection:
        """Opens a connection, gives it to `_adopt`, and makes it ready for a transaction."""

    @abstractmethod
    def _begin(self, writes: bool) -> None: ...

    @abstractmethod
    def _commit(self) -> None: ...

    @abstractmethod
    def _roll_back(self) -> None: ...

    @abstractmethod
    def _translated(self) -> AbstractContextManager[None]:
        """Turns the database's errors into a `StorageError` that says what to do."""

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Sole use of the connection, with its errors translated."""
        self._check_not_carried()
        with self._lock:
            if self._is_closed:
                raise StorageError(f"The monitor on {self.title} is closed. Open it again.")
            if self._is_busy:
                raise StorageError(f"A call on {self.title} began inside another. End that first.")
            self._is_busy = True
            try:
                with self._translated():
                    yield
            finally:
                self._is_busy = False

    def _connection(self) -> Connection:
        self._check_not_carried()
        return self._connect() if self._db is None else self._db

    def _adopt(self, db: Connection) -> Connection:
        """Makes it this session's connection, which only `_disconnect` can then close.

        The extra reference keeps a forked child from finalising it, even at exit, which could undo
        the parent's work.
        """
        self._disconnect()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(db))
        self._db, self._process = db, os.getpid()
        return db

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(db))
            db.close()

    def _is_carried(self) -> bool:
        """Whether the connection is a parent's, from a fork made in C or inside a transaction."""
        if self._db is None or self._process == os.getpid():
            return False
        _CARRIED.add(self)
        return True

    def _check_not_carried(self) -> None:
        if self._is_carried():
            raise StorageError(
                f"{self.title} was in use when this process was forked, and only the parent can "
                "use it. Open the monitor after the fork, and not before it."
            )


def carried() -> list[Session[Any]]:
    """The sessions whose connection belongs to a parent of this process."""
    with _FORKING:
        return [each for each in {*_SESSIONS, *_CARRIED} if each._is_carried()]


def _pause() -> None:
    """Waits for other threads' transactions, holds back new ones, and closes each connection."""
    _FORKING.acquire()
    for session in list(_SESSIONS):
        if not session._is_carried():
            session._lock.acquire()
            _PAUSED.append(session)
            if not session._is_busy:
                session._disconnect()


def _resume() -> None:
    while _PAUSED:
        _PAUSED.pop()._lock.release()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
