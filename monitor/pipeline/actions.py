"""What an owner can do about an alert. Each action is audited in the same transaction."""

from dataclasses import replace
from datetime import date, datetime

from monitor.alerts import Alert
from monitor.config.model import Model
from monitor.errors import MonitorError
from monitor.pipeline.baseline import propose_baseline
from monitor.pipeline.cycle import Cycle, evaluate_and_commit
from monitor.pipeline.stored_model import StoredModel
from monitor.store import Store, state
from monitor.store.locks import locked
from monitor.store.state import Action
from monitor.views.record import label
from monitor.windows import Window


def accept_baseline(
    store: Store, model: Model, start: date | None, action: Action, previewed: Window | None = None
) -> Cycle:
    with locked(store.engine, model.name):
        stored = StoredModel.read(store, model)
        history = stored.history(stored.state.last_success or action.at, stored.state.horizon)
        baseline = propose_baseline(history, start).baseline
        if previewed and baseline != previewed:
            raise MonitorError("The closed windows have changed since your preview. Preview again.")
        action = replace(action, subject=f"baseline {baseline.start} to {baseline.last_day}")
        return evaluate_and_commit(stored, store, action.at, baseline=baseline, action=action)


def acknowledge(store: Store, action: Action, kind: str | None) -> list[Alert]:
    name = action.model
    with locked(store.engine, name), store.writing() as connection:
        active = state.alerts_of(connection, name, resolved_at=None)
        chosen = [
            replace(alert, acknowledged_at=alert.acknowledged_at or action.at)
            for alert in active
            if kind in (None, alert.kind, label(alert))
        ]
        if not chosen:
            kinds = ", ".join(sorted({alert.kind for alert in active})) or "none"
            raise MonitorError(f"{name} has no such alert to acknowledge. Open alerts: {kinds}.")
        state.save_alerts(connection, name, chosen)
        state.add_action(connection, action)
    return chosen


def silence(store: Store, action: Action, until: datetime) -> None:
    with store.writing() as connection:
        state.set_state(connection, action.model, silenced_until=until)
        state.add_action(connection, action)
