"""Every monitoring test, run over a model's record."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from monitor.counts import EVERYONE, Level, WindowCounts
from monitor.evaluate.faults import Faults, find_faults, stalled_source
from monitor.evaluate.gap import operating_point_gap
from monitor.evaluate.record import Record
from monitor.evaluate.score_shift import score_shift
from monitor.evaluate.signal import Kind, Signal, Signals
from monitor.evaluate.silence import quiet_runs
from monitor.evaluate.watch import Watch, is_thin
from monitor.stats.course import Course
from monitor.stats.forms import Form
from monitor.stats.sequential import Series
from monitor.stats.strata import Table
from monitor.windows import Window

EARLY_SHARE = 1 / 3  # of the drift budget

# A test's answer: the alarm that stands, a code for why it cannot judge, or all clear.
Verdict = Signal | str | None
Courses = dict[Level, tuple[Series, Course]]


def signals(record: Record, form_for: Callable[[Window], Form]) -> Signals:
    """What stands now, and where drift stood as each window closed, using nothing later."""
    record = _without_lagging(record)
    faults = [find_faults(record, baseline) for baseline in record.baselines]
    replaced = [baseline.end for baseline in record.accepted]
    drift: dict[Level, frozenset[Window]] = {EVERYONE: frozenset()}
    for baseline, own, until in zip(record.baselines, faults, [*replaced, date.max], strict=True):
        counted = [counts for counts in record.closed if counts.window.end <= until]
        watch = Watch.of(record.model, baseline, counted, own)
        courses: Courses = {}
        if isinstance(watch, Watch):
            courses = _courses(watch)
            for level, (_, course) in courses.items():
                drift[level] = drift.get(level, frozenset()) | _stood(watch, course, counted)

    # Only the last baseline says what stands.
    faulted = _merged(record, faults)
    verdicts = list(_against_baseline(record, watch, courses, lambda: form_for(baseline)))
    if record.model.early_look and not (EVERYONE in courses and courses[EVERYONE][1].standing):
        verdicts.append((Kind.EARLY_DRIFT, _early_look(record, own)))
    if record.model.columns.outcome:
        verdicts.append((Kind.CALIBRATION_DRIFT, _calibration(record, own)))
    if record.model.alarms.tolerance is not None:
        gap = operating_point_gap(record, form_for(baseline), faulted)
        verdicts.append((Kind.OPERATING_POINT_GAP, gap))
    found = [*own.standing, stalled_source(record), *(verdict for _, verdict in verdicts)]
    standing = [signal for signal in found if isinstance(signal, Signal)]
    return Signals(
        standing=sorted(standing, key=lambda signal: list(Kind).index(signal.kind)),
        drift=drift,
        faults=faulted,
        cannot_judge={kind: verdict for kind, verdict in verdicts if isinstance(verdict, str)},
    )


def _without_lagging(record: Record) -> Record:
    alarms = record.model.alarms
    if not alarms.treatment_lag or record.horizon is None:
        return record
    arrived = record.horizon - alarms.early_look - alarms.treatment_lag
    return replace(record, early=[c for c in record.early if c.window.end <= arrived])


def _merged(record: Record, faults: Sequence[Faults]) -> dict[Window, Kind]:
    """An accepted baseline says afresh what is usual, from its own start."""
    kinds: dict[Window, Kind] = {}
    for baseline, own in zip(record.baselines, faults, strict=True):
        kinds = {w: kind for w, kind in kinds.items() if w.start < baseline.start} | own.kinds
    return {c.window: kinds[c.window] for c in record.closed if c.window in kinds}


def _courses(watch: Watch) -> Courses:
    """For everyone, and for each level whose baseline can judge."""
    model, everyone = watch.model, watch.treatment()
    if is_thin(everyone):
        return {}
    budget = model.alarms.false_alarm_budget * (1 - EARLY_SHARE if model.early_look else 1)
    courses = {EVERYONE: (everyone, watch.follow(everyone, watch.directions, watch.rule(budget)))}
    levels = {level: watch.treatment(level) for level in watch.baseline.levels[1:]}
    judged = {level: series for level, series in levels.items() if not is_thin(series)}
    for level, series in judged.items():
        rule = watch.rule(model.alarms.subgroup_budget / len(judged))
        rest = everyone.table - series.table
        courses[level] = series, watch.follow(series, watch.directions, rule, rest)
    return courses


def _stood(watch: Watch, course: Course, counted: Sequence[WindowCounts]) -> set[Window]:
    """Through an empty or faulty window, an alarm stays as it was."""
    numbers = {counts.window: number for number, counts in enumerate(watch.later)}
    stood, carried = set(), None
    for counts in counted:
        alarm = carried
        if (number := numbers.get(counts.window)) is not None:
            alarm, carried = course.at_close[number], course.afterwards[number]
        if alarm:
            stood.add(counts.window)
    return stood


def _against_baseline(
    record: Record, watch: Watch | str, courses: Courses, form: Callable[[], Form]
) -> Iterator[tuple[Kind, Verdict]]:
    why_not = watch if isinstance(watch, str) else "baseline_thin"
    if not courses:
        yield Kind.DRIFT, why_not
    if record.model.groups and len(courses) < 2:
        yield Kind.SUBGROUP_DRIFT, why_not
    if isinstance(watch, str):
        yield Kind.SCORE_SHIFT, why_not
        return
    yield Kind.SCORE_SHIFT, score_shift(watch)
    for level, (series, course) in courses.items():
        if alarm := course.standing:
            kind = Kind.DRIFT if level == EVERYONE else Kind.SUBGROUP_DRIFT
            change = watch.explain_treatment(alarm, series, level, form())
            yield kind, Signal(kind, watch.later[alarm.raised].window.end, level, change)


def _early_look(record: Record, faults: Faults) -> Verdict:
    model = record.model
    watch = Watch.of(model, record.baselines[-1], [*record.closed, *record.early], faults)
    if isinstance(watch, str):
        return watch
    if is_thin(series := watch.treatment(measure="early")):
        return "baseline_thin"
    rule = watch.rule(model.alarms.false_alarm_budget * EARLY_SHARE)
    if not (alarm := watch.follow(series, watch.directions, rule).standing):
        return None
    raised = watch.later[alarm.raised].window
    if record.closed and raised.end <= record.closed[-1].window.end:
        return None  # the full follow-up has had its say
    change = watch.explain(alarm, series, watch.directions)
    facts = {"horizon_days": model.alarms.early_look.days}
    return Signal(Kind.EARLY_DRIFT, raised.end, change=change, facts=facts)


def _calibration(record: Record, faults: Faults) -> Verdict:
    """The drift test on the outcome, with the treated and the untreated in strata of their own."""
    model = record.model
    if model.outcome_follow_up is None:
        return "no_outcome_follow_up"
    through = record.outcomes_through or date.min
    matured = [counts for counts in record.closed if counts.window.end <= through]
    watch = Watch.of(model, record.baselines[-1], matured, faults)
    if isinstance(watch, str):
        return watch
    n, events, treated_n, treated_events = watch.strata.count(
        watch.tallies(), "outcome_known", "outcomes", "treated_outcome_known", "treated_outcomes"
    )
    arms = (
        np.hstack([n - treated_n, treated_n]),
        np.hstack([events - treated_events, treated_events]),
    )
    if is_thin(series := watch.series(Table(*arms))):
        return "baseline_thin"
    if lost := _outcomes_lost(series, model.window.per_year):
        if len(watch.counted) - 1 in lost:
            return "outcomes_silent"
        later = range(series.baseline.stop, len(watch.counted))
        kept = [number for number in later if number not in lost]
        watch = replace(watch, later=[watch.counted[number] for number in kept])
        series = replace(series, table=series.table[[*range(later.start), *kept]])
    directions = [replace(d, weights=np.tile(d.weights, 2)) for d in watch.directions]
    rule = watch.rule(model.alarms.calibration_budget)
    if not (alarm := watch.follow(series, directions, rule).standing):
        return None
    change = watch.explain(alarm, series, directions)
    return Signal(Kind.CALIBRATION_DRIFT, watch.later[alarm.raised].window.end, change=change)


def _outcomes_lost(series: Series, per_year: int) -> set[int]:
    """The windows with next to no outcomes, or with little else, and the one on either side."""
    table = series.table
    n, seen = table.n.sum(axis=1), table.events.sum(axis=1)
    expected = table.n @ table[series.baseline].pooled().rate
    runs = [*quiet_runs(seen, expected, per_year), *quiet_runs(n - seen, n - expected, per_year)]
    return {number for run in runs for number in range(run.start - 1, run.stop + 1)}
