"""The `monotone` form: isotonic regression, which assumes only that treatment rises.

Where treatment falls again at the highest scores, the curve rises to its peak and then falls,
and a threshold is its first crossing.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.optimize import brentq, isotonic_regression
lazy from scipy.special import expit, logit, xlogy

from monitor.stats.aggregates import Panels
from monitor.stats.cluster_variance import Uncertainty, spreads
from monitor.stats.equation import Fit, obstacle
from monitor.stats.forms import MONOTONE, Form
from monitor.stats.goodness_of_fit import bands, tolerances
from monitor.stats.scale import Scale
from monitor.stats.tally import Cells, Floats, Ints, Tally, pool
from monitor.stats.threshold import Estimate, Status, Threshold, Z, widened

# The 95% point of the likelihood ratio for a monotone curve's crossing (Banerjee and Wellner).
CROSSING_CRITICAL = 2.27
# The deviance that a fall at the top must save to be fitted, and to be reported. Forcing a rise
# through a real fall would hide a crossing, so fitting one takes less. A curve that is flat at the
# top passes the second once in 100.
FALL_FITTED, FALL_REPORTED = 3.0, 12.0


@dataclass(frozen=True, eq=False)
class _Isotonic:
    """Counts by bin, in the order in which treatment rises."""

    treated: Floats
    n: Floats

    def __getitem__(self, part: slice) -> _Isotonic:
        return _Isotonic(self.treated[part], self.n[part])

    @cached_property
    def fitted(self) -> Floats:
        if not len(self.n):
            return self.n
        return np.asarray(isotonic_regression(self.treated / self.n, weights=self.n).x)

    @cached_property
    def deviance(self) -> float:
        return self._deviance(self.fitted)

    def _deviance(self, chance: Floats) -> float:
        untreated = self.n - self.treated
        return float(-2 * np.sum(xlogy(self.treated, chance) + xlogy(untreated, 1 - chance)))

    def forced(self, chance: float, start: int, end: int) -> float:
        """The likelihood ratio against the curve's being at `chance` from bin `start` to `end`."""
        below, above = (
            np.minimum(self[:start].fitted, chance),
            np.maximum(self[end:].fitted, chance),
        )
        curve = np.concatenate([below, np.full(end - start, chance), above])
        return self._deviance(curve) - self.deviance

    def at(self, index: int) -> Estimate:
        value = float(self.fitted[index])

        def excess(chance: float) -> float:
            return self.forced(chance, index, index + 1) - Z**2

        def bound(end: float) -> float:
            return float(brentq(excess, value, end, xtol=1e-5) if excess(end) > 0 else round(end))

        return Estimate(value, bound(1e-9), bound(1 - 1e-9))


@dataclass(frozen=True, eq=False)
class MonotoneCurve:
    scale: Scale
    bins: Tally
    peak: int  # the number of bins in the rising part
    # How far windows and clinicians leave the whole curve's level in doubt, in log-odds.
    level_margin: float = 0.0

    form: Form = MONOTONE
    slope = intercept = None

    @cached_property
    def _rising(self) -> _Isotonic:
        return _Isotonic(self.bins.treated, self.bins.n)[: self.peak]

    @cached_property
    def _falling(self) -> _Isotonic:
        return _Isotonic(self.bins.treated, self.bins.n)[self.peak :][::-1]

    @cached_property
    def _fitted(self) -> Floats:
        return np.concatenate([self._rising.fitted, self._falling.fitted[::-1]])

    @property
    def brier(self) -> float:
        bins, chance = self.bins, self._fitted
        return float((bins.treated @ (1 - 2 * chance) + bins.n @ chance**2) / bins.total)

    @cached_property
    def rises(self) -> bool:
        """By the Cochran-Armitage test on ranks, up to the peak."""
        treated, n = self._rising.treated, self._rising.n
        rank, share = np.cumsum(n) - n / 2 - n.sum() / 2, treated.sum() / n.sum()
        return bool(rank @ treated > Z * np.sqrt(share * (1 - share) * (n @ rank**2)) > 0)

    def probability(self, scores: Floats) -> Floats:
        return np.asarray(self._fitted[self._bin(scores)])

    def probability_at(self, score: float) -> Estimate | None:
        """None outside the scores seen, where this form says nothing."""
        if not self._has(score):
            return None
        index = int(self._bin(np.array(score)))
        if index < self.peak:
            return self._rising.at(index)
        return self._falling.at(len(self.bins.n) - 1 - index)

    def crossing(self, chance: float) -> float | None:
        first = int(np.searchsorted(self._rising.fitted, chance))
        if first in (0, self.peak):
            return None
        # A bin of whole points starts just below the one score that it holds.
        mean = float(self.bins.score[first])
        is_whole = not self.scale.is_risk and mean.is_integer() and mean < 500
        return mean if is_whole else float(self.bins.low[first])

    def threshold_at(self, chance: float) -> Threshold:
        shifted = expit(logit(chance) + np.array([-1, 1]) * self.level_margin)
        found = widened(self._solve(chance), *map(self.crossing, shifted))
        low, high = (b if b is not None and self._has(b) else None for b in (found.low, found.high))
        return replace(found, low=low, high=high)

    def rate_threshold(self, share: float | None = None) -> Threshold:
        # A shift of the whole curve moves the share treated with it.
        return self._solve(share or self.bins.total_treated / self.bins.total)

    def _has(self, score: float) -> bool:
        return bool(self.bins.low[0] <= score <= self.bins.high[-1])

    def _bin(self, scores: Floats) -> Ints:
        """A score between two bins goes with the lower."""
        return np.maximum(np.searchsorted(self.bins.low, scores, side="right") - 1, 0)

    def _solve(self, chance: float) -> Threshold:
        if not self.rises:
            return Threshold(Status.NO_TREND)
        if (value := self.crossing(chance)) is None:
            return Threshold(Status.NOT_REACHED)

        def is_ruled_out(edge: int) -> bool:
            return self._rising.forced(chance, edge, edge) > CROSSING_CRITICAL

        first = int(np.searchsorted(self._rising.fitted, chance))
        lowest = first + 1 - bisect_left(range(first, -1, -1), True, key=is_ruled_out)
        highest = first - 1 + bisect_left(range(first, self.peak + 1), True, key=is_ruled_out)
        low = float(self.bins.low[lowest - 1]) if lowest else None
        high = float(self.bins.high[highest]) if highest < self.peak else None
        return Threshold(Status.OK, value, low, high)


def fit_monotone(windows: Sequence[Tally], scale: Scale, panels: Panels | None = None) -> Fit:
    tally = pool(windows)
    if blocked := obstacle(tally, MONOTONE):
        return Fit(MONOTONE.name, tally.total, tally.total_treated, blocked, blocked)
    turn, saved = _peak(tally)
    bins, peak = _with_pooled_ends(tally, turn)
    margin = _level_margin(MonotoneCurve(scale, bins, peak), windows, panels)
    curve = MonotoneCurve(scale, bins, peak, margin)
    majority, rate = curve.threshold_at(0.5), curve.rate_threshold()
    falls = saved > FALL_REPORTED
    return Fit(MONOTONE.name, tally.total, tally.total_treated, majority, rate, curve, falls=falls)


def _peak(tally: Tally) -> tuple[int, float]:
    """How many bins lie up to the top of the curve, and the deviance that its fall saves."""
    band = bands(tally, tally.n, _fewest(tally))
    counts = _Isotonic(np.bincount(band, tally.treated), np.bincount(band, tally.n))
    turns = range(1, len(counts.n) + 1)
    deviances = [counts[:turn].deviance + counts[turn:][::-1].deviance for turn in turns]
    turn = turns[int(np.argmin(deviances))]
    curve = np.concatenate([counts[:turn].fitted, counts[turn:][::-1].fitted[::-1]])
    top = curve.max()
    matters = top - curve[-1] > tolerances(top * (1 - top), np.array(1.0), tally)
    if (saved := counts.deviance - min(deviances)) < FALL_FITTED or not matters:
        return len(band), 0.0
    return int((band <= np.flatnonzero(curve == top)[-1]).sum()), saved


def _fewest(tally: Tally) -> float:
    """The patients who must agree before the curve may end, or peak, at their rate."""
    return float(np.sqrt(tally.total))


def _with_pooled_ends(tally: Tally, peak: int) -> tuple[Tally, int]:
    """Isotonic regression spikes at its ends: one treated patient would take it to 100%."""
    is_start = np.ones(len(tally.n), dtype=bool)
    for start, end in ((0, peak), (peak, len(tally.n))):
        n = tally.n[start:end]
        before = np.cumsum(n) - n
        is_start[start:end] = (np.minimum(before, n.sum() - before) >= _fewest(tally)) | (
            before == 0
        )
    starts = np.flatnonzero(is_start)
    highs = tally.high[np.append(starts[1:], len(tally.n)) - 1]
    bins = Tally(tally.low[starts], highs, np.add.reduceat(tally.measures, starts))
    return bins, int(is_start[:peak].sum())


def _level_margin(curve: MonotoneCurve, windows: Sequence[Tally], panels: Panels | None) -> float:
    """Half the 95% interval that windows and clinicians alone give the curve's level."""
    tally = pool(windows)
    chance = curve.probability(tally.score)
    information = float(tally.n @ (chance * (1 - chance)))

    def influence(cells: Cells) -> Floats:
        return ((cells.treated - curve.probability(cells.score)) / information)[:, None]

    own = np.array([[1 / information]])
    critical = Uncertainty(own, spreads(influence, windows, panels)).critical(np.ones(1))
    return float(np.sqrt(max(critical**2 - Z**2, 0) / information))
