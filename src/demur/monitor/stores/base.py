"""What a monitor needs of the place that keeps its rounds and its state.

A store holds text, rows and sums, and knows nothing of learners. To add one, implement `Store` in a
file beside this one, and have `open_store` choose it by its address.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol, TypeAlias

from demur.core.arithmetic import Array
from demur.core.errors import UNUSABLE, DemurError
from demur.words import printable

FORMAT = "demur.monitor/2"
LAST_ROUND = 2**62
# Vectors of floats that add up, each under a day (from 1970, in UTC) and a name.
DailySums: TypeAlias = Mapping[tuple[int, str], Array]


class StorageError(DemurError):
    """The monitor's state could not be read or written."""


@contextmanager
def trusting(title: str) -> Iterator[None]:
    """Reports what a store's own values cannot be used for. Checking each would read them all."""
    try:
        yield
    except DemurError:
        raise
    except UNUSABLE as error:
        raise StorageError(
            f"{title} seems damaged, or edited by hand ({printable(repr(error))}). Restore it from "
            "a copy. If a sound copy fails too, the fault is demur's: please report it."
        ) from error


class StoredRound(NamedTuple):
    """One decision, with what it takes to answer a retry, learn from a late label and export it.

    A round from format 1 has None from `time` on, and no `members` if it is a query.

    Attributes:
        round: Its number, counted from 1.
        fingerprint: A hash of the item's numbers, which tells a retry from a reused id.
        members: The set, one bit for each class. A query's was not given out.
        reason: Why a label is wanted, "query" or "policy", or None if it is not.
        threshold: That of OCPQ or the window, and otherwise 0.
        rate: The chance that it was queried.
        probabilities: Those that the cutoffs read, as little-endian float64, for queries alone.
        item: The text for a reviewer, kept only where a label is wanted.
        sets_so_far: The sets given out up to this round; `members_so_far` sums their sizes.
        label: The true class's place among the classes, or −1 for none of them, once it is known.
        time: Seconds from 1970. It never falls from one round to the next.
        version: The setup that decided it, counted from 1.
        output: The model's own numbers, as little-endian float64; logits if `is_logit`.
        groups: A JSON object of the item's groups, or None.
        choice: The decision's place among the classes. It was not given out if `abstain`.
        probability: Calibrated: of the second class if there are two, or else of the `choice`.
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
    time: float | None = None
    version: int | None = None
    output: bytes | None = None
    is_logit: int | None = None
    groups: str | None = None
    choice: int | None = None
    abstain: int | None = None
    probability: float | None = None


class Contents(NamedTuple):
    """What a store starts with. `setup`, `state` and `pace` are JSON."""

    setup: str
    state: str
    pace: str
    sums: DailySums


# Format 1's setup and state, its queries by rate and its last round's totals, as format 2's.
Upgrade: TypeAlias = Callable[[str, str, dict[float, int], tuple[int, int, int]], Contents]


class Head(NamedTuple):
    """All that a decision reads first, in one query.

    `version` changes whenever the state or the setups do. The rest are from the last round, or 0.
    """

    version: int
    pace: str
    rounds: int
    sets: int
    members: int
    time: float


class Store(Protocol):
    """A monitor's durable records, shared by threads and processes.

    `title` names it in errors, without any password, and `is_new` says that opening it made it.
    Every method but `close` is called inside `transaction`. A failure raises `StorageError`.
    """

    title: str
    is_new: bool

    def transaction(self, *, writes: bool = True) -> AbstractContextManager[None]:
        """All or nothing, and durable at its end. Writers take turns; a reader sees one moment."""

    def close(self) -> None:
        """Lets go of the store. Any later transaction fails."""

    def head(self) -> Head:
        """The version, the pace and the last round's totals."""

    def setups(self) -> list[str]:
        """The JSON of what the monitor was made with, and of each roll-over since."""

    def add_setup(self, document: str) -> None:
        """Appends a setup, and raises the version."""

    def state(self) -> str:
        """The JSON of what the monitor has learnt from its labels."""

    def save_state(self, document: str) -> None:
        """Replaces the state, and raises the version."""

    def save_pace(self, document: str) -> None:
        """Replaces the small JSON that may change with every round. The version stays."""

    def totals(self, at_most: int) -> tuple[int, int, int]:
        """The rounds, sets and members of sets, at the last round kept up to a number, or zeros."""

    def find(self, ids: Sequence[str]) -> dict[str, StoredRound]:
        """The rounds that are held under these ids."""

    def rounds(self, after: int, up_to: int, limit: int) -> list[StoredRound]:
        """The oldest rounds that are kept, past one number and up to another."""

    def add(self, rounds: Sequence[StoredRound]) -> None:
        """Records new rounds."""

    def set_labels(self, labels: Mapping[int, int]) -> None:
        """Records these rounds' labels, which takes them off the queue and ends their leases."""

    def add_sums(self, sums: DailySums) -> None:
        """Adds each vector to the one held under its day and name, which has the same length."""

    def sums(self, first_day: int, last_day: int, names: Sequence[str] | None = None) -> DailySums:
        """The vectors of these days, both included: all, or those of a few names."""

    def queue(self, after: int, limit: int) -> list[StoredRound]:
        """The oldest rounds past a number that have a reason and no label."""

    def queue_length(self) -> int:
        """How many rounds have a reason and no label."""

    def lease(self, reviewer: str, after: int, limit: int, seconds: float) -> list[StoredRound]:
        """As `queue`, less those on another reviewer's running lease. It leases them for so long.

        The reviewer's earlier leases end first, so that a retry gets the same rounds.
        """

    def prune(self, up_to: int, *, labelled: bool) -> int:
        """Deletes the rounds up to a number, and says how many went.

        The queue's stay, and so do those with a label, unless `labelled`.
        """
