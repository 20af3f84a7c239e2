"""The way from a request to its counts."""

from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

from monitor.counts import IN_THE_FUTURE, Counted
from monitor.sources.assembly import Assembly
from monitor.sources.cells import Cells
from monitor.sources.checks import check_columns, without_fractions
from monitor.sources.decisions import Decisions
from monitor.sources.horizon import Days
from monitor.sources.ledger import Ledger
from monitor.sources.opening import opened
from monitor.sources.places import Places
from monitor.sources.plan import Plan
from monitor.sources.reader import Reader
from monitor.sources.relation import Relation
from monitor.sources.request import Request
from monitor.sources.wishes import Wishes
from monitor.windows import Window

MOST_WINDOWS = 20_000
_ENOUGH_FOR_A_HORIZON = 100  # rows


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
        return count_in(relation, wishes, request).counted


def count_in(relation: Relation, wishes: Wishes, request: Request) -> Count:
    for is_careful in (False, True):
        plan = plan_for(relation, wishes, request, is_careful=is_careful)
        cells = Cells(plan)
        ledger = Ledger(plan, cells[plan.tallies[0]], len(request.windows))
        if not ledger.has_doubts:
            break
    windows = Assembly(cells, request).windows(ledger)
    check_columns(plan.decisions, ledger, windows)
    windows = without_fractions(plan.decisions, windows)
    notices = wishes.cohort.notices if wishes.cohort else ()
    counted = Counted(windows, undated=ledger.undated, notices=notices)
    return Count(_dated(counted, cells, request) if plan.days else counted, plan)


def _dated(counted: Counted, cells: Cells, request: Request) -> Counted:
    start, end = request.windows[0].start, request.windows[-1].end
    tomorrow = request.now.astimezone(request.study.timezone).date() + timedelta(days=1)
    days = _days(cells)
    if future := days.within(max(end, tomorrow), date.max).total:
        counted = replace(counted, undated={**counted.undated, IN_THE_FUTURE: future})
    past = evidence = days.within(start, tomorrow)
    if 0 < past.total < _ENOUGH_FOR_A_HORIZON and start.year > 1902:
        # These few may all be stragglers. The year before them tells.
        earlier = Window(start - timedelta(days=365), end)
        reader, wishes = cells.plan.reader, cells.plan.decisions.wishes
        wider = replace(request, windows=[earlier])
        plan = plan_for(reader.relation, wishes, wider, is_careful=reader.is_careful)
        evidence = _days(Cells(plan, only=plan.days)).within(earlier.start, tomorrow)
    if not past.total or evidence.horizon <= start:
        return counted
    last_day = evidence.horizon - timedelta(days=1)
    return replace(counted, first_day=min(past.first, last_day), horizon=evidence.horizon)


def _days(cells: Cells) -> Days:
    table = cells[cells.plan.days[0]]
    return Days(table["day_number"], table["n"])


def plan_for(
    relation: Relation, wishes: Wishes, request: Request, *, is_careful: bool = False
) -> Plan:
    return Plan(Decisions(Reader(relation, request.study, is_careful), wishes, request))
