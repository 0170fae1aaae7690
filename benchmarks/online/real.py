"""The tracker on real streams, beside ACI with every label. The first 1,000 rows fit its policy.

python -m benchmarks.online.real DATA_FOLDER [--seeds 30]
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

import demur
from benchmarks.checkpoints import print_table, resumed
from benchmarks.online.streams import Array, planned, with_late_labels
from demur.core.predictions import by_class
from demur.monitor.replay import Played, played

FITTING_ROWS, TARGETS, DELAY = 1000, (0.9, 0.95), 1000
# Each stream's goal for the error of its answers, which is under the model's own error.
MAX_ERRORS = {
    "digits": 0.05,
    "usps": 0.1,
    "elec2 logistic": 0.15,
    "elec2 boosting": 0.15,
    "adult": 0.05,
    "taiwan": 0.12,
    "cifar": 0.02,
    "clinc": 0.03,
}


class Stream(NamedTuple):
    """Probabilities and labels in order, and a policy with no goal from the rows before them."""

    probs: Array
    label: Array
    policy: Any

    @classmethod
    def of(cls, probs: Array, label: Array) -> "Stream":
        head, rest = slice(FITTING_ROWS), slice(FITTING_ROWS, None)
        return cls(
            probs[rest],
            label[rest],
            demur.fit(probs=probs[head], label=label[head], calibrator="none"),
        )

    def runs(self, seeds: range, delay: int = 0, **settings: Any) -> list[Played]:
        plan, items = planned(self.probs, self.policy, **settings)
        if delay:
            return [with_late_labels(plan, items, self.label, seed, delay) for seed in seeds]
        return [played(plan, items, self.label, seed) for seed in seeds]


def stream(tables: Path, name: str) -> Stream:
    def logits(rows: pd.DataFrame, temperature: float = 1) -> Stream:
        given = rows.filter(like="logit_").to_numpy(float) / temperature
        return Stream.of(softmax(given, axis=1), rows.label.to_numpy())

    if name == "cifar":
        return logits(
            pd.read_parquet(tables / "cifar10_resnet50_cross_entropy_logits.parquet"), 2.49752
        )
    if name == "clinc":
        rows = pd.read_parquet(tables / "clinc150_tfidf_logits.parquet")
        return logits(rows[rows.label >= 0].sample(frac=1, random_state=0), 0.611695)
    if name in ("digits", "usps"):
        rows = pd.read_parquet(tables / "digits_shift_logits.parquet")
        return logits(
            rows
            if name == "digits"
            else pd.concat([rows[:FITTING_ROWS], rows[rows.source == name]])
        )
    file = {"adult": "adult", "taiwan": "taiwan_credit"}.get(name, "elec2_stream")
    rows = pd.read_parquet(tables / f"{file}_predictions.parquet")
    score = rows["p_logistic" if "logistic" in name else "p_boosting"].to_numpy(float)
    return Stream.of(by_class(score), rows.label.to_numpy())


def tracked(own: Stream, target: float, seeds: range, **settings: Any) -> list[float]:
    """The tracker's mean absolute error of coverage, and its set size over ACI's."""
    runs, (aci,) = (
        own.runs(seeds, coverage=target, **settings),
        own.runs(range(1), coverage=target, method="aci"),
    )
    error = np.mean([abs(run.share("coverage") - target) for run in runs])
    return [error, np.mean([run.mean_size() for run in runs]) / aci.mean_size()]


def answered(own: Stream, goal: float, seeds: range) -> list[float]:
    """The mean error of the answers, and the share answered."""
    runs = own.runs(seeds, max_error=goal)
    return [
        np.mean([run.share(name) for run in runs]) for name in ("answered_error", "answer_rate")
    ]


def measure(tables: Path, name: str, seeds: int) -> dict[str, Any]:
    own, chosen = stream(tables, name), range(1000, 1000 + seeds)
    return {
        "rounds": len(own.label),
        "prompt": [tracked(own, target, chosen) for target in TARGETS],
        "late": tracked(own, TARGETS[0], chosen[: max(seeds // 6, 1)], delay=DELAY),
        "answers": answered(own, MAX_ERRORS[name], chosen[: max(seeds // 3, 1)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=30)
    given, table = parser.parse_args(), []
    for name, goal in MAX_ERRORS.items():
        work = partial(measure, given.data / "tables", name, given.seeds)
        found = resumed(f"real streams/{name} {given.seeds}", work)
        pairs = (f"{error:.3f}; {size:.2f}" for error, size in (*found["prompt"], found["late"]))
        error, rate = found["answers"]
        table.append([name, f"{found['rounds']:,}", *pairs, f"{goal}: {error:.3f}; {rate:.0%}"])
    header = ["Stream", "Rounds", "At 0.9", "At 0.95", "At 0.9, labels late", "`--max-error`"]
    print_table(header, table)


if __name__ == "__main__":
    main()
