"""Rounds per second in a replay, and durable decisions beside a bare SQLite commit.

python -m benchmarks.online.speed
"""

import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

import demur
from benchmarks.checkpoints import RESULTS, print_table

RANDOM = np.random.default_rng(0)
BATCH = 1000


def seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def bare_commit(path: Path) -> Callable[[], object]:
    """One small row, as durable as a decision is."""
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (x)")
    return lambda: db.execute("INSERT INTO t VALUES (1)")


def main() -> None:
    probs = RANDOM.dirichlet(np.full(10, 0.1), 10**6)
    label = (probs.cumsum(axis=1)[:, :-1] < RANDOM.random((10**6, 1))).sum(axis=1)
    table = []
    for method, rate in (("tracker", None), ("tracker", 0.05), ("ocpq", None)):
        took = seconds(
            lambda m=method, r=rate: demur.replay(probs=probs, label=label, method=m, query_rate=r),
            3,
        )
        table.append([method, f"{rate or 0.01:.0%}", f"{10**6 / took:,.0f}"])
    print_table(["Replay of 1e6 rounds", "Queried", "Rounds a second"], table)

    RESULTS.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=RESULTS) as folder,
        demur.Monitor.open(Path(folder) / "live.db", classes=range(10)) as monitor,
    ):
        bare, table = bare_commit(Path(folder) / "bare.db"), []

        def batch() -> float:
            ids = [uuid.uuid4().hex for _ in range(BATCH)]
            took = seconds(lambda: monitor.decide_many(probs[:BATCH], ids=ids), 1)
            waiting = [each.id for each in monitor.queue(10**6)]
            monitor.label_many(waiting, label[: len(waiting)])
            return took

        def single() -> None:
            monitor.decide(probs[0], id=uuid.uuid4().hex)

        for rounds in (20_000, 10**6):
            while monitor.status().rounds < rounds:
                batch()
            in_batches = BATCH / median(batch() for _ in range(20))
            ours, floor = np.median(
                [[seconds(single, 100), seconds(bare, 100)] for _ in range(10)], axis=0
            )
            table.append(
                [
                    f"{rounds:,}",
                    f"{in_batches:,.0f}",
                    f"{1e6 * ours:.0f}",
                    f"{1e6 * floor:.0f}",
                    f"{ours / floor:.2f}",
                ]
            )
    print_table(
        [
            "After rounds",
            "Decisions a second, in batches",
            "One decision (µs)",
            "Bare commit (µs)",
            "Ratio",
        ],
        table,
    )


if __name__ == "__main__":
    main()
