"""The score against matured outcomes, as it may be shown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.model import Study
from monitor.config.types import score_from
from monitor.counts import EVERYONE, Level, Period
from monitor.disclosure import Disclosure, has_edge
from monitor.disclosure.outcomes import outcome_bins, split_at, weighted_counts
from monitor.disclosure.types import DisclosedBins
from monitor.evaluate.outcomes import LevelOutcomes, Unavailable, matured, why_unavailable
from monitor.stats.concordance import harrell_c
from monitor.stats.confusion import MEASURES, Band, Confusion, edge_for, wilson
from monitor.stats.outcomes import Basis
from monitor.stats.performance import Measures
from monitor.stats.tally import EMPTY, Floats
from monitor.stats.threshold import Estimate
from monitor.windows import Window

SUMMARY = ("auc", "harrell_c", "observed_over_expected", "calibration_slope")
MIN_BINS = 3  # for a curve


@dataclass(frozen=True, eq=False)
class Performance:
    """Summary figures come from the fine bins; counts along the score, from merged ones."""

    _outcomes: LevelOutcomes
    _rule: Disclosure
    _edges: Sequence[float]
    basis: Basis = Basis.AS_TREATED
    unavailable: Unavailable | None = None  # then only Harrell's C is given

    @classmethod
    def of(
        cls,
        period: Period,
        study: Study,
        rule: Disclosure,
        edges: Sequence[float],
        level: Level = EVERYONE,
    ) -> Performance:
        """As treated, in the part of the period that has outcomes."""
        known = matured(period, study)
        why = None if known else why_unavailable(period.windows, study)
        if known and not known.reaches_horizon(level):
            why = Unavailable.SHORT_FOLLOW_UP
        return cls(LevelOutcomes(known or period, study, level), rule, edges, unavailable=why)

    @cached_property
    def without_treatment(self) -> Performance | None:
        """The same figures as estimated had nobody been treated. None if nearly all are treated."""
        if self.unavailable or self._outcomes.without_treatment is None:
            return None
        return replace(self, basis=Basis.WITHOUT_TREATMENT)

    @property
    def treated_fare_worse(self) -> bool:
        """At equal score, which contradicts what the figures without treatment assume."""
        return not self.is_suppressed and self._outcomes.treated_fare_worse

    @property
    def leading(self) -> Performance:
        """On the basis that answers "is the score right?"."""
        untreated = self.without_treatment
        holds = untreated and not (untreated.is_suppressed or self.treated_fare_worse)
        return untreated if untreated and holds else self

    @property
    def level(self) -> Level:
        return self._outcomes.level

    @property
    def horizon(self) -> float | None:
        """In the unit of `outcome_time`."""
        return self._outcomes.study.risk_horizon

    @property
    def horizon_unit(self) -> str | None:
        return self._outcomes.study.outcome_time_unit

    @property
    def _period(self) -> Period:
        return self._outcomes.period

    @property
    def _found(self) -> Measures | None:
        if self.unavailable:
            return None
        own = self._outcomes
        return own.as_treated if self.basis is Basis.AS_TREATED else own.without_treatment

    @property
    def _measures(self) -> Measures | None:
        return None if self.is_suppressed else self._found

    def bins(self, most: int | None = None) -> DisclosedBins:
        if self._found is None:
            return DisclosedBins(EMPTY)
        return outcome_bins(self._rule, self._found.outcomes, self._edges, most)

    def observed(self, bins: DisclosedBins) -> Band:
        """The share with the outcome in each of these bins."""
        effects = self._found.outcomes.design_effects(bins.low) if self._found else 1.0
        return wilson(bins.outcomes / effects, bins.outcome_known / effects)

    @cached_property
    def _finest(self) -> DisclosedBins:
        return self.bins()

    @property
    def is_suppressed(self) -> bool:
        return not self._finest.total

    @property
    def is_censored(self) -> bool:
        """Whether there are follow-up times alone, with no outcome at a horizon to count."""
        return self.unavailable is not None

    @property
    def has_curve(self) -> bool:
        return len(self._finest.n) >= MIN_BINS and self.auc is not None

    @property
    def span(self) -> Window:
        return self._period.span

    @property
    def n(self) -> int | None:
        """Patients whose outcome is known, or who were followed for part of the horizon."""
        if self.is_suppressed:
            return None
        tally, follow_up = self._period.tally(self.level), self._period.follow_up(self.level)
        n = follow_up.n.sum() if follow_up else tally.outcome_known.sum()
        return (self.outcomes or 0) + (self._rule.count(n - tally.outcomes.sum()) or 0)

    @property
    def outcomes(self) -> int | None:
        """Those seen, on either basis."""
        seen = self._period.tally(self.level).outcomes.sum()
        return None if self.is_suppressed else self._rule.count(seen)

    @property
    def censored_share(self) -> float | None:
        """Of `n`, those whose follow-up ended before the horizon. None if they are few."""
        follow_up = self._period.follow_up(self.level)
        if self.is_suppressed or follow_up is None:
            return None
        return self._rule.share(follow_up.censored, follow_up.n.sum())

    @property
    def allows_for_clinicians(self) -> bool:
        panels = self._period.panels(self.level)
        return panels is not None and panels.outcomes is not None

    @cached_property
    def auc(self) -> Estimate | None:
        return self._rule.estimate(self._measures.auc) if self._measures else None

    @property
    def average_precision(self) -> Estimate | None:
        return self._rule.estimate(self._measures.average_precision) if self._measures else None

    @cached_property
    def harrell_c(self) -> Estimate | None:
        """None without follow-up times, which are counted for everyone only, as treated."""
        is_counted = self.level == EVERYONE and self.basis is Basis.AS_TREATED
        table = self._period.survival if is_counted else None
        if not (table and self._rule.allows(table.n.sum(), table.events.sum())):
            return None
        return self._rule.estimate(harrell_c(table))

    def _totals(self, measures: Measures) -> tuple[float, float]:
        """From the counts as shown, since an interval's width would give the exact ones away."""
        (had_not,), (had,) = weighted_counts(self._rule, measures.outcomes, [0])
        return had, had + had_not

    @property
    def outcome_share(self) -> Estimate | None:
        if not (found := self._measures):
            return None
        return self._rule.estimate(found.outcome_share(*self._totals(found)))

    @cached_property
    def observed_over_expected(self) -> Estimate | None:
        """None on a points scale, which predicts no risk."""
        if not (found := self._measures):
            return None
        return self._rule.estimate(found.observed_over_expected(*self._totals(found)))

    @property
    def calibration_slope(self) -> Estimate | None:
        found = self._measures
        curve = found.risk_curve if found and found.scale.is_risk else None
        return self._rule.estimate(curve.slope) if curve else None

    def at(
        self, cutoff: float | str, names: Iterable[str] = MEASURES
    ) -> dict[str, Estimate] | None:
        """The measures that are defined at a cut-off; None if its counts are suppressed."""
        bins, cutoff = self._finest, score_from(cutoff, self._outcomes.study.scale)
        if not (found := self._measures):
            return None
        if cutoff not in self._edges:
            cutoff = edge_for(found.tally, cutoff)
            bins = outcome_bins(self._rule, found.outcomes, [*self._edges, cutoff])
        if not has_edge(bins, cutoff):
            return None
        counts = weighted_counts(self._rule, found.outcomes, split_at(found.outcomes, cutoff))
        (tn, fp), (fn, tp) = counts[..., None]
        table = Confusion(np.array([cutoff]), tp, fp, fn, tn)
        measures = {name: self._rule.estimate(found.along(table, name).at(0)) for name in names}
        return {name: value for name, value in measures.items() if value}

    def flagged_share(self, cutoff: float) -> Estimate | None:
        """Of everyone scored, at one of the cut-offs that are edges. The same on either basis."""
        bins = self._rule.bins(self._period.tally(self.level), self._edges)
        if not (self._measures and has_edge(bins, cutoff)):
            return None
        flagged = bins.n[bins.flagged(cutoff)].sum()
        return self._rule.estimate(self._measures.flagged_share(cutoff, flagged, bins.total))

    @cached_property
    def confusion(self) -> Confusion:
        """At every cut-off that may be shown, from one that flags all to one that flags none."""
        bins = self._finest
        return Confusion.of(bins, np.append(bins.low, np.nextafter(bins.high[-1:], np.inf)))

    def along(self, name: str) -> Band:
        """A measure at each of those cut-offs."""
        found = self._measures
        return found.along(self.confusion, name) if found else self.confusion.measure(name)

    @property
    def risks(self) -> Floats | None:
        """The risk that each of those cut-offs stands for. Points get theirs from the outcomes."""
        cutoffs = self.confusion.cutoff
        if self._outcomes.study.scale.is_risk:
            return cutoffs
        curve = self._measures.risk_curve if self._measures else None
        if curve is None or (curve.slope.low or 0) <= 0:
            return None
        return np.array([self._rule.digits(risk) for risk in curve.risk(cutoffs)])

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)}" for name in ("n", "outcomes", *SUMMARY))
        return f"Performance({', '.join(shown)})"
