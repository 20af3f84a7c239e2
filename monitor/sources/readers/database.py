"""A table, a query or a cohort in a database, read in one read-only session."""

import re
import secrets
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import chain, islice
from threading import Event
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import (
    Connection,
    FromClause,
    Select,
    column,
    inspect,
    literal_column,
    select,
    table,
)
from sqlalchemy.sql.elements import quoted_name
from sqlalchemy.sql.expression import SelectBase

from monitor.config.model import Study
from monitor.config.source import Source
from monitor.config.types import suggest
from monitor.errors import SourceError
from monitor.sources.columns import ColumnRef
from monitor.sources.deadline import Deadline
from monitor.sources.engines import engine_for
from monitor.sources.engines.column_types import BY_PYTHON_TYPE, ColumnType
from monitor.sources.engines.expressions import Condition, Value
from monitor.sources.engines.self_test import SelfTest
from monitor.sources.messages import ErrorContext
from monitor.sources.readers import session, sharding
from monitor.sources.readers.relation import IDENTIFIERS, SAMPLE_ROWS, Chunk, Field, Relation, find
from monitor.sources.readers.reloads import Reloading
from monitor.sources.readers.sharding import WHOLE, Shard
lazy from monitor.sources.readers.user_query import one_select

_YEAR_1000, _YEAR_9000 = -3.06e10, 2.2e11  # in seconds since 1970
_CHUNK_ROWS = 20_000
_NAME_PART = r'"(?:[^"]|"")+"|\[[^\]]+\]|`[^`]+`|[^.]+'
_Connector = Callable[[str], AbstractContextManager[Connection]]  # joins an exported snapshot


class Database(Relation):
    def __init__(
        self, connection: Connection, zone: ZoneInfo, deadline: Deadline, reconnect: _Connector
    ) -> None:
        self.zone = zone
        self.connection, self.deadline, self.errors = connection, deadline, deadline.errors
        self.dialect = connection.dialect
        self.sql = engine_for(self.dialect.name)
        self._reconnect = reconnect
        self._cursors: dict[Connection, Any] = {}  # those at work, for cancelling
        # The user's SQL takes a placeholder's place after compiling, so that no `%` or `:` in it
        # is ever taken for a parameter. Relations on one connection share both of these.
        self._placeholders: dict[str, str] = {}
        self._own_ctes: list[str] = []
        self._query_parts: tuple[str, ...] = ()

    def beside(self, errors: ErrorContext) -> Database:
        """Another, not yet attached, that one statement can join to this one."""
        other = Database(self.connection, self.zone, self.deadline, self._reconnect)
        other.errors, other._cursors = errors, self._cursors
        other._placeholders, other._own_ctes = self._placeholders, self._own_ctes
        return other

    def attach(self, source: Source, refs: Sequence[ColumnRef] | None) -> None:
        """With no `refs`, every column is attached."""
        placeholder = f"tm_{secrets.token_hex(8)}"
        self.table = table(placeholder).alias("tm_source")
        with session.explained(
            self.connection, self.deadline, self.errors, partial(self._place, source)
        ):
            is_granted = {}
            if source.table:
                parts, self._placeholders[placeholder] = self._table_named(source.table)
                is_granted = self.sql.columns(self.connection, parts)
            else:
                self._placeholders[placeholder] = self._subquery(source.query or "")
            names = list(is_granted) or self._result_names()
            if refs is None:
                usable = (name for name in names if is_granted.get(name, True))
                refs = [ColumnRef("source", name) for name in usable if names.count(name) == 1]
            where = f'"{source.table}"' if source.table else "The query"
            found = {one: names[find(one, names, self.errors, where)] for one in refs}
            if denied := [name for name in found.values() if not is_granted.get(name, True)]:
                raise not_granted({f"{source.table}.{name}" for name in denied}, self.errors)
            self.fields = self._typed(found)
            if self.is_costly:
                rows = self._select(field.column for field in self.fields.values())
                self.is_costly = not self.sql.is_cheap(self._plan(rows))
        # Rows are then sorted or joined by patient, which the tuning for scans would slow.
        has_patients = any(one.key.endswith(".patient") for one in refs)
        if not self.is_costly and not has_patients:
            self.scans_in_parallel = self.sql.tune_for_scans(self.connection)

    def attach_typed(self, rows: FromClause, refs: Sequence[ColumnRef], max_shards: int) -> None:
        self.table, self.is_costly, self.max_shards = rows, True, max_shards
        columns = list(rows.c)
        names = [one.name for one in columns]
        found = {one: columns[find(one, names, self.errors, "The cohort")] for one in refs}
        self.fields = {
            one: Field(
                value.name, BY_PYTHON_TYPE.get(value.type.python_type, ColumnType.OTHER), value
            )
            for one, value in found.items()
        }

    def text(self, field: Field) -> Value:
        """An instant as its seconds: its own text may be in any zone, and may not say which."""
        if field.kind is ColumnType.INSTANT:
            return self.sql.text(self.sql.seconds(field.column, field.kind))
        return super().text(field)

    def sample(self, ref: ColumnRef) -> list[str]:
        if self.fields[ref].kind is not ColumnType.INSTANT:
            return super().sample(ref)
        seconds = (one for one in map(float, super().sample(ref)) if _YEAR_1000 < one < _YEAR_9000)
        return [datetime.fromtimestamp(one, self.zone).isoformat(" ") for one in seconds]

    def is_in(self, value: Value, values: Select[Any]) -> Condition:
        rows = self._select([value])
        return self.sql.is_in(value, values, lambda test: self._plan(rows.where(test)))

    def _plan(self, statement: SelectBase) -> Any:
        with self._cursor(self.connection) as cursor:
            return self.sql.explain(cursor, self._compiled(statement))

    def rows(self, statement: SelectBase) -> list[tuple[Any, ...]]:
        with self._executed(statement) as cursor:
            rows = [tuple(row) for row in cursor.fetchall()]
        self.check_snapshot()
        return rows

    def chunks(self, statement: SelectBase) -> Generator[Chunk]:
        if self.max_shards == 1:
            yield from self._stream(self.connection, self._compiled(statement))
        else:
            yield from self._sharded(statement)
        self.check_snapshot()

    def check_snapshot(self) -> None:
        """After each statement, since some tables are locked only once they are read."""
        if self.sql.was_reloaded(self.connection):
            raise Reloading(self.deadline)

    def self_test(self) -> None:
        test = SelfTest(self.sql)
        with session.explained(
            self.connection, self.deadline, self.errors, lambda _: ", in a self-test of our SQL"
        ):
            [answers] = self.rows(test.statement)
        if wrong := test.wrong_topics(answers):
            raise self.errors.error(
                "source.url",
                f"In a self-test on known constants, this database gave wrong answers for "
                f"{', '.join(wrong)}, so its counts would be wrong too. Export the rows to a "
                "file, or read them through a tested engine.",
            )

    def _sharded(self, statement: SelectBase) -> Generator[Chunk]:
        with ExitStack() as stack:
            connections = [
                self.connection,
                *self._extra_connections(stack, self._compiled(statement)),
            ]
            self.max_shards = len(connections)  # a refusal is not waited for twice
            streams = []
            for number, connection in enumerate(connections):
                if len(connections) > 1:
                    self.sql.tune_for_shards(connection, self.deadline)
                query = self._compiled(statement, Shard(number, len(connections)))
                streams.append(stack.enter_context(closing(self._stream(connection, query))))
            yield from sharding.merge_streams(streams, self.interrupt, self._close_sockets)

    def interrupt(self) -> None:
        for connection, cursor in (self._cursors.copy() or {self.connection: None}).items():
            self.sql.interrupt(connection, cursor)

    def _close_sockets(self) -> None:
        for connection in self._cursors.copy():
            session.close_socket(connection.connection.driver_connection)

    def _extra_connections(self, stack: ExitStack, query: str) -> list[Connection]:
        """More sessions that see the same rows: as many as the server readily gives."""
        snapshot = self.sql.export_snapshot(self.connection)
        extras: list[Connection] = []
        with suppress(SourceError):
            while snapshot and len(extras) < self.max_shards - 1:
                with ExitStack() as attempt:
                    extra = attempt.enter_context(self._reconnect(snapshot))
                    self.sql.take_locks(extra, query)
                    stack.enter_context(attempt.pop_all())
                extras.append(extra)
        return extras

    def _stream(self, connection: Connection, query: str) -> Generator[Chunk]:
        with self._cursor(connection) as cursor, closing(self.sql.stream(cursor, query)) as rows:
            while some := list(islice(rows, _CHUNK_ROWS)):
                self.deadline.check()
                values = np.fromiter(chain.from_iterable(some), object)
                yield list(values.reshape(len(some), -1).T)

    @contextmanager
    def _cursor(self, connection: Connection) -> Iterator[Any]:
        self.deadline.check()
        with closing(connection.connection.cursor()) as self._cursors[connection]:
            try:
                yield self._cursors[connection]
            finally:
                del self._cursors[connection]

    @contextmanager
    def _executed(self, statement: SelectBase) -> Iterator[Any]:
        with self._cursor(self.connection) as cursor:
            self.sql.execute(cursor, self._compiled(statement))
            yield cursor

    def _compiled(self, statement: SelectBase, shard: Shard = WHOLE) -> str:
        """With literals, not parameters: SQL Server takes few, and none in a GROUP BY."""
        options = {"literal_binds": True, "shard": shard}
        text = str(statement.compile(dialect=self.dialect, compile_kwargs=options))
        if self.dialect.paramstyle in ("format", "pyformat"):
            text = text.replace("%%", "%")
        if self._own_ctes:
            rest = f", {text.removeprefix('WITH ')}" if text.startswith("WITH ") else text
            text = f"WITH {'\n, '.join(self._own_ctes)}\n{rest}"
        for placeholder, own in self._placeholders.items():
            text = text.replace(placeholder, own)
        return text

    def _subquery(self, query: str) -> str:
        self.is_costly = True
        ctes, body = one_select(query, self.sql.sqlglot_dialect or self.dialect.name, self.errors)
        self._query_parts = (ctes, body)
        if ctes and not self.sql.allows_nested_with:
            self._own_ctes.append(ctes)
            ctes = ""
        return f"(WITH {ctes} {body}\n)" if ctes else f"({body}\n)"

    @property
    def _no_rows(self) -> SelectBase:
        """It needs no right that the user's own query does not."""
        return select(literal_column("*")).select_from(self.table).limit(0)

    def _result_names(self) -> list[str]:
        with self._executed(self._no_rows) as cursor:
            cursor.fetchall()
            return [one[0] for one in cursor.description]

    def _place(self, source: Source, error: BaseException) -> str:
        """Where an error in `attach` lies. The query's own words may hold a patient's number."""
        if source.query is None:
            return f', in "{source.table}"'
        if (position := self.sql.error_position(error)) is not None:
            sent = self._compiled(self._no_rows)
            for part in self._query_parts:
                if 0 <= (offset := position - sent.find(part)) < len(part):
                    lines = source.query[: source.query.find(part) + offset].split("\n")
                    return f", at line {len(lines)}, column {len(lines[-1]) + 1} of the query"
        return ", in the query"

    def _typed(self, names: dict[ColumnRef, str]) -> dict[ColumnRef, Field]:
        columns: dict[ColumnRef, Value] = {
            ref: column(quoted_name(name, quote=True)) for ref, name in names.items()
        }
        # Where values must show a type, an identifier's are still not fetched.
        sampled = (
            [] if self.sql.has_type_codes else [r for r in names if not r.key.endswith(IDENTIFIERS)]
        )
        values = {}
        if sampled:
            rows = self.rows(self._select(columns[ref] for ref in sampled).limit(SAMPLE_ROWS))
            values = dict(zip(sampled, zip(*rows, strict=True), strict=False))
        no_rows = self._compiled(self._select(columns.values()).limit(0))
        with self._cursor(self.connection) as cursor:
            codes = dict(zip(names, self.sql.type_codes(cursor, no_rows), strict=False))
        fields = {}
        for ref, name in names.items():
            kind = self.sql.column_type(codes[ref], values.get(ref, ()))
            if kind is ColumnType.INSTANT and kind not in self.sql.time_literals:
                raise self.errors.error(
                    ref.key,
                    f'"{name}" holds times with a zone, which this engine might shift by its own. '
                    "In a `query`, convert them to plain times in the model's `timezone`.",
                )
            fields[ref] = Field(name, kind, columns[ref])
        return fields

    def _select(self, columns: Iterable[Value]) -> Select[Any]:
        return select(*(one.label(f"c{n}") for n, one in enumerate(columns))).select_from(
            self.table
        )

    def _table_named(self, typed: str) -> tuple[list[str], str]:
        """As the database spells it: in parts, and quoted."""
        parts = [_unquoted(part.strip()) for part in re.findall(_NAME_PART, typed)] or [typed]
        preparer = self.dialect.identifier_preparer
        if len(parts) > 2 or not self.sql.matches_names:
            return parts, ".".join(map(preparer.quote, parts))
        inspector = inspect(self.connection)
        schema = parts[0] if len(parts) == 2 else None
        if not inspector.has_table(parts[-1], schema):
            schema = schema and self._among(schema, inspector.get_schema_names(), "schema")
            known = self.sql.table_names(inspector, schema)
            parts = [*filter(None, [schema]), self._among(parts[-1], known, "table")]
        self.is_costly = parts[-1] in inspector.get_view_names(schema)
        return parts, ".".join(map(preparer.quote_identifier, parts)).replace("%%", "%")

    def _among(self, typed: str, known: list[str], what: str) -> str:
        alike = [name for name in known if name.casefold() == typed.casefold()]
        if typed in known or len(alike) == 1:
            return typed if typed in known else alike[0]
        hint = suggest(typed, known) if known else "Check the name, and give it as schema.table."
        raise self.errors.error("source.table", f'There is no {what} "{typed}". {hint}')


def not_granted(columns: Iterable[str], errors: ErrorContext) -> SourceError:
    return errors.error(
        "source",
        f"This account may not read {', '.join(sorted(columns))}. Grant it SELECT on each.",
    )


def _unquoted(part: str) -> str:
    if part.startswith('"') and part.endswith('"'):
        return part[1:-1].replace('""', '"')
    return part[1:-1] if part[:1] + part[-1:] in ("[]", "``") else part


@contextmanager
def connected(source: Source, zone: ZoneInfo, deadline: Deadline) -> Iterator[Database]:
    assert source.url is not None
    connect = partial(session.session, source.url.get_secret_value(), zone, deadline)
    with connect() as connection:
        database = Database(connection, zone, deadline, connect)
        with deadline.interrupting(database.interrupt):
            database.self_test()
            try:
                yield database
            except SourceError:
                # A table that only seemed empty may be the cause.
                with suppress(*session.failures(connection)):
                    database.check_snapshot()
                raise


def describe_connection(study: Study) -> str | None:
    """How the source's database answers, in words; None for a file."""
    if study.source is None or study.source.url is None:
        return None
    deadline = Deadline(study.source.timeout, Event(), ErrorContext.of(study))
    with connected(study.source, study.timezone, deadline) as database:
        return (
            f"connected, {database.sql.encryption(database.connection)}; "
            f"{database.dialect.name} passed all {len(SelfTest(database.sql).checks)} self-tests"
        )
