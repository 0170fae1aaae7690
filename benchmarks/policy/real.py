"""Policies on the Adult and Taiwan credit predictions, fitted on one half and judged on the other.

python -m benchmarks.policy.real DATA_FOLDER

The multicalibration table needs mcgrad:
pip install --no-deps mcgrad && pip install lightgbm plotly psutil torch
"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import demur
from benchmarks.checkpoints import print_table
from benchmarks.policy.peers import Array, fairlearn_chances, sklearn_calibrated

TABLES = ("adult", "taiwan_credit")
SCORES = ("p_logistic", "p_boosting", "p_forest", "p_naive_bayes")
GROUPS = ["sex", "race", "age_band"]
FAIR = ("demographic-parity", "equal-opportunity", "equalized-odds")


def halves(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = pd.read_parquet(path)
    rows["age_band"] = pd.cut(
        rows.age, [0, 29, 39, 49, 200], labels=["<30", "30s", "40s", "50+"]
    ).astype(str)
    return rows[rows.split == "calibration"], rows[rows.split == "test"]


def log_loss(probability: Array, label: Array) -> float:
    """Clipped as scikit-learn's is, so that a peer's certain errors stay finite."""
    given = np.clip(np.where(label == 1, probability, 1 - probability), 2.0**-52, 1)
    return float(-np.log(given).mean())


def auto_against_sklearn(path: Path, score: str) -> tuple[str, float, dict[str, float]]:
    """Auto's choice and its test log loss, and each rival's."""
    fitting, test = halves(path)
    policy = demur.fit(fitting, label="label", score=score)
    label, new = test.label.to_numpy(), test[score].to_numpy()
    rivals = {"none": log_loss(new, label)}
    for method in ("sigmoid", "isotonic", "temperature"):
        results = sklearn_calibrated(
            method, fitting[score].to_numpy(), fitting.label.to_numpy(), new
        )
        rivals[method] = min(log_loss(np.nan_to_num(r, nan=new), label) for r in results)
    return policy.calibrator.kind, log_loss(policy.apply(test).probability, label), rivals


def worst_group(test: pd.DataFrame, probability: Array, ways: list[list[str]]) -> float:
    """The calibration test's statistic: the range of the running residual over its scale."""

    def statistic(rows: pd.DataFrame) -> float:
        path = (rows.label - rows.f).groupby(rows.f).sum().cumsum()
        return float(np.ptp([0, *path]) / np.sqrt((rows.f * (1 - rows.f)).sum() + 1e-300))

    rows = test.assign(f=probability)
    return max(statistic(group) for way in ways for _, group in rows.groupby(way))


def multicalibrated(path: Path, score: str, seed: int) -> Array:
    fitting, test = halves(path)
    policy = demur.fit(
        fitting, label="label", score=score, by=GROUPS, calibrator="multicalibration", seed=seed
    )
    return policy.apply(test).probability


def multicalibration_row(path: Path, score: str) -> list[str]:
    from mcgrad.methods import MCGrad

    logging.disable(logging.WARNING)
    fitting, test = halves(path)
    plain = demur.fit(fitting, label="label", score=score, calibrator="isotonic")

    def mcgrad(prepare: Callable[[pd.DataFrame], Array]) -> Array:
        old, new = (
            rows.assign(p=np.clip(prepare(rows), 1e-3, 1 - 1e-3)) for rows in (fitting, test)
        )
        peer = MCGrad().fit(old, "p", "label", categorical_feature_column_names=GROUPS)
        return peer.predict(new, "p", categorical_feature_column_names=GROUPS)

    # mcgrad does badly from certain scores, so it gets them clipped, and also from isotonic's.
    results = [
        [multicalibrated(path, score, seed) for seed in range(5)],
        [plain.apply(test).probability],
        [mcgrad(lambda rows: rows[score].to_numpy())],
        [mcgrad(lambda rows: plain.apply(rows).probability)],
    ]
    row = [score]
    for runs in results:
        worst = [worst_group(test, run, [[column] for column in GROUPS]) for run in runs]
        loss = np.mean([log_loss(run, test.label.to_numpy()) for run in runs])
        spread = f" ({min(worst):.2f} to {max(worst):.2f})" * (len(runs) > 1)
        row.append(f"{worst[0]:.2f}{spread}; {loss:.4f}")
    return row


def fair_against_fairlearn(path: Path, fair: str, by: str) -> list[float]:
    """Accuracy on the fitting rows, ours then fairlearn's; then the same on the test rows."""
    fitting, test = halves(path)
    policy = demur.fit(
        fitting, label="label", score="p_boosting", by=by, calibrator="none", fair=fair
    )
    peer = fairlearn_chances(
        fair, fitting.p_boosting.to_numpy(), fitting.label.to_numpy(), fitting[by]
    )
    found = []
    for rows in (fitting, test):
        score, ours = rows.p_boosting.to_numpy(), np.zeros(len(rows))
        for mixture in policy.rule.mixtures:
            ours = np.where(rows[by] == mixture.group[0], mixture.chance(score), ours)
        found += [
            1 - np.abs(chance - rows.label).mean() for chance in (ours, peer(score, rows[by]))
        ]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    paths = {
        name: parser.parse_args().data / "tables" / f"{name}_predictions.parquet" for name in TABLES
    }
    table = []
    for name, path in paths.items():
        for score in SCORES:
            kind, ours, rivals = auto_against_sklearn(path, score)
            best = min(rivals, key=rivals.__getitem__)
            table.append([name, score, kind, f"{ours:.4f}", best, f"{ours - rivals[best]:+.4f}"])
    print_table(["Data", "Score", "Auto chose", "Log loss", "Best rival", "Difference"], table)
    table = [
        [
            fair,
            by,
            *(f"{100 * value:.2f}%" for value in fair_against_fairlearn(paths["adult"], fair, by)),
        ]
        for fair in FAIR
        for by in ("sex", "race")
    ]
    print_table(["Constraint", "By", "Fitting rows", "fairlearn", "Test rows", "fairlearn"], table)
    table = [multicalibration_row(paths["adult"], score) for score in ("p_naive_bayes", "p_forest")]
    print_table(["Score", "Multicalibration", "Isotonic", "mcgrad", "Isotonic, then mcgrad"], table)


if __name__ == "__main__":
    main()
