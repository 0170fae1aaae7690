import pytest

from benchmarks.online.schemas import empty_schema


@pytest.fixture
def postgres_address(postgres):
    with empty_schema() as address:
        yield address


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    """Where a new monitor can be made, in each store in turn."""
    if request.param == "sqlite":
        return tmp_path / "live.db"
    return request.getfixturevalue("postgres_address")
