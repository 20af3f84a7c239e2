"""Reads a model's record, and matches each answer to the alerts that it was for."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select

from monitor.alerts import Alert
from monitor.store import results_history, state
from monitor.store.schema import accepted_baselines, results
from monitor.views.record import AlertRecord, Answer, PastResult, Record, label
from monitor.views.summary import Health
from monitor.windows import Window

ALL_ALERTS = "all alerts"


def read_record(connection: Connection, model: str) -> Record:
    accepted = accepted_baselines.c
    baselines = iter(
        connection.execute(
            select(accepted.window_start, accepted.window_end, results.c.number, results.c.made_at)
            .join_from(accepted_baselines, results, results.c.number == accepted.first_result)
            .where(accepted.model == model, results.c.model == model)
            .order_by(accepted.id)
        ).all()
    )
    answers, acceptances = [], []
    for action in state.actions_of(connection, model):
        answer = Answer(action.at, action.actor, action.action, action.subject, action.comment)
        # Each `accept` wrote one baseline, in the same transaction.
        if action.action == "accept" and (row := next(baselines, None)):
            answer = replace(answer, baseline=Window(row[0], row[1]), result=row[2])
            acceptances.append((row[3], answer))
        answers.append(answer)
    alerts = state.alerts_of(connection, model)
    return Record([_entry(alert, answers, acceptances) for alert in reversed(alerts)], answers)


def past_results(connection: Connection, model: str, record: Record) -> list[PastResult]:
    """Newest first."""
    found = []
    for result in results_history.all_results(connection, model):
        provenance = result.provenance()
        alerts = [
            replace(entry.alert, acknowledged_at=None, resolved_at=None)
            for entry in record.alerts
            if entry.was_open_in(provenance)
        ]
        summary = results_history.summary_json().validate_json(result.summary)
        health = Health(model, summary, result.horizon, result.made_at, alerts=alerts)
        found.append(PastResult(provenance, health))
    return found


def _entry(
    alert: Alert, answers: Sequence[Answer], acceptances: Sequence[tuple[datetime, Answer]]
) -> AlertRecord:
    ended_by = (
        answer
        for clock, answer in acceptances
        if alert.resolved_at in (clock, answer.at)
        and answer.baseline
        and alert.since <= answer.baseline.end
    )
    entry = AlertRecord(alert, accepted=next(ended_by, None))
    own = [
        answer
        for answer in answers
        if alert.raised_at <= answer.at <= (entry.ended_at or answer.at)
        and (answer is entry.accepted or _concerns(answer, alert))
    ]
    return replace(entry, answers=own)


def _concerns(answer: Answer, alert: Alert) -> bool:
    if answer.action == "acknowledge":
        return answer.subject in (ALL_ALERTS, alert.kind, label(alert))
    return answer.action == "silence" or (answer.action == "recount" and alert.kind.is_data_fault)
