"""The way from a request to its counts."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from monitor.counts import Counted
from monitor.sources.assembly import Assembly
from monitor.sources.cells import Cells
from monitor.sources.checks import check_columns, without_fractions
from monitor.sources.decisions import Decisions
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
        ledger = Ledger(plan, cells[plan.ledger], request)
        if not ledger.has_doubts:
            break
    windows = Assembly(cells, request).windows(ledger)
    check_columns(plan.decisions, ledger, windows)
    windows = without_fractions(plan.decisions, windows)
    notices = wishes.cohort.notices if wishes.cohort else ()
    span = ledger.span(_year_before(plan, ledger, request))
    return Count(Counted(windows, *span, ledger.undated, notices), plan)


def _year_before(plan: Plan, ledger: Ledger, request: Request) -> Ledger | None:
    """More days to judge by, where the windows hold so few rows that all may be stragglers."""
    first, reader = request.windows[0], plan.reader
    if first.start.year < 1903 or not 0 < ledger.by_day()[1].sum() < _ENOUGH_FOR_A_HORIZON:
        return None
    wider = replace(request, windows=[Window(first.start - timedelta(days=365), first.end)])
    plan = plan_for(reader.relation, plan.decisions.wishes, wider, is_careful=reader.is_careful)
    return Ledger(plan, Cells(plan, only=plan.ledger)[plan.ledger], wider)


def plan_for(
    relation: Relation, wishes: Wishes, request: Request, *, is_careful: bool = False
) -> Plan:
    return Plan(Decisions(Reader(relation, request.study, is_careful), wishes, request))
