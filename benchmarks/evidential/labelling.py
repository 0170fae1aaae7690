"""Whether `--top` chooses better labels than chance, and what `train` makes of few labels.

python -m benchmarks.evidential.labelling DATA_FOLDER

Each run starts from two labels a class and a pool of 5,000 texts. Twice, as many again are chosen.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import demur
from benchmarks.checkpoints import print_table, resumed, with_spread
from benchmarks.evidential import tasks
from benchmarks.evidential.comparison import command_line
from benchmarks.images import Array

FIRST_IN_CLASS, POOL_ROWS, ROUNDS = 2, 5000, 2
STRATEGIES = ("Random, logistic regression", "Random", "--top")


def top_rows(head: Any, features: Array, count: int) -> Array:
    with TemporaryDirectory() as folder:
        out = Path(folder, "top.parquet")
        head.explain({"row": np.arange(len(features))}, feature=features, top=count, out=out)
        return pd.read_parquet(out, columns=["row"]).row.to_numpy()


def curve(task: tasks.Task, seed: int, strategy: str, *, tiny: bool) -> list[list[float]]:
    """The number of labels and the accuracy, at the start and after each round."""
    random = np.random.default_rng(seed)
    pool = task.train[random.permutation(len(task.train))[:POOL_ROWS]]
    labelled = np.flatnonzero(tasks.place_in_class(pool.label) < FIRST_IN_CLASS)
    count, points, brief = len(labelled), [], {"epochs": 1, "hidden": 8} if tiny else {}
    for rounds_left in range(ROUNDS, -1, -1):
        rows, rest = pool[labelled], np.setdiff1d(np.arange(len(pool)), labelled)
        if strategy == STRATEGIES[0]:
            model = GridSearchCV(LogisticRegression(), {"C": [1, 10, 100, 1000]}, cv=2)
            answers = model.fit(rows.inputs, rows.label).predict(task.ordinary.inputs)
        else:
            model = demur.train(feature=rows.inputs, label=rows.label, seed=seed, **brief)
            answers = model.explain(feature=task.ordinary.inputs).decision
        points.append([len(labelled), 100 * float(np.mean(answers == task.ordinary.label))])
        if rounds_left and strategy == "--top":
            labelled = np.append(labelled, rest[top_rows(model, pool.inputs[rest], count)])
        elif rounds_left:
            labelled = np.append(labelled, random.choice(rest, count, replace=False))
    return points


def main(arguments: Sequence[str] | None = None) -> None:
    given = command_line(__doc__).parse_args(arguments)
    name = f"modex/labelling{'-tiny' * given.tiny}{'-development' * given.development}"
    for task in tasks.intents(given.data, development=given.development, tiny=given.tiny):
        rows = []
        for strategy in STRATEGIES:
            place, run = f"{name}/{task.name}/{strategy}", partial(curve, task, tiny=given.tiny)
            with warnings.catch_warnings(action="ignore"):
                runs = np.array(
                    [resumed(f"{place},{s}", partial(run, s, strategy)) for s in range(given.seeds)]
                )
            rows.append([strategy, *(with_spread(at.tolist()) for at in runs[..., 1].T)])
        print_table([task.name, *(f"{count:,.0f} labels" for count in runs[0, :, 0])], rows)


if __name__ == "__main__":
    main()
