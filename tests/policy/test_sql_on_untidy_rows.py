"""A policy's SQL against `apply`, on rows as databases really hold them."""

import itertools
import json
import os
import subprocess
import sys
import unicodedata
from functools import partial

import numpy as np
import pytest

import demur
from tests.policy.databases import in_duckdb, in_postgres, in_sqlite

CITIES = ["Łódź", "Straße", "GROSS", "İzmir", "izmir", "Οδός", "Ростов-на-Дону", "O'Hare", ""]
SPACES = [c for c in map(chr, range(sys.maxunicode)) if c.isspace() and c.splitlines() == [c]]


def by_city(cities=CITIES, **options):
    """A policy under which each city, and any other, has a probability of its own."""
    rows = {"y": np.geomspace(0.05, 0.45, len(cities)), "p": [0.65] * len(cities), "city": cities}
    return demur.fit(rows, by="city", population=True, calibrator="multicalibration", **options)


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def run(request):
    """A function from a policy and rows to their probabilities, in one database."""
    dialect = request.param
    engine = in_sqlite if dialect == "sqlite" else in_duckdb
    if dialect == "postgresql":
        engine = partial(in_postgres, request.getfixturevalue("postgres"))
    return lambda policy, rows: engine(policy.to_sql(dialect=dialect), rows)


@pytest.fixture(scope="module")
def of_logits():
    return demur.fit({"y": [0, 1], "z": [-1, 1]}, logit="z", calibrator="none")


def test_text_scores_only_if_it_is_a_number(run, of_logits):
    cells = ["".join(c) for size in range(6) for c in itertools.product("1.e-+ x", repeat=size)]
    cells += ["NA", "n/a", "null", "0,5", "50%", "1/2", "2024-01-01", "0x1", "\t0.25 ", "1E-3"]
    cells += ["0.", "0.25", "0.2.5", "0.2x5"]

    def number(cell):
        try:
            return float(cell)
        except ValueError:
            return np.nan

    numbers = np.array([number(cell) for cell in cells])
    found = np.array(run(of_logits, {"z": cells}), dtype=float)
    expected = of_logits.apply(logit=numbers).probability
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("cells", [[1e-300, -2.5e-7, 1e22, 0.1 + 0.2], [-3, 0, 12]])
def test_stored_numbers_score(run, of_logits, cells):
    expected = of_logits.apply(logit=cells).probability
    assert run(of_logits, {"z": cells}) == pytest.approx(expected)


@pytest.mark.parametrize("unseen", ["refuse", "overall"])
@pytest.mark.parametrize("rows", [{"q": [0.65], "city": ["Łódź"]}, {"p": [0.65], "town": ["Łódź"]}])
def test_a_misnamed_column_gives_null(rows, unseen):
    assert in_sqlite(by_city(unseen=unseen).to_sql(), rows) == [None]


def test_a_group_called_as_its_column_scores_with_a_note():
    policy, rows = by_city(["city", "farm"], unseen="overall"), {"p": [0.65], "city": ["city"]}
    with pytest.warns(demur.DemurWarning, match="could be one of its values"):
        assert in_sqlite(policy.to_sql(), rows) == pytest.approx(policy.apply(rows).probability)


@pytest.mark.parametrize("keep_case", [False, True])
def test_groups_are_matched_as_apply_matches_them(run, keep_case):
    policy = by_city(unseen="overall", keep_case=keep_case)
    changes = (str, str.upper, str.lower, str.title, str.swapcase, str.casefold)
    names = [change(city) for city in CITIES for change in changes]
    names += [unicodedata.normalize("NFD", name) for name in names]
    names += [f"{space}{city}{space} " for space in SPACES for city in ("Łódź", "")]
    names += ["łÓdŹ", "groß", "Lodz", "Kraków", None]
    rows = {"p": ["0.65"] * len(names), "city": names}
    expected = policy.apply(rows).probability
    assert len(set(expected)) > len(CITIES)
    found = run(policy, rows)
    assert [n for n, a, b in zip(names, found, expected, strict=True) if abs(a - b) > 1e-9] == []


def test_the_consoles_encoding_changes_nothing_that_a_program_reads(tmp_path, write):
    def printed(*arguments):
        command = [sys.executable, "-m", "demur", *arguments]
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    policy, path = by_city(out=tmp_path / "p.json"), tmp_path / "p.json"
    assert printed("show", path, "--sql").decode() == f"{policy.to_sql()}\n"
    assert json.loads(printed("show", path, "--json", "-")) == policy.to_dict()
    assert "Łódź" in printed("apply", path, write("p,city\n0.65,Łódź\n"), "--out", "-").decode()


def test_the_expression_is_one_line():
    assert len(by_city().to_sql().splitlines()) == 1
