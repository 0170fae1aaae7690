"""How often the subgroup search reports noise, and how often it finds a planted fault.

python -m benchmarks.audit.subgroups
"""

import numpy as np
import pandas as pd

import demur
from benchmarks.checkpoints import print_table

FEATURES = ["age", "priors", "hours", "region", "noise"]
PLANTED = "age < 30 and priors >= 6"


def applicants(rows: int, off_by: float, seed: int) -> pd.DataFrame:
    """The planted subgroup is a quarter of a fifth of the rows."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(20, 70, rows),
            "priors": random.integers(0, 8, rows),
            "hours": random.integers(10, 60, rows),
            "region": random.choice(list("abcdef"), rows),
            "noise": random.normal(size=rows).round(2),
            "p": random.uniform(0.05, 0.7, rows).round(3),
        }
    )
    return table.assign(
        y=(random.random(rows) < table.p + off_by * table.eval(PLANTED)).astype(int)
    )


def is_found(rows: int, off_by: float, seed: int) -> bool:
    """Whether one audit reports the subgroup.

    With nothing planted, any report counts. Otherwise a rule must have half of its and the
    planted subgroup's rows in common.
    """
    table = applicants(rows, off_by, seed)
    subgroups = demur.audit(table, label="y", score="p", feature=FEATURES).subgroups
    planted = table.eval(PLANTED)
    chosen = (table.eval(each.rule.replace(" = ", " == ")) for each in subgroups)
    return any(not off_by or (own & planted).sum() >= (own | planted).sum() / 2 for own in chosen)


def found_share(rows: int, off_by: float, runs: int) -> float:
    return sum(is_found(rows, off_by, seed) for seed in range(runs)) / runs


def main() -> None:
    cases = ((2000, 0, 300), (50_000, 0, 100), (50_000, 0.15, 100))
    table = [
        [f"{rows:,}", off_by, runs, f"{found_share(rows, off_by, runs):.1%}"]
        for rows, off_by, runs in cases
    ]
    print_table(["Rows", "Off by", "Runs", "Found"], table)


if __name__ == "__main__":
    main()
