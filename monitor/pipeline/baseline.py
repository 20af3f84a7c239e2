"""The new baseline that `accept` would adopt."""

from dataclasses import replace
from datetime import date
from typing import NamedTuple

from monitor.errors import MonitorError
from monitor.evaluate.findings import Findings, evaluate
from monitor.evaluate.model_history import ModelHistory
from monitor.evaluate.signals.types import SignalKind
from monitor.windows import Window


class ProposedBaseline(NamedTuple):
    baseline: Window
    findings: Findings  # as they would be under it


def propose_baseline(history: ModelHistory, start: date | None) -> ProposedBaseline:
    """It runs from the window that holds `start` through the last closed one."""
    name, closed = history.model.name, history.closed
    if not closed or closed[-1].window.end <= history.baselines[-1].end:
        raise MonitorError(f"{name} has no closed window after its baseline to accept.")
    if start is None:
        signals = evaluate(history).signals
        active = signals.active if signals else []
        change = next((s.change for s in active if s.kind is SignalKind.DRIFT), None)
        if change is None:
            raise MonitorError(f"{name} has no drift alert. Give the start with --from.")
        start = change.span.start
    windows = [counts.window for counts in closed if counts.window.end > start]
    if not windows:
        last = closed[-1].window.last_day
        raise MonitorError(f"Closed windows end on {last}. Begin the baseline earlier.")
    baseline = Window(windows[0].start, windows[-1].end)
    findings = evaluate(replace(history, accepted=[*history.accepted, baseline]))
    if findings.signals and SignalKind.DRIFT in findings.signals.cannot_judge:
        raise MonitorError(
            f"{baseline.start} to {baseline.last_day} is too short or thin to judge drift by. "
            "Acknowledge the alert and wait for more windows, or begin the baseline earlier."
        )
    return ProposedBaseline(baseline, findings)
