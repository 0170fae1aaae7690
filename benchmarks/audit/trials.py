"""Audits many samples from a world, and counts the verdicts and the intervals that cover."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

import demur
from benchmarks.audit.worlds import REJECT_COST, World, calibration_gap, figures, rates

CLAIM_FIGURES = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("tpr",),
    "equalized_odds": ("tpr", "fpr"),
    "predictive_parity": ("ppv",),
    "positive_balance": ("mean_score_positive",),
    "negative_balance": ("mean_score_negative",),
}


@dataclass
class Trials:
    runs: int
    gaps: dict[str, float]
    verdicts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    intervals: Counter[str] = field(default_factory=Counter)
    misses: Counter[str] = field(default_factory=Counter)

    def share(self, claim: str, verdict: str) -> float:
        return self.verdicts[claim][verdict] / self.runs

    def miss_rates(self) -> dict[str, float]:
        """The share of runs whose interval missed. An undefined figure claims nothing."""
        return {name: self.misses[name] / self.runs for name in self.intervals}

    def check(self, name: str, figure: demur.Estimate | None, truth: float) -> None:
        if figure is not None and figure.low is not None:
            high = np.inf if figure.high is None else figure.high
            self.intervals[name] += 1
            self.misses[name] += not figure.low - 1e-9 <= truth <= high + 1e-9


def run_trials(world: World, rows: int, runs: int, seed: int) -> Trials:
    groups = [world.group(index) for index in range(len(world.mass))]
    group_rates = [rates(group) for group in groups]
    gaps = {
        claim: max(float(np.ptp([own[name] for own in group_rates])) for name in names)
        for claim, names in CLAIM_FIGURES.items()
    }
    gaps["calibration"] = calibration_gap(world)
    gaps["calibration_within_groups"] = max(map(calibration_gap, groups))
    selection = [own["selection_rate"] for own in group_rates]
    truth, trials = figures(world), Trials(runs, gaps)

    random = np.random.default_rng(seed)
    for _ in range(runs):
        audit = demur.audit(**world.sample(rows, random), reject_cost=REJECT_COST)
        findings = [("calibration", audit.overall.calibration), *audit.fairness["group"].items()]
        for claim, finding in findings:
            trials.verdicts[claim][finding.verdict] += 1
            trials.check(f"{claim} gap", finding.gap, gaps[claim])
        for name, value in truth.items():
            trials.check(name, getattr(audit.overall, name), value)
        if max(selection) > 0 and (first := audit.groups["group"].get("0")):
            trials.check("impact_ratio", first.impact_ratio, selection[0] / max(selection))
    return trials
