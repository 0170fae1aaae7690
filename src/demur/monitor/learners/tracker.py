"""The tracker: cutoffs on the logit, which each label moves so that misses come at a set rate.

A label of weight v that is a miss (m = 1) or not moves its cutoff by ηv(α − m). The steps add up to
the distance moved, which is bounded, since past ±30 nothing or everything misses. So on any stream
the weighted miss rate tends to α. This is quantile tracking (Angelopoulos, Candès and Tibshirani,
2023), with labels weighted by their chance (Wang, Zecchin and Simeone, 2025).

A late label is judged twice: by the cutoff that it had (m), and by the one that stands (m*). The
cutoff takes ηv(α − m*) at once, and only a twentieth of ηv(m* − m). It would otherwise go on moving
for as long as old misses arrive, and oscillate.

Each logit that a cutoff must fall costs 1/η misses among the labels. Where the miss rate so far is
over α + 0.015, a tracker may repay that excess, by aiming as low as α/2 until it is gone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from demur.decide.per_group import Group

_LAG, _FORGIVEN = 20, 0.015
_MOST_SOFTENED = 500


class Moved(NamedTuple):
    """How far one group's cutoffs have moved from their starts: at `once`, and for `late` labels.

    `owed` is Σv(m* − α − 0.015). Each has one entry, or one for each class. The lists are copied,
    never changed.
    """

    once: list[float]
    late: list[float]
    owed: list[float]


class Moves(NamedTuple):
    """How far all the cutoffs have moved together, and each group's `own` moves.

    `softened` has the α − m* of the latest late labels for which that was not α − m, by round, so
    that a correction can take back just their step. Those up to the round `forgotten` are gone.
    """

    shared: float = 0.0
    own: Mapping[Group, Moved] = {}
    softened: Mapping[int, float] = {}
    forgotten: int = -1

    def to_json(self) -> list[Any]:
        return [self.shared, list(self.own.items()), list(self.softened.items()), self.forgotten]

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Moves":
        shared, own, softened, forgotten = saved
        moved = {tuple(group): Moved(*each) for group, each in own}
        return cls(float(shared), moved, dict(softened), forgotten)

    def limited(self, least: float, most: float) -> "Moves":
        """These moves, with each group's total kept within two distances."""
        totals = {group: map(sum, zip(*own[:2], strict=True)) for group, own in self.own.items()}
        kept = {g: [min(max(self.shared + t, least), most) for t in totals[g]] for g in totals}
        return Moves(
            0.0, {group: Moved(own, *[[0.0] * len(own)] * 2) for group, own in kept.items()}
        )


Starts: TypeAlias = Mapping[Group, Sequence[float]]


@dataclass(frozen=True)
class Tracker:
    """One cutoff for each group of the `columns`, or one for each class of each group.

    Attributes:
        rate: The share of misses or errors that each is moved towards, α.
        starts: The logits of each known group of the leading columns, and under () of any other.
        step: η, or 0 for cutoffs that stay as they were fitted.
        shared_step: One that all take too, where cutoffs are many and each has few labels.
        repaid: The share of the misses that are owed by which each label lowers its aim.
    """

    rate: float
    columns: tuple[str, ...]
    starts: Starts
    step: float
    shared_step: float = 0.0
    repaid: float = 0.0

    @property
    def is_fixed(self) -> bool:
        return not self.step

    @cached_property
    def is_per_class(self) -> bool:
        return len(self.starts[()]) > 1

    def starts_of(self, group: Group) -> Sequence[float]:
        return self.starts.get(group[: self._known_columns]) or self.starts[()]

    @cached_property
    def _known_columns(self) -> int:
        return max(map(len, self.starts))


class Tracking:
    """A tracker's cutoffs during one step. The `Moves` that it starts from are left as they are."""

    def __init__(self, tracker: Tracker, moves: Moves) -> None:
        self.tracker, self._shared, self._own = tracker, moves.shared, dict(moves.own)
        self._softened, self._forgotten = moves.softened, moves.forgotten
        self._unmoved = Moved(*[[0.0] * len(tracker.starts[()])] * 3)

    @property
    def moves(self) -> Moves:
        return Moves(self._shared, self._own, self._softened, self._forgotten)

    @property
    def shared(self) -> float:
        return self._shared

    def start(self, group: Group, column: int = 0) -> float:
        return self.tracker.starts_of(group)[column]

    def cutoff(self, group: Group, column: int = 0) -> float:
        """The least logit that passes now."""
        once, late, _ = self._own.get(group, self._unmoved)
        return self.start(group, column) + once[column] + late[column] + self._shared

    def own_cutoffs(self, group: Group) -> list[float]:
        """All of a group's cutoffs, less the shared move."""
        starts = self.tracker.starts_of(group)
        return list(map(sum, zip(starts, *self._own.get(group, self._unmoved)[:2], strict=True)))

    def misses_now(self, group: Group, column: int, logit: float) -> bool:
        """m*: whether the logit is under the cutoff, leaving aside the move for late labels."""
        late = self._own.get(group, self._unmoved).late[column]
        return logit < self.cutoff(group, column) - late

    def move(self, group: Group, column: int, weight: float, then: float, now: float) -> None:
        """Takes one label's step, given its α − m as it was `then`, and as it would be `now`."""
        once, late, owed = (list(part) for part in self._own.get(group, self._unmoved))
        tracker = self.tracker
        repaid = min(max(owed[column], 0) * tracker.repaid, tracker.rate / 2)
        once[column] += tracker.step * weight * (now - repaid)
        late[column] += tracker.step * weight * (then - now) / _LAG
        owed[column] -= weight * (now + _FORGIVEN)
        self._shared += tracker.shared_step * weight * now
        self._own[group] = Moved(once, late, owed)

    def remember(self, round_: int, then: float, now: float) -> None:
        """Notes how a round's label was taken, in case it is corrected."""
        if now == then and round_ not in self._softened:
            return
        softened = self._softened = {**self._softened, round_: now}
        if len(softened) > _MOST_SOFTENED:
            self._forgotten = max(self._forgotten, oldest := min(softened))
            del softened[oldest]

    def taken(self, round_: int, then: float) -> float | None:
        """The α − m* with which a round's label was taken, or None if that is forgotten."""
        return self._softened.get(round_, None if round_ <= self._forgotten else then)

    def shift(self, group: Group, distance: float) -> None:
        """Moves a group's only cutoff by a distance."""
        own = self._own.get(group, self._unmoved)
        self._own[group] = own._replace(once=[own.once[0] + distance])
