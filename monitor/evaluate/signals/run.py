"""Runs every signal's check over a model's history."""

from dataclasses import replace
from datetime import date

from monitor.evaluate.evidence import Evidence
from monitor.evaluate.model_history import ModelHistory
from monitor.evaluate.signals.data_faults import stalled_source
from monitor.evaluate.signals.drift import active_windows
from monitor.evaluate.signals.types import CannotJudge, Signal, SignalKind, SignalResult, Signals


def signals(history: ModelHistory) -> Signals:
    """What is active now, and where drift was active as each window closed."""
    history = _without_lagging(history)
    evidence = None
    replaced = [baseline.end for baseline in history.accepted]
    for baseline, until in zip(history.baselines, [*replaced, date.max], strict=True):
        evidence = Evidence(history, baseline, until, evidence)
    assert evidence is not None

    # Data faults are found first and together, since they decide which windows the rest may use.
    active = [*evidence.faults.active, *filter(None, [stalled_source(history)])]
    cannot_judge = {}
    for kind in SignalKind:
        result: SignalResult = None if kind.is_data_fault else kind.module.check(evidence)
        if isinstance(result, CannotJudge):
            cannot_judge[kind] = result
        elif result:
            active += [result] if isinstance(result, Signal) else result
    return Signals(
        active=sorted(active, key=lambda signal: list(SignalKind).index(signal.kind)),
        drift=active_windows(evidence),
        faults=evidence.faulty,
        cannot_judge=cannot_judge,
        sensitivity=evidence.sensitivity,
        has_seasons=bool(evidence.at_equal_mix and evidence.at_equal_mix.looks.has_seasons),
        steady_since=evidence.steady_since,
    )


def _without_lagging(history: ModelHistory) -> ModelHistory:
    """Drop the early windows whose treatments may not have reached the source yet."""
    alarms = history.model.alarms
    if not alarms.treatment_lag or history.horizon is None:
        return history
    arrived = history.horizon - alarms.early_look - alarms.treatment_lag
    # A held-back window's stored count was made before they arrived.
    complete = (c for c in history.early if c.window not in history.held_back)
    return replace(history, early=[c for c in complete if c.window.end <= arrived])
