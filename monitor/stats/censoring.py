"""Weights that let the patients followed to the horizon stand for those lost before it.

They are inverse probabilities of remaining in follow-up. Within one stratum, the weighted share
with the outcome is the Kaplan-Meier estimate.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.stats.aggregates import Survival
from monitor.stats.strata import ratio
from monitor.stats.tally import Floats, Ints, sum_by

FOLLOWED_IN_A_STRATUM = 30
# With fewer followed to the horizon, a handful would stand for everyone.
MIN_FOLLOWED, MIN_SHARE_FOLLOWED = 10, 0.05
NEGLIGIBLE_LOSS = 0.01  # of the patients without the outcome
_STEPS, _MOST_STEPS = 24, 60


def steps_to(horizon: float) -> int:
    """Equal steps. Where they can, whole times fall on their ends, so that ties stay ties."""
    if float(horizon).is_integer() and horizon <= _MOST_STEPS:
        return int(horizon * np.ceil(_STEPS / horizon))
    return _STEPS


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Counts by band of score, treatment, and the step in which follow-up ended."""

    horizon: float
    low: Floats  # the band's lower edge
    treated: Floats  # 0 or 1
    step: Floats  # from 0; one past the last for those who reached the horizon without the outcome
    n: Floats
    events: Floats
    unseen: Floats  # summed over the censored: the share of their step that they missed

    @property
    def table(self) -> Floats:
        return np.array([self.low, self.treated, self.step, self.n, self.events, self.unseen])

    @property
    def followed(self) -> float:
        """Patients who reached the horizon without the outcome."""
        return float(self.n[self.step > steps_to(self.horizon)].sum())

    @property
    def censored(self) -> float:
        return float(self.n.sum() - self.events.sum() - self.followed)

    @property
    def has_some_followed(self) -> bool:
        return self.followed >= MIN_SHARE_FOLLOWED * (self.followed + self.censored)

    @property
    def reaches_horizon(self) -> bool:
        return not self.censored or (self.has_some_followed and self.followed >= MIN_FOLLOWED)


def pool_follow_up(parts: Iterable[FollowUp]) -> FollowUp | None:
    """They must share one horizon."""
    tables = list(parts)
    if len(tables) < 2:
        return tables[0] if tables else None
    rows = np.hstack([part.table for part in tables])
    first, sums = sum_by(list(rows[:3]), rows[3:].T)
    return FollowUp(tables[0].horizon, *rows[:3, first], *sums.T)


def is_censored(table: Survival) -> bool:
    """Whether follow-up ended for some while others were still having the outcome."""
    spared = table.n - table.events
    last_event = table.time_bin[table.events > 0].max(initial=table.time_bin.min())
    return bool(spared[table.time_bin < last_event].sum() > NEGLIGIBLE_LOSS * spared.sum())


class Weights(NamedTuple):
    """One patient's mean weight and mean squared weight, by treatment, outcome and score."""

    mean: Floats
    square: Floats

    @classmethod
    def even(cls, scores: int) -> Weights:
        return cls(*np.ones((2, 2, 2, scores)))


def censoring_weights(table: FollowUp | None, scores: Floats) -> Weights:
    """Loss to follow-up may depend on treatment and on the score, as far as the data can tell."""
    weights = Weights.even(len(scores))
    if table is None or not table.censored:
        return weights
    lows, band = np.unique(table.low, return_inverse=True)
    counts = np.zeros((2, len(lows), steps_to(table.horizon) + 2, 3))
    cells = table.treated.astype(int), band, table.step.astype(int)
    np.add.at(counts, cells, np.column_stack([table.n, table.events, table.unseen]))
    located = np.maximum(np.searchsorted(lows, scores, side="right") - 1, 0)
    for arm, own in enumerate(counts):
        pooled = own if own[:, -1, 0].sum() >= MIN_FOLLOWED else counts.sum(axis=0)
        starts = run_starts(pooled[:, -1, 0], FOLLOWED_IN_A_STRATUM)
        by_stratum = _kaplan_meier(*np.moveaxis(np.add.reduceat(pooled, starts), -1, 0))
        by_step = np.repeat(by_stratum, np.diff(starts, append=len(lows)), axis=0)
        # Higher scores have their outcomes sooner, so each band keeps its own times.
        events = own[..., 1]
        for found, power in zip(weights, (by_step, by_step**2), strict=True):
            at_events = ratio((power * events).sum(axis=1), events.sum(axis=1))
            found[arm] = power[located, -1], at_events[located]
    return weights


def run_starts(counts: Floats, fewest: float, breaks: Iterable[int] = ()) -> Ints:
    """Cuts neighbours into runs that each hold `fewest` where they can, and that span no break."""
    running, starts = np.concatenate([[0], np.cumsum(counts)]), []
    for start, end in pairwise(sorted({0, *breaks, len(counts)})):
        starts.append(start)
        while (start := int(np.searchsorted(running, running[start] + fewest))) < end:
            if running[end] - running[start] < fewest:
                break
            starts.append(start)
    return np.array(starts, dtype=np.int64)


def _kaplan_meier(n: Floats, events: Floats, unseen: Floats) -> Floats:
    """From counts by stratum and step, to one over the probability of being followed that far."""
    at_risk = np.cumsum(n[:, ::-1], axis=1)[:, ::-1] - unseen
    surviving = np.cumprod(1 - ratio(events, at_risk), axis=1)
    entering = np.column_stack([np.ones(len(n)), surviving[:, :-1]])
    return ratio(n.sum(axis=1, keepdims=True) * entering, at_risk)
