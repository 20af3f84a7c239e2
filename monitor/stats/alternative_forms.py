"""Further monotone forms of the equation, judged on patients that they were not fitted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
lazy from scipy.optimize import brentq, isotonic_regression, minimize_scalar
lazy from scipy.special import expit, xlogy

from monitor.stats.aggregates import Panels
from monitor.stats.equation import Fit, fit_equation
from monitor.stats.forms import FAMILIES, MONOTONE, Family, Form
from monitor.stats.logistic import fit_logistic
from monitor.stats.monotone import fit_monotone
from monitor.stats.scale import Scale
from monitor.stats.tally import Floats, Tally, pool
from monitor.stats.threshold import Estimate, Status, Threshold, Z, widened

FOLDS = 5

# From the scores, and the treated and all patients at each: the probability of treatment at each.
Learner = Callable[[Floats, Floats, Floats], Floats]


@dataclass(frozen=True)
class FormComparison:
    form: str
    majority: Threshold
    rate: Threshold
    brier: float | None = None  # out of sample
    against_held: Estimate | None = None  # its Brier score minus that of the paper's better form

    @property
    def is_clearly_better(self) -> bool:
        return self.against_held is not None and (self.against_held.high or 0) < 0


def try_forms(
    windows: Sequence[Tally],
    fits: Sequence[Fit],
    further: Sequence[str],
    scale: Scale,
    panels: Panels | None = None,
) -> list[FormComparison]:
    """The paper's fits, the better one first (it has an equation), then the further forms."""
    tally = pool(windows)
    found = {fit.form: (fit.majority, fit.rate) for fit in fits}
    learners: dict[str, Learner] = {
        fit.form: partial(_logistic, fit.equation.form) for fit in fits if fit.equation
    }
    for name in further:
        if name == MONOTONE.name:
            fit = fit_monotone(windows, scale, panels)
            found[name] = fit.majority, fit.rate
            learners[name] = _isotonic
        elif FAMILIES[name].needs_risk and not scale.is_risk:
            found[name] = Threshold(Status.NOT_APPLICABLE), Threshold(Status.NOT_APPLICABLE)
        else:
            found[name] = _thresholds(FAMILIES[name], windows, scale, panels)
            learners[name] = partial(_best_of_family, FAMILIES[name])
    scores = _out_of_sample(tally, learners)
    return [
        FormComparison(name, *pair, *scores.get(name, (None, None))) for name, pair in found.items()
    ]


def _out_of_sample(
    tally: Tally, learners: Mapping[str, Learner]
) -> dict[str, tuple[float, Estimate]]:
    """Each learner's cross-validated Brier score, and its paired difference from the first's."""
    counts = np.array([tally.n - tally.treated, tally.treated]).astype(int)
    # Dealing each cell's patients into folds is the same as dealing the rows.
    folds = np.random.default_rng(0).multinomial(counts, [1 / FOLDS] * FOLDS).transpose(2, 0, 1)
    losses = {}
    for name, learn in learners.items():
        fitted = [learn(tally.score, rest[1], rest.sum(axis=0)) for rest in counts - folds]
        losses[name] = (np.array(fitted)[:, None, :] - np.array([[0], [1]])) ** 2
    results = {}
    for name, loss in losses.items():
        gain = loss - next(iter(losses.values()))
        mean = float(np.average(gain, weights=folds))
        margin = Z * float(np.sqrt(np.average((gain - mean) ** 2, weights=folds) / tally.total))
        difference = Estimate(mean, mean - margin, mean + margin)
        results[name] = float(np.average(loss, weights=folds)), difference
    return results


def _deviance(chance: Floats, treated: Floats, n: Floats) -> float:
    return float(-2 * np.sum(xlogy(treated, chance) + xlogy(n - treated, 1 - chance)))


def _logistic(form: Form, score: Floats, treated: Floats, n: Floats) -> Floats:
    design, seen = form.design(score), n > 0
    design[:, 1] = (design[:, 1] - design[:, 1].mean()) / (design[:, 1].std() or 1)
    coefficients = fit_logistic(design[seen], treated[seen] / n[seen], n[seen])
    return np.asarray(np.clip(expit(design @ coefficients), 1e-12, 1 - 1e-12))


class _Profile:
    """A family's fit to some counts, by its shape."""

    def __init__(self, family: Family, score: Floats, treated: Floats, n: Floats) -> None:
        self._family, self._score, self._counts = family, score, (treated, n)
        self.probability = cache(self._probability)
        search = minimize_scalar(self.deviance, bounds=family.shapes, options={"xatol": 0.03})
        self.best = float(search.x)

    def form(self, shape: float) -> Form:
        return self._family.form(shape, (self._score[0], self._score[-1]))

    def _probability(self, shape: float) -> Floats:
        return _logistic(self.form(shape), self._score, *self._counts)

    def deviance(self, shape: float) -> float:
        return _deviance(self.probability(shape), *self._counts)

    def limit(self, end: float) -> float:
        """The last shape, going towards this end of the range, inside the profile interval."""

        def excess(shape: float) -> float:
            rise = self.deviance(shape) - self.deviance(self.best)
            return float(np.sqrt(max(rise, 0)) - Z)

        return end if excess(end) <= 0 else float(brentq(excess, self.best, end, xtol=0.01))


def _best_of_family(family: Family, score: Floats, treated: Floats, n: Floats) -> Floats:
    profile = _Profile(family, score, treated, n)
    return profile.probability(profile.best)


def _thresholds(
    family: Family, windows: Sequence[Tally], scale: Scale, panels: Panels | None
) -> tuple[Threshold, Threshold]:
    tally = pool(windows)
    profile = _Profile(family, tally.score, tally.treated, tally.n)
    best = fit_equation(windows, profile.form(profile.best), scale, panels)
    ends = [fit_equation([tally], profile.form(profile.limit(e)), scale) for e in family.shapes]
    return (
        widened(best.majority, *(fit.majority.value for fit in ends)),
        widened(best.rate, *(fit.rate.value for fit in ends)),
    )


def _isotonic(score: Floats, treated: Floats, n: Floats) -> Floats:
    seen = n > 0
    if not seen.any():
        return np.zeros(len(n))
    fitted = isotonic_regression(treated[seen] / n[seen], weights=n[seen]).x
    return np.asarray(np.interp(score, score[seen], fitted))
