"""Gathers the committee pack from the store, and queues its mail when a period has ended."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from monitor.config.load import Config
from monitor.config.model import Model
from monitor.evaluate.findings import evaluate
from monitor.notify.smtp import SmtpNotifier
from monitor.pipeline.history import stored_findings
from monitor.pipeline.outage import health_now, missed_since
from monitor.pipeline.packs.schedule import audience, due_period
from monitor.report.pack import Pack, pack_mail, render_pack
from monitor.store import Store, failures, outbox, state
from monitor.store.locks import locked
from monitor.store.record import read_record
from monitor.views.model import View
from monitor.views.overview import Overview
from monitor.views.pack import Downtime, PackModel
from monitor.windows import Window


def make_pack(store: Store, models: Iterable[Model], period: Window, now: datetime) -> Pack:
    return render_pack((_part(store, model, period, now) for model in models), period, now)


def queue_pack(store: Store, config: Config, now: datetime) -> None:
    committee, notifier = audience(config), SmtpNotifier.configured(config)
    with locked(store.engine, committee.name):  # so that one replica sends it
        if not (notifier and (period := due_period(store, config, now))):
            return
        query = f"/pack?from={period.start}&until={period.end}"
        pack = make_pack(store, config.models.values(), period, now)
        message = pack_mail(pack, period, config.public_url and config.public_url + query)
        with store.writing() as connection:
            for recipient in notifier.recipients(committee):
                payload = notifier.payload(message, recipient, now)
                queued = outbox.Message(notifier.channel, recipient, payload)
                outbox.queue(connection, committee.name, queued, now)
            failures.end(connection, committee.name, now)
            state.set_state(connection, committee.name, error=None)


def _part(store: Store, model: Model, period: Window, now: datetime) -> PackModel:
    (health,), results = store.health([model.name]), store.results(model.name)
    with store.reading() as connection:
        record = read_record(connection, model.name)
        failed = failures.of(connection, model.name)
    # Consecutive failures with different causes are one outage.
    by_end = {(f.recovered_at, not f.cycles): f.first_at for f in reversed(failed)}
    outages = [Downtime(began, ended, is_missed) for (ended, is_missed), began in by_end.items()]
    if due := missed_since(model, health, now):
        outages.append(Downtime(due, None, is_missed=True))
    view = _view(store, model, period, now)
    return PackModel(
        Overview.of(model, health_now(health, model, now), record, now),
        period,
        view,
        results[-1].made_at if results else None,
        outages,
        {span: kind for span, kind in view.faults.items() if span.overlaps(period)} if view else {},
    )


def _view(store: Store, model: Model, period: Window, now: datetime) -> View | None:
    """The period's windows as the headline, against the baseline in force when they began."""
    if (stored := stored_findings(store, model, now)) is None:
        return None
    history = stored.history
    closed = [counts for counts in history.closed if counts.window.end <= period.end]
    inside = len(history.within(period))
    start = period.start if inside else period.end
    history = replace(
        history,
        model=history.model.model_copy(update={"trailing": inside or history.model.trailing}),
        closed=closed,
        early=history.early if len(closed) == len(history.closed) else (),
        held_back=[window for window in history.held_back if window.start < period.end],
        accepted=[baseline for baseline in history.accepted if baseline.end <= start],
    )
    return View(evaluate(history))
