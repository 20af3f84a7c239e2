"""The way from a request to its counts."""

from dataclasses import replace
from datetime import date
from typing import NamedTuple

from monitor.counts import IN_THE_FUTURE, Counted, Period
from monitor.sources.assembly import Assembly
from monitor.sources.cells import Cells
from monitor.sources.checks import STRAY_SHARE, check_columns, without_fractions
from monitor.sources.horizon import with_dates
from monitor.sources.ledger import Ledger
from monitor.sources.opening import opened
from monitor.sources.places import Places
from monitor.sources.plan import Plan, plan_for
from monitor.sources.relation import Relation
from monitor.sources.request import Request
from monitor.sources.wishes import Wishes
from monitor.windows import Window

MOST_WINDOWS = 20_000


class Count(NamedTuple):
    counted: Counted
    plan: Plan


def count(request: Request) -> Counted:
    """Tally the requested windows where the data lives."""
    study, places = request.study, Places.of(request.study)
    if len(request.windows) > MOST_WINDOWS:
        raise places.error(
            "window",
            f"There are more than {MOST_WINDOWS:,} windows. Use longer ones, or a later baseline.",
        )
    if len(request.windows) > 1 and not (study.columns.time or study.is_cohort):
        raise places.error("columns.time", "Name the column that says when each score was made.")
    with opened(request) as (relation, wishes):
        counted = count_in(relation, wishes, request).counted
        return _without_future_strays(counted, relation, wishes, request)


def _without_future_strays(
    counted: Counted, relation: Relation, wishes: Wishes, request: Request
) -> Counted:
    """An open end takes in mistyped years. It should take in dates shifted ahead on purpose."""
    *earlier, last = request.windows
    tomorrow = request.tomorrow
    has_future = counted.horizon and counted.span and counted.span.end > tomorrow > last.start
    if last.end < date.max or not has_future:
        return counted
    closed = replace(request, windows=[*earlier, Window(last.start, tomorrow)])
    past = count_in(relation, wishes, closed).counted
    if past.undated.get(IN_THE_FUTURE, 0) > STRAY_SHARE * Period(counted.windows).tally().total:
        return counted
    return replace(past, windows=[*past.windows[:-1], replace(past.windows[-1], window=last)])


def count_in(relation: Relation, wishes: Wishes, request: Request) -> Count:
    for is_careful in (False, True):
        plan = plan_for(relation, wishes, request, is_careful=is_careful)
        cells = Cells(plan)
        ledger = Ledger(plan, cells[plan.tallies[0]], len(request.windows))
        if not ledger.has_doubts:
            break
    if wishes.cohort and not ledger.counted:
        wishes.cohort.check_measurements()
    windows = Assembly(cells, request).windows(ledger)
    check_columns(plan.decisions, ledger, windows)
    windows = without_fractions(plan.decisions, windows)
    notices = (*plan.decisions.notices, *(wishes.cohort.notices if wishes.cohort else ()))
    counted = Counted(windows, undated=ledger.undated, notices=notices)
    return Count(with_dates(counted, cells, request) if plan.days else counted, plan)
