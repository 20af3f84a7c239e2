"""Whether the data contradicts a form of the equation, and by enough to matter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import chdtrc, expit

from monitor.stats.equation import fit_cells
from monitor.stats.forms import Form
from monitor.stats.interval_censoring import as_observed
from monitor.stats.step import estimable, with_overlap
from monitor.stats.tally import Floats, Ints, Tally

# Tenths of the patients, and finer bands at the top, where the majority-vote threshold lies.
BAND_EDGES = (0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.94, 0.965, 0.98, 0.99, 0.996)
# A misfit matters once the odds of treatment in some band are off by about this share.
TOLERANCE = 0.1
# Below this binomial variance in a band or beside a cut-off, the chi-squared tail is too thin.
MIN_VARIANCE = 4.0
# Shares of the error rate. A jump at a cut-off is the likeliest misfit.
ON_CUTOFFS, ON_BENDS, ON_BANDS = 0.5, 0.25, 0.25


@dataclass(frozen=True)
class Misfit:
    p_value: float
    size: float  # the worst band's error, in multiples of the tolerance

    def rejects(self, alpha: float) -> bool:
        """With a million rows any form is rejected, so the error must matter too."""
        return self.p_value < alpha and self.size > 1

    @property
    def is_absent(self) -> bool:
        """Far enough from rejection that the next window will not bring it back."""
        return self.p_value > 0.5 or self.size < 0.5


def misfit(tally: Tally, form: Form, cutoffs: Sequence[float] = ()) -> Misfit:
    """Score tests for a jump or kink at the cut-offs, for a smooth bend, and for any error in
    bands of score (Tsiatis's form of the Hosmer-Lemeshow test). The form must have an equation."""
    tally = as_observed(tally)
    form = estimable(form, tally)
    coefficients, _ = fit_cells(with_overlap(tally, form.steps), form, is_trial=True)
    design = form.design(tally.score)
    chance = expit(design @ coefficients)
    x = design[:, 1] = (design[:, 1] - design[:, 1].mean()) / design[:, 1].std()
    residual, variance = tally.treated - tally.n * chance, tally.n * chance * (1 - chance)

    def p_value(columns: Sequence[Floats]) -> float:
        return _score_test(design, columns, residual, variance)

    sides = (tally.flagged(cutoff) for cutoff in cutoffs)
    above = [s for s in sides if min(variance[s].sum(), variance[~s].sum()) >= MIN_VARIANCE]
    at_cutoffs = [side * (x if form.steps else 1.0) for side in above]
    # Ranks, so that no far score carries the test alone.
    rank = (np.cumsum(tally.n) - tally.n / 2) / tally.total
    bends = [np.maximum(rank - knot, 0) for knot in (0.3, 0.8, 0.97)]
    band = bands(tally, variance, MIN_VARIANCE, cutoffs)
    members = [(band == number) * 1.0 for number in range(band.max() + 1)]
    p_values = (
        p_value(at_cutoffs) / ON_CUTOFFS,
        p_value([b for b in bends if variance[b > 0].sum() >= 3 * MIN_VARIANCE]) / ON_BENDS,
        p_value(members) / ON_BANDS,
    )
    errors = np.abs(np.bincount(band, residual))
    size = errors / tolerances(np.bincount(band, variance), np.bincount(band, tally.n), tally)
    return Misfit(min(*p_values, 1.0), float(size.max()))


def tolerances(variance: Floats, n: Floats, tally: Tally) -> Floats:
    """By how many treated patients each band may be off before it matters.

    Where treatment is far rarer than it is overall, a large error in the odds moves few patients.
    """
    share = tally.total_treated / tally.total
    return TOLERANCE * np.maximum(variance, n * share * (1 - share))


def bands(tally: Tally, weight: Floats, least: float, cutoffs: Sequence[float] = ()) -> Ints:
    """Each bin's band, from zero. Bands are merged, from the top, until each weighs `least`."""
    running = np.cumsum(weight)
    starts = {
        *np.searchsorted(np.cumsum(tally.n), np.multiply(BAND_EDGES, tally.total), side="right"),
        *((~tally.flagged(cutoff)).sum() for cutoff in cutoffs),
    }
    kept, top = [], running[-1]
    for start in sorted(starts - {0}, reverse=True):
        if min(below := running[start - 1], top - below) >= least:
            kept.append(start)
            top = below
    return np.searchsorted(kept[::-1], np.arange(len(weight)), side="right")


def _score_test(
    design: Floats, columns: Sequence[Floats], residual: Floats, variance: Floats
) -> float:
    """The p-value for adding these columns to a fitted design."""
    if not columns:
        return 1.0
    root = np.sqrt(np.maximum(variance, 1e-12))[:, None]
    given, added = design * root, np.column_stack(columns) * root
    added /= np.linalg.norm(added, axis=0)
    new = added - given @ np.linalg.lstsq(given.T @ given, given.T @ added)[0]
    sizes, directions = np.linalg.eigh(new.T @ new)
    distinct = sizes > 1e-8
    scores = (residual / root[:, 0]) @ new @ directions[:, distinct]
    statistic = np.sum(scores**2 / sizes[distinct])
    return float(chdtrc(distinct.sum(), statistic)) if distinct.any() else 1.0
