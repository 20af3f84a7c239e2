"""Embedded DuckDB, on which files and DataFrames are counted."""

import re
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
from sqlalchemy import column, table
from sqlalchemy.sql.expression import SelectBase

from monitor.sources.columns import ColumnRef
from monitor.sources.deadline import Deadline
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.engines.duckdb import Dialect, DuckDB
from monitor.sources.messages import ErrorContext
from monitor.sources.readers.relation import MAX_CELLS, Chunk, Field, Relation

# Work spills to disk past the memory limit, but each thread needs buffers of its own.
MB_PER_THREAD = 256
USUAL_MB_PER_THREAD = 168  # more is taken only if a statement needs it
MAX_THREADS = 16
_SHARE_OF_MEMORY = 0.25  # several models may be counted at once


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class DuckDbRelation(Relation):
    sql = DuckDB()

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        scratch: Path,
        deadline: Deadline,
        name: str = "tm_source",
    ) -> None:
        self.connection, self.scratch = connection, scratch
        self.deadline, self.errors = deadline, deadline.errors
        self.name, self.table = name, table(name)

    def beside(self, errors: ErrorContext) -> DuckDbRelation:
        """Another, not yet attached, that one statement can join to this one."""
        folder = Path(tempfile.mkdtemp(prefix="tm_", dir=self.scratch))
        other = DuckDbRelation(self.connection, folder, self.deadline, folder.name)
        other.errors = errors
        return other

    def attach(
        self, view: str, refs: Sequence[ColumnRef], kinds: Sequence[ColumnType] = ()
    ) -> None:
        """The view has the wanted columns, in order, as c0, c1 and so on."""
        self.connection.execute(f"CREATE OR REPLACE VIEW {self.name} AS {view}")
        if not kinds:
            described = self.connection.execute(f"DESCRIBE {self.name}").fetchall()
            kinds = [ColumnType.of_type(row[1]) for row in described]
        self.fields = {
            one: Field(one.name, kind, column(f"c{n}"))
            for n, (one, kind) in enumerate(zip(refs, kinds, strict=False))
        }

    def rows(self, statement: SelectBase) -> list[tuple[Any, ...]]:
        return self._run(statement).fetchall()

    def chunks(self, statement: SelectBase) -> Generator[Chunk]:
        columns = self._run(statement, f" LIMIT {MAX_CELLS + 1}").fetchnumpy()
        yield [np.asanyarray(values) for values in columns.values()]

    def _run(self, statement: SelectBase, ending: str = "") -> duckdb.DuckDBPyConnection:
        self.deadline.check()
        query = statement.compile(dialect=Dialect(), compile_kwargs={"literal_binds": True})
        try:
            return self.connection.execute(f"{query}{ending}")
        except duckdb.OutOfMemoryException:  # not all work can spill
            _limit_memory(self.connection, MB_PER_THREAD)
            return self.connection.execute(f"{query}{ending}")


@contextmanager
def open_duckdb(zone: ZoneInfo, deadline: Deadline) -> Iterator[DuckDbRelation]:
    # The folder is the owner's alone, and goes with all that was spilt or converted into it.
    with tempfile.TemporaryDirectory(prefix="threshold-monitor-") as scratch:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": scratch,
            # Joins are written with the small table last. It takes any CSV file to be tiny.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }
        try:
            with closing(duckdb.connect(config=settings)) as connection:
                connection.execute(
                    f"SET enable_progress_bar = false; SET TimeZone = {quoted(zone.key)}"
                )
                _size_to_machine(connection)
                with deadline.interrupting(connection.interrupt):
                    yield DuckDbRelation(connection, Path(scratch), deadline)
        except duckdb.Error as error:
            deadline.check()
            raise _explained(error, deadline.errors) from None


def _size_to_machine(connection: duckdb.DuckDBPyConnection) -> None:
    """DuckDB's defaults tell the cores and memory that we may use, in a container too."""
    [(cores, memory)] = connection.execute(
        "SELECT current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))"
    ).fetchall()
    affordable = int(memory * _SHARE_OF_MEMORY / 1e6 / MB_PER_THREAD)
    threads = min(cores, max(affordable, 2), MAX_THREADS)
    connection.execute(f"SET threads = {threads}")
    _limit_memory(connection, USUAL_MB_PER_THREAD)


def _limit_memory(connection: duckdb.DuckDBPyConnection, megabytes_per_thread: int) -> None:
    [(threads,)] = connection.execute("SELECT current_setting('threads')").fetchall()
    connection.execute(f"SET memory_limit = '{megabytes_per_thread * max(threads, 2)}MB'")


def _explained(error: duckdb.Error, errors: ErrorContext) -> BaseException:
    """DuckDB's own words may quote a row, so they are never passed on."""
    if isinstance(error, duckdb.InterruptException):
        return KeyboardInterrupt()
    if isinstance(error, duckdb.OutOfMemoryException):
        cause = (
            "Counting ran out of memory or of temporary disk. Point TMPDIR at a disk with more "
            "room, or use fewer groups or longer windows."
        )
    elif line := re.search(r"CSV Error on Line: (\d+)", str(error)):
        cause = f"The file cannot be read from line {line[1]} on. Fix it, or export it again."
    else:
        cause = (
            f"The data cannot be read ({type(error).__name__}). A file may be damaged or "
            "still being written; export it again."
        )
    return errors.error("source.file", cause)
