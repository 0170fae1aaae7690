"""--labels gives the audit of the table that pandas joins, or says why the two do not fit."""

import numpy as np
import pandas as pd
import pytest

import demur
from tests.helpers import assert_same_audit, batches_of, calibrated

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

SIZE = 400
WHOLE = pd.DataFrame(calibrated(SIZE)).assign(
    id=np.random.default_rng(1).permutation(SIZE), pi=np.tile([0.2, 0.4], SIZE // 2)
)
ROWS = WHOLE[["id", "p", "g"]]
LABELS = WHOLE[np.random.default_rng(2).random(SIZE) < WHOLE.pi][["id", "y", "pi"]].iloc[::-1]
JOINED = ROWS.merge(LABELS, how="left")
ASKED = {"score": "p", "label": "y", "chance": "pi"}


@pytest.fixture(scope="module")
def expected():
    return demur.audit(JOINED, **ASKED)


def audit(rows=ROWS, labels=LABELS, **options):
    return demur.audit(rows, labels=labels, **{"id": "id", **ASKED, **options})


def changed(table, column, value, row=0):
    table = table.astype({column: object})
    table.iloc[row, table.columns.get_loc(column)] = value
    return table.astype({column: "string"})


@pytest.mark.parametrize(
    "options", [{"by": "g"}, {"chance": None}, {"chance": "uniform"}, {"where": "g!=a"}]
)
def test_the_audit_is_that_of_the_joined_table(options):
    with batches_of(64):
        assert_same_audit(audit(**options), demur.audit(JOINED, **ASKED | options))


@pytest.mark.parametrize(
    ("in_rows", "in_labels"),
    [("{:05}", "{}"), ("{}", "{}.0"), ("{}", " {} "), ("req-{}", "req-{} "), ("-{}1", "'-{}1")],
)
def test_an_id_is_matched_however_a_spreadsheet_respelled_it(expected, write, in_rows, in_labels):
    rows = write(ROWS.assign(id=ROWS.id.map(in_rows.format)).to_csv(index=False))
    labels = LABELS.assign(id=LABELS.id.map(in_labels.format))
    labels = write(labels.to_csv(index=False, sep=";", decimal=","), "labels.csv")
    assert_same_audit(audit(rows, labels), expected)


def test_labels_may_be_in_several_files_that_overlap(expected, tmp_path):
    LABELS[:70].to_parquet(tmp_path / "ann.parquet")
    LABELS[50:].assign(y=LABELS.y == 1).iloc[:, ::-1].to_json(
        tmp_path / "bob.jsonl", orient="records", lines=True
    )
    assert_same_audit(audit(labels=[tmp_path / "ann.parquet", tmp_path / "bob.jsonl"]), expected)


def test_either_table_may_be_a_workbook(expected, tmp_path):
    ROWS.to_excel(tmp_path / "rows.xlsx", index=False)
    LABELS.to_excel(tmp_path / "labels.xlsx", index=False, sheet_name="Checked")
    assert_same_audit(audit(tmp_path / "rows.xlsx", tmp_path / "labels.xlsx"), expected)
    found = audit(labels=tmp_path / "labels.xlsx", sheet="checked")
    assert_same_audit(found, expected, ignore=["/sheet"])


def test_arrays_are_joined_by_an_array_of_ids_or_by_position(expected):
    options = {"score": ROWS.p.to_numpy()}
    assert_same_audit(audit(None, id=ROWS.id.to_numpy(), **options), expected)
    assert_same_audit(audit(None, JOINED[["y", "pi"]], id=None, **options), expected)


def test_tallies_of_parts_share_one_file_of_labels(expected):
    parts = [
        demur.tally(part, labels=LABELS, id="id", **ASKED) for part in (ROWS[:150], ROWS[150:])
    ]
    assert_same_audit(demur.audit(parts), expected)
    with pytest.raises(demur.DemurError, match="on no row"):
        demur.tally(ROWS[:150], labels=LABELS, id="id", strict=True, **ASKED)


def test_one_label_serves_all_the_rows_of_a_cluster():
    twice = pd.concat([ROWS, ROWS], ignore_index=True)
    joined = demur.audit(twice.merge(LABELS, how="left"), cluster="id", **ASKED)
    assert_same_audit(audit(twice, cluster="id"), joined)


def test_a_column_that_both_tables_have_comes_from_the_labels(expected):
    found = audit(ROWS.assign(y=0))
    assert_same_audit(found, expected)
    assert "Used only that of the table of labels" in found.notes[0]
    with pytest.raises(demur.DemurError, match=r"Both .* have a column 'y'.*--label"):
        audit(ROWS.assign(y=0), label=None)


FIRST = LABELS.id.iloc[0]
LONG = 1_234_567_890_000_000_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": pd.concat([LABELS, LABELS[:1].assign(y=2)])}, f"'{FIRST}' has two labels"),
        ({"labels": pd.concat([LABELS, LABELS[:1].assign(pi=0.9)])}, "has two chances"),
        ({"labels": changed(LABELS, "id", "9999")}, "an id that is on no row, such as '9999'"),
        ({"labels": changed(LABELS, "id", None)}, "row 1, column 'id': the id is blank"),
        ({"labels": changed(LABELS, "id", "1.23457E+18")}, "A spreadsheet seems to have rounded"),
        ({"labels": changed(LABELS, "y", None)}, r"1 of \d+ rows picked .* has none.*Fill them in"),
        ({"labels": changed(LABELS, "y", "unsure")}, f"id '{FIRST}', column 'y': 'unsure'"),
        ({"labels": LABELS.assign(y=None)}, "has no label yet"),
        ({"labels": changed(LABELS, "pi", "0")}, "'0' cannot be a chance"),
        ({"labels": changed(LABELS, "pi", "5")}, "not its inverse"),
        ({"labels": changed(LABELS, "pi", None)}, f"id '{FIRST}', .*the chance is missing"),
        ({"labels": LABELS.y}, "use label="),
        ({"labels": LABELS.rename(columns={"y": "z"}), "label": None}, "with --label"),
        ({"rows": pd.concat([ROWS, ROWS])}, "is on 2 rows.*--cluster 'id'"),
        ({"rows": pd.concat([ROWS.astype(str), changed(ROWS[:1], "id", f"00{FIRST}")])}, "007"),
        ({"rows": pd.concat([ROWS, ROWS[:1].assign(id=np.nan)])}, "Give every row an id"),
        (
            {
                "rows": ROWS.assign(id=LONG + 10_000 * ROWS.id + ROWS.id % 2),
                "labels": LABELS.assign(id=LONG + 10_000 * LABELS.id),
            },
            "all end in zeros",
        ),
        ({"id": None}, "different pandas indexes"),
        ({"id": None, "labels": LABELS.to_dict("list")}, "cannot be paired by position"),
        ({"id": None, "labels": JOINED[::-1].to_dict("list")}, "seem to have moved"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_that_do_not_fit_are_refused(options, message):
    with pytest.raises(demur.DemurError, match=message):
        audit(**options)


def test_the_command_needs_an_id_and_spares_the_file_of_labels(cli, write):
    rows, labels = write(ROWS.to_csv(index=False)), write(LABELS.to_csv(index=False), "labels.csv")
    assert "--labels needs --id" in cli("audit", rows, "--labels", labels).err
    ran = cli("audit", rows, "--labels", labels, "--id", "id", "--json", labels)
    assert (ran.status, labels.read_text()) == (2, LABELS.to_csv(index=False))
    assert "no --labels to join" in cli("audit", rows, "--id", "id").err
    with pytest.raises(demur.DemurError, match="a tally no longer has"):
        audit(demur.tally(WHOLE))
