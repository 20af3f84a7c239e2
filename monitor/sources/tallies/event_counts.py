"""What became of every event, and the checks that a table of them is being read rightly."""

from collections.abc import Iterator
from datetime import date

from monitor.errors import SourceError
from monitor.sources.cleaning.timestamps import day_number
from monitor.sources.engines.expressions import int_literal
from monitor.sources.query.decisions import Decisions
from monitor.sources.query.events import EventRows
from monitor.sources.request import Request
from monitor.sources.tallies.offending_values import (
    codes_among,
    described,
    missing_setting,
    values_where,
)
from monitor.sources.tallies.row_counts import STRAY_ROWS, STRAY_SHARE

_ENOUGH_TO_JUDGE = 20


def count_events(decisions: Decisions, request: Request, scores: int) -> dict[str, int]:
    """The events from the first window on, by what became of them."""
    return {
        f"{kind} events {reason}": n
        for kind in decisions.context.relation.events
        for reason, n in _by_reason(EventRows(kind, decisions.times), request, scores)
        if n
    }


def _by_reason(events: EventRows, request: Request, scores: int) -> Iterator[tuple[str, int]]:
    start = request.windows[0].start
    if start > date(1902, 1, 1):
        events.times.skip_before(events.time_ref, start)
    statement = events.audit(events.time.day >= int_literal(day_number(start)))
    (row,) = events.context.relation.rows(statement)
    total, unreadable, undated, nobodys, unscored, firsts = (int(n or 0) for n in row)
    context, time, patient = events.context, events.time_ref, events.patient_ref
    # Fewer are weighed by the patients that they touch: see `rejection_bias`. A later cycle sees
    # the recent events, but the unreadable ones of all time.
    if unreadable > total / 2 and not request.has_history:
        finding = f'In {unreadable / total:.0%} of the rows, "{time.name}" is not a date or time.'
        raise unreadable_events_error(events, finding)
    is_common = nobodys > max(STRAY_SHARE * (total - unreadable - undated), STRAY_ROWS)
    if is_common and not context.missing_codes(patient):
        raise context.errors.error(
            patient.key,
            f'In {nobodys / total:.0%} of the rows, "{patient.name}" is blank, so those patients '
            "would count as having no event. Fill it in or, if those events are no scored "
            f"patient's, set {missing_setting(context, patient, ['blank'])}.",
        )
    if not firsts and min(nobodys + unscored, scores) >= _ENOUGH_TO_JUDGE:
        raise context.errors.error(
            patient.key,
            f'No value of "{patient.name}" is a patient who has a score. Name the column that '
            "holds the same kind of identifier: a stay's in both tables, or a person's in both.",
        )
    yield "that are a scored patient's first", firsts
    yield "after the patient's first", total - unreadable - undated - nobodys - unscored - firsts
    yield "of patients with no score", unscored
    yield "with no patient", nobodys
    yield "with a placeholder or a code for their time", undated
    yield "with a blank or unreadable time", unreadable


def unreadable_events_error(events: EventRows, finding: str) -> SourceError:
    context, ref = events.context, events.time_ref
    values = values_where(context, ref, events.is_unreadable)
    setting = missing_setting(context, ref, codes_among(values) or ["VALUE" if values else "blank"])
    return context.errors.error(
        ref.key,
        f'{finding} See "{ref.name}". {described(values)} Write those like 2022-03-05 14:10 or, '
        f"to ignore those events, set {setting}.",
    )
