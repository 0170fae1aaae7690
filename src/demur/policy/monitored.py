"""What a monitor may use of a policy."""

from dataclasses import dataclass

from demur.core.errors import DemurError
from demur.decide.rule import AnswerAll
from demur.policy.policy import FittedPolicy, with_rule


@dataclass(frozen=True)
class Baseline:
    """The top class's `accuracy` when the policy was fitted, on that many `rows`."""

    accuracy: float
    rows: int


@dataclass(frozen=True)
class PolicyInMonitor:
    """The `policy` less any rule that a monitor does not keep, and the alarm's `baseline`."""

    policy: FittedPolicy
    baseline: Baseline | None


def for_monitor(policy: FittedPolicy) -> PolicyInMonitor:
    """The policy as a monitor uses it. Refuses one whose input a monitor does not take."""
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
    use, report, baseline = policy.rule.in_monitor, policy._report, None
    if use.refusal is not None:
        raise DemurError(
            f"A monitor {use.refusal}. Take its decisions from demur apply or --sql, and audit "
            "them. To watch the model's drift, give the monitor a policy fitted with no goal."
        )
    is_calibrated = policy.rule_reads == "calibrated" or policy.calibrator.keeps_top_class
    if use.answers_top_class and is_calibrated and report is not None:
        accuracy = report.overall.estimates("after")["accuracy"].value
        baseline = None if accuracy is None else Baseline(accuracy, report.overall.count)
    return PolicyInMonitor(
        with_rule(policy, policy.rule if use.keeps_rule else AnswerAll()), baseline
    )
