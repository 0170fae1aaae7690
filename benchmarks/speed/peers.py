"""The peers' side of each work. A job imports only what it needs, as its own script would."""

from typing import Any

import numpy as np

from benchmarks.speed.stopwatch import run, timed

GROUPS = ["region", "sex"]


def audit(path: str) -> dict[str, Any]:
    """Point values alone: no interval, verdict, intersection or decomposition by group."""
    import pandas as pd
    from model_diagnostics.scoring import SquaredError, decompose
    from sklearn import metrics
    from sklearn.calibration import calibration_curve

    def figures(rows: pd.DataFrame) -> dict[str, float]:
        tn, fp, fn, tp = metrics.confusion_matrix(rows.y, rows.p >= 0.5).ravel()
        return {
            "brier": metrics.brier_score_loss(rows.y, rows.p),
            "log_loss": metrics.log_loss(rows.y, rows.p),
            "auc": metrics.roc_auc_score(rows.y, rows.p),
            "tpr": tp / (tp + fn),
            "fpr": fp / (fp + tn),
            "ppv": tp / (tp + fp),
        }

    rows = pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
    parts = decompose(rows.y, rows.p, scoring_function=SquaredError())
    calibration_curve(rows.y, rows.p, n_bins=15)
    return {
        "overall": figures(rows) | {"resolution": parts["discrimination"][0]},
        "groups": {by: {name: figures(part) for name, part in rows.groupby(by)} for by in GROUPS},
    }


def overall(path: str) -> dict[str, Any]:
    import pandas as pd
    from sklearn import metrics

    rows = pd.read_parquet(path, columns=["y", "p"])
    works = {
        "brier": metrics.brier_score_loss,
        "log_loss": metrics.log_loss,
        "auc": metrics.roc_auc_score,
    }
    return {"overall": {name: work(rows.y, rows.p) for name, work in works.items()}, "groups": {}}


def isotonic(path: str) -> dict[str, Any]:
    import pandas as pd
    from sklearn.isotonic import IsotonicRegression

    rows, scores = pd.read_parquet(path, columns=["y", "p"]), np.linspace(0.02, 0.9, 45)
    fitted = IsotonicRegression().fit(rows.p, rows.y)
    return {"scores": scores.tolist(), "probabilities": fitted.predict(scores).tolist()}


def intervals(path: str, resamples: str) -> dict[str, Any]:
    import pandas as pd
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    rows = pd.read_parquet(path)
    frame = metrics.MetricFrame(
        metrics={
            "selection_rate": metrics.selection_rate,
            "tpr": metrics.true_positive_rate,
            "fpr": metrics.false_positive_rate,
            "ppv": precision_score,
        },
        y_true=rows.y,
        y_pred=(rows.p >= 0.5).astype(int),
        sensitive_features=rows[GROUPS],
        n_boot=int(resamples),
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    low, high = frame.overall_ci
    return {"overall": {n: [frame.overall[n], low[n], high[n]] for n in frame.overall.index}}


def temperature(folder: str) -> dict[str, Any]:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator

    from benchmarks.given import Given

    class GivenLogits(Given):
        def decision_function(self, X: Any) -> Any:
            return X

    logits, labels = np.load(f"{folder}/logits.npy"), np.load(f"{folder}/labels.npy")
    with timed():
        model = FrozenEstimator(GivenLogits().fit(logits, labels))
        fitted = CalibratedClassifierCV(model, method="temperature").fit(logits, labels)
    return {"temperature": 1 / fitted.calibrated_classifiers_[0].calibrators[0].beta_}


def sets(folder: str, method: str) -> dict[str, Any]:
    from mapie.classification import SplitConformalClassifier

    from benchmarks.given import Given

    probs, labels = np.load(f"{folder}/probs.npy"), np.load(f"{folder}/labels.npy")
    half = len(labels) // 2
    options = {} if method == "lac" else {"include_last_label": "randomized"}
    with timed():
        peer = SplitConformalClassifier(
            Given().fit(probs, labels), 0.9, conformity_score=method, random_state=0
        ).conformalize(probs[:half], labels[:half])
        found = peer.predict_set(probs[half:], conformity_score_params=options)[1][..., 0]
    coverage = found[np.arange(len(found)), labels[half:]].mean()
    return {"coverage": coverage, "size": found.sum() / len(found)}


def multicalibration(path: str) -> dict[str, Any]:
    import pandas as pd
    from mcgrad.methods import MCGrad

    rows = pd.read_parquet(path)
    with timed():
        peer = MCGrad().fit(rows, "p", "y", categorical_feature_column_names=GROUPS)
        repaired = peer.predict(rows, "p", categorical_feature_column_names=GROUPS)
    return {"brier": np.mean((repaired - rows.y) ** 2)}


if __name__ == "__main__":
    run(audit, overall, isotonic, intervals, temperature, sets, multicalibration)
