"""Connecting to PostgreSQL: reading an address, naming it with no password, and sending values."""

import re
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeAlias

import numpy as np
import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg.types.numeric import Int8BinaryDumper
from psycopg.types.string import StrBinaryDumper, TextBinaryLoader

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.words import printable

Statement: TypeAlias = tuple[str, Sequence[Sequence[Any]]]
Cursor: TypeAlias = psycopg.Cursor[Any]

# An address may set any of these. Without them, a server that vanishes is awaited for many minutes.
_DEFAULTS: dict[str, Any] = {
    "fallback_application_name": "demur",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
# libpq ends the password at the first @ or /, and would show the rest as a host or a database.
_IS_CLEAR = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@]*")
_FLOAT = psycopg.postgres.types["float8"]
# An array on the wire: its dimensions, flags, type, length and first index; then its cells.
_ARRAY, _CELL = struct.Struct("!5i"), np.dtype([("bytes", ">i4"), ("value", ">f8")])


def parsed(address: str) -> dict[str, Any]:
    """An address as libpq's parameters. A refusal quotes none of it, since that may be secret."""
    try:
        if _IS_CLEAR.fullmatch(address):
            return conninfo_to_dict(address)
    except (psycopg.Error, UnicodeError):
        pass
    raise DemurError(
        "The PostgreSQL address cannot be read. Write it as postgresql://user@host:5432/database, "
        "and put the password in PGPASSWORD. In an address, write @ / ? % as %40 %2F %3F %25."
    )


def title_of(parameters: dict[str, Any]) -> str:
    """The address with only its user, host, port and database."""
    user, host, port, name = (parameters.get(key, "") for key in ("user", "host", "port", "dbname"))
    return printable(f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}")


class Link:
    """A connection that sends statements in batches, and takes and gives the same values as SQLite.

    It stays in pipeline mode. Leaving that sends one more message, which stops the server's clock
    on an idle transaction, so that a frozen replica would keep the lock for ever.
    """

    def __init__(self, parameters: dict[str, Any]) -> None:
        settings: dict[str, Any] = _DEFAULTS | parameters | {"client_encoding": "UTF8"}
        self._db, self._exits = psycopg.connect(autocommit=True, **settings), ExitStack()
        adapters = self._db.adapters
        adapters.register_dumper(str, _TextDumper)
        adapters.register_loader("text", _TextLoader)
        # One type for every whole number also lets a statement be prepared once.
        adapters.register_dumper(int, Int8BinaryDumper)
        adapters.register_dumper(bool, Int8BinaryDumper)
        adapters.register_dumper(np.ndarray, _VectorDumper)
        adapters.register_loader(_FLOAT.array_oid, _VectorLoader)
        self._pipeline = self._exits.enter_context(self._db.pipeline())

    def run(self, statements: Sequence[Statement]) -> list[Cursor]:
        """Runs each for its rows of values, in one round trip. After a failure, close the link."""
        cursors = [self._db.cursor(binary=True) for _ in statements]
        for cursor, (statement, rows) in zip(cursors, statements, strict=True):
            if len(rows) == 1:
                cursor.execute(statement.replace("?", "%b"), rows[0])
            else:
                cursor.executemany(statement.replace("?", "%b"), rows)
        self._pipeline.sync()
        return cursors

    def close(self) -> None:
        """Hangs up first, so that nothing unsent is run and no answer is awaited."""
        self._db.close()
        with suppress(psycopg.Error):
            self._exits.close()


class _TextDumper(StrBinaryDumper):
    """Writes NUL, which PostgreSQL's text cannot hold, as U+0001 and 0; and U+0001 as it and 1."""

    def dump(self, obj: str) -> Buffer:
        return obj.replace("\x01", "\x011").replace("\x00", "\x010").encode()


class _TextLoader(TextBinaryLoader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace("\x010", "\x00").replace("\x011", "\x01")


class _VectorDumper(Dumper):
    """Writes a vector in one step. psycopg would take a call for each number, under the lock."""

    format, oid = Format.BINARY, _FLOAT.array_oid

    def dump(self, obj: Array) -> Buffer:
        cells = np.empty(len(obj), _CELL)
        cells["bytes"], cells["value"] = 8, obj
        return _ARRAY.pack(1, 0, _FLOAT.oid, len(obj), 1) + cells.tobytes()


class _VectorLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> Array:
        return np.frombuffer(data[_ARRAY.size :], _CELL)["value"].astype(float)
