"""A model's stored history, as findings, results and reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from monitor.alerts import Alert
from monitor.config.model import Model
from monitor.disclosure.policy import suppresses_nothing
from monitor.errors import MonitorError
from monitor.evaluate.findings import Findings, evaluate
from monitor.evaluate.model_history import ModelHistory
from monitor.evaluate.variation import reference_notices
from monitor.pipeline.fingerprint import fingerprint, restored
from monitor.pipeline.outage import as_of_now
from monitor.pipeline.results import Results
from monitor.pipeline.stored_model import StoredModel
from monitor.store import Store, results_history, state
from monitor.views.summary import Provenance
lazy from monitor.report.html import render_report
lazy from monitor.views.model import View


def stored_results(
    store: Store, model: Model, now: datetime, number: int | None = None, split: date | None = None
) -> Results:
    """Each closed window alone or, with a split, the windows before it and those after."""
    try:
        if split:
            model.check_split(split)
    except ValueError as error:
        raise MonitorError(str(error)) from None
    stored = stored_findings(store, model, now, number, split)
    if stored is None and number is not None:
        raise MonitorError(f"{model.name} has no result {number}. `log` lists them.")
    if stored is None:
        raise NeverRun(f"{model.name} has no results yet. `run` makes them.")
    findings = stored.findings
    periods = [
        ("baseline" if findings.in_baseline(practice.period.span) else "monitored", practice)
        for practice in findings.windows
    ]
    if split:
        if "split" not in findings.contrasts:
            raise MonitorError(f"{model.name} has no closed window on one side of {split}.")
        sides = findings.contrasts["split"]
        periods = [("before", sides.earlier), ("after", sides.later)]
    notices = reference_notices(findings.current) if findings.current else []
    if split and not suppresses_nothing(model, [practice.period for _, practice in periods]):
        notices.append(
            "Counts are rounded to 5: exact ones would give away a window's small count."
        )
    if stored.settings_changed:
        notices.append(
            f"{model.name} was last counted under other settings, and is shown under those. "
            "`run` counts it afresh."
        )
    return Results(findings, periods, stored.provenance, notices, stored.alerts)


class NeverRun(MonitorError):
    """The model is in the config, but not yet in the store."""


@dataclass(frozen=True, eq=False)
class StoredFindings:
    findings: Findings
    provenance: Provenance
    alerts: Sequence[Alert]
    history: ModelHistory
    settings_changed: bool  # they count differently now, and no cycle has run since


def stored_findings(
    store: Store, model: Model, now: datetime, number: int | None = None, split: date | None = None
) -> StoredFindings | None:
    """What was said at that result, or what is said now. None if there is no such result."""
    with store.reading() as connection:
        result = results_history.result(connection, model.name, number)
        open_now = state.alerts_of(connection, model.name, resolved_at=None)
    if result is None:
        return None
    settings_changed = result.series != fingerprint(model)
    if number is not None or settings_changed:
        model = restored(result.config, model)
    if split:
        model = model.model_copy(update={"split": split})

    stored = StoredModel.read(store, model, result.number)
    if number is None:
        as_of, horizon = stored.state.last_success or result.as_of, stored.state.horizon
        alerts = open_now
    else:
        as_of, horizon = result.as_of, result.horizon
        alerts = results_history.alerts_json().validate_json(result.alerts)
    history = stored.history(as_of, horizon, result.parsed_summary().held_back)
    findings = evaluate(history)
    if number is None and findings.signals:
        with store.reading() as connection:
            signals = as_of_now(connection, model, findings.signals, now)
        findings = replace(findings, signals=signals)
    return StoredFindings(
        findings,
        stored.provenance(result),
        alerts,
        history,
        settings_changed and number is None,
    )


def stored_report(
    store: Store, model: Model, now: datetime, number: int | None = None
) -> str | None:
    stored = stored_findings(store, model, now, number)
    return (
        render_report(View(stored.findings), stored.provenance, stored.alerts) if stored else None
    )
