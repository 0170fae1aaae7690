"""A policy as a monitor runs it: it calibrates each item, and may send some for review."""

import numpy as np

from demur.core.arithmetic import Array
from demur.core.predictions import Predictions, by_class
from demur.policy.monitored import for_monitor
from demur.policy.policy import FittedPolicy, decide


class MonitoredPolicy:
    """The part of a policy that `for_monitor` keeps, ready to run on rows.

    `columns` names the groups that it reads, and `baseline` is for the alarm.
    """

    def __init__(self, policy: FittedPolicy) -> None:
        kept = for_monitor(policy)
        self.policy, self.baseline = kept.policy, kept.baseline
        self.classes, self.is_binary = policy.classes, policy.is_binary
        self.columns = tuple(self.policy.groups)

    def calibrated(self, rows: Predictions) -> tuple[Array, Array]:
        """A probability for each row and class, and which rows the rule sends for review."""
        calibrated, decided = decide(self.policy, rows, None)
        review = np.zeros(len(rows), dtype=bool) if decided.abstain is None else decided.abstain
        return by_class(calibrated.score), review
