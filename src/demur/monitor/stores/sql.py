"""The tables of a monitor, and the SQL that both databases share. `Store` says what each does."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from demur.core.arithmetic import Array
from demur.monitor.stores.base import (
    FORMAT,
    Contents,
    DailySums,
    Head,
    StorageError,
    StoredRound,
)
from demur.monitor.stores.session import Connection, Session

Row: TypeAlias = Sequence[Any]
APPLICATION_ID = int.from_bytes(b"dmur")


class Dialect(NamedTuple):
    """Where the databases differ: the names of types, and a few clauses."""

    integer: str
    real: str
    blob: str
    vector: str
    unique_id: str
    now: str
    added_vectors: str


# The columns that format 2 added to the rounds, in the order of `StoredRound`.
LATER_COLUMNS = (
    "time {real}",
    "version {integer}",
    "output {blob}",
    "is_logit {integer}",
    '"groups" TEXT',
    "choice {integer}",
    "abstain {integer}",
    "probability {real}",
)
_QUEUED = "reason IS NOT NULL AND label IS NULL"
# Each round carries the running totals, so that they need no row of their own.
_ROUNDS = (
    """CREATE TABLE demur_rounds (
        round {integer} PRIMARY KEY,
        id TEXT NOT NULL,
        fingerprint {blob} NOT NULL,
        members {blob},
        reason TEXT,
        threshold {real} NOT NULL,
        rate {real} NOT NULL,
        probabilities {blob},
        item TEXT,
        sets_so_far {integer} NOT NULL,
        members_so_far {integer} NOT NULL,
        label {integer},
        """
    + ", ".join([*LATER_COLUMNS, "{unique_id})"]),
    f"CREATE INDEX demur_queue ON demur_rounds (round) WHERE {_QUEUED}",
)
# The head is apart from the state, so that checking the version does not read that. Sums go by a
# hash of their name, which may be too long for an index of PostgreSQL's.
_BESIDE_ROUNDS = (
    """CREATE TABLE demur_head (
        format TEXT NOT NULL, version {integer} NOT NULL, pace TEXT NOT NULL
    )""",
    "CREATE TABLE demur_setups (number {integer} PRIMARY KEY, document TEXT NOT NULL)",
    "CREATE TABLE demur_state (document TEXT NOT NULL)",
    """CREATE TABLE demur_sums (
        day {integer}, hash {blob}, name TEXT NOT NULL, vector {vector} NOT NULL,
        PRIMARY KEY (day, hash)
    )""",
    """CREATE TABLE demur_leases (
        round {integer} PRIMARY KEY, reviewer TEXT NOT NULL, expires {real} NOT NULL
    )""",
)
HEAD = """
SELECT head.version, pace, COALESCE(round, 0), COALESCE(sets_so_far, 0),
    COALESCE(members_so_far, 0), COALESCE(time, 0.0)
FROM demur_head AS head LEFT JOIN (
    SELECT round, sets_so_far, members_so_far, time FROM demur_rounds ORDER BY round DESC LIMIT 1
) AS newest ON 1 = 1
"""
_ADD = f"INSERT INTO demur_rounds VALUES ({', '.join('?' * len(StoredRound._fields))})"
_RAISE_VERSION = "UPDATE demur_head SET version = version + 1"


class SqlStore(Session[Connection]):
    """A `Store`, given a database's dialect and its ways to run a statement."""

    dialect: ClassVar[Dialect]

    def head(self) -> Head:
        return Head(*self._row(HEAD))

    def setups(self) -> list[str]:
        return [row[0] for row in self._read("SELECT document FROM demur_setups ORDER BY number")]

    def add_setup(self, document: str) -> None:
        self._write(
            "INSERT INTO demur_setups SELECT COUNT(*) + 1, ? FROM demur_setups", (document,)
        )
        self._write(_RAISE_VERSION, ())

    def state(self) -> str:
        return str(self._row("SELECT document FROM demur_state")[0])

    def save_state(self, document: str) -> None:
        self._write("UPDATE demur_state SET document = ?", (document,))
        self._write(_RAISE_VERSION, ())

    def save_pace(self, document: str) -> None:
        self._write("UPDATE demur_head SET pace = ?", (document,))

    def totals(self, at_most: int) -> tuple[int, int, int]:
        query = "SELECT round, sets_so_far, members_so_far FROM demur_rounds WHERE round <= ?"
        found = self._read(f"{query} ORDER BY round DESC LIMIT 1", (at_most,))
        rounds, sets, members = found[0] if found else (0, 0, 0)
        return rounds, sets, members

    def find(self, ids: Sequence[str]) -> dict[str, StoredRound]:
        rows = self._read_among("SELECT * FROM demur_rounds WHERE id", ids) if ids else []
        return {each.id: each for each in map(StoredRound._make, rows)}

    def rounds(self, after: int, up_to: int, limit: int) -> list[StoredRound]:
        return self._oldest("round > ? AND round <= ?", after, up_to, limit)

    def add(self, rounds: Sequence[StoredRound]) -> None:
        self._write(_ADD, *rounds)

    def set_labels(self, labels: Mapping[int, int]) -> None:
        changes = [(label, number) for number, label in labels.items()]
        self._write("UPDATE demur_rounds SET label = ? WHERE round = ?", *changes)
        self._write("DELETE FROM demur_leases WHERE round = ?", *((number,) for number in labels))

    def add_sums(self, sums: DailySums) -> None:
        rows = [
            (day, _hashed(name), name, self._packed(more)) for (day, name), more in sums.items()
        ]
        or_add = f"ON CONFLICT (day, hash) DO UPDATE SET vector = {self.dialect.added_vectors}"
        self._write(f"INSERT INTO demur_sums VALUES (?, ?, ?, ?) {or_add}", *rows)

    def sums(self, first_day: int, last_day: int, names: Sequence[str] | None = None) -> DailySums:
        query = "SELECT day, name, vector FROM demur_sums WHERE day BETWEEN ? AND ?"
        hashes = [_hashed(name) for name in names or ()]
        among = "" if names is None else f"AND hash IN ({','.join('?' * len(hashes))})"
        rows = self._read(f"{query} {among} ORDER BY day, hash", (first_day, last_day, *hashes))
        return {(day, name): self._unpacked(vector) for day, name, vector in rows}

    def queue(self, after: int, limit: int) -> list[StoredRound]:
        return self._oldest(f"{_QUEUED} AND round > ?", after, limit)

    def queue_length(self) -> int:
        return int(self._row(f"SELECT COUNT(*) FROM demur_rounds WHERE {_QUEUED}")[0])

    def lease(self, reviewer: str, after: int, limit: int, seconds: float) -> list[StoredRound]:
        now = self.dialect.now
        self._write(f"DELETE FROM demur_leases WHERE reviewer = ? OR expires <= {now}", (reviewer,))
        is_free = "NOT EXISTS (SELECT 1 FROM demur_leases WHERE round = demur_rounds.round)"
        free = self._oldest(f"{_QUEUED} AND {is_free} AND round > ?", after, limit)
        leases = [(each.round, reviewer, float(seconds)) for each in free]
        self._write(f"INSERT INTO demur_leases VALUES (?, ?, {now} + ?)", *leases)
        return free

    def prune(self, up_to: int, *, labelled: bool) -> int:
        may_go = f"NOT ({_QUEUED})" if labelled else "reason IS NULL AND label IS NULL"
        return self._count(f"DELETE FROM demur_rounds WHERE round <= ? AND {may_go}", (up_to,))

    @abstractmethod
    def _read(self, query: str, values: Row = ()) -> list[Any]:
        """A query's rows. Each ? stands for one of the values."""

    @abstractmethod
    def _read_among(self, query: str, names: Sequence[str]) -> list[Any]:
        """The rows of a query that ends in a column, where that holds one of the names."""

    @abstractmethod
    def _write(self, statement: str, *rows: Row) -> None:
        """Runs a statement once for each row of values, before the next read or the commit."""

    @abstractmethod
    def _count(self, statement: str, values: Row) -> int:
        """Runs a statement, and says how many rows it changed."""

    def _packed(self, vector: Array) -> Any:
        """A vector as the value of its column, for a driver that does not take it as it is."""
        return vector

    def _unpacked(self, value: Any) -> Array:
        vector: Array = value
        return vector

    def _row(self, query: str) -> Row:
        """The one row that a query must give."""
        for row in self._read(query):
            return tuple(row)
        raise self._damaged("a record is missing")

    def _oldest(self, condition: str, *values: int) -> list[StoredRound]:
        """The first rounds that meet a condition. The last value says how many."""
        query = f"SELECT * FROM demur_rounds WHERE {condition} ORDER BY round LIMIT ?"
        return list(map(StoredRound._make, self._read(query, values)))

    def _define(self, *statements: str) -> None:
        for statement in statements:
            self._write(statement.format(**self.dialect._asdict()), ())

    def _create(self, contents: Contents) -> None:
        """Makes all the tables of a new monitor."""
        self._define(*_ROUNDS)
        self._create_beside_rounds(contents)
        self.is_new = True

    def _create_beside_rounds(self, contents: Contents) -> None:
        self._define(*_BESIDE_ROUNDS)
        self._write("INSERT INTO demur_head VALUES (?, 0, ?)", (FORMAT, contents.pace))
        self._write("INSERT INTO demur_state VALUES (?)", (contents.state,))
        self.add_setup(contents.setup)
        self.add_sums(contents.sums)

    def _damaged(self, cause: object) -> StorageError:
        return StorageError(
            f"{self.title} is damaged, or is not a monitor's state ({cause}). Restore it from a "
            "copy, or choose a new name."
        )

    def _absent(self) -> StorageError:
        return StorageError(
            f"There is no monitor in {self.title}. Check the name, or start one with demur serve."
        )


def _hashed(name: str) -> bytes:
    return hashlib.blake2b(name.encode(), digest_size=16).digest()
