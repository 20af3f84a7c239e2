"""The jump in treatment at a cut-off: a regression discontinuity, from tallies.

Patients just above and just below a cut-off are alike except for the alert. A logistic line is
fitted on each side under a triangular kernel, and the jump is the gap between them at the cut-off.

A line misses a curve's bend. A flexible pilot fit says by how much, the interval allows for that
bias, and the kernel is the one that gives the shortest such interval (Armstrong and Kolesar).
Under an S-shaped curve that is often a wider one, in which the two lines share a cubic term.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot

import numpy as np
lazy from scipy.special import chdtrc, chndtrix, expit, logit, stdtrit

from monitor.stats.cluster_variance import Uncertainty, spreads
from monitor.stats.confusion import wilson
from monitor.stats.forms import reaches
from monitor.stats.jump import Jump, JumpStatus
from monitor.stats.logistic import fit_logistic, information
from monitor.stats.scale import Scale
from monitor.stats.tally import Bools, Cells, Floats, Tally, pool
from monitor.stats.threshold import Estimate, Z

# The kernel reaches at most this many standard deviations of the score, when USUAL_NEAR patients
# are within that. With more it narrows, so that what the pilot misses stays small too.
BANDWIDTH, USUAL_NEAR, WIDEST = 0.8, 9_000, 1.25
PILOT_REACH, PILOT_DEGREE = 2.0, 5  # in bandwidths; of its polynomial
# The pilot smooths a sharp bend, so the bias that it shows is multiplied by this. The kernel is
# chosen for showing little, so it is taken to have at least this many standard errors.
PILOT_MARGIN, MIN_BIAS = 1.7, 0.25
CLEAR_PEAK = 2.5  # standard errors, in the rise before it and in the fall after it
WITH_CUBIC = 1.3  # a kernel is this many times as wide
MIN_PATIENTS, MIN_SCORES = 50, 4  # on each side, within the kernel
# Scores are heaped if their density is off by this many standard errors, and by this factor.
HEAP_ERRORS, HEAP_RATIO = 4.0, 1.2
BELOW, ABOVE = 0, 1


@dataclass(frozen=True)
class Axis:
    """Distance from a cut-off: in log-odds for risks, so that the scores spread evenly."""

    cutoff: float
    scale: Scale

    def __call__(self, scores: Floats) -> Floats:
        if not self.scale.is_risk:
            return scores - self.cutoff
        at, cutoff = (logit(np.clip(risk, 1e-12, 1 - 1e-12)) for risk in (scores, self.cutoff))
        return np.asarray(at - cutoff)

    def score(self, distance: float) -> float:
        is_risk = self.scale.is_risk
        return float(expit(logit(self.cutoff) + distance) if is_risk else self.cutoff + distance)

    def usual_bandwidth(self, tally: Tally) -> float:
        """From the middle 80% of patients, so that a long tail does not widen it."""
        at = np.searchsorted(np.cumsum(tally.n), np.array([0.1, 0.9]) * tally.total)
        return BANDWIDTH * float(np.ptp(self(tally.score[at]))) / 2.563


def jump_at(
    windows: Sequence[Tally], cutoff: float, scale: Scale, others: Sequence[float] = ()
) -> Jump:
    """`others` are further cut-offs, at which treatment may jump too."""
    tally, axis = pool(windows), Axis(cutoff, scale)
    if not tally.total:
        return Jump(JumpStatus.TOO_FEW)
    distance, flagged = np.abs(axis(tally.score)), tally.flagged(cutoff)
    usual = axis.usual_bandwidth(tally)
    near = tally.n[distance < usual].sum()
    wanted = usual * min((USUAL_NEAR / max(near, 1)) ** 0.22, WIDEST)
    if status := _obstacle(tally, axis, WIDEST * usual):
        return Jump(status)

    def needed(side: Bools) -> float:
        order = np.argsort(distance[side])
        enough = np.searchsorted(np.cumsum(tally.n[side][order]), MIN_PATIENTS)
        return float(distance[side][order][max(int(enough), MIN_SCORES - 1)])

    narrowest = min(1.1 * max(needed(flagged), needed(~flagged)), WIDEST * usual)
    widest = max(wanted, narrowest)
    for _ in range(3):
        kernel, bias = _best_kernel(tally, axis, (narrowest, widest), others)
        # A curve that needs a much narrower kernel needs a closer pilot too.
        if kernel.bandwidth > 0.75 * widest:
            break
        widest = kernel.bandwidth
    if _is_heaped(tally.where(distance < max(kernel.bandwidth, usual)), axis):
        return Jump(JumpStatus.HEAPED)

    fit = _LocalFit(tally.where(distance < kernel.bandwidth), kernel)
    below, above = fit.at_cutoff(BELOW), fit.at_cutoff(ABOVE)
    widening = fit.for_shared_term * _between_windows(windows, fit) * _critical(bias) / Z
    value = above.value - below.value

    def bound(sign: int, own: float | None, other: float | None) -> float:
        # Newcombe's interval for a difference of proportions.
        reach = widening * hypot((own or 0) - above.value, (other or 0) - below.value)
        return float(np.clip(value + sign * reach, -1, 1))

    return Jump(
        JumpStatus.OK,
        Estimate(value, bound(-1, above.low, below.high), bound(1, above.high, below.low)),
        below,
        above,
        (axis.score(-kernel.bandwidth), axis.score(kernel.bandwidth)),
        [(side.total, side.total_treated) for side in map(fit.bins.where, fit.sides)],
        [fit.line(BELOW), fit.line(ABOVE)],
    )


@dataclass(frozen=True)
class _Kernel:
    axis: Axis
    bandwidth: float
    steps: Sequence[float]  # the other cut-offs at which the lines may jump
    has_cubic: bool

    def weights(self, x: Floats) -> Floats:
        return np.maximum(1 - np.abs(x) / self.bandwidth, 0)

    def design(self, scores: Floats, x: Floats, flagged: Bools) -> Floats:
        """The first two coefficients are the log-odds just below the cut-off and just above."""
        x, beyond = x / self.bandwidth, _steps(scores, self.axis, self.steps)
        cubic = [x * x * x] if self.has_cubic else []
        return np.column_stack([~flagged, flagged, x * ~flagged, x * flagged, *beyond, *cubic])


def _critical(bias: float) -> float:
    """Standard errors in half a 95% interval, for an estimate that is off by so many."""
    return float(np.sqrt(chndtrix(0.95, 1, min(bias**2, 1e4))))


def _best_kernel(
    tally: Tally, axis: Axis, bandwidths: tuple[float, float], others: Sequence[float]
) -> tuple[_Kernel, float]:
    """With its bias in standard errors. Each is tried on the pilot curve, whose jump is known."""
    reach = PILOT_REACH * bandwidths[1]
    bins = tally.where(np.abs(axis(tally.score)) < reach)
    x, flagged = axis(bins.score), bins.flagged(axis.cutoff)
    others = [other for other in others if _parts(bins, axis, other)][: len(x) // 8]
    steps = _steps(bins.score, axis, others)
    # Few patients cannot tell a high degree from noise.
    degree = min(PILOT_DEGREE if bins.total > 3_000 else 3, len(x) - 5)
    powers = np.vander(x / reach, degree + 1, increasing=True)
    design = np.column_stack([powers, flagged, flagged * x / reach, *steps])
    coefficients = _fit(design, bins, [np.ones(len(x), bool)])
    log_odds = design @ coefficients
    variances = bins.n * expit(log_odds) * expit(-log_odds)
    true = coefficients[0] + coefficients[degree + 1] * np.array([BELOW, ABOVE])
    working = log_odds + (bins.treated - bins.n * expit(log_odds)) / np.maximum(variances, 1e-12)
    if peaked := _with_a_peak(x / reach, [flagged, *steps], working, variances):
        log_odds, true = peaked

    def tried(kernel: _Kernel) -> tuple[float, float, _Kernel]:
        rows = kernel.design(bins.score, x, flagged)
        weighted = rows.T * kernel.weights(x) * variances
        weights = (np.linalg.pinv(weighted @ rows, hermitian=True) @ weighted)[:2]
        variance = np.sum((_to_jump(true) @ weights) ** 2 / np.maximum(variances, 1e-12))
        error = float(np.sqrt(max(variance, 1e-24)))
        bias = PILOT_MARGIN * float(_to_jump(true) @ (weights @ log_odds - true)) / error
        return _critical(bias) * error, bias, kernel

    widths = np.geomspace(max(bandwidths[0], bandwidths[1] / 3), bandwidths[1], 9).tolist()
    shapes = [(width, False) for width in widths]
    if degree == PILOT_DEGREE:
        shapes += [(WITH_CUBIC * width, True) for width in widths[4::2]]
    kernels = (
        _Kernel(axis, width, given, has_cubic)
        for width, has_cubic in shapes
        for given in {(), tuple(others)}
    )
    _, bias, kernel = min(map(tried, kernels), key=lambda trial: trial[0])
    return kernel, max(abs(bias), MIN_BIAS)


def _with_a_peak(
    x: Floats, steps: Sequence[Bools], working: Floats, variances: Floats
) -> tuple[Floats, Floats] | None:
    """Where treatment clearly rises and then falls, a pilot of two lines that meet in a corner.

    Gives its log-odds in each bin, and on either side of the cut-off, which is the first step.
    """

    def fitted(corner: float) -> tuple[float, float, Floats, Floats]:
        lines = np.minimum(x, corner) - min(corner, 0), np.maximum(x, corner) - max(corner, 0)
        design = np.column_stack([np.ones(len(x)), *lines, *steps])
        weighted = design.T * variances
        covariance = np.linalg.pinv(weighted @ design, hermitian=True)
        found = covariance @ weighted @ working
        of_slopes = np.maximum(covariance.diagonal()[1:3], 1e-24)
        rise, fall = found[1:3] / np.sqrt(of_slopes)
        misfit = float(variances @ (working - design @ found) ** 2)
        at_cutoff = found[0] + found[3] * np.array([BELOW, ABOVE])
        return misfit, min(rise, -fall), design @ found, at_cutoff

    trials = map(fitted, np.linspace(-0.6, 0.6, 25))
    _, errors, log_odds, at_cutoff = min(trials, key=lambda trial: trial[0])
    return (log_odds, at_cutoff) if errors > CLEAR_PEAK else None


def _to_jump(log_odds: Floats) -> Floats:
    """The jump's derivatives by the log-odds just below the cut-off and just above."""
    return np.asarray(expit(log_odds) * expit(-log_odds) * [-1, 1])


def _parts(bins: Tally, axis: Axis, other: float) -> bool:
    """Whether another cut-off has patients between it and this one, and beyond it."""
    (beyond,) = _steps(bins.score, axis, [other])
    same_side = bins.flagged(axis.cutoff) == (other > axis.cutoff)
    return bool(beyond.any() and (same_side & ~beyond).any())


def _steps(scores: Floats, axis: Axis, others: Sequence[float]) -> list[Bools]:
    """For each other cut-off, the scores that lie beyond it."""
    return [reaches(scores, other) == (other > axis.cutoff) for other in others]


def _fit(design: Floats, bins: Tally, parts: Sequence[Bools], weights: Floats | int = 1) -> Floats:
    # One more patient in each part, spread over its bins, rules out separation.
    n, treated = bins.n.copy(), bins.treated.copy()
    for part in parts:
        extra = n[part] / n[part].sum()
        treated[part] += extra * (treated[part].sum() + 0.5) / (n[part].sum() + 1)
        n[part] += extra
    return fit_logistic(design, treated / n, n * weights)


def _obstacle(tally: Tally, axis: Axis, bandwidth: float) -> JumpStatus | None:
    flagged, is_near = tally.flagged(axis.cutoff), np.abs(axis(tally.score)) < bandwidth
    sides = flagged, ~flagged
    if min(tally.n[side].sum() for side in sides) < MIN_PATIENTS:
        return JumpStatus.TOO_FEW
    fewest = min(tally.n[side & is_near].sum() for side in sides)
    if min((side & is_near).sum() for side in sides) < MIN_SCORES:
        # With none near, it is a matter of few scores only if those scores are crowded.
        is_crowded = fewest >= MIN_PATIENTS or np.median(tally.n) >= MIN_PATIENTS / MIN_SCORES
        return JumpStatus.COARSE if is_crowded else JumpStatus.TOO_FEW
    return JumpStatus.TOO_FEW if fewest < MIN_PATIENTS else None


class _LocalFit:
    """The two lines, fitted to the bins within a kernel."""

    def __init__(self, bins: Tally, kernel: _Kernel) -> None:
        axis = kernel.axis
        steps = [step for step in kernel.steps if _parts(bins, axis, step)]
        self.bins, self.kernel = bins, replace(kernel, steps=steps)
        self._x, flagged = axis(bins.score), bins.flagged(axis.cutoff)
        self.sides = ~flagged, flagged
        rows, weights = self.kernel.design(bins.score, self._x, flagged), kernel.weights(self._x)
        self._coefficients = _fit(rows, bins, self.sides, weights)
        probability = expit(rows @ self._coefficients)
        self._variances = bins.n * probability * (1 - probability)
        self._residuals = bins.treated - bins.n * probability
        self._bread = np.linalg.pinv(information(rows, probability, bins.n * weights))[:2]
        on_log_odds = self._bread @ rows.T * weights
        noise = self._variances * np.where(flagged, *map(self._dispersion, self.sides[::-1]))
        self._covariance = (on_log_odds * noise) @ on_log_odds.T
        self._gradient = _to_jump(self._coefficients[:2])

    def _dispersion(self, side: Bools) -> float:
        """Where each distinct score has a rate of its own, as a tree model's leaves do, the
        scatter about a smooth curve counts as error too (Lee and Card)."""
        used, x = side & (self._variances >= 2), self._x / self.kernel.bandwidth
        beyond = _steps(self.bins.score, self.kernel.axis, self.kernel.steps)
        design = np.column_stack([np.vander(x, 3), *(step for step in beyond if step[side].any())])
        if (degrees := int(used.sum()) - design.shape[1]) < 1:
            return 1.0
        root = np.sqrt(self._variances[used])
        design, pearson = design[used] * root[:, None], self._residuals[used] / root
        scatter = float(np.sum((pearson - design @ np.linalg.lstsq(design, pearson)[0]) ** 2))
        if chdtrc(degrees, scatter) >= 0.01:
            return 1.0
        return float(scatter / degrees * (stdtrit(max(degrees, 2), 0.975) / Z) ** 2)

    @property
    def for_shared_term(self) -> float:
        """The jump's standard error, over what it would be if the sides were independent."""
        terms = np.outer(self._gradient, self._gradient) * self._covariance
        return float(np.sqrt(terms.sum() / np.trace(terms)))

    def at_cutoff(self, side: int) -> Estimate:
        share, bins = float(expit(self._coefficients[side])), self.bins.where(self.sides[side])
        # Wilson's interval, for as many patients as would give this precision.
        n = 1 / (self._covariance[side, side] * share * (1 - share))
        if bins.total_treated in (0, bins.total):
            share = float(bins.total_treated > 0)
        elif min(bins.total_treated, bins.total - bins.total_treated) < 30:
            # A few events can tilt the line until it claims more precision than a flat one has.
            n = min(n, bins.total / 4.8)
        return Estimate(*(float(value) for value in wilson(np.array(share * n), np.array(n))))

    def line(self, side: int) -> list[float]:
        """The fitted shares at even distances from the cut-off to the kernel's end."""
        x = np.linspace(0, self.kernel.bandwidth, 25) * (1 if side == ABOVE else -1)
        scores = np.array([self.kernel.axis.score(distance) for distance in x])
        rows = self.kernel.design(scores, x, np.full(len(x), side == ABOVE))
        return [float(share) for share in expit(rows @ self._coefficients)]

    def influence(self, cells: Cells) -> Floats:
        """Of one patient, on the jump."""
        axis = self.kernel.axis
        x = axis(cells.score)
        rows = self.kernel.design(cells.score, x, reaches(cells.score, axis.cutoff))
        residual = cells.treated - expit(rows @ self._coefficients)
        on_jump = rows @ (self._gradient @ self._bread) * self.kernel.weights(x) * residual
        return np.asarray(on_jump[:, None])


def _between_windows(windows: Sequence[Tally], fit: _LocalFit) -> float:
    """How much wider the interval is for what the jump varies between windows."""
    kernel = fit.kernel
    near = [window.where(kernel.weights(kernel.axis(window.score)) > 0) for window in windows]
    cells = fit.bins.cells()
    own = np.array([[cells.n @ fit.influence(cells)[:, 0] ** 2]], dtype=float)
    return Uncertainty(own, spreads(fit.influence, near)).critical(np.ones(1)) / Z


def _is_heaped(near: Tally, axis: Axis) -> bool:
    """Whether the density of scores jumps or spikes at the cut-off (after McCrary).

    Patients whose score was nudged, rounded or set there are not like their neighbours.
    """
    # Each bin stands for the scores up to halfway to the next, which suits whole points too.
    edges = axis((near.high[:-1] + near.low[1:]) / 2)
    inner = near.where(np.arange(len(near.n)) % (len(near.n) - 1) > 0)
    x, width = axis(inner.score) / np.abs(edges).max(), np.maximum(np.diff(edges), 1e-12)
    flagged = inner.flagged(axis.cutoff)
    first = int(flagged.argmax())
    beside = np.arange(len(x))[:, None] == [first - 1, first]
    # The square root gives a count the same variance whatever its size.
    root = np.sqrt(width)
    smooth = np.vander(x, 4 if len(x) > 12 else 3) * root[:, None]
    observed = 2 * np.sqrt(inner.n + 0.25)
    for column in (*beside.T, flagged):
        design = np.column_stack([column * root, smooth])
        if (degrees := len(x) - design.shape[1]) < 1:
            continue
        coefficients = np.linalg.lstsq(design, observed)[0]
        dispersion = np.sum((observed - design @ coefficients) ** 2) / degrees
        error = np.sqrt(max(dispersion, 1) * np.linalg.pinv(design.T @ design)[0, 0])
        ratio = (1 + coefficients[0] / coefficients[-1]) ** 2
        if abs(coefficients[0]) > HEAP_ERRORS * error and not 1 / HEAP_RATIO < ratio < HEAP_RATIO:
            return True
    return False
