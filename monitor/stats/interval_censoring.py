"""The curve of a stream of scores, read as the distribution of its patients' thresholds.

A treated stay's threshold lies between its last two record highs, a and b; an untreated stay's lies
above its peak. Under a logistic F, F(b) - F(a) = F(b) (1 - F(a)) (1 - exp(-d)), where d is the rise
in log-odds from a to b. So the likelihood is an ordinary logistic one, times a term for the rise.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
lazy from scipy.special import expit, logit

from monitor.stats.logistic import information
from monitor.stats.tally import Cells, Floats, Tally

Design = Callable[[Floats], Floats]
_SMALLEST_RISE = 1e-12  # in log-odds; two records can differ by a rounding error
_EM_STEPS = 400


def rise_terms(rise: Floats) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood of rises in log-odds, its derivative, and minus its second derivative."""
    rise = np.clip(rise, _SMALLEST_RISE, 500)
    derivative = 1 / np.expm1(rise)
    return np.log(-np.expm1(-rise)), derivative, derivative * (1 + derivative)


def gradients(design: Design, cells: Cells, coefficients: Floats) -> Floats:
    """Of one patient's log-likelihood, in each cell."""
    rows = design(cells.score)
    each = rows * (cells.treated - expit(rows @ coefficients))[:, None]
    if cells.previous is not None:
        rose = ~np.isnan(cells.previous)
        before = design(cells.previous[rose])
        rise = rows[rose] - before
        each[rose] += rise * rise_terms(rise @ coefficients)[1][:, None]
        each[rose] -= before * expit(before @ coefficients)[:, None]
    return np.asarray(each)


def fit_intervals(design: Design, cells: Cells) -> tuple[Floats, Floats]:
    """Coefficients and their information, by Newton's method. The design's second column rises.

    Where no stay has an earlier score, this is the ordinary logistic regression.
    """
    previous = cells.n * np.nan if cells.previous is None else cells.previous
    rose = ~np.isnan(previous)
    last, before = design(cells.score), design(previous[rose])
    rises, m = last[rose] - before, cells.n[rose]
    rows, n = np.vstack([last, before]), np.concatenate([cells.n, m])
    treated = np.concatenate([cells.treated, np.zeros(len(m))])

    def log_likelihood(at: Floats) -> float:
        if (rises @ at < -_SMALLEST_RISE).any():
            return -np.inf
        against = (1 - 2 * treated) * (rows @ at)
        losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        return float(m @ rise_terms(rises @ at)[0] - n @ losses)

    at = np.eye(rows.shape[1])[1]
    at[0] = logit((cells.n @ cells.treated + 0.5) / (cells.n.sum() + 1))
    reached = log_likelihood(at)
    for _ in range(100):
        chance, (_, slope, curvature) = expit(rows @ at), rise_terms(rises @ at)
        known = information(rows, chance, n) + (rises.T * m * curvature) @ rises
        gradient = (n * (treated - chance)) @ rows + (m * slope) @ rises
        step = np.linalg.lstsq(known, gradient)[0]
        if step @ gradient < 1e-10:
            break
        while (tried := log_likelihood(at + step)) < reached - 1e-12 * abs(reached) - 1e-9:
            step = step / 2
        at, reached = at + step, tried
    return at, known


def brier_by_move(windows: Sequence[Tally], chance: Callable[[Floats], Floats]) -> float:
    """Of the probability of treatment at each record high, given none at the one before."""
    total = n = 0.0
    for moves in (window.moves for window in windows if window.moves is not None):
        left = 1 - np.nan_to_num(chance(moves.previous))
        hazard = 1 - (1 - chance(moves.score)) / np.maximum(left, 1e-12)
        total += float(moves.treated @ (1 - 2 * hazard) + moves.n @ hazard**2)
        n += moves.n.sum()
    return total / n


@lru_cache(maxsize=16)
def as_observed(tally: Tally) -> Tally:
    """The tally that one score for each stay, at its peak, would be expected to give.

    Its share treated is Turnbull's estimate of the curve, which assumes no form. A tally that is
    not a stream's is returned as it is.
    """
    moves = tally.moves
    if moves is None or not (moves.treated > 0)[np.isfinite(moves.previous_low)].any():
        return tally if moves is None else Tally(tally.low, tally.high, tally.measures)
    support = np.unique(np.concatenate([moves.low, tally.low]))
    ended, peak = moves.treated > 0, np.searchsorted(support, tally.low)
    last = np.searchsorted(support, moves.low[ended])
    first = np.minimum(np.searchsorted(support, moves.previous_low[ended], side="right"), last)
    # Each stay's threshold lies in a run of bins; one more bin stands for "above them all".
    size = len(support) + 1
    start = np.concatenate([first, peak + 1])
    stop = np.concatenate([last + 1, np.full(len(peak), size)])
    n = np.concatenate([moves.treated[ended], tally.n - tally.treated])
    mass = np.full(size, 1 / size)
    for _ in range(_EM_STEPS):
        running = np.concatenate([[0], np.cumsum(mass)])
        weight = n / np.maximum(running[stop] - running[start], 1e-15)
        covering = np.bincount(start, weight, size + 1) - np.bincount(stop, weight, size + 1)
        covered = np.cumsum(covering)[:size]
        covered = np.maximum(covered, 0)
        mass = mass * covered / n.sum()
    share = np.clip(np.cumsum(mass)[peak], 0, 1)
    return Tally.of(
        tally.low,
        tally.high,
        n=tally.n,
        score_sum=tally.score_sum,
        treated=tally.n * share,
        treated_score_sum=tally.score_sum * share,
    )


def along_the_curve(bins: Tally, stream: Tally) -> Tally:
    """Wider bins of the same stays, with Turnbull's estimate as their share treated."""
    fine = as_observed(stream)
    member = np.maximum(np.searchsorted(bins.low, (fine.low + fine.high) / 2, side="right") - 1, 0)
    treated, n = (np.bincount(member, count, len(bins.n)) for count in (fine.treated, fine.n))
    share = np.round(treated / np.maximum(n, 1), 2)
    sums = {"score_sum": bins.score_sum, "treated_score_sum": bins.score_sum * share}
    return Tally.of(bins.low, bins.high, n=bins.n, treated=bins.n * share, **sums)
