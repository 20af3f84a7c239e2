"""What an engine may do its own way. All else in a query or a session is written once."""

import math
import warnings
from collections.abc import Callable, Generator, Sequence
from datetime import date
from itertools import pairwise
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

import numpy as np
import sqlalchemy
from sqlalchemy import (
    URL,
    Connection,
    Double,
    Inspector,
    NullPool,
    Select,
    String,
    case,
    cast,
    create_engine,
    exc,
    extract,
    func,
    inspect,
    literal_column,
)

from monitor.sources.deadline import Deadline
from monitor.sources.engines.column_types import BY_PYTHON_TYPE, ColumnType
from monitor.sources.engines.expressions import (
    DAY,
    Condition,
    Value,
    days_since_1970,
    divide,
    edges_reached,
    floor,
    int_literal,
    seconds_of_day,
    step_function,
)

type PlanOf = Callable[[Condition], Any]

CONNECT_SECONDS = 10
FETCH_ROWS = 5000
SPACES = " \t\r\n\u00a0"
# The lengths are bounded because PostgreSQL raises on a number past a double's range.
_NUMBER = "^ *[+-]?([0-9]{1,40}[.]?[0-9]{0,80}|[.][0-9]{1,80})([eE][+-]?[01]?[0-9]{1,2})? *$"


class Engine:
    """Standard SQL and a plain DB-API driver. A subclass overrides what differs."""

    names: tuple[str, ...] = ()  # of its SQLAlchemy dialects
    sqlglot_dialect: str | None = None  # if not named as in SQLAlchemy
    package: str | None = None  # that installs its dialect

    # How one statement gives several aggregates from a single pass over the source.
    one_pass: Literal["grouping sets", "union"] = "union"
    splits_large_aggregates = False  # into statements of their own, which need less memory
    filters_cells = True  # drops the uncounted rows itself; else they are dropped once fetched
    materialized = ""  # makes it compute a CTE once
    # Endings of a SELECT that keep the planner from computing its columns again at each use.
    step_fence = ""
    cohort_fence = ""
    packs_numbers = False  # with `float8send`
    has_regex = False
    has_untyped_columns = False  # so that any column can be compared with text
    allows_nested_with = True
    runs_omop = False

    # The time types that it can read, each with a constant for the self-test, from a UTC time.
    time_literals: ClassVar[dict[ColumnType, str]] = {
        ColumnType.DATE: "DATE '{:%F}'",
        ColumnType.TIMESTAMP: "TIMESTAMP '{:%F %T}'",
    }

    # The SQL of the functions in `functions.py`.
    ln = "ln({})"
    safe_exp = "exp({})"
    day_number = "(CAST({} AS DATE) - DATE '1900-01-01')"
    date_of = "(DATE '1900-01-01' + CAST({} AS INTEGER))"
    second_of_day = "CAST(floor(date_part('epoch', CAST(CAST({} AS TIMESTAMP) AS TIME))) AS INT)"
    unless_blank = "{}"

    def double(self, value: Value) -> Value:
        return cast(value, Double)

    def text(self, value: Value) -> Value:
        return cast(value, String(400))

    def trim(self, text: Value) -> Value:
        return func.trim(text, type_=String)

    def is_true(self, boolean: Value) -> Condition:
        return boolean

    def try_number(self, text: Value) -> Value:
        """NULL where the text is no plain number."""
        return case((self.matches(text, _NUMBER), self.double(text)))

    def seconds(self, time: Value, kind: ColumnType) -> Value:
        """Since 1970: by the wall clock, or for an instant in UTC."""
        days = days_since_1970(*(extract(part, time) for part in ("year", "month", "day")))
        seconds = self.double(days) * int_literal(DAY)
        return seconds if kind is ColumnType.DATE else seconds + seconds_of_day(time)

    def quick_seconds(self, text: Value, formats: Sequence[str]) -> Value | None:
        """Text times by the engine's own reader, where that is fast and strict; else NULL.

        The formats are those seen in a sample. With `%z` they all have it, and this gives UTC.
        """
        return None

    def day(self, day: date) -> Value:
        return literal_column(f"DATE '{day.isoformat()}'")

    def days_reached(self, day: Value, edges: Sequence[int]) -> Value:
        """How many of the rising day numbers a day has reached."""
        lengths = {later - earlier for earlier, later in pairwise(edges[1:-1])}
        if len(lengths) != 1:
            return edges_reached(day, edges)
        # Days or weeks, of which there can be thousands. The first and last may be cut short.
        middle = floor(divide(day - int_literal(edges[1]), lengths.pop())) + int_literal(2)
        results = [
            int_literal(0),
            int_literal(1),
            middle,
            int_literal(len(edges) - 1),
            int_literal(len(edges)),
        ]
        return step_function(
            day, [int_literal(edge) for edge in (*edges[:2], *edges[-2:])], results
        )

    def matches(self, text: Value, pattern: str) -> Condition:
        return text.regexp_match(pattern)

    def rewrite(self, text: Value, pattern: str, replacement: str) -> Value:
        return func.regexp_replace(text, pattern, replacement, type_=String)

    def split_part(self, text: Value, mark: str, number: int) -> Value:
        return func.split_part(text, mark, int_literal(number))

    def date_part(self, part: str, time: Value) -> Value:
        return extract(part, time)

    # Sessions

    default_driver = ""  # for a URL that names none
    connect_timeouts: ClassVar[dict[str, str]] = {}  # each driver's name for the option

    def create(self, url: URL, deadline: Deadline) -> sqlalchemy.Engine:
        if self.default_driver and url.drivername in self.names:
            url = url.set(drivername=f"{self.names[0]}+{self.default_driver}")
        defaults = self.connect_arguments(url, deadline)
        arguments = {name: value for name, value in defaults.items() if name not in url.query}
        return create_engine(url, poolclass=NullPool, hide_parameters=True, connect_args=arguments)

    def connect_arguments(self, url: URL, deadline: Deadline) -> dict[str, Any]:
        """The URL's own options override these."""
        option = self.connect_timeouts.get(url.get_driver_name())
        seconds = min(CONNECT_SECONDS, math.ceil(deadline.limit.total_seconds()))
        return {option: seconds} if option else {}

    def begin(
        self, connection: Connection, zone: ZoneInfo, deadline: Deadline, snapshot: str | None
    ) -> None:
        """Starts a read-only transaction, and sets the session's zone and time limit."""

    def is_in(self, value: Value, values: Select[Any], plan_of: PlanOf) -> Condition:
        """Whether a source's column has one of a few values. `plan_of` explains such a filter."""
        return value.in_(values)

    def explain(self, cursor: Any, query: str) -> Any:
        """Its plan, for `is_in` and `is_cheap`."""
        return None

    def is_cheap(self, plan: Any) -> bool:
        """Whether a query costs little more to read or sample than a table."""
        return False

    def tune_for_scans(self, connection: Connection) -> bool:
        """Before a plain table is read. Whether it then runs each GROUP BY on all cores."""
        return False

    def execute(self, cursor: Any, query: str) -> None:
        cursor.execute(query)

    def stream(self, cursor: Any, query: str) -> Generator[tuple[Any, ...]]:
        cursor.execute(query)
        while rows := cursor.fetchmany(FETCH_ROWS):
            yield from map(tuple, rows)

    def interrupt(self, connection: Connection, cursor: Any) -> None:
        """Stops a running statement, from another thread. DB-API has no standard way."""
        driver = connection.connection.driver_connection
        for owner, method in (
            (driver, "cancel_safe"),
            (driver, "interrupt"),
            (driver, "cancel"),
            (cursor, "cancel"),
        ):
            if hasattr(owner, method):
                getattr(owner, method)()
                return

    def encryption(self, connection: Connection) -> str:
        return "but its driver does not say whether it is encrypted"

    def was_reloaded(self, connection: Connection) -> bool:
        """Whether a table that this session has read was replaced after its snapshot."""
        return False

    # Tables and their columns

    matches_names = False  # whether names are looked up in its catalog, in any case
    has_type_codes = False  # else a column's type is told from its values
    int32_codes: tuple[object, ...] = ()

    list_columns = ""  # a statement that gives a table's column names first; else it is inspected

    def columns(self, connection: Connection, table: Sequence[str]) -> dict[str, bool]:
        """Each column's name, and whether we may read it. Empty if the catalog does not say."""
        dialect = connection.dialect
        if self.list_columns:
            name = ".".join(map(dialect.identifier_preparer.quote, table))
            listed = connection.exec_driver_sql(self.list_columns.format(name))
            return {row[0]: True for row in listed}
        try:
            with warnings.catch_warnings(action="ignore", category=exc.SAWarning):  # unknown types
                found = inspect(connection).get_columns(table[-1], ".".join(table[:-1]) or None)
        except exc.NoSuchTableError:  # a synonym, say
            return {}
        as_stored = dialect.denormalize_name if dialect.requires_name_normalize else str
        return {as_stored(column["name"]): True for column in found}

    def table_names(self, inspector: Inspector, schema: str | None) -> list[str]:
        return inspector.get_table_names(schema) + inspector.get_view_names(schema)

    def type_codes(self, cursor: Any, query: str) -> list[Any]:
        """Of the columns of a query that gives no rows."""
        self.execute(cursor, query)
        cursor.fetchall()
        return [column[1] for column in cursor.description]

    def column_type(self, code: Any, values: Sequence[Any] = ()) -> ColumnType:
        """From the type code in a cursor's description, or from some of the column's values."""
        present = [value for value in values if value is not None]
        if not present:
            return (
                BY_PYTHON_TYPE.get(code, ColumnType.OTHER)
                if isinstance(code, type)
                else ColumnType.OTHER
            )
        if getattr(present[0], "tzinfo", None):
            return ColumnType.INSTANT
        if isinstance(present[0], float) and all(float(np.float32(v)) == v for v in present):
            return ColumnType.REAL
        return BY_PYTHON_TYPE.get(type(present[0]), ColumnType.OTHER)

    # Errors

    def is_unreachable(self, error: BaseException) -> bool:
        """For a driver that connects only with its first statement."""
        return False

    def is_reloading(self, error: BaseException) -> bool:
        """Whether a load stood in the way, so that a later try may work."""
        return False

    def safe_message(self, error: BaseException) -> str | None:
        """Those of the error's words that can quote neither a row nor the user's query."""
        return None

    def error_position(self, error: BaseException) -> int | None:
        """The index in the statement at which the engine stopped."""
        return None

    def error_name(self, error: BaseException) -> str:
        return f"{type(error).__name__} {getattr(error, 'sqlstate', None) or ''}".strip()

    # Sharding, which needs several sessions that see one snapshot

    can_shard = False

    def export_snapshot(self, connection: Connection) -> str | None:
        return None

    def take_locks(self, connection: Connection, query: str) -> None:
        """Those that the query needs."""

    def tune_for_shards(self, connection: Connection, deadline: Deadline) -> None:
        pass


class RegexEngine(Engine):
    has_regex = True
    time_literals: ClassVar = Engine.time_literals | {
        ColumnType.INSTANT: "CAST('{:%F %T}+00:00' AS TIMESTAMP WITH TIME ZONE)"
    }

    def text(self, value: Value) -> Value:
        return cast(value, String)

    def trim(self, text: Value) -> Value:
        return func.trim(text, SPACES, type_=String)
