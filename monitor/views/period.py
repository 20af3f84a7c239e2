"""A period's practice, and the difference between two, as they may be shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.disclosure import Disclosure, has_edge
from monitor.disclosure.types import DisclosedBins, DisclosedContrast, DisclosedCutoff, DisclosedFit
from monitor.evaluate.practice import PeriodFits
from monitor.stats.alternative_forms import FormComparison, try_forms
from monitor.stats.confusion import Band
from monitor.stats.equation import TreatmentCurve
from monitor.stats.interval_censoring import along_the_curve
from monitor.stats.tally import Floats, Tally
from monitor.stats.threshold import Estimate, Threshold
from monitor.stats.treatment_zones import Zone, zones
from monitor.views.patients.table_one import Patients
from monitor.windows import Window


@dataclass(frozen=True)
class DisclosedZones:
    """A zone is None where its counts are suppressed."""

    lower: Threshold  # where the fitted probability of treatment is `report.rare_chance`
    upper: Threshold  # the majority-vote threshold
    below: Zone | None  # its treated are possible commissions
    between: Zone | None
    above: Zone | None  # its untreated are possible omissions
    together: Zone | None = None  # the two that are suppressed, where just two are


class DisclosedFormComparison(FormComparison):
    """The same fields, after the disclosure rule."""


@dataclass(frozen=True, eq=False, repr=False)
class DisclosedPeriod:
    _practice: PeriodFits
    _rule: Disclosure
    _edges: Sequence[float] = ()  # the cut-offs that merged bins should keep

    @property
    def span(self) -> Window:
        return self._practice.period.span

    @cached_property
    def fit(self) -> DisclosedFit:
        return self._rule.fit(self._practice.fit())

    @property
    def both_forms(self) -> list[DisclosedFit]:
        return self.reported_forms[:2]

    @property
    def reported_forms(self) -> list[DisclosedFit]:
        """The paper's two, and the selected one if it is neither."""
        return [self._rule.fit(self._practice.fit(form=f)) for f in self._practice.reported_forms]

    @property
    def patients(self) -> Patients:
        return Patients(self._practice.period, self._rule, self._practice.study.characteristics)

    @property
    def _equation(self) -> TreatmentCurve | None:
        return None if self.fit.treated is None else self._practice.fit().equation

    @property
    def has_curve(self) -> bool:
        return self._equation is not None

    @cached_property
    def cutoffs(self) -> dict[float, DisclosedCutoff]:
        return self._rule.cutoffs(self._practice)

    def threshold_at(self, chance: float) -> Threshold:
        """The score at which this share of patients is treated."""
        if self._equation:
            return self._rule.threshold(self._equation.threshold_at(chance))
        # What kept the equation from being fitted or shown holds at every probability.
        return self.fit.majority

    @cached_property
    def bins(self) -> DisclosedBins:
        return self._rule.bins(self._practice.period.tally(), self._edges)

    def bins_of_width(self, width: float) -> DisclosedBins:
        """Bins of equal counts would leave the upper scores, where thresholds lie, to one dot."""
        stream = self._practice.fit().stream
        bins = along_the_curve(self.bins, stream) if stream else self.bins
        # No dot may blend the two sides of the operating point.
        origin = self._practice.operating_point or 0
        step = np.floor(((bins.low + bins.high) / 2 - origin) / width)
        wide = Tally.of(step, step + 1, n=bins.n, score_sum=bins.score_sum, treated=bins.treated)
        return DisclosedBins(wide)

    def curve(self, scores: Floats) -> Band | None:
        """The fitted probability of treatment."""
        if not (equation := self._rule.curve(self._practice.fit(), self.bins)):
            return None
        return band_of([self._rule.estimate(equation.probability_at(score)) for score in scores])

    @property
    def zones(self) -> DisclosedZones | None:
        """None unless treatment rises with the score."""
        bins, rare = self.bins, self._practice.study.report.rare_chance
        if not (found := self._equation and zones(bins, self._equation, rare)):
            return None
        lower, upper = self.threshold_at(rare), self.fit.majority
        low, high = (t.value is None or has_edge(bins, t.value) for t in (lower, upper))
        outer, middle = found.above if low else found.below, found.between
        together = Zone(outer.treated + middle.treated, outer.untreated + middle.untreated)
        return DisclosedZones(
            lower,
            upper,
            found.below if low else None,
            found.between if low and high else None,
            found.above if high else None,
            together if low != high else None,
        )

    def forms(self, further: Sequence[str]) -> list[DisclosedFormComparison]:
        """The paper's better form, its other one and those named; none without an equation."""
        practice, rule = self._practice, self._rule
        forms = sorted(practice.forms.both, key=lambda form: form != practice.forms.better)
        fits, period = [practice.fit(form=form) for form in forms], practice.period
        if practice.study.is_stream:  # they are compared on single decisions
            return []
        if not (self._equation and fits[0].equation and fits[0].equation.rises):
            return []
        rates = {fit.form: rule.fit(fit).rate for fit in fits}
        return [
            DisclosedFormComparison(
                exact.form,
                majority=rule.threshold(exact.majority),
                rate=rates.get(exact.form) or rule.threshold(exact.rate),
                brier=exact.brier and rule.digits(exact.brier),
                against_held=rule.estimate(exact.against_held),
            )
            for exact in try_forms(
                period.by_window(), fits, further, practice.study.scale, period.panels()
            )
        ]


@dataclass(frozen=True)
class Compared:
    earlier: DisclosedPeriod
    later: DisclosedPeriod
    difference: DisclosedContrast

    @property
    def differs(self) -> bool:
        """At equal risk, which alone may be read as a change in practice."""
        return self.difference.p_value is not None and self.difference.p_value < 0.05


def band_of(points: Sequence[Estimate | Threshold | None]) -> Band:
    """NaN where there is no value; an open end is infinite."""
    rows = [
        (p.value, -np.inf if p.low is None else p.low, np.inf if p.high is None else p.high)
        if p and p.value is not None
        else (np.nan,) * 3
        for p in points
    ]
    return Band(*np.array(rows, dtype=float).reshape(-1, 3).T)
