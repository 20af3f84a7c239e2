"""Where the data really begins and ends, stragglers aside."""

from datetime import date, timedelta

import numpy as np

from monitor.sources.times import END_DAY, EPOCH, FIRST_DAY, day_number
from monitor.stats.tally import Floats

_STRAGGLING_SHARE = 0.1  # of the usual number of rows a day
_LIVE_ROWS_A_DAY = 10  # this many are no stragglers, however busy the other days
_QUIET_DAYS = 3  # a long weekend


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
