"""The store that keeps a monitor in a PostgreSQL schema, which replicas share.

Writers queue for one advisory lock, so what is sent under it sets the pace of them all. The request
for the lock goes with the first read, and the writes wait to go with the commit.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from demur.core.errors import DemurError, missing_extra
from demur.monitor.stores.base import FORMAT, Contents, StorageError
from demur.monitor.stores.session import WAIT_SECONDS
from demur.monitor.stores.sql import APPLICATION_ID, HEAD, Dialect, Row, SqlStore
from demur.saved.versions import check_format
from demur.words import printable

try:
    import psycopg

    from demur.monitor.stores.postgres_link import Cursor, Link, Statement, parsed, title_of
except ImportError as error:
    raise missing_extra("postgres", "A postgresql:// address") from error

# A replica that freezes with the lock is cut off before the others give up waiting for it.
_LOCK = f"""
SELECT set_config('lock_timeout', '{WAIT_SECONDS}s', true),
    set_config('idle_in_transaction_session_timeout', '{WAIT_SECONDS // 2}s', true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
    END,
    pg_advisory_xact_lock({APPLICATION_ID}, oid::int)
FROM pg_namespace WHERE nspname = current_schema()
"""
# A writer must see what was committed while it waited for the lock, whatever the server's default.
_TO_WRITE = ("BEGIN ISOLATION LEVEL READ COMMITTED", _LOCK)
_TO_READ = ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",)
_SURVEY = """
SELECT current_schema()::text, current_setting('server_encoding'), EXISTS (
    SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'demur_head'
)
"""


class PostgresStore(SqlStore[Link]):
    """A `Store` in the first schema of a connection's search path. See `open_store`."""

    dialect = Dialect(
        integer="BIGINT",
        real="DOUBLE PRECISION",
        blob="BYTEA",
        vector="DOUBLE PRECISION[]",
        # An id can take more bytes than a B-tree's entry holds.
        unique_id="EXCLUDE USING hash (id WITH =)",
        now="EXTRACT(EPOCH FROM clock_timestamp())::float8",
        added_vectors="""ARRAY(
            SELECT held + more FROM unnest(demur_sums.vector, excluded.vector)
            WITH ORDINALITY AS pairs (held, more, place) ORDER BY place
        )""",
    )

    def __init__(self, address: str, first_contents: Callable[[], Contents] | None) -> None:
        self._parameters, self._has_tables = parsed(address), False
        super().__init__(title_of(self._parameters), is_read_only=first_contents is None)
        try:
            with self.transaction(writes=first_contents is not None):
                self._prepare(first_contents)
        except BaseException:
            self.close()
            raise
        self._has_tables = True

    def _prepare(self, first_contents: Callable[[], Contents] | None) -> None:
        """Checks the format of the monitor that is there, or makes one."""
        schema, encoding, exists = self._row(_SURVEY)
        if exists:
            (found,) = self._row("SELECT format FROM demur_head")
            check_format({"format": found}, FORMAT, self.title)
        elif first_contents is None:
            raise self._absent()
        elif schema is None:
            raise DemurError(
                f"No schema on the search path of {self.title} exists and may be used. Create it, "
                "and grant this user USAGE and CREATE on it."
            )
        elif encoding not in ("UTF8", "SQL_ASCII"):
            raise DemurError(
                f"{self.title} has the encoding {encoding}, which cannot hold every text. Use a "
                "database made with ENCODING 'UTF8'."
            )
        else:
            self._create(first_contents())

    def _connect(self) -> Link:
        return self._adopt(Link(self._parameters))

    def _begin(self, writes: bool) -> None:
        self._writes, self._has_begun = writes, False
        self._waiting: list[Statement] = []
        self._head: list[Any] | None = None

    def _commit(self) -> None:
        if not self._has_begun:
            return
        try:
            self._send(("COMMIT", [()]))
        except psycopg.Error as error:
            # Only an ordinary error from the server shows that it did not commit.
            if not self._writes or error.diag.severity_nonlocalized == "ERROR":
                raise
            raise StorageError(
                f"The connection to {self.title} broke as a change was committed "
                f"({_cause(error)}), so it may or may not have been recorded. Retry with the same "
                "id, which is safe either way."
            ) from None

    def _roll_back(self) -> None:
        self._waiting = []
        if self._has_begun:
            with suppress(psycopg.Error):
                self._send(("ROLLBACK", [()]))

    def _read(self, query: str, values: Row = ()) -> list[Any]:
        if query == HEAD and self._writes:
            if not self._has_begun:
                self._open()
            if self._head is not None:
                return self._head
        return self._run(query, values).fetchall()

    def _read_among(self, query: str, names: Sequence[str]) -> list[Any]:
        if len(names) == 1:
            return self._read(f"{query} = ?", names)
        return self._read(f"{query} = ANY(?)", (list(names),))

    def _write(self, statement: str, *rows: Row) -> None:
        if not self._has_begun:
            self._open()
        if rows:
            self._head = None
            self._waiting.append((statement, rows))

    def _count(self, statement: str, values: Row) -> int:
        changed = self._run(statement, values).rowcount
        self._head = None
        return changed

    def _run(self, statement: str, values: Row) -> Cursor:
        send = self._send if self._has_begun else self._open
        return send((statement, [values]))[-1]

    def _open(self, *first: Statement) -> list[Cursor]:
        """Begins the transaction, and runs its first statement. A writer reads the head too.

        Nothing is lost if this fails, so a connection that has died since its last use is replaced.
        """
        reads_head = self._writes and self._has_tables
        opening = [*(_TO_WRITE if self._writes else _TO_READ), *[HEAD] * reads_head]
        statements = [*((statement, [()]) for statement in opening), *first]
        is_reused = self._db is not None
        self._connection()
        try:
            cursors = self._send(*statements)
        except psycopg.OperationalError as error:
            if not is_reused or error.diag.severity_nonlocalized == "ERROR":
                raise
            self._connection()
            cursors = self._send(*statements)
        self._has_begun = True
        self._head = cursors[len(opening) - 1].fetchall() if reads_head else None
        return cursors

    def _send(self, *statements: Statement) -> list[Cursor]:
        """Runs the waiting writes and then these, in one round trip. A failure disconnects."""
        self._check_not_carried()
        if self._db is None:
            raise psycopg.InterfaceError("the connection was lost")
        waiting, self._waiting = self._waiting, []
        try:
            return self._db.run([*waiting, *statements])
        except BaseException:
            self._disconnect()
            raise

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.IntegrityError, psycopg.errors.UndefinedTable) as error:
            raise self._damaged(_cause(error)) from None
        except psycopg.Error as error:
            raise StorageError(
                f"{self.title} cannot be used just now ({_cause(error)}), so nothing was recorded. "
                "Check that the server is up, has free space and lets this user in and write, "
                "then try again."
            ) from None


def _cause(error: psycopg.Error) -> str:
    """The error's first line. The server's detail below it can quote a row."""
    return printable(" ".join(str(error).partition("\n")[0].split()))
