"""The table of figures."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Figure:
    """A figure of a slice. Reports show it with the others of its `topic`: for all the rows,
    and if `by_group` in each table of groups too."""

    title: str
    topic: Literal["decisions", "scores", "abstention"]
    by_group: bool = True


FIGURES = {
    "base_rate": Figure("Base rate", "decisions"),
    "mean_score": Figure("Mean score", "scores"),
    "brier": Figure("Brier score", "scores"),
    "reliability": Figure("Reliability", "scores", by_group=False),
    "resolution": Figure("Resolution", "scores", by_group=False),
    "uncertainty": Figure("Uncertainty", "scores", by_group=False),
    "log_loss": Figure("Log loss", "scores", by_group=False),
    "auc": Figure("AUC", "scores"),
    "ece": Figure("ECE", "scores", by_group=False),
    "ece_if_calibrated": Figure("ECE if calibrated", "scores", by_group=False),
    "calibration_slope": Figure("Calibration slope", "scores", by_group=False),
    "calibration_intercept": Figure("Calibration intercept", "scores", by_group=False),
    "accuracy": Figure("Accuracy", "decisions"),
    "selection_rate": Figure("Selection rate", "decisions"),
    "impact_ratio": Figure("Impact ratio", "decisions"),
    "tpr": Figure("True positive rate", "decisions"),
    "fpr": Figure("False positive rate", "decisions"),
    "fnr": Figure("False negative rate", "decisions"),
    "ppv": Figure("Precision (PPV)", "decisions"),
    "npv": Figure("Negative PV", "decisions"),
    "mean_score_positive": Figure("Positives' score (u)", "scores"),
    "mean_score_negative": Figure("Negatives' score (v)", "scores"),
    "answer_rate": Figure("Answer rate", "abstention"),
    "answered_wrong": Figure("Answered and wrong", "abstention", by_group=False),
    "selective_risk": Figure("Error if answered", "abstention"),
    "total_cost": Figure("Total cost", "abstention"),
}
