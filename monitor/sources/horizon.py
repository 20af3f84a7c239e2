"""Where the data really begins and ends, stragglers aside."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from monitor.counts import IN_THE_FUTURE, Counted
from monitor.sources.cells import Cells
from monitor.sources.plan import Plan, plan_for
from monitor.sources.request import Request
from monitor.sources.times import END_DAY, EPOCH, FIRST_DAY, day_number
from monitor.stats.tally import Floats
from monitor.windows import Window

_STRAGGLING_SHARE = 0.1  # of the usual number of rows a day
_LIVE_ROWS_A_DAY = 10  # this many are no stragglers, however busy the other days
_QUIET_DAYS = 3  # a long weekend
_ENOUGH_TO_JUDGE = 100  # rows


class Days:
    """The number of rows on each day, whatever became of them."""

    def __init__(self, numbers: Floats, rows: Floats) -> None:
        order = np.argsort(numbers)
        self._numbers, self._rows = numbers[order], rows[order]

    def within(self, start: date, end: date) -> "Days":
        first, last = day_number(max(start, FIRST_DAY)), day_number(min(end, END_DAY))
        keep = (self._numbers >= first) & (self._numbers < last)
        return Days(self._numbers[keep], self._rows[keep])

    @property
    def total(self) -> int:
        return int(self._rows.sum())

    @property
    def first(self) -> date:
        return EPOCH - timedelta(_last(-self._numbers[::-1], self._rows[::-1]))

    @property
    def horizon(self) -> date:
        return EPOCH + timedelta(_last(self._numbers, self._rows) + 1)


def with_dates(counted: Counted, cells: Cells, request: Request) -> Counted:
    """Add the first day, the horizon, and the rows that lie in the future."""
    plan, start, end = cells.plan, request.windows[0].start, request.windows[-1].end
    tomorrow = request.now.astimezone(request.study.timezone).date() + timedelta(days=1)
    # No window this busy can be stragglers, so the days between two of them tell nothing.
    busy = [
        counts.window
        for counts in counted.windows
        if counts.window.end <= tomorrow
        and counts.tally().total * _STRAGGLING_SHARE >= _LIVE_ROWS_A_DAY * counts.window.days
    ]
    head_end, tail_start = (busy[0].end, busy[-1].start) if len(busy) > 2 else (tomorrow, start)
    if plan.reader.relation.scans_in_parallel:
        days = _count_days(plan, request, Window(head_end, tail_start) if len(busy) > 2 else None)
    else:
        days = _days(cells)
    if future := days.within(max(end, tomorrow), date.max).total:
        counted = replace(counted, undated={**counted.undated, IN_THE_FUTURE: future})
    head, tail = days.within(start, head_end), days.within(tail_start, tomorrow)
    if not tail.total:
        return counted
    if tail.total < _ENOUGH_TO_JUDGE and start.year > 1902:
        # A handful of rows may all be stragglers, which only earlier rows can show.
        wider = Window(start - timedelta(days=365), tomorrow)
        tail = _count_days(plan, replace(request, windows=[wider])).within(wider.start, tomorrow)
    if tail.horizon <= start:
        return counted
    last_day = tail.horizon - timedelta(days=1)
    return replace(counted, first_day=min(head.first, last_day), horizon=tail.horizon)


def _count_days(like: Plan, request: Request, skipping: Window | None = None) -> Days:
    """In a pass of their own."""
    reader, wishes = like.reader, like.decisions.wishes
    plan = plan_for(reader.relation, wishes, request, is_careful=reader.is_careful)
    if skipping:
        plan.decisions.times.skip_between(wishes.roles["time"], skipping.start, skipping.end)
    return _days(Cells(plan, only=plan.days))


def _days(cells: Cells) -> Days:
    table = cells[cells.plan.days[0]]
    return Days(table["day_number"].astype(float), table["n"])


def _last(days: Floats, rows: Floats) -> float:
    """The last of the rising day numbers, after which rows only trickle in."""
    total = np.cumsum(rows)
    first, last = days[np.searchsorted(total, total[-1] * np.array([0.1, 0.9]))]
    usual = 0.8 * total[-1] / (last - first + 1)
    trickle = min(_STRAGGLING_SHARE * usual, _LIVE_ROWS_A_DAY)
    # The surplus over a trickle grows while the feed is alive, and shrinks through a gap.
    surplus = total - trickle * days
    middle = int(np.searchsorted(total, total[-1] / 2))
    end = middle + int(np.argmax(surplus[middle:]))
    following = days[end + 1 : end + 1 + _QUIET_DAYS]
    unbroken = following == days[end] + 1 + np.arange(len(following))
    return float(days[end] + unbroken.sum())
