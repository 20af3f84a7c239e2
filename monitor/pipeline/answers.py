"""Answering one alert from its page."""

from datetime import date, datetime

from monitor.alerts import Alert
from monitor.config.model import Model
from monitor.errors import MonitorError
from monitor.evaluate.findings import Findings, evaluate
from monitor.evaluate.signals.types import Signal, SignalKind
from monitor.pipeline import actions
from monitor.pipeline.baseline import propose_baseline
from monitor.pipeline.history import stored_findings
from monitor.pipeline.stored_model import StoredModel
from monitor.report.pages import AlertText
from monitor.report.text import render_view
from monitor.store import Store, state
from monitor.store.locks import Busy
from monitor.store.state import Action
from monitor.views.model import View
from monitor.views.record import Acceptance, label
from monitor.views.visit import Reply
from monitor.windows import midnight


def explain(
    store: Store, model: Model, alert: Alert, result: int | None, now: datetime
) -> AlertText | None:
    """As the current report puts it, or an earlier one."""
    stored = stored_findings(store, model, now, result)
    view = stored and View(stored.findings)
    for signal in view.signals if view else ():
        if view and (signal.kind, signal.level) == (alert.kind, alert.level):
            return AlertText(*render_view("alert.txt.j2", view, signal=signal).splitlines()[-3:])
    return None


def preview_acceptance(
    store: Store, model: Model, number: int, start: date | None, now: datetime
) -> Acceptance:
    alerts = _open_alerts(store, model)
    alert, stored = _chosen(alerts, number), StoredModel.read(store, model)
    history = stored.history(stored.state.last_success or now, stored.state.horizon)
    before = evaluate(history)
    baseline, after = propose_baseline(history, start or _likely_start(alert, before))
    old, new = View(before).baseline, View(after).baseline
    # No baseline shows that failing checks have recovered.
    stays = [a for a in alerts if _signal_of(a, after) or a.kind is SignalKind.MONITORING_STOPPED]
    return Acceptance(
        history.baselines[-1],
        baseline,
        old.fit if old else None,
        new.fit if new else None,
        ends=[alert for alert in alerts if alert not in stays],
        stays=stays,
    )


def answer(
    store: Store, model: Model, number: int, reply: Reply, person: str, now: datetime
) -> None:
    alert = _chosen(_open_alerts(store, model), number)

    def action(subject: str) -> Action:
        return Action(model.name, now, person, reply.answer, subject, reply.comment)

    try:
        if reply.answer == "acknowledge":
            actions.acknowledge(store, action(label(alert)), label(alert))
        elif reply.answer == "silence" and reply.until:
            if reply.until < now.astimezone(model.timezone).date():
                raise MonitorError(f"{reply.until} has passed. Choose a later day.")
            until = midnight(reply.until, model.timezone)
            actions.silence(store, action(f"until {reply.until}"), until)
        elif reply.previewed:
            actions.accept_baseline(
                store, model, reply.previewed.start, action(""), reply.previewed
            )
    except Busy:
        raise MonitorError("The model is being counted. Send this again in a minute.") from None


def _open_alerts(store: Store, model: Model) -> list[Alert]:
    with store.reading() as connection:
        return state.alerts_of(connection, model.name, resolved_at=None)


def _chosen(alerts: list[Alert], number: int) -> Alert:
    for alert in alerts:
        if alert.id == number:
            return alert
    raise MonitorError("This alert has ended in the meantime.")


def _signal_of(alert: Alert, findings: Findings) -> Signal | None:
    active = findings.signals.active if findings.signals else ()
    return next((s for s in active if (s.kind, s.level) == (alert.kind, alert.level)), None)


def _likely_start(alert: Alert, findings: Findings) -> date:
    signal = _signal_of(alert, findings)
    if signal and signal.change:
        return signal.change.span.start
    since = signal and signal.facts.get("since")
    return date.fromisoformat(str(since)) if since else alert.since
