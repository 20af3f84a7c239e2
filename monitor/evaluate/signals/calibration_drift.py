"""Whether patients at equal score have the outcome more or less often than in the baseline."""

from dataclasses import replace
from datetime import date

from monitor.counts import Period
from monitor.evaluate.baseline.baseline_test import MIN_BASELINE_WINDOWS, BaselineTest, is_thin
from monitor.evaluate.evidence import Evidence
from monitor.evaluate.outages import quiet_runs
from monitor.evaluate.outcomes import why_unavailable, with_outcomes
from monitor.evaluate.signals.types import CannotJudge, Signal, SignalKind, SignalResult
from monitor.stats.outcomes import outcome_table
from monitor.stats.sequential import WindowSeries


def check(evidence: Evidence) -> SignalResult:
    """The drift test on the outcome, with the treated and the untreated in strata of their own."""
    model, history = evidence.model, evidence.history
    if not model.has_binary_outcome:
        return None
    if model.outcome_follow_up is None:
        return CannotJudge.NO_OUTCOME_FOLLOW_UP
    through = history.outcomes_through or date.min
    matured = [c.for_outcomes() for c in history.closed if c.window.end <= through]
    test = BaselineTest.of(model, evidence.baseline, matured, evidence.faults)
    if not isinstance(test, CannotJudge) and model.columns.outcome_time:
        test = _at_the_horizon(test)
    if isinstance(test, CannotJudge):
        return test
    # Each window has weights of its own, so that a change in loss to follow-up is no drift.
    tallies = [Period([counts]).outcomes().effective() for counts in test.counted]
    if is_thin(series := test.series(outcome_table(test.strata, tallies))):
        return CannotJudge.BASELINE_THIN
    if lost := _outcomes_lost(series, model.window.per_year):
        if len(test.counted) - 1 in lost:
            return CannotJudge.OUTCOMES_SILENT
        later = range(series.baseline.stop, len(test.counted))
        kept = [number for number in later if number not in lost]
        test = replace(test, later=[test.counted[number] for number in kept])
        series = test.series(series.table[[*range(later.start), *kept]])
    rule = test.rule(model.alarms.calibration_budget)
    timeline = test.follow(series, test.directions, rule)
    if not (alarm := timeline.active):
        return None
    change = test.explain(timeline, series, test.directions)
    raised = test.later[alarm.raised].window
    if change.practice_per_1000.value < 0 and history.may_lack_outcomes(raised):
        return CannotJudge.OUTCOMES_MAY_BE_LATE
    return Signal(SignalKind.CALIBRATION_DRIFT, raised.end, change=change)


def _at_the_horizon(test: BaselineTest) -> BaselineTest | CannotJudge:
    """Without the windows that cannot say who had the outcome by then."""
    model = test.model
    kept = [c for c in with_outcomes(test.counted, model) if Period([c]).reaches_horizon()]
    baseline = [counts for counts in test.baseline.windows if counts in kept]
    if len(baseline) < MIN_BASELINE_WINDOWS:
        return CannotJudge(f"outcomes_{why_unavailable(test.counted, model)}")
    if test.counted[-1] not in kept:
        return CannotJudge(f"outcomes_{why_unavailable(test.counted[-1:], model)}")
    return replace(test, baseline=Period(baseline), later=[c for c in test.later if c in kept])


def _outcomes_lost(series: WindowSeries, per_year: int) -> set[int]:
    """The windows where almost nobody, or everybody, has the outcome, and their neighbours."""
    table = series.table
    n, seen = table.n.sum(axis=1), table.events.sum(axis=1)
    expected = table.n @ table[series.baseline].pooled().rate
    runs = [*quiet_runs(seen, expected, per_year), *quiet_runs(n - seen, n - expected, per_year)]
    return {number for run in runs for number in range(run.start - 1, run.stop + 1)}
