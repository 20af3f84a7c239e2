"""What became of every row: counted, rejected or excluded, and on which day."""

from collections import Counter
from datetime import date, timedelta

import numpy as np

from monitor.sources import horizon
from monitor.sources.cells import Cells
from monitor.sources.request import Request
from monitor.sources.times import EPOCH, day_number
from monitor.stats.tally import Floats, sum_by


class Ledger:
    def __init__(self, cells: Cells, request: Request) -> None:
        plan, windows = cells.plan, request.windows
        table = cells[plan.ledger]
        reasons, n = table["reason"].astype(int), table["n"]
        self.has_doubts = bool(table.get("doubts", np.zeros(1)).sum())
        self._is_dated = "day_number" in table
        self._days = days = table.get("day_number", np.full(len(n), day_number(windows[0].start)))
        self._n = n
        self._start = day_number(windows[0].start)
        self._today = day_number(request.now.astimezone(request.study.timezone).date())

        edges = [self._start, *(day_number(window.end) for window in windows)]
        place = np.searchsorted(edges, days, side="right") - 1  # NaN sorts last
        inside = (place >= 0) & (place < len(windows))
        known = plan.decisions.reasons
        shown = {reason.phrase: 0 for reason in known if reason.is_always_shown}
        self.rejected: list[dict[str, int]] = [{} for _ in windows]
        self.excluded: list[dict[str, int]] = [dict(shown) for _ in windows]
        self.noted: list[dict[str, int]] = [{} for _ in windows]
        self.counted = 0
        measures = np.column_stack([n, *(table[name] for name in plan.notes.values())])[inside]
        first, sums = sum_by([place[inside], reasons[inside]], measures)
        for window, code, (rows, *notes) in zip(
            place[inside][first], reasons[inside][first], sums, strict=True
        ):
            if code:
                getattr(self, known[code - 1].kind)[window][known[code - 1].phrase] = int(rows)
            else:
                self.counted += int(rows)
                self.noted[window] = {
                    p: int(k) for p, k in zip(plan.notes, notes, strict=True) if k
                }

        undated: Counter[str] = Counter()
        for code, rows in zip(reasons[np.isnan(days)], n[np.isnan(days)], strict=True):
            undated[known[code - 1].phrase] += int(rows)
        self.total = int(n[inside].sum()) + undated.total()
        if future := n[(days >= edges[-1]) & (days > self._today)].sum():
            undated["time in the future"] = int(future)
        self.undated = dict(undated)

    def rows(self, phrase: str) -> int:
        """Over all windows, and outside any."""
        parts = [*self.rejected, *self.noted, self.undated]
        return sum(part.get(phrase, 0) for part in parts)

    def by_day(self, since: float) -> tuple[Floats, Floats]:
        past = (self._days >= since) & (self._days <= self._today)
        days, position = np.unique(self._days[past], return_inverse=True)
        return days, np.bincount(position, self._n[past]).astype(float)

    def span(self) -> tuple[date | None, date | None]:
        """The first day with decisions, and the day after the last."""
        days, rows = self.by_day(self._start)
        if not self._is_dated or not len(days):
            return None, None
        first, last = horizon.first_day(days, rows), horizon.last_day(days, rows)
        return EPOCH + timedelta(first), EPOCH + timedelta(last + 1)
