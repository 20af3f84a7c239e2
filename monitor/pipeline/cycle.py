"""One cycle for one model: count, evaluate, then commit results and mail together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from operator import attrgetter
from threading import Event

from sqlalchemy import Connection

from monitor import __version__
from monitor.alerts import Alert, Notice, advance
from monitor.config.model import Model
from monitor.counts import IN_THE_FUTURE
from monitor.disclosure.policy import for_publication
from monitor.errors import MonitorError
from monitor.evaluate.findings import Findings, evaluate
from monitor.evaluate.signals.types import SignalKind, Signals
from monitor.notify.base import Notifier
from monitor.pipeline.fingerprint import describe_source, fingerprint, snapshot
from monitor.pipeline.ingest.confirmation import Update
from monitor.pipeline.ingest.run import Ingested, Recount, ingest
from monitor.pipeline.notification import Draft, drafts, has_recipients, is_report_due, queue_drafts
from monitor.pipeline.outage import note_missed
from monitor.pipeline.stored_model import StoredModel
from monitor.store import Store, failures, outbox, results_history, state, unconfirmed
from monitor.store.locks import locked
from monitor.store.results_history import Stage, StoredResult, StoredWindow
from monitor.store.state import Action
from monitor.views.summarize import history_rows, summarize
from monitor.views.summary import Summary
from monitor.windows import Window
lazy from monitor.report.mail import render_mail
lazy from monitor.views.model import View


@dataclass(frozen=True, eq=False)
class Cycle:
    findings: Findings
    summary: Summary
    alerts: Sequence[Alert]  # the open ones
    newly_closed: Sequence[Window]
    restated: Sequence[Window]
    mails_queued: int
    ingested: Ingested | None
    notices: Sequence[str]  # for whoever runs it


class AlreadyPast(MonitorError):
    """A replayed day is before the last cycle."""


def run_cycle(
    model: Model,
    store: Store,
    now: datetime,
    *,
    notifiers: Sequence[Notifier] = (),
    cancelled: Event | None = None,
    recount: Recount | None = None,
    action: Action | None = None,
    is_replay: bool = False,
) -> Cycle:
    """Idempotent: what is due comes from the store, so a missed or doubled run does no harm."""
    with locked(store.engine, model.name):
        stored = StoredModel.read(store, model)
        if is_replay and (last := stored.state.last_success) and now < last:
            raise AlreadyPast(
                f"{model.name} last ran as of {last.astimezone(model.timezone):%Y-%m-%d %H:%M}, "
                "so nothing was done. To replay earlier days, use a new `store`; to see what was "
                "said then, `report --result N`."
            )
        ingested = ingest(stored, now, cancelled or Event(), recount)
        if is_replay:  # by a past clock, valid rows lie in the future
            undated = {k: n for k, n in ingested.counted.undated.items() if k != IN_THE_FUTURE}
            ingested = replace(ingested, counted=replace(ingested.counted, undated=undated))
        return evaluate_and_commit(
            stored, store, now, ingested=ingested, notifiers=notifiers, action=action
        )


def evaluate_and_commit(
    before: StoredModel,
    store: Store,
    now: datetime,
    *,
    ingested: Ingested | None = None,
    baseline: Window | None = None,
    notifiers: Sequence[Notifier] = (),
    action: Action | None = None,
) -> Cycle:
    """Evaluate with new counts or a newly accepted baseline, and commit. Hold the model's lock."""
    model = before.model
    with store.reading() as connection:
        known = state.alerts_where(connection, model=model.name, settled=False).get(model.name, [])
        last_queued = outbox.last_queued(connection, model.name) if known and notifiers else {}
    # Without new counts, the data is as the last cycle left it, and is judged by its clock.
    as_of = now if ingested else before.state.last_success or now
    horizon = (ingested and ingested.horizon) or before.state.horizon
    update, stored, findings = _evaluated(
        replace(before, accepted=[*before.accepted, baseline]) if baseline else before,
        ingested.update if ingested else Update({}, {}, before.unconfirmed),
        known,
        as_of,
        horizon,
    )
    changed = list(update.changed.values())
    summary = replace(
        summarize(findings), undated=_undated(before, ingested), held_back=update.held_back
    )

    silenced_until = before.state.silenced_until
    can_notify = has_recipients(notifiers, model) and not (silenced_until and now < silenced_until)
    alerts, notices = _advanced(
        known, stored, findings, now, can_notify=can_notify, has_counted=bool(ingested)
    )
    altered = [alert for alert in alerts if alert not in known]
    open_alerts = [alert for alert in alerts if alert.resolved_at is None]

    result = _result(stored, summary, open_alerts, now, as_of, horizon)
    is_news = bool(changed or baseline or altered) or not _says_the_same(before.result, result)
    provenance = stored.provenance(result if is_news or not before.result else before.result)
    with_report = is_report_due(model, before.state.reported_through, summary)
    queued: list[Draft] = []
    if notifiers:  # else nothing that draws or words a mail is loaded
        render = partial(render_mail, View(findings), provenance, open_alerts)
        unresolved = open_alerts if can_notify and findings.current else []
        queued += drafts(
            notifiers, model, render, notices, unresolved, last_queued, with_report=with_report
        )
    rows = _published(store, before, result, findings, changed, is_news=is_news)

    with store.writing() as connection:
        if is_news:
            results_history.add_result(connection, result, changed)
        if rows is not None:
            results_history.publish(connection, model.name, rows)
        if baseline:
            results_history.accept(connection, result, model.baseline.span, baseline)
        if action:
            state.add_action(connection, action)
        state.save_alerts(connection, model.name, altered)
        queue_drafts(connection, model, queued, before.state.pseudonym_key, now)
        if queued and (notices or with_report):
            state.set_state(connection, model.name, reported_through=summary.closed_through)
        if ingested:
            _save_count(connection, before, ingested, update, horizon, now)
    return Cycle(
        findings,
        summary,
        open_alerts,
        _newly_closed(before, changed),
        [one.counts.window for one in changed if one.restated],
        len(queued),
        ingested,
        [*ingested.notices, *update.notices] if ingested else [],
    )


def _save_count(
    connection: Connection,
    before: StoredModel,
    ingested: Ingested,
    update: Update,
    horizon: date | None,
    now: datetime,
) -> None:
    model = before.model
    unconfirmed.save(connection, model.name, update.unconfirmed)
    note_missed(connection, model, now)
    failures.end(connection, model.name, now)
    state.set_state(
        connection,
        model.name,
        pseudonym_key=before.state.pseudonym_key,
        horizon=horizon,
        last_success=now,
        error=None,
        rechecked_at=now if ingested.was_rechecked else before.state.rechecked_at,
        outcome_delay_days=ingested.outcome_delay.days,
    )


def _evaluated(
    before: StoredModel,
    update: Update,
    known: Sequence[Alert],
    as_of: datetime,
    horizon: date | None,
) -> tuple[Update, StoredModel, Findings]:
    """Counts that have been seen only once are held back if they would raise or end an alert."""

    def after(update: Update) -> tuple[Update, StoredModel, Findings]:
        stored = replace(before, windows={**before.windows, **update.changed})
        return update, stored, evaluate(stored.history(as_of, horizon, update.held_back))

    def active(findings: Findings) -> set[object]:
        return {(signal.kind, signal.level) for signal in (findings.signals or Signals()).active}

    in_full = after(update)
    found = active(in_full[-1])
    if not update.provisional or found == {(a.kind, a.level) for a in known if not a.resolved_at}:
        return in_full
    cautious = after(update.holding_back())
    return in_full if active(cautious[-1]) == found else cautious


def _advanced(
    known: Sequence[Alert],
    stored: StoredModel,
    findings: Findings,
    now: datetime,
    *,
    can_notify: bool,
    has_counted: bool,
) -> tuple[list[Alert], list[Notice]]:
    def is_kept(alert: Alert) -> bool:
        if alert.kind is SignalKind.MONITORING_STOPPED:
            return not has_counted  # accepting a baseline does not show that the source is back
        # With no decisions, as when a setting points at an empty table, only the data is in doubt.
        return findings.current is None and not alert.kind.is_data_fault

    kept = list(filter(is_kept, known))
    alerts, notices = advance(
        [alert for alert in known if alert not in kept],
        findings.signals or Signals(),
        now,
        stored.model.alarms.remind_every,
        can_notify=can_notify,
        accepted_through=stored.accepted[-1].end if stored.accepted else date.min,
    )
    return [*kept, *alerts], notices


def _published(
    store: Store,
    before: StoredModel,
    result: StoredResult,
    findings: Findings,
    changed: Sequence[StoredWindow],
    *,
    is_news: bool,
) -> list[dict[str, object]] | None:
    """The history for Grafana, if the store holds one and it is out of date."""
    if store.engine.dialect.name != "postgresql":
        return None
    with store.reading() as connection:
        earlier = results_history.published(connection, result.model)
    if earlier and not is_news:
        return None
    is_same_fit = before.result is not None and before.result.config == result.config
    recounted = {kept.counts.window for kept in changed}
    return history_rows(findings, earlier if is_same_fit else {}, recounted)


def _undated(stored: StoredModel, ingested: Ingested | None) -> Mapping[str, int | None]:
    if ingested is None:
        return stored.result.parsed_summary().undated if stored.result else {}
    return for_publication(stored.model).reasons(ingested.counted.undated)


def _result(
    stored: StoredModel,
    summary: Summary,
    alerts: list[Alert],
    now: datetime,
    as_of: datetime,
    horizon: date | None,
) -> StoredResult:
    model = stored.model
    return StoredResult(
        model.name,
        stored.result.number + 1 if stored.result else 1,
        now,
        __version__,
        snapshot(model),
        describe_source(model.source),
        fingerprint(model),
        horizon,
        results_history.summary_json().dump_json(summary).decode(),
        as_of,
        results_history.alerts_json().dump_json(alerts).decode(),
    )


def _says_the_same(last: StoredResult | None, new: StoredResult) -> bool:
    if last is None:
        return False
    said = attrgetter("version", "config", "source", "series", "summary")
    return bool(said(last) == said(new))


def _newly_closed(before: StoredModel, changed: Sequence[StoredWindow]) -> list[Window]:
    known = {one.counts.window for one in before.closed}
    closed = [one.counts.window for one in changed if one.stage > Stage.EARLY and not one.carried]
    return [window for window in closed if window not in known]
