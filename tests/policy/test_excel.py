"""`apply` to a workbook, read back by another library."""

import datetime
from unittest import mock

import pytest
from openpyxl import load_workbook

import demur

POLICY = demur.fit({"y": [0, 1], "p": [0.2, 0.8]}, calibrator="none", reject_cost=0.3)


def cells(path):
    header, *rows = load_workbook(path).active.iter_rows()
    return {top.value: [row[at] for row in rows] for at, top in enumerate(header)}


def values(column):
    return [cell.value for cell in column]


def test_results_are_numbers_and_booleans_and_read_back(cli, write, tmp_path):
    POLICY.save(policy := tmp_path / "policy.json")
    rows, out = write("id,p,zip\n7,0.10,02139\n8,0.5,10001\n9,,60601\n"), tmp_path / "out.xlsx"
    assert cli("apply", policy, rows, "--out", out).status == 0
    assert {name: values(column) for name, column in cells(out).items()} == {
        "id": [7, 8, 9],
        "p": [0.1, 0.5, None],
        "zip": ["02139", "10001", "60601"],
        "demur_probability": [0.1, 0.5, None],
        "demur_decision": [0, None, None],
        "demur_abstain": [False, True, None],
    }
    assert POLICY.apply(out).decision.tolist() == [0, None, None]


def test_text_stays_text(tmp_path):
    texts = ["=1+1", "{=A1}", "@SUM(A1)", "+1", "http://a.example", "<r>x</r>", "1E5", "TRUE", "é"]
    POLICY.apply({"p": [0.9] * len(texts), "=note": texts}, out=tmp_path / "out.xlsx")
    column = cells(tmp_path / "out.xlsx")["=note"]
    assert [(c.value, c.data_type, c.hyperlink) for c in column] == [(t, "s", None) for t in texts]


def test_long_ids_and_dates_survive(tmp_path):
    day = datetime.datetime(2024, 2, 29, 13, 30)
    POLICY.apply({"p": [0.9], "id": [2**53 + 1], "at": [day]}, out=tmp_path / "out.xlsx")
    found = cells(tmp_path / "out.xlsx")
    assert (values(found["id"]), values(found["at"])) == ([str(2**53 + 1)], [day])


@pytest.mark.parametrize("rows", [{"p": [0.9] * 5}, {"p": [0.9], "note": ["x" * 40_000]}])
def test_what_a_sheet_cannot_hold_is_refused_and_nothing_is_written(rows, tmp_path):
    with (
        mock.patch("demur.tables.workbook._ROWS", 5),
        pytest.raises(demur.DemurError, match=r"holds.*\.parquet"),
    ):
        POLICY.apply(rows, out=tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
