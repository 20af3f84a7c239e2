"""The rule for small counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from monitor.counts import Level
from monitor.disclosure.bins import merged, with_edges
from monitor.stats.tally import EMPTY, Floats, Tally
from monitor.stats.threshold import Estimate, Status, Threshold

if TYPE_CHECKING:
    from monitor.stats.cutoff import AtCutoff
    from monitor.stats.equation import Fit

ROUND_TO = 5
DIGITS = 3
SUPPRESSED = Threshold(Status.SUPPRESSED)


@dataclass(frozen=True)
class ShownFit:
    form: str
    n: int | None = None
    treated: int | None = None
    treated_share: float | None = None
    slope: float | None = None
    intercept: float | None = None
    brier: float | None = None
    majority: Threshold = SUPPRESSED
    rate: Threshold = SUPPRESSED


@dataclass(frozen=True)
class ShownCutoff:
    cutoff: float
    majority_gap: Estimate | None = None
    rate_gap: Estimate | None = None
    chance: Estimate | None = None
    flagged_share: float | None = None
    flagged_untreated_share: float | None = None  # of the flagged
    unflagged_treated_share: float | None = None  # of the unflagged


@dataclass(frozen=True)
class Disclosure:
    """Published output can be differenced from month to month, so it is also rounded."""

    min_cell_size: int
    published: bool

    def is_small(self, count: float) -> bool:
        return 0 < count < self.min_cell_size

    def count(self, count: float) -> int | None:
        if self.is_small(count):
            return None
        if not self.published or count == 0:
            return int(count)
        rounded = ROUND_TO * round(count / ROUND_TO)
        # 11 must not round down to a small-looking 10.
        return rounded if rounded >= self.min_cell_size else rounded + ROUND_TO

    def parts(self, counts: Sequence[float]) -> list[int | None]:
        """Counts whose total may be known, so that none can be had by subtraction."""
        hidden = self._hidden([(count,) for count in counts])
        return [None if i in hidden else self.count(count) for i, count in enumerate(counts)]

    def share(self, part: float, whole: float) -> float | None:
        shown, rest = self.count(part), self.count(whole - part)
        if shown is None or rest is None or whole == 0:
            return None
        return self.digits(shown / max(self.count(whole) or 0, shown))

    def digits(self, value: float) -> float:
        return float(f"{value:.{DIGITS}g}") if self.published else value

    def estimate(self, estimate: Estimate | None) -> Estimate | None:
        if estimate is None:
            return None
        return Estimate(self.digits(estimate.value), *self._each(estimate.low, estimate.high))

    def threshold(self, threshold: Threshold) -> Threshold:
        return Threshold(
            threshold.status, *self._each(threshold.value, threshold.low, threshold.high)
        )

    def allows(self, n: float, treated: float) -> bool:
        """Whether anything fitted to these patients may be shown."""
        return not (self.is_small(treated) or self.is_small(n - treated))

    def fit(self, fit: "Fit") -> ShownFit:
        if not self.allows(fit.n, fit.treated):
            return ShownFit(fit.form, self.count(fit.n))
        equation = fit.equation
        slope, intercept, brier = self._each(
            *((equation.slope, equation.intercept, equation.brier) if equation else [None] * 3)
        )
        return ShownFit(
            fit.form,
            self.count(fit.n),
            self.count(fit.treated),
            self.share(fit.treated, fit.n),
            slope,
            intercept,
            brier,
            self.threshold(fit.majority),
            self.threshold(fit.rate),
        )

    def fits(self, fits: Mapping[Level, "Fit"]) -> dict[Level, ShownFit]:
        """One period's levels, in group order. A fit gives away its treated share, so both go."""
        shown = {}
        for _, members in groupby(fits.items(), key=lambda item: item[0].group):
            group = list(members)
            sizes = self.parts([fit.n for _, fit in group])
            hidden = self._hidden([(fit.treated, fit.n - fit.treated) for _, fit in group])
            for index, (level, fit) in enumerate(group):
                is_shown = index not in hidden and sizes[index] is not None
                shown[level] = self.fit(fit) if is_shown else ShownFit(fit.form, sizes[index])
        return shown

    def cutoff(self, at: "AtCutoff") -> ShownCutoff:
        flagged = at.flagged_treated + at.flagged_untreated
        unflagged = at.unflagged_treated + at.unflagged_untreated
        n, treated = flagged + unflagged, at.flagged_treated + at.unflagged_treated
        if not self.allows(n, treated):
            return ShownCutoff(at.cutoff)
        # With the totals known, any one of the four cells gives the rest.
        all_shown = self.allows(flagged, at.flagged_treated) and self.allows(
            unflagged, at.unflagged_treated
        )
        return ShownCutoff(
            at.cutoff,
            self.estimate(at.majority_gap),
            self.estimate(at.rate_gap),
            self.estimate(at.chance),
            self.share(flagged, n),
            self.share(at.flagged_untreated, flagged) if all_shown else None,
            self.share(at.unflagged_treated, unflagged) if all_shown else None,
        )

    def bins(
        self,
        tally: Tally,
        cutoffs: Sequence[float] = (),
        *,
        outcomes: bool = False,
        most: int | None = None,
    ) -> Tally:
        """For whatever is drawn or tabulated along the score. Empty if nothing may be shown.

        Cut-offs stay edges where they can, the earlier ones first: see `has_edge`. Given the same
        cut-offs, every result merges the same finest bins, so two figures cannot be differenced.
        """
        known, events = tally.outcome_known.sum(), tally.outcomes.sum()
        if not (tally.total and self.allows(tally.total, tally.total_treated)):
            return EMPTY
        if outcomes and not (known and self.allows(known, events)):
            return EMPTY
        bins = merged(with_edges(tally, cutoffs), cutoffs, self._fewest, outcomes=False)
        if outcomes:
            bins = merged(bins, cutoffs, self._fewest, outcomes=True)
        if most:
            size = (known if outcomes else tally.total) / most
            bins = merged(bins, cutoffs, self._fewest, outcomes=outcomes, size=size)
        treated, untreated = self._along(bins.treated), self._along(bins.n - bins.treated)
        had = self._along(bins.outcomes * outcomes)
        had_not = self._along((bins.outcome_known - bins.outcomes) * outcomes)
        score = np.array([self.digits(mean) for mean in bins.score])
        return Tally.of(
            bins.low,
            bins.high,
            n=treated + untreated,
            score_sum=score * (treated + untreated),
            treated=treated,
            treated_score_sum=score * treated,
            outcome_known=had + had_not,
            outcomes=had,
        )

    @property
    def _fewest(self) -> int:
        """The least difference between two counts that rounding cannot make look small."""
        return (
            -(-self.min_cell_size // ROUND_TO) * ROUND_TO if self.published else self.min_cell_size
        )

    def _along(self, counts: Floats) -> Floats:
        """Running totals are what is rounded, so that errors do not add up along a curve."""
        above = [self.count(total) or 0 for total in np.cumsum(counts[::-1])]
        return np.diff(above, prepend=0.0)[::-1]

    def reasons(self, counts: Mapping[str, int]) -> dict[str, int | None]:
        """Rows by reason."""
        return dict(zip(counts, self.parts(list(counts.values())), strict=True))

    def _each(self, *values: float | None) -> list[float | None]:
        return [None if value is None else self.digits(value) for value in values]

    def _hidden(self, rows: Sequence[Sequence[float]]) -> set[int]:
        """The rows with a small count, and enough others that what they add up to is not small."""
        hidden = {i for i, row in enumerate(rows) if any(map(self.is_small, row))}
        for index in sorted(range(len(rows)), key=lambda i: sum(rows[i])):
            totals = map(sum, zip(*(rows[i] for i in hidden), strict=True))
            if not any(map(self.is_small, totals)):
                break
            if any(rows[index]):
                hidden.add(index)
        return hidden
