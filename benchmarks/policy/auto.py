"""What `--calibrator auto` costs a guaranteed goal, and what `--base-rate` repairs, on public data.

python -m benchmarks.policy.auto DATA_FOLDER
"""

import argparse
import warnings
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import demur
from benchmarks.checkpoints import print_table, resumed
from benchmarks.given import Array
from benchmarks.policy.quick import fit_without_report
from benchmarks.policy.real import SCORES, halves

MAX_ERROR, DRAWS = 0.03, 50


def banking(folder: Path) -> tuple[Array, Array]:
    """The test rows' logits and labels, from a TF-IDF logistic regression.

    Its temperature is set on a tenth of the training rows, so that auto has little to repair.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    rows = pd.read_parquet(folder / "text" / "banking77.parquet").sample(frac=1, random_state=0)
    rows["y"] = rows.intent.astype("category").cat.codes
    train, test = rows[rows.split == "train"], rows[rows.split == "test"]
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=3, sublinear_tf=True)
    model = LogisticRegression(C=20, max_iter=200)
    model.fit(words.fit_transform(train.text[1000:]), train.y[1000:])
    held, logits = (model.decision_function(words.transform(r.text)) for r in (train[:1000], test))
    scaled = demur.fit(logits=held, label=train.y[:1000].to_numpy(), calibrator="temperature")
    return logits / scaled.calibrator.temperature, test.y.to_numpy()


def answer_rates(folder: Path) -> dict[str, list[list[float]]]:
    """For each number of fitting rows and each draw of them: whether auto chose none; then the
    share of the other rows answered under auto, under none, and by none on half the rows."""
    logits, label = banking(folder)
    probs, found = softmax(logits, axis=1), {}
    for size in (1000, 1540, 2400):
        for seed in range(DRAWS):
            own, new = np.split(np.random.default_rng(seed).permutation(len(label)), [size])
            rates, chosen = [], None
            for rows, calibrator in ((own, "auto"), (own, "none"), (own[: size // 2], "none")):
                try:
                    given = {"probs": probs[rows], "label": label[rows], "calibrator": calibrator}
                    policy = demur.fit(**given, max_error=MAX_ERROR, seed=seed)
                    rates.append(1 - policy.apply(probs=probs[new]).abstain.mean())
                except demur.DemurError:
                    policy = demur.fit(**given, seed=seed)
                    rates.append(0.0)
                chosen = chosen or policy.calibrator.kind
            found.setdefault(f"{size:,}", []).append([chosen == "none", *rates])
    return found


def auto_runs(rows: int, stretch: float, ceiling: float = 0.1):
    """Whether each fit under auto breaks the ceiling, where the logits are so many times too large.

    At a stretch that the pilot only sometimes notices, its choice has the most room to mislead.
    """
    logits = np.random.default_rng(0).normal(0, 2.5, 20_000)
    truth = expit(logits)
    for seed in count(1):
        random = np.random.default_rng(seed)
        own = random.choice(logits, rows)
        given = {"logit": stretch * own, "label": random.random(rows) < expit(own)}
        try:
            policy = fit_without_report(**given, max_error=ceiling, seed=seed)
        except demur.DemurError:
            yield False
            continue
        decided = policy.apply(logit=stretch * logits)
        wrong = np.where(decided.decision == True, 1 - truth, truth)  # noqa: E712
        yield bool(wrong[~decided.abstain].mean() > ceiling)


def undersampled(path: Path, score: str, seed: int = 0) -> list[float]:
    """The test rows' default rate, and their mean probability without and with --base-rate.

    The base rate given is the fitting half's own, before it is undersampled to half defaults.
    """
    fitting, test = halves(path)
    events = fitting[fitting.label == 1]
    even = pd.concat([events, fitting[fitting.label == 0].sample(len(events), random_state=seed)])
    fit = partial(demur.fit, even, label="label", score=score)
    policies = fit(), fit(base_rate=fitting.label.mean())
    return [test.label.mean(), *(policy.apply(test).probability.mean() for policy in policies)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder, table = parser.parse_args().data, []
    warnings.simplefilter("ignore")
    for size, found in resumed("auto/banking", partial(answer_rates, folder)).items():
        draws = np.array(found)
        shares = (f"{100 * share:.1f}%" for share in draws[draws[:, 0] == 1, 1:].mean(axis=0))
        table.append([size, f"{draws[:, 0].sum():.0f}", *shares])
    print_table(["Rows", "Draws with none", "auto", "none", "none, on half the rows"], table)
    taiwan = folder / "tables" / "taiwan_credit_predictions.parquet"
    table = [[s, *(f"{value:.4f}" for value in undersampled(taiwan, s))] for s in SCORES]
    print_table(["Score", "Default rate", "Mean without", "With --base-rate"], table)

    def broken(stretch: float) -> float:
        return float(np.mean(list(islice(auto_runs(1000, stretch), 400))))

    stretches = (1, 1.5)
    found = [resumed(f"auto/broken {each}", partial(broken, each)) for each in stretches]
    print_table([f"Broken, logits × {each}" for each in stretches], [[f"{f:.1%}" for f in found]])


if __name__ == "__main__":
    main()
