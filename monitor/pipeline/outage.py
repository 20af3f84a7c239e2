"""Failed and missed cycles: recording them, telling the owners, and saying so in results."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import partial

from sqlalchemy import Connection

from monitor.alerts import advance
from monitor.config.model import Model
from monitor.evaluate.signals.types import CannotJudge, Signal, SignalKind, Signals
from monitor.notify.base import Notifier
from monitor.pipeline.notification import drafts, has_recipients, queue_drafts
from monitor.store import Store, failures, state
from monitor.store.state import State
from monitor.views.summary import Health
lazy from monitor.report.stopped_mail import render_stopped

STOPPED = SignalKind.MONITORING_STOPPED
MIN_MISSED = timedelta(hours=2)  # a cycle may wait this long for its turn


def note_failure(
    store: Store, model: Model, notifiers: Sequence[Notifier], now: datetime, error: str
) -> None:
    """The first cycle that succeeds resolves the alert, as it would any other."""
    with store.writing() as connection:
        note_missed(connection, model, now)
    store.record_failure(model.name, now, error)
    with store.writing() as connection:
        since, own = _failing_since(connection, model), state.state_of(connection, model.name)
        known = state.alerts_of(connection, model.name, kind=STOPPED.value, resolved_at=None)
        if since is None or not (known or now - since >= model.alarms.stopped_after):
            return
        is_silenced = bool(own.silenced_until and now < own.silenced_until)
        alerts, notices = advance(
            known,
            Signals([_signal(model, since)]),
            now,
            model.alarms.remind_every,
            can_notify=has_recipients(notifiers, model) and not is_silenced,
        )
        state.save_alerts(connection, model.name, [a for a in alerts if a not in known])
        render = partial(render_stopped, model, since, own.last_success, error)
        found = list(drafts(notifiers, model, render, notices, [], {}, with_report=False))
        queue_drafts(connection, model, found, own.pseudonym_key, now)


def missed_since(model: Model, last: Health | State, now: datetime) -> datetime | None:
    """When a cycle was due, if none has run since. After a failure, that is the same outage."""
    if last.error or last.last_success is None:
        return None
    if last.last_success.astimezone(model.timezone).time() == time.min:
        return None  # only a replay runs on the stroke of midnight, and it has no schedule
    due = model.next_firing(last.last_success)
    return due if now - due > max(model.alarms.stopped_after, MIN_MISSED) else None


def note_missed(connection: Connection, model: Model, now: datetime) -> None:
    """Call it before a cycle's success or failure is recorded."""
    if due := missed_since(model, state.state_of(connection, model.name), now):
        failures.add_missed(connection, model.name, due, now)


def health_now(health: Health, model: Model, now: datetime) -> Health:
    """The last cycle's summary, marked as out of date if no cycle has run for long."""
    if (summary := health.summary) and _is_unchecked(model, health, now):
        unjudged = {**summary.cannot_judge, SignalKind.DRIFT.value: CannotJudge.NOT_CHECKED}
        return replace(health, summary=replace(summary, cannot_judge=unjudged))
    return health


def as_of_now(connection: Connection, model: Model, signals: Signals, now: datetime) -> Signals:
    """The last cycle's signals, marked as out of date if those since have failed or not run."""
    last = state.state_of(connection, model.name)
    if last.error is None and not _is_unchecked(model, last, now):
        return signals
    active, unjudged = [*signals.active], {**signals.cannot_judge}
    is_told = state.alerts_of(connection, model.name, kind=STOPPED.value, resolved_at=None)
    if is_told and (since := _failing_since(connection, model)):
        active.append(_signal(model, since))
    unjudged[SignalKind.DRIFT] = CannotJudge.CYCLE_FAILED if last.error else CannotJudge.NOT_CHECKED
    return replace(signals, active=active, cannot_judge=unjudged)


def _is_unchecked(model: Model, last: Health | State, now: datetime) -> bool:
    """A verdict is void once its data would count as stalled, had any cycle run to see that."""
    ran, limit = last.last_success, model.stalled_after
    return bool(ran and limit and now - ran > limit and missed_since(model, last, now))


def _failing_since(connection: Connection, model: Model) -> datetime | None:
    ongoing = (f.first_at for f in failures.of(connection, model.name) if not f.recovered_at)
    return min(ongoing, default=None)


def _signal(model: Model, since: datetime) -> Signal:
    day = since.astimezone(model.timezone).date()
    return Signal(STOPPED, day, facts={"since": day.isoformat()})
