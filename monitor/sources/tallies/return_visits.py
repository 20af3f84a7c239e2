"""What the gaps between a patient's scores say: that they are a stream, or need a run-in."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from monitor.config.model import Model
from monitor.counts import WindowCounts
from monitor.errors import RepeatsNotChosen
from monitor.sources.cleaning.timestamps import day_number
from monitor.sources.query.plan import plan_for
from monitor.sources.query.reasons import IN_RUN_IN
from monitor.sources.query.visits import GAP_STEP, NO_EARLIER_SCORE
from monitor.sources.request import Request
from monitor.sources.tallies.fetch import ColumnArrays, QueryResult
from monitor.sources.tallies.horizon import RowsByDay
from monitor.windows import ALL_TIME

MIN_PATIENTS = 20
MIN_RETURNS = 50
LONGEST_RUN_IN = 730  # days
# The run-in ends when at most this share of the scores that look like first ones are returns.
RETURNS_TOLERATED = 0.1


def refuse_unnamed_stream(cells: QueryResult, request: Request) -> None:
    if not cells.plan.returns or "repeats" in request.study.reading.model_fields_set:
        return
    table, start = _usable(cells), day_number(request.windows[0].start)
    inside = table["return_day"] >= start
    patients = table["n"][inside & (table["return_gap"] == NO_EARLIER_SCORE)].sum()
    if (
        patients < MIN_PATIENTS
        or table["n"][inside & (table["is_soon"] == 1)].sum() <= patients / 2
    ):
        return
    # Those may be copies of rows, or many scores of a few patients.
    [aggregate] = cells.plan.second_scores
    table = QueryResult(cells.plan, only=[aggregate])[aggregate]
    if table["is_soon_second"][table["return_day"] >= start].sum() > patients / 2:
        errors = cells.plan.context.errors
        stream, first = (errors.setting("reading.repeats", how) for how in ("stream", "first"))
        error = errors.error(
            "reading.repeats",
            "Most patients are scored again within a day, so say which scores count. If "
            f"clinicians can act on any score of a stay, set {stream}. If the decision is made "
            f"once, on the first score, set {first}.",
        )
        raise RepeatsNotChosen(*error.args)


def run_in_end(cells: QueryResult, request: Request) -> date | None:
    """The day before which a score may be a return visit's. None unless that affects a window.

    At the start of the data everyone looks new, and those who declined before are among them.
    """
    plan, start = cells.plan, request.windows[0].start
    if not plan.returns or (end := _end(cells, request)) is None or end <= start:
        return None
    if plan.context.steps.filters:  # only the recent patients' history was read
        whole = replace(request, windows=[ALL_TIME])
        required, full_scan = plan.decisions.required, plan.context.full_scan
        plan = plan_for(plan.context.relation, required, whole, full_scan=full_scan)
        cells = QueryResult(plan, only=plan.returns)
        if (end := _end(cells, request)) is None or end <= start:
            return None
    table = _usable(cells)
    is_new = (table["return_gap"] == NO_EARLIER_SCORE) & (table["return_day"] >= day_number(end))
    if request.study.reading.run_in is None and table["n"][is_new].sum() < MIN_PATIENTS:
        errors = plan.context.errors
        raise errors.error(
            "reading.run_in",
            f"Patients return, and almost none is new from {end} on, so no score is known to be "
            "a first one. If the data holds every patient's first score, set "
            f"{errors.setting('reading.run_in', '0')}. If not, give it a longer history.",
        )
    return end


def left_out_as_run_in(counts: WindowCounts) -> WindowCounts:
    """What the query gives for a window that lies wholly in the run-in."""
    firsts = {IN_RUN_IN: n} if (n := counts.tally().total) else {}
    excluded = {**counts.excluded, **firsts}
    return WindowCounts(
        counts.window, rejected=counts.rejected, excluded=excluded, version=counts.version
    )


def _end(cells: QueryResult, request: Request) -> date | None:
    table, study = _usable(cells), request.study
    numbers, position = np.unique(table["return_day"], return_inverse=True)
    days = RowsByDay(numbers, np.bincount(position, table["n"]).astype(float))
    days = days.within(date.min, request.tomorrow)
    if not days.total:
        return None
    length = study.reading.run_in
    if length is None:
        length = _needed(table, day_number(days.first), (days.horizon - days.first).days)
    if not length:
        return None
    end = days.first + length
    # A window cut short would look like a collapse in volume.
    return study.window.edge_after(end - timedelta(days=1)) if isinstance(study, Model) else end


def _needed(table: ColumnArrays, first: int, span: int) -> timedelta:
    """Judged on a fixed stretch, so that later data does not move it."""
    longest = min(span // 2, LONGEST_RUN_IN)
    late = (table["return_day"] >= first + longest) & (table["return_day"] < first + 2 * longest)
    gaps, n = table["return_gap"][late], table["n"][late]
    if n[gaps > 0].sum() < MIN_RETURNS:
        return timedelta(0)
    new = n[gaps == NO_EARLIER_SCORE].sum()
    for steps in range(longest // GAP_STEP + 1):
        unseen = n[gaps > steps].sum()
        if unseen <= RETURNS_TOLERATED * (unseen + new):
            return timedelta(steps * GAP_STEP)
    return timedelta(longest)


def _usable(cells: QueryResult) -> ColumnArrays:
    table = cells[cells.plan.returns[0]]
    keep = ~np.isnan(table["return_day"])
    return {name: column[keep].astype(float) for name, column in table.items()}
