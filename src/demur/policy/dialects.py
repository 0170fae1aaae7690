"""The databases that a policy's SQL is written for.

They differ most in how a cell is read as a number without an error, so each declares that. The
rest of the expression is written once, and sqlglot spells it for each.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from demur.core import sql
from demur.core.errors import DemurError
from demur.words import quoted

_NUMBER = "^[ \t]*[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})?[ \t]*$"


@dataclass(frozen=True)
class Dialect:
    """How to write for one database.

    Attributes:
        target: sqlglot's name for it; None where the expression is already in its language.
        number: A column's cell as a float. It is used only if no test in `unreadable` holds.
        bounded: A logit or a rating, kept where no product with it is out of range.
        hides_absent_columns: Whether it takes a quoted name that the table lacks for text.
        collation: One that tells every two spellings apart, if its usual one may not.
    """

    target: str | None
    number: Callable[[str], str]
    unreadable: Callable[[str], list[str]] = lambda _: []
    bounded: Callable[[str], str] = str
    hides_absent_columns: bool = False
    collation: str | None = None

    def spelled(self, expression: str) -> str:
        if self.target is None:
            return expression
        import sqlglot
        from sqlglot import exp

        tree = sqlglot.parse_one(expression, read="duckdb")
        if self.target == "spark" and (at := expression.find("${")) >= 0:
            raise DemurError(
                f"Spark would take {quoted(expression[at : at + 20])} for a variable, wherever it "
                "stands in the SQL. Rename it and fit again, or use demur apply."
            )
        if self.target == "tsql":
            # Plain text there has only the letters of one code page, and a cast keeps only 30.
            for literal in [each for each in tree.find_all(exp.Literal) if each.is_string]:
                literal.replace(exp.National(this=literal.this))
            for kind in [each for each in tree.find_all(exp.DataType) if each.is_type("text")]:
                kind.replace(exp.DataType.build("NVARCHAR(MAX)", dialect="tsql"))
        # DuckDB's x / 0 is NULL, which sqlglot would copy at length. No divisor here is 0.
        for division in tree.find_all(exp.Div):
            division.set("safe", False)
        return tree.sql(self.target, copy=False, unsupported_level=sqlglot.ErrorLevel.RAISE)


def _cast(column: str) -> str:
    return f"CAST({sql.identifier(column)} AS DOUBLE PRECISION)"


def _tried(column: str) -> str:
    return f"TRY_CAST({sql.identifier(column)} AS DOUBLE)"


def _tried_as_text(column: str) -> str:
    """Snowflake tries only text, and writes a float with fewer digits than it has."""
    text = f"CAST({sql.identifier(column)} AS VARCHAR)"
    return sql.case([(f"TRY_CAST({text} AS DOUBLE) IS NULL", "NULL")], _cast(column))


def _blank(column: str) -> list[str]:
    """SQL Server casts blank text to 0."""
    return [f"TRIM(CAST({sql.identifier(column)} AS VARCHAR)) = ''"]


def _unreadable_in_postgresql(column: str) -> list[str]:
    """Text that is no number; then a number that no float holds, whose cast raises an error."""
    text = f"CAST({sql.identifier(column)} AS VARCHAR)"
    size = f"ABS(CAST({text} AS NUMERIC))"
    return [f"{text} !~ '{_NUMBER}'", f"{size} > 1e308 OR ({size} > 0 AND {size} < 3e-324)"]


def _bounded_in_postgresql(value: str) -> str:
    return f"(LEAST(GREATEST({value}, -1e200), 1e200) + 1e-200 - 1e-200)"


# What SQLite, DuckDB and PostgreSQL all run.
PORTABLE = Dialect(
    None, _cast, lambda column: [f"NOT ({sql.is_number(column)})"], hides_absent_columns=True
)
DIALECTS = {
    "sqlite": PORTABLE,
    # Its own TRY_CAST would read 1_1 as 11.
    "duckdb": replace(PORTABLE, hides_absent_columns=False),
    "postgresql": Dialect(None, _cast, _unreadable_in_postgresql, _bounded_in_postgresql),
    "spark": Dialect("spark", _tried),
    "bigquery": Dialect("bigquery", _tried),
    "snowflake": Dialect("snowflake", _tried_as_text),
    "sqlserver": Dialect("tsql", _tried, _blank, collation="Latin1_General_BIN2"),
}
# Other names that people give them.
ALIASES = {
    "postgres": "postgresql",
    "databricks": "spark",
    **dict.fromkeys(("tsql", "t-sql", "mssql", "sql-server", "sql server"), "sqlserver"),
}
