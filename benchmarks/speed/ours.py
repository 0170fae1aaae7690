"""demur's side of the works that start from arrays. The others use the command line."""

from typing import Any

import numpy as np

from benchmarks.speed.stopwatch import run, timed
from demur import audit, fit


def temperature(folder: str) -> dict[str, Any]:
    logits, labels = np.load(f"{folder}/logits.npy"), np.load(f"{folder}/labels.npy")
    with timed():
        policy = fit(label=labels, logits=logits, calibrator="temperature")
    return {"temperature": policy.calibrator.temperature}


def sets(folder: str, method: str) -> dict[str, Any]:
    probs, labels = np.load(f"{folder}/probs.npy"), np.load(f"{folder}/labels.npy")
    half = len(labels) // 2
    with timed():
        policy = fit(
            label=labels[:half], probs=probs[:half], calibrator="none", coverage=0.9, sets=method
        )
        found = policy.apply(probs=probs[half:], seed=0).sets
    covered = [label in given for label, given in zip(labels[half:].tolist(), found, strict=True)]
    return {"coverage": np.mean(covered), "size": sum(map(len, found)) / len(found)}


def multicalibration(path: str) -> dict[str, Any]:
    import pyarrow.parquet as pq

    rows = pq.ParquetFile(path).read()
    with timed():
        policy = fit(
            rows, label="y", score="p", by=["region", "sex"], calibrator="multicalibration"
        )
        repaired = policy.apply(rows).probability
    return {"brier": np.mean((repaired - rows["y"].to_numpy()) ** 2)}


def groups(count: str) -> dict[str, Any]:
    random = np.random.default_rng(0)
    score, by = random.random(40_000), np.arange(40_000) % int(count)
    found = audit(label=random.random(40_000) < score, score=score, by=by)
    return {"slices": len(found.groups["group"])}


def classes(count: str) -> dict[str, Any]:
    label = np.arange(1000) % int(count)
    logits = np.random.default_rng(0).normal(size=(1000, int(count)))
    logits[np.arange(1000), label] += 6
    return {"slices": len(audit(label=label, logits=logits).classes)}


def one_score(way: str) -> dict[str, Any]:
    scores = np.random.default_rng(0).random(1000)
    label = np.random.default_rng(1).random(1000) < scores
    policy = fit(label=label, score=scores, calibrator="isotonic", reject_cost=0.2)
    calls = [{"score": [s]} if way == "list" else {"data": {"score": [s]}} for s in scores.tolist()]
    with timed():
        return {"total": sum(policy.apply(**call).probability[0] for call in calls)}


if __name__ == "__main__":
    run(temperature, sets, multicalibration, groups, classes, one_score)
