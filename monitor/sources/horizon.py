"""Where the data really begins and ends, stragglers aside."""

import numpy as np

from monitor.stats.tally import Floats

_STRAGGLING_SHARE = 0.1  # of the usual number of rows a day
_LIVE_ROWS_A_DAY = 10  # this many are no stragglers, however busy the other days
_QUIET_DAYS = 3  # a long weekend


def last_day(days: Floats, rows: Floats) -> float:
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


def first_day(days: Floats, rows: Floats) -> float:
    return -last_day(-days[::-1], rows[::-1])
