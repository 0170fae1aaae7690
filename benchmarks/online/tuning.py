"""The tracker's step and window, compared on streams that the published figures do not use.

python -m benchmarks.online.tuning DATA_FOLDER

Each stream joins one model's predictions to a worse version of them, or the other way round.
"""

import argparse
import itertools
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from benchmarks.checkpoints import print_table
from benchmarks.online.streams import play
from demur.core.predictions import by_class
from demur.monitor.learners.base import sets_at
from demur.monitor.learners.tracker import Tracker

Array = NDArray[Any]
STEPS = (Fraction(1, 400), Fraction(1, 200), Fraction(1, 100), Fraction(1, 50))
WINDOWS = (100, 200, 400, 800)
TARGETS = (Fraction(9, 10), Fraction(19, 20))


def streams(data: Path) -> list[tuple[Array, Array]]:
    random = np.random.default_rng(0)
    images = pd.read_parquet(data / "tables/cifar10_resnet50_focal_loss_logits.parquet")
    logits, label = images.filter(like="logit_").to_numpy(float), images.label.to_numpy()
    noisy = softmax(logits + random.normal(0, 3, logits.shape), axis=1)
    credit = pd.read_parquet(data / "tables/taiwan_credit_predictions.parquet")
    score = np.concatenate([credit.p_boosting, credit.p_naive_bayes])
    return [
        (noisy[:9000], label[:9000]),
        (np.vstack([softmax(logits, axis=1), noisy]), np.tile(label, 2)),
        (np.vstack([noisy, softmax(logits, axis=1)]), np.tile(label, 2)),
        (by_class(score), np.tile(credit.label, 2)),
    ]


def aci_settings(target: Fraction) -> list[Tracker]:
    """ACI learns on every round, so its best step may be smaller and its window longer."""
    steps = Fraction(1, 1000), Fraction(1, 200), Fraction(1, 50)
    return [Tracker(target, 1.0, *each) for each in itertools.product(steps, (100, 400, 1600))]


def measured(tracker: Tracker, probs: Array, label: Array, seeds: int) -> tuple[float, float]:
    """The mean absolute error of coverage, and the mean set size."""
    scores, found = 1 - probs[np.arange(len(label)), label], []
    for seed in range(seeds):
        played = play(tracker, scores, seed)
        given = ~played.queried | (tracker.query_rate == 1)
        coverage = (scores <= played.thresholds)[given].mean()
        found.append(
            [
                abs(coverage - tracker.coverage),
                sets_at(probs, played.thresholds)[given].sum(1).mean(),
            ]
        )
    return tuple(np.mean(found, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    cases = list(itertools.product(streams(parser.parse_args().data), TARGETS))
    full = [
        measured(Tracker(target, 1.0, Fraction(1, 200), 400), *stream, 1)[1]
        for stream, target in cases
    ]
    table = []
    for step, window in itertools.product(STEPS, WINDOWS):
        found = np.array(
            [measured(Tracker(t, 0.05, step, window), *stream, 20) for stream, t in cases]
        )
        ratios = found[:, 1] / full
        table.append(
            [
                float(step),
                window,
                *(f"{v:.4f}" for v in (found[:, 0].mean(), found[:, 0].max())),
                f"{ratios.mean():.3f}",
                f"{ratios.max():.3f}",
            ]
        )
    print_table(["Step", "Window", "Coverage error", "Worst", "Size over ACI's", "Worst"], table)


if __name__ == "__main__":
    main()
