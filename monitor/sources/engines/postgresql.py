"""PostgreSQL."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from sqlalchemy import (
    TIMESTAMP,
    URL,
    Connection,
    Double,
    Inspector,
    Integer,
    Select,
    any_,
    cast,
    func,
    literal_column,
    select,
    text,
)
lazy from psycopg import capabilities

from monitor.connections import libpq_encryption
from monitor.sources.deadline import Deadline
from monitor.sources.engines.base import FETCH_ROWS, PlanOf, RegexEngine
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import Condition, Value

# Messages that name only types and what the catalog holds.
_SAFE_MESSAGES = re.compile(
    r"permission denied for |cannot execute |materialized view |operator does not exist"
    r"|\w+ types [\w ]+ cannot be matched"
)
# Scans and joins of local tables. The cost of a function or a foreign table is only a guess.
_STREAMING_NODES = re.compile(
    r"(Seq|Subquery|Index|Index Only|Bitmap \w+) Scan|Bitmap(And|Or)|Hash|(Hash|Merge) Join"
    r"|Nested Loop|Memoize|Materialize|Append|Result|Gather"
)
_ARRAY_TEST = re.compile(r"= ANY \(+(\$|InitPlan)")
_CHEAP_ROW = 0.1  # a scan costs about 0.02 a row, and our own work on it 0.2
_UNDEFINED_COLUMN, _LOCK_NOT_AVAILABLE = "42703", "55P03"
# It expects a group for every tenth row, and would sort rather than risk a hash table that large.
_MORE_HASH_MEMORY = text("""
    SELECT set_config('hash_mem_multiplier', '6', true)
    WHERE current_setting('hash_mem_multiplier', true) IS NOT NULL""")
_COLUMNS = text("""
    SELECT attname, has_column_privilege(attrelid, attnum, 'SELECT') FROM pg_attribute
    WHERE attrelid = to_regclass(:name) AND attnum > 0 AND NOT attisdropped ORDER BY attnum""")
# A session keeps a lock on all that it has read, through views and functions too. `pg_class` is
# as the snapshot saw it, while the functions give the present. Lower OIDs are the system's own.
_WAS_RELOADED = text("""
    SELECT EXISTS (
        SELECT FROM pg_locks LEFT JOIN pg_class ON pg_class.oid = relation
        WHERE pid = pg_backend_pid() AND relation >= 16384
        AND (nullif(relfilenode, 0), quote_ident(relname)) IS DISTINCT FROM
            (pg_relation_filenode(relation),
            (pg_identify_object('pg_class'::regclass, relation, 0)).name))""")
# By type OID. A char(n) is left out: its padding must go through a cast to text.
_TYPES = {
    16: ColumnType.BOOLEAN,
    **dict.fromkeys((20, 21, 23), ColumnType.INTEGER),
    **dict.fromkeys((25, 1043), ColumnType.TEXT),
    700: ColumnType.REAL,
    701: ColumnType.DOUBLE,
    1700: ColumnType.NUMBER,
    1082: ColumnType.DATE,
    1114: ColumnType.TIMESTAMP,
    1184: ColumnType.INSTANT,
}


class PostgreSQL(RegexEngine):
    names = ("postgresql", "postgres")
    sqlglot_dialect = "postgres"
    materialized = "MATERIALIZED"
    # A bare 0 is still a cast when the planner asks, and it then keeps to one core.
    step_fence = "OFFSET '0'"
    cohort_fence = "OFFSET 0"
    packs_numbers = True
    runs_omop = True
    safe_exp = "exp(greatest({}, -700))"  # it raises on underflow
    default_driver = "psycopg"
    connect_timeouts: ClassVar = {"psycopg": "connect_timeout", "psycopg2": "connect_timeout"}
    matches_names = True
    has_type_codes = True
    int32_codes = (23,)
    can_shard = True

    def seconds(self, time: Value, kind: ColumnType) -> Value:
        if kind is ColumnType.DATE:
            time = cast(time, TIMESTAMP)
        return func.date_part("epoch", time, type_=Double)  # `extract` gives a slow decimal

    def days_reached(self, day: Value, edges: Sequence[int]) -> Value:
        array: Value = literal_column(f"CAST('{{{','.join(map(str, edges))}}}' AS float8[])")
        return func.width_bucket(day, array, type_=Integer)

    def date_part(self, part: str, time: Value) -> Value:
        return func.date_part(literal_column(f"'{part}'"), time)

    def connect_arguments(self, url: URL, deadline: Deadline) -> dict[str, Any]:
        for_psycopg = {
            "fallback_application_name": "threshold-monitor",
            "keepalives_idle": 60,  # to notice a server that vanishes during a long query
            "client_encoding": "utf8",
        }
        arguments = super().connect_arguments(url, deadline)
        return arguments | for_psycopg if url.get_driver_name() == "psycopg" else arguments

    def begin(
        self, connection: Connection, zone: ZoneInfo, deadline: Deadline, snapshot: str | None
    ) -> None:
        # One snapshot for all statements. The server's limit holds even if this process dies.
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if snapshot:
            connection.exec_driver_sql(f"SET TRANSACTION SNAPSHOT '{snapshot}'")
        settings = {
            "statement_timeout": str(deadline.milliseconds),
            # Under the default `deadlock_timeout`: else a load that needs a table that we hold,
            # while we wait for one that it holds, would be the one to be killed.
            "lock_timeout": "500ms",
            "TimeZone": zone.key,
            "DateStyle": "ISO",
            "synchronize_seqscans": "off",  # so that the first rows are the same each time
            "extra_float_digits": "3",
            "work_mem": "64MB",
            "jit": "off",
        }
        _set_for_transaction(connection, settings)
        connection.execute(_MORE_HASH_MEMORY)

    def is_in(self, value: Value, values: Select[Any], plan_of: PlanOf) -> Condition:
        """It would scan the table for IN. An array uses an index, but is far slower without one."""
        in_array = value == any_(func.array(values.scalar_subquery()))
        nodes = list(_nodes(plan_of(in_array)))

        def tests_array(condition: str) -> bool:
            return any(_ARRAY_TEST.search(node.get(condition, "")) for node in nodes)

        is_indexed = tests_array("Index Cond") and not tests_array("Filter")
        return in_array if is_indexed else value.in_(values)

    def explain(self, cursor: Any, query: str) -> Any:
        self.execute(cursor, f"EXPLAIN (FORMAT JSON) {query}")
        [([explained],)] = cursor.fetchall()
        return explained["Plan"]

    def is_cheap(self, plan: Any) -> bool:
        streams = all(_STREAMING_NODES.fullmatch(node["Node Type"]) for node in _nodes(plan))
        return streams and bool(plan["Total Cost"] <= _CHEAP_ROW * max(plan["Plan Rows"], 1))

    def tune_for_scans(self, connection: Connection) -> bool:
        """It expects a group for every tenth row, and so would sort the table on one core."""
        settings = {
            "enable_sort": "off",
            "parallel_tuple_cost": "0",
            "jit": "on",
            "jit_above_cost": "500000",  # compiling pays on a backfill, not on a routine cycle
        }
        _set_for_transaction(connection, settings)
        return True

    def execute(self, cursor: Any, query: str) -> None:
        if _is_psycopg(cursor):
            cursor.execute(query, prepare=True)  # the server then takes one statement only
        else:
            cursor.execute(query)

    def stream(self, cursor: Any, query: str) -> Generator[tuple[Any, ...]]:
        if not _is_psycopg(cursor):
            yield from super().stream(cursor, query)
            return
        # Unlike a named cursor, this lets the server use all its cores.
        size = FETCH_ROWS if capabilities.has_stream_chunked() else 1
        yield from cursor.stream(query, binary=True, size=size)

    def encryption(self, connection: Connection) -> str:
        driver = connection.connection.driver_connection
        return libpq_encryption(driver) if _is_psycopg(driver) else super().encryption(connection)

    def was_reloaded(self, connection: Connection) -> bool:
        return bool(connection.scalar(_WAS_RELOADED))

    def columns(self, connection: Connection, table: Sequence[str]) -> dict[str, bool]:
        name = ".".join('"' + part.replace('"', '""') + '"' for part in table)
        return dict(connection.execute(_COLUMNS, {"name": name}).all())

    def table_names(self, inspector: Inspector, schema: str | None) -> list[str]:
        return super().table_names(inspector, schema) + inspector.get_materialized_view_names(
            schema
        )

    def column_type(self, code: Any, values: Sequence[Any] = ()) -> ColumnType:
        return _TYPES.get(code, ColumnType.OTHER)

    def is_reloading(self, error: BaseException) -> bool:
        return _diagnosis(error, "sqlstate") == _LOCK_NOT_AVAILABLE

    def safe_message(self, error: BaseException) -> str | None:
        if _diagnosis(error, "context"):  # from a function, which may put a row in any message
            return None
        if _diagnosis(error, "sqlstate") == _UNDEFINED_COLUMN:
            return _diagnosis(error, "message_hint") or None
        message = _diagnosis(error, "message_primary")
        return f"{message}." if _SAFE_MESSAGES.match(message) else None

    def error_position(self, error: BaseException) -> int | None:
        position = _diagnosis(error, "statement_position")
        return int(position) - 1 if position else None

    def export_snapshot(self, connection: Connection) -> str | None:
        is_allowed = func.has_function_privilege("pg_export_snapshot()", "EXECUTE")
        if not connection.scalar(select(is_allowed)):
            return None
        return str(connection.scalar(select(func.pg_export_snapshot())))

    def take_locks(self, connection: Connection, query: str) -> None:
        with closing(connection.connection.cursor()) as cursor:
            self.execute(cursor, f"EXPLAIN {query}")

    def tune_for_shards(self, connection: Connection, deadline: Deadline) -> None:
        settings = {
            # A shard that ends early waits for the slowest.
            "idle_in_transaction_session_timeout": str(deadline.milliseconds),
            "max_parallel_workers_per_gather": "0",  # they would compete with the other shards
            "work_mem": "16MB",  # small sorts stay in the CPU's cache
            "jit": "on",
            # Compiling takes a second, which a shard of about six seconds earns back.
            "jit_above_cost": "2000000",
            "jit_optimize_above_cost": "2000000",
            "jit_inline_above_cost": "-1",
        }
        _set_for_transaction(connection, settings)


def _nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for child in plan.get("Plans", ()):
        yield from _nodes(child)


def _set_for_transaction(connection: Connection, settings: dict[str, str]) -> None:
    connection.execute(select(*(func.set_config(*pair, True) for pair in settings.items())))


def _diagnosis(error: BaseException, field: str) -> str:
    return getattr(getattr(error, "diag", None), field, None) or ""


def _is_psycopg(cursor_or_connection: Any) -> bool:
    return type(cursor_or_connection).__module__.partition(".")[0] == "psycopg"
