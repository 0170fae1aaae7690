"""A real local Spark gives the embedded engine's answers, notes and errors.

These share one file, and so one session, because starting Java costs more than any of them.
"""

import json
import os
import shutil
import subprocess
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demur
from demur.tables.spark.session import spark_session
from tests.helpers import assert_close, assert_same_audit, calibrated, leaves
from tests.policy import databases

# Java's optimising compiler would spend longer on these small jobs than they take to run.
QUICK_JAVA = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
SIZE = 600


def _rows():
    random, rows = np.random.default_rng(0), pd.DataFrame(calibrated(SIZE))
    classes = np.array(["cat", "dog", "ox"])
    probs = random.dirichlet([1, 1, 1], SIZE)
    rows = rows.assign(
        g=random.choice(["01", "1", "NA", " Zoë", "zoë", "a,b", "", None], SIZE),
        w=random.choice([0, 0.5, 1, 3, np.nan], SIZE),
        id=np.arange(SIZE),
        word=np.where(rows.y, "fraud", "ok"),
        animal=random.choice(classes, SIZE),
        guess=classes[probs.argmax(axis=1)],
        top=probs.max(axis=1),
        **{f"p.{name}": column for name, column in zip(classes, probs.T, strict=True)},
    )
    rows.loc[::50, "p"] = np.nan
    # In this order, the first part has one label only and the last has the other.
    return rows.sort_values(["y", "guess"], ignore_index=True)


ROWS = _rows()


@pytest.fixture(scope="module")
def java():
    pytest.importorskip("pyspark", reason="needs the spark extra")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("needs Java on the PATH, or in JAVA_HOME")
    with mock.patch.dict(os.environ, QUICK_JAVA):
        yield


@pytest.fixture(scope="module")
def spark(java):
    with spark_session("local[1]", {"spark.sql.execution.arrow.maxRecordsPerBatch": "70"}) as made:
        yield made


@pytest.fixture
def frame_of(spark, tmp_path_factory):
    """Each table becomes one partition, in order."""

    def frame(*parts):
        folder = tmp_path_factory.mktemp("parts")
        tables = [pa.table(part) if isinstance(part, dict) else as_arrow(part) for part in parts]
        whole = pa.concat_tables(tables, promote_options="default")
        made, start = None, 0
        for number, table in enumerate(tables):
            pq.write_table(whole.slice(start, len(table)), folder / f"{number}.parquet")
            read = spark.read.parquet(str(folder / f"{number}.parquet"))
            made, start = read if made is None else made.union(read), start + len(table)
        return made

    return frame


def as_arrow(rows):
    return pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()


@pytest.fixture
def frame(frame_of):
    return frame_of(ROWS[:100], ROWS[:0], ROWS[100:550], ROWS[550:])


def with_warnings(call, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", ResourceWarning)
        # pyspark 3.5 itself uses distutils.
        warnings.filterwarnings("ignore", ".*distutils", DeprecationWarning)
        warnings.simplefilter("always", demur.DemurWarning)
        result = call(*arguments, **keywords)
    return result, [str(warning.message) for warning in caught]


def assert_as_embedded(on_spark, embedded, engine=None, **options):
    ours, our_warnings = with_warnings(demur.audit, on_spark, engine=engine, **options)
    theirs, their_warnings = with_warnings(demur.audit, embedded, **options)
    assert_same_audit(ours, theirs)
    assert (ours.notes, ours.columns, our_warnings) == (
        theirs.notes,
        theirs.columns,
        their_warnings,
    )
    return ours


def refusal(call, *arguments, **keywords):
    with pytest.raises(demur.DemurError) as caught:
        call(*arguments, **keywords)
    return str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "g", "weight": "w", "reject_cost": 0.2},
        {"label": "word", "positive": "fraud", "where": ["guess=ox", "guess=yak"], "hiring": True}
        | {"by": "g"},
        {"label": "animal", "probs": "p.*", "by": "y"},
        {"label": "animal", "prediction": "guess", "confidence": "top"},
        {"label": "animal", "prediction": "guess"},
        {"label": "animal", "prediction": "guess", "positive": "ox"},
    ],
    ids=["weights", "words", "classes", "top label", "decisions", "one decision"],
)
def test_a_frame_gives_the_embedded_audit(frame, options):
    assert (ROWS.y[:100].nunique(), ROWS.guess[:100].nunique(), ROWS.y[550:].nunique()) == (1, 1, 1)
    assert_as_embedded(frame, ROWS, **options)


def test_labels_clusters_and_periods_span_the_partitions(frame_of):
    rows = ROWS[["id", "p", "top"]].assign(
        site=ROWS.id % 30, date=(ROWS.id % 3 + 1).map("05/0{}/2024".format)
    )
    frame = frame_of(rows[:100], rows[100:])
    labels = demur.sample(rows.dropna(), score="p", id="id", size=150).to_arrow().to_pandas()
    labels["human"] = ROWS.y[labels.id.map(dict(zip(ROWS.id, ROWS.index, strict=True)))].to_numpy()
    options = {"score": "p", "label": "human", "id": "id", "labels": labels}
    found = assert_as_embedded(frame, rows, **options, cluster="site", proxy="top", where="site<25")
    assert found.rows.labelled == (labels.site < 25).sum()
    dates = {"time": "date", "date_format": "DD/MM/YYYY"}
    found = assert_as_embedded(frame, rows, **dates, segment="site", bands="site=10")
    assert list(found.periods) == ["2024-01", "2024-02", "2024-03"]
    assert "is on 2 rows" in refusal(demur.audit, frame_of(rows, rows), **options)


def test_odd_and_repeated_column_names(frame_of):
    names = ["the `label`", "model.v2 score", "a.b`c", "twice", "twice"]
    rows = ROWS[["y", "p", "g", "w", "id"]]
    options = {"label": names[0], "score": "Model.V2_score", "by": names[2]}
    frame = frame_of(rows).toDF(*names)
    assert_as_embedded(frame, as_arrow(rows).rename_columns(names), **options)
    added = demur.fit(frame, **options, calibrator="platt").apply(frame)
    assert (added.columns, added.count()) == ([*names, "demur_probability", "demur_decision"], SIZE)


def test_many_partitions_merge_in_a_tree_onto_the_grid(spark):
    size = 1_100_000
    frame = spark.range(0, size, 1, 9).selectExpr(
        f"(id + 0.5D) / {size} as p", "id * 7919 % 1000 < id / 1100 as y", "id % 2 as g"
    )
    number = np.arange(size)
    rows = {"p": (number + 0.5) / size, "y": number * 7919 % 1000 < number / 1100, "g": number % 2}
    spark.sparkContext.setJobGroup("tree", "")
    ours = demur.tally(frame, by="g")
    tracker = spark.sparkContext.statusTracker()
    (job,) = tracker.getJobIdsForGroup("tree")
    tasks = [tracker.getStageInfo(stage).numTasks for stage in tracker.getJobInfo(job).stageIds]
    assert (sorted(tasks), ours.on_grid) == ([3, 9], True)
    assert_same_audit(demur.audit(ours), demur.audit(rows, by="g"))


@pytest.mark.parametrize(
    ("parts", "options", "place"),
    [
        ([{"p": [0.2]}, {"p": [0.3, 1.7]}, {"p": [-4.0]}], {}, "partition 1, row 2"),
        ([{"p": [0.2]}, {"p": [None, 0.3]}], {"strict": True}, "partition 1, row 1"),
        ([{"y": ["ok", "bad"]}, {"y": ["bad", "odd"]}], {"positive": "bad"}, "partition 1"),
        ([{"y": ["Y"]}, {"y": ["F"]}], {}, "partition 1"),
    ],
    ids=["the first of two", "strict", "a third label", "no pair"],
)
def test_bad_input_gets_the_embedded_error(frame_of, parts, options, place):
    parts = [pd.DataFrame({"y": 1, "p": 0.5} | part) for part in parts]
    expected = refusal(demur.audit, pd.concat(parts, ignore_index=True), **options)
    found = refusal(demur.audit, frame_of(*parts), **options)
    assert found == f"In the data, {place}, column {expected.partition(', column ')[2]}"


def test_what_only_the_whole_shows_is_refused(frame_of):
    groups = [pd.DataFrame({"p": 0.5, "g": range(start, start + 1500)}) for start in (0, 1500)]
    assert refusal(demur.tally, frame_of(*groups), by="g") == refusal(
        demur.tally, pd.concat(groups), by="g"
    )
    lists = frame_of({"q": [[0.5, 0.5]]}, {"q": [[0.2, 0.3, 0.5]]})
    assert "partition 1: the classes differ" in refusal(demur.tally, lists, probs="q")
    for rows in (ROWS[:0], ROWS[ROWS.p.isna()]):
        assert refusal(demur.tally, frame_of(rows)) == refusal(demur.tally, rows)


def test_a_refusal_arrives_from_a_partition_that_is_left_unfinished(spark):
    frame = spark.range(0, 300_000, 1, 1).selectExpr("id as p")
    assert "partition 0, row 3, column 'p': '2' is not" in refusal(demur.audit, frame)


def test_misuse_of_a_frame_is_refused(spark, frame, write):
    assert "frame.sample" in refusal(demur.audit, frame, feature="g")
    assert "random sample" in refusal(demur.fit, frame, coverage=0.9, sets="aps")
    assert "several classes" in refusal(demur.fit, frame, label="animal", probs="p.*")
    assert "toPandas" in refusal(demur.audit, frame, engine="embedded")
    assert "foreachBatch" in refusal(demur.audit, spark.readStream.format("rate").load())
    path = write("y,p\n1,0.5\n")
    assert "already running" in refusal(demur.audit, path, engine="spark", master="local[3]")


def test_spark_ml_vectors_are_read_and_kept(frame_of):
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql.functions import col, when

    rows = ROWS[["word"]].assign(q=[None if np.isnan(p) else [1 - p, p] for p in ROWS.p])
    vector = when(col("q").isNotNull(), array_to_vector("q"))
    frame = frame_of(rows[:100], rows[100:]).withColumn("q", vector)
    options = {"label": "word", "probs": "q", "classes": ["ok", "fraud"], "positive": "fraud"}
    policy = demur.fit(frame, **options, calibrator="beta")
    expected = demur.fit(rows, **options, calibrator="beta")
    assert_close(leaves(policy.to_dict()), leaves(expected.to_dict()), 1e-9)
    found = policy.apply(frame).collect()
    assert [row.q and list(row.q) for row in found] == rows.q.tolist()
    assert [row.demur_decision for row in found] == expected.apply(rows).decision.tolist()


def test_a_fit_on_a_frame_is_the_fit_on_its_rows(frame):
    options = {"label": "word", "positive": "fraud", "by": "g", "reject_cost": 0.2}
    assert demur.fit(frame, **options).to_dict() == demur.fit(ROWS, **options).to_dict()
    goal = {"label": "y", "score": "p", "min_recall": 0.8, "per": "g"}
    assert demur.fit(frame, **goal).to_dict() == demur.fit(ROWS, **goal).to_dict()


@pytest.mark.parametrize(
    "options",
    [
        {"by": "g", "reject_cost": 0.3},
        {"label": "animal", "probs": "p.*", "coverage": 0.7, "sets": "aps", "id": "id"},
    ],
    ids=["abstaining", "sets drawn by id"],
)
def test_apply_adds_the_embedded_columns(frame, options, tmp_path):
    policy, out = demur.fit(ROWS, **options), tmp_path / "embedded.parquet"
    _, expected = with_warnings(policy.apply, as_arrow(ROWS), where="guess!=dog", out=out)
    found, warned = with_warnings(policy.apply, frame, where="guess!=dog")
    assert [row.asDict() for row in found.collect()] == pq.read_table(out).to_pylist()
    assert warned == expected


def test_apply_refuses_bad_rows_at_once(frame_of):
    policy = demur.fit(ROWS, by="g", coverage=0.8, per="g")
    rows = ROWS[:3].assign(g="new")
    assert refusal(policy.apply, frame_of(ROWS[:5], rows)) == refusal(policy.apply, rows)


def test_without_an_id_partitions_never_share_their_draws(spark):
    policy = demur.fit(ROWS, calibrator="none", coverage=0.7, sets="aps")
    same_rows = spark.range(0, 400, 1, 2).selectExpr("0.9D as p")
    found = policy.apply(same_rows)
    # After a coalesce, one task runs both partitions.
    apart, together = ([row.demur_set for row in f.collect()] for f in (found, found.coalesce(1)))
    assert apart == together
    assert apart[:200] != apart[200:]


@pytest.fixture
def small_tasks():
    with mock.patch("demur.tables.spark.parts.TASK_BYTES", 30_000):
        yield


def test_files_are_read_by_the_one_reader(spark, write, tmp_path, small_tasks):
    rows = ROWS[["y", "p", "g"]]
    messy = rows[:200].to_csv(sep=";", decimal=",", index=False)
    write(f"Export;;\n\n{messy}".encode("cp1252"), "rows/a.csv")
    write(rows[200:300][["g", "p", "y"]].to_csv(index=False), "rows/b.csv")
    pq.write_table(as_arrow(ROWS[300:]), tmp_path / "rows/c.parquet", row_group_size=40)
    assert (tmp_path / "rows/c.parquet").stat().st_size > 30_000
    found = assert_as_embedded(tmp_path / "rows", tmp_path / "rows", "spark", by="g")
    assert (found.rows.read, "Windows-1252" in " ".join(found.notes)) == (SIZE, True)


def test_a_bad_file_gets_the_embedded_error(spark, write, tmp_path, small_tasks):
    late = tmp_path / "late.parquet"
    rows = ROWS.assign(p=ROWS.p.where(ROWS.index != 590, 7))
    pq.write_table(as_arrow(rows), late, row_group_size=100)
    ragged = [write("y,p\n1,0.5\n", "fine.csv"), write("y,p\n1,0.5\n0,0.2,x\n", "ragged.csv")]
    for paths, place in ((late, "row 591"), (ragged, "line 3")):
        found = refusal(demur.audit, paths, engine="spark")
        assert (found, place in found) == (refusal(demur.audit, paths), True)


def test_dates_and_labelled_shares_are_judged_over_all_files(spark, write, small_tasks):
    few = write("y,p,day\n" + "1,0.7,10.01.2024\n" + ",0.2,11.01.2024\n" * 99, "few.csv")
    many = write("y,p,day\n" + "1,0.7,25.01.2024\n0,0.2,25.01.2024\n" * 50, "many.csv")
    assert_as_embedded([few, many], [few, many], "spark", time="day", where=["p>0", "p<0.5"])
    with pytest.raises(demur.DemurError, match="is ambiguous"):
        demur.audit(few, engine="spark", time="day")
    with pytest.raises(demur.DemurError, match="no one chance"):
        demur.audit([few, many], engine="spark", chance="uniform")


def test_parquet_at_an_address_keeps_its_folder_names(spark, write, tmp_path):
    folder, out = tmp_path / "rows", tmp_path / "out.parquet"
    for name, rows in (("01", ROWS[:300]), ("1", ROWS[300:])):
        (folder / f"region={name}").mkdir(parents=True)
        pq.write_table(as_arrow(rows), folder / f"region={name}/part.parquet")
    found = assert_as_embedded(folder.as_uri(), folder, "spark", by="region")
    assert set(found.groups["region"]) == {"01", "1"}
    assert spark.conf.get("spark.sql.sources.partitionColumnTypeInference.enabled") == "true"
    written = demur.fit(ROWS).apply(folder.as_uri(), engine="spark", out=out)
    assert (written.rows, pq.read_table(out).num_rows) == (found.rows, SIZE)
    message = refusal(demur.audit, write("y,p\n1,0.5\n", "text").as_uri(), engine="spark")
    assert ("not a Parquet file" in message, "\n" in message) == (True, False)


def test_the_commands_write_a_tally_and_a_folder_of_parts(spark, cli, write, tmp_path, small_tasks):
    rows = ROWS[["id", "y", "p", "g"]].assign(note="=1+1")
    write(rows[:300].to_csv(index=False), "rows/a.csv")
    write(rows[:0].to_csv(index=False), "rows/b.csv")
    write(rows[300:].iloc[:, ::-1].to_csv(index=False), "rows/c.csv")
    folder, sums, policy = tmp_path / "rows", tmp_path / "a.tally", tmp_path / "policy.json"
    assert cli("tally", folder, "--engine", "spark", "--out", sums).status == 0
    assert cli("fit", sums, "--reject-cost", "0.3", "--out", policy).status == 0
    ours, theirs = (
        cli(
            "apply",
            policy,
            folder,
            "--out",
            tmp_path / f"{name}.csv",
            "--json",
            "-",
            "--engine",
            name,
        )
        for name in ("spark", "embedded")
    )
    assert (ours, ours.status) == (theirs, 0)
    parts = [part.read_text().splitlines() for part in sorted((tmp_path / "spark.csv").iterdir())]
    assert parts[0] + parts[1][1:] == (tmp_path / "embedded.csv").read_text().splitlines()

    write("id,y,p,g,note\n1,1,7,a,\n", "rows/d.csv")
    before = set(tmp_path.iterdir())
    failed = cli("apply", policy, folder, "--engine", "spark", "--out", tmp_path / "failed.csv")
    assert (failed.status, "d.csv, line 2" in failed.err) == (2, True)
    assert set(tmp_path.iterdir()) == before


def test_with_no_session_a_quiet_one_starts_and_ends(java, write):
    path = write(ROWS[["y", "p"]].dropna().to_csv(index=False))
    code = (
        "import os, sys; from demur.cli.main import run; status = run(sys.argv[1:])\n"
        "try: os.waitpid(-1, os.WNOHANG)\n"
        "except ChildProcessError: sys.exit(status)\n"
        "sys.exit('Java is still running')"
    )
    arguments = ["audit", path, "--label", "y", "--score", "p", "--engine", "spark", "--json", "-"]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["overall"]["count"] == ROWS.p.count()


def test_work_for_one_machine_does_not_pull_a_frame_to_the_driver(spark):
    with pytest.raises(demur.DemurError, match="would pull every row"):
        demur.replay(spark.range(1).selectExpr("id AS y", "0.5 AS p"), label="y", score="p")


def test_labels_outside_the_classes_are_counted_over_all_parts(frame_of):
    def part(*labels):
        return {"y": list(labels), "p_1": [0.7] * len(labels), "p_2": [0.3] * len(labels)}

    # Two parts are alike, and each would be refused if it were the whole table.
    on_spark = frame_of(part(-1, -1), part(-1, -1), part(1, 2, 1, 2, 1))
    assert_as_embedded(on_spark, part(-1, -1, -1, -1, 1, 2, 1, 2, 1), label="y", probs="p_*")
    with pytest.raises(demur.DemurError, match="shifted by one"):
        demur.tally(frame_of(part(0, 0), part(1, 1)), label="y", probs="p_*")


# Spark takes seconds to plan each expression, so these few stand for all.
@pytest.mark.parametrize("case", ["platt", "beta", "isotonic", "both", "top label"])
def test_a_policys_sql_agrees_with_apply(spark, case):
    def run(expression, rows):
        frame = spark.createDataFrame(pa.table(rows))
        return [value for (value,) in frame.selectExpr(expression).collect()]

    databases.assert_sql_agrees(case, "spark", run)
