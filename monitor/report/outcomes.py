"""The score against matured outcomes, as it may be shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from monitor.counts import EVERYONE, Level, Period
from monitor.disclosure import Disclosure, has_edge
from monitor.stats.calibration import RiskCurve, observed_over_expected, risk_curve
from monitor.stats.concordance import auc, harrell_c
from monitor.stats.confusion import MEASURES, Confusion
from monitor.stats.scale import Scale
from monitor.stats.tally import EMPTY, Floats, Tally
from monitor.stats.threshold import Estimate
from monitor.windows import Window


@dataclass(frozen=True, eq=False)
class Performance:
    """Summary figures come from the fine bins; counts along the score, from merged ones."""

    _period: Period = field(repr=False)
    _scale: Scale
    _rule: Disclosure
    _edges: Sequence[float] = field(repr=False)
    level: Level = EVERYONE

    def bins(self, most: int | None = None) -> Tally:
        tally = self._period.tally(self.level)
        return self._rule.bins(tally, self._edges, outcomes=True, most=most)

    @cached_property
    def _finest(self) -> Tally:
        return self.bins()

    @property
    def _exact(self) -> Tally:
        return EMPTY if self.is_suppressed else self._period.tally(self.level)

    @property
    def is_suppressed(self) -> bool:
        return not self._finest.total

    @property
    def span(self) -> Window:
        return self._period.span

    @property
    def n(self) -> int | None:
        """Patients whose outcome is known."""
        return None if self.is_suppressed else int(self._finest.outcome_known.sum())

    @property
    def outcomes(self) -> int | None:
        return None if self.is_suppressed else int(self._finest.outcomes.sum())

    @cached_property
    def auc(self) -> Estimate | None:
        return None if self.is_suppressed else self._rule.estimate(auc(self._exact))

    @cached_property
    def harrell_c(self) -> Estimate | None:
        """None without follow-up times, which are counted for everyone only."""
        table = None if self.is_suppressed or self.level != EVERYONE else self._period.survival
        return self._rule.estimate(harrell_c(table)) if table else None

    @cached_property
    def _risk_curve(self) -> RiskCurve | None:
        return risk_curve(self._exact, self._scale)

    @property
    def observed_over_expected(self) -> Estimate | None:
        """None on a points scale, which predicts no risk."""
        ratio = observed_over_expected(self._exact) if self._scale.is_risk else None
        return self._rule.estimate(ratio)

    @property
    def calibration_slope(self) -> Estimate | None:
        curve = self._risk_curve if self._scale.is_risk else None
        return self._rule.estimate(curve.slope) if curve else None

    def at(self, cutoff: float) -> dict[str, Estimate] | None:
        """The measures that are defined at a cut-off; None if its counts are suppressed."""
        if not has_edge(self._finest, cutoff):
            return None
        table = Confusion.of(self._finest, [cutoff])
        measures = {name: self._rule.estimate(table.measure(name).at(0)) for name in MEASURES}
        return {name: value for name, value in measures.items() if value}

    @cached_property
    def confusion(self) -> Confusion:
        """At every cut-off that may be shown, from one that flags all to one that flags none."""
        bins = self._finest
        return Confusion.of(bins, np.append(bins.low, np.nextafter(bins.high[-1:], np.inf)))

    @property
    def risks(self) -> Floats | None:
        """The risk that each of those cut-offs stands for. Points get theirs from the outcomes."""
        cutoffs, curve = self.confusion.cutoff, self._risk_curve
        if self._scale.is_risk:
            return cutoffs
        if curve is None or (curve.slope.low or 0) <= 0:
            return None
        return np.array([self._rule.digits(risk) for risk in curve.risk(cutoffs)])
