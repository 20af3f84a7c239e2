"""What changes in place: each model's state and alerts. Also the audit trail of who changed it."""

import secrets
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from monitor.alerts import Alert
from monitor.counts import Level
from monitor.evaluate.signals.types import SignalKind
from monitor.store.schema import actions, alerts, models


@dataclass(frozen=True)
class State:
    name: str
    pseudonym_key: bytes = field(default_factory=secrets.token_bytes, repr=False)
    horizon: date | None = None
    reported_through: date | None = None
    silenced_until: datetime | None = None
    last_success: datetime | None = None
    last_failure: datetime | None = None
    error: str | None = None
    failures: int = 0
    rechecked_at: datetime | None = None
    outcome_delay_days: int = 0


@dataclass(frozen=True)
class Action:
    model: str
    at: datetime
    actor: str
    action: str
    subject: str
    comment: str


def state_of(connection: Connection, model: str) -> State:
    row = connection.execute(select(models).filter_by(name=model)).first()
    return State(**row._asdict()) if row else State(model)


def all_states(connection: Connection) -> dict[str, State]:
    return {row.name: State(**row._asdict()) for row in connection.execute(select(models))}


def set_state(connection: Connection, model: str, **values: Any) -> None:
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    connection.execute(dialect.insert(models).values(asdict(State(model))).on_conflict_do_nothing())
    connection.execute(update(models).filter_by(name=model).values(**values))


def alerts_of(connection: Connection, model: str, **equal: Any) -> list[Alert]:
    """Oldest first."""
    return alerts_where(connection, model=model, **equal).get(model, [])


def alerts_where(connection: Connection, **equal: Any) -> dict[str, list[Alert]]:
    found: dict[str, list[Alert]] = {}
    for row in connection.execute(select(alerts).filter_by(**equal).order_by(alerts.c.id)):
        found.setdefault(row.model, []).append(_alert(row))
    return found


def save_alerts(connection: Connection, model: str, changed: Iterable[Alert]) -> None:
    for alert in changed:
        row = asdict(alert) | {"model": model, "kind": alert.kind.value}
        row["group_name"], row["level"] = alert.level
        if row.pop("id") is None:
            connection.execute(insert(alerts), row)
        else:
            connection.execute(update(alerts).filter_by(id=alert.id).values(row))


def add_action(connection: Connection, action: Action) -> None:
    connection.execute(insert(actions), asdict(action))


def actions_of(connection: Connection, model: str) -> list[Action]:
    query = select(*(column for column in actions.c if column.name != "id")).filter_by(model=model)
    return [Action(**row._asdict()) for row in connection.execute(query.order_by(actions.c.id))]


def _alert(row: Row[*tuple[Any, ...]]) -> Alert:
    fields: dict[str, Any] = row._asdict() | {
        "kind": SignalKind(row.kind),
        "level": Level(row.group_name, row.level),
    }
    del fields["model"], fields["group_name"]
    return Alert(**fields)
