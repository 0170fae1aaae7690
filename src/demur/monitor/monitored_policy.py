"""A policy as a monitor uses it: to calibrate each item, to send some for review, and to give
the alarm its baseline."""

from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.predictions import Predictions, by_class
from demur.decide.abstain import Abstain
from demur.decide.rule import AnswerAll
from demur.policy.policy import FittedPolicy, decide


class MonitoredPolicy:
    """The part of a policy that a monitor uses: its calibrator, and its rule if that abstains.

    The monitor makes its own sets, so any other rule is dropped. `columns` names the groups that
    the calibrator reads.
    """

    def __init__(self, policy: FittedPolicy) -> None:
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
        self.classes = policy.classes
        self.is_binary = policy.is_binary
        self.columns = policy.calibrator.columns
        takes_top_label = policy.rule.kind != "fair" and (
            policy.rule.kind != "answer" or policy.rule == AnswerAll()
        )
        self._judged = policy.report.get("overall", {}) if takes_top_label else {}
        rule = policy.rule if isinstance(policy.rule, Abstain) else AnswerAll()
        self.policy = replace(policy, rule=rule, groups={c: policy.groups[c] for c in self.columns})

    def calibrated(self, rows: Predictions) -> tuple[Array, Array]:
        """A probability for each row and class, and which rows the rule sends for review."""
        calibrated, decided = decide(self.policy, rows, None)
        review = np.zeros(len(rows), dtype=bool) if decided.abstain is None else decided.abstain
        return by_class(calibrated.score), review

    def baseline(self) -> dict[str, Any]:
        """The top label's accuracy when the policy was fitted, as settings."""
        accuracy = self._judged.get("after", {}).get("accuracy")
        if accuracy is None:
            return {}
        return {"baseline_accuracy": accuracy["value"], "baseline_rows": self._judged["count"]}
