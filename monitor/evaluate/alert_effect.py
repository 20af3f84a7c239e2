"""The periods that say whether the alert is followed: now, before it, and over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import groupby

from monitor.config.model import OperatingPoint
from monitor.counts import Period, WindowCounts
from monitor.evaluate.findings import Findings
from monitor.evaluate.impact import Impact, points_before
from monitor.evaluate.outcomes import with_outcomes
from monitor.evaluate.signals.types import SignalKind
from monitor.evaluate.trend import usable_windows
from monitor.evaluate.versions import last_version
from monitor.windows import Unit

# A jump rests on the few patients near the cut-off, so a point over time needs many decisions.
DECISIONS_PER_POINT, MAX_POINTS = 3_000, 40


@dataclass(frozen=True, eq=False)
class AlertEffect:
    findings: Findings
    headline: Period
    point: OperatingPoint  # the last to come into force within the data
    previous: float | None  # the operating point before it

    @classmethod
    def of(cls, findings: Findings) -> AlertEffect | None:
        """None until some decisions have been made under an operating point."""
        if findings.current is None or not findings.current.period.tally().total:
            return None
        if findings.study.is_stream:  # a peak depends on the treatment, so its jump means nothing
            return None
        headline = findings.current.period
        points = points_before(findings.study, headline.span.end)
        if not points:
            return None
        return cls(findings, headline, points[-1], points[-2].value if points[:-1] else None)

    @cached_property
    def _windows(self) -> Sequence[WindowCounts]:
        """An analysis has them only for its report; otherwise its periods stand in."""
        split = self.findings.contrasts.get("split")
        periods = [*(split.earlier.period.windows if split else ()), *self.headline.windows]
        return last_version(usable_windows(self.findings) or periods)

    def _at(self, windows: Sequence[WindowCounts], cutoff: float) -> Impact:
        return Impact(Period(windows), self.findings.study, cutoff)

    @cached_property
    def now(self) -> Impact:
        """The headline's windows under the operating point, or those since the jump faded."""
        start, signals = self.point.since, self.findings.signals
        for signal in signals.active if signals else ():
            if signal.kind is SignalKind.ALERT_FATIGUE:
                start = date.fromisoformat(str(signal.facts["latest_from"]))
        if signals is None and start <= self.headline.span.start:
            return self._at(self.headline.windows, self.point.value)
        if start == self.point.since:
            start = max(start, self.headline.span.start)
        live = [counts for counts in self._windows if counts.window.start >= start]
        return self._at(live or self._windows[-1:], self.point.value)

    @cached_property
    def with_outcomes(self) -> Impact | None:
        """Outcomes are few and late, so every window under the operating point is used."""
        windows = self.now.period.windows
        if self.findings.signals:
            windows = [c for c in self._windows if c.window.start >= self.point.since]
        known = with_outcomes(windows, self.findings.study)
        return self._at(known, self.point.value) if known else None

    @cached_property
    def before(self) -> Impact | None:
        """The same cut-off in the last year before it came into force."""
        earlier = [counts for counts in self._windows if counts.window.end <= self.point.since]
        if not earlier:
            return None
        start = earlier[-1].window.end - timedelta(days=365)
        return self._at(
            [c for c in earlier if c.window.end > start + timedelta(1)], self.point.value
        )

    @cached_property
    def at_previous(self) -> tuple[Impact, Impact] | None:
        """The operating point before this one: while it was in force, and now."""
        if self.previous is None or self.before is None:
            return None
        then, now = (self._at(i.period.windows, self.previous) for i in (self.before, self.now))
        return then, now

    @cached_property
    def over_time(self) -> list[Impact]:
        """At the operating point of the time; before the first, at that one."""
        windows, study = usable_windows(self.findings), self.findings.study
        total = sum(counts.tally().total for counts in windows)

        def is_long_enough(unit: Unit) -> bool:
            points = len({unit.edge_after(counts.window.start) for counts in windows})
            return points <= min(MAX_POINTS, total / DECISIONS_PER_POINT)

        unit = next(filter(is_long_enough, (Unit.MONTH, Unit.QUARTER)), Unit.YEAR)

        def place(counts: WindowCounts) -> tuple[date, float | None]:
            window = counts.window
            return unit.edge_after(window.start), study.operating_point_on(window.last_day)

        first = study.operating_point[0].value
        runs = groupby(windows, place)
        return [self._at(list(run), first if point is None else point) for (_, point), run in runs]
