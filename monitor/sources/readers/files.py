"""Files, alone or by a pattern: Parquet, delimited text and workbooks."""

import glob
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from sqlalchemy import column

from monitor.config.source import Source
from monitor.sources.columns import ColumnRef
from monitor.sources.engines.column_types import ColumnType
from monitor.sources.messages import ErrorContext
from monitor.sources.readers import delimited
from monitor.sources.readers.duckdb_session import DuckDbRelation, identifier, quoted
from monitor.sources.readers.encoding import as_utf8, begins_with
from monitor.sources.readers.parquet_tables import current_parts, is_hidden
from monitor.sources.readers.relation import find
lazy from monitor.sources.readers.workbook import sheet_as_csv

MAX_FILES = 10_000
_SPARK_NAMES = ("_SUCCESS", "_committed_", "_started_", "_temporary", "_delta_log", "_metadata")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls


def attach_files(
    relation: DuckDbRelation, source: Source, refs: Sequence[ColumnRef] | None
) -> None:
    """Attach the named columns; if none are named, every column of the first file."""
    assert source.file is not None
    errors = relation.errors
    try:
        paths = _paths(source.file, errors)
        parquet = [path for path in paths if _is_parquet(path)]
        if not parquet:
            _attach_text(relation, paths, source.sheet, refs)
        elif parquet != paths:
            raise errors.error(
                "source.file", f"{source.file} matches Parquet and other files. Narrow the pattern."
            )
        elif current := paths if paths == [source.file] else current_parts(paths, relation):
            _attach_parquet(relation, current, refs)
        else:
            raise errors.error(
                "source.file",
                f"Every file of {source.file} is replaced or unfinished. Name the table's folder, "
                "once it is written.",
            )
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "It is damaged or cut off; export it again"
        name = getattr(error, "filename", None) or source.file
        raise errors.error("source.file", f"{name} cannot be read. {cause}.") from None


def _is_parquet(path: Path) -> bool:
    """An empty part counts, so that it is reported as damaged and not passed over."""
    return begins_with(path, b"PAR1") or (path.suffix == ".parquet" and not path.stat().st_size)


def _paths(pattern: Path, errors: ErrorContext) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    if pattern.exists():
        files = (p for p in pattern.rglob("*") if p.is_file() and not is_hidden(p, pattern))
        found: Iterable[Path] = (p for p in files if p.suffix == ".parquet" or _is_parquet(p))
        if_none = (
            f"{pattern} is not a file, nor a folder of Parquet files. Name one, or give a pattern "
            f"like {pattern / '*.csv'}."
        )
    else:
        # Only the part that does not exist is a pattern: a folder's name may have brackets in it.
        folder = next(parent for parent in pattern.parents if parent.is_dir())
        files = (p for p in folder.glob(str(pattern.relative_to(folder))) if p.is_file())
        found = (p for p in files if not _is_side_file(p, folder))
        if_none = f"There is no file {pattern}. Check the path."
    paths = sorted(islice(found, MAX_FILES + 1))
    if not paths:
        raise errors.error("source.file", if_none)
    if len(paths) > MAX_FILES:
        raise errors.error(
            "source.file",
            f"{pattern} matches more than {MAX_FILES:,} files. Combine them into fewer.",
        )
    return paths


def _is_side_file(path: Path, folder: Path) -> bool:
    """A hidden file, a spreadsheet's lock, or what Spark writes beside the data."""
    parts = path.relative_to(folder).parts
    return path.name.startswith((".", "~$")) or any(p.startswith(_SPARK_NAMES) for p in parts)


def _sql_list(paths: Sequence[Path]) -> str:
    return "[" + ", ".join(quoted(glob.escape(str(path.absolute()))) for path in paths) + "]"


def _attach_parquet(
    relation: DuckDbRelation, paths: list[Path], refs: Sequence[ColumnRef] | None
) -> None:
    def read(files: list[Path]) -> str:
        # A partition's value stays as written, so that site=007 is not the number 7.
        options = "union_by_name = true, hive_types_autocast = false"
        return f"read_parquet({_sql_list(files)}, {options})"

    run = relation.connection.execute
    # Check each file's columns: read with the others, a file that lacks one would give NULLs.
    by_layout: dict[tuple[str, ...], list[Path]] = {}
    for path in paths:
        relation.deadline.check()
        names = [row[0] for row in run(f"DESCRIBE FROM {read([path])}").fetchall()]
        refs = [ColumnRef("source", name) for name in names] if refs is None else refs
        # Spark's INT96 timestamps are instants in UTC, though nothing in the file says so.
        schema = f"SELECT name FROM parquet_schema({_sql_list([path])}) WHERE type = 'INT96'"
        instants = {name for (name,) in run(schema).fetchall()}
        found = (names[find(one, names, relation.errors, path.name)] for one in refs)
        columns = tuple(
            f"make_timestamptz(epoch_us({identifier(n)}))" if n in instants else identifier(n)
            for n in found
        )
        by_layout.setdefault(columns, []).append(path)
    views = [
        f"SELECT {', '.join(f'{sql} AS c{n}' for n, sql in enumerate(columns))} FROM {read(files)}"
        for columns, files in by_layout.items()
    ]
    relation.attach(" UNION ALL ".join(views), refs or ())


def _attach_text(
    relation: DuckDbRelation, paths: list[Path], sheet: str | None, refs: Sequence[ColumnRef] | None
) -> None:
    by_layout: dict[tuple[delimited.CsvLayout, tuple[int, ...]], list[Path]] = {}
    scratch, deadline, errors = relation.scratch, relation.deadline, relation.errors
    for path in paths:
        names, readable = [one.name for one in refs or ()], path
        folder = Path(tempfile.mkdtemp(dir=scratch))  # for this file's converted copies
        if begins_with(path, *_WORKBOOK_SIGNATURES):
            readable = sheet_as_csv(path, folder, sheet, names, deadline)
        text = as_utf8(readable, folder / "utf8", deadline)
        layout = delimited.find_layout(text, names, path, errors)
        if layout is None:
            if len(paths) > 1:  # a month with no rows
                continue
            raise errors.error("source.file", f"{path} is empty.")
        readable = text.path
        if text.has_open_quotes:
            readable = delimited.check_quotes(text, layout, path, folder / "quotes", deadline)
        if refs is None:
            refs = [
                ColumnRef("source", n) for n in layout.header if n and layout.header.count(n) == 1
            ]
        header = _without_copies(layout, readable, refs, relation)
        positions = tuple(find(one, header, errors, path.name) for one in refs)
        by_layout.setdefault((layout, positions), []).append(readable)
    if not by_layout or not refs:
        raise errors.error("source.file", f"{paths[0]} and the files beside it are empty.")
    views = [
        layout.view(_sql_list(files), positions) for (layout, positions), files in by_layout.items()
    ]
    relation.attach(" UNION ALL ".join(views), refs, [ColumnType.TEXT] * len(refs))
    relation.malformed = column("malformed")


def _without_copies(
    layout: delimited.CsvLayout, path: Path, refs: Sequence[ColumnRef], relation: DuckDbRelation
) -> list[str]:
    """The header, with a blank for each column that repeats another's name and all its values."""
    header = list(layout.header)
    for ref in refs:
        first, *others = layout.positions_of(ref.name) or [0]
        for other in others:
            rows = layout.view(_sql_list([path]), [first, other])
            differing = f"SELECT 1 FROM ({rows}) WHERE malformed = 0 AND c0 <> c1 LIMIT 1"
            if not relation.connection.execute(differing).fetchall():
                header[other] = ""
    return header
