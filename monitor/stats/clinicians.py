"""Each clinician's tendency to treat at equal risk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.special import bdtr, bdtrc, betainc, expit, logit

from monitor.stats.aggregates import Panels
from monitor.stats.cluster_variance import Uncertainty
from monitor.stats.equation import Equation, TreatmentCurve
from monitor.stats.forms import Form
from monitor.stats.random_intercept import NO_RISES, Rises, fit_mixed, fit_spread
from monitor.stats.spline import Curve
from monitor.stats.tally import Floats, Moves
from monitor.stats.threshold import Estimate, Threshold, Z

MIN_CLINICIANS = 2
# The probability of flagging anyone among identical clinicians: 5%, less a safety margin.
FALSE_FLAGS = 0.045
FUNNEL_POINTS = 40


@dataclass(frozen=True)
class Clinician:
    pseudonym: int
    n: int
    treated: int
    expected: float  # of the same patients, by the typical clinician
    tendency: Estimate  # log-odds of treating, above the typical clinician's; shrunken
    majority: Threshold  # the majority-vote threshold that the tendency implies
    flag: str | None  # "more" or "fewer", beyond chance once all clinicians are allowed for


@dataclass(frozen=True)
class Funnel:
    """Limits on treated over expected, for a panel with the usual patient mix."""

    expected: Sequence[float]
    low: Sequence[float]  # 95% for one clinician
    high: Sequence[float]
    flag_low: Sequence[float]  # for all clinicians together
    flag_high: Sequence[float]


@dataclass(frozen=True)
class Variation:
    clinicians: Sequence[Clinician]
    spread: Estimate  # the standard deviation of tendencies
    typical: Threshold  # the typical clinician's majority-vote threshold
    # Those of clinicians who treat more than, and less than, nine in ten of their colleagues.
    readiest: Threshold
    slowest: Threshold
    funnel: Funnel


def variation(
    panels: Panels, curve: Curve, equation: TreatmentCurve, moves: Moves | None = None
) -> Variation | None:
    """Tendencies are measured under the flexible curve; thresholds follow the equation's form."""
    pseudonyms, number = np.unique(panels.clinician, return_inverse=True)
    cells = panels.cells()
    if len(pseudonyms) < MIN_CLINICIANS or np.ptp(cells.score) == 0:
        return None
    # Each clinician's curve is steeper than the pooled one, so only its shape is taken as given.
    shape = curve.log_odds(cells.score)
    width = shape.std() if np.ptp(shape) > 1e-9 else None
    shape = (shape - shape.mean()) / width if width else cells.score
    rises = _rises(
        moves, panels, lambda scores: curve.log_odds(scores) / width if width else scores
    )
    spread, fit = fit_spread(shape, cells, number, rises)
    straight = _as_a_line(equation, cells.score)
    rises = _rises(moves, panels, straight.form.transform)
    held = fit_mixed(straight.form.transform(cells.score), cells, number, spread.value, rises=rises)

    def majority(line: Floats, covariance: Floats) -> Threshold:
        uncertainty = Uncertainty(np.pad(covariance, (0, 1)))
        own = replace(straight, intercept=line[0], slope=line[1], uncertainty=uncertainty)
        return own.threshold_at(0.5)

    def shifted(by: float) -> Threshold:
        found = majority(held.line + np.array([by, 0]), held.line_covariance)
        if straight is equation or found.value is None:
            return found
        # The line took the pooled curve's shape as known.
        pooled = equation.threshold_at(float(expit(-(held.line[0] + by) / held.line[1])))
        low, high = (found.low, pooled.low), (found.high, pooled.high)
        return replace(found, low=_outer(min, *low), high=_outer(max, *high))

    # Cells parted at a cut-off hold fractions, which add up to whole patients again.
    n, treated = (np.bincount(number, cells.n * arm).round() for arm in (1, cells.treated))
    expected = np.bincount(number, cells.n * expit(fit.line[0] + fit.line[1] * shape))
    tail = FALSE_FLAGS / 2 / len(n)
    # The binomial's tails are no thinner than those of patients with unequal probabilities.
    more = bdtrc(treated - 1, n.astype(int), expected / n) < tail
    fewer = bdtr(treated, n.astype(int), expected / n) < tail
    patients = np.bincount(number, panels.patients).round()
    margins = Z * fit.errors
    clinicians = [
        Clinician(
            int(pseudonyms[i]),
            int(patients[i]),
            int(treated[i]),
            float(expected[i]),
            Estimate(*(float(effect + side * margins[i]) for side in (0, -1, 1))),
            majority(*held.own_line(i)),
            "more" if more[i] else "fewer" if fewer[i] else None,
        )
        for i, effect in enumerate(fit.effects)
    ]
    decile = 1.2816 * spread.value
    limits = _funnel(float(expected.max()), float(expected.sum() / n.sum()), tail)
    return Variation(clinicians, spread, shifted(0), shifted(decile), shifted(-decile), limits)


def _rises(moves: Moves | None, panels: Panels, x: Callable[[Floats], Floats]) -> Rises:
    """Everyone's, in proportion to the stays that have a clinician."""
    if moves is None:
        return NO_RISES
    ended = moves.ending_in_treatment()
    rose = np.isfinite(ended.previous_low)
    share = (panels.n - panels.patients).sum() / max(ended.n[rose].sum(), 1)
    # A curve that is flat between two scores makes the rise as small as any.
    return np.maximum(x(ended.score[rose]) - x(ended.previous[rose]), 1e-6), ended.n[rose] * share


def _as_a_line(curve: TreatmentCurve, scores: Floats) -> Equation:
    """Any curve is a straight line in its own log-odds."""
    if isinstance(curve, Equation):
        return curve

    def invert(log_odds: Floats) -> Floats:
        return np.array(curve.crossing(float(expit(log_odds))) if curve.rises else None, float)

    form = Form(
        curve.form.name, lambda s: logit(np.clip(curve.probability(s), 1e-4, 1 - 1e-4)), invert
    )
    observed = float(scores.min()), float(scores.max())
    return Equation(form, curve.scale, 0, 1, curve.brier, 0.5, observed, Uncertainty(np.eye(3)))


def _outer(pick: Callable[[float, float], float], a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else pick(a, b)


def _funnel(most: float, share: float, tail: float) -> Funnel:
    # Round figures, so that the limits tell nothing of the largest panel's exact size.
    expected = np.geomspace(1, 1.25 ** np.ceil(np.log(max(most, 2)) / np.log(1.25)), FUNNEL_POINTS)
    n = expected / round(min(max(share, 0.001), 0.999), 3)

    def limit(below: float, step: int) -> list[float]:
        """Where the binomial's tail, drawn smoothly between whole numbers, reaches `below`."""
        low, high = np.zeros(len(n)), n + 1
        for _ in range(30):
            middle = (low + high) / 2
            is_under = betainc(n + 1 - middle, middle, 1 - expected / n) < below
            low, high = np.where(is_under, middle, low), np.where(is_under, high, middle)
        return [float(ratio) for ratio in np.clip(low - step, 0, n) / expected]

    limits = limit(0.025, 1), limit(0.975, 0), limit(tail, 1), limit(1 - tail, 0)
    return Funnel(expected.tolist(), *limits)
