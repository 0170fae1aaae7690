"""Databases to run SQL in, policies that between them use every piece of it, and awkward rows."""

import sqlite3
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

import demur

GROUPS = ["o'neil", 'say "b"', "back\\slash", "Łódź", "50%_; --"]
# Each needs other quotes in some database.
SCORE, LOGIT, GROUP = 'p "x"', "z`s]", "my group"
LOGITS = [-1e308, -1e200, -800, -745, -700, -40, -1e-320, 0, 1e-300, 37, 710, 800, 1e308, None]
SCORES = [0, 5e-324, 1e-300, 1e-17, 0.5, 1 - 2**-53, 1, None, 0.1, 1 / 6, 0.25, 0.9, 0.3, 0.7]
CASES = {
    "temperature": {"logit": LOGIT, "calibrator": "temperature", "budget": 0.2, "per": GROUP},
    "platt": {"logit": LOGIT, "calibrator": "platt", "base_rate": 1e-3, "reject_cost": 0.01},
    "beta": {"logit": LOGIT, "calibrator": "beta", "max_error": 0.3, "threshold": 0.3},
    "isotonic": {"logit": LOGIT, "calibrator": "isotonic", "min_recall": 0.8, "budget": 0.1},
    "beta of a score": {"score": SCORE, "calibrator": "beta", "min_precision": 0.8},
    "multicalibration": {
        "score": SCORE,
        "calibrator": "multicalibration",
        "by": GROUP,
        "buckets": 2,
    },
    "costs": {"score": SCORE, "calibrator": "none", "cost_fp": 1, "cost_fn": 5, "reject_cost": 0.5},
    "both": {"score": SCORE, "min_recall": 0.9, "min_precision": 0.7, "per": GROUP},
    "rating": {"rating": LOGIT, "calibrator": "platt", "min_recall": 0.9},
    "top label": {"prediction": GROUP, "confidence": SCORE, "label": "truth", "budget": 0.2},
}


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_sqlite(expression, rows):
    with closing(sqlite3.connect(":memory:")) as lite:
        lite.execute(f"CREATE TABLE t ({', '.join(map(_quoted, rows))})")
        marks = ", ".join("?" * len(rows))
        lite.executemany(f"INSERT INTO t VALUES ({marks})", zip(*rows.values(), strict=True))
        return [value for (value,) in lite.execute(f"SELECT {expression} FROM t")]


def in_duckdb(expression, rows):
    database = duckdb.connect().register("t", pa.table(rows))
    return [value for (value,) in database.execute(f"SELECT {expression} FROM t").fetchall()]


def in_postgres(connection, expression, rows):
    kinds = {"double": "float8", "int64": "int8", "string": "text"}
    columns = (f"{_quoted(field.name)} {kinds[str(field.type)]}" for field in pa.table(rows).schema)
    with connection.transaction(), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMP TABLE t ({', '.join(columns)}) ON COMMIT DROP")
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in zip(*rows.values(), strict=True):
                copy.write_row(row)
        return [value for (value,) in cursor.execute(f"SELECT {expression} FROM t ORDER BY ctid")]


def _rows(size, seed):
    random = np.random.default_rng(seed)
    truth, group = random.normal(0, 2.5, size), random.choice(GROUPS, size)
    logit, label = 0.7 * truth + 1.5 * (group == "Łódź"), random.random(size) < expit(truth)
    rows = {SCORE: expit(logit), LOGIT: logit, GROUP: group, "truth": np.where(label, group, "no")}
    return {name: column.tolist() for name, column in rows.items()} | {"y": label.tolist()}


def new_rows():
    rows = _rows(60, 1)
    extremes = [[v if v is None else float(v) for v in each] for each in (SCORES, LOGITS)]
    rows[SCORE][: len(SCORES)], rows[LOGIT][: len(LOGITS)] = extremes
    return {name: rows[name] for name in (SCORE, LOGIT, GROUP)}


@cache
def policy_of(case):
    return demur.fit(_rows(1500, 0), **{"label": "y", **CASES[case]})


def assert_sql_agrees(case, dialect, run):
    """`run` gives an expression's value on each of some rows, in that dialect's database."""
    policy, rows = policy_of(case), new_rows()
    expected = policy.apply(rows)
    probability, decision = (
        run(policy.to_sql(output, dialect=dialect), rows) for output in ("probability", "decision")
    )
    assert np.array(probability, dtype=float) == pytest.approx(
        expected.probability, abs=1e-9, nan_ok=True
    )
    names = dict(zip(expected.classes, policy.classes, strict=False)) if case != "top label" else {}
    assert decision == [names.get(each, each) for each in expected.decision]
    assert len(set(decision) - {None}) > 1
