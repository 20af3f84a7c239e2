import itertools

import pytest

from tests.support.postgres import load
from tests.support.sources import sqlite_source


@pytest.fixture(scope="session")
def database_url(postgres):
    """One database for many tests, each with a table of its own."""
    return postgres.new_database()


@pytest.fixture(scope="session")
def table_names():
    return (f"t{number}" for number in itertools.count())


@pytest.fixture(params=["csv", "sqlite", "postgresql"])
def as_text(request, tmp_path, table_names):
    """Stores a DataFrame in text columns, on each engine in turn."""

    def store(frame):
        name = next(table_names)
        if request.param == "csv":
            frame.to_csv(tmp_path / name, index=False)
            return tmp_path / name
        if request.param == "sqlite":
            return sqlite_source(tmp_path / name, frame)
        url = request.getfixturevalue("database_url")
        load(url, name, ", ".join(f"{column} text" for column in frame), frame)
        return {"url": url, "table": name}

    return store
