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
    if policy.calibrator.features:
        raise DemurError(
            "A monitor takes no features, but this policy reads some. Apply the policy first, "
            "and give the monitor its probabilities."
        )
    use, report, baseline = policy.rule.in_monitor, policy._report, None
    if use.answers_top_class and report is not None:
        accuracy = report.overall.estimates("after")["accuracy"].value
        baseline = None if accuracy is None else Baseline(accuracy, report.overall.count)
    return PolicyInMonitor(
        with_rule(policy, policy.rule if use.keeps_rule else AnswerAll()), baseline
    )
