"""Where Arrow, left to itself, would change a value or fail without saying why."""

import bz2
from datetime import datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demur
from demur.tables.files import File, open_table
from demur.tables.formats.delimited import ARROW_BLOCK_BYTES
from demur.tables.formats.header import Hints
from demur.tables.table import ReadOptions, Wanted

ROWS = {"y": [1, 0], "p": [0.9, 0.2]}


@pytest.fixture(scope="module")
def policy():
    return demur.fit(ROWS, calibrator="none")


def first_column(path):
    table = open_table(File(path, path.name), Hints(), ReadOptions())
    return [cell for batch in table.batches(Wanted([0])) for cell in batch.columns[0].to_pylist()]


def test_a_quoted_line_end_survives_the_border_of_arrows_blocks(write):
    above = (b"x" * 96 + b",1\r\n") * (ARROW_BLOCK_BYTES // 100)
    cell = b"a" * (ARROW_BLOCK_BYTES - len(above) - 2) + b"\r\nb"
    assert first_column(write(b't,y\r\n%b"%b",0\r\n' % (above, cell)))[-1] == cell.decode()


def test_a_cell_reads_the_same_at_the_start_of_a_block(write):
    assert first_column(write("t,y\n\ufeffa,1\n\ufeffa,0\n")) == ["\ufeffa"] * 2


@pytest.mark.parametrize("level", [1, 9])
def test_bzip2_is_read_at_any_level(write, level):
    assert first_column(write(bz2.compress(b"t,y\na,1\n", level), "rows.csv.bz2")) == ["a"]


def test_sparks_timestamps_keep_their_century(policy, tmp_path):
    times = [datetime(9999, 12, 31, microsecond=1), datetime(1500, 1, 1)]
    pq.write_table(
        pa.table(ROWS | {"until": times}),
        tmp_path / "rows.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    policy.apply(tmp_path / "rows.parquet", out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["until"].to_pylist() == times


def test_parquet_text_that_is_not_utf8_is_refused(policy, tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table(ROWS | {"g": pa.array([b"\xff", b"a"]).view(pa.string())}), path)
    with pytest.raises(demur.DemurError, match="'g' is not UTF-8"):
        demur.audit(path, by="g")
    with pytest.raises(demur.DemurError, match="'g' is not UTF-8"):
        policy.apply(path, out=tmp_path / "out.jsonl")


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(["a", None], dtype=pl.Categorical),
        pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"])),
        pl.Series([["a", "b"], []]),
        pl.Series([["a"], ["b"]], dtype=pl.Array(pl.String, 1)),
        pl.Series([{"a": ["b"]}, {"a": None}]),
    ],
    ids=lambda column: type(column.dtype).__name__,
)
def test_polars_text_of_any_shape_is_written_as_parquet(policy, tmp_path, column):
    policy.apply(pl.DataFrame(ROWS | {"g": column}), out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["g"].to_pylist() == column.to_list()


def test_a_type_that_parquet_lacks_is_refused(policy, tmp_path):
    rows = pa.table(ROWS | {"g": pa.array([(1, 1, 1)] * 2, pa.month_day_nano_interval())})
    with pytest.raises(demur.DemurError, match=r"Parquet cannot hold.*month_day_nano"):
        policy.apply(rows, out=tmp_path / "out.parquet")
    assert list(tmp_path.iterdir()) == []
