"""The way from a request to its counts."""

from dataclasses import replace
from datetime import date
from typing import NamedTuple

from monitor.counts import IN_THE_FUTURE, Period, SourceCounts, WindowCounts
from monitor.sources.columns import RequiredColumns
from monitor.sources.messages import ErrorContext
from monitor.sources.open_source import opened
from monitor.sources.query.plan import Plan, plan_for
from monitor.sources.readers.relation import Relation
from monitor.sources.request import Request
from monitor.sources.tallies.assemble import Assembly
from monitor.sources.tallies.column_checks import (
    check_columns,
    check_patient_ids,
    without_fractions,
)
from monitor.sources.tallies.event_counts import count_events
from monitor.sources.tallies.fetch import QueryResult
from monitor.sources.tallies.horizon import with_dates
from monitor.sources.tallies.missing_codes import Codes, codes_error, find_codes
from monitor.sources.tallies.offending_values import missing_entries
from monitor.sources.tallies.rejection_bias import find_bias, find_outcome_bias, find_survival_bias
from monitor.sources.tallies.return_visits import (
    left_out_as_run_in,
    refuse_unnamed_stream,
    run_in_end,
)
from monitor.sources.tallies.row_counts import STRAY_SHARE, RowCounts
from monitor.sources.tallies.treatment_codes import treatment_codes_error
from monitor.sources.tallies.versions import versions_in_use
from monitor.windows import Window

MAX_WINDOWS = 20_000


class PlannedCount(NamedTuple):
    counted: SourceCounts
    plan: Plan


def count(request: Request) -> SourceCounts:
    """Tally the requested windows where the data lives."""
    study, errors = request.study, ErrorContext.of(request.study)
    if len(request.windows) > MAX_WINDOWS:
        raise errors.error(
            "window",
            f"There are more than {MAX_WINDOWS:,} windows. Use longer ones, or a later baseline.",
        )
    if len(request.windows) > 1 and not (study.columns.time or study.is_cohort):
        raise errors.error("columns.time", "Name the column that says when each score was made.")
    with opened(request) as (relation, required):
        counted = count_in(relation, required, request).counted
        return _without_future_strays(counted, relation, required, request)


def _without_future_strays(
    counted: SourceCounts, relation: Relation, required: RequiredColumns, request: Request
) -> SourceCounts:
    """An open end takes in mistyped years. It should take in dates shifted ahead on purpose."""
    *earlier, last = request.windows
    tomorrow = request.tomorrow
    has_future = counted.horizon and counted.span and counted.span.end > tomorrow > last.start
    if last.end < date.max or not has_future:
        return counted
    closed = replace(request, windows=[*earlier, Window(last.start, tomorrow)])
    past = count_in(relation, required, closed).counted
    if past.undated.get(IN_THE_FUTURE, 0) > STRAY_SHARE * Period(counted.windows).tally().total:
        return counted
    return replace(past, windows=[*past.windows[:-1], replace(past.windows[-1], window=last)])


def _fetch(
    relation: Relation, required: RequiredColumns, request: Request
) -> tuple[QueryResult, RowCounts]:
    for full_scan in (False, True):
        plan = plan_for(relation, required, request, full_scan=full_scan)
        cells = QueryResult(plan)
        row_counts = RowCounts(plan, cells[plan.tallies[0]], len(request.windows))
        if not row_counts.has_unparsed_rows:
            break
    return cells, row_counts


def count_in(relation: Relation, required: RequiredColumns, request: Request) -> PlannedCount:
    versions: list[str] = []
    if request.only_version is not None:
        request = replace(request, versions=[request.only_version] * len(request.windows))
    elif "version" in required.roles:
        in_use, versions = versions_in_use(
            plan_for(relation, required, request, full_scan=True), request
        )
        request = replace(request, versions=in_use)
    cells, row_counts = _fetch(relation, required, request)
    check_patient_ids(cells.plan.decisions, row_counts, request)
    refuse_unnamed_stream(cells, request)
    notices = [*cells.plan.decisions.notices, *required.cohort.notices]
    if end := run_in_end(cells, request):
        if end not in (window.start for window in request.windows):  # else whole windows can go
            cells, row_counts = _fetch(relation, required, replace(request, run_in_end=end))
        notices.append(
            f"Scores before {end} are left out as a run-in: patients return, and the data does "
            "not reach back far enough to show that those were their first."
        )
    plan = cells.plan
    events = count_events(plan.decisions, request, row_counts.counted)
    if not row_counts.counted:
        required.cohort.explain_no_rows()
    windows = Assembly(cells, request).windows(row_counts)
    check_columns(plan.decisions, row_counts, windows, request)
    if codes := find_codes(cells, Period(windows), request):
        return _without_codes(codes, plan, request)
    windows, warnings = _checked_for_bias(plan, row_counts, windows, request)
    notices += warnings
    windows = [
        left_out_as_run_in(one) if end and one.window.end <= end else one
        for one in without_fractions(plan.decisions, windows)
    ]
    counted = SourceCounts(
        windows, undated=row_counts.undated, notices=notices, events=events, versions=versions
    )
    return PlannedCount(with_dates(counted, cells, request) if plan.days else counted, plan)


def _without_codes(codes: Codes, plan: Plan, request: Request) -> PlannedCount:
    """A first count asks the user. A running model counts again without the codes, and says so."""
    error, reading = codes_error(plan, codes), request.study.reading
    entries = [entry.lower() for entry in missing_entries(*codes)]
    if not request.has_history or {*entries} <= {*reading.missing_values}:
        raise error
    reading = reading.model_copy(update={"missing_values": (*reading.missing_values, *entries)})
    request = replace(request, study=request.study.model_copy(update={"reading": reading}))
    counted, plan = count_in(plan.context.relation, plan.decisions.required, request)
    notice = f"{error} Until then it is read as missing."
    return PlannedCount(replace(counted, notices=(*counted.notices, notice)), plan)


def _checked_for_bias(
    plan: Plan, row_counts: RowCounts, windows: list[WindowCounts], request: Request
) -> tuple[list[WindowCounts], list[str]]:
    """Bias stops a first count. In a running model it marks its windows, and gives a notice."""
    if not request.has_history and (error := treatment_codes_error(plan, row_counts, request)):
        raise error
    treated = sum(one.tally().total_treated for one in windows)
    outcomes = sum(int(one.for_outcomes().tally().outcomes.sum()) for one in windows)
    bias = find_bias(plan, row_counts, treated / max(row_counts.counted, 1))
    outcome_bias = find_outcome_bias(plan, row_counts, outcomes)
    notices = []
    for _, error, must_stop in (bias, outcome_bias, find_survival_bias(plan, row_counts)):
        if error and must_stop and not request.has_history:
            raise error
        notices += [str(error)] if error else []
    marked = [
        replace(one, has_biased_rejections=n in bias.windows) for n, one in enumerate(windows)
    ]
    return marked, notices
