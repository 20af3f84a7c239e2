"""Results, and the tallies and baselines behind each. Nothing here is ever overwritten."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime
from enum import IntEnum
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, delete, func, insert, or_, select, update

from monitor.alerts import Alert
from monitor.counts import WindowCounts
from monitor.store.codec import decode, encode
from monitor.store.schema import accepted_baselines, published_history, results, tallies
from monitor.views.summary import Provenance, Summary
from monitor.windows import Window


class Stage(IntEnum):
    """How much of a window's follow-up had passed when it was counted."""

    EARLY = 1  # the early look's
    CLOSED = 2  # treatment's
    MATURE = 3  # the outcome's too


@dataclass(frozen=True, eq=False)
class StoredWindow:
    counts: WindowCounts
    stage: Stage
    restated: bool = False  # its decisions differ from those in the count that it replaced
    carried: bool = False  # counted under earlier settings, and not since


@dataclass(frozen=True)
class StoredResult:
    model: str
    number: int
    made_at: datetime
    version: str
    config: str  # JSON
    source: str
    series: str
    horizon: date | None
    summary: str  # JSON
    as_of: datetime  # the clock that it was judged by
    alerts: str  # JSON

    def parsed_summary(self) -> Summary:
        return summary_json().validate_json(self.summary)

    def provenance(self) -> Provenance:
        digest = hashlib.sha256(self.config.encode()).hexdigest()[:12]
        return Provenance(self.made_at, self.version, digest, self.source, self.number)


@cache
def summary_json() -> TypeAdapter[Summary]:
    return TypeAdapter(Summary)


@cache
def alerts_json() -> TypeAdapter[list[Alert]]:
    return TypeAdapter(list[Alert])


def result(connection: Connection, model: str, number: int | None = None) -> StoredResult | None:
    """That result, or the latest."""
    query = select(results).where(results.c.model == model)
    if number is not None:
        query = query.where(results.c.number == min(number, 2**31 - 1))
    row = connection.execute(query.order_by(results.c.number.desc()).limit(1)).first()
    return StoredResult(**row._asdict()) if row else None


def first_as_of(connection: Connection, model: str) -> datetime | None:
    query = select(results.c.as_of).filter_by(model=model)
    first: datetime | None = connection.scalar(query.order_by(results.c.number).limit(1))
    return first


def all_results(connection: Connection, model: str) -> list[StoredResult]:
    """Newest first."""
    query = select(results).where(results.c.model == model).order_by(results.c.number.desc())
    return [StoredResult(**row._asdict()) for row in connection.execute(query)]


def last_of_each_series(connection: Connection, model: str) -> list[StoredResult]:
    """Oldest first."""
    last = select(func.max(results.c.number)).filter_by(model=model).group_by(results.c.series)
    query = select(results).filter_by(model=model).where(results.c.number.in_(last))
    return [StoredResult(*row) for row in connection.execute(query.order_by(results.c.number))]


def windows(connection: Connection, model: str, series: str, as_of: int) -> list[StoredWindow]:
    """The series as it stood at a result."""
    query = select(tallies).where(
        tallies.c.model == model,
        tallies.c.series == series,
        tallies.c.first_result <= as_of,
        or_(tallies.c.replaced_in.is_(None), tallies.c.replaced_in > as_of),
    )
    return list(map(_stored, connection.execute(query.order_by(tallies.c.window_start))))


def first_matured(
    connection: Connection, model: str, series: str, since: date
) -> list[StoredWindow]:
    """The first count with outcomes, where it has been replaced, of the windows that end later."""
    replaced = (
        select(tallies)
        .filter_by(model=model, series=series, stage="mature", carried=False)
        .where(tallies.c.window_end > since, tallies.c.replaced_in.is_not(None))
    )
    first = func.min(tallies.c.first_result).label("number")
    firsts = replaced.with_only_columns(tallies.c.window_start, first).group_by("window_start")
    found = firsts.subquery()
    same = found.c.window_start == tallies.c.window_start, found.c.number == tallies.c.first_result
    return list(map(_stored, connection.execute(replaced.where(*same))))


def _stored(row: Row[*tuple[Any, ...]]) -> StoredWindow:
    counts = decode(Window(row.window_start, row.window_end), row.counts)
    return StoredWindow(counts, Stage[row.stage.upper()], row.restated, row.carried)


def restatements(connection: Connection, model: str) -> list[tuple[Window, int, datetime]]:
    """Each window counted again with other figures, with the result that took them up."""
    made = (results.c.model == tallies.c.model) & (results.c.number == tallies.c.first_result)
    query = (
        select(tallies.c.window_start, tallies.c.window_end, results.c.number, results.c.made_at)
        .join(results, made)
        .where(tallies.c.model == model, tallies.c.restated)
    )
    return [(Window(start, end), n, at) for start, end, n, at in connection.execute(query)]


def add_result(connection: Connection, new: StoredResult, changed: Sequence[StoredWindow]) -> None:
    # The number is a key, so of two cycles that began from the same state only one commits.
    connection.execute(insert(results), asdict(new))
    if not changed:
        return
    owner = {"model": new.model, "series": new.series}
    connection.execute(
        update(tallies)
        .filter_by(**owner, replaced_in=None)
        .where(tallies.c.window_start.in_([kept.counts.window.start for kept in changed]))
        .values(replaced_in=new.number)
    )
    rows = [
        {
            **owner,
            **_span(kept.counts.window),
            "first_result": new.number,
            "stage": kept.stage.name.lower(),
            "restated": kept.restated,
            "carried": kept.carried,
            "counts": encode(kept.counts),
        }
        for kept in changed
    ]
    connection.execute(insert(tallies), rows)


def accepted(connection: Connection, model: str, configured: Window, as_of: int) -> list[Window]:
    table = accepted_baselines
    query = (
        select(table.c.window_start, table.c.window_end)
        .filter_by(model=model, configured=_label(configured))
        .where(table.c.first_result <= as_of)
        .order_by(table.c.id)
    )
    return [Window(*row) for row in connection.execute(query)]


def accept(connection: Connection, new: StoredResult, configured: Window, baseline: Window) -> None:
    row = {"model": new.model, "configured": _label(configured), "first_result": new.number}
    connection.execute(insert(accepted_baselines), row | _span(baseline))


def published(connection: Connection, model: str) -> dict[date, dict[str, object]]:
    query = select(published_history).filter_by(model=model)
    return {row.window_start: row._asdict() for row in connection.execute(query)}


def publish(connection: Connection, model: str, rows: Iterable[Mapping[str, object]]) -> None:
    connection.execute(delete(published_history).filter_by(model=model))
    if values := [dict(row) for row in rows]:
        connection.execute(insert(published_history), values)


def _span(window: Window) -> dict[str, date]:
    return {"window_start": window.start, "window_end": window.end}


def _label(window: Window) -> str:
    return f"{window.start}/{window.end}"
