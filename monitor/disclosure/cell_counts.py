"""The rule for small counts, as it applies to counts, tables and curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import numpy as np

from monitor.disclosure.bin_merging import merged, with_edges
from monitor.disclosure.types import DisclosedBins
from monitor.stats.aggregates import Moments
from monitor.stats.tally import EMPTY, Floats, Tally
from monitor.stats.threshold import Estimate, Threshold

ROUND_TO = 5
DIGITS = 3
ALMOST_NONE = 1e-6


@dataclass(frozen=True)
class CellCountRule:
    """Published output can be differenced from month to month, so it is also rounded."""

    min_cell_size: int
    published: bool

    @cached_property
    def fewest(self) -> int:
        """The smallest count shown. When published, it is large enough not to round down."""
        if self.published and self.min_cell_size > 1:
            return -(-self.min_cell_size // ROUND_TO) * ROUND_TO
        return self.min_cell_size

    def is_small(self, count: float) -> bool:
        return 0 < count < self.fewest

    def allows(self, n: float, treated: float) -> bool:
        """Whether anything fitted to these patients may be shown."""
        return not self._exposes(self.arms(n, treated))

    def arms(self, n: float, treated: float) -> tuple[float, float]:
        """The treated and the untreated, as the rule sees them."""
        # Rounded totals can show that a suppressed count is at most 1, so it must be able to be 0.
        least = ALMOST_NONE if self.published and self.min_cell_size > 1 and n else 0
        return max(treated, least), max(n - treated, least)

    def count(self, count: float) -> int | None:
        if self.is_small(count):
            return None
        if not self.published or count == 0:
            return int(count)
        return ROUND_TO * max(round(count / ROUND_TO), 1)

    def parts(self, counts: Sequence[float]) -> list[int | None]:
        """Counts whose total may be known, so that none can be had by subtraction."""
        return [row[0] for row in self.table([(count,) for count in counts])]

    def reasons(self, counts: Mapping[str, int]) -> dict[str, int | None]:
        """Rows by reason."""
        return dict(zip(counts, self.parts(list(counts.values())), strict=True))

    def table(self, rows: Sequence[Sequence[float]]) -> list[list[int | None]]:
        """Counts whose row and column totals may be known. A row is shown whole or not at all."""
        return [
            [self.count(count) if is_shown else None for count in row]
            for row, is_shown in zip(rows, self.shown(rows), strict=True)
        ]

    def shown(self, rows: Sequence[Sequence[float]]) -> list[bool]:
        """Suppress each row with a small count, then others until their total is not small."""
        shown = [not self._exposes(row) for row in rows]
        if all(shown):
            return shown
        table = np.array(rows, dtype=float)
        hidden = table[~np.array(shown)].sum(axis=0)
        for index in np.argsort(table.sum(axis=1), kind="stable"):
            if shown[index] and table[index, [self.is_small(total) for total in hidden]].any():
                shown[index] = False
                hidden += table[index]
        return shown

    def share(self, part: float, whole: float) -> float | None:
        shown = self.count(part)
        if shown is None or whole == 0 or self.is_small(whole - part):
            return None
        return self.digits(shown / max(self.count(whole) or 0, shown))

    def moments(self, moments: Moments) -> tuple[float, float] | None:
        """A characteristic's mean and standard deviation."""
        n, total, squares = moments.n, float(moments.total), float(moments.squares)
        if n < max(self.fewest, 2):
            return None
        mean, scatter = total / n, max(squares - total**2 / n, 0.0)
        if total and abs((nonzero := total**2 / squares) - round(nonzero)) < 1e-7 < nonzero:
            # A column of zeros and one other value, such as a flag: its mean is a share.
            if (share := self.share(round(nonzero), n)) is None:
                return None
            value = squares / total
            mean, scatter = value * share, value**2 * n * share * (1 - share)
        elif total.is_integer() and self.is_small(round(scatter, 6)):
            # Whole numbers, nearly all the same: the scatter counts the few that are not.
            return None
        return self.digits(mean), self.digits((scatter / (n - 1)) ** 0.5)

    def digits(self, value: float, digits: int = DIGITS) -> float:
        return float(f"{value:.{digits}g}") if self.published else value

    @overload
    def estimate(self, estimate: Estimate) -> Estimate: ...
    @overload
    def estimate(self, estimate: Estimate | None) -> Estimate | None: ...
    def estimate(self, estimate: Estimate | None) -> Estimate | None:
        if estimate is None:
            return None
        return Estimate(self.digits(estimate.value), *self._each(estimate.low, estimate.high))

    def threshold(self, threshold: Threshold) -> Threshold:
        return Threshold(
            threshold.status, *self._each(threshold.value, threshold.low, threshold.high)
        )

    def bins(
        self,
        tally: Tally,
        cutoffs: Sequence[float] = (),
        *,
        outcomes: bool = False,
        most: int | None = None,
    ) -> DisclosedBins:
        """For whatever is drawn or tabulated along the score. Empty if nothing may be shown.

        Cut-offs stay edges where they can, the earlier ones first: see `has_edge`. Given the same
        cut-offs, every result merges the same finest bins, so two figures cannot be differenced.
        """
        known, events = tally.outcome_known.sum(), tally.outcomes.sum()
        if not (tally.total and self.allows(tally.total, tally.total_treated)):
            return DisclosedBins(EMPTY)
        if outcomes and not (known and self.allows(known, events)):
            return DisclosedBins(EMPTY)
        bins = merged(with_edges(tally, cutoffs), cutoffs, self.fewest, outcomes=False)
        if outcomes:
            bins = merged(bins, cutoffs, self.fewest, outcomes=True)
        if most:
            size = (known if outcomes else tally.total) / most
            bins = merged(bins, cutoffs, self.fewest, outcomes=outcomes, size=size)
        treated, untreated = (
            self.rounded_cumulatively(bins.treated),
            self.rounded_cumulatively(bins.n - bins.treated),
        )
        had = self.rounded_cumulatively(bins.outcomes * outcomes)
        had_not = self.rounded_cumulatively((bins.outcome_known - bins.outcomes) * outcomes)
        score = np.array([self.digits(mean) for mean in bins.score.tolist()])
        rounded = Tally.of(
            bins.low,
            bins.high,
            n=treated + untreated,
            score_sum=score * (treated + untreated),
            treated=treated,
            treated_score_sum=score * treated,
            outcome_known=had + had_not,
            outcomes=had,
        )
        return DisclosedBins(rounded)

    def rounded_cumulatively(self, counts: Floats) -> Floats:
        """Running totals are what is rounded, so that errors do not add up along a curve."""
        totals = np.cumsum(counts[::-1]).tolist()
        above = np.array([self.count(total) or 0 for total in totals], float)
        return np.diff(above, prepend=0.0)[::-1]

    def _each(self, *values: float | None) -> list[float | None]:
        return [None if value is None else self.digits(value) for value in values]

    def _exposes(self, row: Sequence[float]) -> bool:
        return any(map(self.is_small, row))
