"""DuckDB, on which files and DataFrames are counted."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Double, and_, case, func, try_cast
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import SQLCompiler

from monitor.sources.engines.base import RegexEngine
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.expressions import Condition, Value, divide, int_literal


class _Compiler(SQLCompiler):
    def visit_try_cast(self, cast: Any, **options: Any) -> str:
        return f"TRY_{self.visit_cast(cast, **options)}"  # type: ignore[no-untyped-call]


class Dialect(DefaultDialect):
    """Only for compiling: the published dialects lag behind DuckDB's releases."""

    name = "duckdb"
    supports_native_boolean = True
    statement_compiler = _Compiler


class DuckDB(RegexEngine):
    names = ("duckdb",)
    materialized = "MATERIALIZED"  # it then streams the rows to every reader at once
    splits_large_aggregates = True
    filters_cells = False  # it would work out each row's window a second time
    runs_omop = True

    def trim(self, text: Value) -> Value:
        """Its own takes ten times as long as a look at both ends."""
        ends = text, func.array_extract(text, int_literal(-1))
        is_bare = and_(*(end.between("!", "}") for end in ends))
        return case((is_bare, text), else_=super().trim(text))

    def try_number(self, text: Value) -> Value:
        return try_cast(text, Double)

    def seconds(self, time: Value, kind: ColumnType) -> Value:
        if kind is ColumnType.INSTANT:  # `epoch` would go through the slow zone rules
            return divide(func.epoch_us(time), 1e6)
        return func.epoch(time, type_=Double)

    def quick_seconds(self, text: Value, formats: Sequence[str]) -> Value | None:
        if not formats:
            return None
        return divide(func.epoch_us(func.try_strptime(text, func.list_value(*formats))), 1e6)

    def matches(self, text: Value, pattern: str) -> Condition:
        return func.regexp_matches(text, pattern)
