import os
import uuid

import pytest


@pytest.fixture
def postgres_address(postgres):
    """The address of an empty schema, which is dropped afterwards."""
    url, schema = os.environ["DEMUR_POSTGRES"], f"test_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE SCHEMA {schema}")
    yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
    postgres.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    """Where a new monitor can be made, in each store in turn."""
    if request.param == "sqlite":
        return tmp_path / "live.db"
    return request.getfixturevalue("postgres_address")
