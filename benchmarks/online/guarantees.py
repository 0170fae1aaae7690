"""OCPQ's bounds, the anytime bounds and the alarm, by simulation.

python -m benchmarks.online.guarantees
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import count, islice

import numpy as np

from benchmarks.checkpoints import print_table, resumed
from benchmarks.online import streams
from demur.core.predictions import by_class
from demur.monitor.learners.ocpq import Ocpq, even_grid

TARGET = Fraction(9, 10)
METHODS = {"tracker": {}, "targeted": {"queries": "targeted"}, "ocpq": {"method": "ocpq"}}
HEALTHY_ERROR, RISEN_ERROR, QUERY_RATE = 0.14, 0.28, 0.02


def ocpq_trial(kind: str, rounds: int, runs: int) -> dict[str, float]:
    learner, regrets, coverages = Ocpq(float(TARGET), even_grid(21), rounds), [], []
    for seed in range(runs):
        played, scores = streams.on_fixed(learner, kind, rounds, seed)
        regrets.append(learner.regret(scores, played.decided.thresholds, played.decided.queried))
        coverages.append(played.share("coverage"))
    return {
        "regret": float(np.mean(regrets)),
        "worst_regret": max(regrets),
        "bound": learner.regret_bound(rounds),
        "bound_whp": learner.regret_bound(rounds, 0.05),
        "coverage": float(np.mean(coverages)),
        "worst_coverage": float(min(coverages)),
    }


def bounds_runs(method: str, kind: str, rounds: int = 10_000) -> Iterator[list[float]]:
    """For each run, whether the bounds were ever wrong; and the final coverage and bounds."""
    for seed in count():
        random = np.random.default_rng(seed)
        if kind == "adaptive":
            planned = streams.planned(by_class(random.beta(1, 4, rounds)), **METHODS[method])
            played = streams.against_adversary(*planned, seed)
        else:
            played = streams.play(
                streams.fixed_scores(kind, rounds, random), seed, **METHODS[method]
            )
        yield [streams.bounds_ever_wrong(played), played.share("coverage"), *played.bounds(rounds)]


def bounds_trial(method: str, kind: str, runs: int) -> list[float]:
    return np.mean(list(islice(bounds_runs(method, kind), runs)), axis=0).tolist()


def alarm_runs(healthy: int, broken: int, baseline_rows: int) -> Iterator[list[bool]]:
    """For each stream, whether an alarm sounds in its healthy rounds, and in its broken ones."""
    random = np.random.default_rng([healthy, broken, baseline_rows])
    while True:
        before, after = random.binomial([healthy, broken], QUERY_RATE)
        errors = random.random(before + after) < np.repeat(
            [HEALTHY_ERROR, RISEN_ERROR], [before, after]
        )
        baseline = random.binomial(baseline_rows, HEALTHY_ERROR), baseline_rows
        sounded = np.array(streams.alarms_in(errors.tolist(), baseline))
        yield [(sounded < before).any(), (sounded >= before).any()]


def alarm_trial(healthy: int, broken: int, baseline_rows: int, runs: int) -> list[float]:
    return np.mean(list(islice(alarm_runs(healthy, broken, baseline_rows), runs)), axis=0).tolist()


def main() -> None:
    table = []
    for kind in streams.KINDS:
        sizes = {10**3: 100, 10**4: 50, 10**5: 20, 10**6: 5}
        found = {
            n: resumed(f"ocpq/{kind} {n}", partial(ocpq_trial, kind, n, runs))
            for n, runs in sizes.items()
        }
        scaled = [f"{each['regret'] / n ** (2 / 3):.2f}" for n, each in found.items()]
        worst = max(each["worst_regret"] / each["bound_whp"] for each in found.values())
        margin = min(f["coverage"] - float(TARGET) + f["bound"] / n for n, f in found.items())
        table.append([kind, *scaled, f"{worst:.2f}", f"{margin:.3f}"])
    header = [
        "Stream",
        "T = 1e3",
        "1e4",
        "1e5",
        "1e6",
        "Worst run over the 95% bound",
        "Least coverage margin",
    ]
    print_table(header, table)

    table, runs = [], 200
    for kind in (*streams.KINDS, "adaptive"):
        found = [
            resumed(f"bounds/{m} {kind} {runs}", partial(bounds_trial, m, kind, runs))
            for m in METHODS
        ]
        _, coverage, low, high = found[0]
        wrong = (f"{100 * own[0]:.1f}%" for own in found)
        table.append([kind, *wrong, f"{coverage:.3f}", f"{low:.3f} to {high:.3f}"])
    header = [
        "Stream",
        "Ever wrong: uniform",
        "Targeted",
        "OCPQ",
        "Coverage, uniform",
        "Its bounds",
    ]
    print_table(header, table)

    table = []
    for rows in (0, 1000):
        cases = ((10_000, 10_000, 4000), (20_000, 0, 4000), (100_000, 10_000, 1000))
        drop, healthy, long = (
            resumed(f"alarm/{a} {b} {rows}", partial(alarm_trial, a, b, rows, n))
            for a, b, n in cases
        )
        shares = (drop[1], healthy[0], long[1], long[0])
        table.append(
            [f"{rows:,} rows" if rows else "None", *(f"{100 * share:.1f}%" for share in shares)]
        )
    header = [
        "Baseline",
        "Caught",
        "False alarm in 20,000",
        "Caught after 100,000",
        "False alarm in 100,000",
    ]
    print_table(header, table)


if __name__ == "__main__":
    main()
