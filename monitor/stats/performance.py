"""A score's measures against weighted outcomes, with intervals that allow for clinicians.

Each interval is the usual one for independent patients, taken at the effective sample size: the
counts divided by the measure's design effect. That comes from each patient's influence on it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.special import expit, logit

from monitor.stats.aggregates import Panels
from monitor.stats.calibration import RiskCurve, mean_risk, over_expected, risk_curve
from monitor.stats.cluster_variance import Spread, Uncertainty
from monitor.stats.concordance import auc
from monitor.stats.confusion import MEASURES, Band, Confusion, wilson
from monitor.stats.logistic import fit_logistic, information
from monitor.stats.outcomes import Outcomes, PanelOutcomes
from monitor.stats.scale import Scale
from monitor.stats.strata import ratio
from monitor.stats.tally import Floats, Ints, Tally
from monitor.stats.threshold import Estimate, Z

_CELLS = ("tn", "fn", "fp", "tp")  # by flag, then outcome
_MOST_CUTOFFS = 16
_STEP = 1e-4  # of a patient, for derivatives


def _gradient(function: Callable[[Confusion], Floats], table: Confusion) -> Floats:
    """By cell and cut-off."""
    # The table, then one more for each cell that is moved, side by side for a single call.
    steps = np.repeat(_STEP * np.eye(5)[1:], len(table.cutoff), axis=1)
    cells = {c: np.tile(getattr(table, c), 5) + step for c, step in zip(_CELLS, steps, strict=True)}
    with np.errstate(all="ignore"):
        values = function(Confusion(np.tile(table.cutoff, 5), **cells)).reshape(5, -1)
        return np.asarray((values[1:] - values[0]) / _STEP)


def _by_delta_method(
    function: Callable[[Confusion], Floats], back: Callable[[Floats], Floats]
) -> Callable[[Confusion], Band]:
    """For a measure that is near normal on another scale; `back` leads from that one."""

    def measure(table: Confusion) -> Band:
        cells = np.array([getattr(table, cell) for cell in _CELLS])
        with np.errstate(all="ignore"):
            margin = Z * np.sqrt((_gradient(function, table) ** 2 * cells).sum(axis=0))
            value = np.where(np.isfinite(margin), function(table), np.nan)
            return Band(back(value), back(value - margin), back(value + margin))

    return measure


def _f_score(beta: float) -> Callable[[Confusion], Band]:
    return _by_delta_method(
        lambda c: np.log((1 + beta**2) * c.tp / (beta**2 * c.fn + c.fp)), lambda x: expit(x)
    )


def _number_needed_to_evaluate(table: Confusion) -> Band:
    ppv = table.measure("ppv")
    return Band(*(1 / np.where(table.tp > 0, part, np.nan) for part in (ppv[0], ppv[2], ppv[1])))


AT_A_CUTOFF: dict[str, Callable[[Confusion], Band]] = MEASURES | {
    "f05": _f_score(0.5),
    "f2": _f_score(2),
    "likelihood_ratio": _by_delta_method(
        lambda c: np.log(c.tp / (c.tp + c.fn) * (c.fp + c.tn) / c.fp), np.exp
    ),
    "number_needed_to_evaluate": _number_needed_to_evaluate,
    "net_benefit": _by_delta_method(lambda c: c.net_benefit(c.cutoff)[0], np.asarray),
}


@dataclass(frozen=True, eq=False)
class Measures:
    """Methods that take counts are given them as they may be shown, so rounded or exact."""

    outcomes: Outcomes
    scale: Scale
    panels: Panels | None = None

    @cached_property
    def tally(self) -> Tally:
        return self.outcomes.tally()

    @cached_property
    def _cells(self) -> Floats:
        """Weighted, by outcome and bin."""
        return np.asarray(self.outcomes.weighted.sum(axis=0))

    @cached_property
    def auc(self) -> Estimate | None:
        if not (plain := auc(self.tally)):
            return None
        shares = self._cells / self._cells.sum(axis=1, keepdims=True)
        below = np.cumsum(shares, axis=1) - shares / 2
        placements = np.array([1 - below[1], below[0]])
        effect = self._design_effect((placements - plain.value) / self._cells.sum(axis=1)[:, None])
        return auc(self.outcomes.tally(self.outcomes.weighted / effect))

    @cached_property
    def average_precision(self) -> Estimate | None:
        """The area under the precision-recall curve."""
        events, flagged = self._cells[1], np.cumsum(self._cells[:, ::-1], axis=1)[:, ::-1]
        precision = ratio(flagged[1], flagged.sum(axis=0))
        if not events.any() or (value := float(precision @ events / events.sum())) > 1 - 1e-9:
            return None
        reach = ratio(events, flagged.sum(axis=0))
        diluted = np.cumsum(reach * precision)
        influence = np.array([-diluted, precision - value + np.cumsum(reach) - diluted])
        variance = (self._cells * influence**2).sum() * self._design_effect(influence)
        margin = Z * np.sqrt(variance) / events.sum() / (value * (1 - value))
        return Estimate(value, *(float(expit(logit(value) + s * margin)) for s in (-1, 1)))

    @cached_property
    def risk_curve(self) -> RiskCurve | None:
        if not (curve := risk_curve(self.tally, self.scale)):
            return None
        risk, x = curve.risk(self.tally.score), curve.axis(self.tally.score)
        centre = np.average(x, weights=self.tally.outcome_known * risk * (1 - risk))
        effect = self._design_effect((x - centre) * np.array([-risk, 1 - risk]))
        slope = curve.slope.value
        margin = ((curve.slope.high or 0) - slope) * effect**0.5
        return replace(curve, slope=Estimate(slope, slope - margin, slope + margin))

    @cached_property
    def slope_at_equal_treatment(self) -> Estimate | None:
        """The risk curve's slope, with an intercept for each arm."""
        if not (curve := self.risk_curve):
            return None
        n, events = self.outcomes.weighted.sum(axis=1), self.outcomes.weighted[:, 1]
        arm, bins = np.nonzero(n)
        x = curve.axis(self.tally.score)[bins]
        design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std(), arm])
        # One more patient, spread over the cells at the overall rate, rules out separation.
        size = n[arm, bins] + 1 / len(x)
        share = (events[arm, bins] + events.sum() / n.sum() / len(x)) / size
        design = design[:, : 2 + np.ptp(arm)]
        coefficients = fit_logistic(design, share, size)
        fisher = information(design, expit(design @ coefficients), size)
        inflation = np.linalg.pinv(fisher)[1, 1] / np.linalg.pinv(fisher[:2, :2])[1, 1]
        slope = float(coefficients[1] / x.std())
        margin = ((curve.slope.high or 0) - curve.slope.value) * float(np.sqrt(inflation))
        return Estimate(slope, slope - margin, slope + margin)

    def outcome_share(self, events: float, n: float) -> Estimate | None:
        share = self._cells[1].sum() / self._cells.sum()
        effect = self._design_effect(np.outer([-share, 1 - share], np.ones(len(self.tally.n))))
        return wilson(np.array([events / effect]), np.array([n / effect])).at(0)

    def observed_over_expected(self, events: float, n: float) -> Estimate | None:
        """None on a points scale, which predicts no risk."""
        if not (self.scale.is_risk and (risk := mean_risk(self.tally))):
            return None
        predicted = self.tally.score * self._cells[1].sum() / (risk * self._cells.sum())
        effect = self._design_effect(np.array([-predicted, 1 - predicted]))
        return over_expected(events / effect, n / effect, risk)

    def along(self, table: Confusion, name: str) -> Band:
        """One of `AT_A_CUTOFF`, at each of the table's cut-offs."""
        measure = AT_A_CUTOFF[name]
        if not self.outcomes.is_weighted and self._panel_cells is None:
            return measure(table)
        # The design effect changes slowly along the score, so a long table samples it.
        cutoffs = table.cutoff[:: -(-len(table.cutoff) // _MOST_CUTOFFS)]
        exact = Confusion.of(self.tally, cutoffs)
        gradients = np.nan_to_num(_gradient(lambda one: measure(one).value, exact))
        sampled = [
            self._design_effect(gradient.reshape(2, 2)[self.tally.flagged(cutoff) * 1].T)
            for cutoff, gradient in zip(cutoffs, gradients.T, strict=True)
        ]
        effects = np.interp(table.cutoff, cutoffs, sampled)
        return measure(replace(table, **{c: getattr(table, c) / effects for c in _CELLS}))

    def flagged_share(self, cutoff: float, flagged: float, n: float) -> Estimate | None:
        """Among all who were scored, whatever became of them."""
        tally, effect = self.tally, 1.0
        share = tally.n[tally.flagged(cutoff)].sum() / tally.total
        if self.panels is not None and len(self.panels.n):
            bins = self.outcomes.locate(self.panels.cells().score)
            cells = tally.flagged(cutoff)[bins] - share, self.panels.n, self.panels.clinician
            effect = _between_clinicians(tally.total * share * (1 - share), *cells)
        return wilson(np.array([flagged / effect]), np.array([n / effect])).at(0)

    def _design_effect(self, influence: Floats) -> float:
        """From one patient's influence on a measure, by outcome and bin."""
        plain, variance = (
            float((cells * influence**2).sum()) for cells in (self._cells, self._squares)
        )
        if plain < 1e-9 * self._cells.sum() * np.max(influence**2) or not plain:
            return self.outcomes.design_effect  # a share of none or of all
        if (cells := self._panel_cells) is None:
            return variance / plain
        each = cells.weight * influence[cells.outcome, cells.bin]
        return variance / plain * _between_clinicians(variance, each, cells.n, cells.clinician)

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray(self.outcomes.squares.sum(axis=0))

    @cached_property
    def _panel_cells(self) -> PanelOutcomes | None:
        return self.outcomes.by_clinician(self.panels)


def _between_clinicians(variance: float, influence: Floats, n: Floats, clinician: Ints) -> float:
    """The multiple of a variance that clinicians' differences call for, their fewness included."""
    uncertainty = Uncertainty(np.array([[variance]]), [Spread.of(influence[:, None], n, clinician)])
    return (uncertainty.critical(np.ones(1)) / Z) ** 2
