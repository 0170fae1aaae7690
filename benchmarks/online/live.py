"""A live monitor as people run one: late and corrected labels, reviews that wait, and a roll-over.

python -m benchmarks.online.live [--runs 300]

It counts how often the anytime bounds are ever wrong, and how often an audit of the state misses.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

import demur
from benchmarks.audit.trials import misses
from benchmarks.checkpoints import print_table, resumed
from benchmarks.online.streams import Array
from demur.core.predictions import logit, sigmoid

_PIECES, _SLIPS = 4, 0.1


def drawn(random: np.random.Generator, size: int) -> tuple[Array, Array]:
    """Scores that are too sure of themselves, and their labels."""
    score = random.beta(0.6, 1.2, size)
    return score, (random.random(size) < sigmoid(0.6 * logit(score))).astype(int)


def runs(folder: Path, rounds: int = 4000, query_rate: float = 0.1) -> Iterator[dict[str, bool]]:
    """For each run, whether a bound was ever wrong, and whether each audited figure missed."""
    random = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
        first, second = (
            demur.fit(score=score, label=label, calibrator="none", reject_cost=cost)
            for cost in (0.3, 0.35)
            for score, label in [drawn(random, 2000)]
        )
    score, label = drawn(random, 2_000_000)
    truth = {
        "accuracy": np.mean((score >= 0.5) == label),
        "brier": np.mean((score - label) ** 2),
        "base_rate": label.mean(),
        "tpr": np.mean(score[label == 1] >= 0.5),
    }
    for seed in count():
        (score, label), path = drawn(random, rounds), folder / f"{seed}.db"
        settings = {"queries": "targeted", "query_rate": query_rate, "seed": seed}
        with demur.Monitor.open(path, policy=first, **settings) as monitor:
            covered, reviews, is_wrong = [], [], False
            for piece, ids in enumerate(np.array_split(np.arange(rounds), _PIECES)):
                if piece == _PIECES // 2:
                    monitor.roll_over(second)
                answers = monitor.decide_many(score[ids], ids=ids)
                covered += [label[int(a.id)] in a.set for a in answers if not a.query]
                reviews += [int(a.id) for a in answers if a.review]
                asked = np.array([int(a.id) for a in answers if a.query])
                has_slipped = random.random(len(asked)) < _SLIPS
                monitor.label_many(asked, label[asked] ^ has_slipped)
                monitor.correct_many(asked[has_slipped], label[asked[has_slipped]])
                status = monitor.status()
                is_wrong |= not status.coverage_low <= np.mean(covered) <= status.coverage_high
            # Reviewers get through the first third, and then pick out the events alone.
            third = len(reviews) // 3
            done = [*reviews[:third], *(n for n in reviews[third:] if label[n])]
            monitor.label_many(done, label[done])
            with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
                overall = demur.audit(monitor).overall
        path.unlink()
        audited = {name: bool(misses(getattr(overall, name), truth[name])) for name in truth}
        yield {"bounds": is_wrong, **audited}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    size = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        found = resumed(f"live/{size}", lambda: list(islice(runs(Path(folder)), size)))
    print_table(list(found[0]), [[f"{np.mean([run[n] for run in found]):.1%}" for n in found[0]]])


if __name__ == "__main__":
    main()
