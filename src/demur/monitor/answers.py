"""What a monitor gives back, and the errors that a caller may want to tell apart."""

from dataclasses import dataclass
from typing import Any, Literal

from demur.core.errors import DemurError


class ConflictError(DemurError):
    """An id came again with other probabilities, or with another label."""


class UnknownIdError(DemurError):
    """A label came for an id that the monitor does not hold."""


@dataclass(frozen=True)
class Answer:
    """Either `query` is True and a label is wanted, or `set` holds the classes to rely on.

    `review` is True where the policy in front would abstain on a set that was given out.
    """

    id: str
    round: int
    query: bool
    set: tuple[Any, ...] | None
    review: bool


@dataclass(frozen=True)
class Queued:
    """An item that waits for a label. The model's guess is left out, so that it cannot lead."""

    id: str
    round: int
    reason: Literal["query", "policy"]
    item: str | None


@dataclass(frozen=True)
class Status:
    """`pending` counts the random queries with no label yet; `queued` adds the policy's reviews.

    The coverage of all the sets given out so far is within the bounds, at all times at once,
    with the `confidence_level`. `alarm` stays True until it is cleared.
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

    def to_dict(self) -> dict[str, Any]:
        """As it stands in JSON."""
        return vars(self) | {"classes": list(self.classes), "alarms": list(self.alarms)}
