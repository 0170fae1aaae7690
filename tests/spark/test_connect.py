"""Spark Connect, against a server on loopback. A process can hold only one kind of session."""

import os
import shutil
import subprocess
import sys

import pytest

JOB = """
import sys
import numpy as np, pandas as pd, demur
from pyspark.sql import SparkSession

own = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.ui.enabled": "false"}
spark = SparkSession.builder.remote("local[1]").config(map=own).getOrCreate()
random = np.random.default_rng(0)
p = random.random(600).round(3)
rows = pd.DataFrame({"y": 1 * (random.random(600) < p), "p": p, "g": ["a", "b"] * 300})
frame = spark.createDataFrame(rows).repartition(3)
assert "connect" in type(frame).__module__
nested = frame.selectExpr("y", "g", "struct(p) AS out", "y = 1 AS demur_trained")
ours, theirs = demur.audit(rows, by="g"), demur.audit(nested, score="out.p", by="g")
assert np.isclose(ours.groups["g"]["a"].auc.value, theirs.groups["g"]["a"].auc.value)
assert theirs.doubts[0].about == "trained"
rows.to_parquet("rows.parquet")
assert demur.tally(f"file://{sys.argv[1]}/rows.parquet", engine="spark").rows.used == 600
policy = demur.fit(rows, calibrator="platt")
found = policy.apply(nested, score="out.p").toPandas()
assert np.allclose(np.sort(found.demur_probability), np.sort(policy.apply(rows).probability))
try:
    demur.audit(frame.selectExpr("y", "p + 1 AS p"))
except demur.DemurError as error:
    print(error)
spark.stop()
"""


def test_audit_tally_and_apply_run_over_connect(tmp_path):
    pytest.importorskip("pyspark", reason="needs the spark extra")
    pytest.importorskip("grpc", reason="needs pyspark[connect]")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        pytest.skip("needs Java")
    # SPARK_TESTING has the server take a free port.
    own = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "no_proxy": "*"}
    done = subprocess.run(
        [sys.executable, "-c", JOB, tmp_path],
        cwd=tmp_path,
        env=os.environ | own | {"SPARK_TESTING": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "is not a probability" in done.stdout
