"""A guard for a class that is 2% of the traffic, through a shift: its recall, estimates and alarm.

python -m benchmarks.online.guard [--runs 40]
"""

import argparse
import warnings
from functools import partial
from typing import Any

import numpy as np

import demur
from benchmarks.checkpoints import print_table, resumed
from benchmarks.online.streams import Array, guard, planned
from demur.monitor import ledger
from demur.monitor.bounds import Mixture
from demur.monitor.estimates import Estimator
from demur.monitor.items import Items
from demur.monitor.replay import Played, played

RECALL, FITTING_ROWS, PERIOD = 0.95, 5000, 25_000
# What the policy is fitted with, or None for no policy; and the monitor's own settings.
GUARDS: dict[str, tuple[dict[str, Any] | None, dict[str, Any]]] = {
    "A policy with `--min-recall 0.95`": ({"min_recall": RECALL}, {}),
    "The same, `--frozen`": ({"min_recall": RECALL}, {"frozen": True}),
    "`--min-recall 0.95`, and no policy": (None, {"min_recall": RECALL}),
    "`--coverage 0.95 --per class`": (
        {"coverage": RECALL, "per": "class", "calibrator": "none"},
        {},
    ),
}
# A positive's mean evidence after the shift, where a negative's is 0.
HEALTHY, SHIFTED, BLIND = 3.0, 2.0, 0.0


def run(name: str, seed: int, shifted: float, rounds: int = 100_000) -> tuple[Played, Items, Array]:
    (score, label), (goal, settings) = guard(seed, shifted, rounds), GUARDS[name]
    with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
        policy = goal and demur.fit(score=score[:FITTING_ROWS], label=label[:FITTING_ROWS], **goal)
    plan, items = planned(score[FITTING_ROWS:], policy, **settings)
    return played(plan, items, label[FITTING_ROWS:], seed), items, label[FITTING_ROWS:]


def recall_errors(found: Played, items: Items, label: Array) -> list[tuple[float, bool]]:
    """For each period, the estimate of recall less the truth, and whether its interval missed."""
    decided, plan, errors = found.decided, found.plan, []
    seen = np.where(decided.queried, label, ledger.NO_LABEL)
    answers = decided.choice, decided.abstain, items.calibrated[:, 1]
    rounds = ledger.Rounds(decided.chances, decided.queried, *answers, {}, seen, found.covered)
    mixture = Mixture(plan.least_chance(0), plan.least_chance(0))
    for rows in np.arange(len(label)).reshape(-1, PERIOD):
        parts = (
            part(rounds.take(rows), plan, mixture)
            for part in (ledger.of_decisions, ledger.of_labels)
        )
        share = Estimator(ledger.merged(*parts), plan, mixture).share(ledger.Key("recall"))
        truth = decided.choice[rows][label[rows] == 1].mean()
        if share.value is not None:
            errors.append((share.value - truth, not share.low <= truth <= share.high))
    return errors


def measure(name: str, runs: int) -> dict[str, Any]:
    figures, errors, false, blind = [], [], [], []
    for seed in range(2000, 2000 + runs):
        found, items, label = run(name, seed, SHIFTED)
        half, decided = len(label) // 2, found.decided
        is_flagged = decided.choice == 1 if found.plan.goals.decision else decided.sets[:, 1]
        caught = (is_flagged | found.decided.queried)[label == 1].mean()
        figures.append([caught, is_flagged[:half].mean(), is_flagged[half:].mean()])
        errors += recall_errors(found, items, label)
        sounded = np.array(run(name, seed, BLIND)[0].state.alarms.of_class)
        false.append((sounded <= half).any())
        blind.append(sounded.max() - half if (sounded > half).any() else None)
    delays = [delay for delay in blind if delay is not None]
    return {
        "figures": np.mean(figures, axis=0).tolist(),
        "least": float(np.min(figures, axis=0)[0]),
        "rmse": float(np.sqrt(np.mean(np.square([error for error, _ in errors])))),
        "missed": float(np.mean([missed for _, missed in errors])),
        "estimated": len(errors) / (4 * runs),
        "false": float(np.mean(false)),
        "blind": len(delays) / runs,
        "delay": float(np.median(delays)) if delays else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    runs, table = parser.parse_args().runs, []
    for name in GUARDS:
        found = resumed(f"guard/{name} {runs}", partial(measure, name, runs))
        caught, before, after = found["figures"]
        table.append(
            [
                name,
                f"{caught:.3f} ({found['least']:.3f})",
                f"{before:.0%}; {after:.0%}",
                f"{found['rmse']:.3f}; {found['missed']:.0%}",
                f"{found['blind']:.0%}; {found['delay'] or 0:,.0f}",
                f"{found['false']:.0%}",
            ]
        )
    print_table(["Guard", "Caught", "Flagged", "Estimate", "Blind", "False alarm"], table)


if __name__ == "__main__":
    main()
