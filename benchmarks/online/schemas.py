"""A place for one monitor on the PostgreSQL server that DEMUR_POSTGRES names."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def empty_schema() -> Iterator[str]:
    """The address of a new schema, which is dropped afterwards."""
    url, schema = os.environ["DEMUR_POSTGRES"], f"test_{uuid.uuid4().hex}"
    _execute(url, f"CREATE SCHEMA {schema}")
    try:
        yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
    finally:
        _execute(url, f"DROP SCHEMA {schema} CASCADE")


def _execute(url: str, statement: str) -> None:
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        db.execute(statement)
