"""Tallies made without a source, for testing statistics alone."""

import numpy as np
from scipy.special import expit, logit

from monitor.stats.tally import Tally


def tally_of(scores, treated, cutoffs=(), outcomes=None, early=0):
    """Risks strictly between 0 and 1, in bins 0.02 wide in log-odds."""
    scores, treated = np.asarray(scores, float), np.asarray(treated, float)
    edges = np.union1d(expit(np.arange(-1500, 1500) * 0.02), cutoffs)
    assert np.isfinite(logit(scores)).all()
    index = np.searchsorted(edges, scores, side="right")
    known = 0 if outcomes is None else 1
    outcomes = 0 if outcomes is None else np.asarray(outcomes, float)
    return Tally.of(
        edges[index - 1],
        edges[index],
        n=1,
        score_sum=scores,
        treated=treated,
        treated_score_sum=scores * treated,
        early=early,
        outcome_known=known,
        outcomes=outcomes,
        treated_outcome_known=known * treated,
        treated_outcomes=outcomes * treated,
    )
