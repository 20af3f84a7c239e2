"""The decision-making equation, and the thresholds that it is solved for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
lazy from scipy.special import expit, logit

from monitor.stats.aggregates import Panels
from monitor.stats.cluster_variance import Uncertainty, spreads
from monitor.stats.forms import Form
from monitor.stats.interval_censoring import brier_by_move, fit_intervals, gradients
from monitor.stats.logistic import fit_logistic, information
from monitor.stats.scale import Scale
from monitor.stats.tally import Cells, Floats, Tally, pool
from monitor.stats.threshold import Estimate, Status, Threshold

MIN_IN_EACH_ARM = 10


class TreatmentCurve(Protocol):
    """The fitted probability of treatment along the score, under any form."""

    @property
    def form(self) -> Form: ...
    @property
    def scale(self) -> Scale: ...
    @property
    def slope(self) -> float | None: ...
    @property
    def intercept(self) -> float | None: ...
    @property
    def brier(self) -> float: ...
    @property
    def rises(self) -> bool: ...
    def probability(self, scores: Floats) -> Floats: ...
    def probability_at(self, score: float) -> Estimate | None: ...
    def crossing(self, chance: float) -> float | None:
        """The value of `threshold_at`, without the work of its interval."""

    def threshold_at(self, chance: float) -> Threshold: ...
    def rate_threshold(self, share: float | None = None) -> Threshold:
        """At the share treated, or at a rounded one."""


@dataclass(frozen=True, eq=False)
class Equation:
    """P(treated) = logistic(slope * form(score) + intercept)."""

    form: Form
    scale: Scale
    intercept: float
    slope: float
    brier: float
    share: float  # treated
    observed: tuple[float, float]  # the range of scores
    uncertainty: Uncertainty  # of intercept, slope and logit(share), jointly

    @property
    def rises(self) -> bool:
        return self.slope > self.uncertainty.margin(np.array([0.0, 1.0, 0.0]))

    def probability(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.intercept + self.slope * self.form.transform(scores)))

    def probability_at(self, score: float) -> Estimate | None:
        x = float(self.form.transform(np.array(score)))
        if np.isnan(x):
            return None
        log_odds = self.intercept + self.slope * x
        margin = self.uncertainty.margin(np.array([1.0, x, 0.0]))
        return Estimate(*(float(expit(log_odds + shift)) for shift in (0, -margin, margin)))

    def crossing(self, chance: float) -> float | None:
        return self.threshold_at(chance).value

    def threshold_at(self, chance: float) -> Threshold:
        """The score at which this share of patients is treated."""
        return self.solve(float(logit(chance)), is_estimated=False)

    def rate_threshold(self, share: float | None = None) -> Threshold:
        return self.solve(float(logit(share or self.share)), is_estimated=True)

    def solve(self, target: float, *, is_estimated: bool) -> Threshold:
        """For these log-odds, which if estimated are those of the share treated."""
        if not self.rises:
            return Threshold(Status.NO_TREND)
        x = (target - self.intercept) / self.slope
        value = self._on_scale(x)
        if value is None:
            return Threshold(Status.NOT_REACHED)
        low, high = self._fieller(x, np.array([1.0, x, -1.0 if is_estimated else 0.0]))
        inside = self.observed[0] <= value <= self.observed[1]
        return Threshold(Status.OK if inside else Status.EXTRAPOLATED, value, low, high)

    def _fieller(self, x: float, gradient: Floats) -> tuple[float | None, float | None]:
        """The steps d from x at which (slope * d)^2 reaches the fitted line's own variance."""
        covariance = self.uncertainty.covariance * self.uncertainty.critical(gradient) ** 2
        a = self.slope**2 - covariance[1, 1]
        b = gradient @ covariance[1]
        c = gradient @ covariance @ gradient
        if b * b + a * c < 0 or a == 0:
            return None, None
        steps = [(b + sign * np.sqrt(b * b + a * c)) / a for sign in (-1, 1)]
        low = max((step for step in steps if step <= 0), default=-np.inf)
        high = min((step for step in steps if step >= 0), default=np.inf)
        return self._on_scale(x + low), self._on_scale(x + high)

    def _on_scale(self, x: float) -> float | None:
        with np.errstate(all="ignore"):
            score = float(self.form.invert(np.array(x)))
        return score if np.isfinite(x) and self.scale.contains(score) else None


@dataclass(frozen=True, eq=False)
class Fit:
    form: str
    n: int
    treated: int
    majority: Threshold
    rate: Threshold
    equation: TreatmentCurve | None = None
    # Under `step`: the patients, and the treated, on each side of the jumps.
    sides: Sequence[tuple[int, int]] = ()
    falls: bool = False  # again, at the highest scores
    stream: Tally | None = None  # what it was fitted to, if that was a stream


def fit_equation(
    windows: Sequence[Tally], form: Form, scale: Scale, panels: Panels | None = None
) -> Fit:
    """Fit the windows as one. Intervals include the variation between them, and between panels."""
    tally = pool(windows)
    if blocked := obstacle(tally, form):
        return Fit(form.name, tally.total, tally.total_treated, blocked, blocked)
    equation, _ = fit_design(windows, tally.cells(), form, scale, panels)
    majority, rate = equation.threshold_at(0.5), equation.rate_threshold()
    return Fit(form.name, tally.total, tally.total_treated, majority, rate, equation)


def fit_cells(cells: Cells, form: Form, *, is_trial: bool = False) -> tuple[Floats, Floats]:
    """The coefficients of a form's design, and the inverse of their information.

    Choosing forms takes hundreds of trial fits, which do without statsmodels' overhead.
    """
    # Standardising keeps the fit well conditioned for points of any size.
    x = form.design(cells.score)
    to_standard = np.eye(x.shape[1])
    to_standard[:2, 1] = np.array([-x[:, 1].mean(), 1]) / (x[:, 1].std() or 1)
    standard = x @ to_standard
    if cells.previous is None and not is_trial:
        found = fit_logistic(standard, cells.treated, cells.n)
        known = information(standard, expit(standard @ found), cells.n)
    else:
        found, known = fit_intervals(lambda scores: form.design(scores) @ to_standard, cells)
    return to_standard @ found, to_standard @ np.linalg.pinv(known) @ to_standard.T


def fit_design(
    windows: Sequence[Tally], cells: Cells, form: Form, scale: Scale, panels: Panels | None
) -> tuple[Equation, Floats]:
    """The line, and the form's jumps if it has any, fitted to the windows' pooled cells."""
    coefficients, bread = fit_cells(cells, form)

    def probability(scores: Floats) -> Floats:
        return np.asarray(expit(form.design(scores) @ coefficients))

    brier = float(np.average((cells.treated - probability(cells.score)) ** 2, weights=cells.n))
    total = sum(window.total for window in windows)
    share = sum(window.total_treated for window in windows) / total

    def influence(part: Cells) -> Floats:
        on_coefficients = gradients(form.design, part, coefficients) @ bread
        on_share = (part.treated - share) / (total * share * (1 - share))
        return np.column_stack([on_coefficients, on_share])

    each = influence(cells)
    line = Equation(
        form,
        scale,
        intercept=float(coefficients[0]),
        slope=float(coefficients[1]),
        brier=brier if cells.previous is None else brier_by_move(windows, probability),
        share=share,
        observed=(float(cells.score.min()), float(cells.score.max())),
        uncertainty=Uncertainty((each.T * cells.n) @ each, spreads(influence, windows, panels)),
    )
    return line, coefficients[2:]


def obstacle(tally: Tally, form: Form) -> Threshold | None:
    """Why no curve can be fitted, if none can."""
    if np.isnan(form.transform((tally.moves or tally.cells()).score)).any():
        return Threshold(Status.NOT_APPLICABLE)
    if min(tally.total_treated, tally.total - tally.total_treated) < MIN_IN_EACH_ARM:
        return Threshold(Status.TOO_FEW)
    if tally.moves is not None:  # each record high that a stay passed is one of no treatment
        tally = tally.moves.by_end()
    treated = np.flatnonzero(tally.treated)
    untreated = np.flatnonzero(tally.n - tally.treated)
    if treated[-1] <= untreated[0]:
        return Threshold(Status.NO_TREND)
    if untreated[-1] <= treated[0]:
        low, high = float(tally.low[untreated[-1]]), float(tally.high[treated[0]])
        return Threshold(Status.SEPARATED, low=low, high=high)
    return None


def better_fit(fits: Sequence[Fit]) -> Fit:
    """The one with the lowest Brier score; with no equation, the first that applies."""

    def rank(fit: Fit) -> tuple[float, bool]:
        brier = fit.equation.brier if fit.equation else np.inf
        return brier, fit.majority.status is Status.NOT_APPLICABLE

    return min(fits, key=rank)
