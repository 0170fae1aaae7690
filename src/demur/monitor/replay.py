"""A replay: a monitor run over a labelled history, and judged with the labels that it never saw.

The rounds go through the same step as a live monitor's, with each query labelled at once.
"""

import hashlib
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from demur.core.arithmetic import Array
from demur.core.matrix import chunks
from demur.core.tally import Rows
from demur.monitor import step
from demur.monitor.learners.base import sets_at
from demur.monitor.learners.ocpq import Ocpq
from demur.monitor.settings import MonitorSettings
from demur.saved.results import restored
from demur.saved.versions import check_format

FORMAT = "demur.replay/1"
_HISTORY_POINTS = 50


@dataclass(frozen=True)
class Run:
    """One seed's figures. `coverage` and `mean_set_size` are of the sets given out; the bounds
    use the queried labels alone. `alarms` lists rounds, counted from 1."""

    seed: int
    queries: float
    coverage: float | None
    mean_set_size: float | None
    coverage_low: float
    coverage_high: float
    alarms: list[int]
    regret: float | None = None

    def to_dict(self) -> dict[str, Any]:
        names = (n for n in Run.__annotations__ if n != "regret" or self.regret is not None)
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True, repr=False)
class ReplayResult(Run):
    """What a replay found. Over several seeds the figures are means, and `alarms` and `history`
    are the first's.

    `class_coverage` is the coverage among each true class's rounds, which nothing promises.
    `accuracy` is the top label's. `reviews` counts the rounds on which the policy in front would
    abstain. `history` has a list for each of `round`, the running `coverage` and its bounds, and
    the `recent_coverage` and `recent_set_size` since the point before.
    """

    method: str
    target: float
    query_rate: float
    confidence_level: float
    rounds: int
    classes: int
    # The earliest files lack these three figures, and the digest.
    class_coverage: dict[str, float] = field(default_factory=dict)
    accuracy: float | None = None
    reviews: int = 0
    rows: Rows
    sha256: str | None = None
    runs: list[Run]
    history: dict[str, list[Any]]
    regret_bound: float | None = None
    regret_bound_whp: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        own = {name: getattr(self, name) for name in ReplayResult.__annotations__}
        nested = {"rows": self.rows.to_dict(), "runs": [run.to_dict() for run in self.runs]}
        present = {name: value for name, value in own.items() if value is not None}
        return {"format": FORMAT} | super().to_dict() | present | nested


class Checkpoint(NamedTuple):
    """One point of a replay's history. The coverage and its bounds are of all the sets up to
    `round`; the recent figures are of those since the point before. None stands for no sets."""

    round: int
    coverage: float | None
    coverage_low: float
    coverage_high: float
    recent_coverage: float | None
    recent_set_size: float | None


def checkpoints(result: ReplayResult) -> list[Checkpoint]:
    """A replay's `history`, point by point."""
    columns = (result.history[name] for name in Checkpoint._fields)
    return [Checkpoint(*point) for point in zip(*columns, strict=True)]


def restored_replay(document: Any, title: str) -> ReplayResult:
    """The result that a saved `demur.replay/1` document holds."""
    check_format(document, FORMAT, title)
    fields = {name: value for name, value in document.items() if name != "format"}
    return restored(ReplayResult, fields, title)


@dataclass(frozen=True)
class Stream:
    """A labelled history, in order. `review` marks the rows that a policy would abstain on."""

    probabilities: Array
    label: Array
    review: Array
    classes: tuple[str, ...]
    rows: Rows


def replay_stream(stream: Stream, settings: MonitorSettings, seeds: int) -> ReplayResult:
    """Runs a monitor over the stream once for each of `seeds` seeds, from the settings' own."""
    label, width = stream.label, len(stream.classes)
    rounds, learner, risk = len(label), settings.learner, 1 - settings.confidence_level
    ocpq = learner if isinstance(learner, Ocpq) else None
    scores, is_error = step.outcomes(stream.probabilities, label)
    state = step.start(learner, settings.baseline)
    given_out, covered = np.zeros((2, width))
    runs: list[Run] = []
    history: dict[str, list[Any]] = {}
    for seed in range(settings.seed, settings.seed + seeds):
        run = step.decide(learner, state, seed, range(rounds), lambda n: (scores[n], is_error[n]))
        scored = _ScoredRounds(run, stream, scores, settings)
        given_out += np.bincount(label, scored.given_out, width)
        covered += np.bincount(label, scored.given_out & scored.covered, width)
        regret = ocpq.regret(scores, run.thresholds, run.queried) if ocpq else None
        figures = (*scored.means(slice(None)), *scored.bounds(rounds))
        runs.append(Run(seed, len(run.scores), *figures, list(run.state.alarms), regret))
        history = history or scored.history()

    def mean(name: str) -> Any:
        values = [value for run in runs if (value := getattr(run, name)) is not None]
        return fmean(values) if len(values) > 1 else next(iter(values), None)

    hashed = scores.astype("<f8").tobytes() + label.astype("<i8").tobytes()
    return ReplayResult(
        seed=settings.seed,
        alarms=runs[0].alarms,
        **{name: mean(name) for name in Run.__annotations__ if name not in ("seed", "alarms")},
        method=settings.method,
        target=float(Fraction(settings.coverage)),
        query_rate=learner.query_rate_at(0),
        confidence_level=settings.confidence_level,
        rounds=rounds,
        classes=width,
        class_coverage={
            stream.classes[at]: float(covered[at] / given_out[at])
            for at in np.flatnonzero(given_out)
        },
        accuracy=float(1 - is_error.mean()),
        reviews=int(stream.review.sum()),
        rows=stream.rows,
        sha256=hashlib.sha256(hashed).hexdigest(),
        runs=runs,
        history=history,
        regret_bound=ocpq.regret_bound(rounds) if ocpq else None,
        regret_bound_whp=ocpq.regret_bound(rounds, risk) if ocpq else None,
    )


class _ScoredRounds:
    """One run against every label: each set's size, and whether it was given out and covered.

    ACI sees every label and still gives out every set, so its coverage is known exactly.
    """

    def __init__(
        self, run: step.DecidedRounds, stream: Stream, scores: Array, settings: MonitorSettings
    ) -> None:
        self._run, self._risk = run, 1 - settings.confidence_level
        self._sees_all = settings.method == "aci"
        parts = chunks(*stream.probabilities.shape)
        sets = (sets_at(stream.probabilities[part], run.thresholds[part]) for part in parts)
        self.size = np.concatenate([np.einsum("ij->i", each, dtype=np.int32) for each in sets])
        self.given_out, self.covered = ~run.queried | self._sees_all, scores <= run.thresholds

    def means(self, rounds: slice) -> tuple[float | None, float | None]:
        """The coverage and the mean size of the sets given out in these rounds, if any were."""
        given = self.given_out[rounds]
        if not (count := np.count_nonzero(given)):
            return None, None
        covered = np.count_nonzero(self.covered[rounds] & given)
        return float(covered / count), float(self.size[rounds].sum(where=given) / count)

    def bounds(self, rounds: int) -> tuple[float, float]:
        """What the monitor could have said of the coverage of the first `rounds`."""
        if not self._sees_all:
            return self._run.bounds(rounds, self._risk)
        known = float(self.covered[:rounds].mean())
        return known, known

    def history(self) -> dict[str, list[Any]]:
        """Evenly spaced checkpoints, as one list for each of their fields."""
        stops = np.unique(np.linspace(0, len(self.size), _HISTORY_POINTS + 1).astype(int)).tolist()
        given, covered = np.cumsum(self.given_out), np.cumsum(self.covered & self.given_out)
        points = []
        for start, stop in pairwise(stops):
            so_far = float(covered[stop - 1] / given[stop - 1]) if given[stop - 1] else None
            recent = self.means(slice(start, stop))
            points.append(Checkpoint(stop, so_far, *self.bounds(stop), *recent))
        return {name: [getattr(point, name) for point in points] for name in Checkpoint._fields}
