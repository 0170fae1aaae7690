"""Every role in the table is read, accounted for and handed on, and so is one that is added."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import demur
from demur.core.predictions import Categories
from demur.core.rows import FILTERED, WEIGHTLESS, Rows, lacking
from demur.core.sampling import canonical, concatenated
from demur.tables.formats.frames import frame_table
from demur.tables.parsers import Name, Probability
from demur.tables.read import Reader
from demur.tables.request import ColumnKeywords, Request
from demur.tables.roles import ROLES, Role
from demur.tables.table import ReadOptions
from tests.helpers import batches_of

ADDED = [
    Role("site", Name()),
    Role("share", Probability(hint="Divide by 100."), noun="share of rows"),
    Role("guess", Probability(hint="Divide by 100."), is_required=False),
    Role("remark", Name(), is_required=False, is_incidental=True),
]
# A count of the selected splits its row in two, and the others arrive as hashes and periods.
TESTED_APART = ("selected", "cluster", "time")
ROW_FOR_ROW = [role for role in (*ROLES.values(), *ADDED) if role.name not in TESTED_APART]
EVERY_ROLE = pytest.mark.parametrize("role", ROW_FOR_ROW, ids=lambda role: role.name)


@pytest.fixture(autouse=True)
def added_roles():
    with mock.patch.dict(ROLES, {role.name: role for role in ADDED}):
        yield


def reader_of(columns, *, strict=False):
    asked = ColumnKeywords({name: name for name in columns}, has_data=True).columns()
    table = frame_table(pa.table(columns), {})
    return Reader([table], Request(asked, ReadOptions(), strict=strict))


def rows_with(role, *, has_gap):
    """Three rows with 1 in the role's column, the second perhaps empty, and what else it needs."""
    cell = [0.0, 1.0] if role.is_per_class else "1"
    cell = '{"a": 0}' if role.name == "logprobs" else cell
    columns = {role.name: [cell, None if has_gap else cell, cell]}
    if role.name in ("chance", "proxy"):
        columns["label"] = ["1", None if has_gap and role.name == "chance" else "1", "1"]
    if role.name == "confidence":
        return columns | {"prediction": ["a"] * 3}
    return columns if role.is_output else columns | {"score": [0.5] * 3}


def values_of(role, rows):
    if role.is_output or role.name == "confidence":
        return (rows.values[:, 1] if role.is_per_class else rows.values).tolist()
    field = "ids" if role.name == "id" else role.name
    found = rows.extras[field] if field in rows.extras else getattr(rows, field)
    if isinstance(found, Categories):
        found = np.array([float(name or "nan") for name in found.names])[found.codes]
    return found.tolist()


@EVERY_ROLE
def test_a_value_reaches_the_predictions(role):
    reader = reader_of(rows_with(role, has_gap=False), strict=True)
    (rows,) = reader
    assert values_of(role, rows) == [1, 1, 1]
    assert (reader.rows.used, reader.rows.left_out) == (3, {})


@EVERY_ROLE
def test_a_missing_cell_follows_the_role(role):
    reader = reader_of(rows_with(role, has_gap=True))
    if role.name == "chance":
        assert [np.isnan(rows.extras["chance"]).sum() for rows in reader.scored()] == [0, 1]
        return
    (rows,) = reader
    strict = reader_of(rows_with(role, has_gap=True), strict=True)
    if not role.is_required:
        np.testing.assert_equal(values_of(role, rows), [1, np.nan, 1])
        assert (reader.rows.used, reader.rows.left_out) == (3, {})
        assert len(concatenated(list(strict))) == 3
        return
    noun = role.noun or role.name
    assert values_of(role, rows) == [1, 1]
    assert (reader.rows.used, reader.rows.missing) == (2, {noun: 1})
    with pytest.raises(demur.DemurError, match=f"row 2, column .{role.name}.+ {noun} is miss"):
        list(strict)


def test_a_count_of_the_selected_becomes_two_decisions():
    columns = {"selected": ["1", None, "3"], "count": [4, 4, 5]}
    reader = reader_of(columns)
    (rows,) = reader
    assert np.bincount(rows.values.astype(int), rows.count).tolist() == [5, 4]
    assert sum(reader.rows.missing.values()) == 1
    with pytest.raises(demur.DemurError, match=r"row 2, column .selected."):
        list(reader_of(columns, strict=True))


def test_an_added_role_has_its_range_checked():
    with pytest.raises(demur.DemurError, match=r"row 2, .*not a probability.*Divide by 100"):
        list(reader_of({"score": [0.5, 0.5], "share": [0.3, 30.0]}))


def test_extras_follow_their_rows_and_only_incidental_ones_leave_the_hash_alone():
    columns = {
        "score": [0.5] * 4,
        "site": ["b", "a", "b", "c"],
        "share": [0.1, 0.2, 0.1, 0.3],
        "remark": ["w", "x", "y", "z"],
    }

    def distinct(**changed):
        with batches_of(2):
            return canonical(concatenated(list(reader_of(columns | changed))))

    rows, digest = distinct()
    sites = [rows.extras["site"].names[code] for code in rows.extras["site"].codes]
    found = sorted(zip(sites, rows.extras["share"], rows.count, strict=True))
    assert found == [("a", 0.2, 1), ("b", 0.1, 2), ("c", 0.3, 1)]
    assert "remark" not in rows.extras
    assert distinct(**{name: cells[::-1] for name, cells in columns.items()})[1] == digest
    assert distinct(remark=["same"] * 4)[1] == digest
    assert distinct(site=["b", "a", "b", "d"])[1] != digest
    assert distinct(share=[0.1, 0.2, 0.1, 0.4])[1] != digest


def test_reasons_are_spelled_as_saved_files_have_them():
    rows = Rows(5, {"missing label": 2, "filtered out by --where": 3, "weight or count of 0": 1})
    assert list(rows.left_out) == [lacking("label"), FILTERED, WEIGHTLESS]
    assert rows.missing == {"label": 2}
