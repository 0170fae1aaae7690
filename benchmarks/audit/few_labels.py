"""Coverage and width where 300 of 10,000 rows have a label, beside the labels alone and PPI++.

python -m benchmarks.audit.few_labels [--runs 1000] [--ppi] [WORLD...]

`--ppi` needs `pip install ppi-python`.
"""

import argparse
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax
from scipy.stats import binomtest

import demur
from benchmarks.audit.clusters import Clustering
from benchmarks.audit.promises import JUST_PAST_TOLERANCE, REAL_CALIBRATION_GAP
from benchmarks.audit.trials import Trial, misses, share, trials
from benchmarks.audit.worlds import Array, World, rates, worlds
from benchmarks.checkpoints import print_table, resumed

ROWS, LABELS = 10_000, 300
COMPARED = ("accuracy", "tpr", "base_rate")
_OVERCONFIDENCE, _CLASSES = 0.6, 20


@dataclass(frozen=True)
class Labelling:
    """How labels are had. A proxy `errs` with one chance for negatives and one for positives, and
    the share `flipped` of all outcomes are the opposite of what the world would give."""

    world: str = "ordinary"
    is_picked: bool = False
    errs: tuple[float, float] | None = None
    flipped: float = 0.0
    clustering: Clustering = Clustering(np.ones(ROWS, dtype=int), 0)  # noqa: RUF009

    def overconfident(self) -> World:
        """The world with scores that are too far from their middle."""
        world = worlds()[self.world]
        middle = np.median(logit(world.score))
        risk = expit(middle + _OVERCONFIDENCE * (logit(world.risk) - middle))
        if self.world == "loans":
            risk *= 0.03 / (world.mass * risk).sum()
        return replace(world, risk=risk + self.flipped * (1 - 2 * risk))

    def sample(self, world: World, random: np.random.Generator) -> dict[str, Any]:
        """Keywords for `demur.audit`."""
        rows = self.clustering.sample(world, random)
        if self.clustering.sizes.max() == 1:
            del rows["cluster"]
        outcome, doubt = rows["label"], np.sqrt(rows["score"] * (1 - rows["score"]))
        is_labelled, chance = random.permutation(ROWS) < LABELS, "uniform"
        if self.is_picked:
            chance = LABELS * (0.3 / ROWS + 0.7 * doubt / doubt.sum())
            is_labelled = random.random(ROWS) < chance
        if self.errs:
            rows["proxy"] = outcome ^ (random.random(ROWS) < np.where(outcome, *self.errs[::-1]))
        return rows | {"label": np.where(is_labelled, outcome, np.nan), "chance": chance}


LABELLINGS = {
    "the score alone": Labelling(),
    "picked by demur sample's rule": Labelling(is_picked=True),
    "a proxy wrong 5% of the time": Labelling(errs=(0.05, 0.05)),
    "a proxy wrong 0.5% of the time": Labelling(errs=(0.005, 0.005)),
    "a proxy that is noise": Labelling(errs=(0.5, 0.5)),
    "a proxy that misses 30% of events": Labelling(errs=(0, 0.3)),
    "a proxy that misses 3% of events": Labelling(errs=(0, 0.03)),
    "3% positives": Labelling("loans"),
    "3% positives, a proxy wrong 5%": Labelling("loans", errs=(0.05, 0.05)),
    "15% of labels flipped, picked": Labelling(is_picked=True, flipped=0.15),
    "100 clusters, a proxy wrong 5%": Labelling(
        errs=(0.05, 0.05), clustering=Clustering(np.full(100, 100), 0.3)
    ),
}
MANY_CLASSES = "20 classes, a judge wrong 5%"


def labelled_trials(
    labelling: Labelling, world: World, seed: int, *, grouped: bool = True
) -> Iterator[Trial]:
    return trials(world, 0, seed, grouped=grouped, draw=partial(labelling.sample, world))


def class_trials(seed: int) -> Iterator[dict[str, bool]]:
    """Whether each interval misses, for an overconfident model of many classes."""
    random = np.random.default_rng(seed)
    chances = softmax(2.5 * random.normal(size=(200, _CLASSES)), axis=1)
    said = softmax(np.log(chances) / _OVERCONFIDENCE, axis=1)
    is_said = said[:, 0] >= 0.5
    truth = {
        "accuracy": chances.max(axis=1).mean(),
        "brier": (1 - 2 * (chances * said).sum(axis=1) + (said**2).sum(axis=1)).mean(),
        "log_loss": -(chances * np.log(said)).sum(axis=1).mean(),
    }
    of_class = {
        "base_rate": chances[:, 0].mean(),
        "tpr": chances[is_said, 0].sum() / chances[:, 0].sum(),
    }
    while True:
        kind = random.integers(len(said), size=ROWS)
        label = (chances.cumsum(axis=1)[kind, :-1] < random.random((ROWS, 1))).sum(axis=1)
        judge = np.where(random.random(ROWS) < 0.05, random.integers(_CLASSES, size=ROWS), label)
        label = np.where(random.permutation(ROWS) < LABELS, label, np.nan)
        audit = demur.audit(label=label, probs=said[kind], proxy=judge)
        missed = {name: misses(getattr(audit.overall, name), truth[name]) for name in truth}
        first = (audit.classes or {})["0"]
        missed |= {f"a class's {n}": misses(getattr(first, n), of_class[n]) for n in of_class}
        yield {name: bool(miss) for name, miss in missed.items()}


def widths(labelling: Labelling, runs: int, *, with_ppi: bool) -> dict[str, float]:
    """The mean width of each interval: ours, that of as many uniform labels alone, and PPI++'s."""
    world, random, found = labelling.overconfident(), np.random.default_rng(0), defaultdict(list)
    for _ in range(runs):
        rows = labelling.sample(world, random) | {"by": None}
        ours = demur.audit(**rows).overall
        alone = (
            replace(labelling, is_picked=False).sample(world, random)
            if labelling.is_picked
            else rows
        )
        for name in COMPARED:
            if (figure := getattr(ours, name)).low is not None:
                found[name].append(figure.high - figure.low)
            hits = _values(name, alone["label"], alone["score"])
            if len(hits := hits[~np.isnan(hits)]):
                low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci()
                found[f"{name} alone"].append(high - low)
            if with_ppi and name != "tpr" and not (labelling.is_picked or "cluster" in rows):
                low, high = _ppi_interval(name, rows)
                found[f"{name} ppi"].append(high - low)
                found[f"{name} ppi covers"].append(low <= rates(world)[name] <= high)
    return {name: float(np.mean(values)) for name, values in found.items()}


def _values(figure: str, outcome: Array, score: Array) -> Array:
    """What each row adds to a rate, or NaN. An outcome may be a probability."""
    is_selected = score >= 0.5
    if figure == "tpr":
        return np.where(outcome == 1, is_selected, np.nan)
    return np.where(is_selected | (figure == "base_rate"), outcome, 1 - outcome)


def _ppi_interval(figure: str, rows: dict[str, Any]) -> tuple[float, float]:
    """The narrower of the intervals from the score and from the proxy, with λ tuned."""
    from ppi_py import ppi_mean_ci

    known = _values(figure, rows["label"], rows["score"])
    has, found = ~np.isnan(known), []
    for guess in (rows["score"], rows.get("proxy")):
        if guess is not None:
            guessed = _values(figure, guess.astype(float), rows["score"])
            low, high = ppi_mean_ci(known[has], guessed[has], guessed[~has], alpha=0.05)
            found.append((float(low[0]), float(high[0])))
    return min(found, key=lambda ends: ends[1] - ends[0])


def measure(name: str, runs: int, with_ppi: bool) -> dict[str, Any]:
    seed = zlib.crc32(name.encode())
    if name == MANY_CLASSES:
        missed = Counter(n for trial in islice(class_trials(seed), runs) for n in trial if trial[n])
        return {"coverage": {n: 1 - count / runs for n, count in missed.most_common(3)}}
    labelling = LABELLINGS[name]
    calibrated = worlds()[labelling.world]

    def audits(world: World, part: float, *, grouped: bool = False) -> list[Trial]:
        found = labelled_trials(labelling, world, seed, grouped=grouped)
        return list(islice(found, round(runs * part)))

    overconfident, true = (
        audits(labelling.overconfident(), 1),
        audits(calibrated, 0.3, grouped=True),
    )
    past = audits(calibrated.with_calibration_gap(JUST_PAST_TOLERANCE), 0.1)
    faulty = audits(calibrated.with_calibration_gap(REAL_CALIBRATION_GAP), 0.1)
    missed = Counter(n for trial in overconfident for n, miss in trial.missed.items() if miss)
    return {
        "coverage": {n: 1 - count / runs for n, count in missed.most_common(3)},
        "false_fails": max(share(true, claim, "fails") for claim in true[0].verdicts),
        "false_holds": share(past, "calibration", "holds"),
        "power": share(faulty, "calibration", "fails"),
        "widths": widths(labelling, round(runs * 0.3), with_ppi=with_ppi),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORLD", help="a part of each name")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--ppi", action="store_true")
    given, table = parser.parse_args(), []
    warnings.simplefilter("ignore", demur.DemurWarning)
    for name in (*LABELLINGS, MANY_CLASSES):
        if given.names and not any(part in name for part in given.names):
            continue
        work = partial(measure, name, given.runs, given.ppi)
        found = resumed(f"few labels/{name} {given.runs} {given.ppi}", work)
        (figure, least), width = next(iter(found["coverage"].items())), found.get("widths", {})
        verdicts = (
            f"{100 * found[n]:.1f}" for n in ("false_fails", "false_holds", "power") if width
        )
        worth = (f"{(width[f'{n} alone'] / width[n]) ** 2:.2f}" for n in COMPARED if width)
        ppi = (
            f"{width[n] / width[f'{n} ppi']:.2f} ({100 * width[f'{n} ppi covers']:.0f})"
            for n in COMPARED
            if f"{n} ppi" in width
        )
        table.append(
            [name, f"{100 * least:.1f} (`{figure}`)", *map(" / ".join, (verdicts, worth, ppi))]
        )
    print_table(["World", "Least coverage", "Verdicts", "Worth", "Against PPI++"], table)


if __name__ == "__main__":
    main()
