"""The probability of treatment at each score, under a spline that assumes neither form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import expit, logit

from monitor.stats.forms import reaches
from monitor.stats.interval_censoring import as_observed
from monitor.stats.logistic import fit_logistic, information
from monitor.stats.scale import Scale
from monitor.stats.tally import Floats, Tally

# Patients needed in the smaller arm for a third knot, a fourth, and so on.
KNOTS_EARNED_AT = (30, 100, 300, 3_000, 30_000)
MIN_BESIDE_A_STEP = 20


@dataclass(frozen=True, eq=False)
class Curve:
    """A natural spline in log-odds, with steps at cut-offs."""

    design: Callable[[Floats], Floats]  # scores to rows; the first column is the intercept
    coefficients: Floats
    covariance: Floats  # if every patient were independent

    def log_odds(self, scores: Floats) -> Floats:
        return np.asarray(self.design(scores) @ self.coefficients)

    def probability(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.log_odds(scores)))


def fit_curve(tally: Tally, scale: Scale, cutoffs: Sequence[float] = ()) -> Curve | None:
    """None unless some are treated and some are not. Thin data gets a stiffer curve."""
    tally = as_observed(tally)
    smaller_arm = min(tally.total_treated, tally.total - tally.total_treated)
    if smaller_arm == 0:
        return None
    design = _design(tally, scale, cutoffs, smaller_arm)
    rows = design(tally.score)
    # One more patient, spread over the bins and treated at the overall rate, rules out separation.
    extra = 1 / len(rows)
    n = tally.n + extra
    share = (tally.treated + extra * tally.total_treated / tally.total) / n
    coefficients = fit_logistic(rows, share, n)
    covariance = np.linalg.pinv(information(rows, expit(rows @ coefficients), n))
    return Curve(design, coefficients, np.asarray(covariance, dtype=float))


def _design(
    tally: Tally, scale: Scale, cutoffs: Sequence[float], smaller_arm: int
) -> Callable[[Floats], Floats]:
    axis = _axis(tally, scale)
    count = 2 + int(np.searchsorted(KNOTS_EARNED_AT, smaller_arm, side="right"))
    knots = np.unique(_quantiles(axis(tally.score), tally.n, np.linspace(0.03, 0.97, count)))
    steps = _supported(tally, cutoffs)

    def columns(scores: Floats) -> Floats:
        x = axis(scores)
        above = [reaches(scores, step) for step in steps]
        return np.column_stack([np.ones(len(x)), x, *above, *_bends(x, knots)])

    kept = _independent(columns(tally.score))
    return lambda scores: columns(scores)[:, kept]


def _axis(tally: Tally, scale: Scale) -> Callable[[Floats], Floats]:
    scores = tally.score
    if scale.is_risk:
        # An exact 0 or 1 sits just beyond the nearest other score.
        inner = scores[(scores > 0) & (scores < 1)]
        low, high = inner.min(initial=0.5) / 2, 1 - (1 - inner.max(initial=0.5)) / 2
        return lambda given: logit(np.clip(given, low, min(high, 1 - 1e-15)))
    # Straight through the bulk of the points, and logarithmic in a long tail of either sign.
    low, middle, high = _quantiles(scores, tally.n, np.array([0.1, 0.5, 0.9]))
    width = (high - low) or np.ptp(scores) or 1.0
    return lambda given: np.arcsinh((given - middle) / width)


def _quantiles(values: Floats, n: Floats, shares: Floats) -> Floats:
    return np.asarray(values[np.searchsorted(np.cumsum(n), shares * n.sum())])


def _bends(x: Floats, knots: Floats) -> list[Floats]:
    """The natural spline's columns beyond the straight line."""
    if len(knots) < 3:
        return []
    cubes = [np.maximum((x - knot) / np.ptp(knots), 0) ** 3 for knot in knots]
    ramps = [(cubes[i] - cubes[-1]) / (knots[-1] - knots[i]) for i in range(len(knots) - 1)]
    return [(ramp - ramps[-1]) * np.ptp(knots) for ramp in ramps[:-1]]


def _supported(tally: Tally, cutoffs: Sequence[float]) -> list[float]:
    """The cut-offs with enough patients above them, and below them since the last."""
    steps, passed = [], 0.0
    for cutoff in sorted(cutoffs):
        below = tally.n[~tally.flagged(cutoff)].sum()
        if min(below - passed, tally.total - below) >= MIN_BESIDE_A_STEP:
            steps.append(cutoff)
            passed = below
    return steps


def _independent(rows: Floats) -> list[int]:
    """The columns that few distinct scores can still tell apart, earlier ones first."""
    if np.linalg.matrix_rank(rows, rtol=1e-7) == rows.shape[1]:
        return list(range(rows.shape[1]))
    kept: list[int] = []
    for column in range(rows.shape[1]):
        if np.linalg.matrix_rank(rows[:, [*kept, column]], rtol=1e-7) > len(kept):
            kept.append(column)
    return kept
