"""All that a template or a figure may know of the findings, worked out on first use."""

from functools import cached_property

from monitor.counts import EVERYONE, Period
from monitor.disclosure import Disclosure, policy
from monitor.disclosure.types import DisclosedPerformance, DisclosedSignal
from monitor.evaluate.alert_effect import AlertEffect
from monitor.evaluate.disparities import in_an_analysis
from monitor.evaluate.findings import Findings
from monitor.evaluate.practice import PeriodFits
from monitor.evaluate.signals.types import CannotJudge, SignalKind, Signals
from monitor.evaluate.trend import pooling_unit
from monitor.stats.confusion import USUAL_MEASURES
from monitor.stats.outcomes import Basis
from monitor.stats.tally import pool
from monitor.views.candidates import Candidate, Mark, learned_marks, quantile, round_marks
from monitor.views.impact import DisclosedAlertEffect
from monitor.views.patients.table_one import left_out
from monitor.views.performance import SUMMARY, Performance
from monitor.views.performance.alert_burden import Burden, burden
from monitor.views.performance.facets import Facet, facets
from monitor.views.performance.table import performance_table
from monitor.views.performance.trend import PerformanceTrend, performance_trend
from monitor.views.period import Compared, DisclosedFormComparison, DisclosedPeriod
from monitor.views.state import ModelState
from monitor.views.time_series import TrendPoint, disclosed_trend, in_runs
from monitor.views.variation import (
    DisclosedSubgroup,
    DisclosedTurnover,
    DisclosedVariation,
    disclosed_clinicians,
    disclosed_subgroups,
    disclosed_turnover,
)
from monitor.windows import Unit, Window


class View:
    """Fit for publication, unless made by `for_analyst`."""

    def __init__(self, findings: Findings, rule: Disclosure | None = None) -> None:
        study = findings.study
        self._findings, self._rule = findings, rule or policy.for_publication(study)
        self.published, self.timezone = self._rule.published, study.timezone
        self._signals = findings.signals or Signals()
        self.name, self.scale, self.options = study.name, study.scale, study.report
        self.min_cell_size, self.alarms, self.split = study.min_cell_size, study.alarms, study.split
        self.follow_up, self.outcome_follow_up = study.follow_up, study.outcome_follow_up
        self.operating_points, self.guidelines = study.operating_point, study.guidelines
        self.operating_point, self.horizon = findings.operating_point, findings.horizon
        self.form, self.form_is_provisional = findings.form, findings.form_is_provisional
        self.outcomes_assumed_settled = findings.outcomes_assumed_settled
        self.is_stream, self.max_stay = study.is_stream, study.reading.max_stay
        self.version_changes = findings.version_changes
        self.is_monitored = findings.signals is not None
        self.cannot_judge, self.sensitivity = self._signals.cannot_judge, self._signals.sensitivity
        self.state = ModelState.of(
            [signal.kind for signal in self._signals.active],
            self.cannot_judge,
            is_compared="baseline" in findings.contrasts,
            is_failing=CannotJudge.CYCLE_FAILED in self.cannot_judge.values(),
        )
        self.faults = in_runs(self._signals.faults)
        self.alarmed = list(
            in_runs(dict.fromkeys(self._signals.drift.get(EVERYONE, ()), SignalKind.DRIFT))
        )

    @classmethod
    def for_analyst(cls, findings: Findings) -> View:
        """Exact where that is safe, with the small counts still suppressed."""
        periods = [findings.current.period] if findings.current else []
        return cls(findings, policy.for_analyst(findings.study, *periods))

    def _disclosed(self, practice: PeriodFits) -> DisclosedPeriod:
        return DisclosedPeriod(practice, self._rule, self._edges)

    @cached_property
    def current(self) -> DisclosedPeriod | None:
        return self._disclosed(self._findings.current) if self._findings.current else None

    @cached_property
    def baseline(self) -> DisclosedPeriod | None:
        return self._disclosed(self._findings.baseline) if self._findings.baseline else None

    @cached_property
    def burden(self) -> Burden | None:
        """A stream's alerts, in the headline's period."""
        if not (current := self._findings.current):
            return None
        return burden(current, self._findings.outcomes, self._rule, self.operating_point)

    @cached_property
    def contrasts(self) -> dict[str, Compared]:
        found = self._findings.contrasts
        shown = {
            c: Compared(
                self._disclosed(c.earlier), self._disclosed(c.later), self._rule.contrast(c)
            )
            for c in set(found.values())
        }
        return {name: shown[contrast] for name, contrast in found.items()}

    @cached_property
    def may_be_rescaled(self) -> bool:
        return self._findings.may_be_rescaled

    @cached_property
    def marks(self) -> list[Mark]:
        """The scores of interest. Where two are too close to count apart, the earlier is kept."""
        point, current = self.operating_point, self._findings.current
        roles = [
            ("operating_point", point),
            *(("guideline", g) for g in self.guidelines if g != point),
        ]
        learned = learned_marks(self._rule.fit(current.fit())).values() if current else ()
        return [*(Mark(role, at, at) for role, at in roles if at is not None), *learned]

    @cached_property
    def _round_marks(self) -> list[Mark]:
        if not (current := self._findings.current):
            return []
        return round_marks(current.period.tally(), [mark.edge for mark in self.marks])

    @cached_property
    def _edges(self) -> list[float]:
        """One list for every figure and table, so that no two can be differenced."""
        if not (current := self._findings.current):
            return []
        lower = DisclosedPeriod(current, self._rule).threshold_at(self.options.rare_chance)
        zone = lower.high if lower.value is None else lower.value  # a hard protocol has no value
        learned, others = ([m.edge for m in marks] for marks in (self.marks, self._round_marks))
        return [edge for edge in (*current.cutoffs, *learned, zone, *others) if edge is not None]

    @property
    def candidates(self) -> list[Candidate]:
        if not (self.current and self.current.bins.total):
            return []
        marks = sorted([*self.marks, *self._round_marks], key=lambda mark: mark.score)
        return [Candidate.at(mark, self.current, self.performance) for mark in marks]

    @cached_property
    def score_range(self) -> tuple[float, float]:
        """Where nearly all the scores lie."""
        periods = [self._findings.outcomes, *(shown._practice.period for shown in self.tabled)]
        tally = pool(period.tally() for period in periods if period)
        return quantile(tally, 0.005), quantile(tally, 0.995)

    @cached_property
    def forms(self) -> list[DisclosedFormComparison]:
        further = list(dict.fromkeys(self.options.forms))
        return self.current.forms(further) if self.current and further else []

    @cached_property
    def performance(self) -> Performance | None:
        period = self._findings.outcomes
        return self._performance(period) if period else None

    def _performance(self, period: Period) -> Performance:
        return Performance.of(period, self._findings.study, self._rule, self._edges)

    @cached_property
    def performance_table(self) -> list[DisclosedPerformance]:
        period, study = self._findings.outcomes, self._findings.study
        return performance_table(period, study, self._rule, self.operating_point) if period else []

    @cached_property
    def performance_trend(self) -> PerformanceTrend:
        leading = self.performance.leading.basis if self.performance else Basis.AS_TREATED
        return performance_trend(self._findings, self._rule, self._edges, leading)

    @cached_property
    def disparities(self) -> list[DisclosedSignal]:
        """The subgroups that the score fails or that are treated far differently."""
        found = self._signals.active if self.is_monitored else in_an_analysis(self._findings)
        return [self._rule.signal(signal) for signal in found if signal.ratio]

    @property
    def performance_by_period(self) -> list[Performance]:
        periods = (shown._practice.period for shown in self.tabled)
        return list(map(self._performance, periods))

    @cached_property
    def panels(self) -> dict[str, Facet]:
        return facets(self._findings, self._rule, self._edges)

    @cached_property
    def alert_effect(self) -> DisclosedAlertEffect | None:
        """None until some decisions have been made under an operating point."""
        effect = AlertEffect.of(self._findings)
        return DisclosedAlertEffect(effect, self._rule, self._edges) if effect else None

    @cached_property
    def trend(self) -> list[TrendPoint]:
        return disclosed_trend(self._findings, self._rule)

    @property
    def trend_unit(self) -> Unit | None:
        return pooling_unit(self._findings)

    @cached_property
    def signals(self) -> list[DisclosedSignal]:
        """The active ones, worst first."""
        ordered = sorted(
            self._signals.active, key=lambda signal: list(SignalKind).index(signal.kind)
        )
        return [self._rule.signal(signal) for signal in ordered]

    def within(self, span: Window) -> DisclosedPeriod:
        """The headline's windows that lie in a span, such as those since a change."""
        current = self._findings.current
        assert current is not None
        windows = [counts for counts in current.period.windows if span.overlaps(counts.window)]
        return self._disclosed(
            PeriodFits(Period(windows or current.period.windows), current.study, current.forms)
        )

    def turnover(self, signal: DisclosedSignal) -> DisclosedTurnover | None:
        """Who is behind a drift signal; None without a clinician column."""
        if signal.change is None:
            return None
        return disclosed_turnover(self._findings, signal.change.span, self._rule, signal.level)

    @cached_property
    def subgroups(self) -> list[DisclosedSubgroup]:
        current, outcomes = self._findings.current, self._findings.outcomes
        if current is None:
            return []
        # In an analysis, a subgroup is read beside its own period's outcomes or none.
        own = current.period if outcomes and not self.is_monitored else outcomes
        return disclosed_subgroups(current, self._rule, own)

    @cached_property
    def clinicians(self) -> DisclosedVariation | None:
        current = self._findings.current
        return disclosed_clinicians(current, self._rule) if current else None

    @property
    def tabled(self) -> list[DisclosedPeriod]:
        """The periods that Table 1 describes."""
        pair = self.contrasts.get("split") or self.contrasts.get("baseline")
        return [pair.earlier, pair.later] if pair else [p for p in [self.current] if p]

    @property
    def left_out(self) -> dict[Window, dict[str, dict[str, int | None]]]:
        """Rows by kind and reason, in those periods and in the last window with a fault."""
        periods = [shown._practice.period for shown in self.tabled]
        # The reasons matter most in a window that they spoiled, which no period holds.
        alone = (practice.period for practice in self._findings.windows)
        periods += [period for period in alone if period.span in self._signals.faults][-1:]
        return {period.span: left_out(period, self._rule) for period in periods}


def headline_performance(findings: Findings) -> dict[str, float]:
    """The published figures against outcomes, for metrics; one with no value is left out."""
    view = View(findings)
    if not (found := view.performance):
        return {}
    at = (view.operating_point is not None and found.at(view.operating_point)) or {}
    figures = {n: getattr(found, n) for n in SUMMARY} | {n: at.get(n) for n in USUAL_MEASURES}
    return {name: estimate.value for name, estimate in figures.items() if estimate}
