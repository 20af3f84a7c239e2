"""What became of every row: counted, with or without a note; rejected; or excluded."""

from collections.abc import Sized

import numpy as np

from monitor.sources.query.plan import UNPARSED, WINDOW_INDEX, Plan
from monitor.sources.tallies.fetch import ColumnArrays
from monitor.stats.tally import Bools, Floats

STRAY_SHARE, STRAY_ROWS = 0.05, 5  # more bad values than both of these are not strays


class RowCounts:
    def __init__(self, plan: Plan, table: ColumnArrays, windows: int) -> None:
        reasons, index = plan.decisions.reasons, table[WINDOW_INDEX]
        self._n, (codes, note_bits) = table["n"], plan.split_row_status(table["row_status"])
        self._index, self._windows = index, windows
        inside = (index >= 0) & (index < windows)
        is_counted = inside & (codes == 0)
        self.counted = int(self._n[is_counted].sum())
        self.total = int(self._n[inside | np.isnan(index)].sum())
        self.window_totals = np.bincount(index[inside].astype(int), self._n[inside], windows)
        self.has_unparsed_rows = bool((note_bits & plan.note_bits.get(UNPARSED, 0)).any())

        self.rejected: list[dict[str, int]] = [{} for _ in range(windows)]
        self.excluded: list[dict[str, int]] = [{} for _ in range(windows)]
        self.noted: list[dict[str, int]] = [{} for _ in range(windows)]
        self.undated: dict[str, int] = {}
        for code, reason in enumerate(reasons, 1):
            applies = codes == code
            by_window = self.rejected if reason.kind == "rejected" else self.excluded
            self._record(
                by_window, reason.phrase, applies & inside, even_if_zero=reason.is_always_shown
            )
            if undated := int(self._n[applies & np.isnan(index)].sum()):
                self.undated[reason.phrase] = undated
        for phrase in plan.decisions.notes:
            self._record(self.noted, phrase, is_counted & (note_bits & plan.note_bits[phrase] > 0))

        smallest = np.full(windows, np.nan)
        np.fmin.at(smallest, index[is_counted].astype(int), table["smallest"][is_counted])
        self.smallest_positive = [None if np.isnan(one) else float(one) for one in smallest]

    def _record(
        self,
        by_window: list[dict[str, int]],
        phrase: str,
        cells: Bools,
        *,
        even_if_zero: bool = False,
    ) -> None:
        rows = np.bincount(self._index[cells].astype(int), self._n[cells], self._windows)
        for window in np.flatnonzero((rows > 0) | even_if_zero):
            by_window[window][phrase] = int(rows[window])

    def rows(self, phrase: str) -> int:
        """Over all windows, and outside any."""
        return sum(part.get(phrase, 0) for part in (*self.rejected, *self.noted, self.undated))

    def by_window(self, phrase: str) -> Floats:
        parts = zip(self.rejected, self.noted, strict=True)
        return np.array([one.get(phrase, 0) + other.get(phrase, 0) for one, other in parts], float)

    def are_few(self, windows: Sized) -> bool:
        """Whether these are few enough to be bad loads, and not the way the source always is."""
        return 3 * len(windows) < int(np.count_nonzero(self.window_totals))
