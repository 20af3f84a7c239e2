"""Opens a source of any kind. Each is imported only when used: some load slower than they count."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

from monitor.config.source import Source
from monitor.sources.columns import ColumnRef, RequiredColumns, event_columns
from monitor.sources.deadline import Deadline
from monitor.sources.messages import ErrorContext
from monitor.sources.readers.relation import Relation
from monitor.sources.readers.where import keep_rows, where_columns
from monitor.sources.request import Frame, Request
lazy from monitor.sources.omop.cohort import build_cohort
lazy from monitor.sources.readers.database import Database, connected
lazy from monitor.sources.readers.dataframe import attach_frame
lazy from monitor.sources.readers.duckdb_session import DuckDbRelation, open_duckdb
lazy from monitor.sources.readers.files import attach_files


@contextmanager
def opened(request: Request) -> Iterator[tuple[Relation, RequiredColumns]]:
    study, source, required = request.study, request.study.source, RequiredColumns.of(request.study)
    limit = source.timeout if source else Source.model_fields["timeout"].default
    deadline = Deadline(limit, request.cancelled, ErrorContext.of(study))
    deadline.check()
    if not study.is_cohort:
        refs = [*required.columns, *where_columns(study.kept_rows)]
        with _session(source if request.frame is None else None, study.timezone, deadline) as rows:
            _attach(rows, source, request.frame, refs)
            keep_rows(rows, study.kept_rows, deadline.errors)
            rows.events = {kind: _events(rows, kind, request) for kind, _ in study.events.given()}
            yield rows, required
        return

    assert source is not None
    with connected(source, study.timezone, deadline) as database:
        cohort = build_cohort(study, database.connection, request.windows[0].start)
        required = RequiredColumns.of(study, cohort)
        database.attach_typed(cohort.rows, required.columns, cohort.max_shards)
        yield database, required


@contextmanager
def opened_source(
    source: Source, refs: Sequence[ColumnRef] | None, zone: ZoneInfo, deadline: Deadline
) -> Iterator[Relation]:
    """A file, table or query, with the wanted columns or else with all."""
    with _session(source, zone, deadline) as relation:
        _attach(relation, source, None, refs)
        yield relation


def _session(
    source: Source | None, zone: ZoneInfo, deadline: Deadline
) -> AbstractContextManager[Database | DuckDbRelation]:
    if source is None or source.url is None:
        return open_duckdb(zone, deadline)
    return connected(source, zone, deadline)


def _attach(
    relation: Any, source: Source | None, frame: Frame | None, refs: Sequence[ColumnRef] | None
) -> None:
    if frame is not None or source is None:
        assert frame is not None and refs is not None
        attach_frame(relation, frame, refs)
    elif source.file:
        attach_files(relation, source, refs)
    else:
        relation.attach(source, refs)


def _events(scores: Database | DuckDbRelation, kind: str, request: Request) -> Relation:
    given = getattr(request.study.events, kind)
    errors = replace(scores.errors, section=f"events.{kind}")
    relation = scores.beside(errors)
    place = Source.model_construct(**given.model_dump(include={"file", "sheet", "table", "query"}))
    refs = [*event_columns(kind, request.study), *where_columns(given.where)]
    _attach(relation, place, request.event_frames.get(kind), refs)
    keep_rows(relation, given.where, errors)
    return relation
