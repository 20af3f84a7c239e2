"""Narrow bands of score, within which patients count as being at equal risk.

Comparing within bands assumes nothing about the shape of the treatment curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import ndtri
lazy from statsmodels.stats.contingency_tables import StratifiedTable

from monitor.stats.tally import EMPTY, Bools, Floats, Ints, Tally


def ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    """Zero where there is nothing to divide by."""
    divisor = np.where(bottom > 0, bottom, np.inf)
    return np.asarray(top / divisor)


@dataclass(frozen=True, eq=False)
class StratifiedCounts:
    """Patients and events. Strata run along the last axis; windows, if any, along the first."""

    n: Floats
    events: Floats

    def __getitem__(self, index: Any) -> StratifiedCounts:
        return StratifiedCounts(self.n[index], self.events[index])

    def __add__(self, other: StratifiedCounts) -> StratifiedCounts:
        return StratifiedCounts(self.n + other.n, self.events + other.events)

    def __sub__(self, other: StratifiedCounts) -> StratifiedCounts:
        return StratifiedCounts(self.n - other.n, self.events - other.events)

    def pooled(self) -> StratifiedCounts:
        return StratifiedCounts(self.n.sum(axis=0), self.events.sum(axis=0))

    @property
    def rate(self) -> Floats:
        return ratio(self.events, self.n)

    @property
    def variance(self) -> Floats:
        """Of one patient's event, without bias."""
        return ratio(self.events * (1 - self.rate), self.n - 1)


@dataclass(frozen=True, eq=False)
class Strata:
    """The first and last lie outside the reference's scores, where nothing can be compared."""

    edges: Floats
    position: Floats  # among the reference's patients, in standard deviations of a normal curve

    @classmethod
    def of(cls, reference: Tally, cutoffs: Sequence[float], finest: float = 0.02) -> Strata:
        """More patients get narrower bands, so that confounding within a band stays negligible."""
        middle = (reference.low + reference.high) / 2
        position = ndtri((np.cumsum(reference.n) - reference.n / 2) / reference.total)
        band = np.floor(position / max(finest, 5 / np.sqrt(reference.total)))
        between = ((middle[:-1] + middle[1:]) / 2)[np.diff(band) > 0]
        ends = [reference.low[0], np.nextafter(reference.high[-1], np.inf)]
        edges = np.unique(np.concatenate([between, ends, cutoffs]))
        index = np.searchsorted(edges, middle, side="right")
        sums = [np.bincount(index, reference.n * x, len(edges) + 1) for x in (position, 1)]
        return cls(edges, np.clip(ratio(*sums), -2.5, 2.5))

    def locate(self, scores: Floats) -> Ints:
        return np.searchsorted(self.edges, scores, side="right")

    def flagged(self, cutoff: float) -> Bools:
        return np.concatenate([[False], self.edges >= cutoff])

    def count(self, windows: Sequence[Tally], *measures: str) -> list[Floats]:
        """Each measure by window and stratum."""
        parts = [EMPTY, *windows]
        rows = Tally(
            np.concatenate([part.low for part in parts]),
            np.concatenate([part.high for part in parts]),
            np.concatenate([part.measures for part in parts]),
        )
        shape = len(windows), len(self.position)
        window = np.repeat(np.arange(len(windows)), [len(part.low) for part in windows])
        cell = window * shape[1] + self.locate((rows.low + rows.high) / 2)
        sums = (np.bincount(cell, getattr(rows, name), np.prod(shape)) for name in measures)
        return [np.asarray(flat, dtype=float).reshape(shape) for flat in sums]

    def table(self, windows: Sequence[Tally], events: str = "treated") -> StratifiedCounts:
        return StratifiedCounts(*self.count(windows, "n", events))


class Excess(NamedTuple):
    """Events beyond those expected if two sides were alike (Mantel and Haenszel), by stratum."""

    events: Floats
    variance: Floats
    third: Floats  # cumulants, for the tails of small counts
    fourth: Floats

    @classmethod
    def of(cls, reference: StratifiedCounts, other: StratifiedCounts) -> Excess:
        both = reference + other
        rate, part = both.rate, ratio(other.n, both.n)
        variance = reference.n * part * both.variance
        return cls(
            other.events - other.n * rate,
            variance,
            variance * (1 - 2 * rate) * (1 - 2 * part),
            variance * (1 - 6 * rate * (1 - rate)) * (1 - 3 * part * (1 - part)),
        )

    def times(self, weights: Floats) -> Excess:
        square = weights * weights
        powers = weights, square, square * weights, square * square
        return Excess(*(cumulant * power for cumulant, power in zip(self, powers, strict=True)))

    def along(self, weights: Floats) -> Excess:
        """A weighted sum over the strata."""
        return Excess(*(cumulant.sum(axis=-1) for cumulant in self.times(weights)))

    def beyond(self, rest: Excess) -> Excess:
        """What is left once a change shared with the rest is taken out of each stratum."""
        total = self.variance + rest.variance
        parts = self.times(ratio(rest.variance, total)), rest.times(-ratio(self.variance, total))
        return Excess(*(own + others for own, others in zip(*parts, strict=True)))

    def tail_variance(self) -> Floats:
        """The variance of a normal curve whose tail is as heavy as ours at the excess seen.

        Rare events have long tails. They are read off the difference of two Poisson counts with
        our four cumulants, whose likelihood ratio has a closed form.
        """
        variance = np.maximum(self.variance, 1e-12)
        jump = np.sqrt(np.maximum(self.fourth / variance, 0.01))
        jump = np.maximum(jump, np.abs(self.third) / variance * 1.001)
        up, down = ((variance / jump**2 + sign * self.third / jump**3) / 2 for sign in (1, -1))
        count = self.events / jump + up - down
        root = np.sqrt(count**2 + 4 * up * down)
        saddlepoint = np.arcsinh(count / np.sqrt(4 * up * down)) + np.log(down / up) / 2
        deviance = 2 * (saddlepoint * count - root + up + down)
        return np.maximum(self.variance, ratio(self.events**2, deviance * (deviance > 1e-3)))


def tilt(position: Floats, variance: Floats) -> Floats:
    """Weights that see a change in slope and none in level, per standard deviation of score."""
    centre = ratio((position * variance).sum(axis=-1), variance.sum(axis=-1))
    return np.asarray(position - np.expand_dims(centre, -1))


def mantel_haenszel(reference: StratifiedCounts, other: StratifiedCounts) -> tuple[float, float]:
    """Mantel and Haenszel's log odds ratio, and its variance (Robins, Breslow and Greenland)."""
    cells = (other.events, other.n - other.events, reference.events, reference.n - reference.events)
    # One more stratum, with half a patient in each cell, keeps both finite.
    tables = np.array([np.append(cell, 0.5) for cell in cells])
    pooled = StratifiedTable(tables[:, tables.any(axis=0)].reshape(2, 2, -1))
    return float(pooled.logodds_pooled), float(pooled.logodds_pooled_se**2)


def extra_share(reference: StratifiedCounts, other: StratifiedCounts) -> tuple[float, float]:
    """The share of the other side with an event that the reference's rates would have spared,
    and its variance. Patients at scores that the reference never had add nothing."""
    weight = other.n * (reference.n > 0) / other.n.sum()
    both = (reference + other).variance
    variance = np.add(
        *(ratio(np.where(side.n > 1, side.variance, both), side.n) for side in (reference, other))
    )
    return float(weight @ (other.rate - reference.rate)), float(weight**2 @ variance)
