"""A monitor run over a labelled history, and judged with the labels that it never saw."""

import hashlib
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from demur.core.arithmetic import Array
from demur.core.matrix import chunks
from demur.core.tally import Rows
from demur.monitor.learners.base import sets_at
from demur.monitor.learners.ocpq import Ocpq
from demur.monitor.run import Played, alarms_in, play
from demur.monitor.settings import MonitorSettings
from demur.saved.versions import check_format, damaged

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
        return {
            name: getattr(self, name)
            for name in Run.__annotations__
            if name != "regret" or self.regret is not None
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class ReplayResult(Run):
    """Over several seeds the figures are means, and `alarms` and `history` are the first's.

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
        return (
            {"format": FORMAT}
            | super().to_dict()
            | {k: v for k, v in own.items() if v is not None}
            | nested
        )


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
    try:
        return TypeAdapter(ReplayResult).validate_python(document)
    except ValidationError as error:
        raise damaged(title, error.errors()[0]["msg"], "Make it again.") from None


@dataclass(frozen=True)
class Stream:
    """The rows in order. `review` marks those that a policy would abstain on."""

    probabilities: Array
    label: Array
    review: Array
    classes: tuple[str, ...]
    rows: Rows


def replay_stream(stream: Stream, settings: MonitorSettings, seeds: int) -> ReplayResult:
    probabilities, label, width = stream.probabilities, stream.label, len(stream.classes)
    rounds, learner, risk = len(label), settings.learner, 1 - settings.confidence_level
    scores = 1 - probabilities[np.arange(rounds), label]
    is_error = probabilities.argmax(axis=1) != label
    given_out, covered = np.zeros((2, width))
    runs: list[Run] = []
    history: dict[str, list[Any]] = {}
    for seed in range(settings.seed, settings.seed + seeds):
        played = play(learner, rounds, seed, scores.__getitem__)
        judged = _Judged.of(played, probabilities, scores, settings)
        asked = np.flatnonzero(played.queried)
        given_out += np.bincount(label, judged.given_out, width)
        covered += np.bincount(label, judged.given_out & judged.covered, width)
        alarms = (asked[alarms_in(is_error[asked].tolist(), settings.baseline)] + 1).tolist()
        regret = (
            learner.regret(scores, played.thresholds, played.queried)
            if isinstance(learner, Ocpq)
            else None
        )
        runs.append(
            Run(
                seed, len(asked), *judged.means(slice(None)), *judged.bounds(rounds), alarms, regret
            )
        )
        history = history or judged.history()

    def mean(name: str) -> Any:
        values = [value for run in runs if (value := getattr(run, name)) is not None]
        return fmean(values) if len(values) > 1 else next(iter(values), None)

    result = ReplayResult(
        seed=settings.seed,
        alarms=runs[0].alarms,
        **{name: mean(name) for name in Run.__annotations__ if name not in ("seed", "alarms")},
        method=settings.method,
        target=float(Fraction(settings.coverage)),
        query_rate=float(learner.query_rates(0, 1)[0]),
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
        sha256=hashlib.sha256(
            scores.astype("<f8").tobytes() + label.astype("<i8").tobytes()
        ).hexdigest(),
        runs=runs,
        history=history,
    )
    if not isinstance(learner, Ocpq):
        return result
    return replace(
        result,
        regret_bound=learner.regret_bound(rounds),
        regret_bound_whp=learner.regret_bound(rounds, risk),
    )


@dataclass(frozen=True)
class _Judged:
    """ACI sees every label and still gives out every set, so it needs no bounds."""

    played: Played
    given_out: Array
    covered: Array
    size: Array
    risk: float | None

    @classmethod
    def of(
        cls, played: Played, probabilities: Array, scores: Array, settings: MonitorSettings
    ) -> "_Judged":
        parts = chunks(*probabilities.shape)
        sizes = (sets_at(probabilities[part], played.thresholds[part]) for part in parts)
        size = np.concatenate([np.einsum("ij->i", members, dtype=np.int32) for members in sizes])
        sees_all = settings.method == "aci"
        risk = None if sees_all else 1 - settings.confidence_level
        return cls(played, ~played.queried | sees_all, scores <= played.thresholds, size, risk)

    def means(self, rounds: slice) -> tuple[float | None, float | None]:
        given = self.given_out[rounds]
        if not (count := np.count_nonzero(given)):
            return None, None
        covered = np.count_nonzero(self.covered[rounds] & given)
        return float(covered / count), float(self.size[rounds].sum(where=given) / count)

    def bounds(self, rounds: int) -> tuple[float, float]:
        if self.risk is not None:
            return self.played.bounds(rounds, self.risk)
        known = float(self.covered[:rounds].mean())
        return known, known

    def history(self) -> dict[str, list[Any]]:
        stops = np.unique(np.linspace(0, len(self.size), _HISTORY_POINTS + 1).astype(int)).tolist()
        given, covered = np.cumsum(self.given_out), np.cumsum(self.covered & self.given_out)
        points = [
            Checkpoint(
                stop,
                float(covered[stop - 1] / given[stop - 1]) if given[stop - 1] else None,
                *self.bounds(stop),
                *self.means(slice(start, stop)),
            )
            for start, stop in pairwise(stops)
        ]
        return {
            name: list(values)
            for name, values in zip(Checkpoint._fields, zip(*points, strict=True), strict=True)
        }
