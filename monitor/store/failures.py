"""Outages: one row for each run of cycles that failed with one cause, or that never ran."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, insert, select, update

from monitor.store.schema import failures


@dataclass(frozen=True)
class Failure:
    first_at: datetime
    last_at: datetime
    cycles: int  # 0 if none ran
    error: str
    recovered_at: datetime | None = None


def add(connection: Connection, model: str, now: datetime, error: str) -> None:
    same = update(failures).filter_by(model=model, error=error, recovered_at=None)
    if not connection.execute(same.values(last_at=now, cycles=failures.c.cycles + 1)).rowcount:
        row = {"model": model, "first_at": now, "last_at": now, "cycles": 1, "error": error}
        connection.execute(insert(failures), row)


def add_missed(connection: Connection, model: str, due: datetime, now: datetime) -> None:
    row = {"first_at": due, "last_at": due, "cycles": 0, "error": "", "recovered_at": now}
    connection.execute(insert(failures), {"model": model, **row})


def end(connection: Connection, model: str, now: datetime) -> None:
    ongoing = update(failures).filter_by(model=model, recovered_at=None)
    connection.execute(ongoing.values(recovered_at=now))


def of(connection: Connection, model: str) -> list[Failure]:
    """Oldest first."""
    query = select(*failures.c[*Failure.__match_args__]).filter_by(model=model)
    return [Failure(*row) for row in connection.execute(query.order_by(failures.c.id))]
