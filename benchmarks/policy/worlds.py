"""Worlds in which the true recall and precision of any threshold are known exactly.

A row's evidence is standard normal, plus its group's `separation` if it is a positive. The score
is a rising function of that, and is not calibrated.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from benchmarks.given import Array

_OFFSET = 2.0


@dataclass(frozen=True)
class World:
    """`step` rounds the evidence, so that scores tie. Rows come in clusters of `size`, or of Zipf
    sizes if that is 0, whose labels and evidence each have the `correlation`. If `reviewed` is
    under 1, it is the chance that a row with a low score is labelled. With `resampled`, the
    fitting rows have that share of positives, and the true `rate` is given as the base rate."""

    rows: int
    rate: float
    separations: tuple[float, ...]
    step: float = 0.0
    size: int = 1
    correlation: float = 0.0
    reviewed: float = 1.0
    resampled: float = 0.0

    def drawn(self, random: np.random.Generator) -> dict[str, object]:
        """The keywords of a fit on one sample."""
        sizes = np.full(self.rows, self.size)
        if not self.size:
            sizes = np.minimum(random.zipf(1.8, self.rows), 30)
        cluster = np.repeat(np.arange(self.rows), sizes)[: self.rows]

        def normal() -> Array:
            shared, own = random.normal(size=(2, self.rows))
            return self.correlation**0.5 * shared[cluster] + (1 - self.correlation) ** 0.5 * own

        label = (normal() < ndtri(self.resampled or self.rate)).astype(int)
        group = random.integers(len(self.separations), size=self.rows)
        evidence = normal() + np.array(self.separations)[group] * label
        if self.step:
            evidence = np.floor(evidence / self.step) * self.step
        given: dict[str, object] = {"label": label, "score": expit(evidence - _OFFSET)}
        if len(self.separations) > 1:
            given |= {"by": {"g": group}, "per": "g"}
        if self.size != 1:
            given["cluster"] = cluster
        if self.resampled:
            given["base_rate"] = self.rate
        if self.reviewed < 1:
            given["chance"] = chance = np.where(evidence > _OFFSET, 1, self.reviewed)
            given["label"] = np.where(random.random(self.rows) < chance, label, np.nan)
        return given

    def score_of(self, probability: Array) -> Array:
        """The score to which a policy with no calibrator gives this probability."""
        shift = logit(self.resampled) - logit(self.rate) if self.resampled else 0
        return expit(logit(probability) + shift)

    def above(self, thresholds: Array) -> tuple[Array, Array]:
        """Each group's positives from its threshold up, and negatives, as shares of its rows."""
        cut = logit(np.clip(thresholds, 0, 1)) + _OFFSET
        if self.step:
            cut = np.ceil(cut / self.step - 1e-9) * self.step
        return self.rate * ndtr(np.array(self.separations) - cut), (1 - self.rate) * ndtr(-cut)


WORLDS = {
    "10% positives": World(4000, 0.1, (2.5,)),
    "1% positives": World(20_000, 0.01, (4.0,)),
    "tied scores": World(4000, 0.1, (2.5,), step=0.25),
    "four groups": World(16_000, 0.1, (2.5, 3.0, 3.5, 4.0)),
    "groups, 1%, ties": World(60_000, 0.01, (4.0, 4.5, 5.0), step=0.25),
    "clusters of 10, 0.6": World(20_000, 0.1, (2.5,), size=10, correlation=0.6),
    "clusters of 10, copies": World(20_000, 0.1, (2.5,), size=10, correlation=1.0),
    "Zipf clusters, 0.5": World(30_000, 0.1, (2.5,), size=0, correlation=0.5),
    "clusters, groups, 1%, ties": World(
        80_000, 0.01, (4.0, 4.5), step=0.25, size=5, correlation=0.6
    ),
    "1 in 10 low scores labelled": World(40_000, 0.1, (2.5,), reviewed=0.1),
    "10%, resampled to half": World(4000, 0.1, (2.5,), resampled=0.5),
}
