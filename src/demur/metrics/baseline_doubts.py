"""Signs that a baseline is misread, so that beating it would show nothing."""

import numpy as np

from demur import words
from demur.core.arithmetic import floats
from demur.core.estimate import Estimate
from demur.core.predictions import Kind, Predictions
from demur.metrics.missing_labels import MANY_LOST
from demur.metrics.results import Comparison, Doubt, Slice


def baseline_doubt(
    rows: Predictions, unpaired: float, ours: Slice, found: Comparison
) -> Doubt | None:
    """A doubt, if many rows are `unpaired`, or the baseline is surely worse than guessing, or it
    seems to be on another scale."""
    theirs, fault = floats(np.asarray(rows.baseline)), None
    if unpaired > MANY_LOST:
        fault = (
            f"is missing in {words.percent(unpaired)} of rows, so the differences describe the "
            "rest alone. Fill it in, or choose rows with --where."
        )
    elif rows.kind is Kind.CLASSES:
        if _is_below(ours.accuracy, found.overall.get("accuracy"), 1 / theirs.shape[1]):
            fault = "is right less often than a guess. Give its classes in the candidate's order."
    elif _is_below(ours.auc, found.overall.get("auc"), 0.5):
        fault = (
            "has an AUC under 0.5, so it may point the other way. Give it on the candidate's scale."
        )
    elif rows.is_logit and floats(rows.values).min() < 0 <= theirs.min() < theirs.max() <= 1:
        fault = (
            "is read as log-odds, as the candidate is, but is always from 0 to 1. If it is a "
            "probability, give the candidate's too, as --score."
        )
    if fault is None:
        return None
    return Doubt("baseline", f"The baseline {words.quoted(found.column)} {fault}")


def _is_below(ours: Estimate | None, gain: Estimate | None, limit: float) -> bool:
    """Whether the baseline's figure, which is ours less the gain, is surely under the limit."""
    if ours is None or ours.value is None or gain is None or gain.value is None:
        return False
    return ours.value - (gain.value if gain.low is None else gain.low) < limit
