"""What a monitor gives back, and the errors that a caller may want to tell apart."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from demur.core.errors import DemurError


class ConflictError(DemurError):
    """An id came again with other probabilities, or with another label."""


class UnknownIdError(DemurError):
    """A label came for an id that the monitor does not hold."""


@dataclass(frozen=True)
class Answer:
    """Either `query` is True and a label is wanted, or `set` holds the classes to rely on.

    Attributes:
        review: The item has a set, but its decision is handed over, and it joins the queue.
        decision: The class to act on. It is None just when `abstain` is True: for a query, a
            review, or a group that a fixed rule was not fitted on.
        probability: Calibrated: of the event for one score, and otherwise of the top class.
        version: The policy that decided it, counted from 1. Each roll-over adds one.
        reason: Why a head hesitates, if one is in front: clear, contested or unfamiliar.
    """

    id: str
    round: int
    query: bool
    set: tuple[Any, ...] | None
    review: bool
    decision: Any = None
    probability: float | None = None
    abstain: bool = False
    version: int = 1
    reason: str | None = None


@dataclass(frozen=True)
class Queued:
    """An item that waits for a label. The model's guess is left out, so that it cannot lead."""

    id: str
    round: int
    reason: Literal["query", "policy"]
    item: str | None


@dataclass(frozen=True)
class Share:
    """One figure, from so many `labels`.

    `value`, `low` and `high` are approximate, or None for the `reason` given. The guaranteed bounds
    are of the rounds that were not queried, and hold on any stream, at all times at once.
    """

    value: float | None
    low: float | None
    high: float | None
    guaranteed_low: float
    guaranteed_high: float
    labels: int
    reason: str | None


@dataclass(frozen=True)
class Figures:
    """The decisions of some `rounds`. `recall` and `precision` are of the event, for two classes.

    `accuracy` and `recall` count what was handed over too, by the class that it leaned to.
    """

    rounds: int
    answer_rate: float | None
    coverage: Share
    accuracy: Share
    answered_error: Share
    recall: Share | None
    precision: Share | None


@dataclass(frozen=True)
class Estimates(Figures):
    """The figures of all the rounds asked about, of each column's `groups`, and of `periods`."""

    groups: dict[str, dict[str, Figures]]
    periods: dict[str, Figures]


@dataclass(frozen=True)
class Promise:
    """A `target` for one figure, in one of the `groups` and for one class's `label`, if any.

    If it `adapts`, the labels move its cutoff towards the `aim`; if not, it is only measured. It is
    judged `since` the round at which a roll-over last changed the goals. The `verdict` is from the
    guaranteed bounds. `labels_needed` is about how many queries in all would show that it holds,
    if the estimate is right.
    """

    figure: Literal["coverage", "answered_error", "recall", "precision"]
    groups: dict[str, str]
    label: Any
    target: float
    aim: float
    adapts: bool
    since: int
    estimate: Share
    verdict: Literal["holds", "fails", "undecided"]
    labels_needed: int | None


@dataclass(frozen=True)
class Status:
    """`pending` counts the random queries with no label yet; `queued` adds the policy's reviews.

    The coverage of all the sets given out so far is within the bounds, at all times at once,
    with the `confidence_level`. `alarm` stays True until it is cleared, and `class_alarms` are
    those of the `alarms` that the watched class sounded. Only `promises` and `estimates` are of
    the period that was asked about.
    """

    method: str
    classes: tuple[Any, ...]
    target: float
    query_rate: float
    confidence_level: float
    rounds: int
    queries: int
    pending: int
    queued: int
    coverage_low: float
    coverage_high: float
    mean_set_size: float | None
    recent_set_size: float | None
    alarm: bool
    alarms: tuple[int, ...]
    class_alarms: tuple[int, ...] = ()
    version: int = 1
    promises: list[Promise] = field(default_factory=list)
    estimates: Estimates | None = None

    def to_dict(self) -> dict[str, Any]:
        """As it stands in JSON."""
        lists = {name: list(getattr(self, name)) for name in ("classes", "alarms", "class_alarms")}
        return asdict(self) | lists
