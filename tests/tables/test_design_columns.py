"""Segments, bands, periods, comparisons, clusters, chances and proxies, as pandas reads them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import demur
from demur.tables import keys
from demur.tables.cells import NumberStyle
from demur.tables.date_spellings import field_order
from demur.tables.dates import read_dates
from tests.helpers import assert_same_audit, batches_of, calibrated

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

SIZE = 300
RANDOM = np.random.default_rng(3)
ROWS = pd.DataFrame(calibrated(SIZE)).assign(
    age=RANDOM.integers(18, 80, SIZE),
    site=RANDOM.integers(1, 13, SIZE),
    # These straddle a new year whose first days are in the old one's week 53.
    date=pd.Timestamp("2020-12-24") + pd.to_timedelta(RANDOM.integers(0, 14 * 24, SIZE), "h"),
)
FEW = ROWS.assign(y=ROWS.y[::3], pi=1 / 3, judge=(ROWS.y + (ROWS.index % 10 == 0)) % 2)


def assert_slices(slices, names):
    expected = ROWS.y.groupby(names, observed=True).agg(["size", "mean"])
    assert list(slices) == [str(name) for name in expected.index]
    found = [(each.count, each.base_rate.value) for each in slices.values()]
    np.testing.assert_allclose(found, expected)


def test_segments_come_in_natural_order_with_no_parity_claims():
    audit = demur.audit(ROWS.astype({"site": str}), segment=["site", "g"])
    assert_slices(audit.segments["site"], ROWS.site)
    assert_slices(audit.segments["g"], ROWS.g)
    assert (audit.fairness, audit.intersections) == ({}, None)


def test_a_band_includes_its_lower_edge():
    names = ["under 25", "25 to under 45", "45 and over"]
    expected = pd.cut(ROWS.age, [0, 25, 45, 200], right=False, labels=names)
    assert {25, 45} <= set(ROWS.age)
    assert_slices(demur.audit(ROWS, by="age", bands="age=25,45").groups["age"], expected)
    found = demur.audit(ROWS, segment="age", bands={"age": [25, 45]})
    assert_slices(found.segments["age"], expected)
    stored = {"p": [0.5] * 3, "x": np.array([0.7, 0.6, np.nan], np.float32)}
    found = demur.audit(stored, by="x", bands="x=0.7").groups["x"]
    assert list(found) == ["under 0.7", "0.7 and over", "(missing)"]


def test_a_measurement_given_as_a_group_gets_a_hint():
    def hints(rows, **options):
        return [note for note in demur.tally(rows, **options).notes if "--bands" in note]

    assert "--bands 'age=EDGE" in hints(ROWS, by="age")[0]
    assert hints(ROWS, by="site") == hints(ROWS, by="age", bands="age=40") == []
    assert hints(ROWS.assign(zip=ROWS.age.map("0{}".format)), segment="zip") == []


@pytest.mark.parametrize(
    ("period", "names"),
    [
        ("day", ROWS.date.dt.strftime("%Y-%m-%d")),
        ("week", ROWS.date.dt.strftime("%G-W%V")),
        (None, ROWS.date.dt.strftime("%Y-%m")),
        ("quarter", ROWS.date.dt.to_period("Q").dt.strftime("%Y-Q%q")),
        ("year", ROWS.date.dt.year),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_periods_are_those_of_the_calendar(period, names):
    with batches_of(100):
        assert_slices(demur.audit(ROWS, time="date", period=period).periods, names)


@pytest.mark.parametrize(
    ("spelling", "date_format"),
    [
        *((each, None) for each in ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+09:00", "%Y/%m/%d %H:%M")),
        *((each, None) for each in ("%Y%m%d", "%d.%m.%Y", "%d %b %Y", "%A, %B %d, %Y %I:%M %p")),
        *(("%d/%m/%Y", "DD/MM/YYYY"), ("%m/%d/%y %H:%M", "%m/%d/%y"), ("%d%m%Y", "DDMMYYYY")),
    ],
)
def test_a_written_date_is_read_on_its_own_clock(spelling, date_format):
    text = pa.array([*ROWS.date.dt.strftime(spelling), None, " NA"])
    found = read_dates(text, date_format and field_order(date_format), NumberStyle()).start
    expected = ROWS.date if "%M" in spelling else ROWS.date.dt.normalize()
    np.testing.assert_array_equal(found[:-2], expected)
    assert np.isnat(found[-2:]).all()


@pytest.mark.parametrize(
    ("order", "origin", "unit"),
    [("excel", "1899-12-30", "1D"), ("unix", "1970-01-01", "1s"), ("unix", "1970-01-01", "1ms")],
)
def test_a_date_may_be_a_number(order, origin, unit):
    counts = pa.array((ROWS.date - pd.Timestamp(origin)) / pd.Timedelta(unit))
    np.testing.assert_array_equal(read_dates(counts, order, NumberStyle()).start, ROWS.date)


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("age>=62", "age >= 62"),
        (["age > 30", "age<=50", "g=a", "g=b"], "30 < age <= 50 and g != 'c'"),
        ("p<25%", "p < 0.25"),
        ("date<=2020-12-31", "date < '2021-01-01'"),
        ("date>2020-12", "date >= '2021-01-01'"),
        ("date>=2021", "date >= '2021-01-01'"),
        ("date<2021-01-02 12:00", "date < '2021-01-02 12:00'"),
    ],
)
def test_a_comparison_keeps_the_rows_that_pandas_keeps(write, where, query):
    expected = ROWS.query(query)
    for rows in (ROWS, write(ROWS.to_csv(index=False))):
        assert demur.tally(rows, where=where).rows.used == len(expected) < SIZE


def test_a_row_that_cannot_be_compared_is_told_of():
    rows = {"p": [0.1, 0.2, 0.3], "age": [70, None, 30]}
    found = demur.tally(rows, where="age<62")
    assert (found.rows.used, "rows with no 'age'" in " ".join(found.notes)) == (1, True)
    with pytest.raises(demur.DemurError, match=r"row 2, .*--where has no value"):
        demur.tally(rows, where="age<62", strict=True)


def test_a_comparison_that_no_row_fails_is_told_of():
    with batches_of(7):
        notes = demur.tally(ROWS, label="y", score="p", where=["age>=18", "site<12"]).notes
    assert notes == ("--where: no row fails 'age>=18'. If some should, check the bound.",)


@pytest.mark.parametrize(
    ("spelling", "bound", "mended"),
    [("%Y%m%d", "202101", "20210101"), ("%Y%m", "2021", "202101"), ("%Y", "202101", "2021")],
)
def test_compact_dates_compare_only_with_one_of_their_length(spelling, bound, mended):
    rows = ROWS.assign(when=ROWS.date.dt.strftime(spelling).astype(int))
    with pytest.raises(demur.DemurError, match=r"every row or none.*Write the bound as YYYY"):
        demur.tally(rows, where=f"when>={bound}")
    assert demur.tally(rows, where=f"when>={mended}").rows.used == (ROWS.date >= "2021").sum()
    assert demur.tally(rows, where=["when>=1901.0", "age<202101"]).rows.used == SIZE


STARTS = pd.Series(pd.date_range("2024-01-01", periods=12, freq="MS"))
DAYS = pd.Series(pd.date_range("2024-01-01", periods=40, freq="9D")).loc[lambda d: d.dt.day < 29]


@pytest.mark.parametrize(
    ("dates", "spelling", "needed"),
    [
        (STARTS, "%m.%d.%Y", "MM.DD.YYYY"),
        (DAYS, "%y-%b-%d", "YY-Mon-DD"),
        (DAYS, "%y.%m.%d", "YY/MM/DD"),
        *((STARTS, each, None) for each in ("%d.%m.%Y", "%d-%b-%y")),
        *((DAYS, each, None) for each in ("%d.%m.%Y", "%d.%m.%y", "%d-%b-%y", "%d %b %Y")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_usual_order_is_taken_only_if_the_column_bears_it_out(dates, spelling, needed):
    rows = pd.DataFrame({"p": 0.5, "when": dates.dt.strftime(spelling)})
    for flags in ({"time": "when"}, {"where": "when<2024-02"}) if needed else ():
        with pytest.raises(demur.DemurError, match=r"'when', .* is ambiguous.*--date-format"):
            demur.audit(rows, **flags)
    with batches_of(5):
        found = demur.audit(rows, time="when", date_format=needed).periods
    assert list(found) == [f"2024-{month:02}" for month in range(1, 13)]


def test_an_id_has_one_hash_however_it_is_stored():
    def hashed(values):
        return keys.hashed(pa.array(values), keep_case=True).values.tolist()

    assert hashed([7, -30]) == hashed([7.0, -30.0]) == hashed([" 007", "-30.0"])
    distinct = ["7", "70", "7.5", "-7", "a", "A", "1" * 19, "1" * 18 + "2", "é", "a" * 9]
    assert len(set(hashed(distinct))) == len(distinct)
    assert hashed(distinct) == [hashed([each])[0] for each in distinct]


def test_a_cluster_is_the_same_in_every_file(write):
    first, second = ROWS[:150], ROWS[150:].assign(site=ROWS.site.map("{:03}".format))
    paths = [write(first.to_csv(index=False)), write(second.to_csv(index=False), "b.csv")]
    found = demur.audit(paths, cluster="site")
    assert found.to_dict()["clusters"] == 12
    assert_same_audit(found, demur.audit(ROWS, cluster="site"))


def test_a_proxy_may_be_spelled_as_the_label_or_as_a_probability():
    expected, words = demur.audit(FEW, proxy="judge", chance="pi"), {0: "safe", 1: "unsafe"}
    assert (expected.rows.used, expected.rows.labelled) == (SIZE, 100)
    for judge in (FEW.judge.map(words), FEW.judge.map({0: "0%", 1: "100%"})):
        rows = FEW.assign(y=FEW.y.map(words), judge=judge)
        found = demur.audit(rows, proxy="judge", chance="pi", positive="unsafe")
        assert_same_audit(found, expected, ignore=["positive"])


def with_cell(column, value):
    rows = FEW.astype({column: "string"})
    rows.loc[3, column] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (with_cell("site", None), {"cluster": "site"}, "row 4, .*cluster is missing. Fill it in"),
        (with_cell("pi", "0"), {"chance": "pi"}, "row 4, .*'0' cannot be a chance"),
        (with_cell("pi", "3"), {"chance": "pi"}, "row 4, .*not its inverse"),
        (with_cell("pi", None), {"chance": "pi"}, "row 4, .*--chance uniform"),
        (FEW, {"chance": "0.3"}, "--chance uniform"),
        (FEW, {"chance": "pi", "population": True}, "Drop one of them"),
        (FEW.assign(y=None), {"chance": "pi"}, "demur sample picks"),
        (FEW, {"label": "y", "proxy": "y"}, "its own --proxy"),
        (with_cell("judge", "maybe"), {"proxy": "judge"}, "row 4, .*Spell the --proxy"),
        (with_cell("date", "03/04/2021"), {"time": "date"}, "row 4, .*ambiguous.*--date-format"),
        (with_cell("date", "2021-02-30"), {"time": "date"}, "row 4, .*is not a date"),
        (with_cell("date", "44200"), {"time": "date"}, "--date-format excel"),
        (with_cell("date", "2021"), {"time": "date", "period": "month"}, "--period year"),
        (with_cell("date", "3/25/2021"), {"time": "date", "date_format": "DD/MM/YYYY"}, "Check"),
        (FEW, {"time": "date", "date_format": "european"}, "such as DD/MM/YYYY"),
        (FEW, {"time": "site"}, "--segment"),
        (FEW, {"period": "year"}, "--time"),
        (FEW, {"bands": "age=40"}, "as --by or --segment too"),
        (FEW, {"by": "age", "bands": "age=40,30"}, "edges that rise"),
        (with_cell("age", "90+"), {"by": "age", "bands": "age=40"}, "row 4, .*needs a number"),
        (FEW, {"where": "age>old"}, "needs a number"),
        (FEW, {"where": "age=>62"}, "written >= or <="),
        (FEW, {"where": "date>03/04/2021"}, "two ways"),
        (FEW, {"where": "date>03.04.2021"}, "two ways"),
        (with_cell("age", "90+"), {"where": "age>62"}, "row 4, .*compares numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_fix(rows, options, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(rows, **options)
