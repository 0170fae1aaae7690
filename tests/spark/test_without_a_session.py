"""What is said before Spark starts, or without it."""

import subprocess
import sys

import pytest

import demur
from demur.tables.files import File
from demur.tables.spark.parts import Piece

CSV = "y,p,g\n1,0.9,a\n0,0.2,b\n"


def test_an_audit_of_a_file_does_not_import_pyspark(write):
    code = "import sys, demur; demur.audit(sys.argv[1]); sys.exit('pyspark' in sys.modules)"
    assert subprocess.call([sys.executable, "-W", "ignore", "-c", code, write(CSV)]) == 0


def test_a_missing_extra_is_named(cli, write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    ran = cli("audit", write(CSV), "--engine", "spark")
    assert (ran.status, "Install demur[spark]" in ran.err) == (2, True)


def test_missing_java_is_named(cli, write, monkeypatch, tmp_path):
    pyspark = pytest.importorskip("pyspark")
    monkeypatch.setattr(pyspark.SparkContext, "_active_spark_context", None)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    ran = cli("audit", write(CSV), "--engine", "spark")
    assert (ran.status, "Spark needs Java" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "flink"}, "takes embedded or spark"),
        ({"engine": None, "master": "local"}, "--master is for paths read with --engine spark"),
        ({"feature": "g"}, "needs the rows on one machine"),
        ({"baseline": "p"}, "needs the rows on one machine"),
        ({"score": "q"}, "'q' is not a column"),
        ({"score": [0.1, 0.2]}, "not an array"),
        ({"data": "-"}, "standard input"),
        ({"data": {"y": [1], "p": [0.5]}}, "takes paths or a Spark DataFrame"),
        ({"data": "file:///rows.csv.gz"}, "Only Parquet is read from an address"),
        ({"data": ["file:///rows"] * 2}, "given twice"),
    ],
)
def test_misuse_is_refused_before_spark_starts(write, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(**{"data": write(CSV), "engine": "spark"} | options)


@pytest.mark.parametrize(
    ("out", "message"),
    [(None, "need --out"), ("-", "cannot print"), (".", "nothing is replaced")],
)
def test_results_need_a_new_folder(write, out, message):
    policy = demur.fit(write(CSV), calibrator="none")
    with pytest.raises(demur.DemurError, match=message):
        policy.apply(write(CSV), engine="spark", out=out)


def test_a_file_that_an_executor_cannot_see_is_explained(tmp_path):
    with pytest.raises(demur.DemurError, match="Every executor must see it"):
        Piece(File(tmp_path / "rows.csv", "rows.csv")).opened(None, None)
