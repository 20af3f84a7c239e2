import pytest
from hypothesis import settings

from tests.support.postgres import Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    return postgres.new_database()
