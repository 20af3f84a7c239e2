"""One baseline and the windows that it judges, made ready for the sequential test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.model import Model
from monitor.counts import EVERYONE, Level, Period, WindowCounts
from monitor.evaluate.form_selection import Forms
from monitor.evaluate.practice import PeriodFits
from monitor.evaluate.signals.data_faults import Faults
from monitor.evaluate.signals.types import CannotJudge, Change, Onset
from monitor.stats.change_point import Alarm, AlarmTimeline
from monitor.stats.equal_risk import compare_at_equal_risk, compare_tables
from monitor.stats.level_mix import AtEqualMix, scan_at_equal_mix
from monitor.stats.move_strata import treatment_strata
from monitor.stats.overdispersion import between_clinicians, caseloads
from monitor.stats.seasons import fourier_terms
from monitor.stats.sequential import AlarmThresholds, Looks, ScoreContrast, WindowSeries, scan
from monitor.stats.strata import Strata, StratifiedCounts, mantel_haenszel
from monitor.stats.tally import Floats, Tally
from monitor.windows import Window

MIN_BASELINE_WINDOWS = 2
MIN_BASELINE_DAYS = 56
MIN_IN_EACH_ARM = 30
SPARSE_PER_YEAR = 4
MIN_SEASON_DAYS = 350  # a shorter baseline has not seen every season
FINEST_STRATUM = 0.12  # standard deviations
# A subgroup's change is its own when at least this much of it is not shared with the rest.
OWN_PART = 1 / 3


@dataclass(frozen=True, eq=False)
class BaselineTest:
    """Holds only the windows that have patients and no data fault."""

    model: Model
    baseline: Period
    later: Sequence[WindowCounts]
    faults: Faults

    @classmethod
    def of(
        cls, model: Model, baseline: Window, counted: Sequence[WindowCounts], faults: Faults
    ) -> BaselineTest | CannotJudge:
        if not counted or model.window.edge_after(counted[-1].window.end) <= baseline.end:
            return CannotJudge.BASELINE_OPEN
        occupied = [counts for counts in counted if len(counts.tally().low)]
        if not any(baseline.holds(counts.window) for counts in occupied):
            return CannotJudge.BASELINE_EMPTY
        own = [c for c in occupied if baseline.holds(c.window) and c.window not in faults.kinds]
        days = (own[-1].window.end - own[0].window.start).days if own else 0
        if len(own) < MIN_BASELINE_WINDOWS or days < MIN_BASELINE_DAYS:
            return CannotJudge.BASELINE_SHORT
        later = [
            counts
            for counts in occupied
            if counts.window.end > baseline.end
            and (counts.window not in faults.kinds or counts.window in faults.withdrawn)
        ]
        return cls(model, Period(own), later, faults)

    @cached_property
    def counted(self) -> list[WindowCounts]:
        return [*self.baseline.windows, *self.later]

    @cached_property
    def strata(self) -> Strata:
        return treatment_strata(self.baseline.tally(), self.model.cutoffs, FINEST_STRATUM)

    def on_first_scores(self) -> BaselineTest:
        """A stream's peaks rise with the frequency of scoring. Its first scores do not."""
        baseline = Period([counts.by_first_score() for counts in self.baseline.windows])
        return replace(self, baseline=baseline, later=[c.by_first_score() for c in self.later])

    def tallies(self, level: Level = EVERYONE) -> list[Tally]:
        return [counts.tally(level) for counts in self.counted]

    def series(self, table: StratifiedCounts) -> WindowSeries:
        starts = (counts.window.start for counts in self.baseline.windows)
        months = np.array([day.year * 12 + day.month for day in starts])
        return WindowSeries(table, months, self._terms)

    @cached_property
    def _terms(self) -> Floats:
        if self.baseline.span.days < MIN_SEASON_DAYS or self.model.window.per_year == 1:
            return np.zeros((len(self.counted), 0))
        windows = [(counts.window.start.toordinal(), counts.window.days) for counts in self.counted]
        start, length = np.array(windows).T / 365.2425
        return fourier_terms(start + length / 2, length)

    @cached_property
    def everyone(self) -> WindowSeries:
        return self.treatment()

    def at_equal_mix(self, rule: AlarmThresholds, measure: str = "treated") -> AtEqualMix:
        """The looks for everyone, stratified by a group where its mix has shifted."""
        series = self.everyone if measure == "treated" else self.treatment(measure=measure)
        groups: dict[str, list[StratifiedCounts]] = {}
        for level in self.baseline.levels[1:]:
            table = self.strata.table(self.tallies(level), measure)
            groups.setdefault(level.group, []).append(table)
        for tables in groups.values():
            # Levels that are new since the baseline.
            tables.append(series.table - sum(tables[1:], tables[0]))
        return scan_at_equal_mix(series, groups, self.directions, rule)

    def treatment(self, level: Level = EVERYONE, measure: str = "treated") -> WindowSeries:
        series = self.series(self.strata.table(self.tallies(level), measure))
        if not self._between_clinicians:
            return series
        loads = caseloads([counts.panels.get(level) for counts in self.counted])
        return replace(series, caseloads=loads, between_clinicians=self._between_clinicians)

    @cached_property
    def _between_clinicians(self) -> float:
        return between_clinicians(self.baseline.panels())

    @cached_property
    def directions(self) -> list[ScoreContrast]:
        position = self.strata.position
        points = [self.model.operating_point_on(counts.window.last_day) for counts in self.later]
        # A new version reorders patients. That bends the curve by rank, but keeps its level.
        versions = {counts.version for counts in self.baseline.windows}
        is_same_version = np.array([{counts.version} == versions for counts in self.later], bool)
        other = 0.25 if self.model.operating_point else 0.4
        return [
            ScoreContrast(
                "level", np.ones(len(position)), 0.5 if self.model.operating_point else 0.6
            ),
            ScoreContrast("slope", position, other, is_slope=True, in_force=is_same_version),
            *(
                ScoreContrast(
                    "above_operating_point",
                    self.strata.flagged(point).astype(float),
                    other,
                    in_force=is_same_version & np.array([given == point for given in points], bool),
                )
                for point in sorted({point for point in points if point is not None})
            ),
        ]

    def rule(self, budget: float) -> AlarmThresholds:
        # A source with data in only one month a year is tested once a year, whatever the window.
        filled = math.ceil(365 * len(self.baseline.windows) / self.baseline.span.days)
        per_year = self.model.window.per_year
        if filled <= SPARSE_PER_YEAR:
            per_year = min(per_year, filled)
        return AlarmThresholds(budget, per_year, self.model.alarms.smallest_change)

    def follow(
        self,
        series: WindowSeries,
        directions: Sequence[ScoreContrast],
        rule: AlarmThresholds,
        rest: StratifiedCounts | None = None,
    ) -> AlarmTimeline:
        """With `rest`, only a change that those other patients do not share raises the alarm."""
        looks = scan(series, directions, rule)
        if rest is not None and looks.significant.any():
            apart = scan(replace(series, rest=rest), directions, rule)
            is_own = apart.size * looks.size >= OWN_PART * looks.size**2
            looks = replace(looks, significant=looks.significant & apart.significant & is_own)
        return self.timeline(looks, rule)

    def timeline(self, looks: Looks, rule: AlarmThresholds) -> AlarmTimeline:
        return AlarmTimeline(looks, rule, [self.faults.withdrawn.get(c.window) for c in self.later])

    def since(self, alarm: Alarm) -> list[int]:
        """The numbers of the later windows in the alarm's change."""
        numbers = range(alarm.start, len(self.later))
        return [number for number in numbers if self.later[number].window not in self.faults.kinds]

    def _sides(self, timeline: AlarmTimeline) -> tuple[Alarm, list[int], list[int]]:
        """The active alarm, and the numbers of the baseline and later windows that show it."""
        alarm = timeline.active
        assert alarm is not None
        if timeline.differs_since(alarm, since := timeline.steady_since()):
            alarm = replace(alarm, start=since)
        later, baseline = self.since(alarm), self.baseline.windows
        if timeline.has_seasons:
            baseline = same_months(baseline, [self.later[number] for number in later])
        return alarm, [self.baseline.windows.index(counts) for counts in baseline], later

    def explain(
        self,
        timeline: AlarmTimeline,
        series: WindowSeries,
        directions: Sequence[ScoreContrast],
        level: Level = EVERYONE,
    ) -> Change:
        """Of the active alarm."""
        assert timeline.active is not None
        shape, *starts = timeline.onset(timeline.active, len(self.baseline.windows))
        alarm, earlier, numbers = self._sides(timeline)
        direction = directions[alarm.direction]
        tables = series.table[earlier], series.table[series.later][numbers]
        comparison = compare_tables(*tables, directions[1].across(series.table.n))
        before, after = tables[0].pooled(), tables[1].pooled()
        n, baseline_n = int(after.n.sum()), int(before.n.sum())
        if self.baseline.tally().moves:
            stays = [self.later[number].tally(level) for number in numbers]
            comparison = comparison.per_stay(stays)
            n = sum(tally.total for tally in stays)
            baseline_n = sum(self.counted[number].tally(level).total for number in earlier)
        inside = direction.across(series.table.n) > 0
        size = comparison.slope.value
        if not direction.is_slope:
            size = mantel_haenszel(before[inside], after[inside])[0]
        return Change(
            span=Period([self.later[number] for number in numbers]).span,
            direction=direction.name,
            log_odds=size,
            n=n,
            treated=int(after.events.sum()),
            baseline_n=baseline_n,
            baseline_treated=int(before.events.sum()),
            practice_per_1000=comparison.practice_per_1000,
            mix_per_1000=comparison.mix_per_1000,
            onset=Onset(shape.value, *(self.later[number].window.start for number in starts)),
            same_months=len(earlier) < len(self.baseline.windows),
        )

    def explain_treatment(
        self,
        timeline: AlarmTimeline,
        series: WindowSeries,
        level: Level,
        forms: Forms,
        group: str | None,
    ) -> Change:
        """With the thresholds, and with intervals that allow for clinicians."""
        change, scale = self.explain(timeline, series, self.directions, level), self.model.scale
        _, earlier, later = self._sides(timeline)
        periods = Period([self.counted[i] for i in earlier]), Period([self.later[i] for i in later])
        before, after = (period.by_window(level) for period in periods)
        panels = periods[0].panels(level), periods[1].panels(level)
        if group:
            change = replace(change, same_group=group)
        elif found := compare_at_equal_risk(
            before, after, scale, self.model.cutoffs, panels=panels
        ):
            change = replace(
                change, practice_per_1000=found.practice_per_1000, mix_per_1000=found.mix_per_1000
            )
        was, now = (PeriodFits(period, self.model, forms).fit(level) for period in periods)
        majority, rate = (was.majority, now.majority), (was.rate, now.rate)
        return replace(change, majority=majority, rate=rate, fits=(was, now))


def same_months(
    earlier: Sequence[WindowCounts], later: Sequence[WindowCounts]
) -> Sequence[WindowCounts]:
    """The earlier windows that begin in the later ones' calendar months; if none do, all."""
    months = {counts.window.start.month for counts in later}
    return [counts for counts in earlier if counts.window.start.month in months] or earlier


def is_thin(series: WindowSeries) -> bool:
    baseline = series.table[series.baseline]
    events = baseline.events.sum()
    return bool(min(events, baseline.n.sum() - events) < MIN_IN_EACH_ARM)
