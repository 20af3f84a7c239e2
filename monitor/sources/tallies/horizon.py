"""Rows by day, and the data's first and last days, ignoring stray rows outside them."""

from bisect import bisect_left
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from monitor.counts import IN_THE_FUTURE, SourceCounts
from monitor.sources.cleaning.timestamps import END_DAY, EPOCH, FIRST_DAY, day_number
from monitor.sources.query.plan import Plan, plan_for
from monitor.sources.request import Request
from monitor.sources.tallies.fetch import ColumnArrays, QueryResult
from monitor.stats.tally import Floats, sum_by
from monitor.windows import Window

_STRAGGLING_SHARE = 0.1  # of the usual number of rows a day
_LIVE_ROWS_A_DAY = 10  # at this rate the feed is live, however busy the other days
_QUIET_DAYS = 3  # a long weekend
_LASTING_DAYS = 7
_THIN_SHARE = 0.02  # of the usual rate; mistyped years are rarer still
_MIN_ROWS_TO_JUDGE = 100  # rows


class RowsByDay:
    """The number of rows on each day, whatever became of them."""

    def __init__(self, numbers: Floats, rows: Floats) -> None:
        self._numbers, self._rows = numbers, rows  # in rising order

    def within(self, start: date, end: date) -> RowsByDay:
        first, last = day_number(max(start, FIRST_DAY)), day_number(min(end, END_DAY))
        keep = (self._numbers >= first) & (self._numbers < last)
        return RowsByDay(self._numbers[keep], self._rows[keep])

    @property
    def total(self) -> int:
        return int(self._rows.sum())

    @property
    def first(self) -> date:
        return EPOCH - timedelta(_last_live_day(-self._numbers[::-1], self._rows[::-1]))

    @property
    def horizon(self) -> date:
        return EPOCH + timedelta(_last_live_day(self._numbers, self._rows) + 1)


def with_dates(counted: SourceCounts, result: QueryResult, request: Request) -> SourceCounts:
    """Add each window's days, the first day, the horizon, and the rows that lie in the future."""
    start, end = request.windows[0].start, request.windows[-1].end
    tomorrow = request.tomorrow
    counted, days = _with_counted_days(counted, result[result.plan.days[0]]), _days(result)
    if future := days.within(max(end, tomorrow), date.max).total:
        counted = replace(counted, undated={**counted.undated, IN_THE_FUTURE: future})
    past = evidence = days.within(start, tomorrow)
    if 0 < past.total < _MIN_ROWS_TO_JUDGE and start.year > 1902:
        # A handful of rows may all be stragglers, which only earlier rows can show.
        evidence = _days_of(Window(start - timedelta(days=365), tomorrow), result.plan, request)
    if not past.total or evidence.horizon <= start:
        return counted
    last_day = evidence.horizon - timedelta(days=1)
    return replace(counted, first_day=min(past.first, last_day), horizon=evidence.horizon)


def _with_counted_days(counted: SourceCounts, table: ColumnArrays) -> SourceCounts:
    early = table.get("early", np.zeros(len(table["n"])))
    rows = np.column_stack([table["day_number"], table["n"], table["treated"], early])
    rows = rows[table["is_counted"] == 1]
    first, sums = sum_by([rows[:, 0]], rows[:, 1:])
    found = np.column_stack([rows[first, 0], sums]).astype(int).tolist()
    numbers = [row[0] for row in found]
    windows, seen = [], []
    for counts in counted.windows:
        start, end = day_number(counts.window.start), day_number(counts.window.end)
        inside = slice(bisect_left(numbers, start), bisect_left(numbers, end))
        if counts.tallies:  # a window can be rejected whole
            seen += numbers[inside]
            if counts.window.start > date.min:
                days = [
                    (day - start, n, treated, early) for day, n, treated, early in found[inside]
                ]
                counts = replace(counts, days=days)
        windows.append(counts)
    span = Window(EPOCH + timedelta(seen[0]), EPOCH + timedelta(seen[-1] + 1)) if seen else None
    return replace(counted, windows=windows, span=span)


def _days_of(span: Window, original: Plan, request: Request) -> RowsByDay:
    """Counts the days of another span, in a separate query."""
    context, request = original.context, replace(request, windows=[span])
    plan = plan_for(
        context.relation, original.decisions.required, request, full_scan=context.full_scan
    )
    return _days(QueryResult(plan, only=plan.days)).within(span.start, span.end)


def _days(result: QueryResult) -> RowsByDay:
    table = result[result.plan.days[0]]
    numbers, position = np.unique(table["day_number"].astype(float), return_inverse=True)
    return RowsByDay(numbers, np.bincount(position, table["n"]).astype(float))


def _last_live_day(days: Floats, rows: Floats) -> float:
    """The last of the rising day numbers, after which rows only trickle in."""
    total = np.cumsum(rows)
    first, last = days[np.searchsorted(total, total[-1] * np.array([0.1, 0.9]))]
    usual = 0.8 * total[-1] / (last - first + 1)
    trickle = min(_STRAGGLING_SHARE * usual, _LIVE_ROWS_A_DAY)
    # The surplus over a trickle grows while the feed is alive, and shrinks through a gap.
    surplus = total - trickle * days
    middle = int(np.searchsorted(total, total[-1] / 2))
    end = middle + int(np.argmax(surplus[middle:]))
    # A feed that goes on without a break, only thinner, is still alive.
    following = days[end + 1 :]
    run = int(np.cumprod(np.diff(days[end:]) <= _QUIET_DAYS + 1).sum())
    if run >= _LASTING_DAYS:
        rate = (total[end + run] - total[end]) / (days[end + run] - days[end])
        if rate >= _THIN_SHARE * usual:
            return float(days[end + run])
    unbroken = following == days[end] + 1 + np.arange(len(following))
    return float(days[end] + unbroken[:_QUIET_DAYS].sum())
