"""Each rule's guarantee by simulation, and what it answers or includes beside MAPIE.

python -m benchmarks.policy.guarantees [--runs 200]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import count, islice

import numpy as np
from scipy.special import expit, softmax

import demur
from benchmarks.checkpoints import print_table, resumed
from benchmarks.policy.peers import Array, mapie_cutoff, mapie_sets

COVERAGE, MAX_ERROR, BUDGET = 0.9, 0.05, 0.2


def classes_world(rows: int, random: np.random.Generator) -> tuple[Array, Array]:
    """An overconfident model's probabilities of 20 classes, and the true ones."""
    logits = random.normal(0, 1, (rows, 20)) * random.uniform(1.5, 5, (rows, 1))
    return softmax(1.5 * logits, axis=1), softmax(logits, axis=1)


def binary_world(rows: int, random: np.random.Generator) -> tuple[Array, Array]:
    logits = random.normal(0, 3, rows)
    return expit(1.5 * logits), expit(logits)


def drawn(truth: Array, random: np.random.Generator) -> Array:
    if truth.ndim == 1:
        return (random.random(len(truth)) < truth).astype(int)
    return (truth.cumsum(axis=1)[:, :-1] < random.random((len(truth), 1))).sum(axis=1)


def sets_trial(method: str, rows: int, runs: int) -> list[float]:
    """Mean coverage and set size: ours, then MAPIE's. Coverage is under the true chances."""
    random, results = np.random.default_rng(0), []
    for run in range(runs):
        (probs, truth), (new, new_truth) = classes_world(rows, random), classes_world(1000, random)
        label = drawn(truth, random)
        policy = demur.fit(
            probs=probs, label=label, calibrator="none", coverage=COVERAGE, sets=method, seed=run
        )
        ours = np.array([np.isin(range(20), s) for s in policy.apply(probs=new, seed=run).sets])
        theirs = mapie_sets(method, probs, label, new, COVERAGE, run)
        results.append([f.sum(axis=1).mean() for s in (ours, theirs) for f in (s * new_truth, s)])
    return np.mean(results, axis=0).tolist()


def error_runs(rows: int, calibrator: str = "none") -> Iterator[list[float]]:
    """Whether each fit's true error passes the target, and its answer rate: ours, MAPIE's."""
    random = np.random.default_rng(0)
    new, new_truth = binary_world(100_000, random)

    def outcome(answered: Array, selected: Array) -> list[float]:
        wrong = np.where(selected, 1 - new_truth, new_truth)[answered]
        return [len(wrong) > 0 and wrong.mean() > MAX_ERROR, answered.mean()]

    for run in count():
        score, truth = binary_world(rows, random)
        label = drawn(truth, random)
        try:
            policy = demur.fit(
                score=score, label=label, calibrator=calibrator, max_error=MAX_ERROR, seed=run
            )
            decisions = policy.apply(score=new)
            ours = outcome(~decisions.abstain, decisions.probability >= 0.5)
        except demur.DemurError:
            ours = [False, 0]
        theirs = np.minimum(new, 1 - new) <= mapie_cutoff(score, label, MAX_ERROR)
        yield [*ours, *outcome(theirs, new >= 0.5)]


def error_trial(rows: int, runs: int) -> list[float]:
    return np.mean(list(islice(error_runs(rows), runs)), axis=0).tolist()


def budget_runs(rows: int, budget: float) -> Iterator[float]:
    """The share of new rows that each fit abstains on."""
    random = np.random.default_rng(0)
    for run in count():
        score, truth = binary_world(rows, random)
        policy = demur.fit(
            score=score, label=drawn(truth, random), calibrator="none", budget=budget, seed=run
        )
        yield policy.apply(score=binary_world(5000, random)[0]).abstain.mean()


def budget_trial(rows: int, runs: int) -> float:
    return float(np.mean(list(islice(budget_runs(rows, BUDGET), runs))))


def reviewed(truth: Array, score: Array, random: np.random.Generator) -> dict[str, Array]:
    """Keywords for the rows of a review: all that are selected, and one in 50 of the rest."""
    weight = np.where(score >= 0.5, 1, 50)
    kept = random.random(len(score)) < 1 / weight
    return {"score": score[kept], "label": drawn(truth[kept], random), "weight": weight[kept]}


def reviewed_error_runs() -> Iterator[bool]:
    """Whether each fit's true error passes the target, where only the heavy rows are ever wrong."""
    random, sizes = np.random.default_rng(0), [700, 300]
    score, truth = np.repeat([0.98, 0.02], sizes), np.repeat([1, 0.18], sizes)
    while True:
        try:
            demur.fit(**reviewed(truth, score, random), calibrator="none", max_error=MAX_ERROR)
            yield True  # Every row is as confident as any other, and 5.4% of all are wrong.
        except demur.DemurError:
            yield False


def reviewed_class_runs() -> Iterator[float]:
    """The share of a rare class that each fit's sets miss, at a coverage of 95% in each class."""
    random, sizes = np.random.default_rng(0), [165, 9835]
    score = np.concatenate([np.linspace(0.5, 1, 165), np.geomspace(1e-4, 0.01, 9835)])
    truth = np.repeat([0.8, 0.0018], sizes)
    while True:
        policy = demur.fit(
            **reviewed(truth, score, random), calibrator="none", coverage=0.95, per="class"
        )
        is_missed = [1 not in found for found in policy.apply(score=score).sets]
        yield truth[is_missed].sum() / truth.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, table = parser.parse_args().runs, []
    for method in ("lac", "aps", "raps"):
        for rows in (500, 5000):
            found = resumed(f"sets/{method} {rows} {runs}", partial(sets_trial, method, rows, runs))
            table.append([method.upper(), f"{rows:,}", *(f"{value:.3f}" for value in found)])
    print_table(["Sets", "Rows", "Coverage", "Size", "MAPIE's coverage", "MAPIE's size"], table)
    table = []
    for rows in (500, 2000, 20_000):
        found = resumed(f"error/{rows} {runs}", partial(error_trial, rows, runs))
        table.append([f"{rows:,}", *(f"{100 * value:.1f}%" for value in found)])
    print_table(
        ["Rows", "Fits over the target", "Answered", "MAPIE's over", "MAPIE's answered"], table
    )
    shares = [[f"{rows:,}", f"{100 * budget_trial(rows, runs):.1f}%"] for rows in (52, 2000)]
    print_table(["Rows", "Abstained"], shares)
    found = (np.mean(list(islice(f(), runs))) for f in (reviewed_error_runs, reviewed_class_runs))
    header = ["Review samples: fits over the target", "Rare class missed"]
    print_table(header, [[f"{100 * value:.1f}%" for value in found]])


if __name__ == "__main__":
    main()
