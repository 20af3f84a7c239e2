"""What became of every row: counted, rejected or excluded, and on which day."""

from datetime import date, timedelta

import numpy as np

from monitor.sources import horizon
from monitor.sources.cells import Table
from monitor.sources.plan import DOUBT, Plan
from monitor.sources.request import Request
from monitor.sources.times import EPOCH, day_number
from monitor.stats.tally import Bools, Floats, sum_by


class Ledger:
    def __init__(self, plan: Plan, table: Table, request: Request) -> None:
        windows, self._reasons = request.windows, plan.decisions.reasons
        self._n, self._codes = table["n"], table["reason"].astype(int)
        self._is_dated = "day_number" in table
        self._start = day_number(windows[0].start)
        self._today = day_number(request.now.astimezone(request.study.timezone).date())
        self._days = table.get("day_number", np.full(len(self._n), self._start))
        edges = [self._start, *(day_number(window.end) for window in windows)]
        self._window = np.searchsorted(edges, self._days, side="right") - 1  # NaN sorts last
        inside = (self._window >= 0) & (self._window < len(windows))
        is_counted = inside & (self._codes == 0)
        self.counted = int(self._n[is_counted].sum())

        shown = {reason.phrase: 0 for reason in self._reasons if reason.is_always_shown}
        self.rejected: list[dict[str, int]] = [{} for _ in windows]
        self.excluded: list[dict[str, int]] = [dict(shown) for _ in windows]
        for window, code, rows in self._sums(inside & ~is_counted):
            reason = self._reasons[code - 1]
            getattr(self, reason.kind)[window][reason.phrase] = rows

        bits = table.get("remarks", np.zeros(len(self._n))).astype(int)
        self.has_doubts = bool((bits & plan.remarks.get(DOUBT, 0)).any())
        self.noted: list[dict[str, int]] = [{} for _ in windows]
        for phrase in plan.decisions.notes:
            for window, _, rows in self._sums(is_counted & (bits & plan.remarks[phrase] > 0)):
                self.noted[window][phrase] = rows

        self.undated = {
            self._reasons[code - 1].phrase: rows
            for _, code, rows in self._sums(np.isnan(self._days))
        }
        self.total = int(self._n[inside].sum()) + sum(self.undated.values())
        if future := self._n[(self._days >= edges[-1]) & (self._days > self._today)].sum():
            self.undated["time in the future"] = int(future)

        smallest = np.full(len(windows), np.nan)
        np.fmin.at(smallest, self._window[is_counted], table["smallest"][is_counted])
        self.smallest_positive = [None if np.isnan(one) else float(one) for one in smallest]

    def _sums(self, keep: Bools) -> list[tuple[int, int, int]]:
        """Rows by window and reason."""
        window, code = self._window[keep], self._codes[keep]
        first, sums = sum_by([window, code], self._n[keep, None])
        return [(window[row], code[row], int(n)) for row, (n,) in zip(first, sums, strict=True)]

    def rows(self, phrase: str) -> int:
        """Over all windows, and outside any."""
        return sum(part.get(phrase, 0) for part in (*self.rejected, *self.noted, self.undated))

    def by_day(self) -> tuple[Floats, Floats]:
        """From the first window on, and up to today."""
        past = (self._days >= self._start) & (self._days <= self._today)
        days, position = np.unique(self._days[past], return_inverse=True)
        return days, np.bincount(position, self._n[past]).astype(float)

    def span(self, earlier: "Ledger | None" = None) -> tuple[date | None, date | None]:
        """The first day with decisions, and the day after the last.

        A ledger that starts earlier shows whether a handful of rows are only stragglers.
        """
        days, rows = self.by_day()
        if not self._is_dated or not len(days):
            return None, None
        last = horizon.last_day(*(earlier or self).by_day())
        if last < self._start:
            return None, None
        first = min(horizon.first_day(days, rows), last)
        return EPOCH + timedelta(first), EPOCH + timedelta(last + 1)
