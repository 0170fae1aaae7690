"""The peers, given a model's outputs as their input."""

import warnings
from typing import Any

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import BinaryClassificationController, BinaryRisk
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from benchmarks.given import Array, Given


class GivenLogits(Given):
    def decision_function(self, X: Array) -> Array:
        return logit(np.clip(X[:, 1], 1e-15, 1 - 1e-15))


def two_columns(score: Array) -> Array:
    return np.stack([1 - score, score], axis=1)


def sklearn_calibrated(method: str, score: Array, label: Array, new: Array) -> list[Array]:
    """From the probability and from its logit, as a model may offer either."""
    results = []
    for model in (Given(), GivenLogits()):
        frozen = FrozenEstimator(model.fit(two_columns(score), label))
        fitted = CalibratedClassifierCV(frozen, method=method).fit(two_columns(score), label)
        results.append(fitted.predict_proba(two_columns(new))[:, 1])
    return results


def mapie_sets(
    method: str, probs: Array, label: Array, new: Array, coverage: float, seed: int
) -> Array:
    peer = SplitConformalClassifier(
        Given().fit(probs, label),
        confidence_level=coverage,
        conformity_score=method,
        random_state=seed,
    )
    options = {} if method == "lac" else {"include_last_label": "randomized"}
    with warnings.catch_warnings(action="ignore"):
        return peer.conformalize(probs, label).predict_set(new, conformity_score_params=options)[1][
            ..., 0
        ]


def mapie_cutoff(score: Array, label: Array, max_error: float) -> float:
    """The widest of 100 reported errors that Learn then Test allows, or -1 if none."""

    def answers(given: Array, cutoff: float) -> Array:
        return (np.minimum(given, 1 - given) <= cutoff).astype(int)

    is_right = ((score >= 0.5) == label).astype(int)
    error = BinaryRisk(lambda right, _: right == 0, lambda _, answered: answered == 1, False)
    peer = BinaryClassificationController(
        answers,
        error,
        max_error,
        confidence_level=0.95,
        best_predict_param_choice="recall",
        list_predict_params=np.linspace(0.005, 0.5, 100)[:, None],
    )
    with warnings.catch_warnings(action="ignore"):
        peer.calibrate(score, is_right)
    return float(np.max(peer.valid_predict_params, initial=-1))


def mapie_threshold(
    score: Array,
    label: Array,
    risk: str,
    level: float,
    alpha: float,
    procedure: str,
    size: int,
    start: float,
) -> float | None:
    """The highest threshold that Learn then Test allows a recall, or the lowest for a precision.

    A `size` of 0 takes MAPIE's own grid. Otherwise the grid is that many of the scores: for a
    precision, from where the rows selected are a share `start` of the positives' number.
    """
    falling, positives, grid = np.sort(score)[::-1], label.sum(), np.linspace(0, 0.99, 100)
    if size and risk == "recall":
        lowest = np.sort(score[label == 1])[: max(round(2 * (1 - level) * positives), 1)]
        grid = np.unique(np.quantile(lowest, np.linspace(0, 1, size), method="lower"))
    elif size:
        places = np.linspace(start * positives, positives / level, size).astype(int)
        grid = np.unique(falling[places])[::-1]
    peer = BinaryClassificationController(
        two_columns, risk, level, 1 - alpha, list_predict_params=grid, fwer_method=procedure
    )
    # Other rows cannot change this risk, and would only slow the peer.
    counted = label == 1 if risk == "recall" else score >= grid.min()
    with warnings.catch_warnings(action="ignore"):
        valid = peer.calibrate(score[counted], label[counted]).valid_predict_params
    return float(valid.max() if risk == "recall" else valid.min()) if len(valid) else None


def fairlearn_chances(fair: str, score: Array, label: Array, group: Array) -> Any:
    """A function from new scores and groups to the chance of being selected."""
    constraint = (
        "true_positive_rate_parity" if fair == "equal-opportunity" else fair.replace("-", "_")
    )
    peer = ThresholdOptimizer(
        estimator=Given().fit(two_columns(score), label),
        constraints=constraint,
        prefit=True,
        predict_method="predict_proba",
    ).fit(two_columns(score), label, sensitive_features=group)
    return lambda new, names: peer._pmf_predict(two_columns(new), sensitive_features=names)[:, 1]
