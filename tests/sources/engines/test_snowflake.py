"""No Snowflake is at hand. Its own dialect compiles each statement, which is held to the functions
that its manual lists, and then translated by sqlglot and run on DuckDB."""

import re
from copy import deepcopy
from unittest.mock import Mock

import duckdb
import pytest
import sqlglot
lazy from snowflake.connector.constants import FIELD_NAME_TO_ID
lazy from snowflake.connector.cursor import ResultMetadata
lazy from snowflake.sqlalchemy.snowdialect import SnowflakeDialect

from monitor.errors import SourceError
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.self_test import SelfTest
from monitor.sources.engines.snowflake import Snowflake
from monitor.sources.readers.duckdb_session import DuckDbRelation
from tests.support import warehouse
from tests.support.sources import MONTHS, assert_same, counted

pytestmark = pytest.mark.snowflake

FUNCTIONS = """ABS CAST COALESCE COUNT DATE_PART EXP EXTRACT FIRST_VALUE FLOOR GROUPING LAG LEAD
    LN LOWER MAX MIN NULLIF REPLACE ROW_NUMBER SETS SUM TRIM TRY_TO_DOUBLE"""
TEXT_TIMES = ("all as text", "times in words")


def translated(statement):
    text = str(
        statement.compile(dialect=SnowflakeDialect(), compile_kwargs={"literal_binds": True})
    )
    text = text.replace("%%", "%")
    assert {name.upper() for name in re.findall(r"(\w+)\(", text)} <= set(FUNCTIONS.split())
    assert not re.search(r"\(-?[\d.]+e", text), "a literal that would be a decimal"
    return sqlglot.transpile(text, read="snowflake", write="duckdb")[0]


def as_snowflake(monkeypatch):
    monkeypatch.setattr(DuckDbRelation, "sql", Snowflake())
    monkeypatch.setattr(
        DuckDbRelation,
        "_run",
        lambda self, statement, ending="": self.connection.execute(translated(statement)),
    )


@pytest.mark.parametrize("name", [name for name in warehouse.STUDIES if name not in TEXT_TIMES])
def test_the_translated_query_gives_the_same_tallies(monkeypatch, name):
    rows, orders = (frame for _, frame in warehouse.tables().values())
    rows = rows.assign(day=rows.time.dt.normalize())
    settings = deepcopy(warehouse.STUDIES[name])
    for events in settings.get("events", {}).values():
        events["file"] = events.pop("table")  # for which a DataFrame stands in
    frames = {"event_frames": dict.fromkeys(settings.get("events", ()), orders)}
    expected = counted(rows, MONTHS, request=frames, **settings)
    as_snowflake(monkeypatch)
    assert_same(counted(rows, MONTHS, request=frames, **settings), expected)


def test_numbers_are_read_from_text_and_times_are_not(monkeypatch):
    rows = warehouse.tables()["decisions"][1]
    columns = {"time": "time", "score": "typed_score", "treated": "typed_flag"}
    expected = counted(rows, MONTHS, columns=columns)
    as_snowflake(monkeypatch)
    assert_same(counted(rows, MONTHS, columns=columns), expected)
    with pytest.raises(SourceError, match="Cast it in a `query`"):
        counted(rows, MONTHS, columns=columns | {"time": "typed_time"})


def test_the_translated_self_test_passes():
    test = SelfTest(Snowflake())
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'America/Los_Angeles'")
        assert test.wrong_topics(connection.execute(translated(test.statement)).fetchone()) == []


@pytest.mark.parametrize(
    ("name", "scale", "kind"),
    [
        ("FIXED", 0, ColumnType.INTEGER),
        ("FIXED", 4, ColumnType.NUMBER),
        ("REAL", None, ColumnType.DOUBLE),
        ("TEXT", None, ColumnType.TEXT),
        ("BOOLEAN", None, ColumnType.BOOLEAN),
        ("DATE", None, ColumnType.DATE),
        ("TIMESTAMP_NTZ", 9, ColumnType.TIMESTAMP),
        ("TIMESTAMP_LTZ", 9, ColumnType.INSTANT),
        ("TIMESTAMP_TZ", 9, ColumnType.INSTANT),
        ("VARIANT", None, ColumnType.OTHER),
    ],
)
def test_the_connector_s_type_codes_are_understood(name, scale, kind):
    described = ResultMetadata("c0", FIELD_NAME_TO_ID[name], None, None, 38, scale, True)
    [code] = Snowflake().type_codes(Mock(describe=lambda _: [described]), "")
    assert Snowflake().column_type(code) is kind
