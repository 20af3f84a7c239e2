"""Patients with a known outcome, weighted to stand for everyone who was scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.stats.aggregates import Panels
from monitor.stats.censoring import FollowUp, Weights, censoring_weights, run_starts
from monitor.stats.strata import Strata, StratifiedCounts, mantel_haenszel, ratio
from monitor.stats.tally import Floats, Ints, Tally

UNTREATED_IN_A_BAND = 20
# Where a smaller share is untreated, they are exceptions and cannot stand for the rest.
MIN_SHARE_UNTREATED = 0.05
MAX_UNSUPPORTED = 0.05  # of the patients, and of their outcomes, may lie in such bands
_CLEARLY = 2.58  # standard errors
_BANDS = 0.12  # standard deviations of score


class Basis(StrEnum):
    AS_TREATED = "as_treated"
    WITHOUT_TREATMENT = "without_treatment"


class PanelOutcomes(NamedTuple):
    """Patients with a known outcome; a row for each clinician, band, treatment and outcome."""

    clinician: Ints
    band: Ints
    treated: Ints
    outcome: Ints
    n: Floats
    bin: Ints  # the tally's, at their mean score
    weight: Floats


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Arrays run by treatment, then outcome, then the tally's bins."""

    counted: Tally
    weights: Weights

    @classmethod
    def of(cls, tally: Tally, follow_up: FollowUp | None = None) -> Outcomes:
        return cls(tally, censoring_weights(follow_up, (tally.low + tally.high) / 2))

    @cached_property
    def _known(self) -> Floats:
        tally = self.counted
        n = np.array(
            [tally.outcome_known - tally.treated_outcome_known, tally.treated_outcome_known]
        )
        events = np.array([tally.outcomes - tally.treated_outcomes, tally.treated_outcomes])
        return np.stack([n - events, events], axis=1)

    @cached_property
    def patients(self) -> Floats:
        """Those who have a weight."""
        return np.asarray(self._known * (self.weights.mean > 0))

    @property
    def left_out(self) -> Floats:
        """The others whose outcome is known, by outcome and bin."""
        return np.asarray((self._known - self.patients).sum(axis=0))

    @property
    def weighted(self) -> Floats:
        return self.patients * self.weights.mean

    @property
    def squares(self) -> Floats:
        return self.patients * self.weights.square

    @property
    def is_weighted(self) -> bool:
        return not np.array_equal(self.weighted, self._known)

    def tally(self, cells: Floats | None = None) -> Tally:
        """With these counts, or else the weighted ones, in the place of the outcomes counted."""
        tally, cells = self.counted, self.weighted if cells is None else cells
        return Tally.of(
            tally.low,
            tally.high,
            n=tally.n,
            score_sum=tally.score_sum,
            treated=tally.treated,
            treated_score_sum=tally.treated_score_sum,
            outcome_known=cells.sum(axis=(0, 1)),
            outcomes=cells[:, 1].sum(axis=0),
            treated_outcome_known=cells[1].sum(axis=0),
            treated_outcomes=cells[1, 1],
        )

    def design_effects(self, edges: Floats) -> Floats:
        """From each edge to the next: the variance of the weighted share with the outcome, over
        that of as many patients."""
        tally = self.counted
        starts = np.searchsorted((tally.low + tally.high) / 2, edges).clip(max=len(tally.n) - 1)
        weighted, squares = (
            np.add.reduceat(cells.sum(axis=0), starts, axis=1)
            for cells in (self.weighted, self.squares)
        )
        pull = np.where(weighted.all(axis=0), weighted[::-1] ** 2, 1)
        return np.maximum(ratio((pull * squares).sum(axis=0), (pull * weighted).sum(axis=0)), 1)

    @cached_property
    def design_effect(self) -> float:
        """Over all scores."""
        return float(self.design_effects(self.counted.low[:1])[0]) if self.is_weighted else 1.0

    def effective(self, part: Tally | None = None) -> Tally:
        """Weighted counts, scaled down to as many patients as they are worth, for use in tests.

        `part` holds some of the same patients, such as one window's.
        """
        own = self
        if part is not None:
            bins = self.locate(part.score)
            own = Outcomes(part, Weights(*(array[..., bins] for array in self.weights)))
        return own.tally(own.weighted / self.design_effect)

    def locate(self, scores: Floats) -> Ints:
        """The bins that hold these scores."""
        # A bin's mean can fall a rounding error short of an edge that all its scores equal.
        found = np.searchsorted(self.counted.low, scores + 1e-9 * abs(scores), side="right")
        return np.maximum(found - 1, 0)

    def by_clinician(self, panels: Panels | None) -> PanelOutcomes | None:
        """From the same patients' panels. None if those hold no outcomes."""
        if panels is None or panels.outcome_known is None or panels.outcomes is None:
            return None
        counts = np.array([panels.outcome_known - panels.outcomes, panels.outcomes])
        outcome, row = np.nonzero(counts)
        if not len(row):
            return None
        treated, bins = panels.treated[row], self.locate(panels.cells().score[row])
        keys = panels.clinician[row], panels.bin[row], treated, outcome
        return PanelOutcomes(
            *keys, counts[outcome, row], bins, self.weights.mean[treated, outcome, bins]
        )

    def without_treatment(self, cutoffs: Sequence[float]) -> Outcomes | None:
        """The untreated, each over the share untreated in their band of score.

        None where nearly all are treated at scores that matter.
        """
        tally, known = self.counted, self.patients[0].sum(axis=0)
        if not known.any():
            return None
        # An alert makes the share jump at its cut-off.
        breaks = [int((~tally.flagged(cutoff)).sum()) for cutoff in cutoffs]
        starts = run_starts(known, UNTREATED_IN_A_BAND, breaks)
        n, untreated, events = (
            np.add.reduceat(column, starts)
            for column in (tally.n, tally.n - tally.treated, self.weighted[:, 1].sum(axis=0))
        )
        is_rare = untreated < MIN_SHARE_UNTREATED * n
        if any(part[is_rare].sum() > MAX_UNSUPPORTED * part.sum() for part in (n, events)):
            return None
        weight = np.repeat(ratio(n, untreated), np.diff(starts, append=len(known)))
        by_arm = np.array([weight, np.zeros_like(weight)])[:, None]
        mean, square = self.weights
        return replace(self, weights=Weights(mean * by_arm, square * by_arm**2))

    def treated_fare_worse(self, cutoffs: Sequence[float]) -> bool:
        """At equal score. Unless treatment harms, clinicians see risk that the score misses."""
        strata = Strata.of(self.counted, cutoffs, _BANDS)
        both = outcome_table(strata, [self.effective()]).pooled()
        half = len(strata.position)
        log_odds, variance = mantel_haenszel(both[:half], both[half:])
        return bool(log_odds > _CLEARLY * np.sqrt(variance))


def outcome_table(strata: Strata, windows: Sequence[Tally]) -> StratifiedCounts:
    """Outcomes at equal score and equal treatment: the untreated's strata, then the treated's."""
    n, events, treated_n, treated_events = strata.count(
        windows, "outcome_known", "outcomes", "treated_outcome_known", "treated_outcomes"
    )
    return StratifiedCounts(
        np.hstack([np.maximum(n - treated_n, 0), treated_n]),
        np.hstack([np.maximum(events - treated_events, 0), treated_events]),
    )
