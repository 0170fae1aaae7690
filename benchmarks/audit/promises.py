"""The verdict promises, interval coverage and power, on every world and size.

python -m benchmarks.audit.promises [--runs 400]
"""

import argparse
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

import demur
from benchmarks.audit.trials import run_trials, share, trials
from benchmarks.audit.worlds import worlds
from benchmarks.checkpoints import print_table, resumed

VERDICTS = ("fails", "undecided", "holds")
SIZES = (30, 300, 3000, 100_000)
JUST_PAST_TOLERANCE = 0.0505
REAL_CALIBRATION_GAP, REAL_PARITY_GAP = 0.2, 0.15


def measure(name: str, rows: int, runs: int) -> dict[str, Any]:
    world = worlds(rows)[name]
    # Nobody is selected at a rare event's scores, so its groups differ in another figure.
    claim, figure = ("equal_opportunity", "tpr")
    if name == "rare events":
        claim, figure = "positive_balance", "mean_score_positive"
    elif name == "saturated":
        claim, figure = "demographic_parity", "selection_rate"
    real_gap = 0.06 if name == "rare events" else REAL_PARITY_GAP

    def audits(case: str, of: Any, part: float) -> Any:
        seed = zlib.crc32(f"{name} {rows} {case}".encode())
        return run_trials(of, rows, round(runs * part), seed)

    true = audits("true", world, 1)
    past = audits("past", world.with_calibration_gap(JUST_PAST_TOLERANCE), 0.5)
    unequal = audits("unequal", world.with_gap_in(figure, JUST_PAST_TOLERANCE), 0.5)
    faulty = audits("faulty", world.with_calibration_gap(REAL_CALIBRATION_GAP), 0.125)
    unfair = audits("unfair", world.with_gap_in(figure, real_gap), 0.125)
    everything = [*true, *past, *unequal, *faulty, *unfair]
    figures = {
        n: None for trial in true for n, missed in trial.missed.items() if missed is not None
    }
    return {
        "false_fails": {each: share(true, each, "fails") for each in true[0].verdicts},
        "false_holds": [share(past, "calibration", "holds"), share(unequal, claim, "holds")],
        "power": [share(faulty, "calibration", "fails"), share(unfair, claim, "fails")],
        "true_holds": [share(true, "calibration", "holds"), share(true, claim, "holds")],
        "misses": {n: sum(bool(t.missed.get(n)) for t in everything) for n in figures},
        "runs": len(everything),
    }


def recall_runs(rows: int) -> Iterator[bool]:
    """Whether `tpr>=0.95` holds in each review sample, where the true recall is 0.88."""
    world, random = worlds()["review sample"], np.random.default_rng(0)
    while True:
        sample = world.sample(rows, random) | {"by": None}
        yield demur.audit(**sample, require="tpr>=0.95").requirements[0].verdict == "holds"


def safest_fifth_shares(factor: float, rows: int, runs: int) -> dict[str, float]:
    """The share of each verdict, where the safest loans are so many times riskier than scored."""
    world = worlds()["loans"].with_safest_fifth_off(factor)
    found = list(islice(trials(world, rows, seed=0, grouped=False), runs))
    return {verdict: share(found, "calibration", verdict) for verdict in VERDICTS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    table, coverage = [], defaultdict(list)
    for name in worlds():
        for rows in SIZES:
            scaled = runs // 2 if name == "50 groups" else runs
            found = resumed(f"promises/{name} {rows} {runs}", partial(measure, name, rows, scaled))
            alarms = found["false_fails"]
            calibration = max(v for claim, v in alarms.items() if claim.startswith("calibration"))
            parity = max(v for claim, v in alarms.items() if not claim.startswith("calibration"))
            covered = {n: 1 - missed / found["runs"] for n, missed in found["misses"].items()}
            for figure, rate in covered.items():
                coverage[figure].append(rate)
            pairs = (
                [calibration, parity],
                found["false_holds"],
                found["power"],
                found["true_holds"],
            )
            shares = (" / ".join(f"{100 * value:.1f}" for value in pair) for pair in pairs)
            table.append([name, f"{rows:,}", *shares, f"{100 * min(covered.values()):.1f}"])
    header = [
        "World",
        "Rows",
        "False fails",
        "False holds",
        "Fault found",
        "True holds",
        "Least coverage",
    ]
    print_table(header, table)
    by_figure = [
        [f"`{name}`", f"{100 * sum(shares) / len(shares):.1f}", f"{100 * min(shares):.1f}"]
        for name, shares in coverage.items()
    ]
    print_table(["Interval", "Mean coverage", "Least"], by_figure)
    table = []
    for factor in (1, 1.5, 2, 3, 4):
        work = partial(safest_fifth_shares, factor, 200_000, runs // 2)
        found = resumed(f"promises/safest fifth {factor} {runs}", work)
        table.append([f"{factor:g}", *(f"{100 * found[verdict]:.1f}" for verdict in VERDICTS)])
    print_table(["Factor", *map(str.capitalize, VERDICTS)], table)
    held = np.mean(list(islice(recall_runs(350), runs)))
    print(f"tpr>=0.95 holds in {100 * held:.1f}% of review samples whose true recall is 0.88.")


if __name__ == "__main__":
    main()
