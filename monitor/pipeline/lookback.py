"""A model's stored history, as results."""

from datetime import date

from monitor.config.model import Model
from monitor.errors import MonitorError
from monitor.evaluate.audit import reference_notices
from monitor.pipeline.reports import stored_findings
from monitor.pipeline.results import Results
from monitor.pipeline.rows import withholds_nothing
from monitor.store import Store


def stored_results(
    store: Store, model: Model, number: int | None = None, split: date | None = None
) -> Results:
    """Each closed window alone or, with a split, the windows before it and those after."""
    try:
        if split:
            model.check_split(split)
    except ValueError as error:
        raise MonitorError(str(error)) from None
    stored = stored_findings(store, model, number, split)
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
    if split and not all(withholds_nothing(practice) for _, practice in periods):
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
