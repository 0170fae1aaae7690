"""What a monitor needs to know of a policy: whether it can run it, and what it promised."""

import re
from dataclasses import dataclass
from fractions import Fraction

from demur.core.errors import DemurError
from demur.policy.policy import FittedPolicy

# A policy that was saved with no warm start has its goal's level only in its claim.
_CLAIMED_LEVELS = {
    "coverage": re.compile(r"true class for at least ([0-9.e/-]+)%"),
    "max_error": re.compile(r"At most ([0-9.e/-]+)% of the answers"),
}


@dataclass(frozen=True)
class Baseline:
    """The top class's `accuracy` when the policy was fitted, on that many `rows`."""

    accuracy: float
    rows: int


def check_for_monitor(policy: FittedPolicy) -> None:
    """Refuses a policy whose input a monitor does not take."""
    if policy.columns.role == "rating":
        raise DemurError(
            "A monitor takes probabilities, but this policy reads a rating. Apply the policy "
            "first, and give the monitor its probabilities."
        )
    if policy.columns.prediction is not None:
        raise DemurError(
            "A monitor takes a probability for each class, but this policy reads a top label and "
            "its confidence. Fit it on --probs or --logits, or use demur apply."
        )
    if policy.calibrator.features:
        raise DemurError(
            "A monitor takes no features, but this policy reads some. Apply the policy first, "
            "and give the monitor its probabilities."
        )


def baseline(policy: FittedPolicy) -> Baseline | None:
    """The accuracy for the alarm to compare with, if the fit measured that of the top class."""
    report = policy._report
    is_calibrated = policy.rule_reads == "calibrated" or policy.calibrator.keeps_top_class
    if not (policy.rule.in_monitor.answers_top_class and is_calibrated and report is not None):
        return None
    accuracy = report.overall.estimates("after")["accuracy"].value
    return None if accuracy is None else Baseline(accuracy, report.overall.count)


def promised_levels(policy: FittedPolicy) -> dict[str, float]:
    """The policy's `coverage`, `max_error`, `min_recall` and `min_precision`, where it has them."""
    use, start = policy.rule.in_monitor, policy._report and policy._report.warm_start
    levels = {**use.levels, **(start.levels if start else {})}
    if use.keeps is None or use.keeps in levels:
        return levels
    found = _CLAIMED_LEVELS[use.keeps].search(policy.guarantee.claim)
    if found is None:
        raise DemurError("This policy's file no longer says what it promises. Fit it again.")
    return levels | {use.keeps: float(Fraction(found[1]) / 100)}
