"""Distributions whose true figures are known, and samples drawn from them.

The truth is worked out here from the definitions, with none of demur.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, isotonic_regression, root
from scipy.special import expit, logit, ndtri

Array = NDArray[Any]
REJECT_COST = 0.2
_NORMAL = ndtri((np.arange(300) + 0.5) / 300)


@dataclass(frozen=True)
class World:
    """`mass` and `risk`, the chance of the outcome, have a row per group and a column per score.

    `weighting` is how a sample is drawn: "even"; "lognormal" weights; "outcome", which keeps one
    negative in five and weights it up; or "review", which does so to one unselected row in 50.
    """

    score: Array
    mass: Array
    risk: Array
    weighting: str = "even"

    def sample(self, rows: int, random: np.random.Generator) -> dict[str, Array]:
        """Keywords for `demur.audit`."""
        joint = np.stack([self.mass * (1 - self.risk), self.mass * self.risk])
        weights = np.ones_like(joint)
        if self.weighting == "outcome":
            weights[0] = 5
        elif self.weighting == "review":
            weights[..., self.score < 0.5] = 50
        chance = joint / weights
        counts = random.multinomial(rows, (chance / chance.sum()).ravel()).reshape(joint.shape)
        label, group, place = np.nonzero(counts)
        columns = {"label": label, "score": self.score[place], "by": group}
        count = counts[label, group, place]
        if self.weighting == "lognormal":
            repeated = {name: np.repeat(values, count) for name, values in columns.items()}
            return repeated | {"weight": random.lognormal(0, 1, rows)}
        weight = {} if self.weighting == "even" else {"weight": weights[label, group, place]}
        return columns | {"count": count} | weight

    def group(self, index: int) -> "World":
        return replace(self, mass=self.mass[index : index + 1], risk=self.risk[index : index + 1])

    def shifted(self, by: float, groups: slice = slice(None)) -> "World":
        """With the true log-odds of some groups moved, so that their scores are miscalibrated."""
        risk = self.risk.copy()
        risk[groups] = expit(logit(risk[groups]) + by)
        return replace(self, risk=risk)

    def with_safest_fifth_off(self, factor: float) -> "World":
        """With the true risk of the lowest-scored fifth of the rows so many times their scores."""
        is_safest = np.cumsum(self.mass.sum(axis=0)) <= 0.2 + 1e-9
        return replace(self, risk=np.where(is_safest, factor * self.risk, self.risk))

    def with_calibration_gap(self, gap: float, groups: slice = slice(None)) -> "World":
        def excess(by: float) -> float:
            return calibration_gap(self.shifted(by, groups).group(0)) - gap

        return self.shifted(brentq(excess, 0, 8), groups)

    def with_both_gaps(self, calibration: float, figure: str, gap: float) -> "World":
        """With a calibration gap over all the rows, and a gap in the figure between the groups."""
        world = self
        for _ in range(4):
            by = brentq(lambda by, w=world: calibration_gap(w.shifted(by)) - calibration, 0, 8)
            both = self.shifted(by).with_gap_in(figure, gap)
            world = replace(self, mass=both.mass)
        return both

    def with_gap_in(self, figure: str, gap: float) -> "World":
        """With the first group's scores moved, each with its risk, until the figure differs."""

        direction = 1 if rates(self)[figure] < 0.5 else -1

        def tilted(by: float) -> World:
            mass = self.mass.copy()
            moved = mass[0] * np.exp(direction * by * self.score)
            mass[0] = moved / moved.sum() * mass[0].sum()
            return replace(self, mass=mass)

        def excess(by: float) -> float:
            world = tilted(by)
            return abs(rates(world.group(0))[figure] - rates(world.group(1))[figure]) - gap

        reach = next(by for by in 0.05 * 1.5 ** np.arange(22) if excess(by) > 0)
        return tilted(brentq(excess, 0, reach))


def fair_world(score: Array, shares: Array | None = None, groups: Any = (0.5, 0.5)) -> World:
    """Calibrated, with every group alike: each claim is exactly true."""
    shares = np.full(len(score), 1 / len(score)) if shares is None else shares
    mass = np.outer(np.array(groups) / np.sum(groups), shares)
    return World(score, mass, np.tile(score, (len(mass), 1)))


def moderation(weighting: str) -> World:
    """1.5% of items are unsafe, and 88% of those are selected. The rest hide among low scores."""
    score = np.concatenate([expit(1.2 * _NORMAL[1::3] - 7), 0.5 + expit(_NORMAL[1::3] + 0.5) / 2])
    return replace(fair_world(score, np.repeat([0.9835, 0.0165], 100) / 100), weighting=weighting)


def worlds(rows: int = 1000, *, extra: bool = False) -> dict[str, World]:
    """The worlds of the main grid, and with `extra` one that only clusters need."""
    ordinary = expit(1.5 * _NORMAL - 0.5)
    return ({"even odds": fair_world(expit(1.5 * _NORMAL))} if extra else {}) | {
        "ordinary": fair_world(ordinary),
        "rare events": fair_world(expit(1.6 * _NORMAL - 5.5)),
        "three scores": fair_world(np.array([0.15, 0.5, 0.85])),
        "saturated": fair_world(np.array([0.001, 0.999])),
        "groups of 2": fair_world(ordinary, groups=(rows / 2 - 3, rows / 2 - 3, 2, 2, 2)),
        "50 groups": fair_world(ordinary, groups=1 / np.arange(1, 51)),
        "uneven weights": replace(fair_world(ordinary), weighting="lognormal"),
        "weights by outcome": replace(fair_world(expit(1.5 * _NORMAL - 2)), weighting="outcome"),
        "review sample": moderation("review"),
        "review, common events": replace(fair_world(expit(1.5 * _NORMAL - 2)), weighting="review"),
        "loans": fair_world(expit(2 * _NORMAL - 3.4)),
    }


def _outcomes(world: World) -> tuple[Array, Array]:
    """The mass of negatives and of positives at each score."""
    mass = world.mass / world.mass.sum()
    return (mass * (1 - world.risk)).sum(axis=0), (mass * world.risk).sum(axis=0)


def calibration_gap(world: World) -> float:
    negative, positive = _outcomes(world)
    path = np.cumsum([0, *(positive - world.score * (negative + positive))])
    return float(np.ptp(path) / min(positive.sum(), negative.sum()))


def rates(world: World) -> dict[str, float]:
    negative, positive = _outcomes(world)
    score, mass = world.score, negative + positive
    selected = score >= 0.5
    answered = np.minimum(score, 1 - score) <= REJECT_COST
    wrong = np.where(selected, negative, positive)
    with np.errstate(invalid="ignore"):
        return {
            "base_rate": positive.sum(),
            "mean_score": mass @ score,
            "accuracy": 1 - wrong.sum(),
            "selection_rate": mass[selected].sum(),
            "tpr": positive[selected].sum() / positive.sum(),
            "fnr": positive[~selected].sum() / positive.sum(),
            "specificity": negative[~selected].sum() / negative.sum(),
            "fpr": negative[selected].sum() / negative.sum(),
            "ppv": positive[selected].sum() / mass[selected].sum(),
            "npv": negative[~selected].sum() / mass[~selected].sum(),
            "mean_score_positive": positive @ score / positive.sum(),
            "mean_score_negative": negative @ score / negative.sum(),
            "answer_rate": mass[answered].sum(),
            "answered_wrong": wrong[answered].sum(),
            "selective_risk": wrong[answered].sum() / mass[answered].sum(),
            "total_cost": wrong[answered].sum() + REJECT_COST * mass[~answered].sum(),
        }


def figures(world: World) -> dict[str, float]:
    """The true value of every figure that a slice reports with an interval."""
    negative, positive = _outcomes(world)
    score, mass = world.score, negative + positive

    def brier(forecast: Any) -> float:
        return float((positive * (1 - forecast) ** 2 + negative * forecast**2).sum())

    def loss(logits: Array) -> float:
        return float(positive @ np.logaddexp(0, -logits) + negative @ np.logaddexp(0, logits))

    fitted = isotonic_regression(positive / mass, weights=mass).x
    outscores = (np.sign(score[:, None] - score[None, :]) + 1) / 2
    bins = np.ceil(score * 15).astype(int)
    design = np.stack([np.ones_like(score), logit(score)])
    line = root(lambda ab: design @ (positive - mass * expit(ab @ design)), [0, 1], tol=1e-12)
    return rates(world) | {
        "brier": brier(score),
        "reliability": brier(score) - brier(fitted),
        "resolution": brier(positive.sum()) - brier(fitted),
        "uncertainty": brier(positive.sum()),
        "log_loss": loss(logit(score)),
        "auc": positive @ outscores @ negative / positive.sum() / negative.sum(),
        "average_precision": positive[::-1]
        @ (np.cumsum(positive[::-1]) / np.cumsum(mass[::-1]))
        / positive.sum(),
        "ks": np.abs(np.cumsum(negative / negative.sum() - positive / positive.sum())).max(),
        "observed_expected": positive.sum() / (mass @ score),
        "ece": np.abs(np.bincount(bins, positive - mass * score)).sum(),
        "calibration_slope": line.x[1],
        "calibration_intercept": brentq(
            lambda by: mass @ expit(logit(score) + by) - positive.sum(), -30, 30
        ),
    }
