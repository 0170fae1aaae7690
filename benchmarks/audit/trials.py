"""Audits many samples from a world, and notes each verdict and each interval that misses."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

import demur
from benchmarks.audit.worlds import REJECT_COST, World, calibration_gap, figures, rates

Draw = Callable[[np.random.Generator], dict[str, Any]]

CLAIM_FIGURES = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("tpr",),
    "equalized_odds": ("tpr", "fpr"),
    "predictive_parity": ("ppv",),
    "positive_balance": ("mean_score_positive",),
    "negative_balance": ("mean_score_negative",),
}


@dataclass(frozen=True)
class Trial:
    """One audit: each claim's verdict, and whether each figure's interval missed the truth."""

    verdicts: dict[str, str]
    missed: dict[str, bool | None]


def true_gaps(world: World) -> dict[str, float]:
    groups = [world.group(index) for index in range(len(world.mass))]
    group_rates = [rates(group) for group in groups]
    return {
        "calibration": calibration_gap(world),
        "calibration_within_groups": max(map(calibration_gap, groups)),
    } | {
        claim: max(float(np.ptp([own[name] for own in group_rates])) for name in names)
        for claim, names in CLAIM_FIGURES.items()
    }


def trials(
    world: World, rows: int, seed: int, *, grouped: bool = True, draw: Draw | None = None
) -> Iterator[Trial]:
    """Audits of fresh samples, without end. Leaving out the groups makes each much cheaper.

    `draw` gives the keywords of one, where the rows are not to be independent and labelled.
    """
    gaps, truth = true_gaps(world), figures(world)
    selection = [rates(world.group(index))["selection_rate"] for index in range(len(world.mass))]
    random = np.random.default_rng(seed)
    while True:
        sample = world.sample(rows, random) if draw is None else draw(random)
        if not grouped:
            del sample["by"]
        with warnings.catch_warnings(action="ignore", category=demur.DemurWarning):
            audit = demur.audit(**sample, reject_cost=REJECT_COST)
        findings = {"calibration": audit.overall.calibration}
        missed = {name: misses(getattr(audit.overall, name), truth[name]) for name in truth}
        if grouped:
            findings.update(audit.fairness["group"].items())
            first = audit.groups["group"].get("0")
            missed["impact_ratio"] = None
            if first and max(selection) > 0:
                missed["impact_ratio"] = misses(first.impact_ratio, selection[0] / max(selection))
        missed |= {f"{claim} gap": misses(f.gap, gaps[claim]) for claim, f in findings.items()}
        yield Trial({claim: finding.verdict for claim, finding in findings.items()}, missed)


def misses(figure: demur.Estimate | None, truth: float) -> bool | None:
    """Whether the interval leaves out the truth. None for a figure that has no interval."""
    if figure is None or figure.low is None:
        return None
    high = np.inf if figure.high is None else figure.high
    return not figure.low - 1e-9 <= truth <= high + 1e-9


def run_trials(world: World, rows: int, runs: int, seed: int) -> list[Trial]:
    return list(islice(trials(world, rows, seed), runs))


def share(found: Sequence[Trial], claim: str, verdict: str) -> float:
    return sum(trial.verdicts[claim] == verdict for trial in found) / len(found)
