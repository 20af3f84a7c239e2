"""What an owner can do about alert mail. Each leaves an audit record in the same transaction."""

from dataclasses import replace
from datetime import datetime

from monitor.alerts import Alert
from monitor.errors import MonitorError
from monitor.store import Store, state
from monitor.store.locks import locked
from monitor.store.state import Action


def acknowledge(store: Store, action: Action, kind: str | None) -> list[Alert]:
    name = action.model
    with locked(store.engine, name), store.writing() as connection:
        standing = state.alerts_where(connection, model=name, resolved_at=None).get(name, [])
        chosen = [replace(a, acknowledged_at=action.at) for a in standing if kind in (None, a.kind)]
        if not chosen:
            kinds = ", ".join(sorted({alert.kind for alert in standing})) or "none"
            raise MonitorError(f"{name} has no such alert to acknowledge. Open alerts: {kinds}.")
        state.save_alerts(connection, name, chosen)
        state.add_action(connection, action)
    return chosen


def silence(store: Store, action: Action, until: datetime) -> None:
    with store.writing() as connection:
        state.set_state(connection, action.model, silenced_until=until)
        state.add_action(connection, action)
