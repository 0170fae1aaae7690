"""Each dialect's SQL, run against `apply` or else parsed. Spark's is run in tests/spark."""

from functools import partial

import pytest
import sqlglot
from sqlglot import exp

import demur
from tests.policy import databases
from tests.policy.databases import CASES, GROUP, GROUPS, assert_sql_agrees, policy_of


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_embedded_databases_agree_with_apply(case, dialect):
    assert_sql_agrees(case, dialect, getattr(databases, f"in_{dialect}"))


@pytest.mark.parametrize("case", CASES)
def test_postgresql_agrees_with_apply(case, postgres):
    assert_sql_agrees(case, "postgresql", partial(databases.in_postgres, postgres))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("dialect", "grammar"),
    [("bigquery", "bigquery"), ("snowflake", "snowflake"), ("sqlserver", "tsql")],
)
def test_the_others_parse_with_columns_as_columns_and_names_as_text(case, dialect, grammar):
    policy = policy_of(case)
    wanted = {policy.columns.column, policy.columns.prediction, *policy.groups} - {None}
    columns, texts = set(), set()
    for output in ("probability", "decision"):
        query = f"SELECT {policy.to_sql(output, dialect=dialect)} FROM t"
        (tree,) = sqlglot.parse(query, read=grammar)
        # Every dialect has REPLACE, though the oldest sqlglot allowed does not know it.
        unknown = {call.name for call in tree.find_all(exp.Anonymous)} - {"REPLACE"}
        assert not unknown, "The dialect has no such function."
        columns |= {column.name for column in tree.find_all(exp.Column)}
        texts |= {each.name.lower() for each in tree.find_all(exp.Literal, exp.National)}
    assert columns == wanted
    assert GROUP not in policy.groups or {name.lower() for name in GROUPS} <= texts


def test_sql_server_is_kept_from_reading_blank_text_as_zero():
    tree = sqlglot.parse_one(policy_of("costs").to_sql(dialect="sqlserver"), read="tsql")
    first = tree.args["ifs"][0]
    assert (type(first.this.left), first.this.right.name) == (exp.Trim, "")
    assert first.args["true"] == exp.Null()


def test_the_flag_names_the_dialects_and_needs_sql(cli, tmp_path):
    policy, path = policy_of("costs"), tmp_path / "policy.json"
    policy.save(path)
    shown = cli("show", path, "--sql", "--dialect", "Postgres")
    assert shown.out == f"{policy.to_sql(dialect='postgresql')}\n"
    assert "snowflake" in cli("show", path, "--sql", "--dialect", "oracle").err
    assert "Give --sql too" in cli("show", path, "--dialect", "spark").err


def test_a_name_that_spark_would_substitute_is_refused():
    policy = demur.fit({"y": [0, 1], "${p}": [0.2, 0.8]}, score="${p}", calibrator="none")
    with pytest.raises(demur.DemurError, match=r"variable.*demur apply"):
        policy.to_sql(dialect="spark")
