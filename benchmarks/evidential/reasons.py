"""Accuracy, novelty and reasons of `demur.train`'s head, where the truth is known.

python -m benchmarks.evidential.reasons DATA_FOLDER

No strange row trains or validates a head, or fits a policy. Digits are given as raw pixels.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import demur
from benchmarks.checkpoints import print_table, resumed, with_spread
from benchmarks.evidential.data import images, photographs, texts
from benchmarks.evidential.tasks import Rows, place_in_class
from benchmarks.images import Array

DIGIT_ROWS, TEST_PHOTOGRAPHS, HELD_INTENTS, MAX_ERROR = 6000, 800, 15, 0.03


class Case(NamedTuple):
    """`spare` rows are for fitting a policy."""

    train: Rows
    test: Rows
    strange: Array
    spare: Rows | None = None


def clinc(data: Path, seed: int) -> Case:
    table, features = texts(data, "clinc150")
    rows, is_known = Rows(features, pd.factorize(table.intent)[0]), table.out_of_scope == 0
    train, spare, test = (
        rows[(is_known & (table.split == part)).to_numpy()] for part in ("train", "val", "test")
    )
    return Case(train, test, features[~is_known & (table.split == "test")], spare)


def banking(data: Path, seed: int) -> Case:
    """Each seed withholds other intents, which are then the strange rows."""
    table, features = texts(data, "banking77")
    rows, random = Rows(features, pd.factorize(table.intent)[0]), np.random.default_rng(seed)
    is_known = ~np.isin(rows.label, random.choice(77, HELD_INTENTS, replace=False))
    is_test = (table.split == "test").to_numpy()
    pool = rows[random.permutation(np.flatnonzero(is_known & ~is_test))]
    is_spare = place_in_class(pool.label) % 5 == 4
    strange = features[is_test & ~is_known]
    return Case(pool[~is_spare], rows[is_test & is_known], strange, pool[is_spare])


def cifar(name: str, other: str, size: int, data: Path, seed: int) -> Case:
    test, strange = (photographs(data, each, "test", TEST_PHOTOGRAPHS) for each in (name, other))
    return Case(Rows(*photographs(data, name, "train", size)), Rows(*test), strange[0])


def digits(known: int, data: Path, seed: int) -> Case:
    train, test = (Rows(*images(data, "mnist", part)) for part in ("train", "test"))
    others = test[test.label >= known].inputs
    strange = others if len(others) else images(data, "fashion_mnist", "test")[0]
    return Case(train[train.label < known][:DIGIT_ROWS], test[test.label < known], strange)


CASES: dict[str, Callable[[Path, int], Case]] = {
    "CLINC150, out of scope": clinc,
    "Banking77, 15 held-out intents": banking,
    "CIFAR-10, CIFAR-100": partial(cifar, "cifar10", "cifar100", 1000),
    "CIFAR-100, CIFAR-10": partial(cifar, "cifar100", "cifar10", 3000),
    "MNIST, Fashion": partial(digits, 10),
    "MNIST 0-5, 6-9": partial(digits, 6),
}


def auroc(low: Array, high: Array) -> float:
    truth = np.repeat([0, 1], [len(low), len(high)])
    return float(roc_auc_score(truth, np.concatenate([low, high])))


def plain(case: Case, seed: int, **options: Any) -> dict[str, float]:
    head = demur.train(feature=case.train.inputs, label=case.train.label, seed=seed, **options)
    known, strange = (head.explain(feature=x) for x in (case.test.inputs, case.strange))
    found = {
        "Accuracy": np.mean(known.decision == case.test.label),
        "Novelty": auroc(known.novelty, strange.novelty),
        "Strange called unfamiliar": np.mean(strange.reason == "unfamiliar"),
        "Ordinary called unfamiliar": np.mean(known.reason == "unfamiliar"),
    }
    if case.spare is None:
        return found
    spare = head.explain(feature=case.spare.inputs)
    given = {"probs": spare.probability, "classes": spare.classes, "label": case.spare.label}
    gate = {"abstain_on": "unfamiliar", "reason": spare.reason}
    for name, own in ("", {}), (", gated", gate):
        policy = demur.fit(**given, **own, max_error=MAX_ERROR, seed=seed)
        usual, odd = (policy.apply(probs=x.probability, reason=x.reason) for x in (known, strange))
        found[f"Strange answered{name}"] = np.mean(~odd.abstain)
        found[f"Ordinary answered{name}"] = np.mean(~usual.abstain)
        is_wrong = usual.decision != case.test.label
        found[f"Their error{name}"] = np.mean(is_wrong[~usual.abstain])
    return found


def split(case: Case, seed: int) -> dict[str, float]:
    """With the labels of one pair of classes swapped at random, or above ten classes of three."""
    random, label = np.random.default_rng(seed), case.train.label.copy()
    classes = np.unique(label)
    pairs = random.choice(classes, (3 if len(classes) > 10 else 1, 2), replace=False)
    for pair in pairs:
        rows = np.isin(label, pair)
        label[rows] = random.permutation(label[rows])
    head = demur.train(feature=case.train.inputs, label=label, seed=seed)
    known, strange = (head.explain(feature=x) for x in (case.test.inputs, case.strange))
    swapped = np.isin(case.test.label, pairs)
    share, strange_share = (each.intra / each.epistemic for each in (known, strange))
    return {
        "Intra": auroc(known.intra[~swapped], strange.intra),
        "Inter": auroc(known.inter[~swapped], known.inter[swapped]),
        "Intra share": auroc(share[swapped], strange_share),
    }


def measured(name: str, data: Path, seed: int) -> dict[str, float]:
    case = CASES[name](data, seed)
    softmax = plain(case._replace(spare=None), seed, method="softmax")
    rival = {f"{figure}, softmax": softmax[figure] for figure in ("Accuracy", "Novelty")}
    return {k: 100 * float(v) for k, v in (plain(case, seed) | split(case, seed) | rival).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    runs = {
        name: [
            resumed(f"reasons/{name}/{seed}", partial(measured, name, given.data, seed))
            for seed in range(given.seeds)
        ]
        for name in CASES
    }
    rows = [
        [figure, *(with_spread([s[figure] for s in own if figure in s]) for own in runs.values())]
        for figure in next(iter(runs.values()))[0]
    ]
    print_table(["", *runs], rows)


if __name__ == "__main__":
    main()
