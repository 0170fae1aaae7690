"""What a monitor needs of the place that keeps its rounds and its state.

A store holds text and rows, and knows nothing of learners. To add one, implement `Store` in a file
beside this one, and have `Monitor.open` choose it by its address.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from demur.core.errors import DemurError


class StorageError(DemurError):
    """The monitor's state could not be read or written. The call changed nothing."""


class StoredRound(NamedTuple):
    """One decision, with what it takes to answer a retry and to learn from a late label.

    Attributes:
        round: Its number, counted from 1.
        fingerprint: A hash of the item's numbers, which tells a retry from a reused id.
        members: The set, one bit for each class, or None for a query.
        reason: Why a label is wanted, "query" or "policy", or None if it is not.
        probabilities: Little-endian float64, kept for queries alone.
        item: The text for a reviewer, kept only where a label is wanted.
        sets_so_far: The sets given out up to this round; `members_so_far` sums their sizes.
        label: The true class's place among the classes, once it is known.
    """

    round: int
    id: str
    fingerprint: bytes
    members: bytes | None
    reason: str | None
    threshold: float
    rate: float
    probabilities: bytes | None
    item: str | None
    sets_so_far: int
    members_so_far: int
    label: int | None = None


class Store(Protocol):
    """A monitor's durable records, shared by threads and processes. `title` names it in errors.

    Every method but `close` is called inside `transaction`. A failure raises `StorageError`.
    """

    title: str

    def transaction(self, *, writes: bool = True) -> AbstractContextManager[None]:
        """All or nothing, and durable at its end. Writers take turns; a reader sees one moment."""

    def close(self) -> None:
        """Lets go of the store. Any later transaction fails."""

    def setup(self) -> str:
        """The JSON of what the monitor was made with. It never changes."""

    def state(self) -> str:
        """The JSON of what the monitor has learnt."""

    def version(self) -> int:
        """A number that changes whenever the state does, and is cheaper to read."""

    def save_state(self, document: str) -> None:
        """Replaces the state, and raises the version."""

    def totals(self, at_most: int = ...) -> tuple[int, int, int]:
        """The rounds, sets and members of sets, at the last round kept up to a number, or zeros."""

    def find(self, ids: Sequence[str]) -> dict[str, StoredRound]:
        """The rounds that are held under these ids."""

    def add(self, rounds: Sequence[StoredRound]) -> None:
        """Records new rounds, and counts their queries in `issued`."""

    def set_label(self, round_: int, label: int) -> None:
        """Records a round's label, which takes it off the queue."""

    def issued(self) -> dict[float, int]:
        """How many queries were ever made at each query rate, pruned ones included."""

    def queue(self, after: int, limit: int) -> list[StoredRound]:
        """The oldest rounds past a number that have a reason and no label."""

    def queue_length(self) -> int:
        """How many rounds have a reason and no label."""

    def prune(self, up_to: int) -> int:
        """Deletes the rounds up to a number, except the queue's, and says how many went."""
