"""Accepting new practice as the baseline."""

from dataclasses import replace
from datetime import date

from monitor.config.model import Model
from monitor.errors import MonitorError
from monitor.evaluate.findings import evaluate
from monitor.evaluate.signal import Kind
from monitor.pipeline.cycle import Cycle, conclude
from monitor.pipeline.ledger import Ledger
from monitor.store import Store
from monitor.store.locks import locked
from monitor.store.state import Action
from monitor.windows import Window


def accept_baseline(store: Store, model: Model, start: date | None, action: Action) -> Cycle:
    """The new baseline runs from the window that holds `start` through the last closed one."""
    with locked(store.engine, model.name):
        ledger = Ledger.read(store, model)
        # The data is as the last cycle left it, so it is judged by that cycle's clock.
        now = ledger.state.last_success or action.at
        record = ledger.record(now, ledger.state.horizon)
        if not record.closed or record.closed[-1].window.end <= record.baselines[-1].end:
            raise MonitorError(f"{model.name} has no closed window after its baseline to accept.")
        if start is None:
            signals = evaluate(record).signals
            standing = signals.standing if signals else []
            change = next((s.change for s in standing if s.kind is Kind.DRIFT), None)
            if change is None:
                raise MonitorError(f"{model.name} has no drift alarm. Give the start with --from.")
            start = change.span.start
        windows = [counts.window for counts in record.closed if counts.window.end > start]
        if not windows:
            last = record.closed[-1].window.last_day
            raise MonitorError(f"Closed windows end on {last}. Give an earlier --from.")
        baseline = Window(windows[0].start, windows[-1].end)
        verdicts = evaluate(replace(record, accepted=[*record.accepted, baseline])).signals
        if verdicts and Kind.DRIFT in verdicts.cannot_judge:
            raise MonitorError(
                f"{baseline.start} to {baseline.last_day} is too short or thin to judge drift by. "
                "Acknowledge the alert and wait for more windows, or give an earlier --from."
            )
        action = replace(action, subject=f"baseline {baseline.start} to {baseline.last_day}")
        return conclude(ledger, store, now, baseline=baseline, action=action)
