"""Practice set beside a cut-off: the operating point, or a guideline's."""

from dataclasses import dataclass

from monitor.stats.equation import Fit
from monitor.stats.tally import Tally
from monitor.stats.threshold import Estimate, Threshold


@dataclass(frozen=True)
class AtCutoff:
    cutoff: float
    majority_gap: Estimate | None  # the learned threshold minus the cut-off
    rate_gap: Estimate | None
    chance: Estimate | None  # of treatment at the cut-off, as fitted
    flagged_treated: int
    flagged_untreated: int
    unflagged_treated: int
    unflagged_untreated: int


def at_cutoff(tally: Tally, fit: Fit, cutoff: float) -> AtCutoff:
    flagged = tally.flagged(cutoff)
    above, below = tally.where(flagged), tally.where(~flagged)
    return AtCutoff(
        cutoff,
        gap(fit.majority, cutoff),
        gap(fit.rate, cutoff),
        fit.equation.chance_at(cutoff) if fit.equation else None,
        above.total_treated,
        above.total - above.total_treated,
        below.total_treated,
        below.total - below.total_treated,
    )


def gap(threshold: Threshold, cutoff: float) -> Estimate | None:
    if threshold.value is None:
        return None
    bounds = (None if end is None else end - cutoff for end in (threshold.low, threshold.high))
    return Estimate(threshold.value - cutoff, *bounds)
