"""The same rows mean the same in every format and frame."""

import json
import zipfile
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demur
from tests.helpers import batches_of


def to_csv(columns, path):
    pd.DataFrame(columns, dtype=object).to_csv(path, index=False)


def to_json_lines(columns, path):
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    path.write_text("\n".join(map(json.dumps, rows)))


def to_workbook(columns, path):
    book = openpyxl.Workbook()
    for row in (["Loans"], [], list(columns), *zip(*columns.values(), strict=True)):
        book.active.append(row)
    book.save(path)


def to_nullable(columns):
    # Older pandas warns as it tries a huge float as an integer.
    with np.errstate(invalid="ignore"):
        return pd.DataFrame(columns).convert_dtypes()


FILES = {
    "csv": to_csv,
    "csv.gz": to_csv,
    "jsonl": to_json_lines,
    "xlsx": to_workbook,
    "parquet": lambda columns, path: pq.write_table(pa.table(columns), path, row_group_size=2),
}
FRAMES = {
    "dict": dict,
    "numpy": lambda columns: {name: np.array(values) for name, values in columns.items()},
    "pandas": pd.DataFrame,
    "pandas categories": lambda columns: pd.DataFrame(columns).astype("category"),
    "pandas nullable": to_nullable,
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "arrow": pa.table,
    "arrow stream": lambda columns: pa.table(columns).to_reader(max_chunksize=2),
    "duckdb": lambda columns: duckdb.from_arrow(pa.table(columns)),
}


@pytest.fixture(params=[*FILES, *FRAMES])
def source(request, tmp_path):
    def make(**columns):
        if request.param in FRAMES:
            return FRAMES[request.param](columns)
        FILES[request.param](columns, tmp_path / f"rows.{request.param}")
        return tmp_path / f"rows.{request.param}"

    return make


def test_group_names_stay_as_typed(source):
    data = source(g=["01", "1", "NA", " 1.10 "], y=[1, 0, 1, 0], p=[0.9, 0.2, 0.6, 0.7])
    audit = demur.audit(data, label="Y", score="p", by="g")
    assert set(audit.groups["g"]) == {"01", "1", "NA", "1.10"}
    assert audit.overall.brier.value == pytest.approx(7 / 40)


def test_missing_cells(source):
    data = source(g=[None, "a", "a", "a"], y=[True, None, False, True], p=[0.9, 0.2, None, 0.7])
    audit = demur.audit(data, by="g")
    assert audit.rows.left_out == {"missing label": 1, "missing score": 1}
    assert list(audit.groups["g"]) == ["a", "(missing)"]


def test_spellings_of_one_group(source):
    columns = {"g": ["Zoë", "ZOË", "Zoe\u0308", "Zoë"], "y": [1, 0, 1, 0], "p": [0.5] * 4}
    with pytest.warns(demur.DemurWarning, match="--keep-case"):
        assert list(demur.audit(source(**columns), by="g").groups["g"]) == ["Zoë"]
    assert len(demur.audit(source(**columns), by="g", keep_case=True).groups["g"]) == 3


@pytest.mark.parametrize("rows", [1, 3, 100])
def test_logits_are_declared_never_guessed(source, rows):
    columns = {"z": [0.2, 0.4, -2.0, 3.0], "y": [1, 1, 0, 1]}
    with batches_of(rows):
        brier = demur.audit(source(**columns), logit="z").overall.brier
        with pytest.raises(demur.DemurError, match=r"column 'z': '-2(\.0)?' .*--logit"):
            demur.audit(source(**columns), score="z")
    assert brier.value == pytest.approx(0.0950398935, abs=1e-10)


def test_other_labels_need_their_event_named(source):
    columns = {"y": ["fraud", "ok", "OK"], "p": [0.9, 0.2, 0.1]}
    assert demur.audit(source(**columns), positive="Fraud").overall.brier.value == pytest.approx(
        0.02
    )
    with pytest.raises(demur.DemurError, match="--positive"):
        demur.audit(source(**columns))
    with pytest.raises(demur.DemurError, match="'unsure' is a third value"):
        demur.audit(source(y=["fraud", "ok", "unsure"], p=[0.5] * 3), positive="fraud")


@pytest.mark.parametrize(
    ("role", "values", "message"),
    [
        ("weight", [1.0, -1.0], "is negative"),
        ("weight", [0, 0], "No row"),
        ("count", [1.0, 1.5], "not a whole number"),
        ("weight", [1.0, 1e200], "outside the range"),
    ],
)
def test_bad_weights(source, role, values, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(source(y=[0, 1], p=[0.1, 0.9], w=values), **{role: "w"})


def test_class_probabilities(source):
    columns = {"p_a": [0.333, 0.5], "p_b": [0.333, 0.5], "p_c": [0.333, 0.0]}
    audit = demur.audit(source(**columns, y=["a", "B"]), probs="p_*")
    assert audit.overall.log_loss.value == pytest.approx(np.log(6) / 2)
    assert audit.classes["c"].auc.value is None
    with pytest.raises(demur.DemurError, match="No label is among the classes: 2 rows with 'd'"):
        demur.audit(source(**columns, y=["d", "d"]), probs="p_*")
    with pytest.raises(demur.DemurError, match=r"sum to 0\.9, not 1"):
        demur.audit(source(p_a=[0.5], p_b=[0.4], y=["a"]), probs="p_*")


def test_decisions_and_filters(source):
    data = source(d=[1, 0, 1, 1], y=[1, 1, 0, 0], s=["a", "b", "c", "a"], t=[1.0, 1.0, 1.0, 2.0])
    audit = demur.audit(data, prediction="d", where=["s=a", "s=B", "t=1"])
    assert (audit.rows.used, audit.overall.tpr.value) == (2, 0.5)


def test_a_population_reads_decimals_as_written(source):
    audit = demur.audit(source(y=[0.1, 0.2], p=[0.15, 0.15]), population=True)
    assert audit.overall.base_rate.exact == audit.overall.mean_score.exact == Fraction(3, 20)


def test_usual_names_are_taken_only_when_one_fits(source):
    with pytest.warns(demur.DemurWarning, match="Took the column 'Y_true' as --label"):
        demur.audit(source(Y_true=[1], prob=[0.5]))
    with pytest.raises(demur.DemurError, match="could be any of 'p', 'score'"):
        demur.audit(source(y=[1], p=[0.5], score=[0.5]))


@pytest.mark.parametrize("rows", [500, 20_000])
def test_an_id_is_no_group(rows):
    with pytest.raises(demur.DemurError, match="looks like an id"):
        demur.audit(score=np.full(rows, 0.5), by=np.arange(rows))


def test_float16_is_widened_before_any_sum():
    score = np.full(70_000, 0.75, dtype=np.float16)
    assert demur.audit(score=score, label=np.ones(70_000)).overall.brier.value == 1 / 16


def test_fractions_and_decimals_stay_exact():
    audit = demur.audit(score=[Fraction(1, 3), Decimal("0.5")], label=[0, 1], population=True)
    assert audit.overall.mean_score.exact == Fraction(5, 12)


def test_series_must_share_an_index():
    frame = pd.DataFrame({"y": [0, 1], "p": [0.1, 0.9], "sex": ["f", "m"]})
    assert list(demur.audit(label=frame.y, score=frame.p, by=frame.sex).groups) == ["sex"]
    for arguments in ({"label": frame.y}, {"data": frame, "label": "y"}):
        with pytest.raises(demur.DemurError, match="different pandas indexes"):
            demur.audit(**arguments, score=frame.p.sort_values(ascending=False))


def test_a_frame_takes_loose_arrays():
    audit = demur.audit(
        pl.DataFrame({"y": [0, 1], "score": [1.0, 0.0]}), score=np.array([0.0, 1.0])
    )
    assert audit.overall.brier.value == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label": [0, 1], "score": [0.5]}, "'label' has 2, 'score' has 1"),
        ({"label": [0, 1], "score": np.eye(2)}, "--probs"),
        ({"label": [0, 1], "probs": [0.5, 0.5]}, "--score"),
        ({"label": [0, 1], "probs": [[0.5, 0.5], [1.0]]}, "row 2.*1 value"),
        ({"label": [0], "probs": [[0.5, 0.5]], "classes": "abc"}, "2 columns, for 3 classes"),
        ({"label": [0, 1], "prediction": [0.2, 0.9]}, "give it as --score"),
        ({"label": [0, 1, 2], "prediction": [0, 1, 1]}, "row 3.*third value"),
        ({"score": [0.5], "logit": [0.0]}, "only one"),
        ({"rating": [3]}, "--threshold"),
        ({"rating": [3], "threshold": 1, "reject_cost": 0.1}, "needs probabilities"),
        ({"score": [0.5], "threshold": 50}, "from 0 to 1"),
        ({"score": [0.5], "tolerance": "parity=0.1"}, "no claim called 'parity'"),
        ({"score": [0.5], "confidence_level": 95}, "--confidence-level"),
        ({"score": [0.5], "bins": 0}, "--bins"),
        ({"score": [0.5], "where": "age<>3"}, "COLUMN=VALUE"),
        ({"score": 0.5}, "one value for each row"),
        ({"score": []}, "no rows"),
        ({"label": "y", "score": "p"}, "There is no data"),
        ({"data": np.zeros(3)}, "by keyword"),
    ],
)
def test_bad_calls_say_what_to_do(arguments, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(**arguments)


def test_a_partitioned_folder_and_a_glob(tmp_path):
    table = pa.table({"g": ["01", "01", "a/b"], "y": [1, 0, 1], "p": [0.9, 0.2, 0.6]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["g"])
    (tmp_path / "_SUCCESS").touch()
    for data in (tmp_path, f"{tmp_path}/*/*.parquet"):
        groups = demur.audit(data, by="g").groups["g"]
        assert {name: group.count for name, group in groups.items()} == {"01": 2, "a/b": 1}


def test_a_column_of_lists_is_a_matrix(tmp_path):
    pq.write_table(
        pa.table({"y": [1, 0, 0], "z": [[0.2, 0.8], None, [0.5, 0.5]]}), tmp_path / "a.pq"
    )
    audit = demur.audit(tmp_path / "a.pq", probs="z")
    assert (audit.rows.used, audit.overall.brier.value) == (2, pytest.approx(0.29))


def test_files_may_order_their_columns_differently(write):
    first, second = write("y,p\n1,0.9\n", "a.csv"), write("P;Y\n0,3;0\n", "b.csv")
    assert demur.audit([first, second]).overall.brier.value == pytest.approx(0.05)
    with pytest.raises(demur.DemurError, match="given twice"):
        demur.audit([first, first])


@pytest.mark.parametrize("name", ["rows.parquet", "rows.xlsx"])
def test_a_cut_off_file_is_refused(tmp_path, name):
    path = tmp_path / name
    FILES[path.suffix[1:]]({"y": [1], "p": [0.5]}, path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(demur.DemurError, match=f"{name}.*damaged"):
        demur.audit(path)


def test_a_workbook_names_its_rows_and_asks_which_sheet(tmp_path):
    book = openpyxl.Workbook()
    for name, score in (("March", 0.5), ("April", 5)):
        sheet = book.create_sheet(name)
        sheet["C3"], sheet["D3"], sheet["C4"], sheet["D4"] = "y", "p", 1, score
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(demur.DemurError, match=r"'March', 'April'.*--sheet"):
        demur.audit(tmp_path / "book.xlsx")
    assert demur.audit(tmp_path / "book.xlsx", sheet="march").overall.brier.value == 0.25
    with pytest.raises(demur.DemurError, match="row 4, column 'p'"):
        demur.audit(tmp_path / "book.xlsx", sheet="April")


def test_a_no_break_space_does_not_split_a_group():
    by = ["West End", "West\xa0End", "West End"]
    assert list(demur.audit(score=[0.5] * 3, by=by).groups["group"]) == ["West End"]


def test_an_array_never_replaces_a_column_of_its_name():
    frame = pd.DataFrame({"y": [1, 0, 1, 0], "p": [0.9, 0.2, 0.6, 0.7], "weight": list("aabb")})
    audit = demur.audit(frame, label="y", score="p", by=frame.p > 0.5)
    assert audit.overall.brier.value == pytest.approx(0.175)
    assert list(audit.groups["group"]) == ["false", "true"]
    with pytest.raises(demur.DemurError, match="both an array and"):
        demur.audit(frame, weight=np.ones(4), by="weight")


def test_letters_are_read_only_as_their_own_pairs():
    for pair in ("YN", "TF"):
        assert demur.audit(label=list(pair), score=[1, 0]).overall.brier.value == 0
    with pytest.raises(demur.DemurError, match="--positive"):
        demur.audit(label=["F", "N"], score=[1, 0])


def test_classes_cannot_reorder_a_pattern():
    data = {"y": ["low"], "p_low": [1.0], "p_high": [0.0]}
    assert demur.audit(data, probs="p_*", classes=["low", "high"]).overall.accuracy.value == 1
    with pytest.raises(demur.DemurError, match="already names the classes"):
        demur.audit(data, probs="p_*", classes=["a", "b"])


def test_labels_and_decisions_may_use_different_words():
    audit = demur.audit(label=["fraud", "ok", "fraud"], prediction=[1, 0, 0], positive="fraud")
    assert audit.overall.tpr.value == 0.5
    with pytest.warns(demur.DemurWarning, match="'0', 'pending', 'unknown' all count against"):
        demur.audit(label=["1", "0", "unknown", "pending"], prediction=[1, 0, 1, 1], positive=1)
    assert demur.audit(label=list("abc"), prediction=list("abb")).overall.accuracy.numerator == 2


def test_where_can_exclude_and_warns_of_a_value_that_no_row_has():
    data = {"p": [0.5] * 4, "g": ["a", "b", "c", None]}
    assert demur.audit(data, where=["g!=a", "g!=(missing)"]).rows.used == 2
    with pytest.warns(demur.DemurWarning, match="no row has 'bb'"):
        demur.audit(data, where=["g=a", "g=bb"])


def test_pandas_bands_periods_and_dates_keep_their_names(tmp_path):
    days = pd.to_datetime(["2020-01-01", "2020-02-01"])
    frame = pd.DataFrame({"p": [0.5, 0.5], "band": pd.cut([3, 30], [0, 25, 60]), "day": days})
    frame["month"], frame["span"] = days.to_period("M"), frame.band.astype("interval")
    frame.drop(columns="band").to_parquet(tmp_path / "a.parquet")
    assert list(demur.audit(frame, by="band").groups["band"]) == ["(0, 25]", "(25, 60]"]
    for data in (frame, tmp_path / "a.parquet"):
        groups = demur.audit(data, by=["day", "month", "span"]).groups
        assert [next(iter(names)) for names in groups.values()] == [
            "2020-01-01",
            "2020-01",
            "(0, 25]",
        ]


def test_a_workbooks_merged_index_and_typed_numbers(tmp_path):
    frame = pd.DataFrame({"g": list("aab"), "h": list("xyx"), "z": ["1,250", "0,875", 1.234]})
    frame.set_index(["g", "h"]).to_excel(tmp_path / "a.xlsx")
    groups = demur.audit(tmp_path / "a.xlsx", rating="z", threshold=1000, by="g").groups["g"]
    found = {name: (group.count, group.selection_rate.value) for name, group in groups.items()}
    assert found == {"a": (2, 0), "b": (1, 0)}


def test_an_opendocument_sheet_gives_the_audit_of_its_rows(tmp_path):
    def row(*cells):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row>{''.join(map(cell.format, cells))}</table:table-row>"

    rows = row("y", "p") + row(1, 0.75) + row(0, 0.5)
    with zipfile.ZipFile(tmp_path / "rows.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Rows">{rows}</table:table>')
    assert demur.audit(tmp_path / "rows.ods").overall.brier.value == (0.25**2 + 0.5**2) / 2
