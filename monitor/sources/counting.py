"""The way from a request to its counts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from monitor.config.source import Source
from monitor.counts import Counted
from monitor.sources.assembly import Assembly
from monitor.sources.cells import Cells
from monitor.sources.checks import check_columns, without_fractions
from monitor.sources.decisions import Decisions
from monitor.sources.ledger import Ledger
from monitor.sources.places import Places
from monitor.sources.plan import Plan
from monitor.sources.reader import Reader
from monitor.sources.relation import Relation
from monitor.sources.request import Request
from monitor.sources.watch import Watch
from monitor.sources.wishes import Wishes
from monitor.windows import Window

MOST_WINDOWS = 20_000


class Count(NamedTuple):
    counted: Counted
    plan: Plan


def count(request: Request) -> Counted:
    """Tally the requested windows where the data lives."""
    with opened(request) as (relation, wishes):
        return count_in(relation, wishes, request).counted


def count_in(relation: Relation, wishes: Wishes, request: Request) -> Count:
    for is_careful in (False, True):
        plan = plan_for(relation, wishes, request, is_careful=is_careful)
        cells = Cells(plan)
        ledger = Ledger(cells, request)
        if not ledger.has_doubts:
            break
    windows = Assembly(cells, request).windows(ledger)
    check_columns(plan.decisions, ledger, windows)
    windows = without_fractions(plan.decisions, windows)
    notices = wishes.cohort.notices if wishes.cohort else ()
    return Count(Counted(windows, *ledger.span(), ledger.undated, notices), plan)


def plan_for(
    relation: Relation, wishes: Wishes, request: Request, *, is_careful: bool = False
) -> Plan:
    return Plan(Decisions(Reader(relation, request.study, is_careful), wishes, request))


@contextmanager
def opened(request: Request) -> Iterator[tuple[Relation, Wishes]]:
    study, windows = request.study, request.windows
    source, places = study.source, Places.of(study)
    if len(windows) > MOST_WINDOWS:
        raise places.error(
            "window",
            f"There are more than {MOST_WINDOWS:,} windows. Use longer ones, or a later baseline.",
        )
    if len(windows) > 1 and not (study.columns.time or study.is_cohort):
        raise places.error("columns.time", "Name the column that says when each score was made.")
    limit = source.timeout if source else Source.model_fields["timeout"].default
    watch = Watch(limit, request.cancelled, places)
    watch.check()
    wishes = Wishes.of(study)
    # Each kind of source is imported only when used: some take longer to load than to count.
    if request.frame is not None or source is None or source.url is None:
        from monitor.sources.embedded import embedded

        with embedded(study.timezone, watch, places) as engine:
            if request.frame is not None:
                from monitor.sources.frames import attach_frame

                attach_frame(engine, request.frame, wishes.columns)
            else:
                from monitor.sources.files import attach_files

                assert source is not None
                attach_files(engine, source, wishes.columns)
            yield engine, wishes
        return
    from monitor.sources.database import connected

    with connected(source, study.timezone, watch, places) as database:
        if study.is_cohort:
            from monitor.sources.omop import build_cohort

            days = Window(windows[0].start, windows[-1].end)
            cohort = build_cohort(study, database.connection, days)
            wishes = Wishes.of(study, cohort)
            database.attach_typed(cohort.rows, wishes.columns)
        else:
            database.attach(source, wishes.columns)
        yield database, wishes
